import io

import numpy as np
import pytest

import pgm
from pgm.core import progress
from tests.contract.cases import numeric_table


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pgm.Between("a", 2, 1), "low must be below high"),
        (lambda: pgm.Between("a", 0, np.inf), "high must be a finite number"),
        (lambda: pgm.Between("a", 0, 1, prob=90), "prob must be a finite number above 0 and below 1, not 90"),
        (lambda: pgm.Between("a", 0, 1, strength=0), "strength"),
        (lambda: pgm.Proportions("a", {"x": 0.5, "y": 0.4}), "sum to 0.9"),
        (lambda: pgm.Proportions("a", [0.5, 0.5]), "give a dict"),
        (lambda: pgm.Prevalence({"x": 1.5, "y": -0.5}), "at least 0"),
        (lambda: pgm.OddsRatio("a", 0, 2), "low must be a finite number above 0"),
        (lambda: pgm.Slope("a", 0, 2, per=0), "per cannot be 0"),
        (lambda: pgm.MLE(max_iter=0), "max_iter"),
        (lambda: pgm.MAP(tol=-1), "tol"),
        (lambda: pgm.MAP(solver="newton"), "'auto', 'generic'"),
        (lambda: pgm.MCMC(num_samples=1e3), "num_samples must be a whole number"),
        (lambda: pgm.SVI(num_steps=0), "num_steps"),
        (lambda: pgm.GaussianNB(random_state="0").fit(*numeric_table()), "random_state"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(make, message):
    with pytest.raises(pgm.InputError, match=message):
        make()


@pytest.mark.parametrize("seed", [int, np.random.default_rng, np.random.RandomState])
def test_every_kind_of_seed_is_reproducible(seed):
    first, again, other = (
        pgm.GaussianNB(method=pgm.MCMC(5), random_state=seed(i)).fit(*numeric_table()) for i in (1, 1, 2)
    )
    np.testing.assert_array_equal(first.draws_["mean"], again.draws_["mean"])
    assert (first.draws_["mean"] != other.draws_["mean"]).all()


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "wish", "delay", "shown"),
    [
        (Terminal, None, 0, True),
        (Terminal, None, 1e6, False),
        (Terminal, False, 0, False),
        (io.StringIO, None, 0, False),
        (io.StringIO, True, 1e6, True),
    ],
)
def test_a_progress_bar_appears_on_a_long_fit_in_a_terminal_or_on_request(stream, wish, delay, shown, monkeypatch):
    monkeypatch.setattr("sys.stderr", written := stream())
    monkeypatch.setattr(progress, "_DELAY", delay)
    pgm.LogisticRegression(method=pgm.MCMC(progress=wish), random_state=0).fit(*numeric_table())
    assert ("HMC" in written.getvalue()) == shown
