"""The estimator behind every NumPyro program: one ``fit``, and what follows from its draws."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np
import pandas as pd

from pgm.core.arguments import Seed, check_count, generator, position
from pgm.core.beliefs import Belief, check_beliefs
from pgm.core.errors import ConvergenceWarning, InputError, warn
from pgm.core.precision import detached, in_float64
from pgm.core.priors import Priors, by_position, site_mapping, site_value
from pgm.core.records import Sites
from pgm.core.settings import MAP, MLE, Method, PointMethod, settings_for
from pgm.core.sources import InMemory, Rows, Source, source_of
from pgm.core.tables import Matrix, Table
from pgm.core.targets import warn_if_leaked
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, TableLike, VectorLike
from pgm.core.wording import Message, sentences
from pgm.inference import Data

from .definition import Definition, Problem
from .estimator import Estimator, needs_target
from .export import export, lacks_rows
from .fitted import Fit, Stated
from .readers import Reader, Survey
from .summary import summarize

D = TypeVar("D", bound=Definition)


class ProgramEstimator(Estimator, Generic[D]):
    """An estimator whose model is a NumPyro program.

    A subclass turns its arguments into a ``Reader`` of rows and, given what that has read, a ``Definition``.
    """

    method: MethodLike
    beliefs: BeliefsLike
    priors: PriorsLike | VectorLike
    fixed: FixedLike
    random_state: Seed

    _accepted_beliefs: tuple[type[Belief], ...] = ()
    _fitted: Fit[D]

    @in_float64
    def fit(self, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> Self:
        """Fit the model by the estimator's ``method``.

        Parameters
        ----------
        X : DataFrame, array or list of shape (rows, columns)
            Several models also take a Dask frame or array, and read it a partition at a time.
        y : array of shape (rows,), optional
        sample_weight : array of shape (rows,), optional
            A weight of 2 equals a repeated row, and 0 an absent one.

        Returns
        -------
        self
        """
        warn_if_leaked(X, y)
        return self._fit(source_of(X, y=y, sample_weight=sample_weight))

    @property
    def draws_(self) -> dict[str, np.ndarray]:
        """Site name to draws of shape (chain, draw, ...). A point estimate is 1 x 1."""
        return {site: np.asarray(value)[...] for site, value in self._fitted.result.draws.items()}

    @property
    def params_(self) -> dict[str, np.ndarray]:
        """Site name to the estimate, or to the mean of the draws."""
        draws = self._fitted.result.flat()
        return {site: np.asarray(value[0] + (value - value[0]).mean(0)) for site, value in draws.items()}

    @property
    def priors_(self) -> Priors:
        """Site name to the prior that was used, beliefs included. It can be passed as ``priors``."""
        model = self._fitted.model
        return detached({site: prior for site, prior in model.priors.items() if site not in model.fixed})

    @property
    def diagnostics_(self) -> dict[str, Any]:
        """The "method", the "solver" that ran, "problems" and "notes", and the solver's own figures."""
        return dict(self._fitted.result.diagnostics)

    @property
    def converged_(self) -> bool:
        """Whether the solver reported no problem."""
        return not self.diagnostics_["problems"]

    @property
    def n_iter_(self) -> int | np.ndarray:
        """Iterations of an optimiser, draws in a chain, or 1 for a closed form."""
        return self.diagnostics_.get("n_iter", self._fitted.result.shape[1])

    @in_float64
    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """A row for each parameter, unrounded. Fixed and structural values are left out.

        Parameters
        ----------
        prob : float
            The mass of the interval.

        Returns
        -------
        DataFrame
            A point fit has the column ``estimate``; that of a mixture or hidden Markov model also ``se``, ``low``
            and ``high`` from the observed information, and ``boundary``, where those are NaN.
            A posterior has ``mean``, ``sd`` and the equal-tailed
            interval ``low`` to ``high``; after MCMC also ArviZ's ``mcse_mean``, ``ess_bulk``, ``ess_tail`` and
            ``r_hat``, and ``ok``, which is false where they fail.
        """
        return summarize(self._fitted, self._fitted.model.axes(self._fitted), prob)

    def describe_priors(self) -> None:
        """Print each site's prior or fixed value, and the beliefs that shaped them."""
        print("\n".join(self._prior_lines()))

    @in_float64
    def program(self, X: TableLike, y: VectorLike | None = None) -> Callable[[], None]:
        """The NumPyro model bound to this data, for your own inference.

        A fitted estimator keeps its columns and priors; an unfitted one takes them from this data.

        Parameters
        ----------
        X, y
            As for :meth:`fit`, in memory.

        Returns
        -------
        callable
            A function of no arguments.
        """
        return self._bound(Rows.of(X, y))

    @in_float64
    def to_arviz(
        self,
        X: TableLike | None = None,
        y: VectorLike | None = None,
        *,
        sample_weight: VectorLike | None = None,
        num_draws: int | None = None,
        random_state: Seed = None,
    ) -> Any:
        """The fit in the installed ArviZ's own container, with named coordinates.

        Parameters
        ----------
        X, y : optional
            Rows in memory. They add the groups ``log_likelihood``, ``observed_data``, ``prior``,
            ``prior_predictive`` and ``posterior_predictive``, in which labels and levels are their positions. A
            posterior also gets ``log_prior``, and numeric predictors go in ``constant_data``.
        sample_weight : whole numbers of shape (rows,), optional
            Those of the fit. Each row then appears as often as it counts, so leave-one-out leaves out one observation.
        num_draws : int, optional
            Thin each chain evenly, to at most this many draws. Without it, only a group too large for memory is
            thinned, with a warning.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        InferenceData or DataTree
        """
        rows = None if lacks_rows(X, y=y, sample_weight=sample_weight) else self._rows(X, y, sample_weight)
        data, table = (None, None) if rows is None else (self._observed(rows), rows.table)
        return self._exported(data, table, num_draws, random_state)

    @in_float64
    def sample_prior(
        self, X: TableLike, y: VectorLike | None = None, n: int = 100, *, random_state: Seed = None
    ) -> Any:
        """Data simulated from the priors and beliefs. It needs no fit.

        Parameters
        ----------
        X, y
            Rows that supply the columns, labels and default scales.
        n : int
            The number of rows, or of responses for each row.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        tuple, DataFrame or ndarray
            A generative model gives ``n`` rows as ``sample`` does. A model of ``y`` given ``X`` gives responses of
            shape (n, rows).
        """
        n, rng = check_count("n", n), self._rng(random_state)
        return self._sample_prior(self._posed(InMemory(Rows.of(X, y)), MAP()), n, rng)

    # What a subclass provides.

    def _reader(self, classes: VectorLike | None = None) -> Reader:
        """``classes`` are those that ``partial_fit`` was told of."""
        raise NotImplementedError

    def _encoder(self) -> Reader:
        """For a fitted estimator's rows. It must not fail on an argument that was spoilt after the fit."""
        return self._reader()

    def _model(self, survey: Survey, stated: Stated) -> D:
        raise NotImplementedError

    # The steps of a fit.

    def _fit(self, source: Source[Rows]) -> Self:
        self._solve(self._posed(source, settings_for(self.method)))
        return self

    def _posed(self, source: Source[Rows], settings: Method) -> Problem[D]:
        reader = self._reader()
        return self._problem(reader, source, reader.survey(source), settings)

    def _problem(self, reader: Reader, source: Source[Rows], survey: Survey, settings: Method) -> Problem[D]:
        stated, (digest, rows) = self._stated(settings), survey
        if isinstance(settings, MLE) and (stated.beliefs or stated.priors):
            self._model(survey, stated)  # a wrong belief is an error under any method
            warn(Message("{@method='mle'} ignores beliefs and priors. Use {@method='map'} to take them into account."))
            stated = stated._replace(beliefs=(), priors={})
        model = self._model(survey, stated)
        init: Sites = {}
        for site, value in ((isinstance(settings, PointMethod) and settings.init) or {}).items():
            priors = model.site_priors(rows.whole)
            position(site, list(priors), "site")
            init[site] = site_value(f"init[{site!r}]", value, priors[site])
        return Problem(digest.encoding, model, digest.statistics, digest, reader, source, rows, settings, init)

    def _solve(self, problem: Problem[D]) -> None:
        """The state is assigned last, so that a failed or interrupted fit changes nothing."""
        result = problem.model.fit(problem, generator(self.random_state))
        if problems := result.diagnostics["problems"]:
            warn(sentences([f"{type(self).__name__} did not converge.", *problems]), ConvergenceWarning)
        stated = self._stated(problem.settings)
        beliefs = () if isinstance(problem.settings, MLE) else stated.beliefs
        statistics = problem.statistics if result.statistics is None else result.statistics
        model, result = cast(D, result.model or problem.model), result.replace(statistics=None, model=None)
        fit = Fit(problem.encoding, model, statistics, result, problem.digest.fingerprint, beliefs)
        _check_labels(fit, stated.fixed)
        self._state = fit

    def _stated(self, settings: Method) -> Stated:
        beliefs = check_beliefs(self.beliefs, self._accepted_beliefs, type(self).__name__)
        return Stated(beliefs, site_mapping("priors", self.priors), site_mapping("fixed", self.fixed), settings)

    # For the methods of a fitted estimator.

    def _encode(self, rows: Rows) -> Data:
        return self._encoder().encode(self._fitted.encoding, rows)

    def _encoded(self, table: Table) -> Matrix:
        return self._encode(Rows(table, None, np.empty(0))).X

    def _exported(self, data: Data | None, table: Table | None, num_draws: int | None, random_state: Seed) -> Any:
        if data is not None and data.y is None and (needs_target(self) or self._fitted.encoding.classes is not None):
            raise InputError("to_arviz needs {@y} as well as {@X}.", cause="no target", argument="y")
        return export(self._fitted, data, num_draws, self._rng(random_state), table=table)

    def _bound(self, rows: Rows) -> Callable[[], None]:
        if self.__sklearn_is_fitted__():
            model, data = self._fitted.model, self._encode(rows)
        else:
            model, data = (problem := self._posed(InMemory(rows), MAP())).model, problem.data
        return functools.partial(detached(model), detached(model.inputs(data)._replace(weight=None)))

    def _sample_prior(self, problem: Problem[D], n: int, rng: np.random.Generator) -> object:
        model, data, classes = problem.model, problem.data, problem.encoding.classes
        simulated = model.replicate(problem, data, model.draw_prior(problem, data, n, rng), rng)
        if len(simulated) > 1:
            return simulated
        (values,) = simulated.values()
        return values if classes is None else classes[values]

    def _posterior(self, wanted: str) -> Fit[D]:
        if not self._fitted.is_posterior:
            raise InputError(
                "{argument} needs a posterior, and {@method=} gives a point estimate. Use {@method='mcmc'}.",
                cause="point estimate",
                argument=wanted,
                method=self.diagnostics_["method"],
            )
        return self._fitted

    def _prior_lines(self) -> list[str]:
        fit, by_mle = self._fitted, self.diagnostics_["method"] == "mle"
        lines = [fit.model.prior_line(site, by_mle) for site in fit.result.draws]
        return lines + [f"belief: {belief}" for belief in fit.beliefs]


def _check_labels(fit: Fit[D], fixed: Mapping[str, object]) -> None:
    """Probabilities are read by position, so labels that name the site's levels must have their order."""
    for site, value in fixed.items():
        if isinstance(value, pd.Series) and site in fit.model.probabilities and not _is_unlabelled(value.index):
            dims, coords, _ = fit.model.axes(fit)
            own, given = [*map(str, coords.get((dims.get(site) or [""])[-1], ()))], [*map(str, value.index)]
            if given != own and set(given) == set(own):
                raise by_position(f"fixed[{site!r}]")


def _is_unlabelled(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and index.step > 0
