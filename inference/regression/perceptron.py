"""Fitting a neural network's program: Adam on minibatches for point estimates and SVI, and NUTS.

Many settings of the weights give one function, so there is no mode to whiten at, and runs that agree perfectly
may share no weight. The solvers work in the coordinates of standardised features instead, and are judged on
the probabilities that they predict for some of the training rows.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import constraints

from pgm.core.precision import to_host
from pgm.core.priors import base_support
from pgm.core.progress import progress_bar
from pgm.core.records import Array, Record, Sites
from pgm.core.settings import MCMC, SVI, Method, PointMethod

from ..blocks import bucket, pad, pad_data, take
from ..chains import Chain, random_keys, run_chains
from ..diagnostics import judge_chains
from ..generic.nuts import run_nuts
from ..generic.objective import Frame, Objective
from ..generic.optimize import Starts
from ..model import Data, Model
from ..native import capacity
from ..result import Result, out_of_iterations

_BATCH = 256
_LEAST_STEPS = 32  # in an iteration, which is otherwise one pass over the rows
_RATE, _MAX_ITER, _TOL = 0.01, 1000, 2e-3
_WATCHED_ROWS, _WATCHED_BY_NUTS = 256, 32
_SVI_DRAWS, _SVI_DRIFT = 64, 0.05


class Standardized(Record):
    """The objective, with the first layer's weights and biases as they would be for standardised features."""

    objective: Objective
    center: Array
    spread: Array

    @classmethod
    def of(cls, objective: Objective, center: np.ndarray, spread: np.ndarray) -> "Standardized":
        """A site with a restricted range keeps its own coordinates."""
        priors = objective.model.priors
        real = {site: base_support(priors[site]) is constraints.real for site in ("weight_0", "bias_0")}
        return cls(objective, center * all(real.values()), spread if real["weight_0"] else np.ones_like(spread))

    def start(self, values: Sites, rng: np.random.Generator) -> np.ndarray:
        pieces = self.objective.split(self.objective.start(values, rng).copy())
        if "weight_0" in pieces:
            if "bias_0" in pieces:
                pieces["bias_0"] += self.center @ pieces["weight_0"]
            pieces["weight_0"] *= self.spread[:, None]
        return np.concatenate([piece.ravel() for piece in pieces.values()])

    def __call__(self, z: jax.Array) -> jax.Array:
        return self.objective(self.position(z))

    def position(self, z: jax.Array) -> jax.Array:
        pieces = self.objective.split(z)
        if "weight_0" in pieces:
            pieces["weight_0"] = pieces["weight_0"] / self.spread[:, None]
            if "bias_0" in pieces:
                pieces["bias_0"] = pieces["bias_0"] - self.center @ pieces["weight_0"]
        return jnp.concatenate([piece.ravel() for piece in pieces.values()])

    def on(self, rows: jax.Array, factor: jax.Array) -> "Standardized":
        """With a minibatch that stands for all rows."""
        batch = take(self.objective.data, rows)
        return self.replace(objective=self.objective.replace(data=batch._replace(weight=batch.weight * factor)))

    def sites(self, z: np.ndarray) -> Sites:
        flat = z.reshape(-1, z.shape[-1])
        parts = [
            to_host(_sites(self, pad(flat[i : i + _SVI_DRAWS], _SVI_DRAWS))) for i in range(0, len(flat), _SVI_DRAWS)
        ]
        joined = {site: np.concatenate([part[site] for part in parts])[: len(flat)] for site in parts[0]}
        return {site: value.reshape(z.shape[:-1] + value.shape[1:]) for site, value in joined.items()}


class AdamState(Record):
    """Where Adam stands, by site and for standardised features. ``age`` counts steps on whole minibatches."""

    position: Sites
    average: Sites
    first: Sites
    second: Sites
    count: int
    age: float

    @classmethod
    def of(cls, objective: Standardized, z: np.ndarray, moments: Any) -> "AdamState":
        position, first, second = map(objective.objective.split, to_host((z, moments.mu, moments.nu)))
        return cls(position, position, first, second, int(moments.count), float(moments.count))


class _Run(NamedTuple):
    z: np.ndarray
    trace: list[float]  # each iteration's mean objective
    change: float  # of the predictions, over the last three iterations
    moments: Any


