"""The user's ``priors`` and ``fixed``, checked against a model's sites and brought to their shapes."""

import inspect
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to

from .arguments import position
from .constrained import MaskedSimplex, Ordered, SumToZero, ZeroSumRows
from .distributions import CenteredIntercept, CenteredIntercepts, Conditional
from .errors import InputError
from .precision import detached
from .records import Sites

Priors = dict[str, dist.Distribution]

# Constructor arguments that NumPyro keeps under another name, and those that restate ``scale_tril``.
_STORED_AS = {"base_distribution": "base_dist"}
_RESTATED = ("covariance_matrix", "precision_matrix", "scale_matrix", "rate_matrix")


def site_mapping(name: str, value: Any) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{name} must be a dict keyed by site name, not {value!r}.")
    return dict(value or {})


def resolve(defaults: Priors, priors: Mapping[str, Any], fixed: Mapping[str, Any]) -> tuple[Priors, Sites]:
    """The user's priors and fixed values, at the shapes of the default priors."""
    for site in (*priors, *fixed):
        position(site, list(defaults), "site")
        if site in priors and site in fixed:
            raise InputError(f"Site {site!r} is in both priors and fixed. Keep one.")
    return (
        {site: _fit_prior(site, prior, defaults) for site, prior in priors.items()},
        {site: site_value(f"fixed[{site!r}]", value, defaults[site]) for site, value in fixed.items()},
    )


def site_value(name: str, value: Any, prior: dist.Distribution) -> np.ndarray:
    """A value for a site, broadcast to its shape and checked against its range."""
    if isinstance(value, pd.Series | pd.DataFrame):
        # Classes are sorted, as most levels are, so sorted labels on a vector of probabilities may be in order.
        in_order = value.ndim == 1 and is_probability(prior) and value.index.is_monotonic_increasing
        if not (in_order or all(isinstance(axis, pd.RangeIndex) for axis in value.axes)):
            raise by_position(name)
    try:
        array = np.array(np.broadcast_to(np.asarray(value, dtype=np.float64), prior.shape()))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers that broadcast to shape {prior.shape()}.") from error
    support = base_support(prior)
    if not (np.isfinite(array).all() and np.all(support(array))):
        raise InputError(f"{name} is {np.asarray(value).tolist()}, but the site takes {called(support)}.")
    if support is constraints.simplex or isinstance(support, MaskedSimplex):
        array /= array.sum(-1, keepdims=True)  # the check allows rounding
    return array


def by_position(name: str) -> InputError:
    template = "{name} is read by position, not by its labels. Put it in order, and pass .to_numpy()."
    return InputError(template, cause="labels ignored", name=name)


def unwrap(prior: dist.Distribution) -> dist.Distribution:
    """The distribution under any ``expand`` and ``to_event``."""
    while isinstance(prior, dist.Independent | dist.ExpandedDistribution):
        prior = prior.base_dist
    return prior


def base_support(prior: dist.Distribution) -> Any:
    support: Any = prior.support
    return getattr(support, "base_constraint", support)


def is_flat(prior: dist.Distribution) -> bool:
    """Whether a prior is uniform over all real numbers."""
    return isinstance(unwrap(prior), dist.ImproperUniform) and base_support(prior) is constraints.real


def is_probability(prior: dist.Distribution) -> bool:
    support = base_support(prior)
    return any(support is kind for kind in (constraints.simplex, constraints.unit_interval)) or isinstance(
        support, MaskedSimplex
    )


def arguments_of(thing: Any) -> dict[str, Any] | None:
    """The arguments that build a distribution, constraint or transform again; ``None`` if it hides one."""
    arguments = {}
    for name, parameter in list(inspect.signature(type(thing).__init__).parameters.items())[1:]:
        if name in ("validate_args", *_RESTATED) or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if not hasattr(thing, _STORED_AS.get(name, name)):
            return None
        arguments[name] = getattr(thing, _STORED_AS.get(name, name))
    return arguments


def describe(prior: dist.Distribution) -> str:
    """A prior on one line, with arrays shortened."""
    prior = unwrap(prior)
    if isinstance(prior, dist.ImproperUniform):
        return f"ImproperUniform over {called(base_support(prior))}"
    arguments = ", ".join(f"{name}={_brief(value)}" for name, value in (arguments_of(prior) or {}).items())
    return f"{type(prior).__name__}({arguments})"


