"""``compare`` against refits, closed forms and ArviZ, and what it refuses."""

import importlib
import tracemalloc

import arviz as az
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import pgm
from pgm.inference import pareto_smoothed
from pgm.workflow import leave_one_out

pytestmark = pytest.mark.arviz

N = 24
RNG = np.random.default_rng(0)
Y = np.array(["no", "yes"])[np.arange(N) % 2]
QUANTILES = stats.norm.ppf((np.arange(N) + 0.5) / N)
X = pd.DataFrame({"a": RNG.permutation(QUANTILES) + (Y == "yes"), "b": RNG.permutation(QUANTILES)})
COUNTS, EXPOSURE = RNG.poisson(5, N), RNG.uniform(1, 2, N)
POSTERIOR = {"method": "mcmc", "random_state": 0}
KNOWN = {"intercept": 1.0, "coef": [0.1, 0.0]}


@pytest.fixture(scope="module")
def bayes():
    return pgm.GaussianNB(**POSTERIOR).fit(X, Y)


@pytest.fixture(scope="module")
def logistic():
    priors = {"intercept": dist.Normal(0, 2), "coef": dist.Normal(0, 2)}
    return pgm.LogisticRegression(priors=priors, **POSTERIOR).fit(X[["a"]], Y)


def refitted(model, X, y):
    """Each label's log probability after a refit without its row. These predictives have closed forms."""
    logs = []
    for i in range(len(y)):
        refit = type(model)(priors=model.priors_, method=pgm.MCMC(1, num_chains=1)).fit(X.drop(i), np.delete(y, i))
        logs.append(refit.predict_log_proba(X.loc[[i]])[0, list(model.classes_).index(y[i])])
    return np.array(logs)


def monte_carlo_error(model, X, y):
    """Of the sum of the logs of the harmonic means of p(y | x) over the draws, by the delta method."""
    chance = model.predict_draws(X).to_numpy()[..., np.arange(len(y)), np.searchsorted(model.classes_, y)]
    influence = (1 / chance / (1 / chance).mean((0, 1))).sum(2)
    return float(np.squeeze(az.mcse(influence)))


def test_both_kinds_of_classifier_agree_with_refits_on_the_label_given_the_columns(bayes, logistic):
    # The logistic refits are by quadrature over the intercept and the slope.
    intercept, slope = np.reshape(np.meshgrid(*[np.linspace(-8, 8, 161)] * 2), (2, -1, 1))
    rows = special.log_expit(np.where(Y == "yes", 1, -1) * (intercept + slope * X["a"].to_numpy()))
    posterior = rows.sum(1, keepdims=True) - (intercept**2 + slope**2) / 8
    exact = {"logistic": special.logsumexp(posterior) - special.logsumexp(posterior - rows, 0)}
    exact["bayes"] = refitted(bayes, X, Y)
    models = {"bayes": bayes, "logistic": logistic}
    table, noise = pgm.compare(models, X, Y), {name: 4.5 * monte_carlo_error(models[name], X, Y) for name in models}

    assert list(table.columns) == ["rank", "elpd_loo", "se", "elpd_diff", "dse", "p_loo", "high_k", "warning"]
    assert table.attrs == {"quantity": "p(y | x)", "rows": N}
    assert list(table.index) == sorted(exact, key=lambda name: -exact[name].sum())
    for name, row in table.iterrows():
        gap = exact[name] - exact[table.index[0]]
        assert row["elpd_loo"] == pytest.approx(exact[name].sum(), abs=noise[name])
        assert row["se"] == pytest.approx((N * exact[name].var(ddof=1)) ** 0.5, abs=noise[name])
        assert row["elpd_diff"] == pytest.approx(gap.sum(), abs=sum(noise.values()))
        assert row["dse"] == pytest.approx((N * gap.var(ddof=1)) ** 0.5, abs=sum(noise.values()))
        assert row["p_loo"] > 3 * noise[name]  # so the fit's own predictions would not have passed
    assert table["elpd_diff"].iloc[0] == 0 > table["elpd_diff"].iloc[1]
    assert not table["warning"].any()


def test_a_discriminant_agrees_with_refits():
    model = pgm.GaussianDiscriminant(**POSTERIOR).fit(X, Y)
    found = pgm.compare({"qda": model}, X, Y).loc["qda", "elpd_loo"]
    assert found == pytest.approx(refitted(model, X, Y).sum(), abs=4.5 * monte_carlo_error(model, X, Y))


