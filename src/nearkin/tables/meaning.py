"""What each column of a training table means: number, category, date, or name."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.tables.cells import (
    Floats,
    Integers,
    Reading,
    as_text,
    matching,
    plain_numbers,
    read_categories,
    read_dates,
    read_numbers,
)
from nearkin.tables.columns import Column
from nearkin.tables.messages import counted, listed, quoted
from nearkin.tables.notation import parse_date, split_number
from nearkin.tables.reading import Format, Table, remembered
from nearkin.tables.text import PLACEHOLDERS, fold, loosely, words_of

# A column is of numbers or dates if this share of its filled cells are.
_MOSTLY = 0.8
# Whole numbers with up to this many values are taken for classes or codes, not amounts.
FEW = 12
_SAMPLE = 500
_LINES = 30

_ID_WORDS = frozenset({"id", "uuid", "guid", "key", "idx", "rowid", "rownames", "rownum"})
# Numbers that differ in every row are ids under a name like "invoice no", or just "customer".
_NUMBERED = frozenset({"no", "nr", "num", "number"})
_COUNTED_WORDS = frozenset(
    {"row", "index", "obs", "case", "record", "ref", "serial", "sample", "subject", "participant"}
    | {"respondent", "patient", "customer", "account", "invoice"}
)
_CODE_WORDS = frozenset({"code", "zip", "zipcode", "postcode", "phone"})
_NAME_WORDS = frozenset({"name", "title", "surname", "email"})
_TIME_WORDS = frozenset(
    {"year", "month", "week", "day", "hour", "time", "timestamp", "date", "age"}
)


class Decision(NamedTuple):
    """What one column was taken for, and why."""

    column: str
    role: str
    detail: str

    def __str__(self) -> str:
        return f"{self.column}: {self.role}" + (f" ({self.detail})" if self.detail else "")


def summarise(decisions: Sequence[Decision]) -> list[str]:
    """Give a line for each column. In a wide table, columns with the same decision share one."""
    if len(decisions) <= _LINES:
        return list(map(str, decisions))
    alike: dict[tuple[str, str], list[str]] = {}
    for name, role, detail in decisions:
        alike.setdefault((role, detail), []).append(name)
    return [str(Decision(listed(names, 12), *how)) for how, names in alike.items()]


@dataclass(frozen=True)
class Roles:
    """What the user says of the columns. It overrides every guess."""

    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    id: Sequence[str] = ()
    categorical: Sequence[str] = ()


@dataclass(frozen=True)
class Rows:
    """A table as it is measured. Columns are in order of name, so their order in a file is lost."""

    columns: list[Column]
    values: Floats
    """Stored by column, which is how they are read and summed up."""
    decisions: list[Decision]
    titles: pl.Series
    """The table's column that names its rows, or else an empty one with no name."""
    places: Integers
    """Where each row stood in the table."""

    def take(self, rows: Integers | slice) -> "Rows":
        values = self.values[rows] if isinstance(rows, slice) else self.values.T.take(rows, 1).T
        return replace(self, values=values, places=self.places[rows])

    @cached_property
    def names(self) -> pl.Series:
        """What each row is called: its title, or else "row 1" and so on."""
        numbers = ("row " + pl.Series(self.places + 1).cast(pl.String)).alias("")
        if not len(self.titles):
            return numbers
        titles = self.titles[self.places].str.strip_chars().fill_null("")
        return titles.zip_with(titles != "", numbers)


class _Guess(NamedTuple):
    role: str
    detail: str
    column: Column | None = None
    values: Floats | None = None


