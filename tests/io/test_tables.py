import datetime
import gzip
import io
import json
import re
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from pandas.testing import assert_frame_equal

import pgm
from pgm.io.tables import csv_text, read_table
from tests.support import data_path, run_python

BIRDS = pd.DataFrame(
    {
        "kind": ["Adélie", "Gentoo", "Adélie", "None", "Gentoo", "Adélie"],
        "bill": [39.1, 46.5, np.nan, -0.25, 50.0, 37.75],
        "mass": [3750, 5200, 950, 1234567, 4100, 3000],
        "tagged": [True, False, False, True, True, False],
    }
)
CLEAN = BIRDS.to_csv(index=False, lineterminator="\n")
REAL = ["classic/penguins.csv", "classic/titanic.csv", "ng_jordan/voting_records.csv"]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "table.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table.csv", **options)

    return read


def written(frame, **options):
    return frame.to_csv(index=False, **{"lineterminator": "\n"} | options)


def grouped(frame, mark):
    whole = frame.select_dtypes("integer")
    return frame.assign(**{name: column.map(lambda n: f"{n:,}".replace(",", mark)) for name, column in whole.items()})


def workbook(*sheets):
    book = openpyxl.Workbook(write_only=True)
    for i, rows in enumerate(sheets):
        sheet = book.create_sheet(f"sheet{i}")
        for row in rows:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
    book.save(content := io.BytesIO())
    return content.getvalue()


