import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import sklearn.tree
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import pgm
from tests.support import counting_compilations, table

# Each criterion with the classes it is tried on; 0 stands for a numeric response.
CRITERIA = [("gini", 2), ("gini", 3), ("entropy", 3), ("squared_error", 0)]
every_criterion = pytest.mark.parametrize(("criterion", "n_classes"), CRITERIA)


def tree_of(module, criterion, **arguments):
    kind = module.DecisionTreeRegressor if criterion == "squared_error" else module.DecisionTreeClassifier
    # Rounding can give a pure node an impurity, and scikit-learn then splits it for some orders of the columns.
    steady = {} if module is pgm else {"random_state": 0, "min_impurity_decrease": 1e-12}
    return kind(criterion=criterion, **steady | arguments)


def surface(n_classes, n_rows=900, seed=0):
    """Columns that are exact in float32, and weights that make every gain unique."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32).astype(float)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=n_rows)
    return X, np.digitize(y, [0, 1][: n_classes - 1]) if n_classes else y, rng.uniform(0.5, 2, n_rows)


def cost(criterion, y, weight):
    """Weight times impurity, from the textbook formulas."""
    if criterion == "squared_error":
        return weight @ (y - np.average(y, weights=weight)) ** 2
    shares = np.bincount(y, weight) / weight.sum()
    return weight.sum() * (1 - shares @ shares if criterion == "gini" else scipy.stats.entropy(shares, base=2))


def every_split(X):
    """Each column's left sides in the order of their thresholds, or all subsets of its levels."""
    for j, (_, column) in enumerate(X.items()):
        gaps, values = column.isna().to_numpy(), sorted(column.dropna().unique())
        if column.dtype == float:
            sides = [(column <= value).to_numpy() for value in values]
        else:
            subsets = (s for size in range(len(values)) for s in itertools.combinations(values, size + 1))
            sides = [column.isin(subset).to_numpy() for subset in subsets]
        yield from ((j, left) for side in sides for left in (side, side | gaps))


def assert_same_splits(ours, theirs):
    ours, theirs = ours.tree_, theirs.tree_
    inner = ours.feature >= 0
    np.testing.assert_array_equal(ours.children_left, theirs.children_left)
    np.testing.assert_array_equal(ours.children_right, theirs.children_right)
    np.testing.assert_array_equal(ours.feature[inner], theirs.feature[inner])
    np.testing.assert_array_equal(ours.n_node_samples, theirs.n_node_samples)
    np.testing.assert_allclose(ours.threshold[inner], theirs.threshold[inner], rtol=1e-12)
    np.testing.assert_allclose(ours.impurity, theirs.impurity, atol=1e-10)
    np.testing.assert_allclose(ours.value, theirs.value[:, 0], atol=1e-12)


@every_criterion
@pytest.mark.parametrize(
    "arguments",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 20},
        {"min_samples_leaf": 0.02, "min_samples_split": 0.1},
        {"min_samples_leaf": 15, "min_impurity_decrease": 0.004},
        {"min_samples_leaf": 15, "ccp_alpha": 0.006},
    ],
    ids=str,
)
def test_the_tree_is_scikit_learns_where_gains_are_unique(criterion, n_classes, arguments):
    X, y, weight = surface(n_classes)
    if n_classes == 3:
        arguments = arguments | {"class_weight": {0: 0.7, 2: 1.9}}
    ours, theirs = (tree_of(module, criterion, **arguments).fit(X, y, weight) for module in (pgm, sklearn.tree))
    assert ours.get_n_leaves() == theirs.get_n_leaves() > 4
    assert ours.get_depth() == theirs.get_depth()
    assert_same_splits(ours, theirs)
    new = surface(n_classes, seed=1)[0]
    np.testing.assert_array_equal(ours.apply(new), theirs.apply(new))
    np.testing.assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-12)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-10)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_long_table_whose_rows_are_numbered_by_class_gives_scikit_learns_tree(weighted):
    X, y, weight = surface(3, n_rows=70_001)
    X, weight = X.round(3).astype(np.float32).astype(float), weight if weighted else np.full(len(y), 3.0)
    X[::9, 2] = np.nan
    ours, theirs = (tree_of(module, "gini", max_depth=4).fit(X, y, weight) for module in (pgm, sklearn.tree))
    assert_same_splits(ours, theirs)
    np.testing.assert_allclose(ours.tree_.weighted_n_node_samples, theirs.tree_.weighted_n_node_samples)


