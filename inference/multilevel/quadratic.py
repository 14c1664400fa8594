"""The quadratic that stands in for a multilevel regression's log likelihood, from one pass over the rows."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.precision import to_host
from pgm.core.records import Array, Sites

from ..either import add_by
from ..undocumented import quick_jit
from .design import GroupTerm
from .transport import (
    LOCATIONS,
    Collapsed,
    Posterior,
    Quadratic,
    Sums,
    block_root,
    constrained,
    contribution,
    locations,
    pinned,
    points,
)

_NUDGE = 1e-4  # of a cutpoint


class Expansion(NamedTuple):
    """The rows' weighted log likelihood around their predictors."""

    energy: Array  # minus its sum and the log density of the effects
    slope: Array  # (outputs, rows)
    curvature: Array  # (outputs, outputs, rows); minus the second derivative, or 0 where that is negative
    sites: Sites
    roots: list[Array]
    contributions: list[Array]  # of each term to the predictor


class Reference(NamedTuple):
    """The unconstrained vector, and each term's effects in units of their prior's root."""

    vector: np.ndarray
    standard: list[np.ndarray]

    @classmethod
    def at(cls, posterior: Posterior, outer: np.ndarray) -> "Reference":
        """With the head and the effects at their conditional means, given these outer parameters."""
        position = np.pad(outer, (0, posterior.size - len(outer)))[None]
        found = points(
            posterior, position, lambda point: {str(k): own for k, own in enumerate([point.vector, *point.standard])}
        )
        vector, *standard = (np.asarray(found[str(k)][0]) for k in range(len(found)))
        return cls(vector, standard)

    def expansion(self, posterior: Posterior, site: str = "", nudge: Array | float = 0.0) -> Expansion:
        """With ``nudge`` added to a site."""
        nudges = {name: np.zeros(prior.shape()) for name, prior in posterior.model.priors.items()}
        nudges = {name: zeros + (nudge if name == site else 0) for name, zeros in nudges.items()}
        return to_host(_expansion(posterior, self, {name: np.asarray(own) for name, own in nudges.items()}))


class Columns(NamedTuple):
    """The predictor's derivatives in the entries of ``locations``."""

    features: np.ndarray
    n_outputs: int
    constants: np.ndarray  # (entries after the coefficients, outputs, rows or 1)

    @classmethod
    def of(cls, posterior: Posterior, reference: Reference, expansion: Expansion) -> "Columns":
        """To a row, moving a cutpoint is like moving the predictor back by that cutpoint's share in its curvature."""
        n_outputs = len(expansion.slope)
        constants = np.eye(n_outputs)[: n_outputs * ("intercept" in expansion.sites), :, None]
        if "cutpoints" in expansion.sites:
            nudges = _NUDGE * np.eye(len(expansion.sites["cutpoints"]))
            slopes = np.array([reference.expansion(posterior, "cutpoints", own).slope for own in nudges])
            shares = np.maximum(slopes - expansion.slope, 1e-300)
            constants = -shares / shares.sum(0)
        return cls(np.asarray(posterior.data.X.features), n_outputs, constants)

    def along(self, directions: np.ndarray) -> np.ndarray:
        """For directions of shape (entries, k), shape (k, outputs, rows)."""
        n_features = self.features.shape[1]
        coef, others = np.split(directions, [self.n_outputs * n_features])
        by_output = coef.T.reshape(directions.shape[1] * self.n_outputs, n_features) @ self.features.T
        return by_output.reshape(-1, self.n_outputs, len(self.features)) + np.tensordot(others.T, self.constants, 1)


def quadratic_at(
    posterior: Posterior, reference: Reference, expansion: Expansion, prior_precision: np.ndarray
) -> Quadratic:
    held, head = np.array(posterior.held, int), head_directions(posterior)
    columns = Columns.of(posterior, reference, expansion).along(np.hstack([head, np.eye(len(head))[:, held]]))
    sums = _sums(to_host(posterior.terms), columns, expansion, head.shape[1], isinstance(posterior, Collapsed))
    pull = -posterior.prior.value_and_grad(reference.vector)[1] @ np.asarray(posterior.head_basis)
    dispersion = _dispersion(posterior, reference, expansion)
    return Quadratic(reference.vector, locations(expansion.sites)[held], sums, prior_precision, pull, dispersion)


def head_directions(posterior: Posterior) -> np.ndarray:
    """The change of ``locations`` along each of the head's coordinates."""
    shifts, basis = to_host((posterior.shifts, posterior.head_basis))
    return (
        np.vstack(
            [
                shifts[site].reshape(math.prod(shifts[site].shape[:-1]), len(basis))
                for site in LOCATIONS
                if site in shifts
            ]
        )
        @ basis
    )


def weighed(columns: np.ndarray, expansion: Expansion) -> np.ndarray:
    return np.asarray(np.einsum("abn,kbn->kan", expansion.curvature, columns))


