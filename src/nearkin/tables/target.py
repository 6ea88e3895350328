"""The column to predict: classes or amounts, and which rows have no answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.learn import Labels, Values
from nearkin.tables import meaning
from nearkin.tables.cells import Floats, Reading, as_text, plain_numbers, read_categories
from nearkin.tables.encoding import spread_out
from nearkin.tables.meaning import Decision
from nearkin.tables.messages import choose, counted, listed, quoted
from nearkin.tables.reading import Format, Table
from nearkin.tables.text import words_of

_LARGEST = 1e150
_CLASS_WORDS = frozenset({"class", "label", "category", "type", "group", "cluster", "id", "code"})


@dataclass(frozen=True)
class Target:
    """Amounts, or the places of labels among `classes`. NaN marks an unlabelled row."""

    name: str
    values: Floats
    classes: NDArray[Any] | None

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    def for_voting(self) -> Labels | Values:
        return Values(self.values) if self.classes is None else Labels(self.values.astype(np.int64))

    def coordinates(self) -> Floats:
        """A point for each row's answer, such that squared distance measures disagreement."""
        if self.classes is None:
            return (self.values / (np.abs(self.values).max() or 1.0))[:, None]
        return spread_out(list(map(str, range(len(self.classes)))))[self.values.astype(np.int64)]


def read_target(table: Table, name: str, task: str | None, form: Format) -> tuple[Target, Decision]:
    """Decide between classification and regression, and read the labels or amounts."""
    choose("task", task, ["classification", "regression"])
    cells = table.frame[name]
    if task is None and meaning.holds_dates(table, name):
        raise ValueError(
            f"the target {quoted(name)} holds dates; predict a number of days instead, or pass "
            "--task classification to take each date as a label"
        )
    reading = meaning.as_numbers(table, name, form, forced=task == "regression")
    if task == "regression" and (reading is None or meaning.mostly_strays(reading)):
        found = as_text(cells).drop_nulls().unique().sort() if reading is None else reading.strays
        raise ValueError(
            f"regression needs numbers, but the target {quoted(name)} holds {listed(found, 3)}"
        )
    if reading is not None and (task == "regression" or not (task or _are_classes(name, reading))):
        if (np.abs(reading.values) > _LARGEST).any():
            raise ValueError(f"the target {quoted(name)} is too large to square; use a larger unit")
        detail = f"regression{meaning.say_gaps(reading, 'unlabelled row')}"
        return Target(name, reading.values, None), Decision(name, "target", detail)

    if reading is not None and not reading.strays:  # Among numbers, NA is no class.
        cells = cells.clone().scatter(np.flatnonzero(np.isnan(reading.values)), None)
    elif _na_is_a_gap(table, cells):
        cells = cells.replace("NA", None)
    levels, codes, merged = read_categories(cells)
    classes = _as_given(levels, cells.dtype, table.typed)
    order = np.argsort(classes, kind="stable")
    codes = np.append(np.argsort(order), np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]
    detail = (
        f"classification, {counted(len(levels), 'class', 'classes')}: "
        f"{listed(classes[order].tolist(), 5)}{meaning.say_merged(merged)}"
        f"{meaning.say_gaps(Reading(codes), 'unlabelled row')}"
    )
    return Target(name, codes, classes[order]), Decision(name, "target", detail)


def _na_is_a_gap(table: Table, labels: pl.Series) -> bool:
    """A file that writes NA among its numbers means a gap by it, unless labels are such codes."""
    if labels.dtype != pl.String or not (labels == "NA").any():
        return False
    if labels.str.contains("^([A-Z]{2})?$").all():
        return False
    texts = (cells for cells in table.frame if cells.dtype == pl.String)
    return any(
        (cells == "NA").any() and plain_numbers(table, cells.name) is not None for cells in texts
    )


def _are_classes(name: str, reading: Reading) -> bool:
    known = reading.values[~np.isnan(reading.values)]
    kinds = len(np.unique(known))
    if kinds <= 2 < len(known):
        return True
    named = not _CLASS_WORDS.isdisjoint(words_of(name)[-1:])
    return meaning.is_whole(known) and 2 * kinds <= len(known) and (kinds <= meaning.FEW or named)


def _as_given(levels: list[str], dtype: pl.DataType, typed: bool) -> NDArray[Any]:
    """Give labels their own type back. From a file, 1 is a number, but 01 and 1.50 are text."""
    if dtype == pl.Boolean:
        return np.array([level == "true" for level in levels])
    for kind in (int, float):
        try:
            numbers = [kind(level) for level in levels]
        except ValueError:
            continue
        if dtype.is_numeric() or (not typed and list(map(str, numbers)) == levels):
            fits = kind is float or all(abs(number) < 2**63 for number in numbers)
            return np.array(numbers, dtype=kind if fits else object)
    return np.array(levels, dtype=object)
