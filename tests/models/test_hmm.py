import itertools
import math
import tracemalloc

import hmmlearn.hmm
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.stats
from scipy.special import logsumexp

import pgm
from pgm import HiddenMarkovModel
from tests.models.latent_checks import (
    assert_is_the_mode_of,
    assert_matches_posteriordb,
    assert_uniform_ranks,
    reference_table,
    with_gaps,
)
from tests.support import assert_moments

CHAIN = {"initial": np.array([0.6, 0.4]), "transition": np.array([[0.9, 0.1], [0.2, 0.8]])}
GAUSSIAN = CHAIN | {"mean": np.array([[0.0], [3.0]]), "scale": np.array([[1.0], [0.7]])}
STUCK = {"initial": [0.5, 0.5], "transition": np.eye(2)}


def walk(rng, n_steps, initial=CHAIN["initial"], transition=CHAIN["transition"]):
    states = [int(rng.random() < initial[1])]
    for uniform in rng.random(n_steps - 1):
        states.append(int(uniform < transition[states[-1], 1]))
    return np.array(states)


def observed(emission, n_steps=120, width=1):
    rng = np.random.default_rng(0)
    states = walk(rng, n_steps)[:, None].repeat(width, 1)
    if emission == "categorical":
        return np.where(rng.random(states.shape) < 0.7, 2 * states, rng.integers(3, size=states.shape))
    return rng.poisson(2 + 7 * states) if emission == "poisson" else rng.normal(3 * states)


def known(values=GAUSSIAN, **arguments):
    return HiddenMarkovModel(2, fixed=values, random_state=0, **arguments)


def peer_of(values=GAUSSIAN):
    peer = hmmlearn.hmm.GaussianHMM(2)
    peer.startprob_, peer.transmat_, peer.means_ = values["initial"], values["transition"], values["mean"]
    peer.covars_ = values["scale"] ** 2
    return peer


@pytest.mark.long
@pytest.mark.parametrize(
    ("n_states", "stationary", "expected"),
    [(2, False, 341.8787), (3, False, 328.5275), (2, True, 342.3183), (3, True, 329.4603)],
)
def test_the_earthquakes_reach_the_published_optimum_from_any_seed(n_states, stationary, expected):
    counts = reference_table("classic/earthquakes.csv")["count"]
    for seed in range(6):
        model = HiddenMarkovModel(n_states, emission="poisson", stationary=stationary, method="mle", random_state=seed)
        assert -model.fit(counts).score(counts) == pytest.approx(expected, abs=1e-4)
        assert (np.diff(model.lambdas_[:, 0]) > 0).all()
    n_free = n_states**2 + (0 if stationary else n_states - 1)
    assert model.bic(counts) == pytest.approx(2 * expected + n_free * np.log(107), abs=1e-3)


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
@pytest.mark.parametrize(
    ("emission", "kind", "lengths"),
    [
        ("gaussian", "diag", [50, 1, 69]),
        ("gaussian", "full", [50, 70]),
        ("poisson", "diag", [120]),
        ("categorical", "diag", [50, 70]),
        ("gaussian", "diag", [16_136, 3, 20_061]),
    ],
)
def test_baum_welch_follows_hmmlearn_from_the_same_start(emission, kind, lengths):
    X = observed(emission, sum(lengths), width=1 if emission == "categorical" else 2)
    shared = {"n_iter": 4, "tol": -np.inf, "init_params": ""}
    if emission == "gaussian":
        peer, names = (
            hmmlearn.hmm.GaussianHMM(2, kind, covars_prior=0, covars_weight=0, **shared),
            ["means_", "covars_"],
        )
        peer.means_, peer.covars_ = np.array([[1.0, 0], [2, 2]]), np.ones((2, 2)) if kind == "diag" else [np.eye(2)] * 2
        init = {"mean": peer.means_.copy()} | ({"scale": 1.0} if kind == "diag" else {"covariance": np.eye(2)})
    elif emission == "poisson":
        peer, names, init = hmmlearn.hmm.PoissonHMM(2, **shared), ["lambdas_"], {"rate": [[3.0, 3], [6, 6]]}
        peer.lambdas_ = np.array(init["rate"])
    else:
        peer, names = hmmlearn.hmm.CategoricalHMM(2, **shared), ["emissionprob_"]
        init = {"probs": [[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]]}
        peer.emissionprob_ = np.array(init["probs"])
    peer.startprob_, peer.transmat_ = CHAIN["initial"].copy(), CHAIN["transition"].copy()
    method = pgm.MLE(max_iter=4, tol=0, init=CHAIN | init)
    model = HiddenMarkovModel(2, emission=emission, covariance_type=kind, method=method).fit(X, lengths=lengths)
    peer.fit(X, lengths)
    for name in ["startprob_", "transmat_", *names]:
        np.testing.assert_allclose(getattr(model, name), getattr(peer, name), atol=1e-8)
    assert model.score(X, lengths=lengths) == pytest.approx(peer.score(X, lengths), rel=1e-9)
    np.testing.assert_allclose(model.predict_proba(X, lengths=lengths), peer.predict_proba(X, lengths), atol=1e-8)
    np.testing.assert_array_equal(model.predict(X, lengths=lengths), peer.predict(X, lengths))


