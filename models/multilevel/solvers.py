"""Which solver takes a multilevel regression, where it starts, and what its findings mean to the user."""

from collections.abc import Mapping

import numpy as np

from pgm.core.errors import InputError, listing, warn
from pgm.core.records import Array, Sites
from pgm.core.wording import Message
from pgm.inference import LINKS, Data, Multilevel, Result, pin

from .priors import Baselines
from .reader import FormulaEncoding
from .scales import Scales
from .terms import correlation_names, sd_names

_VANISHED = 1e-6  # of the response's spread


def starting_values(model: Multilevel, encoding: FormulaEncoding, data: Data, scales: Mapping[str, Scales]) -> Sites:
    """No effects, but just off zero, where the derivatives of NumPyro's Bernoulli likelihood are wrong."""
    baselines = Baselines.of(model.family, encoding, data, scales)
    values: dict[str, Array | float] = dict(model.family.typical(baselines.unit))
    for linear in encoding.layout.linear:
        own, level = scales[linear.parameter], baselines.level[linear.parameter]
        level += 1e-3 * (1 if linear.parameter else baselines.unit)
        coef = model.fixed.get(linear.coef_site, pin(level * own.standing, model.pinned.get(linear.coef_site)))
        values |= {linear.coef_site: coef, linear.intercept_site: level - coef @ own.center}
    if "cutpoints" in model.priors:
        shares = np.bincount(data.y, data.weight).cumsum() / data.weight.sum()
        values["cutpoints"] = LINKS[model.family.link].quantile(shares[:-1]) - values["intercept"]
    for term in data.X.groups:
        size = np.sqrt(np.average(term.values**2, 0, data.weight))
        values |= {
            term.sd_site: baselines.unit / 2 / np.where(size > 0, size, 1),
            term.cholesky_site: np.eye(term.width),
        }
    start = {site: np.zeros(prior.shape()) + values[site] for site, prior in model.priors.items()}
    return {site: pin(value, model.pinned.get(site)) for site, value in start.items()} | model.fixed


def explained(result: Result, model: Multilevel, encoding: FormulaEncoding, data: Data, start: Sites) -> Result:
    """A point fit, with its parameters that lie at the end of their range, or have no estimate, said by name."""
    diagnostics, names = dict(result.diagnostics), _entry_names(encoding, data)
    runaway, flat = (
        list(dict.fromkeys(names[site][j % len(names[site])] if site in names else site for site, j in entries))
        for entries in (diagnostics.pop("runaway"), diagnostics.pop("flat"))
    )
    notes, problems = list[str](), list[str]()
    limits = {name: text for name, text in model.family.limits.items() if name in runaway}
    for name, meaning in limits.items():
        template = "The estimate of {name!r} is at the end of its range: {meaning}. A simpler family fits as well."
        notes.append(Message(template, "at a limit", name=name, meaning=meaning))
        warn(notes[-1])
    rest, estimate = [name for name in runaway if name not in limits], result.completed(model).estimate
    has_vanished = diagnostics["problems"] and estimate.get("sigma", np.inf) < _VANISHED * start.get("sigma", 0)
    if has_vanished or {"sigma", "shape", "precision"} & set(rest):
        raise InputError(
            "The terms fit the response exactly, so the noise has no estimate. Remove any term that restates the "
            "response, or give the noise a value in {@fixed}.",
            cause="no estimate",
        )
    if rest:
        template = (
            "The fit improves without end as {names} grows or vanishes, so that has no estimate. Use {@method='map'} "
            "with a proper prior, such as the default."
        )
        problems.append(Message(template, "no estimate", names=listing(rest)))
    if flat:
        template = "The rows cannot tell {names} apart: other values fit as well. Simplify the group terms."
        problems.append(Message(template, "not identified", names=listing(flat)))
    notes += _singular(estimate, encoding, data)
    return result.replace(diagnostics=diagnostics).saying(problems, notes)


def _entry_names(encoding: FormulaEncoding, data: Data) -> dict[str, list[str]]:
    names = {}
    for linear in encoding.layout.linear:
        names[linear.coef_site] = list(map(linear.named, encoding.designs[linear.parameter].names))
        names[linear.intercept_site] = [linear.named("intercept")]
    for term, group in zip(data.X.groups, encoding.formula.groups, strict=True):
        names[term.sd_site] = sd_names(group)
    return names


def _singular(estimate: Sites, encoding: FormulaEncoding, data: Data) -> list[str]:
    notes: list[str] = []
    for term, group in zip(data.X.groups, encoding.formula.groups, strict=True):
        is_zero = (np.atleast_2d(estimate[term.sd_site]) == 0).any(0)
        for name in np.array(sd_names(group))[is_zero]:
            notes.append(
                Message("{name} is estimated at 0: the groups differ no more than chance explains.", name=name)
            )
        if term.has_correlation and not is_zero.any() and abs(np.linalg.det(estimate[term.cholesky_site])).min() < 1e-4:
            template = "The correlations are at the end of their range ({names}): the fit is singular."
            notes.append(Message(template, names=", ".join(correlation_names(group))))
    return notes
