"""The conjugate posterior of correlated Gaussian columns."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.distributions import InverseWishart, NormalGivenCovariance
from pgm.core.matrices import cholesky
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from ..noise import Noise
from .base import Density, Generator, Posterior
from .conditioning import MultivariateT
from .moves import moved_gamma, moved_normal
from .multivariate import Scatter, diagonal, invert_lower


class NormalInverseWishart(Posterior):
    """``count`` is ``None`` if the mean is known to be ``loc``, and ``dof`` if the covariance is ``squares``."""

    loc: Array
    count: Array | None
    dof: Array | None
    squares: Array  # (groups, columns, columns), or (columns, columns) if the groups share it

    @classmethod
    def given(cls, statistics: Scatter, priors: Priors, fixed: Sites) -> "NormalInverseWishart | None":
        """The conjugate update, or ``None`` if these priors have none."""
        mean, prior = priors.get("mean"), priors["covariance"]
        if "mean" in fixed:
            loc, count, squares = fixed["mean"], None, statistics.about(fixed["mean"])
        elif isinstance(mean, NormalGivenCovariance) and mean.count.shape[-1] == 1:
            merged = Scatter(mean.count, mean.loc, np.zeros(())).merge(statistics)
            loc, count, squares = merged.mean, merged.count, merged.squares
        else:
            return None
        if "covariance" in fixed:
            return cls(loc, count, None, fixed["covariance"])
        if isinstance(prior, InverseWishart):
            dof, imagined = prior.dof, prior.squares
        elif isinstance(prior, dist.InverseWishart):
            dof, imagined = prior.concentration, prior.scale_tril @ prior.scale_tril.mT
        else:
            return None
        if prior.batch_shape:
            return cls(loc, count, dof + statistics.count[..., 0], imagined + squares)
        return cls(loc, count, dof + statistics.count.sum((-2, -1)), imagined + squares.sum(-3))

    def mode(self) -> Sites:
        if self.dof is None:
            return {"covariance": self.squares, "mean": self.loc}
        n_means = 0 if self.count is None else 1 if self.squares.ndim == 3 else len(self.loc)
        divisor = self.dof + self.loc.shape[1] + 1 + n_means
        return {"covariance": self.squares / divisor[..., None, None], "mean": self.loc}

    def draw(self, rng: Generator, shape: tuple[int, ...]) -> Sites:
        xp, width, size = namespace(self.loc, self.squares), self.loc.shape[-1], (*shape, *self.squares.shape)
        root = xp.broadcast_to(cholesky(self.squares), size)
        if self.dof is not None:  # Bartlett's decomposition
            chi = xp.sqrt(2 * rng.standard_gamma((self.dof[..., None] - np.arange(width)) / 2, size[:-1]))
            root = root @ invert_lower(xp.tril(rng.standard_normal(size), -1) + chi[..., None] * xp.eye(width)).mT
        mean = xp.broadcast_to(self.loc, (*shape, *self.loc.shape))
        if self.count is not None:
            by_group = root if self.squares.ndim > self.loc.ndim else root[..., None, :, :]
            mean = mean + (by_group * rng.standard_normal(mean.shape)[..., None, :]).sum(-1) / xp.sqrt(self.count)
        return {"covariance": root @ root.mT, "mean": mean}

    def move(self, values: Sites, noise: Noise) -> Sites:
        """Through Bartlett's decomposition: the covariance is ``root @ root.T``, for a lower triangular root."""
        covariance, width = values["covariance"], self.loc.shape[-1]
        whitener = invert_lower(root := jnp.linalg.cholesky(covariance))
        if self.dof is not None:
            own = jnp.linalg.cholesky(self.squares)
            bartlett = whitener @ own  # lower triangular, with bartlett.T @ bartlett standard Wishart
            shapes = (self.dof[..., None] - np.arange(width)[::-1]) / 2
            chi = jnp.sqrt(2 * moved_gamma(diagonal(bartlett) ** 2 / 2, shapes, noise))
            root = own @ invert_lower(jnp.tril(moved_normal(bartlett, noise), -1) + chi[..., None] * np.eye(width))
            covariance = root @ root.mT
        if self.count is None:
            return {"covariance": covariance, "mean": self.loc}
        z = (whitener * ((values["mean"] - self.loc) * jnp.sqrt(self.count))[:, None]).sum(-1)
        mean = self.loc + (root * moved_normal(z, noise)[:, None]).sum(-1) / jnp.sqrt(self.count)
        return {"covariance": covariance, "mean": mean}

    def predictive(self) -> tuple[Density, Sites]:
        n_groups, width = self.loc.shape
        shape = self.squares * (np.ones((n_groups, 1)) + (0 if self.count is None else 1 / self.count))[..., None]
        if self.dof is None:
            return MultivariateT(), {"loc": self.loc, "shape": shape}
        dof = np.broadcast_to(self.dof - width + 1, n_groups)
        return MultivariateT(), {"loc": self.loc, "shape": shape / dof[:, None, None], "dof": dof}

    def expected(self) -> Array:
        return self.loc