def test_a_long_chain_that_never_forgets_is_not_cut_into_pieces():
    X = np.random.default_rng(0).normal(0.01, 1, (20_000, 1))
    values = {"transition": np.array([[1 - 1e-6, 1e-6], [1e-6, 1 - 1e-6]]), "mean": np.array([[0], [0.02]]), "scale": 1}
    model = HiddenMarkovModel(2, fixed=values, method=pgm.MLE(n_init=1), random_state=0).fit(X)
    assert model.diagnostics_["trace"][-1] == pytest.approx(peer_of(model.params_).score(X), rel=1e-11)


def test_a_million_steps_are_exact():
    """Every row of the transitions is the same, so the steps are independent and the answer is a plain sum."""
    x, shares = np.random.default_rng(0).normal(1, 2, 1_000_000), np.array([0.3, 0.7])
    model = known(GAUSSIAN | {"initial": shares, "transition": shares}).fit(x)
    joint = np.log(shares) + scipy.stats.norm([0, 3], [1, 0.7]).logpdf(x[:, None])
    each = np.logaddexp(*joint.T)
    assert model.score(x) == pytest.approx(math.fsum(each), rel=1e-12)
    np.testing.assert_allclose(model.predict_proba(x), np.exp(joint - each[:, None]), rtol=1e-9)
    np.testing.assert_array_equal(model.predict(x), joint.argmax(1))
    assert known().fit(x).score(x) == pytest.approx(peer_of().score(x[:, None]), rel=1e-9)


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
def test_memory_is_linear_in_the_length():
    """Of the arrays on the host. The compiled loops hold nothing but arrays with the shapes of those."""
    model = HiddenMarkovModel(2, method=pgm.MLE(max_iter=1, init=GAUSSIAN))

    def bytes_a_step(n_steps):
        x = np.random.default_rng(0).normal(1, 2, n_steps)
        tracemalloc.start()
        try:
            model.fit(x).predict_proba(x)
            return tracemalloc.get_traced_memory()[1] / n_steps
        finally:
            tracemalloc.stop()

    assert bytes_a_step(1_000_000) < 1.25 * bytes_a_step(125_000) < 500


@pytest.mark.long
@pytest.mark.parametrize(
    "arguments",
    [
        {"covariance_type": "full"},
        {"emission": "poisson", "stationary": True},
        {"emission": "categorical", "allowed_transitions": [[1, 1], [0, 1]]},
    ],
)
def test_em_with_gaps_and_known_states_climbs_to_the_mode_of_the_program(arguments):
    emission = arguments.get("emission", "gaussian")
    X = with_gaps(observed(emission, width=1 + (emission == "gaussian")), 0.15)
    given = {"lengths": [10] * 9 + [30], "states": np.where(np.arange(120) == 7, 1, -1)}
    model = HiddenMarkovModel(2, random_state=0, **arguments).fit(X, **given)
    assert_is_the_mode_of(model.program(X, **given), model)


