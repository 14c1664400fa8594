"""The dual of the soft-margin support vector machine, by sequential minimal optimisation.

In signed coefficients ``c = y * alpha`` it maximises ``y . c - c . K c / 2`` subject to ``sum(c) = 0`` and a box.
Each round takes the rows that most violate optimality, solves for them a pair at a time (with the second-order
choice of Fan, Chen and Lin), and updates every row's gradient.
The kernel matrix exists only a block at a time.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.precision import to_host
from pgm.core.records import Record

from .blocks import bucket, map_rows, pad
from .native import get, native

_WORKING = 256  # rows in a round
_BLOCK = 512  # rows whose kernel against the working set is held at once
_STEPS_A_ROUND = 1000  # pairwise steps; a round that needs more is ill-conditioned, and gets Newton steps


class Kernel(Record):
    name: str
    gamma: float
    degree: int
    coef0: float

    def __call__(self, A: jax.Array, B: jax.Array) -> jax.Array:
        products = A @ B.T
        if self.name == "linear":
            return products
        if self.name == "poly":
            return (self.gamma * products + self.coef0) ** self.degree
        return jnp.exp(self.gamma * jnp.minimum(2 * products - (A * A).sum(1)[:, None] - (B * B).sum(1), 0))


class Dual(NamedTuple):
    coef: np.ndarray
    intercept: float
    objective: float
    violation: float  # of the optimality conditions; not finite if the kernel overflowed
    n_steps: int


def solve_dual(
    kernel: Kernel,
    X: np.ndarray,
    y: np.ndarray,
    cost: np.ndarray,
    tol: float,
    max_steps: int,
    advance: Callable[[int], object],
) -> Dual:
    """``y`` is -1 or 1, and ``cost`` is each row's price for a unit of hinge loss. ``advance`` is told of steps."""
    n_rows, size = len(y), -(-bucket(len(y)) // _BLOCK) * _BLOCK
    rows = jax.device_put(pad(X, size))
    # Padding has a box of no width, so it never moves.
    low, high, slope = (
        np.pad(v, (0, size - n_rows)) for v in (np.minimum(y * cost, 0), np.maximum(y * cost, 0), y * 1.0)
    )
    coef, n_steps, kept = np.zeros(size), 0, np.empty(0, int)
    while True:
        rising, falling = np.where(coef < high, slope, -np.inf), np.where(coef > low, slope, np.inf)
        violation = rising.max() - falling.min() if np.isfinite(slope).all() else np.nan
        if not violation >= tol or n_steps >= max_steps:
            break
        whole = n_rows <= _WORKING
        chosen = np.arange(_WORKING) if whole else _working_set(rising, falling, kept)
        goal = float(max(tol / 2, 0 if whole else violation / 10))  # NumPy's float would compile a second kernel
        budget = min(_STEPS_A_ROUND, max_steps - n_steps)
        box = (low[chosen], high[chosen])
        gram, own, own_slope, steps = _subproblem(kernel, rows, chosen, coef[chosen], slope[chosen], *box, goal, budget)
        own = _newton(*to_host((gram, own, own_slope)), *box) if int(steps) == _STEPS_A_ROUND else np.asarray(own)
        change = np.asarray(_change(kernel, rows, chosen, own - coef[chosen]))
        inside = (box[0] < own) & (own < box[1])
        kept = chosen[np.lexsort((own == coef[chosen], ~inside))[: min(inside.sum(), 3 * _WORKING // 4)]]
        coef[chosen], slope, n_steps = own, slope - change, n_steps + max(int(steps), 1)
        advance(int(steps))
    inside = (low < coef) & (coef < high)
    intercept = slope[inside].mean() if inside.any() else (rising.max() + falling.min()) / 2
    coef, slope = coef[:n_rows], slope[:n_rows]
    return Dual(coef, float(intercept), float(coef @ (y + slope) / 2), float(violation), n_steps)


def kernel_products(kernel: Kernel, X: np.ndarray, support: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """``kernel(X, support) @ coef``, a block of each at a time."""
    size = -(-max(len(support), 1) // _BLOCK) * _BLOCK
    padded = [np.pad(array, ((0, size - len(support)), (0, 0))) for array in (support, coef)]
    pieces = jax.device_put([[array[i : i + _BLOCK] for array in padded] for i in range(0, size, _BLOCK)])
    return map_rows(lambda block: sum(np.asarray(_products(kernel, block, *own)) for own in pieces), X, size=_BLOCK)


def _working_set(rising: np.ndarray, falling: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The last round's rows that ended inside their box, and the worst violators in each direction.

    Without the former, successive rounds undo one another's work.
    """
    worst = []
    for score in (-rising, falling):
        candidates = np.argpartition(score, _WORKING)[:_WORKING]
        worst.append(candidates[np.argsort(score[candidates], kind="stable")])
    queue = np.concatenate([kept, np.column_stack(worst).ravel()])
    return queue[np.sort(np.unique(queue, return_index=True)[1])[:_WORKING]]


@jax.jit
def _products(kernel: Kernel, X: jax.Array, support: jax.Array, coef: jax.Array) -> jax.Array:
    return kernel(X, support) @ coef


def _newton(gram: np.ndarray, coef: np.ndarray, slope: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Optimise the coefficients inside their boxes together, setting aside each one that reaches a bound.

    On columns of very different scales, pairwise steps need millions of iterations to do the same.
    """
    coef = coef.copy()
    while len(free := np.flatnonzero((low < coef) & (coef < high))) > 2:
        own, pull = gram[np.ix_(free, free)], slope[free] - slope[free].mean()
        own = own - own.mean(0) - own.mean(1, keepdims=True) + own.mean()  # keeps the sum of the coefficients
        if not 0 < (ridge := 1e-12 * own.trace()) < np.inf:
            break
        direction = np.linalg.solve(own + ridge * np.eye(len(free)), pull)
        direction -= direction.mean()
        if not pull @ direction > 0:
            break
        bound = np.where(direction > 0, high[free], low[free])
        with np.errstate(all="ignore"):
            room = np.where(direction == 0, np.inf, (bound - coef[free]) / direction)
            length = min(room.min(), pull @ direction / max(direction @ own @ direction, 0))
        coef[free] = np.where(room == length, bound, (coef[free] + length * direction).clip(low[free], high[free]))
        slope = slope - length * direction @ gram[free]
        if length < room.min():
            break
    return coef


@jax.jit
def _subproblem(kernel: Kernel, X: jax.Array, chosen: jax.Array, *state: jax.Array) -> tuple[jax.Array, ...]:
    """The chosen rows' kernel matrix, new coefficients and gradient, and the steps taken."""
    gram = kernel(X[chosen], X[chosen])
    return gram, *native(_pairwise, gram, gram.diagonal(), *state)


@jax.jit
def _change(kernel: Kernel, X: jax.Array, chosen: jax.Array, move: jax.Array) -> jax.Array:
    """The fall in every row's gradient when the chosen rows' coefficients move."""
    working = X[chosen]
    if kernel.name == "linear":
        return X @ (move @ working)
    return jax.lax.map(lambda block: kernel(block, working) @ move, X.reshape(-1, _BLOCK, X.shape[1])).ravel()


def _pairwise(gram: jax.Array, diagonal: jax.Array, *given: jax.Array) -> tuple[jax.Array, ...]:
    coef, slope, low, high, goal, budget = given
    rows = jnp.arange(len(coef))

    def step(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        coef, slope, _, n_steps = state
        i = _near_argmax(jnp.where(coef < high, slope - jnp.where(coef > low, slope, jnp.inf).min(), 0))
        gaps = jnp.where(coef > low, get(slope, i) - slope, 0)
        curvature = jnp.maximum(get(diagonal, i) + diagonal - 2 * get(gram, i), 1e-300)
        j = _near_argmax(gaps * jnp.abs(gaps) / curvature)
        room_i, room_j, wanted = get(high - coef, i), get(coef - low, j), get(gaps / curvature, j)
        move = jnp.where(get(coef < high, i) & (wanted > 0), jnp.minimum(wanted, jnp.minimum(room_i, room_j)), 0)
        # A coefficient that reaches its bound is set to it exactly.
        raised, lowered = jnp.where(move == room_i, high, coef + move), jnp.where(move == room_j, low, coef - move)
        coef = jnp.where(rows == i, raised, jnp.where(rows == j, lowered, coef))
        return coef, slope - move * (get(gram, i) - get(gram, j)), (move > 0) & (gaps >= goal).any(), n_steps + 1

    start = tuple(map(jnp.asarray, (coef, slope, True, 0)))
    coef, slope, _, n_steps = jax.lax.while_loop(lambda state: state[2] & (state[3] < budget), step, start)
    return coef, slope, n_steps


def _near_argmax(values: jax.Array) -> jax.Array:
    """The position of the largest positive value, up to its last bits.

    Those carry the position through a maximum of integers, which is vectorised where ``argmax`` is not.
    """
    bits = jax.lax.bitcast_convert_type(values, jnp.int64)
    return ((bits & -_WORKING) | jnp.arange(_WORKING)).max() & (_WORKING - 1)
