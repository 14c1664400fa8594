"""Two linear fits from one singular value decomposition: that of least norm, and the Bayesian one."""

import numpy as np
import scipy.optimize

_LOG_RATIOS = np.linspace(-35, 10, 181)  # of the noise's variance to the prior's, against the largest eigenvalue


class Spectrum:
    """Of features of shape (rows, features), and responses of shape (rows, outputs)."""

    def __init__(self, features: np.ndarray, y: np.ndarray) -> None:
        left, values, right = np.linalg.svd(features, full_matrices=False)
        self.rank = int((values > values[0] * max(features.shape) * np.finfo(float).eps).sum())
        self.values, self.right, left = values[: self.rank], right[: self.rank], left[:, : self.rank]
        self.along = left.T @ y
        self.n_rows, self.beyond = len(y), ((y - left @ self.along) ** 2).sum()

    def weights(self, ratio: float = 0.0) -> np.ndarray:
        """The posterior mean, if the noise has ``ratio`` times the prior's variance. At 0 it is that of least norm."""
        return self.right.T @ ((self.values / (self.values**2 + ratio))[:, None] * self.along)

    def best_ratio(self) -> float:
        """That of the highest marginal likelihood. All outputs share the noise and the prior."""
        if not (self.rank and self.along.any()):
            return np.inf
        grid = _LOG_RATIOS + 2 * np.log(self.values[0])
        best = grid[np.argmin([self._deviance(own) for own in grid])] + np.array([-1, 1]) * (grid[1] - grid[0])
        found = scipy.optimize.minimize_scalar(self._deviance, bounds=best, options={"xatol": 1e-8})
        return float(np.exp(found.x))

    def _deviance(self, log_ratio: float) -> float:
        """Up to a constant, with the prior's variance at its best for this ratio."""
        variances = self.values**2 + np.exp(log_ratio)
        squares = (self.along**2).sum(1) @ (1 / variances) + self.beyond * np.exp(-log_ratio)
        return self.n_rows * np.log(squares) + np.log(variances).sum() + (self.n_rows - self.rank) * log_ratio