def test_hmm_example_matches_posteriordb():
    stated = {"priors": {"mean": dist.Normal(np.array([[3.0], [10.0]]), 1)}, "fixed": {"scale": 1, "initial": 0.5}}
    model = HiddenMarkovModel(2, method="mcmc", random_state=0, **stated)
    draws = model.fit(reference_table("posteriordb/hmm_example.csv")).draws_
    named = {f"theta{i + 1}[{j + 1}]": draws["transition"][..., i, j] for i in (0, 1) for j in (0, 1)}
    assert model.diagnostics_["solver"] == "gibbs"
    assert_matches_posteriordb("hmm_example", named | {f"mu[{k + 1}]": draws["mean"][:, :, k] for k in (0, 1)})


@pytest.mark.long
def test_gibbs_with_a_stationary_start_agrees_with_quadrature():
    X = np.array([[0.0, 0.2, 3], [0.1, np.nan, 1], [1.5, 3, 2.5], [-1, 0.5, 0], [0, 2, 3]])
    model = known({"mean": GAUSSIAN["mean"], "scale": 1}, stationary=True, method="mcmc").fit(list(X))
    leave = np.stack(np.meshgrid(*[(np.arange(200) + 0.5) / 200] * 2)).reshape(2, -1)
    transition = np.array([[1 - leave[0], leave[0]], [leave[1], 1 - leave[1]]])
    emitted = np.nan_to_num(scipy.stats.norm([0, 3]).pdf(X[..., None]), nan=1).swapaxes(0, 1)
    density = np.einsum(
        "ig,si,ijg,sj,jkg,sk->sg",
        leave[::-1] / leave.sum(0),
        emitted[0],
        transition,
        emitted[1],
        transition,
        emitted[2],
    ).prod(0)
    mean, square = (np.average(leave**power, 1, density) for power in (1, 2))
    assert_moments(model.draws_["transition"][..., [0, 1], [1, 0]], mean, (square - mean**2) ** 0.5)
    np.testing.assert_allclose(np.einsum("cdi,cdij->cdj", *map(model.draws_.get, CHAIN)), model.draws_["initial"])


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
@pytest.mark.long
def test_gibbs_is_calibrated():
    rng, ranks, events = np.random.default_rng(0), [], np.array([[4.0], [16.0]])
    model = HiddenMarkovModel(
        2, emission="poisson", priors={"rate": dist.Gamma(events, 2)}, method=pgm.MCMC(200, 50, 1)
    )
    for seed in range(60):
        truth = {
            "initial": rng.dirichlet([1, 1]),
            "transition": rng.dirichlet([1, 1], 2),
            "rate": rng.gamma(events) / 2,
        }
        X = [rng.poisson(truth["rate"][walk(rng, n, truth["initial"], truth["transition"])]) for n in (4, 9, 17)]
        draws = model.set_params(random_state=seed).fit(X).draws_
        ranks.append(np.concatenate([(draws[site][0] < value).mean(0).ravel() for site, value in truth.items()]))
    assert_uniform_ranks(ranks)


