"""Report sections that set the data beside data simulated from the prior and from the posterior."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pgm.core.errors import listing
from pgm.core.records import Sites
from pgm.models import HiddenMarkovModel, Regression

from .charts import Chart, sheet, stairs
from .page import Block, Section
from .plots import BLUE, INK, short
from .subject import Subject

_REPLICATES = 300
_MOST_PANELS = 9
_MOST_LEVELS = 12
_MOST_FEATURES = 200
_MOST_LAGS = 15
_MOST_VALUES = 30_000_000  # simulated; a long sequence cannot be sampled, so it gets fewer replicates


class Check(NamedTuple):
    """A curve computed from the data, and the same from each simulated data set."""

    title: str
    x: np.ndarray
    ticks: Sequence[object] | None  # a name for each position, unless they are numbers on an axis
    observed: np.ndarray
    replicated: np.ndarray
    measure: str

    @property
    def misfit(self) -> float:
        """The data's distance from the simulated curves, over the greatest such distance among those."""
        curves = np.vstack([self.observed, self.replicated])
        spread = curves.std(0) + 0.1 * curves.std(0).max() + 1e-12
        distance = np.sqrt((((curves - curves.mean(0)) / spread) ** 2).sum(1))
        return float(distance[0] / max(distance[1:].max(), 1e-12))

    def chart(self) -> Chart:
        """The observed values over the band that holds 90% of the simulated ones."""
        chart, x = Chart(short(self.title), ylabel=short(self.measure, 24)), self.x
        curves = [*np.quantile(self.replicated, [0.05, 0.95], axis=0), self.observed]
        if self.ticks is None:
            half = np.diff(x).min() / 2 if len(x) > 1 else 0.5
            x, low, high, observed = stairs(np.append(x - half, x[-1] + half), *curves)
        else:
            chart.xticks = {at: short(tick, 14) for at, tick in zip(x, self.ticks, strict=True)}
            x, (low, high, observed) = np.c_[x - 0.3, x + 0.3], np.array(curves)[..., None]
        chart.band(x, low, high, BLUE, 0.3, "90% of simulated data sets")
        chart.lines(x, observed, INK, 1.3, "observed")
        return chart


def prior_checks_section(subject: Subject) -> Section | None:
    if not subject.fit.is_posterior or subject.prior_draws is None:
        return None
    draws = {site: value[: _replicates(subject)] for site, value in subject.prior_draws.items()}
    with np.errstate(over="ignore"):  # a weak prior on logarithms can give infinity, which falls in no bin
        checks = list(_checks(subject, draws))
    text = (
        "Data simulated from the priors alone. The bands should be wide, and cover what you would have called "
        "plausible before seeing the data."
    )
    return Section(
        "Prior predictive checks", [text + subject.sample_notice, *_figure(checks[:6], len(checks), "first")]
    )


def posterior_checks_section(subject: Subject) -> Section | None:
    if not subject.fit.is_posterior:
        return None
    flat = subject.fit.result.flat()
    picks = np.linspace(0, subject.fit.result.n_draws - 1, _replicates(subject)).astype(int)
    checks = sorted(_checks(subject, {site: value[picks] for site, value in flat.items()}), key=lambda c: -c.misfit)
    text = "Data simulated from the fitted model. Where the data run far outside the band, the model misses something."
    blocks = [text + subject.sample_notice, *_figure(checks[:_MOST_PANELS], len(checks), "worst-fitting")]
    section = Section("Posterior predictive checks", blocks)
    if failed := [check.title for check in checks if check.misfit > 1.1]:
        section.cautions.append(
            f"The model does not reproduce {listing(failed, 5)}: the data lie further out than any of "
            f"{len(picks)} simulated data sets. Try another family or a transform of those columns, or add the "
            "missing terms."
        )
    return section