def test_a_regression_gets_arviz_own_figures_whatever_the_blocks(monkeypatch):
    monkeypatch.setattr(leave_one_out, "_BLOCK_ROWS", 7)
    model = pgm.LinearRegression(**POSTERIOR).fit(X[["b"]], X["a"])
    draws = {site: value.reshape(4, -1, 1) for site, value in model.draws_.items()}
    pointwise = stats.norm.logpdf(X["a"], draws["intercept"] + draws["coef"] * X["b"].to_numpy(), draws["sigma"])
    theirs = az.loo(model.to_arviz(X, X["a"]))
    ours = pgm.compare({"line": model}, X, X["a"]).loc["line"]
    old = hasattr(theirs, "elpd_loo")
    elpd, se = (theirs.elpd_loo, theirs.se * (N / (N - 1)) ** 0.5) if old else (theirs.elpd, theirs.se)
    in_sample = (special.logsumexp(pointwise, (0, 1)) - np.log(4000)).sum()
    # The two estimate the draws' efficiency apart, which moves the start of the tail by a few draws.
    assert [ours["elpd_loo"], ours["se"], ours["p_loo"]] == pytest.approx([elpd, se, in_sample - elpd], abs=0.01)


def test_smoothing_finds_the_tail_of_the_inverse_likelihood_and_survives_ties():
    pareto = stats.genpareto(0.6).ppf((np.arange(4000) + 0.5) / 4000)
    log_weights, k = pareto_smoothed(-np.log([1 + pareto, 1.0 + np.arange(4000) % 2]), 1.0)
    assert k == pytest.approx([0.6, np.inf], abs=0.02)
    assert np.exp(log_weights).sum(1) == pytest.approx(1)
    assert np.exp(log_weights[1, :2]) == pytest.approx([1 / 6000, 2 / 6000])


def test_networks_agree_with_the_dirichlet_closed_form():
    frame = pd.DataFrame({"u": Y, "v": X["a"] > 0.5})
    model = pgm.BayesianNetwork([("u", "v")], **POSTERIOR).fit(frame)
    same_u, same_both = (frame.groupby(by)["v"].transform("size") for by in ("u", ["u", "v"]))
    exact = np.log(same_u / (N + 1) * same_both / (same_u + 1)).sum()
    weights = np.exp(-model.to_arviz(frame).log_likelihood["joint"].to_numpy().reshape(-1, N))
    noise = 4.5 * stats.sem((weights / weights.mean(0)).sum(1))
    assert pgm.compare({"net": model}, frame).loc["net", "elpd_loo"] == pytest.approx(exact, abs=noise)


def test_one_state_and_one_component_give_the_harmonic_mean_of_the_normal_density():
    x = X[["b"]]
    for model, arguments in (
        (pgm.GaussianMixture(1, **POSTERIOR), {}),
        (pgm.HiddenMarkovModel(1, **POSTERIOR), {"lengths": [10, 14]}),
    ):
        model.fit(x, **arguments)
        scale = model.draws_["scale"] if arguments else model.draws_["covariance"] ** 0.5
        weights = 1 / stats.norm.pdf(x["b"], model.draws_["mean"].reshape(-1, 1), scale.reshape(-1, 1))
        noise = 4.5 * stats.sem((weights / weights.mean(0)).sum(1))
        found = pgm.compare({"one": model}, x, **arguments).loc["one", "elpd_loo"]
        assert found == pytest.approx(-np.log(weights.mean(0)).sum(), abs=noise)


def test_steps_are_scored_with_their_whole_sequence_whatever_the_blocks(monkeypatch):
    fixed = {"initial": [0.5, 0.5], "transition": [[0.9, 0.1], [0.2, 0.8]], "rate": [[3.0], [7.0]]}
    model = pgm.HiddenMarkovModel(2, emission="poisson", fixed=fixed).fit(COUNTS, lengths=[10, 14])
    hidden = [np.where(np.arange(N) == i, np.nan, COUNTS) for i in range(N)]
    exact = sum(model.score(COUNTS, lengths=[10, 14]) - model.score(own, lengths=[10, 14]) for own in hidden)
    monkeypatch.setattr(leave_one_out, "_HELD_VALUES", 7)
    assert pgm.compare({"two": model}, COUNTS, lengths=[10, 14]).loc["two", "elpd_loo"] == pytest.approx(exact)


