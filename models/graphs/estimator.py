"""The methods that networks and fields share."""

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from pgm.core.arguments import Seed, check_count, tails
from pgm.core.errors import InputError
from pgm.core.precision import in_float64
from pgm.core.records import Sites
from pgm.core.row_wise import row_wise
from pgm.core.schema import Schema
from pgm.core.tables import Table
from pgm.core.types import TableLike
from pgm.inference import Result, Scopes
from pgm.io.drawing import Drawing
from pgm.io.networks import write_network
from pgm.io.paths import PathLike
from pgm.io.pictures import write_picture

from ..shared.definition import Problem
from ..shared.estimator import Encoding
from ..shared.fingerprint import Fingerprint
from ..shared.fitted import Fit
from ..shared.program import ProgramEstimator
from .definition import GraphDefinition, NodeReader
from .graph_picture import read_strengths
from .hybrid_definition import HybridDefinition
from .hybrid_questions import HybridQuestion
from .hybrid_rows import HybridRowQuestions
from .network_files import network_of
from .node_states import Assignment, decode_table, has_known_states, node_at
from .queries import Question
from .row_queries import RowQuestions

if TYPE_CHECKING:
    import xarray

G = TypeVar("G", bound=GraphDefinition | HybridDefinition)

_MOST_PRIOR_VALUES = 2 * 10**7  # in the draws behind ``sample_prior``


