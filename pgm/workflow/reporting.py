"""``pgm.report``: a verdict, and the sections that apply to the model."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pgm import __version__
from pgm.core.arguments import Seed
from pgm.core.errors import warn
from pgm.core.precision import in_float64
from pgm.core.types import TableLike, VectorLike
from pgm.io.paths import PathLike, replacing
from pgm.models import BayesianNetwork, DeepGenerativeClassifier, Estimator, SupportVectorClassifier

from . import deep_sections, discriminative_sections, graphical_sections, latent_sections, regression_sections
from .page import Section, counted, render
from .parameters import model_section, priors_section, summary_section
from .performance import calibration_section, loo_section
from .power_scaling import sensitivity_section
from .predictive_checks import posterior_checks_section, prior_checks_section
from .subject import Subject, not_for

# Each takes the subject, and returns its section or None if it does not apply.
_SECTIONS = (
    *regression_sections.SECTIONS,
    model_section,
    *latent_sections.SECTIONS,
    graphical_sections.graph_section,
    graphical_sections.edges_section,
    graphical_sections.regressions_section,
    *discriminative_sections.SECTIONS,
    priors_section,
    sensitivity_section,
    summary_section,
    prior_checks_section,
    posterior_checks_section,
    loo_section,
    calibration_section,
)
# These count each row once, which on weighted rows gives figures of no population at all.
_COUNTING_ROWS = (
    regression_sections.family_section,
    posterior_checks_section,
    calibration_section,
    *discriminative_sections.COUNTING_ROWS,
)


@in_float64
def report(
    model: Estimator,
    X: TableLike,
    y: VectorLike | None = None,
    path: PathLike = "report.html",
    *,
    sample_weight: VectorLike | None = None,
    lengths: VectorLike | None = None,
    exposure: VectorLike | str | None = None,
    selection: pd.DataFrame | None = None,
    confidence: pd.DataFrame | None = None,
    image_shape: Sequence[int] | None = None,
    random_state: Seed = None,
) -> Path:
    """Write a diagnostics report as one HTML file that opens offline.

    It leads with whether the fit converged and what to do about each problem. A posterior gets the model's
    graph, priors against posteriors, the summary, trace and rank plots, predictive checks, leave-one-out
    and calibration; a point fit gets the graph, the estimates and calibration. Trees, boosting and the support
    vector machine get their rules, rounds or margins, and how well they predict. A :class:`Regression` also gets
    its equations, its coefficient table as CSV and LaTeX, group effects, effect curves and checks of its family.

    Parameters
    ----------
    model : fitted estimator
        Any of pgm's.
    X, y
        The training data; or other data, for which leave-one-out is left out.
    path : str or path
        The file to write. An existing one is replaced only once the new one is complete.
    sample_weight : array of shape (rows,), optional
        As for ``fit``. Whole numbers give the report of repeated rows. Other weights enter only leave-one-out.
    lengths : sequence of int, optional
        For a :class:`HiddenMarkovModel`, the lengths of the sequences in ``X``.
    exposure : array of shape (rows,) or str, optional
        For a :class:`PoissonRegression`.
    selection : DataFrame, optional
        The table of :func:`select`, whose criteria are then drawn.
    confidence : DataFrame, optional
        For a :class:`BayesianNetwork`, the table of :func:`edge_confidence`.
    image_shape : tuple of int, optional
        For a :class:`DeepGenerativeClassifier`, (height, width) or (height, width, 3). Its samples and reconstructions
        are then pictures.
    random_state : int or Generator, optional
        By default the estimator's own.

    Returns
    -------
    pathlib.Path

    Examples
    --------
    >>> import pathlib, tempfile, pgm
    >>> X, y = [[0], [1], [2], [4], [5], [6]], [0, 0, 0, 1, 1, 1]
    >>> path = pathlib.Path(tempfile.mkdtemp()) / "fit.html"
    >>> "Converged" in pgm.report(pgm.GaussianNB().fit(X, y), X, y, path).read_text()
    True
    """
    with replacing(path) as file:  # opened first, so that a bad path fails before the work
        subject = Subject(model, X, y, random_state, lengths, exposure, sample_weight)
        if confidence is not None and not isinstance(model, BayesianNetwork):
            raise not_for(model, "confidence", BayesianNetwork)
        subject.selection, subject.confidence = selection, confidence
        subject.image_shape = deep_sections.checked_shape(model, image_shape)
        sections, omissions = _sections(subject)
        iterative = hasattr(model, "diagnostics_")
        diagnostics = model.diagnostics_ if iterative else {"problems": [], "notes": []}
        problems = diagnostics["problems"] + [problem for section in sections for problem in section.problems]
        page = render(
            "report.html.jinja",
            title=type(model).__name__ + (f" by {diagnostics['method'].upper()}" if subject.is_program else ""),
            about=f"{counted(subject.n_rows, 'row')}, {counted(model.n_features_in_, 'column')}. "
            f"Written by pgm {__version__}.",
            headline="Not converged" if problems else "Converged" if iterative else "Fitted",
            basis=_basis(subject),
            problems=problems,
            cautions=[caution for section in sections for caution in section.cautions],
            notes=diagnostics["notes"] + subject.omissions + omissions,
            sections=sections,
        )
        file.write(page.encode(errors="replace"))
    return Path(path)


def _sections(subject: Subject) -> tuple[list[Section], list[str]]:
    """Those that apply, and a note on what the fit's weights mean for them."""
    builders = list(_SECTIONS if subject.is_program else (*deep_sections.SECTIONS, *discriminative_sections.SECTIONS))
    notes: list[str] = []
    if subject.weights_doubt:
        warn(subject.weights_doubt)
        notes = [subject.weights_doubt, "So the report does not check the fit against these rows."]
    elif (subject.data.weight != 1).any():
        notes = [
            "The weights are fractions, or too large to repeat the rows by, so checks that count rows are left out."
        ]
    if notes:
        builders = [build for build in builders if build not in _COUNTING_ROWS]
    return [section for build in builders if (section := build(subject))], notes


