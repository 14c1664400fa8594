"""Tables in every form give one result, and a bad one is refused with its cause."""

import decimal

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import pgm
from tests.contract.cases import mixed_table, numeric_table

X, y = mixed_table()
both = pytest.mark.parametrize(
    "model", [pgm.NaiveBayes(), pgm.LogisticRegression(missing="indicator")], ids=["nb", "lr"]
)

FORMS = {
    "polars": lambda X: pl.DataFrame({name: [None if pd.isna(v) else v for v in X[name]] for name in X}),
    "nullable": lambda X: X.convert_dtypes(),
    "objects": lambda X: X.astype(object),
    "object array": lambda X: X.to_numpy(),
    "lists": lambda X: X.to_numpy().tolist(),
    "categories": lambda X: X.astype({"colour": "category"}),
    "decimals": lambda X: X.assign(mass=X["mass"].map(decimal.Decimal)),
    "sparse column": lambda X: X.astype({"visits": pd.SparseDtype(float, 0)}),
    "odd index": lambda X: X.set_axis(pd.MultiIndex.from_arrays([np.arange(60) % 2, np.zeros(60)])),
    "odd names": lambda X: X.set_axis([("a", 1), 2.5, None, "", True], axis=1),
}


@both
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_mixed_table_in_any_form_gives_the_same_fit(model, form):
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.fit(form(X), y).predict_proba(form(X)), expected, atol=1e-9)


@both
@pytest.mark.parametrize("form", [jnp.asarray, np.asfortranarray, np.int16, np.float32, sparse.csc_matrix, np.ma.array])
def test_a_numeric_array_in_any_form_gives_the_same_fit(model, form):
    numbers = (numeric_table()[0] * 10).round().to_numpy()
    expected = model.fit(numbers, y).predict_proba(numbers)
    np.testing.assert_allclose(model.fit(form(numbers), y).predict_proba(form(numbers)), expected, atol=1e-9)


def test_masked_cells_are_gaps():
    masked = np.ma.masked_equal([[1], [2], [-999], [7], [9]], -999)
    assert pgm.GaussianNB(method="mle").fit(masked, [0, 0, 0, 1, 1]).theta_.tolist() == [[1.5], [8]]


@pytest.mark.parametrize(
    "labels",
    [
        [-1, 0, 5],
        [2.0, 3.0, 4.0],
        ["10", "9", "None"],
        pd.to_datetime(["2020", "2021", "2022"]).tolist(),
        [b"a", b"b", b"c"],
    ],
    ids=["minus one", "floats", "text", "dates", "bytes"],
)
@pytest.mark.parametrize("wrap", [list, pd.Series, pd.Categorical])
def test_labels_keep_their_type_through_a_saved_file(labels, wrap, tmp_path):
    pgm.GaussianNB().fit([[0], [1], [10], [11], [20], [21]], wrap([v for v in labels for _ in "12"])).save(
        tmp_path / "m"
    )
    predicted = pgm.load(tmp_path / "m").predict([[0], [10], [20]]).tolist()
    assert predicted == labels and type(predicted[0]) is type(labels[0])


def test_a_level_declared_by_a_category_is_known():
    declared = pd.DataFrame({"c": pd.Categorical(list("aab"), list("abz"))})
    proba = pgm.NaiveBayes().fit(declared, [0, 0, 1]).predict_proba(pd.DataFrame({"c": ["z"]}))
    np.testing.assert_allclose(proba[0], np.array([3 / 5 / 5, 2 / 5 / 4]) / (3 / 25 + 2 / 20))


def test_an_unseen_level_is_a_gap_with_a_warning():
    model = pgm.NaiveBayes().fit(X, y)
    with pytest.warns(pgm.InputWarning, match="Column 'colour' has 'pink', not seen in training"):
        np.testing.assert_array_equal(
            model.predict_proba(X.assign(colour="pink")), model.predict_proba(X.assign(colour=None))
        )


