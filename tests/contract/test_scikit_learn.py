import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks

import pgm
from tests.support import penguins


@pytest.mark.filterwarnings("ignore::pgm.InputWarning")
@parametrize_with_checks([pgm.GaussianNB(), pgm.NaiveBayes(), pgm.LogisticRegression()])
def test_estimator_checks(estimator, check):
    check(estimator)


class Chain(pgm.HiddenMarkovModel):
    """The checks pass a y, which the model refuses, and a weight for each row, where it takes one a sequence."""

    def fit(self, X, y=None):
        return super().fit(X)

    def score(self, X, y=None):
        return super().score(X)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = False  # or the checks cut X down to a vector, and then ask it for columns
        return tags


class AskedForTheFirstNode:
    """The checks pass a y, which a graph refuses, and cannot name the target that its predictions need."""

    def fit(self, X, y=None, sample_weight=None):
        return super().fit(X, sample_weight=sample_weight)

    def predict(self, X):
        return super().predict_proba(X, target=0).idxmax(axis=1).to_numpy()

    def predict_proba(self, X):
        return super().predict_proba(X, target=0).to_numpy()


class Network(AskedForTheFirstNode, pgm.BayesianNetwork):
    def partial_fit(self, X, y=None):
        return super().partial_fit(X)


class Field(AskedForTheFirstNode, pgm.MarkovRandomField):
    pass


SPARSE = dict.fromkeys(
    ["check_estimator_sparse_array", "check_estimator_sparse_matrix"],
    "the check takes whatever has predict_proba for a classifier",
)
OF_GRAPHS = SPARSE | {
    "check_n_features_in_after_fitting": "a node without a column is unobserved, which is no mistake",
    "check_sample_weight_equivalence_on_dense_data": "its columns are continuous, and nodes are discrete",
    "check_sample_weight_equivalence_on_sparse_data": "its columns are continuous, and nodes are discrete",
}
OF_CHAINS = SPARSE | {
    "check_estimator_sparse_tag": "a sparse matrix is taken, but made dense, so the tag does not offer it",
    "check_methods_sample_order_invariance": "the rows are the steps of a sequence",
    "check_methods_subset_invariance": "the rows are the steps of a sequence",
    "check_fit1d": "a vector is one column",
    "check_fit2d_predict1d": "a vector is one column",
}


@pytest.mark.filterwarnings("ignore::pgm.InputWarning")
@pytest.mark.parametrize(
    ("estimator", "exempt"),
    [
        pytest.param(Chain(2, method=pgm.MAP(n_init=1)), OF_CHAINS, id="chain"),
        pytest.param(Network(), OF_GRAPHS, id="network"),
        pytest.param(Field(), OF_GRAPHS, id="field", marks=pytest.mark.long),  # it compiles for each shape of table
    ],
)
def test_estimator_checks_on_sequences_and_graphs(estimator, exempt):
    results = check_estimator(estimator, expected_failed_checks=exempt, on_fail=None, on_skip=None)
    failed = {
        result["check_name"]: result["exception"] for result in results if result["status"] in ("failed", "xfail")
    }
    assert failed.keys() == exempt.keys(), failed


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimators_unfitted,
        estimator_checks.check_estimators_pickle,
    ],
)
def test_the_quick_estimator_checks_on_a_field(check):
    check("Field", Field())


@pytest.mark.parametrize("kind", [pgm.GaussianNB, pgm.LogisticRegression])
def test_scaling_in_a_pipeline_changes_no_cross_validated_score(kind):
    X, y = load_wine(return_X_y=True)
    scaled = cross_val_score(make_pipeline(StandardScaler(), kind()), X, y, scoring="neg_log_loss")
    np.testing.assert_allclose(scaled, cross_val_score(kind(), X, y, scoring="neg_log_loss"), rtol=1e-6)
    assert scaled.mean() > -0.2


def test_a_grid_search_rejects_a_firm_and_wrong_belief():
    X, y = penguins()
    wrong = [pgm.Between("flipper_length_mm", 170, 175, given="Gentoo", strength=10_000)]
    search = GridSearchCV(pgm.NaiveBayes(), {"beliefs": [wrong, []], "method": ["map", pgm.MCMC(50)]}).fit(X, y)
    assert search.best_params_["beliefs"] == []
    assert search.best_score_ > 0.95
