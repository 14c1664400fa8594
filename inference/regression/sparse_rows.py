"""Products with the centred columns of a sparse matrix, such as the indicators of many levels, which stays sparse."""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class SparseRows(NamedTuple):
    """It stands for a column of ones, and then ``(stored - center) * factor``."""

    stored: sparse.csr_array
    center: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, features: sparse.csr_array, center: np.ndarray, factor: np.ndarray) -> "SparseRows":
        """A column with few zeros may lie far from 0, where its products would cancel, so it is centred outright."""
        if (is_full := np.bincount(features.indices, minlength=len(center)) > 0.9 * features.shape[0]).any():
            ones = sparse.csr_array(np.ones((features.shape[0], 1)))
            features = features - ones @ sparse.csr_array((center * is_full)[None])
        return cls(features, center * ~is_full, factor)

    def times(self, weights: np.ndarray) -> np.ndarray:
        """From shape (outputs, 1 + features) to (outputs, rows)."""
        coef = weights[:, 1:] * self.factor
        return (self.stored @ coef.T + (weights[:, 0] - coef @ self.center)).T

    def summed(self, by_row: np.ndarray) -> np.ndarray:
        """From shape (outputs, rows) to (outputs, 1 + features)."""
        total = by_row.sum(1, keepdims=True)
        return np.hstack([total, ((self.stored.T @ by_row.T).T - total * self.center) * self.factor])

    def squares(self, by_row: np.ndarray) -> np.ndarray:
        """``summed``, of the squared columns."""
        total, first = by_row.sum(1, keepdims=True), (self.stored.T @ by_row.T).T
        second = (self.stored.power(2).T @ by_row.T).T - self.center * (2 * first - total * self.center)
        return np.hstack([total, second.clip(min=0) * self.factor**2])

    def gram(self, weight: np.ndarray) -> np.ndarray:
        """The weighted products of all pairs of columns."""
        with_ones = sparse.hstack([np.ones((len(weight), 1)), self.stored], format="csr")
        gram = (with_ones.T @ (sparse.diags_array(weight) @ with_ones)).toarray()
        for side in (gram, gram.T):
            side[1:] -= self.center[:, None] * side[0]
            side[1:] *= self.factor[:, None]
        return gram