def test_scores_states_gaps_and_forecasts_equal_enumeration():
    x, paths = np.array([0.3, np.nan, 2.0, 1.4, 2.2]), np.array(list(itertools.product((0, 1), repeat=5)))
    model, cells = known().fit(x), scipy.stats.norm([0, 3], [1, 0.7])
    prior = CHAIN["initial"][paths[:, 0]] * CHAIN["transition"][paths[:, :-1], paths[:, 1:]].prod(1)
    so_far = prior[:, None] * np.nan_to_num(cells.pdf(x[:, None]), nan=1)[np.arange(5), paths].cumprod(1)
    filtered, smoothed = (so_far * paths).sum(0) / so_far.sum(0), so_far[:, -1] @ paths / so_far[:, -1].sum()
    np.testing.assert_allclose(model.score_samples(x).cumsum(), np.log(so_far.sum(0)))
    np.testing.assert_allclose(model.filter(x)[:, 1], filtered)
    np.testing.assert_allclose(model.predict_proba(x)[:, 1], smoothed)
    np.testing.assert_allclose(model.sample_states(x, 8000).mean(0), smoothed, atol=4.5 * 0.5 / 8000**0.5)
    np.testing.assert_allclose(model.impute(x), np.nan_to_num(x, nan=3 * smoothed[1]))
    assert abs(np.mean([own[1] for own in model.impute(x, draws=200)]) - 3 * smoothed[1]) < 4.5 * 1.8 / 200**0.5
    ahead = [1 - filtered[-1], filtered[-1]] @ np.linalg.matrix_power(CHAIN["transition"], 3)
    mean, low, high = model.forecast(x, 3, prob=0.8).loc[3]
    np.testing.assert_allclose([mean, ahead @ cells.cdf(low), ahead @ cells.cdf(high)], [3 * ahead[1], 0.1, 0.9])
    assert model.profile()["mean"].item() == pytest.approx(1)


def test_forecasts_of_counts_and_symbols():
    sequences = [np.array([[0, 0]]), np.array([[1, 1], [30, 900]])]
    model = known(CHAIN | {"rate": [[1, 2], [30, 900]]}, emission="poisson").fit(sequences)
    table = model.forecast(sequences, 2, prob=0.5)
    assert table.index.names == ["sequence", "step", "feature"]
    for j, rate in enumerate([30, 900]):
        ends = scipy.stats.poisson(rate).ppf((np.array([0.25, 0.75]) - 0.2) / 0.8)
        np.testing.assert_allclose(table.loc[1, 1, j], [0.2 * (1 + j) + 0.8 * rate, *ends])
    small = known(CHAIN | {"rate": [[1], [30]]}, emission="poisson").fit([30]).forecast([30], 1, prob=0.5)
    np.testing.assert_allclose(small.loc[1], table.loc[1, 1, 0])
    symbols = known(CHAIN | {"probs": np.eye(2)}, emission="categorical").fit(["dry", "wet"])
    assert symbols.forecast(["dry", "wet"], 1).loc[1].to_dict() == pytest.approx({"dry": 0.2, "wet": 0.8})


def test_a_posterior_averages_over_its_draws():
    x = observed("gaussian")
    model = HiddenMarkovModel(2, method="mcmc", random_state=0).fit(x)
    draws = {site: value.reshape(4000, *value.shape[2:]) for site, value in model.draws_.items()}
    peers = [peer_of({site: value[i] for site, value in draws.items()}) for i in range(4000)]
    scores, probs = zip(*(peer.score_samples(x[:20]) for peer in peers), strict=True)
    assert model.score(x[:20]) == pytest.approx(logsumexp(scores) - np.log(4000))
    np.testing.assert_allclose(model.predict_proba(x[:20]), np.mean(probs, 0), atol=1e-10)
    np.testing.assert_allclose(model.predict_interval(x[:20]), np.quantile(probs, [0.05, 0.95], axis=0), atol=1e-10)


