"""A multilevel regression's arrays and sites.

With p features, and for a group term q columns, the sites are:

    coef                             (p,), which may be empty
    intercept                        (), unless the formula has none or the family is ordinal
    cutpoints                        (levels of y - 1,), of the ordinal family
    sigma, shape, ...                (), for each auxiliary parameter that has no formula and is not known by row
    sigma_coef, sigma_intercept, ... of an auxiliary parameter's formula, on its log or logit scale
    term.sd_site                     (q,)
    term.cholesky_site               (q, q), the correlation matrix's factor, if ``term.has_correlation``
    term.effects_site                (n_levels, q)

The categorical family puts an axis before each, with an entry for every class but the first. Its classes' group effects
are independent.
"""

import dataclasses

import numpy as np

from pgm.core.records import Array, Record, Sites, namespace

from ..model import Model
from ..regression.glm import Predictors
from ..regression.responses import Response
from ..regression.responses.links import unlinked


class GroupTerm(Record):
    """``(columns | group)``: each row's level, and the values that multiply that level's effects."""

    name: str  # no other term has it
    index: Array  # (rows,); in prediction, a new level has a number from ``n_levels`` up
    values: Array  # (rows, q)
    n_levels: int
    correlated: bool = True
    centered: bool = False  # whether the values are the user's columns less their centre

    @property
    def width(self) -> int:
        return self.values.shape[-1]

    def lies_within(self, labels: Array) -> bool:
        """Whether all the rows of each level have one label."""
        owners = np.zeros(self.n_levels, int)
        owners[self.index] = labels
        return np.array_equal(owners[self.index], labels)

    @property
    def has_correlation(self) -> bool:
        return self.correlated and self.width > 1

    @property
    def sd_site(self) -> str:
        return f"{'centered_' * self.centered}sd_{self.name}"

    @property
    def cholesky_site(self) -> str:
        return f"{'centered_' * self.centered}cholesky_{self.name}"

    @property
    def effects_site(self) -> str:
        return f"{'centered_' * self.centered}effects_{self.name}"

    def root(self, sites: Sites) -> Array:
        """The Cholesky factor of the covariance of one level's effects, shape (..., q, q)."""
        return sites[self.sd_site][..., None] * (
            sites[self.cholesky_site] if self.has_correlation else np.eye(self.width)
        )

    def contribution(self, effects: Array) -> Array:
        """To each row's predictor, from effects of shape (..., levels, q)."""
        return (namespace(effects, self.index).take(effects, self.index, -2) * self.values).sum(-1)


class MultilevelRows(Record):
    """The program's ``X``. Every array has the rows on its first axis, so ``take`` and ``pad_data`` apply."""

    features: Array  # (rows, p), in the user's units, without a column for the intercept
    offset: Array | None = None
    groups: tuple[GroupTerm, ...] = ()
    auxiliary: dict[str, Predictors] = dataclasses.field(default_factory=dict)  # of each parameter with a formula
    known: Sites = dataclasses.field(default_factory=dict)  # by row: binomial "trials", or a known "sigma"


class Multilevel(Model):
    """What the fast paths know of the model, whose program is ``pgm.Regression``'s.

    ``priors`` has every site but the group effects, and no prior depends on a pinned entry. The methods take the
    values of all sites, with or without leading axes of draws.
    """

    family: Response

    @property
    def outputs(self) -> tuple[int, ...]:
        """The axis that the categorical family adds to each site, or no axis."""
        return tuple(self.priors["coef"].shape()[:-1])

    def population(self, X: MultilevelRows, sites: Sites) -> Array:
        """The predictor without group effects, shape (..., outputs, rows)."""
        predictor = _linear(X.features, X.offset, sites["coef"], sites.get("intercept"))
        return predictor if self.outputs else predictor[..., None, :]

    def predictor(self, X: MultilevelRows, sites: Sites) -> Array:
        """Shape (..., outputs, rows)."""
        effects = (term.contribution(sites[term.effects_site]) for term in X.groups)
        return sum((own if self.outputs else own[..., None, :] for own in effects), self.population(X, sites))

    def auxiliary(self, X: MultilevelRows, sites: Sites) -> Sites:
        """What the family takes beside the predictor. Each value broadcasts against (..., rows)."""
        values = dict(X.known)
        for name, link in self.family.auxiliary.items():
            if name in X.auxiliary:
                own = _linear(*X.auxiliary[name], sites[f"{name}_coef"], sites.get(f"{name}_intercept"))
                values[name] = unlinked(link, own)
            elif name not in values:
                values[name] = sites[name][..., None]
        return values | ({"cutpoints": sites["cutpoints"][..., None, :]} if "cutpoints" in sites else {})

    def log_density(self, X: MultilevelRows, y: Array, sites: Sites) -> Array:
        """Of each row given the group effects, with all constants and without weights. Shape (..., rows)."""
        return self.family.log_density(self.predictor(X, sites), y, self.auxiliary(X, sites))


def _linear(features: Array, offset: Array | None, coef: Array, intercept: Array | None) -> Array:
    predictor = coef @ features.T
    if intercept is not None:
        predictor = predictor + intercept[..., None]
    return predictor if offset is None else predictor + offset
