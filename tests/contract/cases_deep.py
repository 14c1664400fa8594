import pgm

from .cases import Case, mixed_table


def few_labels(n_rows=60):
    X, y = mixed_table(n_rows)
    y[24:] = None
    return X, y


CASES = [
    Case(
        "DeepGenerativeClassifier",
        lambda: pgm.DeepGenerativeClassifier(latent_size=2, hidden_layer_sizes=8, method=pgm.SVI(400), random_state=0),
        few_labels,
    ),
    Case(
        "RandomFeatures",
        lambda: pgm.RandomFeatures(5, random_state=0),
        lambda n_rows=60: mixed_table(n_rows, gaps=False),
        lambda model, X: model.transform(X),
    ),
]
