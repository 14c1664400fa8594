"""What passes through a fit: what the user stated, the problem that it poses, and the fitted state."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from pgm.core.beliefs import Claims
from pgm.core.priors import Priors, is_probability, resolve
from pgm.core.records import Record, Sites
from pgm.core.settings import SVI, Method
from pgm.inference import Data, Model, Result

from .base import Encoding
from .shared.fingerprint import Fingerprint

M = TypeVar("M", bound=Model, covariant=True)


class Stated(NamedTuple):
    """What the user has said about the parameters, and the method that will use it."""

    beliefs: tuple[Any, ...]
    priors: dict[str, Any]
    fixed: dict[str, Any]
    settings: Method

    def claims(self) -> Claims:
        return Claims(self.priors, self.fixed)

    def settle(self, defaults: Priors) -> dict[str, Any]:
        """``Model`` arguments for these default priors, which already hold the beliefs."""
        priors, fixed = resolve(defaults, self.priors, self.fixed)
        probabilities = tuple(site for site, prior in defaults.items() if is_probability(prior))
        return {"priors": defaults | priors, "fixed": fixed, "probabilities": probabilities}


class Problem(NamedTuple):
    """All that a solver needs.

    Where the rows are not in memory, ``data`` is a sample of them, and ``over_all_rows(function, merge)`` merges a
    function of each part of the whole.
    """

    encoding: Encoding
    data: Data
    statistics: Any
    model: Model
    settings: Method
    init: Sites
    over_all_rows: Callable[..., Any] | None = None

    @property
    def may_use_fast_path(self) -> bool:
        return self.settings.solver == "auto" and not isinstance(self.settings, SVI)


class Posed(Record, Generic[M]):
    """A model, with the columns and statistics of the rows for which it was made."""

    encoding: Encoding
    model: M
    statistics: Any


class Fit(Posed[M]):
    """The fitted state."""

    result: Result
    fingerprint: Fingerprint
    beliefs: tuple[Any, ...] = ()

    @property
    def is_posterior(self) -> bool:
        return self.result.diagnostics["method"] in ("mcmc", "svi")
