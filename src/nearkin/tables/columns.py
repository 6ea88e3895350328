"""The measured columns of a training table, and new rows read in their terms."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nearkin.tables.cells import Floats, distinct, read_dates, read_numbers
from nearkin.tables.messages import counted, listed, quoted, warn
from nearkin.tables.notation import days_of, show_date
from nearkin.tables.reading import Format, Source, Table
from nearkin.tables.text import PLACEHOLDERS, case_matters, fold, key_of, words_of

UNSEEN = -1
"""The code of a category that training did not have."""

_CURRENCIES = frozenset("$€£¥₹₩₽")


@dataclass(frozen=True)
class Column:
    """A measured column. Its values are floats: a number, days since 1970, or a level's place."""

    name: str
    kind: Literal["number", "date", "category"]
    levels: list[str] = field(default_factory=list)
    unit: str = ""
    habit: str | None = None

    @cached_property
    def _cased(self) -> bool:
        return case_matters(self.levels)

    @cached_property
    def codes(self) -> dict[str, int]:
        """The place of each level, by its key."""
        return {key_of(level, cased=self._cased): at for at, level in enumerate(self.levels)}

    def code(self, cell: object) -> float:
        """Find the level of a category."""
        key = key_of(cell, cased=self._cased)
        if key in self.codes:
            return self.codes[key]
        if key.isdecimal():  # Spreadsheets and pandas drop the zeros in front of a code.
            for zeros in range(1, 10):
                if (code := self.codes.get("0" * zeros + key)) is not None:
                    return code
        return math.nan if fold(key) in PLACEHOLDERS else UNSEEN

    def fits(self, unit: str) -> bool:
        """Can a number with this unit beside it be compared with the training values?"""
        if self.unit:
            return unit == self.unit
        words = words_of(self.name)
        percent = "%" in self.name or not {"pct", "percent", "percentage"}.isdisjoint(words)
        return unit in words or unit in _CURRENCIES or (unit == "%" and percent)

    def show(self, value: float) -> str:
        """Write a value as the table had it."""
        if math.isnan(value):
            return ""
        if self.kind == "category":
            return self.levels[int(value)] if value >= 0 else "(new)"
        return show_date(value) if self.kind == "date" else f"{value:.15g}"


def usable_rows(columns: Sequence[Column], values: Floats) -> NDArray[np.bool_]:
    """Tell which rows have at least one value that can be compared."""
    measured = any(column.kind == "number" for column in columns)
    usable = np.zeros(len(values), dtype=bool)
    for column, cells in zip(columns, values.T, strict=True):
        known = ~np.isnan(cells)
        if column.kind == "category":
            # Beside measurements, a category spelt NA is a gap. Without any, it may be Namibia.
            gaps = [column.codes[key] for key in PLACEHOLDERS if measured and key in column.codes]
            known &= ~np.isin(cells, [UNSEEN, *gaps])
        if (usable := usable | known).all():
            break
    return usable


class Concerns:
    """What looked wrong in new rows, gathered over all batches and said once."""

    def __init__(self) -> None:
        self.rows = 0
        self.counts: Counter[tuple[str, str]] = Counter()
        self.examples: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)

    def add(self, kind: str, column: str, count: int, examples: Sequence[str] = ()) -> None:
        self.counts[kind, column] += count
        if examples and len(kept := self.examples[kind, column]) < 3:
            kept.update(dict.fromkeys(examples))

    def such_as(self, kind: str, column: str) -> str:
        return listed(list(self.examples[kind, column])[:3])