def test_simulation_follows_the_chain_and_the_program_can_draw_it():
    model = known().fit(pd.DataFrame({"level": [0.0, 1]}))
    X, states = model.sample(20_000, given=1)
    assert states[0] == 1
    np.testing.assert_allclose(pd.crosstab(states[:-1], states[1:], normalize="index"), CHAIN["transition"], atol=0.025)
    np.testing.assert_allclose(X["level"].groupby(states).agg(["mean", "std"]), [[0, 1], [3, 0.7]], atol=0.04)
    with jax.enable_x64(True):
        site = numpyro.handlers.trace(model.program(X[:5])).get_trace()["x"]
        drawn = np.asarray(site["fn"].sample(jax.random.key(0), (4000,)))
    assert drawn[:, 0, 0].mean() == pytest.approx(0.4 * 3, abs=0.12)
    assert HiddenMarkovModel(2, random_state=0).sample_prior(X[:5], n=7)[0].shape == (7, 1)


def test_a_sample_is_drawn_given_its_evidence_earlier_and_later():
    wide = GAUSSIAN | {"mean": [[0.0, 0], [3, 10]], "scale": 1}
    model = known(wide).fit(pd.DataFrame({"a": [0.0, 1], "b": [0.0, 1]}))
    X, states = model.sample(4, evidence={"b": 10})
    assert (X["b"].tolist(), states.tolist()) == ([10] * 4, [1] * 4)
    drawn = [model.sample(3, 0, {"b": [None, np.nan, 10]}, seed) for seed in range(200)]
    paths, middle = np.array([path for _, path in drawn]), np.array([X["a"][1] for X, _ in drawn])
    assert (paths[:, [0, 2]] == [0, 1]).all()
    assert abs(paths[:, 1].mean() - 0.1 * 0.8 / (0.1 * 0.8 + 0.9 * 0.1)) < 4.5 * 0.5 / 200**0.5
    assert scipy.stats.kstest(middle - 3 * paths[:, 1], "norm").pvalue > 1e-3
    for evidence, message in (({"c": 1}, "Unknown column 'c'"), ({"a": [1, 2]}, "each of 3 steps"), ([1], "a dict")):
        with pytest.raises(pgm.InputError, match=message):
            model.sample(3, evidence=evidence)
    symbols = known(STUCK | {"probs": np.eye(2)}, emission="categorical").fit(
        pd.Series(["x", "y"], name="s"), lengths=[1, 1]
    )
    assert symbols.sample(3, evidence={"s": [None, "y", None]})[0]["s"].tolist() == ["y"] * 3
    with pytest.raises(pgm.InputError, match="probability 0 under the model from step 1"):
        symbols.sample(2, evidence={"s": ["x", "y"]})


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
def test_evidence_picks_the_draw_that_explains_it():
    """After one step at 0 the mean is Normal(0, 1/2); a thousand more at 2 leave it near the draw nearest to 2."""
    stated = {"priors": {"mean": dist.Normal(0, 1)}, "fixed": {"scale": 1}, "method": pgm.MCMC(200, 10, 1)}
    model = HiddenMarkovModel(1, random_state=0, **stated).fit([0.0])
    X, _ = model.sample(2000, evidence={0: [2] * 1000 + [None] * 1000})
    means = model.draws_["mean"].ravel()
    assert X[1000:].mean() == pytest.approx(means[np.abs(means - 2).argmin()], abs=4.5 * (2 / 1000) ** 0.5)


def test_a_left_to_right_model_keeps_its_zeros_and_its_order():
    rng, allowed = np.random.default_rng(0), np.eye(3) + np.eye(3, k=1)
    X = [rng.normal(np.repeat([50, 0, 25], rng.integers(5, 15, 3))) for _ in range(4)]
    for method in ("mle", "mcmc"):
        model = HiddenMarkovModel(3, allowed_transitions=allowed, method=method, random_state=0).fit(X)
        np.testing.assert_allclose(model.means_[:, 0], [50, 0, 25], atol=0.6)
        assert not model.draws_["transition"][..., allowed == 0].any()


