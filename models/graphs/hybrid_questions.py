"""The questions that a network with Gaussian nodes answers about one row of evidence."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.stats

from pgm.core.errors import InputError, listing, warn
from pgm.core.memory import check_fits
from pgm.core.schema import Schema
from pgm.core.wording import Message
from pgm.inference import HybridSets, Weighed, mixture_quantile, resampled, shares_of
from pgm.io.drawing import Drawing

from .graph_picture import Strengths, drawn_graph
from .node_states import Assignment, asked_nodes, decode_table, encode_roles, state_index
from .queries import NETWORK_SAMPLES, impossible, probability_series, sample_count

_LEVELS = (0.05, 0.95)
_FIGURES = ["mean", "sd", "low", "high"]
_FEW = 100  # effective samples


class Samples(NamedTuple):
    """Rows drawn given their parents, with the weight that the evidence gives each."""

    rows: np.ndarray
    weights: np.ndarray

    def average(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With its Monte Carlo error."""
        mean = self.weights @ terms
        return mean, np.sqrt(self.weights**2 @ (terms - mean) ** 2)


class HybridQuestion(NamedTuple):
    """It is answered exactly, unless it has ``samples``."""

    schema: Schema
    sets: HybridSets
    row: np.ndarray  # a value for each node, or NaN
    cut: tuple[int, ...]  # the nodes set by ``do``
    samples: Samples | None = None

    @classmethod
    def of(cls, schema: Schema, sets: HybridSets, evidence: Assignment, do: Assignment = None) -> "HybridQuestion":
        (seen, forced), row = encode_roles(schema, evidence, do), np.full(len(schema.names), np.nan)
        row[[*seen, *forced]] = [*seen.values(), *forced.values()]
        return cls(schema, sets, row, tuple(sorted(forced)))

    def sampled(self, approximate: bool, n: int | None, rng: Callable[[], np.random.Generator]) -> "HybridQuestion":
        if (n := sample_count(approximate, n, NETWORK_SAMPLES)) is None:
            return self
        rows, weights = self._weighted(n, rng())
        if (effective := 1 / (weights @ weights)) < min(_FEW, n / 2):
            template = (
                "The evidence is so unlikely that the samples are worth only {effective:.0f}, so the answer and its "
                "Monte Carlo error are unreliable. Raise {argument}."
            )
            warn(Message(template, "few effective samples", effective=effective, argument="num_samples"))
        return self._replace(samples=Samples(rows, weights))

    def joint(self, variable: object) -> pd.Series:
        return self._answers([self._kept(variable)])[0]

    def marginals(self) -> dict[Hashable, pd.Series]:
        return dict(zip(self.schema.names, self._answers([(j,) for j in range(len(self.row))]), strict=True))

    def expected(self, variable: object) -> pd.Series:
        """The probabilities of the states, or the mean. The parents of a logit are integrated by quadrature."""
        return self._averaged(variable, False)[0]

    def by_draw(self, variable: object) -> pd.DataFrame:
        """The same, with a column for each draw."""
        return self._averaged(variable, True)

    def most_probable(self) -> dict[Hashable, Hashable]:
        template = (
            "A density's peak depends on its units, so most_probable is for networks of discrete nodes. Use query."
        )
        raise InputError(template, cause="Gaussian node")

    def sample(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        check_fits(4 * n * len(self.row), f"{n} rows", "Ask for fewer at a time.")
        if self.samples:
            rows, weights = self.samples if len(self.samples.rows) >= 4 * n else self._weighted(4 * n, rng)
            return decode_table(self.schema, rows[resampled(weights, n, rng)].T)
        if np.count_nonzero(~np.isnan(self.row)) == len(self.cut):
            return decode_table(self.schema, self._forward(n, rng)[0].T)
        self._require_exact()
        self._possible((block := self.sets.whole_row(self.row, self.cut)).log_joint)
        return decode_table(self.schema, self.sets.given(block, n, rng, self.cut).T)

    def drawing(self, strengths: Strengths) -> Drawing:
        edges = [(parent, v) for *parents, v in self.sets.graph.scopes for parent in parents]
        return drawn_graph(
            self.schema, self.marginals, np.flatnonzero(~np.isnan(self.row)).tolist(), self.cut, edges, True, strengths
        )

    def _averaged(self, variable: object, by_draw: bool) -> pd.DataFrame:
        block = self._weighed(keep := self._kept(variable))
        index = state_index(self.schema, keep) if keep[0] in self.schema.levels else pd.Index(["mean"])
        return pd.DataFrame(block.average(self._terms(keep, block.mean), by_draw)[:, 0].T, index)

    def _answers(self, wanted: list[tuple[int, ...]]) -> list[pd.Series]:
        """One pass serves all the Gaussian nodes."""
        if self.samples:
            return [self._sampled_answer(keep, self.samples) for keep in wanted]
        self._require_exact()
        found, measured = {}, tuple(keep[0] for keep in wanted if keep[0] not in self.schema.levels)
        for keep in (keep for keep in wanted if keep[0] in self.schema.levels):
            block = self._weighed(keep)
            probs = block.average(self._terms(keep, block.mean[:1]), False)[0, 0]
            found[keep] = probability_series(state_index(self.schema, keep), probs)
        if measured:
            block = self._weighed(measured)
            shares = block.shares(False).ravel()
            means, variances = (own.reshape(len(shares), -1)[shares > 1e-15] for own in (block.mean, block.variance))
            shares = shares[shares > 1e-15]
            mean = means[0] + shares @ (means - means[0])
            parts = scipy.stats.norm(means, np.sqrt(variances).clip(min=1e-300))
            ends = [mixture_quantile(parts, shares, level) for level in _LEVELS]
            figures = np.column_stack([mean, np.sqrt(shares @ (variances + (means - mean) ** 2)), *ends])
            found |= {
                (j,): pd.Series(own, _FIGURES, name=self.schema.names[j])
                for j, own in zip(measured, figures, strict=True)
            }
        return [found[keep] for keep in wanted]

    def _sampled_answer(self, keep: tuple[int, ...], samples: Samples) -> pd.Series:
        values = samples.rows[:, list(keep)]
        if keep[0] in self.schema.levels:
            return probability_series(state_index(self.schema, keep), *samples.average(self._terms(keep, values)))
        x, weights = values[:, 0], samples.weights
        (shift, error), first = samples.average(x - x[0]), x[0]
        variance, variance_error = samples.average((x - first - shift) ** 2)
        sd, ends = np.sqrt(variance), np.quantile(x, _LEVELS, weights=weights, method="inverted_cdf")
        moves = samples.average((x[:, None] <= ends) * 1.0)[1]
        around = np.quantile(
            x, np.clip([_LEVELS - moves, _LEVELS + moves], 0, 1), weights=weights, method="inverted_cdf"
        )
        series = pd.Series([first + shift, sd, *ends], _FIGURES, name=self.schema.names[keep[0]])
        errors = [error, variance_error / 2 / sd if sd else 0.0, *(around[1] - around[0]) / 2]
        series.attrs["mcse"] = dict(zip(_FIGURES, map(float, errors), strict=True))
        return series

    def _terms(self, keep: tuple[int, ...], values: np.ndarray) -> np.ndarray:
        """A Gaussian node's values as they are, or the indicators of the discrete nodes' joint states."""
        if keep[0] not in self.schema.levels:
            return values
        shape = [self.sets.graph.sizes[j] for j in keep]
        check_fits(2 * values[..., 0].size * np.prod(shape, dtype=float), "This joint table", "Ask for fewer nodes.")
        return np.ravel_multi_index(tuple(np.moveaxis(values.astype(int), -1, 0)), shape)[..., None] == np.arange(
            np.prod(shape)
        )

    def _weighed(self, keep: tuple[int, ...]) -> Weighed:
        block = next(self.sets.weighed(self.row[None], keep, self.cut))
        self._possible(block.log_joint)
        return block

    def _weighted(self, n: int, rng: np.random.Generator) -> Samples:
        rows, log_weights = self._forward(n, rng)
        return Samples(rows, shares_of(self._possible(log_weights)))

    def _forward(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        check_fits(4 * n * len(self.row), f"{n} samples", "Ask for fewer.")
        picks = rng.integers(self.sets.n_draws, size=n)
        return self.sets.graph.forward(self.sets.values, np.tile(self.row, (n, 1)), picks, rng, self.cut)

    def _require_exact(self) -> None:
        for node in self.sets.graph.of_kind("logit")[:1]:
            template = (
                "The discrete node {column!r} has a Gaussian parent, so there is no exact answer. Pass "
                "{@approximate=True}, which samples."
            )
            raise InputError(template, cause="no exact answer", column=self.schema.names[node.place])

    def _possible(self, log_mass: np.ndarray) -> np.ndarray:
        if not log_mass.max() > -np.inf:
            raise impossible(self.schema, {j: self.row[j] for j in np.flatnonzero(~np.isnan(self.row)).tolist()})
        return log_mass

    def _kept(self, variable: object) -> tuple[int, ...]:
        keep = asked_nodes(self.schema, variable)
        if len(keep) > 1 and (measured := [self.schema.names[j] for j in keep if j not in self.schema.levels]):
            template = "Node {names} is Gaussian, and so in no joint table. Ask for it alone, or use sample."
            raise InputError(template, cause="Gaussian node", names=listing(measured), column=measured[0])
        return keep
