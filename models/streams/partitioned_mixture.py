"""A mixture on a Dask collection. EM tries its starts on a sample, and finishes the best over all rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pgm.core.errors import collecting_warnings
from pgm.core.records import Sites
from pgm.core.settings import PointMethod, settings_for
from pgm.inference import Data, LatentModel, MixtureRows, Tally, add_tallies

from ..problem import Problem
from .partitioned import Passes, TakesPartitions

_SEARCH = {"max_iter": 300, "tol": 1e-2, "progress": False}


class PartitionedRows(MixtureRows):
    """Its own rows are only a sample. The E step visits all."""

    def __init__(self, model: LatentModel, sample: Data, over_all_rows: Callable[..., Any]) -> None:
        super().__init__(model, sample.X, None, sample.weight)
        self.over_all_rows = over_all_rows

    def expect(self, model: LatentModel, values: Sites) -> Tally:
        def tally(data: Data) -> Tally:
            return MixtureRows(model, data.X, None, data.weight).expect(model, values)

        return self.over_all_rows(tally, lambda *both: add_tallies(both))


class PartitionedMixture(TakesPartitions):
    def _fit_by_passes(self, passes: Passes, rng: np.random.Generator) -> None:
        settings = settings_for(self.method)
        if not isinstance(settings, PointMethod) or settings.solver != "auto":
            raise self._needs_rows("samplers or solver='generic'", "Use method='map' or 'mle'")
        survey = passes.survey(lambda reader, *rows: reader._learn(*rows), rng)
        problem = self._posed(survey.encoding, survey.stand_in, survey.statistics, settings)
        if what := self._without_update(problem):
            raise self._needs_rows(what, "Use conjugate priors")
        problem = problem._replace(
            data=survey.sample,
            settings=settings.replace(n_init=1),
            init=self._searched(problem._replace(settings=settings.replace(**_SEARCH)), rng),
            over_all_rows=lambda function, merge: passes.encoded(survey.encoding, function, merge),
        )
        self._keep_surveyed(problem, self._result(problem, rng), survey)

    def _searched(self, problem: Problem, rng: np.random.Generator) -> Sites:
        """The user's start if it is whole and the only one, and else the sample's best optimum."""
        model, n_init = problem.model, getattr(problem.settings, "n_init", None)
        if n_init in (None, 1) and not model.priors.keys() - problem.init.keys() - model.fixed.keys():
            return problem.init
        with collecting_warnings():  # the fit to all rows gives them again
            return {site: value[0] for site, value in self._result(problem, rng).flat().items()}

    def _without_update(self, problem: Problem) -> str | None:
        """What EM cannot take, in words."""
        raise NotImplementedError
