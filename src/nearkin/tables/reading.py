"""Files, standard input and data frames as batches of rows."""

import csv
import gzip
import io
import os
import re
import sys
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import wraps
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import polars as pl

from nearkin.tables import layout
from nearkin.tables.messages import choose, listed, quoted
from nearkin.tables.text import Names, loosely

type Source = Any
"""A path ("-" is standard input), a pandas or polars frame, or rows or columns in dicts."""

# A batch is large enough to hide the fixed cost of each column, and small beside the libraries.
_BATCH_CHARACTERS = 2**21
_BATCH_CELLS = 2**19
_LONGEST_CELL = 2**24
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", *_WORKBOOKS)


@dataclass(frozen=True)
class Format:
    """What a file cannot always tell by itself."""

    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        choose("decimal", self.decimal, ".,")
        choose("dates", self.dates, ["dmy", "mdy"])


@dataclass
class Table:
    """Rows of a table. Cells from a text file or a workbook are still text."""

    frame: pl.DataFrame
    name: str
    separator: str | None = None
    habits: dict[str, str] = field(default_factory=dict)
    """The notation that each column, and under "" the table, has shown in the batches so far."""

    typed: bool = False
    """Whether the source had types of its own, so that its text was meant as text."""
    coded: frozenset[str] = frozenset()
    """The columns that pandas held as categories."""
    index: str | None = None
    """The column that was a pandas index of names."""
    found: dict[Hashable, Any] = field(default_factory=dict, init=False)
    """The results of the functions that are `remembered`."""

    @property
    def names(self) -> Names:
        return Names(self.frame.columns, self.name)


def remembered[Look: Callable[..., Any]](look: Look) -> Look:
    """Make a function of a table, and of any hashable arguments, do its work once."""

    @wraps(look)
    def once(table: Table, *args: Hashable) -> Any:
        if (look, args) not in table.found:
            table.found[look, args] = look(table, *args)
        return table.found[look, args]

    return cast(Look, once)


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def read_table(source: Source, form: Format, expected: Collection[str] = ()) -> Table:
    """Read all rows. Names that are `expected` help to find the header and the sheet."""
    first, *rest = read_batches(source, form, expected, whole=True)
    frame = pl.concat([first.frame, *(batch.frame for batch in rest)])
    if not frame.height:
        raise ValueError(f"{first.name} has no rows")
    return replace(first, frame=frame, habits={})


def read_batches(
    source: Source, form: Format, expected: Collection[str] = (), *, whole: bool = False
) -> Iterator[Table]:
    """Read rows a batch at a time. There is always a first batch, though it may be empty."""
    if not is_path(source):
        if hasattr(source, "iloc") and source.ndim == 2:
            table = _read_pandas(source)
        else:
            table = Table(_from_memory(source), "the table", typed=True)
        yield from _slices(table.frame, table, whole)
        return
    path = Path(source)
    name = "standard input" if source == "-" else str(source)
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            with path.open("rb") as file:  # An open file, so that the name is never a URL or glob.
                scan = pl.scan_parquet(file)
                yield from _slices(scan, Table(scan.head(0).collect(), name, typed=True), whole)
        elif path.suffix.lower() in _WORKBOOKS:
            frame = _read_workbook(path, form.sheet, expected)
            yield from _slices(frame, Table(frame, name), whole)
        else:
            with _open_text(source, form.encoding or "utf-8") as text:
                yield from _read_text(text, name, expected)
    except UnicodeError:
        raise _undecodable(name) from None
    except (pl.exceptions.PolarsError, csv.Error, EOFError, gzip.BadGzipFile) as error:
        raise ValueError(f"cannot read {name}: {str(error).splitlines()[0]}") from error


