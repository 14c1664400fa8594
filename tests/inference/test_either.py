"""What runs on NumPy for small data, against the compiled kernels."""

import jax
import numpy as np
import pytest

import pgm
from pgm.inference import Marks, TrainingRows, log_prior
from pgm.inference.families.base import Direct
from tests.models.latent_checks import with_gaps
from tests.support import counting_compilations

pytestmark = pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")

rng = np.random.default_rng(0)
LABELS = np.arange(60) // 10 % 2
X = rng.normal(size=(60, 2)) + 4 * LABELS[:, None]
COUNTS = rng.poisson(1 + 6 * LABELS)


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
    model.set_params(method=pgm.MAP(max_iter=3, n_init=1), random_state=0)
    expected = model.fit(*data).draws_
    monkeypatch.setattr("pgm.inference.either._MOST_HOST_VALUES", 0)
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-7), model.fit(*data).draws_, expected)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_one_rule_decides_whether_a_point_fit_compiles(kind, monkeypatch):
    """No other test has 17 columns, so no kernel is there already, as the second fit shows."""
    rows = with_gaps(np.random.default_rng(0).normal(size=(120, 17)), 0.02)
    model = pgm.GaussianMixture(2, covariance_type=kind, method=pgm.MLE(max_iter=2, n_init=1), random_state=0)
    with counting_compilations() as compiled:
        model.fit(rows)
        assert compiled == []
        monkeypatch.setattr("pgm.inference.either._MOST_HOST_VALUES", 0)
        model.fit(rows)
    assert compiled


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("apart", [0, 1e7])
def test_expanded_squares_give_the_direct_answer_or_give_way(kind, apart):
    rows = np.tile(X + apart * LABELS[:, None], (20, 1))
    fit = pgm.GaussianMixture(2, covariance_type=kind, method=pgm.MLE(n_init=1), random_state=0).fit(rows)
    (part,) = fit._fitted.model.parts
    family, values = part.family, part.own(fit.params_)
    cells, shares = family.cells(rows), np.random.default_rng(0).random((2, len(rows)))
    terms = family.terms(values, has_gaps=False)
    assert isinstance(terms, Direct) == bool(apart)
    with jax.enable_x64(True):
        np.testing.assert_allclose(terms.log_density(terms.read(cells)), family.log_density(values, cells), rtol=1e-11)
    sums = terms.finished(terms.sums(terms.read(cells), shares, None))
    for pair in zip(sums, family.sums(values, cells, shares), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-10)


def test_a_singular_covariance_gives_nan_rather_than_an_error():
    fit, rows = pgm.GaussianMixture(2, random_state=0).fit(X), np.tile(X, (20, 1))
    model, values = fit._fitted.model, fit.params_ | {"covariance": -np.ones((2, 2, 2))}
    with jax.enable_x64(True):
        log_likelihood, totals = TrainingRows(model, rows, Marks(np.ones(len(rows)))).expect(values)
        assert np.isnan(log_likelihood)
        assert np.isnan(totals.parts[0].mean).all()
        assert not np.isfinite(log_prior(model, values))


def test_chains_differ_from_each_other_and_repeat_with_their_seed():
    model = pgm.GaussianMixture(2, covariance_type="diag", method=pgm.MCMC(20, 5, 3), random_state=0)
    first, again = (model.fit(np.tile(X, (400, 1))).draws_["mean"] for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert len(np.unique(first[..., 0, 0])) == 3 * 20
    np.testing.assert_allclose(first - [X[k == LABELS].mean(0) for k in (0, 1)], 0, atol=0.1)
