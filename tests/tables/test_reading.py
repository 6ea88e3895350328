"""A file as people save it gives the clean file's rows, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin
from nearkin.tables import reading
from nearkin.tables.reading import Format, read_table

CLEAN = """\
name,mass_g,town,kind
Ann,1250.5,Orléans,wren
Bo,980.25,Orléans,wren
Cy,3400.75,La Paz,gull
Di,2875.5,La Paz,gull
Ed,1010.5,La Paz,wren
"""
HEADER, BODY = CLEAN.split("\n", 1)
ROWS = [line.split(",") for line in CLEAN.splitlines()]
EXPECTED = sorted((name, float(mass), town, kind) for name, mass, town, kind in ROWS[1:])


def learned(source, **options):
    """The rows that a model holds, whatever its order for them."""
    model = nearkin.fit(source, "kind", k=1, **options)
    rows, towns = model.training.rows, model.training.rows.columns[1].levels
    kinds = model.classes[model.training.target.values.astype(int)]
    return sorted(
        (name, mass, unicodedata.normalize("NFC", towns[int(town)]), kind)
        for name, (mass, town), kind in zip(rows.names, rows.values, kinds, strict=True)
    )


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "padding": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "padded quotes": "".join(" , ".join(f'"{cell}"' for cell in row) + "\n" for row in ROWS),
    "blank rows": "\n" + CLEAN.replace("wren\n", "wren\n\n  \n") + ",,,\n",
    "title": "Birds, spring\n\n" + CLEAN,
    "title that names the target": "Kind,,,\n,,,\n" + CLEAN,
    "export details": "Made by,Survey 2\nRows,5\n\n" + CLEAN,
    "group headings": "Who,What,,\n" + CLEAN,
    "units row": f"{HEADER}\n,g,,\n{BODY}",
    "total row": CLEAN + "Total,9517.5,,\n",
    "header repeated": CLEAN.replace("Cy,", f"{HEADER}\nCy,"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "R row names": HEADER + "".join(f"\n{n},{r}" for n, r in enumerate(BODY.splitlines(), 1)),
    "header as words": "Name,Mass (g),TOWN,Kind\n" + BODY,
    "columns reversed": "\n".join(",".join(row[::-1]) for row in ROWS),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "letter case": CLEAN.replace("La Paz,wren", "la\u00a0paz,WREN"),
}


@pytest.mark.filterwarnings("ignore::nearkin.TableWarning")
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_the_way_a_file_was_saved_changes_nothing(write, text):
    assert learned(write(text)) == EXPECTED


def test_a_row_that_is_left_out_is_reported(write):
    with pytest.warns(nearkin.TableWarning, match="last row, 'Total'"):
        read_table(write(SAVED["total row"]), Format())


def test_total_is_kept_where_it_does_not_add_up(write):
    table = read_table(write("firm,staff\nBP,87\nShell,103\nTotal,102\n"), Format())
    assert table.frame.height == 3


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(write, encoding):
    path = write(CLEAN, encoding=encoding)
    with pytest.raises(ValueError, match="--encoding"):
        learned(path)
    assert learned(path, encoding=encoding) == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (HEADER, "has no rows"),
        (CLEAN.replace("Cy,", "Cy,Jr,"), "line 4 has 5 cells, but the header has 4"),
        (CLEAN.replace("Cy,", '"Cy,'), "line 4: a quoted cell"),
        (CLEAN.replace("town", "name"), "more than one column named 'name'"),
        ("1.5,2.5\n3.5,4.5\n", "add a first row of names"),
        (CLEAN.replace("kind", "kinds"), "no column 'kind'; did you mean 'kinds'"),
    ],
)
def test_a_broken_file_gets_its_cause(write, text, cause):
    with pytest.raises(ValueError, match=cause):
        learned(write(text))


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet", "table.csv.gz"])
def test_a_file_that_is_not_what_its_name_says(write, name):
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        learned(write(CLEAN, name))


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_long_row_is_refused_though_a_short_one_makes_up_for_it(write, quote):
    rows = [f"{quote}x{quote},1"] * 500 + ["y,2,3", "z"]
    with pytest.raises(ValueError, match="line 502 has 3 cells"):
        read_table(write("\n".join(["a,b", *rows])), Format())


def test_an_inch_mark_is_not_a_quote(write):
    table = read_table(write('part,price\n5" pipe,3\nvalve,4\n2" bend,5\n'), Format())
    assert table.frame["part"].to_list() == ['5" pipe', "valve", '2" bend']


CELLS = st.text('ab1;,"\n é', max_size=5).map(lambda text: f"x{text}y")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=12), size=st.integers(1, 40)
)
def test_any_text_survives_any_batch_size(tmp_path_factory, rows, size):
    csv.writer(text := io.StringIO()).writerows([("a", "b", "c"), *rows])
    (path := tmp_path_factory.mktemp("text") / "t.csv").write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "_BATCH_CHARACTERS", size)
        patch.setattr(reading.layout, "HEAD_ROWS", 3)
        assert read_table(path, Format(), ["a"]).frame.rows() == rows


def test_frames_parquet_and_gzip_agree(tmp_path):
    frame = pl.read_csv(CLEAN.encode())
    frame.write_parquet(tmp_path / "t[1].parquet")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    plain = pd.read_csv(io.StringIO(CLEAN))
    for source in [
        *(frame, frame.lazy(), frame.to_dicts(), frame.to_dict(as_series=False)),
        *(plain, plain.convert_dtypes(), plain.astype(object), plain.astype({"town": "category"})),
        *(tmp_path / "t[1].parquet", tmp_path / "t.csv.gz"),
    ]:
        assert learned(source) == EXPECTED


def test_an_array_is_not_a_table():
    with pytest.raises(TypeError, match="got ndarray for a table"):
        nearkin.fit(np.ones((3, 2)), "kind")


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "d/m/yy"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for line, row in enumerate(rows):
                sheet.write_row(line + 1, 1, row)
    return path


def test_a_workbook_with_notes_and_a_title(tmp_path):
    birds = [["Birds"], [], ROWS[0], *EXPECTED]
    path = workbook(tmp_path / "t.xlsx", notes=[["Read me"], ["Weighed at dawn"]], birds=birds)
    assert learned(path) == EXPECTED


def test_two_sheets_that_could_be_meant(tmp_path):
    path = workbook(tmp_path / "t.xlsx", spring=ROWS[:3], autumn=ROWS)
    with pytest.raises(ValueError, match="'spring', 'autumn'; choose with --sheet"):
        learned(path)
    assert learned(path, sheet="autumn") == EXPECTED


def test_a_workbook_keeps_small_numbers_codes_and_dates(tmp_path):
    cells = [1.25e-12, "007", datetime.date(2024, 2, 1), datetime.time(9, 30)]
    path = workbook(tmp_path / "t.xlsx", one=[["dose", "code", "day", "time"], cells])
    dose, *rest = read_table(path, Format()).frame.row(0)
    assert [float(dose), *rest] == [1.25e-12, "007", "2024-02-01", "09:30:00"]


def test_a_pandas_index_of_text_names_the_rows():
    frame = pd.read_csv(io.StringIO(CLEAN), index_col="name")
    assert learned(frame) == learned(frame.rename_axis(None)) == EXPECTED


def test_cells_as_pandas_and_numpy_give_them():
    days = np.array(["2024-01-01", "2024-06-01"], dtype="datetime64[ns]")
    model = nearkin.fit({"day": days, "x": [1.5, 2.5], "y": ["a", "b"]}, "y", k=1)
    rows = [{"day": "2024-05-30", "x": pd.NA}, {"day": "2024-01-02", "x": 2}]
    assert model.predict(rows).tolist() == ["b", "a"]
    with pytest.raises(TypeError, match="got Series for target"):
        nearkin.fit({"x": [1.5, 2.5]}, pd.Series(["a", "b"]))
