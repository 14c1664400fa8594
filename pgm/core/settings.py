"""The four methods of fitting, as settings objects."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

from numpy.typing import ArrayLike

from .arguments import check_choice, check_count, check_number, invalid
from .records import Record


class Method(Record):
    """What all four methods take."""

    _: dataclasses.KW_ONLY
    solver: str = "auto"
    progress: bool | None = None

    name: ClassVar[str]

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, ("auto", "generic"))
        check_choice("progress", self.progress, (None, True, False))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))


class PointMethod(Method):
    """What MLE and MAP take."""

    _: dataclasses.KW_ONLY
    max_iter: int | None = None
    tol: float | None = None
    n_init: int | None = None
    init: Mapping[str, ArrayLike] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("max_iter", "n_init"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.tol is not None and self.tol != 0:
            check_number("tol", self.tol, above=0)
        if self.init is not None and not isinstance(self.init, Mapping):
            raise invalid("init", "a dict of site name to starting value", self.init)


class MLE(PointMethod):
    """Maximum likelihood. Priors and beliefs are ignored, with a warning.

    Parameters
    ----------
    max_iter : int, optional
        The most iterations an iterative solver may take. Each solver has its own default.
    tol : float, optional
        Stop when the log objective has less than this left to gain. 0 runs every iteration.
    n_init : int, optional
        Number of starts, of which the best is kept. Solvers of convex problems need only one.
    init : dict, optional
        Site name to its value at the first start.
    solver : {"auto", "generic"}
        ``"generic"`` uses the NumPyro program alone, and no fast path.
    progress : bool, optional
        Whether to draw a progress bar. By default a long fit in a terminal or notebook has one.

    Examples
    --------
    >>> import pgm
    >>> pgm.LogisticRegression(method=pgm.MLE(max_iter=50)).method.max_iter
    50
    """

    name = "mle"


class MAP(PointMethod):
    """The posterior mode over the sites as named, with probabilities in the log-odds basis.

    Parameters
    ----------
    max_iter, tol, n_init, init, solver, progress
        As for :class:`MLE`.

    Examples
    --------
    >>> import pgm
    >>> pgm.MAP(solver="generic").solver
    'generic'
    """

    name = "map"


class MCMC(Method):
    """Draws from the posterior: exact ones where they exist, else Markov chains.

    Parameters
    ----------
    num_samples : int
        Draws kept from each chain.
    num_warmup : int, optional
        Iterations spent on tuning and then discarded. Each sampler has its own default.
    num_chains : int
        Number of chains.
    target_accept : float, optional
        The mean acceptance probability to which NUTS (by default 0.9) and HMC (0.85) tune their steps. Nearer to 1
        the steps are shorter, and fewer diverge. Gibbs sampling and exact draws have no steps to tune.
    solver, progress
        As for :class:`MLE`. The generic solver is NUTS.

    Examples
    --------
    >>> import pgm
    >>> pgm.MCMC(num_samples=500).num_chains
    4
    """

    num_samples: int = 1000
    num_warmup: int | None = None
    num_chains: int = 4
    _: dataclasses.KW_ONLY
    target_accept: float | None = None

    name = "mcmc"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("num_samples", self.num_samples)
        check_count("num_chains", self.num_chains)
        if self.num_warmup is not None:
            check_count("num_warmup", self.num_warmup, least=0)
        if self.target_accept is not None:
            check_number("target_accept", self.target_accept, above=0, below=1)


class Unstated(int):
    """A default that a solver can tell from the same number given on purpose."""


class SVI(Method):
    """A Gaussian approximation of the posterior, by stochastic variational inference.

    Parameters
    ----------
    num_steps : int
        Gradient steps. Where they are not given, :class:`DeepGenerativeClassifier` chooses its own by the rows.
    num_samples : int
        Draws taken from the fitted approximation, as one chain.
    solver, progress
        As for :class:`MLE`.

    Examples
    --------
    >>> import pgm
    >>> pgm.SVI(num_steps=5000).num_samples
    1000
    """

    num_steps: int = Unstated(2000)
    num_samples: int = 1000

    name = "svi"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("num_steps", self.num_steps)
        check_count("num_samples", self.num_samples)


def settings_for(method: object) -> Method:
    """The settings object that an estimator's ``method`` argument stands for."""
    kinds = {kind.name: kind for kind in (MLE, MAP, MCMC, SVI)}
    if isinstance(method, MLE | MAP | MCMC | SVI):
        return method
    if isinstance(method, str) and method in kinds:
        return kinds[method]()
    raise invalid("method", "'mle', 'map', 'mcmc', 'svi' or settings such as pgm.MCMC()", method)
