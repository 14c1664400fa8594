"""The estimator behind every NumPyro program: one ``fit``, and what follows from its draws."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from pgm.core.arguments import Seed, check_count, generator, position
from pgm.core.beliefs import Belief, check_beliefs
from pgm.core.errors import ConvergenceWarning, InputError, warn
from pgm.core.memory import check_fits
from pgm.core.precision import detached, in_float64
from pgm.core.priors import Priors, describe, site_mapping, site_value
from pgm.core.records import Sites
from pgm.core.settings import MAP, MCMC, MLE, Method, PointMethod, settings_for
from pgm.core.tables import Table, is_dask
from pgm.core.targets import read_rows, warn_if_leaked
from pgm.inference import Data, Model, Result, bucket, draw_prior, fit_generic, log_likelihood, pad_data, simulate

from .base import Encoding
from .problem import Fit, Problem, Stated
from .program import ProgramEstimator
from .shared.export import Axes
from .shared.fingerprint import Fingerprint


class LegacyEstimator(ProgramEstimator):
    """An estimator whose model is a NumPyro program.

    A subclass says how to read data (``_learn``, ``_encode``) and builds its ``Model`` (``_model``). It may
    add fast paths in ``_solve``, and describes its axes and observed variables for ArviZ.
    """

    method: Any
    beliefs: Any
    priors: Any
    fixed: Any
    random_state: Seed

    _accepted_beliefs: tuple[type[Belief], ...] = ()
    _likelihood_name: ClassVar[str] = "y"
    _independent_rows: ClassVar[bool] = True  # given the sites; only then may rows be padded or sampled

    @in_float64
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model by the estimator's ``method``.

        Parameters
        ----------
        X : DataFrame, array or list of shape (rows, columns)
            Several models also take a Dask frame or array, and read it a partition at a time.
        y : array of shape (rows,), optional
        sample_weight : array of shape (rows,), optional
            A weight of 2 equals a repeated row, and 0 an absent one.
        """
        if is_dask(X):
            self._fit_partitions(X, y, sample_weight)
            return self
        warn_if_leaked(X, y)
        problem = self._problem(*read_rows(X, y, sample_weight), settings_for(self.method))
        self._keep(problem, self._result(problem, generator(self.random_state)))
        return self

    @in_float64
    def program(self, X: Any, y: Any = None) -> Callable[[], None]:
        """The NumPyro model bound to this data: a function of no arguments, for your own inference.

        A fitted estimator keeps its columns and priors; an unfitted one takes them from this data.
        """
        table, target, weight = read_rows(X, y)
        if self.__sklearn_is_fitted__():
            model, data = self._fitted.model, self._encode(self._fitted.encoding, table, target, weight)
        else:
            _, data, _, model, *_ = self._problem(table, target, weight, MAP())
        return functools.partial(detached(model), detached(self._program_data(model, data)._replace(weight=None)))

    @in_float64
    def sample_prior(self, X: Any, y: Any = None, n: int = 100, *, random_state: Seed = None) -> Any:
        """Data simulated from the priors and beliefs. It needs no fit.

        ``X`` and ``y`` supply the columns, labels and default scales. A generative model returns ``n`` rows
        as ``(X, labels)``; a model of ``y`` given ``X`` returns ``n`` responses a row, shape (n, rows).
        """
        n, rng = check_count("n", n), self._rng(random_state)
        problem = self._problem(*read_rows(X, y), MAP())
        return self._sample_prior(problem, n, rng)

    # What a subclass provides.

    def _learn(self, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        """The encoding, the encoded training rows, and any statistics of them that the fit keeps."""
        raise NotImplementedError

    def _encode(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> Data:
        raise NotImplementedError

    def _model(self, encoding: Encoding, data: Data, statistics: Any, stated: Stated) -> Model:
        raise NotImplementedError

    def _axes(self, fit: Fit) -> Axes:
        raise NotImplementedError

    def _check(self, problem: Problem) -> None:
        """Warn of what the fit will ignore, and refuse one that has no answer."""

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        if problem.over_all_rows is not None:
            raise InputError("This fit needs the generic solver, and so its rows in memory. Fit X.compute().")

        def starts(attempt: int) -> Sites:
            return self._start(problem) | (problem.init if attempt == 0 else {})

        return fit_generic(problem.model, self._padded(problem.model, problem.data), problem.settings, starts, rng)

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any) -> None:
        raise InputError(f"{type(self).__name__} needs its rows in memory. Fit X.compute(), or a sample of it.")

    def _start(self, problem: Problem) -> Sites:
        """Where the generic solvers begin. Sites left out begin at random."""
        return {}

    def _program_data(self, model: Any, data: Data) -> Data:
        """Encoded rows in the form that the program takes."""
        return data

    def _padded(self, model: Any, data: Data) -> Data:
        n_rows = len(data.weight)
        return self._program_data(model, pad_data(data, bucket(n_rows) if self._independent_rows else n_rows))

    def _draw_prior(self, fit: Fit | Problem, data: Data, n: int, rng: np.random.Generator) -> Sites:
        sites = tuple(self._site_priors(fit.model, data))
        draws = draw_prior(fit.model, self._padded(fit.model, data), sites, n, rng)
        return Result.of("prior", {site: value[None] for site, value in draws.items()}).completed(fit.model).flat()

    def _site_priors(self, model: Model, data: Data) -> Priors:
        """A distribution with the shape and range of each site."""
        return model.priors

    def _log_likelihood(self, fit: Fit, data: Data, draws: Sites) -> np.ndarray:
        return log_likelihood(fit.model, self._padded(fit.model, data), draws, len(data.weight))

    def _observed(self, fit: Fit, data: Data) -> Sites:
        """The observed variables, by name. A gap is NaN."""
        return {"y": data.y}

    def _replicate(self, fit: Fit | Problem, data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
        """The observed variables drawn afresh under each draw."""
        return simulate(fit.model, self._padded(fit.model, data), draws, len(data.weight), rng)

    def _sample_prior(self, problem: Problem, n: int, rng: np.random.Generator) -> Any:
        simulated = self._replicate(problem, problem.data, self._draw_prior(problem, problem.data, n, rng), rng)
        values: Any = next(iter(simulated.values())) if len(simulated) == 1 else simulated
        return values if problem.encoding.classes is None else problem.encoding.classes[values]

    # The steps of a fit.

    def _stated(self, settings: Method) -> Stated:
        beliefs = check_beliefs(self.beliefs, self._accepted_beliefs, type(self).__name__)
        return Stated(beliefs, *self._priors_and_fixed(), settings)

    def _priors_and_fixed(self) -> tuple[Any, Any]:
        return site_mapping("priors", self.priors), site_mapping("fixed", self.fixed)

    def _problem(self, table: Table, y: Any, weight: np.ndarray, settings: Method) -> Problem:
        return self._posed(*self._learn(table, y, weight), settings)

    def _posed(self, encoding: Encoding, data: Data, statistics: Any, settings: Method) -> Problem:
        stated = self._stated(settings)
        if isinstance(settings, MLE) and (stated.beliefs or stated.priors):
            self._model(encoding, data, statistics, stated)  # a wrong belief is an error under any method
            warn("method='mle' ignores beliefs and priors. Use method='map' to take them into account.")
            stated = stated._replace(beliefs=(), priors={})
        model = self._model(encoding, data, statistics, stated)
        init = dict(settings.init or {}) if isinstance(settings, PointMethod) else {}
        for site, value in init.items():
            priors = self._site_priors(model, data)
            position(site, list(priors), "site")
            init[site] = site_value(f"init[{site!r}]", value, priors[site])
        return Problem(encoding, data, statistics, model, settings, init)

    def _result(self, problem: Problem, rng: np.random.Generator) -> Result:
        model, settings = problem.model, problem.settings
        if (priors := self._site_priors(model, problem.data)).keys() - model.fixed.keys():
            _check_draws_fit(priors, settings)
            self._check(problem)
            result = self._solve(problem, rng)
        else:
            shape = (settings.num_chains if isinstance(settings, MCMC) else 1, getattr(settings, "num_samples", 1))
            result = Result.of("fixed", {s: np.broadcast_to(v, shape + v.shape) for s, v in model.fixed.items()})
        return result.completed(model).saying(method=settings.name)

    def _keep(self, problem: Problem, result: Result) -> None:
        self._state = self._fit_of(problem, result, Fingerprint.of(problem.encoding, problem.data))

    def _fit_of(self, problem: Problem, result: Result, rows: Fingerprint) -> Fit:
        if problems := result.diagnostics["problems"]:
            warn(f"{type(self).__name__} did not converge. {' '.join(problems)}", ConvergenceWarning)
        beliefs = () if isinstance(problem.settings, MLE) else self._stated(problem.settings).beliefs
        return Fit(problem.encoding, problem.model, problem.statistics, result, rows, beliefs)

    # For the methods of a fitted estimator.

    def _read(self, X: Any, y: Any) -> Data:
        return self._encode(self._fitted.encoding, *read_rows(X, y))

    def _prior_lines(self) -> list[str]:
        model, by_mle, lines = self._fitted.model, self.diagnostics_["method"] == "mle", []
        for site in self._fitted.result.draws:
            if site in model.fixed:
                lines.append(f"{site} = {np.array2string(model.fixed[site], threshold=12)} (fixed)")
            elif by_mle:
                lines.append(f"{site}: no prior, under maximum likelihood")
            else:
                lines.append(
                    f"{site} ~ {describe(model.priors[site]) if site in model.priors else 'as in the program'}"
                )
        return lines + [f"belief: {belief}" for belief in self._fitted.beliefs]


def _check_draws_fit(priors: Priors, settings: Method) -> None:
    size = sum(math.prod(prior.shape()) for prior in priors.values())
    n_draws = getattr(settings, "num_samples", 1) * getattr(settings, "num_chains", 1)
    largest = max(priors, key=lambda site: math.prod(priors[site].shape()))
    remedy = f"Most are in the site {largest!r}. If those are the levels of a column, drop or group them"
    if n_draws > 1:
        remedy = f"Lower num_samples, or use method='map'. {remedy}"
    check_fits(3 * n_draws * size, f"{n_draws:,} draw(s) of {size:,} parameters", f"{remedy}.")
