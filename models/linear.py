"""Linear regression. Its default priors:

coef      ~ Normal(0, 2.5 * sd(y) / sd of each feature), unless a belief says otherwise
intercept ~ Normal(mean(y) - coef . mean of the features, 2.5 * sd(y))
sigma     ~ Exponential(mean = sd(y))
y[i]      ~ Normal(intercept + coef . x[i], sigma)
"""

import numpy as np
import numpyro
import numpyro.distributions as dist

from pgm.core.beliefs import Slope
from pgm.core.records import Array, Sites
from pgm.core.sources import Rows
from pgm.inference import Predictors

from .discriminative.regression import BaseRegression, RegressionModel
from .discriminative.regressor import Regressor, spread_normals


class LinearModel(RegressionModel):
    def program(self, X: Predictors, y: Array | None = None) -> None:
        coef = numpyro.sample("coef", self.priors["coef"])
        intercept = numpyro.sample("intercept", self.priors["intercept"]) if "intercept" in self.priors else 0.0
        sigma = numpyro.sample("sigma", self.priors["sigma"])
        with numpyro.plate("row", len(X.features)):
            numpyro.sample("y", dist.Normal(intercept + X.features @ coef, sigma), obs=y)


class LinearRegression(Regressor[RegressionModel], BaseRegression):
    """Linear regression with normal noise, on numbers and text.

    Under normal or flat priors on the coefficients, and any prior on ``sigma``, "mcmc" gives independent draws.
    ``partial_fit`` and a Dask collection give the result of one fit to all rows, by any method.

    Parameters
    ----------
    fit_intercept, missing, method, random_state
        As for :class:`LogisticRegression`.
    beliefs : sequence of Slope
    priors : dict, optional
        "intercept", "coef" or "sigma" to a NumPyro distribution, in the data's own units.
    fixed : dict, optional
        Site name to known value.

    Examples
    --------
    >>> import pgm
    >>> model = pgm.LinearRegression(method="mle").fit([[0], [0], [1], [1]], [1, 3, 4, 6])
    >>> model.summary()["estimate"].round(6).to_dict()
    {'coef[0]': 3.0, 'intercept': 2.0, 'sigma': 1.0}
    """

    _family, _definition, _accepted_beliefs = "gaussian", LinearModel, (Slope,)

    def _means(self, rows: Rows, exact: bool = False) -> np.ndarray:
        """The mean is linear in the sites, so their mean will do for all the draws."""
        return self._by_row(rows, {site: value[None] for site, value in self.params_.items()}, None, np.ravel)

    def _interval_draws(self, draws: Sites, rng: np.random.Generator | None) -> tuple[Sites, None]:
        if rng is None:
            return draws, None
        errors = spread_normals(len(draws["sigma"]), rng)
        return draws | {"intercept": draws.get("intercept", 0) + draws["sigma"] * errors}, None
