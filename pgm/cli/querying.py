"""``pgm query``: what a network or field says, given evidence and interventions."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import pandas as pd

from pgm.core.arguments import position
from pgm.core.errors import InputError, listing
from pgm.io.tables import expected_by
from pgm.models import BayesianNetwork, GraphicalModel

from .messages import tell
from .outputs import side_by_side
from .saved import Saved
from .structure import read_confidence
from .values import name_among, parse_assignments


class Query:
    def __init__(
        self, saved: Saved, evidence: list[str] | None, do: list[str] | None, sampling: dict[str, Any]
    ) -> None:
        if not isinstance(saved.model, GraphicalModel):
            raise InputError(f"{saved.path} holds a {type(saved.model).__name__}, and no network. Use pgm predict.")
        self.model, self.sampling, self.is_posterior = saved.model, sampling, saved.is_posterior
        self.states = expected_by(saved.model)
        self.known = (
            parse_assignments("--evidence", evidence, self.states),
            parse_assignments("--do", do, self.states),
        )

    def probabilities(self, variables: list[str], interval: float | None) -> pd.DataFrame:
        """The joint distribution of the variables; or without any, every node's own."""
        if interval is None and self.is_posterior and not self.sampling["approximate"]:
            interval = 0.9
        if variables:
            nodes = self._nodes(variables)
            found = self.model.query(nodes, *self.known, **self.sampling)
            if self.states[nodes[0]] is None:
                return self._measured(nodes[0], found, interval)
            return side_by_side(found.index.to_frame(), self._figures(nodes, found, interval))
        each = [
            side_by_side(pd.DataFrame({"node": node, "state": list(own.index)}), self._figures([node], own, interval))
            if self.states[node] is not None
            else self._measured(node, own, interval)
            for node, own in self.model.marginals(*self.known, **self.sampling).items()
        ]
        return pd.concat(each)

    def most_probable(self, variables: list[str], interval: float | None) -> pd.DataFrame:
        if variables or interval is not None:
            raise InputError("--most-probable is about all nodes together. It takes no variable or --interval.")
        best = self.model.most_probable(*self.known, **self.sampling)
        return pd.DataFrame(list(best.items()), columns=["node", "state"], dtype=object)

    def effect(self, variables: list[str], change: str, interval: float | None, is_most_probable: bool) -> pd.DataFrame:
        if not isinstance(self.model, BayesianNetwork):
            raise InputError("A field has no causal direction, so --effect has no meaning.")
        if len(variables) != 1 or self.known[1] or is_most_probable or self.sampling["approximate"]:
            raise InputError("--effect takes one VARIABLE, the outcome, and no --do, --most-probable or --approximate.")
        first, comma, second = change.rpartition(",")
        if not comma:
            raise InputError(f"--effect takes a node and two values, as NODE=A,B, not {change!r}.")
        ((treatment, before),) = (parse_assignments("--effect", [first], self.states) or {}).items()
        (after,) = (parse_assignments("--effect", [f"{treatment}={second}"], self.states) or {}).values()
        (outcome,), prob = self._nodes(variables), 0.9 if interval is None else interval
        if interval is not None:
            self.model._posterior("interval")
        table = self.model.effect(outcome, treatment, (before, after), self.known[0], prob)
        sets = [
            listing(sorted(own, key=str)) or "nothing" for own in self.model.adjustment_sets(treatment, outcome)[:3]
        ]
        advice = f"A regression would adjust for {'; or for '.join(sets)}." if sets else "No regression gives it."
        tell(f"This holds if the edges are causes. {advice}")
        return table.dropna(axis=1).rename_axis(outcome).reset_index(allow_duplicates=True)

    def draw(self, path: Path | None, confidence: Path | None) -> None:
        if path is not None:
            self.model.draw(*self.known, path=path, confidence=read_confidence(confidence, self.model), **self.sampling)
        elif confidence is not None:
            raise InputError("--confidence applies only with --draw.")

    def _measured(self, node: Hashable, found: pd.Series, interval: float | None) -> pd.DataFrame:
        """One row. Its ``low`` and ``high`` would be mistaken for those of a posterior interval."""
        row = {"node": node, **found.rename({"low": "5%", "high": "95%"})}
        row |= {"mcse": found.attrs["mcse"]["mean"]} if "mcse" in found.attrs else {}
        row |= {} if interval is None else dict(self.model.query_interval(node, *self.known, prob=interval).iloc[0])
        return pd.DataFrame([row])

    def _nodes(self, variables: list[str]) -> list[Hashable]:
        nodes = list(self.states)
        return [nodes[position(name_among(variable, nodes), nodes, "node")] for variable in variables]

    def _figures(self, nodes: list[Hashable], found: pd.Series, interval: float | None) -> pd.DataFrame:
        figures = pd.DataFrame({"probability": found.to_numpy()})
        if "mcse" in found.attrs:
            figures["mcse"] = list(found.attrs["mcse"].values())
        if interval is None:
            return figures
        return side_by_side(figures, self.model.query_interval(nodes, *self.known, prob=interval))
