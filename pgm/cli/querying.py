"""``pgm query``: what a network or field says, given evidence and interventions."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import pandas as pd

from pgm.core.arguments import position
from pgm.core.errors import InputError
from pgm.io.tables import expected_by
from pgm.models import GraphicalModel

from .outputs import side_by_side
from .saved import Saved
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
            return side_by_side(found.index.to_frame(), self._figures(nodes, found, interval))
        each = [
            side_by_side(pd.DataFrame({"node": node, "state": list(own.index)}), self._figures([node], own, interval))
            for node, own in self.model.marginals(*self.known, **self.sampling).items()
        ]
        return pd.concat(each)

    def most_probable(self, variables: list[str], interval: float | None) -> pd.DataFrame:
        if variables or interval is not None:
            raise InputError("--most-probable is about all nodes together. It takes no variable or --interval.")
        best = self.model.most_probable(*self.known, **self.sampling)
        return pd.DataFrame(list(best.items()), columns=["node", "state"], dtype=object)

    def draw(self, path: Path) -> None:
        self.model.draw(*self.known, path=path, **self.sampling)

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
