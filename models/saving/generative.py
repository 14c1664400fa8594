"""Naive Bayes, discriminants, mixtures and hidden Markov models, which have one shape in the file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pgm.inference import (
    FAMILIES,
    Correlated,
    Counts,
    Declared,
    Family,
    GapTotals,
    Independent,
    Logit,
    MarkovChain,
    Moments,
    Part,
    Regressed,
    Scatter,
    Spherical,
    Statistics,
    Stepwise,
    TermCounts,
    Totals,
    regressed,
)

from ..generative.grouped import Grouped
from ..generative.statistics import ExpectedScatter, GroupStatistics
from ..shared.fitted import Fit
from ..shared.readers import Digest
from ..shared.streaming import Waiting
from .common import (
    MOMENTS,
    Values,
    built,
    named,
    optional,
    read_digest,
    read_fit,
    read_waiting,
    write_digest,
    write_fit,
    write_waiting,
)

_KINDS = FAMILIES | {kind.name: kind for kind in (Spherical, Correlated)}
_OPTIONS = {"gaussian": "ddof", "categorical": "n_levels", "multinomial": "n_levels", "correlated_gaussian": "tied"}
_ARRAYS = {Moments: MOMENTS, Scatter: MOMENTS, Counts: ("counts",), TermCounts: ("counts", "rows", "partial_rows")}


def write(state: Fit[Grouped] | Waiting) -> Values:
    if isinstance(state, Waiting):
        return write_waiting(state, _write_statistics)
    model, memory = state.model, state.result.memory
    structure = {
        "size": model.size,
        "stationary": getattr(model.assignment, "stationary", False),
        "constants": model.constants,
        "assignment": model.assignment.tables,
        "parts": [_write_part(part) for part in model.parts],
    }
    if logit := model.assignment.logit:
        structure["logit"] = named(logit, "table", "site", "columns", "center", "spread")
    if isinstance(memory, Stepwise):
        memory = named(memory, "values", "unit", "lag") | {
            "recent": _write_totals(memory.recent),
            "whole": _write_totals(memory.whole),
        }
    elif isinstance(memory, Digest):
        memory = write_digest(memory, _write_statistics)
    return write_fit(state, structure, _write_statistics(state.statistics), memory)


def reader(kind: type[Grouped], compact: bool = True) -> Callable[[Values], Fit[Grouped] | Waiting]:
    """For the files of one model. With ``compact``, its sites leave the ignored columns out."""

    def read(values: Values) -> Fit[Grouped] | Waiting:
        if "waiting" in values:
            return read_waiting(values, _read_statistics)
        structure, memory = values["structure"], values["memory"]
        size, tables, constants = structure["size"], structure["assignment"], structure["constants"]
        # Indexing with anything but vectors could build far more than the file holds.
        if any(own.ndim != 1 for p in structure["parts"] for own in (constants, p["columns"], p["ignored"])):
            raise ValueError("its columns are not vectors")
        parts = [_read_part(own, size, compact) for own in structure["parts"]]
        assignment = (
            MarkovChain(size, structure["stationary"]) if "transition" in tables else Independent(size, *tables)
        )
        assignment = assignment.replace(logit=built(Logit, structure.get("logit")))
        if memory and "unit" in memory:
            memory = Stepwise(**memory | {name: _read_totals(memory[name]) for name in ("recent", "whole")})
        elif memory:
            memory = read_digest(values, _read_statistics)
        model = kind(assignment, tuple(parts), constants, np.ones(len(constants)))  # only a fit reads the variances
        model = model.replace(lags=values["lags"]) if "lags" in values else model
        return read_fit(values, model, _read_statistics(values["statistics"]), memory)

    return read


def _write_part(part: Part) -> Values:
    values = (
        _write_family(part.family.plain) | named(part, "columns", "sites") | {"ignored": np.array(part.ignored, int)}
    )
    if isinstance(family := part.family, Regressed):
        values["regression"] = named(part, "predictors", "terms") | {"center": family.input_mean, "tied": family.common}
    return values


def _read_part(values: Values, size: int, compact: bool) -> Part:
    part = Part(_read_family(values), values["columns"], values["sites"], tuple(values["ignored"].tolist()), compact)
    if not (own := values.get("regression")):
        return part
    family = regressed(part.family, size, own["center"], own["tied"])
    return part.replace(family=family, predictors=own["predictors"], terms=own["terms"])


def _write_family(family: Family[Any]) -> Values:
    if isinstance(family, Declared):
        return {"family": family.declaration, "options": {}}
    return {
        "family": family.name,
        "options": named(family, *[_OPTIONS[family.name]] if family.name in _OPTIONS else ()),
    }


def _read_family(values: Values) -> Family[Any]:
    return _KINDS[own](**values["options"]) if isinstance(own := values["family"], str) else Declared.of(own)


def _write_statistics(statistics: GroupStatistics | ExpectedScatter) -> Values:
    if isinstance(statistics, ExpectedScatter):
        return {"scatters": [named(own, *MOMENTS) | {"open": columns} for columns, own in statistics.blocks.items()]}
    return {
        "counts": statistics.counts,
        "parts": [named(own, *_ARRAYS[type(own)]) for own in statistics.parts],
        "scatter": optional(statistics.scatter, *MOMENTS),
        "gaps": optional(statistics.gaps, "pattern", "column", "totals"),
    }


def _read_statistics(values: Values) -> GroupStatistics | ExpectedScatter:
    if "scatters" in values:
        return ExpectedScatter({own["open"]: Scatter(*(own[name] for name in MOMENTS)) for own in values["scatters"]})
    parts = tuple(map(_read_sums, values["parts"]))
    return GroupStatistics(values["counts"], parts, built(GapTotals, values["gaps"]), built(Scatter, values["scatter"]))


def _write_totals(totals: Totals) -> Values:
    return {"counts": totals.counts["weights"], "parts": [named(own, *_ARRAYS[type(own)]) for own in totals.parts]}


def _read_totals(values: Values) -> Totals:
    return Totals({"weights": values["counts"]}, tuple(map(_read_sums, values["parts"])))


def _read_sums(arrays: Values) -> Statistics:
    if "counts" in arrays:
        return (TermCounts if "rows" in arrays else Counts)(**arrays)
    if arrays["squares"].ndim == 3:
        return Scatter(**arrays)
    if len({array.shape for array in arrays.values()}) > 1:  # they would broadcast
        raise ValueError("its moments differ in shape")
    return Moments(**arrays)
