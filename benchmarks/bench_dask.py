"""A table four times the memory that two Dask workers are allowed together."""

import time

import numpy as np
from scipy.special import expit

import pgm

from .harness import Figures, benchmark, megabytes, resident

LIMIT = 10**9  # bytes for each worker, of which its libraries take half
ROWS, WIDTH = 100_000, 40  # of a partition
N_PARTITIONS = 4 * 2 * LIMIT // (8 * ROWS * WIDTH)
SHIFT = np.linspace(-0.3, 0.3, WIDTH)


def partition(number):
    """Two classes of unit variance, ``SHIFT`` apart. Made anew on each pass, as if read from a file."""
    rng = np.random.default_rng(number)
    table = rng.standard_normal((ROWS, WIDTH + 1))
    table[:, -1] = table[:, -1] > 0
    table[:, :-1] += np.outer(table[:, -1] - 0.5, SHIFT)
    return table


@benchmark
def beyond_memory():
    import dask
    import dask.array as da
    from dask.distributed import Client, LocalCluster

    parts = [da.from_delayed(dask.delayed(partition)(i), (ROWS, WIDTH + 1), float) for i in range(N_PARTITIONS)]
    table = da.concatenate(parts)
    X, y, rows = table[:, :-1], table[:, -1], []
    error = 6 * 2.5 / len(X) ** 0.5  # six standard errors of a coefficient, or of a difference of means
    arguments = {"threads_per_worker": 1, "memory_limit": LIMIT, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **arguments) as cluster, Client(cluster) as client:
        workers = set(client.scheduler_info()["workers"])

        def measured(name, call):
            start = time.perf_counter()
            value = call()
            seconds, peaks = time.perf_counter() - start, client.run(resident, "VmHWM")
            assert set(peaks) == workers, "a worker ran out of memory, and was restarted"
            workload = f"{name}, {len(X):,} x {WIDTH} ({X.nbytes / 1e9:.0f} GB)"
            peak = megabytes(max(peaks.values()))
            rows.append(
                Figures("dask", {"Workload": workload, "Seconds": f"{seconds:.3g}", "A worker's peak MB": peak})
            )
            return value

        bayes = measured("Gaussian NB fit", lambda: pgm.GaussianNB().fit(X, y))
        np.testing.assert_allclose(np.diff(bayes.theta_, axis=0)[0], SHIFT, atol=error)
        logistic = measured("Logistic MLE", lambda: pgm.LogisticRegression(method="mle").fit(X, y))
        np.testing.assert_allclose(logistic.coef_[0], SHIFT, atol=error)
        gap = measured(
            "Logistic `predict_proba`",
            lambda: abs(logistic.predict_proba(X)[:, 1] - (X @ SHIFT).map_blocks(expit)).mean().compute(),
        )
        assert gap < error
    return rows
