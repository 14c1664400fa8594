"""The soft-margin support vector machine. For each pair of classes, with labels y of -1 and 1:

minimise    |w|^2 / 2 + C * sum of weight[i] * max(0, 1 - y[i] * f(x[i]))
where       f(x) = w . features(x) + intercept = sum of coef[i] * kernel(x[i], x) + intercept
"""

from typing import Any, Self

import numpy as np
import pandas as pd

from pgm.core.arguments import Seed, check_choice, check_count, check_number, generator
from pgm.core.errors import ConvergenceWarning, InputError, listing, warn
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.progress import progress_bar
from pgm.core.records import Record
from pgm.core.row_wise import row_wise
from pgm.core.sources import InMemory, Rows
from pgm.core.tables import Table
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message, sentences
from pgm.inference import Data, Kernel, kernel_products, solve_dual

from .discriminative.features import FeatureReader, ReadsFeatures, column_moments, finite_moments
from .discriminative.selection import for_caller
from .shared.estimator import Encoding
from .shared.fingerprint import Fingerprint
from .shared.supervised import ClassWeight, ReadsLabels, Supervised, class_weighted

_MOST_STEPS = 10_000_000  # or 100 a row if that is more, for max_iter=-1


class MachineFit(Record):
    """``coef`` has shape (support vectors, pairs); it and ``intercept`` favour the first class of a pair.

    The kernel sees rows less ``center``. That changes no linear or RBF machine, and keeps distances accurate.
    """

    encoding: Encoding
    kernel: Kernel
    center: np.ndarray
    support: np.ndarray
    vectors: np.ndarray
    labels: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    diagnostics: dict[str, Any]
    fingerprint: Fingerprint


