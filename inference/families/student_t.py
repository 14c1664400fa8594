"""Numbers with heavy tails.

df    ~ Gamma(2, 0.1)
scale ~ LogNormal, around the spread within groups
mean  ~ Normal, around the column's mean
x     ~ StudentT(df, mean, scale)
"""

import numpy as np
import numpyro.distributions as dist
import scipy.stats

from pgm.core.priors import Priors
from pgm.core.records import Sites

from .base import Clusters
from .located import Hyperparameters, Located, lognormal_at, width_prior
from .roots import Frozen
from .statistics import Moments

_DF = 2.0, 0.1


class StudentT(Located):
    name = "student_t"
    domain = "real"
    parameters = ("df", "scale", "mean")
    link = "identity"
    continuous = True

    def distribution(self, values: Sites) -> dist.Distribution:
        return dist.StudentT(values["df"], values["mean"], values["scale"], validate_args=False)

    def frozen(self, values: Sites) -> Frozen:
        return scipy.stats.t(values["df"], values["mean"], values["scale"])

    def priors(self, hyperparameters: Hyperparameters, believed: np.ndarray) -> Priors:
        loc, spread = hyperparameters["loc"], hyperparameters["spread"]
        return {
            "df": dist.Gamma(*(np.full(loc.shape, own) for own in _DF), validate_args=False),
            "scale": width_prior(hyperparameters, spread, 1),
            "mean": dist.Normal(loc, spread / np.sqrt(hyperparameters["count"]), validate_args=False),
        }

    def at_normal(self, hyperparameters: Hyperparameters, first: np.ndarray, second: np.ndarray) -> Sites:
        priors, levels = self.priors(hyperparameters, np.zeros(0)), (np.arange(len(first)) + 0.5) / len(first)
        df = scipy.stats.gamma.ppf(levels, _DF[0], scale=1 / _DF[1])
        return {"df": df, "mean": priors["mean"].loc + priors["mean"].scale * first} | lognormal_at(
            priors, "scale", second
        )

    def guess(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        return {"df": np.full(clusters.mean.shape, 5.0), "scale": np.sqrt(clusters.variance), "mean": clusters.mean}

    def at_constant(self, overall: Moments) -> Sites:
        return {"df": np.full(overall.mean.shape, 10.0), "scale": np.ones(overall.mean.shape), "mean": overall.mean}
