"""Sequences from a hidden Markov model: their distribution, their E step, and what draws say of their states."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.precision import to_host
from pgm.core.records import AnyArray, Record, Sites

from .blocks import bucket, in_threads, pad
from .emissions import Cells, Emission
from .keyed_random import KeyedRandom
from .latent import LatentModel, Tally, add_tallies, rule_out
from .markov import Trellis, draw_path, forward_backward, forward_in_logs, simulate_path, viterbi

_STEPS_A_CALL = 2**15  # over all the draws, or all the sequences, that one call takes
_PIECE, _MARGIN = 8192, 256  # steps in a piece of long data, and those at each end that only give it context
_AGREEMENT = 1e-12
_MOST_MISMATCHES = 3


class Steps(Record):
    """Sequences laid end to end. Each step has its sequence's weight, and steps of weight 0 are padding."""

    cells: Cells
    first: AnyArray
    known: AnyArray | None
    weight: AnyArray

    @classmethod
    def of(
        cls,
        emission: Emission,
        X: np.ndarray,
        first: np.ndarray,
        known: np.ndarray | None,
        weight: np.ndarray,
        size: int | None = None,
    ) -> "Steps":
        size = size or padded_length(len(X))
        extra = (0, size - len(X))
        return cls(
            emission.cells(pad(X, size)),
            np.pad(first, extra, constant_values=True),
            None if known is None or (known < 0).all() else np.pad(known, extra, constant_values=-1),
            np.pad(weight, extra),
        )

    def trellis(self, emission: Emission, initial: AnyArray, values: Sites) -> Trellis:
        log_density = rule_out(emission.log_density(values, self.cells), self.known)
        return Trellis(initial, values["transition"], jnp.where(self.weight > 0, log_density, 0).T, self.first)

    def assign(self, model: LatentModel, values: Sites, rng: KeyedRandom, in_logs: bool) -> tuple[Tally, AnyArray]:
        """One draw of the path, and whether the recursion was exact."""
        trellis = self.trellis(model.emission, model.initial(values), values)
        path, log_predictive, exact = draw_path(trellis, rng.random(self.weight.shape), in_logs)
        shares = (path == jnp.arange(model.size)[:, None]) * self.weight
        counts = {"initial": shares @ self.first, "transition": shares[:, :-1] @ (shares * ~self.first)[:, 1:].T}
        return Tally(log_predictive @ self.weight, counts, model.emission.sums(values, self.cells, shares, rng)), exact


class HiddenMarkov(dist.Distribution):
    """Sequences of shape (steps, columns), with the states summed out.

    ``steps`` says where each sequence begins, which cells are gaps and which states are known. A value's
    gaps are marginalised, and its density is the joint one with the known states.
    """

    support = dist.constraints.real_matrix

    def __init__(self, initial: AnyArray, emission: Emission, values: Sites, steps: Steps) -> None:
        self.initial, self.emission, self.values, self.steps = initial, emission, values, steps
        super().__init__((), steps.cells.x.shape[::-1], validate_args=False)

    def log_prob(self, value: AnyArray, intermediates: Any = None) -> AnyArray:
        def of_table(table: AnyArray) -> AnyArray:
            steps = self.steps.replace(cells=self.steps.cells._replace(x=table.T * 1.0))
            return forward_in_logs(steps.trellis(self.emission, self.initial, self.values))[1] @ steps.weight

        return jnp.vectorize(of_table, signature="(t,d)->()")(value)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> AnyArray:
        first = jnp.tile(self.steps.first, int(np.prod(sample_shape)))
        return simulate_steps(self.emission, self.initial, self.values, first, key)[0].reshape(self.shape(sample_shape))


