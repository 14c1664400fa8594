"""The tables of linear, logistic and Poisson regression, against statsmodels, R and closed forms."""

import dask.dataframe as dd
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special, stats

import pgm
from tests.support import ROOT

_RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {"x": _RANDOM.normal(size=300), "z": _RANDOM.uniform(1, 4, 300), "f": _RANDOM.choice(list("abc"), 300)}
)
_PREDICTOR = 0.6 * X.x - 0.3 * X.z + (X.f == "b")
Y = {
    "linear": _RANDOM.normal(_PREDICTOR),
    "logistic": _RANDOM.binomial(1, special.expit(_PREDICTOR)),
    "poisson": _RANDOM.poisson(np.exp(_PREDICTOR)),
}
KINDS = {
    "linear": (pgm.LinearRegression, smf.ols),
    "logistic": (pgm.LogisticRegression, smf.logit),
    "poisson": (pgm.PoissonRegression, smf.poisson),
}
TERMS = {"Intercept": "intercept", "x": "x", "z": "z", "f[T.b]": "f[b]", "f[T.c]": "f[c]"}
each_kind = pytest.mark.parametrize("kind", KINDS)


def ours(kind, rows=X, method="mle", **arguments):
    return KINDS[kind][0](method=method, random_state=0, **arguments).fit(rows, Y[kind])


def theirs(kind, formula="y ~ x + z + f"):
    return KINDS[kind][1](formula, X.assign(y=Y[kind])).fit(disp=False)


def assert_like_statsmodels(model, kind, tolerance=1e-4):
    peer, table = theirs(kind), model.coefficients(0.95)
    se = peer.bse * (np.sqrt(peer.df_resid / peer.nobs) if kind == "linear" else 1)  # the observed information
    expected = np.column_stack([own[list(TERMS)] for own in (peer.params, se)])
    assert list(table.index) == list(TERMS.values())
    assert_allclose(table[["estimate", "se"]], expected, tolerance)
    assert_allclose(table[["low", "high"]].T, stats.norm(table.estimate, table.se).interval(0.95))
    assert_allclose(model.log_likelihood_, peer.llf, atol=tolerance)


@each_kind
def test_a_point_fit_has_the_coefficients_of_statsmodels_also_when_saved_or_by_dask(kind, tmp_path):
    (model := ours(kind)).save(tmp_path / "model.npz")
    lazy = dd.from_pandas(X.assign(y=Y[kind]), 3)
    for found in (model, pgm.load(tmp_path / "model.npz"), KINDS[kind][0](method="mle").fit(lazy[list(X)], lazy.y)):
        assert_like_statsmodels(found, kind)


@each_kind
def test_a_stream_keeps_its_likelihood_and_information(kind, tmp_path):
    model, peer = KINDS[kind][0](method="mle"), theirs(kind)
    for start in range(0, 300, 100):
        model.partial_fit(X[start : start + 100], Y[kind][start : start + 100]).save(tmp_path / "model.npz")
        model = pgm.load(tmp_path / "model.npz")
    if kind == "linear":
        assert_like_statsmodels(model, kind)
    assert_allclose(model.log_likelihood_, peer.llf, atol=0.5)
    assert_allclose(model.coefficients().se, peer.bse[list(TERMS)], 0.03)


@pytest.mark.parametrize("kind", ["logistic", "poisson"])
def test_marginal_effects_are_those_of_statsmodels(kind):
    peer = theirs(kind).get_margeff()
    assert_allclose(
        ours(kind).marginal_effects(X, ["x", "z"]).iloc[:, :2].T, [peer.margeff[2:], peer.margeff_se[2:]], 1e-4
    )
    peer = theirs(kind, "y ~ x + z + I(f == 'b')").get_margeff(dummy=True)
    two = X.assign(f=X.f == "b")
    assert_allclose(ours(kind, two).marginal_effects(two).loc["f"][:2], [peer.margeff[0], peer.margeff_se[0]], 1e-4)


def test_a_large_fit_that_reuses_its_hessian_ends_with_a_fresh_one():
    random = np.random.default_rng(0)
    rows = np.column_stack([random.random((20_000, 10)) < 0.003, random.normal(size=(20_000, 70))])
    model = pgm.PoissonRegression(method="mle").fit(rows, random.poisson(np.exp(rows @ random.normal(0, 0.15, 80))))
    scaled = np.column_stack([np.ones(len(rows)), rows]) * np.sqrt(model.predict(rows))[:, None]
    assert_allclose(model.coefficients().se, np.sqrt(np.linalg.inv(scaled.T @ scaled).diagonal()), 0.01)


