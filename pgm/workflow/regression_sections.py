"""Report sections for a regression from a formula: what a paper needs of it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import scipy.stats

from pgm.core.errors import InputError, listing
from pgm.core.priors import describe
from pgm.io.tables import csv_text
from pgm.models import Regression

from .page import Block, Download, Grid, Lines, Section, figure
from .plots import BLUE, GREY, panels, short
from .subject import Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TERMS, _MOST_PANELS, _MOST_LEVELS = 40, 6, 200
_AVERAGED_ROWS = 100
_REPLICATES = 400
_OF_COUNTS = {
    "share of zeros": lambda y: (y == 0).mean(-1),
    "dispersion: variance / mean": lambda y: y.var(-1) / np.maximum(y.mean(-1), 1e-300),
    "largest value": lambda y: y.max(-1),
}
_OF_NUMBERS = {
    "standard deviation": lambda y: y.std(-1),
    "skewness": lambda y: scipy.stats.skew(y, -1),
    "smallest value": lambda y: y.min(-1),
    "largest value": lambda y: y.max(-1),
}
_ALTERNATIVES = {
    "gaussian": "'student_t', or for positive values 'lognormal' or 'gamma'",
    "poisson": "'negative_binomial', or one that is zero-inflated",
    "negative_binomial": "'zero_inflated_negative_binomial'",
    "zero_inflated_poisson": "'zero_inflated_negative_binomial'",
}
_LATEX_SIGNS = str.maketrans({"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}"})


def _of_regression(build: Callable[[Subject, Regression], Section | None]) -> Callable[[Subject], Section | None]:
    return lambda subject: build(subject, subject.model) if isinstance(subject.model, Regression) else None


@_of_regression
def equation_section(subject: Subject, model: Regression) -> Section:
    encoding, family = model._encoding, subject.fit.model.family
    first, *_, last = ["", ""] if encoding.classes is None else model.classes_.tolist()
    response = encoding.formula.response_name or "y"
    lines = [family.notation.format(y=response, name=encoding.family, link=family.link, first=first, last=last)]
    for linear, design in zip(encoding.layout.linear, encoding.designs.values(), strict=True):
        terms = ["offset"] * design.has_offset + [linear.named("intercept")] * (linear.intercept_site in model.params_)
        terms += [f"b[{linear.named(name)}] * {name}" for name in design.names[:_MOST_TERMS]]
        terms += ["..."] * (len(design.names) > _MOST_TERMS)
        terms += [_effect(g.name, own) + f" * {own}" * (own != "1") for g in design.groups for own in g.terms]
        left = f"{family.auxiliary[linear.parameter]}({linear.parameter})" if linear.parameter else "eta"
        lines.append(f"{left} = {' + '.join(terms) or 0}")
    for group in encoding.formula.groups:
        spreads = ", ".join(f"sd({own}|{group.name})" for own in group.terms)
        kind = "" if len(group.terms) == 1 else ", correlated" if group.correlated else ", independent"
        effects = ", ".join(_effect(group.name, own) for own in group.terms)
        lines.append(f"{effects} ~ Normal(0, {spreads}){kind}, for each of {len(group.levels):,} levels")
    blocks: list[Block] = [f"The formula is {encoding.formula.formula.text}. For each row:", Lines(lines)]
    if model.diagnostics_["method"] == "mle":
        return Section("Equations and priors", [*blocks, "Maximum likelihood uses no priors."])
    note = "A prior that is centred holds at the columns' means, so that their origins do not matter."
    return Section(
        "Equations and priors", [*blocks, f"The priors follow. {note}", Lines(list(_priors(subject, model)))]
    )


def _effect(group: str, term: str) -> str:
    return f"u[{term}|{group}]"


def _priors(subject: Subject, model: Regression) -> Iterator[str]:
    """By term where each has a prior of its own, and else by site."""
    definition, encoding = subject.fit.model, model._encoding
    names = {
        linear.coef_site: [f"b[{linear.named(name)}]" for name in design.names]
        for linear, design in zip(encoding.layout.linear, encoding.designs.values(), strict=True)
    }
    for site, prior in definition.priors.items():
        is_plain = type(prior) is dist.Normal and len(prior.batch_shape) == 1 and site not in definition.pinned
        if site in names and is_plain and site not in definition.fixed and len(names[site]) <= _MOST_TERMS:
            cells = zip(names[site], *np.broadcast_arrays(prior.loc, prior.scale), strict=True)
            yield from (f"{name} ~ {describe(dist.Normal(loc, scale))}" for name, loc, scale in cells)
        elif names.get(site, True):
            yield definition.prior_line(site, False)


@_of_regression
def coefficient_section(subject: Subject, model: Regression) -> Section | None:
    coefficients = _flat(model.coefficients())
    if (table := pd.concat([coefficients, _flat(model.variance_components())])).empty:
        return None
    text = "Estimates with standard errors and 90% intervals, from the observed information."
    if subject.fit.is_posterior:
        text = "Posterior means and standard deviations, with equal-tailed 90% intervals."
    blocks: list[Block] = [text, Grid.of(table)]
    blocks += [Download("coefficients.csv", csv_text(table.reset_index())), Download("coefficients.tex", _latex(table))]
    slopes = coefficients[~coefficients.index.str.endswith("intercept")].dropna(subset="estimate")[:_MOST_TERMS]

    def draw(axes: Axes, _: None) -> None:
        places = -np.arange(len(slopes))
        axes.axvline(0, color=GREY, lw=1)
        axes.hlines(places, slopes["low"], slopes["high"], color=BLUE, lw=1.5)
        axes.plot(slopes["estimate"], places, "o", color=BLUE, ms=4)
        axes.set_yticks(places, [short(name, 32) for name in slopes.index])
        axes.set(ylim=(0.4 - len(slopes), 0.6), xlabel="change in eta for one unit of the term, with its 90% interval")

    if len(slopes):
        blocks.append(panels([None], draw, "Forest plot of the coefficients", 1, 0.5 + 0.24 * len(slopes)))
    return Section("Coefficients", blocks)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    labels = [": ".join(map(str, own)) if isinstance(own, tuple) else str(own) for own in table.index]
    return table.set_axis(pd.Index(labels, dtype=str, name="term"))


def _latex(table: pd.DataFrame) -> str:
    """For the booktabs package. Braces keep a leading bracket or star from joining the line before."""
    styled = table.rename_axis(None).style.format(lambda value: f"${figure(value)}$" if pd.notna(value) else "")
    styled = styled.format_index(lambda name: f"{{{name.translate(_LATEX_SIGNS)}}}", escape="latex")
    return str(styled.to_latex(hrules=True))


@_of_regression
def group_section(subject: Subject, model: Regression) -> Section | None:
    tables = {}
    for name in dict.fromkeys(group.name for group in model._encoding.formula.groups):
        table = model.group_effects(name)
        for key, own in table.groupby([level for level in table.index.names if level != "level"], sort=False):
            *classes, term = key
            tables[": ".join([*map(str, classes), _effect(name, term)])] = own.sort_values("estimate")

    def draw(axes: Axes, title: str) -> None:
        own = tables[title]
        own = own.iloc[np.linspace(0, len(own) - 1, min(len(own), _MOST_LEVELS)).astype(int)]
        axes.axhline(0, color=GREY, lw=1)
        axes.vlines(range(len(own)), own["low"], own["high"], color=BLUE, lw=1, alpha=0.5)
        axes.plot(range(len(own)), own["estimate"], ".", color=BLUE)
        labels = [short(level, 10) for level in own.index.get_level_values("level")] * (len(own) <= 25)
        axes.set_xticks(range(len(labels)), labels, rotation=90)
        axes.set_title(short(title, 50))

    text = "Each group's departure from the population terms, in ascending order, with its 90% interval."
    shown = list(tables)[:_MOST_PANELS]
    return Section("Group effects", [text, panels(shown, draw, "Group effects", 2, 2.4)]) if shown else None


@_of_regression
def effect_section(subject: Subject, model: Regression) -> Section | None:
    designs, rows = model._encoding.designs.values(), pd.DataFrame(subject.X)
    columns = {name: levels for design in designs for name, levels in design.predictors.items()}
    shown = [name for name, levels in columns.items() if len(levels or ()) <= _MOST_TERMS][:_MOST_PANELS]
    some = subject.rng.permutation(len(rows))[:_AVERAGED_ROWS]

    def draw(axes: Axes, name: Hashable) -> None:
        at: dict[Hashable, object] | Hashable = name
        if columns[name] is None and (column := rows[name].dropna()).dtype.kind in "iuf":
            at = {name: np.unique(column) if column.nunique() < 10 else np.linspace(column.min(), column.max(), 25)}
        model.plot_effects(rows.iloc[some], at, ax=axes, sample_weight=subject.data.weight[some])
        axes.set_ylabel(short(axes.get_ylabel(), 34))

    if not shown:
        return None
    text = f"The mean response as one column is changed, with its 90% band, averaged over {len(some)} of the rows."
    try:
        return Section("Effects", [text, panels(shown, draw, "Effect curves", 2, 2.6)])
    except InputError as error:
        return Section("Effects", [str(error)])


@_of_regression
def family_section(subject: Subject, model: Regression) -> Section | None:
    """Statistics of the response that a wrong family gets wrong."""
    fit, data = subject.fit, subject.some_rows
    if fit.encoding.classes is not None:
        return None
    picks = np.linspace(0, fit.result.n_draws - 1, _REPLICATES).astype(int)
    draws = {site: value[picks] for site, value in fit.result.flat().items()}
    both = np.vstack([data.y, fit.model.replicate(fit, data, draws, subject.rng)["y"]])
    statistics = _OF_COUNTS if fit.model.family.domain in ("count", "successes") else _OF_NUMBERS
    values = np.array([statistic(both) for statistic in statistics.values()])
    observed, simulated = values[:, 0], values[:, 1:]
    low, high = np.quantile(simulated, [0.05, 0.95], axis=1)
    table = pd.DataFrame({"observed": observed, "simulated, 5%": low, "simulated, 95%": high}, list(statistics))
    failing = (observed < simulated.min(1)) | (observed > simulated.max(1))
    text = f"The response beside {_REPLICATES} data sets simulated from the fit. {subject.rows_notice}"
    section = Section("Checks of the family", [text + subject.sample_notice, Grid.of(table, failing)])
    if failing.any():
        other = f"the family {own}" if (own := _ALTERNATIVES.get(fit.encoding.family)) else "another family"
        section.cautions.append(
            f"No simulated data set is as extreme as the data in: {listing(table.index[failing])}. Try {other}, or "
            "add the missing terms."
        )
    return section


SECTIONS = (equation_section, coefficient_section, group_section, effect_section, family_section)
