"""Checks that the tests of mixtures, discriminants and hidden Markov models share."""

import jax
import numpy as np
import pandas as pd
import scipy.stats
from numpyro.distributions.transforms import biject_to
from numpyro.infer.util import log_density

from tests.support import assert_moments, data_path, posteriordb


def reference_table(name):
    return pd.read_csv(data_path(name))


def assert_is_the_mode_of(program, model, held=0.0):
    """The gradient of NumPyro's own log density vanishes at a MAP fit, and EM climbed to that density.

    ``held`` is the log prior of the entries that are held, which only the program counts.
    """
    transforms = {site: biject_to(prior.support) for site, prior in model.priors_.items()}
    tables = {"weights", "class_prob", "initial", "transition", "probs"} & transforms.keys()

    def objective(free):
        values = {site: transform(free[site]) for site, transform in transforms.items()}
        log_odds = sum(jax.numpy.log(jax.numpy.where(values[s] > 0, values[s], 1)).sum() for s in tables)
        return log_density(program, (), {}, values)[0] + log_odds

    def at(params):
        return jax.value_and_grad(objective)({site: own.inv(params[site]) for site, own in transforms.items()})

    with jax.enable_x64(True):
        value, gradient = jax.tree.map(np.asarray, jax.jit(at)(model.params_))
    assert max(np.abs(own).max() for own in gradient.values()) < 2e-3
    if (trace := model.diagnostics_.get("trace")) is not None:
        np.testing.assert_allclose(trace[-1] + held, value, rtol=1e-10)
        assert np.diff(trace).min() > -1e-9


def assert_matches_posteriordb(name, draws):
    for parameter, known in posteriordb(f"{name}-{name}")["parameters"].items():
        assert_moments(draws[parameter], known["mean"], known["sd"], known["mcse_mean"])


def assert_uniform_ranks(ranks):
    """Shares of draws below the truth, shape (replicate, quantity), as simulation-based calibration expects."""
    for own in np.transpose(ranks):
        assert scipy.stats.kstest(own, "uniform").pvalue > 1e-3 / np.shape(ranks)[1]


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(np.shape(X)) < share, np.nan, X)
