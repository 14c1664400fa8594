"""From column statistics and beliefs to the priors of mixtures, discriminants and hidden Markov models."""

from typing import Any, NamedTuple

import numpy as np

from pgm.core.arguments import position
from pgm.core.beliefs import Between, Claims, Duration, Prevalence, Proportions, groups_meant, pseudo_counts
from pgm.core.constrained import dirichlet
from pgm.core.distributions import (
    InverseWishart,
    NormalGivenCovariance,
    NormalGivenSharedScale,
    RootInverseGamma,
    ScaledCorrelation,
)
from pgm.core.errors import InputError, listing, too_large
from pgm.core.priors import Priors
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.inference import (
    CategoricalEmission,
    DiagonalGaussian,
    Emission,
    FullGaussian,
    Gaussian,
    Moments,
    PoissonEmission,
    SphericalGaussian,
)

from ..problem import Stated

_GAUSSIAN_SITES = {"mean", "scale", "covariance"}


class Components(NamedTuple):
    """What is to be emitted, and by whom."""

    kind: str  # a covariance type, "poisson" or "categorical"
    labels: np.ndarray
    noun: str
    schema: Schema
    overall: Moments
    by_class: Moments | None = None  # if the components are classes, whose rows are known


def model_arguments(components: Components, tables: Priors, stated: Stated, claims: Claims) -> dict[str, Any]:
    """The arguments of a ``LatentModel`` whose tables have these default priors."""
    schema, overall = components.schema, components.overall
    if not np.isfinite(overall.squares).all():
        huge = [schema.names[j] for j in np.flatnonzero(~np.isfinite(overall.squares[0]))]
        raise too_large(f"column {listing(huge)}")
    beliefs = [belief for belief in stated.beliefs if isinstance(belief, Between | Proportions)]
    used = overall.squares[0] > 0
    used[[position(belief.column, schema.names, "column") for belief in beliefs]] = True
    # A prior or a value of the user's gives a constant column a meaning, and counts and symbols always have one.
    if (
        components.kind in ("poisson", "categorical")
        or not used.any()
        or _GAUSSIAN_SITES & {*stated.priors, *stated.fixed}
    ):
        used[:] = True
    columns = np.flatnonzero(used)
    emission = _emission(components, np.where(overall.squares[0] > 0, overall.variance[0], 1.0)[columns])

    weak = _default_hyperparameters(components, emission, columns)
    hyperparameters = {name: value.copy() for name, value in weak.items()}
    believed = _apply_beliefs(beliefs, components, emission, columns, hyperparameters, claims)
    return stated.settle(tables | _priors(emission, hyperparameters, believed)) | {
        "emission": emission,
        "size": len(components.labels),
        "tables": tuple(tables),
        "columns": columns,
        "constants": np.where(~used & (overall.count[0] > 0), overall.mean[0], np.nan),
        "conjugate": tables | _priors(emission, weak, np.zeros_like(believed)),
    }


def weights_prior(size: int, stated: Stated, claims: Claims) -> Any:
    concentration = np.ones(size)
    for belief in stated.beliefs:
        if isinstance(belief, Prevalence):
            claims.add(belief, "weights")
            if not (concentration := pseudo_counts(belief, np.arange(size))).all():
                raise InputError(f"{belief} rules out a component. Lower n_components instead.")
    return dirichlet(concentration)


def transition_prior(allowed: np.ndarray, stated: Stated, claims: Claims) -> Any:
    """A duration makes a row worth ``strength`` steps, of which one in ``steps`` leaves the state."""
    concentration, states = allowed * 1.0, np.arange(len(allowed))
    for belief in stated.beliefs:
        if not isinstance(belief, Duration):
            continue
        for k in states.tolist() if belief.state is None else [position(belief.state, states, "state")]:
            claims.add(belief, "transition", k)
            exits = allowed[k] & (states != k)
            if not (allowed[k, k] and exits.any()):
                raise InputError(f"{belief}: state {k} can never be {'left' if allowed[k, k] else 'kept'}.")
            concentration[k] = belief.strength / belief.steps * exits / exits.sum()
            concentration[k, k] = belief.strength * (1 - 1 / belief.steps)
    return dirichlet(concentration)


