"""Some columns of a table, and the family that models them."""

from typing import Any, TypeVar

import jax
import numpy as np

from pgm.core.records import Array, Record, Sites
from pgm.core.tables import Matrix

from ..families.base import Family

T = TypeVar("T")


class Part(Record):
    """Its statistics cover all its columns.

    Attributes
    ----------
    columns : ndarray of int
        Their positions in the table.
    sites : tuple of str
        The site of each of the family's parameters.
    ignored : tuple of int
        Which of the columns, counted within the part, stay out of the likelihood.
    compact : bool
        Whether the sites leave those out. Otherwise their entries are pinned.
    predictors : ndarray of int, shape (columns, terms), optional
        The positions in the table of each column's predictors.
    terms : tuple of str
        Their names.
    """

    family: Family[Any]
    columns: np.ndarray
    sites: tuple[str, ...]
    ignored: tuple[int, ...] = ()
    compact: bool = False
    predictors: np.ndarray | None = None
    terms: tuple[str, ...] = ()

    @property
    def used(self) -> np.ndarray | slice:
        return np.delete(np.arange(len(self.columns)), self.ignored) if self.ignored else slice(None)

    @property
    def is_used(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.columns)), self.ignored)

    @property
    def modelled(self) -> np.ndarray:
        """The positions in the table of the columns in use."""
        return self.columns[self.used]

    @property
    def site_columns(self) -> np.ndarray:
        """The positions in the table of the columns that the sites cover."""
        return self.modelled if self.compact else self.columns

    @property
    def is_idle(self) -> bool:
        return len(self.ignored) == len(self.columns)

    @property
    def has_pins(self) -> bool:
        return bool(self.ignored) and not self.compact

    def own(self, by_site: dict[str, T]) -> dict[str, T]:
        """This part's entries of a dict keyed by site, keyed by parameter."""
        return {name: by_site[site] for name, site in self._pairs if site in by_site}

    def by_site(self, own: dict[str, T]) -> dict[str, T]:
        return {site: own[name] for name, site in self._pairs if name in own}

    def in_use(self, by_site: Sites) -> Sites:
        """Its parameters, for the columns in use."""
        return {name: value[..., self.used] if self.has_pins else value for name, value in self.own(by_site).items()}

    @property
    def observed_site(self) -> str:
        """What a program calls the part's cells."""
        is_one_column = self.family.name == "categorical"
        return f"x[{self.sites[0].removeprefix('probs_')}]" if is_one_column else f"x_{self.family.name}"

    def read(self, X: Matrix) -> Matrix:
        return X if len(self.modelled) == X.shape[1] else X[:, self.modelled]

    def wide(self, X: Matrix) -> Matrix:
        """The columns in use and then their predictors, as the family takes its rows."""
        return self.read(X) if self.predictors is None else X[:, np.append(self.modelled, self.predictors[self.used])]

    def collect(self, X: Matrix, groups: np.ndarray, weight: np.ndarray, n_groups: int) -> Any:
        every = self.replace(ignored=())
        return self.family.collect(lambda rows: every.read(X[rows]), groups, weight, n_groups)

    def of_sites(self, statistics: T) -> T:
        """Statistics of all its columns, for those that the sites cover."""
        return self._of_used(statistics) if self.compact else statistics

    def log_likelihood(self, statistics: object, by_site: Sites) -> Array:
        """Of the rows behind statistics for the sites' columns, less their ``log_base``."""
        statistics = statistics if self.compact else self._of_used(statistics)
        return self.family.log_likelihood(statistics, self.in_use(by_site)).sum()

    def _of_used(self, statistics: T) -> T:
        def narrowed(array: Array) -> Array:
            for axis in range(1, array.ndim):  # a family may have several features a column, or one count for all
                if array.shape[axis] > 1:
                    array = array[(slice(None),) * axis + (np.resize(self.is_used, array.shape[axis]),)]
            return array

        return jax.tree.map(narrowed, statistics) if self.ignored else statistics

    @property
    def _pairs(self) -> list[tuple[str, str]]:
        return list(zip(self.family.parameters, self.sites, strict=True))
