"""Digits from five labels a class: errors, and a picture of each style redrawn in every class."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import pgm

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), test_size=0.2, random_state=0)
known = np.isin(np.arange(len(y)), [np.flatnonzero(y == digit)[:5] for digit in range(10)])
model = pgm.DeepGenerativeClassifier(random_state=0).fit(X, np.where(known, y, np.nan))
varies = X[known].std(0) > 0
alone = pgm.MLPClassifier(500, random_state=0).fit(X[known][:, varies], y[known])
print(f"Error with the unlabelled rows: {1 - model.score(X_test, y_test):.1%}")
print(f"Error without them: {1 - alone.score(X_test[:, varies], y_test):.1%}")

styles = X_test[:6]
columns = {"given": styles} | {f"as {digit}": model.reconstruct(styles, given=digit) for digit in range(10)}
figure = Figure((7.7, 4.5), layout="constrained")
for panels, (title, images) in zip(figure.subplots(6, 11).T, columns.items(), strict=True):
    panels[0].set_title(title, size=10)
    for axes, image in zip(panels, images, strict=True):
        axes.imshow(image.reshape(8, 8), "gray_r", vmin=0, vmax=16)
        axes.set_axis_off()
figure.savefig("few_labels.png", dpi=90)
