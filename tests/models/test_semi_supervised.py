"""Rows without a label, in naive Bayes and the discriminant."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.stats as st
from scipy import sparse, special
from sklearn.base import clone
from sklearn.metrics import log_loss

import pgm
from pgm.inference import Marks, Noise, TrainingRows
from pgm.inference.groups.sweep import Sweep
from tests.streams import FAMILIES, MODELS, assert_same_fit, quiet, rows_for, with_few_labels
from tests.support import assert_moments, counting_compilations, log_joint

X, y = rows_for("NaiveBayes", 90, gap=0.4)
SOME = with_few_labels(y, 10)


@pytest.mark.long
@pytest.mark.parametrize("method", ["mle", "map"])
def test_em_climbs_the_objective_of_the_program_in_every_family(method):
    model = MODELS["NaiveBayes"](method=method).fit(X, SOME)
    trace, values = model.diagnostics_["trace"], model.params_
    assert model.diagnostics_["solver"] == "em"
    assert len(trace) > 10
    assert (np.diff(trace) > -1e-10).all()
    if method == "mle":
        expected = log_joint(MODELS["NaiveBayes"](fixed=values).program(X, SOME), {})
    else:
        log_odds_basis = sum(np.log(value).sum() for site, value in values.items() if "prob" in site)
        log_odds_basis += np.log1p(-values["bernoulli_probs"]).sum()
        expected = log_joint(model.program(X, SOME), values) + log_odds_basis
    assert trace[-1] == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize(
    "arguments",
    [
        {"method": "mle"},
        {},
        {"fixed": {"scale": 0.8, "class_prob": [0.2, 0.3, 0.5]}, "priors": {"mean": dist.Normal(5.0, 4.0)}},
        {"fixed": {"lognormal_mean": 0.2}, "priors": {"poisson_rate": dist.Exponential(0.5)}},
        {"method": pgm.MAP(n_init=3), "random_state": 0},
    ],
)
def test_em_ends_at_the_labelled_fit_of_rows_shared_out_by_its_own_probabilities(arguments):
    weight = np.random.default_rng(0).uniform(0.5, 2, len(X))
    model = MODELS["NaiveBayes"](**arguments).fit(X, SOME, weight)
    shares = np.where(pd.isna(SOME)[:, None], model.predict_proba(X), y[:, None] == model.classes_)
    labelled = clone(model).set_params(priors=None if model.method == "mle" else model.priors_)
    labelled.fit(pd.concat([X] * 3), model.classes_.repeat(len(X)), (weight * shares.T).ravel())
    assert_same_fit(model, labelled, rtol=2e-4, atol=1e-5)  # an objective within 1e-9 of its maximum


CELLS = {
    "length": lambda d, x: st.norm(d["mean"], d["scale"]).logpdf(x),
    "wage": lambda d, x: st.lognorm(d["lognormal_scale"], scale=np.exp(d["lognormal_mean"])).logpdf(x),
    "mass": lambda d, x: st.gamma(d["gamma_shape"], scale=1 / d["gamma_rate"]).logpdf(x),
    "visits": lambda d, x: st.poisson(d["poisson_rate"]).logpmf(x),
    "tagged": lambda d, x: st.bernoulli(d["bernoulli_probs"]).logpmf(x * 1),
    "colour": lambda d, x: np.log(d["probs_colour"][..., np.searchsorted(["blue", "green", "red"], x)]),
    "a": lambda d, x: np.log(d["multinomial_probs"][..., :1]) * x,
    "b": lambda d, x: np.log(d["multinomial_probs"][..., 1:]) * x,
}


@pytest.mark.long
@pytest.mark.parametrize("columns", [["length", "tagged"], ["wage", "colour"], ["mass"], ["visits", "a", "b"]], ids=str)
def test_gibbs_agrees_with_importance_sampling_from_the_labelled_posterior(columns):
    X, y = rows_for("NaiveBayes", 36, seed=1)
    X, y = X[columns][kept := (y != "bee") & X[columns].notna().all(axis=1)], y[kept]
    labels = with_few_labels(y, 6)
    unknown = pd.isna(labels)
    weight = np.where(unknown & ("mass" in columns), 1 + np.arange(len(y)) % 2, 1)
    model = pgm.NaiveBayes(families={name: FAMILIES[name] for name in columns if name in FAMILIES}, random_state=0)
    model.set_params(method=pgm.MCMC(700, 100)).fit(X, labels, weight)
    assert model.diagnostics_["solver"] == "gibbs"

    proposal = clone(model).set_params(method=pgm.MCMC(20_000, num_chains=1), priors=model.priors_)
    draws = {site: value[0] for site, value in proposal.fit(X[~unknown], y[~unknown]).draws_.items()}
    cells = sum(CELLS[name](draws, X[name][unknown].to_numpy()) for name in columns)
    odds = special.softmax(special.logsumexp(cells, 1, b=draws["class_prob"][..., None]) @ weight[unknown])
    for site, value in draws.items():
        deviation = value - (mean := np.tensordot(odds, value, 1))
        sd = np.tensordot(odds, deviation**2, 1) ** 0.5
        errors = [np.tensordot(odds**2, own**2, 1) ** 0.5 for own in (deviation, (deviation**2 - sd**2) / 2 / sd)]
        assert_moments(model.draws_[site], mean, sd, np.maximum(*errors))


@pytest.mark.parametrize("name", ["NaiveBayes", "full", "tied"])
@pytest.mark.parametrize("method", ["map", pgm.MCMC(100, 19, num_chains=1)], ids=["map", "mcmc"])
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
@pytest.mark.long
def test_many_unlabelled_rows_improve_on_a_few_labelled_ones(name, method):
    gains, held_out = [], rows_for(name, 500, seed=99)
    for seed in range(5 if name == "NaiveBayes" else 16):
        X, y = rows_for(name, 300, seed)
        known = pd.notna(labels := with_few_labels(y, 3))
        model = MODELS[name](method=method, random_state=0)
        X = X.astype({"colour": "category"}) if "colour" in X else X
        fits = clone(model).fit(X[known], y[known]), model.fit(X, labels)
        before, after = (log_loss(held_out[1], own.predict_proba(held_out[0])) for own in fits)
        gains.append(np.log(before / after))
    assert np.mean(gains) > 2 * st.sem(gains)


@pytest.mark.parametrize("method", ["mle", "map", pgm.MCMC(20, 20, num_chains=2)], ids=["mle", "map", "mcmc"])
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
def test_a_fit_to_a_nearby_number_of_rows_compiles_nothing(method):
    MODELS["NaiveBayes"](method=method).fit(X, SOME)
    with counting_compilations() as compiled:
        MODELS["NaiveBayes"](method=method).fit(X[:77], SOME[:77])
    assert compiled == []


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
def test_a_table_of_many_blocks_gives_the_fit_of_its_distinct_rows():
    rows, copies = X[["length", "width", "a", "b"]], np.where(pd.isna(SOME), 1500, 100)
    model = pgm.NaiveBayes(families={"a": "multinomial", "b": "multinomial"}, method=pgm.MAP(max_iter=3))
    large = clone(model).fit(rows.loc[X.index.repeat(copies)], SOME.repeat(copies))
    small = model.fit(rows, SOME, copies)
    assert_same_fit(large, small, rtol=1e-9)
    np.testing.assert_allclose(large.diagnostics_["trace"], small.diagnostics_["trace"], rtol=1e-11)


def test_the_classes_drawn_for_many_rows_have_their_expected_counts():
    rows, model = X[["length", "width"]].fillna(3).to_numpy(), pgm.GaussianNB().fit(X[["length", "width"]], y)
    shares, definition = model.predict_proba(pd.DataFrame(rows, columns=["length", "width"])), model._fitted.model
    sweep = Sweep(definition, TrainingRows(definition, rows, Marks(np.full(len(rows), 1000.0))).repeated(), None)
    with jax.enable_x64(True):
        draw = jax.jit(lambda sweep, i: sweep.complete(model.params_, Noise(np.ones((), np.uint64), i)))
        first, second = jax.device_get([draw(sweep, i) for i in range(2)])
    assert (first.counts["class_prob"] != second.counts["class_prob"]).any()
    for drawn in (first, second):
        counts = drawn.counts["class_prob"]
        assert (abs(counts - 1000 * shares.sum(0)) < 4.5 * (1000 * (shares * (1 - shares)).sum(0)) ** 0.5).all()
        np.testing.assert_array_equal(drawn.sums[0][0][:, 0], counts)


def test_sparse_counts_give_the_fit_of_dense_ones():
    model, counts = pgm.NaiveBayes(families="multinomial"), X[["a", "b", "visits"]].to_numpy()
    assert_same_fit(clone(model).fit(sparse.csr_array(counts), SOME), model.fit(counts, SOME))


def test_classes_far_apart_at_a_large_offset_keep_their_variances():
    noise = np.random.default_rng(0).normal(size=(90, 1))
    far = 1e9 * np.unique(y, return_inverse=True)[1][:, None]
    model = pgm.GaussianNB(method="mle").fit(far + noise, SOME)
    np.testing.assert_allclose(model.var_, pd.DataFrame(noise).groupby(y).var(ddof=0), rtol=1e-6)


@quiet
@pytest.mark.parametrize("method", ["mle", "map", pgm.MCMC(20, 20, num_chains=2)], ids=["mle", "map", "mcmc"])
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
def test_constant_and_empty_columns_say_nothing(method):
    idle = {"seven": 7.0, "void": np.nan, "same": 2.0, "none": 0}
    families = {"mass": "gamma", "same": "gamma", "none": "poisson"}
    rows = X[["length", "mass"]]
    model = pgm.NaiveBayes(families=families, method=method, random_state=0).fit(rows.assign(**idle), SOME)
    found = model.predict_proba(rows.assign(**idle))
    np.testing.assert_allclose(model.predict_proba(rows.assign(**dict.fromkeys(idle, 99))), found)
    if isinstance(method, str):
        plain = pgm.NaiveBayes(families={"mass": "gamma"}, method=method).fit(rows, SOME)
        np.testing.assert_allclose(found, plain.predict_proba(rows), atol=1e-4)


def test_a_structural_zero_decides_the_class_of_an_unlabelled_row():
    rows, labels = pd.DataFrame({"b": [False, False, True, True, True]}), [0, 1, 1, None, None]
    never = pgm.Proportions("b", {False: 1, True: 0}, given=0)
    model = pgm.NaiveBayes(beliefs=[never]).fit(rows, labels)
    np.testing.assert_allclose(model.params_["bernoulli_probs"], [[0], [4 / 6]])
    np.testing.assert_allclose(model.class_prior_, [2 / 7, 5 / 7])
    draws = model.set_params(method="mcmc", random_state=0).fit(rows, labels).draws_
    assert_moments(draws["class_prob"][..., 0], st.beta(2, 5).mean(), st.beta(2, 5).std())
    with pytest.raises(pgm.InputError, match="probability zero"):
        pgm.NaiveBayes(beliefs=[never.replace(given=None)]).fit(rows, [0, 1, None, None, None])


def test_maximum_likelihood_needs_a_variance_among_the_labelled_rows_of_each_class():
    with pytest.raises(pgm.InputError, match="no variance in class 'ant'"):
        pgm.GaussianNB(method="mle").fit(X[["length"]], with_few_labels(y, 1))
    with pytest.raises(pgm.InputError, match="ddof applies only"):
        pgm.GaussianNB(method="mle", ddof=1).fit(X[["length"]], SOME)
