"""Many short runs of EM in one compiled kernel, of which ever fewer go on (successive halving)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.precision import to_host
from pgm.core.records import Array, Record, Sites

from ..assignments.base import Marks
from ..blocks import in_threads, pad
from ..priors import prior_density
from ..undocumented import quick_jit
from .model import Block, GroupedModel
from .rows import TrainingRows, direct_terms, tally, totals_of
from .starts import MOST_ROWS, distinct_rows

_MOST_SEARCHED, _STRETCH = 2048, 256  # more rows are sampled, and sequences in stretches
_MOST_STARTS, _FEWEST_STARTS = 96, 16
_VALUES = 2_000_000  # that one iteration of all the starts may take
_ROUNDS = ((20, 3), (100, 3))  # iterations, after which one start in so many goes on
_FINALISTS = 8  # as many as one call takes


class _Lane(NamedTuple):
    values: Sites
    height: Array
    gain: Array
    n_iter: Array


class Search(Record):
    """Of the posterior mode, or ``by_mle``, on one block of rows."""

    model: GroupedModel
    block: Block
    by_mle: bool

    def finalists(
        self, starts: Sequence[Sites], is_flawed: Callable[[Sites], bool], max_iter: int, tol: float, apart: float = 0
    ) -> list[Sites]:
        """The best few, each taken as far as ``max_iter`` and ``tol`` allow. Of heights less ``apart``, two will do."""
        for n_iter, share in (*_ROUNDS, (max_iter, np.inf)):
            lanes = [lane for lane in self._climbed(starts, n_iter, tol) if np.isfinite(lane.height)]
            lanes.sort(key=lambda lane: (is_flawed(lane.values), -lane.height))
            starts = [lane.values for lane in lanes[: max(int(len(starts) / share), _FINALISTS)]]
        heights = [float(lane.height) for lane in lanes]
        return [own for i, own in enumerate(starts) if i < 2 or abs(heights[i] - heights[i - 2]) >= apart]

    def step(self, lane: _Lane) -> _Lane:
        model, values = self.model, lane.values
        found = tally(model, values, direct_terms(model, values), self.block, None)
        free = {site: prior for site, prior in model.priors.items() if site not in model.fixed and not self.by_mle}
        assert found.log_likelihood is not None
        height = found.log_likelihood + prior_density(model.replace(priors=free), values)
        following = model.maximize(values, totals_of(model, values, found.counts, found.sums), self.by_mle)
        return _Lane(following, height, height - lane.height, lane.n_iter + 1)

    def _climbed(self, starts: Sequence[Sites], n_iter: int, tol: float) -> list[_Lane]:
        def of_call(some: Sequence[Sites]) -> list[_Lane]:
            stacked = {site: pad(np.stack([own[site] for own in some]), _FINALISTS) for site in self.model.priors}
            leaves, structure = jax.tree.flatten(to_host(_climb(self, stacked, len(some), n_iter, tol)))
            return [jax.tree.unflatten(structure, [leaf[i] for leaf in leaves]) for i in range(len(some))]

        calls = [starts[i : i + _FINALISTS] for i in range(0, len(starts), _FINALISTS)]
        return [lane for lanes in (*map(of_call, calls[:1]), *in_threads(of_call, calls[1:])) for lane in lanes]


def searched_rows(rows: TrainingRows, rng: np.random.Generator) -> tuple[TrainingRows, bool]:
    """The distinct rows if they are few, and else a sample that is weighted to stand for all; and which it is."""
    model, marks, n_rows = rows.model, rows.marks, len(rows.marks.weight)
    if marks.first is None:
        X, _, weight = distinct_rows(rows, rng)
        is_whole = n_rows <= MOST_ROWS
        if len(X) > _MOST_SEARCHED:
            (X, _, weight), is_whole = distinct_rows(rows, rng, _MOST_SEARCHED), False
        return TrainingRows(model, X, Marks(weight)), is_whole
    if n_rows <= _MOST_SEARCHED:
        return rows, True
    stretches = rng.choice(n_rows // _STRETCH, _MOST_SEARCHED // _STRETCH, replace=False)
    picks = (_STRETCH * stretches[:, None] + np.arange(_STRETCH)).ravel()
    weight, known, first, *_ = jax.tree.map(lambda own: own[picks], marks)
    marks = Marks(weight * (marks.weight.sum() / weight.sum()), known, first | (picks % _STRETCH == 0))
    return TrainingRows(model, rows.X[picks], marks), False


def affordable_starts(rows: TrainingRows) -> int:
    """How many a search of these rows can try in about a second; 0 if that is too few to be worth compiling."""
    count = min(_VALUES // (min(len(rows.marks.weight), _MOST_SEARCHED) * rows.row_cost), _MOST_STARTS)
    return count if count >= _FEWEST_STARTS and rows.model.is_sufficient else 0


@quick_jit
def _climb(search: Search, starts: Sites, count: int, max_iter: int, tol: float) -> _Lane:
    """The first ``count`` starts, each until its gain is below ``tol``. The others are padding."""

    def of_start(start: tuple[Sites, Array]) -> _Lane:
        def goes_on(lane: _Lane) -> Array:
            return (start[1] < count) & (lane.n_iter < max_iter) & (lane.gain > tol)

        first = _Lane(start[0], jnp.array(-np.inf), jnp.array(np.inf), jnp.zeros((), int))
        return jax.lax.while_loop(goes_on, search.step, first)

    return jax.lax.map(of_start, (starts, jnp.arange(_FINALISTS)))
