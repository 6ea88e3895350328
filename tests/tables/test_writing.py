"""Text stays text in written files, and a failed write leaves the old file."""

import csv
import datetime
import zipfile

import fastexcel
import polars as pl
import pytest

from nearkin.tables.reading import Format, read_table
from nearkin.tables.writing import beside, write_table

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@A1", " =A1", "\t=A1"]
HARMLESS = ["-3.5", "+7", "-1,5", "-1e-3", "-", "+", "a=b", "007", "{=1+1}"]
FRAME = pl.DataFrame({"=name": FORMULAS + HARMLESS, "number": -1.5})


def test_csv_defuses_formulas_and_nothing_else(tmp_path):
    write_table([FRAME[:4], FRAME[4:]], tmp_path / "t.csv")
    with open(tmp_path / "t.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "number"]
    assert rows == [[text, "-1.5"] for text in [f"'{cell}" for cell in FORMULAS] + HARMLESS]


def test_a_workbook_holds_no_formula(tmp_path):
    write_table([FRAME[:4], FRAME[4:]], tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet
    assert b"<v>-1.5</v>" in sheet
    found = read_table(tmp_path / "t.xlsx", Format()).frame["=name"]
    assert {*FORMULAS, "007", "{=1+1}"} <= set(found)


def test_parquet_keeps_every_batch_as_it_is(tmp_path):
    write_table(FRAME.iter_slices(1), tmp_path / "t.parquet")
    assert pl.read_parquet(tmp_path / "t.parquet").equals(FRAME)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_a_failure_midway_leaves_the_old_file(write, name):
    def batches():
        yield FRAME
        raise ValueError("a bad row")

    path = write("old", name)
    with pytest.raises(ValueError, match="a bad row"):
        write_table(batches(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_column_of_the_same_name_is_kept():
    both = beside(pl.DataFrame({"prediction": ["old"]}), pl.DataFrame({"prediction": ["new"]}))
    assert both.to_dicts() == [{"prediction_given": "old", "prediction": "new"}]


def through_a_workbook(folder, **columns):
    write_table([pl.DataFrame(columns)], folder / "t.xlsx")
    return fastexcel.read_excel(folder / "t.xlsx").load_sheet(0).to_polars()


@pytest.mark.parametrize(
    "cells",
    [["12E3", "1e5"], ["007", "12"], ["1.1", "1.10"], ["1.234", "12.500"], ["1234567890123456"]],
)
def test_a_workbook_keeps_as_text_what_a_number_would_change(tmp_path, cells):
    assert through_a_workbook(tmp_path, x=cells)["x"].to_list() == cells


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.50", "-2", "1e-05", "NA"], [1.5, -2, 1e-5, None]),
        (["1,25", "3"], [1.25, 3]),
        (["true", "false"], [True, False]),
        (["2024-02-01"], [datetime.datetime(2024, 2, 1)]),
        (["2024-02-01 09:30:05"], [datetime.datetime(2024, 2, 1, 9, 30, 5)]),
    ],
)
def test_a_workbook_gets_real_numbers_and_dates(tmp_path, cells, values):
    assert through_a_workbook(tmp_path, x=cells)["x"].to_list() == values


def test_infinity_is_no_formula_and_a_long_cell_is_not_cut(tmp_path):
    assert through_a_workbook(tmp_path, x=[float("inf")])["x"].to_list() == ["inf"]
    with pytest.raises(ValueError, match="too long"):
        through_a_workbook(tmp_path, x=["a" * 40_000])
