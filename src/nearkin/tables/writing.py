"""Batches of rows as CSV, xlsx or Parquet, with users' text kept as text."""

import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from functools import cache
from pathlib import Path
from typing import IO, Any

import polars as pl

from nearkin import storage
from nearkin.tables.cells import THOUSANDS, as_text, decimal_shown
from nearkin.tables.reading import Table
from nearkin.tables.text import PLACEHOLDERS

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384

_FORMULA = r"^[\s\x00-\x1f]*[-+=@\x{ff0d}\x{ff0b}\x{ff1d}\x{ff20}]"
_PLAIN = r"^(?:[A-Za-z0-9]|-[0-9.]+(?:e[-+][0-9]+)?$)"  # A quick look, which clears most cells.
_HARMLESS = r"^\s*([-+/=@]+|[-+][$€£¥]?[\d.,'\s]+([eE][-+]?\d+)?\s?[%$€£¥]?)\s*$"
# A spreadsheet keeps 15 digits, and would drop the zeros in front of a code.
_SHEET_DIGITS = 15
_LAST_ZERO = re.compile(r"[.,]([0-9]{0,29}0)$")
_SHEET_DATE = r"^(19[1-9]|2\d\d)\d-\d\d-\d\d$"
_SHEET_MOMENT = _SHEET_DATE[:-1] + r" \d\d:\d\d:\d\d$"


