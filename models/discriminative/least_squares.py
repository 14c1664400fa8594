"""The regression with normal noise. Its rows reduce to their mean and scatter, and its posterior has a closed form."""

import functools

import numpy as np

from pgm.core.errors import InputError, too_large, warn
from pgm.core.records import Array
from pgm.core.settings import MCMC, MLE
from pgm.core.sources import InMemory, Rows, Source
from pgm.core.wording import Message
from pgm.inference import LinearPosterior, Result, RowFactor, joined_factor, judge_chains, scatter_factor

from ..shared.readers import Digest, Survey
from .features import FeatureReader, FeatureStatistics, finite_moments, recoding_between
from .standard_form import StandardForm

_REMEDY = Message(
    "State what you know of it with fixed={{'sigma': ...}} or a prior that keeps away from 0.", "exact fit"
)


class LeastSquaresReader(FeatureReader):
    """Rows that are not in memory become a few that are, with the same likelihood, which any solver can take."""

    def survey(self, source: Source[Rows], past: Digest | None = None) -> Survey:
        digest, rows = super().survey(source, past)
        finite_moments(digest.encoding, digest.statistics.features)
        if not np.hypot(digest.statistics.response.mean, digest.statistics.response.variance**0.5) < 1e150:
            raise too_large("y")
        mean = row_factor(digest.statistics).mean
        factor = rows.fold(functools.partial(scatter_factor, center=mean), joined_factor)
        if past is not None:
            # The earlier rows' scatter about the new mean is that about their own, and their mean's distance.
            recoding = recoding_between(past.encoding, past.statistics, digest.encoding, digest.statistics)
            old = np.vstack((before := row_factor(past.statistics))[:2])
            old = np.column_stack([recoding.features(old[:, :-1]), old[:, -1]])
            old[0] = (old[0] - mean) * np.sqrt(before.total)
            factor = joined_factor(old, factor)
        statistics = digest.statistics.replace(factor=factor)
        rows = InMemory(row_factor(statistics).equivalent_rows()) if rows.whole is None else rows
        return Survey(digest.replace(statistics=statistics), rows)


def solve_exactly(form: StandardForm, rng: np.random.Generator) -> Result | None:
    """``None`` where the generic solver must run."""
    problem, model, settings = form.problem, form.problem.model, form.problem.settings
    if not (form.is_normal and form.glm.free.any() and (problem.may_use_fast_path or isinstance(settings, MLE))):
        return None
    unit = form.glm.family.predictor_scale(problem.statistics.response, "intercept" in model.priors)[1]
    if (posterior := LinearPosterior.of(form.glm, row_factor(problem.statistics), unit)) is None:
        return None
    sigma: Array | float | None = model.fixed.get("sigma")
    if sigma is None and isinstance(settings, MLE):
        if posterior.fits_exactly:
            finding = _exact_fit("sigma has no maximum-likelihood estimate")
            if not form.is_stream:  # whose first rows always fit exactly, and must not be lost
                raise InputError(finding)
            least = np.array(posterior.floor * unit)
            return Result.point("closed_form", form.sites(posterior.origin) | {"sigma": least}, [finding])
        sigma = posterior.least_squares_sigma()
    if not problem.may_use_fast_path:
        return None
    if isinstance(settings, MCMC):
        return _draw_exactly(form, posterior, (settings.num_chains, settings.num_samples), rng)
    if sigma is None and (sigma := posterior.mode_of_sigma(model.priors["sigma"])) is None:
        return None
    if form.has_auxiliary and posterior.at_floor(sigma):
        warn(_exact_fit("sigma is all but 0"))
    return Result.point("closed_form", form.sites(posterior.weights(sigma)) | {"sigma": np.asarray(sigma)})


def _draw_exactly(
    form: StandardForm, posterior: LinearPosterior, shape: tuple[int, int], rng: np.random.Generator
) -> Result | None:
    model, problems = form.problem.model, list[str]()
    if not form.has_auxiliary:
        sigma = np.full(shape, model.fixed["sigma"])
    elif (drawn := posterior.draw_sigma(model.priors["sigma"], rng.random(shape))) is None:
        return None
    else:
        # With no more rows than coefficients an exact fit is no surprise, and the posterior is proper.
        if np.median(sigma := drawn) < 1e-9 * posterior.unit and posterior.fits_exactly:
            problems.append(_exact_fit("the posterior of sigma collapses to 0"))
        if sigma.max() > 1e9 * posterior.unit:
            problems.append(
                "The posterior of sigma has no upper end: there are too few rows for flat priors. Give sigma or the "
                "coefficients a proper prior."
            )
    weights = posterior.weights(sigma, rng.standard_normal((*shape, len(posterior.origin))))
    return judge_chains(Result.of("exact", form.sites(weights) | {"sigma": sigma}, problems), model, exact=True)


def _exact_fit(outcome: str) -> Message:
    template = "The features reproduce {@y} exactly, so the data say nothing of the noise, and {outcome}. {remedy}"
    return Message(template, outcome=outcome, remedy=_REMEDY)


def row_factor(statistics: FeatureStatistics) -> RowFactor:
    assert statistics.response is not None
    mean = np.append(statistics.features.mean, statistics.response.mean)
    return RowFactor(mean, np.asarray(statistics.factor), float(statistics.response.count[0, 0]))
