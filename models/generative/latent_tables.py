"""The tables that mixtures and hidden Markov models share: coefficients, and the fit to a table of levels."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
import scipy.stats
from scipy import special

from pgm.core.arguments import check_choice
from pgm.core.errors import InputError
from pgm.core.precision import in_float64
from pgm.core.records import Sites
from pgm.core.types import TableLike, VectorLike
from pgm.inference import Data, Fitted, count_parameters

from ..effects import estimates_of
from ..shared.fitted import Fit
from ..shared.program import ProgramEstimator
from .hidden import Hidden

H = TypeVar("H", bound=Hidden)
Row = tuple[tuple[Hashable, Hashable, Hashable], np.ndarray]  # a group, a response and a term, with each draw's value

_MOST_DRAWS = 200


class LatentTables(ProgramEstimator[H], Generic[H]):
    @property
    def log_likelihood_(self) -> float:
        """Of the training rows at a point estimate, with all constants."""
        return self._fitted.log_likelihood

    @in_float64
    def coefficients(self, prob: float = 0.9, *, exponentiate: bool = False) -> pd.DataFrame:
        """Those of the ``predictors``, ``lags`` and ``covariates``.

        Parameters
        ----------
        prob : float
            The mass of the interval.
        exponentiate : bool
            Give odds ratios or rate ratios.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``low`` and ``high``, with a row for each (component or state, response, term). The
            response "membership" is in log odds against component 0, and "to 1" in those of moving there against
            staying. A point fit's errors come from the observed information.
        """
        check_choice("exponentiate", exponentiate, (False, True))
        fit = self._fitted
        if not fit.model.has_coefficients:
            template = "This model has no {@predictors}, {@covariates} or {@lags}. summary has its parameters."
            raise InputError(template, cause="no coefficients")
        estimates = estimates_of(fit, fit.result.information)
        labels, columns = zip(*_of_predictors(fit, estimates.draws), *_of_covariates(fit, estimates.draws), strict=True)
        index = pd.MultiIndex.from_tuples(labels, names=[fit.model.noun, "response", "term"])
        values = np.column_stack(columns)
        with np.errstate(over="ignore"):
            return estimates.table(
                index, np.exp(values) if exponentiate else values, prob, "log" if exponentiate else "identity"
            )

    @in_float64
    def goodness_of_fit(self, X: TableLike, *, sample_weight: VectorLike | None = None) -> pd.DataFrame:
        """How well the model reproduces the table of its categorical and boolean columns, and each pair of them.

        Parameters
        ----------
        X : table of shape (rows, columns)
            Each table counts the rows that observe all of its columns.
        sample_weight : array, optional
            As for ``fit``.

        Returns
        -------
        DataFrame
            The row "all columns", and then one for each pair. ``g2`` is the likelihood-ratio statistic, ``df`` its
            degrees of freedom, and ``residual`` Pearson's statistic over ``df``: for a pair, one above about 4 shows a
            dependence that the classes leave. ``p_value``, for all columns of a mixture, needs several rows a cell.
        """
        fit, data = self._fitted, self._read(X, None, sample_weight)
        every = slice(None, None, -(-fit.result.n_draws // _MOST_DRAWS))
        draws = {site: value[every] for site, value in fit.result.flat().items()}
        tables = dict(_level_tables(fit, draws))
        if len(tables) < 2:
            template = "goodness_of_fit needs two categorical or boolean columns without {@predictors}. Use the report."
            raise InputError(template, cause="no table of levels")
        shares, names = self._shares(data, draws).ravel(), fit.encoding.schema.names
        rows = {"all columns": _misfit(data, tables, shares / shares.sum(), _parameters_behind(fit))}
        for pair in itertools.combinations(tables, 2):
            own = {j: tables[j] for j in pair}
            margins = sum(table.shape[1] - 1 for table in own.values())
            rows[", ".join(str(names[j]) for j in pair)] = _misfit(data, own, shares / shares.sum(), margins)
        table = pd.DataFrame.from_dict(rows, "index", columns=["g2", "df", "residual"]).rename_axis("columns")
        g2, df, _ = rows["all columns"]
        return table.assign(
            p_value=pd.Series({"all columns": scipy.stats.chi2.sf(g2, df) if fit.model.independent_rows else np.nan})
        )

    def _shares(self, data: Data, draws: Sites) -> np.ndarray:
        """The share of these rows that each draw expects in each group, shape (draws, groups)."""
        raise NotImplementedError

    def _memberships(self, data: Data) -> np.ndarray:
        """Each row's probability of each group."""
        raise NotImplementedError


