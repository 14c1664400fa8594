"""Any NumPyro distribution as a column's family or an emission, against SciPy's fits and the program itself."""

import pickle

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from sklearn.base import clone

import pgm

WIND = pgm.Family(dist.VonMises, loc=dist.Uniform(-np.pi, np.pi), concentration=dist.Gamma(2, 0.1))
WIDE, SPREAD = dist.Normal(0, 100), dist.HalfNormal(100)

rng = np.random.default_rng(0)
y = np.repeat(["calm", "storm"], 60)
ANGLES = rng.vonmises(np.repeat([-1.0, 2.8], 60), 4)
X = pd.DataFrame({"direction": ANGLES, "speed": rng.normal(np.repeat([3.0, 5], 60))})
STATES = np.repeat([0, 1] * 4, 25)
SERIES = rng.vonmises(np.array([-1.0, 2.0])[STATES], 5)

# A family, its data, and its parameters by SciPy's fit.
FITS = {
    "von Mises": (
        WIND,
        scipy.stats.vonmises(4, 2.8),
        lambda x: dict(zip(("concentration", "loc"), scipy.stats.vonmises.fit(x, fscale=1), strict=False)),
    ),
    "Student": (
        pgm.Family(dist.StudentT, df=4, loc=WIDE, scale=SPREAD),
        scipy.stats.t(4, 3e6, 2e4),
        lambda x: dict(zip(("loc", "scale"), 1e4 * np.array(scipy.stats.t.fit(x / 1e4, f0=4)[1:]), strict=True)),
    ),
    "Laplace": (
        pgm.Family(dist.Laplace, loc=WIDE, scale=SPREAD),
        scipy.stats.laplace(2e-3, 1e-3),
        lambda x: dict(zip(("loc", "scale"), scipy.stats.laplace.fit(x), strict=True)),
    ),
    "beta": (
        pgm.Family(dist.Beta, concentration1=SPREAD, concentration0=SPREAD),
        scipy.stats.beta(0.7, 3),
        lambda x: dict(
            zip(("concentration1", "concentration0"), scipy.stats.beta.fit(x, floc=0, fscale=1), strict=False)
        ),
    ),
    "binomial": (
        pgm.Family(dist.BinomialProbs, name="hits", total_count=10, probs=dist.Beta(1, 1)),
        scipy.stats.binom(10, 0.3),
        lambda x: {"probs": x.mean() / 10},
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("name", FITS)
def test_the_estimates_of_each_class_are_those_of_scipy(name):
    family, source, reference = FITS[name]
    x, labels = source.rvs(102, random_state=0), np.arange(102) % 2
    x = (x + np.pi) % (2 * np.pi) - np.pi if family is WIND else x
    model = pgm.NaiveBayes(families=family, method="mle").fit(x[:, None], labels)
    for k in (0, 1):
        for argument, value in reference(x[labels == k]).items():
            assert model.params_[f"{family.name}_{argument}"][k, 0] == pytest.approx(value, rel=2e-4)


@pytest.mark.long
@pytest.mark.parametrize("method", ["mle", "map"])
def test_a_direction_beside_the_cut_is_found_on_its_side(method):
    x = np.random.default_rng(1).vonmises(np.pi, 4, (120, 6))
    model = pgm.NaiveBayes(families=WIND, method=method, random_state=0).fit(x, y)
    expected = np.angle(np.exp(1j * x).reshape(2, 60, 6).sum(1))
    np.testing.assert_allclose(model.params_["vonmises_loc"], expected, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_an_estimate_is_found_in_any_unit(unit):
    x = unit * scipy.stats.laplace(np.repeat([5, 100], 51)).rvs(random_state=0)
    model = pgm.NaiveBayes(families=FITS["Laplace"][0], method="mle").fit(x[:, None], np.repeat([0, 1], 51))
    found = np.hstack([model.params_["laplace_loc"], model.params_["laplace_scale"]])
    np.testing.assert_allclose(found, [scipy.stats.laplace.fit(own) for own in x.reshape(2, 51)], rtol=2e-4)


@pytest.mark.long
def test_gaps_weights_and_missing_labels_give_the_optimum_of_the_program():
    rng = np.random.default_rng(1)
    rows, labels = X.mask(rng.random(X.shape) < 0.15), np.where(np.arange(120) % 3, y, None)
    weight = np.arange(120) % 2 + 1
    model = pgm.NaiveBayes(families={"direction": WIND}, random_state=0).fit(rows, labels, weight)
    generic = clone(model).set_params(method=pgm.MAP(solver="generic"))
    generic.fit(rows.loc[rows.index.repeat(weight)], labels.repeat(weight))
    assert model.diagnostics_["solver"] == "em"
    assert (np.diff(model.diagnostics_["trace"]) > -1e-9).all()
    assert model.diagnostics_["trace"][-1] == pytest.approx(generic.diagnostics_["trace"][-1], abs=1e-7)
    for site, value in generic.params_.items():
        np.testing.assert_allclose(model.params_[site], value, rtol=1e-4)


@pytest.fixture(scope="module")
def posterior():
    rows = X.assign(direction=(ANGLES - 1 + np.pi) % (2 * np.pi) - np.pi)
    return pgm.NaiveBayes(families={"direction": WIND}, method=pgm.MCMC(600, 300, 2), random_state=0).fit(rows, y), rows


@pytest.mark.long
def test_the_posterior_is_that_of_quadrature(posterior):
    model, rows = posterior
    x, loc, kappa = (
        rows["direction"][:60].to_numpy(),
        *np.meshgrid(np.linspace(-2.6, -1.4, 200), np.linspace(1, 12, 200)),
    )
    log_density = scipy.stats.vonmises.logpdf(x[:, None, None], kappa, loc).sum(0) + scipy.stats.gamma(
        2, scale=10
    ).logpdf(kappa)
    weight = np.exp(log_density - log_density.max())
    for site, grid in (("vonmises_loc", loc), ("vonmises_concentration", kappa)):
        draws = model.draws_[site][..., 0, 0]
        error = draws.std() / model.diagnostics_["ess_bulk"] ** 0.5
        assert draws.mean() == pytest.approx(np.average(grid, weights=weight), abs=4 * error)


def test_a_posterior_that_the_cut_divides_is_not_given_in_silence(posterior):
    model, rows = posterior
    turned = rows.assign(direction=(rows["direction"] - model.params_["vonmises_loc"][0, 0]) % (2 * np.pi) - np.pi)
    with pytest.warns(pgm.ConvergenceWarning, match="'vonmises_loc' reach an end of its range"):
        clone(model).fit(turned, y)


@pytest.mark.arviz
def test_a_posterior_is_exported_and_saved(posterior, tmp_path):
    model, rows = posterior
    data = model.to_arviz(rows, y, num_draws=50)
    assert data.posterior["vonmises_loc"].dims[2:] == ("class", "vonmises_feature")
    assert np.abs(data.posterior_predictive["direction"]).max() <= np.pi
    model.save(tmp_path / "model.npz")
    for again in (pgm.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(again.predict_proba(rows), model.predict_proba(rows))
        with pytest.raises(pgm.InputError, match="has no density"):
            again.predict(rows.assign(direction=4.0))


def test_new_rows_follow_the_fitted_distribution():
    model = pgm.NaiveBayes(families={"direction": WIND}).fit(X, y)
    fitted = scipy.stats.vonmises(*(model.params_[f"vonmises_{name}"][1, 0] for name in ("concentration", "loc")))
    drawn = model.sample(5000, given="storm", random_state=0)[0]["direction"]
    assert scipy.stats.kstest((drawn - 2.8 + np.pi) % (2 * np.pi) - np.pi + 2.8, fitted.cdf).pvalue > 1e-3
    np.testing.assert_allclose(
        model.profile("storm").loc["direction"], [fitted.mean(), *fitted.interval(0.9)], atol=0.02
    )
    expected = (
        np.log(0.5)
        + fitted.logpdf(3.0)
        - np.log(model.predict_proba(new := X[:1].assign(direction=3.0, speed=np.nan))[0, 1])
    )
    assert model.score_samples(new)[0] == pytest.approx(expected)


def test_an_angle_between_two_classes_is_imputed_across_the_cut_and_not_through_zero():
    rng = np.random.default_rng(1)
    angles = np.append(rng.vonmises(2.9, 200, 60), rng.vonmises(-2.9, 200, 60))
    model = pgm.NaiveBayes(families=WIND).fit(angles[:, None], y)
    assert abs(model.impute([[np.nan]])[0, 0]) == pytest.approx(np.pi, abs=0.05)


def test_a_distribution_without_a_mean_is_imputed_by_its_median():
    x = scipy.stats.cauchy(np.repeat([0, 50], 60)).rvs(random_state=0)
    model = pgm.NaiveBayes(families=pgm.Family(dist.Cauchy, loc=WIDE, scale=SPREAD)).fit(x[:, None], y)
    assert model.impute([[np.nan]], ["storm"])[0, 0] == pytest.approx(model.params_["cauchy_loc"][1, 0], abs=0.03)


def test_an_emission_has_the_likelihood_of_the_forward_recursion_at_its_maximum():
    series = np.where(np.arange(200) % 9 == 4, np.nan, SERIES)
    model = pgm.HiddenMarkovModel(2, emission=WIND, method="mle", random_state=0).fit(series)

    def log_likelihood(parameters):
        message, total = model.startprob_, 0
        densities = np.nan_to_num(scipy.stats.vonmises.pdf(series[:, None], *parameters.reshape(2, 2)), nan=1)
        for density in densities:
            total += np.log(message @ density)
            message = message * density / (message @ density) @ model.transmat_
        return total

    found = np.concatenate([model.params_[f"vonmises_{name}"][:, 0] for name in ("concentration", "loc")])
    assert model.score(series) == pytest.approx(log_likelihood(found), rel=1e-9)
    assert np.abs(scipy.optimize.approx_fprime(found, log_likelihood, 1e-7)).max() < 2e-3
    assert (model.predict(series) == STATES).mean() > 0.97
    assert model.forecast(series, 1)["mean"].item() == pytest.approx(found[3], abs=0.1)


@pytest.mark.long
@pytest.mark.parametrize("method", ["mcmc", "svi"])
@pytest.mark.parametrize("kind", ["hmm", "mixture"])
def test_hidden_groups_of_angles_are_recovered_by_the_samplers(kind, method):
    model = pgm.HiddenMarkovModel(2, emission=WIND) if kind == "hmm" else pgm.Mixture(2, families=WIND)
    draws = model.set_params(method=method, random_state=0).fit(SERIES[:, None]).draws_["vonmises_loc"][..., 0]
    assert (np.abs(draws.mean((0, 1)) - [-1, 2]) < 4 * draws.std((0, 1))).all()
    assert (draws.std((0, 1)) < 0.1).all()


def test_a_prior_that_ties_the_classes_together_takes_the_generic_solver():
    family = pgm.Family(dist.Normal, loc=WIDE, scale=1.0)
    both = dist.MultivariateNormal(np.zeros(2), 100**2 * np.eye(2))
    model = pgm.NaiveBayes(families=family, priors={"normal_loc": both}).fit(X, y)
    assert model.diagnostics_["solver"] == "lbfgs"
    np.testing.assert_allclose(model.params_["normal_loc"], X.groupby(y).sum() / (60 + 100**-2), rtol=1e-6)


@pytest.mark.long
def test_no_estimate_is_given_in_silence_where_the_likelihood_has_no_maximum():
    student = pgm.Family(dist.StudentT, df=dist.Gamma(2, 0.1), loc=WIDE, scale=SPREAD)
    for seed in (2, 13, 26):  # light tails, whose limit is the normal
        rows = np.random.default_rng(seed).random((120, 1))
        with pytest.warns(pgm.ConvergenceWarning, match="'studentt_df' tends to an end of its range"):
            model = pgm.NaiveBayes(families=student, method="mle").fit(rows, y)
        expected = pgm.GaussianNB(method="mle").fit(rows, y).score_samples(rows)
        np.testing.assert_allclose(model.score_samples(rows), expected, atol=2e-5)
    with pytest.raises(pgm.InputError, match="no variance in class 'storm'"):
        pgm.NaiveBayes(families=FITS["Laplace"][0], method="mle").fit(np.append(ANGLES[:60], [1.0] * 60)[:, None], y)


@pytest.mark.long
@pytest.mark.parametrize("cell", [7.0, np.nan])
def test_a_mode_at_a_scale_of_zero_is_not_given_in_silence(cell):
    rows = np.append(ANGLES[:60], [cell] * 60)[:, None]
    with pytest.warns(pgm.ConvergenceWarning, match="no mode inside the range of 'laplace_scale'"):
        pgm.NaiveBayes(families=FITS["Laplace"][0]).fit(rows, y)


def test_the_end_of_a_range_is_taken_where_it_has_a_density():
    waits = np.arange(120)[:, None] % 4.0
    model = pgm.NaiveBayes(families=pgm.Family(dist.Exponential, rate=SPREAD), method="mle").fit(waits, y)
    np.testing.assert_allclose(model.params_["exponential_rate"], 1 / 1.5, rtol=1e-6)


@pytest.mark.parametrize(("name", "value"), [("von Mises", 3.5), ("beta", 0.0), ("binomial", 11.0), ("binomial", 1.5)])
def test_a_value_outside_the_range_is_refused_with_its_row_and_column(name, value):
    rows = pd.DataFrame({"x": [0.5 + 0.5 * (name == "binomial")] * 3 + [value]}, index=list("abcd"))
    with pytest.raises(pgm.InputError, match=r"Column 'x' holds .* in row 'd'") as caught:
        pgm.NaiveBayes(families=FITS[name][0]).fit(rows, [0, 0, 1, 1])
    assert (caught.value.column, caught.value.row) == ("x", "d")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pgm.Family(dist.Normal(0, 1)), "distribution class"),
        (lambda: pgm.Family(dist.Normal, loc=0, scale=1), "Give some argument of Normal a prior"),
        (lambda: pgm.Family(dist.Normal, loc="0", scale=SPREAD), "loc must be a NumPyro distribution or a finite"),
        (lambda: pgm.Family(dist.Normal, loc=WIDE, scale=WIDE), "scale of Normal takes positive numbers"),
        (lambda: pgm.Family(dist.Normal, loc=WIDE, scale=-1), "scale of Normal takes positive numbers"),
        (lambda: pgm.Family(dist.Normal, mean=WIDE), "Normal cannot be made .*'mean'"),
        (lambda: pgm.Family(dist.Normal, loc=WIDE, scale=[1, 2]), "must be for one column"),
        (lambda: pgm.Family(dist.Categorical, probs=dist.Dirichlet(np.ones(3))), "the family 'categorical'"),
        (lambda: pgm.Family(dist.Uniform, low=-9, high=SPREAD), "range of Uniform depends on"),
        (lambda: pgm.Family(dist.Dirichlet, concentration=SPREAD.expand([2]).to_event(1)), "vectors"),
        (lambda: {"direction": WIND, "speed": pgm.Family(dist.Normal, name="vonmises", loc=WIDE)}, "name= of its own"),
        (lambda: {"direction": pgm.Family(dist.Normal, name="gaussian", loc=WIDE)}, "name= of its own"),
    ],
)
def test_a_family_that_cannot_work_is_refused_with_the_reason(make, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.NaiveBayes(families=make()).fit(X, y)


def test_what_needs_sufficient_statistics_is_refused_with_the_reason():
    dask = pytest.importorskip("dask.dataframe")
    model = pgm.NaiveBayes(families={"direction": WIND})
    for call in (
        lambda: clone(model).partial_fit(X, y),
        lambda: model.fit(X, y).merge(model),
        lambda: model.fit(dask.from_pandas(X, 2), y),
        lambda: pgm.Mixture(2, families={"direction": WIND}).partial_fit(X),
    ):
        with pytest.raises(pgm.InputError, match="'vonmises', which has no sufficient statistics"):
            call()
    with pytest.raises(pgm.InputError, match="state its priors in the Family"):
        model.set_params(beliefs=[pgm.Between("direction", 0, 1)]).fit(X, y)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_a_column_without_any_value_says_nothing_about_the_class(method):
    family = pgm.Family(dist.Laplace, loc=dist.Normal(0, 10), scale=dist.HalfNormal(10))
    rows = pd.DataFrame({"x": [-1, 0, 1, 1, 2, 3], "empty": np.nan})
    labels, query = [0, 0, 0, 1, 1, 1], pd.DataFrame({"x": [0.5], "empty": [4.0]})
    with pytest.warns(pgm.InputWarning, match="'empty' is constant or empty"):
        model = pgm.NaiveBayes(families={"empty": family}, method=method).fit(rows, labels)
    expected = pgm.NaiveBayes(method=method).fit(rows[["x"]], labels).predict_proba(query)
    np.testing.assert_allclose(model.predict_proba(query), expected, atol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("seed", [6, 8])
def test_the_generic_solver_is_not_silent_where_the_likelihood_has_no_maximum(seed):
    student = pgm.Family(dist.StudentT, df=dist.Gamma(2, 0.1), loc=WIDE, scale=SPREAD)
    model = pgm.NaiveBayes(families=student, method=pgm.MLE(solver="generic"), random_state=0)
    with pytest.warns(pgm.ConvergenceWarning):
        model.fit(np.random.default_rng(seed).random((120, 1)), y)


@pytest.mark.parametrize("seed", [3, 4, 15])
def test_a_student_of_light_tails_has_the_normal_density_and_a_warning(seed):
    rows, labels = np.random.default_rng(seed).random((120, 1)), np.arange(120) % 2
    with pytest.warns(pgm.ConvergenceWarning, match="tends to an end of its range"):
        model = pgm.NaiveBayes(families="student_t", method="mle").fit(rows, labels)
    expected = pgm.GaussianNB(method="mle").fit(rows, labels).score_samples(rows)
    np.testing.assert_allclose(model.score_samples(rows), expected, atol=2e-5)
