"""SciPy's L-BFGS, which has a loop of its own, and answers as ``drive`` does."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.optimize

from pgm.core.progress import Bar

from .driver import Run

MAX_ITER = 5000
ENOUGH = 1e-6  # a gain this small counts as converged once rounding stops the line search


class Point(NamedTuple):
    position: np.ndarray
    height: float
    left: float


def lbfgs(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, max_iter: int, tol: float, bar: Bar
) -> Run[Point]:
    """``loss`` gives minus the height, and its gradient. The run is stuck if it gained nothing."""
    first = loss(start)[0]
    trace = [-first]

    def finite(position: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(position)  # SciPy's line search cannot back away from infinity
        return (value, gradient) if np.isfinite(value) else (first + abs(first) + 1e3, np.zeros_like(position))

    def note(intermediate_result: scipy.optimize.OptimizeResult) -> None:
        trace.append(-float(intermediate_result.fun))
        bar.update()

    options = {"maxiter": max_iter, "maxfun": 50 * max_iter, "maxls": 50, "maxcor": 20, "ftol": 0}
    options["gtol"] = (tol / len(start)) ** 0.5
    found = scipy.optimize.minimize(finite, start, jac=True, method="L-BFGS-B", callback=note, options=options)
    left = float(found.jac @ found.hess_inv.matvec(found.jac)) / 2
    return Run(Point(found.x, trace[-1], left), tuple(trace), stuck=trace[-1] <= trace[0] + 1e-12)
