"""Tables whose cells look like data and are not, or like numbers and are codes."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as some

import pgm

SALES = "site,visits,gain\na,12,1.5\nb,7,-2.25\nc,30,4\nd,9,0.5\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return pgm.read_table(path, **options)

    return read


def column(*cells):
    return "x,kind\n" + "".join(f'"{cell}",a\n' for cell in cells)


def merged(rows, *ranges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for name in ranges:
        book.active.merge_cells(name)
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_codes_with_a_point_keep_their_identity(read):
    assert read(column("250.1", "250.10", "038.9")).x.tolist() == ["250.1", "250.10", "038.9"]


@pytest.mark.parametrize(
    ("cells", "doubted"),
    [(["1.1", "1.2", "1.10"], "1.10"), (["401.9", "250.1", "038.9"], "038.9"), (["12", "7", "231E13"], "231E13")],
)
def test_numbers_that_may_be_codes_are_named_and_either_reading_can_be_chosen(read, cells, doubted):
    with pytest.warns(pgm.InputWarning, match=f"'{doubted}' on line 4.*codes"):
        read(column(*cells))
    assert read(column(*cells), categorical="x").x.tolist() == cells
    assert read(column(*cells), numeric="x").x.tolist() == [float(cell) for cell in cells]


def test_measurements_with_closing_zeros_are_numbers(read):
    assert read(column("0.50", "2.10", "2.11", "10.00")).x.tolist() == [0.5, 2.1, 2.11, 10]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (SALES + ",58,3.75\n", 6),
        (SALES + "all sites,58,3.75\n", 6),
        (SALES + ",58,\n", 6),
        (SALES + ",14.5,0.94\n", 6),
        ("site,n\na,3\nb,4\n,7\n", 4),
        ("site;n;w\na;1.200;0,3\nb;2.500;0,3\nc;800;0,3\n;4.500;1,0\n", 5),
        (SALES.replace("gain\n", "gain\n,58,3.75\n"), 2),
    ],
    ids=["no label", "another label", "one total", "means", "two rows", "rounded terms", "on top"],
)
def test_a_row_of_totals_is_refused_with_its_line_until_it_is_called_data(read, content, line):
    with pytest.raises(pgm.InputError, match="looks like totals") as refusal:
        read(content)
    assert refusal.value.row == line
    assert len(read(content, **{"first_line" if line == 2 else "last_line": line})) == content.count("\n") - 1


def test_totals_above_a_note_are_named_once_the_note_is_left_out(read):
    with pytest.warns(pgm.InputWarning, match="Line 6 .* totals"):
        read(SALES + ",58,3.75\nSource: the office,,\n", last_line=6)


@given(some.integers(0, 2**32), some.integers(8, 40))
def test_an_ordinary_last_row_without_a_label_is_data(read, seed, n):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"kind": rng.choice(["a", "b"], n), "gain": rng.normal(size=n).round(2)})
    frame = frame.assign(count=rng.poisson(3, n), mass=rng.gamma(9, size=n).round(1))
    frame.loc[n - 1, "kind"] = None
    assert read(frame.to_csv(index=False)).gain.tolist() == frame.gain.tolist()


def test_numbers_between_spaces_are_columns_unless_they_could_be_one_number(read):
    assert read("age  height\n31 180\n 45   98 \n").to_dict("list") == {"age": [31, 45], "height": [180, 98]}
    assert read("mass\n3 750\n4 200\n").mass.tolist() == [3750, 4200]
    either = "age height\n31 180\n45 172\n"
    for content in (either, "age sex\n31 male\n45 female\n"):
        with pytest.raises(pgm.InputError, match=r"Line 2 .* one cell, or 2"):
            read(content)
    assert read(either, separator=" ").height.tolist() == [180, 172]
    assert read(either, separator=",")["age height"].tolist() == [31180, 45172]


def test_a_cell_merged_down_a_column_holds_for_each_row(read):
    rows = [["Field notes"], ["site", "n"], ["a", 1], [None, 5], ["b", 2], [None, 9]]
    assert read(merged(rows, "A1:B1", "A3:A4", "A5:A9")).to_dict("list") == {"site": list("aabb"), "n": [1, 5, 2, 9]}


@pytest.mark.parametrize(("name", "line"), [("B3:C3", 3), ("B1:C1", 1)])
def test_a_cell_merged_across_columns_is_refused_with_its_line(read, name, line):
    rows = [["site", "left", "right", "n"], ["a", 1, 2, 7], ["b", 4, 4, 1], ["c", 3, 8, 2]]
    with pytest.raises(pgm.InputError, match=f"Line {line} .*(merged cell {name}|header)|header could be line {line}"):
        read(merged(rows, name))


@pytest.mark.parametrize(
    "cells",
    [
        "20240131 20240229 20240131",
        "202401 202402 202412",
        "20240131093000 20240229120000 20240301235959",
        "Jan-24 Feb-24 Mar-24",
        "24-Jan 25-Jan 3-Feb",
        "31JAN2024 29FEB2024 01MAR2024",
        "2024Q1 2024Q2 2024Q3",
        "2024-W05 2024-W06 2024-W07",
        "01/2024 02/2024 03/2024",
    ],
)
def test_dates_in_other_spellings_are_named(read, cells):
    with pytest.warns(pgm.InputWarning, match="'x' holds dates .* on line 2"):
        read(column(*cells.split()))


def test_words_and_numbers_that_only_resemble_dates_are_read_in_silence(read):
    assert read(column("Marker 12", "Marker 13", "Marker 12")).x.nunique() == 2
    assert read(column(201512, 198713, 200001)).x.max() == 201512