class _Term(NamedTuple):
    """A term's columns, of shape (Q, outputs, rows), with the terms nested in it integrated out.

    Otherwise a school with many rows for each pupil would seem to be known much better than its few pupils allow.
    """

    term: GroupTerm
    columns: np.ndarray
    child: "_Term | None"  # the term with the fewest levels among those nested in it
    within: np.ndarray  # their contribution to the predictor
    contribution: Array
    root: Array
    weighted: np.ndarray

    @classmethod
    def of(cls, term: GroupTerm, k: int, later: list["_Term"], expansion: Expansion) -> "_Term":
        n_outputs, n_rows = expansion.slope.shape
        columns = np.einsum("ab,nq->aqbn", np.eye(n_outputs), term.values).reshape(-1, n_outputs, n_rows)
        child = next((own for own in later if own.term.lies_within(term.index)), None)
        within = child.within + child.contribution if child else np.zeros(())
        weighted = weighed(columns, expansion)
        weighted = child.integrated(weighted) if child else weighted
        return cls(term, columns, child, within, expansion.contributions[k], expansion.roots[k], weighted)

    def by_level(self, weighted: np.ndarray) -> np.ndarray:
        """The sums of its columns times those, shape (Q, k, levels)."""
        products = (np.einsum("an,kan->kn", own, weighted) for own in self.columns)
        return np.stack([add_by(own, self.term.index, self.term.n_levels) for own in products])

    def integrated(self, weighted: np.ndarray) -> np.ndarray:
        """Weighted columns, less what the effects of this term and of those within it can explain."""
        weighted = self.child.integrated(weighted) if self.child else weighted
        own, cross = (np.moveaxis(self.by_level(each), 2, 0) for each in (self.weighted, weighted))
        root = np.asarray(self.root)
        effects = root @ np.linalg.solve(np.eye(len(root)) + root.T @ own @ root, root.T @ cross)
        return weighted - np.einsum("qan,nqk->kan", self.weighted, effects[self.term.index])


def _sums(
    terms: tuple[GroupTerm, ...], columns: np.ndarray, expansion: Expansion, n_head: int, is_exact: bool
) -> tuple[Sums, ...]:
    later: list[_Term] = []
    for k in reversed(range(len(terms))):
        later.insert(0, _Term.of(terms[k], k, later, expansion))
    if not terms:
        _, shared = _shared(columns, expansion, np.zeros_like(expansion.slope), None, is_exact)
        return (Sums(shared, np.zeros((0, 0, 0)), np.zeros((0, len(shared), 0))),)
    found = []
    for k, own in enumerate(later):
        # Later terms that are crossed with this one stay where they are.
        moving = own.within + np.sum(expansion.contributions[: k + 1], 0)
        weighted, shared = _shared(columns, expansion, moving, own.child, is_exact)
        by_row = np.concatenate([own.weighted, weighted[:n_head]]) if k else None
        found.append(Sums(shared, own.by_level(own.weighted), own.by_level(weighted), by_row))
    return tuple(found)


def _shared(
    columns: np.ndarray, expansion: Expansion, moving: np.ndarray, child: _Term | None, is_exact: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The shared columns weighted, and their products. The working response holds the ``moving`` effects."""
    weighted = weighed(np.concatenate([columns, moving[None]]), expansion)
    weighted[-1] += expansion.slope
    weighted = child.integrated(weighted) if child else weighted
    products = np.tensordot(columns, weighted, ((1, 2), (1, 2)))
    square = (weighted[-1] ** 2 / np.maximum(expansion.curvature[0], 1e-300)).sum() if is_exact else 0.0
    return weighted, np.vstack([products, np.append(products[:, -1], square)])


def _dispersion(posterior: Posterior, reference: Reference, expansion: Expansion) -> np.ndarray:
    """A shape scales only part of a count's variance. That share is read from the curvature at twice its value."""
    if posterior.dispersion is None:
        return np.ones(2)
    value = expansion.sites[posterior.dispersion]
    if posterior.dispersion == "sigma":
        return np.array([value, 1])
    doubled = reference.expansion(posterior, posterior.dispersion, value).curvature.sum()
    share = (expansion.curvature.sum() / max(doubled, 1e-300) - 1) / (2.0**posterior.power - 1)
    return np.array([value, np.clip(share, 0, 1)])


@quick_jit
def _expansion(posterior: Posterior, reference: Reference, nudges: Sites) -> Expansion:
    model, (X, y, weight) = posterior.model, posterior.data
    sites = pinned(model, constrained(posterior.prior, reference.vector)[0])
    sites = {name: value + nudges[name] for name, value in sites.items()}
    roots: list[Array] = [block_root(term, sites) for term in X.groups]
    contributions = [contribution(*own) for own in zip(X.groups, map(jnp.dot, roots, reference.standard), strict=True)]
    predictor, auxiliary = sum(contributions, model.population(X, sites)), model.auxiliary(X, sites)
    differentiated = jax.value_and_grad(lambda at: (model.family.log_kernel(at, y, auxiliary) * weight).sum())
    (log_likelihood, slope), along = jax.linearize(differentiated, predictor)
    axes = np.eye(len(predictor))[..., None]
    curvature = -jnp.stack([along(jnp.broadcast_to(axis, predictor.shape))[1] for axis in axes])
    energy = sum((own**2).sum() for own in reference.standard) / 2 - log_likelihood
    return Expansion(energy, slope, curvature if len(axes) > 1 else curvature.clip(0), sites, roots, contributions)
