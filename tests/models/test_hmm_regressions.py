"""Hidden Markov models with lags, predictors and covariates, against the sum over every path."""

import itertools

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import optimize, signal, stats
from scipy.special import logsumexp, softmax

import pgm
from tests.models.latent_checks import assert_is_the_mode_of
from tests.support import assert_same_posterior, log_joint

SITES = {
    "initial": np.array([0.3, 0.7]),
    "transition": np.array([[0.8, 0.2], [0.3, 0.7]]),
    "transition_coef": np.array([[[0], [1.2]], [[-0.7], [0]]]),
    "scale": np.array([[0.5], [1.5]]),
    "coef": np.array([[[0.4, 0.6, -0.2]], [[-1.0, -0.3, 0.5]]]),
    "intercept": np.array([[0.0], [2.0]]),
}
STEPS = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 3)), columns=["level", "dose", "heat"])
PAST, FUTURE = STEPS[:7], STEPS[7:].drop(columns="level")
INPUTS = {"lags": 2, "predictors": ["dose"], "covariates": "~ heat"}


def paths_of(frame):
    """Every path from step 2 on, with its log probability, and each step's mean without the terms of its lags."""
    paths = np.array(list(itertools.product(range(2), repeat=len(frame) - 2)))
    heat = frame["heat"].to_numpy()[2:-1, None, None] - PAST["heat"][2:].mean()
    moves = softmax(np.log(SITES["transition"]) + SITES["transition_coef"][..., 0] * heat, -1)
    log_prior = np.log(SITES["initial"][paths[:, 0]] * moves[range(len(heat)), paths[:, :-1], paths[:, 1:]].prod(1))
    return paths, log_prior, SITES["intercept"][paths, 0] + SITES["coef"][paths, 0, 0] * frame["dose"].to_numpy()[2:]


def enumerated(frame):
    """The paths, their log joint densities with ``PAST``, and the mean and sd of each later level along each."""
    (paths, log_prior, shift), x = paths_of(frame), PAST["level"].to_numpy()
    first, second, scale = SITES["coef"][paths, 0, 1], SITES["coef"][paths, 0, 2], SITES["scale"][paths, 0]
    means = shift[:, :5] + first[:, :5] * x[1:-1] + second[:, :5] * x[:-2]
    joint = log_prior + stats.norm.logpdf(x[2:], means, scale[:, :5]).sum(1)
    terms = np.eye(1 + len(frame) - len(x))  # a level is a constant, and a multiple of each later noise
    levels = [np.outer(np.full(len(paths), value), terms[0]) for value in x[-2:]]
    for t, noise in enumerate(terms[1:], 5):
        fresh = np.outer(shift[:, t], terms[0]) + np.outer(scale[:, t], noise)
        levels.append(fresh + first[:, t, None] * levels[-1] + second[:, t, None] * levels[-2])
    levels = np.stack(levels, 1)[:, 2:]
    return paths, joint, levels[..., 0], np.linalg.norm(levels[..., 1:], axis=-1)


def simulated(n_steps, seed=0):
    rng, known = np.random.default_rng(seed), pgm.HiddenMarkovModel(2, fixed=SITES, **INPUTS).fit(PAST)
    return known.sample(n_steps, evidence={name: rng.normal(size=n_steps) for name in FUTURE}, random_state=seed)[0]


@pytest.fixture(scope="module")
def known():
    return pgm.HiddenMarkovModel(2, fixed=SITES, **INPUTS).fit(PAST)


def test_the_likelihood_and_the_states_equal_enumeration(known):
    paths, joint, *_ = enumerated(PAST)
    np.testing.assert_allclose([known.score(PAST), log_joint(known.program(PAST), {})], logsumexp(joint))
    np.testing.assert_allclose(known.score_samples(PAST).sum(), logsumexp(joint))
    assert known.score_samples(PAST)[:2].tolist() == [0, 0]
    steps = [0, 0, 0, 1, 2, 3, 4]  # the first modelled step answers for those before it
    np.testing.assert_allclose(known.predict_proba(PAST)[:, 1], (softmax(joint) @ paths)[steps])
    np.testing.assert_array_equal(known.predict(PAST), paths[joint.argmax(), steps])