def test_gaps_and_balanced_classes_are_treated_as_in_scikit_learn():
    X, y, weight = surface(2)
    X[np.random.default_rng(1).random(X.shape) < 0.1 + 0.2 * y[:, None] * [1, 0, 0, 0]] = np.nan
    ours, theirs = (tree_of(module, "gini", max_depth=3).fit(X, y, weight) for module in (pgm, sklearn.tree))
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    ours, theirs = (tree_of(m, "gini", max_depth=2, class_weight="balanced").fit(X, y) for m in (pgm, sklearn.tree))
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


@pytest.mark.long
@every_criterion
@given(seed=st.integers(0, 10**6), min_leaf=st.sampled_from([1, 1, 4]), with_text=st.booleans())
def test_no_split_of_any_node_beats_the_chosen_one_and_ties_go_first(criterion, n_classes, seed, min_leaf, with_text):
    rng, n_rows = np.random.default_rng(seed), 30
    X = pd.DataFrame(rng.integers(4, size=(n_rows, 3)).astype(float), columns=list("abc"))
    if with_text:
        X["b"] = rng.choice(list("uvwxy"), n_rows)
    X = X.mask(rng.random(X.shape) < [0.15, 0.15, 0])
    y, weight = rng.permutation(n_rows) % (n_classes or 5), rng.integers(1, 3, n_rows) / 10
    model = tree_of(pgm, criterion, min_samples_leaf=min_leaf, max_depth=3).fit(X, y, weight)
    tree, leaves = model.tree_, model.apply(X)
    pending = [(0, np.arange(n_rows))]
    for node, rows in pending:
        assert tree.n_node_samples[node] == len(rows)
        if tree.depth[node] == 3:
            continue
        options = [(j, left) for j, left in every_split(X.iloc[rows]) if min(left.sum(), (~left).sum()) >= min_leaf]

        def total(left, rows=rows):
            return sum(cost(criterion, y[side], weight[side]) for side in (rows[left], rows[~left]))

        if tree.feature[node] < 0:
            assert not options or len(set(y[rows])) == 1
            continue
        costs, chosen = np.array([total(left) for _, left in options]), leaves[rows] < tree.children_right[node]
        j, first = options[np.argmax(costs < costs.min() + 1e-9)]
        assert total(chosen) == pytest.approx(costs.min(), abs=1e-9)
        assert tree.feature[node] == j
        if X.dtypes.iloc[j] == np.float64:
            np.testing.assert_array_equal(chosen, first)
        pending += [(node + 1, rows[chosen]), (tree.children_right[node], rows[~chosen])]


@pytest.mark.parametrize(("criterion", "n_classes"), [("gini", 2), ("gini", 3), ("squared_error", 0)])
def test_one_split_sets_apart_any_subset_of_many_levels(criterion, n_classes):
    rng = np.random.default_rng(0)
    codes, special = rng.permutation(900) % 50, rng.random(50) < 0.5
    X = pd.DataFrame({"town": [f"t{code}" for code in codes]})
    y = np.where(special[codes], 0, 1 + (n_classes == 3) * (rng.random(900) < 0.5))
    model = tree_of(pgm, criterion, max_depth=1).fit(X, y)
    np.testing.assert_array_equal(model.predict(X) == 0, special[codes])


def test_a_column_of_identifiers_is_learnt_over_many_calls_of_the_kernel():
    y = np.random.default_rng(0).normal(size=3000)
    X = pd.DataFrame({"name": [f"n{i}" for i in range(3000)]})
    np.testing.assert_array_equal(pgm.DecisionTreeRegressor().fit(X, y).predict(X), y)


