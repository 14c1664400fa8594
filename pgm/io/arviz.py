"""The one place that knows the two ArviZ lines: 0.23 (``InferenceData``) and 1.x (``DataTree``).

ArviZ takes seconds to import, so each function imports it on demand.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, Self

import numpy as np

from pgm.core.errors import plain, warn
from pgm.core.records import Array
from pgm.core.wording import Message

_ONE_A_DRAW = ("sample_stats", "log_prior")  # whatever the axes of a site or column of the same name
_WITHOUT_DRAWS = ("observed_data", "constant_data")


class Subject(int):
    """What a log likelihood is of: a number that is the same for the same observations, and ``words`` for them.

    ArviZ's ``compare`` checks only the number of rows, but it copies its containers together, and so meets these.
    """

    words: str

    def __new__(cls, key: int, words: str = "") -> Self:
        subject = super().__new__(cls, key)
        subject.words = words
        return subject

    def __deepcopy__(self, memo: dict[object, "Subject"]) -> Self:
        if (first := memo.setdefault(Subject, self)) != self:
            template = (
                "The log likelihoods of these containers are of different observations: other variables, values or "
                "rows ({first}; {second}). If you compare them in ArviZ, the result means nothing. pgm.compare puts "
                "models on a common footing."
            )
            warn(Message(template, "different likelihoods", first=first.words, second=self.words))
        return self


def _arviz() -> ModuleType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # 0.23 announces 1.x on import
        import arviz
    return arviz


def coordinate(values: Iterable[object]) -> np.ndarray:
    """Labels as an array that netCDF can store: numbers if they all are, else text."""
    labels = [plain(value) for value in values]
    if all(isinstance(label, int | float) for label in labels):
        return np.array(labels)
    return np.array([str(label) for label in labels])


def container(
    groups: Mapping[str, Mapping[str, Array]],
    dims: Mapping[str, Sequence[str]],
    coords: Mapping[str, Iterable[object]],
    attrs: Mapping[str, object],
    subject: Subject | None = None,
    by_variable: Mapping[str, Array] | None = None,
) -> Any:
    """The installed ArviZ's own container.

    Arrays lead with ``(chain, draw)``, except in the groups of data. ``dims`` names their other axes.

    ``loo`` wants one log likelihood, and ``loo_pit`` one named like each observed variable, or on 0.23 the only one if
    its shape fits. So ``by_variable``, which has the rows' log likelihood in those shapes, is kept as coordinates.
    """
    import xarray

    names = {*coords, *(name for own in (*groups.values(), *dims.values()) for name in own)}

    def safe(name: str) -> str:
        if "/" not in name:  # which separates groups in netCDF and DataTree
            return name
        name = name.replace("/", "|")
        while name in names:
            name += "_"
        return name

    arviz, datasets, beside = _arviz(), {}, dict(by_variable or {})
    if is_old := arviz.__version__.startswith("0."):
        shapes = [own.shape for own in groups.get("log_likelihood", {}).values()]
        beside = {name: own for name, own in beside.items() if own.shape not in shapes}
    for group, arrays in groups.items():
        arrays = {**arrays, **beside} if group == "log_likelihood" else arrays
        leading = () if group in _WITHOUT_DRAWS else ("chain", "draw")
        variables = {}
        for name, array in arrays.items():
            named = None if group in _ONE_A_DRAW else dims.get(name)
            own = named or [f"{name}_dim_{i}" for i in range(array.ndim - len(leading))]
            variables[safe(name)] = ((*leading, *map(safe, own)), array)
        dataset = xarray.Dataset(variables, attrs=dict(attrs))
        known = {safe(dim): labels for dim, labels in coords.items()}
        labelled = {dim: coordinate(known.get(str(dim), range(size))) for dim, size in dataset.sizes.items()}
        if variables:
            datasets[group] = dataset.assign_coords(labelled)
    if subject is not None:
        pointwise = datasets["log_likelihood"].set_coords([*map(safe, beside)])
        datasets["log_likelihood"] = pointwise.assign_attrs(of=subject.words, observations=subject)
    return arviz.InferenceData(**datasets) if is_old else xarray.DataTree.from_dict(datasets)


def chain_statistics(draws: np.ndarray) -> dict[str, np.ndarray]:
    """ArviZ's Monte Carlo error, ESS and R-hat for draws of shape (chain, draw, parameter)."""
    import xarray

    arviz = _arviz()
    # ArviZ takes a range below 1e-15 for a constant, and its sums lose small spreads at large offsets.
    spread = draws.std(axis=(0, 1))
    spread[spread == 0] = 1
    data = xarray.Dataset({"x": (("chain", "draw", "i"), (draws - draws.mean(axis=(0, 1))) / spread)})
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return {
            "mcse_mean": arviz.mcse(data, method="mean")["x"].to_numpy() * spread,
            "ess_bulk": arviz.ess(data, method="bulk")["x"].to_numpy(),
            "ess_tail": arviz.ess(data, method="tail", prob=(0.05, 0.95))["x"].to_numpy(),
            "r_hat": arviz.rhat(data)["x"].to_numpy() if len(draws) > 1 else np.full(len(spread), np.nan),
        }
