"""Voters: the training points, and the searches that find everyone with a place in a vote."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.index import Index
from nearkin.inputs import as_groups
from nearkin.learn.counting import TIE, UNIFORM, Floats, Ints, Lists, Rule
from nearkin.learn.distinct import distinct_rows, encode, fingerprints, has_copies
from nearkin.learn.poll import ONES, Batch, Poll, Roll, Weights
from nearkin.learn.searches import LeftOut, Part, Search, as_lists, grown
from nearkin.learn.targets import Labels
from nearkin.learn.widths import TRIAL_FROM, Find, cut_short, is_coarse, try_widths
from nearkin.results import Neighbors

_BATCH = 1 << 22  # entries searched at once: larger is a little quicker, at 16 bytes each
_MERGE_FROM_ROWS = 200  # with fewer rows, even a tie of all of them is cheap
_MERGE_FROM_COPIES = 3.5  # with fewer copies of the average row, merging costs more than it saves
_MASK_COST = 0.05  # preparing one row of a mask, against finding one more neighbour
_BUILD_COST = 100  # indexing one row afresh, against passing over one masked row
_MOST_COPIES = 10  # whole weights with a larger mean are taken for amounts, not counts of rows


class Outgrown(Exception):
    """Ties among added rows have cost more than `Voters.afresh` would. Poll what that gives."""


class _Weighing(NamedTuple):
    """Enough about the rows' weights to tell whether they count copies.

    Small whole weights do, as bagging and scikit-learn's checks mean them. Survey weights, read
    that way, would hand all k places to the nearest row.
    """

    total: float = 0.0
    positive: int = 0
    whole: bool = True

    def plus(self, weights: Floats) -> "_Weighing":
        return _Weighing(
            self.total + float(weights.sum()),
            self.positive + int(np.count_nonzero(weights)),
            self.whole and bool((weights == np.floor(weights)).all()),
        )

    @property
    def copies(self) -> bool:
        return self.whole and self.total <= _MOST_COPIES * self.positive


class Voters:
    """Training points, ready to be polled.

    `points` is a 2-D array, indexed with `options`, or else a finished search. Where many rows of
    an array are identical, each set of them becomes one voter, so that their ties cost nothing.
    """

    def __init__(
        self,
        points: NDArray[Any] | Search,
        *,
        ties: str = "fair",
        sample_weight: Floats | None = None,
        **options: Any,
    ) -> None:
        if ties not in ("fair", "first"):
            raise ValueError(f"ties is {ties!r}; expected 'fair' or 'first'")
        self.fair = ties == "fair"
        self._options = options
        self._n_jobs = options.get("n_jobs")
        self._size = len(points)
        self._roll = Roll(len(points))
        self._index: Search | None = None
        self._credit = math.inf
        """The entries that second searches may yet list before the voters are outgrown."""
        if not isinstance(points, np.ndarray):
            self._search = self._index = points
        elif self.fair and _worth_merging(points, options):
            firsts, numbers = distinct_rows(points)
            # An order that the rows' own does not affect keeps every sum the same to the bit.
            distinct = points.take(firsts, axis=0)
            order = fingerprints(distinct).argsort()
            ranks = np.empty_like(order)
            ranks[order] = np.arange(len(order))
            self._search = Index(distinct.take(order, axis=0), **options)
            self._roll = Roll(len(order), voters=ranks.take(numbers))
        else:
            self._search = self._index = Index(distinct := points, **options)
        self._coarse = self.fair and isinstance(points, np.ndarray) and is_coarse(distinct)
        self.weigh(sample_weight)

    def weigh(self, sample_weight: Floats | None) -> None:
        """Give each row a weight of zero or more, which scales its vote."""
        weights, copies = None, False
        if sample_weight is not None:
            weights = np.array(sample_weight, np.float64).reshape(len(self))
            self._weighing = _Weighing().plus(weights)
            copies = self._weighing.copies
        self._rows = Roll(len(self), weights, copies=copies)
        self._roll = replace(self._roll, weights=weights, copies=copies)
        places = self._roll.places
        self._usual_places = float(np.median(places[places > 0])) if places.any() else 1.0
        self._voting: Any = self._search if places.all() else self._among(places > 0)

    def extended(self, points: Any, sample_weight: Floats | None = None) -> "Voters":
        """These voters and a new one for each of the points. These stay as they are."""
        twin, count, before = copy.copy(self), points.shape[0], self._rows
        twin._search = grown(self._search, points)
        if (index := twin._index) is not None:
            twin._index = twin._search if index is self._search else grown(index, points)
        twin._size += count
        if isinstance(self._search, Index):
            twin._credit = min(self._credit, before.size) + count

        weights = np.ones(count) if sample_weight is None else sample_weight
        more = Roll(count, None if before.weights is None else weights, copies=before.copies)
        twin._rows, twin._roll = before.extended(more), self._roll.extended(more)
        is_part = isinstance(self._voting, Part)
        twin._voting = self._voting.extended(points, weights > 0) if is_part else twin._search
        if before.weights is not None:
            twin._weighing = self._weighing.plus(weights)
            if twin._weighing.copies != before.copies:
                twin.weigh(twin._rows.weights)
        elif sample_weight is not None:
            twin.weigh(np.concatenate([np.ones(before.size), weights]))
        return twin

    def _among(self, wanted: NDArray[np.bool_]) -> Any:
        """A search that spends no time on the other voters, if one can be made."""
        search = self._search
        return Part(search, wanted) if isinstance(search, Index) and wanted.any() else search

    def __len__(self) -> int:
        return self._size

    @property
    def points(self) -> Any:
        """The training points, in row order."""
        points, voters = self._search.points, self._roll.voters
        return points if voters is None else points[voters]

    @property
    def index(self) -> Any:
        """A search over all the rows, none merged."""
        if self._index is None:
            self._index = Index(self.points, **self._options)
        return self._index

    def afresh(self, ties: str) -> "Voters":
        """These rows as new voters, under the given rule for ties."""
        source = self.points if self._options else self.index
        return Voters(source, ties=ties, sample_weight=self._roll.weights, **self._options)

    def poll(self, queries: Any, k: int) -> Poll:
        """The k nearest rows of each row of `queries`, and all that tie with the last."""
        _check_k(k, len(self))
        roll, size = self._roll, queries.shape[0]

        def find(which: Any, width: int) -> Lists:
            distances, voters = self._voting.query(queries[which], width)
            return as_lists(distances, voters, roll)

        batches = partial(self._settle, find, size, k, 0)
        return Poll(size, k, roll, self.fair, batches, n_jobs=self._n_jobs)

    def poll_left_out(
        self, k: int, rows: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Poll:
        """Poll for training rows (by default all), each as if its group had never been there.

        Without `groups`, each row is a group of its own.
        """
        codes = None if groups is None else _group_codes(groups, len(self))
        _check_k(k, self.fewest_left(codes), " besides those left out")
        asked = np.arange(len(self)) if rows is None else np.arange(len(self))[np.asarray(rows)]
        left_out = LeftOut(self._search, self._roll, codes)

        def settle(which: Ints, query: Callable[[Any, int], Neighbors]) -> Iterator[Batch]:
            def find(some: Any, width: int) -> Lists:
                return left_out.find(query, asked[which[some]], width)

            for some, lists in self._settle(find, len(which), k, 1):
                yield Batch(which[some], lists)

        def batches() -> Iterator[Batch]:
            # A search can look past a small group, but is better off never seeing a large one.
            rest = np.ones(len(asked), bool)
            if codes is not None and isinstance(self._search, Index):
                own, sizes = codes[asked], np.bincount(codes)
                voting = self._roll.places > 0 if len(self._roll.places) else True
                for group in np.flatnonzero(sizes**2 > _MASK_COST * len(self) + k * k):
                    rest &= (others := own != group)
                    members, wanted = np.flatnonzero(~others), (left_out.owners != group) & voting
                    if len(members) * np.count_nonzero(~wanted) > _BUILD_COST * len(wanted):
                        yield from settle(members, self._among(wanted).query)
                    else:
                        yield from settle(members, partial(self._search.query, mask=wanted))
            yield from settle(np.flatnonzero(rest), self._voting.query)

        return Poll(len(asked), k, left_out.roll, self.fair, batches, asked, n_jobs=self._n_jobs)

    def fewest_left(self, groups: ArrayLike | None = None) -> int:
        """How many rows remain when a row, or the largest group, is left out."""
        if groups is None:
            return len(self) - 1
        return len(self) - int(np.bincount(_group_codes(groups, len(self))).max())

    def poll_within(self, queries: Any, radius: float, merged: bool = True) -> Poll:
        """The rows within a radius of each query; None asks for each row, without itself.

        Unless `merged`, the lists name identical rows one by one.
        """
        rows = np.arange(len(self)) if queries is None else None
        points = self.points if queries is None else queries
        size, merged = points.shape[0], merged and rows is None
        search, roll = (self._search, self._roll) if merged else (self.index, self._rows)
        # Rounding, and so the order of the columns, must not decide about rows on the boundary.
        reach = float(radius) * (1 + TIE * self.fair)

        def batches() -> Iterator[Batch]:
            start, step = 0, max(_BATCH // len(self), 16)
            while start < size:
                which = slice(start, start + step)
                hits = search.query_radius(points[which], reach)
                if rows is not None:
                    hits.indices[hits.indices == rows[which].repeat(np.diff(hits.offsets))] = size
                lists = Lists(hits.offsets, hits.distances, hits.indices, roll.size, roll.places)
                yield Batch(which, lists)
                start += step
                step = max(1, min(16 * step, step * _BATCH // (len(hits.indices) + 1)))

        return Poll(size, math.inf, roll, self.fair, batches, rows, float(radius), self._n_jobs)

    def explain(
        self, point: ArrayLike, k: int, weights: Weights = None
    ) -> tuple[Ints, Floats, Floats]:
        """The rows with a place in one point's vote, their distances and their parts of it."""
        *_, (_, lists) = self.poll(np.reshape(point, (1, -1)), k).batches()
        listed = lists.voters < lists.nobody
        rows, distances = lists.voters[listed], lists.distances[listed]
        if self._roll.voters is not None:
            by_voter = np.full(self._roll.size, math.inf)
            by_voter[rows] = distances
            by_row = by_voter[self._roll.voters]
            rows = np.flatnonzero(by_row < math.inf)
            rows = rows[by_row[rows].argsort(kind="stable")]
            distances = by_row[rows]

        # With each row a class of its own, the shares of the classes are those of the rows.
        own = np.arange(len(rows))
        votes = None if self._roll.weights is None else self._roll.weights[rows]
        roll = replace(self._rows, size=len(rows), weights=votes)
        batch = Batch(slice(None), as_lists(distances[None], own[None], roll))
        poll, labels = Poll(1, k, roll, self.fair, lambda: [batch]), Labels(own)
        seated = labels.shares(poll)[0] > 0
        return rows[seated], distances[seated], labels.shares(poll, k, weights)[0, seated]

    def _settle(self, find: Find, size: int, k: int, spare: int) -> Iterator[Batch]:
        """Search, and search further for each query whose list may have been cut short."""
        rule, limit = Rule(float(k), self.fair, UNIFORM, -1.0, ONES), self._roll.size

        width = min(math.ceil(k / self._usual_places) + self.fair + spare, limit)
        if size >= TRIAL_FROM:
            width = try_widths(find, size, rule, width, limit)
        elif self._coarse:  # Ties then usually bring in about as many rows again.
            width = min(2 * width, limit)

        pending: Ints | None = None
        for growth in itertools.count(2):
            step, unsettled = max(_BATCH // width, 1), []
            for start in range(0, size, step):
                which = slice(start, start + step) if pending is None else pending[start:][:step]
                lists = find(which, width)
                yield Batch(which, lists)
                if width < limit and len(short := cut_short(lists, rule, self._n_jobs)):
                    unsettled.append(short + start)
            if not unsettled:
                return
            again = np.concatenate(unsettled)
            pending = again if pending is None else pending[again]
            size, width = len(again), min(width * growth, limit)
            self._credit -= size * width
            if self._credit < 0:
                raise Outgrown


def _worth_merging(points: NDArray[Any], options: dict[str, Any]) -> bool:
    # These metrics would take their scales from the distinct points alone.
    unscaled = options.get("V") is None and options.get("VI") is None
    if unscaled and options.get("metric") in ("seuclidean", "mahalanobis"):
        return False
    if points.ndim != 2 or points.dtype.kind not in "biuf" or not points.size:
        return False
    return len(points) >= _MERGE_FROM_ROWS and has_copies(points, _MERGE_FROM_COPIES)


def _group_codes(groups: ArrayLike, size: int) -> Ints:
    return encode(as_groups(groups, size))[1]


def _check_k(k: int, rows: int, detail: str = "") -> None:
    if not 1 <= k <= rows:
        raise ValueError(f"k is {k}, with {rows} training rows{detail}; choose from 1 to {rows}")
