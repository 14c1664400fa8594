"""Letting covariates move a mixture's weights or a chain's transitions.

coef ~ Normal(0, 2.5 / sd of each covariate, or 2.5 for a level), as a difference in log odds
"""

from typing import TypeVar

import numpy as np
import numpyro.distributions as dist

from pgm.core.constrained import ContrastNormal
from pgm.core.priors import Priors
from pgm.inference import Assignment, Independent, Logit

from ..shared.readers import Survey

A = TypeVar("A", bound=Assignment)

_PRIOR_SCALE = 2.5


def with_covariates(assignment: A, survey: Survey) -> tuple[A, Priors]:
    """The assignment with a logit if the rows have covariates, and the default prior of its coefficients."""
    encoding, data, size = survey.digest.encoding, survey.rows.whole, assignment.size
    if encoding.covariates is None or size == 1 or not len(columns := encoding.inputs("covariates")):
        return assignment, {}
    assert data is not None
    center = np.average(x := data.X[:, columns], 0, data.weight)
    spread = np.where(np.ptp(x, axis=0) > 0, np.average((x - center) ** 2, 0, data.weight) ** 0.5, 1)
    scale = _PRIOR_SCALE / np.where(encoding.covariates.is_indicator, 1, spread)
    if isinstance(assignment, Independent):
        site, scale = "membership_coef", np.tile(scale, (size - 1, 1))
        prior = ContrastNormal(0 * scale, scale)
    else:
        site, scale = "transition_coef", np.tile(scale, (size, size, 1))
        prior = dist.Normal(0 * scale, scale, validate_args=False)
    return assignment.replace(logit=Logit(assignment.tables[-1], site, columns, center, spread)), {site: prior}
