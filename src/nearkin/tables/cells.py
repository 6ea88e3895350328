"""A whole column of cells as numbers, dates or categories."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.messages import quoted
from nearkin.tables.notation import parse_date, split_number
from nearkin.tables.reading import Table, remembered
from nearkin.tables.text import PLACEHOLDERS, case_matters, fold, key_of

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]

THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
"""A number whose point may be a decimal point, or may set off thousands."""

_SURE = {mark: rf"^\s*[-+]?(\d+[{mark}](\d\d?|\d{{4,}})|0[{mark}]\d+)\s*$" for mark in ".,"}
"""A number in which this mark can only be the decimal one."""

_NOT_COMMAS = ";", "\t", "|"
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


# A call to polars costs as much as thousands of cells, and one for all columns uses every core.
@remembered
def matching(table: Table, pattern: str) -> set[str]:
    """Find the text columns in which some cell has this pattern."""
    found = table.frame.select(pl.col(pl.String).str.contains(pattern).any())
    return {column.name for column in found if column.item()}


def _with_commas(table: Table) -> set[str]:
    return matching(table, ",") if table.separator in _NOT_COMMAS else set()


@remembered
def _floats(table: Table) -> pl.DataFrame:
    pointed = pl.col(_with_commas(table)).str.replace(",", ".", literal=True)
    texts = table.frame.lazy().select(pl.col(pl.String)).with_columns(pointed)
    return texts.cast(pl.Float64, strict=False).collect()


@remembered
def plain_numbers(table: Table, name: str) -> Floats | None:
    """Give the values of a column of bare numbers, with any mark taken as decimal; else None."""
    cells = table.frame[name]
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    if cells.dtype == pl.String:
        numbers = _floats(table)[name]
        unread = numbers.null_count() > cells.null_count()
        if unread and not cells.filter(numbers.is_null()).is_in(["", "NA"]).all():
            return None
    elif cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        numbers = cells.cast(pl.Float64)
    else:
        return None
    values = numbers.to_numpy()
    return np.where(infinite, np.nan, values) if (infinite := np.isinf(values)).any() else values


def read_numbers(
    table: Table,
    name: str,
    decimal: str | None,
    habit: str | None = None,
    fits: Callable[[str], bool] | None = None,
) -> Reading:
    """Read numbers. A cell's unit must be one that `fits`, or else the commonest."""
    cells = table.frame[name]
    doubtful = (decimal == "," or table.separator in _NOT_COMMAS) and cells.dtype == pl.String
    if (values := plain_numbers(table, name)) is not None:
        own = "," if name in _with_commas(table) else "."
        if own == "." and not (doubtful and name in matching(table, THOUSANDS)):
            return Reading(values)
        alone = own == "." or name not in matching(table, r"\.")
        if alone and decimal in (None, own) and name in matching(table, _SURE[own]):
            table.habits[name] = own
            return Reading(values, habit=None if own == "." else own)
    text = as_text(cells).fill_null("").str.strip_chars()
    digits, unit = _strip_units(text, fits)
    commas = digits.str.contains(",", literal=True).any()

    def mark() -> str | None:
        if not commas and not doubtful:
            return "."
        usual = "." if not commas and table.separator != ";" else None
        if "" not in table.habits and (shown := decimal_shown(table)):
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


def decimal_shown(table: Table) -> str | None:
    """Find the one decimal mark that a table's text shows beyond doubt."""
    marks = [mark for mark, sure in _SURE.items() if matching(table, sure)]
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
