"""A simulated trial in thirty wards, with a sceptic's belief about the treatment."""

import numpy as np
import pandas as pd

import pgm

rng = np.random.default_rng(0)
trial = pd.DataFrame({"ward": np.arange(30).repeat(20), "treated": rng.random(600) < 0.5})
trial["recovered"] = rng.logistic(rng.normal(-0.5, 1, 30)[trial.ward] + 0.8 * trial.treated) > 0

sceptic = pgm.OddsRatio("treated", 0.5, 2)
model = pgm.Regression(
    "recovered ~ treated + (1 | ward)", family="bernoulli", beliefs=[sceptic], method="mcmc", random_state=0
).fit(trial)
print(model.coefficients(exponentiate=True), model.variance_components(), model.marginal_effects(trial), sep="\n\n")
print(pgm.report(model, trial, path="grouped_binary.html"))
