"""Reading rows as a matrix of numeric features: text becomes indicators, and gaps are refused or marked."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Tags

from pgm.core.arguments import check_choice, invalid
from pgm.core.errors import InputError, listing, plain, too_large, warn_ignored
from pgm.core.levels import UNKNOWN, level_codes, plain_values
from pgm.core.records import Record
from pgm.core.schema import Schema
from pgm.core.sources import Batch, Rows, Source
from pgm.core.tables import Matrix, Table, dense, is_sparse, no_columns
from pgm.core.targets import check_classes, encode_labels, learn_classes, read_numbers, require_target
from pgm.core.types import VectorLike
from pgm.core.wording import Message, sentences
from pgm.inference import RESPONSES, Data, Moments, Recoding, Summary, collect_moments, merge_all, sparse_moments

from ..shared.design import Design, densified
from ..shared.estimator import Encoding, Estimator
from ..shared.fingerprint import Fingerprint
from ..shared.joining import joined, read_classes
from ..shared.readers import Digest, Reader, Survey
from .exposure import total_exposure

_ROUNDING = 2e-15  # a spread below this share of the mean is a few units in the last place
_GAP_ADVICE = Message(
    "Pass {@missing='indicator'}, impute the gaps first, or use a generative model such as {@NaiveBayes}."
)
_LEVEL_ADVICE = (
    "A stream cannot gain features. Make the column a pandas category that lists every level, from the first batch on."
)


class ReadsFeatures(Estimator):
    """Tells scikit-learn what a ``FeatureReader`` accepts."""

    missing: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.missing == "indicator"
        return tags


class FeatureStatistics(Record):
    """The moments behind the default priors. ``response`` is of a numeric ``y`` and then of any exposure."""

    features: Moments
    response: Moments | None
    exposed: bool = False  # whether the user gave an exposure
    factor: np.ndarray | None = None  # of the scatter of the features and ``y``, for least squares
    exposure_column: Hashable = None  # of the user's table, if the exposure was one
    log_constant: float = 0.0  # the part of the log likelihood of counts that no parameter changes
    curvature: Summary | None = None  # at a point estimate, if the solver has left none for a stream to go on from


class FeatureReader(Reader):
    """``domain`` is that of ``y``, or "class". With ``takes_exposure``, that is the last column of the encoded rows."""

    missing: str
    domain: str
    classes: VectorLike | None = None  # those that ``partial_fit`` was told of
    needs_y: bool = True
    every_level: bool = False  # whether the first level has an indicator too
    takes_exposure: bool = False
    takes_partitions: bool = False
    takes_sparse: bool = False  # whether a fit in memory may get its features as a sparse matrix

    def encode(self, encoding: Encoding, rows: Rows) -> Data:
        design = design_of(encoding)
        reader = self.replace(missing="indicator") if design.marks_gap.any() else self  # as it was in the fit
        columns = reader._columns(encoding.schema, rows.table, design.fill is not None)
        return self._data(encoding, design.apply(columns), rows)

    def survey(self, source: Source[Rows], past: Digest | None = None) -> Survey:
        """A gap is filled with the mean of all rows so far, and in a stream a column's first gap adds its feature."""
        check_choice("missing", self.missing, ("error", "indicator"))
        if not isinstance(source, Batch):
            return self._survey_partitions(source)
        rows = source.block
        classes = self._classes(rows, source.whole is None, past)
        encoding = Encoding(self._schema(rows.table), classes) if past is None else past.encoding
        X = self._columns(encoding.schema, rows.table, True, "warn" if past is None else "refuse")
        has_gaps = np.isnan(X).any(0) if self.missing == "indicator" else np.zeros(X.shape[1], bool)
        if (old := encoding.design) is not None:
            has_gaps[old.sources[old.marks_gap]] = True
        encoding = self._unfilled(encoding, has_gaps)
        expand = Design.stored if self.takes_sparse and source.whole is not None else Design.apply
        data = self._data(encoding, expand(design_of(encoding), X), rows)
        sums = self._sums(encoding, data, rows)
        sums = sums if past is None else _Sums.behind(past, design_of(encoding)).merge(sums)
        encoding, statistics = sums.filled(encoding)
        design_of(encoding).filled(data.X)
        fingerprint = Fingerprint.of(encoding, data)
        fingerprint = fingerprint if past is None else past.fingerprint.merge(fingerprint)
        return Survey(Digest(encoding, statistics, fingerprint), source.map(lambda _: data))

    def _survey_partitions(self, source: Source[Rows]) -> Survey:
        """One pass finds the features, and another their moments."""
        if not self.takes_partitions:
            raise InputError(f"{self.owner} needs its rows in memory. Fit X.compute(), or a sample of it.")

        def columns(rows: Rows) -> _Columns:
            y, schema = require_target(rows.y, self.owner), self._schema(rows.table)
            gaps = np.isnan(self._columns(schema, rows.table, True))
            classes = learn_classes(y, least=0) if self.domain == "class" else None
            return _Columns(Encoding(schema, classes), gaps.any(0), ~gaps.all(0))

        def moments(rows: Rows) -> tuple[_Sums, Fingerprint]:
            data = self.encode(unfilled, rows)
            return self._sums(unfilled, data, rows), Fingerprint.of(unfilled, data)

        found = source.fold(columns, _Columns.merge)
        if found.encoding.classes is not None:
            check_classes(found.encoding.classes)
        unfilled = self._unfilled(found.encoding, found.has_gaps)
        sums, fingerprint = source.fold(moments, lambda one, other: (one[0].merge(other[0]), one[1].merge(other[1])))
        encoding, statistics = sums.filled(unfilled)
        return Survey(Digest(encoding, statistics, fingerprint), source.map(lambda rows: self.encode(encoding, rows)))

    def _classes(self, rows: Rows, is_stream: bool, past: Digest | None) -> np.ndarray | None:
        y = require_target(rows.y, self.owner) if self.needs_y else rows.y
        if self.domain != "class":
            if self.classes is not None:
                template = "{owner} has no classes. Pass sample_weight by name."
                raise InputError(template, cause="idle argument", argument="classes", owner=self.owner)
            return None
        earlier = None if past is None else past.encoding.classes
        return stream_classes(y, self.classes, earlier) if is_stream else learn_classes(y)

    def _schema(self, table: Table) -> Schema:
        if self.every_level and not table.names:  # a kernel or a network has no use for an intercept alone
            raise no_columns(len(table))
        return Schema.learn(table, predictors=True)

    def _columns(self, schema: Schema, table: Table, can_fill: bool, unseen: str = "warn") -> np.ndarray:
        gaps = None if can_fill and self.missing == "indicator" else _GAP_ADVICE
        try:
            return densified(schema.encode(table, owner=self.owner, gaps=gaps, unseen=unseen))
        except InputError as error:
            if error.cause != "unseen level":
                raise
            raise InputError(sentences([error.message, _LEVEL_ADVICE])) from None

    def _unfilled(self, encoding: Encoding, has_gaps: np.ndarray) -> Encoding:
        """With a design that leaves the gaps open, as the means that fill them are yet to be found."""
        design = Design.blank(encoding.schema, has_gaps, self.every_level)
        filled_before = encoding.design is not None and encoding.design.fill is not None
        if self.missing == "indicator" or encoding.schema.levels or filled_before:
            design = design.replace(fill=np.full(len(design.names), np.nan))
        return encoding.replace(design=design)

    def _data(self, encoding: Encoding, X: Matrix, rows: Rows) -> Data:
        if self.takes_exposure:
            both = [X, total_exposure(rows)[:, None]]
            X = sparse.hstack(both, "csr") if is_sparse(X) else np.hstack(both)
        if rows.y is None:
            return Data(X, None, rows.weight)
        if encoding.classes is None:
            return Data(X, read_numbers("y", rows.y, rows.table, self.domain), rows.weight)
        return Data(X, encode_labels(rows.y, encoding.classes, rows.table, allow_missing=False), rows.weight)

    def _sums(self, encoding: Encoding, data: Data, rows: Rows) -> "_Sums":
        features, exposure = split_exposure(data.X, len(design_of(encoding).names))
        is_number = data.y is not None and encoding.classes is None
        response = column_moments(np.column_stack([data.y, exposure]), data.weight) if is_number else None
        exposed = "exposure" in (rows.beside or ())
        constant = _log_constant(data) if is_number and self.domain == "count" else 0.0
        moments = column_moments(features, data.weight)
        return _Sums(moments, response, data.weight.sum(), exposed, _is_binary(features), constant)


