"""What passes through a fit: what the user stated, and the fitted state."""

from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from pgm.core.beliefs import Belief, Claims
from pgm.core.errors import InputError
from pgm.core.priors import Priors, is_probability, resolve, site_mapping
from pgm.core.records import Record
from pgm.core.settings import Method
from pgm.inference import Model, Result

from .estimator import Encoding
from .fingerprint import Fingerprint

M = TypeVar("M", bound=Model, covariant=True)


class Stated(NamedTuple):
    """What the user has said about the parameters, and the method that will use it."""

    beliefs: tuple[Belief, ...]
    priors: Priors
    fixed: dict[str, object]
    settings: Method

    def claims(self) -> Claims:
        return Claims(self.priors, self.fixed)

    def settle(self, defaults: Priors) -> dict[str, Any]:
        """``Model`` arguments for these default priors, which already hold the beliefs."""
        priors, fixed = resolve(defaults, self.priors, self.fixed)
        probabilities = tuple(site for site, prior in defaults.items() if is_probability(prior))
        return {"priors": defaults | priors, "fixed": fixed, "probabilities": probabilities}


class Posed(Record, Generic[M]):
    """A model, with the columns and statistics of the rows for which it was made."""

    encoding: Encoding
    model: M
    statistics: Any


class Fit(Posed[M]):
    """The fitted state."""

    result: Result
    fingerprint: Fingerprint
    beliefs: tuple[Belief, ...] = ()

    @property
    def is_posterior(self) -> bool:
        return self.result.diagnostics["method"] in ("mcmc", "svi")

    @property
    def log_likelihood(self) -> float:
        """For an estimator whose solvers leave it among the diagnostics."""
        if self.is_posterior:
            raise AttributeError("Only a point fit has log_likelihood_. Use method='mle', or pgm.compare.")
        if "log_likelihood" not in self.result.diagnostics:
            raise AttributeError("This fit has not seen all its rows at its estimate. Add up score_samples instead.")
        return float(self.result.diagnostics["log_likelihood"])


def class_sites(priors: object, fixed: object) -> tuple[dict[str, Any], dict[str, Any]]:
    """Both arguments by site. As in scikit-learn, a sequence of priors fixes ``class_prob``."""
    if isinstance(priors, Mapping | None):
        return site_mapping("priors", priors), site_mapping("fixed", fixed)
    if "class_prob" in (known := site_mapping("fixed", fixed)):
        raise InputError("priors and fixed['class_prob'] both give the class probabilities. Keep one.")
    return {}, known | {"class_prob": priors}
