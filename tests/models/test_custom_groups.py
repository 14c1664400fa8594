"""Multilevel programs that users write: their scales, their indices and their constant entries."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import pgm
from tests.support import data_path

rng = np.random.default_rng(0)
GROUP = np.repeat(np.arange(6), 5)
X = pd.DataFrame({"group": GROUP, "x": rng.normal(size=30)}, index=np.arange(100, 130))
y = np.array([-3, -2, 0, 1, 1, 3])[GROUP] + X["x"].to_numpy() + rng.normal(size=30)


def program_of(function):
    return type("Own", (pgm.Model,), {"program": lambda self, X, y=None: function(X, y)})()


class Sleep(pgm.Model):
    centred: bool = False

    def program(self, X, y=None):
        subject, days = X[:, 0].astype(int), X[:, 1]
        mean = numpyro.sample("mean", dist.Normal(0, 500).expand([2]))
        spreads = [numpyro.sample(name, dist.HalfNormal(50)) for name in ("sd_start", "sd_slope")]
        sigma = numpyro.sample("sigma", dist.HalfNormal(50))
        with numpyro.plate("subject", 18):
            start, slope = (
                numpyro.sample(name, dist.Normal(0, sd)) if self.centred else sd * numpyro.sample(name, dist.Normal())
                for name, sd in zip(("start", "slope"), spreads, strict=True)
            )
        numpyro.sample("y", dist.Normal(mean[0] + start[subject] + (mean[1] + slope[subject]) * days, sigma), obs=y)


@pytest.fixture(scope="module")
def sleep():
    frame = pd.read_csv(data_path("reference/sleepstudy.csv"))
    return np.column_stack([pd.factorize(frame["Subject"])[0], frame["Days"]]), frame["Reaction"]


def test_the_spreads_of_non_centred_effects_are_named_and_a_new_subject_is_refused(sleep):
    with pytest.warns(pgm.ConvergenceWarning, match=r"no estimate of 'sd_start'[^']*'sd_slope', the scale.*'mcmc'"):
        model = pgm.CustomRegressor(Sleep(), random_state=0).fit(*sleep)
    assert not model.converged_
    assert model.predict([[17, 0]])[0] == pytest.approx(265, abs=10)
    for subject in (18, -1):
        with pytest.raises(pgm.InputError, match=f"index {subject} for row 1 .* 0 to 17"):
            model.predict([[0, 0], [subject, 0]])


@pytest.mark.long
def test_a_local_mode_of_centred_effects_that_is_near_the_estimate_raises_no_alarm(sleep):
    start = {"sd_start": 24, "sd_slope": 6, "sigma": 25, "mean": [250, 10], "start": np.linspace(-40, 40, 18)}
    method = pgm.MAP(init=start | {"slope": np.linspace(-10, 10, 18)})
    X, y = np.tile(sleep[0], (5, 1)), np.tile(sleep[1], 5)
    model = pgm.CustomRegressor(Sleep(centred=True), method=method).fit(X, y)
    lines = [np.polyfit(X[X[:, 0] == i, 1], y[X[:, 0] == i], 1) for i in range(18)]
    np.testing.assert_allclose([model.params_["sd_slope"], model.params_["sd_start"]], np.std(lines, 0), rtol=0.1)


def intercepts(spread, centred=False, read=lambda effects, group: effects[group]):
    def program(X, y):
        sd, slope = spread(), numpyro.sample("slope", dist.Normal(0, 10))
        own = numpyro.sample("z", dist.Normal(0, sd if centred else 1).expand([6]))
        mean = read(own if centred else sd * own, X[:, 0].astype(int)) + slope * X[:, 1]
        numpyro.sample("y", dist.Normal(mean, numpyro.sample("sigma", dist.HalfNormal(5))), obs=y)

    return pgm.CustomRegressor(program_of(program), random_state=0)


def test_centred_effects_that_collapse_are_named():
    model = intercepts(lambda: numpyro.sample("tau", dist.HalfNormal(5)), centred=True)
    with pytest.warns(pgm.ConvergenceWarning, match="no estimate of 'tau', .* shrinks to 0"):
        model.fit(X, y - pd.Series(y).groupby(GROUP).transform("mean").to_numpy())


@pytest.mark.long
@pytest.mark.parametrize(
    "spread",
    [
        lambda: jnp.exp(numpyro.sample("tau", dist.Normal(0, 3))),
        lambda: numpyro.sample("tau", dist.Uniform(0, 100)),
        lambda: numpyro.sample("tau", dist.HalfCauchy(25)),
        lambda: numpyro.sample("tau", dist.Exponential(0.01)) ** 0.5,
    ],
    ids=["logarithm", "bounded", "heavy", "variance"],
)
def test_a_scale_is_named_however_it_is_written(spread):
    with pytest.warns(pgm.ConvergenceWarning, match="no estimate of 'tau', the scale"):
        intercepts(spread).fit(X, y)


@pytest.mark.long
def test_a_scale_that_its_prior_settles_and_a_noise_beside_many_coefficients_raise_no_alarm():
    rng = np.random.default_rng(1)
    assert intercepts(lambda: numpyro.sample("tau", dist.LogNormal(0.7, 0.02))).fit(X, y).converged_

    def conjugate(X, y):
        sigma = numpyro.sample("sigma", dist.HalfNormal(5))
        numpyro.sample("y", dist.Normal(X @ numpyro.sample("b", dist.Normal(0, 9 * sigma).expand([20])), sigma), obs=y)

    assert pgm.CustomRegressor(program_of(conjugate), random_state=0).fit(rng.normal(size=(30, 20)), y).converged_


@pytest.mark.parametrize(
    "read", [lambda own, i: own[i], jnp.take, lambda own, i: jnp.stack([own, own])[0 * i, i]], ids=["[]", "take", "2-d"]
)
def test_an_index_beyond_its_array_is_refused_at_fit(read):
    model = intercepts(lambda: 2.0, read=read)
    for shift, message in ((1, "index 6 for row 125 .* 0 to 5"), (-1, "index -1 for row 100")):
        with pytest.raises(pgm.InputError, match=message):
            model.fit(X.assign(group=GROUP + shift), y)


def test_an_index_that_the_program_provides_for_is_taken():
    def read(own, i):
        return jnp.where((i >= 0) & (i < 6), own[i], 0) + 0 * own[-1] + own.at[i].get(mode="fill", fill_value=0)

    model = intercepts(lambda: 2.0, read=lambda own, i: read(own, i) + own[-1]).fit(X, y)
    expected = 2 * model.params_["z"][-1] + model.params_["slope"]
    assert model.predict(pd.DataFrame({"group": [6], "x": [1.0]}))[0] == pytest.approx(expected)


def test_a_classifier_refuses_an_index_beyond_its_plate():
    def program(X, y):
        logits = numpyro.sample("z", dist.Normal().expand([6]))[X[:, 0].astype(int)]
        numpyro.sample("y", dist.Bernoulli(logits=logits), obs=y)

    model = pgm.CustomClassifier(program_of(program), random_state=0).fit(X, y > 0)
    for call in (model.predict_proba, lambda new: model.to_arviz(new, y > 0)):
        with pytest.raises(pgm.InputError, match="index 6 for row 125"):
            call(X.assign(group=GROUP + 1))


@pytest.mark.long
def test_constant_entries_of_a_site_are_no_stuck_chain(tmp_path):
    def program(X, y):
        root = numpyro.sample("root", dist.LKJCholesky(2, 2.0))
        correlation = numpyro.deterministic("correlation", root @ root.T)
        numpyro.deterministic("rare", (correlation[0, 1] < 0.4) * 1.0)
        numpyro.sample("x", dist.MultivariateNormal(jnp.zeros(2), scale_tril=root), obs=X)

    rows = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 30)
    model = pgm.CustomEstimator(program_of(program), method=pgm.MCMC(1500, 300), random_state=0).fit(rows)
    table = model.summary()
    assert model.converged_ and table["ok"].all()
    assert list(table.index) == ["root[1, 0]", "root[1, 1]", "correlation[0, 1]", "correlation[1, 0]", "rare"]
    pgm.report(model, rows, path=tmp_path / "report.html")
    assert "root[0, 1]" not in (tmp_path / "report.html").read_text()
