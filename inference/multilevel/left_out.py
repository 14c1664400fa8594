"""The likelihood of a whole set of rows under each draw, with the effects that only it informs integrated out.

Leaving the set out then reweights the other parameters alone, which importance sampling can do. The integral is by
quadrature around the effects' conditional mode, and is exact for Gaussian rows.
"""

import functools
import itertools
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy import special

from pgm.core.errors import InputError, warn
from pgm.core.records import Array, Sites
from pgm.core.wording import Message

from ..blocks import pad, pad_data, take
from ..model import Data
from ..native import capacity
from ..nodes import paired_normals
from .design import Multilevel

_MOST_EFFECTS = 128  # of one set
_NODES = {1: 11, 2: 7, 3: 5}  # along each axis
_SCATTERED = 128  # nodes, for more axes
_FEWEST_NODES = 40  # effective ones among those
_NEWTON_STEPS, _SIZES = 4, np.array([1, 0.4, 0.1, 0])
_MANY_ROWS = 512


def integrated_by_set(
    model: Multilevel, data: Data, sets: np.ndarray, draws: Sites, is_exact: bool
) -> Iterator[np.ndarray]:
    """For each of the ``sets``, which number the rows from 0, shape (draws,). ``is_exact`` is for Gaussian rows."""
    is_own, draws, fewest = [term.lies_within(sets) for term in data.X.groups], jax.device_put(draws), np.inf
    own = list(itertools.compress(data.X.groups, is_own))
    # A term within which all the others lie splits the integral into one for each of its levels.
    outer = next((term.index for term in own if not is_exact and all(t.lies_within(term.index) for t in own)), sets)
    for rows in _split(np.arange(len(sets)), sets):
        found = [_of_rows(model, take(data, some), draws, is_own, is_exact) for some in _split(rows, outer[rows])]
        fewest = min(fewest, *(effective for _, effective in found))
        yield np.sum([values for values, _ in found], 0)
    if fewest < _FEWEST_NODES:
        template = (
            "A group of {argument} holds so many effects, each known so little, that integrating them out is rough, "
            "and its elpd_loo is likely too low. Leave out a finer grouping, or use cross_val_score."
        )
        warn(Message(template, "rough integral", argument="by"))


def _split(rows: np.ndarray, labels: Array) -> list[np.ndarray]:
    return np.split(rows[np.argsort(labels, kind="stable")], np.unique(labels, return_counts=True)[1].cumsum()[:-1])


def _of_rows(
    model: Multilevel, data: Data, draws: Sites, is_own: list[bool], is_exact: bool
) -> tuple[np.ndarray, float]:
    """The integral, and what its nodes are worth if they are scattered."""
    block, levels, terms, size = pad_data(data, capacity(len(data.weight), 16)), {}, [], 0
    for term, own in zip(block.X.groups, is_own, strict=True):
        if own:
            found, index = np.unique(term.index, return_inverse=True)
            term = term.replace(index=index, n_levels=capacity(len(found), 1))
            levels[term.effects_site] = pad(found, term.n_levels)
            size += term.n_levels * term.width * int(np.prod(model.outputs))
        terms.append(term)
    if size > _MOST_EFFECTS:
        template = "A group of {argument} holds about {size} effects, and at most {most} can be integrated out."
        raise InputError(template, cause="too large", argument="by", size=size, most=_MOST_EFFECTS)
    block, (nodes, weights) = block._replace(X=block.X.replace(groups=tuple(terms))), _quadrature(size, is_exact)
    values, effective = _integrated(model, block, draws, levels, nodes, weights, is_exact)
    return np.asarray(values), float(np.median(effective)) if len(nodes) == _SCATTERED else np.inf


@functools.cache
def _quadrature(size: int, is_exact: bool) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for a standard normal."""
    if is_exact or not size:
        return np.zeros((1, size)), np.ones(1)
    if size not in _NODES:
        return paired_normals(size, _SCATTERED), np.full(_SCATTERED, 1 / _SCATTERED)
    nodes, weights = special.roots_hermitenorm(_NODES[size])
    grid = np.indices([len(nodes)] * size).reshape(size, -1).T
    return nodes[grid], (weights / weights.sum())[grid].prod(1)


@functools.partial(jax.jit, static_argnames="is_exact")
def _integrated(
    model: Multilevel, block: Data, draws: Sites, levels: Sites, nodes: Array, weights: Array, is_exact: bool
) -> tuple[jax.Array, jax.Array]:
    terms = [term for term in block.X.groups if term.effects_site in levels]

    def of_draw(sites: Sites) -> tuple[jax.Array, jax.Array]:
        roots = {term.effects_site: term.root(sites) for term in terms}
        start, unravel = ravel_pytree(
            {site: jnp.linalg.solve(root, sites[site][..., levels[site], :].mT).mT for site, root in roots.items()}
        )

        def height(u: jax.Array) -> jax.Array:
            own = sites | {site: value @ roots[site].mT for site, value in unravel(u).items()}
            return jnp.nan_to_num(model.log_density(block.X, block.y, own) @ block.weight - u @ u / 2, nan=-np.inf)

        def newton(state: tuple[jax.Array, jax.Array], _: None) -> tuple[tuple[jax.Array, jax.Array], None]:
            curvatures, axes = jnp.linalg.eigh(-jax.hessian(height)(state[0]))
            basis = axes / jnp.sqrt(jnp.maximum(curvatures, 1))  # the prior alone has 1
            tries = state[0] + _SIZES[:, None] * (basis @ (jax.grad(height)(state[0]) @ basis))
            return (tries[jax.vmap(height)(tries).argmax()], basis), None

        if not terms:
            return height(start), jnp.ones(())
        mode, basis = jax.lax.scan(newton, (start, jnp.eye(len(start))), length=1 if is_exact else _NEWTON_STEPS)[0]
        heights = jax.vmap(height)(mode + nodes @ basis.T) + (nodes**2).sum(1) / 2
        effective = 1 / (jax.nn.softmax(heights) ** 2).sum()
        return jax.nn.logsumexp(heights, b=weights) + jnp.linalg.slogdet(basis)[1], effective

    batch = math.gcd(len(draws["coef"]), 100 if len(block.weight) <= _MANY_ROWS else 4)  # a remainder compiles twice
    return jax.lax.map(of_draw, draws, batch_size=batch)
