"""partial_fit, merge and forgetting, on rows that need no EM."""

import functools
import pickle

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import pgm
from tests.contract.suite import CASES
from tests.streams import EDGES, FAMILIES, MODELS, assert_same_fit, every_model, quiet, rows_for, streamed, take
from tests.support import ROOT

pytestmark = quiet
N = 60


@every_model
@pytest.mark.parametrize("method", ["map", "mle"])
@settings(max_examples=6, deadline=None, derandomize=True)
@given(order=st.permutations(range(N)), cuts=st.sets(st.integers(1, N - 1), max_size=6), weighted=st.booleans())
def test_any_chunking_order_or_merging_equals_one_fit(name, method, order, cuts, weighted):
    X, y = rows_for(name)
    model, chunks = MODELS[name](method=method), np.split(np.array(order), sorted(cuts))
    weight = np.random.default_rng(0).uniform(0.1, 3, N) if weighted else np.ones(N)
    whole = clone(model).fit(X, y, weight)
    assert_same_fit(streamed(model, X, y, chunks, weight), whole)
    parts = [streamed(model, X, y, [rows], weight) for rows in chunks]
    assert_same_fit(functools.reduce(lambda later, earlier: earlier.merge(later), parts), whole)


@every_model
def test_one_row_at_a_time_from_the_last_class_to_the_first_equals_one_fit(name):
    X, y = rows_for(name)
    order = np.argsort(X["kind"] if y is None else y, kind="stable")[::-1]
    model = streamed(MODELS[name](), X, y, np.array(order)[:, None])
    assert_same_fit(model, whole := MODELS[name]().fit(X, y))
    for found, expected in zip(jax.tree.leaves(model.priors_), jax.tree.leaves(whole.priors_), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_the_stream_of_scikit_learn_gives_the_same_estimates():
    X, y = rows_for("GaussianNB")
    ours, theirs = pgm.GaussianNB(method="mle"), naive_bayes.GaussianNB(var_smoothing=0)
    for rows in np.split(np.arange(N), 4):
        for model in (ours, theirs):
            model.partial_fit(X.iloc[rows], y[rows], classes=["ant", "bee", "cat"])
    for name in ("theta_", "var_", "class_prior_", "class_count_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-10)


@pytest.mark.parametrize("name", ["GaussianNB", "full"])
def test_a_stream_at_an_offset_of_1e9_keeps_the_digits_that_its_rows_carry(name):
    X, y = rows_for(name)
    far = X + 1e9
    model = streamed(MODELS[name](method="mle"), far, y, np.split(np.arange(N), 20))
    near, spacing = (far - 1e9).groupby(y), np.spacing(1e9)
    np.testing.assert_allclose(model.params_["mean"] - 1e9, near.mean(), atol=5 * spacing)
    variance = model.var_ if name == "GaussianNB" else model.covariance_.diagonal(0, 1, 2)
    np.testing.assert_allclose(variance**0.5, near.std(ddof=0), atol=5 * spacing)


@every_model
def test_the_posterior_of_a_stream_is_that_of_one_fit(name):
    X, y = rows_for(name)
    model = MODELS[name](method=pgm.MCMC(20, num_chains=1), random_state=0)
    found, whole = streamed(model, X, y, [[0], range(1, 20), range(20, N)]), clone(model).fit(X, y)
    assert found.diagnostics_["solver"] == "exact"
    for site, draws in whole.draws_.items():
        np.testing.assert_allclose(found.draws_[site], draws, rtol=1e-7)


@every_model
def test_a_fit_that_is_continued_saved_and_loaded_ends_the_same(name, tmp_path):
    X, y = rows_for(name)
    model = MODELS[name](forgetting=0.02).fit(*take(X, y, range(25)))
    model.partial_fit(*take(X, y, range(25, 40))).save(tmp_path / "midway.npz")
    for resumed in (pgm.load(tmp_path / "midway.npz"), pickle.loads(pickle.dumps(model))):
        assert_same_fit(resumed.partial_fit(*take(X, y, range(40, N))), clone(model).fit(X, y))


@pytest.mark.parametrize("name", ["NaiveBayes-map", "GaussianDiscriminant-mcmc", "BayesianNetwork-mcmc"])
def test_a_file_of_the_first_format_takes_more_rows(name):
    X, y = CASES[name].data()
    model = pgm.load(ROOT / "tests" / "fixtures" / "format-1" / f"{name}.npz").set_params(method="map")
    assert_same_fit(model.partial_fit(X, y), clone(model).fit(X, y, np.full(len(X), 2)))


@every_model
def test_forgetting_equals_weights_that_decay_with_the_later_rows_of_positive_weight(name):
    X, y = rows_for(name)
    weight = np.random.default_rng(1).choice([0, 0.5, 2], N)
    age = (weight > 0)[::-1].cumsum()[::-1] - 1
    expected, model = MODELS[name]().fit(X, y, weight * 0.95**age), MODELS[name](forgetting=0.05)
    halves = [streamed(model, X, y, [rows], weight) for rows in np.split(np.arange(N), [22])]
    assert_same_fit(clone(model).fit(X, y, weight), expected)
    assert_same_fit(streamed(model, X, y, np.split(np.arange(N), 6), weight), expected)
    assert_same_fit(halves[0].merge(halves[1]), expected)


@pytest.mark.parametrize("name", ["GaussianNB", "full", "tied"])
@pytest.mark.parametrize("method", ["map", "mle"])
def test_a_class_whose_weight_underflows_is_forgotten(name, method):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8000, 2)), np.r_[["old"] * 50, np.tile(["a", "b"], 3975)]
    X[:50] += 1e12
    model = MODELS[name](forgetting=0.1, method=method)
    recent = clone(model).fit(X[-400:], y[-400:])
    for found in (clone(model).fit(X, y), streamed(model, X, y, np.split(np.arange(8000), 10))):
        assert found.class_count_.tolist() == pytest.approx([0.9 / 0.19, 1 / 0.19, 0])
        np.testing.assert_allclose(found.params_["mean"][:2], recent.params_["mean"], rtol=1e-9)
        assert found.class_prior_[2] == pytest.approx(0 if method == "mle" else 1 / 13)
        assert np.isfinite(found.predict_proba(X[-5:])).all()


