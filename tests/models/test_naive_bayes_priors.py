"""Each belief means what it says, and a wrong one is refused."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.distributions import constraints

import pgm
from tests.contract.cases import mixed_table
from tests.support import assert_moments

X, y = mixed_table()


@pytest.mark.parametrize("family", ["gaussian", "lognormal", "gamma"])
@pytest.mark.parametrize(("prob", "strength"), [(0.9, 10), (0.6, 2)])
def test_the_prior_predictive_has_the_stated_mass_in_the_range(family, prob, strength):
    belief = pgm.Between("mass", 20, 50, given="bee", prob=prob, strength=strength)
    simulated, labels = pgm.NaiveBayes(families=family, beliefs=[belief]).sample_prior(
        X[["mass"]], y, n=30_000, random_state=0
    )
    inside = simulated["mass"][labels == "bee"].between(20, 50)
    assert abs(inside.mean() - prob) < 4.5 * np.sqrt(prob * (1 - prob) / len(inside))
    assert simulated["mass"][labels == "ant"].between(20, 50).mean() < 0.3


def test_strength_is_a_number_of_imagined_observations():
    beliefs = [
        pgm.Between("length", 0, 10, given="ant", strength=7),
        pgm.Between("visits", 0, 12, given="ant", strength=7),
        pgm.Proportions("tagged", {True: 0.25, False: 0.75}, given="ant", strength=8),
        pgm.Proportions("colour", {"red": 0.5, "green": 0.25, "blue": 0.25}, strength=4),
        pgm.Prevalence({"ant": 0.5, "bee": 0.3, "cat": 0.2}, strength=20),
    ]
    model = pgm.NaiveBayes(families={"visits": "poisson"}, beliefs=beliefs).fit(X, y)
    ants, found = X[y == "ant"], model.params_
    assert found["mean"][0, 0] == pytest.approx((7 * 5 + ants["length"].sum()) / (7 + ants["length"].count()))
    assert found["poisson_rate"][0, 0] == pytest.approx((7 * 6 + ants["visits"].sum() - 1) / 27)
    assert found["bernoulli_probs"][0, 0] == pytest.approx((2 + ants["tagged"].sum()) / 28)
    assert found["probs_colour"][0, 2] == pytest.approx(
        (2 + (ants["colour"] == "red").sum()) / (4 + ants["colour"].count())
    )
    np.testing.assert_allclose(found["class_prob"], np.array([30, 26, 24]) / 80)


def test_a_range_narrower_than_a_poisson_can_be_gets_a_warning():
    with pytest.warns(pgm.InputWarning, match="Poisson column centred on this range has 2.% of its values"):
        pgm.NaiveBayes(families={"visits": "poisson"}, beliefs=[pgm.Between("visits", 19, 21)]).fit(X, y)


@pytest.mark.long
@pytest.mark.parametrize("method", ["map", "mcmc", pgm.MAP(solver="generic"), pgm.MCMC(solver="generic")], ids=str)
def test_a_structural_zero_stays_zero_under_every_solver(method):
    data = pd.DataFrame({"c": list("bbcabc"), "flag": [False, False, False, True, False, True]})
    beliefs = [
        pgm.Proportions("c", {"a": 0, "b": 0.5, "c": 0.5}, given=0, strength=2),
        pgm.Proportions("flag", {True: 0, False: 1}, given=0),
    ]
    model = pgm.NaiveBayes(beliefs=beliefs, method=method, random_state=0).fit(data, [0, 0, 0, 1, 1, 1])
    table = model.draws_["probs_c"]
    assert (table[..., 0, 0] == 0).all() and (model.draws_["bernoulli_probs"][..., 0, 0] == 0).all()
    assert model.predict_proba(data)[[3, 5], 0].tolist() == [0, 0]
    assert "probs_c[0, a]" not in model.summary().index
    if table.shape[1] > 1:
        assert_moments(table[..., 0, 1], 0.6, 0.2)  # Beta(3, 2)
    else:
        assert table[0, 0, 0, 1] == pytest.approx(0.6)


@pytest.mark.parametrize(("given", "column", "expected"), [(0, [0, 0, 1, 1], [0, 3 / 4]), (None, [0, 0, 0, 0], [0, 0])])
def test_the_priors_that_were_used_keep_a_bernoullis_structural_zero(given, column, expected, tmp_path):
    X, y = pd.DataFrame({"a": column}), [0, 0, 1, 1]
    believed = pgm.NaiveBayes(families="bernoulli", beliefs=[pgm.Proportions("a", {0: 1, 1: 0}, given=given)]).fit(X, y)
    pgm.NaiveBayes(families="bernoulli", priors=believed.priors_).fit(X, y).save(tmp_path / "model.npz")
    again = pgm.load(tmp_path / "model.npz").fit(X, y)
    np.testing.assert_allclose(again.params_["bernoulli_probs"][:, 0], expected)
    assert again.priors_["bernoulli_probs"].concentration1[0, 0] == 0
    with pytest.raises(pgm.InputError, match="A zero is structural"):
        again.fit(X.assign(a=1), y)


def test_a_belief_gives_a_constant_column_a_meaning():
    data = pd.DataFrame({"dose": [5.0] * 4})
    beliefs = [pgm.Between("dose", 4, 6, given="a"), pgm.Between("dose", 0, 100, given="b")]
    assert pgm.NaiveBayes(beliefs=beliefs).fit(data, list("aabb")).predict(
        pd.DataFrame({"dose": [5, 60]})
    ).tolist() == ["a", "b"]


def test_mle_ignores_beliefs_with_a_warning():
    with pytest.warns(pgm.InputWarning, match="ignores beliefs and priors"):
        model = pgm.NaiveBayes(method="mle", beliefs=[pgm.Between("length", 0, 1)]).fit(X, y)
    np.testing.assert_allclose(model.theta_[:, 0], X["length"].groupby(y).mean())


def test_a_flat_prior_on_mean_and_scale_makes_map_the_mle():
    flat = {
        "mean": dist.ImproperUniform(constraints.real, (), ()),
        "scale": dist.ImproperUniform(constraints.positive, (), ()),
    }
    model = pgm.GaussianNB(priors=flat).fit(X[["length"]], y)
    np.testing.assert_allclose(model.var_[:, 0], X["length"].groupby(y).var(ddof=0), rtol=1e-7)
    with pytest.raises(pgm.InputError, match="improper"):
        model.sample_prior(X[["length"]], y)


def test_with_every_site_fixed_fit_only_learns_the_columns():
    fixed = {"class_prob": [0.5, 0.5], "mean": [[0], [2]], "scale": np.sqrt(2 / 3)}
    model = pgm.GaussianNB(fixed=fixed).fit([[7], [7]], [0, 1])
    assert model.diagnostics_["solver"] == "fixed"
    assert model.predict_proba([[0.5]])[0, 1] == pytest.approx(0.182426, abs=1e-6)


def test_describe_priors_prints_each_site_and_belief(capsys):
    pgm.NaiveBayes(priors=[0.2, 0.3, 0.5], beliefs=[pgm.Between("mass", 1, 3)]).fit(X, y).describe_priors()
    printed = capsys.readouterr().out
    assert "class_prob = [0.2 0.3 0.5] (fixed)" in printed
    assert "probs_colour ~ Dirichlet(concentration=1)" in printed
    assert "Between(column='mass'" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"beliefs": [pgm.Between("lenght", 0, 1)]}, "Unknown column 'lenght'.*'length', 'mass'"),
        ({"beliefs": [pgm.Between("lenght", 0, 1)], "method": "mle"}, "Unknown column 'lenght'"),
        ({"beliefs": [pgm.Between("length", 0, 1, given="dog")]}, "Unknown class 'dog'.*'ant', 'bee', 'cat'"),
        ({"beliefs": [pgm.Between("length", 0, 1, given=0)]}, "Unknown class 0"),
        ({"beliefs": [pgm.Between("colour", 0, 1)]}, "does not apply to the categorical column 'colour'"),
        ({"beliefs": [pgm.Proportions("length", {1: 1})]}, "does not apply to the gaussian column"),
        ({"beliefs": [pgm.OddsRatio("length", 1, 2)]}, "does not apply to NaiveBayes, which takes Between"),
        ({"beliefs": [pgm.Proportions("colour", {"red": 0.5, "green": 0.5})]}, "leaves out 'blue'"),
        ({"beliefs": [pgm.Proportions("colour", {"red": 0.5, "pink": 0.5})]}, "'pink'.*'blue', 'green', 'red'"),
        ({"beliefs": [pgm.Proportions("colour", {"red": 0, "green": 0.5, "blue": 0.5})]}, "has 'red' in class 'ant'"),
        ({"beliefs": [pgm.Proportions("tagged", {True: 1, False: 0})]}, "has False in class 'ant'"),
        ({"beliefs": [pgm.Prevalence({"ant": 0, "bee": 0.5, "cat": 0.5})]}, "rules out the class 'ant'"),
        ({"beliefs": [pgm.Between("mass", 0, 1), pgm.Between("mass", 0, 2, given="cat")]}, "two statements"),
        ({"beliefs": [pgm.Between("mass", 0, 1)], "fixed": {"scale": 1}}, r"fixed\['scale'\] and Between"),
        ({"beliefs": [pgm.Between("mass", 0, 1)], "families": {"mass": "lognormal"}}, "range above 0"),
        ({"priors": {"means": dist.Normal()}}, "Unknown site 'means'.*'mean'"),
        ({"priors": {"mean": 3.0}}, "must be a NumPyro distribution"),
        ({"priors": {"mean": dist.Normal(np.zeros(7))}}, r"does not broadcast to \(3, 3\)"),
        ({"priors": {"scale": dist.Normal()}}, "allows any real number, but the site takes positive numbers"),
        ({"priors": {"mean": dist.Poisson(1.0)}}, "Choose a continuous distribution"),
        ({"priors": {"mean": dist.Normal()}, "fixed": {"mean": 0}}, "both priors and fixed"),
        ({"priors": [0.5, 0.4, 0.3]}, "probabilities that sum to 1"),
        ({"priors": [0.5, 0.5]}, r"shape \(3,\)"),
        ({"priors": pd.Series({"cat": 0.8, "ant": 0.1, "bee": 0.1})}, "read by position, not by its labels"),
        ({"fixed": {"scale": -1}}, "positive numbers"),
        ({"families": "normal"}, "families must be one of 'gaussian'"),
        ({"families": {"weight": "gamma"}}, "Unknown column 'weight'"),
        ({"families": {"colour": "bernoulli"}}, "must be binary"),
        ({"families": {"colour": "poisson"}}, "must hold numbers"),
        ({"forgetting": 1.0}, "forgetting must be"),
        ({"method": "nuts"}, "method must be"),
        ({"method": pgm.MAP(init={"mu": 0})}, "Unknown site 'mu'"),
    ],
)
def test_a_wrong_statement_is_refused_with_its_cause(arguments, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.NaiveBayes(**arguments).fit(X, y)


def test_labelled_probabilities_are_never_read_in_another_order():
    X, y = pd.DataFrame({"size": pd.Categorical(["low", "mid", "high"] * 4, ["low", "mid", "high"])}), [0, 1] * 6
    shares = pd.Series({"high": 0.7, "low": 0.1, "mid": 0.2})
    for arguments in ({"fixed": {"probs_size": shares}}, {"priors": pd.Series([0.1, 0.9])[::-1]}):
        with pytest.raises(pgm.InputError, match="read by position"):
            pgm.NaiveBayes(**arguments).fit(X, y)
    coded = pd.DataFrame({"size": pd.Categorical([0, 1, 2] * 4, [2, 1, 0])})
    with pytest.raises(pgm.InputError, match="read by position"):
        pgm.NaiveBayes(fixed={"probs_size": shares.set_axis([0, 1, 2])}).fit(coded, y)
    sliced = pgm.GaussianNB(priors=pd.Series([0, 0.1, 0.9])[1:]).fit(np.arange(12)[:, None], y)
    np.testing.assert_allclose(sliced.class_prior_, [0.1, 0.9])
    model = pgm.NaiveBayes(fixed={"probs_size": shares}).fit(X.astype(str), y)
    np.testing.assert_allclose(model.params_["probs_size"][0], shares)
