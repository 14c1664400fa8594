"""Which sites of a program depend on which, found by tracing it without running it."""

from typing import NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist

from pgm.core.priors import unwrap
from pgm.core.records import Sites

from ..model import Data, Model
from ..undocumented import dependencies
from .predictive import is_observed, run


class SiteInfo(NamedTuple):
    role: str  # "latent", "observed" or "known"
    distribution: str
    shape: tuple[int, ...]
    parents: list[str]


def site_graph(model: Model, data: Data, values: Sites) -> dict[str, SiteInfo]:
    """The sampled and fixed sites in program order, and ``X`` where a site "y" depends on it."""
    sites = {name: SiteInfo("known", "fixed", value.shape, []) for name, value in model.fixed.items()}

    def densities(own: Sites) -> Sites:
        stated = model.replace(fixed={name: own[name] for name in model.fixed})
        trace = run(stated, Data(own["X"], own["y"]), own)
        sampled = {name: site for name, site in trace.items() if site["type"] == "sample"}
        for name, site in sampled.items():
            role, shape = ("observed", ()) if is_observed(site) else ("latent", site["value"].shape)
            sites[name] = SiteInfo(role, _kind(site["fn"]), shape, [])
        return {name: site["fn"].log_prob(site["value"]) for name, site in sampled.items()}

    features = getattr(data.X, "features", data.X)  # a regression keeps them beside its offset
    for name, sources in dependencies(densities, jax.device_put(values | {"X": data.X, "y": data.y})).items():
        parents = sources - {name}
        if name == "y" and "X" in parents and isinstance(features, np.ndarray):
            sites["X"] = SiteInfo("known", "features", (), [])
        sites[name].parents.extend(sorted(parent for parent in parents if parent in sites))
    return sites


def _kind(distribution: dist.Distribution) -> str:
    distribution = unwrap(distribution)
    if isinstance(distribution, dist.MaskedDistribution):
        return _kind(distribution.base_dist)
    name = type(distribution).__name__.removesuffix("Logits").removesuffix("Probs")
    return "factor" if name == "Unit" else name
