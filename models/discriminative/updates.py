"""Regressions on rows that are not in memory. Of a stream's earlier batches, a Laplace summary is all that is left."""

import numpy as np

from pgm.core.errors import InputError
from pgm.core.settings import MCMC, MLE, SVI, PointMethod
from pgm.core.sources import Batch
from pgm.core.wording import Message, sentences
from pgm.inference import WIDE, Mode, Result, RowOrder, Summary

from ..shared.definition import Definition, Problem
from .solvers import mode_of, point_result
from .standard_form import StandardForm

_MOST_EXTRAPOLATION = 3.0  # standard errors of a coefficient that may rest on the shape of the imagined rows
_MOST_WITH_TREND = 1.0  # the same, where the response has a trend along the stream
_MOST_TREND = 4.5  # standard deviations under shuffling


def check_settings(problem: Problem[Definition]) -> None:
    """Only Newton's method can do without the rows in memory."""
    settings, is_batch = problem.settings, isinstance(problem.rows, Batch)
    if is_batch and isinstance(settings, MCMC):
        remedy = Message("Use {@method='svi'} for draws from the Laplace approximation, or 'map'")
        raise problem.refusal(Message("{@method='mcmc'}, whose sampler needs every row"), remedy)
    if problem.model.fixed or settings.solver != "auto" or not (is_batch or isinstance(settings, PointMethod)):
        what = Message("samplers, fixed sites or {@solver='generic'}")
        raise problem.refusal(what, Message("Use {@method='map'} or 'mle' without them"))


def check_form(form: StandardForm) -> None:
    problem, glm = form.problem, form.glm
    if form.has_auxiliary:
        raise problem.refusal("a family with auxiliary sites", "Choose another family")
    if not form.is_normal:
        raise problem.refusal("priors that are neither normal nor flat", "Use normal priors")
    if form.is_stream and glm.free.size > WIDE and (isinstance(problem.settings, SVI) or glm.prior.flat[1:].any()):
        what = Message("over {most} coefficients, except under {@method='map'} with proper priors", most=WIDE)
        raise problem.refusal(what, "Use that method, keep fewer columns")


def update(form: StandardForm, rng: np.random.Generator) -> Result:
    """The mode given a batch and the summary of earlier ones. SVI draws from the Laplace approximation there."""
    settings, earlier, past = form.problem.settings, form.glm.earlier, form.problem.earlier
    try:
        mode = mode_of(form, settings if isinstance(settings, PointMethod) else MLE(progress=settings.progress))
    except InputError as error:
        advice = Message("For partial_fit, that is {@method='map'}. This batch was not added.")
        raise InputError(sentences([error.message, advice])) from None
    result = point_result(form, mode)
    memory = summary_of(form, result)
    assert memory is not None and memory.order is not None
    notes: list[str] = []
    if isinstance(settings, SVI):
        shifts = rng.standard_normal((1, settings.num_samples, len(mode.position))) @ mode.laplace_basis()
        result = Result.of("laplace", form.sites(mode.position + shifts), mode.problems, n_iter=len(mode.trace))
        notes.append(
            Message("The draws are from the Laplace approximation. Check it against fit with {@method='mcmc'}.")
        )
    if earlier is not None and past is not None:
        if (order := past.result.memory.order) is not None:
            memory = memory.replace(order=order.followed_by(memory.order))
        memory = earlier.with_guesses(memory)
        result = _judged(result, mode, memory, form.glm.free)
    return result.saying(notes=notes).keeping(memory)


def summary_of(form: StandardForm, result: Result) -> Summary | None:
    """At the estimate, for a later batch. Newton's method leaves one, and any other solver costs a pass."""
    summary, classes = result.memory, form.problem.encoding.classes
    if summary is None:
        if not form.is_normal or form.has_auxiliary:
            return None
        position = form.position({site: value.mean(0) for site, value in result.flat().items()})
        summary = form.glm.terms(position, "diagonal" if form.glm.free.size > WIDE else "float64").summary
    if summary.hessian.ndim == 2 and len(summary.hessian) > WIDE:
        summary = summary.replace(hessian=summary.hessian.diagonal().copy())
    return summary.replace(order=RowOrder.of(form.glm.sample.y, 0 if classes is None else len(classes)))


def _judged(result: Result, mode: Mode, memory: Summary, free: np.ndarray) -> Result:
    """With a word on how far the summary of the earlier batches can be trusted.

    Guesses compound harmlessly in a shuffled stream of well-separated classes, so they count only beside a trend.
    """
    assert memory.order is not None
    figures = {"trend": memory.order.score()}
    doubtful = figures["trend"] > _MOST_TREND
    if memory.guessed is None or memory.compounded is None:
        note = (
            f"With over {WIDE} coefficients each batch is a stochastic-gradient step with a diagonal curvature. "
            "Where columns are correlated, it approaches one fit to all rows slowly."
        )
    else:
        note = "Earlier batches entered through a summary, so this approximates one fit to all rows."
        basis, guessed = mode.laplace_basis(), memory.compounded if doubtful else memory.guessed
        figures["extrapolation"] = float(np.abs(basis @ guessed[free] @ basis / np.linalg.norm(basis, axis=0)).max())
        doubtful = figures["extrapolation"] > (_MOST_WITH_TREND if doubtful else _MOST_EXTRAPOLATION)
    problem = (
        "The estimate has moved far from where earlier batches were summarised, as when rows are sorted by the "
        "response or by a column that predicts it, so it may lie several standard errors from one fit to all rows. "
        "Shuffle the rows, or call fit."
    )
    return result.saying([problem] * doubtful, [note], **figures)
