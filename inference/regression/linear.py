"""The posterior of a linear model with normal or flat priors on its weights, and any prior on its noise.

Given ``sigma`` the weights are normal. In a basis that diagonalises both the data's precision and the prior's,
they can be maximised or integrated out for any ``sigma`` at the cost of a sum. That leaves one dimension,
which a fine grid handles without a Markov chain.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from numpyro.distributions import Distribution

from pgm.core.memory import check_fits
from pgm.core.records import Array

from .glm import Glm
from .row_factor import RowFactor

_GRID = 4096
_FLOOR = 1e-12  # the least sigma, as a share of the response's spread
_NEGLIGIBLE = 1e-13  # of the total precision in a direction


class LinearPosterior(NamedTuple):
    """The free weights are ``origin + basis @ z``, and ``origin`` is a least-squares fit.

    The summed squared residuals are ``unit**2 * (squares + sum(seen * z**2))``, and the prior of each ``z`` is
    normal with mean ``prior_mean`` and precision ``firmness``.
    """

    origin: np.ndarray
    basis: np.ndarray
    seen: np.ndarray
    firmness: np.ndarray
    prior_mean: np.ndarray
    squares: float
    n_rows: float  # their total weight
    unit: float
    floor: float

    @classmethod
    def of(cls, glm: Glm, rows: RowFactor, unit: float) -> "LinearPosterior | None":
        """``unit`` is the response's spread. ``None`` if neither data nor prior determines some direction."""
        size, free = int(glm.free.sum()), glm.free.ravel()
        check_fits(8 * size**2, f"The covariance of {size} coefficients", "Keep fewer columns.")
        # The mean row and the factor's rows have the summed squared residuals of the real ones, at any weights.
        mean_row = np.append(glm.standardized(rows.mean[None, :-1]), rows.mean[-1]) * np.sqrt(rows.total)
        both = np.vstack([mean_row, np.pad(rows.factor / np.append(glm.spread, 1), ((0, 0), (1, 0)))]) / unit
        design, y, origin = both[:, :-1][:, free], both[:, -1], glm.blank_position()
        gram, prior = design.T @ design, glm.prior.hessian()[np.ix_(free, free)]
        scale = (gram + prior).diagonal().clip(min=1e-300) ** -0.5
        try:
            seen, basis = scipy.linalg.eigh(*(scale[:, None] * matrix * scale for matrix in (gram, gram + prior)))
        except np.linalg.LinAlgError:
            return None
        basis = scale[:, None] * basis
        # A long basis vector is a near-cancellation of columns, whose rounding error grows with its length.
        noise = np.clip(1e-15 * size * (gram.diagonal() @ basis**2), _NEGLIGIBLE, 0.01)
        seen, firmness = np.where(seen > noise, seen, 0), (basis * (prior @ basis)).sum(0).clip(min=0)

        def pull(position: np.ndarray) -> np.ndarray:
            return -glm.prior.value_and_grad(glm.weights(position))[1][glm.free] @ basis

        origin = origin + basis @ (pull(origin) + (y - design @ origin) @ design @ basis)
        for _ in range(2):  # the second round refines what the normal equations lose to rounding
            origin = origin + basis @ ((y - design @ origin) @ design @ basis / np.where(seen > 0, seen, np.inf))
        squares = ((y - design @ origin) ** 2).sum()
        prior_mean = pull(origin) / np.where(firmness > 1e-15, firmness, np.inf)
        largest_term = abs(rows.mean) @ np.append(abs(glm.weights(origin)[0, 1:]) / glm.spread, 1)
        floor = max(_FLOOR, 4 * np.finfo(float).eps * largest_term / unit)
        return cls(origin, basis, seen, firmness, prior_mean, squares, rows.total, unit, floor)

    @property
    def fits_exactly(self) -> bool:
        return self.squares <= self.n_rows * self.floor**2

    def least_squares_sigma(self) -> float:
        return self.unit * float(np.sqrt(self.squares / self.n_rows))

    def at_floor(self, sigma: Array | float) -> bool:
        return bool(np.min(sigma) < 1.1 * self.floor * self.unit)

    def weights(self, sigma: Array | float, noise: np.ndarray | None = None) -> np.ndarray:
        """The mean of the free weights given each ``sigma``, or with standard normal ``noise`` a draw of them."""
        precision = self.seen / (np.asarray(sigma)[..., None] / self.unit) ** 2 + self.firmness
        z = self.firmness * self.prior_mean / precision
        if noise is not None:
            # In a balanced design rounding picks the basis. The noise turns with it, so that a seed keeps its draws.
            turn, triangle = np.linalg.qr(self.basis.T)
            z = z + noise @ (turn * np.copysign(1, triangle.diagonal())).T / np.sqrt(precision)
        return self.origin + z @ self.basis.T

    def mode_of_sigma(self, prior: Distribution) -> float | None:
        """Of the joint density. ``None`` if the prior's range lies between the grid's points."""
        grid = self._zoom(prior, False, lambda density: np.arange(_GRID) == density.argmax())
        return None if grid is None else self.unit * float(np.exp(grid[0][grid[1].argmax()]))

    def draw_sigma(self, prior: Distribution, uniform: np.ndarray) -> np.ndarray | None:
        """Quantiles of the marginal posterior."""
        if (grid := self._zoom(prior, True, lambda density: density > density.max() - 30)) is None:
            return None
        log_sigma, density = grid[0], np.exp(grid[1] - grid[1].max())
        mass = np.append(0, np.cumsum(np.sqrt(density[1:] * density[:-1])))
        return self.unit * np.exp(np.interp(uniform * mass[-1], mass, log_sigma))

    def _zoom(
        self, prior: Distribution, marginal: bool, matters: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """A grid of ``log(sigma / unit)`` narrowed to the points that matter, and the log density there."""
        low, high = np.log(self.floor), -np.log(_FLOOR)
        for _ in range(4):
            grid = np.linspace(low, high, _GRID)
            density = self._log_density(grid, marginal) + np.asarray(_log_prior(prior, self.unit * np.exp(grid)))
            if not np.isfinite(density.max()):
                return None
            kept = np.flatnonzero(matters(density))
            low, high = grid[max(kept[0] - 1, 0)], grid[min(kept[-1] + 1, _GRID - 1)]
        return grid, density

    def _log_density(self, log_sigma: np.ndarray, marginal: bool) -> np.ndarray:
        """With the weights at their mode; or integrated out, and then as a density of ``log(sigma)``."""
        inverse_variance = np.exp(-2 * log_sigma)
        evidence = inverse_variance[:, None] * self.seen
        precision = evidence + self.firmness
        conflict = (evidence / precision) @ (self.firmness * self.prior_mean**2)
        density = -self.n_rows * log_sigma - (self.squares * inverse_variance + conflict) / 2
        return density + log_sigma - np.log(precision).sum(1) / 2 if marginal else density


@jax.jit
def _log_prior(prior: Distribution, sigma: jax.Array) -> jax.Array:
    log_prob = prior.log_prob(sigma)
    return jnp.where(prior.support(sigma) & ~jnp.isnan(log_prob), log_prob, -jnp.inf)