SAVED_AS = {
    "clean": written,
    "semicolons and decimal commas": lambda f: written(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: written(f, decimal=","),
    "tabs": lambda f: written(f, sep="\t"),
    "bars": lambda f: written(f, sep="|"),
    "thousands commas": lambda f: written(grouped(f, ",")),
    "thousands points": lambda f: written(grouped(f, "."), sep=";", decimal=","),
    "thousands spaces": lambda f: written(grouped(f, "\u202f"), sep=";", decimal=","),
    "thousands apostrophes": lambda f: written(grouped(f, "\u2019")),
    "byte-order mark": lambda f: written(f).encode("utf-8-sig"),
    "UTF-16": lambda f: written(f, sep="\t").encode("utf-16"),
    "UTF-16, big-endian": lambda f: ("\ufeff" + written(f)).encode("utf-16-be"),
    "CRLF": lambda f: written(f, lineterminator="\r\n"),
    "CR": lambda f: written(f, lineterminator="\r"),
    "title": lambda f: "Field notes, 2024\n\n" + written(f),
    "padded title": lambda f: "Notes" + ";" * (f.shape[1] - 1) + "\n" + written(f, sep=";"),
    "export details": lambda f: "Exported,2024-05-01\nBy,me\n\n" + written(f),
    "separator line": lambda f: "sep=;\n" + written(f, sep=";"),
    "code fence": lambda f: f"```csv\n{written(f)}```\n",
    "blank rows": lambda f: written(f).replace("\n", "\n\n  \n,,\n", 2) + ",,\n\n",
    "stray spaces": lambda f: written(f).replace(",", " ,\xa0").replace("\n", " \n"),
    "trailing separator": lambda f: written(f).replace("\n", ",\n"),
    "all quoted": lambda f: written(f, quoting=1),
    "NA": lambda f: written(f, na_rep="NA"),
    "question marks": lambda f: written(f, na_rep="?"),
    "separate accents": lambda f: written(f).replace("é", "e\u0301", 1),
    "typographic minus": lambda f: re.sub(",-", ",\u2212", written(f)),
    "exponents": lambda f: written(f, float_format="%.16e"),
    "gzip": lambda f: gzip.compress(written(f).encode()),
    "xlsx": lambda f: workbook([["Notes"], [], list(f), *f.to_numpy().tolist()]),
    "Parquet": lambda f: f.to_parquet(),
    "JSON Lines": lambda f: f.to_json(orient="records", lines=True, double_precision=15),
    "JSON": lambda f: f.to_json(orient="records", indent=1, double_precision=15),
    "our own": csv_text,
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_is_the_same_however_it_was_saved(read, save):
    assert_frame_equal(read(save(BIRDS)), BIRDS, check_exact=True)


@pytest.mark.long
@pytest.mark.parametrize("name", REAL)
def test_no_variant_of_a_real_file_is_misread(read, name):
    whole = pd.read_csv(data_path(name), na_values="?")
    assert_frame_equal(read_table(data_path(name)), whole, rtol=1e-14)
    some_rows = whole.iloc[3 :: len(whole) // 30].reset_index(drop=True)
    for how, save in SAVED_AS.items():
        assert_frame_equal(read(save(some_rows)), some_rows, check_dtype=False, rtol=1e-14, obj=how)


def test_another_encoding_than_unicode_is_never_assumed_in_silence(read):
    with pytest.warns(pgm.InputWarning, match="Line 2 is not UTF-8.*Windows-1252.*encoding="):
        assert_frame_equal(read(CLEAN.encode("cp1252")), BIRDS)
    assert read("\n".join(["вид", "чиж"]).encode("cp1251"), encoding="cp1251").to_dict("list") == {"вид": ["чиж"]}


def test_a_byte_order_mark_names_the_encoding_and_alone_is_an_empty_file(read, caplog):
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-be"):
        assert_frame_equal(read(f"\ufeff{CLEAN}".encode(encoding)), BIRDS)
    with pytest.raises(pgm.InputError, match="The file is empty"):
        read("\ufeff".encode())
    assert not caplog.records


NAN = np.nan
DOUBTS = {
    # The file; the message; the option that it names; and what the last column is then.
    "thousands or decimals": (
        'a,x\nu,"1,234"\nv,5\n',
        "'1,234' on line 2.*decimal='.' for 1234",
        {"decimal": "."},
        [1234, 5],
    ),
    "decimals or thousands": (
        "a;x\nu;1.234\nv;5\n",
        "'1.234' on line 2.*decimal=',' for 1234",
        {"decimal": ","},
        [1234, 5],
    ),
    "padded thousands": (
        "a,x\n0.5,3.750\n2,950\n",
        "'3.750' on line 2.*decimal='.' for 3.75",
        {"decimal": "."},
        [3.75, 950],
    ),
    "two marks": (
        'x\n1.5\n2.5\n"3,5"\n',
        r"'3,5' on line 4.*categorical=\['x'\]",
        {"categorical": "x"},
        ["1.5", "2.5", "3,5"],
    ),
    "stray word": (
        "x\n1\nlost\n2\n",
        r"'lost' on line 3 among numbers.*gaps=\['lost'\]",
        {"gaps": ["lost"]},
        [1, NAN, 2],
    ),
    "stray dash": ("x\n1\n\u2013\n2\n", "gaps=\\['\u2013'\\]", {"gaps": "\u2013"}, [1, NAN, 2]),
    "None among numbers": ("x\n1\nNone\n2\n", r"categorical=\['x'\]", {"categorical": ["x"]}, ["1", "None", "2"]),
    "units": ("x\n1.5 kg\n2 kg\n", r"'1.5 kg' on line 2.*numeric=\['x'\]", {"numeric": "x"}, [1.5, 2]),
    "brackets": ("x\n(1)\n(2)\n(3)\n4\n", "not a plain number", {"categorical": "x"}, ["(1)", "(2)", "(3)", "4"]),
    "letter case": (
        "s\nmale\nMale\nmale\n",
        "'Male' on line 3.*spellings='merge'",
        {"spellings": "merge"},
        ["male"] * 3,
    ),
    "genotypes": ("s\nAA\nAa\naa\n", "spellings='keep'", {"spellings": "keep"}, ["AA", "Aa", "aa"]),
    "duplicate headers": (
        "x,x\n1,2\n3,4\n",
        r"Columns 1 and 2 are both called 'x'.*drop=\['#2'\]",
        {"drop": "#2"},
        [1, 3],
    ),
    "no header": ("Ann,5\nBob,7\nCy,9\n", "Line 1 .*header_line=0", {"header_line": 0}, [5, 7, 9]),
    "no header above labels": ("y,n\nn,n\ny,y\n", "looks like data", {"header_line": 0}, ["n", "n", "y"]),
    "a name missing": ("a,,c\nu,v,w\nx,y,z\n", "header_line=1 or header_line=2", {"header_line": 1}, ["w", "z"]),
    "most names missing": (
        "a,,,\np,q,r,s\nt,u,v,w\nx,y,z,w\n",
        "header_line=1 or header_line=2",
        {"header_line": 1},
        ["s", "w", "w"],
    ),
    "most names missing in a workbook": (
        workbook([["a"], list("pqr"), list("stu")]),
        "header_line=1 or header_line=2",
        {"header_line": 1},
        ["r", "u"],
    ),
    "most names missing above a blank line": (
        "a,,\n\np,q,r\ns,t,r\nu,v,w\n",
        "header_line=1 or header_line=3",
        {"header_line": 1},
        ["r", "r", "w"],
    ),
    "title above one column": ("Notes\n\ns\n" + "u\n" * 10, "or header_line=3", {"header_line": 3}, ["u"] * 10),
    "units row": ("a,b\nmm,g\n1,2\n3,5\n", "Line 2 .*first_line=3", {"first_line": 3}, [2, 5]),
    "totals": ("a,b\nu,1\nv,2\nu,4\nTotal,7\n", "Line 5 .*last_line=4", {"last_line": 4}, [1, 2, 4]),
    "bare sums": ("b\n1\n2\n4\n8\n3\n18\n", "last_line=7 if it is data", {"last_line": 7}, [1, 2, 4, 8, 3, 18]),
    "footnote": ("a,b,c\n1,2,3\n4,5,7\nSource: me\n", "Line 4 .*has 1 cells.*last_line=3", {"last_line": 3}, [3, 7]),
    "two sheets": (workbook([["a", "b"], [1, 2]], [["a", "b"], [3, 4]]), "sheet='sheet0'", {"sheet": "sheet1"}, [4]),
    "unmarked UTF-16": ("x\n1\n5\n".encode("utf-16-le"), "encoding=", {"encoding": "utf-16-le"}, [1, 5]),
}


@pytest.mark.parametrize(("content", "message", "options", "expected"), DOUBTS.values(), ids=DOUBTS)
def test_an_ambiguous_file_is_refused_with_the_option_that_settles_it(read, content, message, options, expected):
    with pytest.raises(pgm.InputError, match=f"table.csv: .*{message}"):
        read(content)
    np.testing.assert_equal(read(content, **options).iloc[:, -1].tolist(), expected)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x\n007\n012\n120\n", {}, ["007", "012", "120"]),
        ("x\n007\n012\n", {"numeric": "x"}, [7, 12]),
        ("x\n12345678901234567\n12345678901234568\n", {}, ["12345678901234567", "12345678901234568"]),
        ("x\n1.234\n2.345\n", {}, [1.234, 2.345]),
        ("x\n1,5\n2\n3,25\n", {}, [1.5, 2, 3.25]),
        ("x\n1\n\n3\n", {}, [1, NAN, 3]),
        ("x\n1\n3\n\n", {"last_line": 4}, [1, 3, NAN]),
        ("a,x\n1,2\n3,5\n,\n", {"last_line": 3}, [2, 5]),
        ("Notes,\n\nwho,x\nAnn,u\nBob,v\n", {}, ["u", "v"]),
        ("Notes,\nwho,x\n" + "Ann,u\nBob,v\n" * 10, {}, ["u", "v"] * 10),
        ("x\n1.5\n-99.0\n-99\nNULL\n", {"gaps": -99}, [1.5, NAN, NAN, NAN]),
        ("x\nNA\nZA\n?\n", {"not_gaps": "NA"}, ["NA", "ZA", NAN]),
        ("x\n1st\n2nd\n3rd\n10-19\n", {}, ["1st", "2nd", "3rd", "10-19"]),
        ("x\n10\n2.0\n", {"categorical": "X"}, [10, 2]),
        ("x\n1.1\n1.10\n", {"categorical": "x"}, ["1.1", "1.10"]),
        ("place,2019,2020\nu,1,2\nv,3,5\n", {}, [2, 5]),
        ('a,x\n1,"two\nlines"\n2,"a,b"\n', {}, ["two\nlines", "a,b"]),
        ("a x\n1  2\n3  5\n", {"separator": " "}, [2, 5]),
        ("x,b,c\n1,2,oops\n3,5,4\n", {"columns": "b,x"}, [1, 3]),
        (workbook([["a", "x"], ["39,1", 1.234], ["40,5", "2.5"]]), {}, [1.234, 2.5]),
        ('{"x": 1.234}\n\n{"x": null}\n{"x": "2"}\n', {}, [1.234, NAN, 2]),
    ],
)
def test_cells_are_read_as_they_were_meant(read, content, options, expected):
    np.testing.assert_equal(read(content, **options).iloc[:, -1].tolist(), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,b\n1,2\n3,4,5\n" + "6,7\n" * 20, "Line 3 .*has 3 cells"),
        ('a,b\n1,"u\n2,v\n', "Line 2 has a quotation mark"),
        ('{"a": 1}\n{"a": 2,}\n', "Line 2 is not a JSON record"),
        ('{"a": 1, "a": 2}\n', "'a' twice"),
        ('{"a": ' + "[" * 100_000, "Line 1 is not a JSON record"),
        (workbook([["a", "b"], [1, "=A2*2"]]), "B2 has a formula that was never calculated"),
        (workbook([["a"], [1]])[:900], "xlsx workbook, but cannot be read"),
        (BIRDS.to_parquet()[:-20], "Parquet file, but cannot be read"),
        (gzip.compress(CLEAN.encode())[:-20], "gzip data, but cannot be read"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Save it as .xlsx"),
    ],
    ids=range(12),
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(pgm.InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("name", "values", "what"),
    [
        ("PassengerId", [7, 3, 9, 1], "identifier"),
        ("", [0, 1, 2, 3], "row number"),
        ("n", range(101, 131), "row number"),
        ("who", [f"P{i * 7}x" for i in range(30)], "identifier"),
        ("seen", ["2024-01-02", "2024-01-02 10:30"], "dates"),
        ("seen", ["01/02/2024", "3 Feb 2024"], "dates"),
        ("seen", [datetime.datetime(2024, 1, 2), datetime.datetime(2024, 1, 3)], "dates"),
        ("visit_date", [45292, 45292, 45300], "dates"),
    ],
)
def test_identifiers_and_dates_are_pointed_out(read, name, values, what):
    content = workbook([[name or None, "y"], *([value, i % 3] for i, value in enumerate(values))])
    with pytest.warns(pgm.InputWarning, match=f"{what} .*on line 2.*drop="):
        read(content)
    assert list(read(content, drop=name or "#1")) == ["y"]
    assert read(content, categorical=name or "#1").dtypes.iloc[0] == "category"


def test_a_workbook_shows_its_codes_and_passes_over_its_notes(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook([["Read me"]], [["code", "n"], [7, 1], [120, 5]])))
    book["sheet1"]["A2"].number_format = book["sheet1"]["A3"].number_format = "000"
    book.save(content := io.BytesIO())
    with pytest.warns(pgm.InputWarning, match="sheet='sheet1'"):
        assert read(content.getvalue())["code"].tolist() == ["007", "120"]


def test_parquet_keeps_its_categories_and_named_index(read):
    frame = pd.DataFrame({"site": ["u", "u"], "size": pd.Categorical(["S", "L"], ["S", "M", "L"], ordered=True)})
    assert_frame_equal(read(frame.set_index("site").to_parquet()), frame)


def test_a_model_decides_how_its_columns_are_read(read):
    X = pd.DataFrame(
        {
            "body_mass": [1.0, 2, 4, 7],
            "ward": ["7", "07", "B", "NA"],
            "dose": pd.Categorical([1, 2, 1, 2]),
            "fed": [True, False, True, False],
            "sex": ["male", "female"] * 2,
        }
    )
    model = pgm.NaiveBayes().fit(X, list("aabb"))
    content = "SEX;Fed;Dose;WARD;Body Mass\nmale;TRUE;2,0;7;007\nFemale;0;1;07;1,5\n?;;1;NA;2\n"
    with pytest.warns(pgm.InputWarning, match="'Female', which is read as the model's 'female'"):
        found = read(content, like=model)
    expected = {
        "sex": ["male", "female", NAN],
        "fed": [True, False, NAN],
        "dose": [2, 1, 1],
        "ward": ["7", "07", "NA"],
        "body_mass": [7, 1.5, 2],
    }
    np.testing.assert_equal(found.to_dict("list"), expected)
    with pytest.raises(pgm.InputError, match="'heavy' on line 2, but must hold numbers"):
        read("body_mass\nheavy\n", like=model)


def test_no_text_that_we_write_is_a_formula_and_numbers_stay_numbers(read):
    labels = ["=1+1", "@SUM(A1)", "-2+3", "+x", "'=quoted", "-", "it's", "u;=1"]
    frame = pd.DataFrame({"=name": labels, "x": [-1.5, -2, 3, -1e-30, 5, 6, 7, 8]})
    assert csv_text(frame[:3]) == "'=name,x\n'=1+1,-1.5\n'@SUM(A1),-2\n'-2+3,3\n"
    assert csv_text(frame[7:]) == '"\'=name","x"\n"u;=1",8\n'
    assert_frame_equal(read(csv_text(frame)), frame, check_exact=True)


@given(
    some.lists(
        some.tuples(
            some.floats(allow_nan=False), some.from_regex("[=+@'-]{0,2}[x-z][x-z,;\"|\n ]*[x-z]", fullmatch=True)
        ),
        min_size=1,
        max_size=5,
    )
)
def test_what_we_write_comes_back_exactly(tmp_path_factory, rows):
    frame, path = pd.DataFrame(rows, columns=["number", "label"]), tmp_path_factory.mktemp("own") / "table.csv"
    path.write_text(csv_text(frame))
    assert read_table(path, spellings="keep").to_numpy().tolist() == frame.to_numpy().tolist()


@settings(max_examples=150)
@given(some.lists(some.sampled_from([*'aA1.,;\t\n\n\r" {}[:#-é\0', "NA", "1,234", "x,y\n", '{"a":1}']), max_size=25))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("".join(pieces).encode())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pgm.InputWarning)
        try:
            assert not read_table(path).empty
        except pgm.InputError as error:
            assert "any.csv" in str(error)


