"""Each row's group, its state, depends on that of the row before it."""

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from ..blocks import bucket, pad
from ..families.categorical import normalized
from ..families.statistics import ratio
from ..noise import Noise
from .base import Assignment, Marks, Shared, indicators
from .markov import (
    Smoothed,
    Trellis,
    draw_path_in_logs,
    improve_stationary,
    pairs,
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

    def transition(self, values: Sites, marks: Marks) -> Array:
        """Shape (..., states, states), and under a logit a last axis for the step that is left."""
        if not self.logit or marks.covariates is None:
            return values["transition"]
        log_probs = self.logit.log_probs(values, marks.covariates)
        return namespace(log_probs).exp(log_probs)

    def trellis(self, values: Sites, log_density: Array, marks: Marks) -> Trellis:
        return Trellis.of(self.initial(values), self.transition(values, marks), log_density, marks)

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
        counts = {"initial": (shares * marks.starts).sum(1)} | self._counts(found.moves, marks)
        return Shared(shares, counts, (found.log_predictive * marks.scored).sum(), found.exact, seams)

    def draw(self, values: Sites, log_density: Array, marks: Marks, noise: Noise) -> Shared:
        path, _, exact = self.path(values, log_density, marks, noise.random(marks.weight.shape))
        shares = indicators(path, self.size, marks.weight)
        moves = pairs(shares, jnp.where(marks.starts, 0, shares), 3 if self.logit else 2)
        return Shared(shares, {"initial": (shares * marks.starts).sum(1)} | self._counts(moves, marks), exact=exact)

    def simulate(self, draws: Sites, marks: Marks, rng: np.random.Generator) -> np.ndarray:
        n_draws, n_steps = len(draws["initial"]), len(marks.weight)
        length = padded_length(n_steps)
        marks = jax.tree.map(lambda own: pad(own.T, length).T, marks)
        size, states = int(np.clip(_SIMULATED_STEPS // length, 1, 128)), np.empty((n_draws, n_steps), np.int64)
        for start in range(0, n_draws, size):
            some = {site: pad(draws[site][start : start + size], size) for site in ("initial", *self.sites)}
            paths = _paths(some["initial"], self.transition(some, marks), marks.first, rng.random((size, length)))
            states[start : start + size] = np.asarray(paths)[: n_draws - start, :n_steps]
        return states

    def maximize(self, values: Sites, counts: Sites, imagined: Sites, priors: Priors) -> Sites:
        if not (self.stationary and imagined):
            return super().maximize(values, counts, imagined, priors)
        moves = counts["transition"] + imagined["transition"]
        return {"transition": improve_stationary(values["transition"], moves, counts["initial"])}

    def move(self, values: Sites, counts: Sites, imagined: Sites, priors: Priors, noise: Noise) -> Sites:
        found = super().move(values, counts, imagined, priors, noise)
        if not (self.stationary and found):
            return found
        starts = counts["initial"]  # the move ignored the first states, so a Metropolis step follows
        odds = jnp.where(starts > 0, self.initial(found) / self.initial(values), 1)
        accepted = -noise.standard_exponential() < (starts * jnp.log(odds)).sum()
        return {"transition": jnp.where(accepted, found["transition"], values["transition"])}

    def score(self, values: Sites, counts: Sites) -> Sites:
        found = super().score(values, counts)
        if not self.stationary:
            return found
        shares = stationary_distribution(values["transition"])  # its derivative is by the chain's fundamental matrix
        slope = np.linalg.solve(np.eye(self.size) - values["transition"] + shares, ratio(counts["initial"], shares))
        return {"transition": found["transition"] + np.outer(shares, slope)}

    def start(self, allowed: Sites, rng: np.random.Generator, scatter: bool) -> Sites:
        """States tend to last."""
        lasting = 1 + np.eye(self.size) * self.size * (rng.uniform(0, 2) if scatter else 2)
        return super().start(allowed | {"transition": allowed["transition"] * lasting}, rng, scatter)

    def renamed(self, tables: Sites, order: np.ndarray) -> Sites:
        moved = super().renamed(tables, order)
        for site in moved.keys() & set(self.sites) - {"initial"}:
            moved[site] = moved[site].swapaxes(1, 2)[np.arange(len(order))[:, None], order].swapaxes(1, 2)
        return moved

    def position(self, values: Sites) -> Array:
        return values["transition"].diagonal(0, -2, -1)

    def carefully(self) -> "MarkovChain":
        return self.replace(in_logs=True)