class _Task(NamedTuple):
    objective: Standardized
    data: Data  # without padding
    start: Callable[[int], np.ndarray]
    rng: np.random.Generator

    def watched(self, count: int) -> np.ndarray:
        return self.data.X[np.linspace(0, len(self.data.y) - 1, count).astype(int)]

    def probabilities(self, z: np.ndarray) -> np.ndarray:
        """Of the watched rows, averaged over positions of shape (draw, size)."""
        return np.asarray(_mean_probabilities(self.objective, z, self.watched(_WATCHED_ROWS)))

    def chain(self, step: Any, parameters: Any) -> Chain:
        """Its minibatches run through one shuffle of the rows after another. Small data are one batch."""
        n_rows, queue = len(self.data.y), np.empty(0, int)
        size = min(_BATCH, len(self.objective.objective.data.y))

        def batches(rng: np.random.Generator, n: int) -> Any:
            nonlocal queue
            if n_rows <= size:
                return np.tile(np.arange(size), (n, 1)), random_keys(rng, n)
            shuffles = [rng.permutation(n_rows) for _ in range(len(queue), n * size, n_rows)]
            rows, queue = np.split(np.concatenate([queue, *shuffles]), [n * size])
            return rows.reshape(n, size), random_keys(rng, n)

        schedule = _Schedule(np.array(_RATE), np.array(np.inf), np.array(self.data.weight.sum()))
        context = (self.objective, np.array(max(n_rows / size, 1.0)), schedule)
        return Chain(
            step, context, ((parameters, to_host(_first_moments(parameters))), np.zeros(())), self.rng, batches
        )


class _Schedule(NamedTuple):
    rate: Array
    last_step: Array  # the rate falls to 0 over the second half of the steps up to this one
    total_weight: Array


def fit_perceptron(
    model: Model,
    data: Data,
    center: np.ndarray,
    spread: np.ndarray,
    settings: Method,
    starts: Starts,
    rng: np.random.Generator,
) -> tuple[Result, AdamState | None]:
    """The result, and Adam's state after a point fit.

    The model has the sites "weight_0" and "bias_0" among others, and a method ``logits(sites, X)``.
    """
    n_rows = len(data.y)
    padded = pad_data(data, bucket(n_rows) if n_rows > _BATCH else capacity(n_rows, 64))
    objective = Objective.of(model, padded, settings.name if isinstance(settings, PointMethod) else "posterior")
    standardized = Standardized.of(objective, center, spread)
    task = _Task(jax.device_put(standardized), data, lambda attempt: standardized.start(starts(attempt), rng), rng)
    if isinstance(settings, PointMethod):
        result, state = _fit_point(task, settings)
    else:
        result, state = _fit_svi(task, settings) if isinstance(settings, SVI) else _fit_nuts(task, settings), None
    return result.saying(judged_on="predictions"), state


def _fit_point(task: _Task, settings: PointMethod) -> tuple[Result, AdamState]:
    max_iter, tol = settings.max_iter or _MAX_ITER, _TOL if settings.tol is None else settings.tol
    with progress_bar(settings.progress, None, "Adam") as bar:
        runs = [_descend(task, task.start(attempt), max_iter, tol, bar) for attempt in range(settings.n_init or 1)]
    z, trace, change, moments = min(runs, key=lambda run: (not run.change < (tol or _TOL), run.trace[-1]))
    problems = [] if change < (tol or _TOL) else [out_of_iterations(max_iter)]
    figures = {"trace": -np.array(trace), "n_iter": len(trace), "change": change}
    return Result.point("adam", task.objective.sites(z), problems, **figures), AdamState.of(task.objective, z, moments)


