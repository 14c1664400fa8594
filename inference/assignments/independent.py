"""Each row has its own group, whose label is known, hidden, or known for some rows."""

import numpy as np

from pgm.core.records import Array, Sites, namespace

from ..either import log_of
from ..noise import Noise
from .base import Assignment, Marks, Shared, choose, indicators


class Independent(Assignment):
    """``site`` holds the probabilities of the groups."""

    site: str

    @property
    def tables(self) -> tuple[str, ...]:
        return (self.site,)

    def expect(self, values: Sites, log_density: Array, marks: Marks) -> Shared:
        odds, peak = self._odds(values, log_density, marks)
        total = odds.sum(0)
        shares = odds * (marks.weight / total)
        return Shared(shares, {self.site: shares.sum(1)}, ((namespace(total).log(total) + peak) * marks.weight).sum())

    def draw(self, values: Sites, log_density: Array, marks: Marks, noise: Noise) -> Shared:
        labels = choose(self._odds(values, log_density, marks)[0], noise.random(marks.weight.shape))
        shares = indicators(labels, self.size, marks.weight)
        return Shared(shares, {self.site: shares.sum(1)})

    def simulate(self, draws: Sites, marks: Marks, rng: np.random.Generator) -> np.ndarray:
        return np.stack([rng.choice(self.size, len(marks.weight), p=probs) for probs in draws[self.site]])

    def _odds(self, values: Sites, log_density: Array, marks: Marks) -> tuple[Array, Array]:
        """Of each group against the row's most probable one, and the log joint density of that one."""
        log_joint = marks.allowing(log_density + log_of(values[self.site])[:, None])
        peak = log_joint.max(0)
        return namespace(peak).exp(log_joint - peak), peak
