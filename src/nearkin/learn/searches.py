"""The searches behind a poll: of all the voters, of some, or of all but a row's own group."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nearkin.index import Index
from nearkin.learn.counting import Floats, Ints, Lists
from nearkin.learn.growth import extended
from nearkin.learn.poll import Roll
from nearkin.results import Hits, Neighbors


class Search(Protocol):
    """What voting needs of an `Index`, or of anything that stands in for one."""

    @property
    def points(self) -> Any: ...

    def __len__(self) -> int: ...

    def add(self, points: Any) -> object: ...

    def query(self, queries: Any, k: int) -> Neighbors: ...

    def query_radius(self, queries: Any, r: float) -> Hits: ...


def index_of(whole: Index, wanted: NDArray[np.bool_]) -> Index:
    """A new index like `whole`, of some of its rows."""
    settings, arrays = whole.state()
    return Index.from_state(settings, arrays | {"points": arrays["points"][wanted]})


def grown[Grower: Search](search: Grower, points: Any) -> Grower:
    """A search of these points too, which leaves the given one as it is. Copying one is cheap."""
    twin = copy.copy(search)
    twin.add(points)
    return twin


class Part:
    """An index of some of another's rows, which answers with the other's row numbers."""

    def __init__(self, whole: Index, wanted: NDArray[np.bool_]) -> None:
        self._index = index_of(whole, wanted)
        self._rows, self._nobody = np.flatnonzero(wanted), len(whole)

    def extended(self, points: NDArray[Any], wanted: NDArray[np.bool_]) -> "Part":
        """The part of a whole index that has these points too."""
        twin = copy.copy(self)
        if wanted.any():
            twin._index = grown(self._index, points[wanted])
            twin._rows = extended(self._rows, self._nobody + np.flatnonzero(wanted))
        twin._nobody += len(points)
        return twin

    def query(self, queries: Any, k: int) -> Neighbors:
        distances, rows = self._index.query(queries, min(k, len(self._rows)))
        rows = self._rows.take(rows)
        if k > len(self._rows):  # an empty entry says that no wider search would find more
            distances = np.pad(distances, [(0, 0), (0, 1)], constant_values=math.inf)
            rows = np.pad(rows, [(0, 0), (0, 1)], constant_values=self._nobody)
        return Neighbors(distances, rows)


class LeftOut:
    """Finds the lists of training rows, and takes each row's group out of its list."""

    def __init__(self, search: Search, roll: Roll, groups: Ints | None) -> None:
        self._points, self._size = search.points, roll.size
        self._voters = np.arange(roll.size) if roll.voters is None else roll.voters
        self._groups = np.arange(len(self._voters)) if groups is None else groups
        self.roll = replace(roll, groups=groups)
        self.owners = self._groups
        """The group that holds all of a voter's rows, or -1."""
        if roll.voters is not None:
            # One canceller for the rows that a group and a voter have in common.
            keys = self._groups * roll.size + roll.voters
            self._keys, pairs = np.unique(keys, return_inverse=True)
            size = roll.size + len(self._keys)
            self.roll = replace(self.roll, size=size, cancellers=roll.size + pairs)
            self.owners = np.empty(roll.size, np.int64)
            self.owners[roll.voters] = self._groups
            self.owners[roll.voters[self.owners[roll.voters] != self._groups]] = -1

    def find(self, query: Callable[[Any, int], Neighbors], rows: Ints, width: int) -> Lists:
        distances, voters = query(self._points[self._voters[rows]], width)
        groups, nobody = self._groups[rows, None], self.roll.size
        if self.roll.groups is None and self.roll.voters is None:
            absent = voters == groups
        else:
            absent = (voters >= self._size) | (self.owners.take(voters, mode="clip") == groups)
        voters[absent] = nobody
        if self.roll.cancellers is not None:
            keys = groups * self._size + voters
            pairs = self._keys.searchsorted(keys)
            shared = ~absent & (self._keys.take(pairs, mode="clip") == keys)
            voters = np.stack([np.where(shared, self._size + pairs, nobody), voters], axis=2)
            distances = distances.repeat(2, axis=1)
        return as_lists(distances, voters, self.roll)


def as_lists(distances: Floats, voters: Ints, roll: Roll) -> Lists:
    """Lists of one width, from arrays with a row for each query."""
    offsets = np.arange(0, distances.size + 1, distances.shape[1])
    flat = np.asarray(distances, np.float64).ravel(), np.asarray(voters, np.int64).ravel()
    return Lists(offsets, *flat, roll.size, roll.places)
