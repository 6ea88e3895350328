"""Index: the door to the engine for every search."""

import math
from collections.abc import Callable
from contextlib import suppress
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin import inputs, stored
from nearkin.engine import answer
from nearkin.engine.lane import RADIUS, Lane
from nearkin.engine.plan import Planner
from nearkin.engine.request import ALL_ALLOWED, NO_INTS, NO_LIMIT
from nearkin.merge import renumber
from nearkin.metrics import Space
from nearkin.parts import quick, search
from nearkin.parts.built import Built, Recipe
from nearkin.parts.ledger import Ledger
from nearkin.parts.part import as_array
from nearkin.parts.questions import as_weights, ask, one_point
from nearkin.parts.snapshot import fitted
from nearkin.parts.state import Arrays, Settings, arguments_in, restored, state_of
from nearkin.progress import Progress, reporting
from nearkin.results import Hits, Nearest, Neighbors, Node

type Algorithm = Literal["auto", "kd_tree", "brute"]
type Split = Literal["auto", "cycle", "variance"]

_INF, _new = math.inf, tuple.__new__  # One query is so quick that even these lookups show.


class Index:
    """Exact nearest-neighbour search over a set of points, which may change.

    Neighbours come in order of (distance, id), with the same bits for every algorithm, thread
    count, batch size and processor. A row's id is its row number, and `add` continues from there.
    Any number of threads may query and change one index.

    Parameters
    ----------
    points
        Finite numbers of shape (rows, columns): lists, an array, or a pandas or polars frame.
        The index keeps its own copy.
    metric, p
        One of `nearkin.metrics.NAMES`, and for "minkowski" any p > 0 up to infinity.
    algorithm
        "kd_tree", "brute" (a filtered scan), or "auto" to choose from the data and the work.
    split
        "cycle" and "variance" build a textbook kd-tree, with a median row in each inner node.
    leaf_size
        The most rows in a leaf: by default 64 or 128, and 1 in a textbook tree.
    n_jobs
        The number of threads; by default every usable core.
    w, V, VI, boxsize
        Column weights; variances for "seuclidean"; the inverse covariance for "mahalanobis"
        (both are estimated from the points if left out); the period of each axis.
    centre
        For "mahalanobis", a point amid the rows, which shapes only the rounding of distances. By
        default it is the median of the first rows.

    Examples
    --------
    >>> index = Index([(0, 0), (3, 4), (6, 8)])
    >>> index.query([(0, 0)], k=2)
    Neighbors(distances=array([[0., 5.]]), indices=array([[0, 1]]))
    """

    def __init__(
        self,
        points: ArrayLike,
        metric: str = "minkowski",
        p: float = 2,
        *,
        algorithm: Algorithm = "auto",
        split: Split = "auto",
        leaf_size: int | None = None,
        n_jobs: int | None = None,
        w: ArrayLike | None = None,
        V: ArrayLike | None = None,
        VI: ArrayLike | None = None,
        boxsize: ArrayLike | None = None,
        centre: ArrayLike | None = None,
    ) -> None:
        given, columns = inputs.as_points(points), inputs.column_names(points)
        count, width = given.shape
        space = Space(metric, p, width, columns, w=w, V=V, VI=VI, boxsize=boxsize, centre=centre)
        leaf_size = None if leaf_size is None else inputs.as_whole(leaf_size, "leaf_size")
        recipe = Recipe(space, width, columns, algorithm, split, leaf_size, inputs.as_jobs(n_jobs))
        rows = Built(given, recipe, fit=True)
        self.columns = columns
        """The column names, if the points came as a frame."""
        self._space, self._width, self._first_size = space, width, count
        # Until the first change, a small query needs only the planner, and no ledger is made.
        self._unchanged: Planner | None = rows.planner
        self._first: Any = recipe, stored.own_dtype(given), rows, range(count), count
        self._made: dict[str, Ledger] = {}

    @property
    def _ledger(self) -> Ledger:
        if first := self._first:
            self._made.setdefault("ledger", Ledger(fitted(*first)))  # Of two threads, one wins.
            self._first = None
        return self._made["ledger"]

    def __len__(self) -> int:
        return self._first_size if self._first else self._ledger.now.size

    def __repr__(self) -> str:
        now = self._ledger.now
        space = now.recipe.space
        p = f", p={space.p:g}" if space.name == "minkowski" else ""
        return (
            f"<Index of {now.size:,} x {self._width:,} {now.dtype}, "
            f"metric={space.name!r}{p}, algorithm={self.algorithm!r}>"
        )

    def __sizeof__(self) -> int:
        return self.nbytes

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self._width

    @property
    def nbytes(self) -> int:
        """The memory that the index takes."""
        arrays = {id(array): array for part in self._ledger.now.parts for array in part.arrays()}
        return sum(array.nbytes for array in arrays.values())

    @property
    def algorithm(self) -> str:
        """The path in use: "kd_tree" or "brute", or "auto" until a query has settled it."""
        now = self._ledger.now
        return now.parts[0].planner.algorithm if now.parts else now.recipe.algorithm

    @property
    def points(self) -> NDArray[Any]:
        """A copy of the points, in order of id."""
        return self._ledger.now.values().copy()

    @property
    def ids(self) -> NDArray[np.int64]:
        """The id of each row of `points`."""
        return as_array(self._ledger.now.ids()).astype(np.int64)

    @property
    def next_id(self) -> int:
        """The id of the next row to be added, which also marks a slot with no neighbour."""
        return self._ledger.now.next_id

    def add(self, points: ArrayLike) -> NDArray[np.int64]:
        """Add one point or many, and return their ids. A frame's columns are matched by name.

        >>> index = Index([(0, 0), (3, 4)])
        >>> index.add([(6, 8), (1, 1)])
        array([2, 3])
        """
        rows = inputs.as_queries(points, self._width, self.columns, "points")
        self._unchanged = None
        return self._ledger.add(rows)

    def remove(self, ids: ArrayLike | set[int]) -> None:
        """Take out the rows with these ids, or none if any is absent. Other ids stay as they are.

        >>> index = Index([(0, 0), (3, 4), (6, 8)])
        >>> index.remove(0)
        >>> index.query((0, 0))
        Neighbors(distances=array([[5.]]), indices=array([[1]]))
        """
        distinct = inputs.as_ids(ids)
        self._unchanged = None
        self._ledger.remove(distinct)

    def query(
        self,
        queries: Any = None,
        k: int = 1,
        *,
        max_distance: ArrayLike = math.inf,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        query_groups: ArrayLike | None = None,
        progress: Progress = False,
    ) -> Neighbors:
        """The k nearest rows to each query: distances and ids, both of shape (queries, k).

        A slot with no neighbour holds distance infinity and `next_id`: ``len(index)`` until
        a row is removed.

        Parameters
        ----------
        queries
            One point or many; a frame's columns are matched by name. None asks about every stored
            row, in the order of `ids`, with the row itself left out.
        max_distance
            Leave out rows further than this: one limit, or one for each query.
        mask
            True for each stored row that may be a neighbour.
        groups, query_groups
            A label for each row, and one for each query, which then gets no neighbour with its own
            label. With no queries, `groups` serves for both.
        progress
            True for a bar on standard error, or a function to call with (done, total).
        """
        k = k if type(k) is int and k > 0 else inputs.as_whole(k, "k")
        if mask is groups is query_groups is None and queries is not None and not progress:
            planner, space = self._unchanged, self._space
            if not (is_ready := stored.is_ready(queries, space, self._width)):
                queries = inputs.as_queries(queries, self._width, self.columns)
            radii = (
                NO_LIMIT
                if max_distance is _INF
                else inputs.as_radii(max_distance, "max_distance", len(queries))
            )
            if planner is None:
                if merged := quick.nearest(self._ledger, queries, is_ready, k, radii):
                    return merged
            elif k <= self._first_size and (lane := planner.lane(len(queries), k)):
                few = queries if is_ready else stored.made_ready(queries, space, self.columns)
                if found := lane.nearest(few, radii, ALL_ALLOWED):
                    return _new(Neighbors, found)
        now, question = ask(self._ledger, queries, max_distance, mask, groups, query_groups, k)
        if k > (others := max(now.size - (queries is None), 0)):
            rows = "other rows for each row" if queries is None else "rows"
            raise ValueError(f"k is {k}, but the index has only {others} {rows}; ask for fewer")
        with reporting(progress, question.total, len(now.parts)) as tick:
            return search.nearest(self._ledger, now, question, k, tick)

    def query_radius(
        self,
        queries: ArrayLike | None = None,
        r: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        query_groups: ArrayLike | None = None,
        progress: Progress = False,
    ) -> Hits:
        """The rows within `r` of each query, boundary included, nearest first.

        `r` is one radius, or one for each query. The other options are those of `query`.

        >>> Index([(0, 0), (3, 4), (6, 8)]).query_radius((6, 8), r=5)[0]
        Neighbors(distances=array([0., 5.]), indices=array([2, 1]))
        """
        if mask is groups is query_groups is None and not progress:
            queries, found = self._in_lane(Lane.within, quick.within, queries, r)
            if found is not None:
                return Hits(*found)
        now, question = ask(self._ledger, queries, r, mask, groups, query_groups)
        with reporting(progress, question.total, 2 * len(now.parts)) as tick:
            return search.within(self._ledger, now, question, tick)

    def count(
        self,
        queries: ArrayLike | None = None,
        r: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        query_groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        progress: Progress = False,
    ) -> NDArray[np.int64]:
        """How many rows `query_radius` would give each query, with no memory spent on them.

        With `weights`, a whole number for each stored row, it is the sum of those rows' weights.

        >>> Index([[0], [1], [5]]).count([0], r=2, weights=[10, 20, 40])
        array([30])
        """
        if mask is groups is query_groups is weights is None and not progress:
            queries, counts = self._in_lane(Lane.count, quick.count, queries, r)
            if counts is not None:
                return counts
        now, question = ask(self._ledger, queries, r, mask, groups, query_groups)
        if (loss := search.loss_in_count(now, question)) and self._ledger.weigh(
            loss, now
        ) is not now:
            now, question = ask(self._ledger, queries, r, mask, groups, query_groups)
        whole = as_weights(weights, now)
        with reporting(progress, question.total, len(now.parts)) as tick:
            return search.count(self._ledger, now, question, tick, whole)

    def pairs(self, r: float) -> NDArray[np.int64]:
        """Each pair of rows (i, j) within `r` of each other, with i < j, in no particular order.

        It needs the kd-tree. With no distances to report or sort, it is far quicker than a
        `query_radius` of every row.

        >>> Index([(0, 0), (3, 4), (9, 9)]).pairs(5)
        array([[0, 1]])
        """
        radii, now = inputs.as_radii(r, "r", 1), self._ledger.compact()
        if not now.parts:
            return np.empty((0, 2), np.int64)
        pairs = answer.pairs(now.parts[0].planner, radii)
        if not now.is_plain:
            renumber(pairs, now.parts[0].ids, now.next_id)
        return pairs

    def nearest(self, point: ArrayLike) -> Nearest:
        """The row nearest to one point, and how many nodes of the kd-tree the search visited.

        An index that only ever scans has no nodes, and the count is 0.
        """
        if self._ledger.now.recipe.is_textbook:
            self._ledger.compact()
        now, question = ask(self._ledger, one_point(point, self._width, self.columns), _INF, k=1)
        if not now.size:
            raise ValueError("the index has only 0 rows, so none is nearest; add some first")
        return search.the_nearest(self._ledger, now, question)

    def trace(self, point: ArrayLike) -> NDArray[np.int64]:
        """The nodes that `nearest` visits, in order, as places in the `preorder` list."""
        rows, now = one_point(point, self._width, self.columns), self._ledger.compact()
        query = stored.embedded(rows, now.recipe.space, "queries", self.columns, 0, 1)
        return now.parts[0].planner.tree().trace(query) if now.parts else NO_INTS.copy()

    def preorder(self) -> list[Node]:
        """The nodes of the kd-tree, each followed by its left side and then its right.

        >>> [node.point.tolist() for node in Index([[1], [2], [3]], split="cycle").preorder()]
        [[2], [1], [3]]
        """
        return search.preorder(self._ledger.compact())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the index to a file for `nearkin.load`. If this fails, an old file stays whole."""
        from nearkin import storage

        storage.write(path, "index", *self.state())

    def state(self) -> tuple[Settings, Arrays]:
        """All that defines the index, as plain settings and arrays: what files and pickles hold."""
        if self._ledger.now.is_stale:
            with suppress(ValueError):  # Rows that give no estimate of V or VI can still be saved.
                self._ledger.compact()
        return state_of(self._ledger.now)

    @classmethod
    def from_state(cls, settings: Settings, arrays: Arrays) -> Self:
        """Rebuild an index from its `state`, which is checked like any other input."""
        index = cls(**arguments_in(settings, arrays))
        now = index._ledger.now = restored(index._ledger.now, settings, arrays)
        index.columns = now.recipe.columns
        if now.is_stale or not now.is_plain:
            index._unchanged = None
        return index

    def __copy__(self) -> Self:
        """An index that changes on its own. It shares the built parts, so it needs no rebuild."""
        twin, made = object.__new__(type(self)), {"ledger": self._ledger.fork()}
        vars(twin).update(vars(self), _made=made)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, self.state()

    def _in_lane[Found](
        self,
        search: Callable[[Lane, Any, Any], Found],
        in_parts: Callable[..., Found],
        queries: Any,
        r: Any,
    ) -> tuple[Any, Found | None]:
        """The queries as far as they have been read and, if the job is small, its answer."""
        planner, space = self._unchanged, self._space
        if queries is None:
            return queries, None
        if not (is_ready := stored.is_ready(queries, space, self._width)):
            queries = inputs.as_queries(queries, self._width, self.columns)
        if planner is None:
            radii = inputs.as_radii(r, "r", len(queries))
            return queries, in_parts(self._ledger, queries, is_ready, radii)
        if not (lane := planner.lane(len(queries), RADIUS)):
            return queries, None
        few = queries if is_ready else stored.made_ready(queries, space, self.columns)
        return queries, search(lane, few, inputs.as_radii(r, "r", len(few)))
