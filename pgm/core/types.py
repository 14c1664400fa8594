"""Names for what users pass to public methods."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import pandas as pd
from numpy.typing import ArrayLike
from numpyro.distributions import Distribution
from scipy import sparse

from .beliefs import Belief
from .settings import Method

# Polars and Dask collections are taken too, but are optional, and so not named.
TableLike: TypeAlias = pd.DataFrame | ArrayLike | sparse.sparray | sparse.spmatrix
VectorLike: TypeAlias = pd.Series | ArrayLike | Sequence[Hashable]

MethodLike: TypeAlias = str | Method
BeliefsLike: TypeAlias = Sequence[Belief] | Belief | None
PriorsLike: TypeAlias = Mapping[str, Distribution] | None
FixedLike: TypeAlias = Mapping[str, ArrayLike] | None
