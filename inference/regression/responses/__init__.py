"""The families of a regression's response. A new one is a file here and a line in the table."""

from .base import Response
from .bernoulli import BernoulliLogit
from .beta import Beta
from .binomial import Binomial
from .gamma import GammaLog
from .gaussian import GaussianIdentity
from .lognormal import LogNormal
from .negative_binomial import NegativeBinomial
from .ordinal import Ordinal
from .poisson import PoissonLog
from .softmax import Softmax
from .student_t import StudentT
from .zero_inflated_negative_binomial import ZeroInflatedNegativeBinomial
from .zero_inflated_poisson import ZeroInflatedPoisson

RESPONSES: dict[str, Response] = {
    "gaussian": GaussianIdentity(),
    "student_t": StudentT(),
    "lognormal": LogNormal(),
    "gamma": GammaLog(),
    "beta": Beta(),
    "bernoulli": BernoulliLogit(),
    "binomial": Binomial(),
    "poisson": PoissonLog(),
    "negative_binomial": NegativeBinomial(),
    "zero_inflated_poisson": ZeroInflatedPoisson(),
    "zero_inflated_negative_binomial": ZeroInflatedNegativeBinomial(),
    "ordinal": Ordinal(),
    "categorical": Softmax(),
}
