"""Default priors that ignore origins and units, and statements by a term's name."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.distributions.transforms import biject_to
from scipy import optimize, stats

import pgm
from pgm.core.by_term import ByTerm
from tests.models.test_regression import DATA, SLOPES, covariance_of, fitted


@pytest.mark.parametrize(
    "right",
    ["x * z * arm", "0 + arm + arm:x", "arm / x + I(z^2) + z", "x * flag", "x + (x | g)", "x * z + (x + z | g)"],
)
def test_origins_and_units_change_no_prediction(right):
    data = DATA.assign(flag=1 * (DATA.arm == "a"))[::3]
    moved = data.assign(x=1990 + 7 * data.x, z=data.z / 100 - 3, flag=1 + 4 * data.flag, y=50 * data.y + 1e4)
    here, there = (pgm.Regression(f"y ~ {right}").fit(own).predict(own) for own in (data, moved))
    np.testing.assert_allclose((there - 1e4) / 50, here, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "response", "family", "belief"),
    [
        (pgm.LinearRegression, "y", "gaussian", pgm.Slope("x", 1, 2, per=10)),
        (pgm.LogisticRegression, "event", "bernoulli", pgm.OddsRatio("arm", 2, 3, level="c")),
        (pgm.PoissonRegression, "count", "poisson", pgm.RateRatio("x", 0.9, 1)),
    ],
)
def test_the_plain_regressions_have_the_same_priors_beliefs_and_names(kind, response, family, belief):
    stated = {"beliefs": [belief], "priors": {"arm[b]": dist.Normal(5, 1e-3)}}
    plain = kind(**stated).fit(DATA[["x", "arm"]], DATA[response])
    model = pgm.Regression(f"{response} ~ x + arm", family=family, **stated).fit(DATA)
    np.testing.assert_allclose(model.coef_, plain.coef_.ravel(), atol=1e-6)
    assert model.coef_[1] == pytest.approx(5, abs=0.01)
    assert plain.diagnostics_["solver"] != "lbfgs"
    for twice in (plain, model):
        with pytest.raises(pgm.InputError, match="two statements"):
            twice.set_params(priors={"x": dist.Normal(), "arm[c]": dist.Normal()}).fit(
                DATA[["x", "arm"]], DATA[response]
            )


def test_above_two_classes_a_terms_prior_is_on_the_log_odds_against_the_first():
    model = pgm.LogisticRegression(priors={"z": dist.Normal(np.array([1, -2]), 1e-4)}).fit(
        DATA[["x", "z"]], DATA.rating
    )
    np.testing.assert_allclose(model.coef_[1:, 1] - model.coef_[0, 1], [1, -2], atol=1e-4)
    with pytest.raises(pgm.InputError, match="takes a Normal"):
        model.set_params(priors={"z": dist.Cauchy()}).fit(DATA[["x", "z"]], DATA.rating)


def test_priors_of_other_kinds_and_ranges_give_the_mode_of_their_product(tmp_path):
    priors = {"coef": dist.Normal(0, 0.1), "x": dist.Gamma(30, 30), "z": dist.StudentT(3, 1, 0.1)}
    stated = {"priors": priors | {"intercept": dist.Normal(0, 3)}, "fixed": {"sigma": 1.5}}
    X = np.column_stack([np.ones(120), DATA.x, DATA.z, DATA.arm == "b", DATA.arm == "c"])
    laws = [stats.norm(0, 3), stats.gamma(30, 0, 1 / 30), stats.t(3, 1, 0.1), *[stats.norm(0, 0.1)] * 2]

    def loss(weights):
        return ((DATA.y - X @ weights) ** 2).sum() / 4.5 - sum(map(lambda law, at: law.logpdf(at), laws, weights))

    expected = optimize.minimize(
        loss, [0, 0.5, 0.1, 0, 0], method="Powell", tol=1e-14, bounds=[(-9, 9), (0.01, 9), *[(-9, 9)] * 3]
    ).x
    plain = pgm.LinearRegression(**stated).fit(DATA[["x", "z", "arm"]], DATA.y)
    for model in (plain, pgm.Regression("y ~ x + z + arm", **stated).fit(DATA)):
        model.save(tmp_path / "model.npz")
        again = pgm.load(tmp_path / "model.npz")
        again.set_params(priors=again.priors_).fit(DATA[["x", "z", "arm"]], DATA.y)
        for own in (model, again):
            np.testing.assert_allclose([own.intercept_, *own.coef_], expected, atol=1e-4)


def test_joined_priors_draw_from_each_part_and_map_onto_each_range():
    parts = [dist.HalfNormal(2.0), dist.Uniform(1.0, 4.0), dist.TruncatedNormal(high=-1.0)]
    prior, x = ByTerm(dist.Normal(np.zeros(4)), parts, (0, 1, 3)), np.array([0.3, -1.2, 2.0, 0.7])

    def both(key):
        transform = biject_to(prior.support)
        slopes = jax.jacobian(transform)(x).diagonal()
        return prior.sample(key, (4000,)), transform.inv(transform(x)), slopes, transform.log_abs_det_jacobian(x, None)

    with jax.enable_x64(True):
        draws, back, slopes, logs = jax.tree.map(np.asarray, jax.jit(both)(jax.random.key(0)))
    laws = [stats.halfnorm(0, 2), stats.uniform(1, 3), stats.norm(), stats.truncnorm(-np.inf, -1)]
    assert min(stats.kstest(own, law.cdf).pvalue for own, law in zip(draws.T, laws, strict=True)) > 1e-4
    np.testing.assert_allclose([back, logs], [x, np.log(abs(slopes))], atol=1e-12)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_a_fixed_term_is_an_offset(method):
    model = pgm.Regression("y ~ z * arm + x", fixed={"x": 0.25, "sigma": 1}, method=method).fit(DATA)
    assert dict(zip(model.coef_names_, model.coef_, strict=True))["x"] == 0.25
    offset = pgm.Regression("y ~ z * arm + offset(0.25 * x)", fixed={"sigma": 1}, method=method).fit(DATA)
    # The default priors differ a little, as they are scaled to the response less the offset.
    np.testing.assert_allclose(model.predict(DATA), offset.predict(DATA), atol=1e-7 if method == "mle" else 2e-3)


def test_the_narrower_name_wins():
    fixed = {"coef": 1, "arm": 2, "arm[c]": 3}
    model = pgm.Regression("y ~ x + z + arm", fixed=fixed, priors={"z": dist.Normal(4, 1e-4)}).fit(DATA)
    np.testing.assert_allclose(model.coef_, [1, 4, 2, 3], atol=1e-4)


def test_components_are_stated_at_the_users_origin():
    fixed = {"sd(1 | g)": 2.0, "corr(1,x|g)": -0.5}
    model = pgm.Regression(SLOPES, fixed=fixed, priors={"sd(x|g)": dist.LogNormal(np.log(0.7), 1e-4)}).fit(DATA)
    np.testing.assert_allclose(covariance_of(model), [[4, -0.7], [-0.7, 0.49]], atol=1e-5)
    firm = {"corr(1,x|g)": dist.TruncatedNormal(0.4, 1e-3, low=-1, high=1)}
    assert pgm.Regression(SLOPES, priors=firm).fit(DATA).params_["corr_g"] == pytest.approx(0.4, abs=1e-3)


def test_the_priors_that_were_used_give_the_same_fit():
    model = fitted(method="map")
    np.testing.assert_allclose(pgm.Regression(SLOPES, priors=model.priors_).fit(DATA).summary(), model.summary())


def test_an_auxiliary_formula_has_terms_of_its_own():
    model = pgm.Regression("y ~ arm", auxiliary={"sigma": "~ arm"}, method="mle").fit(DATA)
    logs = np.log(DATA.groupby("arm").y.std(ddof=0).to_numpy())
    np.testing.assert_allclose(model.params_["sigma_intercept"] + [0, *model.params_["sigma_coef"]], logs, atol=1e-6)
    model.set_params(fixed={"sigma:arm[b]": 0.5, "sigma:intercept": -1}).fit(DATA)
    np.testing.assert_allclose(model.params_["sigma_coef"], [0.5, logs[2] + 1], atol=1e-6)


def test_the_prior_of_an_ordinal_model_favours_no_end_and_ignores_the_origin():
    draws = pgm.Regression("rating ~ x", family="ordinal").sample_prior(
        DATA.assign(x=DATA.x + 100), n=2000, random_state=0
    )
    shares = (draws[..., None] == [0, 2]).mean(1)
    assert abs(np.diff(shares).mean()) < 4.5 * np.diff(shares).std() / 2000**0.5
    assert (draws == 1).mean() > 0.15


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"priors": {"xx": dist.Normal()}}, r"'xx'.*'x'.*'sd\(x\|g\)'"),
        ({"priors": {"sd(1|g)": dist.Normal()}}, r"sd\(1\|g\).*positive"),
        ({"priors": {"corr(1,x|g)": dist.Normal()}}, "from -1 to 1"),
        ({"priors": {"x": 3}}, "NumPyro distribution"),
        ({"priors": {"x": dist.Normal()}, "fixed": {"x": 1}}, "both priors and fixed"),
        ({"fixed": {"sd(1|g)": -1}}, "positive"),
        ({"fixed": {"corr(1,x|g)": 1}}, "positive definite"),
        ({"beliefs": [pgm.OddsRatio("x", 1, 2)]}, "takes Slope"),
        ({"beliefs": [pgm.Slope("g", 1, 2)]}, "Unknown term 'g'"),
        ({"beliefs": [pgm.Slope("x", 1, 2, level="a")]}, "holds numbers"),
    ],
)
def test_a_statement_that_does_not_apply_is_refused(arguments, words):
    with pytest.raises(pgm.InputError, match=words):
        pgm.Regression(SLOPES, **arguments).fit(DATA)


def test_odds_of_the_first_class_are_those_of_the_second_inverted():
    rows, belief = DATA.assign(y=np.where(DATA.z > 0, "yes", "no")), pgm.OddsRatio("x", 2.999, 3.001, given="no")
    model = pgm.Regression("y ~ x", family="bernoulli", beliefs=[belief]).fit(rows)
    np.testing.assert_allclose(model.coef_, -np.log(3), 1e-3)


def test_a_factors_name_stands_for_levels_that_hold_brackets():
    rows = DATA.assign(age=np.resize(["(0, 30]", "(30, 60]", "unknown"], len(DATA)))
    assert pgm.Regression("y ~ age", method="mle", fixed={"age": 0}).fit(rows).coef_.tolist() == [0, 0]
