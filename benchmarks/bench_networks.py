import time

import numpy as np

import pgm

from .harness import DATA, Row, reading, timed

NETWORKS = DATA / "networks"


def leaf_queries(name, n_rows):
    """A network, and rows in which every leaf is observed."""
    network = pgm.BayesianNetwork.read(NETWORKS / f"{name}.bif")
    inner = {parent for parent, _ in network.edges}
    return network, network.sample(n_rows, random_state=0)[[node for node in network.nodes_ if node not in inner]]


@reading("networks")
def network_batch():
    """One query for each row, with every leaf observed."""
    import pyagrum

    rows = []
    for name, target in (("alarm", "LVFAILURE"), ("hepar2", "Cirrhosis")):
        path, (network, frame) = NETWORKS / f"{name}.bif", leaf_queries(name, 20_000)
        ours = timed(lambda n=network, f=frame, t=target: n.predict_proba(f, target=t))

        # Keeping the engine and changing only the evidence is pyAgrum's fastest way, as it keeps its junction tree.
        engine, records = pyagrum.LazyPropagation(pyagrum.loadBN(str(path))), frame.to_dict("records")
        engine.setNumberOfThreads(1)
        engine.addTarget(target)
        start, theirs = time.perf_counter(), []
        for record in records:
            engine.updateEvidence(record)
            theirs.append(engine.posterior(target).tolist())
        seconds = time.perf_counter() - start
        np.testing.assert_allclose(ours.value, theirs, atol=1e-6)
        workload = f"Network query, 20,000 rows of {frame.shape[1]} observed leaves, {name}"
        rows.append(Row(workload, "pyAgrum", seconds, ours, 100))
    return rows


@reading("networks")
def network_first_query():
    """Both sides are timed on their first call, after their imports."""
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader

    path, evidence, read = NETWORKS / "alarm.bif", {"CVP": "HIGH", "BP": "LOW"}, pgm.BayesianNetwork.read

    def with_pgmpy():
        engine = VariableElimination(BIFReader(str(path)).get_model())
        return engine.query(["HYPOVOLEMIA"], evidence, show_progress=False).values

    ours, theirs = timed(lambda: read(path).query("HYPOVOLEMIA", evidence), 0), timed(with_pgmpy, 0)
    np.testing.assert_allclose(ours.value, theirs.value, atol=1e-6)
    return [Row("Reading alarm.bif and a first query", "pgmpy", theirs.first, ours, 1)]
