"""Fitting a neural network's program: Adam on minibatches for point estimates, SVI and streams, and NUTS.

Many settings of the weights give one function, so there is no mode to whiten at, and runs that agree perfectly
may share no weight. The solvers work in the coordinates of standardised features instead, and are judged on
the probabilities that they predict for some of the training rows.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from numpyro.distributions import constraints

from pgm.core.precision import to_host
from pgm.core.priors import base_support
from pgm.core.progress import Bar, progress_bar
from pgm.core.records import Array, Record, Sites, namespace
from pgm.core.settings import MCMC, SVI, Method, PointMethod
from pgm.core.wording import Message

from ..blocks import block_rows, bucket, pad_data, take
from ..diagnostics import judge_chains
from ..generic.kinks import Descended, Rounded, has_kink, rounded, sharpen, snapped
from ..generic.objective import Objective
from ..generic.optimize import Starts
from ..model import Data, Model
from ..noise import Noise
from ..result import Result, out_of_iterations
from ..solvers.adam import Adam, AveragedAdam, Descent, Loss
from ..solvers.chains import Chain, run_chains
from ..solvers.driver import Run, begin, drive
from ..solvers.frame import Frame, differentiated
from ..solvers.lbfgs import ENOUGH, lbfgs
from ..solvers.nuts import run_nuts

_BATCH, _STREAM_BATCH = 256, 32
_ROUNDS = 256  # over the rows, before the minibatches repeat
_LEAST_STEPS = 32  # in an iteration, which is otherwise one pass over the rows
_RATE, _MAX_ITER, _TOL = 0.01, 1000, 2e-3
_STREAM_RATE = 0.03  # above a full fit's, since each row is seen once and the average smooths the steps
_WATCHED_ROWS, _WATCHED_BY_NUTS = 256, 32
_KINK_STEPS, _KINK_ITER = 200, 3000  # of L-BFGS: for one rounding of the kinks, and in all
_SVI_DRAWS, _SVI_DRIFT = 64, 0.05


class AdamState(Record):
    """What a stream keeps of a ``Descent``: its vectors by site, for standardised features."""

    position: Sites
    average: Sites
    first: Sites
    second: Sites
    count: int
    age: float

    @classmethod
    def of(cls, objective: Objective, descent: Descent) -> "AdamState":
        position, average, first, second = map(objective.split, to_host(descent[:4]))
        return cls(position, average, first, second, int(descent.n_steps), float(descent.age))

    def descent(self) -> Descent:
        position, average, first, second = map(_joined, (self.position, self.average, self.first, self.second))
        return Descent(position, average, first, second, np.array(self.count, np.int32), np.array(self.age))


class Standardized(Record):
    """The objective, with the first layer's weights and biases as they would be for standardised features.

    Its model has the sites "weight_0" and "bias_0" among others, and observes a categorical "y".
    """

    objective: Objective
    center: Array
    spread: Array

    @classmethod
    def of(cls, objective: Objective, center: np.ndarray, spread: np.ndarray) -> "Standardized":
        """A site with a restricted range keeps its own coordinates."""
        priors = objective.model.priors
        real = {site: base_support(priors[site]) is constraints.real for site in ("weight_0", "bias_0")}
        return cls(objective, center * all(real.values()), spread if real["weight_0"] else np.ones_like(spread))

    def __call__(self, z: jax.Array) -> jax.Array:
        return self.objective(self.position(z))

    def start(self, values: Sites, rng: np.random.Generator) -> np.ndarray:
        return self.coordinates(self.objective.start(values, rng))

    def coordinates(self, position: np.ndarray) -> np.ndarray:
        """The inverse of ``position``."""
        pieces = self.objective.split(position.copy())
        if "weight_0" in pieces:
            if "bias_0" in pieces:
                pieces["bias_0"] += self.center @ pieces["weight_0"]
            pieces["weight_0"] *= self.spread[:, None]
        return np.asarray(_joined(pieces))

    def position(self, z: Array) -> Array:
        pieces = self.objective.split(z)
        if "weight_0" in pieces:
            pieces["weight_0"] = pieces["weight_0"] / self.spread[:, None]
            if "bias_0" in pieces:
                pieces["bias_0"] = pieces["bias_0"] - self.center @ pieces["weight_0"]
        return _joined(pieces, z.shape[:-1])

    def on(self, data: Data) -> "Standardized":
        return self.replace(objective=self.objective.replace(data=data))

    def sites(self, z: np.ndarray) -> Sites:
        return self.objective.sites(np.asarray(self.position(z)), size=1 if z.ndim == 1 else None)


class _Cycle(Loss):
    """Minibatches go round the objective's first ``period`` rows, which are shuffled. Each stands for ``n_rows``.

    Each round has one of the ``strides``, which are prime to the period, and so makes other minibatches.
    """

    objective: Standardized
    size: int
    period: Array
    strides: Array
    n_rows: float

    def estimate(self, position: jax.Array, noise: Noise, iteration: jax.Array) -> jax.Array:
        turn, place = jnp.divmod(iteration * self.size + jnp.arange(self.size), self.period)
        batch = take(self.objective.objective.data, place * self.strides[turn % len(self.strides)] % self.period)
        factor = self.n_rows / (self.size * self.share(iteration))
        return self.objective.on(batch._replace(weight=batch.weight * factor))(position)


class _OnePass(_Cycle):
    """Only the first ``n_here`` rows are real."""

    n_here: float

    def share(self, iteration: jax.Array) -> Array:
        return jnp.minimum(self.n_here / self.size - iteration, 1)


class _NegativeElbo(Loss):
    """Of independent normals. A position stacks their means and log scales."""

    loss: Loss

    def estimate(self, position: jax.Array, noise: Noise, iteration: jax.Array) -> jax.Array:
        loc, log_scale = position
        shift = jnp.exp(log_scale) * noise.standard_normal(loc.shape)
        return sum(self.loss.estimate(loc + side, noise, iteration) for side in (shift, -shift)) / 2 - log_scale.sum()


class _Epoch(NamedTuple):
    """``height`` is the mean log objective of an iteration, and ``recent`` the predictions after the last four."""

    recent: list[np.ndarray]
    height: float = 0.0
    best: float = -np.inf
    stalls: int = 0

    @property
    def left(self) -> float:
        return _distance(self.recent[0], self.recent[-1]) if len(self.recent) > 1 else np.inf


class _Training(NamedTuple):
    """The rate halves only once the objective has stopped rising, so still predictions are not its doing alone."""

    chain: Chain[Descent]
    watched: Standardized
    n_steps: int
    least_gain: float
    patience: float

    def predictions(self) -> np.ndarray:
        return _probabilities(self.watched, np.asarray(self.chain.state.position)[None])

    def step(self, state: _Epoch) -> _Epoch:
        height = -float(run_chains([self.chain], self.n_steps, progress_bar(False, None, ""))["value"].mean())
        stalls = 0 if height > state.best + self.least_gain else state.stalls + 1
        if stalls >= self.patience:
            self.chain.kernel, stalls = self.chain.kernel.replace(rate=float(self.chain.kernel.rate) / 2), 0
        return _Epoch([*state.recent[-3:], self.predictions()], height, max(height, state.best), stalls)


class Perceptron(NamedTuple):
    """A fitting problem. The program is evaluated on features standardised by ``center`` and ``spread``."""

    model: Model
    data: Data
    center: np.ndarray
    spread: np.ndarray
    starts: Starts
    rng: np.random.Generator

    def fit(self, settings: Method) -> Result:
        """After a point fit, the result's memory is Adam's state."""
        n_rows = len(self.data.y)
        size = bucket(n_rows) if n_rows > _BATCH else max(64, 1 << (n_rows - 1).bit_length())
        shuffler = np.random.default_rng(n_rows)  # of its own, so that the starts do not depend on the rows' number
        rows = pad_data(take(self.data, shuffler.permutation(n_rows)), size)
        kind = settings.name if isinstance(settings, PointMethod) else "posterior"
        objective = Standardized.of(Objective.of(self.model, rows, kind), self.center, self.spread)
        period = max(n_rows, min(size, _BATCH))  # few rows are one minibatch, with their padding
        strides = shuffler.choice(np.flatnonzero(np.gcd(np.arange(period), period) == 1), _ROUNDS)
        loss = _Cycle(objective, min(size, _BATCH), np.array(period), strides, float(period))
        if isinstance(settings, PointMethod):
            result = self._fit_point(loss, settings)
        else:
            result = self._fit_svi(loss, settings) if isinstance(settings, SVI) else self._fit_nuts(objective, settings)
        return result.saying(judged_on="predictions")

    def take_steps(self, state: AdamState | None, kind: str, n_rows: int, total: float) -> Result:
        """One pass over a stream's batch. Each minibatch stands for all its ``n_rows``, whose weight is ``total``."""
        size = max(block_rows(len(self.center)), _STREAM_BATCH)
        # The order depends on the stream alone, so a saved model goes on as the original does.
        order, trace = np.random.default_rng(n_rows).permutation(len(self.data.weight)), []
        some = pad_data(take(self.data, order[:_STREAM_BATCH]), _STREAM_BATCH)
        if state is None:
            objective = Standardized.of(Objective.of(self.model, some, kind), self.center, self.spread)
            descent = Descent.at(objective.start(self.starts(0), self.rng))
        else:
            layout, descent = tuple((site, own.shape) for site, own in state.position.items()), state.descent()
            objective = Standardized.of(Objective(self.model, some, kind, layout), self.center, self.spread)
        for rows in np.split(order, range(size, len(order), size)):
            block = objective.on(pad_data(take(self.data, rows), size))
            loss = _OnePass(block, _STREAM_BATCH, np.array(size), np.ones(1, int), float(n_rows), float(len(rows)))
            chain = Chain(AveragedAdam(loss, total, _STREAM_RATE), descent, self.rng)
            trace.append(run_chains([chain], -(-len(rows) // _STREAM_BATCH), progress_bar(False, None, ""))["value"][0])
            descent = chain.state
        values, state = objective.sites(np.asarray(descent.average)), AdamState.of(objective.objective, descent)
        result = Result.point("adam", values, trace=-np.concatenate(trace), n_iter=1, judged_on="predictions")
        return result.keeping(state)

    def _watching(self, objective: Standardized, count: int) -> Standardized:
        return objective.on(take(self.data, np.linspace(0, len(self.data.y) - 1, count).astype(int)))

    def _descend(self, loss: _Cycle, attempt: int, max_iter: int, tol: float, bar: Bar) -> tuple[Run[_Epoch], Descent]:
        total, start = float(self.data.weight.sum()), loss.objective.start(self.starts(attempt), self.rng)
        chain = Chain(Adam(loss, total, _RATE), Descent.at(start), self.rng)
        # A tighter tol must also keep the rate up for longer, or the weights would freeze where they were.
        care, n_steps = max(_TOL / (tol or _TOL), 1), max(_LEAST_STEPS, -(-len(self.data.y) // _BATCH))
        watched = jax.device_put(self._watching(loss.objective, _WATCHED_ROWS))
        training = _Training(chain, watched, n_steps, 1e-4 * total / care**2, min(3 * care, 30))
        return drive(training, begin(_Epoch([training.predictions()])), max_iter, tol, bar), to_host(chain.state)

    def _fit_point(self, loss: _Cycle, settings: PointMethod) -> Result:
        max_iter, tol = settings.max_iter or _MAX_ITER, _TOL if settings.tol is None else settings.tol
        with progress_bar(settings.progress, None, "Adam") as bar:
            runs = [self._descend(loss, attempt, max_iter, tol, bar) for attempt in range(settings.n_init or 1)]
        run, descent = max(runs, key=lambda both: (both[0].state.left < (tol or _TOL), both[0].state.height))
        problems = [] if run.state.left < (tol or _TOL) else [out_of_iterations(max_iter)]
        objective, z = loss.objective, np.asarray(descent.position)
        if settings.name == "map" and not problems and any(map(has_kink, self.model.priors.values())):
            objective, z = _into_kinks(objective, z)
        values, descent = objective.sites(z), descent._replace(position=z)
        state = AdamState.of(loss.objective.objective, descent._replace(average=descent.position, age=descent.n_steps))
        result = Result.point("adam", values, problems, trace=np.array(run.trace[1:]), n_iter=run.n_iter)
        return result.saying(change=run.state.left).keeping(state)

    def _fit_svi(self, loss: _Cycle, settings: SVI) -> Result:
        """Independent normals, which start narrow about a rough point estimate."""
        loc, n_steps = self._descend(loss, 0, 10, _TOL, progress_bar(False, None, ""))[1].position, settings.num_steps
        kernel = Adam(_NegativeElbo(loss), float(self.data.weight.sum()), _RATE, float(n_steps))
        chain = Chain(kernel, Descent.at(np.stack([loc, np.full_like(loc, -3.0)])), self.rng)
        noise, watched = self.rng.standard_normal((_SVI_DRAWS, len(loc))), self._watching(loss.objective, _WATCHED_ROWS)
        trace, predictions = [], []
        with progress_bar(settings.progress, n_steps, "SVI") as bar:
            for count in (n_steps - n_steps // 3, n_steps // 3):
                trace += [run_chains([chain], count, bar)["value"][0]] if count else []
                loc, log_scale = np.asarray(chain.state.position)
                predictions.append(_probabilities(watched, loc + np.exp(log_scale) * noise))
        unsettled = Message(
            "The variational fit had not settled after num_steps={steps}. Raise {@num_steps}, or use {@method='mcmc'}.",
            steps=n_steps,
        )
        # Fewer steps than this cannot widen the normals from their start, however still the predictions are.
        settled = (change := _distance(*predictions)) < _SVI_DRIFT and n_steps >= 4 / _RATE
        noise = self.rng.standard_normal((1, settings.num_samples, len(loc)))
        draws = loss.objective.sites(loc + np.exp(log_scale) * noise)
        result = Result.of("svi", draws, [] if settled else [unsettled], trace=-np.concatenate(trace), n_iter=n_steps)
        note = "SVI treats the weights as independent, which tends to underfit. Check it against {@method='mcmc'}."
        return result.saying(notes=[Message(note)], change=change)

    def _fit_nuts(self, objective: Standardized, settings: Method) -> Result:
        assert isinstance(settings, MCMC)
        origins = [objective.start(self.starts(chain), self.rng) for chain in range(settings.num_chains)]
        frames = [Frame(origin, np.ones_like(origin)) for origin in origins]
        records = run_nuts(objective, frames, lambda frame, _: np.zeros_like(frame.origin), settings, self.rng)
        z, watched = records.pop("position"), self._watching(objective, min(_WATCHED_BY_NUTS, len(self.data.y)))
        # Log odds rank the draws as probabilities do, and do not round to a constant for a certain row.
        logits = np.stack([np.asarray(_logits(watched, own)) for own in z])
        logits = (logits - logits.mean(-1, keepdims=True))[..., logits.shape[-1] == 2 :]
        predictions = Result.of("nuts", {"predictions": logits}).replace(sample_stats=dict(records))
        return judge_chains(predictions, Model()).replace(draws=objective.sites(z))


def _into_kinks(objective: Standardized, z: np.ndarray) -> tuple[Standardized, np.ndarray]:
    """Adam leaves weights hovering about a prior's kink. L-BFGS on all rows brings them to rest in it."""

    def descend(smooth: Rounded, position: np.ndarray, max_iter: int) -> Descended:
        def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = differentiated(objective.replace(objective=smooth), z)
            return float(value), np.asarray(gradient)

        run = lbfgs(
            loss, objective.coordinates(position), min(max_iter, _KINK_STEPS), 1e-12, progress_bar(False, None, "")
        )
        return Descended(np.asarray(objective.position(run.state.position)), list(run.trace[1:]), True)

    if (smooth := rounded(objective.objective, position := np.asarray(objective.position(z)))) is None:
        return objective, z
    smooth, (position, *_) = sharpen(smooth, position, descend, _KINK_ITER, ENOUGH)
    return objective.replace(objective=snapped(smooth, position)), objective.coordinates(position)


def _joined(pieces: Sites, leading: tuple[int, ...] = ()) -> Array:
    return namespace(*pieces.values()).concatenate([piece.reshape(*leading, -1) for piece in pieces.values()], -1)


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    """The root mean square, over rows, of the largest change in a class's probability."""
    return float(np.sqrt((np.abs(first - second).max(1) ** 2).mean()))


def _probabilities(objective: Standardized, z: np.ndarray) -> np.ndarray:
    """Of the objective's rows, averaged over positions of shape (draw, size)."""
    return scipy.special.softmax(np.asarray(_logits(objective, z)), -1).mean(0)


@jax.jit
def _logits(objective: Standardized, z: jax.Array) -> jax.Array:
    return jax.lax.map(lambda own: objective.objective.trace(objective.position(own))[0]["y"]["fn"].logits, z)