class GraphicalModel(ProgramEstimator[G]):
    """The base of :class:`BayesianNetwork` and :class:`MarkovRandomField`."""

    max_table_size: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.sparse = True
        return tags

    @property
    def nodes_(self) -> list[Hashable]:
        """The nodes, in the order of the columns that :meth:`sample` gives."""
        return list(self._fitted.encoding.schema.names)

    @property
    def states_(self) -> dict[Hashable, list[Hashable]]:
        """Each discrete node to its states, in the order of its table."""
        schema = self._fitted.encoding.schema
        return {schema.names[j]: list(own) for j, own in sorted(schema.levels.items())}

    @in_float64
    def query(
        self,
        variable: Hashable | Sequence[Hashable],
        evidence: Assignment = None,
        do: Assignment = None,
        *,
        approximate: bool = False,
        num_samples: int | None = None,
        random_state: Seed = None,
    ) -> pd.Series:
        """The distribution of a node. After MCMC or SVI it is the posterior predictive.

        Parameters
        ----------
        variable : node, or list of nodes
            A list gives their joint distribution.
        evidence : dict, optional
            Node to its observed state or value.
        do : dict, optional
            Node of a network to the state that an intervention sets, which cuts it off from its parents.
        approximate : bool
            Sample instead of eliminating. A network in which a discrete node has a Gaussian parent needs it.
        num_samples : int, optional
            Samples for an approximate answer: by default 20,000 from a network and 4,000 from a field.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        Series of shape (states,)
            For a Gaussian node: ``mean``, ``sd``, and ``low`` and ``high``, between which 90% lie. If approximate,
            its ``attrs["mcse"]`` maps each entry to the Monte Carlo standard error.
        """
        return self._question(evidence, do, approximate, num_samples, random_state).joint(variable)

    @in_float64
    def query_interval(
        self,
        variable: Hashable | Sequence[Hashable],
        evidence: Assignment = None,
        do: Assignment = None,
        prob: float = 0.9,
    ) -> pd.DataFrame:
        """Equal-tailed posterior intervals for the probabilities that :meth:`query` gives, or for its ``mean``.

        Parameters
        ----------
        variable, evidence, do
            As for :meth:`query`.
        prob : float
            The mass of the interval.

        Returns
        -------
        DataFrame of shape (states, 2)
            The columns are ``low`` and ``high``.
        """
        fit, levels = self._posterior("query_interval"), tails(prob)
        return interval(asked(fit, evidence, do, by_draw=True).by_draw(variable), levels)

    @in_float64
    def marginals(
        self,
        evidence: Assignment = None,
        do: Assignment = None,
        *,
        approximate: bool = False,
        num_samples: int | None = None,
        random_state: Seed = None,
    ) -> dict[Hashable, pd.Series]:
        """The distribution of every node, in one pass.

        Parameters
        ----------
        evidence, do, approximate, num_samples, random_state
            As for :meth:`query`.

        Returns
        -------
        dict
            Node to the Series that :meth:`query` gives.
        """
        return self._question(evidence, do, approximate, num_samples, random_state).marginals()

    @in_float64
    def most_probable(
        self,
        evidence: Assignment = None,
        do: Assignment = None,
        *,
        approximate: bool = False,
        num_samples: int | None = None,
        random_state: Seed = None,
    ) -> dict[Hashable, Hashable]:
        """The single most probable explanation of the evidence; if approximate, the best that annealing finds.

        Parameters
        ----------
        evidence, do, approximate, num_samples, random_state
            As for :meth:`query`.

        Returns
        -------
        dict
            Every node to its state.
        """
        return self._question(evidence, do, approximate, num_samples, random_state).most_probable()

    @in_float64
    def sample(
        self,
        n: int = 1,
        given: None = None,
        evidence: Assignment = None,
        random_state: Seed = None,
        *,
        do: Assignment = None,
        approximate: bool = False,
        num_samples: int | None = None,
    ) -> pd.DataFrame:
        """Synthetic rows, which are exact and independent unless ``approximate``.

        Parameters
        ----------
        n : int
            The number of rows.
        given : None
            It is for models with classes.
        evidence, random_state, do, approximate, num_samples
            As for :meth:`query`.

        Returns
        -------
        DataFrame of shape (n, nodes)
        """
        if given is not None:
            template = "{owner} has no classes for given. Pass evidence={{node: state}}."
            raise InputError(template, cause="idle argument", argument="given", owner=type(self).__name__)
        question = self._question(evidence, do, approximate, num_samples, random_state)
        return question.sample(check_count("n", n), self._rng(random_state))

    @in_float64
    def profile(self, given: Assignment = None) -> pd.DataFrame:
        """:meth:`marginals` as one table, in the form that the other generative models give.

        Parameters
        ----------
        given : dict, optional
            Node to its observed state.

        Returns
        -------
        DataFrame
            A row ``node[state]`` for each state, whose ``mean`` is its probability, and ``low`` and ``high`` NaN. A
            Gaussian node has one row, with the range of 90% of its values.
        """
        discrete, rows = self.states_, dict[str, Any]()
        for node, own in self.marginals(given).items():
            rows |= (
                {f"{node}[{s}]": {"mean": p} for s, p in own.items()} if node in discrete else {str(node): dict(own)}
            )
        return pd.DataFrame(list(rows.values()), list(rows), ["mean", "low", "high"], float)

    @row_wise
    def predict_proba(self, X: TableLike, target: Hashable) -> pd.DataFrame:
        """The distribution of a node given each row.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, columns)
            Rows may have gaps, and nodes without a column are unobserved.
        target : node
            Its own column is not used.

        Returns
        -------
        DataFrame of shape (rows, states)
        """
        return _about_rows(self._fitted, self._table(X), target).probabilities()

    @row_wise
    def predict(self, X: TableLike, target: Hashable) -> np.ndarray:
        """The most probable state of a node given each row, or the mean of a Gaussian one.

        Parameters
        ----------
        X, target
            As for :meth:`predict_proba`.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return _about_rows(self._fitted, self._table(X), target).best()

    @row_wise
    def predict_interval(self, X: TableLike, target: Hashable, prob: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Equal-tailed posterior intervals for :meth:`predict_proba`, or for the mean of a Gaussian node.

        Parameters
        ----------
        X, target
            As for :meth:`predict_proba`.
        prob : float
            The mass of the interval.

        Returns
        -------
        low, high : ndarray of shape (rows, states), or (rows,)
        """
        return _about_rows(self._posterior("predict_interval"), self._table(X), target).interval(tails(prob))

    @in_float64
    def predict_draws(self, X: TableLike, target: Hashable) -> "xarray.DataArray":
        """The distribution of a node given each row, under each posterior draw.

        Parameters
        ----------
        X, target
            As for :meth:`predict_proba`.

        Returns
        -------
        DataArray of shape (chain, draw, row, state)
            A Gaussian node's mean has no axis of states.
        """
        return _about_rows(self._posterior("predict_draws"), self._table(X), target).draws()

    @row_wise
    def score_samples(self, X: TableLike) -> np.ndarray:
        """The log probability of what each row observes. A posterior gives the log of its mean.

        Parameters
        ----------
        X
            As for :meth:`predict_proba`.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return _about_rows(self._fitted, self._table(X)).log_probabilities()

    def score(self, X: TableLike, y: None = None) -> float:
        """The mean of :meth:`score_samples`.

        Parameters
        ----------
        X
            As for :meth:`predict_proba`.
        y : None
            Not used.

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean())

    @in_float64
    def impute(
        self, X: TableLike, *, draws: int | None = None, random_state: Seed = None
    ) -> pd.DataFrame | np.ndarray | list[pd.DataFrame | np.ndarray]:
        """Set each gap to its most probable state, or its mean, given the rest of its row.

        Where those states are impossible together, the row gets its most probable explanation instead.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, columns)
            To infer a hidden node, give it an empty column.
        draws : int, optional
            Fill this many tables at random instead, for multiple imputation.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        DataFrame or ndarray of the shape of X, or a list of ``draws`` of them
        """
        rows, rng = _about_rows(self._fitted, self._table(X)), self._rng(random_state)
        return rows.filled() if draws is None else rows.filled_at_random(check_count("draws", draws), rng)

    def markov_blanket(self, node: Hashable) -> list[Hashable]:
        """The nodes that, once observed, make all others irrelevant to this one.

        Parameters
        ----------
        node : node

        Returns
        -------
        list of nodes
        """
        schema, scopes = self._skeleton()
        j = node_at(schema, node)
        return [schema.names[i] for i in sorted({i for scope in scopes if j in scope for i in scope} - {j})]

    @in_float64
    def write(self, path: PathLike, *, numbered: bool = False) -> None:
        """Write the tables to a network file. A posterior is written as its mean; ``save`` keeps all of it.

        Parameters
        ----------
        path : str or Path
            Its suffix names the format: .bif, .xml, .net, .xdsl or .uai; .json for Gaussian nodes; and .gz after any.
        numbered : bool
            Write nodes and states as their positions, as UAI needs. A name that the format cannot hold is refused.
        """
        write_network(path, network_of(self._fitted, numbered))

    @in_float64
    def draw(
        self,
        evidence: Assignment = None,
        do: Assignment = None,
        *,
        path: PathLike | None = None,
        confidence: pd.DataFrame | None = None,
        **sampling: Any,
    ) -> Drawing:
        """A picture of the graph with each node's marginal.

        Parameters
        ----------
        evidence, do, **sampling
            As for :meth:`marginals`.
        path : str or Path, optional
            A file to which it is also written: PNG, PDF, JPEG or EPS if its suffix says so, and otherwise SVG.
        confidence : DataFrame, optional
            From :func:`pgm.edge_confidence`. Each edge is as thick as its ``strength``, and thinnest without a row.

        Returns
        -------
        str
            SVG text, which a notebook shows as a picture.
        """
        drawing = self._question(evidence, do, **sampling).drawing(
            read_strengths(self._fitted.encoding.schema, confidence)
        )
        if path is not None:
            write_picture(drawing, path)
        return drawing

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        try:
            return {"text/plain": repr(self), "image/svg+xml": str(self.draw())}
        except (InputError, NotFittedError):
            return super()._repr_mimebundle_(**options)

    _repr_html_ = None  # scikit-learn's table of arguments would be shown in place of the drawing

    def _stated_values(self) -> tuple[Schema, G, Sites]:
        """For a subclass: the schema, the model and its sites, from the arguments alone; or ``NotFittedError``."""
        raise NotImplementedError

    @property
    def _fitted(self) -> Fit[G]:  # type: ignore[override]
        """Before any fit, the model that the arguments state. After one, ``max_table_size`` can still change."""
        if not self.__sklearn_is_fitted__():
            schema, model, values = self._stated_values()
            return Fit(Encoding(schema), model, None, Result.point("fixed", values).saying(method="map"), Fingerprint())
        if isinstance(fit := self._state, Fit) and fit.model.limit != self._limit:
            return fit.replace(model=fit.model.replace(limit=self._limit))
        return fit

    @property
    def _limit(self) -> int:
        return check_count("max_table_size", self.max_table_size)

    def _restore(self, state: object) -> None:
        """One that saw no rows was only stated, and goes on following its arguments."""
        if not isinstance(state, Fit) or state.fingerprint.n_rows:
            super()._restore(state)

    def _encoder(self) -> NodeReader:
        return NodeReader(type(self).__name__)

    def _skeleton(self) -> tuple[Schema, Scopes]:
        return (fit := self._fitted).encoding.schema, fit.model.graph.scopes

    def _question(
        self,
        evidence: Assignment,
        do: Assignment,
        approximate: bool = False,
        num_samples: int | None = None,
        random_state: Seed = None,
    ) -> Question | HybridQuestion:
        return asked(self._fitted, evidence, do).sampled(approximate, num_samples, lambda: self._rng(random_state))

    def _sample_prior(self, problem: Problem[G], n: int, rng: np.random.Generator) -> pd.DataFrame:
        model: Any = problem.model
        count = min(n, _MOST_PRIOR_VALUES // sum(math.prod(prior.shape()) for prior in model.priors.values()) + 1)
        sets, picks = model.sets(model.draw_prior(problem, problem.data, count, rng)), np.arange(n) % count
        if isinstance(model, HybridDefinition):
            rows = sets.graph.forward(sets.values, np.full((n, len(model.sizes)), np.nan), picks, rng)[0]
            return decode_table(problem.encoding.schema, rows.T)
        return decode_table(problem.encoding.schema, sets.draw(sets.blank(), picks, rng))

    def _has_known_states(self, table: Table) -> np.ndarray:
        return has_known_states(self._fitted.encoding.schema, table)


def asked(fit: Fit, evidence: Assignment, do: Assignment, by_draw: bool = False) -> Question | HybridQuestion:
    """Unless the draws are wanted one by one, discrete nodes may have one set of tables that stands for them all."""
    schema, model = fit.encoding.schema, fit.model
    if isinstance(model, HybridDefinition):
        return HybridQuestion.of(schema, model.sets(fit.result.flat()), evidence, do)
    return Question.of(schema, model.sets(fit.result.flat()) if by_draw else model.predictive(fit), evidence, do)


def interval(by_draw: pd.DataFrame, levels: tuple[float, float]) -> pd.DataFrame:
    return pd.DataFrame(np.nanquantile(by_draw, levels, axis=1).T, by_draw.index, ["low", "high"])


def _about_rows(fit: Fit, table: Table, *target: Hashable) -> RowQuestions | HybridRowQuestions:
    return (HybridRowQuestions if isinstance(fit.model, HybridDefinition) else RowQuestions)(fit, table, *target)