class Schema:
    """Reads new rows as the training columns were read, and notices what does not fit them."""

    def __init__(self, columns: Sequence[Column], values: Floats) -> None:
        self.columns = list(columns)
        self.names = [column.name for column in columns]
        self._numbers = np.array([column.kind == "number" for column in columns])
        low, *usual, high = np.array([_spread(column) for column in values.T]).T
        half_span = high / 2 - low / 2
        # Far from the training values is half their span beyond them, or a tenth of the least.
        self._floor = np.fmax(low - half_span, np.where(low > 0, low / 10, np.nan))
        self._ceiling = high + half_span
        self._usual = np.array(usual)

    def read(self, table: Table, form: Format, concerns: Concerns) -> Floats:
        """Match the columns by name, and read them."""
        names = table.names
        found = [names.find(name, self.names) for name in self.names]
        values = np.empty((table.frame.height, len(found)), order="F")
        for at, (column, name) in enumerate(zip(self.columns, found, strict=True)):
            if column.kind == "category":
                texts, places = distinct(table.frame[name])
                codes = np.array([column.code(text) for text in texts], dtype=float)
                values[:, at] = codes[places]
                unseen = [texts[place] for place in np.flatnonzero(codes == UNSEEN)[:3]]
                concerns.add("unseen", column.name, int((values[:, at] == UNSEEN).sum()), unseen)
                continue
            reading = (
                read_dates(table, name, form.dates, column.habit)
                if column.kind == "date"
                else read_numbers(table, name, form.decimal, column.habit, column.fits)
            )
            values[:, at] = reading.values
            concerns.add("stray", column.name, len(reading.strays), reading.strays[:3])
        self._tally(values, concerns)
        for column in self.columns:
            if concerns.counts["stray", column.name] > concerns.counts["known", column.name]:
                unit = f" in {column.unit}" if column.unit else ""
                raise ValueError(
                    f"{table.name}, column {quoted(column.name)}: expected {column.kind}s{unit} "
                    f"as in training, but found {concerns.such_as('stray', column.name)}"
                )
        return values

    def read_plain_row(self, source: Source) -> Floats | None:
        """Read one row that raises no concern, without the cost of a frame. None for any other."""
        if (row := _one_row(source)) is None:
            return None
        values = np.empty((1, len(self.columns)))
        for at, column in enumerate(self.columns):
            if (cell := row.get(column.name)) is None or np.ndim(cell):
                return None
            if column.kind == "category" and isinstance(cell, str | int | float):
                value = column.code(cell)
                plain = value >= 0
            elif column.kind == "number" and isinstance(cell, int | float | np.number):
                value = float(cell)
                plain = self._floor[at] <= value <= self._ceiling[at]
            elif column.kind == "date" and isinstance(cell, date) and cell == cell:
                value, plain = days_of(cell), True
            else:
                return None
            if not plain:
                return None
            values[0, at] = value
        return values

    def _tally(self, values: Floats, concerns: Concerns) -> None:
        low, high = self._usual
        concerns.rows += len(values)
        for kind, cells in [
            ("known", ~np.isnan(values)),
            ("far", self._numbers & ((values < self._floor) | (values > self._ceiling))),
            ("unusual", self._numbers & ((values < low) | (values > high))),
        ]:
            for name, count in zip(self.names, cells.sum(axis=0).tolist(), strict=True):
                concerns.add(kind, name, count)

    def report(self, concerns: Concerns, *, ranges: bool = True) -> None:
        """Warn of unreadable cells, new categories, empty columns and changed units."""
        for at, column in enumerate(self.columns):
            name, title = column.name, f"column {quoted(column.name)}"
            known, far, unusual, stray, unseen = (
                concerns.counts[kind, name]
                for kind in ("known", "far", "unusual", "stray", "unseen")
            )
            if stray:
                warn(
                    f"{title}: {counted(stray, 'cell')} could not be read as a {column.kind} "
                    f"({concerns.such_as('stray', name)}), so taken as missing"
                )
            if unseen:
                warn(
                    f"{title}: {counted(unseen, 'cell')} with a category that training did not "
                    f"have ({concerns.such_as('unseen', name)}), so equally far from all"
                )
            if concerns.rows and not known and column.kind != "category":
                warn(f"{title} has no value in the new rows")
            # A long tail puts a few values far out; another unit moves most of them.
            if ranges and (far > known / 10 or (known >= 10 and unusual > 0.8 * known)):
                warn(
                    f"{title}: {max(far, unusual):,} of {counted(known, 'new value')} outside the "
                    f"usual range of training, {column.show(self._usual[0, at])} to "
                    f"{column.show(self._usual[1, at])}; is the unit the same?"
                )


def _spread(values: Floats) -> Floats:
    """Give the least value, the ends of all but the outer twentieths, and the greatest."""
    ordered = np.sort(values)
    known = int(ordered.searchsorted(np.nan))
    tail = known // 20
    return ordered[[0, tail, known - 1 - tail, known - 1]] if known else np.full(4, np.nan)


def _one_row(source: Source) -> Mapping[str, Any] | None:
    if isinstance(source, list) and len(source) == 1:
        source = source[0]
    if isinstance(source, Mapping):
        return source
    if hasattr(source, "iloc"):
        if source.ndim == 1:
            return dict(zip(source.index.tolist(), source.tolist(), strict=True))
        if len(source) == 1 and source.columns.is_unique:
            return dict(zip(source.columns.tolist(), source.iloc[0].tolist(), strict=True))
    elif getattr(source, "height", None) == 1:
        return source.row(0, named=True)  # type: ignore[no-any-return]
    return None
