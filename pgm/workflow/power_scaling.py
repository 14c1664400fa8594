"""``pgm.sensitivity``: how much each parameter owes to the priors, from the draws at hand."""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np
import pandas as pd

from pgm.core.beliefs import Belief, Duration, Effect, Prevalence
from pgm.core.errors import InputError, listing, plain
from pgm.core.precision import in_float64
from pgm.core.targets import require_target
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import log_total, power_sensitivity
from pgm.models import Axes, Fit, ProgramEstimator, Regression, labelled_cells, needs_target

from .leave_one_out import LEAST_DRAWS, independent_blocks
from .page import Grid, Section, counted
from .subject import Subject

CONFLICT, WEAK = "prior-data conflict", "weak likelihood"
_THRESHOLD = 0.05
_PREVALENCES = ("class_prob", "weights")
_SHARES = (*_PREVALENCES, "initial", "transition")  # sites whose last axis is no column
_MOST_REPORTED, _MOST_LISTED = 1000, 20  # parameters


@in_float64
def sensitivity(
    model: ProgramEstimator,
    X: TableLike,
    y: VectorLike | None = None,
    *,
    sample_weight: VectorLike | None = None,
    lengths: VectorLike | None = None,
    exposure: VectorLike | str | None = None,
) -> pd.DataFrame:
    """How much the priors and the data each move a posterior, by power-scaling, without refitting.

    The draws are reweighted as if all priors, or the likelihood, were raised to a power near 1 (Kallioinen, Paananen,
    Bürkner and Vehtari, 2023). The distributions of group effects are part of the model, and are not scaled.

    Parameters
    ----------
    model : estimator
        Fitted with ``method="mcmc"``.
    X, y, sample_weight
        As they were in the fit.
    lengths, exposure
        Likewise, for a :class:`HiddenMarkovModel` or a :class:`PoissonRegression`.

    Returns
    -------
    DataFrame
        A row for each parameter of ``summary``. ``prior`` and ``likelihood`` are how far its posterior moves for a
        doubling of the power, as a cumulative Jensen-Shannon distance. Where ``prior`` is below 0.05 the ``diagnosis``
        is "ok"; otherwise it is "prior-data conflict" if ``likelihood`` is 0.05 or more too, and else "weak
        likelihood". ``source`` then names the belief about that parameter, or the site whose prior moves it most.

    Examples
    --------
    >>> import pgm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> wrong = pgm.Between("petal length (cm)", 4, 5, given=0)
    >>> model = pgm.GaussianNB(beliefs=[wrong], method="mcmc", random_state=0).fit(X, y)
    >>> row = pgm.sensitivity(model, X, y).loc["mean[0, petal length (cm)]"]
    >>> row["diagnosis"], row["source"] == str(wrong)
    ('prior-data conflict', True)
    """
    if not isinstance(model, ProgramEstimator):
        template = "pgm.sensitivity takes a posterior of pgm's, and a {kind} has none."
        raise InputError(template, cause="invalid argument", argument="model", kind=type(model).__name__)
    fit = model._posterior("pgm.sensitivity")
    if needs_target(model):
        require_target(y, "pgm.sensitivity")
    subject = Subject(model, X, y, None, lengths, exposure, sample_weight)
    if reason := _obstacle(subject):
        raise InputError(reason)
    return _table(fit, subject)


def sensitivity_section(subject: Subject) -> Section | None:
    fit, title = subject.fit, "Sensitivity to the priors"
    if not isinstance(model := subject.model, ProgramEstimator) or not fit.is_posterior:
        return None
    n_parameters = sum(len(free) for _, free, _ in labelled_cells(fit, subject.axes))
    if not n_parameters or _obstacle(subject):
        return None
    if n_parameters > _MOST_REPORTED or len(subject.some_positions) < subject.n_rows:
        return Section(title, ["This needs every row and parameter, which would be slow here. Call pgm.sensitivity."])
    try:
        table = _table(fit, subject)
    except InputError as error:
        return Section(title, [str(error)])
    flagged = table[table["diagnosis"] != "ok"].sort_values("prior", ascending=False)
    if flagged.empty:
        largest = f"{table['prior'].max():.2g}"
        return Section(title, [f"The priors hardly matter: the largest sensitivity is {largest}, below {_THRESHOLD}."])
    text = (
        f"The priors matter for {len(flagged):,} of {counted(len(table), 'parameter')}. In a conflict, priors and data "
        "pull apart; with a weak likelihood the data say little. Justify those priors, or show results under others."
    )
    section = Section(title, [text, Grid.of(flagged.head(_MOST_LISTED))])
    stated = [*map(str, fit.beliefs), *map(_prior_of, model.priors if isinstance(model.priors, Mapping) else ())]
    for source, own in flagged[flagged["diagnosis"] == CONFLICT].groupby("source", sort=False):
        if source in stated:
            section.cautions.append(f"The data pull against {source}, in {listing(own.index, 4)}. Check it.")
    return section