def _replicates(subject: Subject) -> int:
    if not isinstance(subject.model, HiddenMarkovModel):
        return _REPLICATES
    return int(np.clip(_MOST_VALUES // subject.data.X.size, 30, _REPLICATES))


def _figure(shown: list[Check], total: int, which: str) -> list[Block]:
    if not shown:
        return ["The program has no observed site that can be simulated."]
    note = [f"These are the {which} {len(shown)} of {total} checks."] if len(shown) < total else []
    return [*note, sheet([check.chart() for check in shown], "Observed against simulated data")]


def _checks(subject: Subject, draws: Sites) -> Iterator[Check]:
    model, fit, data = subject.model, subject.fit, subject.some_rows
    observed, replicated = fit.model.observed(fit, data), fit.model.replicate(fit, data, draws, subject.rng)
    levels = {"y": fit.encoding.classes, **(subject.axes.levels or {})}
    for name, value in observed.items():
        inner = subject.axes.coords.get((subject.axes.dims.get(name) or [""])[-1]) if value.ndim == 2 else None
        for i, title in enumerate([name] if inner is None else inner):
            own, simulated = (array if inner is None else array[..., i] for array in (value, replicated[name]))
            if (seen := ~np.isnan(own)).any():
                yield _distribution(str(title), own[seen], simulated[:, seen], levels.get(name))
                if isinstance(model, HiddenMarkovModel):
                    yield from _autocorrelation(str(title), own, simulated, data.y[:, 0].cumsum(), name in levels)
    features = model.coef_names_ if isinstance(model, Regression) else getattr(fit.encoding.design, "names", ())
    if np.shape(observed.get("y", ())) == data.weight.shape:
        for j, feature in enumerate(features[:_MOST_FEATURES]):
            yield from _by_feature(feature, data.X[:, j], observed["y"], replicated["y"], fit.encoding.classes)


def _distribution(title: str, observed: np.ndarray, replicated: np.ndarray, levels: Sequence[object] | None) -> Check:
    """Shares of each level, of each count, or of each bin of a continuous column."""
    if levels is not None:
        x = np.sort(np.argsort(-np.bincount(observed.astype(int), minlength=len(levels)), kind="stable")[:_MOST_LEVELS])
        shares = [(values[..., None] == x).mean(-2) for values in (observed, replicated)]
        return Check(title, np.arange(len(x)), [levels[code] for code in x], shares[0], shares[1], "share of rows")
    low, high = np.quantile(observed, [0.002, 0.998])
    low, high = low - 0.15 * (high - low or 1), high + 0.15 * (high - low or 1)
    width = (high - low) / np.clip(len(observed) ** 0.5, 8, 24)
    if replicated.dtype.kind in "iub":
        low, width = max(np.floor(low), min(observed.min(), 0)) - 0.5, np.ceil(width)
    edges = np.arange(low, high + width, width)
    bins = np.nan_to_num(np.floor((np.vstack([observed, replicated]) - low) / width), nan=-1).clip(-1, len(edges) - 1)
    cells = bins.astype(int) + 1 + (len(edges) + 1) * np.arange(len(bins))[:, None]  # with one below and one above
    found = np.bincount(cells.ravel(), minlength=(len(edges) + 1) * len(bins)).reshape(len(bins), -1) / len(observed)
    return Check(title, edges[:-1] + width / 2, None, found[0, 1:-1], found[1:, 1:-1], "share of rows")


def _autocorrelation(
    title: str, observed: np.ndarray, replicated: np.ndarray, sequence: np.ndarray, symbols: bool
) -> Iterator[Check]:
    """Over pairs of observed steps within a sequence. For symbols it is the share of pairs that are equal."""
    seen, values = ~np.isnan(observed), np.vstack([observed, replicated])
    if not symbols:
        values -= values[:, seen].mean(1, keepdims=True)
        spread = values[:, seen].std(1, keepdims=True)
        values /= np.where(spread > 0, spread, 1)
    curves = {}
    for lag in range(1, min(_MOST_LAGS, len(observed) // 4) + 1):
        if len(pairs := np.flatnonzero(seen[lag:] & seen[:-lag] & (sequence[lag:] == sequence[:-lag]))):
            earlier, later = values[:, pairs], values[:, pairs + lag]
            curves[lag] = (earlier == later if symbols else earlier * later).mean(1)
    if curves:
        found, measure = np.column_stack(list(curves.values())), "share equal" if symbols else "autocorrelation"
        yield Check(f"{title} by lag", np.array(list(curves)), None, found[0], found[1:], measure)


def _by_feature(
    name: object, feature: np.ndarray, y: np.ndarray, replicated: np.ndarray, classes: np.ndarray | None
) -> Iterator[Check]:
    """The mean response within bins of a feature, which shows a curve that a linear term misses."""
    cuts = np.unique(np.quantile(feature, np.arange(1, 6) / 6, method="lower"))
    _, bins = np.unique(np.searchsorted(cuts, feature), return_inverse=True)
    if bins.max() < 2:
        return
    average = (bins == np.arange(bins.max() + 1)[:, None]) / np.bincount(bins)[:, None]
    ticks, x = [f"{center:.3g}" for center in average @ feature], np.arange(len(average))
    if classes is None:
        yield Check(f"y by {name}", x, ticks, average @ y, replicated @ average.T, "mean of y")
        return
    options = [
        Check(f"y by {name}", x, ticks, average @ (y == k), (replicated == k) @ average.T, f"share of {classes[k]}")
        for k in range(len(classes) == 2, len(classes))
    ]
    yield max(options, key=lambda check: check.misfit)