@pytest.mark.parametrize("name", ["GaussianNB", "tied"])
def test_forgetting_tracks_a_drift_that_the_plain_model_loses(name):
    rng, models, scores = np.random.default_rng(0), [MODELS[name](), MODELS[name](forgetting=0.01)], []
    for step, angle in enumerate(np.linspace(0, 2 * np.pi, 41)):
        y = rng.integers(2, size=100)
        X = rng.normal(size=(100, 2)) + np.outer(4 * y - 2, [np.cos(angle), np.sin(angle)])
        scores += [[model.score(X, y) for model in models]] if step > 20 else []
        for model in models:
            model.partial_fit(X, y)
    plain, forgetful = np.mean(scores, 0)
    assert plain < 0.5
    assert forgetful > 0.95  # the best possible is 0.977, and the standard error 0.004


@every_model
def test_a_bad_batch_leaves_the_model_untouched(name):
    X, y = rows_for(name)
    model = MODELS[name]().partial_fit(*take(X, y, range(30)))
    state, (later, labels) = model._state, take(X, y, range(30, N))
    bad = [
        (later[:0], labels, None),
        (later, labels, -np.ones(30)),
        (later.assign(**{X.columns[0]: np.inf}), labels, None),
    ]
    if y is not None:
        bad += [(later.iloc[:, 1:], labels, None), (later, np.arange(30), None), (later, None, None)]
        bad += [
            (later.assign(length="text"), labels, None),
            (later.assign(length=1e200 * later["length"]), labels, None),
        ]
    for batch, target, weight in bad:
        with pytest.raises(pgm.InputError):
            model.partial_fit(batch, target, sample_weight=weight)
        assert model._state is state
    assert_same_fit(model.partial_fit(later, labels), MODELS[name]().fit(X, y))


@pytest.mark.parametrize("name", ["GaussianNB", "full"])
def test_a_stream_without_a_maximum_likelihood_estimate_keeps_its_rows(name, tmp_path):
    x, y = np.array([[-1], [1], [0], [1], [2], [3]]), [0, 1, 0, 0, 1, 1]
    with pytest.warns(pgm.InputWarning, match="no variance in class 0.*rows are kept"):
        model = MODELS[name](method="mle").partial_fit(x[:2], y[:2])
    assert (model.classes_.tolist(), model.class_count_.tolist()) == ([0, 1], [1, 1])
    for ask in (lambda: model.predict(x), lambda: model.params_, model.summary):
        with pytest.raises(pgm.InputError, match="No maximum-likelihood estimate"):
            ask()
    model.save(tmp_path / "waiting.npz")
    model = pickle.loads(pickle.dumps(pgm.load(tmp_path / "waiting.npz")))
    assert model.partial_fit(x[2:], y[2:]).predict_proba([[0.5]])[0, 1] == pytest.approx(0.182426, abs=1e-6)


