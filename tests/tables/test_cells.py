"""Numbers and dates in the notations that people use."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.tables.cells import read_dates, read_numbers
from nearkin.tables.reading import Table


def table(cells, separator=",", **others):
    return Table(pl.DataFrame({"x": cells, **others}), "t.csv", separator)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,25", "3"], [1.25, 3]),
        (["1.234,50", "7,5"], [1234.5, 7.5]),
        (["1,234.50", "7"], [1234.5, 7]),
        (["1,250", "7,5"], [1.25, 7.5]),
        (["1,250", "1,000,000"], [1250, 1e6]),
        (["1.250", "2.500"], [1.25, 2.5]),
        (["1\u00a0234,5", "1'000", "12,34,567"], [1234.5, 1000, 1234567]),
        (["\u22123", "(4.5)", "6-", "+7", " 1e3 ", "\uff18"], [-3, -4.5, -6, 7, 1000, 8]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["12 kg", "13kg", "500 g"], [12, 13, np.nan]),
        (["1", "?", "NA", "", "#DIV/0!", "inf", "1e999"], [1, *[np.nan] * 6]),
    ],
)
def test_numbers(cells, values):
    np.testing.assert_array_equal(read_numbers(table(cells), "x", None).values, values)


@pytest.mark.parametrize(("cell", "separator"), [("1,250", ","), ("1.250", ";")])
def test_a_number_that_could_be_either_needs_evidence_or_the_option(cell, separator):
    with pytest.raises(ValueError, match=rf"column 'x': '{cell}' .* --decimal"):
        read_numbers(table([cell, "950"], separator), "x", None)
    mark, other = cell[1], ",."[cell[1] == ","]
    assert read_numbers(table([cell], separator), "x", mark).values == [1.25]
    assert read_numbers(table([cell], separator), "x", other).values == [1250]
    assert read_numbers(table([cell], separator, y=[f"3{other}5"]), "x", None).values == [1250]


@pytest.mark.parametrize("decimal", [None, ".", ","])
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["7", "", "1.5", "1.250", "2,25", "2,250", "-0,125"]), min_size=1))
def test_bare_numbers_are_read_as_those_that_need_trimming(decimal, cells):
    def outcome(cells):
        rows = table(cells, ";")
        try:
            reading = read_numbers(rows, "x", decimal)
        except ValueError as error:
            return str(error)
        return repr(reading.values.tolist()), reading.habit

    assert outcome(cells) == outcome([f" {cell} " for cell in cells])


def test_a_decimal_comma_holds_for_later_batches():
    first, later = table(["2,5"], ";"), table(["1,250"], ";")
    later.habits = first.habits
    assert [read_numbers(rows, "x", None).values[0] for rows in (first, later)] == [2.5, 1.25]


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_grouped_amounts_come_back(cents, marks):
    cells = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    assert read_numbers(table(cells), "x", None).values.tolist() == [n / 100 for n in cents]


def days(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() / 86_400


@pytest.mark.parametrize(
    "cell",
    ["2024-02-13", "2024/2/13", "13/02/2024", "2/13/24", "13.02.2024", "13-Feb-24", "Feb 13, 2024"],
)
def test_dates(cell):
    assert read_dates(table([cell]), "x", None).values == [days(2024, 2, 13)]


@pytest.mark.parametrize(
    "cell", ["2024-02-13T15:30:00Z", "2024-02-13 21:00+05:30", "2/13/2024 3:30 PM"]
)
def test_times(cell):
    assert read_dates(table([cell]), "x", None).values == [days(2024, 2, 13, 15, 30)]


def test_a_date_that_could_be_either_needs_evidence_or_the_option():
    with pytest.raises(ValueError, match=r"'01/02/2024' .* --dates"):
        read_dates(table(["01/02/2024"]), "x", None)
    assert read_dates(table(["01/02/2024"]), "x", "mdy").values == [days(2024, 1, 2)]
    assert read_dates(table(["01/02/2024", "13/02/2024"]), "x", None).values[0] == days(2024, 2, 1)
