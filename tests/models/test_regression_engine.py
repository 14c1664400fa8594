"""The engine behind the regressions: its fast paths against the programs, and families that it has never met."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
import statsmodels.api as sm
from numpyro.infer.util import log_density

import pgm
from pgm.inference import RESPONSES, Response
from pgm.inference.regression import posterior
from pgm.inference.regression.responses.base import log_rate
from pgm.models.discriminative.regression import BaseRegression, RegressionModel
from pgm.models.discriminative.regressor import Regressor
from tests.support import assert_same_posterior, counting_compilations, log_joint, python_calls

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2)) * [1, 5] + [0, 20]
MEAN = np.exp(X @ [0.4, 0.05])
COUNTS = RNG.negative_binomial(3, 3 / (3 + MEAN))
CASES = {
    "binary": (pgm.LogisticRegression, COUNTS > 2, {}),
    "softmax": (pgm.LogisticRegression, COUNTS.clip(1, 3), {}),
    "counts": (pgm.PoissonRegression, COUNTS, {"exposure": 1 + np.arange(200) % 3}),
    "linear": (pgm.LinearRegression, COUNTS, {}),
}


class NegativeBinomial(Response):
    domain = "count"

    def distribution(self, predictor, auxiliary):
        return dist.NegativeBinomial2(jax.numpy.exp(predictor), auxiliary["shape"])

    def predictor_scale(self, response, centered):
        return log_rate(response), 1.0

    def auxiliary_priors(self, unit):
        return {"shape": dist.Gamma(np.array(2.0), np.array(0.2))}


class Overdispersed(Regressor, BaseRegression):
    _family = "negative_binomial"


@pytest.fixture
def new_family(monkeypatch):
    monkeypatch.setitem(RESPONSES, "negative_binomial", NegativeBinomial())


@pytest.mark.usefixtures("new_family")
def test_a_new_family_gets_the_estimate_of_statsmodels_and_predicts():
    model, peer = Overdispersed(method="mle").fit(X, COUNTS), sm.NegativeBinomial(COUNTS, sm.add_constant(X))
    expected = peer.fit(disp=0, method="newton", tol=1e-12)
    np.testing.assert_allclose([model.intercept_, *model.coef_, 1 / model.params_["shape"]], expected.params, rtol=1e-5)
    np.testing.assert_allclose(model.predict(X), mean := expected.predict(), rtol=1e-5)
    variance = mean[0] + mean[0] ** 2 * expected.params[-1]
    squares = (model.sample_y(X[:1], 20_000, random_state=0) - mean[0]) ** 2
    assert squares.mean() == pytest.approx(variance, abs=4.5 * squares.std() / 20_000**0.5)


@pytest.mark.long
@pytest.mark.usefixtures("new_family")
@pytest.mark.parametrize("method", ["map", "mcmc", "svi"])
def test_a_new_family_has_every_method(method):
    peer = sm.NegativeBinomial(COUNTS, sm.add_constant(X)).fit(disp=0)
    model = Overdispersed(method=method, random_state=0).fit(X, COUNTS)
    found = np.array([model.intercept_, *model.coef_, 1 / model.params_["shape"]])
    assert model.converged_
    np.testing.assert_array_less(abs(found - peer.params), peer.bse)


@pytest.mark.usefixtures("new_family")
def test_with_its_auxiliary_site_known_a_new_family_takes_newtons_steps_by_autodiff():
    model = Overdispersed(method="mle", fixed={"shape": 2}).fit(X, COUNTS)
    peer = sm.GLM(COUNTS, sm.add_constant(X), sm.families.NegativeBinomial(alpha=0.5)).fit(tol=1e-13)
    assert model.diagnostics_["solver"] == "newton"
    np.testing.assert_allclose([model.intercept_, *model.coef_], peer.params, rtol=1e-6)
    with pytest.raises(pgm.InputError, match="auxiliary sites"):
        Overdispersed().partial_fit(X, COUNTS)


@pytest.mark.long
@pytest.mark.arviz
@pytest.mark.usefixtures("new_family")
def test_hmc_by_autodiff_matches_nuts():
    hmc, nuts = (
        Overdispersed(method=pgm.MCMC(solver=solver), fixed={"shape": 2}, random_state=0).fit(X[:30], COUNTS[:30])
        for solver in ("auto", "generic")
    )
    assert hmc.diagnostics_["solver"] == "hmc"
    assert_same_posterior(hmc.draws_["coef"], nuts.draws_["coef"])


@pytest.mark.parametrize("case", CASES)
def test_each_written_program_is_that_of_its_family(case, monkeypatch):
    kind, y, beside = CASES[case]
    model = kind().fit(X, y, **beside)
    program, values = model.program(X, y, **beside), {site: 0.9 * value for site, value in model.params_.items()}
    written = log_joint(program, values)
    monkeypatch.setattr(kind._definition, "program", RegressionModel.program)
    assert log_joint(program, values) == pytest.approx(written, rel=1e-12)


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
@pytest.mark.parametrize("case", ["binary", "softmax", "counts"])
def test_the_energy_of_hmc_is_the_programs_density(case, monkeypatch):
    """Its draws are swapped for arbitrary points, at which the two must differ by a constant."""
    (kind, y, beside), seen = CASES[case], {}

    def probe(target, basis, settings, rng):
        shifts = rng.normal(0, 2, (5, len(basis))) @ basis
        seen["potential"], seen["gradient"] = np.asarray(target.potential(shifts)), np.asarray(target.gradient(shifts))
        seen["exact"] = np.asarray(jax.grad(lambda at: target.potential(at).sum())(shifts))
        return shifts[None], {"diverging": np.zeros((1, 5), bool), "acceptance_rate": np.ones((1, 5))}

    monkeypatch.setattr(posterior, "run_hmc", probe)
    model = kind(method=pgm.MCMC(5, 0, 1), priors={"coef": dist.Normal(0.1, 0.3)}, random_state=0).fit(X, y, **beside)
    program, draws = model.program(X, y, **beside), model.draws_
    with jax.enable_x64(True):
        joint = [log_density(program, (), {}, {site: own[0, i] for site, own in draws.items()})[0] for i in range(5)]
    assert np.ptp(seen["potential"]) > 1
    assert np.ptp(seen["potential"] + np.array(joint)) < 1e-9
    np.testing.assert_allclose(seen["gradient"], seen["exact"], atol=1e-3)


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
@pytest.mark.parametrize("n_rows", [40, 2500])
def test_the_sampler_stays_in_its_compiled_loop_and_a_repeat_compiles_nothing(n_rows):
    rows, y = np.resize(X, (n_rows, 2)), np.resize(COUNTS > 2, n_rows)

    def fit(n_draws, n_rows=n_rows, scale=1):
        priors = {"coef": dist.Normal(0, scale)}
        pgm.LogisticRegression(method=pgm.MCMC(n_draws), priors=priors, random_state=0).fit(rows[:n_rows], y[:n_rows])

    fit(300)
    with counting_compilations() as seen:
        few, many = (python_calls(lambda n=n: fit(n, n_rows - 3, 2)) for n in (300, 3300))
    assert seen == []
    assert many - few < 3000 / 2


def test_a_start_where_the_likelihood_overflows_is_not_called_converged():
    with pytest.warns(pgm.ConvergenceWarning, match="without init"):
        assert not pgm.PoissonRegression(method=pgm.MAP(init={"coef": 100})).fit(X, COUNTS).converged_
