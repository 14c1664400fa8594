"""What draws of the sites say about rows, in groups that the fit has seen or not.

Draws have one leading axis, and answers have the shape (draws, rows), with the classes last where there are several.
"""

from collections.abc import Callable, Container
from typing import cast

import jax
import numpy as np
from scipy.special import softmax

from pgm.core.errors import InputError, warn
from pgm.core.records import Sites
from pgm.core.wording import Message
from pgm.inference import Multilevel, MultilevelRows, block_rows, stream, take

GROUPS = ("fitted", "new", "zero")
_MOST_ERROR = 0.1  # of a mean, by Monte Carlo
OfRows = Callable[[MultilevelRows, int], np.ndarray]  # from a block and the number of its first row


def regrouped(X: MultilevelRows, groups: str) -> MultilevelRows:
    """With every level taken for a new one, or without the group terms."""
    if groups == "new":
        return X.replace(groups=tuple(term.replace(index=term.index + term.n_levels) for term in X.groups))
    return X if groups == "fitted" else X.replace(groups=())


def by_block(function: OfRows, X: MultilevelRows, draws: Sites) -> np.ndarray:
    """A function's answers for blocks of rows, joined along their second axis."""
    n_rows, coef = len(X.features), draws["coef"]
    size = block_rows(np.prod(coef.shape[:-1]) / 2) * (16 if len(coef) == 1 else 1)
    joined: list[np.ndarray] = []

    @np.errstate(over="ignore")  # a weak prior on logarithms can give infinity
    def fill(rows: slice) -> None:
        block = function(jax.tree.map(lambda array: array[rows], X), rows.start)
        if not joined:
            joined.append(np.empty((len(block), n_rows, *block.shape[2:]), block.dtype))
        joined[0][:, rows] = block

    for _ in stream(fill, n_rows, size):
        pass
    return joined[0]


def mean_response(model: Multilevel, X: MultilevelRows, draws: Sites) -> np.ndarray:
    """Averaged over the effects of new groups. For a Bernoulli response, the probability of the event."""
    family, auxiliary = model.family, model.auxiliary(X, draws)
    predictor, variance = known_predictor(model, X, draws)
    if variance is None:
        return np.asarray(family.mean(family.location(predictor), auxiliary))
    has_new, spread = variance.any((0, 1)), np.asarray(family.location(variance))
    if has_new.all() or not has_new.any():
        return family.averaged_mean(np.asarray(family.location(predictor)), spread, auxiliary)
    # Apart, so that a known group's mean is exact, and costs no quadrature.
    parts = [mean_response(model, jax.tree.map(lambda array, at=at: array[at], X), draws) for at in (has_new, ~has_new)]
    return np.concatenate(parts, 1)[:, np.argsort(np.argsort(~has_new, kind="stable"))]


def warn_if_unsteady(model: Multilevel, X: MultilevelRows, draws: Sites) -> None:
    """A new group's mean has the factor exp(variance / 2), which may have no mean under the posterior of few groups."""
    if not model.family.multiplies:
        return
    size = sum((term.index >= term.n_levels) * (term.values**2).sum(1) for term in X.groups)
    if not np.any(size):
        return
    variance = known_predictor(model, take(X, np.array([np.argmax(size)])), draws)[1]
    shares = softmax(np.ravel(cast(np.ndarray, variance)) / 2)
    if (error := np.sqrt(max(shares @ shares - 1 / len(shares), 0))) > _MOST_ERROR:
        template = (
            "The mean for a new group rests on a few draws of a large spread between groups, so it has a Monte Carlo "
            "error of {error:.0%} or more, and may be infinite. Use predict_interval, {@groups='zero'}, or a firmer "
            "prior on that spread."
        )
        warn(Message(template, "unsteady mean", error=error))


def drawn_response(
    model: Multilevel, X: MultilevelRows, draws: Sites, rng: np.random.Generator, kind: str
) -> np.ndarray:
    """A "mean" or an "observation" under each draw. A new group gets an effect for each of its rows."""
    predictor, variance = known_predictor(model, X, draws)
    if variance is not None:
        predictor = predictor + np.sqrt(variance) * rng.standard_normal(variance.shape)
    location, auxiliary = np.asarray(model.family.location(predictor)), model.auxiliary(X, draws)
    return np.asarray(
        model.family.mean(location, auxiliary) if kind == "mean" else model.family.draw(location, auxiliary, rng)
    )


def responses(model: Multilevel, X: MultilevelRows, draws: Sites, rng: np.random.Generator, kind: str) -> np.ndarray:
    """``drawn_response`` for all rows, where those of one new group share its effect."""
    X, draws = with_new_effects(X, draws, rng)
    seed = int(rng.integers(2**63))  # blocks run in threads, so each has a generator of its own
    return by_block(
        lambda own, row: drawn_response(model, own, draws, np.random.default_rng([seed, row]), kind), X, draws
    )


def with_new_effects(X: MultilevelRows, draws: Sites, rng: np.random.Generator) -> tuple[MultilevelRows, Sites]:
    """The rows and draws once each new group has drawn an effect from the population."""
    terms, draws = [], dict(draws)
    for term in X.groups:
        if term.index.max() >= term.n_levels:
            levels, index = np.unique(term.index, return_inverse=True)
            known, root = levels[levels < term.n_levels], term.root(draws)
            new = rng.standard_normal((*root.shape[:-2], len(levels) - len(known), term.width)) @ root.mT
            draws[term.effects_site] = np.concatenate([draws[term.effects_site][..., known, :], new], -2)
            term = term.replace(index=index, n_levels=len(levels))
        terms.append(term)
    return X.replace(groups=tuple(terms)), draws


def require_known(X: MultilevelRows, only: Container[str] | None = None) -> None:
    """For answers that need the values which the fit was given by row: all, or ``only`` those that a mean needs."""
    for name in [name for name, values in X.known.items() if (only is None or name in only) and np.isnan(values).any()]:
        raise InputError(
            "{name!r} was fixed for each training row, and is unknown for these rows. Fit with the name of a column in "
            "its place, as in fixed={{{name!r}: 'se'}}, and pass that column{other}.",
            other=Message("; or ask for {@kind='mean'}") if only is None else "",
            cause="unknown value",
            name=name,
        )


def known_predictor(model: Multilevel, X: MultilevelRows, draws: Sites) -> tuple[np.ndarray, np.ndarray | None]:
    """Without the effects of new groups; and the variance that those add, if there are any."""
    known, variance = [], None
    for term in X.groups:
        if (is_new := np.asarray(term.index >= term.n_levels)).any():
            own = (((term.values * is_new[:, None]) @ term.root(draws)) ** 2).sum(-1)
            variance = (own if model.outputs else own[..., None, :]) + (0 if variance is None else variance)
            term = term.replace(index=np.where(is_new, 0, term.index), values=term.values * ~is_new[:, None])
        known.append(term)
    predictor = np.asarray(model.predictor(X.replace(groups=tuple(known)), draws))
    return predictor, None if variance is None else np.asarray(variance)
