"""What runs on NumPy for small data, against the compiled kernels and NumPyro's own densities."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest

import pgm
from pgm.core.constrained import MaskedDirichlet
from pgm.core.distributions import RateGivenShape
from pgm.inference.generic.prior_density import compiled_density, prior_density
from pgm.inference.latent.mixtures import MixtureRows
from pgm.inference.latent.model import log_prior, maximize
from tests.models.latent_checks import with_gaps
from tests.support import counting_compilations

pytestmark = pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")

rng = np.random.default_rng(0)
LABELS = np.arange(60) // 10 % 2
X = rng.normal(size=(60, 2)) + 4 * LABELS[:, None]
COUNTS = rng.poisson(1 + 6 * LABELS)
SHORT = pgm.MCMC(5, 5, 1)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (pgm.GaussianMixture(2), (with_gaps(X, 0.2),)),
        (pgm.GaussianMixture(2, covariance_type="diag"), (with_gaps(X, 0.2),)),
        (pgm.GaussianDiscriminant(covariance_type="tied"), (X, with_gaps(LABELS, 0.5))),
        (pgm.HiddenMarkovModel(2, emission="poisson"), (with_gaps(COUNTS, 0.1),)),
        (pgm.HiddenMarkovModel(2, emission="categorical"), (with_gaps(COUNTS // 4, 0.1),)),
    ],
    ids=["full", "diag", "tied", "poisson", "categorical"],
)
def test_compiled_kernels_take_the_steps_that_numpy_takes(model, data, monkeypatch):
    """Without padding, the same seed gives both the same noise, so even their draws agree."""

    def fits():
        methods = (pgm.MAP(max_iter=3, n_init=1), SHORT)
        return [model.set_params(method=method, random_state=0).fit(*data).draws_ for method in methods]

    expected = fits()
    for module in ("emissions", "gaussian_emissions"):
        monkeypatch.setattr(f"pgm.inference.latent.{module}.is_small", lambda n_values: False)
    monkeypatch.setattr("pgm.inference.latent.mixtures.bucket", lambda n_rows: n_rows)
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-7), fits(), expected)


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("apart", [0, 1e7])
def test_expanded_squares_give_the_direct_answer_or_give_way(kind, apart):
    rows = np.tile(X + apart * LABELS[:, None], (20, 1))
    fit = pgm.GaussianMixture(2, covariance_type=kind, method=pgm.MLE(n_init=1), random_state=0).fit(rows)
    emission, values = fit._fitted.model.emission, {site: np.stack([v, v[::-1]]) for site, v in fit.params_.items()}
    plain, shares = emission.cells(rows), np.random.default_rng(0).random((2, 2, len(rows)))
    expanded = emission.for_numpy(plain)
    assert expanded.expansion
    np.testing.assert_allclose(emission.log_density(values, expanded), emission.log_density(values, plain), rtol=1e-11)
    for pair in zip(emission.sums(values, expanded, shares), emission.sums(values, plain, shares), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-10)


def test_a_singular_covariance_gives_nan_rather_than_an_error():
    fit, rows = pgm.GaussianMixture(2, random_state=0).fit(X), np.tile(X, (20, 1))
    model, values = fit._fitted.model, fit.params_ | {"covariance": -np.ones((2, 2, 2))}
    with jax.enable_x64(True):
        tally = MixtureRows(model, rows, None, np.ones(len(rows))).expect(model, values)
        assert np.isnan(tally.log_likelihood)
        assert np.isnan(maximize(model, values, tally, "mle")["mean"]).all()
        assert log_prior(model, values) == -np.inf


def test_chains_on_many_rows_run_apart_and_repeat_with_their_seed(monkeypatch):
    monkeypatch.setattr("pgm.inference.latent.gibbs.is_small", lambda n_values: False)
    model = pgm.GaussianMixture(2, covariance_type="diag", method=pgm.MCMC(20, 5, 3), random_state=0)
    first, again = (model.fit(np.tile(X, (400, 1))).draws_["mean"] for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert len(np.unique(first[..., 0, 0])) == 3 * 20
    np.testing.assert_allclose(first - [X[k == LABELS].mean(0) for k in (0, 1)], 0, atol=0.1)


def test_a_small_mixture_compiles_nothing():
    with counting_compilations() as seen:
        for kind in ("full", "tied", "diag", "spherical"):
            for method in ("mle", SHORT):
                pgm.GaussianMixture(3, covariance_type=kind, method=method, random_state=0).fit(with_gaps(X, 0.1))
    assert seen == []


def test_restated_priors_have_the_densities_that_numpyro_gives():
    fits = [pgm.GaussianMixture(2, covariance_type=kind, random_state=0).fit(X) for kind in ("full", "spherical")]
    masked = MaskedDirichlet(np.array([[2.5, 0.5], [0, 3]]))
    cases = [(model.priors_, model.params_) for model in fits] + [
        ({"a": masked}, {"a": np.array([[0.3, 0.7], [0, 1]])}),
        ({"a": dist.Exponential(np.array(2.5))}, {"a": np.array([0.3, 4])}),
        ({"a": RateGivenShape(np.array(3.0), np.array(0.1), "b")}, {"a": np.array([0.3, 4]), "b": np.array([2, 0.5])}),
        ({"a": dist.Normal(np.array(1.0), np.array(3.0))}, {"a": np.array([0.5, -2])}),
        *(
            ({"a": dist.Gamma(np.array(2.5), np.array(3.0), validate_args=False)}, {"a": np.array([0.5, a])})
            for a in (2, 0)
        ),
    ]
    with jax.enable_x64(True):
        cases.append(({"a": dist.Beta(np.array(2.5), np.array(0.5))}, {"a": np.array([0.3, 0.9])}))  # built in float64
        for priors, values in cases:
            for site, prior in priors.items():
                parent = [values[prior.parent]] if hasattr(prior, "parent") else []
                expected = float(compiled_density(prior, values[site], *parent))
                assert prior_density(prior, site, values) == pytest.approx(expected, rel=1e-10)
