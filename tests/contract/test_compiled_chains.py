"""Every sampler stays in its compiled loop, and still comes back for Ctrl-C."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pgm
from pgm.inference import Chain
from tests.contract.cases import mixed_table, numeric_table
from tests.contract.cases_core import Line, numeric_response, two_classes
from tests.contract.cases_graphical import EDGES, discrete_table
from tests.support import python_calls

pytestmark = pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")  # the runs are short

LEVELS = numeric_table()[0][["length"]] + 12 * (np.arange(60)[:, None] // 15 % 2)
MIXED, LABELS = mixed_table()
NODES = discrete_table(gaps=False)[0]
SAMPLERS = {
    "mixture": ("gibbs", pgm.GaussianMixture(2), (LEVELS,)),
    "hidden-markov": ("gibbs", pgm.HiddenMarkovModel(2), (LEVELS,)),
    "unlabelled-rows": ("gibbs", pgm.NaiveBayes(), (MIXED, np.where(np.arange(60) % 4, LABELS, None))),
    "network": ("gibbs", pgm.BayesianNetwork(EDGES), (NODES.assign(kind=NODES["kind"][::2]),)),
    "logistic": ("hmc", pgm.LogisticRegression(), two_classes()),
    "custom": ("nuts", pgm.CustomRegressor(Line(2.0)), numeric_response()),
    "field": ("nuts", pgm.MarkovRandomField(EDGES), (NODES,)),
}
every_sampler = pytest.mark.parametrize(("solver", "model", "data"), SAMPLERS.values(), ids=SAMPLERS)


def fit(model, data, num_samples, seed=0):
    return model.set_params(method=pgm.MCMC(num_samples, 60, 2), random_state=seed).fit(*data)


def test_calls_are_counted_in_other_threads_too():
    def run():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(sorted, range(5000), key=lambda i: i).result()

    assert python_calls(run) > 5000


@every_sampler
def test_more_draws_make_no_more_python_calls(solver, model, data, monkeypatch):
    """With no time limit on a call of the loop, the count does not depend on how busy the machine is."""
    monkeypatch.setattr("pgm.inference.solvers.chains._SECONDS_A_CALL", 1e6)
    fit(model, data, 300)
    few, many = (python_calls(lambda n=n: fit(model, data, n)) for n in (300, 3300))
    assert model.diagnostics_["solver"] == solver
    assert {draws.shape[:2] for draws in model.draws_.values()} == {(2, 3300)}
    assert many - few < 300  # a tenth of a call for each further draw of a chain


@every_sampler
def test_ctrl_c_amid_the_draws_leaves_the_earlier_fit(solver, model, data, monkeypatch):
    before = dict(vars(fit(model, data, 20)))
    expected = {site: draws.copy() for site, draws in model.draws_.items()}
    advance = Chain.advance

    def interrupted(chain, first, last, every):
        if chain.iteration > 100:
            raise KeyboardInterrupt
        return advance(chain, first, last, every)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Chain, "advance", interrupted)
        fit(model, data, 10**5, seed=1)
    assert {name for name, value in vars(model).items() if value is not before[name]} == {"method", "random_state"}
    np.testing.assert_equal(model.draws_, expected)
    np.testing.assert_equal(fit(model, data, 20).draws_, expected)
