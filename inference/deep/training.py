"""Adam on the bound of Kingma, Rezende, Mohamed and Welling (2014), in float32.

The compiled loop holds a pool of rows whose size is fixed, and the host replaces the pool now and then. So neither the
kernel nor the memory depends on the number of rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.errors import InputError
from pgm.core.precision import to_host
from pgm.core.priors import unwrap
from pgm.core.progress import Bar
from pgm.core.records import Array, Sites

from ..noise import Noise
from ..solvers.chains import Chain, MarkovKernel, run_chains
from .bounds import Chance, log_weights, unlabelled_bound
from .networks import Autoencoder, Network

A = TypeVar("A", bound=Autoencoder)
State = tuple[dict[str, Network], Any, Sites]  # the networks, the optimiser's moments, and the last step's figures

BATCH = 100
_MOST_BATCHES, _POOL_CELLS = 64, 5_000_000
_LABELLED_BATCHES = 16
_PASSES, _PASSES_OVER_FEATURES = 2, 8  # over one pool
_WARMUP = 0.02  # of the steps
_USED = 0.1  # the variance of a latent dimension's mean over the rows, of the prior's 1, below which it is dropped


class Pool(NamedTuple):
    """Rows in random order. With ``spread``, a row is a normal distribution, from which each step draws afresh."""

    X: Array
    y: Array
    spread: Array | None = None


Draw = Callable[[int], Pool]  # so many rows, each as likely as its weight


class Objective(NamedTuple):
    """A row's mean bound, plus ``label_weight`` times the mean log probability that the guide gives a label.

    ``offset`` is added to the guide's logits there, if the labelled rows hold the classes in other shares than all do.
    ``precision`` is a row's share of that of the weights' normal prior, which the first stage does without.
    """

    labelled: Draw
    unlabelled: Draw | None = None
    labelled_share: float = 1.0
    label_weight: float = 0.0
    offset: Array | float = 0.0
    precision: float = 0.0


class Schedule(NamedTuple):
    n_steps: int
    rate: float
    decay: float


class _Step(MarkovKernel[State]):
    model: Autoencoder
    labelled: Pool
    unlabelled: Pool | None
    numbers: Sites

    def step(self, state: State, noise: Noise, iteration: jax.Array) -> State:
        import optax  # slow to import

        (networks, moments, _), numbers = state, self.numbers
        gradient, figures = jax.grad(self._loss, has_aux=True)(networks, noise, iteration)
        done = (iteration + 0.5).astype(jnp.float32) / numbers["n_steps"]
        rate = numbers["rate"] * jnp.minimum(jnp.minimum(done / _WARMUP, 1), 2 * (1 - done))
        changes, moments = optax.adamw(rate, weight_decay=numbers["decay"]).update(gradient, moments, networks)
        return optax.apply_updates(networks, changes), moments, figures

    def record(self, state: State) -> Sites:
        return state[2]

    def _loss(self, networks: dict[str, Network], noise: Noise, iteration: jax.Array) -> tuple[jax.Array, Sites]:
        model, numbers, chance = self.model.replace(**networks), self.numbers, Chance(noise, (BATCH,))
        X, y = self._batch(self.labelled, noise, iteration)
        seen = model.layout.blurred(X, noise) if model.classifier is None else X
        weights, log_q = log_weights(model, X, y, chance, seen, exact_kl=True)
        is_label = y[:, None] == np.arange(len(model.class_prob))
        bound, label_loss = weights.mean(), -(is_label * jax.nn.log_softmax(log_q + numbers["offset"])).sum() / BATCH
        if self.unlabelled is not None:
            others = unlabelled_bound(model, self._batch(self.unlabelled, noise, iteration)[0], chance).mean()
            bound = others + numbers["labelled_share"] * (bound - others)
        loss = numbers["label_weight"] * label_loss - bound
        if model.classifier is not None:
            squares = {name: sum((own**2).sum() for own in network.weights) for name, network in networks.items()}
            squares["classifier"] *= numbers["label_weight"]
            loss += numbers["precision"] / 2 * sum(squares.values())
        return loss, {"bound": bound.astype(jnp.float32), "label_loss": label_loss, "loss": loss.astype(jnp.float32)}

    def _batch(self, pool: Pool, noise: Noise, iteration: jax.Array) -> tuple[Array, Array]:
        first = iteration % (len(pool.y) // BATCH) * BATCH
        X, y, spread = jax.tree.map(lambda own: jax.lax.dynamic_slice_in_dim(own, first, BATCH), pool)
        if spread is None:
            return self.model.layout.flipped(X, noise), y
        return X + spread * noise.standard_normal(X.shape).astype(X.dtype), y


def pool_size(model: Autoencoder) -> int:
    return BATCH * int(np.clip(_POOL_CELLS // (BATCH * model.cells.width), 1, _MOST_BATCHES))


def train(
    model: A, objective: Objective, schedule: Schedule, rng: np.random.Generator, bar: Bar
) -> tuple[A, dict[str, np.ndarray]]:
    """The model with its own networks trained, and each step's figures. What is below it stays as it is."""
    import optax

    size, below, alone = pool_size(model), jax.device_put(model.below), jax.device_put(model.replace(below=None))
    few = size if objective.unlabelled is None else min(size, _LABELLED_BATCHES * BATCH)
    constants = {name: getattr(objective, name) for name in ("labelled_share", "label_weight", "offset", "precision")}
    with np.errstate(over="ignore"):
        numbers: Sites = {
            name: np.asarray(value, np.float32) for name, value in (constants | schedule._asdict()).items()
        }

    def pool(draw: Draw | None, n_rows: int) -> Any:
        if draw is None:
            return None
        return draw(n_rows) if below is None else _features(below, draw(n_rows))

    def kernel() -> _Step:
        return _Step(alone, pool(objective.labelled, few), pool(objective.unlabelled, size), numbers)

    blank = dict.fromkeys(("bound", "label_loss", "loss"), np.zeros((), np.float32))
    shapes = jax.eval_shape(optax.adamw(1.0).init, model.networks)
    start: State = model.networks, jax.tree.map(lambda own: np.zeros(own.shape, own.dtype), shapes), Sites(blank)
    chain, stride = Chain(kernel(), start, rng), size // BATCH * (_PASSES if below is None else _PASSES_OVER_FEATURES)
    figures: list[dict[str, np.ndarray]] = []
    while left := schedule.n_steps - chain.iteration:
        if figures:
            chain.kernel = jax.device_put(kernel())
        figures.append(run_chains([chain], min(stride, left), bar))
        _refuse_divergence(figures[-1]["loss"][0], chain)
    trace = {name: np.concatenate([own[name][0] for own in figures], dtype=float) for name in blank}
    return model.replace(**to_host(chain.state[0])), trace


def used_dimensions(model: Autoencoder, pool: Pool) -> tuple[np.ndarray, np.ndarray]:
    """The latent dimensions that tell rows apart, or else the one that comes nearest; and whether each does."""
    variance = np.var(np.asarray(_features(model, pool).X), 0)
    kept = np.flatnonzero(variance >= min(_USED, variance.max()))
    return kept, variance[kept] >= _USED


@jax.jit
def _features(model: Autoencoder, pool: Pool) -> Pool:
    normal = unwrap(Chance().run(model.guide, pool.X, jnp.zeros_like(pool.y))["z"]["fn"])
    return Pool(normal.loc, pool.y, normal.scale)


def _refuse_divergence(losses: np.ndarray, chain: Chain[State]) -> None:
    """A gradient whose square overflows stops Adam without a sign in the loss, so its moments are checked too."""
    if not (np.isfinite(losses).all() and all(np.isfinite(own).all() for own in jax.tree.leaves(chain.state))):
        raise InputError(
            "The loss diverged within {step} steps: it or its gradient is too large for float32. Lower "
            "{@label_weight}, and check for values far outside those of the first batch.",
            cause="diverging loss",
            step=f"{chain.iteration:,}",
        )
