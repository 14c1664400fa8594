"""What every ``partial_fit`` that continues from an estimate shares."""

from pgm.core.errors import InputError
from pgm.core.settings import PointMethod, settings_for
from pgm.inference import Data, Result

from ..legacy import LegacyEstimator
from ..problem import Fit, Problem
from ..shared.fingerprint import Fingerprint


class TakesBatches(LegacyEstimator):
    """An estimator whose results have a ``memory``."""

    def _earlier_fit(self) -> Fit | None:
        """The fit that a batch continues, if there is one."""
        if not self.__sklearn_is_fitted__():
            return None
        self._check_memory(self._fitted)
        return self._fitted

    def _check_memory(self, earlier: Fit) -> None:
        if earlier.result.memory is None:
            raise InputError(
                f"This {type(self).__name__} has nothing for partial_fit to continue from: it was fitted with "
                "settings that partial_fit does not take. Call fit again, or start a stream with "
                "sklearn.base.clone(model)."
            )

    def _refuse_for_batches(self, what: str, remedy: str) -> InputError:
        return InputError(f"{type(self).__name__}.partial_fit does not take {what}. {remedy}")

    def _point_settings(self) -> PointMethod:
        """For an estimator whose batches give only a point estimate."""
        settings = settings_for(self.method)
        if not isinstance(settings, PointMethod) or settings.solver != "auto":
            what = "solver='generic'" if isinstance(settings, PointMethod) else f"method={settings.name!r}"
            raise self._refuse_for_batches(f"{what}, which needs every row", "Use method='map', or call fit.")
        return settings

    def _keep_batch(self, problem: Problem, batch: Data, result: Result, earlier: Fit | None) -> None:
        """As ``_keep``, for the earlier rows and this batch together."""
        result = result.completed(problem.model).saying(method=problem.settings.name)
        rows = Fingerprint.of(problem.encoding, batch)
        self._state = self._fit_of(problem, result, rows if earlier is None else earlier.fingerprint.merge(rows))
