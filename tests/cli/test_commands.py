"""Each command in a pipe and at a terminal, and the line that each mistake gets."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearkin.cli import output

FILMS = "films.csv --target genre -k 4 --scale none"
SPECIES = ["Adelie", "Adelie", "Gentoo", "Gentoo", "Chinstrap", "Chinstrap"]


def test_predict_adds_columns_to_the_rows_as_they_were(nearkin):
    result = nearkin("predict penguins.csv --target species new_penguins.csv")
    assert result.column("prediction") == SPECIES
    given = Path("new_penguins.csv").read_text().splitlines()
    assert [line.rsplit(",", 2)[0] for line in result.out.splitlines()] == given
    assert "island: category (3 values)" in result.err


def test_regression_gives_a_spread(nearkin):
    result = nearkin("predict films.csv --target kisses --features fights -k 3 --row fights=0")
    assert float(*result.column("prediction")) == pytest.approx(np.mean([101, 89, 97]))
    assert float(*result.column("spread")) == pytest.approx(np.std([101, 89, 97]))


def test_rows_on_the_command_line(nearkin):
    rows = ["--row", "title=Rain, Again,fights=2,Kisses=90", "--row", "fights=?,Kisses="]
    result = nearkin(f"predict {FILMS}", *rows)
    assert result.column("title") == ["Rain, Again", ""]
    assert result.column("prediction") == ["romance", ""]
    assert "warning: no prediction for 1 row" in result.err


def test_a_saved_model_predicts_and_explains_without_its_table(nearkin):
    before = [nearkin(f"{verb} {FILMS} new_films.csv").out for verb in ("predict", "explain")]
    assert nearkin(f"fit {FILMS} -o films.model").status == 0
    Path("films.csv").unlink()
    after = [nearkin(f"{verb} films.model new_films.csv").out for verb in ("predict", "explain")]
    assert after == before
    assert "fit again" in nearkin("predict films.model new_films.csv -k 1").err
    assert "a model comes before" in nearkin("predict new_films.csv films.model").err


def test_explain_in_a_pipe(nearkin):
    result = nearkin(f"explain {FILMS} new_films.csv")
    assert result.column("distance") == ["29.07", "32.31", "41.05", "104.40"]
    assert "by 3 votes to 1" in result.err
    (found,) = json.loads(nearkin(f"explain {FILMS} new_films.csv --json").out)
    assert found["neighbors"][0]["distance"] == pytest.approx(np.hypot(24 - 5, 67 - 89))


def test_evaluate_in_a_pipe_is_json(nearkin):
    found = json.loads(nearkin("evaluate penguins.csv --target species -k 5").out)
    assert found["score"] > 0.95 > 0.5 > found["baseline"]
    assert sum(sum(row.values()) for row in found["confusion"].values()) == 338


def test_search_in_arrays(nearkin):
    np.save("base.npy", [[0.0, 0], [3, 4], [9, 9]])
    np.save("query.npy", [0.0, 0])
    assert nearkin("search base.npy query.npy --radius 5").column("distance") == ["0.0", "5.0"]


@pytest.mark.parametrize("name", ["out.tsv", "out.xlsx", "out.parquet"])
def test_written_files_can_be_read_again(nearkin, name):
    assert nearkin(f"predict {FILMS} new_films.csv -o {name}").out == ""
    assert nearkin(f"predict {FILMS} {name}").column("prediction_given") == ["romance"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict films.csv new_films.csv --target gnere", "did you mean 'genre'?"),
        ("predict films.csv new_films.csv", "--target"),
        ("predict nothing.csv new_films.csv --target genre", "nothing.csv: No such file"),
        ("predict . new_films.csv --target genre", "Is a directory"),
        ("predict - - --target genre", "only one table"),
        ("predcit", "did you mean 'predict'?"),
        (f"predict {FILMS}", "no new rows"),
        (
            f"predict {FILMS} --row fights=1,kises=2",
            "no column 'kisses'; if 'kises' is meant for it",
        ),
        (f"predict {FILMS} --row fights=many,kisses=2", "expected numbers as in training"),
        (f"predict {FILMS} --row fights", "as a=1,b=2"),
        (f"predict {FILMS} new_films.csv -k 7", "only 6 labelled rows"),
        (f"predict {FILMS} new_films.csv -k many", "invalid int"),
        (f"predict {FILMS} new_films.csv --encoding klingon", "no encoding 'klingon'"),
        (f"predict {FILMS} new_films.csv -o ./new_films.csv", "is an input"),
        (f"predict {FILMS} new_films.csv -o nowhere/out.csv", "nowhere: No such file"),
        (f"predict {FILMS} new_films.csv -o out.xls", "cannot write .xls"),
        (f"fit {FILMS} -o films.csv", "is an input"),
        (f"fit {FILMS} -o new_films.csv", "end it with .model"),
        (f"evaluate {FILMS} --report films.csv", "is an input"),
        (f"evaluate {FILMS} --report new_films.csv", "end it with .html"),
        ("search films.csv --radius -1", "radius is -1"),
        (f"plot {FILMS} -o out.gif", ".png or .svg"),
        ("plot penguins.csv --kind tree -o out.png", "choose two with --features"),
        ("search films.csv --latlon fights", "two columns"),
        ("search films.csv new_films.csv", "--ignore"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(nearkin, line, cause):
    files = {path: path.read_bytes() for path in Path().iterdir()}
    result = nearkin(line)
    assert result.status != 0
    assert result.out == ""
    assert cause in result.err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == files


@pytest.mark.parametrize("verb", ["predict", "explain"])
def test_text_cannot_command_the_terminal(nearkin, monkeypatch, verb):
    monkeypatch.setattr(output, "at_terminal", lambda: True)
    films = pl.read_csv("films.csv").with_columns(genre=pl.col("genre") + "[/b]\x1b[2J")
    films.write_csv("films.csv")
    result = nearkin(f"{verb} {FILMS} new_films.csv")
    assert r"romance[/b]\x1b[2J" in result.out
    assert "\x1b" not in result.out + result.err


def test_a_narrow_terminal_keeps_the_prediction_and_counts_the_rest(nearkin, monkeypatch):
    monkeypatch.setattr(output, "at_terminal", lambda: True)
    monkeypatch.setenv("COLUMNS", "50")
    lines = nearkin("predict penguins.csv penguins.csv --target species -k 5").out.splitlines()
    assert lines[0].split() == ["species", "island", "prediction", "confidence"]
    assert lines[-2:] == ["6 more columns not shown", "278 more rows; write them all with -o FILE"]


def test_a_long_list_of_neighbours_is_summed_up_at_a_terminal(nearkin, monkeypatch):
    monkeypatch.setattr(output, "at_terminal", lambda: True)
    out = nearkin("explain penguins.csv new_penguins.csv --target species -k 50").out
    assert " ".join(out.split()).count("30 more, in --json 60%") == 6


def test_cells_come_out_as_they_went_in(nearkin):
    rows = ["id,fights,kisses,note", "007,24,67,  indented ", '1e5,1.0,9,"a, b"', "Total,3,4,NA"]
    Path("new.csv").write_text("\n".join(rows))
    lines = nearkin(f"predict {FILMS} new.csv").out.splitlines()
    assert [line.rsplit(",", 2)[0] for line in lines] == rows
