"""Report sections for mixtures, discriminants and hidden Markov models."""

import itertools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from pgm.core.records import Sites
from pgm.core.tables import dense
from pgm.inference import Correlated, Fitted, Gaussian, Part, take
from pgm.models import BaseNaiveBayes, Grouped, HiddenMarkovModel

from .page import Block, Grid, Section
from .plots import BLUE, GREY, INK, PALETTE, panels, short
from .subject import Subject

_CURVES = 200  # draws behind a band
_OUTLINES = 20
_MOST_COLUMNS = 6
_MOST_STEPS = 2000
_MOST_POINTS = 1000
_RADIUS = np.sqrt(-2 * np.log(0.1))  # of the circle that holds 90% of a standard normal in two dimensions


if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Components(NamedTuple):
    """Some draws of a fit's groups, beside some of its rows."""

    subject: Subject
    draws: Sites
    weights: np.ndarray  # (draws, groups)
    labels: list[str]

    def name(self, j: int) -> str:
        return short(self.subject.fit.encoding.schema.names[j])

    def column(self, j: int) -> np.ndarray:
        return dense(self.subject.some_rows.X[:, [j]])[:, 0]

    def level_table(self, part: Part) -> Grid:
        schema, probs = self.subject.fit.encoding.schema, part.in_use(self.draws)["probs"].mean(0).T
        if part.family.domain == "category":
            name = "symbol" if part.sites == ("probs",) else self.name(part.columns[0])
            index = pd.Index(schema.levels[part.columns[0]], name=name)
        else:
            shown = [
                f"{self.name(j)}[{schema.levels_of(j)[-1]}]" if part.family.domain == "binary" else self.name(j)
                for j in part.modelled
            ]
            index = pd.Index(shown, name="column")
        return Grid.of(pd.DataFrame(probs, index, self.labels)[:50])

    def marginal(self, axes: "Axes", place: tuple[Part, int]) -> None:
        part, i = place
        x, family = (x := self.column(part.modelled[i]))[~np.isnan(x)], part.family
        low, high = np.quantile(x, [0.001, 0.999])
        margin = 0.1 * (high - low or 1) * (isinstance(family, Gaussian) and family.domain == "real")
        low, high = low - margin, max(high + margin, low + 1e-9 * abs(low))
        grid, edges = np.linspace(low, high, 150), np.linspace(low, high, int(np.clip(len(x) ** 0.5 * 1.5, 10, 40)))
        if not family.continuous:
            grid, step = np.unique(grid.round()), max(1, np.ceil(edges[1] - edges[0]))
            edges = np.arange(grid[0] - 0.5, high + step, step)
        axes.stairs(np.histogram(x, edges)[0] / len(x) / np.diff(edges), edges, fill=True, color=GREY, alpha=0.4)
        values = family.marginal(Fitted.of(part, self.draws, len(self.labels)).flat())
        own = Gaussian() if "mean" in part.sites else family
        logs = np.asarray(own.scorer(values).cells(np.tile(grid[:, None], len(part.modelled))))[..., i]
        curves = self.weights[..., None] * np.exp(logs.T).reshape(*self.weights.shape, -1)
        for k, label in enumerate(self.labels):
            axes.fill_between(grid, *np.quantile(curves[:, k], [0.05, 0.95], axis=0), color=_color(k), alpha=0.25, lw=0)
            axes.plot(grid, curves[:, k].mean(0), color=_color(k), lw=1.3, label=_if_few(label, self.labels))
        axes.set(xlabel=self.name(part.modelled[i]), yticks=[])
        axes.spines["left"].set_visible(False)

    def joint(self, axes: "Axes", places: tuple[tuple[Part, int], tuple[Part, int]]) -> None:
        part, both, angles = places[0][0], [i for _, i in places], np.linspace(0, 2 * np.pi, 60)
        x, y = map(self.column, part.modelled[both])
        every = 1 + len(x) // _MOST_POINTS
        axes.scatter(x[::every], y[::every], s=6, color=GREY, lw=0)
        values = part.family.marginal(own := part.own(self.draws))
        if isinstance(part.family, Correlated):
            roots = np.linalg.cholesky(part.family.covariances(own)[..., both, :][..., both])
        else:
            roots = np.asarray(values["scale"])[..., both, None] * np.eye(2)
        rings = values["mean"][..., both, None] + roots @ (_RADIUS * np.stack([np.cos(angles), np.sin(angles)]))
        for k, label in enumerate(self.labels):
            for ring in rings[:: -(-len(rings) // _OUTLINES), k]:
                axes.plot(*ring, color=_color(k), lw=0.8, alpha=0.3 if self.subject.fit.is_posterior else 1)
            axes.plot([], [], color=_color(k), lw=1.3, label=_if_few(label, self.labels))  # a faint one would not show
        axes.set(xlabel=self.name(part.modelled[both[0]]), ylabel=self.name(part.modelled[both[1]]))


def components_section(subject: Subject) -> Section | None:
    model, fit = subject.model, subject.fit
    if not subject.is_program or not isinstance(fit.model, Grouped) or isinstance(model, BaseNaiveBayes):
        return None
    noun, picks = fit.model.noun, np.unique(np.linspace(0, fit.result.n_draws - 1, _CURVES).astype(int))
    draws = {site: value[picks] for site, value in fit.result.flat().items()}
    if isinstance(model, HiddenMarkovModel):
        weights = np.tile(model._smoothed(subject.data, _CURVES).mean(0), (len(picks), 1))
    else:
        weights = draws[fit.model.assignment.tables[0]]
    own = _Components(subject, draws, weights, [f"{noun} {short(label, 20)}" for label in subject.axes.coords[noun]])
    title, blocks = "Classes" if noun == "class" else f"{noun.capitalize()}s", list[Block]()
    if tables := [own.level_table(part) for part in fit.model.active if part.family.is_table]:
        blocks += [f"The probability of each {'symbol' if noun == 'state' else 'level'} in each {noun}.", *tables[:20]]
    places = [(part, i) for part in fit.model.active if not part.family.is_table for i in range(len(part.modelled))]
    if shown := list(
        itertools.islice((at for at in places if not np.isnan(own.column(at[0].modelled[at[1]])).all()), _MOST_COLUMNS)
    ):
        text = f"Each {noun}'s share of the density, over a histogram of the data."
        held = ", with each state's share of the steps held at its mean" * isinstance(model, HiddenMarkovModel)
        text += f" Bands hold 90% of the draws{held}." * fit.is_posterior
        text += f" These are the first {len(shown)} of {len(places)} columns." * (len(shown) < len(places))
        columns = 2 if len(shown) in (1, 2, 4) else 3
        blocks += [text + subject.sample_notice, panels(shown, own.marginal, f"{title} over the data", columns, 2.4)]
    if pairs := list(itertools.combinations([place for place in shown if "mean" in place[0].sites][:3], 2)):
        text = f"Outlines hold 90% of a {noun}." + " Each belongs to one draw." * fit.is_posterior
        blocks += [text, panels(pairs, own.joint, f"{title} over pairs of columns", max(len(pairs), 2), 3.2)]
    return Section(title, blocks) if blocks else None


def states_section(subject: Subject) -> Section | None:
    model = subject.model
    if not isinstance(model, HiddenMarkovModel):
        return None
    size, data = subject.fit.model.size, subject.data
    probs, X = model._smoothed(data, _CURVES)[:_MOST_STEPS], subject.fit.model.parts[0].read(data.X)[:_MOST_STEPS]
    steps, names = (
        np.arange(len(X)),
        [subject.fit.encoding.schema.names[j] for j in subject.fit.model.parts[0].modelled],
    )
    labels = [f"state {k}" for k in range(size)]

    def draw(axes: "Axes", j: int | None) -> None:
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

    def draw(axes: "Axes", j: int) -> None:
        axes.set(xlabel="steps after the end", ylabel=short(names[j], 24))
        if "symbol" in subject.axes.coords:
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
    return Section(
        "Forecast", [text, panels(subject.fit.model.parts[0].modelled[:3].tolist(), draw, "Forecasts", 1, 2.0)]
    )


def _color(k: int) -> str:
    return PALETTE[k % len(PALETTE)]


def _if_few(label: str, labels: list[str]) -> str:
    """Matplotlib leaves a label that starts with an underscore out of the legend."""
    return label if len(labels) <= len(PALETTE) else "_"


def _name_symbols(axes: "Axes", subject: Subject) -> None:
    if 0 < len(symbols := list(subject.axes.coords.get("symbol", ()))) <= 8:
        axes.set_yticks(range(len(symbols)), [short(symbol, 12) for symbol in symbols])


SECTIONS = (components_section, states_section, forecast_section)
