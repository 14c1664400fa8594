"""From a table to the cells of an autoencoder and back. It is read in blocks, and never copied whole."""

import copy
import functools
from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd

from pgm.core.errors import InputError, collecting_warnings, listing, too_large
from pgm.core.records import Record
from pgm.core.schema import Schema
from pgm.core.tables import Matrix, Table, dense
from pgm.inference import Data, Layout, Moments, Pool, block_rows, collect_moments

from ..shared.estimator import Encoding
from ..shared.fingerprint import Fingerprint

OWNER = "DeepGenerativeClassifier"
_RANGE = 4  # units that a column spans at most
_FLIPS = 512  # that a row of shares stands for at least


def blocks(table: Table) -> Iterator[slice]:
    size = block_rows(len(table.names))
    return (slice(start, start + size) for start in range(0, len(table), size))


def encoded(schema: Schema, table: Table, rows: slice | np.ndarray) -> np.ndarray:
    (part := copy.copy(table)).keep_rows(rows)
    return dense(schema.encode(part, owner=OWNER))


class Scaling(Record):
    """Cell i is column ``order[i]``, less its ``center``, over its ``unit``. Other columns are ``constants``."""

    order: np.ndarray
    center: np.ndarray
    unit: np.ndarray
    constants: np.ndarray

    @np.errstate(over="ignore")  # the loss or the answer then says so
    def cells(self, X: np.ndarray) -> np.ndarray:
        return (np.take(X, self.order, 1) - self.center) / self.unit

    def columns(self, cells: np.ndarray) -> np.ndarray:
        X = np.tile(self.constants, (len(cells), 1))
        X[:, self.order] = cells * self.unit + self.center
        return X


def robust_unit(moments: Moments, span: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, but not so small that a pixel which is seldom on counts as far out."""
    return np.maximum(np.sqrt(moments.positive_variance[0]), span / _RANGE)


def learn_cells(table: Table, weight: np.ndarray, family: str | None) -> tuple[Schema, Scaling, Layout]:
    """The layout's scales are left to the caller."""
    schema = Schema.learn(table)
    low = high = np.full(len(table.names), np.nan)
    moments, is_whole = None, True
    for rows in blocks(table):
        X = encoded(schema, table, rows)
        own = collect_moments(X.__getitem__, np.zeros(len(X), np.int32), weight[rows], 1)
        with np.errstate(over="ignore", invalid="ignore"):
            moments = own if moments is None else moments.merge(own)
        low, high = np.fmin(low, np.fmin.reduce(X)), np.fmax(high, np.fmax.reduce(X))
        is_whole = is_whole and not (np.floor(X) < X).any()
    assert moments is not None
    is_number, is_level = schema.domains == "real", schema.domains == "category"
    if family == "bernoulli" or (family is None and not (is_number & ((low < 0) | (high > 1))).any()):
        schema, is_number = schema.replace(domains=np.where(is_number, "fraction", schema.domains)), is_number & False
    if not np.isfinite(moments.squares[0]).all():
        raise too_large(f"column {listing(np.array(schema.names, object)[~np.isfinite(moments.squares[0])])}")
    if not (high > low).any():
        template = "No column of {@X} varies over its {rows} sample(s), so there is nothing to learn from."
        raise InputError(template, cause="constant column", argument="X", rows=len(table))
    is_idle = np.isnan(low) | (is_number & (low == high))
    numbers, shares, levels = (np.flatnonzero(own & ~is_idle) for own in (is_number, ~is_number & ~is_level, is_level))
    order = np.concatenate([numbers, shares, levels])
    unit = robust_unit(moments, high - low)
    scaling = Scaling(order, np.where(is_number, moments.mean[0], 0)[order], np.where(is_number, unit, 1)[order], low)
    trials = 1 if is_whole or len(numbers) or not len(shares) else -(-_FLIPS // len(shares))
    sizes = tuple(len(schema.levels[j]) for j in levels.tolist())
    return schema, scaling, Layout(len(numbers), len(shares), sizes, trials, np.ones(2))


def decoded(schema: Schema, X: np.ndarray) -> pd.DataFrame | Matrix:
    """In the training data's form. A boolean's mean becomes its more probable value."""
    return schema.decode(np.where(schema.domains == "binary", np.round(X), X))


class Lottery(Record):
    """Draws rows by their weights.

    They stand in an order that follows from their contents, so a fit does not depend on how they were sorted, and a
    weight of 2 is exactly a repeated row.
    """

    rows: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, order: np.ndarray, weight: np.ndarray) -> Self:
        return cls(order, weight[order].cumsum())

    @property
    def total(self) -> float:
        return float(self.totals[-1]) if len(self.rows) else 0.0

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Systematically, so that each row comes as often as its weight says, within 1."""
        levels = (np.arange(n) + rng.random()) * (self.total / n)
        return self.rows[np.searchsorted(self.totals, rng.permutation(levels)).clip(max=len(self.rows) - 1)]


class TrainingTable:
    """Rows that are checked once, and then drawn for the pools."""

    def __init__(self, encoding: Encoding, scaling: Scaling, table: Table, y: np.ndarray, weight: np.ndarray) -> None:
        self.table, self.y, self.weight, self.scaling = table, y, weight, scaling
        keys, prints = np.empty(len(table)), []
        direction = np.sin(np.arange(1, len(scaling.order) + 1) ** 2)
        for rows in blocks(table):
            X = encoded(encoding.schema, table, rows)
            keys[rows] = np.nan_to_num(scaling.cells(X), nan=7**0.5, copy=False) @ direction + np.pi * y[rows]
            prints.append(Fingerprint.of(encoding, Data(X, y[rows], weight[rows])))
        self.fingerprint = functools.reduce(Fingerprint.merge, prints)
        self.counts = np.roll(np.bincount(y + 1, weight, encoding.n_classes + 1), -1)  # the unlabelled come last
        self._order = np.argsort(keys)
        self._schema = encoding.schema.replace(domains=np.full(len(encoding.schema.names), "real"))

    def lottery(self, among: np.ndarray | None = None) -> Lottery:
        return Lottery.of(self._order if among is None else self._order[among[self._order]], self.weight)

    def pool(self, rows: np.ndarray) -> Pool:
        distinct, places = np.unique(rows, return_inverse=True)
        cells = np.empty((len(distinct), len(self.scaling.order)), np.float32)
        with collecting_warnings(), np.errstate(over="ignore"):  # each was given when the rows were checked
            for start in range(0, len(distinct), size := block_rows(cells.shape[1])):
                some = slice(start, start + size)
                cells[some] = self.scaling.cells(encoded(self._schema, self.table, distinct[some]))
        return Pool(cells[places], self.y[rows])
