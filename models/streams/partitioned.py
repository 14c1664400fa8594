"""Fitting to a Dask collection: what a solver would compute of all rows is computed of each partition, and merged."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import jax
import numpy as np

from pgm.core.arguments import generator
from pgm.core.errors import InputError
from pgm.core.partitions import Chunk, Partitions
from pgm.core.tables import Table
from pgm.core.targets import read_rows
from pgm.inference import Data, Result, take

from ..base import Encoding
from ..legacy import LegacyEstimator
from ..problem import Problem
from ..shared.fingerprint import Fingerprint

T = TypeVar("T")
Reading = Callable[[Any, Table, Any, np.ndarray], T]  # of an estimator, and of rows as ``read_rows`` gives them

_SAMPLE_ROWS, _SAMPLE_CELLS = 16_384, 2_000_000


class Survey(NamedTuple):
    """What a first pass keeps of the rows. ``sample`` holds those whose random ``keys`` are smallest."""

    encoding: Encoding  # of the first partition
    statistics: Any
    fingerprint: Fingerprint
    total: float
    sample: Data
    keys: np.ndarray

    @classmethod
    def of(cls, encoding: Encoding, data: Data, statistics: Any, rng: np.random.Generator) -> "Survey":
        keys = rng.random(len(data.weight))
        return cls(encoding, statistics, Fingerprint.of(encoding, data), data.weight.sum(), data, keys)._cut()

    def merge(self, later: "Survey") -> "Survey":
        return Survey(
            self.encoding,
            self.statistics.merge(later.statistics),
            self.fingerprint.merge(later.fingerprint),
            self.total + later.total,
            *jax.tree.map(lambda *both: np.concatenate(both), (self.sample, self.keys), (later.sample, later.keys)),
        )._cut()

    @property
    def stand_in(self) -> Data:
        """The sample, weighted up to stand for all rows."""
        return self.sample._replace(weight=self.sample.weight * (self.total / self.sample.weight.sum()))

    def _cut(self) -> "Survey":
        size = int(np.clip(_SAMPLE_CELLS // self.sample.X.shape[1], 256, _SAMPLE_ROWS))
        if len(self.keys) <= size:
            return self
        kept = np.sort(np.argpartition(self.keys, size)[:size])
        return self._replace(sample=take(self.sample, kept), keys=self.keys[kept])


class Passes:
    """Passes of one estimator over the partitions. The workers get its arguments, and none of its state."""

    def __init__(self, estimator: "TakesPartitions", partitions: Partitions) -> None:
        self.reader: Any = type(estimator)(**estimator.get_params(deep=False))
        self.partitions = partitions

    def reduce(self, function: Reading[T], merge: Callable[[T, T], T]) -> T:
        return self.partitions.reduce(functools.partial(_read, self.reader, function), merge)

    def first(self, function: Reading[T]) -> T:
        """Of the first partition that has rows."""
        return self.partitions.first(functools.partial(_read, self.reader, function))

    def survey(self, function: Reading[tuple[Encoding, Data, Any]], rng: np.random.Generator) -> Survey:
        """``function`` gives what ``_learn`` does, with statistics that have a method ``merge``."""
        reader, seed = self.reader, int(rng.integers(2**63))

        def survey(chunk: Chunk) -> Survey:
            return Survey.of(*_read(reader, function, chunk), np.random.default_rng([seed, chunk.number]))

        return self.partitions.reduce(survey, Survey.merge)

    def encoded(self, encoding: Encoding, function: Callable[[Data], T], merge: Callable[[T, T], T]) -> T:
        return self.reduce(lambda reader, *rows: function(reader._encode(encoding, *rows)), merge)


class TakesPartitions(LegacyEstimator):
    """A subclass provides ``_fit_by_passes``."""

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any) -> None:
        partitions = Partitions(X, y=y, sample_weight=sample_weight, **self._beside())
        self._fit_by_passes(Passes(self, partitions), generator(self.random_state))

    def _fit_by_passes(self, passes: Passes, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _beside(self) -> dict[str, Any]:
        """Further values that each row has."""
        return {}

    def _for_chunk(self, chunk: Chunk) -> Self:
        """The estimator that reads this partition."""
        return self

    def _keep_surveyed(self, problem: Problem, result: Result, survey: Survey) -> None:
        self._state = self._fit_of(problem, result, survey.fingerprint)

    def _needs_rows(self, what: str, remedy: str) -> InputError:
        return InputError(
            f"On a Dask collection, {type(self).__name__} does not take {what}. {remedy}, or fit X.compute() or a "
            "sample of it."
        )


def _read(reader: TakesPartitions, function: Reading[T], chunk: Chunk) -> T:
    return function(reader._for_chunk(chunk), *read_rows(chunk.X, chunk.beside["y"], chunk.beside["sample_weight"]))
