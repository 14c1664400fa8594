"""The methods of ``Regression`` that predict, for numbers and for classes."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from pgm.core.arguments import Seed, check_choice, check_count, tails
from pgm.core.errors import InputError
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.records import Sites
from pgm.core.sources import Rows
from pgm.core.tables import Table
from pgm.core.targets import accuracy, require_target
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message, sentences
from pgm.inference import RESPONSES, Data, MultilevelRows, quantiles, take
from pgm.io.arviz import coordinate

from ..discriminative.regressor import r_squared
from ..shared.many_rows import answer_rows
from ..shared.program import ProgramEstimator
from . import prediction
from .definition import MultilevelDefinition
from .reader import FittedReader, FormulaEncoding, formula_encoding, read_rows
from .response import has_columns, observed_response, refuse_gaps, trials_for_prediction
from .shortcuts import Shortcuts

if TYPE_CHECKING:
    import xarray

_GROUP_ADVICE = Message("To predict without it, pass {@groups='new'} or {@groups='zero'}.")


def _has_classes(estimator: "Predictive") -> bool:
    return estimator._domain == "class"


def _has_probabilities(estimator: "Predictive") -> bool:
    return estimator._domain in ("class", "successes")


class Predictive(ProgramEstimator[MultilevelDefinition]):
    """A classifier or a regressor, as its family is."""

    family: str
    missing: str

    @property
    def classes_(self) -> np.ndarray:
        """The levels of the response: in a pandas category's order, or else sorted."""
        if (classes := self._fitted.encoding.classes) is None:
            raise AttributeError(f"The {self._encoding.family} family has no classes_.")
        return np.array(classes)

    @in_float64
    def predict(self, data: TableLike, *, groups: str = "fitted", exact: bool = False) -> np.ndarray:
        """The mean response of each row, or its most probable class. A posterior is averaged over.

        Parameters
        ----------
        data : table of shape (rows, columns)
        groups : {"fitted", "new", "zero"}
            Under "fitted", a level seen in training has its own effect, and any other is a new group, whose effect
            comes from the population: shared by its rows, drawn in intervals and averaged over in means. "new" treats
            every level so, and "zero" sets all group effects to 0. Those two need no grouping column.
        exact : bool
            Run a posterior's every draw on every row. Otherwise over 5,000 rows may take shortcuts, whose error is
            within the Monte Carlo error of the draws.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._predict(self._table(data), groups, exact)

    @available_if(_has_probabilities)
    @in_float64
    def predict_proba(self, data: TableLike, *, groups: str = "fitted", exact: bool = False) -> np.ndarray:
        """The probability of each of the ``classes_``; for a binomial response, of a failure and of a success.

        Parameters
        ----------
        data, groups, exact
            As for :meth:`predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return _by_class(self._averaged(self._predictors(self._table(data), groups, one_trial=True), exact))

    @in_float64
    def predict_draws(
        self, data: TableLike, *, groups: str = "fitted", kind: str = "observation", random_state: Seed = None
    ) -> "xarray.DataArray":
        """A response for each row under each draw of a posterior; for classes, their probabilities.

        Parameters
        ----------
        data, groups
            As for :meth:`predict`.
        kind : {"observation", "mean"}
            New responses, or their means. It makes no difference to classes.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        DataArray
            With the axes (chain, draw, row), and for classes then (class).
        """
        import xarray

        fit, table = self._posterior("predict_draws"), self._table(data)
        X, size = self._predictors(table, groups), len(table) * fit.result.n_draws * (1 + fit.encoding.n_classes)
        check_fits(2 * size, "The draws", "Pass fewer rows, or use predict_interval.")
        draws = prediction.responses(fit.model, X, fit.result.flat(), self._rng(random_state), self._kind(kind, X))
        coords = {"row": table.index.to_flat_index().to_numpy()}
        if _has_classes(self):
            draws, coords = _by_class(draws, 2), coords | {"class": coordinate(self.classes_)}
        draws = draws.reshape(*fit.result.shape, *draws.shape[1:])
        return xarray.DataArray(draws, coords, ("chain", "draw", *coords), "probability" if _has_classes(self) else "y")

    @in_float64
    def predict_interval(
        self,
        data: TableLike,
        prob: float = 0.9,
        *,
        groups: str = "fitted",
        kind: str = "observation",
        random_state: Seed = None,
        exact: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """An equal-tailed posterior interval for each row's response, or for its class probabilities.

        Parameters
        ----------
        data, groups, kind, random_state
            As for :meth:`predict_draws`.
        prob : float
            The mass of the interval.
        exact : bool
            As for :meth:`predict`.

        Returns
        -------
        low, high : ndarray of shape (rows,) or (rows, classes)
        """
        self._posterior("predict_interval")
        levels, X = tails(prob), self._predictors(self._table(data), groups)
        kind, rng = self._kind(kind, X), self._rng(random_state)
        in_full = self._over_draws(kind, rng, lambda draws: quantiles(np.moveaxis(draws, 0, -1), levels))
        ends = answer_rows(X, in_full, None if exact else Shortcuts(self._fitted, X).interval(kind, levels, rng))
        return ends[..., 0].copy(), ends[..., 1].copy()

    @available_if(_has_classes)
    @in_float64
    def uncertainty(
        self, data: TableLike, *, groups: str = "fitted", random_state: Seed = None, exact: bool = False
    ) -> pd.DataFrame:
        """Each row's entropy under a posterior, in nats.

        Parameters
        ----------
        data, groups, random_state
            As for :meth:`predict_draws`.
        exact : bool
            As for :meth:`predict`.

        Returns
        -------
        DataFrame
            The ``total``, its ``aleatoric`` part, and the ``epistemic`` rest, which includes a new group's effect.
        """

        def entropies(probs: np.ndarray) -> np.ndarray:
            total, aleatoric = special.entr(probs.mean(0)).sum(-1), special.entr(probs).sum(-1).mean(0)
            return np.column_stack([total, aleatoric, np.maximum(total - aleatoric, 0)])

        self._posterior("uncertainty")
        X, rng = self._predictors(table := self._table(data), groups), self._rng(random_state)
        in_full = self._over_draws("mean", rng, entropies)
        found = answer_rows(X, in_full, None if exact else Shortcuts(self._fitted, X).uncertainty(rng))
        return pd.DataFrame(found, table.index, ["total", "aleatoric", "epistemic"])

    @in_float64
    def sample_y(self, data: TableLike, n: int = 1, *, groups: str = "fitted", random_state: Seed = None) -> np.ndarray:
        """New responses.

        Parameters
        ----------
        data, groups, random_state
            As for :meth:`predict_draws`.
        n : int
            The number of sets. Each comes from one draw of the parameters, and of the new groups' effects.

        Returns
        -------
        ndarray of shape (n, rows)
        """
        fit, rng, X = self._fitted, self._rng(random_state), self._predictors(self._table(data), groups)
        size = len(X.features) + sum(term.n_levels * term.width for term in X.groups)
        check_fits(2 * check_count("n", n) * size, "The draws", "Ask for fewer at a time.")
        prediction.require_known(X)
        picks = rng.integers(fit.result.n_draws, size=n)
        draws = take(fit.result.flat(), picks)
        drawn = prediction.responses(fit.model, X, draws, rng, "observation")
        return self.classes_[drawn] if _has_classes(self) else drawn

    @in_float64
    def score(
        self,
        data: TableLike,
        y: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
        *,
        groups: str = "fitted",
    ) -> float:
        """The share of the response's variance that :meth:`predict` explains; for classes, its accuracy.

        Parameters
        ----------
        data, y, sample_weight
            As for :meth:`fit`.
        groups
            As for :meth:`predict`.

        Returns
        -------
        float
        """
        rows = self._rows(data, y, sample_weight)
        observed = require_target(observed_response(self._encoding.formula, rows), "score")
        refuse_gaps(observed, rows.table)
        if isinstance(observed, pd.DataFrame):
            share = self._averaged(self._predictors(rows.table, groups, one_trial=True))
            return r_squared(share * observed.sum(axis=1).to_numpy(), observed.iloc[:, 0], rows.weight)
        if _has_classes(self):
            return accuracy(self._predict(rows.table, groups), observed, rows.weight, self.classes_)
        return r_squared(self._predict(rows.table, groups), observed, rows.weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.missing == "indicator"
        if _has_classes(self):
            kind = ClassifierTags(multi_class=self.family != "bernoulli")
            return dataclasses.replace(tags, estimator_type="classifier", classifier_tags=kind)
        return dataclasses.replace(tags, estimator_type="regressor", regressor_tags=RegressorTags())

    @property
    def _encoding(self) -> FormulaEncoding:
        return formula_encoding(self._fitted.encoding)

    @property
    def _domain(self) -> str | None:
        """That of the fit, whatever the arguments have become since."""
        name = self._encoding.family if self.__sklearn_is_fitted__() else str(self.family)
        return RESPONSES[name].domain if name in RESPONSES else None

    def _encoder(self) -> FittedReader:
        return FittedReader(type(self).__name__)

    def _rows(self, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> Rows:
        return self._encoder().complete(self._encoding, read_rows(self._framed(X), y, sample_weight, {}))

    def _predictors(self, table: Table, groups: str, one_trial: bool = False) -> MultilevelRows:
        """The program's ``X``, for rows that need no response."""
        check_choice("groups", groups, prediction.GROUPS)
        encoding = self._encoding
        columns = tuple(str(column) for group in encoding.formula.groups for column in group.columns)
        unread = [own for own in columns if groups == "zero" or (groups == "new" and not has_columns(table, (own,)))]
        try:
            matrix = encoding.matrix(table, unread)
        except InputError as error:
            if error.cause != "missing column" or groups != "fitted" or error.column not in columns:
                raise
            raise InputError(sentences([error.message, _GROUP_ADVICE])) from None
        if encoding.has_trials:
            matrix[:, -1] = 1 if one_trial else trials_for_prediction(encoding.formula, table)
        X = prediction.regrouped(self._fitted.model.inputs(Data(matrix)).X, groups)
        prediction.require_known(X, self._fitted.model.family.in_mean)
        return X

    def _means(self, X: MultilevelRows, draws: Sites) -> np.ndarray:
        """Under each of some draws, with new groups averaged over. Shape (draws, rows), and then any classes."""
        return prediction.by_block(lambda own, _: prediction.mean_response(self._fitted.model, own, draws), X, draws)

    def _averaged(self, X: MultilevelRows, exact: bool = False) -> np.ndarray:
        model, draws = self._fitted.model, self._fitted.result.flat()
        prediction.warn_if_unsteady(model, X, draws)

        def in_full(rows: MultilevelRows) -> np.ndarray:
            means = prediction.by_block(
                lambda own, _: prediction.mean_response(model, own, draws).mean(0)[None], rows, draws
            )
            return means[0]

        if self._domain == "real":  # the mean is linear in the sites, so their mean will do for all the draws
            draws, exact = {site: value[None] for site, value in self.params_.items()}, True
        return answer_rows(X, in_full, None if exact else Shortcuts(self._fitted, X).mean())

    def _predict(self, table: Table, groups: str, exact: bool = False) -> np.ndarray:
        means = self._averaged(self._predictors(table, groups), exact)
        return self.classes_[_by_class(means).argmax(1)] if _has_classes(self) else means

    def _kind(self, kind: str, X: MultilevelRows) -> str:
        check_choice("kind", kind, ("observation", "mean"))
        if kind == "mean" or _has_classes(self):
            return "mean"
        prediction.require_known(X)
        return kind

    def _over_draws(
        self, kind: str, rng: np.random.Generator, summary: Callable[[np.ndarray], np.ndarray]
    ) -> Callable[[MultilevelRows], np.ndarray]:
        """From rows to a summary of each one's own draws, for which no two need share a new group's effect."""
        model, draws = self._fitted.model, self._fitted.result.flat()
        seed, has_classes = int(rng.integers(2**63)), _has_classes(self)

        def of_block(own: MultilevelRows, row: int) -> np.ndarray:
            drawn = prediction.drawn_response(model, own, draws, np.random.default_rng([seed, row]), kind)
            return summary(_by_class(drawn, 2) if has_classes else drawn)[None]

        return lambda X: prediction.by_block(of_block, X, draws)[0]


def _by_class(probabilities: np.ndarray, n_axes: int = 1) -> np.ndarray:
    """From that of the event, which has ``n_axes``, or else as they are."""
    return np.stack([1 - probabilities, probabilities], -1) if probabilities.ndim == n_axes else probabilities
