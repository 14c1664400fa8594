"""A model: an immutable pytree whose one required method is its NumPyro program."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpyro.primitives import Messenger

from pgm.core.constrained import MaskedDirichlet
from pgm.core.distributions import Conditional
from pgm.core.priors import Priors
from pgm.core.records import Array, Record, Sites, namespace


class Data(NamedTuple):
    """Encoded rows. ``X`` may be any pytree, and ``weight`` multiplies each row's log likelihood."""

    X: Any
    y: Any = None
    weight: Any = None


class Model(Record):
    """The base class of every model. Subclass it and write :meth:`program`.

    Annotated attributes become constructor arguments, as in a frozen dataclass. Integers, strings and
    booleans are static under ``jit``; floats and arrays are traced.

    Parameters
    ----------
    priors, fixed, pinned, probabilities
        The estimator fills these in, so a subclass leaves the names alone.

    Attributes
    ----------
    dims : dict, class attribute
        Site name to the names of its axes, for ArviZ and ``summary``. "feature" and "class" are labelled
        with the encoded columns and the classes.
    effects : dict, class attribute
        Belief class (``Slope``, ``OddsRatio`` or ``RateRatio``) to the site that it speaks about. That
        site has a normal prior and one entry a feature.

    Examples
    --------
    >>> import numpyro, pgm
    >>> import numpyro.distributions as dist
    >>> class Rate(pgm.Model):
    ...     def program(self, X, y=None):
    ...         rate = numpyro.sample("rate", dist.Exponential(0.1))
    ...         numpyro.sample("count", dist.Poisson(rate), obs=X[:, 0])
    >>> fitted = pgm.CustomEstimator(Rate(), method="mle").fit([[2], [3], [7]])
    >>> fitted.params_["rate"].round(6).item()
    4.0
    """

    # ``pinned`` fixes part of a site and holds NaN where it is free;
    # ``probabilities`` names the sites whose mode is taken in the log-odds basis.
    _: dataclasses.KW_ONLY
    priors: Priors = dataclasses.field(default_factory=dict, repr=False)
    fixed: Sites = dataclasses.field(default_factory=dict, repr=False)
    pinned: Sites = dataclasses.field(default_factory=dict, repr=False)
    probabilities: tuple[str, ...] = dataclasses.field(default=(), repr=False)

    dims: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    effects: ClassVar[Mapping[type, str]] = {}

    def program(self, X: Any, y: Any = None) -> None:
        """The NumPyro program. Observed sites have one row of the data at each index of their first axis.

        Parameters
        ----------
        X : array of shape (rows, features)
        y : array of shape (rows,), optional
        """
        raise NotImplementedError(f"{type(self).__name__} must define program(self, X, y=None).")

    def __call__(self, data: Data) -> None:
        """Run the program under the stated priors, fixed values and row weights."""
        with _Stated(self, data.weight):
            self.program(data.X, data.y)


def pin(value: Array, pinned: Array | None) -> Array:
    """``value``, except where ``pinned`` holds a number."""
    if pinned is None:
        return value
    xp = namespace(value, pinned)
    return xp.where(xp.isnan(pinned), value, pinned)


def free_cells(model: Model, site: str, shape: tuple[int, ...]) -> np.ndarray:
    """Which entries of a site are estimated, as against fixed, pinned or structural."""
    free = np.full(shape, site not in model.fixed)
    if site in model.pinned:
        free &= np.isnan(model.pinned[site])
    if isinstance(prior := model.priors.get(site), MaskedDirichlet):
        allowed = prior.concentration > 0
        free &= allowed & (allowed.sum(-1, keepdims=True) > 1)
    return free


class _Stated(Messenger):
    def __init__(self, model: Model, weight: Array | None) -> None:
        super().__init__()
        self.model, self.weight = model, weight
        self.values: Sites = {}

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample":
            return
        if msg["is_observed"]:
            self._weigh(msg)
        elif msg["name"] in self.model.fixed:
            msg.update(type="deterministic", value=self.model.fixed[msg["name"]])
        elif msg["name"] in self.model.priors:
            prior = self.model.priors[msg["name"]]
            if isinstance(prior, Conditional):
                prior = prior.given(self.values[prior.parent])
            msg["fn"] = prior.to_event(max(msg["fn"].event_dim - prior.event_dim, 0))

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        # Outer handlers have recorded the site by now, so only the program sees pinned entries.
        if msg["type"] in ("sample", "deterministic"):
            self.values[msg["name"]] = msg["value"]
            msg["value"] = pin(msg["value"], self.model.pinned.get(msg["name"]))

    def _weigh(self, msg: dict[str, Any]) -> None:
        if self.weight is None:
            return
        shape = jnp.shape(msg["value"])
        batch = np.broadcast_shapes(msg["fn"].batch_shape, shape[: len(shape) - msg["fn"].event_dim])
        if batch[:1] == self.weight.shape:
            weight = self.weight.reshape(-1, *[1] * (len(batch) - 1))
            msg["scale"] = weight if msg["scale"] is None else weight * msg["scale"]
