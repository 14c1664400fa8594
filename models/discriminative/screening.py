"""The look for constant and collinear columns that comes before a regression is solved."""

import numpy as np

from pgm.core.errors import InputError, collecting_warnings
from pgm.core.settings import PointMethod
from pgm.core.wording import Message
from pgm.inference import WIDE, check_hessian_fits, dependent_columns

from .features import Scales, design_of, named, warn_of_features
from .standard_form import StandardForm
from .verdicts import drops_collinear


def screened(form: StandardForm) -> tuple[StandardForm, list[str]]:
    """The form without the columns that have no estimate, and any notes for the result."""
    if "coef" in form.problem.model.fixed:
        return form, []
    if form.is_stream and not form.is_unpenalized:
        # Columns are often constant or collinear in a stream's first rows. Under a proper prior that is no fault.
        with collecting_warnings() as caught:
            _warn_of_constants(form)
        return form, [message for message, _ in caught]
    _warn_of_constants(form)
    if not form.is_unpenalized and form.glm.free[0].sum() > min(WIDE, form.problem.digest.n_rows):
        return form, []
    return _without_collinear(form), []


def _warn_of_constants(form: StandardForm) -> None:
    encoding = form.problem.encoding
    ignored = np.flatnonzero(~form.glm.free[0, 1:] & ~design_of(encoding).references)
    if len(ignored) and form.is_unpenalized and not isinstance(form.problem.settings, PointMethod):
        template = "Column {columns} is constant, so a flat prior leaves no posterior. Drop it."
        column = design_of(encoding).names[ignored[0]]
        raise InputError(template, cause="constant column", column=column, columns=named(encoding, ignored))
    warn_of_features(encoding, ignored)


def _without_collinear(form: StandardForm) -> StandardForm:
    problem, encoding, free = form.problem, form.problem.encoding, form.glm.free[0]
    constant = Scales.of(encoding, problem.statistics.features, "intercept" in problem.model.priors).constant
    # Columns often share their gaps, and under a proper prior that does no harm.
    watched = ~constant & (form.is_unpenalized | ~design_of(encoding).marks_gap)
    check_hessian_fits(len(free))
    if not (dependent := dependent_columns(form.glm, free & np.append(True, watched))):
        return form
    first, *later = dependent
    finding = Message(
        "Collinear columns: {column!r} is a linear function of {others}{more}.",
        "collinear columns",
        column=design_of(encoding).names[first - 1],
        others=named(encoding, [j - 1 for j in dependent[first] if j]),
        more=f", and earlier columns also determine {named(encoding, [j - 1 for j in later])}" if later else "",
    )
    if not drops_collinear(finding, "column", form.is_unpenalized, problem.settings):
        return form
    return form.without(np.isin(np.arange(1, len(free)), list(dependent)) | ~free[1:])
