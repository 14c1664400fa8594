"""The tables that every regression has."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from pgm.core.arguments import check_choice, tails
from pgm.core.errors import InputError
from pgm.core.formula import linear_combination
from pgm.core.precision import in_float64
from pgm.core.records import Sites
from pgm.core.types import TableLike, VectorLike

from .averages import Averages, Columns, MeanResponse, Settings
from .curves import draw_expected
from .estimates import Estimates

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Coefficients(NamedTuple):
    """``values`` has shape (draws, classes or 1, terms). ``left_out`` marks the constant and collinear terms."""

    names: Sequence[Hashable]
    values: np.ndarray
    left_out: np.ndarray
    classes: Sequence[Hashable] | None = None  # all but the first, which they are compared with


class ResultTables:
    """Each table has the columns ``estimate``, ``se``, ``low`` and ``high``."""

    @in_float64
    def coefficients(self, prob: float = 0.9, *, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each population term.

        Parameters
        ----------
        prob : float
            The mass of the interval.
        exponentiate : bool
            Give odds ratios or rate ratios.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``low`` and ``high``: after a point fit from the observed information, and otherwise
            the draws' mean, standard deviation and equal tails. Above two classes a row is a (class, term), against
            the first class. A constant or collinear term that the fit left out has NaN.
        """
        check_choice("exponentiate", exponentiate, (False, True))
        estimates = self._estimates()
        names, values, left_out, classes = self._coefficients(estimates.draws)
        with np.errstate(over="ignore"):
            values = np.where(left_out, np.nan, np.exp(values) if exponentiate else values).reshape(len(values), -1)
        return estimates.table(by_class(classes, names), values, prob, "log" if exponentiate else "identity")

    @in_float64
    def contrast(self, combination: str, prob: float = 0.9) -> pd.DataFrame:
        """A linear combination of the population terms.

        Parameters
        ----------
        combination : str
            Terms as :meth:`coefficients` names them, with numbers, brackets and ``+ - * /``, such as
            ``"Days + 2 * Sex[Male]"``. A name that is a number goes in backticks.
        prob : float
            The mass of the interval.

        Returns
        -------
        DataFrame
            One row as in :meth:`coefficients`; above two classes, one for each but the first.
        """
        estimates = self._estimates()
        names, values, left_out, classes = self._coefficients(estimates.draws)
        weights, constant = linear_combination(combination, list(map(str, names)))
        combined = values @ weights + (np.nan if weights[left_out].any() else constant)
        return estimates.table(by_class(classes, [combination]), combined, prob)

    @in_float64
    def marginal_effects(
        self,
        data: TableLike,
        variables: Columns = None,
        by: Columns = None,
        *,
        prob: float = 0.9,
        groups: str = "fitted",
        sample_weight: VectorLike | None = None,
    ) -> pd.DataFrame:
        """The effect of each column on the mean response, averaged over some rows.

        Parameters
        ----------
        data : DataFrame, array or list of shape (rows, columns)
        variables : column or list of columns, optional
            By default all that the terms read.
        by : column or list of columns, optional
            Average apart over each set of rows that share their values of these.
        prob : float
            The mass of the interval.
        groups : {"fitted", "new", "zero"}
            In a model with group terms, as for its predictions.
        sample_weight : array of shape (rows,), optional
            A weight of 2 equals a repeated row.

        Returns
        -------
        DataFrame
            As :meth:`coefficients`, with a row for a number's slope (``age``) and for each level against its reference
            (``smoke[yes]``). With two classes it is of the event's probability, and with more, of each class's.
        """
        tails(prob)
        averages = self._averages(data, by, groups, sample_weight)
        table = averages.marginal_effects(variables, prob)
        if self._coefficients(averages.estimates.draws).left_out.any():  # exactly 0 would claim that it has no effect
            table.loc[(table["estimate"] == 0) & (table["se"] == 0)] = np.nan
        return table

    @in_float64
    def expected(
        self,
        data: TableLike,
        at: Settings = None,
        by: Columns = None,
        *,
        prob: float = 0.9,
        groups: str = "fitted",
        sample_weight: VectorLike | None = None,
    ) -> pd.DataFrame:
        """The mean response with some columns set to given values, averaged over some rows.

        Parameters
        ----------
        data, by, prob, groups, sample_weight
            As for :meth:`marginal_effects`.
        at : dict, column or list of columns, optional
            Column to its values. A column named without values takes all its levels; a number takes 40 steps over
            its range in ``data`` if it is named first, and otherwise its quartiles.

        Returns
        -------
        DataFrame
            As :meth:`coefficients`, with a row for each combination of the values and of the sets of ``by``.
        """
        tails(prob)
        return self._averages(data, by, groups, sample_weight).expected(at, prob)

    @in_float64
    def plot_effects(
        self,
        data: TableLike,
        at: Settings = None,
        by: Columns = None,
        *,
        prob: float = 0.9,
        groups: str = "fitted",
        sample_weight: VectorLike | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw :meth:`expected` with its band, along the first column of ``at`` or else of ``by``.

        Parameters
        ----------
        data, at, by, prob, groups, sample_weight
            As for :meth:`expected`. Without ``at`` and ``by``, it is drawn along the first column of the terms.
        ax : matplotlib Axes, optional
            By default those of a new pyplot figure.

        Returns
        -------
        matplotlib Axes
        """
        averages = self._averages(data, by, groups, sample_weight)
        response = averages.response
        grid = averages.grid(at)
        if not (grid or averages.by or (grid := averages.grid(list(response.predictors)[:1]))):
            template = "The terms read no column to draw along. Name one with {argument}."
            raise InputError(template, cause="invalid argument", argument="by")
        first = response.predictors.get(next(iter(grid or averages.by)))
        is_number = first is not None and first.levels is None
        return draw_expected(
            averages.expected(grid, prob), int(response.classes is not None), is_number, response.label, ax
        )

    def _averages(self, data: TableLike, by: Columns, groups: str, sample_weight: VectorLike | None) -> Averages:
        check_choice("groups", groups, ("fitted", "new", "zero"))
        return Averages(self._mean_response(groups), self._estimates(), *self._named_rows(data, sample_weight), by)

    # What an estimator provides.

    def _estimates(self) -> Estimates:
        raise NotImplementedError

    def _coefficients(self, draws: Sites) -> Coefficients:
        raise NotImplementedError

    def _mean_response(self, groups: str) -> MeanResponse:
        raise NotImplementedError

    def _named_rows(self, data: TableLike, sample_weight: VectorLike | None) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows of positive weight, with the training columns' names, and their weights."""
        raise NotImplementedError


def by_class(classes: Sequence[Hashable] | None, names: Sequence[Hashable]) -> pd.Index:
    terms = pd.Index(list(names), name="term", tupleize_cols=False)
    return terms if classes is None else pd.MultiIndex.from_product([classes, terms], names=["class", "term"])
