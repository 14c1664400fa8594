"""Tell the cultivars of Forina's Italian wines apart, also when a measurement is missing."""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

import pgm

X, y = load_wine(return_X_y=True, as_frame=True)
X = X[["alcohol", "flavanoids", "color_intensity", "proline"]]
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = pgm.GaussianDiscriminant(method="mcmc", random_state=0).fit(X_train, y_train)
without = X_test.assign(flavanoids=np.nan)
print(f"held-out accuracy {model.score(X_test, y_test):.2f}; without flavanoids {model.score(without, y_test):.2f}")
print(model.uncertainty(X_test).nlargest(3, "epistemic"))
print(model.impute(without.head(3)).assign(measured=X_test["flavanoids"]))
print(pgm.report(model, X_train, y_train, path="discriminant_wine.html"))
