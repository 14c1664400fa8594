"""``pgm.Mixture`` over columns of several families, against a likelihood written out with SciPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from scipy.special import expit, logit

import pgm
from pgm.inference import FAMILIES as FAMILIES_BY_NAME

rng = np.random.default_rng(0)
Z = (rng.random(400) < 0.4).astype(int)
X = pd.DataFrame(
    {
        "height": rng.normal(3.0 * Z, 1 + Z),
        "visits": rng.poisson(2 + 5 * Z),
        "smokes": rng.random(400) < 0.2 + 0.5 * Z,
    }
).astype({"smokes": "boolean"})
X = X.mask(rng.random(X.shape) < 0.1)
TABLE = X.astype(float).to_numpy()
FAMILIES = {"visits": "poisson"}


def joint(weight, mean, scale, rate, chance):
    height, visits, smokes = TABLE.T[..., None]
    cells = [
        scipy.stats.norm(mean, scale).pdf(height),
        scipy.stats.poisson(rate).pmf(visits),
        scipy.stats.bernoulli(chance).pmf(smokes),
    ]
    return np.nanprod(cells, 0) * [1 - weight, weight]


def test_the_estimate_is_the_maximum_of_the_likelihood_with_gaps_left_out():
    def parameters(t):
        return expit(t[0]), t[1:3], np.exp(t[3:5]), np.exp(t[5:7]), expit(t[7:])

    start = [logit(0.4), 0, 3, 0, 0.7, 0.7, 2, -1, 1]
    best = scipy.optimize.minimize(lambda t: -np.log(joint(*parameters(t)).sum(1)).sum(), start, jac="3-point")
    model = pgm.Mixture(2, families=FAMILIES, method=pgm.MLE(tol=1e-13), random_state=0).fit(X)
    expected = joint(*parameters(best.x))
    np.testing.assert_allclose(model.predict_proba(X), expected / expected.sum(1, keepdims=True), atol=1e-5)
    assert model.bic(X) == pytest.approx(2 * best.fun + 9 * np.log(400), abs=1e-6)


def test_gibbs_draws_centre_on_the_mode_with_the_spread_of_the_counts():
    mode = pgm.Mixture(2, families=FAMILIES, random_state=0).fit(X)
    model = pgm.Mixture(2, families=FAMILIES, method="mcmc", random_state=0).fit(X)
    rates = model.draws_["poisson_rate"].reshape(-1, 2)
    if_labelled = np.sqrt(X["visits"].groupby(Z).mean() / X["visits"].groupby(Z).count()).to_numpy(float)
    assert model.diagnostics_["solver"] == "gibbs"
    np.testing.assert_allclose(rates.mean(0), mode.params_["poisson_rate"][:, 0], atol=0.05)
    assert ((rates.std(0) > if_labelled) & (rates.std(0) < 1.5 * if_labelled)).all()


def test_numbers_alone_give_the_gaussian_mixture():
    rows = X[["height", "visits"]].astype(float)
    general, gaussian = (kind(2, covariance_type="full", random_state=0) for kind in (pgm.Mixture, pgm.GaussianMixture))
    np.testing.assert_allclose(general.fit(rows).score_samples(rows), gaussian.fit(rows).score_samples(rows), atol=1e-4)


@pytest.mark.parametrize("method", ["mle", "mcmc", pgm.MAP(solver="generic")])
def test_a_gap_among_a_rows_counts_is_refused(method):
    counts = np.random.default_rng(0).multinomial(20, np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])[Z]).astype(float)
    counts[0, 1] = np.nan
    with pytest.raises(pgm.InputError, match="gap in some multinomial columns"):
        pgm.Mixture(2, families="multinomial", method=method).fit(counts)


def test_a_row_without_any_counts_changes_nothing():
    counts = np.random.default_rng(0).multinomial(20, np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])[Z]).astype(float)
    model = pgm.Mixture(2, families="multinomial", method=pgm.MLE(tol=1e-12), random_state=0)
    expected = model.fit(counts).score_samples(counts)
    np.testing.assert_allclose(model.fit(np.vstack([counts, [np.nan] * 3])).score_samples(counts), expected, atol=1e-5)


@pytest.mark.parametrize(("family", "cell"), [("gamma", 2.0), ("gamma", np.nan), ("poisson", np.nan)])
def test_a_column_that_says_nothing_is_ignored(family, cell):
    rows = X[["height"]].assign(amount=np.random.default_rng(0).poisson(2 + 5 * Z) + 1)
    expected = pgm.Mixture(2, families={"amount": family}, method="mle", random_state=0).fit(rows)
    model = pgm.Mixture(2, families={"amount": family, "idle": family}, method="mle", random_state=0)
    with pytest.warns(pgm.InputWarning, match="'idle' is constant or empty"):
        model.fit(wider := rows.assign(idle=cell))
    assert model.bic(wider) == pytest.approx(expected.bic(rows))
    np.testing.assert_allclose(model.sample(3)[0]["idle"], cell)
    expected = pgm.Mixture(2, method="mle", random_state=0).fit(rows)
    with pytest.warns(pgm.InputWarning, match="'idle' is constant or empty"):
        model.set_params(families={"idle": family}).fit(wider)
    assert model.bic(wider) == pytest.approx(expected.bic(rows))
    np.testing.assert_allclose(model.sample(3)[0]["idle"], cell)


def test_a_stream_goes_on_beside_an_idle_family_and_says_what_has_changed():
    rows, families = X[["height", "visits"]].assign(idle=2.0), FAMILIES | {"idle": "gamma"}
    expected = pgm.Mixture(2, families=FAMILIES, random_state=0).partial_fit(X[["height", "visits"]]).partial_fit(rows)
    with pytest.warns(pgm.InputWarning, match="'idle' is constant or empty"):
        model = pgm.Mixture(2, families=families, random_state=0).partial_fit(rows).partial_fit(rows)
    np.testing.assert_allclose(model.weights_, expected.weights_, atol=1e-4)
    with pytest.raises(pgm.InputError, match="constant or empty in the first batch, and one now varies"):
        model.partial_fit(rows.assign(idle=3.0))
    with pytest.raises(pgm.InputError, match="families has changed since the last batch"):
        model.set_params(families={"idle": "gamma"}).partial_fit(rows)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
@pytest.mark.parametrize("kind", [pgm.Mixture, pgm.GaussianNB, pgm.GaussianDiscriminant])
def test_imputed_tables_differ_by_the_uncertainty_of_the_parameters(kind):
    rows, y = np.random.default_rng(0).normal(size=(420, 2)), np.r_[np.arange(419) % 2, np.nan]
    rows[20:, 0], y = np.nan, None if kind is pgm.Mixture else y
    model = kind(method=pgm.MCMC(500, num_chains=2), random_state=0).fit(rows, y)
    means = [table[20:, 0].mean() for table in model.impute(rows, y, draws=60)]
    # Twenty observed values leave the mean this unsure. The 400 drawn cells alone would leave it a fifth as much.
    assert 0.7 < np.std(means) / scipy.stats.sem(rows[:20, 0]) < 2


@pytest.mark.parametrize("method", ["map", "mle"])
def test_the_search_for_optima_takes_gamma_columns(method):
    means = np.array([1, 4, 16])
    rows = np.random.default_rng(0).gamma(40, means.repeat(200) / 40)[:, None]
    found = pgm.Mixture(3, families="gamma", method=method, random_state=0).fit(rows).params_
    np.testing.assert_allclose(np.sort((found["gamma_shape"] / found["gamma_rate"])[:, 0]), means, 0.04)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning", "ignore:.*can identify at most")
@pytest.mark.parametrize("family", FAMILIES_BY_NAME)
def test_three_components_of_any_family_are_fitted_and_take_their_own_samples(family):
    rng, domain = np.random.default_rng(0), FAMILIES_BY_NAME[family].domain
    shares = rng.beta(0.1, 0.1, (150, 2)).clip(1e-12, 1 - 1e-12)
    rows = {"count": rng.poisson(20 * shares), "category": (3 * shares).astype(int), "binary": shares > 0.5}
    model = pgm.Mixture(3, families=family, random_state=0).fit(rows.get(domain, shares))
    assert np.isfinite(model.score_samples(model.sample(2000)[0])).all()


@pytest.mark.filterwarnings("ignore:.*constant or empty in the training")
def test_a_column_of_counts_cannot_join_a_stream():
    rows = pd.DataFrame({"a": np.where(Z, 100, 5) + Z[::-1], "b": np.where(np.arange(400) < 200, np.nan, Z)})
    model = pgm.Mixture(2, families="poisson", random_state=0).partial_fit(rows[:200])
    with pytest.raises(pgm.InputError, match="'b' was constant or empty in the earlier batches"):
        model.partial_fit(rows[200:])


def test_a_column_of_one_level_needs_no_regression():
    rows = pd.DataFrame({"t": np.sin(np.arange(400)), "y": np.cos(np.arange(400) ** 2) + 5 * Z})
    fits = [
        pgm.Mixture(2, predictors=["t"], method=pgm.MAP(n_init=6), random_state=0).fit(own)
        for own in (rows, rows.assign(site="A"))
    ]
    assert fits[0].log_likelihood_ == pytest.approx(fits[1].log_likelihood_)


def test_imputed_tables_differ_by_the_uncertainty_of_the_class_shares():
    y = np.arange(20) % 2
    model = pgm.GaussianNB(method="mcmc", random_state=0).fit((100 * y + np.sin(np.arange(20)))[:, None], y)
    shares = [(table > 50).mean() for table in model.impute(np.full((500, 1), np.nan), draws=100)]
    assert np.std(shares) == pytest.approx(scipy.stats.beta.std(11, 11), rel=0.25)
