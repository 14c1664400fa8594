"""The families of a regression's response. A new one is a file here and a line in the table."""

from .base import Response
from .bernoulli import BernoulliLogit
from .gaussian import GaussianIdentity
from .poisson import PoissonLog
from .softmax import Softmax

RESPONSES: dict[str, Response] = {
    "gaussian": GaussianIdentity(),
    "bernoulli": BernoulliLogit(),
    "categorical": Softmax(),
    "poisson": PoissonLog(),
}
