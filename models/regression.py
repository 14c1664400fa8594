"""Regression from a formula, with group effects.

coef, intercept   ~ normal, scaled to the data
sd[term]          ~ Exponential                for each group term, (columns | group)
corr[term]        ~ LKJ(2)
effects[term][j]  ~ Normal(0, diag(sd) corr diag(sd))          for each of its levels
predictor[i]      = offset[i] + intercept + coef . x[i] + sum over terms of effects[term][level of i] . z[i]
y[i]              ~ family(predictor[i], auxiliary parameters)
"""

import numpyro
import numpyro.distributions as dist

from pgm.core.records import Array
from pgm.inference import Multilevel, MultilevelRows


class MultilevelModel(Multilevel):
    def program(self, X: MultilevelRows, y: Array | None = None) -> None:
        sites = {site: numpyro.sample(site, prior) for site, prior in self.priors.items()}
        for term in X.groups:
            one_level = dist.MultivariateNormal(scale_tril=term.root(sites)[..., None, :, :], validate_args=False)
            sites[term.effects_site] = numpyro.sample(
                term.effects_site, one_level.expand((*self.outputs, term.n_levels))
            )
        predictor = self.family.location(self.predictor(X, sites))
        with numpyro.plate("row", len(X.features)):
            numpyro.sample("y", self.family.distribution(predictor, self.auxiliary(X, sites)), obs=y)
