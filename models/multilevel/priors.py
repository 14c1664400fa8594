"""The default priors, scaled to the rows, and what the user states in their place."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from pgm.core.beliefs import Effect, OddsRatio, RateRatio, Slope
from pgm.core.by_term import Sheared, Term, split_statements, with_parts
from pgm.core.constrained import OneCorrelation
from pgm.core.distributions import CenteredCutpoints, CenteredIntercept, CenteredRowIntercepts
from pgm.core.errors import InputError
from pgm.core.formula import GroupDesign
from pgm.core.precision import detached
from pgm.core.priors import Priors, base_support, fitted_prior, site_value, unwrap
from pgm.core.records import Sites
from pgm.inference import Data, GroupTerm, MultilevelRows, Response, linked

from ..discriminative.effects import outputs_meant, state_effect
from ..discriminative.features import column_moments
from ..discriminative.regression import PRIOR_SCALE
from ..shared.fitted import Stated
from .layout import Linear
from .reader import FormulaEncoding
from .scales import Scales
from .terms import named_terms, respelled, term_meant

_LKJ = 2.0


class Baselines(NamedTuple):
    """For the mean and each auxiliary formula, a predictor that does for all rows; and the mean's unit."""

    level: dict[str, float]
    unit: float

    @classmethod
    def of(cls, family: Response, encoding: FormulaEncoding, data: Data, scales: Mapping[str, Scales]) -> "Baselines":
        X, weight, linear = data.X, data.weight, encoding.layout.linear
        offsets = [np.zeros(len(weight)) if (own := part.predictors(X).offset) is None else own for part in linear]
        shifts = [float(np.average(offset, weights=weight)) for offset in offsets]
        if family.link in ("identity", "log"):
            moments = column_moments(family.scale_columns(data.y, np.asarray(offsets[0]), X.known), weight)
            level, unit = family.predictor_scale(moments, encoding.formula.intercept or any(scales[""].standing))
        else:
            level, unit = -shifts[0], 1.0
        typical, levels = family.typical(unit), {"": level}
        for (name, *_), shift in zip(linear[1:], shifts[1:], strict=True):
            levels[name] = float(linked(family.auxiliary[name], np.array(typical[name]))) - shift
        return cls(levels, unit)


def model_arguments(
    family: Response, encoding: FormulaEncoding, data: Data, scales: Mapping[str, Scales], stated: Stated
) -> dict[str, Any]:
    """The fields of the model for these rows, whose ``X`` is the program's."""
    X, baselines = cast(MultilevelRows, data.X), Baselines.of(family, encoding, data, scales)
    outputs = (encoding.n_classes - 1,) if encoding.family == "categorical" else ()
    terms = named_terms(encoding, X.groups)
    spellings: dict[Hashable, Hashable] = {name: name for name in terms}
    spellings |= {linear.named("intercept"): linear.intercept_site for linear in encoding.layout.linear}
    stated = stated._replace(priors=respelled(stated.priors, spellings), fixed=respelled(stated.fixed, spellings))
    spoken = {terms[name].site if name in terms else name for name in (*stated.priors, *stated.fixed)}

    defaults: Priors = {}
    for linear in encoding.layout.linear:
        defaults |= _linear_priors(linear, encoding, scales[linear.parameter], baselines, outputs)
    stated_by_row = (*encoding.designs, *encoding.known)
    defaults |= {
        name: own for name, own in family.auxiliary_priors(baselines.unit).items() if name not in stated_by_row
    }
    bases: Sites = {}
    for term, group in zip(X.groups, encoding.formula.groups, strict=True):
        # A statement about a spread is one about the user's origin, and a likelihood has no use for another.
        may_center = stated.settings.name != "mle" and not spoken & {term.sd_site, term.cholesky_site}
        unit, basis = _group_scales(term, group, data.weight, may_center)
        if basis is not None:
            bases[term.name], term = basis, term.replace(centered=True)
        defaults[term.sd_site] = dist.Exponential(np.zeros((*outputs, 1)) + unit / baselines.unit)
        if term.has_correlation:
            defaults[term.cholesky_site] = detached(dist.LKJCholesky(term.width, np.full(outputs, _LKJ)))
    believed = _believed(family, encoding, stated, terms, defaults["coef"])
    return _settled(defaults, stated, terms, believed) | {"bases": bases}


