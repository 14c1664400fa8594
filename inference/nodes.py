"""Points at which to average over a standard normal of many dimensions."""

import numpy as np
from scipy import special


def even_normals(width: int, count: int) -> np.ndarray:
    """From a scrambled Sobol sequence, always the same. ``count`` is a power of two."""
    from scipy.stats import qmc

    return special.ndtri(qmc.Sobol(width, seed=0).random(count).clip(min=1e-9))


def paired_normals(width: int, count: int) -> np.ndarray:
    """The same, of which the second half mirrors the first."""
    return np.vstack([half := even_normals(width, count // 2), -half])
