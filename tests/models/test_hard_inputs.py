"""Ordinary inputs on which libraries of this kind give a wrong number, NaN or a crash."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import pgm
from tests.contract.cases import mixed_table, numeric_table
from tests.support import counting_compilations

x, z, y = np.array([-1.0, 0, 1, 1, 2, 3]), np.array([1.0, -2, 1, 1, -2, 1]), np.array([0, 0, 0, 1, 1, 1])
u, v = np.array([0.0, 0, 0, 0, 1, 1, 1, 1]), np.array([0, 0, 0, 1, 0, 1, 1, 1])
P1 = pytest.approx(0.182426, abs=1e-6)

SAME_PROBLEM = {
    "units": (np.column_stack([x * 1e-8, z * 1e8]), [0.5e-8, 0]),
    "offset": (x[:, None] + 1e9, [1e9 + 0.5]),
    "2000 columns": (np.tile(x[:, None], 2000), [0.5] + [1] * 1999),
}


@pytest.mark.parametrize(("X", "query"), SAME_PROBLEM.values(), ids=SAME_PROBLEM)
@pytest.mark.parametrize("kind", [pgm.GaussianNB, pgm.NaiveBayes])
def test_units_offset_and_width_do_not_matter_to_naive_bayes(kind, X, query):
    assert kind(method="mle").fit(X, y).predict_proba([query])[0, 1] == P1
    for method in ("map", pgm.MCMC(10)):
        plain = kind(method=method).fit(x[:, None], y).predict_proba([[0.5]])
        np.testing.assert_allclose(kind(method=method).fit(X, y).predict_proba([query]), plain, atol=1e-6)


@pytest.mark.parametrize("name", ["units", "offset"])
def test_units_and_offset_do_not_matter_to_the_generic_solver(name):
    X, query = SAME_PROBLEM[name]
    assert pgm.GaussianNB(method=pgm.MLE(solver="generic")).fit(X, y).predict_proba([query])[0, 1] == P1


def test_narrow_classes_far_from_another_keep_their_precision():
    model = pgm.GaussianNB(method="mle").fit(np.r_[x, x + 1e9, x + 2e9][:, None], np.r_[y, y + 2, y + 4])
    assert model.predict_proba([[0.5]])[0, 1] == P1


@pytest.mark.parametrize("method", ["mle", pgm.MLE(solver="generic"), "map", "mcmc", "svi"], ids=str)
@pytest.mark.parametrize("value", [7.0, np.nan])
def test_a_column_that_never_varied_says_nothing(method, value):
    with pytest.warns(pgm.InputWarning, match="Column 1 is constant or empty"):
        model = pgm.GaussianNB(method=method, random_state=0).fit(np.column_stack([x, np.full(6, value)]), y)
    without = pgm.GaussianNB(method=method, random_state=0).fit(x[:, None], y)
    np.testing.assert_allclose(model.predict_proba([[0.5, 10007]]), without.predict_proba([[0.5]]), rtol=1e-7)
    np.testing.assert_equal(model.sample(3)[0][:, 1], value)
    assert model.var_.shape == (2, 2) and "scale[0, 1]" not in model.summary().index


@pytest.mark.parametrize("family", ["poisson", "gamma", "lognormal", "bernoulli", "categorical"])
@pytest.mark.parametrize("solver", ["auto", "generic"])
def test_a_constant_column_of_any_family_says_nothing_under_mle(family, solver):
    with pytest.warns(pgm.InputWarning, match="constant"):
        model = pgm.NaiveBayes(families={1: family}, method=pgm.MLE(solver=solver)).fit(
            np.column_stack([x, np.ones(6)]), y
        )
    assert model.predict_proba([[0.5, {"bernoulli": 0, "categorical": 1}.get(family, 900)]])[0, 1] == P1
    np.testing.assert_allclose(model.sample(3)[0][:, 1].astype(float), 1)


@pytest.mark.parametrize("method", ["mle", pgm.MLE(solver="generic"), "map", "mcmc"], ids=str)
def test_a_constant_column_says_nothing_to_logistic_regression(method):
    with pytest.warns(pgm.InputWarning, match="Column 1 is constant"):
        model = pgm.LogisticRegression(method=method, random_state=0).fit(np.column_stack([u, np.full(8, 0.1)]), v)
    without = pgm.LogisticRegression(method=method, random_state=0).fit(u[:, None], v)
    np.testing.assert_allclose(model.predict_proba([[1, 10007]]), without.predict_proba([[1]]), atol=1e-4)


@pytest.mark.parametrize("kind", [pgm.GaussianNB, pgm.LogisticRegression])
def test_a_row_of_weight_zero_is_absent_with_its_class(kind):
    model = kind(method="mle").fit(
        np.r_[u + x[[0, 1, 2, 3, 4, 5, 0, 1]], 1e6, 0][:, None], [*v, 1, 2], [1] * 8 + [0, 0]
    )
    without = kind(method="mle").fit((u + x[[0, 1, 2, 3, 4, 5, 0, 1]])[:, None], v)
    np.testing.assert_allclose(model.predict_proba([[0.5]]), without.predict_proba([[0.5]]))
    assert (
        pgm.GaussianNB(method="mle").fit(np.r_[x, 1e6][:, None], [*y, 1], [1] * 6 + [0]).predict_proba([[0.5]])[0, 1]
        == P1
    )


def test_a_class_with_one_row_has_no_mle_but_a_smooth_default():
    X, labels = x[:4, None] * [1], ["a", "a", "a", "lone"]
    with pytest.raises(pgm.InputError, match="column 0 has no variance in class 'lone'"):
        pgm.GaussianNB(method="mle").fit(X, labels)
    proba = pgm.GaussianNB().fit(X, labels).predict_proba([[0.9], [1.0], [1.1]])[:, 1]
    assert (proba > 0.2).all() and (proba < 0.8).all() and np.ptp(proba) < 0.15


def test_a_column_that_a_class_never_shows_has_no_mle():
    X = np.column_stack([x, [1, 2, 4, np.nan, np.nan, np.nan]])
    with pytest.raises(pgm.InputError, match="column 1 has no observed value in class 1"):
        pgm.GaussianNB(method="mle").fit(X, y)
    for family in ("gaussian", "gamma", "poisson", "lognormal"):
        for method in ("map", "mcmc"):
            assert (pgm.NaiveBayes(families={1: family}, method=method).fit(X, y).predict_proba([[1, 2]]) > 0.1).all()


@pytest.mark.parametrize("solver", ["auto", "generic"])
def test_a_bernoulli_probability_may_reach_its_bound(solver):
    model = pgm.NaiveBayes(families="bernoulli", method=pgm.MLE(solver=solver)).fit([[0], [1], [1], [1]], [0, 0, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[1], [0]])[:, 1], [2 / 3, 0], atol=1e-9)


def test_a_row_that_every_class_rules_out_is_refused_by_name():
    model = pgm.NaiveBayes(method="mle").fit(pd.DataFrame({"a": list("pq"), "b": list("pq")}), [0, 1])
    X = pd.DataFrame({"a": list("pp"), "b": list("pq")}, index=["fine", "odd"])
    assert model.score_samples(X).tolist() == [np.log(0.5), -np.inf]
    for call in (model.predict, model.predict_log_proba, model.explain):
        with pytest.raises(pgm.InputError, match="row 'odd' have probability 0 in every class"):
            call(X)


@pytest.mark.parametrize("solver", ["auto", "generic"])
def test_logistic_regression_on_a_year_and_on_collinear_columns(solver):
    model = pgm.LogisticRegression(method=pgm.MLE(solver=solver))
    np.testing.assert_allclose(
        model.fit(u[:, None] + 2000, v).predict_proba([[2000], [2001]])[:, 1], [0.25, 0.75], atol=1e-7
    )
    with pytest.warns(pgm.InputWarning, match="'double' is a linear function of 'u'"):
        model.fit(pd.DataFrame({"u": u, "double": 2 * u}), v)
    np.testing.assert_allclose(
        model.predict_proba(pd.DataFrame({"u": [0, 1], "double": [0, 2]}))[:, 1], [0.25, 0.75], atol=1e-7
    )


def test_separated_classes_have_no_mle_but_a_finite_default():
    X, labels = [[0], [1], [2], [3]], [0, 0, 1, 1]
    with pytest.raises(pgm.InputError, match="separated.*no maximum-likelihood estimate exists"):
        pgm.LogisticRegression(method="mle").fit(X, labels)
    assert 0.9 < pgm.LogisticRegression().fit(X, labels).predict_proba([[3]])[0, 1] < 0.99


@pytest.mark.parametrize(
    "method",
    [pgm.MLE(max_iter=2), pgm.MAP(max_iter=2, solver="generic"), pgm.MCMC(num_samples=10), pgm.MCMC(num_samples=2)],
    ids=["newton", "lbfgs", "short chains", "two draws"],
)
def test_a_fit_that_is_cut_short_says_so(method):
    with pytest.warns(pgm.ConvergenceWarning, match="Raise (max_iter|num_)") as caught:
        model = pgm.LogisticRegression(method=method, random_state=0).fit(*numeric_table())
    assert model.converged_ is False
    assert caught[0].filename == __file__


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
@pytest.mark.parametrize("count", [1.5, -1])
def test_a_count_must_be_a_count(family, count):
    good, bad = (pd.DataFrame({"m": [1, 2, 3], "n": [0, 2, 5]}), pd.DataFrame({"m": [1, 2, 3], "n": [0, count, 5]}))
    model = pgm.NaiveBayes(families=family).fit(good, [0, 1, 1])
    for call in (lambda: model.fit(bad, [0, 1, 1]), lambda: model.predict(bad)):
        with pytest.raises(pgm.InputError, match=f"Column 'n' holds {count} in row 1, but must be a count"):
            call()


@pytest.mark.parametrize("levels", [(0.2, 0.7), (0, 2_000_000_000)])
def test_numbers_as_levels_are_names(levels):
    model = pgm.NaiveBayes(families="categorical", method="mle").fit(np.array(levels)[u.astype(int), None], v)
    assert model.params_["probs_0"].shape == (2, 2)
    np.testing.assert_allclose(model.predict_proba(np.array(levels)[:, None])[:, 1], [0.25, 0.75])


@pytest.mark.parametrize("kind", [pgm.GaussianNB, pgm.LogisticRegression])
def test_integer_column_names_are_matched_by_name(kind):
    X = pd.DataFrame({1: x, 0: z})
    model = kind().fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X[[0, 1]]), model.predict_proba(X))


@pytest.mark.parametrize(
    "make",
    [
        lambda scale: pgm.NaiveBayes(method="mcmc", beliefs=[pgm.Between("mass", 0, scale)]),
        lambda scale: pgm.LogisticRegression(method="mcmc", priors={"coef": dist.Normal(0, scale)}, random_state=0),
        lambda scale: pgm.LogisticRegression(priors={"coef": dist.StudentT(3, 0, scale)}),
    ],
    ids=["naive Bayes", "HMC", "generic"],
)
def test_other_row_counts_and_prior_values_compile_nothing(make):
    def use(n_rows):
        X, labels = mixed_table(n_rows, gaps=False)
        make(n_rows / 100).fit(X, labels == "cat").predict_proba(X)

    use(100)
    with counting_compilations() as compiled:
        for n_rows in range(101, 301, 10):
            use(n_rows)
    assert compiled == []
    with counting_compilations() as compiled:
        jax.jit(lambda a: a + 1)(1)
    assert compiled


def test_arrays_that_the_users_float32_jit_has_seen_stay_float64():
    X = np.tile(x[:, None] + 1e9, (4096, 64))[:4096]
    labels = np.tile(y, 4096)[:4096]
    model = pgm.LogisticRegression(priors={"coef": dist.Normal(0, 1)})
    with pytest.warns(pgm.InputWarning, match="Collinear"):
        before = model.fit(X, labels).predict_proba(X)
    coef = model.draws_["coef"]
    theirs = jax.jit(lambda a: (X * a).sum() + (coef * a).sum())
    theirs(1.0)
    np.testing.assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("kind", [pgm.NaiveBayes, pgm.LogisticRegression, pgm.DecisionTreeClassifier])
def test_a_target_left_among_the_features_is_named(kind):
    X = pd.DataFrame({"x": x, "ill": y})
    with pytest.warns(pgm.InputWarning, match="'ill' of X is y itself"):
        kind().fit(X, X["ill"])
    with pytest.raises(pgm.InputError, match=r"X\['ill'\]"):
        kind().fit(X, "ill")


def test_an_odds_ratio_for_several_units_is_a_power_of_that_for_one():
    X = pd.DataFrame({"dose": [0, 0, 0, 0, 10, 10, 10, 10]})
    model = pgm.LogisticRegression(method="mle").fit(X, [0, 0, 0, 1, 0, 1, 1, 1])
    assert model.odds_ratios(per={"dose": 10}).to_numpy().item() == pytest.approx(9)
    with pytest.raises(pgm.InputError, match="Unknown feature 'Dose'"):
        model.odds_ratios(per={"Dose": 10})
