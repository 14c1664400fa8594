"""What the result tables need to know of linear, logistic and Poisson regression."""

from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

from pgm.core.errors import InputError, plain
from pgm.core.records import Sites
from pgm.core.sources import Rows
from pgm.core.types import TableLike, VectorLike

from ..effects import Coefficients, Estimates, MeanResponse, Predictor, ResultTables, frame_of
from ..shared.design import NUMBER, unique_names
from ..shared.fitted import Fit
from ..shared.program import ProgramEstimator
from .features import Scales, design_of
from .information import expansion_of, point_estimates
from .ratios import is_left_out

_OLD_FILE = "This model comes from a file that was saved without its {what}. Fit it again."


class FeatureTables(ResultTables, ProgramEstimator):
    @property
    def log_likelihood_(self) -> float:
        """Of the training rows at a point estimate, with all constants.

        After ``partial_fit`` of a logistic or Poisson regression, that of the earlier batches is approximate.
        """
        if self._fitted.is_posterior:
            raise AttributeError("log_likelihood_ is that of a point estimate. For a posterior, use pgm.compare.")
        if (expansion := expansion_of(self._fitted)) is None or np.isnan(expansion.value):
            raise AttributeError(_OLD_FILE.format(what="log likelihood"))
        return -float(expansion.value)

    def _estimates(self) -> Estimates:
        if self._fitted.is_posterior:
            return Estimates(self._fitted.result.flat())
        if (expansion := expansion_of(self._fitted)) is None:
            raise InputError(_OLD_FILE, cause="old file", what="standard errors")
        return point_estimates(self._fitted, expansion)

    def _coefficients(self, draws: Sites) -> Coefficients:
        fit, design = self._fitted, design_of(self._fitted.encoding)
        kept = ~(is_left_out(fit) & design.references)
        names, left_out = [name for name, keep in zip(design.names, kept, strict=True) if keep], is_left_out(fit)[kept]
        values = np.asarray(draws["coef"])[..., kept]
        if "intercept" in draws:
            names, left_out = list(unique_names(["intercept", *names])), np.append(False, left_out)
            values = np.concatenate([np.asarray(draws["intercept"])[..., None], values], -1)
        if values.ndim == 2:
            return Coefficients(names, values[:, None], left_out)
        return Coefficients(names, values[:, 1:] - values[:, :1], left_out, _classes(fit)[1:])

    def _mean_response(self, groups: str) -> MeanResponse:
        fit, classes = self._fitted, _classes(self._fitted)

        def at(rows: pd.DataFrame, _: pd.DataFrame) -> Callable[[Sites], np.ndarray]:
            X = self._encode(self._rows(rows)).X
            return lambda draws: np.swapaxes(fit.model.responder(draws, None)(X, 0), 0, 1)

        others = tuple(name for name in [fit.statistics.exposure_column] if name is not None)
        if not classes:
            return MeanResponse(
                at, _predictors(fit), others, "expected y", "log" if fit.model.family.link == "log" else "identity"
            )
        if len(classes) == 2:
            return MeanResponse(at, _predictors(fit), others, f"probability of {classes[1]}", "logit")
        return MeanResponse(at, _predictors(fit), others, "probability", "logit", classes)

    def _named_rows(self, data: TableLike, sample_weight: VectorLike | None) -> tuple[pd.DataFrame, np.ndarray]:
        (table, _, weight, _), schema = Rows.of(self._framed(data), None, sample_weight), self._fitted.encoding.schema
        if table.form == schema.form == "frame" or set(schema.names) <= set(table.names):
            return frame_of(table), weight
        schema.match(table, type(self).__name__)
        return frame_of(table).set_axis(list(schema.names), axis=1), weight


def _classes(fit: Fit) -> list[Hashable]:
    return [] if fit.encoding.classes is None else list(map(plain, fit.encoding.classes))


def _predictors(fit: Fit) -> dict[Hashable, Predictor]:
    """A factor's levels are those that had rows."""
    schema, design, found = fit.encoding.schema, design_of(fit.encoding), {}
    spread, shares = Scales.of(fit.encoding, fit.statistics.features).spread, fit.statistics.features.mean[0]
    for j, name in enumerate(schema.names):
        own = design.sources == j
        if j in schema.levels:
            codes = [0] * (not design.references[own].any()) + list(
                design.codes[own & (design.codes > 0) & (shares > 0)]
            )
            found[name] = Predictor(tuple(schema.levels[j][code] for code in codes))
        elif schema.dtypes.get(j) == "bool":
            found[name] = Predictor((False, True), kind="bool")
        else:
            found[name] = Predictor(None, spread[own & (design.codes == NUMBER)].item(), schema.dtypes.get(j))
    return found
