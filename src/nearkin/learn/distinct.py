"""Finding equal rows and equal labels in one pass."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.jit import inline, kernel

type Ints = NDArray[np.int64]

_SORT_BELOW = 20_000  # for fewer labels, NumPy's sort is too quick to be worth a compile
_DENSE = 4  # whole numbers up to this many times their count are looked up in a plain table
_FIRST_LOOK = 2000  # so many labels usually show every class
_SKETCH_WORDS = 32  # words read per row; fewer is quicker, and mistakes more rows for twins
_GLIMPSE_BYTES = 8  # of each row, which usually show that the rows are distinct
_SKETCH_BITS = 12  # 2**12 counters estimate within about 2%
_LOOKAHEAD = 128  # rows whose cache misses are taken together
_ODD = np.uint64(0x9E3779B97F4A7C15)


def encode(labels: Any) -> tuple[NDArray[Any], Ints]:
    """The distinct labels in order, and the place of each label among them."""
    labels = np.asarray(labels)
    if labels.dtype.kind == "O":
        return _encode_objects(labels.tolist())
    whole = labels.dtype.kind in "iu" and len(labels) > 0
    if whole and labels.min() >= 0 and (top := labels.max()) < _DENSE * len(labels):
        present = np.zeros(int(top) + 1, bool)
        present[labels[:_FIRST_LOOK]] = True
        if not present.all():
            present[labels] = True
        classes = np.flatnonzero(present)
        if len(classes) == len(present):
            return classes.astype(labels.dtype), labels.astype(np.int64)
        places = np.empty(len(present), np.int64)
        places[classes] = np.arange(len(classes))
        return classes.astype(labels.dtype), places.take(labels)
    if len(labels) < _SORT_BELOW or labels.dtype.kind == "T":
        return np.unique(labels, return_inverse=True)
    firsts, numbers = distinct_rows(labels[:, None])
    classes, places = np.unique(labels[firsts], return_inverse=True)
    return classes, places.take(numbers)


def merged_labels(old: NDArray[Any], new: NDArray[Any]) -> tuple[NDArray[Any], Ints, Ints]:
    """The union of two sets of labels that are each in order, and the places of both in it."""
    kinds = {old.dtype.kind, new.dtype.kind}
    if len(kinds) == 1 and "O" not in kinds:
        places = old.searchsorted(new)
        if (old.take(places, mode="clip") == new).all():
            return old, np.arange(len(old)), places
    # NumPy would spell out numbers that meet text.
    both = np.concatenate([old, new], dtype=None if len(kinds) == 1 else object)
    if len(kinds) > 1 and kinds <= set("biuf"):
        both = _as_numbers(both.tolist(), old.dtype, np.result_type(old, new), new.dtype)
    classes, places = encode(both)
    return classes, places[: len(old)], places[len(old) :]


def _as_numbers(labels: list[Any], *dtypes: Any) -> NDArray[Any]:
    """The labels in the first type that keeps them all. NumPy's own choice may round long ones."""
    for dtype in dtypes:
        with suppress(OverflowError), np.errstate(over="ignore"):
            if (array := np.array(labels, dtype)).tolist() == labels:
                return array
    return np.array(labels, object)


def _encode_objects(labels: list[Any]) -> tuple[NDArray[Any], Ints]:
    distinct = set(labels)
    try:
        classes = sorted(distinct)
    except TypeError:  # no order of their own, as with mixed types or an Enum
        classes = sorted(distinct, key=lambda label: (type(label).__name__, str(label)))
    places = {label: place for place, label in enumerate(classes)}
    codes = np.fromiter(map(places.__getitem__, labels), np.int64, len(labels))
    return np.fromiter(classes, object, len(classes)), codes


def distinct_rows(rows: NDArray[Any]) -> tuple[Ints, NDArray[np.int32]]:
    """The first of each set of rows with the same bits, and the number of each row's set."""
    slots = np.zeros(1 << (2 * len(rows)).bit_length(), np.int32)
    firsts, numbers = np.empty(len(rows), np.int64), np.empty(len(rows), np.int32)
    count = _number(_words(rows), slots, np.empty(_LOOKAHEAD, np.int64), firsts, numbers)
    return firsts[:count], numbers