def _basis(subject: Subject) -> str:
    """What the verdict rests on, in a sentence or two."""
    if isinstance(subject.model, SupportVectorClassifier):
        found = subject.model.diagnostics_
        return (
            f"The solver took {counted(found['n_iter'].sum(), 'step')}, and the largest violation of the optimality "
            f"conditions is {max(found['violation'].max(), 0):.2g}."
        )
    if isinstance(subject.model, DeepGenerativeClassifier):
        return f"Adam took {counted(subject.model.n_iter_, 'step')}. The networks are a local optimum, not a posterior."
    if not subject.is_program:
        return "Each split comes from a search that always ends, so there is no convergence to check."
    found, (n_chains, n_draws) = subject.fit.result.diagnostics, subject.fit.result.shape
    solver = found["solver"]
    if solver == "fixed":
        return "Every site was fixed, so nothing was estimated."
    if solver == "exact":
        return f"The {n_chains * n_draws:,} draws are independent and come straight from the posterior."
    if found["method"] == "mcmc":
        of = f" of the {found['judged_on']}" if "judged_on" in found else ""
        diverged = "" if solver == "gibbs" else f" {counted(found['divergences'], 'transition')} diverged."
        return (
            f"Sampler {solver!r} ran {counted(n_chains, 'chain')} of {counted(n_draws, 'draw')}. The largest "
            f"R-hat{of} is {found['r_hat']:.3f}, and the smallest bulk effective sample size is "
            f"{found['ess_bulk']:,.0f}.{diverged}"
        )
    work = (
        "The estimate has a closed form."
        if "n_iter" not in found
        else f"Solver {solver!r} took {counted(found['n_iter'], 'iteration')}."
    )
    return work if subject.fit.is_posterior else f"{work} It is a point estimate; use method='mcmc' for uncertainty."
