"""Each move, applied to independent draws from SciPy, must leave their distribution as it was."""

import jax
import numpy as np
import pytest
import scipy.stats

from pgm.inference import DirichletTable, Gaussian, Noise, Spherical
from pgm.inference.families.categorical import BetaTable
from pgm.inference.families.gaussian import NormalInverseGamma
from pgm.inference.families.poisson import GammaRate
from pgm.inference.families.wishart import NormalInverseWishart

N = 20_000
LOC, COUNT = np.array([[1.0, -2, 30], [0, 5, 0]]), np.array([[0.5], [4]])
SQUARES = np.array([[4.0, 1.5, -10], [1.5, 1, 0], [-10, 0, 300]])


def each(value):
    return None if value is None else np.broadcast_to(value, (N, *np.shape(value))) * 1.0


def table(concentration):
    def draw(rng):
        allowed = np.greater(concentration, 0)
        return {"probs": rng.dirichlet(np.array(concentration)[allowed], (N, 1)) @ np.eye(len(allowed))[allowed]}

    return DirichletTable(each([concentration])), draw


def rate(events):
    return GammaRate(each([[events]]), each([[2.0]])), lambda rng: {"rate": rng.gamma(events, 1 / 2, (N, 1, 1))}


def scales(count, dof, shared=False):
    def draw(rng):
        size = (N, 2, 1 if shared else 3)
        scale = np.full(size, 3.0) if dof is None else scipy.stats.invgamma(dof / 2, 0, dof * 4.5).rvs(size, rng) ** 0.5
        mean = each(LOC) if count is None else rng.normal(LOC, scale / count**0.5)
        return {"scale": scale[..., 0] if shared else scale, "mean": mean}

    if shared:
        return NormalInverseGamma(Spherical(), each(LOC), each(count), np.full((N, 2), dof), np.full((N, 2), 3.0)), draw
    whole = np.ones_like(LOC)
    return NormalInverseGamma(Gaussian(), each(LOC), each(count), dof and each(dof * whole), each(3 * whole)), draw


def covariances(count, dof, tied):
    def draw(rng):
        shape = (N, 1 if tied else 2, 3, 3)
        covariance = (
            SQUARES * np.ones(shape) if dof is None else scipy.stats.invwishart(dof, SQUARES).rvs(N * shape[1], rng)
        )
        covariance = covariance.reshape(shape)
        noise = (np.linalg.cholesky(covariance) @ rng.normal(size=(N, 2, 3, 1)))[..., 0]
        mean = each(LOC) if count is None else LOC + noise / count**0.5
        return {"covariance": covariance[:, 0] if tied else covariance, "mean": mean}

    own = np.ones(() if tied else 2)
    return NormalInverseWishart(
        each(LOC), each(count), dof and each(dof * own), each(np.multiply.outer(own, SQUARES))
    ), draw


CASES = {
    "table": table([0.3, 0, 2, 40]),
    "sparse table": table([0.05, 1, 3]),
    "beta": (BetaTable(each([[[2.0, 5]]])), lambda rng: {"probs": rng.beta(5, 2, (N, 1, 1))}),
    "rate": rate(2.5),
    "rate that underflows": rate(0.001),
    "scale and mean": scales(COUNT, 3.0),
    "known scale": scales(COUNT, None),
    "known mean": scales(None, 3.0),
    "shared scale": scales(COUNT, 3.0, shared=True),
    "full": covariances(COUNT, 3.5, False),
    "tied": covariances(COUNT, 3.5, True),
    "known covariance": covariances(COUNT, None, False),
    "covariance about a known mean": covariances(None, 3.5, True),
}


def columns(values):
    """Every cell, and the first mean's distance in units of the first spread, which tests the joint law."""
    flat = {site: value.reshape(N, -1) for site, value in values.items()}
    if "mean" in flat:
        variance = flat["covariance"] if "covariance" in flat else flat["scale"] ** 2
        flat["distance"] = (flat["mean"][:, :1] - LOC[0, 0]) ** 2 / variance[:, :1]
    return np.hstack([flat[name] for name in sorted(flat)]).T


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_a_move_keeps_its_posterior(name):
    (posterior, draw), rng = CASES[name], np.random.default_rng(0)
    before, independent = columns(start := draw(rng)), columns(draw(rng))
    with jax.enable_x64(True):
        move = jax.vmap(lambda own, values, i: own.move(values, Noise(np.ones((), np.uint64), i)))
        after = columns(jax.jit(move)(posterior, start, np.arange(N)))
    for moved, expected in zip(after, independent, strict=True):
        moved, expected = moved * (abs(moved) > 1e-300), expected * (abs(expected) > 1e-300)  # XLA has no subnormals
        assert scipy.stats.ks_2samp(moved, expected, method="asymp").pvalue > 1e-3 / len(after)
    if name not in ("sparse table", "rate that underflows"):  # a small shape leaves little to reflect
        varying = np.ptp(before, axis=1) > 0
        assert min(scipy.stats.spearmanr(*pair)[0] for pair in zip(before[varying], after[varying], strict=True)) < -0.3


def test_a_gamma_variable_comes_back_from_far_out_in_its_tail():
    """As when a component has just lost its rows. Its reflection would be negative."""
    posterior, values = rate(2.5)[0], {"rate": each([[1e6]])}
    with jax.enable_x64(True):
        move = jax.jit(lambda values, i: posterior.move(values, Noise(np.ones((), np.uint64), i)))
        for i in range(120):
            values = move(values, i)
    assert scipy.stats.kstest(values["rate"].ravel(), scipy.stats.gamma(2.5, scale=0.5).cdf).pvalue > 1e-3
