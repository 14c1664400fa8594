"""The result tables of ``Regression``."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from pgm.core.arguments import position
from pgm.core.errors import plain
from pgm.core.precision import in_float64
from pgm.core.records import Sites
from pgm.core.tables import Table
from pgm.core.types import TableLike, VectorLike

from ..effects import (
    Coefficients,
    Estimates,
    MeanResponse,
    Predictor,
    ResultTables,
    by_class,
    draws_table,
    estimates_table,
    frame_of,
)
from .estimator import Predictive
from .prediction import warn_if_unsteady
from .terms import correlation_names, sd_names

_SCALES = {"real": "identity", "class": "logit", "proportion": "logit"}  # any other mean is positive


class MultilevelTables(ResultTables, Predictive):
    @in_float64
    def variance_components(self, prob: float = 0.9) -> pd.DataFrame:
        """A row for each standard deviation, correlation and auxiliary parameter.

        Parameters
        ----------
        prob : float
            The mass of the interval.

        Returns
        -------
        DataFrame
            As :meth:`coefficients`, with rows such as ``sd(1|Subject)``, ``corr(1,Days|Subject)``, ``sigma`` and
            ``cutpoints[low|high]``. An estimate at the end of its range has no standard error. An auxiliary parameter
            that has a formula is among the coefficients instead.
        """
        estimates, classes, tables = self._estimates(), self._outputs, []
        for names, values, scale in self._components(estimates.draws):
            tables.append(estimates.table(by_class(classes, names), values.reshape(len(values), -1), prob, scale))
        table = pd.concat(tables) if tables else estimates_table([], np.empty(0), np.empty(0), prob)
        return table.loc[list(classes)] if classes and tables else table

    @in_float64
    def group_effects(self, group: Hashable, prob: float = 0.9) -> pd.DataFrame:
        """Each group's departure from the population terms.

        Parameters
        ----------
        group : str
            A grouping, such as "Subject" or "cask:batch".
        prob : float
            The mass of the interval.

        Returns
        -------
        DataFrame
            As :meth:`coefficients`, with a row for each (level, term). The intercept is the term "1". A point fit gives
            the effects' modes and standard deviations given all other estimates, as lme4's ``ranef`` does.
        """
        fit, designs = self._fitted, self._encoding.formula.groups
        valid = list(dict.fromkeys(design.name for design in designs))
        name, draws = valid[position(str(group), valid, "group")], fit.result.flat()
        own = [(term, design) for term, design in zip(fit.model.terms, designs, strict=True) if design.name == name]
        axes: dict[str, Sequence[Hashable]] = {"class": self._outputs} if self._outputs else {}
        axes |= {"level": own[0][1].levels, "term": [column for _, design in own for column in design.terms]}
        levels = [pd.Index(list(labels), tupleize_cols=False) for labels in axes.values()]
        index = pd.MultiIndex.from_product(levels, names=list(axes))
        effects = np.concatenate([draws[term.replace(centered=False).effects_site] for term, _ in own], -1)
        if fit.is_posterior:
            return draws_table(index, effects.reshape(len(effects), -1), prob)
        variances = []
        for term, _ in own:
            basis = fit.model.bases.get(term.name, np.eye(term.width))
            variances.append(((basis @ fit.statistics.effect_variances[term.effects_site]) * basis).sum(-1))
        return estimates_table(index, effects.ravel(), np.sqrt(np.concatenate(variances, -1).clip(min=0)).ravel(), prob)

    def _components(self, draws: Sites) -> Iterator[tuple[Sequence[str], np.ndarray, str]]:
        """Names, their values, and the scale of their intervals."""
        model = self._fitted.model
        if not self._fitted.is_posterior:  # only the sites that were fitted have been stepped
            with np.errstate(invalid="ignore"):
                draws = model.reported(draws | {term.effects_site: np.empty((0, term.width)) for term in model.terms})
        for term, design in zip(model.terms, self._encoding.formula.groups, strict=True):
            yield sd_names(design), np.asarray(draws[term.replace(centered=False).sd_site]), "log"
            if term.has_correlation:
                yield correlation_names(design), np.asarray(draws[f"corr_{term.name}"]), "atanh"
        for name, link in model.family.auxiliary.items():
            if name in draws:
                yield [name], np.asarray(draws[name]), link
        if "cutpoints" in draws:
            labels = model.axes(self._fitted).coords["cutpoint"]
            yield [f"cutpoints[{label}]" for label in labels], np.asarray(draws["cutpoints"]), "identity"

    @property
    def _outputs(self) -> list[Hashable] | None:
        """The classes that have coefficients of their own."""
        return list(map(plain, self.classes_[1:])) if self._fitted.model.outputs else None

    def _estimates(self) -> Estimates:
        fit = self._fitted
        if fit.is_posterior:
            return Estimates(fit.result.flat())
        return Estimates.of_covariance(fit.result.estimate, list(fit.statistics.sites), fit.statistics.covariance)

    def _coefficients(self, draws: Sites) -> Coefficients:
        model, names, columns, left_out = self._fitted.model, [], [], []
        for linear in model.layout.linear:
            own = self._encoding.designs[linear.parameter].names
            if linear.intercept_site in draws:
                names.append(linear.named("intercept"))
                columns.append(draws[linear.intercept_site][..., None])
                left_out.append(False)
            names += map(linear.named, own)
            columns.append(draws[linear.coef_site])
            left_out += [(linear.coef_site, j) in model.ignored for j in range(len(own))]
        values = np.concatenate(columns, -1)
        return Coefficients(
            names, values if model.outputs else values[:, None], np.array(left_out, bool), self._outputs
        )

    def _mean_response(self, groups: str) -> MeanResponse:
        encoding, predictors = self._encoding, dict[Hashable, Predictor]()

        def at(rows: pd.DataFrame, members: pd.DataFrame) -> Callable[[Sites], np.ndarray]:
            X = self._predictors(Table(rows), groups, one_trial=rows is not members)
            if rows is not members:
                held = self._predictors(Table(members), groups)
                terms = (term.replace(index=own.index) for term, own in zip(X.groups, held.groups, strict=True))
                X = X.replace(groups=tuple(terms), known=held.known)
            warn_if_unsteady(self._fitted.model, X, self._fitted.result.flat())
            return lambda draws: self._means(X, draws)

        compared = {column for design in encoding.designs.values() for column in design.compared}
        logged = {column for design in encoding.designs.values() for column in design.logged}
        for design in encoding.designs.values():
            for name, levels in design.predictors.items():
                spread, kind = design.spreads.get(str(name), 1.0), design.kinds.get(str(name))
                if name not in predictors or (levels and predictors[name].levels is None):
                    predictors[name] = Predictor(
                        levels, spread, kind, str(name) in compared and not levels, str(name) in logged
                    )
        counted = encoding.formula.response_columns if encoding.has_trials else ()
        others = tuple(name for name in (*encoding.schema.names, *counted) if name not in predictors)
        label, scale = encoding.formula.response_name or "y", _SCALES.get(str(self._domain), "log")
        has_modes = groups == "fitted" and not self._fitted.is_posterior
        held = encoding.formula.groups if has_modes else ()
        found = MeanResponse(at, predictors, others, f"expected {'successes' if counted else label}", scale, None, held)
        if encoding.classes is None:
            return found
        if encoding.family == "bernoulli":
            return found._replace(label=f"probability that {label} is {encoding.classes[1]}")
        return found._replace(label=f"probability of {label}", classes=list(map(plain, encoding.classes)))

    def _named_rows(self, data: TableLike, sample_weight: VectorLike | None) -> tuple[pd.DataFrame, np.ndarray]:
        rows = self._rows(data, None, sample_weight)
        return frame_of(rows.table), rows.weight
