"""The one place that knows the two ArviZ lines: 0.23 (``InferenceData``) and 1.x (``DataTree``).

ArviZ takes seconds to import, so each function imports it on demand.
"""

import contextlib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import log_softmax

from pgm.core.errors import plain
from pgm.core.records import Array

_ONE_A_DRAW = ("sample_stats", "log_prior")  # whatever the axes of a site or column of the same name
_WITHOUT_DRAWS = ("observed_data", "constant_data")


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
) -> Any:
    """The installed ArviZ's own container.

    Arrays lead with ``(chain, draw)``, except in the groups of data. ``dims`` names their other axes.
    """
    import xarray

    def safe(name: str) -> str:
        return name.replace("/", "|")  # a slash separates groups in netCDF and DataTree

    datasets = {}
    for group, arrays in groups.items():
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
    arviz = _arviz()
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)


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


def pareto_smoothed(log_likelihood: np.ndarray, relative_ess: float) -> tuple[np.ndarray, np.ndarray]:
    """The smoothed, normalised logs of the weights 1 / likelihood, shape (row, sample), and each row's Pareto k.

    Where no Pareto tail can be fitted, the weights stay raw and k is infinite.
    """
    arviz = _arviz()

    def smooth(row: np.ndarray) -> tuple[np.ndarray, float]:
        if arviz.__version__.startswith("0."):
            return arviz.psislw(-row, relative_ess)
        from arviz_stats.base import array_stats

        return array_stats.psislw(row, relative_ess)  # this line negates its argument itself

    log_weights, pareto_k = log_softmax(-log_likelihood, axis=1), np.full(len(log_likelihood), np.inf)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # the caller reads the Pareto k values itself
        for i, row in enumerate(log_likelihood):
            with contextlib.suppress(ValueError):  # 1.x refuses a tail of equal values
                smoothed, k = smooth(row)
                if np.isfinite(k) and not np.isnan(smoothed).any():
                    log_weights[i], pareto_k[i] = smoothed, k
    return log_weights, pareto_k
