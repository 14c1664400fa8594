"""Each ArviZ function that the docs name, on the container of each kind of model, in either line of ArviZ."""

import functools
import re

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.stats as st
from scipy import special

import pgm
from tests.support import ROOT

pytestmark = [
    pytest.mark.arviz,
    pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:Estimated shape parameter"),
]
OLD = az.__version__.startswith("0.")
N = 60
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.normal(size=N), "g": np.arange(N) % 6, "kind": np.array(["a", "b"])[np.arange(N) // 30]})
FRAME["size"] = FRAME["x"] + 3 * (FRAME["kind"] == "b") + RNG.normal(size=N)
FRAME["count"], FRAME["big"] = RNG.poisson(np.exp(1 + FRAME["x"] / 2)), np.where(FRAME["size"] > 1.5, "yes", "no")
FRAME["gappy"] = FRAME["size"].mask(np.arange(N) % 7 == 0)
SHORT = {"method": pgm.MCMC(150, num_warmup=150, num_chains=2), "random_state": 0}
EVEN = pgm.Proportions("kind", {"a": 0.5, "b": 0.5})


class ThroughTheOrigin(pgm.Model):
    def program(self, X, y=None):
        slope = numpyro.sample("slope", dist.Normal(0, 3))
        numpyro.sample("y", dist.Normal(slope * X[:, 0], 2), obs=y)


# The estimator, its columns, its target, and an observed variable.
KINDS = {
    "naive Bayes": (pgm.NaiveBayes(**SHORT), ["gappy", "big"], "kind", "gappy"),
    "discriminant": (pgm.GaussianDiscriminant(**SHORT), ["x", "size"], "kind", "size"),
    "mixture": (pgm.GaussianMixture(2, **SHORT), ["size"], None, "size"),
    "hidden Markov": (pgm.HiddenMarkovModel(2, **SHORT), ["size"], None, "size"),
    "network": (pgm.BayesianNetwork([("kind", "big")], beliefs=[EVEN], **SHORT), ["kind", "big"], None, "big"),
    "Gaussian network": (pgm.BayesianNetwork([("kind", "size")], **SHORT), ["kind", "size"], None, "size"),
    "field": (pgm.MarkovRandomField([("kind", "big")], **SHORT), ["kind", "big"], None, "big"),
    "logistic": (pgm.LogisticRegression(**SHORT), ["x", "kind"], "big", "y"),
    "linear": (pgm.LinearRegression(**SHORT), ["x", "kind"], "size", "y"),
    "Poisson": (pgm.PoissonRegression(**SHORT), ["x"], "count", "y"),
    "multilevel": (pgm.Regression("size ~ x + (1 | g)", **SHORT), list(FRAME), None, "y"),
    "neural network": (pgm.MLPClassifier((2,), **SHORT), ["x"], "big", "y"),
    "custom": (pgm.CustomRegressor(ThroughTheOrigin(), **SHORT), ["x"], "size", "y"),
}


@functools.cache
def exported(kind):
    model, columns, target, _ = KINDS[kind]
    data = FRAME[columns], None if target is None else FRAME[target]
    return model.fit(*data).to_arviz(*data)


def drew(plot, *arguments, **named):
    plot(*arguments, **named, backend="matplotlib")
    marks = sum(len(axes.lines) + len(axes.collections) + len(axes.patches) for axes in plt.gcf().axes)
    plt.close("all")
    return marks > 0


def first_site(data):
    return min(data.posterior.data_vars, key=lambda site: data.posterior[site].size)


def loo_pit(data, name):
    return az.loo_pit(data, y=name) if OLD else az.loo_pit(data, var_names=name)[name].to_numpy()


def summary(data, name, tmp_path):
    assert az.summary(data, round_to="none")["mean"].iloc[0] == pytest.approx(
        next(iter(data.posterior.data_vars.values())).mean(("chain", "draw")).to_numpy().flat[0]
    )


def loo(data, name, tmp_path):
    (pointwise,), found = data.log_likelihood.data_vars.values(), az.loo(data)
    in_sample = (special.logsumexp(pointwise, (0, 1)) - np.log(300)).sum()
    assert in_sample - 15 < (found.elpd_loo if OLD else found.elpd) < in_sample


def compare(data, name, tmp_path):
    assert (az.compare({"one": data, "other": data})["elpd_diff"] == 0).all()


def pit(data, name, tmp_path):
    values = loo_pit(data, name)
    assert values.shape == data.observed_data[name].shape
    assert 0 <= values.min() < 0.6 and 0.4 < values.max() <= 1 + 1e-12


def power_scaling(data, name, tmp_path):
    for group in ("prior", "likelihood"):
        found = az.psens(data, component=group) if OLD else az.psense(data, group=group)
        assert (found[first_site(data)] > 0).all()


def from_netcdf(data, name, tmp_path):
    data.to_netcdf(str(tmp_path / "fit.nc"))
    again = az.from_netcdf(tmp_path / "fit.nc")
    assert again.log_likelihood.equals(data.log_likelihood)
    assert again.log_likelihood.attrs == data.log_likelihood.attrs


def plot_trace(data, name, tmp_path):
    assert drew(az.plot_trace, data, var_names=[first_site(data)])


def plot_ppc(data, name, tmp_path):
    assert drew(
        az.plot_ppc if OLD else az.plot_ppc_dist,
        data,
        var_names=[name],
        **{"num_pp_samples" if OLD else "num_samples": 3},
    )


def plot_lm(data, name, tmp_path):
    if name != "y":
        assert "constant_data" not in data
        return
    np.testing.assert_array_equal(data.constant_data["x"], FRAME["x"])
    assert drew(az.plot_lm, idata=data, y="y", x="x", num_samples=3) if OLD else drew(az.plot_lm, data, y="y", x="x")


CALLS = {
    "summary": summary,
    "loo": loo,
    "compare": compare,
    "loo_pit": pit,
    "psens psense": power_scaling,
    "from_netcdf": from_netcdf,
    "plot_trace": plot_trace,
    "plot_ppc plot_ppc_dist": plot_ppc,
    "plot_lm": plot_lm,
}


def test_these_are_all_that_the_docs_name():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "examples").glob("*.py")]
    named = {name for page in pages for name in re.findall(r"\baz\.(\w+)", page.read_text())}
    assert named == set(" ".join(CALLS).split())


