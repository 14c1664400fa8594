"""``pgm demo``: two models, one belief each, on the Wisconsin breast cancer data."""

from pathlib import Path

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import pgm

from .outputs import check_outputs

_COLUMNS = ["mean radius", "mean texture", "mean smoothness", "mean concavity", "mean symmetry"]


def run_demo(folder: Path, force: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    check_outputs([folder / "naive_bayes.html", folder / "logistic_regression.html"], [], force)
    data = load_breast_cancer(as_frame=True)
    X, y = data.data[_COLUMNS], data.target.map(dict(enumerate(data.target_names.tolist())))
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    print(
        "Wisconsin breast cancer data (Wolberg, Street and Mangasarian): "
        f"{len(X_train)} rows to fit, {len(X_test)} held out."
    )

    # The beliefs illustrate the syntax. They are not medical knowledge.
    models = {
        "naive_bayes": pgm.NaiveBayes(
            beliefs=[pgm.Between("mean radius", 13, 23, given="malignant")], method="mcmc", random_state=0
        ),
        "logistic_regression": pgm.LogisticRegression(
            beliefs=[pgm.OddsRatio("mean radius", 1.5, 5)], method="mcmc", random_state=0
        ),
    }
    for name, model in models.items():
        model.fit(X_train, y_train)
        proba, (low, high) = model.predict_proba(X_test), model.predict_interval(X_test)
        shown = pd.DataFrame({"truth": y_test, "P(malignant)": proba[:, 1], "5%": low[:, 1], "95%": high[:, 1]})
        print(f"\n{type(model).__name__}, believing {model.get_params()['beliefs'][0]}")
        print(f"  converged: {model.converged_}")
        print(f"  held-out accuracy {model.score(X_test, y_test):.3f}, log loss {log_loss(y_test, proba):.3f}")
        print("  " + shown.head(5).to_string(float_format="{:.3f}".format).replace("\n", "\n  "))
        print(f"  report: {pgm.report(model, X_train, y_train, folder / f'{name}.html')}", flush=True)