def test_exposure_goes_to_the_models_that_were_fitted_with_it():
    models = {
        "rate": pgm.PoissonRegression(fixed=KNOWN).fit(X, COUNTS, exposure=EXPOSURE),
        "count": pgm.PoissonRegression(fixed=KNOWN).fit(X, COUNTS),
    }
    table, rate = pgm.compare(models, X, COUNTS, exposure=EXPOSURE), np.exp(1 + 0.1 * X["a"])
    expected = [stats.poisson.logpmf(COUNTS, mean).sum() for mean in (rate * EXPOSURE, rate)]
    assert table.loc[["rate", "count"], "elpd_loo"].tolist() == pytest.approx(expected)
    with pytest.raises(pgm.InputError, match="'rate'.*Pass exposure="):
        pgm.compare(models, X, COUNTS)


def test_a_stream_is_scored_as_one_fit(bayes):
    stream = pgm.GaussianNB(**POSTERIOR).partial_fit(X[:9], Y[:9]).partial_fit(X[9:], Y[9:])
    assert pgm.compare({"stream": stream, "fit": bayes}, X, Y)["elpd_diff"].tolist() == pytest.approx([0, 0], abs=1e-8)


def test_rows_without_a_label_are_not_scored(bayes):
    more, labels = pd.concat([X, X[:5] + 0.1], ignore_index=True), [*Y, *[None] * 5]
    pd.testing.assert_frame_equal(pgm.compare({"m": bayes}, more, labels), pgm.compare({"m": bayes}, X, Y))


class Observes(pgm.Model):
    what: str = "y"

    def program(self, X, y=None):
        level = numpyro.sample("level", dist.Exponential(1))
        if self.what == "factor":
            numpyro.factor("seen", dist.Normal(level, 1).log_prob(y))
        elif self.what == "counts":
            numpyro.sample("seen", dist.Poisson(level), obs=y)
        else:
            values = {"y": y, "log": jnp.log1p(y), "x": X[:, 0]}[self.what]
            numpyro.sample("seen", dist.Normal(level, 1), obs=values)


def custom(what):
    return pgm.CustomEstimator(Observes(what), fixed={"level": 4.0}).fit(X, COUNTS)


def test_a_program_is_known_by_what_it_observes():
    line = pgm.LinearRegression(fixed=KNOWN | {"sigma": 2.0}).fit(X, COUNTS)
    table = pgm.compare({"line": line, "own": custom("y")}, X, COUNTS)
    assert table.loc["own", "elpd_loo"] == pytest.approx(stats.norm.logpdf(COUNTS, 4).sum())
    for what, reason in {
        "log": "only the first models y; only the second models derived values",
        "x": "only the second models column 'a'",
        "counts": "a density and the second a probability mass",
        "factor": "numpyro.factor",
    }.items():
        with pytest.raises(pgm.InputError, match=reason):
            pgm.compare({"line": line, "own": custom(what)}, X, COUNTS)
    with pytest.warns(pgm.InputWarning, match="Check yourself"):
        assert pgm.compare({"own": custom("factor")}, X, COUNTS)["warning"].all()


def test_an_influential_row_is_named_in_a_warning():
    wild = X.set_axis([f"r{i}" for i in range(N)]).assign(b=[40, *X["b"][1:]])
    with pytest.warns(pgm.InputWarning, match="Model 'm': Pareto k is above 0.70 .*row 'r0'"):
        table = pgm.compare({"m": pgm.GaussianNB(**POSTERIOR).fit(wild, Y)}, wild, Y)
    assert table.loc["m", "high_k"] >= 1
    assert table.loc["m", "warning"]


@pytest.mark.parametrize("kind", [pgm.GaussianNB, pgm.LinearRegression])
def test_memory_does_not_grow_with_rows_times_draws(kind, monkeypatch):
    monkeypatch.setattr(leave_one_out, "_FLAT", np.inf)  # smoothing is slow when traced
    peaks = []
    for copies in (64, 64, 320):  # the first compiles
        rows, labels = pd.concat([X] * copies, ignore_index=True), np.tile(1 * (Y == "yes"), copies)
        model = kind(method=pgm.MCMC(200), random_state=0).fit(rows, labels)
        tracemalloc.start()
        pgm.compare({"m": model}, rows, labels)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 0.1 * 8 * 800 * N * (320 - 64)