def test_a_forecast_equals_the_mixture_over_every_path(known):
    paths, joint, mean, sd = enumerated(STEPS)
    probs, table = softmax(joint), known.forecast(PAST, 3, future=FUTURE)
    np.testing.assert_allclose(table["mean"], probs @ mean)
    np.testing.assert_allclose(known.forecast_states(PAST, 3, future=FUTURE[["heat"]])[1], probs @ paths[:, 5:])
    below = np.array([probs @ stats.norm.cdf(table[end].to_numpy(), mean, sd) for end in ("low", "high")])
    np.testing.assert_allclose(below[:, 0], [0.05, 0.95], rtol=1e-6)
    np.testing.assert_allclose(below.T, [[0.05, 0.95]] * 3, atol=4.5 * (0.05 * 0.95 / 40_000) ** 0.5)


def test_gaps_at_the_end_are_marginalised_and_drawn_step_after_step(known):
    _, joint, mean, sd = enumerated(STEPS)
    frame, probs = STEPS.assign(level=PAST["level"]), softmax(joint)
    np.testing.assert_allclose(known.score(frame), logsumexp(joint))
    np.testing.assert_allclose(known.impute(frame[:8])["level"][7], probs @ mean[:, 0])
    drawn = np.array([table["level"][7:] for table in known.impute(frame, draws=300, random_state=0)])
    assert stats.kstest(drawn[:, 2], lambda x: stats.norm.cdf(x[:, None], mean[:, 2], sd[:, 2]) @ probs).pvalue > 1e-3
    with pytest.raises(pgm.InputError, match=r"'level' has a missing value \(NaN\) in row 7, which lags needs"):
        known.impute(frame)


def test_each_sequence_of_a_panel_takes_its_own_future(known):
    model = pgm.HiddenMarkovModel(2, fixed=SITES, sequence="id", **INPUTS).fit(PAST.assign(id="a"))
    panel = pd.concat([PAST.assign(id="a"), (2 * PAST).assign(id="b")]).sort_index(kind="stable")
    future = pd.concat([(-FUTURE).assign(id="b"), FUTURE.assign(id="a")])
    table = model.forecast(panel, 3, future=future)
    pd.testing.assert_frame_equal(table.loc["a"], known.forecast(PAST, 3, future=FUTURE))
    pd.testing.assert_frame_equal(table.loc["b"], known.forecast(2 * PAST, 3, future=(-FUTURE).to_dict("list")))
    pd.testing.assert_frame_equal(known.forecast([2 * PAST, PAST], 3, future=FUTURE).loc[1], table.loc["a"])
    with pytest.raises(pgm.InputError, match="3 coming steps of sequence 'b'"):
        model.forecast(panel, 3, future=future[3:])


def test_a_fit_to_a_long_sample_finds_the_values_that_made_it():
    model = pgm.HiddenMarkovModel(2, method=pgm.MLE(init=SITES), **INPUTS).fit(simulated(12_000))
    for site in ("transition_coef", "scale", "coef", "intercept"):
        np.testing.assert_allclose(model.params_[site], SITES[site], atol=0.15)


def test_em_climbs_to_the_mode_of_the_program_under_structural_zeros():
    frame = simulated(120).assign(coin=np.where(np.arange(120) % 7 == 0, np.nan, np.arange(120) % 3 == 0))
    allowed, method = [[1, 1, 0], [1, 1, 1], [1, 0, 1]], pgm.MAP(n_init=1)
    model = pgm.HiddenMarkovModel(3, allowed_transitions=allowed, covariates=["heat", "dose"], lags=1, tied="scale")
    model.set_params(method=method, families={"coin": "poisson"}, random_state=0).fit(frame, lengths=[50, 70])
    assert model.diagnostics_["solver"] == "em"
    assert not model.params_["transition_coef"][np.eye(3, dtype=bool) | np.equal(allowed, 0)].any()
    held = np.asarray(model.priors_["transition_coef"].scale)[model.params_["transition_coef"] == 0]
    assert_is_the_mode_of(model.program(frame, lengths=[50, 70]), model, -np.log(np.sqrt(2 * np.pi) * held).sum())