def _of_predictors(fit: Fit[Hidden], draws: Sites) -> Iterator[Row]:
    schema = fit.encoding.schema
    for part in (part for part in fit.model.parts if part.terms):
        own, responses = part.own(draws), [schema.names[j] for j in part.site_columns]
        if part.family.domain == "category":
            responses = [f"{responses[0]}[{level}]" for level in schema.levels[part.columns[0]][1:]]
        for k, (i, response) in itertools.product(range(fit.model.size), enumerate(responses)):
            intercept, coef = (
                np.asarray(own[name])[:, min(k, own[name].shape[1] - 1), i] for name in ("intercept", "coef")
            )
            yield from _terms(k, response, part.terms, intercept, coef)


def _of_covariates(fit: Fit[Hidden], draws: Sites) -> Iterator[Row]:
    if not (logit := fit.model.assignment.logit) or fit.encoding.covariates is None:
        return
    table, coef, groups = np.asarray(draws[logit.table]), np.asarray(draws[logit.site]), range(fit.model.size)
    moves: list[tuple[int, str, tuple[int, ...], tuple[int, ...]]] = [(k, "membership", (k,), (0,)) for k in groups[1:]]
    every: Any = slice(None)
    if table.ndim == 3:
        possible = fit.model.possible(logit.table)
        moves = [(j, f"to {k}", (j, k), (j, j)) for j, k in itertools.permutations(groups, 2) if possible[j, k]]
    for group, response, cell, against in moves:
        slopes = coef[(every, *cell)] - coef[(every, *against)]
        with np.errstate(divide="ignore", invalid="ignore"):
            intercept = np.log(table[(every, *cell)] / table[(every, *against)]) - slopes @ np.asarray(logit.center)
        yield from _terms(group, response, fit.encoding.covariates.names, intercept, slopes)


def _terms(
    group: int, response: Hashable, names: Sequence[str], intercept: np.ndarray, coef: np.ndarray
) -> Iterator[Row]:
    for term, values in zip(["intercept", *names], [intercept, *coef.T], strict=True):
        yield (group, response, term), values


def _level_tables(fit: Fit[Hidden], draws: Sites) -> Iterator[tuple[int, np.ndarray]]:
    """Each column's position, and its probabilities of shape (draws x groups, levels)."""
    for part in fit.model.active:
        if part.family.plain.is_table and part.family.domain in ("category", "binary") and not part.terms:
            probs = np.asarray(Fitted.of(part, draws, fit.model.size).flat()["probs"])
            if part.family.domain == "category":
                yield int(part.columns[0]), probs
            else:
                yield from zip(part.modelled.tolist(), np.stack([1 - probs.T, probs.T], -1), strict=True)


def _parameters_behind(fit: Fit[Hidden]) -> int:
    """Those of the tables of levels, and the groups' shares."""
    sites = [
        site
        for part in fit.model.parts
        if part.family.domain in ("category", "binary") and not part.terms
        for site in part.sites
    ]
    n_shares = 0 if "weights" in fit.model.fixed else fit.model.size - 1
    return count_parameters(fit.model.replace(priors={site: fit.model.priors[site] for site in sites})) + n_shares


def _misfit(data: Data, tables: dict[int, np.ndarray], shares: np.ndarray, n_parameters: int) -> tuple[float, ...]:
    """Only the patterns that occur are listed, as there may be very many others."""
    counts = pd.Series(data.weight).groupby([data.X[:, j] for j in tables]).sum()
    if counts.empty:  # no row observes them all
        return np.nan, np.nan, np.nan
    codes = counts.index.to_frame().to_numpy(int).T
    probs = shares @ np.prod([table[:, own] for table, own in zip(tables.values(), codes, strict=True)], 0)
    expected, df = (
        counts.sum() * probs,
        np.prod([table.shape[1] for table in tables.values()], dtype=float) - 1 - n_parameters,
    )
    with np.errstate(divide="ignore"):
        pearson = (counts**2 / expected).sum() - counts.sum()
    return 2 * special.rel_entr(counts, expected).sum(), df, pearson / df if df > 0 else np.nan