def _linear_priors(
    linear: Linear, encoding: FormulaEncoding, scales: Scales, baselines: Baselines, outputs: tuple[int, ...]
) -> Priors:
    level, width = baselines.level[linear.parameter], PRIOR_SCALE * (1.0 if linear.parameter else baselines.unit)
    zeros = np.zeros((*outputs, linear.width))
    coef: dist.Distribution = dist.Normal(zeros + level * scales.standing, zeros + width / scales.unit)
    priors = {linear.coef_site: coef if scales.basis is None else Sheared(coef, np.linalg.inv(scales.basis), zeros)}
    if encoding.family == "ordinal":
        zero = np.zeros(encoding.n_classes - 1)
        priors["cutpoints"] = CenteredCutpoints(zero - level, zero + width, scales.center, "coef")
    elif encoding.designs[linear.parameter].intercept:
        zero, kind = np.zeros(outputs), CenteredRowIntercepts if outputs else CenteredIntercept
        priors[linear.intercept_site] = kind(zero + level, zero + width, scales.center, linear.coef_site)
    return priors


def _group_scales(
    term: GroupTerm, group: GroupDesign, weight: np.ndarray, may_center: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """The unit of each column, and the basis that centres the columns if their effects are correlated."""
    values = np.asarray(term.values)
    if term.has_correlation and may_center:
        scales = Scales.of(values, weight, group.within, group.is_indicator, has_intercept=False)
        return scales.unit, scales.basis
    return Scales.of(values, weight, np.zeros_like(group.within), group.is_indicator, has_intercept=True).unit, None


def _believed(
    family: Response,
    encoding: FormulaEncoding,
    stated: Stated,
    terms: Mapping[Hashable, Term],
    prior: dist.Distribution,
) -> Priors:
    """The beliefs, as normal priors by term."""
    kind = RateRatio if family.multiplies else {"identity": Slope, "logit": OddsRatio}.get(family.link)
    claims, default = stated.claims(), prior.base_dist if isinstance(prior, Sheared) else prior
    loc, scale, names = np.array(default.loc, ndmin=2), np.array(default.scale, ndmin=2), {}
    for belief in cast(tuple[Effect, ...], stated.beliefs):
        if type(belief) is not kind:
            raise InputError(
                "The belief {belief!r} does not apply to {@family=} with the {link} link, which takes {takes}.",
                cause="foreign belief",
                argument="beliefs",
                belief=belief,
                family=encoding.family,
                link=family.link,
                takes="priors by term" if kind is None else kind.__name__,
            )
        j = term_meant(encoding.formula, belief)
        names[j] = encoding.formula.names[j]
        for name in (*stated.priors, *stated.fixed):
            if terms.get(name) == Term("coef", (j,)):
                claims.add(belief, name)
        if encoding.family == "ordinal" and belief.given is not None:
            template = "{belief}: an ordinal model has one odds ratio for all levels, so leave given out."
            raise InputError(template, cause="invalid belief", argument="beliefs", belief=belief)
        rows = [0] if encoding.family == "ordinal" else outputs_meant(belief, encoding.classes)
        state_effect(belief, j, rows, "coef", claims, loc, scale)
    shape = default.batch_shape[:-1]
    return {name: dist.Normal(loc[:, j].reshape(shape), scale[:, j].reshape(shape)) for j, name in names.items()}


def _settled(defaults: Priors, stated: Stated, terms: Mapping[Hashable, Term], believed: Priors) -> dict[str, Any]:
    for name in (*stated.priors, *stated.fixed):
        if name in stated.priors and name in stated.fixed:
            raise InputError("{name!r} is in both priors and fixed. Keep one.", cause="stated twice", name=name)
        if name in defaults and name in terms:
            template = "{name!r} names both a term and a site of the model. Rename the column."
            raise InputError(template, cause="ambiguous name", name=name, column=name)
    statements = stated.priors | believed
    site_priors, term_priors = split_statements(statements, defaults, terms)
    site_values, term_values = split_statements(stated.fixed, defaults, terms)
    arguments = stated._replace(priors=site_priors, fixed=site_values).settle(defaults)
    priors, fixed = arguments["priors"], arguments["fixed"]
    pinned: Sites = {}
    for site in {**term_priors, **term_values}:
        by_prior, by_value = term_priors.get(site, {}), term_values.get(site, {})
        # Of two names for one entry, the narrower wins.
        by_value = {
            j: name
            for j, name in by_value.items()
            if j not in by_prior or len(terms[name].entries) <= len(terms[by_prior[j]].entries)
        }
        if defaults[site].support is constraints.corr_cholesky:
            fixed.pop(site, None)
            if by_prior:
                priors[site] = _correlation_prior(site, defaults[site], by_prior, statements)
            if by_value:
                fixed[site] = _correlation_factor(defaults[site], by_value, stated.fixed)
            continue
        shape, support = defaults[site].shape(), base_support(defaults[site])
        values = fixed.pop(site, np.full(shape, np.nan))
        values[..., list(by_prior)] = np.nan
        for j, own in by_value.items():
            allowed = dist.ImproperUniform(support, shape[:-1], ())
            values[..., j] = site_value(f"fixed[{own!r}]", stated.fixed[str(own)], allowed)
        if by_prior:
            priors[site] = with_parts(priors[site], by_prior, statements, support)
        if not np.isnan(values).all():
            (pinned if np.isnan(values).any() else fixed)[site] = values
    spoken = tuple((site, j) for site, entries in (*term_priors.items(), *term_values.items()) for j in entries)
    spoken += tuple((site, j) for site in site_priors if site.endswith("coef") for j in range(priors[site].shape()[-1]))
    return arguments | {"priors": apart_from_pinned(priors, pinned), "pinned": pinned, "spoken": spoken}


def apart_from_pinned(priors: Priors, pinned: Sites) -> Priors:
    """The same priors with the pinned entries' values written in, since only the program sees those."""
    priors = dict(priors)
    for site, prior in priors.items():
        if isinstance(prior, CenteredIntercept) and prior.parent in pinned:
            values = pinned[prior.parent]
            shift = np.nan_to_num(values) @ prior.center * (1 if isinstance(prior, CenteredCutpoints) else -1)
            center = np.where(np.isnan(np.atleast_2d(values)[0]), prior.center, 0)
            priors[site] = type(prior)(np.asarray(prior.loc + shift), prior.scale, center, prior.parent)
        elif isinstance(prior, Sheared) and site in pinned:
            held = ~np.isnan(np.atleast_2d(pinned[site])[0])
            shift = np.where(held, 0, prior.shift + np.nan_to_num(pinned[site]) @ prior.mixing.T)
            priors[site] = Sheared(
                prior.base_dist, np.where(held | held[:, None], np.eye(len(held)), prior.mixing), shift
            )
        elif site in pinned and prior.event_dim:
            template = (
                "Part of {site!r} is held at a value, so the rest cannot have a joint prior. Give priors by term."
            )
            raise InputError(template, cause="invalid prior", argument="priors", site=site)
    return priors


def _correlation_prior(
    site: str, default: dist.Distribution, names: Mapping[int, Hashable], priors: Mapping[Any, Any]
) -> dist.Distribution:
    name = next(iter(names.values()))
    prior = unwrap(priors[name])
    if isinstance(prior, dist.LKJ):
        prior = prior.base_dist
    if isinstance(prior, dist.LKJCholesky) and default.event_shape == (2, 2):
        return fitted_prior(name, prior, default.shape(), default.support)
    ends = [getattr(getattr(prior, "support", None), end, np.nan) for end in ("lower_bound", "upper_bound")]
    if default.event_shape != (2, 2) or not np.array_equal(ends, [-1, 1]):
        raise InputError(
            "priors[{name!r}] must be a term's only correlation, and range from -1 to 1, as Uniform(-1, 1) and "
            "TruncatedNormal(0, 0.5, low=-1, high=1) do. For several, give the site {site!r} an LKJCholesky prior.",
            cause="invalid prior",
            argument="priors",
            name=name,
            site=site,
        )
    return OneCorrelation(fitted_prior(name, prior, default.batch_shape, constraints.real))


def _correlation_factor(
    default: dist.Distribution, names: Mapping[int, Hashable], fixed: Mapping[Any, Any]
) -> np.ndarray:
    matrix, (rows, columns) = np.zeros(default.shape()), np.triu_indices(default.event_shape[0], 1)
    for j, name in names.items():
        allowed = dist.ImproperUniform(constraints.interval(-1, 1), default.batch_shape, ())
        matrix[..., rows[j], columns[j]] = site_value(f"fixed[{name!r}]", fixed[name], allowed)
    matrix = matrix + matrix.mT + np.eye(matrix.shape[-1])
    if len(names) < len(rows) or np.linalg.eigvalsh(matrix).min() < 1e-12:
        raise InputError(
            "fixed[{name!r}] needs every correlation of its term to be fixed, at values that form a positive definite "
            "matrix. For correlations of 0, write the term with ||.",
            cause="invalid argument",
            argument="fixed",
            name=next(iter(names.values())),
        )
    return np.linalg.cholesky(matrix)
