"""The priors that are drawn on the host, against SciPy's distributions."""

import numpy as np
import numpyro.distributions as dist
import pytest
import scipy.stats as st

from pgm.core import distributions as own
from pgm.core.constrained import ContrastNormal, MaskedDirichlet
from pgm.inference import Model
from pgm.inference.generic.prior_draws import restated_draws

LOC, COUNT = np.array([[1.0, -2, 3], [0, 5, -1]]), np.array([[0.5, 2, 7], [1, 3, 4]])
SQUARES = np.array([[2.0, 1, 0], [1, 3, -1], [0, -1, 5]])


def drawn(fixed=None, **priors):
    return restated_draws(Model(priors=priors, fixed=fixed or {}), priors, 4000, np.random.default_rng(0))


def assert_each_follows(draws, frozen):
    shares = frozen.cdf(draws).reshape(len(draws), -1)
    assert st.kstest(shares, "uniform").pvalue.min() > 1e-4 / shares.shape[1]


def assert_standard_normal(draws):
    """And independent, since then any unit vector's projection is standard normal too."""
    flat = draws.reshape(len(draws), -1)
    assert_each_follows(np.column_stack([flat, flat.sum(1) / flat.shape[1] ** 0.5]), st.norm())


@pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (dist.Normal(LOC, COUNT), st.norm(LOC, COUNT)),
        (dist.Exponential(COUNT), st.expon(scale=1 / COUNT)),
        (dist.Gamma(COUNT, COUNT[::-1]), st.gamma(COUNT, scale=1 / COUNT[::-1])),
        (dist.Dirichlet(COUNT), st.beta(COUNT, COUNT.sum(1, keepdims=True) - COUNT)),
    ],
)
def test_numpyros_own(prior, reference):
    assert_each_follows(drawn(x=prior)["x"], reference)


def test_a_structural_zero_stays_zero():
    draws = drawn(x=MaskedDirichlet(np.array([2.0, 0, 3])))["x"]
    assert not draws[:, 1].any()
    assert_each_follows(draws[:, 0], st.beta(2, 3))


@pytest.mark.parametrize("shared", [False, True])
def test_a_scale_and_a_mean_given_it(shared):
    dof, kind = (COUNT[:, 1], own.NormalGivenSharedScale) if shared else (COUNT, own.NormalGivenScale)
    draws = drawn(scale=own.RootInverseGamma(dof, dof + 1), mean=kind(LOC, COUNT, "scale"))
    assert_each_follows(draws["scale"] ** 2, st.invgamma(dof / 2, scale=dof * (dof + 1) ** 2 / 2))
    assert_standard_normal((draws["mean"] - LOC) * COUNT**0.5 / draws["scale"].reshape(4000, 2, -1))


@pytest.mark.parametrize("tied", [False, True])
def test_an_inverse_wishart_and_a_mean_given_it(tied):
    dof, squares = (np.array(4.0), SQUARES) if tied else (np.array([4.0, 9]), np.stack([SQUARES, SQUARES[::-1, ::-1]]))
    draws = drawn(matrix=own.InverseWishart(dof, squares), mean=own.NormalGivenCovariance(LOC, COUNT, "matrix"))
    for v in np.array([[1.0, 0, 0], [0, 0, 1], [1, -2, 1]]):
        assert_each_follows(v @ draws["matrix"] @ v, st.invgamma((dof - 2) / 2, scale=v @ squares @ v / 2))
    root = np.linalg.cholesky(draws["matrix"]).reshape(4000, -1, 3, 3)
    assert_standard_normal(np.linalg.solve(root, ((draws["mean"] - LOC) * COUNT**0.5)[..., None]))


def test_a_mean_given_a_fixed_covariance():
    priors = {"matrix": dist.Uniform(), "mean": own.NormalGivenCovariance(LOC, COUNT[:, :1], "matrix")}
    deviation = (drawn({"matrix": SQUARES}, **priors)["mean"] - LOC) * COUNT[:, :1] ** 0.5
    assert_standard_normal(deviation @ np.linalg.inv(np.linalg.cholesky(SQUARES)).T)


def test_scales_with_a_uniform_correlation_matrix():
    draws = drawn(x=own.ScaledCorrelation(COUNT, COUNT + 1))["x"]
    variances = draws.diagonal(0, -2, -1)
    assert_each_follows(variances, st.invgamma(COUNT / 2, scale=COUNT * (COUNT + 1) ** 2 / 2))
    correlations = draws / np.sqrt(variances[..., None] * variances[..., None, :])
    assert_each_follows(correlations[..., [0, 0, 1], [1, 2, 2]], st.beta(1.5, 1.5, -1, 2))


def test_an_intercept_is_normal_at_the_centre():
    intercept = own.CenteredIntercept(np.array(2.0), np.array(3.0), LOC[1], "coef")
    draws = drawn(coef=dist.Normal(LOC[0], COUNT[0]), intercept=intercept)
    assert_standard_normal((draws["intercept"] + draws["coef"] @ LOC[1] - 2) / 3)


def test_contrasts_between_classes_have_correlation_one_half():
    intercept = own.CenteredIntercept(LOC[:, 0], COUNT[:, 1], LOC[1], "coef")
    draws = drawn(coef=ContrastNormal(LOC, COUNT), intercept=intercept)
    rows = np.dstack([draws["coef"], draws["intercept"] + draws["coef"] @ LOC[1]])
    np.testing.assert_allclose(rows.sum(1), 0, atol=1e-10)
    z = (rows[:, 1:] - rows[:, :1] - LOC[:, [0, 1, 2, 0]]) / COUNT[:, [0, 1, 2, 1]]
    assert_standard_normal(np.linalg.solve(np.linalg.cholesky([[1, 0.5], [0.5, 1]]), z))


def test_any_other_prior_is_left_to_the_program():
    assert drawn(a=dist.Normal(LOC, COUNT), b=dist.Laplace(LOC, COUNT)) is None
