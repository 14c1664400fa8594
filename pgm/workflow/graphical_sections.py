"""The report's picture of a network or field, its edges, and the regressions of its nodes."""

import pandas as pd

from pgm.core.errors import InputError
from pgm.inference import TooLargeError
from pgm.models import BayesianNetwork, GraphicalModel, HybridModel

from .page import Block, Grid, Image, Section
from .subject import Subject

_MOST_ROWS = 300
_WORTH_LISTING = 0.2  # the strength of an edge that the network lacks


def graph_section(subject: Subject) -> Section | None:
    model = subject.model
    if not isinstance(model, GraphicalModel):
        return None
    text, is_hybrid = "Each node with the probability of its states", isinstance(subject.fit.model, HybridModel)
    text += ", or its mean and standard deviation" * is_hybrid + ", before any evidence."
    text += " An edge is as thick as its strength." * (subject.confidence is not None)
    try:
        try:
            drawing = model.draw(confidence=subject.confidence)
        except InputError as error:
            if not (isinstance(error, TooLargeError) or error.cause == "no exact answer"):
                raise
            drawing = model.draw(confidence=subject.confidence, approximate=True, random_state=subject.rng)
            why = (
                "The graph is too large for exact inference"
                if isinstance(error, TooLargeError)
                else "There is no exact answer"
            )
            text += f" {why}, so these are estimated by sampling."
    except InputError as error:
        if error.argument == "confidence" or error.cause == "unknown name":
            raise
        return Section("Graph", [str(error)])
    return Section("Graph", [text, Image(drawing, "The graph, with each node's marginal distribution", "picture")])


def edges_section(subject: Subject) -> Section | None:
    if subject.confidence is None:
        return None
    directed, undirected = subject.model.equivalence_class()
    roles = dict.fromkeys(directed, "yes") | dict.fromkeys(undirected, "yes; either way fits alike")
    rows = {}
    for row in subject.confidence.sort_values("strength", ascending=False, kind="stable").itertuples():
        a, b, direction = row.source, row.target, getattr(row, "direction", float("nan"))
        is_rival = (b, a) not in roles and row.strength >= _WORTH_LISTING and not direction < 0.5
        if (a, b) in roles or (is_rival and f"{b} → {a}" not in rows):
            rows[f"{a} → {b}"] = [row.strength, direction, roles.get((a, b), "no")]
    table = pd.DataFrame.from_dict(rows, "index", columns=["strength", "direction", "in the network"])
    text = (
        "Strength is the share of graphs that join two nodes, and direction the share of those that point this way. "
        "An edge is a cause only if no common cause of two nodes is left out, and rows were not chosen by their values."
    )
    weak = int(((table["strength"] < 0.5) & (table["in the network"] != "no")).sum())
    cautions = [f"Of the network's edges, {weak} had a strength below 0.5."] * bool(weak)
    return Section("Edges", [text, *_listed(table.rename_axis("edge"))], cautions=cautions)


def regressions_section(subject: Subject) -> Section | None:
    if not (isinstance(subject.model, BayesianNetwork) and isinstance(subject.fit.model, HybridModel)):
        return None
    if subject.fit.result.information is None and not subject.fit.is_posterior and subject.fit.statistics.gaps:
        return None  # it has no errors, and the estimates are among the parameters
    names, tables = subject.fit.encoding.schema.names, []
    for node in subject.fit.model.graph.of_kind("gaussian", "logit"):
        table = subject.model.coefficients(name := names[node.place])
        *levels, _ = table.index.names
        keys = list(table.index) if levels else [(term,) for term in table.index]
        given = [", ".join(f"{level}={state}" for level, state in zip(levels, key, strict=False)) for key in keys]
        labels = [f"{name} ~ {key[-1]}" + f" ({own})" * bool(own) for key, own in zip(keys, given, strict=True)]
        tables.append(table.set_axis(labels))
    text = "Each node's regression on its parents, with 90% intervals. They take the graph as known."
    return Section("Regressions", [text, *_listed(pd.concat(tables).rename_axis("term"))])


def _listed(table: pd.DataFrame) -> list[Block]:
    return [
        Grid.of(table.head(_MOST_ROWS)),
        *[f"These are the first {_MOST_ROWS} of {len(table):,}."] * (len(table) > _MOST_ROWS),
    ]
