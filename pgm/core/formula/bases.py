"""Centres, orthogonal polynomials and splines, as R computes them. A weight counts as that many rows.

Each function is a pair: one learns a few arrays from the training values, and the other applies them to any values.
"""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import BSpline

from ..errors import InputError

Learned = dict[str, np.ndarray]


def learn_center(x: np.ndarray, weight: np.ndarray) -> Learned:
    return {"center": np.average(x, weights=weight, keepdims=True), "spread": np.ones(1)}


def learn_scale(x: np.ndarray, weight: np.ndarray) -> Learned:
    _need_distinct(x, 2)
    center = np.average(x, weights=weight, keepdims=True)
    return {"center": center, "spread": np.sqrt(weight @ (x - center) ** 2 / (weight.sum() - _one_row(weight)))[None]}


def scaled(x: np.ndarray, learned: Learned) -> np.ndarray:
    return (x - learned["center"]) / learned["spread"]


def learn_poly(x: np.ndarray, weight: np.ndarray, degree: int = 1, raw: bool = False) -> Learned:
    """The three-term recurrence of the polynomials that are orthonormal over the training rows."""
    if raw:
        return {"powers": np.arange(1, degree + 1)}
    _need_distinct(x, degree + 1)
    center = np.average(x, weights=weight, keepdims=True)
    shifts, norms = np.zeros(degree), np.full(degree + 1, np.sqrt(weight.sum()))
    before, current = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
    for k in range(degree):
        shifts[k] = weight @ ((x - center) * current**2)
        following = (x - center - shifts[k]) * current - norms[k] * before
        norms[k + 1] = np.sqrt(weight @ following**2)
        before, current = current, following / norms[k + 1]
    return {"center": center, "shifts": shifts, "norms": norms}


def poly(x: np.ndarray, learned: Learned) -> np.ndarray:
    if "powers" in learned:
        return x[:, None] ** learned["powers"]
    norms = learned["norms"]
    columns = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for k, shift in enumerate(learned["shifts"]):
        columns.append(((x - learned["center"] - shift) * columns[-1] - norms[k] * columns[-2]) / norms[k + 1])
    return np.column_stack(columns[2:])


def learn_bs(
    x: np.ndarray, weight: np.ndarray, df: int | None = None, knots: Sequence[float] | None = None, degree: int = 3
) -> Learned:
    return {"knots": _knots(x, weight, df, knots, least_df=degree), "degree": np.array(degree)}


def bs(x: np.ndarray, learned: Learned) -> np.ndarray:
    """B-splines, less the first. Beyond the boundary knots each continues its last polynomial."""
    return _splines(learned["knots"], int(learned["degree"]))(x)[:, 1:]


def learn_ns(x: np.ndarray, weight: np.ndarray, df: int | None = None, knots: Sequence[float] | None = None) -> Learned:
    """``mixing`` combines the cubic B-splines, less the first, into those without curvature at either boundary."""
    found = _knots(x, weight, df, knots, least_df=1)
    curvature = _splines(found, 3)(found[[0, -1]], nu=2)[:, 1:]
    return {"knots": found, "mixing": np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]}


def ns(x: np.ndarray, learned: Learned) -> np.ndarray:
    """Natural cubic splines, which are straight beyond the boundary knots."""
    splines, inside = _splines(learned["knots"], 3), np.clip(x, *learned["knots"][[0, -1]])
    return (splines(inside) + (x - inside)[:, None] * splines(inside, nu=1))[:, 1:] @ learned["mixing"]


def _splines(knots: np.ndarray, degree: int) -> BSpline:
    padded = np.pad(knots, degree, mode="edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1), degree)


def _knots(
    x: np.ndarray, weight: np.ndarray, df: int | None, given: Sequence[float] | None, least_df: int
) -> np.ndarray:
    """The least value, the inner knots and the greatest value."""
    _need_distinct(x, 2)
    low, high = x.min(), x.max()
    if df is not None and (df < least_df or (given is not None and df != least_df + len(given))):
        template = "df must be {least} plus the number of inner knots, and is {df}."
        raise InputError(template, cause="invalid formula", least=least_df, df=df)
    if given is None:
        inner = _quantiles(x, weight, np.linspace(0, 1, (df or least_df) - least_df + 2)[1:-1])
        if len(set(inner)) > 1:  # where ties put a knot on a boundary, R moves it an eighth of the way to the next
            inner[inner == low] += (inner[inner > low].min() - low) / 8
            inner[inner == high] -= (high - inner[inner < high].max()) / 8
    else:
        inner = np.sort(given)
    if len(outside := inner[(inner <= low) | (inner >= high)]):
        template = (
            "A knot at {knot:g} is not inside the values, from {low:g} to {high:g}. Pass knots = c(...) that are."
        )
        raise InputError(template, cause="too few values", knot=outside[0], low=low, high=high)
    return np.concatenate([[low], inner, [high]])


def _quantiles(x: np.ndarray, weight: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """R's default: the mean of the sorted values over a window one row wide."""
    order, width = np.argsort(x), _one_row(weight)
    x, ends = x[order], np.cumsum(weight[order])
    start = levels * (ends[-1] - width)
    first = np.searchsorted(ends, start, side="right")
    share_of_next = np.clip((start + width - ends[first]) / width, 0, 1)
    return x[first] + share_of_next * (x[np.minimum(first + 1, len(x) - 1)] - x[first])


def _one_row(weight: np.ndarray) -> float:
    """Weights below 1 count no rows, so the lightest stands for one."""
    return min(1.0, weight.min())


def _need_distinct(x: np.ndarray, least: int) -> None:
    if (found := len(np.unique(x))) < least:
        template = "It needs {least} different values, and the rows have {found}."
        raise InputError(template, cause="too few values", least=least, found=found)