def test_known_states_name_the_states_and_all_known_give_counts():
    x = observed("gaussian")[:, 0]
    states = (x < 1.5).astype(int)
    model = HiddenMarkovModel(2, method="mle", random_state=0).fit(x, states=states)
    np.testing.assert_allclose(model.means_[:, 0], pd.Series(x).groupby(states).mean())
    np.testing.assert_allclose(model.transmat_, pd.crosstab(states[:-1], states[1:], normalize="index"))
    hint = [0 if value == x.max() else None for value in x]
    assert HiddenMarkovModel(2, random_state=0).fit(x, states=hint).means_[:, 0].argmax() == 0


def test_a_duration_is_a_dirichlet_row_with_that_mean_stay():
    model = HiddenMarkovModel(2, beliefs=[pgm.Duration(1, 20, strength=100)], random_state=0).fit(observed("gaussian"))
    np.testing.assert_allclose(model.priors_["transition"].concentration, [[1, 1], [5, 95]])
    x = np.tile([0, 0.1, -0.1, 0.2, -0.2, 0, 0.1, 0, 9, 9.2], 6)
    assert model.fit(x).means_[:, 0].argmin() == 1


def test_every_form_of_sequences_and_weights_gives_the_same_fit():
    x, model = observed("gaussian")[:, 0], HiddenMarkovModel(2, random_state=0)
    expected = model.fit([x[:50], x[50:80], x[50:80]]).params_
    for X, given in (
        (np.append(x[:80], x[50:80]), {"lengths": [50, 30, 30]}),
        (pd.Series(x), {"lengths": [50, 30, 40], "sample_weight": [1, 2, 0]}),
        ([x[:50].tolist(), x[50:80].tolist()], {"sample_weight": [1, 2]}),
        ([pd.DataFrame({"a": x[:50]}), pd.DataFrame({"a": x[50:80]})], {"sample_weight": [1, 2]}),
    ):
        for site, value in model.fit(X, **given).params_.items():
            np.testing.assert_allclose(value, expected[site], atol=1e-5)


def test_plain_lists_that_may_be_sequences_of_one_length_are_questioned():
    with pytest.warns(pgm.InputWarning, match="read as 2 steps of 3 columns"):
        known().fit([[0, 1, 2], [2, 1, 0]])


def test_units_change_no_state_and_an_outlier_leaves_valid_rows():
    x, model = observed("gaussian"), HiddenMarkovModel(2, method="mle", random_state=0)
    np.testing.assert_array_equal(model.fit(x).predict(x), model.fit(x * 1e-3).predict(x * 1e-3))
    x = np.append(scipy.stats.norm.ppf((np.arange(50) + 0.5) / 50), 100)
    with pytest.warns(pgm.ConvergenceWarning, match="collapsed"):
        model.fit(x)
    np.testing.assert_allclose(model.transmat_.sum(1), 1)
    assert np.isfinite(model.score(x))


def test_what_underflows_when_scaled_is_redone_in_logs():
    values = {"initial": [1, 0], "transition": [[0.9, 0.1], [0, 1]], "mean": [[0], [40]], "scale": 1}
    model = known(values, method="mle").fit([40, 40])
    assert model.score([40, 40]) == pytest.approx(-804.140462, abs=1e-6)
    assert model.predict([40, 40]).tolist() == model.sample_states([40, 40])[0].tolist() == [0, 1]
    x = [0] * 400 + [1] * 401
    model = known(STUCK | {"probs": [[0.9, 0.1], [0.1, 0.9]]}, emission="categorical").fit(x)
    assert model.score(x) == pytest.approx(-963.871391, abs=1e-6)
    np.testing.assert_allclose(model.predict_proba(x), [[0.1, 0.9]] * 801)


def test_impossible_data_score_minus_infinity_and_have_no_states():
    model = known(STUCK | {"probs": np.eye(2)}, emission="categorical").fit([0, 0])
    assert model.score([0, 1]) == -np.inf
    for method in (model.predict, model.predict_proba, model.filter, model.sample_states):
        with pytest.raises(pgm.InputError, match="from step 1,"):
            method([0, 1, 1])
    with pytest.raises(pgm.InputError, match="has 7, not seen"):
        model.score([0, 7])


