"""The earlier form of ``run_em``, until its last callers have moved."""

from typing import Any

from .solvers import em

EMStep = Any


def run_em(step: Any, starts: Any, settings: Any, flaws: Any = lambda values: []) -> Any:
    return em.run_em(em.EM(step, lambda values, following: following), starts, settings, lambda v, _: flaws(v))
