"""Calm and turbulent spells in Google's daily returns of 2004 to 2008, from Matplotlib's sample data."""

import numpy as np
import pandas as pd
from matplotlib import cbook

import pgm

prices = cbook.get_sample_data("goog.npz")["price_data"]
X = pd.DataFrame({"return, %": 100 * np.diff(np.log(prices["adj_close"]))}, index=prices["date"][1:])

# With equal means, only the spread tells the states apart. The beliefs, which illustrate the syntax, name them.
calm, turbulent = 0, 1
beliefs = [
    pgm.Between("return, %", -2.5, 2.5, given=calm),
    pgm.Between("return, %", -7, 7, given=turbulent),
    pgm.Duration(calm, steps=30),
]
model = pgm.HiddenMarkovModel(2, beliefs=beliefs, method="mcmc", random_state=0).fit(X)
print(model.summary()[["mean", "low", "high", "r_hat"]])

by_year = pd.Series(model.predict_proba(X)[:, turbulent], X.index).groupby(X.index.year).mean()
print("share of turbulent days:", by_year.round(2).to_dict())
print(model.forecast(X, steps=5))
print(pgm.report(model, X, path="hmm_stock_returns.html"))
