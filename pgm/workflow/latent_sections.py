"""Report sections for mixtures, discriminants and hidden Markov models."""

import itertools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from pgm.core.arguments import invalid
from pgm.core.errors import collecting_warnings
from pgm.core.records import Sites
from pgm.core.tables import dense
from pgm.inference import Correlated, Fitted, Gaussian, Part, Regressed, take
from pgm.models import BaseNaiveBayes, Grouped, HiddenMarkovModel, LatentTables

from .page import Block, Grid, Section
from .plots import BLUE, GREY, INK, PALETTE, panels, short
from .subject import Subject

_CURVES = 200  # draws behind a band
_OUTLINES = 20
_MOST_COLUMNS = 6
_MOST_LEVELS = 60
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

    def typical(self, part: Part) -> Sites:
        """Its plain family's parameters at the mean of any predictors, shape (draws, groups, ...)."""
        own = Fitted.of(part, self.draws, len(self.labels)).draws
        return part.family.typical_values(own) if isinstance(part.family, Regressed) else own

    def profiles(self, axes: "Axes", parts: list[Part]) -> None:
        """A line for each group, over the levels of one column after another."""
        labels = [
            f"{self.name(p.columns[0])}[{name}]" if p.family.domain == "category" else name
            for p in parts
            for name in self.level_table(p).index
        ]
        probs = np.concatenate([self.typical(part)["probs"][..., :50] for part in parts], -1)[..., :_MOST_LEVELS]
        places = np.arange(probs.shape[-1])
        for k, label in enumerate(self.labels):
            at = places + 0.3 * ((k + 0.5) / len(self.labels) - 0.5)
            axes.vlines(at, *np.quantile(probs[:, k], [0.05, 0.95], axis=0), color=_color(k), lw=1)
            shown = f"{label} ({self.weights[:, k].mean():.0%})"
            axes.plot(at, probs[:, k].mean(0), "o-", color=_color(k), ms=4, lw=0.6, label=_if_few(shown, self.labels))
        axes.set_xticks(places, [short(name, 22) for name in labels[: len(places)]], rotation=60, ha="right")
        axes.set(ylim=(-0.03, 1.03), ylabel="probability")

    def level_table(self, part: Part) -> pd.DataFrame:
        schema, probs = self.subject.fit.encoding.schema, self.typical(part)["probs"].mean(0).T
        if part.family.domain == "category":
            name = "symbol" if part.sites == ("probs",) else self.name(part.columns[0])
            index = pd.Index(schema.levels[part.columns[0]], name=name)
        else:
            shown = [
                f"{self.name(j)}[{schema.levels_of(j)[-1]}]" if part.family.domain == "binary" else self.name(j)
                for j in part.modelled
            ]
            index = pd.Index(shown, name="column")
        return pd.DataFrame(probs, index, self.labels)[:50]

    def marginal(self, axes: "Axes", place: tuple[Part, int]) -> None:
        part, i = place
        x, family = (x := self.column(part.modelled[i]))[~np.isnan(x)], part.family.plain
        low, high = np.quantile(x, [0.001, 0.999])
        margin = 0.1 * (high - low or 1) * (isinstance(family, Gaussian) and family.domain == "real")
        low, high = low - margin, max(high + margin, low + 1e-9 * abs(low))
        grid, edges = np.linspace(low, high, 150), np.linspace(low, high, int(np.clip(len(x) ** 0.5 * 1.5, 10, 40)))
        if not family.continuous:
            grid, step = np.unique(grid.round()), max(1, np.ceil(edges[1] - edges[0]))
            edges = np.arange(grid[0] - 0.5, high + step, step)
        axes.stairs(np.histogram(x, edges)[0] / len(x) / np.diff(edges), edges, fill=True, color=GREY, alpha=0.4)
        values = family.marginal({name: own.reshape(-1, *own.shape[2:]) for name, own in self.typical(part).items()})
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
        values = (family := part.family.plain).marginal(own := self.typical(part))
        if isinstance(family, Correlated):
            roots = np.linalg.cholesky(family.covariances(own)[..., both, :][..., both])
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
    if tables := [part for part in fit.model.active if part.family.plain.is_table][:20]:
        text = f"The probability of each {'symbol' if noun == 'state' else 'level'} in each {noun}."
        blocks += [
            text,
            panels([tables], own.profiles, "Profiles", 1, 3.6),
            *(Grid.of(own.level_table(p)) for p in tables),
        ]
    # A column with predictors has no one density.
    measured = [part for part in fit.model.active if not (part.family.plain.is_table or part.terms)]
    places = [(part, i) for part in measured for i in range(len(part.modelled))]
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
    lasting = model.durations()["estimate"].to_numpy()
    table = pd.DataFrame(model.transmat_, pd.Index(labels, name="from"), [f"to {k}" for k in range(size)])
    figure = panels([*range(min(X.shape[1], 3)), None], draw, "State probabilities over time", 1, 1.6)
    return Section("States over time", [text, figure, Grid.of(table.assign(**{"expected stay, steps": lasting}))])