def beside(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    """Join two frames side by side. A name on the left that the right needs gets "_given"."""
    taken = {*left.columns, *right.columns}
    for name in right.columns:
        if name in left.columns:
            free = name
            while free in taken:
                free += "_given"
            left = left.rename({name: free})
    return left.hstack(right)


def check_suffix(path: storage.StrPath) -> str:
    """Give the suffix, unless it promises a format that is not written."""
    suffix = Path(path).suffix.lower()
    if suffix in (".xls", ".xlsm", ".xlsb", ".ods", ".gz", ".json", ".npy"):
        raise ValueError(f"cannot write {suffix} files; use .csv, .tsv, .xlsx or .parquet")
    return suffix


def write_table(batches: Iterable[pl.DataFrame], path: storage.StrPath) -> None:
    """Write a file in the format of its suffix. It appears whole or not at all."""
    suffix = check_suffix(path)
    with storage.atomic_write(path) as temporary, temporary.open("wb") as file:
        if suffix == ".xlsx":
            _write_workbook(batches, file)
        elif suffix in (".parquet", ".pq"):
            _write_parquet(batches, file)
        else:
            write_csv(batches, file, "\t" if suffix in (".tsv", ".tab") else ",")


def write_csv(batches: Iterable[pl.DataFrame], file: IO[bytes], separator: str = ",") -> None:
    """Write UTF-8 text, with an apostrophe before any cell that a spreadsheet would run."""
    for number, batch in enumerate(batches):
        if number == 0:
            names = pl.DataFrame([_inert(pl.Series(batch.columns)).to_list()], orient="row")
            file.write(names.write_csv(include_header=False, separator=separator).encode())
        texts = pl.DataFrame([as_text(column) for column in batch if not _is_inert(column.dtype)])
        plain = texts.select(pl.all().str.contains(_PLAIN).all())
        batch = batch.with_columns(texts)
        if odd := [texts[clear.name] for clear in plain if not clear.item()]:
            # All in one series, since a call costs as much as thousands of cells.
            cells, height = _inert(pl.concat(odd)), batch.height
            parts = (cells.slice(at * height, height).alias(t.name) for at, t in enumerate(odd))
            batch = batch.with_columns(parts)
        batch.write_csv(written := io.BytesIO(), include_header=False, separator=separator)
        file.write(written.getbuffer())


def _is_inert(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Date, pl.Datetime)


def _inert(text: pl.Series) -> pl.Series:
    if (text == "").any():
        text = text.replace("", None)
    odd = text.filter(~text.str.contains(_PLAIN))
    risky = odd.filter(odd.str.contains(_FORMULA) & ~odd.str.contains(_HARMLESS)).unique()
    return text.replace(risky, "'" + risky) if len(risky) else text


def _write_parquet(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    # polars cannot append to a file, but it can stream many files into one.
    with tempfile.TemporaryDirectory() as folder:
        parts = []
        for number, batch in enumerate(batches):
            parts.append(Path(folder, f"{number}.parquet"))
            batch.write_parquet(parts[-1])
        pl.scan_parquet(parts, glob=False).sink_parquet(file)


def _write_workbook(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(file, {"constant_memory": True, "remove_timezone": True}) as book:
        sheet, line = book.add_worksheet(), 0
        style = cache(lambda shown: book.add_format({"num_format": shown}))
        sheet.freeze_panes(1, 0)
        for batch in batches:
            if max(line, 1) + batch.height > _SHEET_ROWS or batch.width > _SHEET_COLUMNS:
                raise ValueError("the result is too large for a sheet; write .csv or .parquet")
            if line == 0:
                for place, name in enumerate(batch.columns):
                    sheet.set_column(place, place, min(max(len(name) + 2, 16), 40))
                    sheet.write_string(0, place, name, book.add_format({"bold": True}))
                line = 1
            decimal = decimal_shown(Table(batch, "the result"))
            columns = [_sheet_cells(column, decimal) for column in batch]
            for row in zip(*columns, strict=True):
                for place, (cell, shown) in enumerate(row):
                    # Left to itself, xlsxwriter would make formulas and links of text.
                    write = sheet.write_string if isinstance(cell, str) else sheet.write
                    if cell not in (None, "") and write(line, place, cell, style(shown)):
                        raise ValueError("a cell is too long for a sheet; write .csv or .parquet")
                line += 1


def _sheet_cells(column: pl.Series, decimal: str | None) -> Iterator[tuple[Any, str]]:
    """Give each cell as a sheet should hold it, with the format that shows it as it was."""
    text = as_text(column)
    if column.dtype.is_float():
        values = column.set(~column.is_finite(), None)
    elif column.dtype in (pl.Boolean, pl.Date, pl.Datetime):
        values = column
    else:
        values = _restore(text, decimal)
    padded = values.dtype.is_float() and not column.dtype.is_float()
    for value, cell in zip(values, text, strict=True):
        if isinstance(value, date):
            yield value, "yyyy-mm-dd hh:mm:ss" if isinstance(value, datetime) else "yyyy-mm-dd"
        elif value is not None and padded and (zeros := _LAST_ZERO.search(cell)):
            yield value, "0." + "0" * len(zeros[1])
        else:
            yield cell if value is None else value, "General"


def _restore(text: pl.Series, decimal: str | None) -> pl.Series:
    """Take text for numbers, dates or truths only if all of it is, and nothing is lost by that.

    So 12E3, 007, a version 1.10 beside 1.1, and a 1.234 that may be a thousand all stay text.
    """
    filled = text.filter(~text.str.to_lowercase().is_in(list(PLACEHOLDERS))).unique()
    number = rf"^-?(0|[1-9][0-9]*)([{decimal or '.'}][0-9]+)?(e[-+][0-9]{{2}})?$"
    if filled.str.contains(number).all():
        values = text.str.replace(",", ".").cast(pl.Float64, strict=False)
        values = values.set(~values.is_finite(), None)
        long = filled.str.contains(rf"^-?[0-9]{{{_SHEET_DIGITS + 1}}}").any()
        fractions = filled.filter(filled.str.contains(".", literal=True))
        doubtful = not decimal and len(fractions) and fractions.str.contains(THOUSANDS).all()
        if not long and not doubtful and values.drop_nulls().n_unique() == len(filled):
            return values
    elif filled.str.contains(_SHEET_DATE).all():
        return text.str.to_date("%F", strict=False)
    elif filled.str.contains(_SHEET_MOMENT).all():
        return text.str.to_datetime("%F %T", strict=False)
    elif filled.is_in(["true", "false"]).all():
        return text.replace_strict({"true": True, "false": False}, default=None)
    return text
