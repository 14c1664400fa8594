"""What the draws of a hidden Markov model say about sequences: likelihoods, states and gaps."""

import functools
from collections.abc import Iterator

import numpy as np

from pgm.core.errors import InputError
from pgm.core.memory import check_fits
from pgm.core.records import Array, Sites
from pgm.inference import Data, Fitted, MarkovChain, Marks, Population, by_draw, normalized, take

from .lags import Autoregression, Lagged
from .sequences import read_sequences, step_name


def fields(
    model: Lagged, draws: Sites, data: Data, field: str, rng: np.random.Generator | None = None
) -> Iterator[np.ndarray]:
    """A field of ``Smoothed``, or a "path", for a few draws at a time. Impossible data are refused."""
    for log_predictive, values in by_draw(model, draws, model.inputs(data).X, field, rng):
        if not (possible := (log_predictive[:, : len(data.X)] > -np.inf).all(0)).all():
            raise InputError(
                "The data have probability 0 under the model from {step}, so there are no states to infer. Check that "
                "step against the zeros of the model's tables; if they come from {@method='mle'}, use 'map', which "
                "smooths them.",
                cause="impossible values",
                step=step_name(data.y, int(possible.argmin()), model.lags),
            )
        yield values[:, : len(data.X)]


def mean_field(model: Lagged, draws: Sites, data: Data, field: str) -> np.ndarray:
    return np.asarray(normalized(functools.reduce(np.add, (own.sum(0) for own in fields(model, draws, data, field)))))


def whole_field(
    model: Lagged, draws: Sites, data: Data, field: str, rng: np.random.Generator | None = None
) -> np.ndarray:
    n_draws, width = len(draws["transition"]), model.size if field in ("filtered", "smoothed") else 1
    check_fits(2 * n_draws * len(data.X) * width, f"{n_draws} draws of {len(data.X)} steps", "Pass fewer steps.")
    return np.concatenate(list(fields(model, draws, data, field, rng)))


def log_predictive(model: Lagged, draws: Sites, data: Data) -> np.ndarray:
    """The log density of each step given those before it, which also reweigh the draws."""
    n_draws, n_steps = len(draws["transition"]), len(data.X)
    chunks = (own[:, :n_steps] for own, _ in by_draw(model, draws, model.inputs(data).X, "log_predictive"))
    if n_draws == 1:
        return next(chunks)[0].copy()
    total = np.full(n_steps, -np.inf)
    for chunk in chunks:
        total = np.logaddexp(total, np.logaddexp.reduce(chunk.cumsum(1), 0))
    with np.errstate(invalid="ignore"):
        return np.where(total > -np.inf, np.diff(total, prepend=np.log(n_draws)), -np.inf)


def simulate(model: Lagged, draws: Sites, X: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One sequence and its states, under draws of length 1. ``X`` holds only the columns that are not modelled."""
    X, marks = _begun(model, X), Marks(np.ones(len(X)), None, np.arange(len(X)) == 0)
    (path,) = model.assignment.simulate(draws, model.assignment.marked(marks, X), rng)
    return _filled(model, draws, X, path, rng), path


def simulate_given(
    model: Lagged, draws: Sites, X: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One sequence with its gaps and states drawn, under a draw that is picked by the likelihood of the rest."""
    model = model.replace(assignment=MarkovChain(model.size, logit=model.assignment.logit))  # "initial" may be given
    data = Data(X := _begun(model, X), read_sequences(X).marks, np.ones(len(X)))
    scores = np.concatenate([own.sum(1) for own, _ in by_draw(model, draws, model.inputs(data).X, "log_predictive")])
    values = take(draws, [(scores + rng.gumbel(size=len(scores))).argmax()])
    path = whole_field(model, values, data, "path", rng)[0]
    return _filled(model, values, X, path, rng), path


def best_guess(model: Lagged, draws: Sites, data: Data, X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows ``X`` with their gaps filled, in the states that all the data give to the steps ``rows``."""
    n_draws = len(draws["transition"])
    draws = take(draws, slice(None, None, -(-n_draws // int(np.clip(1e7 // (len(rows) * model.size), 1, 1000)))))
    shares = np.concatenate([own[:, rows] for own in fields(model, draws, data, "smoothed")]).swapaxes(0, 1)
    population = population_of(model, draws, shares[0])
    size = max(1, 2_000_000 // (shares[0].size * len(model.constants)))
    pieces = [slice(start, start + size) for start in range(0, len(rows), size)]
    return np.vstack([population.best_guess(X[own], shares[own] / shares.shape[1]) for own in pieces])


def random_guess(
    model: Lagged, values: Sites, data: Data, X: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The same from one path, under draws of length 1."""
    return _filled(model, values, X, whole_field(model, values, data, "path", rng)[0, rows], rng)


def population_of(model: Lagged, draws: Sites, weights: Array) -> Population:
    """Steps, as a mixture with these weights of shape (draws, states)."""
    fitted = [Fitted.of(part, draws, model.size) for part in model.active]
    return Population(fitted, weights, len(weights), model.constants, by_draw=True)


def long_run(initial: Array, transition: Array) -> np.ndarray:
    """The share of time in each state, for any chain. A chance of standing still removes periods."""
    power = (transition + np.eye(transition.shape[-1])) / 2
    for _ in range(50):
        power = normalized(power @ power)
    return np.einsum("si,sij->sj", initial, power)


def _begun(model: Lagged, X: np.ndarray) -> np.ndarray:
    """The rows of a new sequence, with any lags."""
    X = np.pad(X, ((0, 0), (0, len(model.constants) - X.shape[1])), constant_values=np.nan)
    return own.begun(X) if (own := Autoregression.of(model)) else X


def _filled(model: Lagged, values: Sites, X: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    population = population_of(model, values, np.ones((1, model.size)))
    draw = functools.partial(population.draw, components=states, draws=0, rng=rng)
    return own.filled(values, X, states, draw) if (own := Autoregression.of(model)) else draw(X)