@pytest.mark.parametrize("name", ["GaussianNB", "full", "tied"])
def test_a_stream_answers_from_its_first_row_and_knows_the_declared_classes(name):
    assert MODELS[name]().partial_fit([[1.0, 2.0]], ["b"]).predict_proba([[0, 0]]).tolist() == [[1]]
    model = MODELS[name]().partial_fit([[1.0, 2.0]], ["b"], classes=["c", "b", "a"])
    assert model.classes_.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(model.class_prior_, [0.25, 0.5, 0.25])
    by_mle = MODELS[name](method="mle").partial_fit([[1.0], [2.0]], ["b", "b"], classes=["a", "b"])
    assert by_mle.predict_proba([[9.0]]).tolist() == [[0, 1]]
    with pytest.raises(pgm.InputError, match="without the label 'd'"):
        model.partial_fit([[1.0, 2.0]], ["d"], classes=["a", "b", "c"])
    with pytest.raises(pgm.InputError, match="Start the stream with some labelled rows"):
        MODELS[name]().partial_fit([[1.0, 2.0]], [None], classes=["a", "b"])


def test_a_column_that_is_constant_or_empty_at_first_takes_its_type_and_spread_later():
    X, y = rows_for("NaiveBayes")
    empty = ["length", "colour", "tagged", "answer", "mass"]
    first = X[:10].assign(**dict.fromkeys(empty, np.nan), width=2.0, visits=0)
    whole = pd.concat([first, X[10:]]).astype({"colour": object, "answer": object})
    whole["tagged"] = pd.array([None] * 10 + X["tagged"][10:].tolist(), dtype="boolean")
    expected = MODELS["NaiveBayes"]().fit(whole, y)
    start, rest = (MODELS["NaiveBayes"]().partial_fit(*own) for own in ((first, y[:10]), (X[10:], y[10:])))
    assert_same_fit(start.merge(rest), expected)
    assert_same_fit(rest.merge(start), expected)
    assert_same_fit(start.partial_fit(X[10:], y[10:]), expected)


def test_a_node_that_is_empty_at_first_gets_its_states_later():
    X, _ = rows_for("network")
    model = pgm.BayesianNetwork(EDGES)
    with pytest.warns(pgm.InputWarning, match="'tagged' is never observed.*rows are kept"):
        model.partial_fit(X[:10].assign(tagged=np.nan))
    whole = X.assign(tagged=X["tagged"].astype(object).where(X.index >= 10))
    assert_same_fit(model.partial_fit(X[10:]), pgm.BayesianNetwork(EDGES).fit(whole))
    with pytest.raises(pgm.InputError, match="'kind' is never observed.*cannot be taken"):
        pgm.BayesianNetwork(EDGES).partial_fit(X.assign(kind=None))


@every_model
def test_columns_of_later_batches_and_of_merged_models_are_matched_by_name(name):
    X, y = rows_for(name)
    first, (later, labels) = MODELS[name]().fit(*take(X, y, range(30))), take(X.iloc[:, ::-1], y, range(30, N))
    assert_same_fit(first.merge(MODELS[name]().fit(later, labels)), MODELS[name]().fit(X, y))
    assert_same_fit(first.partial_fit(later.assign(unused=1), labels), MODELS[name]().fit(X, y))


@pytest.mark.parametrize("name", ["GaussianNB", "full"])
def test_arrays_and_frames_may_follow_each_other(name):
    X, y = rows_for(name)
    for first, later in ((X, X.to_numpy()), (X.to_numpy(), X)):
        assert_same_fit(MODELS[name]().fit(first, y).partial_fit(later, y), MODELS[name]().fit(X, y, np.full(N, 2)))


def test_declared_categories_keep_their_order_and_sparse_counts_stream():
    grade = pd.DataFrame({"grade": pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True)})
    model = pgm.NaiveBayes().partial_fit(pd.DataFrame({"grade": ["mid"]}), [0]).partial_fit(grade, [0, 1])
    np.testing.assert_allclose(model.params_["probs_grade"], [[0.4, 0.4, 0.2], [0.25, 0.25, 0.5]])
    counts, y = sparse.csr_array(np.random.default_rng(0).poisson(0.3, (40, 30))), np.arange(40) // 15
    model = streamed(pgm.NaiveBayes(families="multinomial"), counts, y, np.split(np.arange(40), 4))
    peer = naive_bayes.MultinomialNB().fit(counts, y)
    np.testing.assert_allclose(np.log(model.params_["multinomial_probs"]), peer.feature_log_prob_)


