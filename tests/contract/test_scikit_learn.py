import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pgm
from tests.support import penguins


@pytest.mark.filterwarnings("ignore::pgm.InputWarning")
@parametrize_with_checks([pgm.GaussianNB(), pgm.NaiveBayes(), pgm.LogisticRegression()])
def test_estimator_checks(estimator, check):
    check(estimator)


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
