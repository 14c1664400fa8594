"""The regressions on a Dask collection. Two passes learn the features, and each Newton step is one more."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from pgm.core.arguments import check_choice
from pgm.core.schema import Schema
from pgm.core.settings import PointMethod, settings_for
from pgm.core.tables import Table
from pgm.core.targets import check_classes, learn_classes, require_target
from pgm.inference import Data

from ..base import Encoding
from ..discriminative.features import feature_moments, finite_moments
from ..discriminative.regression import BaseRegression
from ..discriminative.standard_form import RegressionStatistics
from ..problem import Problem
from ..shared.design import Design, densified
from .joining import joined
from .partitioned import Passes, Survey, TakesPartitions


class _Columns(NamedTuple):
    """The columns and classes of some rows. A column without values has not shown its type."""

    encoding: Encoding
    has_gaps: np.ndarray
    has_values: np.ndarray

    def merge(self, later: "_Columns") -> "_Columns":
        encoding = joined(self.encoding, later.encoding, [~self.has_values, ~later.has_values])
        return _Columns(encoding, self.has_gaps | later.has_gaps, self.has_values | later.has_values)


class PartitionedRegression(BaseRegression, TakesPartitions):
    def _fit_by_passes(self, passes: Passes, rng: np.random.Generator) -> None:
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        check_choice("missing", self.missing, ("error", "indicator"))
        self._check_method_for_passes()
        encoding, survey = self._survey(passes, rng)
        problem = self._screened(self._problem_by_passes(passes, encoding, survey))
        self._keep_surveyed(problem, self._result(problem, rng), survey)

    def _check_method_for_passes(self) -> None:
        settings = settings_for(self.method)
        if not isinstance(settings, PointMethod) or settings.solver != "auto" or self.fixed:
            raise self._needs_rows("samplers, fixed sites or solver='generic'", "Use method='map' or 'mle'")

    def _problem_by_passes(self, passes: Passes, encoding: Encoding, survey: Survey) -> Problem:
        """The sample gives Newton's method its start, and nothing else."""
        problem = self._posed(encoding, survey.stand_in, survey.statistics, settings_for(self.method))
        if self._normal_regression(problem) is None:
            raise self._needs_rows("priors that are neither normal nor flat", "Use normal priors")
        prepare = passes.reader._likelihood_data

        def over_all_rows(function: Callable[[Data], Any], merge: Callable[[Any, Any], Any]) -> Any:
            return passes.encoded(encoding, lambda data: function(prepare(data)), merge)

        return problem._replace(over_all_rows=over_all_rows)

    def _survey(self, passes: Passes, rng: np.random.Generator) -> tuple[Encoding, Survey]:
        encoding, has_gaps, _ = passes.reduce(PartitionedRegression._columns_of, _Columns.merge)
        if encoding.classes is not None:
            check_classes(encoding.classes)
        design = Design.blank(encoding.schema, has_gaps, self._every_level)
        encoding, filled = encoding.replace(design=design), self.missing == "indicator" or bool(encoding.schema.levels)
        # Gaps are filled with means that this pass has yet to find, so it leaves them open.
        unfilled = (
            encoding.replace(design=design.replace(fill=np.full(len(design.names), np.nan))) if filled else encoding
        )
        survey = passes.survey(functools.partial(PartitionedRegression._moments_of, encoding=unfilled), rng)
        moments = finite_moments(encoding, survey.statistics.features)
        if filled:
            design = design.replace(fill=moments.mean[0])
            design.filled(survey.sample.X[:, : len(design.names)])
        statistics = survey.statistics.replace(
            features=moments.replace(count=np.full_like(moments.count, survey.total))
        )
        return encoding.replace(design=design), survey._replace(statistics=statistics)

    def _columns_of(self, table: Table, y: Any, weight: np.ndarray) -> _Columns:
        require_target(y, type(self).__name__)
        encoding = Encoding(Schema.learn(table), learn_classes(y, least=0) if is_classifier(self) else None)
        gaps = np.isnan(densified(self._columns(encoding, table)))
        return _Columns(encoding, gaps.any(0), ~gaps.all(0))

    def _moments_of(self, table: Table, y: Any, weight: np.ndarray, encoding: Encoding) -> tuple[Encoding, Data, Any]:
        data = self._encode(encoding, table, y, weight)
        features = feature_moments(encoding, self._likelihood_data(data))
        return encoding, data, RegressionStatistics(features, self._response_moments(data))
