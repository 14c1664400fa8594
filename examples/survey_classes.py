"""Latent classes in a simulated survey of trust, with gaps."""

import numpy as np
import pandas as pd

import pgm

rng = np.random.default_rng(0)
chances = np.array([[0.9, 0.8, 0.8, 0.7, 0.9, 0.8], [0.2, 0.1, 0.2, 0.1, 0.3, 0.2], [0.9, 0.1, 0.9, 0.2, 0.2, 0.9]])
says_yes = rng.random((1000, 6)) < chances[rng.choice(3, 1000, p=[0.45, 0.3, 0.25])]
items = ["courts", "press", "police", "banks", "science", "army"]
survey = pd.DataFrame(np.where(says_yes, "yes", "no"), columns=items).mask(rng.random((1000, 6)) < 0.05)

table = pgm.select(pgm.Mixture(random_state=0), survey, n_components=range(1, 5))
print(table[["n_components", "log_likelihood", "bic", "entropy", "smallest_share"]])

model = pgm.Mixture(int(table.n_components[table.bic.idxmin()]), method="mcmc", random_state=0).fit(survey)
print(model.goodness_of_fit(survey).nlargest(3, "residual"))
print(pgm.report(model, survey, path="survey_classes.html", selection=table))
