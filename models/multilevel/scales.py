"""What the default priors take from a matrix of terms, so that no column's origin or units matter."""

from typing import NamedTuple

import numpy as np

from pgm.core.errors import too_large

_ROUNDING = 2e-15  # a spread below this share of the mean is a few units in the last place
_EXPLAINED = 1e-11  # a term that keeps less of its spread beside its margins is a function of them


class Scales(NamedTuple):
    """The priors are independent for the columns ``(X - center) @ basis``.

    Each of those is a term less what its margins explain: ``x:z`` beside ``x`` and ``z`` is in effect the product of
    the centred columns. Where there is no intercept, the levels of a factor may be ``standing`` in for one.
    """

    center: np.ndarray
    basis: np.ndarray | None  # None for the identity
    spread: np.ndarray
    unit: np.ndarray  # the spread, but for a column of two values the step between them
    constant: np.ndarray
    standing: np.ndarray

    @classmethod
    def of(
        cls, X: np.ndarray, weight: np.ndarray, within: np.ndarray, is_indicator: np.ndarray, has_intercept: bool
    ) -> "Scales":
        """At [j, k], ``within`` says whether column k is a margin of column j."""
        if np.abs(X).max(initial=0) > 1e150:
            raise too_large("a term of the formula")
        shares, low, high = weight / weight.sum(), X.min(0), X.max(0)
        standing = np.zeros(len(low), bool) if has_intercept else _standing(X, is_indicator)
        center = (low + shares @ (X - low)) * has_intercept
        spread = np.sqrt(shares @ (X - center) ** 2)
        constant = spread <= _ROUNDING * np.abs(center)
        spread[constant] = 1
        margins = (within | np.outer(~standing, standing)) & np.outer(~constant, ~constant)
        basis = None
        if margins.any():
            basis, spread = _apart_from_margins((X - center) * np.sqrt(shares)[:, None], spread, margins)
        is_step = ((low == X) | (high == X)).all(0) & (low < high) & ~within[:, ~standing].any(1)
        unit = np.where(is_step & (has_intercept or standing.any()), high - low, spread)
        return cls(center, basis, spread, np.where(is_indicator, 1, unit), constant, standing)

    def standardized(self, X: np.ndarray) -> np.ndarray:
        return ((X - self.center) if self.basis is None else (X - self.center) @ self.basis) / self.spread


def _standing(X: np.ndarray, is_indicator: np.ndarray) -> np.ndarray:
    """The first run of indicators that sum to 1 in every row, as those of a fully coded factor do."""
    standing, total = np.zeros(len(is_indicator), bool), np.zeros(len(X))
    for j in np.flatnonzero(is_indicator):
        standing[j] = True
        total += X[:, j]
        if total.min() > 1 - 1e-9:
            return standing & (total.max() < 1 + 1e-9)
    return np.zeros_like(standing)


def _apart_from_margins(X: np.ndarray, spread: np.ndarray, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The basis whose columns are the residuals of each term's regression on its margins, and their spreads."""
    factor, basis, left = np.asarray(np.linalg.qr(X / spread, "r")), np.eye(len(spread)), np.ones(len(spread))
    patterns, kinds = np.unique(margins, axis=0, return_inverse=True)
    for kind in np.flatnonzero(patterns.any(1)):
        lower, terms = np.flatnonzero(patterns[kind]), np.flatnonzero(kinds == kind)
        slopes = np.linalg.lstsq(factor[:, lower], factor[:, terms], rcond=1e-13)[0]
        rest = np.linalg.norm(factor[:, terms] - factor[:, lower] @ slopes, axis=0)
        has_rest = rest > _EXPLAINED
        basis[np.ix_(lower, terms)], left[terms] = -slopes * has_rest, np.where(has_rest, rest, 1)
    return basis * spread / spread[:, None], spread * left
