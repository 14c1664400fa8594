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
from pgm.core.records import Array, Record, Sites, namespace

from ..blocks import bucket, in_threads, pad
from ..either import evaluate
from ..families.categorical import normalized
from ..keyed_random import KeyedRandom
from .emissions import Cells, Emission, indicators
from .markov import Trellis, forward_in_logs, simulate_path, viterbi
from .model import LatentModel, Tally, add_tallies, rule_out
from .scaled import Lanes, Smoothing, draw_paths, smooth

_STEPS_A_CALL = 2**15  # over all the draws, or all the sequences, that one call takes
_ODD = 8  # added to a round length, as rows that are a power of two apart compete for the same lines of the cache
_PIECE, _MARGIN = 16384, 256  # the most steps in a piece of long data, and those at each end that only give it context
_AGREEMENT = 1e-12
_MOST_MISMATCHES = 3
_FEW_STATES = 8  # up to which the loops over steps take no longer than the work around them
_FOR_EM = ("log_predictive", "shares", "moves")


class Steps(Record):
    """Sequences laid end to end. Each step has its sequence's weight, and steps of weight 0 are padding."""

    cells: Cells
    first: Array
    known: Array | None
    weight: Array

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

    def placed(self, model: LatentModel, n_lanes: int) -> "Steps":
        """With the cells on the host or the device, whichever suits this many parameter values at once."""
        emission, X = model.emission, self.cells.x.T
        X = X if self.cells.observed is None else np.where(self.cells.observed.T, X, np.nan)
        place = emission.for_numpy if emission.suits_numpy(X, n_lanes * model.size) else jax.device_put
        return self.replace(cells=place(self.cells))

    def trellis(self, emission: Emission, initial: Array, values: Sites) -> Trellis:
        log_emission = self._as_known(emission.log_density(values, self.cells))
        return Trellis(initial, values["transition"], log_emission.T, self.first)

    def lanes(self, model: LatentModel, values: Sites) -> Lanes:
        """For values whose first axis is the lane."""
        emission = model.emission
        log_emission = self._as_known(evaluate(type(emission).log_density, self.cells.x, emission, values, self.cells))
        return Lanes(model.initial(values), values["transition"], log_emission, self.first)

    def assign(self, model: LatentModel, values: Sites, rng: np.random.Generator) -> Tally:
        """One draw of the path for each chain, which is the first axis of the values. It has no likelihood."""
        n_chains = len(values["transition"])
        paths = draw_paths(self.lanes(model, values), rng.random((n_chains, len(self.weight)))).path
        shares = indicators(paths, model.size, self.weight)
        moves = shares[..., :-1] @ (shares * ~self.first)[..., 1:].mT
        return self.tally(model, values, None, shares, moves, model.emission.noise(self.cells, rng, n_chains))

    def tally(
        self, model: LatentModel, values: Sites, total: Any, shares: Array, moves: Array, noise: Array = None
    ) -> Tally:
        counts = {"initial": shares[..., self.first].sum(-1), "transition": moves}
        sums = evaluate(type(model.emission).sums, self.cells.x, model.emission, values, self.cells, shares, noise)
        return Tally(total, counts, sums)

    def _as_known(self, log_density: Array) -> Array:
        """Without the states that a step is known not to have, and with 0 for padding."""
        log_density = rule_out(log_density, self.known)
        if namespace(log_density, self.weight) is np and self.weight[-1] > 0:
            return log_density
        return namespace(log_density, self.weight).where(self.weight > 0, log_density, 0)


class HiddenMarkov(dist.Distribution):
    """Sequences of shape (steps, columns), with the states summed out.

    ``steps`` says where each sequence begins, which cells are gaps and which states are known. A value's
    gaps are marginalised, and its density is the joint one with the known states.
    """

    support = dist.constraints.real_matrix

    def __init__(self, initial: Array, emission: Emission, values: Sites, steps: Steps) -> None:
        self.initial, self.emission, self.values, self.steps = initial, emission, values, steps
        super().__init__((), steps.cells.x.shape[::-1], validate_args=False)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        def of_table(table: Array) -> Array:
            steps = self.steps.replace(cells=self.steps.cells._replace(x=table.T * 1.0))
            return forward_in_logs(steps.trellis(self.emission, self.initial, self.values))[1] @ steps.weight

        return jnp.vectorize(of_table, signature="(t,d)->()")(value)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        first = jnp.tile(self.steps.first, int(np.prod(sample_shape)))
        return simulate_steps(self.emission, self.initial, self.values, first, key)[0].reshape(self.shape(sample_shape))


