"""Overdispersed counts with extra zeros: y is 0 with probability zero_prob, and else negative binomial."""

from collections.abc import Mapping
from typing import ClassVar

from .base import Response
from .negative_binomial import NegativeBinomial
from .zero_inflated_poisson import ZeroInflatedPoisson


class ZeroInflatedNegativeBinomial(ZeroInflatedPoisson):
    notation = "{y} is 0 with probability zero_prob, else ~ NegativeBinomial(exp(eta), shape)"
    limits: ClassVar[Mapping[str, str]] = {**NegativeBinomial.limits, **ZeroInflatedPoisson.limits}
    counts: ClassVar[Response] = NegativeBinomial()
    auxiliary: ClassVar[Mapping[str, str]] = {"shape": "log", "zero_prob": "logit"}
