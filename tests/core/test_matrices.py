"""Stacks of matrices give NumPy's answers, and no kernel hands jaxlib a stack that it would share among threads."""

import math

import jax
import jax.extend
import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import pgm
from pgm.core.distributions import MultivariateNormal
from pgm.core.matrices import cholesky, solve_triangular
from pgm.inference import Model
from pgm.inference.families.multivariate import whitening
from pgm.inference.generic.predictive import _log_likelihood
from pgm.inference.priors import _by_draw


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def covariances(*shape):
    roots = np.random.default_rng(0).normal(size=(*shape, shape[-1] + 3))
    return roots @ roots.mT


def stacked_operations(jaxpr):
    """Of each LAPACK call on more than one matrix, in loops and inner calls too."""
    for equation in jaxpr.eqns:
        if equation.primitive.name in ("cholesky", "triangular_solve"):
            (*leading, width, _), columns = equation.invars[0].aval.shape, equation.invars[-1].aval.shape[-2:]
            if math.prod(leading) > 1:
                yield math.prod(leading) * width * math.prod(columns)
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from stacked_operations(inner)


def largest_stack(function, *arguments):
    return max(stacked_operations(jax.make_jaxpr(function)(*arguments).jaxpr), default=0)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 7), max_size=2), st.sampled_from([3, 25, 60]))
def test_the_answers_are_numpys(leading, width):
    with jax.enable_x64(True):
        matrices = covariances(*leading, width)
        roots = jax.jit(cholesky)(matrices)
        np.testing.assert_allclose(roots, np.linalg.cholesky(matrices), atol=1e-10)
        np.testing.assert_allclose(solve_triangular(roots, matrices, lower=True), roots.mT, atol=1e-9)


def test_the_density_with_a_factor_to_each_row_is_scipys():
    matrices, x = covariances(40, 80), np.random.default_rng(1).normal(size=(40, 80))
    expected = [scipy.stats.multivariate_normal(cov=own).logpdf(row) for own, row in zip(matrices, x, strict=True)]
    np.testing.assert_allclose(MultivariateNormal(0.0, scale_tril=np.linalg.cholesky(matrices)).log_prob(x), expected)


def test_no_large_stack_reaches_jaxlib():
    matrices = covariances(64, 30)
    assert largest_stack(jax.numpy.linalg.cholesky, matrices) > 200_000
    assert largest_stack(jax.grad(lambda own: whitening(own)[0].sum()), matrices) < 200_000
    X = np.random.default_rng(0).normal(size=(3000, 10))
    model = pgm.GaussianDiscriminant(method="mcmc", random_state=0).fit(X, X[:, 0] > 0)
    fit, draws = model._fitted, model._fitted.result.flat()
    assert largest_stack(_by_draw.__wrapped__, Model(priors=fit.model.priors), draws) < 200_000
    data = fit.model.inputs(model._read(X, X[:, 0] > 0))
    assert largest_stack(lambda own: _log_likelihood(fit.model, data, own, 3000), draws) < 200_000