def _obstacle(subject: Subject) -> Message | None:
    model, fit = subject.model, subject.fit
    if not subject.is_training_data or subject.weights_doubt:
        text = "Power-scaling needs the training rows, with any {@sample_weight} that they had. These are others."
        return Message(text, "not the training rows", argument="X")
    if fit.fingerprint.weighted and getattr(model, "forgetting", 0):
        text = "The training rows were weighted by their age. For power-scaling, fit without {argument}."
        return Message(text, "forgotten rows", argument="forgetting")
    if "judged_on" in fit.result.diagnostics:
        return Message("A network's weights mean nothing one by one, and so neither does their sensitivity.")
    if fit.result.n_draws < LEAST_DRAWS:
        text = "Power-scaling needs at least {least} draws. Raise {argument}."
        return Message(text, "few draws", argument="num_samples", least=LEAST_DRAWS)
    return None


def _table(fit: Fit, subject: Subject) -> pd.DataFrame:
    draws, axes = fit.result.flat(), fit.model.axes(fit)
    by_site, likelihood = fit.model.log_priors(subject.data, draws), _log_likelihood(subject)
    factors = np.array([sum(by_site.values(), 0 * likelihood), likelihood, *by_site.values()])
    if not np.isfinite(factors).all():
        raise InputError(
            "Some draws lie so near the end of their range that a density is not finite there, so they cannot be "
            "reweighted. Refit under other priors to see how much those matter.",
            cause="unscorable draw",
        )
    rows, labels = [], []
    for site, free, names in labelled_cells(fit, axes):
        values = np.asarray(draws[site]).reshape(len(likelihood), -1)
        for cell, (prior, of_data) in zip(free, power_sensitivity(values[:, free], factors[:2]).T, strict=True):
            diagnosis, source = "ok" if prior < _THRESHOLD else WEAK if of_data < _THRESHOLD else CONFLICT, ""
            if diagnosis != "ok":
                place = list(_coordinates(axes, site, draws[site].shape[1:], cell))
                stated = () if isinstance(subject.model, Regression) and site != "coef" else fit.beliefs
                beliefs = (str(belief) for belief in stated if _is_about(belief, site, place))
                if not (source := next(beliefs, "")):
                    source = _prior_of(list(by_site)[power_sensitivity(values[:, [cell]], factors[2:]).argmax()])
            rows.append((prior, of_data, diagnosis, source))
        labels += names
    return pd.DataFrame(rows, pd.Index(labels, name="parameter"), ["prior", "likelihood", "diagnosis", "source"])


def _log_likelihood(subject: Subject) -> np.ndarray:
    """Of all rows, under each draw."""
    fit, data = subject.fit, subject.data
    if not fit.model.independent_rows:
        return log_total(fit.model, fit.model.padded(data), fit.result.flat())
    total, start = np.zeros(fit.result.n_draws), 0
    for block in subject.likelihoods or independent_blocks(fit, data):
        total += data.weight[start : (start := start + len(block))] @ block
    return total


def _prior_of(site: str) -> str:
    return f"the prior of {site}"


def _coordinates(axes: Axes, site: str, shape: tuple[int, ...], cell: int) -> Iterator[Hashable]:
    for dim, i in zip(axes.dims.get(site, ()), np.unravel_index(cell, shape), strict=False):
        yield plain(list(axes.coords[dim])[i] if dim in axes.coords else i)


def _is_about(belief: Belief, site: str, place: list[Hashable]) -> bool:
    """``place`` holds a parameter's labels along its axes. Those of a class or of parents come first."""
    if isinstance(belief, Prevalence):
        return site in _PREVALENCES
    if isinstance(belief, Duration):
        return site == "transition" and belief.state in (None, place[0])
    if site in _SHARES and not isinstance(belief, Effect):
        return False
    column, given, level = (getattr(belief, name, None) for name in ("column", "given", "level"))
    is_of_node = site.partition("_")[2] == str(column)
    if not (is_of_node or (place and place[-1] in (column, f"{column}[{level}]"))):
        return False
    if isinstance(given, Mapping):
        return all(state in place for state in given.values())
    return given is None or len(place) < 2 or place[0] == given
