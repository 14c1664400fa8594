"""A network's parameters as tables, and its information criteria."""

import itertools
from collections.abc import Hashable

import numpy as np
import pandas as pd

from pgm.core.arguments import check_choice
from pgm.core.errors import InputError
from pgm.core.precision import in_float64
from pgm.core.types import TableLike, VectorLike
from pgm.inference import count_parameters

from ..effects import estimates_of
from ..shared.criteria import criterion, point_fit
from ..shared.fitted import Fit
from .estimator import G, GraphicalModel
from .hybrid_definition import HybridDefinition
from .node_states import conditional_frame, node_at


class NetworkResults(GraphicalModel[G]):
    @property
    def log_likelihood_(self) -> float:
        """Of the training rows at a point estimate, with all constants."""
        return self._fitted.log_likelihood

    @in_float64
    def table(self, node: Hashable) -> pd.DataFrame:
        """A node's probabilities given its parents: the estimate, or the posterior mean.

        Parameters
        ----------
        node : node

        Returns
        -------
        DataFrame of shape (states of the parents, states)
        """
        fit: Fit = self._fitted
        j = node_at(schema := fit.encoding.schema, node)
        if not isinstance(fit.model, HybridDefinition):
            return conditional_frame(schema, fit.model.scopes[j], fit.model.factors(fit)[j])
        if "probs" not in (sites := fit.model.graph.nodes[j].sites):
            template = "Node {column!r} is a regression on its parents, and has no table. Use coefficients."
            raise InputError(template, cause="Gaussian node", column=node)
        return conditional_frame(schema, fit.model.scopes[j], np.mean(fit.result.flat()[sites["probs"]], 0))

    @in_float64
    def coefficients(self, node: Hashable, prob: float = 0.9, *, exponentiate: bool = False) -> pd.DataFrame:
        """The regression of a node that is Gaussian, or has a Gaussian parent.

        Parameters
        ----------
        node : node
        prob : float
            The mass of the interval.
        exponentiate : bool
            Give a discrete node's odds ratios.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``low`` and ``high``, with a row for each term. Outer levels of the index name the
            states of any discrete parents, and then each state of a discrete node, against its first. A point fit's
            errors come from the observed information.
        """
        check_choice("exponentiate", exponentiate, (False, True))
        fit: Fit = self._fitted
        j = node_at(schema := fit.encoding.schema, node)
        if not isinstance(fit.model, HybridDefinition) or (own := fit.model.graph.nodes[j]).kind == "table":
            template = "Node {column!r} has a table of probabilities, and no coefficients. Use table."
            raise InputError(template, cause="no coefficients", column=node)
        alone = fit.model.replace(priors={site: fit.model.priors[site] for site in own.sites.values()})
        information = None if fit.is_posterior else fit.model.node_information(fit, own)
        estimates = estimates_of(fit if information else fit.replace(model=alone), information)
        intercept = estimates.draws[own.sites["intercept"]][..., None]
        values = np.concatenate([intercept, *([estimates.draws[own.sites["coef"]]] if own.inputs else [])], -1)
        labels = {schema.names[i]: schema.levels[i][i == j :] for i in (*own.switches, *[j] * bool(own.size))}
        terms = ["intercept", *(schema.names[i] for i in own.inputs)]
        rows = list(itertools.product(*labels.values(), terms))
        index = pd.MultiIndex.from_tuples(rows, names=[*labels, "term"]) if labels else terms
        values, scale = values.reshape(len(values), -1), "log" if exponentiate else "identity"
        with np.errstate(over="ignore"):
            return estimates.table(index, np.exp(values) if exponentiate else values, prob, scale)

    def aic(self, X: TableLike, *, sample_weight: VectorLike | None = None) -> float:
        """Akaike's information criterion of a point fit. Smaller is better.

        Parameters
        ----------
        X, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        float
        """
        return self._criterion("aic", X, sample_weight)

    def bic(self, X: TableLike, *, sample_weight: VectorLike | None = None) -> float:
        """The Bayesian information criterion of a point fit. Smaller is better: it is -2 times bnlearn's.

        Parameters
        ----------
        X, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        float
        """
        return self._criterion("bic", X, sample_weight)

    @in_float64
    def _criterion(self, name: str, X: TableLike, sample_weight: VectorLike | None) -> float:
        fit: Fit = point_fit(self._fitted, name)
        data = self._read(X, None, sample_weight)
        log_likelihood = fit.model.pointwise(fit, data, fit.result.flat())[0] @ data.weight
        return criterion(name, log_likelihood, count_parameters(fit.model), data.weight.sum())
