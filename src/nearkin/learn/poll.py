"""A poll: the voters near each of some queries, and the weights of their votes."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.threads import INLINE_NANOSECONDS, Crew, spans
from nearkin.learn.counting import GIVEN, TIE, Floats, Ints, Lists, Rule, add_up
from nearkin.learn.growth import extended

WEIGHTINGS = ("uniform", "distance", "inverse_square", "triangular", "gaussian")
"""The named weightings, in the order of the kernels' numbers for them."""

type Weights = str | Callable[[Any], Any] | None
ONES: Floats = np.empty(0)
NO_INTS: Ints = np.empty(0, np.int64)
_ENTRY_NANOSECONDS = 4  # about what it takes to count one entry of a list


@dataclass(frozen=True, eq=False)
class Roll:
    """Which training rows stand behind each voter.

    A row of weight w casts w votes. It takes one of the k places, or none if w is 0.
    """

    size: int
    weights: Floats | None = None
    """The weight of each row."""
    voters: Ints | None = None
    """The voter of each row; None if each row is its own."""
    groups: Ints | None = None
    """The group of each row, where whole groups are left out."""
    cancellers: Ints | None = None
    """A second voter for each row, in whom it counts negatively. To leave rows out of a voter
    that stands for others too, a list names their canceller just before that voter."""
    copies: bool = False
    """Whether the weights count copies of the rows, so that a row takes w places."""
    origin: object = field(default_factory=object, init=False)
    """Rolls share this only if one is the other, extended."""

    @property
    def rows(self) -> int:
        return self.size if self.voters is None else len(self.voters)

    @cached_property
    def row_places(self) -> Floats | None:
        return self.weights if self.weights is None or self.copies else np.sign(self.weights)

    @cached_property
    def places(self) -> Floats:
        return self.total(self.row_places)

    def extended(self, more: "Roll") -> "Roll":
        """This roll and then `more`, whose rows are each a voter, and are weighted as these are."""
        voters, weights = self.voters, self.weights
        if voters is not None:
            voters = extended(voters, np.arange(self.size, self.size + more.size))
        if weights is not None:
            weights = extended(weights, more.weights)
        roll = Roll(self.size + more.size, weights, voters, copies=self.copies)
        vars(roll).update(origin=self.origin, places=followed(self.places, more.places, more.size))
        return roll

    def after(self, rows: int) -> "Roll":
        """The rows that have been added since there were so many."""
        weights = None if self.weights is None else self.weights[rows:]
        return Roll(self.rows - rows, weights, copies=self.copies)

    def total(self, terms: Floats | None) -> Floats:
        """Each voter's sum of a number per row, where None stands for all ones."""
        if self.voters is None:
            return ONES if terms is None else terms
        totals = sum_by(self.voters, terms, self.size)
        if self.cancellers is not None:
            totals -= sum_by(self.cancellers, terms, self.size)
        return totals


def followed(numbers: Floats, more: Floats, count: int, usual: float = 1.0) -> Floats:
    """`numbers` and then `count` more, where an empty array stands for all `usual`."""
    return extended(numbers, more if len(more) else np.full(count, usual)) if len(numbers) else ONES


def sum_by(groups: Ints, terms: Floats | None, size: int) -> Floats:
    """Like `np.bincount`, with sums that do not depend on the order of their terms."""
    if terms is None:
        return np.bincount(groups, minlength=size).astype(np.float64)
    totals = np.zeros((size, 2))
    add_up(groups, terms, totals)
    return totals[:, 0] + totals[:, 1]


