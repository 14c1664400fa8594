"""What an expert's ranges are worth when there are only three labelled irises of each species."""

import numpy as np
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss

import pgm

iris = load_iris(as_frame=True)
X, y = iris.data, iris.target.map(dict(enumerate(iris.target_names.tolist())))

petal_lengths = {"setosa": (1, 2), "versicolor": (3.3, 5), "virginica": (4.8, 6.7)}
beliefs = [pgm.Between("petal length (cm)", *ends, given=species) for species, ends in petal_lengths.items()]

for name, stated in (("without beliefs", []), ("with beliefs", beliefs)):
    losses = []
    for seed in range(20):
        rows = y.groupby(y).sample(3, random_state=seed).index
        model = pgm.NaiveBayes(beliefs=stated, method="mcmc", random_state=0).fit(X.loc[rows], y[rows])
        losses.append(log_loss(y.drop(rows), model.predict_proba(X.drop(rows))))
    print(f"{name}: held-out log loss {np.mean(losses):.3f}")

print("\nThe typical virginica:", model.profile("virginica").round(2), sep="\n")
print("\nWhy flower 70 is or is not one:", model.explain(X.loc[[70]], "virginica", "versicolor").round(2).T, sep="\n")