class SequenceRows:
    """The training sequences, on the host. ``known`` is each step's state, or -1."""

    def __init__(
        self, model: LatentModel, X: np.ndarray, first: np.ndarray, known: np.ndarray | None, weight: np.ndarray
    ) -> None:
        self.X, self.first, self.weight, self._model = model.read(X), first, weight, model
        self.known = None if known is None or (known < 0).all() else known
        self._mismatches = 0

    def expect(self, model: LatentModel, values: Sites) -> Tally:
        values = to_host(values)
        if len(self.X) > _PIECE and self._mismatches < _MOST_MISMATCHES:
            if (found := self._expect_in_pieces(values)) is not None:
                return found
            self._mismatches += 1

        def tally(steps: Steps) -> Tally:
            fields = smooth(self._lanes(steps, values), steps.weight, _FOR_EM)
            return self._tally(steps, values, steps.weight, *fields)

        return add_tallies(in_threads(tally, self._groups))

    def _expect_in_pieces(self, values: Sites) -> Tally | None:
        """Overlapping pieces, each in the cache and on any core, or ``None`` if that would change the answer.

        A chain that mixes forgets a margin's distant end. Where two pieces meet, both then find the same
        forward and backward messages, which proves each piece's right, from the ends inward.
        """

        def begin(piece: tuple[Steps, np.ndarray]) -> tuple[Steps, Smoothing]:
            return piece[0], Smoothing(self._lanes(piece[0], values), piece[1])

        def finish(steps: Steps, found: Smoothing) -> tuple[Tally | None, Any]:
            if not found.exact:
                return None, None
            ends = [_MARGIN - 1, -_MARGIN - 1]
            seams = np.array([found.filtered[0][:, ends].T, normalized(found.backward[0][:, ends].T)]).swapaxes(0, 1)
            return self._tally(steps, values, found.weight, *(getattr(found, field) for field in _FOR_EM)), seams

        if self._model.size <= _FEW_STATES and isinstance(self._pieces[0][0].cells.x, np.ndarray):
            # Threads would wait for each other's Python. Instead, a piece's loops run while the last is added up.
            ahead = itertools.pairwise(itertools.chain(map(begin, self._pieces), [None]))
            results = [finish(*begun) for begun, _ in ahead if begun]
        else:
            results = list(in_threads(lambda piece: finish(*begin(piece)), self._pieces))
        tallies, seams = zip(*results, strict=True)
        if any(tally is None for tally in tallies):
            return None
        before, after = np.array(seams)[:-1, 1], np.array(seams)[1:, 0]
        return add_tallies(tallies) if np.allclose(before, after, rtol=_AGREEMENT, atol=0) else None

    def _lanes(self, steps: Steps, values: Sites) -> Lanes:
        return steps.lanes(self._model, {site: value[None] for site, value in values.items()})

    def _tally(self, steps: Steps, values: Sites, weight: np.ndarray, *fields: np.ndarray) -> Tally:
        log_predictive, shares, moves = (field[0] for field in fields)
        return steps.tally(self._model, values, (log_predictive * weight).sum(), shares, moves)

    def whole(self, n_chains: int) -> Steps:
        """Each sequence as often as its weight says, since every copy has its own path."""
        sequences = np.split(np.arange(len(self.X)), np.flatnonzero(self.first)[1:])
        rows = np.concatenate([np.tile(own, int(self.weight[own[0]])) for own in sequences])
        return self._steps(rows, np.ones(len(rows)), n_lanes=n_chains)

    @functools.cached_property
    def _pieces(self) -> list[tuple[Steps, Array]]:
        """Each with the weights of the steps that it counts."""
        pieces, n_pieces = [], -(-len(self.X) // (_PIECE - 2 * _MARGIN))
        size = padded_length(-(-len(self.X) // n_pieces) + 2 * _MARGIN)
        for start in range(0, len(self.X) - _MARGIN, size - 2 * _MARGIN):
            rows = slice(start, start + size)
            steps = self._steps(rows, self.weight[rows], size)
            counted = steps.weight.copy()
            counted[: _MARGIN if start else 0] = counted[-_MARGIN:] = 0
            pieces.append((steps, counted))
        return pieces

    @functools.cached_property
    def _groups(self) -> list[Steps]:
        """Whole sequences, in groups that stay in the cache."""
        edges, starts = [0], np.append(np.flatnonzero(self.first), len(self.X))
        while edges[-1] < len(self.X):
            furthest = np.searchsorted(starts, edges[-1] + _STEPS_A_CALL, side="right") - 1
            edges.append(starts[max(furthest, np.searchsorted(starts, edges[-1]) + 1)])
        spans = [slice(*span) for span in itertools.pairwise(edges)]
        return [self._steps(span, self.weight[span]) for span in spans]

    def _steps(self, rows: Any, weight: np.ndarray, size: int | None = None, n_lanes: int = 1) -> Steps:
        emission, known = self._model.emission, None if self.known is None else self.known[rows]
        steps = Steps.of(emission, self.X[rows], self.first[rows], known, weight, size)
        return steps.placed(self._model, n_lanes)


def padded_length(n_steps: int) -> int:
    """As ``bucket``, from a lower size: a recursion pays for every step of padding in turn."""
    return (128 if n_steps <= 128 else bucket(n_steps)) + _ODD


def by_draw(
    model: LatentModel, draws: Sites, steps: Steps, field: str, rng: np.random.Generator | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For a few draws at a time: each step's log predictive density, and a field of ``Smoothed`` or a "path".

    Both have shape (draws, padded steps, ...). A path needs an ``rng``.
    """
    n_draws, length = len(draws["transition"]), len(steps.weight)
    size = 1 if n_draws == 1 else int(np.clip(_STEPS_A_CALL // length, 1, 64))
    steps = steps.placed(model, size)
    for start in range(0, n_draws, size):
        lanes = steps.lanes(model, {site: pad(value[start : start + size], size) for site, value in draws.items()})
        if rng is None:
            log_predictive, values = smooth(lanes, steps.weight, ("log_predictive", field))
        else:
            found = draw_paths(lanes, rng.random((size, length)))
            log_predictive, values = found.log_predictive, found.path
        yield log_predictive[: n_draws - start], np.moveaxis(values[: n_draws - start], -1, 1)


@jax.jit
def best_path(model: LatentModel, values: Sites, steps: Steps) -> jax.Array:
    return viterbi(steps.trellis(model.emission, model.initial(values), values))


@jax.jit
def simulate_steps(
    emission: Emission, initial: Array, values: Sites, first: Array, key: Array
) -> tuple[jax.Array, jax.Array]:
    """Rows and their states."""
    rng = KeyedRandom(key)
    path = simulate_path(initial, values["transition"], first, rng.random(first.shape))
    return emission.sample(values, path, rng.next_key()), path