def _brief(value: Any) -> str:
    if isinstance(value, dist.Distribution):
        return describe(value)
    if isinstance(value, list):
        items = (describe(item) if isinstance(item, dist.Distribution) else type(item).__name__ for item in value)
        return f"[{', '.join(items)}]"
    if not isinstance(value, float | np.ndarray | np.generic | jax.Array):
        return repr(value)
    array = np.asarray(value, dtype=float)
    while array.ndim and len(array) and (array == array[0]).all():
        array = array[0]
    if array.size > 12:
        return f"<{' x '.join(map(str, array.shape))} values from {array.min():.4g} to {array.max():.4g}>"
    text = np.array2string(array, separator=", ", formatter={"float_kind": "{:.4g}".format})
    return " ".join(text.split())


def _fit_prior(site: str, prior: Any, defaults: Priors) -> dist.Distribution:
    earlier = list(defaults)[: list(defaults).index(site)]
    if isinstance(prior, Conditional) and prior.parent not in earlier:
        raise InputError(f"priors[{site!r}] depends on {prior.parent!r}, which is not an earlier site.")
    return fitted_prior(site, prior, defaults[site].shape(), base_support(defaults[site]))


def fitted_prior(site: Hashable, prior: Any, shape: tuple[int, ...], support: Any) -> dist.Distribution:
    """The user's prior for a site or a term, at its shape and within its range."""
    if not isinstance(prior, dist.Distribution):
        raise InputError(
            f"priors[{site!r}] must be a NumPyro distribution, not {prior!r}. A known value goes in fixed."
        )
    prior = broadcast_prior(site, unwrap(detached(prior)), shape)
    if isinstance(support, ZeroSumRows) and base_support(prior) is constraints.real:
        return SumToZero(prior)
    if support is constraints.ordered_vector and base_support(prior) is constraints.real and not prior.event_dim:
        return Ordered(prior)
    if prior.is_discrete or not lies_within(prior, support):
        raise InputError(
            f"priors[{site!r}] allows {called(base_support(prior))}, but the site takes {called(support)}. "
            "Choose a continuous distribution over those values, or truncate this one."
        )
    return prior


def broadcast_prior(site: Hashable, prior: dist.Distribution, shape: tuple[int, ...]) -> dist.Distribution:
    split = len(shape) - prior.event_dim
    batch = shape[:split]
    try:
        fits = shape[split:] == prior.event_shape and np.broadcast_shapes(prior.batch_shape, batch) == batch
    except ValueError:
        fits = False
    if split < 0 or not fits:
        raise InputError(f"priors[{site!r}] has shape {prior.shape()}, which does not broadcast to {shape}.")
    arguments = arguments_of(prior)
    if not arguments or not all(isinstance(value, np.ndarray | str) for value in arguments.values()):
        return prior.expand(batch)
    # Full-shape float arguments keep the prior's own type, and other values then compile nothing.
    for name, value in arguments.items():
        is_shared = name == "center" and isinstance(prior, CenteredIntercept | CenteredIntercepts)
        if isinstance(value, np.ndarray) and not is_shared:
            rule = prior.arg_constraints.get(name)
            own = value.shape[value.ndim - rule.event_dim :] if rule else value.shape[len(prior.batch_shape) :]
            arguments[name] = np.array(np.broadcast_to(value, batch + own), dtype=np.float64)
    return detached(type(prior)(**arguments)).expand(batch)


def lies_within(prior: dist.Distribution, support: Any) -> bool:
    if support is constraints.real or support is base_support(prior):
        return True
    transform = biject_to(prior.support)
    probes = np.random.default_rng(0).normal(size=(6, *transform.inverse_shape(prior.shape())))
    if support.event_dim == 0:
        probes[0], probes[1] = -25, 25  # the ends of the prior's range
    return bool(np.all(support(np.asarray(transform(probes)))))


def called(support: Any) -> str:
    names = (
        (constraints.real, "any real number"),
        (constraints.positive, "positive numbers"),
        (constraints.unit_interval, "numbers from 0 to 1"),
        (constraints.simplex, "probabilities that sum to 1"),
        (constraints.ordered_vector, "increasing numbers"),
        (constraints.corr_cholesky, "the Cholesky factor of a correlation matrix"),
    )
    return next((name for kind, name in names if support is kind), repr(support))
