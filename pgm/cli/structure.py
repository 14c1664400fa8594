"""``--learn-structure`` and ``--confidence``: a network's edges from its table."""

import inspect
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import pandas as pd

import pgm
from pgm.core.errors import InputError, listing
from pgm.io.tables import read_table
from pgm.models import Estimator

from .data import Rows
from .values import name_among, parse_settings

Edge = tuple[Hashable, Hashable]
SEARCHES = {
    "structure": ("learn_structure", ("method", "score", "forbidden", "tiers", "max_parents", "strength")),
    "confidence": ("edge_confidence", ("method", "n", "edge_odds")),
}


def defaults_of(name: str) -> dict[str, object]:
    function, settings = SEARCHES[name]
    return {f"{name}.{own}": inspect.signature(getattr(pgm, function)).parameters[own].default for own in settings}


def learned(model: Estimator, rows: Rows, required: list[Edge], settings: list[str]) -> list[Edge]:
    return pgm.learn_structure(rows.X, **_shared(model, rows, required), **_given("structure", settings, rows))


def confidence(model: Estimator, rows: Rows, required: list[Edge], settings: list[str]) -> pd.DataFrame:
    """Under the rules of the search."""
    rules = {name: value for name, value in _given("structure", settings, rows).items() if name != "method"}
    return pgm.edge_confidence(
        rows.X, **_shared(model, rows, required), **rules, **_given("confidence", settings, rows)
    )


def read_confidence(path: Path | None, model: Estimator) -> pd.DataFrame | None:
    """The file that ``pgm fit --confidence`` wrote."""
    if path is None:
        return None
    table = read_table(path, columns=["source", "target", "strength", "direction"], categorical=["source", "target"])
    table = table.set_axis([str(name).lower() for name in table], axis=1)
    nodes = getattr(model, "nodes_", ())
    return table.assign(**{end: [name_among(name, nodes) for name in table[end]] for end in ("source", "target")})


def _shared(model: Estimator, rows: Rows, required: list[Edge]) -> dict[str, Any]:
    return {"required": required, "sample_weight": rows.beside.get("weight")} | {
        name: getattr(model, name) for name in ("families", "states", "random_state")
    }


def _given(name: str, settings: list[str], rows: Rows) -> dict[str, Any]:
    given, valid = parse_settings(settings).get(name, {}), SEARCHES[name][1]
    if not isinstance(given, dict) or given.keys() - set(valid):
        raise InputError(f"The search takes --set {name}.NAME=VALUE, for the names {listing(valid)}.")
    if isinstance(tiers := given.get("tiers"), list):  # a,b,c puts each in a tier of its own
        given["tiers"] = [[name_among(n, rows.X) for n in (own if isinstance(own, list) else [own])] for own in tiers]
    return given
