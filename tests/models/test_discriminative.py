"""What holds across trees, boosting, the SVM, the network and the regressions."""

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.neural_network
import sklearn.svm
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pgm
from tests.contract.cases_discriminative import CASES
from tests.models.test_poisson_regression import counts
from tests.models.test_svm import CONTINUOUS
from tests.support import table

PEERS = {
    "AdaBoost": (pgm.AdaBoostClassifier(), sklearn.ensemble.AdaBoostClassifier(random_state=0)),
    "SVM": (pgm.SupportVectorClassifier(), sklearn.svm.SVC()),
    "MLP": (pgm.MLPClassifier(random_state=0), sklearn.neural_network.MLPClassifier(random_state=0)),
}
EXEMPT = {
    pgm.DecisionTreeClassifier: {
        "check_class_weight_classifiers": "No weight changes a pure leaf; the check needs min_weight_fraction_leaf.",
    },
    pgm.PoissonRegression: dict.fromkeys(
        [
            "check_fit_check_is_fitted",
            "check_fit_idempotent",
            "check_n_features_in",
            "check_n_features_in_after_fitting",
            "check_regressor_data_not_an_array",
            "check_regressors_no_decision_function",
            "check_regressors_train",
        ],
        "The check's responses are fractions, and a count that is not whole is refused.",
    ),
}
SECTIONS = {
    "Regression-map": [
        "Converged",
        "Equations and priors",
        "Coefficients",
        "Group effects",
        "Effects",
        "Checks of the family",
        "Model",
        "Estimates",
    ],
    "DecisionTreeClassifier": ["Fitted", "Tree", "Importances", "Predicted labels", "Calibration"],
    "DecisionTreeRegressor": ["Fitted", "Tree", "Importances", "Residuals"],
    "AdaBoostClassifier": ["Fitted", "Rounds", "Importances", "Predicted labels", "Calibration"],
    "SupportVectorClassifier": ["Converged", "Margins", "Predicted labels"],
    "MLPClassifier-map": ["Converged", "Model", "Training", "Calibration"],
    "PoissonRegression-map": ["Converged", "Model", "Residuals", "Estimates"],
}


@pytest.mark.filterwarnings("ignore::pgm.InputWarning")
@parametrize_with_checks(
    [
        pgm.DecisionTreeClassifier(),
        pgm.DecisionTreeRegressor(),
        pgm.AdaBoostClassifier(n_estimators=5),
        pgm.SupportVectorClassifier(tol=1e-10),  # weights equal repeated rows only as far as tol
        pgm.MLPClassifier(8, activation="tanh"),
        pgm.LinearRegression(),
        pgm.PoissonRegression(),
    ],
    expected_failed_checks=lambda estimator: EXEMPT.get(type(estimator), {}),
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:Column.* constant", "ignore:Stochastic Optimizer")
@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.parametrize("kind", PEERS)
@pytest.mark.long
def test_cross_validated_accuracy_is_level_with_scikit_learns(kind, name):
    X, y = table(f"ng_jordan/{name}.csv")
    folds = StratifiedKFold(5, shuffle=True, random_state=1)
    ours, theirs = (
        cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=folds, error_score="raise").mean()
        for model in PEERS[kind]
    )
    standard_error = max(np.sqrt(theirs * (1 - theirs) / len(y)), 1 / len(y))  # of a share of these rows
    assert ours >= theirs - standard_error


@pytest.mark.arviz
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_report_has_the_sections_that_apply(case, tmp_path):
    X, y = case.data()
    page = pgm.report(case.make().fit(X, y), X, y, tmp_path / "report.html").read_text()
    headings = [piece.partition("</h2>")[0] for piece in page.split("<h2>")[1:]]
    if case.name in SECTIONS:
        assert headings == SECTIONS[case.name]
    else:
        assert {"Residuals", "Summary", "Posterior predictive checks"} < set(headings)
    assert "These are the training rows" in page


@pytest.mark.arviz
def test_a_report_takes_exposure_and_notices_overdispersion(tmp_path):
    X, y, exposure = counts(rate=20)
    path, model = tmp_path / "report.html", pgm.PoissonRegression(method="mcmc", random_state=0)
    page = pgm.report(model.fit(X, y, exposure=exposure), X, y, path, exposure=exposure).read_text()
    assert "elpd_loo" in page
    assert "times as much as Poisson" not in page
    with pytest.raises(pgm.InputError, match="Pass exposure="):
        pgm.report(model, X, y, path)
    assert "times as much as Poisson" in pgm.report(pgm.PoissonRegression().fit(X, y), X, y, path).read_text()
    with pytest.raises(pgm.InputError, match="exposure applies to a PoissonRegression"):
        pgm.report(pgm.DecisionTreeRegressor().fit(X, y), X, y, path, exposure=exposure)


@pytest.mark.arviz
def test_reports_warn_of_tiny_leaves_mixed_scales_and_a_solver_cut_short(tmp_path):
    X, y = table("ng_jordan/pima.csv")
    X, path = X.rename(columns={X.columns[1]: "<b>$glucose"}), tmp_path / "report.html"
    page = pgm.report(pgm.DecisionTreeClassifier().fit(X, y), X, y, path).read_text()
    assert "Raise min_samples_leaf" in page
    assert "&lt;b&gt;$glucose" in page
    with pytest.warns(pgm.ConvergenceWarning):
        machine = pgm.SupportVectorClassifier(max_iter=5).fit(X, y)
    page = pgm.report(machine, X, y, path).read_text()
    assert "Not converged" in page
    assert "StandardScaler" in page
