"""Report sections for mixtures, discriminants and hidden Markov models."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from pgm.inference import CategoricalEmission, FullGaussian, take
from pgm.models import HiddenMarkovModel, LatentEstimator

from .page import Grid, Section
from .plots import BLUE, GREY, INK, PALETTE, panels, short
from .subject import Subject

_CURVES = 200  # draws behind a band
_OUTLINES = 20
_MOST_COLUMNS = 6
_MOST_STEPS = 2000
_MOST_POINTS = 1000
_RADIUS = np.sqrt(-2 * np.log(0.1))  # of the circle that holds 90% of a standard normal in two dimensions


def components_section(subject: Subject) -> Section | None:
    model, fit = subject.model, subject.fit
    if not isinstance(model, LatentEstimator):
        return None
    emission, noun, X = fit.model.emission, model._noun, fit.model.read(subject.some_rows.X)
    picks = np.unique(np.linspace(0, fit.result.n_draws - 1, _CURVES).astype(int))
    draws = {site: value[picks] for site, value in fit.result.flat().items()}
    values, names = emission.marginal(draws), [short(name) for name in subject.axes.coords["feature"]]
    labels = [f"{noun} {short(label, 20)}" for label in subject.axes.coords[noun]]
    title = "Classes" if noun == "class" else f"{noun.capitalize()}s"
    if isinstance(emission, CategoricalEmission):
        symbols = pd.Index(subject.axes.coords["symbol"], name="symbol")
        table = pd.DataFrame(values["probs"].mean(0).T, symbols, labels)
        return Section(title, ["The probability of each symbol in each state.", Grid.of(table[:50])])
    if isinstance(model, HiddenMarkovModel):
        weights = np.tile(model._smoothed(subject.data, _CURVES).mean(0), (len(picks), 1))
    else:
        weights = draws[fit.model.tables[0]]

    def marginal(axes: Any, j: int) -> None:
        x, counts = X[~np.isnan(X[:, j]), j], emission.family.domain == "count"
        low, high = np.quantile(x, [0.001, 0.999])
        low, high = low - 0.1 * (high - low or 1), high + 0.1 * (high - low or 1)
        grid, edges = np.linspace(low, high, 150), np.linspace(low, high, int(np.clip(len(x) ** 0.5 * 1.5, 10, 40)))
        if counts:
            grid = np.unique(grid.round().clip(min=0))
            edges = np.arange(grid[0] - 0.5, high + 1, np.ceil(edges[1] - edges[0]))
        axes.stairs(np.histogram(x, edges)[0] / len(x) / np.diff(edges), edges, fill=True, color=GREY, alpha=0.4)
        frozen = emission.family.frozen({name: value[..., j, None] for name, value in values.items()})
        curves = weights[..., None] * (frozen.pmf(grid) if counts else frozen.pdf(grid))
        for k, label in enumerate(labels):
            axes.fill_between(grid, *np.quantile(curves[:, k], [0.05, 0.95], axis=0), color=_color(k), alpha=0.25, lw=0)
            axes.plot(grid, curves[:, k].mean(0), color=_color(k), lw=1.3, label=_if_few(label, labels))
        axes.set(xlabel=names[j], yticks=[])
        axes.spines["left"].set_visible(False)

    def joint(axes: Any, pair: tuple[int, int]) -> None:
        both, angles = list(pair), np.linspace(0, 2 * np.pi, 60)
        axes.scatter(*X[:: 1 + len(X) // _MOST_POINTS, both].T, s=6, color=GREY, lw=0)
        if isinstance(emission, FullGaussian):
            roots = np.linalg.cholesky(emission.covariances(draws)[..., both, :][..., both])
        else:
            roots = values["scale"][..., both, None] * np.eye(2)
        rings = values["mean"][..., both, None] + roots @ (_RADIUS * np.stack([np.cos(angles), np.sin(angles)]))
        for k, label in enumerate(labels):
            for ring in rings[:: -(-len(rings) // _OUTLINES), k]:
                axes.plot(*ring, color=_color(k), lw=0.8, alpha=0.3 if fit.is_posterior else 1)
            axes.plot([], [], color=_color(k), lw=1.3, label=_if_few(label, labels))  # a faint one would not show
        axes.set(xlabel=names[pair[0]], ylabel=names[pair[1]])

    shown = np.flatnonzero(~np.isnan(X).all(0))[:_MOST_COLUMNS].tolist()
    if not shown:
        return None
    text = f"Each {noun}'s share of the density, over a histogram of the data."
    held = ", with each state's share of the steps held at its mean" * isinstance(model, HiddenMarkovModel)
    text += f" Bands hold 90% of the draws{held}." * fit.is_posterior
    text += f" These are the first {len(shown)} of {X.shape[1]} columns." * (len(shown) < X.shape[1])
    blocks = [
        text + subject.sample_notice,
        panels(shown, marginal, f"{title} over the data", 2 if len(shown) in (1, 2, 4) else 3, 2.4),
    ]
    if emission.family.domain == "real" and (pairs := list(itertools.combinations(shown[:3], 2))):
        text = f"Outlines hold 90% of a {noun}." + " Each belongs to one draw." * fit.is_posterior
        blocks += [text, panels(pairs, joint, f"{title} over pairs of columns", max(len(pairs), 2), 3.2)]
    return Section(title, blocks)


def states_section(subject: Subject) -> Section | None:
    model = subject.model
    if not isinstance(model, HiddenMarkovModel):
        return None
    size, data = subject.fit.model.size, subject.data
    probs, X = model._smoothed(data, _CURVES)[:_MOST_STEPS], subject.fit.model.read(data.X)[:_MOST_STEPS]
    steps, names = np.arange(len(X)), subject.axes.coords["feature"]
    labels = [f"state {k}" for k in range(size)]

    def draw(axes: Any, j: int | None) -> None:
        if j is None:
            colors, named = map(_color, range(size)), [_if_few(label, labels) for label in labels]
            axes.stackplot(steps, probs.T, colors=list(colors), labels=named, step="mid", alpha=0.85, lw=0)
            axes.set(ylim=(0, 1), xlabel="step", ylabel="probability")
        else:
            axes.plot(steps, X[:, j], color=GREY, lw=0.6, zorder=1)
            axes.scatter(steps, X[:, j], s=9, c=[_color(k) for k in probs.argmax(1)], lw=0)
            axes.set_ylabel(short(names[j], 24))
            _name_symbols(axes, subject)
        for start in np.flatnonzero(data.y[: len(X), 0])[1:50]:
            axes.axvline(start - 0.5, color=INK, lw=0.6, ls=":")
        axes.set_xlim(-0.5, len(X) - 0.5)

    text = "The data, coloured by the most probable state, and the probability of each state given the whole sequence."
    text += f" These are the first {len(X):,} of {len(data.X):,} steps." * (len(X) < len(data.X))
    with np.errstate(divide="ignore"):
        lasting = np.median(1 / (1 - subject.fit.result.flat()["transition"].diagonal(0, 1, 2)), 0)
    table = pd.DataFrame(model.transmat_, pd.Index(labels, name="from"), [f"to {k}" for k in range(size)])
    figure = panels([*range(min(X.shape[1], 3)), None], draw, "State probabilities over time", 1, 1.6)
    return Section("States over time", [text, figure, Grid.of(table.assign(**{"expected stay, steps": lasting}))])


def forecast_section(subject: Subject) -> Section | None:
    model = subject.model
    if not isinstance(model, HiddenMarkovModel):
        return None
    start = np.flatnonzero(subject.data.y[:, 0])[-1]
    last = take(subject.data, slice(start, None))
    horizon, names = int(np.clip(len(last.X) // 5, 5, 20)), subject.fit.encoding.schema.names
    table, past = model._forecast(last, horizon, 0.9), last.X[-4 * horizon :]
    ahead = np.arange(1, horizon + 1)

    def draw(axes: Any, j: int) -> None:
        axes.set(xlabel="steps after the end", ylabel=short(names[j], 24))
        if isinstance(subject.fit.model.emission, CategoricalEmission):
            for k, symbol in enumerate(np.argsort(-table.mean().to_numpy())[: len(PALETTE)]):
                axes.plot(
                    ahead, table.iloc[:, symbol], color=_color(k), label=f"symbol {short(table.columns[symbol], 20)}"
                )
            axes.set(ylim=(0, 1), ylabel="probability")
            return
        own = table.iloc[j :: len(names)]
        axes.plot(np.arange(1 - len(past), 1), past[:, j], color=INK, lw=1, label="observed")
        axes.fill_between(ahead, own["low"], own["high"], color=BLUE, alpha=0.25, lw=0, label="90% interval")
        axes.plot(ahead, own["mean"], color=BLUE, lw=1.5, label="forecast mean")

    text = "What the model expects after the last sequence ends."
    text += (
        ""
        if subject.fit.is_posterior
        else " It takes the estimates as known; use method='mcmc' to allow for their error."
    )
    return Section("Forecast", [text, panels(subject.fit.model.columns[:3].tolist(), draw, "Forecasts", 1, 2.0)])


def _color(k: int) -> str:
    return PALETTE[k % len(PALETTE)]


def _if_few(label: str, labels: list[str]) -> str:
    """Matplotlib leaves a label that starts with an underscore out of the legend."""
    return label if len(labels) <= len(PALETTE) else "_"


def _name_symbols(axes: Any, subject: Subject) -> None:
    if 0 < len(symbols := subject.axes.coords.get("symbol", ())) <= 8:
        axes.set_yticks(range(len(symbols)), [short(symbol, 12) for symbol in symbols])


SECTIONS = (components_section, states_section, forecast_section)
