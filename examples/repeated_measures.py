"""A simulated study of repeated measures: do people differ in their slopes, and how will a new one do?"""

import numpy as np
import pandas as pd

import pgm

rng = np.random.default_rng(0)
study = pd.DataFrame({"person": np.arange(20).repeat(8), "day": np.tile(np.arange(8), 20)})
start, slope = rng.normal([250, 10], [25, 6], (20, 2))[study.person].T
study["time"] = rng.normal(start + slope * study.day, 20)

formulas = {"one slope": "time ~ day + (1 | person)", "a slope each": "time ~ day + (day | person)"}
models = {name: pgm.Regression(own, method="mcmc", random_state=0).fit(study) for name, own in formulas.items()}
print(pgm.compare(models, study, by="person"))

model = models["a slope each"]
print(model.coefficients(), model.variance_components(), sep="\n\n")
later = pd.DataFrame({"person": [3, 99], "day": 9}, index=["known", "new"])
low, high = model.predict_interval(later)
print(later.assign(mean=model.predict(later), low=low, high=high))