def test_a_pruned_tree_on_text_and_gaps_routes_rows_to_the_leaves_that_counted_them():
    X, y = table("ng_jordan/adult.csv.gz")
    model = pgm.DecisionTreeClassifier(ccp_alpha=1e-4).fit(X[:32561], y[:32561])
    tree = model.tree_
    counts = np.bincount(model.apply(X[:32561]), minlength=tree.node_count)
    np.testing.assert_array_equal(counts, np.where(tree.feature < 0, tree.n_node_samples, 0))
    assert model.score(X[32561:], y[32561:]) > 1 - 0.1554  # C4.5's published error


def test_unknown_values_follow_the_learnt_side_or_else_the_heavier_one():
    X = pd.DataFrame({"x": [1.0, 2, 3, 8, 9, np.nan]})
    gap = pd.DataFrame({"x": [np.nan]})
    for label in (0, 1):
        assert pgm.DecisionTreeClassifier().fit(X, [0, 0, 0, 1, 1, label]).predict(gap) == label
        weight = [1, 1, 1, 1 + 5 * label, 1]
        assert pgm.DecisionTreeClassifier().fit(X[:5], [0, 0, 0, 1, 1], weight).predict(gap) == label
    model = pgm.DecisionTreeClassifier().fit(pd.DataFrame({"x": list("abbc")}), [0, 1, 1, 1])
    with pytest.warns(pgm.InputWarning, match="'x' has 'z'"):
        assert model.predict(pd.DataFrame({"x": ["z", "a"]})).tolist() == [1, 0]


@pytest.mark.parametrize(
    "x",
    [np.arange(4) * 1e-8, np.arange(4) + 1e15, 1 + np.arange(4) * 2.0**-52, np.array([-1.7, 1.5, 1.6, 1.7]) * 1e308],
    ids=["tiny", "offset", "adjacent floats", "huge"],
)
def test_any_units_give_two_leaves(x):
    model = pgm.DecisionTreeClassifier().fit(x[:, None], [0, 0, 1, 1])
    assert model.get_n_leaves() == 2
    assert model.predict(x[:, None]).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(("unit", "offset", "weight"), [(1e-12, 0, 1), (1e100, 0, 1e-200), (1, 1e9, 1e200)])
def test_the_units_of_response_and_weights_change_no_split(unit, offset, weight):
    X, y, _ = surface(0)
    plain = pgm.DecisionTreeRegressor(max_depth=4).fit(X, y)
    moved = pgm.DecisionTreeRegressor(max_depth=4).fit(X, y * unit + offset, np.full(len(y), weight * 1.0))
    np.testing.assert_array_equal(moved.apply(X), plain.apply(X))
    np.testing.assert_allclose((moved.predict(X) - offset) / unit, plain.predict(X), atol=1e-6)


def test_a_tree_a_thousand_levels_deep_fits_predicts_prunes_prints_and_saves(tmp_path):
    X, y = np.arange(1500.0)[:, None], np.arange(1500) % 2
    model = pgm.DecisionTreeClassifier(ccp_alpha=1e-9).fit(X, y)
    assert (model.get_depth(), model.tree_.node_count) == (1499, 2999)
    model.save(tmp_path / "deep.npz")
    np.testing.assert_array_equal(pgm.load(tmp_path / "deep.npz").predict(X), y)
    assert len(model.export_text().splitlines()) == 2998 + 1500
    assert (tmp_path / "deep.npz").stat().st_size < 400_000


def test_constant_data_give_one_leaf():
    model = pgm.DecisionTreeClassifier().fit([[7, np.nan]] * 3, ["a", "b", "b"])
    assert (model.get_depth(), model.feature_importances_.tolist()) == (0, [0, 0])
    assert model.export_text() == "|--- b (67% of 3 rows)"
    assert pgm.DecisionTreeRegressor().fit([[1], [2], [3]], [0.1] * 3).get_n_leaves() == 1