class SequenceRows:
    """The training sequences, on the host. ``known`` is each step's state, or -1."""

    def __init__(
        self, model: LatentModel, X: np.ndarray, first: np.ndarray, known: np.ndarray | None, weight: np.ndarray
    ) -> None:
        self.X, self.first, self.weight, self._emission = model.read(X), first, weight, model.emission
        self.known = None if known is None or (known < 0).all() else known
        self._mismatches = 0

    def expect(self, model: LatentModel, values: Sites) -> Tally:
        if len(self.X) > 2 * _PIECE and self._mismatches < _MOST_MISMATCHES:
            if (found := self._expect_in_pieces(model, values)) is not None:
                return found
            self._mismatches += 1

        def tally(steps: Steps) -> Tally:
            found, exact, _ = to_host(_expect(model, values, steps, steps.weight, False))
            return found if exact else to_host(_expect(model, values, steps, steps.weight, True))[0]

        return add_tallies(in_threads(tally, self._groups))

    def _expect_in_pieces(self, model: LatentModel, values: Sites) -> Tally | None:
        """Overlapping pieces, each in the cache and on any core, or ``None`` if that would change the answer.

        A chain that mixes forgets a margin's distant end. Where two pieces meet, both then find the same
        filtered and smoothed probabilities, which proves each piece's messages right, from the ends inward.
        """
        values = jax.device_put(values)
        found = list(in_threads(lambda piece: to_host(_expect(model, values, *piece, False)), self._pieces))
        tallies, exact, seams = zip(*found, strict=True)
        before, after = np.array(seams)[:-1, 1], np.array(seams)[1:, 0]
        return add_tallies(tallies) if all(exact) and np.allclose(before, after, rtol=_AGREEMENT, atol=0) else None

    def whole(self) -> Steps:
        """Each sequence as often as its weight says, since every copy has its own path."""
        sequences = np.split(np.arange(len(self.X)), np.flatnonzero(self.first)[1:])
        rows = np.concatenate([np.tile(own, int(self.weight[own[0]])) for own in sequences])
        return self._steps(rows, np.ones(len(rows)))

    @functools.cached_property
    def _pieces(self) -> list[tuple[Steps, AnyArray]]:
        """Each with the weights of the steps that it counts."""
        pieces = []
        for start in range(0, len(self.X) - _MARGIN, _PIECE - 2 * _MARGIN):
            rows = slice(start, start + _PIECE)
            steps = self._steps(rows, self.weight[rows], _PIECE)
            counted = steps.weight.copy()
            counted[: _MARGIN if start else 0] = counted[-_MARGIN:] = 0
            pieces.append((steps, counted))
        return jax.device_put(pieces)

    @functools.cached_property
    def _groups(self) -> list[Steps]:
        """Whole sequences, in groups that stay in the cache."""
        edges, starts = [0], np.append(np.flatnonzero(self.first), len(self.X))
        while edges[-1] < len(self.X):
            furthest = np.searchsorted(starts, edges[-1] + _STEPS_A_CALL, side="right") - 1
            edges.append(starts[max(furthest, np.searchsorted(starts, edges[-1]) + 1)])
        spans = [slice(*span) for span in itertools.pairwise(edges)]
        return jax.device_put([self._steps(span, self.weight[span]) for span in spans])

    def _steps(self, rows: Any, weight: np.ndarray, size: int | None = None) -> Steps:
        known = None if self.known is None else self.known[rows]
        return Steps.of(self._emission, self.X[rows], self.first[rows], known, weight, size)


def padded_length(n_steps: int) -> int:
    """As ``bucket``, from a lower size: a recursion pays for every step of padding in turn."""
    return 128 if n_steps <= 128 else bucket(n_steps)


def by_draw(
    model: LatentModel, draws: Sites, steps: Steps, field: str, rng: np.random.Generator | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For a few draws at a time: each step's log predictive density, and a field of ``Smoothed`` or a "path".

    Both have shape (draws, padded steps, ...). A path needs an ``rng``.
    """
    n_draws, length = len(draws["transition"]), len(steps.weight)
    size = 1 if n_draws == 1 else int(np.clip(_STEPS_A_CALL // length, 1, 64))
    model, steps = jax.device_put((model, steps))
    for start in range(0, n_draws, size):
        some = {site: pad(value[start : start + size], size) for site, value in draws.items()}
        uniform = None if rng is None else rng.random((size, length))
        log_predictive, values, exact = to_host(_by_draw(model, some, steps, uniform, field, False))
        if not exact.all():
            log_predictive, values, _ = to_host(_by_draw(model, some, steps, uniform, field, True))
        yield log_predictive[: n_draws - start], values[: n_draws - start]


@jax.jit
def best_path(model: LatentModel, values: Sites, steps: Steps) -> jax.Array:
    return viterbi(steps.trellis(model.emission, model.initial(values), values))


@jax.jit
def simulate_steps(
    emission: Emission, initial: AnyArray, values: Sites, first: AnyArray, key: AnyArray
) -> tuple[jax.Array, jax.Array]:
    """Rows and their states."""
    rng = KeyedRandom(key)
    path = simulate_path(initial, values["transition"], first, rng.random(first.shape))
    return emission.sample(values, path, rng.next_key()), path


@functools.partial(jax.jit, static_argnames="in_logs")
def _expect(model: LatentModel, values: Sites, steps: Steps, weight: AnyArray, in_logs: bool) -> Any:
    """The tally, whether it is exact, and the state probabilities at the two steps where a piece meets others."""
    found = forward_backward(steps.trellis(model.emission, model.initial(values), values), weight, in_logs)
    shares = found.smoothed.T * weight
    counts = {"initial": shares @ steps.first, "transition": found.moves}
    tally = Tally(found.log_predictive @ weight, counts, model.emission.sums(values, steps.cells, shares))
    ends = (_MARGIN - 1, -_MARGIN - 1) if len(weight) == _PIECE else ()
    return tally, found.exact, jnp.array([[found.filtered[step], found.smoothed[step]] for step in ends])


@functools.partial(jax.jit, static_argnames=("field", "in_logs"))
def _by_draw(model: LatentModel, draws: Sites, steps: Steps, uniform: AnyArray, field: str, in_logs: bool) -> Any:
    def of_draw(inputs: tuple[Sites, AnyArray]) -> Any:
        values, uniform = inputs
        trellis = steps.trellis(model.emission, model.initial(values), values)
        if field == "path":
            path, log_predictive, exact = draw_path(trellis, uniform, in_logs)
            return log_predictive, path, exact
        found = forward_backward(trellis, steps.weight, in_logs)
        return found.log_predictive, getattr(found, field), found.exact

    return jax.lax.map(of_draw, (draws, uniform))
