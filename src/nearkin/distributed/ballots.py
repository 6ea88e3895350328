"""Votes across shards: each shard names its voters with what they say, and the nearest are kept.

Whoever has a place in the vote of all the rows has one in the vote of its own shard, ties included.
So one pass finds everyone, and the labels never leave the workers but for those of the voters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.distributed.graph import runs
from nearkin.distributed.index import ready
from nearkin.distributed.shards import Block, Shard
from nearkin.learn import Poll, Voters
from nearkin.learn.counting import TIE, Floats, Ints, Lists
from nearkin.learn.distinct import encode
from nearkin.learn.poll import Batch, Roll
from nearkin.merge import merge_hits
from nearkin.results import Hits


@dataclass(frozen=True)
class Ballots:
    """The votes near some queries, nearest first: query q has `offsets[q]:offsets[q + 1]`."""

    offsets: Ints
    distances: Floats
    says: NDArray[Any]
    """The number of a class, or a value."""
    copies: Floats | None
    """How many identical rows each ballot stands for; None for all ones."""

    def __sizeof__(self) -> int:
        return sum(part.nbytes for part in vars(self).values() if part is not None)

    def seated(self, k: int) -> "Ballots":
        """Only those among the nearest k, or tied with the last of them."""
        starts, ends = self.offsets[:-1], self.offsets[1:]
        last = starts + (k - 1)
        if self.copies is not None:
            taken = self.copies.cumsum()
            last = taken.searchsorted(taken[starts] - self.copies[starts] + k)
        reach = self.distances[np.minimum(last, ends - 1)] * (1 + TIE)
        kept = np.flatnonzero(self.distances <= reach.repeat(ends - starts))
        return self.take(kept, kept.searchsorted(self.offsets))

    def take(self, entries: Ints, offsets: Ints) -> "Ballots":
        copies = None if self.copies is None else self.copies.take(entries)
        return Ballots(offsets, self.distances.take(entries), self.says.take(entries), copies)

    def aligned(self) -> "Ballots":
        """As kernels take them. Arrays that crossed a network may be out of alignment."""
        parts: Any = (
            it if it is None else np.require(it, None, ["A", "W"]) for it in vars(self).values()
        )
        return Ballots(*parts)

    def poll(self, k: int, fair: bool, padded: bool) -> Poll:
        """A poll whose voter i is ballot i. A function of weights needs lists of equal length."""
        size = len(self.says)
        offsets, distances = self.offsets, self.distances
        roll = Roll(size, self.copies, copies=True)
        voters = np.arange(size)
        if padded and size:
            width = np.diff(offsets).max()
            places, ends = offsets[:-1, None] + np.arange(width), offsets[1:, None]
            distances = distances.take(np.minimum(places, ends - 1).ravel())
            voters = np.where(places < ends, places, size).ravel()
            offsets = np.arange(0, len(voters) + 1, width)
        batches = [Batch(slice(None), Lists(offsets, distances, voters, size, roll.places))]
        return Poll(len(offsets) - 1, k, roll, fair, lambda: batches if size else [])


class Electorate:
    """One shard's voters, and what they say. Whole numbers are classes, and others are values."""

    def __init__(self, points: NDArray[Any], says: NDArray[Any], **options: Any) -> None:
        says = np.require(says, None, ["A", "C"])  # It may have crossed a network.
        self._voters = voters = Voters(points, **options)
        self._says, self._copies, self._offsets = says, None, None
        self._nbytes = points.nbytes
        roll = voters.poll(points[:0], 1).roll
        if roll.voters is None:
            self._nbytes = ready(voters.index, points).nbytes
        elif says.dtype.kind == "f":
            self._says, self._copies = roll.total(says) / roll.places, roll.places
        else:  # Identical rows vote together, with a ballot for each class among them.
            classes = int(says.max()) + 1
            keys, cells = encode(roll.voters.astype(np.int64) * classes + says)
            owners, self._says = np.divmod(keys, classes)
            self._copies = np.bincount(cells).astype(np.float64)
            self._offsets = _offsets(np.bincount(owners))

    def __sizeof__(self) -> int:
        return self._nbytes + self._says.nbytes

    def ballots(self, queries: NDArray[Any], k: int) -> Ballots:
        """Those of at least everyone with a place in this shard's own vote."""
        offsets, distances, entries = self._lists(queries, min(k, len(self._voters)))
        if self._offsets is not None:
            firsts = self._offsets.take(entries)
            counts = self._offsets.take(entries + 1) - firsts
            offsets, distances = _offsets(counts).take(offsets), distances.repeat(counts)
            entries = _spread(firsts, counts)
        copies = None if self._copies is None else self._copies.take(entries)
        return Ballots(offsets, distances, self._says.take(entries), copies)

    def _lists(self, queries: NDArray[Any], k: int) -> tuple[Ints, Floats, Ints]:
        """The last word of a poll on each query."""
        starts, counts = np.zeros((2, len(queries)), np.int64)
        distances, voters = [np.empty(0)], [np.empty(0, np.int64)]
        for which, lists in self._voters.poll(queries, k).batches():
            starts[which] = lists.offsets[:-1] + sum(map(len, voters))
            counts[which] = np.diff(lists.offsets)
            distances.append(lists.distances)
            voters.append(lists.voters)
        if len(voters) == 2:
            return _offsets(counts), distances[1], voters[1]
        entries = _spread(starts, counts)
        return _offsets(counts), np.concatenate(distances)[entries], np.concatenate(voters)[entries]


@dataclass(frozen=True)
class Canvass:
    """The job of finding the ballots for a vote of the k nearest."""

    k: int

    def search(self, shard: Shard, block: Block, earlier: Any, /, **_: Any) -> Ballots:
        found: Ballots = shard.content.ballots(block.queries, self.k)
        return found if earlier is None else self.merge([earlier, found])

    def merge(self, answers: Sequence[Ballots], /) -> Ballots:
        # The answers come in row order, so a ballot's place among them all serves as its id.
        places = runs([len(each.says) for each in answers])
        parts = [
            (
                Hits(each.offsets, np.arange(len(each.says)), each.distances),
                range(at.start, at.stop),
            )
            for each, at in zip(answers, places, strict=True)
        ]
        merged, copies = merge_hits(parts), None
        if any(each.copies is not None for each in answers):
            copies = np.concatenate(
                [
                    np.ones(len(each.says)) if each.copies is None else each.copies
                    for each in answers
                ]
            ).take(merged.indices)
        says = np.concatenate([each.says for each in answers]).take(merged.indices)
        return Ballots(merged.offsets, merged.distances, says, copies).seated(self.k)


def _offsets(counts: Ints) -> Ints:
    return np.concatenate([[0], counts.cumsum()])


def _spread(starts: Ints, counts: Ints) -> Ints:
    """The numbers of runs with these starts and lengths, end to end."""
    offsets = _offsets(counts)
    return np.arange(int(offsets[-1])) + (starts - offsets[:-1]).repeat(counts)
