"""Report sections about the model and its parameters."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.stats
from scipy.ndimage import gaussian_filter1d

from pgm.core.errors import listing
from pgm.core.records import Sites
from pgm.inference import ESS_A_CHAIN, R_HAT_LIMIT, site_graph
from pgm.io.drawing import draw_sites
from pgm.models import labelled_cells, summarize

from .charts import Chart, sheet, stairs
from .page import Block, Grid, Image, Lines, Section
from .plots import BLUE, GREY, INK, PALETTE, short
from .subject import Subject

_MOST_PARAMETERS = 1000  # in the table; ArviZ takes a few milliseconds for each
_MOST_PANELS = 12
_MOST_ALIKE = 4  # sites of one kind that the graph shows one by one
_MOST_BOXES = 24


class _Parameter(NamedTuple):
    label: str
    site: str
    cell: int


def model_section(subject: Subject) -> Section:
    model, fit = subject.model, subject.fit
    values = {site: value[0, 0] for site, value in fit.result.draws.items()}
    sites = site_graph(fit.model, fit.model.padded(subject.some_rows), values)
    shown = _boxes(sites)
    place = {name: i for i, name in enumerate(name for name in sites if shown[name] == name)}
    edges = {(place[shown[parent]], place[shown[name]]) for name, site in sites.items() for parent in site.parents}
    boxes = []
    for name in place:
        site, others = sites[name], sum(first == name for first in shown.values()) - 1
        size = f"and {others} more" if others else " x ".join(map(str, site.shape))
        boxes.append(([name, *filter(None, (site.distribution, size))], site.role))
    graph = Image(draw_sites(boxes, sorted((a, b) for a, b in edges if a != b)), "The model as a graph", "picture")
    key = "Shaded sites are observed, open ones are estimated, and square ones are given."
    return Section("Model", [graph, key, Lines(model._prior_lines())])


def _boxes(sites: dict[str, Any]) -> dict[str, str]:
    """Each site's box, by the first site in it. A wide table has a site for each column, and those share one.

    Sites are alike if they have one distribution and, as far as the graph stays small, alike parents and children.
    So a label does not share a box with the columns that depend on it.
    """

    def firsts(kinds: Mapping[str, Hashable]) -> dict[str, str]:
        first: dict[Hashable, str] = {}
        return {name: first.setdefault(kind, name) for name, kind in kinds.items()}

    def shown(first: dict[str, str]) -> dict[str, str]:
        sizes = Counter(first.values())
        return {name: own if sizes[own] > _MOST_ALIKE else name for name, own in first.items()}

    first = firsts({name: (site.role, site.distribution) for name, site in sites.items()})
    while True:
        neighbours = {name: {("parent", first[parent]) for parent in site.parents} for name, site in sites.items()}
        for name, site in sites.items():
            for parent in site.parents:
                neighbours[parent].add(("child", first[name]))
        finer = firsts({name: (first[name], frozenset(neighbours[name])) for name in sites})
        if finer == first or len(set(shown(finer).values())) > _MOST_BOXES:
            return shown(first)
        first = finer


def priors_section(subject: Subject) -> Section | None:
    if not subject.fit.is_posterior or not (parameters := _parameters(subject)):
        return None
    title = "Priors against posteriors"
    if subject.prior_draws is None:
        return Section(title, ["A prior is improper or has no sampler, so there is nothing to draw."])
    parameters = [parameter for parameter in parameters if parameter.site in subject.prior_draws]
    prior, posterior = (_columns(draws, parameters) for draws in (subject.prior_draws, subject.fit.result.flat()))
    prior_ends, ends = (np.quantile(draws, [0.0005, 0.05, 0.95, 0.9995], axis=0) for draws in (prior, posterior))
    clash = (ends[1] > prior_ends[3]) | (ends[2] < prior_ends[0])
    kept = (ends[2] - ends[1]) / np.maximum(prior_ends[2] - prior_ends[1], 1e-300)

    # Clashes first; then, taking the sites in turn, the parameters that the data moved least.
    order = np.argsort(-kept, kind="stable")
    turn = np.empty(len(order))
    for site in {parameter.site for parameter in parameters}:
        own = [i for i in order if parameters[i].site == site]
        turn[own] = np.arange(len(own))
    chosen = np.sort(np.lexsort((-kept, turn, ~clash))[:_MOST_PANELS])

    def chart(i: int) -> Chart:
        own = Chart(short(parameters[i].label), yticks={})
        limits = min(prior_ends[1, i], ends[0, i]), max(prior_ends[2, i], ends[3, i])
        _density(own, prior[:, i], limits, GREY, "prior")
        _density(own, posterior[:, i], limits, BLUE, "posterior")
        return own

    text = (
        "Each curve is scaled to the same height, and a prior's tails may be cut off. Where the two are alike, the "
        "answer rests on the prior."
    )
    if len(chosen) < len(parameters):
        text += f" These are the {len(chosen)} parameters, across the sites, that clash with it or depend on it most."
    section = Section(title, [text, sheet(list(map(chart, chosen)), "Prior and posterior densities", height=1.5)])
    if clash.any():
        section.cautions.append(
            f"The posterior of {listing([parameters[i].label for i in np.flatnonzero(clash)], 4)} lies outside "
            "nearly all of its prior. Check the units and the class of the belief or prior behind it."
        )
    return section


def _density(chart: Chart, draws: np.ndarray, limits: tuple[float, float], color: str, label: str) -> None:
    """A smoothed histogram within ``limits``, scaled to a peak of 1."""
    low, high = np.clip(np.quantile(draws, [0.001, 0.999]), *limits)
    if not high - low > 1e-9 * max(abs(low), abs(high)):
        chart.lines([low, low], [0, 1], color, 1.5, label)
        return
    counts, edges = np.histogram(draws, 80, (low, high))
    smooth = gaussian_filter1d(counts.astype(float), 2.5)
    centers, heights = (edges[1:] + edges[:-1]) / 2, smooth / max(smooth.max(), 1e-9)
    chart.lines(centers, heights, color, 0.8)
    chart.band(centers, 0, heights, color, 0.6, label)


def summary_section(subject: Subject) -> Section | None:
    if not (parameters := _parameters(subject)):
        return None
    total = sum(len(free) for _, free, _ in labelled_cells(subject.fit, subject.axes))
    table = summarize(subject.fit, subject.axes, 0.9, _step(total))
    section = Section("Summary" if subject.fit.is_posterior else "Estimates", [])
    if subject.fit.is_posterior:
        section.blocks.append("Posterior means and standard deviations, with equal-tailed 90% intervals.")
    if len(table) < total:
        section.blocks.append(f"This is an even sample of the {total:,} parameters; summary() has all.")
    if "ok" not in table:
        section.blocks.append(Grid.of(table))
        return section

    failing = ~table.pop("ok").to_numpy()
    if subject.fit.result.diagnostics["solver"] in ("exact", "fixed"):
        failing[:] = False  # independent draws can be few, but cannot fail to converge
    n_chains = subject.fit.result.shape[0]
    section.blocks[0] = (
        f"{section.blocks[0]} A row fails, and comes first, if R-hat is above {R_HAT_LIMIT} or an effective "
        f"sample size is below {ESS_A_CHAIN * n_chains}."
    )
    order = np.argsort(~failing, kind="stable")
    shown = table.round({"ess_bulk": 0, "ess_tail": 0}).assign(r_hat=table["r_hat"].map("{:.3f}".format))
    section.blocks.append(Grid.of(shown.iloc[order], failing[order]))
    if failing.any() and not subject.fit.result.diagnostics["problems"]:
        section.problems.append(
            f"R-hat or the effective sample size fails for {listing(table.index[failing], 4)}. Raise num_samples."
        )
    worst = np.lexsort((table["ess_bulk"], ~failing))[:4]
    section.blocks += _chain_plots(subject, [parameters[i] for i in worst])
    return section


def _chain_plots(subject: Subject, parameters: list[_Parameter]) -> list[Block]:
    result = subject.fit.result
    draws = _columns(result.flat(), parameters).reshape(*result.shape, -1)
    n_chains, n_draws = result.shape

    charts, every = [], np.arange(0, n_draws, 1 + n_draws // 1001)
    for i, (label, _, _) in enumerate(parameters):
        trace = Chart(f"{short(label, 55)}: trace")
        chains = {chain + 0.4: str(chain) for chain in range(n_chains)}
        ranked = Chart(f"{short(label, 55)}: ranks", ylabel="chain", xticks={}, yticks=chains)
        ranks = scipy.stats.rankdata(draws[..., i]).reshape(n_chains, n_draws)
        for chain in range(n_chains):
            counts, edges = np.histogram(ranks[chain], 20, (0.5, ranks.size + 0.5))
            (x, heights), color = stairs(edges, (counts * 10 / n_draws).clip(max=0.98)), PALETTE[chain % len(PALETTE)]
            trace.lines(every, draws[chain, every, i], color, 0.4, opacity=0.8)
            ranked.band(x, chain, chain + heights, color, 0.8)
            ranked.lines(edges[[0, -1]], chain + 0.5, INK, 0.5, stroke_dasharray="1 1.5")
        charts += [trace, ranked]
    return [
        "Traces and rank histograms of the parameters that mix worst. Chains that agree have overlapping traces, "
        "and ranks that stay level with the dotted lines.",
        sheet(charts, "Trace and rank plots", columns=2, height=1.5),
    ]


def _step(total: int) -> int:
    return max(1, -(-total // _MOST_PARAMETERS))


def _parameters(subject: Subject) -> list[_Parameter]:
    if "judged_on" in subject.fit.result.diagnostics:
        return []  # a network's weights mean nothing one by one
    every = [
        _Parameter(label, site, cell)
        for site, free, labels in labelled_cells(subject.fit, subject.axes)
        for cell, label in zip(free, labels, strict=True)
    ]
    return every[:: _step(len(every))]


def _columns(draws: Sites, parameters: list[_Parameter]) -> np.ndarray:
    flat = {site: value.reshape(len(value), -1) for site, value in draws.items()}
    return np.column_stack([flat[site][:, cell] for _, site, cell in parameters])
