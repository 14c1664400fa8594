"""Any program as a function of one unconstrained vector, for the generic back-ends."""

import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions.transforms import Transform, biject_to

from pgm.core.errors import InputError
from pgm.core.precision import to_host
from pgm.core.records import Array, Record, Sites, split_sites

from ..blocks import pad
from ..model import Data, Model
from ..priors import log_odds_term
from ..solvers.frame import differentiated
from ..undocumented import quick_jit
from .predictive import Site, Trace, is_latent, is_observed, map_draws, site_log_prob

Choose = Callable[[str, Transform, tuple[int, ...]], Array]
Layout = tuple[tuple[str, tuple[int, ...]], ...]

_AT_ONCE = 32


class Objective(Record):
    """Minus a log density of the program.

    ``kind`` is "mle" (the likelihood), "map" (the posterior density over the sites as named, with
    probabilities in the log-odds basis) or "posterior" (over the unconstrained vector, for sampling).
    """

    model: Model
    data: Data
    kind: str
    layout: Layout

    @classmethod
    def of(cls, model: Model, data: Data, kind: str) -> "Objective":
        return cls(jax.device_put(model), jax.device_put(data), kind, layout_of(model, data))

    def __call__(self, position: Array) -> jax.Array:
        return self.loss(*self.trace(position))

    def loss(self, trace: Trace, log_jacobian: jax.Array) -> jax.Array:
        total: Array | int = sum(site_log_prob(site).sum() for site in trace.values() if is_observed(site))
        if self.kind != "mle":
            total += sum(site_log_prob(site).sum() for site in trace.values() if is_latent(site))
        if self.kind == "posterior":
            total += log_jacobian
        if self.kind == "map":
            tables = [trace[name] for name in self.model.probabilities if is_latent(trace[name])]
            total += sum(log_odds_term(site["fn"], site["value"]).sum() for site in tables)
        return -jnp.asarray(total, float)

    def trace(self, position: Array) -> tuple[Trace, jax.Array]:
        pieces = self.split(position)
        return walk(self.model, self.data, lambda name, transform, shape: pieces[name])

    def split(self, position: Array) -> Sites:
        return split_sites(position, dict(self.layout))

    def free(self) -> np.ndarray:
        """Which coordinates move. Those of pinned entries do not."""
        masks = []
        for name, shape in self.layout:
            free = np.isnan(np.asarray(self.model.pinned.get(name, np.nan)))
            # Rows that sum to zero have one coordinate row fewer, and are pinned by whole columns.
            masks.append(np.broadcast_to(free[: shape[0]] if free.ndim else free, shape).ravel())
        return np.concatenate(masks)

    def value_and_grad(self, position: Array) -> tuple[float, np.ndarray]:
        value, gradient = to_host(differentiated(self, position))
        finite = np.isfinite(value) and np.isfinite(gradient).all()
        return (float(value), np.asarray(gradient)) if finite else (np.inf, np.zeros(gradient.shape))

    def curvature_along(self, position: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The Hessian times a vector."""
        return np.asarray(_curvature_along(self, position, direction))

    def hessian_columns(self, position: np.ndarray, coordinates: np.ndarray) -> Iterator[np.ndarray]:
        """Of many coordinates, several at a time."""
        if len(position) <= 4 * _AT_ONCE:
            yield from (self.curvature_along(position, np.eye(1, len(position), int(i))[0]) for i in coordinates)
            return
        for start in range(0, len(coordinates), _AT_ONCE):
            some = coordinates[start : start + _AT_ONCE]
            yield from np.asarray(_hessian_columns(self, position, pad(some, _AT_ONCE)))[: len(some)]

    def start(self, values: Sites, rng: np.random.Generator) -> np.ndarray:
        """A position with a finite objective: at ``values`` where they are allowed, else at random."""
        size = len(self.free())
        for attempt in range(40):
            noise = rng.uniform(-2, 2, size) * 0.7**attempt
            position = np.asarray(_unconstrain(self, values, noise)) if values else noise
            if np.isfinite(self.value_and_grad(position)[0]):
                return position
        raise InputError(
            "The data have probability zero at every starting value that was tried. Check the data against "
            "the model's fixed values and ranges, or give starting values with {@init}.",
            cause="no start",
        )

    def sites(self, positions: np.ndarray, size: int | None = None) -> Sites:
        """Latent and deterministic sites at positions of shape (..., size of the vector)."""
        flat = positions.reshape(-1, positions.shape[-1])
        size = size or int(np.clip(2**20 // flat.shape[1], 64, 2**14))
        found = map_draws(lambda at: _sites(self, flat[at]), len(flat), size)
        names = (*dict(self.layout), *found)  # in the program's order
        return {name: found[name].reshape(positions.shape[:-1] + found[name].shape[1:]) for name in names}


def walk(
    model: Model, data: Data, choose: Choose, adjust: Callable[[Site, Array], Array] = lambda site, value: value
) -> tuple[Trace, jax.Array]:
    """Run the program with each latent site at ``choose(name, transform, unconstrained shape)``.

    ``adjust`` may change the value that this gives.
    """
    log_jacobians = [jnp.zeros(())]

    def constrain(site: Site) -> Array | None:
        if site["type"] == "param":
            raise InputError(f"Site {site['name']!r} is a numpyro.param. Give it a prior with numpyro.sample.")
        if not is_latent(site):
            return None
        if site["fn"].is_discrete:
            raise InputError(
                "Site {site!r} is discrete and not observed. Pass {@y} if it is the response; otherwise "
                "sum it out in the program, for instance with a mixture distribution.",
                cause="discrete site",
                site=site["name"],
            )
        transform = biject_to(site["fn"].support)
        shape = site["fn"].shape(site["kwargs"]["sample_shape"])
        free = choose(site["name"], transform, tuple(transform.inverse_shape(shape)))
        value = transform(free)
        log_jacobians.append(jnp.sum(transform.log_abs_det_jacobian(free, value)))
        return adjust(site, value)

    trace = handlers.trace(handlers.substitute(model, substitute_fn=constrain)).get_trace(data)
    return trace, jnp.stack(log_jacobians).sum()


def layout_of(model: Model, data: Data) -> Layout:
    """The latent sites in program order, with their unconstrained shapes."""
    layout = []

    def note(name: str, transform: Transform, shape: tuple[int, ...]) -> jax.Array:
        layout.append((name, shape))
        return jnp.zeros(shape)

    jax.eval_shape(lambda model, data: walk(model, data, note)[1], model, data)
    return tuple(layout)


@quick_jit
def _curvature_along(objective: Objective, position: Array, direction: Array) -> jax.Array:
    return jax.jvp(jax.grad(objective), (position,), (direction,))[1]


@quick_jit
@functools.partial(jax.vmap, in_axes=(None, None, 0))
def _hessian_columns(objective: Objective, position: Array, coordinate: Array) -> jax.Array:
    return jax.jvp(jax.grad(objective), (position,), (jnp.zeros_like(position).at[coordinate].set(1),))[1]


@quick_jit
def _unconstrain(objective: Objective, values: Sites, fallback: Array) -> jax.Array:
    pieces = objective.split(fallback)

    def choose(name: str, transform: Transform, shape: tuple[int, ...]) -> Array:
        if name in values:
            free = transform.inv(values[name])
            pieces[name] = jnp.where(jnp.isfinite(free), free, pieces[name])
        return pieces[name]

    walk(objective.model, objective.data, choose)
    return jnp.concatenate([pieces[name].ravel() for name, _ in objective.layout])


@quick_jit
@functools.partial(jax.vmap, in_axes=(None, 0))
def _sites(objective: Objective, position: Array) -> Sites:
    by_row = getattr(objective.data.weight, "shape", None)  # a fit keeps nothing with an entry for each row
    return {
        name: site["value"]
        for name, site in objective.trace(position)[0].items()
        if is_latent(site) or (site["type"] == "deterministic" and jnp.shape(site["value"])[:1] != by_row)
    }
