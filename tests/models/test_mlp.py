import functools

import numpy as np
import numpyro.distributions as dist
import pytest
import scipy.stats
from scipy.special import expit
from sklearn.datasets import make_moons

import pgm
from tests.support import assert_same_posterior, counting_compilations, log_joint, penguins

X, y = make_moons(120, noise=0.2, random_state=0)


def network(**arguments):
    return pgm.MLPClassifier(**{"hidden_layer_sizes": 5, "activation": "tanh", "random_state": 0} | arguments)


@functools.cache
def posterior():
    return network(method=pgm.MCMC(600, 300, 2)).fit(X, y)


def test_the_program_and_the_predictions_are_the_documented_network():
    model = network().fit(X, y)
    (first, second), (first_bias, second_bias) = model.coefs_, model.intercepts_
    probs = expit(np.tanh(X @ first + first_bias) @ second + second_bias)[:, 0]
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], probs)
    terms = [
        scipy.stats.norm.logpdf(first, 0, 1 / X.std(0)[:, None]),
        scipy.stats.norm.logpdf(first_bias, -X.mean(0) @ first),
        scipy.stats.norm.logpdf(second, 0, 2 / 5**0.5),
        scipy.stats.norm.logpdf(second_bias),
        scipy.stats.bernoulli.logpmf(y, probs),
    ]
    assert log_joint(model.program(X, y), model.params_) == pytest.approx(sum(term.sum() for term in terms))


def test_weighted_minibatches_reach_the_programs_own_optimum():
    rows, labels = make_moons(600, noise=0.3, random_state=0)
    weight = 1 + 2 * labels
    adam = network(method=pgm.MAP(tol=3e-4)).fit(rows, labels, weight)
    exact = network(method=pgm.MAP(solver="generic", init=adam.params_)).fit(rows, labels, weight)
    assert (adam.diagnostics_["solver"], exact.diagnostics_["solver"]) == ("adam", "lbfgs")
    assert np.abs(adam.predict_proba(rows) - exact.predict_proba(rows)).mean() < 0.01


@pytest.mark.long
def test_without_hidden_layers_it_is_logistic_regression():
    priors = {"coef": dist.Normal(0, 2), "intercept": dist.Normal(0, 2)}
    own = {"weight_0": priors["coef"], "bias_0": priors["intercept"]}
    for method, tolerance in ((pgm.MAP(tol=1e-5), 1e-3), (pgm.MLE(tol=1e-5), 1e-3), ("svi", 0.03)):
        used = (None, None) if isinstance(method, pgm.MLE) else (own, priors)
        ours = network(hidden_layer_sizes=(), method=method, priors=used[0]).fit(X, y)
        peer = pgm.LogisticRegression(method=method, priors=used[1], random_state=0).fit(X, y)
        np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=tolerance)


@pytest.mark.arviz
@pytest.mark.long
def test_without_hidden_layers_its_posterior_is_that_of_logistic_regression():
    prior, rows = dist.Normal(0, 2), X * [1, 10] + 3
    ours = network(hidden_layer_sizes=(), method="mcmc", priors={"weight_0": prior, "bias_0": prior}).fit(rows, y)
    peer = pgm.LogisticRegression(method="mcmc", priors={"coef": prior, "intercept": prior}, random_state=0).fit(
        rows, y
    )
    assert_same_posterior(ours.draws_["weight_0"], peer.draws_["coef"])
    assert_same_posterior(ours.draws_["bias_0"], peer.draws_["intercept"])


@pytest.mark.arviz
@pytest.mark.long
def test_chains_are_judged_on_predictions_not_weights(tmp_path):
    model = posterior()
    assert model.converged_
    assert model.diagnostics_["judged_on"] == "predictions"
    assert "r_hat" not in model.summary()
    assert model.to_arviz(X, y, num_draws=20)["posterior"]["weight_1"].dims == ("chain", "draw", "unit_1", "class")
    page = pgm.report(model, X, y, tmp_path / "report.html").read_text()
    assert "R-hat of the predictions" in page
    assert "<h2>Chains</h2>" in page
    assert "<h2>Summary</h2>" not in page
    assert not hasattr(model, "coefs_")


@pytest.mark.long
def test_uncertainty_grows_away_from_the_data():
    near, far = (posterior().uncertainty(rows)["epistemic"].mean() for rows in (X, [[-4, -3], [5, 4]]))
    assert far > 2 * near


@pytest.mark.long
@pytest.mark.parametrize("method", [pgm.MAP(max_iter=2), pgm.SVI(num_steps=20), pgm.MCMC(20, 300, 2)], ids=repr)
def test_a_run_that_is_too_short_warns(method):
    with pytest.warns(pgm.ConvergenceWarning):
        assert not network(method=method).fit(X, y).converged_


def test_units_offsets_and_a_constant_column_change_nothing():
    plain, moved = network().fit(X, y).predict_proba(X), X * [1e-8, 1e3] + [0, 1e9]
    np.testing.assert_allclose(network().fit(moved, y).predict_proba(moved), plain, atol=1e-5)
    with pytest.warns(pgm.InputWarning, match="Column 2 is constant"):
        model = network().fit(np.column_stack([X, np.full(120, 7)]), y)
    np.testing.assert_array_equal(*(model.predict_proba([[0, 0, value]]) for value in (7, 10007)))


def test_fixed_sites_stay_and_the_priors_used_can_be_passed_back():
    first = network().fit(X, y)
    np.testing.assert_allclose(network(priors=first.priors_).fit(X, y).predict_proba(X), first.predict_proba(X))
    last = network(fixed={site: first.params_[site] for site in ("weight_0", "bias_0")}).fit(X, y)
    np.testing.assert_array_equal(last.coefs_[0], first.coefs_[0])
    np.testing.assert_allclose(last.predict_proba(X), first.predict_proba(X), atol=0.03)


def test_three_classes_with_text_and_gaps_through_two_layers():
    rows, species = penguins()
    model = pgm.MLPClassifier((8, 6), missing="indicator", random_state=0).fit(rows[::2], species[::2])
    assert [weights.shape[1] for weights in model.coefs_] == [8, 6, 3]
    assert model.score(rows[1::2], species[1::2]) > 0.95


def test_other_sizes_compile_nothing():
    network().fit(X, y).predict(X)
    with counting_compilations() as seen:
        for n in (70, 90, 110):
            network().fit(X[:n], y[:n]).predict(X[:n])
    assert seen == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hidden_layer_sizes": (4, 0)}, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": "wide"}, "hidden_layer_sizes"),
        ({"activation": "sine"}, "activation"),
        ({"beliefs": [pgm.OddsRatio(0, 1, 2)]}, "takes no beliefs"),
        ({"priors": {"weight_2": dist.Normal()}}, "Unknown site 'weight_2'"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(pgm.InputError, match=message):
        network(**arguments).fit(X, y)
