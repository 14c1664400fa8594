"""Every classifier's decision regions on one data set, and its uncertainty where it has any.

Run ``python examples/decision_regions.py [picture.png]``.
"""

import sys

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

import pgm

BLUE, ORANGE = "#1f5fa8", "#c8641b"
posterior = {"method": pgm.MCMC(num_samples=1000, num_chains=2), "random_state": 0}
classifiers = {
    "Naive Bayes": pgm.GaussianNB(**posterior),
    "Gaussian discriminant": pgm.GaussianDiscriminant(**posterior),
    "Logistic regression": pgm.LogisticRegression(**posterior),
    "Neural network": pgm.MLPClassifier(12, activation="tanh", **posterior),
    "Decision tree": pgm.DecisionTreeClassifier(min_samples_leaf=5, ccp_alpha=0.005),
    "AdaBoost": pgm.AdaBoostClassifier(),
    "Support vector machine": pgm.SupportVectorClassifier(),
}

X, y = make_moons(1200, noise=0.22, random_state=0)
(X, X_test), (y, y_test) = np.split(X, [200]), np.split(y, [200])
across, up = np.meshgrid(np.linspace(-2.2, 3.2, 130), np.linspace(-2.2, 2.7, 130))
grid = np.column_stack([across.ravel(), up.ravel()])
shades = LinearSegmentedColormap.from_list("classes", ["#7fa9dc", "white", "#eba66e"])

figure = Figure((15, 4.7), layout="constrained")
panels = figure.subplots(2, len(classifiers), subplot_kw={"xticks": [], "yticks": []})
for (name, model), (top, bottom) in zip(classifiers.items(), panels.T, strict=True):
    model.fit(X, y)
    labels = model.predict(grid).reshape(across.shape)
    top.set_title(f"{name}\n{model.score(X_test, y_test):.0%} right on new points", fontsize=11)
    if hasattr(model, "predict_interval"):
        chance = model.predict_proba(grid)[:, 1].reshape(across.shape)
        regions = top.pcolormesh(across, up, chance, cmap=shades, vmin=0, vmax=1)
        low, high = model.predict_interval(grid)
        widths = bottom.pcolormesh(across, up, (high - low)[:, 1].reshape(across.shape), cmap="Purples", vmin=0, vmax=1)
        bottom.scatter(*X.T, s=2, color="0.3", lw=0)
    else:
        top.pcolormesh(across, up, labels, cmap=shades)
        bottom.text(0.5, 0.5, "no intervals", ha="center", va="center", color="0.4")
        bottom.set_axis_off()
    top.contour(across, up, labels, [0.5], colors="0.15", linewidths=0.8)
    top.scatter(*X.T, c=y, s=9, cmap=ListedColormap([BLUE, ORANGE]), edgecolors="white", lw=0.3)
figure.colorbar(regions, ax=panels[0], label="probability of orange", pad=0.01)
figure.colorbar(widths, ax=panels[1], label="width of its 90% interval", pad=0.01)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "decision_regions.png", dpi=90)
