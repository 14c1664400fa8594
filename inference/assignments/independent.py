"""Each row has its own group, whose label is known, hidden, or known for some rows."""

import numpy as np

from pgm.core.records import Array, Sites, namespace

from ..either import log_of
from ..families.categorical import draw_levels
from ..noise import Noise
from .base import Assignment, Marks, Shared, choose, indicators


class Independent(Assignment):
    """``site`` holds the probabilities of the groups."""

    site: str

    @property
    def tables(self) -> tuple[str, ...]:
        return (self.site,)

    def log_weights(self, values: Sites, marks: Marks) -> Array:
        """Of each group before a row's values are seen, shape (..., groups, rows or 1)."""
        if self.logit and marks.covariates is not None:
            return self.logit.log_probs(values, marks.covariates)
        return log_of(values[self.site])[..., None]

    def expect(self, values: Sites, log_density: Array, marks: Marks) -> Shared:
        odds, peak = self._odds(values, log_density, marks)
        total = odds.sum(0)
        shares = odds * (marks.weight / total)
        return self._shared(shares, marks, ((namespace(total).log(total) + peak) * marks.weight).sum())

    def draw(self, values: Sites, log_density: Array, marks: Marks, noise: Noise) -> Shared:
        labels = choose(self._odds(values, log_density, marks)[0], noise.random(marks.weight.shape))
        return self._shared(indicators(labels, self.size, marks.weight), marks)

    def simulate(self, draws: Sites, marks: Marks, rng: np.random.Generator) -> np.ndarray:
        def of_draws(some: slice) -> np.ndarray:
            probs = np.exp(self.log_weights({site: draws[site][some] for site in self.sites}, marks))
            return draw_levels(rng, probs.mT, (len(probs), len(marks.weight)))

        size = max(1, 1_000_000 // (len(marks.weight) * self.size))
        return np.concatenate([of_draws(slice(at, at + size)) for at in range(0, len(draws[self.site]), size)])

    def _shared(self, shares: Array, marks: Marks, log_likelihood: Array | None = None) -> Shared:
        return Shared(shares, self._counts(shares if self.logit else shares.sum(1), marks), log_likelihood)

    def _odds(self, values: Sites, log_density: Array, marks: Marks) -> tuple[Array, Array]:
        """Of each group against the row's most probable one, and the log joint density of that one."""
        log_joint = marks.allowing(log_density + self.log_weights(values, marks))
        peak = log_joint.max(0)
        return namespace(peak).exp(log_joint - peak), peak