def test_beliefs_may_name_classes_and_levels_that_have_not_arrived():
    X, y = rows_for("NaiveBayes")
    beliefs = [
        pgm.Between("length", 20, 24, given="cat"),
        pgm.Proportions("colour", {"red": 0.2, "green": 0.3, "blue": 0.5}, given="ant"),
        pgm.Proportions("answer", {"yes": 0.9, "no": 0.1}),
    ]
    first, model = np.flatnonzero(y == "ant")[:1], pgm.NaiveBayes(families=FAMILIES, beliefs=beliefs)
    X.loc[first, "colour"] = None
    with pytest.warns(pgm.InputWarning, match="names a class that no row has had yet"):
        model.partial_fit(*take(X, y, first))
    assert model.theta_[model.classes_.tolist().index("cat"), 0] == pytest.approx(22)
    assert_same_fit(model.partial_fit(*take(X, y, np.delete(np.arange(N), first))), clone(model).fit(X, y))
    shares = pgm.Prevalence({"ant": 0.2, "bee": 0.3, "cat": 0.5})
    model = pgm.GaussianDiscriminant(beliefs=[shares]).partial_fit([[1.0]], ["bee"])
    np.testing.assert_allclose(model.class_prior_, np.array([2, 4, 5]) / 11)


def test_the_beliefs_and_tables_of_a_network_may_name_states_that_have_not_arrived():
    X, _ = rows_for("network")
    belief = pgm.Proportions("colour", {"red": 0.2, "green": 0.3, "blue": 0.5}, given={"kind": "cat"})
    model = pgm.BayesianNetwork(EDGES[:2], beliefs=[belief], tables={"tagged": {"bee": {True: 0.5, False: 0.5}}})
    order = np.argsort(X["kind"].to_numpy(), kind="stable")
    assert_same_fit(streamed(model, X, None, [order[:1], order[1:]]), clone(model).fit(X))


def test_a_batch_that_breaks_a_structural_zero_is_refused():
    network = pgm.BayesianNetwork([("a", "b")], tables={"a": [0.5, 0.5], "b": [[1, 0], [0.5, 0.5]]})
    with pytest.raises(pgm.InputError, match="structural zero in row 1"):
        network.partial_fit(pd.DataFrame({"a": [1, 0], "b": [1, 1]}))
    model = pgm.NaiveBayes(beliefs=[pgm.Proportions("c", {"x": 1, "y": 0})]).partial_fit(
        pd.DataFrame({"c": ["x"]}), [0]
    )
    with pytest.raises(pgm.InputError, match="A zero is structural"):
        model.partial_fit(pd.DataFrame({"c": ["y"]}), [1])


@pytest.mark.long
@pytest.mark.parametrize("name", ["GaussianNB", "tied", "network"])
def test_the_generic_solver_works_on_the_statistics_alone(name):
    X, y = rows_for(name)
    found = MODELS[name](method=pgm.MAP(solver="generic"), random_state=0).partial_fit(X, y)
    assert "closed" not in found.diagnostics_["solver"]
    assert_same_fit(found, MODELS[name]().fit(X, y), rtol=1e-4, atol=1e-5)


def test_merge_names_what_differs_and_changes_neither_model():
    X, y = rows_for("GaussianNB")
    model = pgm.NaiveBayes(priors={"mean": dist.Normal(0.0, 9.0)}, fixed={"scale": np.ones(2)}).fit(X, y)
    for other, message in [
        (pgm.GaussianNB().fit(X, y), "not with a GaussianNB"),
        (clone(model).set_params(forgetting=0.1).fit(X, y), "differ in forgetting: 0.0 against 0.1"),
        (clone(model).set_params(priors={"mean": dist.Normal(0.0, 8.0)}).fit(X, y), "differ in priors"),
        (clone(model).set_params(fixed={"scale": np.array([1, 2])}).fit(X, y), "differ in fixed"),
        (clone(model).fit(X.rename(columns={"width": "span"}), y), "only one has 'width', 'span'"),
        (clone(model).fit(X, y == "ant"), "mixes labels"),
    ]:
        with pytest.raises(pgm.InputError, match=message):
            model.merge(other)
    with pytest.raises(pgm.InputError, match="'width' is gaussian in the earlier rows and categorical in the later"):
        pgm.NaiveBayes().fit(X, y).merge(pgm.NaiveBayes().fit(X.assign(width=y), y))
    with pytest.raises(NotFittedError):
        model.merge(clone(model))
    other = clone(model).set_params(method=pgm.MAP(), random_state=3).fit(X, y)
    assert [own.class_count_.sum() for own in (model.merge(other), model, other)] == [2 * N, N, N]