class SupportVectorClassifier(ReadsLabels, ReadsFeatures, Supervised):
    """A support vector machine with the hinge loss. More than two classes are decided by a vote of all pairs.

    The answer depends on the columns' units, so bring them to one scale first. Text gets an indicator for
    each level. There are no probabilities; scikit-learn's ``CalibratedClassifierCV`` can add them.

    Parameters
    ----------
    C : float
        The price of a unit of hinge loss.
    kernel : {"rbf", "linear", "poly"}
        ``exp(-gamma * |a - b|^2)``, ``a . b`` or ``(gamma * a . b + coef0) ** degree``.
    degree : int
        Of the polynomial kernel.
    gamma : {"scale", "auto"} or float
        "scale" is 1 / (features * the variance of all cells), and "auto" is 1 / features.
    coef0 : float
        The polynomial kernel's constant.
    tol : float
        The largest violation of the optimality conditions that is left.
    class_weight : dict or "balanced", optional
        A factor on ``C`` for each label's rows.
    max_iter : int
        The most steps for a pair of classes. -1 allows ten million, or 100 a row if that is more.
    decision_function_shape : {"ovr", "ovo"}
        Whether :meth:`decision_function` has a column for each class, or for each pair.
    break_ties : bool
        Whether the decision values settle a tied vote, which otherwise goes to the first class.
    missing : {"error", "indicator"}
        As for :class:`LogisticRegression`.
    random_state : int, optional
        Has no effect; it lets code written for scikit-learn run.

    Examples
    --------
    >>> import pgm
    >>> model = pgm.SupportVectorClassifier(kernel="linear").fit([[0], [1], [3], [5]], [0, 0, 1, 1])
    >>> model.support_vectors_.tolist(), model.decision_function([[4]]).round(3).tolist()
    ([[1.0], [3.0]], [2.0])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: ClassWeight = None,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        missing: str = "error",
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.missing = missing
        self.random_state = random_state

    def fit(self, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> Self:
        """Fit a machine for each pair of classes.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            A factor on ``C`` for each row: 2 equals a repeated row, and 0 an absent one.

        Returns
        -------
        self
        """
        super().fit(X, y, sample_weight)
        if sample_weight is not None:
            kept = np.flatnonzero(np.asarray(sample_weight, dtype=float))
            self._state = self._state.replace(support=kept[self._state.support])
        return self

    @property
    def support_(self) -> np.ndarray:
        """The positions of the support vectors among the training rows, grouped by class."""
        return self._fitted.support.copy()

    @property
    def support_vectors_(self) -> np.ndarray:
        """Their features, shape (support vectors, features)."""
        return self._fitted.vectors.copy()

    @property
    def n_support_(self) -> np.ndarray:
        """The number of support vectors in each class."""
        return np.bincount(self._fitted.labels, minlength=self.n_classes_)

    @property
    def dual_coef_(self) -> np.ndarray:
        """Each support vector's coefficient against each other class, shape (classes - 1, support vectors)."""
        fit, pairs = self._fitted, _pairs(self.n_classes_)
        own = np.array([np.flatnonzero((pairs == k).any(1)) for k in range(self.n_classes_)])
        return self._sign() * np.take_along_axis(fit.coef, own[fit.labels], 1).T

    @property
    def coef_(self) -> np.ndarray:
        """The weights of a linear kernel, shape (pairs, features)."""
        fit = self._fitted
        if fit.kernel.name != "linear":
            raise AttributeError("coef_ exists only for kernel='linear'.")
        return for_caller(self._sign() * fit.coef.T @ (fit.vectors - fit.center), fit.encoding)

    @property
    def intercept_(self) -> np.ndarray:
        """Shape (pairs,)."""
        fit = self._fitted
        return self._sign() * fit.intercept - (self.coef_ @ fit.center if fit.kernel.name == "linear" else 0)

    @property
    def diagnostics_(self) -> dict[str, Any]:
        """Any "problems", and for each pair the dual "objective", the "violation" left and "n_iter"."""
        return dict(self._fitted.diagnostics)

    @property
    def converged_(self) -> bool:
        """Whether every pair of classes reached ``tol``."""
        return not self.diagnostics_["problems"]

    @property
    def n_iter_(self) -> np.ndarray:
        """The steps taken for each pair of classes."""
        return self.diagnostics_["n_iter"].copy()

    @row_wise
    def predict(self, X: TableLike) -> np.ndarray:
        """The label that wins most pairs.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows,)
        """
        scores = self._by_class(self._by_pair(X))
        return self.classes_[(scores if self.break_ties else scores.round()).argmax(1)]

    @row_wise
    def decision_function(self, X: TableLike) -> np.ndarray:
        """The machines' values ``f(x)``, arranged as in scikit-learn.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows,), (rows, pairs) or (rows, classes)
            For two classes one value, positive for ``classes_[1]``. Above two, "ovo" gives a column a pair, positive
            for its first class; "ovr" gives each class its votes, plus a fraction that grows with its values.
        """
        values = self._by_pair(X)
        if self.n_classes_ == 2:
            return -values[:, 0]
        return values if self.decision_function_shape == "ovo" else self._by_class(values)

    def _train(self, encoding: Encoding, data: Data) -> MachineFit:
        assert encoding.classes is not None
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_choice("break_ties", self.break_ties, (True, False))
        generator(self.random_state)
        tol, unlimited = check_number("tol", self.tol, above=0), self.max_iter == -1
        max_steps = max(_MOST_STEPS, 100 * len(data.y)) if unlimited else check_count("max_iter", self.max_iter)
        cost = check_number("C", self.C, above=0) * class_weighted(self.class_weight, encoding, data)
        kernel, center = self._kernel(encoding, data)
        pairs = _pairs(len(encoding.classes))
        check_fits(len(cost) * len(pairs), f"The coefficients of {len(pairs):,} pairs of classes", "Merge rare labels.")
        coef, duals = np.zeros((len(cost), len(pairs))), []
        with progress_bar(None, None, "SMO") as bar:
            for p, (first, second) in enumerate(pairs):
                rows = np.flatnonzero((data.y == first) | (data.y == second))
                signs = np.where(data.y[rows] == first, 1, -1)
                duals.append(solve_dual(kernel, data.X[rows] - center, signs, cost[rows], tol, max_steps, bar.update))
                coef[rows, p] = duals[-1].coef
                if np.isnan(duals[-1].violation):
                    text = "The kernel overflows float64. Scale the columns, or lower gamma or degree."
                    raise InputError(text, cause="overflow", argument="X")

        _, intercept, objective, violation, n_iter = ([*field] for field in zip(*duals, strict=True))
        problems = []
        if failed := [
            tuple(encoding.classes[pair].tolist()) for pair, left in zip(pairs, violation, strict=True) if left >= tol
        ]:
            problems.append(
                Message(
                    "The solver had not reached tol={tol:g} after {steps:,} steps for the classes {pairs}. Bring the "
                    "columns to one scale, lower C, or raise {argument}.",
                    "out of iterations",
                    argument="max_iter",
                    tol=tol,
                    steps=max_steps,
                    pairs=listing(failed, 3),
                )
            )
            warn(sentences([f"{type(self).__name__} did not converge.", *problems]), ConvergenceWarning)
        figures = {"objective": np.array(objective), "violation": np.array(violation), "n_iter": np.array(n_iter)}
        diagnostics = {"solver": "smo", "problems": problems, "notes": [], **figures}
        support = np.flatnonzero(coef.any(1))
        support = support[np.argsort(data.y[support], kind="stable")]
        kept = (support, data.X[support], data.y[support], coef[support])
        return MachineFit(
            encoding, kernel, center, *kept, np.array(intercept), diagnostics, Fingerprint.of(encoding, data)
        )

    def _reader(self) -> FeatureReader:
        return FeatureReader(type(self).__name__, self.missing, "class", every_level=True)

    def _learn(self, table: Table, y: pd.Series, weight: np.ndarray) -> tuple[Encoding, Data, object]:
        digest, rows = self._reader().survey(InMemory(Rows(table, y, weight)))
        assert rows.whole is not None
        return digest.encoding, rows.whole, None

    def _data(self, encoding: Encoding, table: Table, y: pd.Series | None, weight: np.ndarray) -> Data:
        return self._reader().encode(encoding, Rows(table, y, weight))

    def _kernel(self, encoding: Encoding, data: Data) -> tuple[Kernel, np.ndarray]:
        check_choice("kernel", self.kernel, ("rbf", "linear", "poly"))
        moments = finite_moments(encoding, column_moments(data.X, data.weight))
        if isinstance(self.gamma, str):
            check_choice("gamma", self.gamma, ("scale", "auto"))
            variance = moments.variance.mean() + moments.mean.var() if self.gamma == "scale" else 1
            gamma = 1 / (data.X.shape[1] * variance) if variance else 1.0
        else:
            gamma = check_number("gamma", self.gamma, above=0)
        degree, coef0 = check_count("degree", self.degree, 0), check_number("coef0", self.coef0)
        return Kernel(self.kernel, float(gamma), degree, coef0), np.asarray(moments.mean[0]) * (self.kernel != "poly")

    def _sign(self) -> int:
        """scikit-learn's convention: with two classes, positive values favour the second."""
        return -1 if self.n_classes_ == 2 else 1

    @in_float64
    def _by_pair(self, X: TableLike) -> np.ndarray:
        fit, rows = self._fitted, self._read(X).X - self._fitted.center
        if fit.kernel.name == "linear":
            values = rows @ (self._sign() * self.coef_).T
        else:
            values = kernel_products(fit.kernel, rows, fit.vectors - fit.center, fit.coef)
        if not np.isfinite(values).all():
            row = self._table(X).row_name(int(np.isfinite(values).all(1).argmin()))
            raise InputError("The kernel overflows float64 in {row}. Check its values.", cause="overflow", row=row)
        return values + fit.intercept

    def _margins(self, X: TableLike, labels: np.ndarray) -> np.ndarray:
        """Each row's least margin against another class. ``labels`` are class numbers."""
        first, second = _pairs(self.n_classes_).T
        signs = (labels[:, None] == first) * 1 - (labels[:, None] == second)
        return np.where(signs != 0, signs * self._by_pair(X), np.inf).min(1)

    def _by_class(self, values: np.ndarray) -> np.ndarray:
        first, second = np.eye(self.n_classes_)[_pairs(self.n_classes_).T]
        confidence = values @ (first - second)
        return (values >= 0) @ first + (values < 0) @ second + confidence / (3 * (np.abs(confidence) + 1))


def _pairs(n_classes: int) -> np.ndarray:
    return np.column_stack(np.triu_indices(n_classes, 1))
