"""Rows of values as points: numbers scaled, categories given coordinates, gaps filled."""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.tables.cells import Floats, Integers
from nearkin.tables.columns import Column

SCALES = ("standard", "blend", "range", "none")

# Up to this many categories get an axis each. More share the axes, at slightly uneven distances.
_AXES = 32
# Ranks are interpolated between this many values of a column.
_KNOTS = 256
# A category needs this many rows to show an effect, as does a gap to count as a fact.
_EVIDENCE = 5
# An effect is shrunk as if this many average rows were added to its category.
_SHRINK = 10


def spread_out(names: Sequence[str]) -> Floats:
    """Give each name a point, so that any two are about as far apart as two one-hot rows."""
    if len(names) <= _AXES:
        return np.eye(len(names))
    digests = b"".join(hashlib.blake2s(name.encode()).digest()[: _AXES // 8] for name in names)
    bits = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, _AXES)
    return np.where(bits, 1.0, -1.0) / math.sqrt(_AXES)


class _Lookup(NamedTuple):
    """Coordinates for each level of a column, then for a blank, then for an unseen level."""

    column: int
    table: Floats


class Encoder:
    """Turns values into points. A part is a run of coordinates that one column gives.

    With `answers`, the coordinates of each row's target, a column may give a second part: where a
    number is missing, or how a category shifts the target. Tuning decides what each is worth.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        values: Floats,
        scale: str,
        p: float = 2,
        answers: Floats | None = None,
    ) -> None:
        self._amounts = np.flatnonzero([column.kind != "category" for column in columns])
        self._knots: list[tuple[Floats, Floats]] = []
        fitted = [self._fit_amount(values[:, at], scale) for at in self._amounts]
        self._centre, self._spread, self._fill = np.reshape(fitted, (-1, 3)).T

        self._gaps = self._amounts[:0]
        if answers is not None:
            self._gaps = self._amounts[np.isnan(values).sum(axis=0)[self._amounts] >= _EVIDENCE]
        self._lookups = [
            _Lookup(at, table)
            for at, column in enumerate(columns)
            if column.kind == "category"
            for table in _category_tables(column, values[:, at], p, answers)
        ]
        widths = [1] * (len(self._amounts) + len(self._gaps))
        widths += [lookup.table.shape[1] for lookup in self._lookups]
        self.parts: Integers = np.repeat(np.arange(len(widths)), widths)
        """The part of each coordinate."""
        self.owners: Integers = np.array(
            [*self._amounts, *self._gaps, *(lookup.column for lookup in self._lookups)]
        )
        """The column of each part."""

    def _fit_amount(self, values: Floats, scale: str) -> tuple[float, float, float]:
        """Find what to subtract and divide by, and the coordinate of a missing value."""
        known = values[~gaps] if (gaps := np.isnan(values)).any() else values
        known = known if len(known) else np.zeros(1)
        mean, deviation = _moments(known)
        if scale == "none":
            return 0.0, 1.0, mean
        if scale == "range":
            span = float(known.max() - known.min()) or 1.0
            return known.min(), span, (mean - known.min()) / span
        if scale == "standard":
            return mean, deviation, 0.0
        # Ranks tame long tails; the standard half keeps real gaps, and goes on past the ends.
        ordered = np.sort((known - mean) / deviation)
        knots = np.unique(ordered[np.linspace(0, len(known) - 1, _KNOTS).astype(int)])
        ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / 2
        ranked = np.interp(ordered, knots, ranks)
        middle, width = _moments(ranked)
        size = _moments(ordered + (ranked - middle) / width)[1]
        self._knots.append((knots / size, (ranks - middle) / width / size))
        return mean, deviation * size, 0.0

    def points(self, values: Floats) -> Floats:
        """Encode rows."""
        points = np.empty((len(values), len(self.parts)))
        amounts = points[:, : (start := len(self._amounts))]
        given = values if start == values.shape[1] else values[:, self._amounts]
        np.subtract(given, self._centre, out=amounts)
        amounts /= self._spread
        for column, knots in zip(amounts.T, self._knots, strict=False):
            column += np.interp(column, *knots)
        np.copyto(amounts, self._fill, where=np.isnan(amounts))
        points[:, start : (start := start + len(self._gaps))] = np.isnan(values[:, self._gaps])
        for at, table in self._lookups:
            points[:, start : (start := start + table.shape[1])] = table[_rows(values[:, at], -2)]
        return points


def _moments(values: Floats) -> tuple[float, float]:
    """The mean and the standard deviation, or 1 in place of 0. Squares must not overflow."""
    if (low := float(values.min())) == (high := float(values.max())):
        return low, 1.0
    size = math.ldexp(0.5, math.frexp(max(-low, high))[1])
    offsets = values / size
    offsets -= (mean := float(offsets.sum()) / len(values))
    return mean * size, math.sqrt(np.square(offsets, out=offsets).sum() / len(values)) * size


def _rows(codes: Floats, blank: int) -> Integers:
    return np.where(np.isnan(codes), blank, codes).astype(np.int64)


def _category_tables(
    column: Column, codes: Floats, p: float, answers: Floats | None
) -> list[Floats]:
    keys = [*column.codes, ""]
    rows = _rows(codes, len(keys) - 1)
    counts = np.bincount(rows, minlength=len(keys) + 1)
    seen = np.flatnonzero(counts)
    corners = spread_out([keys[at] for at in seen])
    if len(seen) > _AXES:  # Keep two categories 2 ** (1 / p) apart, as one-hot rows are.
        corners *= np.sqrt(_AXES) / 2 * (4 / _AXES) ** (1 / p)
    identity = np.zeros((len(counts), corners.shape[1]))
    identity[seen] = corners
    if answers is None or len(seen) < 3 or answers.shape[1] >= _AXES:
        return [identity]
    sums = [np.bincount(rows, answer - answer.mean(), len(counts)) for answer in answers.T]
    effects = np.transpose(sums) * ((counts >= _EVIDENCE) / (counts + _SHRINK))[:, None]
    size = np.average((np.abs(effects) ** 2).sum(axis=1), weights=counts) ** 0.5
    return [identity, effects / size] if size else [identity]
