"""A training table, read and put in an order that depends only on what its rows hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from nearkin.learn.distinct import encode, fingerprints
from nearkin.tables.cells import Integers
from nearkin.tables.columns import usable_rows
from nearkin.tables.meaning import Roles, Rows, is_whole, read_rows
from nearkin.tables.messages import counted, quoted, warn
from nearkin.tables.reading import Format, Source, read_table
from nearkin.tables.target import Target, read_target

# With more repeats or fewer distinct rows than this, new rows will repeat the old ones too.
_MOST_COPIES, _FEWEST_ORIGINALS = 4, 20
_SAMPLE = 5000


class FormatOptions(TypedDict, total=False):
    """The keywords that say how to read a file."""

    encoding: str | None
    decimal: str | None
    dates: str | None
    sheet: str | None


class TableOptions(FormatOptions, total=False):
    """The keywords that say how to read a file, and what its columns mean."""

    features: Sequence[str]
    ignore: Sequence[str]
    id: Sequence[str]
    categorical: Sequence[str]


def split_options(options: TableOptions) -> tuple[Roles, Format]:
    rest: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if unknown := rest.keys() - TableOptions.__optional_keys__:
        raise TypeError(f"there is no option {quoted(min(unknown))}")
    form = Format(**{name: rest.pop(name, None) for name in FormatOptions.__optional_keys__})
    roles = {name: [value] if isinstance(value, str) else value for name, value in rest.items()}
    return Roles(**{name: list(map(str, value)) for name, value in roles.items()}), form


@dataclass(frozen=True)
class Training:
    """Labelled rows, shuffled: the first few are a fair sample of all."""

    rows: Rows
    target: Target

    def __len__(self) -> int:
        return len(self.target.values)

    def take(self, rows: Any) -> "Training":
        return Training(self.rows.take(rows), replace(self.target, values=self.target.values[rows]))

    @cached_property
    def originals(self) -> Integers | None:
        """For each row, the first that it is a copy of; None if rows repeat only by chance.

        A row that is left out must take its copies along, or it would be predicted from itself.
        But in a table of a few coarse columns, equal rows are separate cases like any others.
        """
        values, size = self.rows.values, len(self)
        _, firsts, places = np.unique(fingerprints(values), return_index=True, return_inverse=True)
        repeats, originals = size - len(firsts), firsts[places]
        if not repeats or size > _MOST_COPIES * len(firsts) or len(firsts) < _FEWEST_ORIGINALS:
            return None
        disagree = np.count_nonzero(self.target.values != self.target.values[originals])
        counts = [np.unique(column, return_counts=True)[1] for column in values[:_SAMPLE].T]
        by_chance = size * np.prod([np.square(count / count.sum()).sum() for count in counts])
        return originals if disagree <= repeats / 20 and by_chance < 0.01 else None

    @property
    def largest_k(self) -> int:
        """How many neighbours every row has once it is left out."""
        return len(self) - (1 if self.originals is None else int(np.bincount(self.originals).max()))


def read_training(source: Source, target: str, task: str | None, options: TableOptions) -> Training:
    if np.ndim(target):
        raise TypeError(f"got {type(target).__name__} for target; expected the name of a column")
    roles, form = split_options(options)
    table = read_table(source, form, [target := str(target)])
    names = table.names
    name = names.find(target)
    if task is None and name in map(names.find, roles.categorical):
        task = "classification"
    answers, decision = read_target(table, name, task, form)
    if not len(labelled := np.flatnonzero(~np.isnan(answers.values))):
        raise ValueError(f"the target {quoted(name)} has no value in any row of {table.name}")
    rows = read_rows(table, roles, form, name)
    rows.decisions.insert(0, decision)
    if not roles.features:
        _warn_of_row_order(rows, answers)
    # A row with nothing to measure would sit at the mean, and vote on every typical row.
    usable = usable_rows(rows.columns, rows.values)[labelled]
    if not usable.any():
        raise ValueError(f"no labelled row of {table.name} has a value to measure")
    if not usable.all():
        warn(f"{table.name}: left out {counted(int((~usable).sum()), 'row')} with no usable value")
        labelled = labelled[usable]
    if answers.classes is not None:
        present, answers.values[labelled] = encode(answers.values[labelled].astype(int))
        answers = replace(answers, classes=answers.classes[present])
    # Sorting by a hash forgets the file's order; shuffling then parts the identical rows.
    order = (hashes := fingerprints(rows.values)[labelled]).argsort()
    if not np.diff(hashes[order]).all():  # Only then is it worth a sort that is far slower.
        order = np.lexsort([answers.values[labelled], hashes])
    shuffle = np.random.default_rng(0).permutation(len(order))
    return Training(rows, answers).take(labelled[order[shuffle]])


def _warn_of_row_order(rows: Rows, target: Target) -> None:
    """Point out what may be an id in a table sorted by label, or an amount that it is sorted by.

    Only the order of the rows hints at the first, and no decision may depend on that order.
    """
    changes = np.count_nonzero(np.diff(target.values[~np.isnan(target.values)]))
    if target.classes is None or not 0 < changes < len(target.classes) < len(target.values) / 10:
        return
    for column, values in zip(rows.columns, rows.values.T, strict=True):
        if column.kind == "number" and (np.diff(values) > 0).all() and is_whole(values):
            warn(
                f"column {quoted(column.name)} rises down a table that is sorted by "
                f"{quoted(target.name)}; if it is an id, it gives the answer away: pass it to --id"
            )
