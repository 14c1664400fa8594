"""A model's marginal posterior or likelihood, as the optimiser sees it."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from pgm.core.records import Array

from ..model import Data
from ..solvers.quasi_newton import absolute, whitening
from .cholesky import Pattern, Term
from .coordinates import Chart, Coordinates, Decoded, Linear, lower_root
from .design import GroupTerm, Multilevel
from .laplace import Evaluation, Marginal
from .rows import Density, Rows

_NUDGE = 1e-4  # standard errors, for a difference of gradients


@dataclasses.dataclass(frozen=True)
class Point:
    position: np.ndarray
    height: float
    gradient: np.ndarray
    decoded: Decoded
    likelihood: Evaluation
    chart: Chart

    @property
    def parameters(self) -> np.ndarray:
        return np.asarray(self.decoded.parameters)

    @functools.cached_property
    def jacobian(self) -> np.ndarray:
        return self.chart.jacobian(self.position)


class Surface(NamedTuple):
    """``unit`` is that of the predictor. ``exact`` marks the coordinates whose curvature has a closed form."""

    marginal: Marginal
    coordinates: Coordinates
    chart: Chart
    unit: float
    exact: np.ndarray

    @classmethod
    def of(cls, model: Multilevel, data: Data, with_priors: bool, reml: bool) -> "Surface":
        (X, y, weight), family, n_outputs = data, model.family, int(np.prod(model.outputs))
        offset, baseline, unit = 0.0 if X.offset is None else X.offset, 0.0, 1.0
        if (family.domain, family.link) == ("real", "identity"):  # so that residuals keep their digits
            baseline = float(np.average(y - offset, weights=weight))
            y, offset = y - offset - baseline, 0.0
            unit = float(np.average(y**2, weights=weight)) ** 0.5 or 1.0
        level = "cutpoints" if "cutpoints" in model.priors else "intercept"
        center, design = _centered(X.features, weight)
        channels, designs = [Linear("coef", level, center, baseline)], [design] * n_outputs
        offsets = [offset] * n_outputs
        for name, own in X.auxiliary.items():
            center, design = _centered(own.features, weight)
            channels.append(Linear(f"{name}_coef", f"{name}_intercept", center, 0.0))
            designs.append(design)
            offsets.append(0.0 if own.offset is None else own.offset)
        terms = [_whitened(term, weight) for term in X.groups]
        stubs = [term.replace(index=None, values=np.empty((0, term.width)), n_levels=0) for term in X.groups]
        pattern, factors = Pattern.of([own for own, _ in terms], n_outputs), [factor for _, factor in terms]
        coordinates = Coordinates.of(model, channels, stubs, factors, with_priors)
        scalars = [site for site, _ in coordinates.scalars]
        n_constants = len(scalars) + (model.priors[level].shape()[-1] if level == "cutpoints" else 0)
        designs, offsets = designs + [np.ones((1, len(y)))] * n_constants, offsets + [0.0] * n_constants
        fixed = {site: np.broadcast_to(model.fixed[site], len(y)) for site in family.auxiliary if site in model.fixed}
        rows = Rows.of(Density(family, n_outputs, (*X.auxiliary, *scalars)), Data(fixed | X.known, y, weight))
        linear = coordinates.mask(["coef", "intercept"])
        marginal, chart = Marginal(rows, designs, offsets, pattern), Chart(coordinates)
        if reml and linear.any():
            jacobian = chart.jacobian(np.zeros(len(linear)))
            marginal = marginal._replace(restricted=jacobian[marginal.parts[0], linear].T @ designs[0])
        exact = np.ones_like(linear) if not (X.groups or reml) else linear & family.least_squares
        return cls(marginal, coordinates, chart, unit, exact)

    def at(self, position: np.ndarray, near: Point | None) -> Point | None:
        decoded = self.chart.decode(position)
        if not np.isfinite(decoded.log_prior):
            return None
        try:
            found = self.marginal.at(np.asarray(decoded.parameters), near.likelihood.mode.effects if near else None)
        except np.linalg.LinAlgError:
            return None
        if found is None:
            return None
        height = found.value + float(decoded.log_prior)
        gradient = self.chart.gradient(position, found.gradient)
        is_finite = np.isfinite(height) and np.isfinite(gradient).all()
        return Point(position, height, gradient, decoded, found, self.chart) if is_finite else None

    def rough_curvature(self, point: Point) -> np.ndarray:
        information, bend = self.closed_form(point)
        return absolute(information) + absolute(bend)

    def closed_form(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The likelihood's information, and what the prior and the coordinates add to it."""
        marginal, jacobian, slope = self.marginal, point.jacobian, point.likelihood.gradient
        information = np.nan_to_num(
            jacobian.T @ marginal.information(point.parameters, point.likelihood.mode) @ jacobian
        )
        is_plain = self.coordinates.mask(list(filter(self.coordinates.is_plain, self.coordinates.places)))
        errors = np.nan_to_num(abs(information.diagonal()) ** -0.5, posinf=self.unit)
        nudges = _NUDGE * np.where(is_plain, errors, 0.01)
        changes = [point.gradient - self.chart.gradient(point.position + own, slope) for own in np.diag(nudges)]
        bend = np.reshape(changes, information.shape) / nudges[:, None]
        # The likelihood is a function of each root's square, which bends too.
        for part, root, own in zip(
            marginal.root_parts, *map(marginal.stacked_roots, (point.parameters, slope)), strict=True
        ):
            changed = jacobian[part].reshape(*root.shape, len(nudges))
            pushed = np.einsum("kac,kcbj->kabj", own @ np.linalg.pinv(root), changed)
            bend -= np.tensordot(changed, pushed, ((0, 1, 2), (0, 1, 2)))
        return information, np.nan_to_num(bend + bend.T) / 2

    def curvature(self, point: Point) -> np.ndarray:
        """Without a closed form, from differences of the gradient along axes that the rough curvature whitens."""
        information, bend = self.closed_form(point)
        hessian, measured = information + bend, ~self.exact
        if not measured.any():
            return hessian
        own = np.ix_(measured, measured)
        axes = np.zeros((measured.sum(), len(measured)))
        axes[:, measured] = whitening((absolute(information) + absolute(bend))[own])[0].T
        changes = []
        for axis in axes:
            axis *= _NUDGE / max(self.reach(point, axis), 1)
            beside = self.at(point.position + axis, point)
            changes.append(hessian @ axis if beside is None else point.gradient - beside.gradient)
        # Made symmetric along the axes, where all errors are of one size.
        inverse, along = np.linalg.inv(axes[:, measured]), np.array(changes) @ axes.T
        hessian[measured] = inverse @ np.array(changes)
        hessian[:, measured] = hessian[measured].T
        hessian[own] = inverse @ (along + along.T) @ inverse.T / 2
        return hessian

    def reach(self, point: Point, step: np.ndarray) -> float:
        """The most that a step changes a row's channel, or a root relative to its size."""
        marginal, change = self.marginal, point.jacobian @ step
        sizes = [abs(own).max() for own in marginal.linear(change)]
        sizes[: marginal.pattern.n_outputs] = np.divide(sizes[: marginal.pattern.n_outputs], self.unit)
        roots = zip(marginal.stacked_roots(change), marginal.stacked_roots(point.parameters), strict=True)
        for s, (own, root) in enumerate(roots):
            resolution = abs(point.likelihood.mode.products[s, s].diagonal(0, 1, 2)).mean() ** -0.5
            sizes.append(abs(own).max() / max(abs(root).max(), min(resolution, self.unit)))
        return float(max(sizes))


def _centered(features: Array, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns' centre, and the design of a constant and their deviations from it."""
    center, design = weight @ np.asarray(features) / weight.sum(), np.ones((1 + features.shape[1], len(weight)))
    np.subtract(features.T, center[:, None], out=design[1:])
    return center, design


def _whitened(term: GroupTerm, weight: np.ndarray) -> tuple[Term, np.ndarray]:
    """The term over its levels that have rows, with white columns, and the factor that takes them to its own."""
    values = np.asarray(term.values)
    factor = lower_root(values.T * np.sqrt(weight / weight.sum())).T
    sizes = np.linalg.norm(factor, axis=0)
    is_mixed = term.correlated and len(factor) == len(sizes) and (abs(factor.diagonal()) > 1e-13 * sizes).all()
    factor = factor if is_mixed else np.diag(np.where(sizes > 0, sizes, 1))
    numbers = np.cumsum(np.bincount(term.index) > 0)
    return Term(numbers[term.index] - 1, np.linalg.inv(factor).T @ values.T, int(numbers[-1])), factor