def test_several_classes_against_statsmodels():
    y = Y["poisson"].clip(max=2)
    model, peer = pgm.LogisticRegression(method="mle").fit(X[["x", "z"]], y), smf.mnlogit("y ~ x + z", X.assign(y=y))
    peer, table = peer.fit(disp=False), model.coefficients()
    assert list(table.index[[0, -1]]) == [(1, "intercept"), (2, "z")]
    assert_allclose(table.iloc[:, :2].T, [peer.params.T.stack(), peer.bse.T.stack()], 1e-4)
    assert_allclose(model.log_likelihood_, peer.llf)
    effects = peer.get_margeff()
    assert_allclose(
        model.marginal_effects(X).iloc[:, :2].T, [effects.margeff.T.ravel(), effects.margeff_se.T.ravel()], 1e-4
    )


def test_ratios_contrasts_and_expected_values_against_statsmodels():
    model, peer = ours("logistic"), theirs("logistic")
    ratios = model.coefficients(exponentiate=True)
    assert_allclose(ratios[["low", "high"]], np.exp(peer.conf_int(0.1).loc[list(TERMS)]), 1e-4)
    test = peer.t_test([0, 2, -2, 1, -0.5])
    found = model.contrast("x + 2*(f[b] - f[c]) - z/2 + 1")
    assert_allclose(found.iloc[0, :2], [test.effect.item() + 1, test.sd.item()], 1e-4)
    table = model.expected(X, {"x": [0, 1], "z": 2}, by="f")
    expected = peer.get_prediction(table.index.to_frame()).summary_frame(alpha=0.1)
    assert table.index.names == ["x", "z", "f"]
    assert_allclose(table, expected, 1e-4)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-8), (2000, 1), (1e9, 1)])
def test_origin_and_units_change_no_effect(origin, unit):
    moved = X.assign(x=X.x * unit + origin)
    for method in ("mle", "map"):
        plain, model = ours("logistic", method=method), ours("logistic", moved, method)
        assert_allclose(model.coefficients().loc["x"] * unit, plain.coefficients().loc["x"], 1e-4)
        assert_allclose(model.marginal_effects(moved, "x") * unit, plain.marginal_effects(X, "x"), 5e-3)


def test_a_date_has_a_slope_for_each_day_and_a_gap_has_none():
    dated = X.assign(x=pd.Timestamp("2024-01-01") + pd.to_timedelta(X.x, "D"), z=X.z.where(X.index % 9 > 0))
    model = ours("linear", dated, missing="indicator")
    effects = model.marginal_effects(dated)
    assert list(effects.index) == ["x[days since 1970-01-01]", "z", "f[b]", "f[c]"]
    assert_allclose(effects, model.coefficients().loc[effects.index], 1e-5)


def test_a_weight_is_a_repeated_row_and_an_exposure_multiplies():
    weight, rows = np.arange(300) % 3, X.assign(years=X.z / 2)
    model = pgm.PoissonRegression(method="mle", exposure="years").fit(rows, Y["poisson"], weight)
    repeated = rows.assign(y=Y["poisson"]).iloc[np.repeat(range(300), weight)]
    peer = smf.poisson("y ~ x + z + f", repeated, exposure=repeated.years).fit(disp=False)
    assert_allclose(model.log_likelihood_, peer.llf)
    assert_allclose(model.expected(rows, sample_weight=weight).estimate, repeated.y.mean())
    assert_allclose(
        model.marginal_effects(rows, by="f", sample_weight=weight), model.marginal_effects(repeated, by="f")
    )


def test_a_posterior_is_summarised_from_its_draws():
    model = ours("linear", method="mcmc")
    slope = model.draws_["coef"][..., 0].ravel()
    expected = [slope.mean(), slope.std(ddof=1), *np.quantile(slope, [0.05, 0.95])]
    for table in (model.coefficients().loc["x"], model.marginal_effects(X[:20]).loc["x"], model.contrast("x").iloc[0]):
        assert_allclose(table, expected)
    assert not hasattr(model, "log_likelihood_")


