"""A simulated monthly rate that switches between two autoregressions."""

import numpy as np
import pandas as pd

import pgm

rng, rate = np.random.default_rng(0), [2.0]
for is_troubled in (rng.random(359) < 0.03).cumsum() % 2:
    rate.append(rng.normal(2.5 + 0.6 * rate[-1], 0.8) if is_troubled else rng.normal(0.2 + 0.9 * rate[-1], 0.15))
series = pd.DataFrame({"rate": rate}, pd.date_range("1995-01-01", periods=360, freq="MS"))

model = pgm.HiddenMarkovModel(2, lags=1, method="mcmc", random_state=0).fit(series)
print(model.coefficients(), model.durations(), model.forecast(series, 6), sep="\n\n")
print(pgm.report(model, series, path="switching_series.html"))
