"""What ``to_arviz`` simulates from mixtures, discriminants and hidden Markov models, against their definitions."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats as st

import pgm
from tests.support import counting_compilations

pytestmark = pytest.mark.arviz
DRAWS = pgm.MCMC(100)
X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)) @ [[1, 2], [0, 1]], columns=["a", "b"])
y = np.arange(60) % 3
MEAN, SCALE = np.array([[-50.0, 1], [50, -2]]), np.array([[1.0, 2], [3, 0.5]])
FULL = np.array([[[1.0, 0.8], [0.8, 2]], [[4, -1], [-1, 1]]])
CHAIN = {"initial": np.array([0.9, 0.1]), "transition": np.array([[0.8, 0.2], [0.4, 0.6]])}


def assert_normal(rows, mean, covariance):
    z = np.linalg.solve(np.linalg.cholesky(covariance), (rows - mean)[..., None]).reshape(-1, 2)
    assert st.kstest(np.column_stack([z, z.sum(1) / 2**0.5]), "norm").pvalue.min() > 1e-4


def assert_share(happened, prob):
    assert st.binomtest(int(happened.sum()), happened.size, prob).pvalue > 1e-4


def table_of(group):
    return np.stack([group[name].to_numpy() for name in X], -1)


@pytest.mark.parametrize("covariance_type", ["full", "tied"])
def test_each_discriminant_row_follows_its_own_label_and_draw(covariance_type):
    model = pgm.GaussianDiscriminant(covariance_type=covariance_type, method=DRAWS, random_state=0).fit(X, y)
    data = model.to_arviz(X, y)
    for group in ("prior", "posterior"):
        sites, labels = data[group], data[f"{group}_predictive"]["y"].to_numpy()
        own = (*np.indices(labels.shape)[:2], labels)
        covariance = sites["covariance"].to_numpy()[own if covariance_type == "full" else own[:2]]
        assert_normal(table_of(data[f"{group}_predictive"]), sites["mean"].to_numpy()[own], covariance)
        probs = sites["class_prob"].to_numpy()
        surplus = (labels[..., None] == np.arange(3)).sum(2) - 60 * probs
        assert np.abs(surplus.sum((0, 1)) / np.sqrt((60 * probs * (1 - probs)).sum((0, 1)))).max() < 4
        assert (surplus**2).sum() / (60 * probs * (1 - probs)).sum() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ("covariance_type", "spread", "matrices"),
    [
        ("full", {"covariance": FULL}, FULL),
        ("tied", {"covariance": FULL[1]}, FULL[[1, 1]]),
        ("diag", {"scale": SCALE}, SCALE[..., None] ** 2 * np.eye(2)),
        ("spherical", {"scale": SCALE[:, 0]}, SCALE[:, :1, None] ** 2 * np.eye(2)),
    ],
)
def test_a_mixture(covariance_type, spread, matrices):
    fixed = {"weights": [0.3, 0.7], "mean": MEAN, **spread}
    model = pgm.GaussianMixture(2, covariance_type=covariance_type, fixed=fixed, method=DRAWS, random_state=0)
    rows = table_of(model.fit(X).to_arviz(X).posterior_predictive)
    labels = (rows[..., 0] > 0).astype(int)
    assert_share(labels, 0.7)
    assert_normal(rows, MEAN[labels], matrices[labels])


def test_sequences_start_afresh_and_follow_the_transitions_and_emissions():
    probs, symbols = np.array([[0.25, 0.75, 0], [0, 0, 1]]), np.arange(60) % 3
    model = pgm.HiddenMarkovModel(2, emission="categorical", fixed=CHAIN | {"probs": probs}, method=DRAWS)
    data = model.fit(symbols).to_arviz(symbols, lengths=[40, 20], random_state=0)
    (drawn,) = (value.to_numpy() for value in data.posterior_predictive.values())
    states, within = drawn == 2, np.arange(1, 60) != 40
    earlier, later = states[..., :-1][..., within], states[..., 1:][..., within]
    assert_share(states[..., [0, 40]], 0.1)
    assert_share(later[earlier], 0.6)
    assert_share(later[~earlier], 0.2)
    assert_share(drawn[~states], 0.75)


def test_very_large_counts_have_a_poissons_variance():
    rate = np.array([[3.0], [1e12]])
    model = pgm.HiddenMarkovModel(2, emission="poisson", fixed=CHAIN | {"rate": rate}).fit([1, 2, 10**12])
    counts, states = model.sample(3000, random_state=0)
    assert st.kstest((np.ravel(counts)[states == 1] - 1e12) / 1e6, "norm").pvalue > 1e-4
    assert_share(np.ravel(counts)[states == 0] <= 2, st.poisson(3).cdf(2))


def test_a_nearby_number_of_steps_compiles_nothing():
    model = pgm.HiddenMarkovModel(2, fixed=CHAIN | {"mean": MEAN, "scale": SCALE}, method=DRAWS).fit(X)
    model.to_arviz(X)
    with counting_compilations() as compiled:
        model.to_arviz(X[:50])
    assert not compiled
