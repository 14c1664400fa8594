import jax
import numpy as np
import numpyro.distributions as dist
import pytest
import scipy.stats as st
from numpyro.distributions.transforms import biject_to

from pgm.core.constrained import ContrastNormal, MaskedDirichlet, SumToZero
from pgm.core.distributions import RootInverseGamma
from tests.support import assert_moments


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def draws_of(distribution):
    return np.asarray(distribution.sample(jax.random.key(0), (4, 2000)))


def test_the_square_of_a_root_inverse_gamma_is_inverse_gamma():
    ours, square = RootInverseGamma(7.0, 2.0), st.invgamma(3.5, scale=14)
    assert ours.log_prob(1.3) == pytest.approx(square.logpdf(1.3**2) + np.log(2.6))
    assert st.kstest(draws_of(ours).ravel() ** 2, square.cdf).pvalue > 1e-4


def test_contrasts_are_normal_with_correlation_one_half():
    loc, scale = np.array([1.0, -2, 0.5]), np.array([1.0, 2, 3])
    ours, contrasts = (
        ContrastNormal(loc, scale),
        st.multivariate_normal(loc, np.outer(scale, scale) * (np.eye(3) + 1) / 2),
    )
    draws = draws_of(ours)
    differences = draws[..., 1:] - draws[..., :1]
    np.testing.assert_allclose(draws.sum(-1), 0, atol=1e-12)
    np.testing.assert_allclose(ours.log_prob(draws[0, :5]), contrasts.logpdf(differences[0, :5]))
    assert_moments(differences.sum(-1), loc.sum(), np.sqrt(contrasts.cov.sum()))


def test_two_normals_conditioned_on_a_zero_sum():
    draws = draws_of(SumToZero(dist.Normal(np.array([1.0, 3]), np.array([1.0, 2]))))
    assert_moments(draws[..., 0], (1 - 3 / 4) / 1.25, 1.25**-0.5)


def test_a_masked_dirichlet_is_a_dirichlet_over_the_allowed_cells():
    ours = MaskedDirichlet(np.array([[2.0, 0, 3], [0, 1, 0], [1, 2, 4]]))
    transform, free = biject_to(ours.support), np.array([0.3, -1.0, 0.5])
    table = np.asarray(transform(free))
    assert ours.support(table) and not ours.support(np.full((3, 3), 1 / 3))
    assert ours.log_prob(table) == pytest.approx(
        st.beta(2, 3).logpdf(table[0, 0]) + st.dirichlet([1, 2, 4]).logpdf(table[2])
    )
    np.testing.assert_allclose(transform.inv(table), free)
    jacobian = jax.jacobian(lambda x: transform(x)[np.array([0, 2, 2]), np.array([2, 1, 2])])(free)
    assert transform.log_abs_det_jacobian(free, table) == pytest.approx(np.linalg.slogdet(jacobian)[1])
    assert_moments(draws_of(ours)[..., 0, 0], 0.4, 0.2)