def test_a_weight_of_two_equals_a_repeated_sequence():
    first, second, third = (frame for _, frame in simulated(150).groupby(np.arange(150) // 50))
    model = pgm.HiddenMarkovModel(2, method=pgm.MAP(init=SITES, max_iter=5, tol=0), **INPUTS)
    with pytest.warns(pgm.ConvergenceWarning):
        weighted = model.fit([first, second, third], sample_weight=[2, 0, 1]).params_
        repeated = model.fit([first, third, first]).params_
    for site, value in repeated.items():
        np.testing.assert_allclose(weighted[site], value, rtol=1e-8)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: model.fit(PAST, lengths=[5, 2]), "begins in row 5 has 2 step.*lags=2 needs more"),
        (lambda model: model.fit(PAST.assign(level=PAST["level"].drop(3))), "'level' has a missing.*row 3.*lags"),
        (lambda model: model.fit(PAST.assign(heat=PAST["heat"].drop(4))), "'heat' has a missing value.*row 4"),
        (lambda model: model.set_params(families={"heat": "gaussian"}).fit(PAST), "'heat' is named twice"),
        (lambda model: model.set_params(lags=-1).fit(PAST), "lags must be"),
        (lambda model: model.set_params(emission="gamma").fit(PAST.abs()), "lags is for Gaussian columns"),
        (lambda model: model.set_params(stationary=True, fixed=None).fit(PAST), "no stationary start"),
        (lambda model: model.set_params(allowed_transitions=[[0, 1], [1, 1]], fixed=None).fit(PAST), "0 cannot stay"),
        (lambda model: model.fit(PAST).forecast(PAST, 1), "coming values of the predictors 'dose'"),
        (lambda model: model.fit(PAST).forecast(PAST, 3, future=FUTURE[["dose"]]), "the covariates 'heat'"),
        (lambda model: model.fit(PAST).forecast(PAST, 2, future=FUTURE), "each of the 2 coming steps"),
        (lambda model: model.fit(PAST).forecast(PAST, 2, future={"dose": [1, None], "heat": 0}), "'dose' has a mis"),
        (lambda model: model.fit(PAST).forecast(STEPS.assign(level=PAST["level"]), 1), "row 7, which lags needs"),
        (lambda model: model.fit(PAST).sample(3, evidence={"dose": 1}), "'heat' is not modelled"),
        (lambda model: model.fit(PAST).sample(2, evidence={"dose": 1, "heat": 1, "level": [None, 1]}), "lags needs"),
    ],
)
def test_bad_input_gets_its_cause(call, words):
    with pytest.raises(pgm.InputError, match=words):
        call(pgm.HiddenMarkovModel(2, fixed=SITES, **INPUTS))


def test_membership_follows_the_logit_that_a_direct_search_finds():
    rng = np.random.default_rng(0)
    age, group = rng.normal(2000, 10, 200), rng.random(200) < 0.5
    inputs = np.column_stack([np.ones(200), (age - 2000) / 10, group])
    labels = rng.multinomial(1, softmax(inputs @ [[0, 0.5, 0], [0, 1, -1], [0, -1, 0.5]], 1)).argmax(1)
    frame = pd.DataFrame({"score": rng.normal(3 * labels), "age": age, "group": np.where(group, "b", "a")})
    fixed, log_density = {"mean": [[0], [3], [6]], "scale": 1}, stats.norm.logpdf(frame[["score"]], [0, 3, 6])
    model = pgm.Mixture(3, covariates="~ age + group", fixed=fixed, method=pgm.MLE(n_init=1), random_state=0).fit(frame)

    def joint(coef):
        return softmax(inputs @ np.insert(coef.reshape(3, 2), 0, 0, 1), 1) * np.exp(log_density)

    best = optimize.minimize(lambda coef: -np.log(joint(coef).sum(1)).sum(), np.zeros(6))
    np.testing.assert_allclose(model.score_samples(frame), np.log(joint(best.x).sum(1)), atol=1e-4)
    np.testing.assert_allclose(model.weights_, model.predict_proba(frame).mean(0), atol=1e-5)
    coef = model.params_["membership_coef"]
    np.testing.assert_allclose((coef[1:] - coef[0]) * [10, 1], best.x.reshape(3, 2)[1:].T, atol=1e-3)

    model.set_params(fixed=None, method=pgm.MAP(n_init=1)).fit(frame)
    assert_is_the_mode_of(model.program(frame), model)
    with pytest.warns(pgm.ConvergenceWarning, match="No maximum-likelihood estimate exists for some of 'membership"):
        model.set_params(fixed=fixed, method=pgm.MLE(n_init=1)).fit(frame.assign(group=frame["score"] > 1.5))


