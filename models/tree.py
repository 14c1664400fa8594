"""Decision trees, grown by exact greedy CART.

Each split minimises the summed ``weight * impurity`` of its two sides. Given the tree's shape, each leaf is a
small conjugate model, which supplies the intervals:

    classes    probs ~ Dirichlet(1, ..., 1)                              y[i] ~ Categorical(probs)
    numbers    mean flat, variance ~ InverseGamma(1 / 2, var(y) / 2)     y[i] ~ Normal(mean, variance)
"""

import math
import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import betaincinv, stdtrit
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from pgm.core.arguments import Seed, check_choice, check_count, check_number, generator, tails
from pgm.core.errors import InputError, too_large, warn
from pgm.core.precision import detached, in_float64
from pgm.core.records import Record
from pgm.core.row_wise import answered, row_wise
from pgm.core.schema import Schema
from pgm.core.tables import Table, no_columns
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import LEAF, Criterion, Data, Limits, SortedColumns, Tree, grow_tree

from .discriminative.regressor import r_squared
from .discriminative.tree_display import TreeView
from .shared.design import densified
from .shared.estimator import Encoding
from .shared.fingerprint import Fingerprint
from .shared.supervised import ClassWeight, ReadsLabels, Supervised, class_weighted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNLIMITED = 2**31


class TreeFit(Record):
    encoding: Encoding
    tree: Tree
    fingerprint: Fingerprint