@pytest.mark.parametrize(
    ("arguments", "given", "message"),
    [
        ({}, {"lengths": [2, 3]}, "lengths add up to 5, but X has 4"),
        ({}, {"lengths": [4, 0]}, "at least 1"),
        ({}, {"y": [2, 2]}, "lengths="),
        ({}, {"states": [0, 1, 2, None]}, "states has 2 at step 2"),
        ({}, {"sample_weight": [1, 1, 1, 1]}, "one weight for each of 1"),
        ({"n_states": 5}, {}, "more states"),
        ({"emission": "poisson"}, {}, "Column 0 holds 1.5 in row 1"),
        ({"allowed_transitions": [[1, 1], [0, 0]]}, {}, "state 1 no next state"),
        ({"allowed_transitions": [[1, 1], [0, 1]], "stationary": True}, {}, "every state can reach"),
        ({"allowed_transitions": [[1, 1], [0, 1]]}, {"states": [1, None, 0, 0]}, "step 2 need a transition"),
        ({"allowed_transitions": [[1, 1], [0, 1]], "beliefs": [pgm.Duration(1, 5)]}, {}, "never be left"),
        ({"beliefs": [pgm.Duration(0, 5), pgm.Duration(None, 9)]}, {}, "two statements"),
    ],
)
def test_bad_input_is_named(arguments, given, message):
    with pytest.raises(pgm.InputError, match=message):
        HiddenMarkovModel(**arguments).fit([0, 1.5, 3, 2], **given)


def test_any_vector_is_one_sequence():
    import dask.dataframe
    import xarray

    model = HiddenMarkovModel(2, fixed=GAUSSIAN).fit(x := np.array([0.1, 2.9, np.nan, 3.2]))
    for given in (xarray.DataArray(x), pd.array(x, dtype="Float64"), np.ma.masked_equal(np.nan_to_num(x), 0)):
        assert model.score(given) == model.score(x)
    with pytest.raises(pgm.InputError, match="Dask collection"):
        model.score(dask.dataframe.from_pandas(pd.Series(x), 2))
    symbols = HiddenMarkovModel(2, emission="categorical", fixed=CHAIN | {"probs": np.eye(2)})
    assert symbols.fit(text := pd.array(list("abba"), dtype="string")).predict(text).tolist() == [0, 1, 1, 0]


def test_symbols_that_may_run_from_one_are_questioned():
    model = HiddenMarkovModel(2, emission="categorical", fixed=CHAIN | {"probs": np.full((2, 3), 1 / 3)})
    with pytest.warns(pgm.InputWarning, match="symbols 0 to 2, but X has no 0"):
        assert model.fit([1, 2, 1]).symbols_ == [0, 1, 2]
    assert model.fit(pd.Categorical([1, 2, 1], [1, 2, 3])).symbols_ == [1, 2, 3]


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_pieces_of_which_only_some_have_gaps_add_up_to_the_whole_sequence(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(4 * (np.arange(30_000) // 20 % 2)[:, None], 1, (30_000, 2))
    X[5000:5050, 0] = np.nan
    with pytest.warns(pgm.ConvergenceWarning):
        model = HiddenMarkovModel(2, covariance_type=kind, method=pgm.MLE(max_iter=1, n_init=1), random_state=0).fit(X)
    assert model.log_likelihood_ == pytest.approx(model.score(X), rel=1e-11)


def test_a_forecast_keeps_a_constant_column_of_an_idle_family():
    X = pd.DataFrame({"n": np.random.default_rng(0).poisson(np.repeat([2, 9] * 5, 20)), "c": 3.5})
    with pytest.warns(pgm.InputWarning, match="constant"):
        model = HiddenMarkovModel(2, families={"n": "poisson"}, method=pgm.MAP(n_init=1), random_state=0).fit(X)
    assert model.forecast(X, 1).loc[1, "c"].tolist() == [3.5] * 3
