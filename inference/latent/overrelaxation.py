"""Conjugate draws that tend to land across from the present value: Neal's ordered overrelaxation.

Assignments drawn under some parameters pull the next parameters toward those, so plain Gibbs sampling crawls where
components overlap. Each function here leaves its posterior exactly invariant, and is reversible. It writes the
present value as independent gamma and normal variables, moves each of those, and puts them together again.
"""

import functools
from typing import Any

import numpy as np

from pgm.core.records import Sites

from ..families.categorical import DirichletTable, draw_dirichlet
from ..families.gaussian import NormalInverseGamma
from ..families.multivariate import NormalInverseWishart, diagonal, invert_lower
from ..families.poisson import GammaRate
from .gaussian_emissions import SharedScale

# More would speed up overlapping components further, but slow down the spread of those that stand apart.
_CANDIDATES = 3  # odd, so that no value is its own opposite
_LEAST_SHAPE = 0.1  # below it gamma variables may underflow, and then have no order


@functools.singledispatch
def overrelaxed(posterior: Any, values: Sites, rng: np.random.Generator) -> Sites:
    """The next values of the posterior's sites."""
    raise NotImplementedError(type(posterior))


def overrelaxed_table(concentration: np.ndarray, table: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For rows of Dirichlet probabilities. A concentration of 0 gives 0."""
    if concentration.min() < _LEAST_SHAPE and ((concentration > 0) & (concentration < _LEAST_SHAPE)).any():
        return draw_dirichlet(rng, concentration)
    cells = _gamma(table * rng.standard_gamma(concentration.sum(-1, keepdims=True)), concentration, rng)
    return cells / cells.sum(-1, keepdims=True)


@overrelaxed.register
def _probs(posterior: DirichletTable, values: Sites, rng: np.random.Generator) -> Sites:
    return {"probs": overrelaxed_table(posterior.concentration, values["probs"], rng)}


@overrelaxed.register
def _rate(posterior: GammaRate, values: Sites, rng: np.random.Generator) -> Sites:
    return {"rate": _gamma(values["rate"] * posterior.exposure, posterior.events, rng) / posterior.exposure}


@overrelaxed.register
def _own_scales(posterior: NormalInverseGamma, values: Sites, rng: np.random.Generator) -> Sites:
    scale = values["scale"]
    if posterior.dof is not None:
        scale = _scale(scale, posterior.dof, posterior.dof * posterior.spread**2, rng)
    return {"scale": scale, "mean": _mean(posterior, values["mean"], values["scale"], scale, rng)}


@overrelaxed.register
def _shared_scale(posterior: SharedScale, values: Sites, rng: np.random.Generator) -> Sites:
    scale = _scale(values["scale"], posterior.dof, posterior.squares, rng)
    return {"scale": scale, "mean": _mean(posterior, values["mean"], values["scale"][..., None], scale[..., None], rng)}


@overrelaxed.register
def _covariance(posterior: NormalInverseWishart, values: Sites, rng: np.random.Generator) -> Sites:
    """Through Bartlett's decomposition: the covariance is ``root @ root.T``, for a lower triangular root."""
    root = np.linalg.cholesky(values["covariance"])
    whitener, covariance, width = invert_lower(root), values["covariance"], root.shape[-1]
    if posterior.dof is not None:
        own = np.linalg.cholesky(posterior.squares)
        bartlett = whitener @ own  # lower triangular, with bartlett.T @ bartlett standard Wishart
        halves = _gamma(diagonal(bartlett) ** 2 / 2, (posterior.dof[..., None] - np.arange(width)[::-1]) / 2, rng)
        bartlett = _normal(bartlett, rng) * np.tri(width, k=-1) + np.sqrt(2 * halves)[..., None] * np.eye(width)
        root = own @ invert_lower(bartlett)
        covariance = root @ root.mT
    if posterior.count is None:
        return {"covariance": covariance, "mean": posterior.loc}
    if root.ndim == posterior.loc.ndim:  # tied
        root, whitener = root[..., None, :, :], whitener[..., None, :, :]
    spread = 1 / np.sqrt(posterior.count)
    z = _normal(whitener @ ((values["mean"] - posterior.loc) / spread)[..., None], rng)
    return {"covariance": covariance, "mean": posterior.loc + (root @ z)[..., 0] * spread}


def _scale(scale: np.ndarray, dof: np.ndarray, squares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    half = squares / 2
    return np.sqrt(half / _gamma(half / (scale * scale), dof / 2, rng))


def _mean(posterior: Any, mean: np.ndarray, before: np.ndarray, after: np.ndarray, rng: np.random.Generator) -> Any:
    """Given the scale before and after its own move."""
    if posterior.count is None:
        return posterior.loc
    root = np.sqrt(posterior.count)
    return posterior.loc + _normal((mean - posterior.loc) * root / before, rng) * after / root


def _gamma(present: np.ndarray, shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    draws = rng.standard_gamma(shape, (_CANDIDATES + 1, *present.shape))
    return np.where(shape < _LEAST_SHAPE, draws[0].copy(), _opposite(present, draws))


def _normal(present: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _opposite(present, rng.standard_normal((_CANDIDATES + 1, *present.shape)))


def _opposite(present: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """With the present value in the first draw's place: the one whose rank from the top is its rank from the bottom."""
    draws[0] = present
    draws.sort(0)
    return (draws < present).sum(0).choose(draws[::-1])
