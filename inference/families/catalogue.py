"""The families that users can ask for by name."""

from typing import Any

from .base import Family
from .categorical import Bernoulli, Categorical
from .gamma import Gamma
from .gaussian import Gaussian, Lognormal
from .multinomial import Multinomial
from .negative_binomial import NegativeBinomial
from .poisson import Poisson

_KINDS: list[type[Family[Any]]] = [
    Gaussian,
    Bernoulli,
    Categorical,
    Poisson,
    NegativeBinomial,
    Gamma,
    Lognormal,
    Multinomial,
]
FAMILIES = {kind.name: kind for kind in _KINDS}