def test_reading_imports_no_jax(tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"a": 1}))
    script = "import sys, pgm; print(pgm.read_table('rows.jsonl').a[0], 'jax' in sys.modules)"
    assert run_python("-c", script, cwd=tmp_path) == "1 False\n"


def test_arguments_in_the_manner_of_pandas_are_refused_rather_than_misread(read):
    with pytest.raises(pgm.InputError, match="gaps takes a list, not a dict"):
        read(CLEAN, gaps={"mass": 950})
    with pytest.raises(pgm.InputError, match="the name of a file, not a StringIO"):
        read_table(io.StringIO(CLEAN))


def test_a_record_of_nothing_but_gaps_is_not_dropped_in_silence(read):
    steps = pd.DataFrame({"x": [1.5, NAN, 3.5], "y": [2.5, NAN, 0.5]})
    with pytest.warns(pgm.InputWarning, match="Every cell is empty on line 3"):
        assert len(read(written(steps))) == 2
    assert_frame_equal(read("x,y\n1.5,2.5\nNA,\n3.5,0.5\n"), steps)
    last = steps.iloc[[0, 2, 1]]
    last.to_excel(book := io.BytesIO(), index=False)
    for content in (written(last), written(last[["x"]]), "x\n1.5\n3.5\n\n", book.getvalue()):
        with pytest.warns(pgm.InputWarning, match="Every cell is empty on line 4.*last_line=3"):
            assert len(read(content)) == 2


