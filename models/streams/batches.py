"""What every ``partial_fit`` that continues from an estimate shares."""

from typing import Any

import numpy as np
import pandas as pd

from pgm.core.errors import InputError, listing, plain
from pgm.core.settings import PointMethod, settings_for
from pgm.core.targets import learn_classes
from pgm.inference import Data, Result

from ..legacy import LegacyEstimator
from ..problem import Fit, Problem
from ..shared.fingerprint import Fingerprint
from .joining import read_classes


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


def stream_classes(y: pd.Series, declared: Any, earlier: np.ndarray | None) -> np.ndarray:
    """The classes of a whole stream, which its first batch settles."""
    advice = "Name every class of the stream in the first call: partial_fit(X, y, classes=[...])."
    if declared is not None:
        if len(classes := read_classes(declared)) < 2:
            raise InputError(f"classes must be a list of at least two labels, not {declared!r}.")
        if earlier is not None and classes.tolist() != earlier.tolist():
            raise InputError(f"classes is {listing(classes)}, but the model has {listing(earlier)}. {advice}")
    if earlier is not None:
        classes = earlier
    elif declared is None:
        if y.nunique() < 2:
            raise InputError(f"The first batch has only one class, or none. {advice}")
        classes = learn_classes(y)
    known = set(map(plain, classes))
    if new := [label for label in y.dropna().unique() if plain(label) not in known]:
        raise InputError(f"y has the new label {listing(new)}, and the classes are {listing(classes)}. {advice}")
    return classes
