"""Cluster Anderson's irises without their species, with a posterior for every component."""

import pandas as pd
from sklearn.datasets import load_iris

import pgm

iris = load_iris(as_frame=True)
X, species = iris.data[["petal length (cm)", "petal width (cm)", "sepal length (cm)"]], iris.target_names[iris.target]

bic = {n: pgm.GaussianMixture(n, covariance_type="tied", method="mle", random_state=0).fit(X).bic(X) for n in (2, 3)}
print("BIC by number of components:", {n: round(value, 1) for n, value in bic.items()})

model = pgm.GaussianMixture(3, covariance_type="tied", method=pgm.MCMC(num_chains=2), random_state=0).fit(X)
print(model.summary().filter(like="weights", axis=0)[["mean", "low", "high", "r_hat"]])
print(pd.crosstab(species, model.predict(X), rownames=["species"], colnames=["component"]))

flowers, components = model.sample(5, evidence={"petal length (cm)": 4.8})
print(flowers.assign(component=components))
print(pgm.report(model, X, path="mixture_iris.html"))
