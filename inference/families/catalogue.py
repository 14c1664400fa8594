"""The families that users can ask for by name."""

from typing import Any

from pgm.core.records import Array

from .base import Family
from .beta import Beta
from .categorical import Bernoulli, Categorical
from .gamma import Gamma
from .gaussian import Gaussian, Lognormal
from .linear_gaussian import LinearGaussian
from .linked import Linked
from .multinomial import Multinomial
from .negative_binomial import NegativeBinomial
from .poisson import Poisson
from .regressed import Regressed
from .student_t import StudentT
from .von_mises import VonMises

_KINDS: list[type[Family[Any]]] = [
    Gaussian,
    Bernoulli,
    Categorical,
    Poisson,
    NegativeBinomial,
    Gamma,
    Lognormal,
    Multinomial,
    StudentT,
    Beta,
    VonMises,
]
FAMILIES: dict[str, type[Family]] = {kind.name: kind for kind in _KINDS}


def regressed(base: Family[Any], size: int, center: Array, common: tuple[str, ...]) -> Regressed:
    """The family with predictors that have this ``center``, and with ``common`` parameters."""
    return (LinearGaussian if isinstance(base, Gaussian) else Linked)(base, size, center, common)
