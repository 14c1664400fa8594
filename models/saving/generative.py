"""Naive Bayes, discriminants, mixtures and hidden Markov models, which have one shape in the file."""

from collections.abc import Callable

import numpy as np

from pgm.inference import (
    CategoricalEmission,
    Counts,
    DiagonalGaussian,
    Expected,
    FullGaussian,
    GapTotals,
    LatentModel,
    Moments,
    Part,
    PoissonEmission,
    Scatter,
    SphericalGaussian,
    Stepwise,
    TermCounts,
)

from ..bayes.discriminant_statistics import ExpectedScatter
from ..bayes.naive_bayes_fitting import FAMILIES
from ..bayes.naive_bayes_statistics import ClassStatistics
from ..discriminant import DiscriminantModel
from ..hmm import MarkovModel
from ..latent.estimator import LatentStatistics
from ..mixture import MixtureModel
from ..naive_bayes import NaiveBayesModel
from ..problem import Fit
from ..streams.digest import Digest, Waiting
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

_EMISSIONS: dict[str, type] = {
    "gaussian": DiagonalGaussian,
    "spherical_gaussian": SphericalGaussian,
    "correlated_gaussian": FullGaussian,
    "poisson": PoissonEmission,
    "categorical": CategoricalEmission,
}
_OPTIONS = {"gaussian": ("ddof",), "categorical": ("n_levels",), "multinomial": ("n_levels",)}
_PART_ARRAYS = {Moments: MOMENTS, Counts: ("counts",), TermCounts: ("counts", "rows", "partial_rows")}
_SUMS = ("sizes", "center", "count", "first", "second")


def write(state: Fit | Waiting) -> Values:
    if isinstance(state, Waiting):
        return write_waiting(state, _write_statistics)
    structure = _write_parts(state) if isinstance(state.model, NaiveBayesModel) else _write_emission(state.model)
    return write_fit(state, structure, _write_statistics(state.statistics), _write_memory(state.result.memory))


def read_naive_bayes(values: Values) -> Fit | Waiting:
    if "waiting" in values:
        return read_waiting(values, _read_class_statistics)
    parts, constants = [], values["structure"]["constants"]
    for part in _checked_parts(values["structure"]):
        family, columns, ignored = FAMILIES[part["family"]](**part["options"]), part["columns"], part["ignored"]
        parts.append(Part(family, columns, part["sites"], tuple(ignored.tolist()), constants[columns[ignored]]))
    statistics, memory = _read_class_statistics(values["statistics"]), read_digest(values, _read_class_statistics)
    return read_fit(values, NaiveBayesModel(tuple(parts)), statistics, memory)


def read_discriminant(values: Values) -> Fit | Waiting:
    if "waiting" in values:
        return read_waiting(values, _read_latent_statistics)
    return _read_latent(values, DiscriminantModel, read_digest(values, _read_latent_statistics))


def read_mixture(values: Values) -> Fit:
    if (memory := values["memory"]) is not None:
        memory = Stepwise(**memory | {name: Expected(**memory[name]) for name in ("recent", "whole")})
    return _read_latent(values, MixtureModel, memory)


def read_markov(values: Values) -> Fit:
    return _read_latent(values, MarkovModel, None)


def _checked_parts(structure: Values) -> list[Values]:
    """Indexing with anything but vectors could build far more than the file holds."""
    positions = [part[name] for part in structure["parts"] for name in ("columns", "ignored")]
    if any(array.ndim != 1 for array in (structure["constants"], *positions)):
        raise ValueError("its columns are not vectors")
    return structure["parts"]


def _write_parts(fit: Fit) -> Values:
    constants, parts = np.full(len(fit.encoding.schema.names), np.nan), []
    for part in fit.model.parts:
        name, ignored = part.family.name, np.array(part.ignored, int)
        constants[part.columns[ignored]] = part.constants
        options = named(part.family, *_OPTIONS.get(name, ()))
        parts.append({"family": name, "options": options, **named(part, "columns", "sites"), "ignored": ignored})
    size = fit.statistics.classes.counts.size - 1
    return {"size": size, "assignment": ("class_prob",), "stationary": False, "constants": constants, "parts": parts}


def _write_emission(model: LatentModel) -> Values:
    emission, columns = model.emission, np.arange(len(model.constants))
    name = next(name for name, kind in _EMISSIONS.items() if type(emission) is kind)
    options = named(emission.family, *_OPTIONS.get(name, ()))
    part = {
        "family": name,
        "options": named(emission, "tied") if isinstance(emission, FullGaussian) else options,
        "columns": columns,
        "sites": emission.sites,
        "ignored": np.setdiff1d(columns, model.columns),
    }
    return named(model, "size", "stationary", "constants") | {"assignment": model.tables, "parts": [part]}


def _read_latent(values: Values, kind: Callable[..., LatentModel], memory: object) -> Fit:
    structure, statistics = values["structure"], _read_latent_statistics(values["statistics"])
    assert isinstance(statistics, LatentStatistics)
    if len({np.shape(array) for array in values["statistics"]["parts"][0].values()}) > 1:  # they would broadcast
        raise ValueError("its moments differ in shape")
    (part,), overall = _checked_parts(structure), statistics.moments.pooled()
    columns = np.delete(part["columns"], part["ignored"])
    variance = np.where(overall.squares[0] > 0, overall.variance[0], 1.0)[columns]
    options = {name: value for name, value in part["options"].items() if name != "ddof"}
    model = kind(
        emission=_EMISSIONS[part["family"]](variance, **options),
        size=structure["size"],
        tables=structure["assignment"],
        columns=columns,
        constants=structure["constants"],
        conjugate={},  # only a fit reads them, and it builds a model of its own
        stationary=structure["stationary"],
    )
    return read_fit(values, model, statistics, memory)


def _write_statistics(statistics: ClassStatistics | LatentStatistics | ExpectedScatter) -> Values:
    if isinstance(statistics, ExpectedScatter):
        return {"scatters": [named(own, *MOMENTS) | {"open": columns} for columns, own in statistics.blocks.items()]}
    if isinstance(statistics, LatentStatistics):
        parts, scatter = [named(statistics.moments, *MOMENTS)], optional(statistics.scatter, *MOMENTS)
        return {"counts": statistics.counts, "parts": parts, "scatter": scatter, "gaps": None}
    parts = [named(own, *_PART_ARRAYS[type(own)]) for own in statistics.parts]
    gaps = optional(statistics.gaps, "pattern", "column", "totals")
    return {"counts": statistics.classes.counts[0], "parts": parts, "scatter": None, "gaps": gaps}


def _read_class_statistics(values: Values) -> ClassStatistics:
    kinds = {frozenset(names): kind for kind, names in _PART_ARRAYS.items()}
    parts = tuple(kinds[frozenset(own)](**own) for own in values["parts"])
    return ClassStatistics(Counts(values["counts"][None]), parts, built(GapTotals, values["gaps"]))


def _read_latent_statistics(values: Values) -> LatentStatistics | ExpectedScatter:
    if "scatters" in values:
        return ExpectedScatter({own["open"]: Scatter(*(own[name] for name in MOMENTS)) for own in values["scatters"]})
    return LatentStatistics(values["counts"], Moments(**values["parts"][0]), built(Scatter, values["scatter"]))


def _write_memory(memory: Digest | Stepwise | None) -> Values | None:
    if isinstance(memory, Stepwise):
        sums = {"recent": named(memory.recent, *_SUMS), "whole": named(memory.whole, *_SUMS)}
        return named(memory, "values", "unit", "lag") | sums
    return None if memory is None else write_digest(memory, _write_statistics)
