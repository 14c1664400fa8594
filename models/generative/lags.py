"""Gaussian columns that depend on their own last values. Those are their last predictors."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.errors import InputError
from pgm.core.records import Array, Sites
from pgm.core.wording import Row
from pgm.inference import Fitted, Part, Regressed, needs_jax, pad, padded_length

from ..shared.estimator import Encoding
from .hidden import Hidden

_LARGEST = 1e100  # of a simulated value, so that it has a square


def lagged(x: np.ndarray, ages: np.ndarray, lags: int) -> np.ndarray:
    """Each cell's last values, shape (steps, columns, lags). Those before its sequence began are NaN."""
    back = np.arange(1, lags + 1)
    earlier = x[(np.arange(len(x))[:, None] - back).clip(min=0)]
    return np.where((ages[:, None] >= back)[..., None], earlier, np.nan).swapaxes(1, 2)


def refuse_needed(encoding: Encoding, gaps: np.ndarray, row_name: Callable[[int], Row]) -> None:
    """``gaps`` marks the missing cells of encoded rows that a lag would need, if their column has lags."""
    names = encoding.schema.names
    for step, j in np.argwhere(gaps[:, : len(names)] & (encoding.families == "gaussian") & (encoding.lags > 0))[:1]:
        raise InputError(
            "Column {column!r} has a missing value (NaN) in {row}, which {argument} needs for the steps after it. "
            "Fill it, or drop the row and let a new sequence begin after it.",
            cause="missing value",
            column=names[j],
            row=row_name(int(step)),
            argument="lags",
        )


def needed_gaps(x: np.ndarray, ages: np.ndarray, lags: int) -> np.ndarray:
    """Those in a sequence's first steps, or just before a value. Any other runs to its end, and is marginalised."""
    is_followed = ~np.isnan(np.roll(x, -1, 0)) & (np.roll(ages, -1) > 0)[:, None]
    return np.isnan(x) & (is_followed | (ages < lags)[:, None])


class Lagged(Hidden):
    """A model whose data lack each sequence's first ``lags`` steps."""

    lags: int = 0


class Autoregression(NamedTuple):
    """The part of a model that has lags."""

    part: Part
    lags: int

    @classmethod
    def of(cls, model: Lagged) -> "Autoregression | None":
        parts = (part for part in model.active if model.lags and part.family.name.endswith("gaussian"))
        return next((cls(part, model.lags) for part in parts), None)

    @property
    def family(self) -> Regressed:
        assert isinstance(self.part.family, Regressed)
        return self.part.family

    @property
    def slots(self) -> np.ndarray:
        """The positions of the lags in the rows, shape (columns, lags)."""
        assert self.part.predictors is not None
        return self.part.predictors[self.part.used][:, -self.lags :]

    def coef(self, draws: Sites) -> np.ndarray:
        """Shape (draws, states, columns, lags)."""
        return np.asarray(Fitted.of(self.part, draws, self.family.size).draws["coef"][..., -self.lags :])

    def after(self, earlier: np.ndarray, X: np.ndarray) -> np.ndarray:
        """The rows of one sequence with their lags. ``earlier`` has the columns' last values, oldest first."""
        x, X = np.vstack([earlier, X[:, self.part.modelled]]), X.copy()
        X[:, self.slots] = lagged(x, np.arange(len(x)), self.lags)[len(earlier) :]
        return X

    def begun(self, X: np.ndarray) -> np.ndarray:
        """``after`` steps that stood at the first row's values, or where it has none at the training mean."""
        first = X[0, self.part.modelled]
        return self.after(np.tile(np.where(np.isnan(first), self.family.input_mean[:, -1], first), (self.lags, 1)), X)

    def filled(
        self, values: Sites, X: np.ndarray, states: np.ndarray, draw: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """``draw`` fills gaps as if the lags that are gaps were 0. Their terms are then added, step after step."""
        is_open = np.isnan(X[:, self.slots]) & np.isnan(X[:, self.part.modelled, None])
        known, size = X.copy(), padded_length(len(X))
        known[:, self.slots] = np.nan_to_num(X[:, self.slots])
        filled, coef = draw(known), self.coef(values)[0, states] * is_open
        filled[:, self.part.modelled] = _recurred(pad(filled[:, self.part.modelled], size), pad(coef, size))[: len(X)]
        return filled

    def without_own_past(self, X: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """With 0 for each lag that is itself one of these steps, and not one of those before its sequence's first."""
        X = X.copy()
        X[:, self.slots] = np.where(np.arange(self.lags) < ages[:, None, None], 0, X[:, self.slots])
        return X

    @np.errstate(all="ignore")  # a prior may give an explosive series
    def with_own_past(self, draws: Sites, x: np.ndarray, ages: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Series of shape (draws, steps, columns) that were drawn ``without_own_past``, with its terms added."""
        coef, every = self.coef(draws), np.arange(len(x))[:, None]
        order = np.argsort(ages, kind="stable")  # all sequences take a step together
        for age, steps in enumerate(np.split(order, np.bincount(ages).cumsum()[:-1])):
            own = coef[every, states[:, steps]]
            terms = sum(own[..., lag] * x[:, steps - lag - 1] for lag in range(min(age, self.lags)))
            x[:, steps] = (x[:, steps] + terms).clip(-_LARGEST, _LARGEST)
        return x


@needs_jax
def _recurred(shocks: Array, coef: Array) -> Array:
    def step(last: Array, own: tuple[Array, Array]) -> tuple[Array, Array]:
        value = own[0] + (own[1] * last).sum(-1)
        return jnp.concatenate([value[:, None], last[:, :-1]], -1), value

    start: Array = jnp.zeros(coef.shape[1:])
    return jax.lax.scan(step, start, (shocks, coef))[1]
