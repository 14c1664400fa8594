"""Learning graphs, and how sure their edges are beside bnlearn."""

import numpy as np
import pandas as pd

import pgm

from .harness import DATA, Figures, Row, benchmark, megabytes, reading, timed
from .r import in_r, lacks_r

SCRIPT = """
for (name in names(rows)) if (!is.double(rows[[name]])) rows[[name]] <- factor(rows[[name]])
suppressMessages(library(bnlearn))
set.seed(1)
seconds <- system.time(found <- boot.strength(rows, R = 200, algorithm = "hc"))[["elapsed"]]
found <- cbind(found, seconds)
"""


def against_bnlearn(name, frame, target):
    theirs = in_r(SCRIPT, frame).set_index(["from", "to"])
    ours = timed(lambda: pgm.edge_confidence(frame, n=200, random_state=0), 1)
    # The searches are local and differ, so the edges of which the peer is sure are compared.
    sure = theirs.index[theirs.strength > 0.9]
    assert (ours.value.set_index(["source", "target"]).strength[sure] > 0.5).mean() > 0.9
    return Row(f"Edge confidence, {name}, 200 bootstrap graphs", "bnlearn `hc`", theirs.seconds.iloc[0], ours, target)


@reading("reference")
def edge_confidence():
    if lacks_r("edge_confidence"):
        return
    yield against_bnlearn("hybrid", pd.read_csv(DATA / "reference" / "hybrid.csv"), 2)
    alarm = pgm.BayesianNetwork.read(DATA / "networks" / "alarm.bif")
    yield against_bnlearn("5,000 rows of alarm", alarm.sample(5000, random_state=0), 3)


@benchmark
def wide_graph():
    rng = np.random.default_rng(0)
    edges = np.triu(rng.random((200, 200)) < 0.015, 1)
    weights = edges * rng.uniform(0.3, 0.8, edges.shape) * rng.choice([-1, 1], edges.shape)
    frame = pd.DataFrame(rng.normal(size=(10_000, 200)) @ np.linalg.inv(np.eye(200) - weights))
    timing = timed(lambda: pgm.learn_structure(frame.sample(frac=1, axis=1, random_state=0)), 0)
    assert {frozenset(edge) for edge in timing.value} >= {frozenset(edge) for edge in np.argwhere(edges).tolist()}
    name = f"`learn_structure`, 10,000 x 200 Gaussian: {len(timing.value)} edges, with all {edges.sum()} true ones"
    yield Figures("graph", {"Workload": name, "Seconds": f"{timing.first:.3g}", "Peak MB": megabytes(timing.memory)})
