"""Without the undocumented names of JAX, XLA and NumPyro, pgm imports and gives the same answers."""

import json
import warnings

import jax
import numpy as np
import pytest

import pgm
from pgm.inference import site_graph
from tests.contract.cases import numeric_table
from tests.contract.cases_core import Line, numeric_response, two_classes
from tests.support import run_python

# A process of its own, since this one has kernels that were traced with the names.
WITHOUT_THE_NAMES = """
import json, sys
import numpyro.infer.util
vars(numpyro.infer.util).pop("ParamInfo", None)
sys.modules["jax.experimental.xla_metadata"] = sys.modules["numpyro.ops.provenance"] = None

from pgm import *
from pgm.inference import undocumented
undocumented._QUICK_OPTIONS = {"xla_no_such_option": False}
find, found = undocumented._find, {}
undocumented._find = lambda module, name: found.setdefault(name, find(module, name))

from tests.inference.test_undocumented import ANSWERS
answers = {name: answer() for name, answer in ANSWERS.items()}
assert undocumented._known.cache_info().currsize and undocumented._known(**undocumented._QUICK_OPTIONS) is None
print(json.dumps(answers | {"found": found}))
"""


def tree():
    X, y = numeric_table()
    return pgm.DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, y == "cat").predict(X + 0.1).tolist()


def support_vectors():
    X, y = two_classes()
    return pgm.SupportVectorClassifier().fit(X, y).decision_function(X).tolist()


def hidden_markov():
    counts = numeric_table()[0][["visits"]]
    model = pgm.HiddenMarkovModel(2, emission="poisson", method=pgm.MAP(max_iter=5, n_init=1), random_state=0)
    return quietly(model, counts).predict_proba(counts).tolist()


def nuts():
    """Few transitions, because each magnifies the rounding of the one before."""
    model = pgm.CustomRegressor(Line(2.0), method=pgm.MCMC(10, 5, 2), random_state=0)
    draws = quietly(model, *numeric_response()).draws_["coef"]
    assert np.ptp(draws, axis=1).all()
    return draws.tolist()


def parents():
    model = pgm.LinearRegression().fit(*numeric_response())
    with jax.enable_x64(True):
        program = model._fitted.model
        sites = site_graph(program, program.padded(model._read(*numeric_response())), model.params_)
    return {name: site.parents for name, site in sites.items()}


def quietly(model, *data):
    with warnings.catch_warnings(action="ignore", category=pgm.ConvergenceWarning):
        return model.fit(*data)


NUMBERS = [tree, support_vectors, hidden_markov, nuts]
ANSWERS = {answer.__name__: answer for answer in [*NUMBERS, parents]}


@pytest.fixture(scope="module")
def plain():
    return json.loads(run_python("-c", WITHOUT_THE_NAMES))


def test_each_name_was_looked_for_and_missed(plain):
    assert plain["found"] == dict.fromkeys(["set_xla_metadata", "ParamInfo", "eval_provenance"])


@pytest.mark.parametrize("answer", NUMBERS)
def test_the_plain_route_gives_the_same_numbers(answer, plain):
    np.testing.assert_allclose(plain[answer.__name__], answer(), rtol=1e-7, atol=1e-10)


def test_both_routes_find_the_graph_of_a_regression(plain):
    """The default prior of the intercept is about the response at the features' means, and so involves ``coef``."""
    expected = {"X": [], "coef": [], "intercept": ["coef"], "sigma": [], "y": ["X", "coef", "intercept", "sigma"]}
    assert plain["parents"] == parents() == expected
