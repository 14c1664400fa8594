"""Any other family with predictors or common parameters. The M step is Newton's method, and draws come from NUTS."""

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.distributions import Conditional
from pgm.core.errors import InputError
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites

from .base import Cells, Clusters
from .numeric import Numeric
from .regressed import LINKS, REACH, Hyperparameters, Regressed, log_shares

_PRIOR_DRAWS = 4000


class Linked(Regressed, Numeric):
    is_circular = property(lambda self: not self.has_predictors and getattr(self.base, "is_circular", False))
    is_smooth = property(lambda self: getattr(self.base, "is_smooth", True))
    keeps_digits = property(lambda self: getattr(self.base, "keeps_digits", False))

    def cell_densities(self, values: Sites, cells: Cells) -> Array:
        values, x = self.by_group(values), cells.x.T[:, None]
        inputs = None if cells.inputs is None else jnp.moveaxis(cells.inputs, -1, 0)[:, None]
        if inputs is None or not self.base.is_table:
            found = self.base.log_prob(self.at(values, inputs), x)
        elif self.domain == "binary":  # from the log odds, since a probability near 1 has lost its digits
            found = jax.nn.log_sigmoid((2 * x - 1) * self.predictor(values, inputs))
        else:
            found = jnp.take_along_axis(log_shares(self.predictor(values, inputs)), x.astype(int), -1)
        return cells.seen(jnp.moveaxis(found, 0, -1))

    def guess(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        narrow = clusters._replace(x=self.split(clusters.x)[0])
        rough = self.base.guess if isinstance(self.base, Numeric) else self.base.start
        if self.has_predictors:  # then only a table reads them, for its shape
            shape = (self.size, priors["intercept"].shape()[1] + 1)
            priors = (
                self.base.priors({"concentration": np.ones(shape)}, np.zeros(0)) if self.domain == "category" else {}
            )
        else:
            priors = {name: own.expand((self.size, *own.batch_shape[1:])) for name, own in priors.items()}
        return self.from_base(rough(narrow, priors, rng))

    def start(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        """A table takes no part in k-means, and keeps its random start."""
        return self.guess(clusters, priors, rng) if self.base.is_table else super().start(clusters, priors, rng)

    def tidied(self, draws: Sites) -> Sites:
        return draws if self.has_predictors else self.base.tidied(draws)

    def _priors(self, hyperparameters: Hyperparameters, believed: np.ndarray) -> Priors:
        own = self.base.priors(self._narrowed(hyperparameters, believed), believed)
        for name, prior in own.items():  # groups may share one of the two
            if isinstance(prior, Conditional):
                own[name] = prior.given(next(iter(own.values())).mean)
        if not self.has_predictors:
            return own
        shape = (
            (len(believed), hyperparameters["concentration"].shape[1] - 1)
            if self.domain == "category"
            else believed.shape
        )
        is_known = np.greater(self.mean, 0) | (self.base.link == "identity")
        loc = 0 if self.base.is_table else LINKS[str(self.base.link)][1](np.where(is_known, self.mean, 1))
        loc, scale = np.full(shape, loc, float), np.full(shape, REACH * self.unit, float)
        if believed.any():
            levels = self._believed_levels(own)
            loc, scale = np.where(believed, levels.mean(0), loc), np.where(believed, levels.std(0), scale)
        return own | self._regression_priors(loc, scale)

    def _believed_levels(self, priors: Priors) -> np.ndarray:
        """Draws of the linear predictor, whose normal prior is to have the mean and spread that beliefs give it."""
        keys = jax.random.split(jax.random.key(0), len(priors))
        draws = {
            name: np.asarray(priors[name].sample(key, (_PRIOR_DRAWS,))) for name, key in zip(priors, keys, strict=True)
        }
        if self.domain == "category" and (draws["probs"] == 0).all(0).any():
            raise InputError("A column with predictors has no structural zeros. State a small proportion instead of 0.")
        if self.base.is_table:
            draws["probs"] = draws["probs"].clip(1e-12, 1 - 1e-12)
        return self.level(dict(draws))