def test_a_level_seen_only_at_weight_zero_is_unseen():
    model = pgm.NaiveBayes().fit(pd.DataFrame({"c": list("abz")}), [0, 1, 1], [1, 1, 0])
    assert model.params_["probs_c"].shape == (2, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(X.assign(mass=X["mass"].astype(str)), y), "'mass' is text that reads as numbers"),
        (lambda m: m.fit(X, pd.Series(y, X.index).sample(frac=1, random_state=0)), "index of X in another order"),
        (lambda m: m.fit(X, y).predict(X.to_numpy()), "no column names.*'length', 'mass'"),
    ],
)
def test_a_likely_slip_gets_a_warning(call, message):
    with pytest.warns(pgm.InputWarning, match=message):
        call(pgm.NaiveBayes())


def changed(column, value, row=7):
    table = X.astype({column: float if isinstance(value, float) else object}).set_axis(X.index + 100)
    table.iat[row, table.columns.get_loc(column)] = value
    return table


@both
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X[:0], y[:0]), "X is empty"),
        (([], []), "X is empty"),
        ((np.empty((60, 0)), y), "X is empty"),
        ((X["mass"].to_numpy(), y), "Reshape your data"),
        (([[1, 2], [3]], [0, 1]), "different lengths"),
        ((X.to_dict(), y), "pandas.DataFrame"),
        ((changed("mass", np.inf), y), "Column 'mass' holds inf in row 107"),
        ((changed("mass", -np.inf).astype(object), y), "Column 'mass' holds -inf in row 107"),
        ((changed("mass", -np.inf), y, np.arange(60) > 3), "Column 'mass' holds -inf in row 107"),
        ((changed("mass", 1e200), y), "'mass' are too large"),
        ((changed("mass", "n/a"), y), "'mass' mixes numbers with 'n/a'"),
        ((changed("mass", [1]), y), "must be a string or a number"),
        ((X.assign(day=pd.Timestamp("2020").time()), y), "'day' holds dates"),
        ((X.rename(columns={"mass": "length"}), y), "more than one column named 'length'"),
        ((X, y[1:]), "X has 60 rows, but y has 59"),
        ((X, None), "requires y"),
        ((X, np.column_stack([y, y])), "1d array"),
        ((X, ["a"] * 60), r"only one class \('a'\)"),
        ((X, y, y == "ant"), "only one class"),
        ((X, X["mass"] / 2), "continuous"),
        ((X, [0, np.inf] * 30), "infinite"),
        ((X, [1, "1"] * 30), "different types"),
        ((X, y, np.zeros(60)), "Every sample weight is zero"),
        ((X, y, -np.ones(60)), "cannot be negative"),
        ((X, y, np.full(60, np.nan)), "sample_weight is NaN in row 0"),
    ],
)
def test_bad_training_data_are_refused(model, arguments, message):
    with pytest.raises(pgm.InputError, match=message):
        model.fit(*arguments)


@both
@pytest.mark.parametrize(
    ("table", "message"),
    [
        (X.drop(columns="mass"), "lacks the training column 'mass'"),
        (X.to_numpy()[:, :3], "X has 3 features, but .* is expecting 5"),
        (changed("mass", np.inf), "holds inf in row 107"),
        (changed("mass", "heavy"), "holds 'heavy' in row 107, but must hold numbers"),
        (changed("tagged", 2), "holds 2 in row 107, but must be 0 or 1"),
        (X[:0], "empty"),
    ],
)
def test_bad_data_are_refused_at_prediction(model, table, message):
    with pytest.raises(pgm.InputError, match=message):
        model.fit(X, y).predict(table)


def test_a_discriminative_model_refuses_a_missing_label():
    with pytest.raises(pgm.InputError, match=r"missing label \(NaN\) in row 2"):
        pgm.LogisticRegression().fit([[0], [1], [2]], [0, 1, np.nan])


def test_a_column_of_identifiers_is_refused_before_it_fills_the_memory(monkeypatch):
    monkeypatch.setattr("pgm.core.memory.available_bytes", lambda: 10**8)
    identifiers, labels = pd.DataFrame({"id": [f"p{i}" for i in range(5000)]}), np.arange(5000) % 2
    with pytest.raises(pgm.InputError, match=r"GB.*levels of the column behind 'id\["):
        pgm.MLPClassifier().fit(identifiers, labels)
    with pytest.raises(pgm.InputError, match="GB.*Lower num_samples"):
        pgm.NaiveBayes(method="mcmc").fit(identifiers, labels)
