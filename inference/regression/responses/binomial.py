"""Successes among known numbers of trials: y ~ Binomial(trials, F(predictor))."""

import numpy as np
import numpyro.distributions as dist
from scipy import sparse

from pgm.core.records import Array, Sites

from ...either import special
from .bernoulli import OfProbability
from .links import LINKS, softplus


class Binomial(OfProbability):
    """Each row's "trials" come among the auxiliary values."""

    notation = "successes ~ Binomial(trials, p), where {link}(p) = eta"
    domain = "successes"

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        return dist.BinomialLogits(self.log_odds(predictor), auxiliary["trials"], validate_args=False)

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        link, predictor, trials = LINKS[self.link], predictor[..., 0, :], auxiliary["trials"]
        if self.link == "logit":
            return y * predictor - trials * softplus(predictor)
        return y * link.log_cdf(predictor) + (trials - y) * link.log_survival(predictor)

    def log_constant(self, y: Array, auxiliary: Sites) -> Array | float:
        trials = auxiliary["trials"]
        log_gamma = special(y, trials).gammaln
        return log_gamma(trials + 1.0) - log_gamma(y + 1.0) - log_gamma(trials - y + 1.0)

    def mean(self, predictor: Array, auxiliary: Sites) -> Array:
        return auxiliary["trials"] * super().mean(predictor, auxiliary)

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(np.asarray(auxiliary["trials"], int), super().mean(predictor, auxiliary))

    def runaway(self, columns: str) -> str:
        cause = f"Successes and failures are separated by {columns}" if columns else "All trials have one outcome"
        return f"{cause}: the fit improves without end as coefficients grow"

    def margins(self, design: sparse.csr_array, y: np.ndarray, known: Sites) -> sparse.csr_array | None:
        return sparse.vstack([design[y > 0], -design[y < known["trials"]]])
