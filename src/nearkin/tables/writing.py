"""Batches of rows as CSV, xlsx or Parquet, with users' text kept as text."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import polars as pl

from nearkin import storage
from nearkin.tables.cells import as_text

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767

_FORMULA = r"^[\s\x00-\x1f]*[-+=@\x{ff0d}\x{ff0b}\x{ff1d}\x{ff20}]"
_HARMLESS = r"^\s*([-+/=@]+|[-+][$€£¥]?[\d.,'\s]+([eE][-+]?\d+)?\s?[%$€£¥]?)\s*$"
# A spreadsheet keeps 15 digits, and would drop the zeros in front of a code.
_SHEET_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d\d?)?", re.ASCII)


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
        cells = pl.DataFrame([_inert(column) for column in batch])
        if number == 0:
            names = pl.DataFrame([_inert(pl.Series(batch.columns)).to_list()], orient="row")
            file.write(names.write_csv(include_header=False, separator=separator).encode())
        file.write(cells.write_csv(include_header=False, separator=separator).encode())


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime):
        return column
    text = as_text(column).replace("", None)
    if not (suspect := text.str.contains(_FORMULA)).any():
        return text
    return text.zip_with((~suspect | text.str.contains(_HARMLESS)).fill_null(True), "'" + text)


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

    options = {"constant_memory": True, "remove_timezone": True, "nan_inf_to_errors": True}
    with xlsxwriter.Workbook(file, options | {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet, line = book.add_worksheet(), 0
        sheet.freeze_panes(1, 0)
        for batch in batches:
            if max(line, 1) + batch.height > _SHEET_ROWS or batch.width > _SHEET_COLUMNS:
                raise ValueError("the result is too large for a sheet; write .csv or .parquet")
            if line == 0:
                for place, name in enumerate(batch.columns):
                    sheet.set_column(place, place, min(max(len(name) + 2, 16), 40))
                    sheet.write_string(0, place, name, book.add_format({"bold": True}))
                line = 1
            for row in batch.iter_rows():
                for place, cell in enumerate(row):
                    _write_cell(sheet, line, place, cell)
                line += 1


def _write_cell(sheet: Any, line: int, place: int, cell: Any) -> None:
    """Pick each cell's type here: left to itself, xlsxwriter makes formulas and links of text."""
    if cell is None or cell == "":
        return
    if isinstance(cell, bool | float) or hasattr(cell, "year"):
        sheet.write(line, place, cell)
    elif _SHEET_NUMBER.fullmatch(text := str(cell)):
        sheet.write_number(line, place, float(text))
    elif len(text) > _CELL_CHARACTERS:
        raise ValueError("a cell is too long for a sheet; write .csv or .parquet")
    else:
        sheet.write_string(line, place, text)