def _slices(rows: pl.DataFrame | pl.LazyFrame, like: Table, whole: bool) -> Iterator[Table]:
    height = rows.lazy().select(pl.len()).collect().item()
    step = max(height if whole else _BATCH_CELLS // max(like.frame.width, 1), 1)
    for start in range(0, max(height, 1), step):
        yield replace(like, frame=rows.lazy().slice(start, step).collect())


def _read_pandas(source: Source) -> Table:
    index, title = source.index, str(source.index.name or "index")
    named = index.inferred_type == "string" and title not in source.columns
    columns = [(title, index.to_series())] * named + [(str(n), c) for n, c in source.items()]
    names = layout.name_columns([name for name, _ in columns], "the table")
    frame = pl.DataFrame([_from_pandas(cells) for _, cells in columns], names, orient="col")
    coded = frozenset(name for name, cells in columns if cells.dtype == "category")
    return Table(frame, "the table", typed=True, coded=coded, index=names[0] if named else None)


def _from_memory(source: Source) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().collect()
    if hasattr(source, "iloc"):
        source = source.astype(object).where(source.notna(), None).to_dict()
    if isinstance(source, Mapping):
        given = {
            str(name): _from_cells(cells if np.ndim(cells) else [cells])
            for name, cells in source.items()
        }
        if len(lengths := set(map(len, given.values()))) > 1:
            raise ValueError(f"the columns must be of one length, but have {sorted(lengths)} cells")
        return pl.DataFrame(given)
    if isinstance(source, Sequence) and all(isinstance(row, Mapping) for row in source):
        keys = dict.fromkeys(chain.from_iterable(source))
        return _from_memory({key: [row.get(key) for row in source] for key in keys})
    raise TypeError(
        f"got {type(source).__name__} for a table; expected a path, a pandas or polars frame, "
        "a dict of columns, or rows as dicts"
    )


def _from_pandas(column: Any) -> pl.Series:
    """Convert a column without pyarrow, which pandas does not require."""
    if getattr(column.dtype, "tz", None):
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "mM":
        return pl.Series(column.dt.as_unit("us").to_numpy())
    return _from_cells(column.astype(object).to_numpy(na_value=None))


def _from_cells(cells: Any) -> pl.Series:
    """Keep the type that all cells share, or else make them text, as a file would."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        return pl.Series(cells)
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        return pl.Series(cells.astype("datetime64[us]"))
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    # pandas' NA is known by its name, since it refuses to be compared.
    cells = [None if type(cell).__name__ == "NAType" else cell for cell in cells]
    kinds = {type(cell) for cell in cells} - {type(None)}
    if kinds == {int, float}:
        return pl.Series(cells, dtype=pl.Float64)
    if kinds in ({bool}, {int}, {float}, {str}):
        return pl.Series(cells)
    texts = [None if cell is None or cell != cell else str(cell) for cell in cells]
    return pl.Series(texts, dtype=pl.String)


def _open_text(source: Source, encoding: str) -> IO[str]:
    try:
        if source == "-":
            return open(sys.stdin.fileno(), encoding=encoding, closefd=False)
        if Path(source).suffix.lower() == ".gz":
            return gzip.open(source, "rt", encoding=encoding)
        return open(source, encoding=encoding)
    except LookupError:
        raise ValueError(f"there is no encoding {quoted(encoding)}; try cp1252 or utf-16") from None


def _undecodable(name: str) -> ValueError:
    return ValueError(
        f"{name} is not text in the expected encoding; name its encoding with --encoding "
        "(Excel often saves cp1252 or utf-16), or save it as UTF-8"
    )


def _read_text(text: IO[str], name: str, expected: Collection[str]) -> Iterator[Table]:
    head = [text.readline().removeprefix("\ufeff"), *islice(text, layout.HEAD_ROWS)]
    if "\0" in head[0]:
        raise _undecodable(name)
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    separator = layout.find_separator(head)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    at = layout.find_header(rows, expected, name)
    header = list(rows[at])
    # R writes no name above the row names.
    if (below := [row for row in rows[at + 1 :] if row]) and all(
        len(row) == len(header) + 1 and row[-1].strip() and row[0].isdecimal() and row[0] == str(n)
        for n, row in enumerate(below, 1)
    ):
        header.insert(0, "")
    cells = _Cells(text, name, separator, layout.name_columns(header, name), ends[at])
    while header and not header[-1].strip() and not any(any(r[len(header) - 1 :]) for r in below):
        header.pop()
        cells.names.pop()

    habits: dict[str, str] = {}
    lines, first = "".join(head[ends[at] :]) + _next_lines(text), True
    while first or lines:
        frame = cells.split(lines)
        lines = _next_lines(text)
        frame = layout.drop_filler(frame, name, first=first, last=not lines)
        yield Table(frame, name, separator, habits)
        first = False


def _next_lines(text: IO[str]) -> str:
    return text.read(_BATCH_CHARACTERS) + text.readline()


@dataclass
class _Cells:
    """Splits the lines of a text file into cells, and counts them for messages."""

    text: IO[str]
    table: str
    separator: str
    names: list[str]
    line: int

    def split(self, joined: str) -> pl.DataFrame:
        schema = dict.fromkeys(self.names, pl.String)
        gap = self.separator
        # polars is ten times as fast as csv, but misreads 5" pipe and splits a padded "a, b".
        cell = rf'("([^"]|"")*"|[^"{gap}\n]*)'
        if '"' not in joined or pl.Series([joined]).str.contains(rf"^({cell}[{gap}\n])*{cell}$")[0]:
            with suppress(pl.exceptions.PolarsError):  # Rows of the wrong length are for csv.
                frame = pl.read_csv(joined.encode(), has_header=False, separator=gap, schema=schema)
                self.line += joined.count("\n")
                return frame
        columns = list(zip(*self._rows(io.StringIO(joined).readlines()), strict=True)) or None
        return pl.DataFrame(columns, schema=schema, orient="col")

    def _rows(self, lines: list[str]) -> Iterator[list[str]]:
        padded = re.compile(rf'("(?:[^"]|"")*+"?)(?: +(?=[{re.escape(self.separator)}]|$))?')
        done = 0
        # A quoted cell may run on past the batch's last line. csv refuses spaces after one.
        source = (
            padded.sub(r"\1", line) if at == done and '" ' in line else line
            for at, line in enumerate(chain(lines, self.text))
        )
        # Spaces in front of a cell are kept, unless they would hide its opening quote.
        hidden = re.search(rf'[\n{re.escape(self.separator)}] +"', "".join(["\n", *lines]))
        reader = csv.reader(
            source, delimiter=self.separator, skipinitialspace=bool(hidden), strict=True
        )
        width = len(self.names)
        while (done := reader.line_num) < len(lines):
            try:
                row = next(reader)
            except csv.Error:
                raise ValueError(
                    f"{self.table}, line {self.line + done + 1}: a quoted cell does not end at its "
                    'closing quote; close it, and double any quote inside it ("")'
                ) from None
            if len(row) != width:
                if any(cell.strip() for cell in row[width:]):
                    raise ValueError(
                        f"{self.table}, line {self.line + done + 1} has {len(row)} cells, but the "
                        f"header has {width}; quote any cell that holds {self.separator!r}"
                    )
                row = (row + [""] * width)[:width]
            yield row
        self.line += reader.line_num


def _read_workbook(path: Path, sheet: str | None, expected: Collection[str]) -> pl.DataFrame:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        if len(book.sheet_names) == 1:  # One --sheet serves both of a command's files.
            sheet = book.sheet_names[0]
        elif sheet is not None and sheet not in book.sheet_names:
            raise ValueError(
                f"{path} has no sheet {quoted(sheet)}; its sheets are {listed(book.sheet_names)}"
            )
        sheet = sheet or _find_sheet(book, expected, str(path))
        texts = book.load_sheet(sheet, header_row=None, dtypes="string").to_polars()
        floats = book.load_sheet(sheet, header_row=None, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise ValueError(
            f"cannot read {path} as a workbook: {str(error).splitlines()[0]}"
        ) from None
    # As text, a number is cut to nine decimals.
    cells = pl.DataFrame(
        text.zip_with(
            ~text.str.contains(r"^-?(0|\d+\.\d+)$") | (text.cast(float, strict=False) == number),
            number.cast(str),
        )
        for text, number in zip(texts, floats, strict=True)
    )
    at = layout.find_header(cells.head(layout.HEAD_ROWS).rows(), expected, str(path))
    cells.columns = layout.name_columns(cells.row(at), str(path))
    cells = pl.DataFrame([_days_or_times(column) for column in cells.slice(at + 1)])
    return layout.drop_filler(cells, str(path), first=True, last=True)


def _days_or_times(cells: pl.Series) -> pl.Series:
    """Drop the midnight that fastexcel adds to a day, and the day that it adds to a time."""
    if not cells.str.contains(r"^\d{4}-\d\d-\d\d .*[1-9]").any():
        cells = cells.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    return cells.str.strip_prefix("1899-12-31 ")


def _find_sheet(book: Any, expected: Collection[str], name: str) -> str:
    """Choose the one visible sheet that holds a table with the expected columns."""
    wanted = set(map(loosely, expected))
    ranks = {}
    for title in book.sheet_names:
        sheet = book.load_sheet(title, header_row=None, n_rows=20, dtypes="string")
        cells = {loosely(cell) for row in sheet.to_polars().rows() for cell in row if cell}
        table = sheet.visible == "visible" and sheet.height > 1
        ranks[title] = (table, len(wanted & cells), sheet.width > 1)
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise ValueError(f"{name} has tables on the sheets {listed(best)}; choose with --sheet")
    return str(best[0])