def test_map_counts_the_prior_and_a_fixed_site_has_no_error():
    numbers, priors = X[["x", "z"]], {"coef": dist.Normal(1, 0.05)}
    model = ours("linear", numbers, "map", priors=priors, fixed={"sigma": 2.0, "intercept": 1.0})
    covariance = np.linalg.inv(numbers.T @ numbers / 4 + np.eye(2) / 0.05**2)
    assert_allclose(model.coefficients().se, [0, *np.sqrt(covariance.diagonal())])
    known = ours("poisson", numbers, fixed={"intercept": 1.0, "coef": [0.5, -0.5]})
    assert_allclose(known.log_likelihood_, stats.poisson.logpmf(Y["poisson"], np.exp(1 + (X.x - X.z) / 2)).sum())
    assert not known.coefficients().se.any()


def test_an_estimate_on_a_bound_has_no_standard_error():
    table = ours("logistic", X[["x", "z"]], "map", priors={"coef": dist.Exponential(1)}).coefficients()
    assert list(table.se.isna()) == [False, False, True]
    assert_allclose(table.se["x"], theirs("logistic", "y ~ x").bse["x"], 0.01)


def test_a_term_that_was_left_out_has_no_estimate():
    with pytest.warns(pgm.InputWarning, match="Collinear"):
        model = ours("logistic", twice := X.assign(again=2 * X.x))
    for row in (model.coefficients().loc["again"], model.marginal_effects(twice).loc["again"]):
        assert row.isna().all()
    assert model.contrast("x + again").isna().all(axis=None)
    assert_allclose(model.coefficients().drop("again"), ours("logistic").coefficients(), 1e-5)


def test_the_first_level_that_has_rows_is_the_reference():
    declared = X.assign(f=pd.Categorical(X.f, ["none", "a", "b", "c"]))
    model = ours("logistic", declared)
    assert_like_statsmodels(model, "logistic")
    assert_allclose(model.marginal_effects(declared), ours("logistic").marginal_effects(X), 1e-5)


def test_an_old_file_gives_what_it_holds_and_refuses_the_rest():
    folder = ROOT / "tests" / "fixtures" / "format-1" / "states"
    model = pgm.load(folder / "logistic-mle.npz")
    assert (model.coefficients().se.dropna() > 0).all()
    with pytest.raises(AttributeError, match="saved without its log likelihood"):
        _ = model.log_likelihood_
    with pytest.raises(pgm.InputError, match="saved without its standard errors"):
        pgm.load(folder / "logistic-laplace.npz").coefficients()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.contrast("x + w"), "Unknown term 'w'. The valid ones are 'intercept', 'x'"),
        (lambda model: model.contrast("f[d]"), "The terms are 'intercept', 'x'"),
        (lambda model: model.contrast("x * z"), "no linear combination"),
        (lambda model: model.contrast("__import__('os').getcwd()"), "no linear combination"),
        (lambda model: model.marginal_effects(X, "w"), "Unknown column 'w'"),
        (lambda model: model.marginal_effects(X[["x", "f"]]), "lacks the training column 'z'"),
        (lambda model: model.expected(X, {"f": ["a", "d"]}), "Unknown level of f 'd'"),
        (lambda model: model.expected(X, {"x": []}), "a list of values"),
        (lambda model: model.expected(X, {"f": "a"}, by="f"), "in both at and by"),
        (lambda model: model.coefficients(90), "prob must be"),
    ],
)
def test_a_wrong_request_is_refused(call, message):
    with pytest.raises(pgm.InputError, match=message):
        call(ours("linear"))


def test_the_plot_draws_the_table_and_leaves_names_as_text():
    rows = X.assign(f=X.f.map({"a": "_a", "b": r"$\b$", "c": "c"}))
    model, (left, right) = ours("logistic", rows), (figure := Figure()).subplots(1, 2)
    model.plot_effects(rows, ["x", "f"], ax=left)
    model.plot_effects(rows, by="f", ax=right)
    figure.draw_without_rendering()
    assert [text.get_text() for text in left.get_legend().get_texts()] == [r"$\b$", "_a", "c"]
    assert_allclose(
        left.lines[2].get_ydata(), model.expected(rows, {"x": left.lines[2].get_xdata(), "f": "c"}).estimate
    )
    assert_allclose(right.lines[0].get_ydata(), pd.Series(Y["logistic"]).groupby(rows.f).mean(), 1e-6)
