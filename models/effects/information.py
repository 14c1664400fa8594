"""Estimates and their errors for a model in which something is hidden, from the information that its fit keeps."""

import numpy as np

from pgm.core.errors import warn
from pgm.core.records import Sites
from pgm.core.wording import Message
from pgm.inference import Information, Model, free_cells

from ..shared.fitted import Fit
from .estimates import Estimates

_NONE_KEPT = Message(
    "This fit has no standard errors. They need a fit that converged, on rows in memory, with not too many parameters "
    "for their number. Use {@method='mcmc'}.",
    "no standard errors",
)


def estimates_of(fit: Fit[Model], information: Information | None) -> Estimates:
    """A posterior's draws, or a point estimate with the errors of this information."""
    if fit.is_posterior:
        return Estimates(fit.result.flat())
    values = fit.result.estimate
    if information is not None:
        root, unknown = information.errors(fit.model, values, fit.result.diagnostics["method"] == "map")
        return Estimates.of_root(values, _arrays(root), _arrays(unknown))
    unknown = {site: free_cells(fit.model, site, np.shape(values[site])) for site in fit.model.priors}
    if any(own.any() for own in unknown.values()):
        warn(_NONE_KEPT)
    return Estimates.of_root(values, {}, _arrays(unknown))


def _arrays(sites: Sites) -> dict[str, np.ndarray]:
    return {site: np.asarray(own) for site, own in sites.items()}
