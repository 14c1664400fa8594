"""Random features (Rahimi and Recht, 2007). With u = (x - mean of the rows) / length_scale, and w ~ Normal(0, I):

    fourier:  sqrt(2) cos(w . u + b)       b ~ Uniform(0, 2 pi)
    relu:     sqrt(2) max(0, w . u + b)    b ~ Normal(0, 1 / 2), so that few are off in every row

Over many Fourier features, the mean product of two rows' values is the Gaussian kernel exp(-|u - u'|^2 / 2).
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from pgm.core.arguments import Seed, check_choice, check_count, generator, invalid
from pgm.core.errors import too_large
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.records import Record
from pgm.core.row_wise import row_wise
from pgm.core.schema import Schema
from pgm.core.sources import Rows
from pgm.core.tables import Table
from pgm.core.types import TableLike, VectorLike
from pgm.inference import Data, collect_moments

from .autoencoder.reading import robust_unit
from .shared.design import Design, densified
from .shared.estimator import Encoding, Estimator
from .shared.fingerprint import Fingerprint


class FeaturesFit(Record):
    encoding: Encoding
    fingerprint: Fingerprint
    kind: str
    center: np.ndarray
    weights: np.ndarray  # (columns, features), in the columns' own units
    offsets: np.ndarray


class RandomFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Random nonlinear features, on which a linear model approaches a kernel machine.

    With one seed, the first features of a larger set are those of a smaller. So they are not divided by the root of
    their number.

    Parameters
    ----------
    n_features : int
    kind : {"fourier", "relu"}
    length_scale : float or array of shape (columns,), optional
        The distance over which a feature changes, in the columns' units. By default it is each column's spread times
        the root of the number of columns, so that units change nothing. A text column counts as its indicators.
    random_state : int or Generator, optional

    Examples
    --------
    >>> import pgm
    >>> Z = pgm.RandomFeatures(5000, length_scale=1, random_state=0).fit_transform([[0], [1]])
    >>> (Z[0] @ Z[1] / 5000).round(1).item()  # exp(-1 / 2)
    0.6
    """

    _fitted: FeaturesFit

    def __init__(
        self,
        n_features: int = 100,
        *,
        kind: str = "fourier",
        length_scale: ArrayLike | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_features = n_features
        self.kind = kind
        self.length_scale = length_scale
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @in_float64
    def fit(self, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> Self:
        """Measure the columns, and draw the features.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y : ignored
        sample_weight : array of shape (rows,), optional
            A weight of 2 equals a repeated row, and 0 an absent one.

        Returns
        -------
        self
        """
        check_choice("kind", self.kind, ("fourier", "relu"))
        n_features, (table, _, weight, _) = check_count("n_features", self.n_features), Rows.of(X, None, sample_weight)
        design = Design.blank(schema := Schema.learn(table), np.zeros(len(table.names), bool), every_level=True)
        encoding = Encoding(schema, design=design.replace(fill=np.zeros(len(design.names))))
        columns = self._columns(encoding, table)
        moments = collect_moments(columns.__getitem__, np.zeros(len(table), np.int32), weight, 1)
        if not np.isfinite(moments.squares).all():
            raise too_large("X")
        varies = moments.squares[0] > 0
        if self.length_scale is None:
            scale = np.where(varies, robust_unit(moments, np.ptp(columns, 0)) * np.sqrt(varies.sum()), np.inf)
        else:
            scale = self._stated_scale(len(table.names))[design.sources]
        check_fits(2 * n_features * (len(scale) + 1), f"{n_features:,} features", "Ask for fewer.")
        drawn = generator(self.random_state).standard_normal((n_features, len(scale) + 1))
        offsets = 2 * np.pi * ndtr(drawn[:, -1]) if self.kind == "fourier" else drawn[:, -1] / 2
        center, seen = np.asarray(moments.mean[0]), Fingerprint.of(encoding, Data(columns, None, weight))
        encoding = encoding.replace(design=design.replace(fill=center))
        self._state = FeaturesFit(encoding, seen, self.kind, center, (drawn[:, :-1] / scale).T, offsets)
        return self

    @row_wise
    def transform(self, X: TableLike) -> np.ndarray:
        """The features of each row.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, n_features)
        """
        fit, table = self._fitted, self._table(X)
        check_fits(len(table) * len(fit.offsets), f"The features of {len(table):,} rows", "Pass fewer at a time.")
        values = (self._columns(fit.encoding, table) - fit.center) @ fit.weights
        values += fit.offsets
        values = np.cos(values, out=values) if fit.kind == "fourier" else np.maximum(values, 0, out=values)
        return np.multiply(values, np.sqrt(2), out=values)

    @property
    def _n_features_out(self) -> int:
        return len(self._fitted.offsets)

    def _columns(self, encoding: Encoding, table: Table) -> np.ndarray:
        assert encoding.design is not None
        X = encoding.schema.encode(table, owner=type(self).__name__, gaps="Impute the gaps first.")
        return encoding.design.apply(densified(X))

    def _stated_scale(self, n_columns: int) -> np.ndarray:
        scale = np.asarray(self.length_scale)
        if scale.dtype.kind not in "iuf" or scale.shape not in ((), (n_columns,)) or not (scale > 0).all():
            raise invalid(
                "length_scale", f"a number above 0, or one for each of the {n_columns} columns", scale.tolist()
            )
        return np.broadcast_to(scale, n_columns)