class ReadsColumns(Supervised):
    """An estimator that takes the columns as they are: numbers, levels and gaps."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _learn(self, table: Table, y: pd.Series, weight: np.ndarray) -> tuple[Encoding, Data, object]:
        if not table.names:
            raise no_columns(len(table))
        encoding = Encoding(Schema.learn(table, predictors=True), self._classes(y))
        return encoding, self._data(encoding, table, y, weight), None

    def _data(self, encoding: Encoding, table: Table, y: pd.Series | None, weight: np.ndarray) -> Data:
        X = densified(encoding.schema.encode(table, owner=type(self).__name__))
        return Data(X, None if y is None else self._response(encoding, y, table), weight)


class BaseTree(ReadsColumns):
    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_impurity_decrease: float
    ccp_alpha: float
    random_state: Seed

    @property
    def tree_(self) -> Tree:
        """A copy of the tree's flat arrays, in preorder and under scikit-learn's names."""
        return detached(self._fitted.tree)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in impurity, shape (columns,)."""
        return self._fitted.tree.importances(self.n_features_in_)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf.

        Returns
        -------
        int
        """
        return int(self._fitted.tree.depth.max())

    def get_n_leaves(self) -> int:
        """The number of leaves.

        Returns
        -------
        int
        """
        return int((self._fitted.tree.feature == LEAF).sum())

    @in_float64
    def apply(self, X: TableLike) -> np.ndarray:
        """The number of each row's leaf among the nodes of ``tree_``.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of int, shape (rows,)
        """
        return self._fitted.tree.apply(self._read(X).X).astype(np.intp)

    def export_text(self, *, max_depth: int | None = None) -> str:
        """The rules as indented text. Thresholds are in the columns' units.

        Parameters
        ----------
        max_depth : int, optional
            The most splits to show below the root; by default all.

        Returns
        -------
        str
        """
        return TreeView(self._fitted.tree, self._fitted.encoding, max_depth).text()

    def plot(self, *, max_depth: int | None = 4, ax: "Axes | None" = None) -> "Axes":
        """Draw the top of the tree.

        Parameters
        ----------
        max_depth : int or None
            The most splits to show below the root.
        ax : matplotlib Axes, optional
            By default those of a new pyplot figure, of the size that the tree needs.

        Returns
        -------
        matplotlib Axes
        """
        return TreeView(self._fitted.tree, self._fitted.encoding, max_depth).draw(ax)

    def _train(self, encoding: Encoding, data: Data) -> TreeFit:
        return TreeFit(encoding, self._grower(encoding, data)(data.weight), Fingerprint.of(encoding, data))

    def _grower(self, encoding: Encoding, data: Data) -> Callable[[np.ndarray], Tree]:
        """A function from row weights to a tree. The columns are sorted once, here."""
        n_rows, levels = len(data.weight), encoding.schema.levels
        n_classes = 0 if encoding.classes is None else len(encoding.classes)
        check_choice("criterion", self.criterion, ("gini", "entropy", "log_loss") if n_classes else ("squared_error",))
        criterion = Criterion("entropy" if self.criterion == "log_loss" else self.criterion, n_classes)
        limits = Limits(
            _UNLIMITED if self.max_depth is None else min(check_count("max_depth", self.max_depth), _UNLIMITED),
            _row_count("min_samples_split", self.min_samples_split, 2, n_rows),
            _row_count("min_samples_leaf", self.min_samples_leaf, 1, n_rows),
            _not_negative("min_impurity_decrease", self.min_impurity_decrease),
        )
        alpha = _not_negative("ccp_alpha", self.ccp_alpha)
        generator(self.random_state)
        if np.abs(data.y).max() > 1e150:
            raise too_large("y")
        factors = class_weighted(getattr(self, "class_weight", None), encoding, data) / data.weight
        n_levels = np.array([len(levels.get(j, ())) for j in range(data.X.shape[1])])
        columns = SortedColumns.of(data.X, n_levels, data.y if n_classes else None)

        def grow(weight: np.ndarray) -> Tree:
            tree = grow_tree(columns, data.y, weight * factors, criterion, limits)
            return tree.pruned(alpha) if alpha else tree

        return grow


class DecisionTreeClassifier(ReadsLabels, BaseTree):
    """An exact greedy classification tree over numbers, text and gaps.

    Text splits into two subsets of its levels, and each split learns a side for gaps. Equal gains go to the
    first column and then the lowest threshold, so the tree involves no chance.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}
        The last two are the same, in bits.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split, min_samples_leaf : int or float
        The fewest rows in a node that splits, and in a leaf. A float is a share of all rows.
    min_impurity_decrease : float
        The least that a split must take off the whole tree's weighted impurity.
    ccp_alpha : float
        The price of a leaf in minimal cost-complexity pruning.
    class_weight : dict or "balanced", optional
        A factor for the weight of each label's rows.
    random_state : int, optional
        Has no effect; it lets code written for scikit-learn run.

    Examples
    --------
    >>> import pandas as pd, pgm
    >>> X = pd.DataFrame({"colour": ["red", "blue", "green", "red", "blue"]})
    >>> tree = pgm.DecisionTreeClassifier().fit(X, ["stop", "go", "go", "stop", "go"])
    >>> print(tree.export_text())
    |--- colour not in {red}, or missing
    |   |--- go (100% of 3 rows)
    |--- colour in {red}
    |   |--- stop (100% of 2 rows)
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        class_weight: ClassWeight = None,
        random_state: Seed = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.class_weight = class_weight
        self.random_state = random_state

    @row_wise
    def predict(self, X: TableLike) -> np.ndarray:
        """The heaviest label in each row's leaf.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows,)
        """
        leaves = self.apply(X)
        return self.classes_[self._fitted.tree.winners][leaves]

    @row_wise
    def predict_proba(self, X: TableLike) -> np.ndarray:
        """The weighted share of each class in each row's leaf, unsmoothed.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return self._fitted.tree.value.take(self.apply(X), axis=0)

    @row_wise
    def predict_log_proba(self, X: TableLike) -> np.ndarray:
        """The logarithm of :meth:`predict_proba`; minus infinity for a class that a leaf lacks.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @row_wise
    def predict_interval(self, X: TableLike, prob: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Equal-tailed intervals of the class probabilities.

        They come from each leaf's Dirichlet posterior, with weights as counts and one pseudo-count a class.
        They are conditional on the tree's shape, which the same rows chose, so they are too narrow for a deep
        tree. A pure leaf's shares of 0 and 1 lie outside them.

        Parameters
        ----------
        X : table of shape (rows, columns)
        prob : float
            The probability inside each interval.

        Returns
        -------
        low, high : ndarray of shape (rows, classes)
        """
        tree, levels = self._fitted.tree, tails(prob)
        if self.class_weight is not None:
            template = (
                "A row that {argument} multiplies counts as that many rows here, so the intervals are too narrow or "
                "too wide for the rows that there were. For honest ones, fit without it."
            )
            warn(Message(template, "weighted classes", argument="class_weight"))
        leaves, by_row = np.unique(self.apply(X), return_inverse=True)
        counts = 1 + tree.value[leaves] * tree.weighted_n_node_samples[leaves, None]
        others = np.maximum(counts.sum(1, keepdims=True) - counts, 1)
        low, high = (betaincinv(counts, others, level)[by_row] for level in levels)
        return low, high


class DecisionTreeRegressor(RegressorMixin, BaseTree):
    """An exact greedy regression tree over numbers, text and gaps.

    Parameters
    ----------
    criterion : {"squared_error"}
        The impurity is the weighted variance of the responses.
    max_depth, min_samples_split, min_samples_leaf, min_impurity_decrease, ccp_alpha, random_state
        As for :class:`DecisionTreeClassifier`.

    Examples
    --------
    >>> import pgm
    >>> tree = pgm.DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [10, 12, 30, 34])
    >>> tree.predict([[0], [7]]).tolist()
    [11.0, 32.0]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        random_state: Seed = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.random_state = random_state

    @row_wise
    def predict(self, X: TableLike) -> np.ndarray:
        """The weighted mean response in each row's leaf.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._fitted.tree.value[:, 0][self.apply(X)]

    @row_wise
    def predict_interval(
        self, X: TableLike, prob: float = 0.9, *, kind: str = "observation"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Equal-tailed intervals of the response.

        They come from each leaf's Student-t posterior, with weights as counts, a flat prior on the mean, and
        the variance of all responses as one imagined observation. They are conditional on the tree's shape,
        which the same rows chose.

        Parameters
        ----------
        X : table of shape (rows, columns)
        prob : float
            The probability inside each interval.
        kind : {"observation", "mean"}
            For a new response, or for its mean.

        Returns
        -------
        low, high : ndarray of shape (rows,)
        """
        check_choice("kind", kind, ("observation", "mean"))
        tree, level = self._fitted.tree, tails(prob)[1]
        leaves, by_row = np.unique(self.apply(X), return_inverse=True)
        count, mean = tree.weighted_n_node_samples[leaves], tree.value[leaves, 0]
        variance = tree.impurity[leaves] + tree.impurity[0] / count
        reach = stdtrit(count, level) * np.sqrt(variance * (1 / count + (kind == "observation")))
        return (mean - reach)[by_row], (mean + reach)[by_row]

    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """The share of the variance of ``y`` that :meth:`predict` explains.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        float
        """
        return r_squared(*answered(self.predict, X, y=y, sample_weight=sample_weight))


def _row_count(name: str, value: object, least: int, n_rows: int) -> int:
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral) and 0 < float(value) <= 1:
        return max(least, math.ceil(float(value) * n_rows))
    return min(check_count(name, value, least), _UNLIMITED)


def _not_negative(name: str, value: float) -> float:
    if check_number(name, value) < 0:
        raise InputError(
            "{argument} cannot be negative, but is {value!r}.", cause="invalid argument", argument=name, value=value
        )
    return float(value)
