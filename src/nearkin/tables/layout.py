"""Where the table lies in a file: its separator, its header, and the rows that are not data."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise, product
from math import isclose
from statistics import median_high

import polars as pl

from nearkin.tables.messages import listed, quoted, warn
from nearkin.tables.notation import split_number
from nearkin.tables.text import PLACEHOLDERS, fold, loosely

HEAD_ROWS = 200
"""How many rows are looked at to find the separator and the header."""

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?")
_COMMA_NUMBER = re.compile(r"\s*-?\d[\d.]*(,\d+)?\s*")

type Row = Sequence[str | None]


def find_separator(lines: Sequence[str]) -> str:
    """Choose the separator that splits most lines into the same number of cells."""
    lines = [line for line in lines if line.strip()]
    if lines and (stated := re.match(r'"?sep=(.)"?\s*$', lines[0], re.IGNORECASE)):
        return stated[1]
    if len(lines) > 1 and "," not in lines[0] and all(map(_COMMA_NUMBER.fullmatch, lines[1:])):
        return ";"  # One column of numbers, whose commas can only be decimal.

    def agreement(separator: str) -> tuple[bool, int, bool]:
        widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
        alike = max((count for width, count in widths.items() if width > 1), default=0)
        # On a draw the comma loses, since it is also found inside names and numbers.
        return alike > 0, 2 * alike - widths.total(), (separator != ",") == (alike > 0)

    present = (mark for mark in "\t;|" if any(mark in line for line in lines))
    return max([",", *present], key=agreement)


def find_header(rows: Sequence[Row], expected: Collection[str], table: str) -> int:
    """Find the row that names the columns, below any titles and export details."""
    filled = [list(filter(str.strip, filter(None, row))) for row in rows]
    if not any(filled):
        raise ValueError(f"{table} is empty")
    usual = median_high([len(cells) for cells in filled if cells])
    wanted = set(map(loosely, expected))
    # A header has a name over every column that is usually filled, but perhaps the first.
    full = [
        at
        for at, cells in enumerate(filled)
        if len(cells) >= usual or (len(cells) == usual - 1 > 0 and not rows[at][0])
    ]
    wide = [at for at, cells in enumerate(filled[: full[0] + 20]) if 2 * len(cells) > usual]
    for at in sorted(wide if wanted else [], key=lambda at: -len(filled[at])):
        if not wanted.isdisjoint(map(loosely, filled[at])):
            return at
    if _is_data(filled[at := _first_of_block(full, filled)]):
        raise ValueError(
            f"{table} starts with the numbers {listed(filled[at], 3)}, where the names of its "
            "columns should be; add a first row of names"
        )
    return at


def _first_of_block(full: list[int], filled: list[list[str]]) -> int:
    """Pass over a group of headings, which is less full than the row of words just below it."""
    at = full[0]
    below = filled[at + 1] if at + 1 < len(filled) else []
    words = all(split_number(fold(cell)) is None for cell in below)
    return at + 1 if words and len(below) > len(filled[at]) + 1 else at


def _is_data(cells: Sequence[str]) -> bool:
    """Tell a row of measurements from a header, which may count columns or years."""
    if any(split_number(fold(cell)) is None or cell.strip()[-1].isalpha() for cell in cells):
        return False
    counts = [int(cell) for cell in cells if cell.strip().isdecimal()]
    return len(counts) < len(cells) or any(b != a + 1 for a, b in pairwise(counts))


def name_columns(header: Row, table: str) -> list[str]:
    """Trim the names, give one to each column that has none, and refuse repeats."""
    names = [(cell or "").strip() or unnamed(at) for at, cell in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{table} has more than one column named {listed(repeated)}; rename one")
    if patterns := [name for name in names if name.startswith("^") and name.endswith("$")]:
        raise ValueError(f"{table}: rename {listed(patterns)}, which polars takes for a pattern")
    return names


def unnamed(at: int) -> str:
    """The name of a column that has none, as pandas would give it."""
    return f"Unnamed: {at}"


def drop_filler(frame: pl.DataFrame, table: str, *, first: bool, last: bool) -> pl.DataFrame:
    """Drop blank rows, repeats of the header, a first row of units and a last row of totals."""
    lead = frame.to_series(0).str.strip_chars().fill_null("")
    if lead.is_in(["", frame.columns[0]]).any():
        cells = [pl.nth(at).str.strip_chars().fill_null("") for at in range(frame.width)]
        blank = pl.all_horizontal(cell == "" for cell in cells)
        header = pl.all_horizontal(
            cell == ("" if name == unnamed(at) else name)
            for at, (cell, name) in enumerate(zip(cells, frame.columns, strict=True))
        )
        frame = frame.filter(~blank & (~header if frame.width > 1 else True))
    if first and frame.height > 1 and _starts_with_units(frame.head(20).rows()):
        warn(f"{table}: left out the row of units below the header")
        frame = frame.slice(1)
    if last and frame.height > 1 and (word := _total_word(frame, whole=first)):
        warn(f"{table}: left out the last row, {quoted(word)}")
        frame = frame.head(-1)
    return frame


def _starts_with_units(rows: Sequence[Row]) -> bool:
    """Is there a word above a column of numbers, and nothing above any column of text?"""
    found = False
    for top, *rest in zip(*rows, strict=True):
        if (unit := fold(top or "")) in PLACEHOLDERS:
            continue
        if split_number(unit) or len(unit) > 20:
            return False
        below = [text for cell in rest if (text := fold(cell or "")) not in PLACEHOLDERS]
        if not below or not all(map(split_number, below)):
            return False
        found = True
    return found and len(rows[0]) > 1


def _total_word(frame: pl.DataFrame, *, whole: bool) -> str | None:
    """Find the word that opens a last row of totals. It must add up: Total is a company too."""
    word = next((cell for cell in frame.row(-1) if cell and cell.strip()), "")
    if not _TOTAL.fullmatch(fold(word)):
        return None
    for column, mark in product(frame, ".,"):
        digits = column.str.replace_all(rf"[^-0-9{mark}]", "").str.replace(",", ".")
        numbers = digits.cast(pl.Float64, strict=False)
        above, total = numbers.head(-1).sum(), numbers[-1]
        # Of a long file, only the last rows are at hand.
        if total and (isclose(total, above, rel_tol=1e-3) or (not whole and total > above > 0)):
            return str(word)
    return None
