"""Each row's group, its state, depends on that of the row before it."""

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.records import Array, Sites, namespace

from ..blocks import bucket, pad
from ..families.categorical import normalized
from ..noise import Noise
from .base import Assignment, Marks, Shared, indicators
from .markov import (
    Smoothed,
    Trellis,
    draw_path_in_logs,
    improve_stationary,
    simulate_path,
    smooth_in_logs,
    stationary_distribution,
)
from .scaled import draw_path, smooth

MARGIN = 256  # the steps at each end of a piece of long data that only give it context
_ODD = 8  # added to a round length, as rows that are a power of two apart compete for the same lines of the cache
_SIMULATED_STEPS = 100_000  # in one call

_paths = jax.jit(jax.vmap(simulate_path, (0, 0, None, 0)))


def padded_length(n_steps: int) -> int:
    """As ``bucket``, from a lower size: a recursion pays for every step of padding in turn."""
    return (128 if n_steps <= 128 else bucket(n_steps)) + _ODD


class MarkovChain(Assignment):
    """If it is ``stationary``, sequences start from that distribution of the transitions, and "initial" is no site."""

    stationary: bool = False
    in_logs: bool = False

    @property
    def tables(self) -> tuple[str, ...]:
        return ("transition",) if self.stationary else ("initial", "transition")

    def initial(self, values: Sites) -> Array:
        return stationary_distribution(values["transition"]) if self.stationary else values["initial"]

    def trellis(self, values: Sites, log_density: Array, marks: Marks) -> Trellis:
        return Trellis.of(self.initial(values), values["transition"], log_density, marks)

    def smooth(self, values: Sites, log_density: Array, marks: Marks) -> Smoothed:
        return (smooth_in_logs if self.in_logs else smooth)(self.trellis(values, log_density, marks), marks.scored)

    def path(
        self, values: Sites, log_density: Array, marks: Marks, uniform: Array
    ) -> tuple[Array, Array, Array | bool]:
        """A draw of the states, each step's log predictive density, and whether these are exact."""
        trellis = self.trellis(values, log_density, marks)
        return (*draw_path_in_logs(trellis, uniform), True) if self.in_logs else draw_path(trellis, uniform)

    def expect(self, values: Sites, log_density: Array, marks: Marks) -> Shared:
        found, seams = self.smooth(values, log_density, marks), None
        if marks.counted is not None:
            ends = np.array([MARGIN - 1, -MARGIN - 1])
            seams = namespace(marks.weight).stack([found.filtered[:, ends].T, normalized(found.backward[:, ends].T)], 1)
        shares = found.smoothed * marks.scored
        counts = {"initial": (shares * marks.starts).sum(1), "transition": found.moves}
        return Shared(shares, counts, (found.log_predictive * marks.scored).sum(), found.exact, seams)

    def draw(self, values: Sites, log_density: Array, marks: Marks, noise: Noise) -> Shared:
        path, _, exact = self.path(values, log_density, marks, noise.random(marks.weight.shape))
        shares = indicators(path, self.size, marks.weight)
        moves = shares[:, :-1] @ jnp.where(marks.starts, 0, shares)[:, 1:].T
        return Shared(shares, {"initial": (shares * marks.starts).sum(1), "transition": moves}, exact=exact)

    def simulate(self, draws: Sites, marks: Marks, rng: np.random.Generator) -> np.ndarray:
        initial, transition, n_steps = draws["initial"], draws["transition"], len(marks.weight)
        first = pad(np.asarray(marks.first), padded_length(n_steps))
        size, states = int(np.clip(_SIMULATED_STEPS // len(first), 1, 128)), np.empty((len(initial), n_steps), np.int64)
        for start in range(0, len(initial), size):
            own = slice(start, start + size)
            paths = _paths(pad(initial[own], size), pad(transition[own], size), first, rng.random((size, len(first))))
            states[own] = np.asarray(paths)[: len(initial) - start, :n_steps]
        return states

    def maximize(self, values: Sites, counts: Sites, imagined: Sites) -> Sites:
        if not (self.stationary and imagined):
            return super().maximize(values, counts, imagined)
        moves = counts["transition"] + imagined["transition"]
        return {"transition": improve_stationary(values["transition"], moves, counts["initial"])}

    def move(self, values: Sites, counts: Sites, imagined: Sites, noise: Noise) -> Sites:
        found = super().move(values, counts, imagined, noise)
        if not (self.stationary and found):
            return found
        starts = counts["initial"]  # the move ignored the first states, so a Metropolis step follows
        odds = jnp.where(starts > 0, self.initial(found) / self.initial(values), 1)
        accepted = -noise.standard_exponential() < (starts * jnp.log(odds)).sum()
        return {"transition": jnp.where(accepted, found["transition"], values["transition"])}

    def start(self, allowed: Sites, rng: np.random.Generator, scatter: bool) -> Sites:
        """States tend to last."""
        lasting = 1 + np.eye(self.size) * self.size * (rng.uniform(0, 2) if scatter else 2)
        return super().start(allowed | {"transition": allowed["transition"] * lasting}, rng, scatter)

    def renamed(self, tables: Sites, order: np.ndarray) -> Sites:
        moved = super().renamed(tables, order)
        if "transition" in moved:
            moved["transition"] = np.take_along_axis(np.asarray(moved["transition"]), order[:, None], 2)
        return moved

    def position(self, values: Sites) -> Array:
        return values["transition"].diagonal(0, -2, -1)

    def carefully(self) -> "MarkovChain":
        return self.replace(in_logs=True)