class _Columns(NamedTuple):
    """The columns and classes of some rows. A column without values has not shown its type."""

    encoding: Encoding
    has_gaps: np.ndarray
    has_values: np.ndarray

    def merge(self, later: "_Columns") -> "_Columns":
        encoding = joined(self.encoding, later.encoding, [~self.has_values, ~later.has_values])
        return _Columns(encoding, self.has_gaps | later.has_gaps, self.has_values | later.has_values)


class _Sums(NamedTuple):
    """Moments of the observed cells. Filling a gap with the mean adds to a count, and to nothing else."""

    features: Moments
    response: Moments | None
    total: float
    exposed: bool
    binary: np.ndarray  # whether each feature has only been 0 or 1
    log_constant: float

    @classmethod
    def behind(cls, past: Digest, design: Design) -> "_Sums":
        """For a design that may mark the gaps of more columns."""
        moments, recoding = past.statistics.features, _places(past.encoding, design)
        counted = past.statistics.response or moments
        total = counted.count[0, 0] if counted.count.size else past.n_rows
        filled = total * np.where(recoding.gap >= 0, moments.mean[:, recoding.gap], 0)
        count, mean, squares = map(recoding.widened, (filled, moments.mean, moments.squares))
        binary, before = np.ones(len(design.names), bool), design_of(past.encoding).binary
        binary[recoding.kept] = False if before is None else before
        features = Moments(total - count, mean, squares)
        return cls(
            features, past.statistics.response, total, past.statistics.exposed, binary, past.statistics.log_constant
        )

    def merge(self, later: "_Sums") -> "_Sums":
        features, response, total = merge_all(self[:3], later[:3])
        exposed, binary = self.exposed or later.exposed, self.binary & later.binary
        return _Sums(features, response, total, exposed, binary, self.log_constant + later.log_constant)

    def filled(self, unfilled: Encoding) -> tuple[Encoding, FeatureStatistics]:
        design = design_of(unfilled)
        features = self.features.replace(count=np.full_like(self.features.mean, self.total))
        design = design.replace(fill=None if design.fill is None else features.mean[0], binary=self.binary)
        statistics = FeatureStatistics(features, self.response, self.exposed, log_constant=self.log_constant)
        return unfilled.replace(design=design), statistics


