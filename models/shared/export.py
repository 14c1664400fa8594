"""A fit, and what it says about some data, as the groups of an ArviZ container."""

import itertools
import zlib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgm.core.arguments import check_count
from pgm.core.errors import InputError, listing, warn
from pgm.core.memory import available_bytes, check_fits
from pgm.core.records import Sites
from pgm.core.tables import Table
from pgm.core.wording import Message, sentences
from pgm.inference import Data, Result, take
from pgm.io.arviz import Subject, container

from .definition import Definition
from .design import unique_names
from .fitted import Fit

_PRIOR_DRAWS = 500
_MOST_PREDICTORS = 100
_AXES = ("chain", "draw", "row")


def thinned(result: Result, n_draws: int) -> Result:
    """At most ``n_draws`` evenly spaced draws of each chain."""
    every = slice(None, None, -(-result.shape[1] // n_draws))
    draws, stats = (
        {name: value[:, every] for name, value in group.items()} for group in (result.draws, result.sample_stats)
    )
    return result.replace(draws=draws, sample_stats=stats)


def lacks_rows(X: object, **beside: object) -> bool:
    """Whether ``to_arviz`` was given no rows, and so must be given nothing that goes with them."""
    for name in [name for name, value in beside.items() if X is None and value is not None]:
        raise InputError("to_arviz was given {argument} without {@X}.", cause="idle argument", argument=name)
    return X is None


def repeated_rows(weight: np.ndarray, sequence: np.ndarray | None = None) -> np.ndarray:
    """The position of each row, as often as it counts. Rows that share a ``sequence`` are repeated together."""
    counts = weight.astype(int)
    rows = np.repeat(np.arange(len(counts)), counts)
    copies = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    return rows if sequence is None else rows[np.lexsort((copies, sequence[rows]))]


def weights_doubt(fit: Fit[Definition], data: Data) -> Message | None:
    """If these are the training rows, without the weights that they had in the fit."""
    if fit.fingerprint.has_weights(fit.encoding, data) or not fit.fingerprint.matches(fit.encoding, data):
        return None
    if (data.weight == 1).all():
        template = (
            "The training rows were weighted, but each counts once here, so leave-one-out and the checks describe "
            "other data than the fit's. Pass the {argument} of the fit."
        )
    else:
        template = (
            "{argument} differs from the weights of the fit, so leave-one-out describes other data than the fit's."
        )
    return Message(template, "weighted fit", argument="sample_weight")


def export(
    fit: Fit[Definition],
    data: Data | None,
    num_draws: int | None,
    rng: np.random.Generator,
    sequence: np.ndarray | None = None,
    table: Table | None = None,
) -> Any:
    """``sequence`` numbers the sequence of each row, if the rows are steps. ``table`` has the rows as they came."""
    result = thinned(fit.result, fit.result.shape[1] if num_draws is None else check_count("num_draws", num_draws))
    dims, coords, _ = fit.model.axes(fit)
    groups: dict[str, Sites] = {}
    predictors: Sites = {}
    subject, by_variable = None, {}
    if data is not None:
        _check_weights(fit, data)
        # LOO needs the likelihood and the posterior at the same draws.
        total = int(data.weight.sum())
        result = thinned(result, _affordable(result.shape, total, 10, "the posterior and its log likelihood"))
        pointwise = fit.model.pointwise(fit, data, result.flat())
        predictors = (
            {}
            if table is None
            else _predictors(fit, table, {*_AXES, *coords, *result.draws, *fit.model.observed(fit, data)})
        )
        dims |= dict.fromkeys(predictors, ("row",))
        if total > len(data.weight):
            rows = repeated_rows(data.weight, sequence)
            pointwise, data = pointwise[:, rows], take(data, rows)._replace(weight=np.ones(total))
            predictors = take(predictors, rows)
        groups = _data_groups(fit, result, data, pointwise, rng)
        for name, value in groups["observed_data"].items():
            by_row = value.shape[:1] == data.weight.shape
            dims.setdefault(name, [f"{name}_dim_{i}" if i or not by_row else "row" for i in range(value.ndim)])
        if fit.is_posterior:
            by_site = fit.model.log_priors(data, result.flat())
            groups["log_prior"] = {site: value.reshape(result.shape) for site, value in by_site.items()}
        dims[fit.model.likelihood_name] = dims.get(fit.model.likelihood_name, ["row"])
        subject = _subject(fit, groups["observed_data"])
        by_variable = _by_variable(groups, fit.model.likelihood_name)
        _drop_gaps(groups, dims, coords)
    groups = {
        "posterior": result.draws,
        "sample_stats": result.sample_stats,
        **groups,
        "constant_data": predictors | fit.model.fixed,
    }
    left_out = fit.model.unreported().union(fit.model.fixed)
    for group in groups.keys() & {"posterior", "prior"}:
        groups[group] = {site: value for site, value in groups[group].items() if site not in left_out}
    for group in ("posterior", "sample_stats", "constant_data", "observed_data"):
        groups[group] = {name: value.copy() for name, value in groups.get(group, {}).items()}
    attrs = {"inference_library": "pgm", **{key: result.diagnostics[key] for key in ("method", "solver")}}
    return container(groups, dims, coords, attrs, subject, by_variable)


def _predictors(fit: Fit[Definition], table: Table, taken: set[str]) -> Sites:
    """The numeric columns that the model is given, and does not model."""
    given = set(fit.model.given_columns(fit))
    columns = ((name, table.column(j)) for j, name in enumerate(table.names) if name in given)
    kept = dict(itertools.islice((own for own in columns if own[1].dtype.kind in "biuf"), _MOST_PREDICTORS))
    values = (column.to_numpy(float, na_value=np.nan) for column in kept.values())
    return dict(zip(unique_names(map(str, kept), taken), values, strict=True))  # type: ignore[arg-type]


def _subject(fit: Fit[Definition], observed: Sites) -> Subject:
    """Its key depends on each variable's values in order, but not on the variables' names, order or codes."""
    parts = []
    for value in observed.values():
        codes, values = pd.factorize(np.ravel(value).astype(float))
        are_codes = np.array_equal(np.sort(values), np.arange(len(values)))
        parts.append(zlib.crc32(codes.tobytes() + (b"" if are_codes else values.tobytes())))
    return Subject(sum(parts), f"{fit.model.likelihood_unit}: {listing(observed, 4)}")


def _by_variable(groups: dict[str, Sites], likelihood: str) -> Sites:
    """The log likelihood of its row, for each observed value of each variable that has another name."""
    (pointwise,), found = groups["log_likelihood"].values(), {}
    for name, value in groups["observed_data"].items():
        replicated = groups["posterior_predictive"][name]
        if name != likelihood and replicated.shape[:3] == pointwise.shape:
            if value.ndim == 1:
                found[name] = pointwise[..., ~gaps] if (gaps := np.isnan(value)).any() else pointwise
            else:
                found[name] = np.broadcast_to(np.expand_dims(pointwise, [*range(3, replicated.ndim)]), replicated.shape)
    return found


def _check_weights(fit: Fit[Definition], data: Data) -> None:
    if (data.weight % 1).any():
        template = (
            "ArviZ knows no weights, so each row is repeated as often as it counts, and {argument} must hold whole "
            "numbers. pgm.compare takes any weights."
        )
        raise InputError(template, cause="fractional weights", argument="sample_weight")
    if doubt := weights_doubt(fit, data):
        warn(doubt)


def _data_groups(
    fit: Fit[Definition], result: Result, data: Data, pointwise: np.ndarray, rng: np.random.Generator
) -> dict[str, Sites]:
    def by_chain(arrays: Sites, shape: tuple[int, int]) -> Sites:
        return {name: value.reshape(*shape, *value.shape[1:]) for name, value in arrays.items()}

    observed = fit.model.observed(fit, data)
    size = sum(value.size for value in observed.values())
    fewer = thinned(result, _affordable(result.shape, size, 24, "the predictive draws"))
    groups = {
        "log_likelihood": by_chain({fit.model.likelihood_name: pointwise}, result.shape),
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
