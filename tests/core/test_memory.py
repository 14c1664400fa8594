import sys

import pytest

from tests.support import run_python

CAPPED = """
import resource, warnings, numpy as np, pandas as pd, pgm
rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.normal(size=100_000)})
y = (X["x"] > rng.normal(size=len(X))).to_numpy()
named = X.assign(name=pd.Categorical(np.arange(len(X)), range(1_000_000)))
line = pgm.LinearRegression(method="mcmc").fit(X[:100], y[:100])
line.to_arviz(X[:100], y[:100])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 10**9, used + 10**9))
for request in (
    lambda: pgm.MLPClassifier().fit(named, y),
    lambda: pgm.NaiveBayes(method="mcmc").fit(named, y),
    lambda: pgm.BayesianNetwork([("y", "name")], method="mcmc").fit(named[["name"]].assign(y=y)),
    lambda: line.predict_draws(X),
):
    try:
        request()
    except pgm.InputError as error:
        print(error)
with warnings.catch_warnings(record=True) as caught:
    print(line.to_arviz(X, y)["log_likelihood"]["y"].shape[1] < 100, caught[0].message)
"""


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on the address space")
def test_under_a_memory_cap_a_request_that_cannot_fit_is_refused_or_thinned():
    features, bayes, network, draws, thinned = run_python("-c", CAPPED).splitlines()
    assert "Drop or group the levels of the column behind 'name" in features
    assert "method='map'" in bayes
    assert "'probs_name'" in network
    assert "use predict_interval" in draws
    assert thinned.startswith("True To fit in memory")