@pytest.mark.parametrize("kind", KINDS)
def test_arviz_takes_the_container(kind, tmp_path, subtests):
    for names, call in CALLS.items():
        with subtests.test(names):
            call(exported(kind), KINDS[kind][3], tmp_path)


def test_loo_pit_is_the_cdf_of_a_fit_without_the_row():
    X, y = FRAME[["gappy"]], FRAME["kind"]
    model = pgm.GaussianNB(method="mcmc", random_state=0).fit(X, y)
    seen, found = np.flatnonzero(X["gappy"].notna()), loo_pit(model.to_arviz(X, y), "gappy")
    for place, i in list(enumerate(seen))[::10]:
        draws = pgm.GaussianNB(priors=model.priors_, method="mcmc", random_state=1).fit(X.drop(i), y.drop(i)).draws_
        below = draws["class_prob"] * st.norm(draws["mean"], draws["scale"]).cdf(X["gappy"][i])[..., 0]
        assert found[place] == pytest.approx(below.sum(-1).mean(), abs=4 * 0.5 / np.sqrt(3000))


@pytest.mark.parametrize("kinds", [("logistic", "network"), ("discriminant", "mixture"), ("linear", "Poisson")])
def test_likelihoods_of_different_things_do_not_compare_in_silence(kinds):
    with pytest.warns(pgm.InputWarning, match="different observations.*pgm.compare"):
        az.compare({kind: exported(kind) for kind in kinds})


@pytest.mark.parametrize("kinds", [("linear", "mixture"), ("linear", "custom")])
def test_likelihoods_of_the_same_thing_compare_without_a_warning(kinds):
    assert az.compare({kind: exported(kind) for kind in kinds}).index[0] == "linear"


def test_predictors_follow_the_weights_and_keep_clear_of_other_names():
    X, weight = pd.DataFrame({"row": FRAME["x"], "sigma": FRAME["g"], "kind": FRAME["kind"]}), np.arange(N) % 3
    model = pgm.LinearRegression(fixed={"sigma": 1.0}, **SHORT).fit(X, FRAME["size"], weight)
    constant = model.to_arviz(X, FRAME["size"], sample_weight=weight).constant_data
    assert list(constant.data_vars) == ["row_", "sigma_", "sigma"]
    np.testing.assert_array_equal(constant["row_"], FRAME["x"].repeat(weight))


def test_the_same_counts_in_other_rows_are_other_observations():
    def container(labels):
        return pgm.LogisticRegression(**SHORT).fit(FRAME[["x"]], labels).to_arviz(FRAME[["x"]], labels)

    big = FRAME["big"] == "yes"
    az.compare({"named": container(FRAME["big"]), "recoded": container(~big)})
    with pytest.warns(pgm.InputWarning, match="different observations"):
        az.compare({"one": container(big), "other": container(big.to_numpy()[::-1])})


def test_a_sequence_has_the_predictors_of_its_modelled_steps():
    steps = FRAME[["size", "x"]]
    data = pgm.HiddenMarkovModel(2, predictors=["x"], lags=1, random_state=0).fit(steps).to_arviz(steps)
    np.testing.assert_array_equal(data.constant_data["x"], FRAME["x"][1:])
    np.testing.assert_array_equal(data.observed_data["size"], FRAME["size"][1:])


def test_a_slash_takes_no_other_columns_name():
    X = FRAME[["x", "size"]].set_axis(["a/b", "a|b"], axis=1)
    observed = pgm.GaussianNB().fit(X, FRAME["kind"]).to_arviz(X, FRAME["kind"]).observed_data
    np.testing.assert_array_equal([observed["a|b_"], observed["a|b"]], X.T)