def mixture(columns):
    return pgm.GaussianMixture(1, method=pgm.MCMC(1000), random_state=0).fit(X[columns])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: pgm.GaussianNB().fit(X, Y), "'other'.*point estimate. Use method='mcmc'"),
        (lambda: pgm.GaussianNB(**POSTERIOR).fit(X[1:], Y[1:]), "not the training rows"),
        (lambda: pgm.GaussianNB(forgetting=0.01, **POSTERIOR).fit(X, Y), "were weighted"),
        (lambda: pgm.GaussianNB(method=pgm.MCMC(10)).fit(X, Y), "at least 100 draws"),
        (lambda: pgm.GaussianNB(**POSTERIOR).fit(X, ["perhaps", *Y[1:]]), "their classes are"),
        (lambda: mixture(["b"]), r"p\(y \| x\), and the second p\(x\)"),
        (lambda: pgm.HiddenMarkovModel(1).fit(X), "Compare hidden Markov models with each other"),
        (lambda: pgm.DecisionTreeClassifier().fit(X, Y), "no posterior.*learning_curves"),
    ],
)
def test_what_cannot_be_compared_is_refused_with_the_way_out(bayes, other, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.compare({"bayes": bayes, "other": other()}, X, Y)


def test_densities_of_other_columns_and_stray_arguments_are_refused(bayes):
    for call, message in [
        (lambda: pgm.compare({1: mixture(["a"]), 2: mixture(["b"])}, X), "only the first models column 'a'"),
        (lambda: pgm.compare([bayes], X, Y), "must be a dict"),
        (lambda: pgm.compare({"m": bayes}, X), "requires y"),
        (lambda: pgm.compare({"m": bayes}, X, Y, lengths=[N]), "lengths applies to a HiddenMarkovModel"),
    ]:
        with pytest.raises(pgm.InputError, match=message):
            call()


@pytest.mark.arviz
@pytest.mark.parametrize(("n_draws", "relative_ess"), [(100, 1.0), (4000, 1.0), (4000, 0.3)])
def test_smoothed_weights_equal_arvizs(n_draws, relative_ess):
    rows = np.random.default_rng(0).standard_t(8, (12, n_draws)) * np.linspace(0.1, 3, 12)[:, None]
    if az.__version__.startswith("0."):
        expected, k = az.psislw(-rows, relative_ess)
        tolerance = 1e-9
    else:  # which rounds the tail's length down
        expected, k = importlib.import_module("arviz_stats.base").array_stats.psislw(rows, relative_ess)
        tolerance = 0.1
    found = pareto_smoothed(rows, relative_ess)
    np.testing.assert_allclose(found[1], k, atol=tolerance)
    np.testing.assert_allclose(np.exp(found[0]), np.exp(expected), atol=tolerance / 10, rtol=tolerance)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning", "ignore:.*did not converge")
def test_a_school_of_many_pupils_is_left_out_by_their_integrals_or_with_a_warning():
    rng, pupil = np.random.default_rng(0), np.arange(240).repeat(3)
    rows = pd.DataFrame({"school": pupil // 60, "pupil": pupil})
    rows["y"] = rng.logistic(3 * rng.normal(size=240)[pupil]) > 0
    settings = {"family": "bernoulli", "method": pgm.MCMC(50, num_chains=2), "random_state": 0}
    model = pgm.Regression("y ~ 1 + (1 | pupil)", **settings).fit(rows)
    z, draws = np.linspace(-8, 8, 401), {site: own.reshape(100, -1) for site, own in model.draws_.items()}
    p, right = special.expit(draws["intercept"] + draws["sd_pupil"] * z), rows.groupby("pupil").y.sum().to_numpy()
    by_count = np.log([(p**k * (1 - p) ** (3 - k)) @ special.softmax(-(z**2) / 2) for k in range(4)])
    exact = -(special.logsumexp(-by_count[right].reshape(4, 60, -1).sum(1), 1) - np.log(100)).sum()
    assert pgm.compare({"m": model}, rows, by="school").elpd_loo.item() == pytest.approx(exact, abs=0.7)
    nested = pgm.Regression("y ~ 1 + (1 | school) + (1 | pupil)", **settings).fit(rows)
    with pytest.warns(pgm.InputWarning, match="integrating them out is rough"):
        pgm.compare({"m": nested}, rows, by="school")