def test_a_mark_of_gaps_holds_for_stored_categories_too(read):
    stored = pd.DataFrame({"site": pd.Categorical(["hill", "lost", "coast"], ["lost", "hill", "coast"], ordered=True)})
    expected = pd.DataFrame({"site": pd.Categorical(["hill", None, "coast"], ["hill", "coast"], ordered=True)})
    assert_frame_equal(read(stored.to_parquet(), gaps="lost"), expected)


@pytest.mark.filterwarnings("ignore:.*identifier")
@pytest.mark.parametrize("last", [None, 1234567890123456000])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
def test_long_codes_stay_apart(tmp_path, last, sign, name):
    codes = [sign * (1234567890123456000 + i % 5) for i in range(20)] + [last]
    (tmp_path / "a.csv").write_text("user,n\n" + "".join(f"{code or ''},{i + 0.5}\n" for i, code in enumerate(codes)))
    pyarrow.parquet.write_table(pyarrow.table({"user": codes, "n": [*range(20), None]}), tmp_path / "a.parquet")
    found = read_table(tmp_path / name)
    assert found.user.dropna().tolist() == [str(code) for code in codes if code]
    assert found.n.dtype == float


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_a_model_of_dates_reads_its_own_table(tmp_path, zone):
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=30, freq="30h", tz=zone), "x": np.sin(range(30))})
    model = pgm.LinearRegression().fit(X, np.arange(30) + np.cos(range(30)))
    for write in (X.to_csv, X.to_parquet):
        write(tmp_path / "table", index=False)
        np.testing.assert_allclose(model.predict(read_table(tmp_path / "table", like=model)), model.predict(X))