class Scales(NamedTuple):
    """Each feature's centre and spread. If only rounding tells it from that centre, it is constant, with spread 1."""

    center: np.ndarray
    spread: np.ndarray
    constant: np.ndarray
    unit: np.ndarray  # the spread, or 1 for what has no units: levels, gaps, booleans and other 0s and 1s
    idle: np.ndarray  # constant, but not a level that never occurred, which can keep its prior

    @classmethod
    def of(cls, encoding: Encoding, moments: Moments, centered: bool = True) -> "Scales":
        design, center = design_of(encoding), np.array(finite_moments(encoding, moments).mean[0]) * centered
        spread = np.sqrt(moments.variance[0] + (moments.mean[0] - center) ** 2)
        spread = np.where(constant := spread <= _ROUNDING * abs(center), 1, spread)
        yes_or_no = design.is_indicator | (encoding.schema.domains[design.sources] == "binary")
        yes_or_no |= False if design.binary is None else design.binary
        return cls(center, spread, constant, np.where(yes_or_no, 1, spread), constant & (design.codes < 0))


def recoding_between(old: Encoding, before: FeatureStatistics, new: Encoding, now: FeatureStatistics) -> Recoding:
    """Of a stream's earlier rows, whose gaps were filled with other means."""
    recoding = _places(old, design_of(new))
    shift = now.features.mean[0, recoding.kept] - before.features.mean[0]
    return recoding._replace(shift=np.where(recoding.gap >= 0, shift, 0))


