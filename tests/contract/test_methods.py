"""Every program under every method gives the same kinds of result, and about the same answer."""

import functools
import warnings

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from sklearn.base import is_regressor

import pgm
from pgm.models import ProgramEstimator
from tests.contract.cases import mixed_table, numeric_table
from tests.contract.cases_core import Line, Probit, numeric_response, two_classes
from tests.contract.cases_graphical import EDGES, discrete_table

N_ROWS = 240
METHODS = {
    "mle": pgm.MLE(),
    "map": pgm.MAP(),
    "mcmc": pgm.MCMC(num_samples=50, num_warmup=150, num_chains=2),
    "svi": pgm.SVI(num_steps=500, num_samples=100),
}


def two_levels(n_rows):
    X = numeric_table(n_rows)[0][["length"]]
    return X + 12 * (np.arange(n_rows)[:, None] // 15 % 2), None


def counts(n_rows):
    X = numeric_table(n_rows)[0]
    return X[["length", "mass"]], X["visits"]


def complete_nodes(n_rows):
    return discrete_table(n_rows, gaps=False)


ZOO = {
    pgm.GaussianNB: ((), numeric_table),
    pgm.NaiveBayes: ((), mixed_table),
    pgm.GaussianDiscriminant: ((), numeric_table),
    pgm.GaussianMixture: ((2,), two_levels),
    pgm.Mixture: ((2,), two_levels),
    pgm.HiddenMarkovModel: ((2,), two_levels),
    pgm.BayesianNetwork: ((EDGES,), complete_nodes),
    pgm.MarkovRandomField: ((EDGES,), complete_nodes),
    pgm.LogisticRegression: ((), two_classes),
    pgm.LinearRegression: ((), numeric_response),
    pgm.PoissonRegression: ((), counts),
    pgm.Regression: (("~ mass + (1 | visits)",), numeric_response),
    pgm.MLPClassifier: ((2,), two_classes),
    pgm.CustomEstimator: ((Line(2.0),), numeric_response),
    pgm.CustomRegressor: ((Line(2.0),), numeric_response),
    pgm.CustomClassifier: ((Probit(),), two_classes),
}

INDEPENDENT_DRAWS = {
    pgm.GaussianNB,
    pgm.NaiveBayes,
    pgm.GaussianDiscriminant,
    pgm.BayesianNetwork,
    pgm.LinearRegression,
}


@functools.cache
def fitted(kind, method):
    arguments, data = ZOO[kind]
    X, y = data(N_ROWS)
    weak = {"coef": dist.Normal(0, 10)} if kind is pgm.CustomClassifier and method != "mle" else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", pgm.ConvergenceWarning)
        model = kind(*arguments, method=METHODS[method], priors=weak, random_state=0).fit(X, y)
    return model, X, any(own.category is pgm.ConvergenceWarning for own in caught)


def asked(model):
    return {"target": "kind"} if hasattr(model, "query") else {}


def answer(model, X):
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X, **asked(model)))
    return model.predict(X) if is_regressor(model) else model.params_["coef"]


def test_the_zoo_has_every_public_program():
    public = (getattr(pgm, name) for name in pgm.__all__)
    assert {kind for kind in public if isinstance(kind, type) and issubclass(kind, ProgramEstimator)} == set(ZOO)


@pytest.mark.parametrize(
    "kind", [kind for kind in ZOO if "Custom" not in kind.__name__], ids=lambda kind: kind.__name__
)
def test_the_program_that_runs_stands_in_the_file_of_its_estimator(kind):
    assert fitted(kind, "map")[0]._fitted.model.program.__module__ == kind.__module__


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")  # the runs are short
@pytest.mark.parametrize("method", ["mle", "map", "mcmc", pytest.param("svi", marks=pytest.mark.long)])
@pytest.mark.parametrize("kind", ZOO, ids=lambda kind: kind.__name__)
def test_a_program_keeps_the_contract_under_each_method(kind, method, tmp_path):
    model, X, warned = fitted(kind, method)
    shape = {"mcmc": (2, 50), "svi": (1, 100)}.get(method, (1, 1))
    assert model.diagnostics_["method"] == method
    assert model.converged_ is not warned
    assert "draws_" in dir(model)  # scikit-learn reads every property for this
    if method != "svi":  # 100 draws are too few for a Markov chain, which needs 200 effective ones
        assert model.converged_ is (method != "mcmc" or kind in INDEPENDENT_DRAWS)
    assert model.draws_.keys() == model.params_.keys() == fitted(kind, "map")[0].params_.keys()
    for site, value in model.params_.items():
        assert type(value) is type(model.draws_[site]) is np.ndarray
        assert value.dtype == np.float64
        assert model.draws_[site].shape == shape + value.shape
        np.testing.assert_allclose(value, model.draws_[site].mean((0, 1)), atol=1e-12)

    summary = model.summary()
    assert isinstance(summary, pd.DataFrame)
    has_errors = issubclass(kind, pgm.GaussianMixture | pgm.Mixture | pgm.HiddenMarkovModel)
    of_a_point = ["estimate", "se", "low", "high"] if has_errors else ["estimate"]
    assert list(summary)[:4] == (of_a_point if shape == (1, 1) else ["mean", "sd", "low", "high"])
    inside = ~summary["boundary"] if "boundary" in summary else slice(None)
    assert np.isfinite(summary.iloc[:, 0]).all()
    assert np.isfinite(summary[inside].iloc[:, :4]).all(axis=None)

    found = answer(model, X)
    # A network's modes lie 0.04 to 0.065 from the mean of long chains, and chains this short up to 0.05 more.
    gap = 0.12 if kind is pgm.MLPClassifier and method == "mcmc" else 0.05
    assert np.abs(found - answer(fitted(kind, "map")[0], X)).mean() < gap
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(answer(pgm.load(tmp_path / "model.npz"), X), found)

    if kind is pgm.CustomEstimator:
        return
    if shape == (1, 1):
        with pytest.raises(pgm.InputError, match="method='mcmc'"):
            model.predict_interval(X, **asked(model))
        return
    low, high = model.predict_interval(X, prob=0.98, **asked(model))
    assert low.shape == high.shape == found.shape
    assert ((low - 1e-3 <= found) & (found <= high + 1e-3)).all()
    assert model.predict_draws(X, **asked(model)).shape == shape + found.shape