def _descend(task: _Task, z: np.ndarray, max_iter: int, tol: float, bar: Any) -> _Run:
    """The rate halves only once the objective has stopped falling, so still predictions are not its doing alone."""
    chain, n_steps = task.chain(_point_step, z), max(_LEAST_STEPS, -(-len(task.data.y) // _BATCH))
    trace: list[float] = []
    recent, change, rate, stalls = [task.probabilities(z[None])], np.inf, _RATE, 0
    # A tighter tol must also keep the rate up for longer, or the weights would freeze where they were.
    care = max(_TOL / (tol or _TOL), 1)
    least_gain, patience = 1e-4 * task.data.weight.sum() / care**2, min(3 * care, 30)
    while len(trace) < max_iter and not change < tol:
        value = float(run_chains([chain], n_steps, progress_bar(False, None, "")).mean())
        stalls = 0 if value < min(trace, default=np.inf) - least_gain else stalls + 1
        if stalls >= patience:
            rate, stalls = rate / 2, 0
            chain.context = (*chain.context[:2], chain.context[2]._replace(rate=jax.device_put(np.array(rate))))
        trace.append(value)
        z = np.asarray(chain.state[0][0])
        recent = [*recent[-3:], task.probabilities(z[None])]
        change = _distance(recent[0], recent[-1])
        bar.update()
    return _Run(z, trace, change, chain.state[0][1])


def _fit_svi(task: _Task, settings: SVI) -> Result:
    """Independent normals, which start narrow about a rough point estimate."""
    quiet = progress_bar(False, None, "")
    loc = _descend(task, task.start(0), 10, _TOL, quiet).z
    chain = task.chain(_svi_step, (loc, np.full_like(loc, -3.0)))
    schedule = chain.context[2]._replace(last_step=jax.device_put(np.array(float(settings.num_steps))))
    chain.context, noise = (*chain.context[:2], schedule), task.rng.standard_normal((_SVI_DRAWS, len(loc)))
    trace, predictions = [], []
    with progress_bar(settings.progress, settings.num_steps, "SVI") as bar:
        for count in (settings.num_steps - settings.num_steps // 3, settings.num_steps // 3):
            trace += list(run_chains([chain], count, bar)[0]) if count else []
            loc, log_scale = to_host(chain.state[0][0])
            predictions.append(task.probabilities(loc + np.exp(log_scale) * noise))
    change, problems = _distance(*predictions), []
    # Fewer steps than this cannot widen the normals from their start, however still the predictions are.
    if not change < _SVI_DRIFT or settings.num_steps < 4 / _RATE:
        problems.append(
            f"The variational fit had not settled after num_steps={settings.num_steps}. Raise num_steps, or use "
            "method='mcmc'."
        )
    z = loc + np.exp(log_scale) * task.rng.standard_normal((1, settings.num_samples, len(loc)))
    figures = {"trace": -np.array(trace), "n_iter": settings.num_steps, "change": change}
    note = "SVI treats the weights as independent, which tends to underfit. Check it against method='mcmc'."
    return Result.of("svi", task.objective.sites(z), problems, **figures).saying(notes=[note])


def _fit_nuts(task: _Task, settings: Any) -> Result:
    assert isinstance(settings, MCMC)
    frames = [Frame(origin, np.ones_like(origin)) for origin in map(task.start, range(settings.num_chains))]
    records = run_nuts(task.objective, frames, lambda frame, _: np.zeros_like(frame.origin), settings, task.rng)
    z, rows = records.pop("position"), task.watched(min(_WATCHED_BY_NUTS, len(task.data.y)))
    # Log odds rank the draws as probabilities do, and do not round to a constant for a certain row.
    logits = np.stack([np.asarray(_centered_logits(task.objective, own, rows)) for own in z])
    predictions = Result.of("nuts", {"predictions": logits[..., logits.shape[-1] == 2 :]}).replace(sample_stats=records)
    return judge_chains(predictions, Model()).replace(draws=task.objective.sites(z))


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    """The root mean square, over rows, of the largest change in a class's probability."""
    return float(np.sqrt((np.abs(first - second).max(1) ** 2).mean()))


def _values(objective: Standardized, z: jax.Array) -> Sites:
    one_row = objective.on(jnp.arange(1), jnp.ones(())).objective
    trace = one_row.trace(objective.position(z))[0]
    return {site: trace[site]["value"] for site in one_row.model.priors}


_sites = jax.jit(jax.vmap(_values, (None, 0)))


@jax.jit
def _centered_logits(objective: Standardized, z: jax.Array, X: jax.Array) -> jax.Array:
    model: Any = objective.objective.model
    logits = jax.lax.map(lambda z: model.logits(_values(objective, z), X), z)
    return logits - logits.mean(-1, keepdims=True)


@jax.jit
def _mean_probabilities(objective: Standardized, z: jax.Array, X: jax.Array) -> jax.Array:
    return jax.nn.softmax(_centered_logits(objective, z, X)).mean(0)


@functools.cache
def adam() -> Any:
    import optax  # slow to import

    return optax.scale_by_adam()


@jax.jit
def _first_moments(parameters: Any) -> Any:
    return adam().init(parameters)


def _adam_step(loss: Callable[[Any], jax.Array], schedule: _Schedule, state: Any, iteration: jax.Array) -> Any:
    (parameters, moments), _ = state
    value, gradient = jax.value_and_grad(loss)(parameters)
    direction, moments = adam().update(jax.tree.map(lambda g: g / schedule.total_weight, gradient), moments)
    rate = schedule.rate * jnp.minimum(1, 2 * (1 - iteration / schedule.last_step))
    return (jax.tree.map(lambda old, d: old - rate * d, parameters, direction), moments), value


def _point_step(context: Any, state: Any, noise: Any, iteration: jax.Array) -> Any:
    objective, factor, schedule = context
    return _adam_step(objective.on(noise[0], factor), schedule, state, iteration)


def _svi_step(context: Any, state: Any, noise: Any, iteration: jax.Array) -> Any:
    (objective, factor, schedule), (rows, key) = context, noise

    def negative_elbo(guide: Any) -> jax.Array:
        loc, log_scale = guide
        shift, batch = jnp.exp(log_scale) * jax.random.normal(key, loc.shape), objective.on(rows, factor)
        return (batch(loc + shift) + batch(loc - shift)) / 2 - log_scale.sum()

    return _adam_step(negative_elbo, schedule, state, iteration)
