"""The search for the point around which a multilevel posterior's coordinates are made, and for their whitening.

It only has to come near: the coordinates are valid wherever it ends, and the warm-up goes on from there.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import numpy as np
import numpyro
import scipy.linalg
from numpyro.distributions import constraints

from pgm.core.precision import to_host
from pgm.core.priors import base_support
from pgm.core.progress import progress_bar
from pgm.core.records import Sites

from ..blocks import take
from ..generic.objective import Objective
from ..model import Data, free_cells
from ..solvers.adaptive_hmc import evaluator
from ..solvers.lbfgs import lbfgs
from ..solvers.whitening import Whitened, matrix_power
from .design import Multilevel, MultilevelRows
from .quadratic import Columns, Expansion, Reference, head_directions, quadratic_at, weighed
from .transport import LOCATIONS, Collapsed, Posterior, Quadratic

_DISPERSIONS = {"sigma": 2, "shape": -1, "precision": -1}  # to the power with which they enter a row's variance
_MOST_ROUNDS, _MOST_NEWTON_STEPS, _MOST_ITERATIONS = 8, 30, 50
_ENOUGH = 0.5  # a gain in log density that ends the search
_LEAST_CURVATURE = 0.5  # in an outer parameter, whose unit is about 1


class _Priors(Multilevel):
    """The sites without the effects and the rows."""

    def program(self, X: None, y: None = None) -> None:
        for site, prior in self.priors.items():
            numpyro.sample(site, prior)


def whitened_posterior(model: Multilevel, data: Data, start: Sites, rng: np.random.Generator) -> Whitened:
    """Newton's method for the head and the effects takes turns with L-BFGS for the outer parameters."""
    prior = Objective.of(
        _Priors(model.family, priors=model.priors, fixed=model.fixed, pinned=model.pinned), Data(None), "posterior"
    )
    search = _Search.of(model, prior, data)
    n_outputs = int(np.prod(model.outputs))
    standard = [np.zeros((n_outputs * term.width, term.n_levels)) for term in data.X.groups]
    reference = Reference(prior.start(start, rng) if prior.layout else np.zeros(0), standard)
    expansion = reference.expansion(search.rows)
    search = search.whitened(reference, expansion).whitened(reference, expansion)  # twice, for columns far from 0
    for _ in range(_MOST_ROUNDS):
        outer = _Outer.of(search.near_mode(reference))
        position, gain = outer.mode()
        reference = Reference.at(outer.posterior, position)
        if gain < _ENOUGH or (isinstance(outer.posterior, Collapsed) and gain < 100):
            break
    size, n_leading = outer.posterior.n_sampled, outer.posterior.n_leading
    basis = scipy.linalg.block_diag(outer.basis(position), np.eye(n_leading - len(position)))
    return Whitened.of(outer.posterior, np.pad(position, (0, size - len(position))), basis)