def _places(encoding: Encoding, wider: Design) -> Recoding:
    design = design_of(encoding)
    return Recoding(design.places_in(wider), design.gap_marker, np.zeros(len(design.names)), len(wider.names))


def design_of(encoding: Encoding) -> Design:
    assert encoding.design is not None
    return encoding.design


def split_exposure(X: Matrix, width: int) -> tuple[Matrix, np.ndarray]:
    """The features, and the column after them if there is one."""
    return X[:, :width], dense(X[:, width:])


def column_moments(X: Matrix, weight: np.ndarray) -> Moments:
    groups = np.zeros(len(weight), np.int32)
    return sparse_moments(X, groups, weight, 1) if is_sparse(X) else collect_moments(X.__getitem__, groups, weight, 1)


def _log_constant(data: Data) -> float:
    """Once for each count that occurs."""
    codes, counts = pd.factorize(data.y)
    return float(np.sum(np.bincount(codes, data.weight) * RESPONSES["poisson"].log_constant(counts, {})))


def _is_binary(features: Matrix) -> np.ndarray:
    """Gaps aside. The first rows rule out most columns, and the rest are read in pieces that stay in cache."""
    if not isinstance(features, np.ndarray):
        is_other = np.nan_to_num(features.data * (features.data - 1), nan=0) != 0
        return np.bincount(features.indices[is_other], minlength=features.shape[1]) == 0
    binary, start = np.ones(features.shape[1], bool), 0
    while binary.any() and start < len(features):
        stop = start + (max(1, 100_000 // binary.sum()) if start else 16)
        block = features[start:stop] if binary.all() else features[start:stop, binary]
        binary[binary], start = ((block == 0) | (block == 1) | np.isnan(block)).all(0), stop
    return binary


def finite_moments(encoding: Encoding, moments: Moments) -> Moments:
    with np.errstate(over="ignore"):
        huge = np.flatnonzero(~np.isfinite(moments.squares + moments.mean**2)[0])
    if len(huge):
        raise too_large(f"column {named(encoding, huge)}")
    return moments


def named(encoding: Encoding, features: Iterable[int]) -> str:
    """Features by number, for a message."""
    return listing(design_of(encoding).names[j] for j in features)


def warn_of_features(encoding: Encoding, ignored: np.ndarray) -> None:
    """The marker of an empty column's gaps goes without saying."""
    design = design_of(encoding)
    warn_ignored([design.names[j] for j in ignored if j not in design.gap_marker[ignored]])


def stream_classes(y: pd.Series, declared: VectorLike | None, earlier: np.ndarray | None) -> np.ndarray:
    """The classes of a whole stream, which its first batch settles."""
    advice = "Name every class of the stream in the first call: partial_fit(X, y, classes=[...])."
    if declared is not None:
        if len(classes := read_classes(declared)) < 2:
            raise invalid("classes", "a list of at least two labels", declared)
        if earlier is not None and classes.tolist() != earlier.tolist():
            template = "{argument} is {new}, but the model has {old}. {advice}"
            raise InputError(
                template,
                cause="new class",
                argument="classes",
                new=listing(classes),
                old=listing(earlier),
                advice=advice,
            )
    if earlier is not None:
        classes = earlier
    elif declared is None:
        if y.nunique() < 2:
            raise InputError(f"The first batch has only one class, or none. {advice}")
        classes = learn_classes(y)
    seen = plain_values(y.dropna().unique())
    if new := [
        label for label, code in zip(seen, level_codes(seen, map(plain, classes)), strict=True) if code == UNKNOWN
    ]:
        template = "{argument} has the new label {new}, and the classes are {old}. {advice}"
        raise InputError(
            template, cause="new class", argument="y", new=listing(new), old=listing(classes), advice=advice
        )
    return classes
