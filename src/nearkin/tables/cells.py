"""A whole column of cells as numbers, dates or categories."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.messages import quoted
from nearkin.tables.notation import parse_date, split_number
from nearkin.tables.reading import Table
from nearkin.tables.text import PLACEHOLDERS, case_matters, fold, key_of

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]

THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
"""A number whose point may be a decimal point, or may set off thousands."""

_BARE = r"^[-+]?[0-9.,]*[0-9]([eE][-+]?[0-9]+)?$"
_MICROSECONDS_A_DAY = 86_400e6


class Reading(NamedTuple):
    """A column as floats, NaN where there is none, and what stood in the way."""

    values: Floats
    strays: Sequence[str] = ()
    """The cells that are neither readable nor a known way to write "missing"."""
    unit: str = ""
    habit: str | None = None
    """The decimal mark or order of dates that the cells showed, where it could have differed."""


def as_text(cells: pl.Series) -> pl.Series:
    """Give any column as text, including lists and bytes, which have no cast."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        texts = [None if cell is None else str(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, dtype=pl.String)
    return cells.cast(pl.String)


def distinct(cells: pl.Series) -> tuple[list[str], Integers]:
    """Give the different texts of a column, and the place of each row's text among them."""
    text = as_text(cells).fill_null("")
    found = text.unique().sort()
    return found.to_list(), text.cast(pl.Enum(found)).to_physical().to_numpy().astype(np.int64)


def plain_numbers(table: Table, name: str) -> Floats | None:
    """Give the values of a column that needs no interpretation; None for any other."""
    if name not in table.plain:
        table.plain[name] = _cast(table.frame[name])
    values: Floats | None = table.plain[name]
    return values


def _cast(cells: pl.Series) -> Floats | None:
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    if cells.dtype == pl.String:
        numbers = cells.cast(pl.Float64, strict=False)
        unread = numbers.null_count() > cells.null_count()
        if unread and not cells.filter(numbers.is_null()).is_in(["", "NA"]).all():
            return None
    elif cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        numbers = cells.cast(pl.Float64)
    else:
        return None
    values = numbers.to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def read_numbers(
    table: Table,
    name: str,
    decimal: str | None,
    habit: str | None = None,
    fits: Callable[[str], bool] | None = None,
) -> Reading:
    """Read numbers. A cell's unit must be one that `fits`, or else the commonest."""
    cells = table.frame[name]
    doubtful = cells.dtype == pl.String and (decimal == "," or table.separator in (";", "\t", "|"))
    if (values := plain_numbers(table, name)) is not None and not (
        doubtful and cells.str.contains(THOUSANDS).any()
    ):
        return Reading(values)
    text = as_text(cells).fill_null("").str.strip_chars()
    digits, unit = _strip_units(text, fits)
    commas = digits.str.contains(",", literal=True).any()

    def mark() -> str | None:
        if not commas and not doubtful:
            return "."
        usual = "." if not commas and table.separator != ";" else None
        if "" not in table.habits and (shown := decimal_shown(table.frame)):
            table.habits[""] = shown
        return table.habits.get("") or habit or usual

    readings = {point: _with_mark(digits, point) for point in ".,"}
    values, used = _settle(table, text, readings, decimal, mark, "--decimal")
    return Reading(values, _strays(text, values), unit, used if commas else None)


def _strip_units(text: pl.Series, fits: Callable[[str], bool] | None) -> tuple[pl.Series, str]:
    odd = text.filter(~text.str.contains(_BARE)).value_counts(name=f"{text.name} count")
    parts = {cell: part for cell, _ in odd.iter_rows() if (part := split_number(fold(cell)))}
    units: Counter[str] = Counter()
    for cell, count in odd.iter_rows():
        if cell in parts and parts[cell][1]:
            units[parts[cell][1]] += count
    common = min(units, key=lambda unit: (-units[unit], unit), default="")
    fits = fits or common.__eq__
    digits = {cell: number for cell, (number, unit) in parts.items() if not unit or fits(unit)}
    return text.replace(digits) if digits else text, common


