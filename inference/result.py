"""The one type that every back-end returns."""

import dataclasses
from typing import Any

import numpy as np

from pgm.core.records import Record, Sites
from pgm.core.wording import Message

from .model import Model, pin


class Result(Record):
    """Draws and what the solver has to say about them. A point estimate is one chain of one draw.

    Attributes
    ----------
    draws : dict
        Site name to array of shape (chain, draw, ...).
    diagnostics : dict
        "solver", "problems" (each a sentence with its remedy), "notes", and the solver's own figures.
    sample_stats : dict
        ArviZ's name of a sampler statistic to array of shape (chain, draw).
    memory
        What the solver needs in order to take more rows, if it can.
    statistics
        Those of the rows, if the solver has completed them.
    model : Model, optional
        The one that was solved, if the solver has pinned entries that the rows leave open.
    information : Information, optional
        At a point estimate, if something is hidden and so the rows' statistics cannot give it later.
    """

    draws: Sites
    diagnostics: dict[str, Any]
    sample_stats: Sites = dataclasses.field(default_factory=dict)
    memory: Any = None
    statistics: Any = None
    model: Model | None = None
    information: Any = None

    @classmethod
    def of(cls, solver: str, draws: Sites, problems: list[str] | None = None, **figures: Any) -> "Result":
        return cls(draws, {"solver": solver, "problems": problems or [], "notes": [], **figures})

    @classmethod
    def point(cls, solver: str, values: Sites, problems: list[str] | None = None, **figures: Any) -> "Result":
        draws: Sites = {site: np.array(value, dtype=np.float64)[None, None] for site, value in values.items()}
        return cls.of(solver, draws, problems, **figures)

    @property
    def shape(self) -> tuple[int, int]:
        """Chains, and draws a chain."""
        n_chains, n_draws = next((own.shape[:2] for own in self.draws.values()), (1, 1))
        return n_chains, n_draws

    @property
    def n_draws(self) -> int:
        """Draws in all chains together."""
        return self.shape[0] * self.shape[1]

    @property
    def estimate(self) -> Sites:
        """The values of a point estimate."""
        return {site: value[0, 0] for site, value in self.draws.items()}

    def flat(self) -> Sites:
        """The draws with the chains laid end to end, shape (sample, ...)."""
        return {site: value.reshape(self.n_draws, *value.shape[2:]) for site, value in self.draws.items()}

    def saying(self, problems: list[str] | None = None, notes: list[str] | None = None, **figures: Any) -> "Result":
        """A copy with more diagnostics."""
        lists = {"problems": problems, "notes": notes}
        joined = {key: self.diagnostics[key] + (more or []) for key, more in lists.items()}
        return self.replace(diagnostics=self.diagnostics | joined | figures)

    def keeping(self, memory: Any) -> "Result":
        return self.replace(memory=memory)

    def completed(self, model: Model) -> "Result":
        """With the model's fixed sites and pinned entries written into the draws."""
        draws = {site: pin(value, model.pinned.get(site)) for site, value in self.draws.items()}
        draws |= {site: np.broadcast_to(value, self.shape + value.shape) for site, value in model.fixed.items()}
        return self.replace(draws={site: draws[site] for site in (*model.priors, *draws) if site in draws})


def out_of_iterations(max_iter: int) -> str:
    return Message(
        "The optimiser had not converged after max_iter={limit} iterations. Raise {@max_iter}.",
        "out of iterations",
        limit=max_iter,
    )