def read_rows(table: Table, roles: Roles, form: Format, target: str | None = None) -> Rows:
    """Decide what each column but the target means, and read those that are measured."""
    said = _stated_roles(table, roles, target)
    guesses = {}
    for name in table.frame.columns:
        if name == target:
            continue
        role = said.get(name)
        if role in ("ignore", "id"):
            guesses[name] = _Guess("ignored" if role == "ignore" else "id", "as asked")
        elif role == "categorical":
            guesses[name] = _category(table.frame[name])
        elif role is None and name == table.index:
            guesses[name] = _Guess("name", "the index; shown, not measured")
        elif roles.features and role is None:
            named = _filled(table, name).share(split_number) < _MOSTLY and _is_name(table, name)
            guesses[name] = _Guess("name" if named else "ignored", "not among the features")
        else:
            guesses[name] = _guess(table, name, form, measured=role == "features", target=target)
    if not any(guess.column for guess in guesses.values()):
        # A lone column that counts 1, 2, 3 is what there is to measure.
        for name, guess in guesses.items():
            if guess.detail.startswith("counts"):
                guesses[name] = _guess(table, name, form, measured=True, target=target)

    decisions = [Decision(name, guess.role, guess.detail) for name, guess in guesses.items()]
    ordered = sorted(guesses.items(), key=lambda item: (loosely(item[0]), item[0]))
    measured = [(g.column, g.values) for _, g in ordered if g.column and g.values is not None]
    if not measured:
        raise ValueError(
            f"{table.name} has no column to measure ({'; '.join(map(str, decisions[:6]))}); "
            "name some with --features"
        )
    naming = [name for name, guess in ordered if guess.role in ("name", "id")]
    naming.sort(
        key=lambda name: (
            said.get(name) != "id",
            _NAME_WORDS.isdisjoint(words_of(name)),
            guesses[name].role != "name",
        )
    )
    titles = as_text(table.frame[naming[0]]) if naming else pl.Series()
    values = np.array([cells for _, cells in measured]).T
    values += 0.0  # This turns -0.0 into 0.0, so that equal rows have equal bits.
    columns = [column for column, _ in measured]
    return Rows(columns, values, decisions, titles, np.arange(len(values)))


def _stated_roles(table: Table, roles: Roles, target: str | None) -> dict[str, str]:
    said: dict[str, str] = {}
    names = table.names
    for role, wanted in vars(roles).items():
        for name in map(names.find, wanted):
            if name == target and role != "categorical":
                raise ValueError(f"{quoted(name)} is the target, so it cannot be in --{role}")
            if said.get(name, role) != role and (said[name], role) != ("features", "categorical"):
                raise ValueError(f"{quoted(name)} is in both --{said[name]} and --{role}")
            said[name] = role
    return said


def _guess(table: Table, name: str, form: Format, *, measured: bool, target: str | None) -> _Guess:
    cells = table.frame[name]
    if holds_dates(table, name):
        reading = read_dates(table, name, form.dates)
        guess = _amount(Column(name, "date", habit=reading.habit), reading)
    elif (numbers := as_numbers(table, name, form)) is not None:
        guess = _amount(Column(name, "number", unit=numbers.unit, habit=numbers.habit), numbers)
        if not measured:
            guess = _numbers_that_name(table, name, numbers.values) or guess
    elif not measured and _is_name(table, name):
        if _filled(table, name).share(_has_spaced_unit) >= _MOSTLY:
            return _Guess("ignored", "its numbers are in different units; convert them to one")
        return _Guess("name", "nearly every row has its own; shown, not measured")
    else:
        guess = _category(cells)
    if guess.values is None:
        return guess
    low, high = np.fmin.reduce(guess.values), np.fmax.reduce(guess.values)
    if np.isnan(low):
        return _Guess("ignored", "no values")
    # With no target, the distance itself is the answer, and a constant column is part of it.
    if target and not measured and low == high and not np.isnan(guess.values).any():
        return _Guess("ignored", "the same in every row")
    return guess


def holds_dates(table: Table, name: str) -> bool:
    cells = table.frame[name]
    if cells.dtype in (pl.Date, pl.Datetime):
        return True
    return plain_numbers(table, name) is None and _filled(table, name).share(parse_date) >= _MOSTLY


def as_numbers(table: Table, name: str, form: Format, *, forced: bool = False) -> Reading | None:
    """Read a column as numbers, unless it is better taken as text."""
    cells = table.frame[name]
    if not forced and (name in table.coded or cells.dtype in (pl.Boolean, pl.Categorical, pl.Enum)):
        return None
    if (
        plain_numbers(table, name) is None
        and _filled(table, name).share(split_number) < _MOSTLY / 2
    ):
        return None
    reading = read_numbers(table, name, form.decimal)
    if reading.strays and not forced:
        # In 1, 2, 3, 4, "5 or more", the words are a value like the others.
        graded = len(reading.strays) > 1 and len(np.unique(reading.values)) <= FEW
        if graded or mostly_strays(reading):
            return None
    return reading


