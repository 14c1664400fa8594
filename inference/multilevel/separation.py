"""Whether a likelihood rises without end along some direction, by linear programming (Konis 2007)."""

import numpy as np
from scipy import optimize, sparse

_BATCH = 500  # constraints added in a round
_SLACK = 1e-7


def rising_direction(margins: sparse.csr_array) -> np.ndarray | None:
    """A direction ``d`` with ``margins @ d >= 0`` and not all 0, if there is one. The columns are standardised.

    A few rows usually rule out every direction, so a row joins the programme only once a solution breaks it.
    """
    margins = sparse.csr_array(margins)
    n_rows, width = margins.shape
    gain, active = margins.sum(0), np.arange(0, n_rows, 1 + n_rows // _BATCH)
    while width:
        found = optimize.linprog(-gain / n_rows, -margins[active], np.zeros(len(active)), bounds=(-1, 1))
        if not found.success or found.fun > -_SLACK / n_rows:
            break
        reach = margins @ found.x
        broken = np.setdiff1d(np.flatnonzero(reach < -_SLACK), active)
        if not len(broken):
            return _sparsest(margins, found.x) if reach.max() > 100 * _SLACK else None
        active = np.append(active, broken[np.argsort(reach[broken])[:_BATCH]])
    return None


def _sparsest(margins: sparse.csr_array, direction: np.ndarray) -> np.ndarray:
    """The solution lies at a corner and so moves every weight that it can. Keep only those that are needed."""
    rows = margins[np.argsort(margins @ direction)[: 10 * _BATCH]]
    both, gain = sparse.hstack([rows, -rows]), margins.sum(0)
    limits = sparse.vstack([-both, sparse.csr_array(np.append(-gain, gain)[None] / (gain @ direction))])
    found = optimize.linprog(np.ones(both.shape[1]), limits, np.append(np.zeros(both.shape[0]), -1))
    sparser = np.subtract(*np.split(found.x, 2)) if found.success else direction
    return sparser if (margins @ sparser).min() > -_SLACK else direction