def forecast_section(subject: Subject) -> Section | None:
    model = subject.model
    if not isinstance(model, HiddenMarkovModel):
        return None
    start = np.flatnonzero(subject.data.y[:, 0])[-1]
    last = take(subject.data, slice(start, None))
    horizon, schema = int(np.clip(len(last.X) // 5, 5, 20)), subject.fit.encoding.schema
    if (
        subject.fit.model.lags
        and np.isnan(last.X[-1, np.flatnonzero(subject.fit.encoding.families == "gaussian")]).any()
    ):
        return None
    table, past, names = model._forecast(last, horizon, 0.9, _CURVES), last.X[-4 * horizon :], schema.names
    columns = [j for part in subject.fit.model.active for j in part.modelled.tolist()]
    by_symbol = len(subject.fit.model.parts) == 1 and subject.fit.model.parts[0].family.domain == "category"
    ahead = np.arange(1, horizon + 1)

    def draw(axes: "Axes", j: int) -> None:
        axes.set(xlabel="steps after the end", ylabel=short(names[j], 24))
        if by_symbol:
            for k, symbol in enumerate(np.argsort(-table.mean().to_numpy())[: len(PALETTE)]):
                axes.plot(
                    ahead, table.iloc[:, symbol], color=_color(k), label=f"symbol {short(table.columns[symbol], 20)}"
                )
            axes.set(ylim=(0, 1), ylabel="probability")
            return
        if schema.domains[j] == "category":
            for k, level in enumerate(schema.levels[j][: len(PALETTE)]):
                own = table.xs(f"{names[j]}[{level}]", level="feature")
                axes.plot(ahead, own["mean"], color=_color(k), label=short(f"{names[j]}[{level}]", 24))
            return
        own = table.xs(names[j], level="feature") if table.index.nlevels > 1 else table
        axes.plot(np.arange(1 - len(past), 1), past[:, j], color=INK, lw=1, label="observed")
        axes.fill_between(ahead, own["low"], own["high"], color=BLUE, alpha=0.25, lw=0, label="90% interval")
        axes.plot(ahead, own["mean"], color=BLUE, lw=1.5, label="forecast mean")

    text = "What the model expects after the last sequence ends"
    text += ", if the predictors and covariates keep their last values." if subject.fit.encoding.given else "."
    text += (
        ""
        if subject.fit.is_posterior
        else " It takes the estimates as known; use method='mcmc' to allow for their error."
    )
    return Section("Forecast", [text, panels(columns[:3], draw, "Forecasts", 1, 2.0)])


def coefficient_section(subject: Subject) -> Section | None:
    if not (isinstance(model := subject.model, LatentTables) and subject.fit.model.has_coefficients):
        return None
    with collecting_warnings() as caught:
        table = model.coefficients()
    labels = [f"{subject.fit.model.noun} {k}, {response}: {term}" for k, response, term in table.index]
    text = "Of the predictors, lags and covariates, with 90% intervals. Those of covariates are in log odds."
    return Section("Coefficients", [text, *(message for message, _ in caught), Grid.of(table.set_axis(labels)[:500])])


def selection_section(subject: Subject) -> Section | None:
    if (table := subject.selection) is None:
        return None
    if not isinstance(table, pd.DataFrame) or not {"log_likelihood", "bic", "converged"} <= set(table):
        raise invalid("selection", "the table that pgm.select gives", type(table).__name__)
    varied = list(table.columns[: table.columns.get_loc("log_likelihood")])
    criteria = [name for name in ("bic", "icl", "aic", "elpd_loo") if name in table and table[name].notna().any()]
    labels = [", ".join(map(str, own)) for own in table[varied].to_numpy(object)]

    def draw(axes: "Axes", _: None) -> None:
        for k, name in enumerate(criteria):
            values = (table[name] * (-2 if name == "elpd_loo" else 1)).where(table["converged"])
            axes.plot(range(len(table)), values, "o-", color=_color(k), ms=4, label=name.replace("elpd", "-2 elpd"))
        axes.set_xticks(range(len(table)), [short(own, 16) for own in labels], rotation=60 * (len(varied) > 1))
        axes.set(xlabel=", ".join(varied), ylabel="lower is better")

    shown = table.drop(columns=[*varied, "model", "reason"], errors="ignore").dropna(axis=1, how="all")
    grid = Grid.of(
        shown.astype({"converged": str}).set_axis(pd.Index(labels, name=", ".join(varied))),
        ~table["converged"].to_numpy(),
    )
    text = "The criteria of each fit that converged. An entropy near 1 says that the rows are easy to assign."
    return Section("Selection", [text, panels([None], draw, "Criteria of each fit", 1, 3.0), grid])


def _color(k: int) -> str:
    return PALETTE[k % len(PALETTE)]


def _if_few(label: str, labels: list[str]) -> str:
    """Matplotlib leaves a label that starts with an underscore out of the legend."""
    return label if len(labels) <= len(PALETTE) else "_"


def _name_symbols(axes: "Axes", subject: Subject) -> None:
    if 0 < len(symbols := list(subject.axes.coords.get("symbol", ()))) <= 8:
        axes.set_yticks(range(len(symbols)), [short(symbol, 12) for symbol in symbols])


SECTIONS = (selection_section, components_section, coefficient_section, states_section, forecast_section)