def mostly_strays(reading: Reading) -> bool:
    known, strays = np.count_nonzero(~np.isnan(reading.values)), len(reading.strays)
    return bool(known < _MOSTLY * (known + strays) and not strays == 1 < known)


class _Filled(NamedTuple):
    """The cells of a column that are not placeholders, seen in a way that ignores their order."""

    size: int
    kinds: int
    sample: Counter[str]

    def share(self, parse: Callable[[str], object]) -> float:
        """Estimate the share that parse."""
        parsed = (count for text, count in self.sample.items() if parse(fold(text)) is not None)
        return sum(parsed) / max(self.sample.total(), 1)


@remembered
def _filled(table: Table, name: str) -> _Filled:
    text = pl.col("text").str.strip_chars()
    tally = as_text(table.frame[name]).alias("text").value_counts().lazy()
    tally = tally.with_columns(text, lower=text.str.to_lowercase())
    texts, counts, lower = tally.filter(~pl.col("lower").is_in(PLACEHOLDERS)).sort("text").collect()
    size = int(counts.sum())
    picks = counts.to_numpy().cumsum().searchsorted(range(0, size, size // _SAMPLE + 1), "right")
    return _Filled(size, lower.n_unique(), Counter(texts[picks].to_list()))


def _has_spaced_unit(text: str) -> tuple[str, str] | None:
    return split_number(text) if " " in text else None


def _numbers_that_name(table: Table, name: str, values: Floats) -> _Guess | None:
    """Recognise row numbers, ids and codes among columns of whole numbers."""
    if (np.floor(values) < values).any() or len(known := values[~np.isnan(values)]) < 2:
        return None
    cells, words, kinds = table.frame[name], words_of(name), np.unique(known)
    unique = len(kinds) >= 0.95 * len(known)
    says_id = not _ID_WORDS.isdisjoint(words[-1:]) or words[:1] == ["id"]
    padded = name in matching(table, r"^0[0-9]{3,}$")
    if says_id or not _CODE_WORDS.isdisjoint(words[-1:]):
        return (
            _Guess("id", "named like one; shown, not measured")
            if _is_name(table, name)
            else _category(cells)
        )
    if not _TIME_WORDS.isdisjoint(words):
        return None
    if not unique:  # Only a code keeps its zeros in front.
        return _category(cells) if padded else None
    span = kinds[-1] - kinds[0]
    counter = words[:1] == ["unnamed"] or _COUNTED_WORDS.issuperset(words) or words[-1] in _NUMBERED
    if counter or (padded and len(known) > FEW):
        return _Guess("id", "a different number in every row; shown, not measured")
    if span >= 2**53:
        return None
    places = span / np.gcd.reduce(np.diff(kinds).astype(np.int64)) + 1
    # Measurements this dense would repeat a value about n² / 2 places times.
    repeats = len(known) ** 2 / (2 * places)
    from_one = kinds[0] in (0, 1) and span + 1 == len(known) > FEW
    if from_one or repeats > 10 * (1 + len(known) - len(kinds)):
        return _Guess("id", "counts the rows; shown, not measured")
    return None


def _is_name(table: Table, name: str) -> bool:
    size, kinds, _ = _filled(table, name)
    named = not (_NAME_WORDS | _ID_WORDS).isdisjoint(words_of(name)[-1:])
    return kinds > (0.5 if named else 0.8) * size and 2 * size > min(table.frame.height, 20)


def _amount(column: Column, reading: Reading) -> _Guess:
    detail = (f", in {column.unit}" if column.unit else "") + say_gaps(reading, "missing cell")
    return _Guess(column.kind, detail.removeprefix(", "), column, reading.values)


def _category(cells: pl.Series) -> _Guess:
    levels, values, merged = read_categories(cells)
    detail = (
        f"{counted(len(levels), 'value')}{say_merged(merged)}{say_gaps(Reading(values), 'blank')}"
    )
    return _Guess("category", detail, Column(cells.name, "category", levels), values)


def is_whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())


def say_merged(spellings: list[str]) -> str:
    return f", counting {listed(spellings, 3)} as other spellings" if spellings else ""


def say_gaps(reading: Reading, noun: str) -> str:
    missing = int(np.count_nonzero(np.isnan(reading.values)))
    strays = f" including {listed(sorted(set(reading.strays)), 3)}" if reading.strays else ""
    return f", {counted(missing, noun)}{strays}" if missing else ""