def test_count_vectors_with_gaps_stream_to_the_mode_of_their_likelihood(tmp_path):
    rng, y = np.random.default_rng(0), np.repeat(["bee", "ant"], 15)
    X = pd.DataFrame(rng.poisson([1, 2, 4], (30, 3)), columns=list("abc")).mask(rng.random((30, 3)) < 0.25)
    X[:5] = X[:5].fillna(1)
    weight = rng.uniform(0.5, 2, 30)
    model = pgm.NaiveBayes(families="multinomial", forgetting=0.02)
    streamed(model, X, y, [range(5), range(5, 18)], weight).save(tmp_path / "midway.npz")
    later = streamed(model, X[["c", "a", "b"]], y, [range(18, 30)], weight)
    found = pgm.load(tmp_path / "midway.npz").merge(later).params_["multinomial_probs"]
    for label, probs in zip(["ant", "bee"], found, strict=True):
        # Each row is multinomial over the columns that it has, so at the mode the expected counts are the observed.
        own, counts = (weight * 0.98 ** np.arange(30)[::-1])[y == label], X[y == label].to_numpy()
        shares = probs * ~np.isnan(counts)
        expected = np.nansum(counts, 1, keepdims=True) * shares / shares.sum(1, keepdims=True).clip(min=1e-300)
        np.testing.assert_allclose(own @ expected + 3 * probs, own @ np.nan_to_num(counts) + 1, rtol=1e-5)


def test_a_stream_refuses_what_its_statistics_cannot_follow():
    X, y = rows_for("NaiveBayes")
    with pytest.raises(pgm.InputError, match="without a label.*gap in a multinomial column"):
        MODELS["NaiveBayes"]().partial_fit(X.assign(a=X["a"].where(X.index > 0)), np.where(X.index < 50, y, None))
    with pytest.raises(pgm.InputError, match="'mass' is gamma in the earlier rows and lognormal"):
        MODELS["NaiveBayes"]().fit(X, y).set_params(families=FAMILIES | {"mass": "lognormal"}).partial_fit(X, y)
    X, _ = rows_for("network")
    with pytest.raises(pgm.InputError, match="edges have changed"):
        MODELS["network"]().fit(X).set_params(edges=EDGES[:2]).partial_fit(X)
    numbered = pgm.BayesianNetwork().fit(pd.DataFrame({"x": [1, 2]}))
    with pytest.raises(pgm.InputError, match="state '1' as text in some rows"):
        numbered.merge(pgm.BayesianNetwork().fit(pd.DataFrame({"x": ["1", "many"]})))
    assert numbered.partial_fit(pd.DataFrame({"x": ["1", "many"]})).states_ == {"x": [1, 2, "many"]}
    with pytest.raises(pgm.InputError, match="looks continuous"):
        streamed(pgm.BayesianNetwork(), pd.DataFrame({"x": np.arange(12) + 0.5}), None, np.arange(12)[:, None])


@pytest.mark.parametrize("model", [pgm.GaussianNB, pgm.LogisticRegression])
def test_every_stream_takes_a_set_of_classes_and_warns_of_a_leaked_label(model):
    X = pd.DataFrame({"age": [1.0, 4.0, 2.0, 3.0], "ill": [0, 1, 1, 0]})
    with pytest.warns(pgm.InputWarning, match="'ill' of X is y itself"):
        assert model().partial_fit(X, X["ill"], classes={1, 0}).classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("family", "first", "second", "message"),
    [
        ("categorical", [1.0, 2.0], ["1", "other"], "the level 1.0 in some rows and the text '1' in others"),
        ("categorical", ["2", "other"], [1, 2], "the level 2 in some rows and the text '2' in others"),
        ("bernoulli", [True, False], ["True", "False"], "bernoulli with named levels in the later"),
    ],
)
def test_a_level_that_comes_as_a_number_and_as_text_is_refused(family, first, second, message):
    model = pgm.NaiveBayes(families=family).partial_fit(pd.DataFrame({"code": first}), [0, 1])
    with pytest.raises(pgm.InputError, match=message):
        model.partial_fit(pd.DataFrame({"code": second}), [0, 1])