def in_parts(work: Callable[[slice, Lists], Any], lists: Lists, n_jobs: int | None) -> list[Any]:
    """Do `work` on runs of the queries and their lists, a run for each thread."""
    size, time = len(lists.offsets) - 1, len(lists.voters) * _ENTRY_NANOSECONDS
    if time <= INLINE_NANOSECONDS or (threads := (crew := Crew(n_jobs)).size_for(time)) == 1:
        return [work(slice(0, size), lists)]

    def do(run: slice) -> Any:
        return work(run, lists._replace(offsets=lists.offsets[run.start : run.stop + 1]))

    return crew.map(do, spans(size, -(-size // threads)), time)


class Batch(NamedTuple):
    """The lists of some of a poll's queries. A later batch overrules an earlier one."""

    queries: slice | Ints
    lists: Lists


@dataclass(eq=False, slots=True)
class Poll:
    """The voters near each query, found a batch at a time whenever the poll is counted."""

    size: int
    k: float
    """The largest k that the lists can serve; infinite for a poll within a radius."""
    roll: Roll
    fair: bool
    batches: Callable[[], Iterable[Batch]]
    rows: Ints | None = None
    """The training row that each query is, in a poll that leaves rows out."""
    radius: float = -1.0
    n_jobs: int | None = 1
    """The threads that count the votes."""

    def keep(self) -> "Poll":
        """Search now, and hold the lists for any number of counts."""
        batches = list(self.batches())
        return replace(self, batches=lambda: batches)

    def rule(self, lists: Lists, k: float | None, weights: Weights) -> Rule:
        """How to count the lists; a k of None is the poll's own."""
        k = self.k if k is None else k
        if not 1 <= k <= self.k:
            raise ValueError(f"k is {k}, but this poll serves 1 to {self.k}")
        if callable(weights):
            given = _within(lists, weights) if k == math.inf else self._by_place(lists, k, weights)
            return Rule(float(k), self.fair, GIVEN, self.radius, given)
        if (weights := weights or "uniform") not in WEIGHTINGS:
            raise ValueError(f"weights is {weights!r}; expected one of {', '.join(WEIGHTINGS)}")
        return Rule(float(k), self.fair, WEIGHTINGS.index(weights), self.radius, ONES)

    def _by_place(self, lists: Lists, k: float, weigh: Callable[[Any], Any]) -> Floats:
        """Call `weigh` on the distances of the k places; tied voters weigh as their first place."""
        shape = len(lists.offsets) - 1, -1
        distances, voters = lists.distances.reshape(shape), lists.voters.reshape(shape)
        places = (voters < lists.nobody).astype(np.float64)
        if len(lists.places):
            places *= lists.places.take(voters, mode="clip")
        taken = np.maximum.accumulate(places.cumsum(axis=1).clip(0, k), axis=1)
        ends = np.ceil(taken * (1 - TIE)).astype(np.int64)
        ends[ends == ends[:, -1:]] = k  # too few voters: the last one fills up
        counts = np.diff(ends, axis=1, prepend=0)
        by_place = distances.repeat(counts.ravel()).reshape(shape)
        offsets = np.arange(0, by_place.size + 1, int(k))
        weights = _checked(weigh(by_place), by_place.shape, offsets).reshape(shape)

        firsts = ends - counts
        if self.fair:
            firsts[:, 1:][distances[:, 1:] <= distances[:, :-1] * (1 + TIE)] = 0
            firsts = np.maximum.accumulate(firsts, axis=1)
        return np.take_along_axis(weights, firsts.clip(max=int(k) - 1), axis=1).ravel()


def _within(lists: Lists, weigh: Callable[[Any], Any]) -> Floats:
    """Call `weigh` on an array that holds an array of distances per query."""
    present = lists.voters < lists.nobody
    offsets = np.concatenate([[0], present.cumsum()])[lists.offsets]
    weights = np.zeros(len(present))
    parts = weigh(ragged(lists.distances[present], offsets))
    weights[present] = _checked(np.concatenate(list(parts)), (int(offsets[-1]),), offsets)
    return weights


def _checked(weights: Any, shape: tuple[int, ...], offsets: Ints) -> Floats:
    """A function's weights, flat. Infinite ones take all of their query's vote, as 1/0 should."""
    if np.shape(weights) != shape:
        raise ValueError(
            f"the weights function returned shape {np.shape(weights)} for distances of shape "
            f"{shape}; it must return one weight for each distance"
        )
    flat: Floats = np.asarray(weights, np.float64).ravel()
    if not (flat >= 0).all():
        raise ValueError("the weights function returned a negative weight or NaN")
    if (infinite := np.isinf(flat)).any():
        decided = np.diff(np.concatenate([[0], infinite.cumsum()])[offsets]) > 0
        return np.where(decided.repeat(np.diff(offsets)), infinite, flat)
    return flat


def ragged(flat: NDArray[Any], offsets: Ints) -> NDArray[np.object_]:
    """An array whose item i is `flat[offsets[i]:offsets[i + 1]]`."""
    bounds = offsets.tolist()
    parts = map(flat.__getitem__, map(slice, bounds, bounds[1:]))
    return np.fromiter(parts, object, len(bounds) - 1)