def fingerprints(rows: NDArray[Any]) -> NDArray[np.uint64]:
    """A hash of each row."""
    hashes = np.empty(len(rows), np.uint64)
    _hash_rows(_words(rows), hashes)
    return hashes


def has_copies(rows: NDArray[Any], least: float) -> bool:
    """Whether the average row has about so many copies or more, counting itself."""
    # Rows that differ in a few columns differ, and those columns are one read from memory.
    first = rows.shape[1] // 2
    glimpse = rows[:, first : first + max(_GLIMPSE_BYTES // rows.itemsize, 1)]
    if rows.shape[1] * rows.itemsize > 2 * _GLIMPSE_BYTES and mean_copies(glimpse) < least:
        return False
    return mean_copies(rows) >= least


def mean_copies(rows: NDArray[Any]) -> float:
    """About how many copies of itself the average row has, counting itself.

    This is a count sketch: each row adds its hashed sign to a hashed counter, so that copies add
    up and strangers cancel. Unlike a sample, it gives the same estimate in any row order.
    """
    words, counters = _words(rows), np.zeros(1 << _SKETCH_BITS, np.int64)
    # An odd step meets both halves of 64-bit values.
    _sketch(words, words.shape[1] // _SKETCH_WORDS | 1, counters)
    return float(counters @ counters) / len(rows)


def _words(rows: NDArray[Any]) -> NDArray[np.uint32]:
    """The bits of each row in one layout, so that each kernel compiles once."""
    if rows.strides[1] == rows.itemsize and not rows.flags.c_contiguous and rows.shape[1]:
        rows = rows.view(f"V{rows.shape[1] * rows.itemsize}")  # Copied whole, which is quicker.
    raw = np.ascontiguousarray(rows).view(np.uint8)
    if padding := -raw.shape[1] % 4:
        raw = np.pad(raw, [(0, 0), (0, padding)])
    words = np.require(raw.view(np.uint32), requirements="A")
    words.flags.writeable = False
    return words


@inline
def _hash(words: NDArray[np.uint32], row: int, step: int) -> Any:
    """Each word is scrambled with its position and then added, so that none waits for another."""
    state = salt = _ODD
    for word in range(0, words.shape[1], step):
        salt += _ODD
        mixed = (salt ^ np.uint64(words[row, word])) * _ODD
        state += (mixed ^ (mixed >> np.uint64(32))) * (mixed | np.uint64(1))
    return (state ^ (state >> np.uint64(32))) * _ODD


@inline
def _differ(words: NDArray[np.uint32], one: int, other: int) -> bool:
    difference = 0
    for word in range(words.shape[1]):
        difference |= words[one, word] ^ words[other, word]
    return difference != 0


@kernel
def _hash_rows(words: NDArray[np.uint32], hashes: NDArray[np.uint64]) -> None:
    for row in range(len(words)):
        hashes[row] = _hash(words, row, 1)


@kernel
def _sketch(words: NDArray[np.uint32], step: int, counters: Ints) -> None:
    for row in range(len(words)):
        top = np.int64(_hash(words, row, step) >> np.uint64(63 - _SKETCH_BITS))
        counters[top >> 1] += 2 * (top & 1) - 1


@kernel
def _number(
    words: NDArray[np.uint32],
    slots: NDArray[np.int32],
    homes: Ints,
    firsts: Ints,
    numbers: NDArray[np.int32],
) -> int:
    """Open addressing; a slot holds a set's first row plus one, or 0 while it is free."""
    count, wrap = 0, len(slots) - 1
    for start in range(0, len(words), _LOOKAHEAD):
        stop = min(start + _LOOKAHEAD, len(words))
        for row in range(start, stop):
            homes[row - start] = np.int64(_hash(words, row, 1) >> np.uint64(32)) & wrap
        # With no branch between them, these loads overlap, and bring in what the probes will read.
        for row in range(start, stop):
            numbers[row] = words[max(slots[homes[row - start]] - 1, 0), 0]
        for row in range(start, stop):
            slot = homes[row - start]
            while slots[slot] and _differ(words, row, slots[slot] - 1):
                slot = (slot + 1) & wrap
            if slots[slot]:
                numbers[row] = numbers[slots[slot] - 1]
            else:
                slots[slot], firsts[count], numbers[row] = row + 1, row, count
                count += 1
    return count
