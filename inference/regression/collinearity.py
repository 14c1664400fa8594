"""The columns of a design that earlier ones determine."""

import operator

import numpy as np
import scipy.linalg

from pgm.core.tables import is_sparse

from ..blocks import block_rows, stream
from ..model import Data
from .glm import Glm
from .sparse_rows import SparseRows

_DEPENDENT = 1e-12  # share of a column's variance left unexplained, below which it adds nothing


def dependent_columns(glm: Glm, watched: np.ndarray) -> dict[int, list[int]]:
    """Each ``watched`` column that earlier ones determine, to those columns. Column 0 is the intercept's."""

    def products(data: Data) -> np.ndarray:
        if is_sparse(data.X.features):
            return SparseRows.of(data.X.features, glm.center, 1 / glm.spread).gram(data.weight)

        def of_block(rows: slice) -> np.ndarray:
            scaled = glm.standardized(data.X.features[rows]) * np.sqrt(data.weight[rows, None])
            return scaled.T @ scaled

        return np.asarray(sum(stream(of_block, len(data.weight), max(block_rows(len(watched)), 512))))

    columns, earlier = np.flatnonzero(watched), 0 if glm.earlier is None else glm.earlier.products()
    # Full rank in some rows is full rank in all.
    for some in filter(None, [glm.thinned(), glm]):
        gram = some.rows.fold(products, operator.add) + earlier
        if not (found := dependencies(gram[np.ix_(columns, columns)])):
            break
    return {int(columns[j]): columns[others].tolist() for j, others in found.items()}


def dependencies(gram: np.ndarray) -> dict[int, np.ndarray]:
    """A Cholesky factorisation in column order that skips each column with nothing left to explain."""
    norms = np.sqrt(gram.diagonal().clip(min=1e-300))
    gram = gram / norms / norms[:, None]
    factor = np.zeros_like(gram)
    kept: list[int] = []
    found = {}
    for j in range(len(gram)):
        column = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if column[0] > _DEPENDENT:
            factor[j:, j] = column / np.sqrt(column[0])
            kept.append(j)
        else:
            shares = scipy.linalg.solve_triangular(factor[np.ix_(kept, kept)], factor[j, kept], trans=1, lower=True)
            found[j] = np.array(kept, dtype=int)[np.abs(shares) > 1e-5]
    return found