def _emission(components: Components, variance: np.ndarray) -> Emission:
    if components.kind == "categorical":
        return CategoricalEmission(variance, len(components.schema.levels[0]))
    if components.kind in ("full", "tied"):
        return FullGaussian(variance, components.kind == "tied")
    return {"diag": DiagonalGaussian, "spherical": SphericalGaussian, "poisson": PoissonEmission}[components.kind](
        variance
    )


def _default_hyperparameters(components: Components, emission: Emission, columns: np.ndarray) -> Sites:
    size, overall = len(components.labels), components.overall.columns(columns)
    if isinstance(emission, CategoricalEmission):
        return {"concentration": np.ones((size, emission.n_levels))}
    if isinstance(emission, PoissonEmission):
        return {
            name: v.repeat(size, 0) for name, v in emission.family.default_hyperparameters(overall, overall).items()
        }
    if components.by_class is not None:
        own = Gaussian().default_hyperparameters(components.by_class.columns(columns), overall)
        return own | {"count": np.full(own["count"].shape, own["count"].min())}
    # Side by side, each component would span 1 / size of a column. One imagined row has that spread, and the
    # mean's prior spans about three overall standard deviations.
    own = {"loc": overall.mean[0], "count": 0.1 / size**2, "dof": 2.0, "spread": (emission.variance / 2) ** 0.5 / size}
    return {name: np.full((size, len(columns)), value) for name, value in own.items()}


def _apply_beliefs(
    beliefs: list[Any],
    components: Components,
    emission: Emission,
    columns: np.ndarray,
    hyperparameters: Sites,
    claims: Claims,
) -> np.ndarray:
    """Write the beliefs into the hyperparameters, and say which (component, column) cells have one."""
    family, schema = emission.family, components.schema
    believed = np.zeros((len(components.labels), len(columns)), bool)
    for belief in beliefs:
        j, accepted = position(belief.column, schema.names, "column"), family.belief
        i, meant = int(np.searchsorted(columns, j)), groups_meant(belief, components.labels, components.noun)
        if type(belief) is not accepted:
            raise InputError(
                f"{belief} does not apply to the {family.name} column {belief.column!r}, which takes "
                f"{accepted.__name__}."
            )
        for site in emission.sites:
            for k in meant:
                claims.add(belief, site, (k, i))
        if isinstance(belief, Proportions):
            hyperparameters["concentration"][meant] = pseudo_counts(belief, schema.levels_of(j))
        else:
            for name, value in family.believed(belief).items():
                hyperparameters[name][meant, i] = value
        believed[meant, i] = True
    return believed


def _priors(emission: Emission, hyperparameters: Sites, believed: np.ndarray) -> Priors:
    if not isinstance(emission, FullGaussian | SphericalGaussian):
        return emission.family.priors(hyperparameters)
    loc, count, dof, spread = (hyperparameters[name] for name in ("loc", "count", "dof", "spread"))
    if isinstance(emission, SphericalGaussian):
        scale = RootInverseGamma(*_shared(dof, spread, believed, axis=1))
        return {"scale": scale, "mean": NormalGivenSharedScale(loc, count, "scale")}
    if emission.tied:
        dof, spread = _shared(dof, spread, believed, axis=0)
    # Each variance has the same marginal prior either way, but only one strength for all columns is conjugate.
    if (dof == dof[..., :1]).all() and (count == count[:, :1]).all():
        width = loc.shape[1]
        covariance: Any = InverseWishart(
            np.array(dof[..., 0] + width - 1), (dof * spread**2)[..., None] * np.eye(width)
        )
        return {"covariance": covariance, "mean": NormalGivenCovariance(loc, count[:, :1], "covariance")}
    return {"covariance": ScaledCorrelation(dof, spread), "mean": NormalGivenCovariance(loc, count, "covariance")}


def _shared(dof: np.ndarray, spread: np.ndarray, believed: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """One variance for the cells along an axis. Beliefs about it pool their imagined observations."""
    some = believed.any(axis, keepdims=True)
    weight = dof * np.where(some, believed, 1 / dof.shape[axis])
    return weight.sum(axis).round(12), np.sqrt((weight * spread**2).sum(axis) / weight.sum(axis))
