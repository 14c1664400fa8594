"""Errors and warnings carry their facts, from every kind of estimator and across processes."""

import ast
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest

import pgm
from pgm.core.wording import Message, fields_of
from tests.support import ROOT

X = pd.DataFrame({"mass": [1.0, 2, 4, 6, 7, 9], "site": list("uvuvuv")}, index=list("ABCDEF"))
Y = [0, 1, 0, 1, 1, 0]
SUPERVISED = [
    pgm.NaiveBayes,
    pgm.LogisticRegression,
    pgm.LinearRegression,
    pgm.PoissonRegression,
    pgm.DecisionTreeClassifier,
    pgm.AdaBoostClassifier,
    pgm.SupportVectorClassifier,
]


def with_mass(value):
    return X.assign(mass=[1.0, 2, value, 6, 7, 9])


def fields(problem):
    return problem.cause, problem.column, problem.row, problem.argument


def refusal(call, *arguments, **keywords):
    with pytest.raises(pgm.InputError) as raised:
        call(*arguments, **keywords)
    return raised.value


@pytest.mark.parametrize("kind", SUPERVISED)
def test_bad_training_data_are_named_by_the_fields(kind):
    fit = kind().fit
    assert fields(refusal(fit, with_mass(np.inf), Y)) == ("infinite value", "mass", "C", None)
    assert fields(refusal(fit, with_mass("heavy"), Y)) == ("mixed types", "mass", None, None)
    assert fields(refusal(fit, X.set_axis(["a", "a"], axis=1), Y)) == ("repeated column", "a", None, "X")
    assert fields(refusal(fit, X[:0], [])) == ("empty table", None, None, "X")
    assert fields(refusal(fit, X, Y[1:])) == ("wrong length", None, None, "y")
    assert fields(refusal(fit, X, Y, [1, -1, 1, 1, 1, 1])) == ("out of range", None, "B", "sample_weight")
    assert fields(refusal(kind(random_state=-1).fit, X, Y)) == ("invalid argument", None, None, "random_state")


@pytest.mark.parametrize("kind", SUPERVISED)
def test_bad_rows_to_predict_are_named_by_the_fields(kind):
    predict = kind().fit(X, Y).predict
    assert fields(refusal(predict, X[["site"]])) == ("missing column", "mass", None, "X")
    assert fields(refusal(predict, with_mass("heavy"))) == ("text among numbers", "mass", "C", None)
    with pytest.warns(pgm.InputWarning) as caught:
        predict(X.assign(site=list("uvuvwv")))
    assert fields(caught[0].message) == ("unseen level", "site", "E", None)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: pgm.LogisticRegression().fit(with_mass(np.nan), Y), ("missing value", "mass", "C", None)),
        (lambda: pgm.LogisticRegression().fit(X, [*Y[:5], None]), ("missing label", None, "F", "y")),
        (lambda: pgm.LinearRegression().fit(X, [*Y[:5], None]), ("missing number", None, "F", "y")),
        (lambda: pgm.PoissonRegression().fit(X, [*Y[:5], 0.5]), ("out of range", None, "F", "y")),
        (lambda: pgm.NaiveBayes(families={"mass": "gamma"}).fit(with_mass(0), Y), ("out of range", "mass", "C", None)),
        (lambda: pgm.NaiveBayes(beliefs=[pgm.Between("mas", 1, 2)]).fit(X, Y), ("unknown name", "mas", None, None)),
        (lambda: pgm.GaussianMixture().fit(X), ("text among numbers", "site", "A", None)),
        (lambda: pgm.HiddenMarkovModel(0).fit(X[["mass"]]), ("invalid argument", None, None, "n_states")),
        (lambda: pgm.MCMC(num_chains=0), ("invalid argument", None, None, "num_chains")),
    ],
)
def test_a_refusal_keeps_its_fields_and_its_text_through_pickling(call, expected):
    error = refusal(call)
    copy = pickle.loads(pickle.dumps(error))
    assert fields(error) == fields(copy) == expected
    assert (str(copy), copy.message.template, copy.facts) == (str(error), error.message.template, error.facts)


def test_a_refusal_in_a_worker_arrives_with_its_fields():
    job = joblib.delayed(pgm.DecisionTreeClassifier().fit)(with_mass(np.inf), Y)
    assert fields(refusal(joblib.Parallel(2), [job])) == ("infinite value", "mass", "C", None)


def test_a_refusal_of_a_file_has_its_column_and_line(tmp_path):
    (tmp_path / "birds.csv").write_text("mass,site\n1,u\n2,v\n{lost},u\n5,v\n")
    error = refusal(pgm.read_table, tmp_path / "birds.csv")
    assert fields(error) == ("mixed types", "mass", 4, None)
    assert "birds.csv: Column 'mass' has '{lost}' on line 4" in str(error) and "gaps=['{lost}']" in str(error)


def test_a_warning_keeps_its_fields_through_pickling():
    warning = pgm.ConvergenceWarning(Message("Raise {argument}.", "too few", argument="max_iter"))
    copy = pickle.loads(pickle.dumps(warning))
    assert (type(copy), str(copy), fields(copy)) == (
        type(warning),
        "Raise max_iter.",
        ("too few", None, None, "max_iter"),
    )


def test_every_literal_template_gets_its_facts():
    """Most refusals are rare, and a lacking fact would show only then."""
    faults, n_templates = [], 0
    for path in (path for folder in ("pgm", "models", "inference") for path in (ROOT / folder).rglob("*.py")):
        for call in ast.walk(ast.parse(path.read_text())):
            name = getattr(getattr(call, "func", None), "id", "")
            if not (name.endswith("Error") or name in ("Message", "warn")) or not call.args:
                continue
            given, text = {keyword.arg for keyword in call.keywords}, call.args[0]
            if name != "Message" and not given:
                wrong = isinstance(text, ast.Constant) and "{@" in str(text.value)  # it would stay unfilled
            elif isinstance(text, ast.Constant) and None not in given:
                wrong, n_templates = not fields_of(text.value) <= given, n_templates + 1
            else:  # the user's text, once inside a template, would be taken for its fields
                wrong = isinstance(text, ast.JoinedStr) and path.name != "wording.py"
            faults += [f"{path.relative_to(ROOT)}:{call.lineno}"] * wrong
    assert faults == [] and n_templates > 20