class _Search(NamedTuple):
    rows: Posterior  # with all rows, and as yet without a quadratic

    @classmethod
    def of(cls, model: Multilevel, prior: Objective, data: Data) -> "_Search":
        """The head is what shifts the predictor in proportion: unbounded coefficients, and all cutpoints at once."""
        free = prior.free() if prior.layout else np.zeros(0, bool)
        places = prior.split(np.arange(len(free)))
        shifts, held = {}, []
        for site in (site for site in LOCATIONS if site in model.priors):
            shape = model.priors[site].shape()
            moving, linear = free_cells(model, site, shape), _is_linear(model, site)
            shifts[site] = np.zeros((*shape, len(free)))
            if linear.any():
                shifts[site][linear, places[site][linear]] = 1
            elif moving.all() and model.priors[site].support is constraints.ordered_vector:
                shifts[site][:, places[site][0]] = 1
            held.append((moving & ~linear).ravel())
        in_head = np.any([own.any(tuple(range(own.ndim - 1))) for own in shifts.values()], 0)
        dispersion = next((site for site in _DISPERSIONS if site in places), None)
        is_exact = model.family.least_squares and len(data.X.groups) <= 1 and not data.X.auxiliary
        posterior = (Collapsed if is_exact else Posterior)(
            prior,
            data,
            _outer_basis(model, data.X, places, len(free))[:, free & ~in_head],
            np.eye(len(free))[:, in_head],
            dict(shifts),
            tuple(np.flatnonzero(np.concatenate(held)).tolist()),
            dispersion,
            _DISPERSIONS.get(dispersion or "", 0),
            cast(Quadratic, None),  # the search makes it
        )
        return cls(jax.device_put(posterior))

    def whitened(self, reference: Reference, expansion: Expansion) -> "_Search":
        """With a head whose precision given the effects is about the identity."""
        basis = np.asarray(self.rows.head_basis)
        columns = Columns.of(self.rows, reference, expansion).along(head_directions(self.rows))
        precision = np.tensordot(columns, weighed(columns, expansion), ((1, 2), (1, 2))) + self._prior_precision(
            reference
        )
        scale = np.where(precision.diagonal() > 0, precision.diagonal(), 1) ** -0.5
        basis = basis * scale @ matrix_power(scale[:, None] * precision * scale, -0.5, 1e-13)
        return self._replace(rows=self.rows.replace(head_basis=jax.device_put(basis)))

    def near_mode(self, reference: Reference) -> Posterior:
        """With a quadratic around the mode of the head and the effects. A step is halved until it gains."""
        prior_precision = self._prior_precision(reference)
        energy, expansion = self._energy(reference)
        for _ in range(_MOST_NEWTON_STEPS):
            posterior = self._with(quadratic_at(self.rows, reference, expansion, prior_precision))
            if isinstance(posterior, Collapsed):
                break
            trial, before = Reference.at(posterior, np.zeros(0)), energy
            for _ in range(40):
                if (found := self._energy(trial))[0] <= energy:
                    reference, (energy, expansion) = trial, found
                    break
                trial = jax.tree.map(lambda new, old: (new + old) / 2, trial, reference)
            if before - energy < _ENOUGH / 10:
                break
        return posterior

    def _with(self, quadratic: Quadratic) -> Posterior:
        data = self.rows.data
        if isinstance(self.rows, Collapsed):
            data = to_host(data)
            data = take(data, slice(1))._replace(weight=data.weight.sum(keepdims=True))
        return jax.device_put(self.rows.replace(data=data, quadratic=quadratic))

    def _energy(self, reference: Reference) -> tuple[float, Expansion]:
        expansion = reference.expansion(self.rows)
        return float(expansion.energy) + self.rows.prior.value_and_grad(reference.vector)[0], expansion

    def _prior_precision(self, reference: Reference) -> np.ndarray:
        """From differences of the gradient, so that any prior has one. Where it is negative, 0 serves."""
        basis, prior = np.asarray(self.rows.head_basis), self.rows.prior
        slopes = np.array([prior.value_and_grad(reference.vector + step)[1] for step in (0, *basis.T)])
        precision = (slopes[1:] - slopes[0]) @ basis
        unit = np.where(precision.diagonal() > 0, precision.diagonal(), 1) ** 0.5
        values, vectors = np.linalg.eigh((precision + precision.T) / 2 / unit / unit[:, None])
        root = unit[:, None] * vectors * np.sqrt(values.clip(0))
        return np.asarray(root @ root.T)


def _is_linear(model: Multilevel, site: str) -> np.ndarray:
    """The free entries that are their own unconstrained coordinates."""
    support, free = base_support(model.priors[site]), free_cells(model, site, model.priors[site].shape())
    low, high = (np.asarray(getattr(support, end, 0)) for end in ("lower_bound", "upper_bound"))
    return np.asarray(free & ((support is constraints.real) | (np.isinf(low) & np.isinf(high))))


def _outer_basis(model: Multilevel, X: MultilevelRows, places: Sites, size: int) -> np.ndarray:
    """Most outer parameters are logarithms. The coefficients of an auxiliary formula get standardised columns."""
    basis = np.eye(size)
    for name, predictors in X.auxiliary.items():
        coef, intercept = f"{name}_coef", f"{name}_intercept"
        if (linear := _is_linear(model, coef)).any():
            own, features = places[coef][linear], predictors.features[:, linear]
            can_center = intercept in places and _is_linear(model, intercept)
            center = features.mean(0) * can_center
            spread = np.sqrt(((features - center) ** 2).mean(0))
            basis[own, own] = unit = 1 / np.where(spread > 0, spread, 1)
            if can_center:
                basis[places[intercept], own] = -center * unit
    return basis


class _Outer(NamedTuple):
    """The posterior of the outer parameters, with all else at its conditional mean: nearly Laplace's approximation."""

    posterior: Posterior
    evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]]

    @classmethod
    def of(cls, posterior: Posterior) -> "_Outer":
        return cls(posterior, evaluator(posterior, posterior.n_sampled, posterior.n_leading))

    def at(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.evaluate(np.pad(position, (0, self.posterior.n_sampled - len(position))))
        return value, gradient[: len(position)]

    def basis(self, position: np.ndarray) -> np.ndarray:
        """Of unit curvature."""
        slopes = np.array([self.at(position + step)[1] for step in (0, *1e-4 * np.eye(len(position)))])
        hessian = (slopes[1:] - slopes[0]) / 1e-4
        return matrix_power((hessian + hessian.T) / 2, -0.5, _LEAST_CURVATURE)

    def mode(self) -> tuple[np.ndarray, float]:
        """And what it gains over the reference point."""
        start = np.zeros(self.posterior.outer_basis.shape[1])
        if not len(start):
            return start, 0.0
        basis = self.basis(start)

        def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.at(basis @ z)
            return value, gradient @ basis

        run = lbfgs(loss, start, _MOST_ITERATIONS, 1e-2, progress_bar(False, None, ""))
        return basis @ run.state.position, run.trace[-1] - run.trace[0]
