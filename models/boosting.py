"""AdaBoost by SAMME. With K classes, round m fits a tree to the weighted rows, and then

error[m]  = the weighted share of rows that the tree gets wrong
vote[m]   = learning_rate * (log((1 - error[m]) / error[m]) + log(K - 1))
weight[i] = weight[i] * exp(vote[m]), for each of those rows
"""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import clone
from sklearn.metrics import accuracy_score

from pgm.core.arguments import Seed, check_count, check_number, generator
from pgm.core.errors import InputError
from pgm.core.precision import in_float64
from pgm.core.progress import progress_bar
from pgm.core.records import Record
from pgm.core.row_wise import row_wise
from pgm.core.types import TableLike, VectorLike
from pgm.inference import Data, Tree, samme

from .shared.estimator import Encoding
from .shared.fingerprint import Fingerprint
from .shared.supervised import ReadsLabels
from .tree import DecisionTreeClassifier, ReadsColumns, TreeFit


class BoostingFit(Record):
    encoding: Encoding
    trees: list[Tree]
    votes: np.ndarray
    errors: np.ndarray
    tree_arguments: dict[str, Any]
    fingerprint: Fingerprint


class AdaBoostClassifier(ReadsLabels, ReadsColumns):
    """AdaBoost (SAMME) over decision trees, on numbers, text and gaps.

    Parameters
    ----------
    estimator : pgm.DecisionTreeClassifier, optional
        The settings of each round's tree. By default a stump, with ``max_depth=1``.
    n_estimators : int
        The most rounds. They end early at a tree that is perfect, or no better than chance.
    learning_rate : float
        A factor on each tree's vote.
    random_state : int, optional
        Has no effect, as the trees involve no chance; it lets code written for scikit-learn run.

    Examples
    --------
    >>> import pgm
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 1, 0, 0]
    >>> model = pgm.AdaBoostClassifier(n_estimators=3).fit(X, y)
    >>> [int((labels == y).sum()) for labels in model.staged_predict(X)]
    [4, 4, 6]
    """

    def __init__(
        self,
        estimator: DecisionTreeClassifier | None = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state

    @property
    def estimators_(self) -> list[DecisionTreeClassifier]:
        """The fitted tree of each round that ran."""
        fit, trees = self._fitted, []
        for tree in fit.trees:
            trees.append(DecisionTreeClassifier(**fit.tree_arguments))
            trees[-1]._state = TreeFit(fit.encoding, tree, fit.fingerprint)
        return trees

    @property
    def estimator_weights_(self) -> np.ndarray:
        """Each tree's vote, shape (n_estimators,); 0 for a round that did not run."""
        return self._fitted.votes.copy()

    @property
    def estimator_errors_(self) -> np.ndarray:
        """Each tree's weighted error, shape (n_estimators,); 1 for a round that did not run."""
        return self._fitted.errors.copy()

    @property
    def feature_importances_(self) -> np.ndarray:
        """The trees' importances, averaged by their votes."""
        each = [tree.importances(self.n_features_in_) for tree in self._fitted.trees]
        return np.average(each, axis=0, weights=self._fitted.votes[: len(each)])

    @row_wise
    def predict(self, X: TableLike) -> np.ndarray:
        """The label with the most votes.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._labels(self._final_shares(X))

    @row_wise
    def decision_function(self, X: TableLike) -> np.ndarray:
        """Centred shares of the votes.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, classes)
            For two classes the lead of ``classes_[1]``, of shape (rows,).
        """
        return _decision(self._final_shares(X))

    @row_wise
    def predict_proba(self, X: TableLike) -> np.ndarray:
        """A softmax of the votes, as in scikit-learn. It ranks rows well, but is not calibrated.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return softmax(_logits(self._final_shares(X)), axis=1)

    @row_wise
    def predict_log_proba(self, X: TableLike) -> np.ndarray:
        """The logarithm of :meth:`predict_proba`.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return log_softmax(_logits(self._final_shares(X)), axis=1)

    def staged_predict(self, X: TableLike) -> Iterator[np.ndarray]:
        """:meth:`predict` after each round.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        iterator of ndarray of shape (rows,)
        """
        return (self._labels(shares) for shares in self._shares(X))

    def staged_decision_function(self, X: TableLike) -> Iterator[np.ndarray]:
        """:meth:`decision_function` after each round.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        iterator of ndarray of shape (rows, classes) or (rows,)
        """
        return (_decision(shares) for shares in self._shares(X))

    def staged_predict_proba(self, X: TableLike) -> Iterator[np.ndarray]:
        """:meth:`predict_proba` after each round.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        iterator of ndarray of shape (rows, classes)
        """
        return (softmax(_logits(shares), axis=1) for shares in self._shares(X))

    def staged_score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Iterator[float]:
        """The accuracy after each round.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        iterator of float
        """
        return (accuracy_score(y, labels, sample_weight=sample_weight) for labels in self.staged_predict(X))

    def _template(self) -> DecisionTreeClassifier:
        if self.estimator is None:
            return DecisionTreeClassifier(max_depth=1)
        if not isinstance(self.estimator, DecisionTreeClassifier):
            kind = type(self.estimator)
            raise InputError(
                "{argument} must be a pgm.DecisionTreeClassifier, not a {kind}.",
                cause="invalid argument",
                argument="estimator",
                kind=f"{kind.__module__}.{kind.__qualname__}",
            )
        return clone(self.estimator)

    def _train(self, encoding: Encoding, data: Data) -> BoostingFit:
        assert encoding.classes is not None
        n_rounds, template = check_count("n_estimators", self.n_estimators), self._template()
        rate = check_number("learning_rate", self.learning_rate, above=0)
        generator(self.random_state)
        rounds = samme(template._grower(encoding, data), data, len(encoding.classes), rate)
        trees, votes, errors = [], np.zeros(n_rounds), np.ones(n_rounds)
        with progress_bar(None, n_rounds, "Boosting") as bar:
            for m, (tree, vote, error) in enumerate(itertools.islice(rounds, n_rounds)):
                trees.append(tree)
                votes[m], errors[m] = vote, error
                bar.update()
        if not trees:
            raise InputError(
                "The first tree is no better than chance, so there is nothing to boost. Use deeper trees, such as "
                "estimator=pgm.DecisionTreeClassifier(max_depth=2), or add columns that tell the classes apart.",
                cause="weak first tree",
                argument="estimator",
            )
        return BoostingFit(encoding, trees, votes, errors, template.get_params(), Fingerprint.of(encoding, data))

    def _shares(self, X: TableLike) -> Iterator[np.ndarray]:
        """Each class's share of the votes after each round. ``X`` is checked at once, not at the first step."""
        fit, encoded = self._fitted, self._read(X).X

        def stages() -> Iterator[np.ndarray]:
            totals, rows = np.zeros((len(encoded), len(fit.encoding.classes))), np.arange(len(encoded))
            for tree, vote, cast in zip(fit.trees, fit.votes, fit.votes.cumsum(), strict=False):
                # The float64 scope holds a lock, so it must not stay open across a yield.
                totals[rows, tree.winners[in_float64(tree.apply)(encoded)]] += vote
                yield totals / cast

        return stages()

    def _final_shares(self, X: TableLike) -> np.ndarray:
        return collections.deque(self._shares(X), maxlen=1)[0]

    def _labels(self, shares: np.ndarray) -> np.ndarray:
        return self.classes_[shares.argmax(1)]


def _centered(shares: np.ndarray) -> np.ndarray:
    n_classes = shares.shape[1]
    return (n_classes * shares - 1) / (n_classes - 1)


def _decision(shares: np.ndarray) -> np.ndarray:
    centered = _centered(shares)
    return centered[:, 1] - centered[:, 0] if shares.shape[1] == 2 else centered


def _logits(shares: np.ndarray) -> np.ndarray:
    return _centered(shares) / (shares.shape[1] - 1)
