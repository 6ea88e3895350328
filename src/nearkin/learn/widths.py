"""How long the lists must be to hold all who tie for the last place."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.learn.counting import Ints, Lists, Rule, find_cut_short
from nearkin.learn.poll import in_parts

TRIAL_FROM = 4000
"""Before fewer queries a trial costs too much, and leads the index to prepare for a small job."""
_TRIAL = 64
_ROUNDS = 3  # each doubles the width
_RETRIED = 0.1  # second searches for this share of the queries cost as much as a wider first

type Find = Callable[[Any, int], Lists]
"""Finds lists of a given width for a slice or an array of a poll's queries."""


def cut_short(lists: Lists, rule: Rule, n_jobs: int | None = 1) -> Ints:
    """The queries for which a voter beyond the end of their list might have a place."""

    def among(run: slice, some: Lists) -> Ints:
        found = np.empty(len(some.offsets), np.int64)
        found = found[: find_cut_short.given()(some, rule, found)]
        return found + run.start if run.start else found

    parts: list[Ints] = in_parts(among, lists, n_jobs)
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def is_coarse(points: NDArray[Any]) -> bool:
    """Whether each column has few values, as ratings do, so that distances are often tied."""
    rows, columns = points.shape
    sample = np.sort(points[:: rows // 32 + 1, :: columns // 16 + 1], axis=0)
    return bool(3 * (sample[1:] == sample[:-1]).sum(axis=0).min() > len(sample))


def try_widths(find: Find, size: int, rule: Rule, width: int, limit: int) -> int:
    """A width that suits nearly all of a sample of the queries: one wide search beats two."""
    sample = np.arange(_TRIAL) * (size // _TRIAL)
    for _ in range(_ROUNDS):
        widest = min(2 * width + 4, limit)
        lists = find(sample, widest)
        while width < widest:
            if len(cut_short(_starts(lists, width, widest), rule)) <= _TRIAL * _RETRIED:
                return width
            width = min(width + width // 8 + 1, widest)
    return width


def _starts(lists: Lists, part: int, whole: int) -> Lists:
    """What a search of width `part` would have found, from lists of width `whole`."""
    size = len(lists.offsets) - 1
    each = max(len(lists.voters) // size // whole, 1)  # Cancellers have entries too.
    distances = lists.distances.reshape(size, -1)[:, : each * part]
    voters = lists.voters.reshape(size, -1)[:, : each * part]
    offsets = np.arange(size + 1) * voters.shape[1]
    return lists._replace(offsets=offsets, distances=distances.ravel(), voters=voters.ravel())
