"""Each response family's closed forms, against its NumPyro distribution."""

import jax
import numpy as np
import pytest

from pgm.inference import RESPONSES, Response

RNG = np.random.default_rng(0)
CASES = {
    "bernoulli": (1, np.array([0, 1, 1, 0, 1])),
    "categorical": (3, np.array([0, 1, 2, 3, 1])),
    "poisson": (1, np.array([0.0, 1, 2, 7, 300])),
}


def log_density(family, predictor, y):
    """The outputs of several classes are log odds against the first."""
    logits = predictor[0] if len(predictor) == 1 else jax.numpy.pad(predictor, ((1, 0), (0, 0))).T
    return family.distribution(logits, {}).log_prob(y)


def test_every_closed_form_has_a_case():
    assert CASES.keys() == {name for name, family in RESPONSES.items() if family.closed_form}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("library", [np, jax.numpy], ids=["numpy", "jax"])
def test_closed_forms_are_the_derivatives_of_the_distribution(name, library):
    family, (n_outputs, y) = RESPONSES[name], CASES[name]
    with jax.enable_x64(True):
        at, elsewhere = library.asarray(RNG.normal(0, 3, (2, n_outputs, len(y))))

        by_row = jax.jit(lambda predictor: log_density(family, predictor, y))

        def total(predictor):
            return by_row(predictor).sum()

        change = by_row(at) - by_row(elsewhere)
        np.testing.assert_allclose(family.log_prob(at, y) - family.log_prob(elsewhere, y), change, rtol=1e-11)
        np.testing.assert_allclose(family.residual(at, y), jax.jit(jax.grad(total))(at), rtol=1e-11)
        expected, (diagonal, across) = -np.einsum("cndn->ncd", jax.jit(jax.hessian(total))(at)), family.curvature(at, y)
        found = np.zeros_like(expected) if across is None else -np.einsum("cn,dn->ncd", across, across)
        found[:, range(n_outputs), range(n_outputs)] = diagonal.T
    np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize(("name", "auxiliary"), [("poisson", {}), ("gaussian", {"sigma": np.array(0.5)})])
def test_means_and_draws_have_the_moments_of_the_distribution(name, auxiliary):
    family, predictor = RESPONSES[name], np.array([-1.0, 0.3, 2.5])
    with jax.enable_x64(True):
        law = family.distribution(predictor, auxiliary)
        mean, variance = Response.mean(family, predictor, auxiliary), np.asarray(law.variance)
    np.testing.assert_allclose(family.mean(predictor, auxiliary), mean)
    draws = family.draw(np.tile(predictor, (40_000, 1)), auxiliary, RNG)
    np.testing.assert_array_less(abs(draws.mean(0) - mean), 4.5 * np.sqrt(variance / len(draws)))
    squares = (draws - mean) ** 2
    np.testing.assert_array_less(abs(squares.mean(0) - variance), 4.5 * squares.std(0) / len(draws) ** 0.5)
