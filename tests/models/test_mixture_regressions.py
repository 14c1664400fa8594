"""Mixtures with predictors and tied sites, against likelihoods written out with SciPy."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from scipy.special import expit, logsumexp, softmax

import pgm
from tests.support import assert_same_posterior, log_joint

rng = np.random.default_rng(0)
N = 300
Z, DOSE = (rng.random(N) < 0.4).astype(int), rng.normal(size=N)
LINES = pd.DataFrame({"y": np.where(Z, 1 - 2 * DOSE, 2 * DOSE) + rng.normal(0, 0.5 + 0.3 * Z), "dose": DOSE})
PAIRS = LINES.assign(w=3 * Z + DOSE + 0.5 * LINES["y"] + rng.normal(size=N))
PAIRS[["y", "w"]] = PAIRS[["y", "w"]].mask(rng.random((N, 2)) < 0.1)
EXACT = pgm.MLE(tol=1e-12, n_init=4)


def mixture(size=2, method=EXACT, **arguments):
    return pgm.Mixture(size, **{"predictors": ["dose"], "method": method, "random_state": 0} | arguments)


def maximum(log_densities, start):
    """Of a mixture of two, whose first parameter is the log odds of the second component."""

    def loss(t):
        return -logsumexp(log_densities(t[1:]) + np.log(softmax([0, t[0]])), 1).sum()

    return scipy.optimize.minimize(loss, [-0.4, *start], jac="3-point")


@pytest.fixture(scope="module")
def lines():
    return mixture().fit(LINES)


@pytest.mark.parametrize(
    ("tied", "places"),
    [
        ((), range(6)),
        ("scale", [0, 1, 2, 3, 4, 4]),
        (["intercept"], [0, 0, 2, 3, 4, 5]),
        (["coef"], [0, 1, 2, 2, 4, 5]),
    ],
)
def test_crossing_lines_are_at_the_maximum_of_the_likelihood(tied, places):
    def log_densities(t):
        intercept, slope, log_scale = t[list(places)].reshape(3, 2)
        return scipy.stats.norm.logpdf(LINES[["y"]], intercept + slope * DOSE[:, None], np.exp(log_scale))

    model = mixture(tied=tied).fit(LINES)
    found = [np.resize(model.params_[site], 2) for site in ("intercept", "coef", "scale")]
    start = [0, 1, 2, -2, -0.7, -0.2] if tied != ["coef"] else [*found[0], *found[1], *np.log(found[2])]
    best = maximum(log_densities, start)
    assert model.bic(LINES) == pytest.approx(2 * best.fun + (1 + len(set(places))) * np.log(N), abs=1e-5)


def test_the_origin_and_unit_of_a_predictor_change_nothing():
    moved = LINES.assign(dose=1e4 * DOSE + 1e9)
    first, second = (mixture(method=pgm.MAP(tol=1e-12, n_init=4)).fit(own) for own in (LINES, moved))
    np.testing.assert_allclose(second.predict_proba(moved), first.predict_proba(LINES), atol=1e-5)
    np.testing.assert_allclose(second.means_, first.means_, atol=1e-5)


def test_a_weight_of_two_is_a_repeated_row():
    weight = 1 + np.arange(N) % 2
    model = mixture(method=pgm.MAP(tol=1e-12, n_init=4))
    expected = model.fit(LINES.loc[LINES.index.repeat(weight)]).params_
    for site, value in model.fit(LINES, sample_weight=weight).params_.items():
        np.testing.assert_allclose(value, expected[site], atol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("covariance_type", ["diag", "spherical", "full", "tied"])
@pytest.mark.parametrize("method", [pgm.MLE, pgm.MAP])
def test_em_climbs_to_where_the_program_is_level(covariance_type, method):
    model = mixture(method=method(tol=1e-13, n_init=2), covariance_type=covariance_type).fit(PAIRS)
    values, rng = model.params_, np.random.default_rng(0)
    assert np.diff(model.diagnostics_["trace"]).min() > -1e-9

    def height(step):
        moved = {site: value + step * directions.get(site, 0) for site, value in values.items()}
        if method is pgm.MAP:
            return log_joint(model.program(PAIRS), moved)
        return mixture(covariance_type=covariance_type, fixed=moved).fit(PAIRS).score_samples(PAIRS).sum()

    directions = {site: rng.normal(size=value.shape) for site, value in values.items() if site != "weights"}
    directions |= {site: own + own.mT for site, own in directions.items() if site == "covariance"}
    assert abs(height(1e-5) - height(-1e-5)) / 2e-5 < 2e-3


def test_a_gap_is_filled_from_the_line_and_the_correlated_column():
    values = {"weights": [1], "intercept": [[1, 2]], "coef": [[[3], [4]]], "covariance": [[[1, 0.5], [0.5, 2]]]}
    model = mixture(1, covariance_type="full", fixed=values).fit(PAIRS)
    query = pd.DataFrame({"y": [9, np.nan], "dose": [2, 1], "w": np.nan})
    np.testing.assert_allclose(model.impute(query), [[9, 2, 10 + 0.5 * 2], [4, 1, 6]])
    drawn = model.sample(4000, evidence={"dose": 2, "y": 9})[0]
    assert scipy.stats.kstest(drawn["w"], scipy.stats.norm(11, np.sqrt(1.75)).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("family", "values", "log_density"),
    [
        (
            "poisson",
            rng.poisson(np.exp(1 + DOSE / 2)),
            lambda x, t: scipy.stats.poisson.logpmf(x, np.exp(t[0] + t[1] * DOSE)),
        ),
        (
            "lognormal",
            rng.lognormal(DOSE),
            lambda x, t: scipy.stats.lognorm.logpdf(x, np.exp(t[2]), 0, np.exp(t[0] + t[1] * DOSE)),
        ),
        pytest.param(
            "bernoulli",
            rng.random(N) < expit(DOSE),
            lambda x, t: scipy.stats.bernoulli.logpmf(x, expit(t[0] + t[1] * DOSE)),
            marks=pytest.mark.long,
        ),
        pytest.param(
            "gamma",
            rng.gamma(3, np.exp(DOSE)),
            lambda x, t: scipy.stats.gamma.logpdf(x, np.exp(t[2]), 0, np.exp(t[0] + t[1] * DOSE - t[2])),
            marks=pytest.mark.long,
        ),
        pytest.param(
            "categorical",
            np.digitize(DOSE + rng.normal(size=N), [-1, 1]),
            lambda x, t: np.log(softmax([0 * DOSE, t[0] + t[1] * DOSE, t[2] + t[3] * DOSE], 0)[x, range(N)]),
            marks=pytest.mark.long,
        ),
    ],
)
def test_one_component_is_the_generalised_linear_model(family, values, log_density):
    best = scipy.optimize.minimize(lambda t: -log_density(values, t).sum(), np.zeros(4), jac="3-point")
    rows = pd.DataFrame({"y": values, "dose": DOSE + 2000})
    model = mixture(1, families=family).fit(rows)
    np.testing.assert_allclose(model.score_samples(rows), log_density(values, best.x), atol=1e-5)


@pytest.mark.long
def test_counts_with_one_slope_for_both_components():
    counts = np.random.default_rng(0).poisson(np.exp(2 * Z + DOSE / 2))
    best = maximum(
        lambda t: scipy.stats.poisson.logpmf(counts[:, None], np.exp(t[:2] + t[2] * DOSE[:, None])), [0, 2, 0]
    )
    model = mixture(families="poisson", tied=["poisson_coef"]).fit(pd.DataFrame({"y": counts, "dose": DOSE}))
    np.testing.assert_allclose(
        [*model.params_["poisson_intercept"].flat, model.params_["poisson_coef"].item()], best.x[1:], atol=1e-4
    )


@pytest.mark.long
@pytest.mark.parametrize("arguments", [{"tied": ["scale"]}, {"covariance_type": "full"}])
def test_gibbs_agrees_with_nuts(arguments):
    gibbs, nuts = (mixture(method=pgm.MCMC(solver=solver), **arguments).fit(PAIRS) for solver in ("auto", "generic"))
    assert gibbs.diagnostics_["solver"] == "gibbs"
    for site, draws in gibbs.draws_.items():
        assert_same_posterior(draws, nuts.draws_[site])


def test_a_belief_is_about_the_mean_at_the_average_predictor():
    model = mixture(1, method="map", beliefs=[pgm.Between("y", 49, 51, strength=1e8)]).fit(LINES.assign(dose=DOSE + 9))
    assert model.means_.item() == pytest.approx(50, abs=0.01)


def test_a_firm_prior_on_the_intercept_holds_at_the_origin():
    rows = LINES.assign(dose=DOSE + 3)
    model = mixture(1, method="map", priors={"intercept": dist.Normal(7, 1e-6), "coef": dist.Normal(0, 1e6)}).fit(rows)
    assert model.diagnostics_["solver"] == "em"
    assert model.params_["coef"].item() == pytest.approx(rows["dose"] @ (rows["y"] - 7) / (rows["dose"] ** 2).sum())


def test_a_formula_is_learned_once_and_saved(tmp_path):
    rows = LINES.assign(arm=np.resize(["a", "b", "c"], N))
    model = mixture(predictors="~ scale(dose) + arm").fit(rows)
    model.save(tmp_path / "model.npz")
    loaded = pgm.load(tmp_path / "model.npz")
    np.testing.assert_allclose(loaded.predict_proba(rows[:2]), model.predict_proba(rows)[:2])
    assert "coef[1, y, arm[c]]" in loaded.summary().index
    assert list(loaded.profile().index) == ["y"]


def test_prior_rows_take_their_predictors_from_the_table():
    rows, _ = mixture(fixed={"intercept": 0, "coef": 3, "scale": 1e-6}).sample_prior(LINES, n=50)
    np.testing.assert_allclose(rows["y"], 3 * rows["dose"], atol=1e-4)
    assert rows["dose"].isin(DOSE).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"predictors": ["dose", "dose"]}, "'dose' is named twice in predictors"),
        ({"families": {"dose": "gaussian"}}, "'dose' is named twice, in families and in predictors"),
        ({"predictors": ["w"]}, "'w' has a missing value .* not modelled"),
        ({"predictors": ["age"]}, "Unknown column 'age'"),
        ({"predictors": "y ~ dose"}, "the right side of a formula"),
        ({"predictors": "0 + dose"}, "always has an intercept"),
        ({"tied": ["mean"]}, "tied names 'mean', which is no site .* 'scale', 'coef', 'intercept'"),
        ({"families": pgm.Family(dist.Laplace, loc=dist.Normal(), scale=1)}, "takes no predictors"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, words):
    with pytest.raises(pgm.InputError, match=words):
        mixture(**arguments).fit(PAIRS)


def test_what_needs_the_predictors_says_so(lines):
    with pytest.raises(pgm.InputError, match="'dose' is not modelled, so evidence must give"):
        lines.sample(3)
    with pytest.raises(pgm.InputError, match="'dose' has a missing value"):
        lines.predict(LINES.assign(dose=np.nan))
    with pytest.raises(pgm.InputError, match="predictors needs all rows at once"):
        mixture().partial_fit(LINES)
