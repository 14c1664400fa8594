"""Readers turn the user's rows into arrays, and keep a digest of them that merges."""

from typing import Any, NamedTuple

import numpy as np

from pgm.core.arguments import check_number
from pgm.core.records import Record
from pgm.core.sources import Batch, Rows, Source
from pgm.inference import Data, fade, merge_all, take

from .estimator import Encoding
from .fingerprint import Fingerprint
from .joining import joined


class Digest(Record):
    """Some rows, as all that a fit keeps of them. A row is incomplete if it needs EM.

    Attributes
    ----------
    statistics
        Those of the complete rows, and whatever the default priors take from all rows.
    fingerprint : Fingerprint
        Its row count is also how much these rows age earlier ones.
    incomplete : float
        The weight of the incomplete rows.
    expected
        Their expected statistics, or ``None``.
    pending : int
        How many incomplete rows ``expected`` lacks.
    """

    encoding: Encoding
    statistics: Any
    fingerprint: Fingerprint
    incomplete: float = 0.0
    expected: Any = None
    pending: int = 0

    @property
    def n_rows(self) -> int:
        return self.fingerprint.n_rows


class Survey(NamedTuple):
    """What reading a source gives: the digest of every row so far, and those that can still be reached, encoded."""

    digest: Digest
    rows: Source[Data]


class Reader(Record):
    """Its fields are the estimator's name and those of its arguments that say what the columns mean."""

    owner: str

    def encode(self, encoding: Encoding, rows: Rows) -> Data:
        raise NotImplementedError

    def survey(self, source: Source[Rows], past: Digest | None = None) -> Survey:
        """Learn the columns of a source, whose rows may follow those of a ``past`` digest."""
        raise NotImplementedError


class SummingReader(Reader):
    """For statistics that add up, though each block of rows may show other classes and levels."""

    forgetting: float

    def survey(self, source: Source[Rows], past: Digest | None = None) -> Survey:
        if (rows := source.whole) is not None:
            encoding = self.columns(rows, None, is_whole=True)
            encoded = source.map(lambda rows: self.aged(encoding, rows))
            return Survey(encoded.fold(lambda data: self._digest(encoding, data, rows), self.merge), encoded)
        digest = source.fold(lambda rows: self._block_digest(rows, past), self.merge)
        digest = digest if past is None else self.merge(past, digest)
        if isinstance(source, Batch):
            digest = self.widened_to(digest, self.announced(digest))
        else:
            self.settled(digest)
        encoding = digest.encoding
        return Survey(digest, source.map(lambda rows: self.aged(encoding, rows)))

    def merge(self, earlier: Digest, later: Digest) -> Digest:
        encoding = joined(earlier.encoding, later.encoding, [self.undecided(earlier), self.undecided(later)])
        earlier, later = self.widened_to(earlier, encoding), self.widened_to(later, encoding)
        factor, rows = self.kept_share**later.n_rows, earlier.fingerprint.merge(later.fingerprint)
        return Digest(
            encoding,
            merge_all(earlier.statistics, later.statistics, factor),
            rows if factor == 1 else rows.replace(weighted=True, weighed=None),
            float(merge_all(earlier.incomplete, later.incomplete, factor)),
            merge_all(earlier.expected, later.expected, factor),
            earlier.pending + later.pending,
        )

    @property
    def kept_share(self) -> float:
        """What each new row leaves of the weight of the earlier ones."""
        return 1.0 if self.forgetting == 0 else 1 - check_number("forgetting", self.forgetting, 0, 1)

    def aged(self, encoding: Encoding, rows: Rows) -> Data:
        """Encoded rows under ``forgetting``, less those that it has erased."""
        if (share := self.kept_share) == 1:
            return self.encode(encoding, rows)
        weight = fade(rows.weight, share ** np.arange(len(rows.weight))[::-1])
        data = self.encode(encoding, rows._replace(weight=weight))
        return data if weight.all() else take(data, weight > 0)

    def widened_to(self, digest: Digest, encoding: Encoding) -> Digest:
        if encoding is digest.encoding:
            return digest
        statistics, expected = (
            None if own is None else self.widened(own, digest.encoding, encoding)
            for own in (digest.statistics, digest.expected)
        )
        return digest.replace(encoding=encoding, statistics=statistics, expected=expected)

    # What a subclass provides.

    def columns(self, rows: Rows, past: Digest | None, is_whole: bool) -> Encoding:
        """What these rows show. One block of many may have any number of classes and levels."""
        raise NotImplementedError

    def collect(self, encoding: Encoding, data: Data) -> object:
        """The statistics of a digest: a pytree for ``merge_all``."""
        raise NotImplementedError

    def incomplete(self, encoding: Encoding, data: Data) -> np.ndarray:
        """Which rows need EM."""
        raise NotImplementedError

    def widened(self, statistics: Any, old: Encoding, new: Encoding) -> object:
        """The statistics, or the expected ones, under an encoding with more classes or levels."""
        raise NotImplementedError

    def undecided(self, digest: Digest) -> np.ndarray:
        """The columns whose type no value has shown yet."""
        return np.zeros(len(digest.encoding.schema.names), bool)

    def settled(self, digest: Digest) -> None:
        """Refuse what every row of a partitioned source has failed to show."""

    def announced(self, digest: Digest) -> Encoding:
        """For a stream: with the classes and levels that the user has named, though no row may have had them yet."""
        return digest.encoding

    def _block_digest(self, rows: Rows, past: Digest | None) -> Digest:
        encoding = self.columns(rows, past, is_whole=False)
        if past is not None:  # the form decides whether columns are matched by name
            encoding = encoding.replace(schema=encoding.schema.replace(form=past.encoding.schema.form))
        return self._digest(encoding, self.aged(encoding, rows), rows)

    def _digest(self, encoding: Encoding, data: Data, rows: Rows) -> Digest:
        fingerprint, weight = Fingerprint.of(encoding, data), data.weight[self.incomplete(encoding, data)]
        fingerprint = fingerprint.replace(n_rows=len(rows.weight))
        return Digest(encoding, self.collect(encoding, data), fingerprint, weight.sum(), None, len(weight))