@pytest.mark.long
@pytest.mark.arviz
@pytest.mark.parametrize(
    "model",
    [pgm.HiddenMarkovModel(2, **INPUTS), pgm.Mixture(2, covariates=["heat"], predictors=["dose"])],
    ids=["chain", "mixture"],
)
def test_gibbs_nuts_and_svi_agree_on_aligned_draws(model):
    frame, site = simulated(250), "transition_coef" if hasattr(model, "lags") else "membership_coef"
    gibbs = model.set_params(method="mcmc", random_state=0).fit(frame).draws_
    assert model.diagnostics_["solver"] == "gibbs"
    exported = model.to_arviz(frame, num_draws=20)
    assert exported["posterior"][site].coords["covariate"].values.tolist() == ["heat"]
    assert np.isfinite(exported["posterior_predictive"]["level"]).all()
    nuts = model.set_params(method=pgm.MCMC(solver="generic", num_chains=2)).fit(frame).draws_
    svi = model.set_params(method="svi").fit(frame).params_
    for name, draws in gibbs.items():
        free = draws.std((0, 1)) > 0
        assert_same_posterior(draws[:, :, free], nuts[name][:, :, free])
        assert (np.abs(svi[name] - draws.mean((0, 1))) <= draws.std((0, 1))).all()


@pytest.mark.long
def test_a_prior_without_an_update_goes_to_the_generic_solver():
    frame, priors = simulated(250), {"transition_coef": dist.StudentT(3, 0, 0.3)}
    model = pgm.HiddenMarkovModel(2, priors=priors, random_state=0, **INPUTS).fit(frame)
    assert model.diagnostics_["solver"] != "em"
    assert_is_the_mode_of(model.program(frame), model)


@pytest.fixture(scope="module")
def switching():
    rng, level = np.random.default_rng(0), np.tile(np.repeat([0, 10], 40), 4)
    x = signal.lfilter([1], [1, -0.5], rng.normal(level / 2, 0.5))[:, None]
    return pgm.HiddenMarkovModel(2, lags=1, method="mcmc", random_state=0).fit(x), x


@pytest.mark.arviz
def test_replicates_of_an_autoregression_follow_their_own_past(switching):
    model, x = switching
    replicates = model.to_arviz(x).posterior_predictive["0"].to_numpy().reshape(4000, -1)
    # Steps that followed the observed ones, from a state of their own, would lie halfway half of the time.
    assert np.median((abs(replicates - 5) < 2).mean(1)) == pytest.approx((abs(x - 5) < 2).mean(), abs=0.02)
    assert np.median(abs(np.diff(replicates))) == pytest.approx(np.median(abs(np.diff(x[:, 0]))), rel=0.15)


@pytest.mark.filterwarnings("ignore:.*Pareto k")
def test_a_fit_with_lags_knows_its_training_rows(switching):
    model, x = switching
    assert pgm.compare({"lagged": model}, x).attrs["rows"] == len(x) - 1
    assert (pgm.sensitivity(model, x).likelihood > 0).all()
