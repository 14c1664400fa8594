"""A formula's rows as one matrix, which the shared code can cut, pad and fingerprint, and as the program's ``X``."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pgm.core.formula import FormulaDesign, Matrices
from pgm.inference import GroupTerm, MultilevelRows, Predictors

from ..shared.design import unique_names


class Linear(NamedTuple):
    """The population terms of the mean, whose ``parameter`` is empty, or those of an auxiliary parameter."""

    parameter: str = ""
    width: int = 0
    has_offset: bool = False

    @property
    def coef_site(self) -> str:
        return f"{self.parameter}_coef" if self.parameter else "coef"

    @property
    def intercept_site(self) -> str:
        return f"{self.parameter}_intercept" if self.parameter else "intercept"

    def named(self, term: str) -> str:
        return f"{self.parameter}:{term}" if self.parameter else term

    def predictors(self, X: MultilevelRows) -> Predictors:
        return X.auxiliary[self.parameter] if self.parameter else Predictors(X.features, X.offset)


class Grouped(NamedTuple):
    name: str
    width: int
    n_levels: int
    correlated: bool


class Layout(NamedTuple):
    """The columns: each linear part's features and offset, each group term's index and values, and what is known."""

    linear: tuple[Linear, ...] = ()
    grouped: tuple[Grouped, ...] = ()
    known: tuple[str, ...] = ()

    @classmethod
    def of(cls, designs: Mapping[str, FormulaDesign], known: tuple[str, ...]) -> "Layout":
        groups = designs[""].groups
        names = unique_names(group.name for group in groups)
        return cls(
            tuple(Linear(parameter, len(own.names), own.has_offset) for parameter, own in designs.items()),
            tuple(
                Grouped(str(name), len(group.terms), len(group.grouping.codes), group.correlated)
                for name, group in zip(names, groups, strict=True)
            ),
            known,
        )

    def packed(self, matrices: Mapping[str, Matrices]) -> np.ndarray:
        """With NaN for what is known by row."""
        n_rows, columns = len(matrices[""].features), []
        for own in matrices.values():
            columns += [own.features.T, np.zeros(n_rows) if own.offset is None else own.offset]
        for index, values in matrices[""].groups:
            columns += [index, values.T]
        return np.vstack([*columns, np.full((len(self.known), n_rows), np.nan)]).T

    def unpacked(self, X: np.ndarray) -> MultilevelRows:
        widths = [own.width + 1 for own in self.linear] + [own.width + 1 for own in self.grouped]
        *blocks, known = np.split(X, np.cumsum(widths), axis=1)
        linear = {
            own.parameter: Predictors(block[:, :-1], block[:, -1] if own.has_offset else None)
            for own, block in zip(self.linear, blocks, strict=False)
        }
        groups = tuple(
            GroupTerm(own.name, block[:, 0].astype(np.int32), block[:, 1:], own.n_levels, own.correlated)
            for own, block in zip(self.grouped, blocks[len(self.linear) :], strict=True)
        )
        return MultilevelRows(*linear.pop(""), groups, linear, dict(zip(self.known, known.T, strict=True)))