def _with_mark(digits: pl.Series, mark: str) -> Floats:
    """Read the cells that are valid with this decimal mark. India groups thousands in twos."""
    group = "[,' ]" if mark == "." else "[.' ]"
    whole = rf"\d*|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    valid = digits.str.contains(rf"^[-+]?({whole})([{mark}]\d*)?([eE][-+]?\d+)?$").to_numpy()
    plain = digits.str.replace_all(group, "").str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False).to_numpy()
    return np.where(valid & np.isfinite(values), values, np.nan)


def decimal_shown(frame: pl.DataFrame) -> str | None:
    """Find the one decimal mark that a table's text shows beyond doubt."""
    marks = [
        mark
        for mark in ".,"
        for sure in [rf"^\s*[-+]?(\d+[{mark}](\d\d?|\d{{4,}})|0[{mark}]\d+)\s*$"]
        if any(cells.str.contains(sure).any() for cells in frame.select(pl.col(pl.String)))
    ]
    return marks[0] if len(marks) == 1 else None


def read_dates(table: Table, name: str, order: str | None, habit: str | None = None) -> Reading:
    """Read dates and times as days since 1970."""
    cells = table.frame[name]
    if cells.dtype in (pl.Date, pl.Datetime):
        return Reading(np.asarray(cells.dt.epoch("us").to_numpy() / _MICROSECONDS_A_DAY))
    texts, places = distinct(cells)
    both = np.array([parse_date(fold(text)) or (np.nan, np.nan) for text in texts]).reshape(-1, 2)
    text = as_text(cells).fill_null("")
    readings = {"dmy": both[places, 0], "mdy": both[places, 1]}
    values, used = _settle(table, text, readings, order, lambda: habit, "--dates")
    return Reading(values, _strays(text, values), habit=used)


def _settle(
    table: Table,
    text: pl.Series,
    readings: dict[str, Floats],
    stated: str | None,
    otherwise: Callable[[], str | None],
    option: str,
) -> tuple[Floats, str | None]:
    """Merge two readings. Cells that allow only one of them decide for cells that allow both."""
    (one, first), (other, second) = readings.items()
    shown = [
        notation
        for notation, own, rival in [(one, first, second), (other, second, first)]
        if (~np.isnan(own) & np.isnan(rival)).any()
    ]
    if len(shown) == 1:
        table.habits[text.name] = shown[0]
    chosen = stated or (table.habits.get(text.name) if len(shown) < 2 else None)
    values = np.where(np.isnan(first), second, first)
    if (doubt := np.abs(first - second) > 0).any():
        if not (chosen := chosen or (None if shown else otherwise())):
            raise ValueError(
                f"{table.name}, column {quoted(text.name)}: {quoted(text[int(doubt.argmax())])} "
                f"can be read in two ways; say which with {option} {one} or {option} {other}"
            )
        values[doubt] = readings[chosen][doubt]
    return values, chosen


def _strays(text: pl.Series, values: Floats) -> list[str]:
    unread = text.filter(np.isnan(values) & (text != "").to_numpy())
    return [cell for cell in unread if fold(cell) not in PLACEHOLDERS]


class Categories(NamedTuple):
    """A column as codes, with spellings that differ only in case or padding taken as one."""

    levels: list[str]
    """The commonest spelling of each category, in the order of their keys."""
    values: Floats
    merged: list[str]
    """The spellings that were taken for another."""


def read_categories(cells: pl.Series) -> Categories:
    texts, places = distinct(cells)
    cased = case_matters(texts)
    keys = [key_of(text, cased=cased) for text in texts]
    spelling: dict[str, str] = {}
    for at in np.argsort(-np.bincount(places), kind="stable").tolist():
        if keys[at]:
            spelling.setdefault(keys[at], texts[at].strip())
    code = {key: at for at, key in enumerate(sorted(spelling))}
    values = np.array([code.get(key, np.nan) for key in keys], dtype=float)[places]
    merged = [t for t, key in zip(texts, keys, strict=True) if key and t.strip() != spelling[key]]
    return Categories([spelling[key] for key in code], values, merged)
