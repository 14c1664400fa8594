"""From a node's statistics to its estimate or its draws, where the priors allow a closed form."""

from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist

from pgm.core.constrained import MaskedDirichlet
from pgm.core.distributions import CenteredIntercept, RootInverseGamma
from pgm.core.priors import unwrap
from pgm.core.records import Array, Sites

from ..families.categorical import DirichletTable
from ..families.multivariate import Scatter, diagonal, outer
from ..families.statistics import times_log
from ..model import Model
from ..regression.linear import LinearPosterior
from .hybrid import Node
from .hybrid_statistics import misfit, sites_of, weights_at

_ROUNDS = 200  # of the weights and sigma in turn
_USUAL_REACH = 4.0  # standard deviations within which an input lies
_NEGLIGIBLE = 1e-13
_KINDS: dict[str, Any] = {
    "probs": dist.Dirichlet | MaskedDirichlet,
    "sigma": RootInverseGamma,
    "coef": dist.Normal,
    "intercept": dist.Normal | CenteredIntercept,
}


def is_conjugate(model: Model, node: Node) -> bool:
    free = {name: site for name, site in node.sites.items() if site not in model.fixed}
    return all(isinstance(unwrap(model.priors[site]), _KINDS[name]) for name, site in free.items())


class NodePosterior(NamedTuple):
    """The weights, shape (cases, states or 1, 1 + inputs), are normal around ``loc``. A fixed one has a scale of 0.

    Under MLE the ``scale`` is only a unit.
    """

    model: Model
    node: Node
    by_mle: bool
    origin: np.ndarray
    loc: np.ndarray
    scale: np.ndarray
    spread: np.ndarray  # of the inputs

    @classmethod
    def of(cls, model: Model, node: Node, spread: np.ndarray, by_mle: bool) -> "NodePosterior":
        origin, parts = np.zeros(len(node.inputs)), []
        for name in (name for name in ("intercept", "coef") if name in node.sites):
            prior = unwrap(model.priors[site := node.sites[name]])
            both = (model.fixed[site], 0.0) if site in model.fixed else (prior.loc, prior.scale)
            if isinstance(prior, CenteredIntercept) and site not in model.fixed:
                origin = np.asarray(prior.center)
            shape = (2, node.n_cases, max(node.size - 1, 1), -1)
            parts.append(np.reshape([np.broadcast_to(own, model.priors[site].shape()) for own in both], shape))
        loc, scale = np.concatenate(parts, -1) if parts else np.zeros((2, 0))
        return cls(model, node, by_mle, origin, loc, scale, spread[list(node.inputs)])

    def mode(self, statistics: Any, values: Sites | None) -> Sites:
        """From ``values``, a step that gains; without, the mode itself."""
        node = self.node
        if node.kind == "table":
            return {} if node.sites["probs"] in self.model.fixed else self._by_site(self._table(statistics).mode())
        if node.kind == "logit":
            weights = self._weights(*self._logit_equations(statistics))
            if values is not None:  # Bach's bound on a logit's third derivative gives the length of a safe step
                step = weights - (now := weights_at(node, values, self.origin))
                reach = (abs(step) @ np.append(1, _USUAL_REACH * self.spread)).max(1)[:, None, None] + 1e-12
                weights = now + step * np.log1p(reach) / reach
            return sites_of(node, weights, self.origin)
        gram, pull = self._equations(statistics)
        start = (values or self.model.fixed).get(node.sites["sigma"])
        sigma = self._sigma(statistics, self.loc) if start is None else np.reshape(start, -1)
        for _ in range(_ROUNDS if values is None else 1):
            weights = self._weights(gram / sigma[:, None, None] ** 2, pull / sigma[:, None] ** 2)
            before, sigma = sigma, self._sigma(statistics, weights)
            if (abs(sigma - before) <= 1e-12 * sigma).all():
                break
        return sites_of(node, weights, self.origin) | self._by_site({"sigma": sigma})

    def draw(self, statistics: Any, shape: tuple[int, ...], rng: np.random.Generator) -> Sites:
        """Exact, but that a logit's come from its quadratic."""
        node = self.node
        if node.kind == "table":
            return (
                {}
                if node.sites["probs"] in self.model.fixed
                else self._by_site(self._table(statistics).draw(rng, shape), shape)
            )
        noise = rng.standard_normal((*shape, node.n_cases, self.loc[0].size))
        if node.kind == "logit":
            seen, basis, pull = self._whitened(*self._logit_equations(statistics))
            z = pull / (seen + 1) + noise / np.sqrt(seen + 1)
            return sites_of(
                node, self.loc + (basis * z[..., None, :]).sum(-1).reshape(*shape, *self.loc.shape), self.origin
            )
        unit, prior = (
            self.mode(statistics, None)[node.sites["sigma"]].reshape(-1),
            self.model.priors[node.sites["sigma"]],
        )
        gram, pull = self._equations(statistics)
        seen, basis, pull = self._whitened(gram / unit[:, None, None] ** 2, pull / unit[:, None] ** 2)
        z = np.where(seen > 0, pull, 0) / np.where(seen > 0, seen, 1)
        least = self.loc + (basis @ z[..., None]).mT
        squares = misfit(statistics, least, self.origin)[0] / unit**2
        sigma, weights = np.tile(unit, (*shape, 1)), np.empty((*shape, *self.loc.shape))
        for k, count in enumerate(statistics.count[:, 0]):
            linear = LinearPosterior(
                least[k, 0],
                basis[k],
                seen[k],
                np.ones(len(z[k])),
                -z[k],
                float(squares[k]),
                count,
                float(unit[k]),
                1e-12,
            )
            if node.sites["sigma"] not in self.model.fixed:
                own = (
                    np.broadcast_to(getattr(unwrap(prior), name), prior.shape()).flat[k] for name in ("count", "scale")
                )
                sigma[..., k] = linear.draw_sigma(RootInverseGamma(*map(np.array, own)), rng.random(shape))
            weights[..., k, 0, :] = linear.weights(sigma[..., k], noise[..., k, :])
        return sites_of(node, weights, self.origin) | self._by_site({"sigma": sigma}, shape)

    def log_prior(self, values: Sites) -> float:
        """Up to a constant. A table's concentrations count as rows do, since its mode is taken in log odds."""
        node, total = self.node, 0.0
        for name in ("probs", "sigma"):
            if (site := node.sites.get(name, "")) and site not in self.model.fixed:
                prior, own = unwrap(self.model.priors[site]), values[site]
                if name == "probs":
                    return float(times_log(np.broadcast_to(prior.concentration, own.shape), own).sum())
                total -= ((prior.count + 1) * np.log(own) + prior.count * (prior.scale / own) ** 2 / 2).sum()
        if node.kind != "table":
            gaps = (weights_at(node, values, self.origin) - self.loc)[self.scale > 0] / self.scale[self.scale > 0]
            total -= float((gaps**2).sum()) / 2
        return float(total)

    def _table(self, statistics: Any) -> DirichletTable:
        """Under MLE, a row without any count keeps its prior's mean."""
        prior = self.model.priors[self.node.sites["probs"]]
        imagined = np.broadcast_to(unwrap(prior).concentration, prior.shape()).reshape(statistics.counts.shape)
        return DirichletTable(statistics.counts + imagined * ~(self.by_mle & statistics.counts.any(1, keepdims=True)))

    def _by_site(self, own: Sites, leading: tuple[int, ...] = ()) -> Sites:
        sites = self.node.sites
        return {
            sites[name]: value.reshape(leading + self.model.priors[sites[name]].shape()) for name, value in own.items()
        }

    def _equations(self, statistics: Scatter) -> tuple[np.ndarray, np.ndarray]:
        """The curvature of half the squared residuals, and minus their gradient at ``loc``."""
        gap = np.insert(statistics.mean[:, :-1] - self.origin, 0, 1, 1)
        gram = np.pad(statistics.squares[:, :-1, :-1], ((0, 0), (1, 0), (1, 0))) + statistics.count[..., None] * outer(
            gap
        )
        return gram, np.asarray(misfit(statistics, self.loc, self.origin)[1])

    def _logit_equations(self, statistics: Any) -> tuple[Array, Array]:
        own = statistics.about(self.origin)
        return own.curvature, own.linear - (own.curvature @ self.loc.reshape(len(self.loc), -1, 1))[..., 0]

    def _whitened(self, curvature: Array, pull: Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Along axes of unit prior variance: the likelihood's curvature, those axes, and its slope."""
        scale = self.scale.reshape(pull.shape)
        seen, axes = np.linalg.eigh(curvature * outer(scale))
        basis = scale[..., None] * axes
        seen = np.where(seen > _NEGLIGIBLE * seen.max(-1, keepdims=True), seen, 0)
        return seen, basis, np.where(seen > 0, (pull[:, None] @ basis)[:, 0], 0)

    def _weights(self, curvature: Array, pull: Array) -> np.ndarray:
        """Scaled by the diagonal, since a prior may be a million times as wide as the posterior in one weight alone."""
        scale = self.scale.reshape(pull.shape)
        firmness = np.where(scale > 0, 0.0 if self.by_mle else np.where(scale > 0, scale, 1) ** -2.0, 1)
        matrix = curvature * outer(scale > 0) + firmness[..., None] * np.eye(pull.shape[1])
        unit = np.where(diagonal(matrix) > 0, diagonal(matrix), 1) ** -0.5
        step = np.linalg.pinv(matrix * outer(unit), 1e-15, hermitian=True) @ (unit * pull * (scale > 0))[..., None]
        return self.loc + (unit * step[..., 0]).reshape(self.loc.shape)

    def _sigma(self, statistics: Scatter, weights: np.ndarray) -> np.ndarray:
        """Its mode given the weights."""
        if (site := self.node.sites["sigma"]) in self.model.fixed:
            return np.reshape(self.model.fixed[site], -1)
        squares, count = misfit(statistics, weights, self.origin)[0], statistics.count[:, 0]
        if self.by_mle:
            return np.sqrt(np.asarray(squares / count))
        prior = unwrap(self.model.priors[site])
        imagined, scale = (np.broadcast_to(own, self.node.shape).ravel() for own in (prior.count, prior.scale))
        return np.sqrt((squares + imagined * scale**2) / (count + imagined + 1))
