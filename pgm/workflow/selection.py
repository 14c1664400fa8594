"""``pgm.select``: a mixture or hidden Markov model at several sizes, side by side."""

import itertools
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone

from pgm.core.arguments import invalid, position
from pgm.core.errors import InputError, collecting_warnings, warn
from pgm.core.precision import in_float64
from pgm.core.progress import progress_bar
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import count_parameters
from pgm.models import HiddenMarkovModel, LatentTables, criterion

from .leave_one_out import leave_one_out, obstacle
from .quantities import Quantity, check_comparable, quantity_of
from .subject import not_for

_FIGURES = ("log_likelihood", "n_parameters", "aic", "bic", "icl", "entropy", "smallest_share")
_MOST_FITS = 1000


@in_float64
def select(
    estimator: LatentTables,
    X: TableLike,
    *,
    sample_weight: VectorLike | None = None,
    lengths: VectorLike | None = None,
    progress: bool | None = None,
    **values: Iterable[object],
) -> pd.DataFrame:
    """Fit a mixture or hidden Markov model with each combination of some arguments, and give the usual criteria.

    Parameters
    ----------
    estimator : Mixture, GaussianMixture or HiddenMarkovModel
        It is not changed.
    X, sample_weight, lengths
        As for its ``fit``.
    progress : bool, optional
        By default a bar appears for long work in a terminal or notebook.
    **values
        An argument's name to the values to try, such as ``n_components=range(1, 7)``. At most 1,000 combinations.

    Returns
    -------
    DataFrame
        A row for each combination: its values; ``log_likelihood``, ``n_parameters``, ``aic``, ``bic`` and ``icl``, of
        which a posterior has ``elpd_loo`` instead; ``entropy``, which is 1 if every row's group is certain;
        ``smallest_share``; ``converged``; the ``reason`` why a fit failed or warned; and the fitted ``model``.

    Examples
    --------
    >>> import pgm
    >>> X = [[0.0], [0.4], [0.9], [1.3], [9.0], [9.6], [10.1], [10.3]]
    >>> table = pgm.select(pgm.Mixture(random_state=0), X, n_components=[1, 2])
    >>> int(table.set_index("n_components").bic.idxmin())
    2
    """
    if not isinstance(estimator, LatentTables):
        raise invalid("estimator", "a mixture or a hidden Markov model", estimator)
    if lengths is not None and not isinstance(estimator, HiddenMarkovModel):
        raise not_for(estimator, "lengths", HiddenMarkovModel)
    beside = {"sample_weight": sample_weight} | ({} if lengths is None else {"lengths": lengths})
    grid = _grid(estimator, values)
    rows = []
    with progress_bar(progress, len(grid), "Fitting") as bar:
        for arguments in grid:
            rows.append(arguments | _tried(clone(estimator).set_params(**arguments), X, beside))
            bar.update(1)
    further = ["elpd_loo"] * any("elpd_loo" in row for row in rows)
    if len({row["rows"] for row in rows if "rows" in row}) > 1:
        template = (
            "A likelihood with {@lags} leaves out each sequence's first steps, so these fits score different numbers "
            "of steps, and their criteria favour more lags. Compare score_samples on the steps that all of them have."
        )
        warn(Message(template, "not comparable"))
    try:
        check_comparable({i: cast(Quantity, row["quantity"]) for i, row in enumerate(rows) if "quantity" in row})
    except InputError as error:
        warn(Message("The criteria of rows {refusal}", "not comparable", refusal=error.message))
    return pd.DataFrame(rows, columns=[*values, *_FIGURES, *further, "converged", "reason", "model"])


def _grid(estimator: LatentTables, values: dict[str, Iterable[object]]) -> list[dict[str, object]]:
    listed = {}
    for name, own in values.items():
        position(name.partition("__")[0], list(estimator.get_params(deep=False)), "argument")
        listed[name] = list(itertools.islice(own, _MOST_FITS + 1)) if pd.api.types.is_list_like(own) else [own]
    if not 0 < (count := np.prod([len(own) for own in listed.values()], dtype=float)) <= _MOST_FITS:
        template = "The values give {count:,.0f} combinations, but there must be from 1 to {most:,}."
        raise InputError(template, cause="invalid argument", count=count, most=_MOST_FITS)
    return [dict(zip(listed, own, strict=True)) for own in itertools.product(*listed.values())]


def _tried(model: LatentTables, X: TableLike, beside: dict[str, Any]) -> dict[str, object]:
    try:
        with collecting_warnings() as caught:
            figures = _figures(model.fit(X, **beside), X, beside)
    except InputError as error:
        return {"converged": False, "reason": str(error), "model": None}
    reason = " ".join(dict.fromkeys(str(message) for message, _ in caught))
    return figures | {"converged": model.converged_, "reason": reason, "model": model}


def _figures(model: LatentTables, X: TableLike, beside: dict[str, Any]) -> dict[str, object]:
    fit, weight = model._fitted, beside["sample_weight"]
    is_chain = isinstance(model, HiddenMarkovModel)
    data = (
        model._sequences(X, None, beside.get("lengths"), None, weight)[1] if is_chain else model._read(X, None, weight)
    )
    probs, n_rows, size = model._memberships(data), data.weight.sum(), count_parameters(fit.model)
    doubt = data.weight @ special.entr(probs).sum(1)
    found = {
        "rows": n_rows,
        "quantity": quantity_of(model, data),
        "n_parameters": size,
        "entropy": 1 - doubt / n_rows / np.log(fit.model.size) if fit.model.size > 1 else np.nan,
        "smallest_share": (data.weight @ probs).min() / n_rows,
    }
    if not fit.is_posterior:
        aic, bic = (criterion(name, model.log_likelihood_, size, n_rows) for name in ("aic", "bic"))
        return found | {"log_likelihood": model.log_likelihood_, "aic": aic, "bic": bic, "icl": bic + 2 * doubt}
    if reason := obstacle(model, True):
        warn(reason)
        return found | {"elpd_loo": np.nan}
    if (left_out := leave_one_out(model, fit, data)).unreliable.any():
        warn(f"Pareto k is high for {left_out.unreliable.sum():,} rows, so elpd_loo is unreliable.")
    return found | {"elpd_loo": left_out.total}
