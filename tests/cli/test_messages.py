"""The library's own errors and warnings, as the command words them."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pgm
from pgm.cli import vocabulary
from pgm.cli.building import manual
from pgm.cli.zoo import ZOO
from pgm.io.networks import Network, write_network
from tests.support import run_python

X, y = pd.DataFrame({"x": [0.0, 1, 3, 5, 6, 9]}), list("aaabbb")
GAPPY = X.where(X < 9)
STATES = {"a": ["None", "b"], "b": 2}


def fitted():
    return pgm.GaussianNB().fit(X, y)


def copier(**arguments):
    return pgm.BayesianNetwork([("a", "b")], states=STATES, tables={"a": [1, 0], "b": np.eye(2)}, **arguments)


def read_a_field(folder):
    write_network(folder / "field.uai", Network({0: (0, 1)}, [((0,), np.ones(2))], directed=False))
    pgm.BayesianNetwork.read(folder / "field.uai")


def load_an_absent_class(folder):
    script = "import pgm\nclass Absent(pgm.GaussianNB): pass\nAbsent().fit([[0], [1], [5], [7]], [0, 0, 1, 1]).save(%r)"
    run_python("-c", script % str(folder / "absent.npz"))
    pgm.load(folder / "absent.npz")


def unlikely_evidence():
    tables = {"a": [0.99, 0.01], "b": np.eye(2)}
    copier().set_params(tables=tables).query("a", {"b": 1}, approximate=True, num_samples=1000, random_state=0)


def on_counts(**keywords):
    return pgm.PoissonRegression().fit(X, [1, 0, 2, 1, 4, 3], **keywords)


# What the command must say, with $ for its end, and a call that makes the library say it in Python's terms.
PROVOKED = {
    "has a missing value on line 5. Pass --set missing=indicator, impute the gaps first, or use a generative model "
    "such as naive-bayes.": lambda: pgm.LogisticRegression().fit(GAPPY, y),
    "Use --method map, whose": lambda: pgm.GaussianNB(method="mle").fit(X[:4], y[:4]),
    "naive-bayes with --set families=multinomial": lambda: pgm.LogisticRegression().fit(
        sparse.eye_array(10**5, 10**6), np.arange(10**5) % 2
    ),
    "Raise max_table_size (--set max_table_size=N), or pass --approximate": lambda: copier(max_table_size=1).query("b"),
    "Check the evidence, or raise --samples.": lambda: copier().query("a", {"b": 1}, approximate=True),
    "Carlo error are unreliable. Raise --samples.": unlikely_evidence,
    "with --set fixed.sigma=VALUE": lambda: pgm.LinearRegression(method="mle").fit(X, 2 * X["x"]),
    "--samples applies only with --approximate": lambda: copier().query("a", num_samples=10),
    "--seed must": lambda: fitted().sample(1, random_state=-1),
    "--interval needs a posterior, and --method map gives": lambda: fitted().predict_interval(X),
    "--interval needs a posterior": lambda: copier().query_interval("a"),
    "--rows must": lambda: fitted().sample(0),
    "--interval must": lambda: fitted().profile(prob=2),
    "Pass --exposure COLUMN.": lambda: on_counts(exposure=np.arange(1, 7)).score(X, np.ones(6)),
    "For counts, pass --exposure COLUMN.": lambda: on_counts(exposure=np.arange(1, 7)).predict(X),
    "Name their weights with --weight COLUMN.": lambda: pgm.GaussianNB().fit(X, y, np.arange(1, 7)).to_arviz(X, y),
    "lowest first, with --order.": lambda: pgm.Regression("y ~ x", family="ordinal").fit(X.assign(y=list("abcabc"))),
    "The target has a missing label on line 5": lambda: pgm.LogisticRegression().fit(X, [*y[:5], None]),
    "The target mixes labels": lambda: pgm.GaussianNB().fit(X, [*y[:5], 1]),
    "The target is missing on line 5. Fill it in, or remove such rows.": lambda: pgm.LinearRegression().fit(
        X, GAPPY["x"]
    ),
    "type: the target holds continuous": lambda: pgm.GaussianNB().fit(X, X["x"] / 2),
    "The table lacks the training column": lambda: fitted().predict(X.add_prefix("a")),
    "The table is empty": lambda: fitted().predict(X[:0]),
    "Every cell of the table is missing": lambda: pgm.GaussianMixture().fit(X * np.nan),
    "but the table has 2": lambda: pgm.HiddenMarkovModel(2, emission="categorical").fit(X.assign(z=1)),
    "The weight is -1 on line 0": lambda: pgm.GaussianNB().fit(X, y, -np.ones(6)),
    "mark it as missing with NA.": lambda: fitted().predict(X + np.inf),
    "'Share of X' holds 'in row 3' on line 0, but this model takes only numbers there.": lambda: pgm.GaussianNB().fit(
        pd.DataFrame({"Share of X": ["in row 3"] * 6}), y
    ),
    "bin it, or leave it out with --drop": lambda: pgm.MarkovRandomField().fit(X + 0.5),
    "say --set families=gaussian": lambda: pgm.BayesianNetwork().fit(pd.DataFrame({"mark": np.arange(40)})),
    "list them with --set states.NODE=a,b.": lambda: pgm.BayesianNetwork([("x", "z")]).fit(X),
    "Name it in --categorical": lambda: pgm.NaiveBayes(
        families="categorical", beliefs=[pgm.Proportions("x", {"u": 1.0})]
    ).fit(X * np.nan, y),
    "Fit it as a markov-random-field": read_a_field,
    "no posterior to leave a row out of.$": lambda: pgm.compare({"tree": pgm.DecisionTreeClassifier()}, X, y),
    "probability 0 under the model.$": lambda: copier().predict(pd.DataFrame({"b": [1]}), "a"),
    "Only the Python program that defines it": load_an_absent_class,
    "reads as a gap.$": lambda: copier().score_samples(pd.DataFrame({"a": ["b", None]})),
}


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    found, folder = {}, tmp_path_factory.mktemp("messages")
    for expected, call in PROVOKED.items():
        with (
            warnings.catch_warnings(action="error", category=UserWarning),
            pytest.raises((pgm.InputError, UserWarning)) as raised,
        ):
            call(folder) if call in (read_a_field, load_an_absent_class) else call()
        found[expected] = raised.value
    return found


@pytest.mark.parametrize("expected", PROVOKED)
def test_advice_is_given_in_flags(said, expected):
    assert expected in vocabulary.in_flags(said[expected], "query") + "$"


def test_the_command_has_no_template_for_a_cause_that_is_never_raised(said, monkeypatch):
    def worded():
        return [vocabulary.in_flags(problem, "query") for problem in said.values()]

    whole, idle = worded(), []
    for cause in list(vocabulary.TEMPLATES):
        with monkeypatch.context() as patch:
            patch.delitem(vocabulary.TEMPLATES, cause)
            idle += [cause] * (worded() == whole)
    assert idle == []


def test_the_command_words_the_facts_and_not_the_text():
    error = pgm.InputError("Raise {@num_samples}: {text}", cause="any", text="X has method='map' in row 3")
    assert vocabulary.in_flags(error, "fit") == "Raise num_samples (--set num_samples=N): X has method='map' in row 3"
    assert vocabulary.in_flags(error, "query") == "Raise --samples: X has method='map' in row 3"


def test_advice_names_only_settings_that_the_command_takes():
    assert set(vocabulary.LIMITS) <= set(re.findall(r"(\w+)=", "\n".join(map(manual, ZOO))))
