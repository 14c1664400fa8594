"""What the draws of a hidden Markov model say about the states of some sequences."""

from collections.abc import Iterator

import jax
import numpy as np

from pgm.core.records import Array, Record, Sites

from ..assignments.markov import viterbi
from ..assignments.markov_chain import MarkovChain
from ..blocks import pad
from ..either import evaluate, is_small, map_leading
from .model import Block, GroupedModel

_STEPS_A_CALL = 2**15  # over all the draws that one call takes


def by_draw(
    model: GroupedModel, draws: Sites, block: Block, field: str, rng: np.random.Generator | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For a few draws at a time: each step's log predictive density, and a field of ``Smoothed`` or a "path".

    Both have shape (draws, padded steps, ...). A path needs an ``rng``.
    """
    n_draws, length = len(draws["transition"]), len(block.marks.weight)
    size = 1 if n_draws == 1 else int(np.clip(_STEPS_A_CALL // length, 1, 64))
    if n_draws > 1 or not is_small(length * model.size * len(model.constants)):
        block = jax.device_put(block)
    for start in range(0, n_draws, size):
        some = {site: pad(value[start : start + size], size) for site, value in draws.items()}
        uniform = None if rng is None else rng.random((size, length))
        for carefully in (False, True):
            request = _Request(model.bare(carefully), field)
            log_predictive, values, exact = evaluate(_Request.answer, block.marks.weight, request, some, block, uniform)
            if exact.all():
                break
        yield np.asarray(log_predictive)[: n_draws - start], np.moveaxis(np.asarray(values)[: n_draws - start], -1, 1)


def best_path(model: GroupedModel, values: Sites, block: Block) -> np.ndarray:
    assert isinstance(model.assignment, MarkovChain)
    return np.array(viterbi(model.assignment.trellis(values, model.log_density(values, block), block.marks)))


class _Request(Record):
    model: GroupedModel
    field: str

    def answer(self, draws: Sites, block: Block, uniform: Array | None) -> tuple[Array, Array, Array]:
        chain = self.model.assignment
        assert isinstance(chain, MarkovChain)

        def of_draw(own: tuple[Sites, Array | None]) -> tuple[Array, Array, Array]:
            values, log_density = own[0], self.model.log_density(own[0], block)
            if own[1] is not None:
                path, log_predictive, exact = chain.path(values, log_density, block.marks, own[1])
                return log_predictive, path, exact * np.ones((), bool)
            found = chain.smooth(values, log_density, block.marks)
            return found.log_predictive, getattr(found, self.field), found.exact * np.ones((), bool)

        return map_leading(of_draw, (draws, uniform))
