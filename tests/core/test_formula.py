"""Formulas mean what they mean in R. Lists of names and rounded values here are those that R 4 prints."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline

import pgm
from pgm.core.formula import Formula, FormulaDesign, parse
from pgm.core.tables import Table
from pgm.io.codec import decode, encode

_RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": _RANDOM.normal(size=48),
        "x": _RANDOM.normal(size=48),
        "z": _RANDOM.uniform(1, 5, 48),
        "a": list("qpr") * 16,
        "b": list("vvuu") * 12,
    },
    index=range(100, 148),
)
NEW = DATA.iloc[5:25].assign(x=lambda rows: rows.x / 2)


def learned(text, data=DATA, **options):
    return FormulaDesign.learn(parse(text), Table(data), **options)


def features(text, data=DATA, new=None, **options):
    return learned(text, data, **options).apply(Table(data if new is None else new)).features


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("x * b", "intercept x b[v] x:b[v]"),
        ("b:x + z + x", "intercept z x b[v]:x"),
        ("x:b", "intercept x:b[u] x:b[v]"),
        ("b / x", "intercept b[v] b[u]:x b[v]:x"),
        ("b + x %in% b", "intercept b[v] b[u]:x b[v]:x"),
        ("a / b", "intercept a[q] a[r] a[p]:b[v] a[q]:b[v] a[r]:b[v]"),
        ("a:b", "intercept a[p]:b[u] a[q]:b[u] a[r]:b[u] a[p]:b[v] a[q]:b[v] a[r]:b[v]"),
        ("(x + z + b)^2 - x:z", "intercept x z b[v] x:b[v] z:b[v]"),
        ("x^2", "intercept x"),
        ("0 + x + b + a", "x b[u] b[v] a[q] a[r]"),
        ("b * a - 1", "b[u] b[v] a[q] a[r] b[v]:a[q] b[v]:a[r]"),
        ("-1 + x + 1", "intercept x"),
        (". - a", "intercept x z b[v]"),
        ("I(x>0) + I( x ** 2 ) + log(`z`)", "intercept I(x>0) I(x^2) log(z)"),
        ("0 + I(x>0)", "I(x>0)[False] I(x>0)[True]"),
        ("C(a, reference='q') + poly(x,2)", "intercept a[p] a[r] poly(x,2)[1] poly(x,2)[2]"),
    ],
)
def test_terms_have_the_order_and_coding_that_r_gives(right, names):
    design = learned(f"y ~ {right}")
    assert ["intercept"] * design.intercept + [name.replace(" ", "") for name in design.names] == names.split()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("a * b * x", "a * b * x"),
        ("0 + a / x + b", "0 + a / x + b"),
        ("bs(x, 6) + center(z)", "bs(x, 6) + center(z)"),
        ("bs(x, degree = 2, knots = c(0.5, -0.5)):b", "bs(x, degree=2, knots=[-0.5, 0.5]):b"),
        ("scale(log(z))", "scale(np.log(z), ddof=1)"),
        ("I(-x^2 + 2^-z/3*x) + sqrt(abs(x)):exp(z)", "I(-x**2 + 2**-z/3*x) + np.sqrt(abs(x)):np.exp(z)"),
        ("log(z, base = 2) + C(a, reference = 'r')", "np.log2(z) + C(a, Treatment('r'))"),
    ],
)
def test_new_rows_get_the_columns_that_patsy_gives(ours, theirs):
    info = patsy.dmatrix(theirs, DATA).design_info
    expected = patsy.dmatrix(info, NEW, return_type="dataframe").drop(columns="Intercept", errors="ignore").to_numpy()
    found, mixing = features(ours, new=NEW), np.sqrt(np.arange(len(NEW)) + 2)
    assert_allclose(found[:, np.argsort(mixing @ found)], expected[:, np.argsort(mixing @ expected)], atol=1e-12)


@pytest.mark.parametrize("origin", [0, 1e9])
def test_poly_gives_the_tabled_orthogonal_polynomials(origin):
    table = np.array([[-2, -1, 0, 1, 2], [2, -1, -2, -1, 2], [-1, 2, 0, -2, 1]]).T
    found = features("poly(x, 3)", pd.DataFrame({"x": origin + np.arange(5)}))
    assert_allclose(found, table / np.linalg.norm(table, axis=0), atol=1e-12)


def test_ns_has_the_basis_of_r_and_goes_on_in_a_straight_line():
    data, x = pd.DataFrame({"x": np.arange(1.0, 11)}), np.linspace(-3, 14, 35)
    assert_allclose(features("ns(x, 2)", data)[[1, -1]], [[0.16747474, -0.10982084], [0.34409692, 0.77060206]], 1e-6)
    knots = [1, 4, 7, 10]
    natural = CubicSpline(knots, features("ns(x, df = 3)", data)[[0, 3, 6, 9]], bc_type="natural")
    inside = x.clip(1, 10)
    expected = natural(inside) + (x - inside)[:, None] * natural(inside, 1)
    assert_allclose(features("ns(x, df = 3)", data, pd.DataFrame({"x": x})), expected, atol=1e-12)


def test_bs_warns_beyond_its_knots():
    with pytest.warns(pgm.InputWarning, match="meets 9 in row 105, outside"):
        features("bs(x, 4)", new=NEW.assign(x=9))


@pytest.mark.parametrize("right", ["scale(x)", "poly(x, 3)", "bs(x, 8)", "ns(z, 5)"])
def test_a_weight_counts_as_that_many_rows(right):
    weight = np.arange(48) % 4 + 1
    repeated = features(right, DATA.iloc[np.repeat(range(48), weight)], DATA)
    assert_allclose(features(right, weight=weight * 1.0), repeated, atol=1e-12)


@pytest.mark.parametrize(
    ("right", "groups"),
    [
        ("(x | a)", [("a", ("1", "x"), True)]),
        ("(1 | a) + (0 + x | a)", [("a", ("1",), True), ("a", ("x",), True)]),
        ("(x + b || a)", [("a", ("1", "x", "b[v]"), False)]),
        ("(b - 1 | a)", [("a", ("b[u]", "b[v]"), True)]),
        ("(1 | a/b) + (1 | z)", [("b:a", ("1",), True), ("a", ("1",), True), ("z", ("1",), True)]),
        ("(1 | a/b/z)", [("z:b:a", ("1",), True), ("b:a", ("1",), True), ("a", ("1",), True)]),
    ],
)
def test_group_terms(right, groups):
    assert [(one.name, one.terms, one.correlated) for one in learned(f"y ~ {right}").groups] == groups


def test_new_groups_are_numbered_after_the_known_and_shared_by_their_rows():
    design = learned("y ~ (x | a:b) + offset(log(z)) + offset(x)", DATA.query("a != 'r' or b != 'u'"))
    assert design.groups[0].levels == ("p:u", "p:v", "q:u", "q:v", "r:v")
    new = pd.DataFrame({"a": list("rsqrst"), "b": list("uuvuuu"), "x": np.arange(6.0), "z": np.e})
    rows = design.apply(Table(new))
    assert_array_equal(rows.groups[0].level, [5, 6, 3, 5, 6, 7])
    assert_array_equal(rows.groups[0].values, np.column_stack([np.ones(6), new.x]))
    assert_allclose(rows.offset, new.x + 1)
    assert_array_equal(design.apply(Table(new[["x", "z"]]), unread=["a"]).groups[0].level, range(5, 11))


def test_left_sides():
    table = Table(DATA)
    assert learned("a ~ x").response(table).equals(DATA.a)
    assert_array_equal(learned("I(y > 0) ~ x").response(table), DATA.y > 0)
    assert_allclose(learned("cbind(z, 9 - z) ~ x").response(table), np.column_stack([DATA.z, 9 - DATA.z]))
    assert_allclose(learned("scale(y) ~ x").response(Table(NEW)), (NEW.y - DATA.y.mean()) / DATA.y.std())
    assert learned("log(z) ~ . - a - b").names == ("y", "x")


def test_a_level_without_rows_is_left_out_and_an_unknown_one_gets_the_mean():
    data = DATA.assign(a=pd.Categorical(DATA.a, ["none", "r", "q", "p"]))
    assert learned("a", data).names == ("a[q]", "a[p]")
    with pytest.warns(pgm.InputWarning, match="'other', not seen"):
        assert_allclose(features("a", data, pd.DataFrame({"a": ["other", "p"]})), [[1 / 3, 1 / 3], [0, 1]])


def test_dates_are_days_and_levels_are_found_however_a_file_spelled_them():
    data = pd.DataFrame({"day": pd.date_range("1970-01-02", periods=3), "n": ["1", "2", "3+"]})
    design = learned("day + C(n, reference = 2) + (1 | n) + (1 | day)", data)
    assert design.names == ("day[days since 1970-01-01]", "n[1]", "n[3+]")
    rows = design.apply(Table(pd.DataFrame({"day": ["1970-01-04", "1970-01-02"], "n": [2, 1]})))
    assert_array_equal(rows.features, [[3, 0, 0], [1, 1, 0]])
    assert_array_equal([group.level for group in rows.groups], [[1, 0], [2, 0]])


def test_gaps_are_refused_or_marked():
    data = pd.DataFrame({"y": [1, 2, np.nan], "x": [1, np.nan, np.e**2], "unused": np.nan})
    with pytest.raises(pgm.InputError, match="'x' has a missing value .* row 1"):
        learned("y ~ log(x)", data)
    assert learned("y ~ log(x)", data, missing="indicator").names == ("log(x)", "x[missing]")
    assert_allclose(features("y ~ log(x)", data, missing="indicator"), [[0, 0], [1, 1], [2, 0]])
    for right in ("offset(x)", "(1 | x)"):
        with pytest.raises(pgm.InputError, match="'x' has a missing value .* row 1"):
            learned(right, data, missing="indicator")


def test_any_name_is_a_column():
    names = ["a name", "back`tick\\", "TRUE", ".", 7, "größe", "log(x)"]
    data = pd.DataFrame(np.eye(7), columns=names)
    design = FormulaDesign.learn(Formula.of_columns(names), Table(data))
    assert design.columns == tuple(names)
    assert_array_equal(design.apply(Table(data[names[::-1]])).features, np.eye(7))


def test_a_dot_that_takes_in_a_grouping_column_warns():
    with pytest.warns(pgm.InputWarning, match="Write . - a"):
        learned("y ~ . + (1 | a)")


def test_saved_values_give_the_same_matrices_and_their_text_is_checked_again():
    design, arrays = learned("y ~ ns(x, 3) * b + poly(z, 2) + (scale(x) | a/b)"), {}
    values = decode(encode(design.to_values(), arrays), arrays)
    before, after = design.apply(Table(NEW)), FormulaDesign.from_values(values).apply(Table(NEW))
    np.testing.assert_equal(after, before)
    with pytest.raises(pgm.InputError, match="unknown function '__import__'"):
        FormulaDesign.from_values(values | {"formula": "y ~ __import__('os').getcwd()"})


def test_hostile_text_runs_nothing(tmp_path):
    path = str(tmp_path / "made")
    for right in (f"open({path!r}, 'w')", f"I(open({path!r}, 'w'))", f"C(a, reference=open({path!r}, 'w'))"):
        with pytest.raises(pgm.InputError, match="unknown function 'open'"):
            learned(f"y ~ {right}")
    assert not list(tmp_path.iterdir())


_SUM = " + ".join(f"v{i}" for i in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ xx", "'xx', which the table lacks. Its columns are 'y', 'x', 'z', 'a', 'b'"),
        ("y ~ . - xx", "'xx', which the table lacks"),
        ("y ~ lg(x)", "unknown function 'lg'. The valid ones are 'I', 'log', "),
        ("y ~ x + (1 | a", "character 9, .* never closed"),
        ("y ~ log(x)) + z", "character 11, .* closes nothing"),
        ("y ~ `x", "character 5, .* never closed"),
        ("y ~ x z", "character 7, .* operator is missing"),
        ("y ~ x +", "character 8, .* is missing"),
        ("y ~ x ~ z", "one ~"),
        ("y ~ x[0]", "character 6, .* no such symbol"),
        ("y ~ 2 * x", "must be 0 or 1"),
        ("y ~ 1:x", "holds no term"),
        ("y ~ x | a", "added in brackets"),
        ("y ~ x * (1 | a)", "added in brackets"),
        ("y ~ (0 | a)", "no effect"),
        ("y ~ (1 | a) + (x | a)", r"'\(1 \| a\)' more than once"),
        ("y ~ x - offset(z)", "an offset is added"),
        ("y ~ y + x", "both sides"),
        ("cbind(y) ~ x", "two columns"),
        ("y ~ log(a)", "'a' holds levels"),
        ("y ~ log(poly(x, 2))", "several columns"),
        ("y ~ log(z - z)", r"log\(z - z\) is -inf in row 100, where z is"),
        ("y ~ scale(sqrt(-z))", r"sqrt\(-z\) is nan in row 100"),
        ("y ~ scale(0 * z)", "needs 2 different values"),
        ("y ~ bs(x, df = 2)", "df must be 3 plus"),
        ("y ~ bs(x, dof = 4)", "'df', 'knots', 'degree'"),
        ("y ~ ns(z, knots = 9)", "knot at 9 is not inside"),
        ("y ~ C(a, reference = 's')", "Its levels are 'p', 'q', 'r'"),
        ("y ~ poly(x, 1000000000)", "from 1 to 20"),
        ("y ~ C(x):C(z):C(y)", "more than 10,000 coefficients"),
        pytest.param("y ~ " + " * ".join(f"v{i}" for i in range(60)), "past 5,000 terms", id="products"),
        pytest.param("y ~ " + " + ".join([f"({_SUM})^99"] * 99), "past 5,000 terms", id="repeats"),
        pytest.param("y ~ " + "(" * 9999, "more than 20 deep", id="brackets"),
        pytest.param("y ~ " + "-" * 9999 + "x", "more than 20 deep", id="signs"),
        pytest.param("y ~ " + "x + " * 10**5, "limit is 200,000", id="length"),
        (None, "must be a formula"),
    ],
)
def test_a_fault_is_refused_with_its_cause(text, message):
    with pytest.raises(pgm.InputError, match=message):
        learned(text)


def test_a_grouping_needs_two_levels():
    with pytest.raises(pgm.InputError, match="'a' has the one level 'p'"):
        learned("y ~ (1 | a)", DATA.query("a == 'p'"))


def test_any_string_of_tokens_is_read_or_refused():
    alphabet, random = "x a z + + - * : / ^ 0 1 2 ( ) ( ) | . , ~ I( log( C( bs( offset( =", np.random.default_rng(1)
    read = 0
    for size in random.integers(1, 8, 3000):
        try:
            design = learned(" ".join(random.choice(alphabet.split(), size)))
        except pgm.InputError:
            continue
        assert design.apply(Table(DATA)).features.shape == (48, len(design.names))
        read += 1
    assert read > 50