def test_other_sizes_and_limits_compile_nothing():
    X, y, weight = surface(2)
    pgm.DecisionTreeClassifier().fit(X, y).predict(X)
    with counting_compilations() as seen:
        for n in range(100, 900, 40):
            model = pgm.DecisionTreeClassifier(max_depth=n, min_samples_leaf=n // 100, min_impurity_decrease=n * 1e-7)
            model.fit(X[:n], y[:n], weight[:n]).predict(X[:n])
    assert seen == []


def test_class_intervals_are_each_leafs_beta_marginals():
    model = pgm.DecisionTreeClassifier().fit([[0], [0], [0], [1]], list("abcc"), [5, 2, 1, 4])
    counts = np.array([[1, 1, 5], [6, 3, 2]])
    expected = scipy.stats.beta(counts, counts.sum(1, keepdims=True) - counts).interval(0.8)
    np.testing.assert_allclose(model.predict_interval([[1], [0]], 0.8), expected)


def test_numeric_intervals_cover_new_rows_given_the_right_shape():
    rng = np.random.default_rng(0)
    X = np.repeat(np.arange(300.0), 40)[:, None]
    mean = np.repeat(rng.normal(0, 0.5, 300), 40)
    model = pgm.DecisionTreeRegressor().fit(X, rng.normal(mean))
    for kind, truth, n_trials in (("observation", rng.normal(mean), 6000), ("mean", mean, 300)):
        low, high = model.predict_interval(X, kind=kind)
        assert ((low < truth) & (truth < high)).mean() == pytest.approx(0.9, abs=4 * 0.3 / n_trials**0.5)


def test_the_rules_and_the_drawing_show_the_users_text_as_it_is():
    X = pd.DataFrame({"$\\oops$": [1.0, 2, 4, 4, 4], "ward": ["x", "x", "a\nb", "x", "x"]})
    model = pgm.DecisionTreeClassifier().fit(X, ["low", "low", "$mid_$", "high", "high"])
    assert model.export_text().splitlines() == [
        "|--- $\\oops$ <= 3",
        "|   |--- low (100% of 2 rows)",
        "|--- $\\oops$ > 3, or missing",
        "|   |--- ward in {a b}",
        "|   |   |--- $mid_$ (100% of 1 row)",
        "|   |--- ward not in {a b}, or missing",
        "|   |   |--- high (100% of 2 rows)",
    ]
    assert model.export_text(max_depth=1).endswith("high (67% of 3 rows), splits further")
    axes = model.plot(ax=Figure().add_subplot())
    axes.figure.draw_without_rendering()
    assert "$\\oops$ <= 3?\nhigh (40% of 5 rows)" in [text.get_text() for text in axes.texts]
    with pytest.raises(pgm.InputError, match="Lower max_depth"):
        pgm.DecisionTreeRegressor().fit(*surface(0)).plot(max_depth=None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"criterion": "squared_error"}, "criterion must be one of 'gini'"),
        ({"max_depth": 0}, "max_depth"),
        ({"min_samples_split": 1}, "min_samples_split"),
        ({"min_samples_leaf": 1.5}, "min_samples_leaf"),
        ({"ccp_alpha": -1}, "ccp_alpha cannot be negative"),
        ({"min_impurity_decrease": np.nan}, "min_impurity_decrease"),
        ({"class_weight": {2: 1}}, "Unknown class 2"),
        ({"class_weight": "even"}, "class_weight must be"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.DecisionTreeClassifier(**arguments).fit([[0], [1]], [0, 1])


def test_bad_data_are_named():
    with pytest.raises(pgm.InputError, match="holds inf in row 1"):
        pgm.DecisionTreeRegressor().fit([[0], [np.inf]], [0, 1])
    with pytest.raises(pgm.InputError, match="y is NaN in row 0"):
        pgm.DecisionTreeRegressor().fit([[0], [1]], [np.nan, 1])
    with pytest.raises(pgm.InputError, match="too large"):
        pgm.DecisionTreeRegressor().fit([[0], [1]], [1e200, 1])


def test_intervals_say_that_class_weights_count_as_rows():
    tree = pgm.DecisionTreeClassifier(class_weight="balanced").fit([[0]] * 10, [0] * 9 + [1])
    with pytest.warns(pgm.InputWarning, match="class_weight multiplies"):
        tree.predict_interval([[0]])
