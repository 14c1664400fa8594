"""A fit, and what it says about some data, as the groups of an ArviZ container."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from pgm.core.arguments import check_count
from pgm.core.errors import InputError, warn
from pgm.core.memory import available_bytes, check_fits
from pgm.core.records import Sites
from pgm.core.wording import Message, sentences
from pgm.inference import Data, Result
from pgm.io.arviz import container

from .definition import Definition
from .fitted import Fit

_PRIOR_DRAWS = 500


def thinned(result: Result, n_draws: int) -> Result:
    """At most ``n_draws`` evenly spaced draws of each chain."""
    every = slice(None, None, -(-result.shape[1] // n_draws))
    draws, stats = (
        {name: value[:, every] for name, value in group.items()} for group in (result.draws, result.sample_stats)
    )
    return result.replace(draws=draws, sample_stats=stats)


def export(fit: Fit[Definition], data: Data | None, num_draws: int | None, rng: np.random.Generator) -> Any:
    result = thinned(fit.result, fit.result.shape[1] if num_draws is None else check_count("num_draws", num_draws))
    dims, coords, _ = fit.model.axes(fit)
    groups: dict[str, Sites] = {}
    if data is not None:
        if data.y is None and fit.encoding.classes is not None:
            raise InputError(Message("to_arviz needs {@y} as well as {@X}."))
        # LOO needs the likelihood and the posterior at the same draws.
        result = thinned(
            result, _affordable(result.shape, len(data.weight), 10, "the posterior and its log likelihood")
        )
        groups = _data_groups(fit, result, data, rng)
        for name, value in groups["observed_data"].items():
            by_row = value.shape[:1] == data.weight.shape
            dims.setdefault(name, [f"{name}_dim_{i}" if i or not by_row else "row" for i in range(value.ndim)])
        dims[fit.model.likelihood_name] = dims.get(fit.model.likelihood_name, ["row"])
        _drop_gaps(groups, dims, coords)
    groups = {
        "posterior": result.draws,
        "sample_stats": result.sample_stats,
        **groups,
        "constant_data": fit.model.fixed,
    }
    for group in groups.keys() & {"posterior", "prior"}:
        groups[group] = {site: value for site, value in groups[group].items() if site not in fit.model.fixed}
    for group in ("posterior", "sample_stats", "constant_data", "observed_data"):
        groups[group] = {name: value.copy() for name, value in groups.get(group, {}).items()}
    attrs = {"inference_library": "pgm", **{key: result.diagnostics[key] for key in ("method", "solver")}}
    return container(groups, dims, coords, attrs)


def _data_groups(fit: Fit[Definition], result: Result, data: Data, rng: np.random.Generator) -> dict[str, Sites]:

    def by_chain(arrays: Sites, shape: tuple[int, int]) -> Sites:
        return {name: value.reshape(*shape, *value.shape[1:]) for name, value in arrays.items()}

    observed = fit.model.observed(fit, data)
    size = sum(value.size for value in observed.values())
    fewer = thinned(result, _affordable(result.shape, size, 24, "the predictive draws"))
    pointwise: Sites = {fit.model.likelihood_name: fit.model.pointwise(fit, data, result.flat())}
    groups = {
        "log_likelihood": by_chain(pointwise, result.shape),
        "observed_data": observed,
        "posterior_predictive": by_chain(fit.model.replicate(fit, data, fewer.flat(), rng), fewer.shape),
    }
    shape = (1, min(_PRIOR_DRAWS, max(1, available_bytes() // (8 * 24 * size))))
    try:
        prior = fit.model.draw_prior(fit, data, shape[1], rng)
    except InputError as error:
        warn(sentences(["The groups prior and prior_predictive are left out.", error.message]))
        return groups
    with np.errstate(over="ignore"):  # a weak prior on logarithms can give infinity
        predictive = fit.model.replicate(fit, data, prior, rng)
    return groups | {"prior": by_chain(prior, shape), "prior_predictive": by_chain(predictive, shape)}


def _affordable(shape: tuple[int, int], values_a_draw: int, share: int, what: str) -> int:
    """The draws a chain that fit in one part in ``share`` of the memory."""
    n_chains, n_draws = shape
    check_fits(4 * n_chains * values_a_draw, f"Even one draw a chain of {what}", "Pass fewer rows.")
    most = max(1, available_bytes() // (8 * share * n_chains * values_a_draw))
    if most < n_draws:
        warn(f"To fit in memory, {what} keep at most {most} of {n_draws} draws a chain. Pass fewer rows to keep more.")
    return min(most, n_draws)


def _drop_gaps(groups: dict[str, Sites], dims: dict[str, Sequence[str]], coords: dict[str, Iterable[Hashable]]) -> None:
    """A variable with gaps keeps only its observed rows, on an axis of its own, so checks compare alike."""
    for name, value in groups["observed_data"].items():
        if value.ndim == 1 and (gaps := np.isnan(value)).any():
            dims[name], coords[f"{name}_row"] = [f"{name}_row"], np.flatnonzero(~gaps)
            for group in groups.keys() & {"observed_data", "posterior_predictive", "prior_predictive"}:
                groups[group][name] = groups[group][name][..., ~gaps]
        if groups["posterior_predictive"][name].dtype.kind == "i":
            groups["observed_data"][name] = groups["observed_data"][name].astype(np.int64)
