"""Index and distance: the only doors to the engine."""

import math
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin import inputs, stored
from nearkin.engine import answer
from nearkin.engine.answer import Question
from nearkin.engine.distance import Floats, between
from nearkin.engine.plan import Planner, choose_layout
from nearkin.engine.request import ALL_ALLOWED, NO_INTS, NO_LIMIT
from nearkin.engine.threads import Crew
from nearkin.metrics import Space
from nearkin.progress import Progress, reporting
from nearkin.results import Hits, Nearest, Neighbors, Node

Algorithm = Literal["auto", "kd_tree", "brute"]
Split = Literal["auto", "cycle", "variance"]

_INF, _new = math.inf, tuple.__new__  # One query is so quick that even these lookups show.


def distance(
    a: ArrayLike,
    b: ArrayLike,
    metric: str = "minkowski",
    p: float = 2,
    *,
    w: ArrayLike | None = None,
    V: ArrayLike | None = None,
    VI: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
) -> float:
    """The distance between two points, as an `Index` with the same options reports it.

    >>> distance((1, 1), (4, 4), p=1)
    6.0
    """
    pair = inputs.as_pair(a, b)
    space = Space(
        metric, p, pair.shape[1], inputs.column_names(a), w=w, V=V, VI=VI, boxsize=boxsize
    )
    needed = {"seuclidean": "V", "mahalanobis": "VI"}.get(space.name)
    if needed and needed not in space.options:
        raise ValueError(f"metric {space.name!r} needs {needed}: two points give no estimate")
    inputs.check_range(pair, "the pair (a, b)", space.largest_of(pair), None)
    space.fit(pair)
    pair = space.embed(pair, "the pair (a, b)")
    return float(between(space.metric(pair), pair[0], pair[1]))


class Index:
    """Exact nearest-neighbour search over a fixed set of points.

    Neighbours come in order of (distance, row number), with the same bits for every algorithm,
    thread count, batch size and processor. Any number of threads may query one index.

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
    ) -> None:
        given = inputs.as_points(points)
        self._shape: tuple[int, int] = given.shape
        self.columns = inputs.column_names(points)
        """The column names, if the points came as a frame."""
        self._space = space = Space(
            metric, p, self._shape[1], self.columns, w=w, V=V, VI=VI, boxsize=boxsize
        )
        self._dtype = stored.own_dtype(given)
        leaf_size = None if leaf_size is None else inputs.as_whole(leaf_size, "leaf_size")
        n_jobs = inputs.as_jobs(n_jobs)
        self._settings = {
            "algorithm": algorithm,
            "split": split,
            "leaf_size": leaf_size,
            "n_jobs": n_jobs,
        }
        layout = choose_layout(algorithm, split, leaf_size, self._shape)
        crew = Crew(n_jobs)
        # A tree copies the points as it arranges them, so a plain metric needs no copy before that.
        copy = layout.algorithm != "kd_tree" or not space.is_plain
        values, ordinary = stored.checked(given, space, self.columns, copy, crew)
        space.fit(values)
        store = stored.as_store(values, space, crew)
        self._unmapped = values if store.values is not values or space.has_frames else None
        self._planner = Planner(store, stored.metric_for(store, space, ordinary), layout, crew)

    def __len__(self) -> int:
        return self._shape[0]

    def __repr__(self) -> str:
        p = f", p={self._space.p:g}" if self._space.name == "minkowski" else ""
        return (
            f"<Index of {len(self):,} x {self._shape[1]:,} {self._dtype}, "
            f"metric={self._space.name!r}{p}, algorithm={self.algorithm!r}>"
        )

    def __sizeof__(self) -> int:
        return self.nbytes

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def nbytes(self) -> int:
        """The memory that the index takes."""
        arrays = {id(array): array for array in (*self._planner.arrays(), self._unmapped)}
        return sum(array.nbytes for array in arrays.values() if array is not None)

    @property
    def algorithm(self) -> str:
        """The path in use: "kd_tree" or "brute", or "auto" until a query has settled it."""
        return self._planner.algorithm

    @property
    def points(self) -> NDArray[Any]:
        """A copy of the points, in row order."""
        return self._values().astype(self._dtype)

    def query(
        self,
        queries: Any = None,
        k: int = 1,
        *,
        max_distance: ArrayLike = math.inf,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        progress: Progress = False,
    ) -> Neighbors:
        """The k nearest rows to each query: distances and row numbers, both of shape (queries, k).

        A slot with no neighbour holds distance infinity and row number ``len(index)``.

        Parameters
        ----------
        queries
            One point or many; a frame's columns are matched by name. None asks about every stored
            row, with the row itself left out.
        max_distance
            Leave out rows further than this: one limit, or one for each query.
        mask
            True for each stored row that may be a neighbour.
        groups
            With no queries: a label for each row, which then gets no neighbour with its own label.
        progress
            True for a bar on standard error, or a function to call with (done, total).
        """
        k = k if type(k) is int and k > 0 else inputs.as_whole(k, "k")
        if k > (others := self._shape[0] - (queries is None)):
            rows = "other rows for each row" if queries is None else "rows"
            raise ValueError(f"k is {k}, but the index has only {others} {rows}; ask for fewer")
        if mask is groups is None and queries is not None and not progress:
            if not (is_ready := stored.is_ready(queries, self._space)):
                queries = inputs.as_queries(queries, self._shape[1], self.columns)
            if lane := self._planner.lane(len(queries), k):
                few = queries if is_ready else stored.made_ready(queries, self._space, self.columns)
                radii = (
                    NO_LIMIT
                    if max_distance is _INF
                    else inputs.as_radii(max_distance, "max_distance", len(few))
                )
                if found := answer.at_once(lane, few, k, radii, ALL_ALLOWED):
                    return _new(Neighbors, found)
        question = self._ask(queries, max_distance, "max_distance", mask, groups)
        with reporting(progress, question.total) as tick:
            return Neighbors(*answer.nearest(self._planner, question, k, tick))

    def query_radius(
        self,
        queries: ArrayLike | None = None,
        r: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        progress: Progress = False,
    ) -> Hits:
        """The rows within `r` of each query, boundary included, nearest first.

        `r` is one radius, or one for each query. The other options are those of `query`.

        >>> Index([(0, 0), (3, 4), (6, 8)]).query_radius((6, 8), r=5)[0]
        Neighbors(distances=array([0., 5.]), indices=array([2, 1]))
        """
        question = self._ask(queries, r, "r", mask, groups)
        with reporting(progress, question.total, passes=2) as tick:
            return Hits(*answer.within(self._planner, question, tick))

    def count(
        self,
        queries: ArrayLike | None = None,
        r: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        progress: Progress = False,
    ) -> NDArray[np.int64]:
        """How many rows `query_radius` would give each query, with no memory spent on them.

        With `weights`, a whole number for each stored row, it is the sum of those rows' weights.

        >>> Index([[0], [1], [5]]).count([0], r=2, weights=[10, 20, 40])
        array([30])
        """
        question = self._ask(queries, r, "r", mask, groups)
        whole = None if weights is None else inputs.as_weights(weights, len(self))
        with reporting(progress, question.total) as tick:
            return answer.count(self._planner, question, tick, whole)

    def pairs(self, r: float) -> NDArray[np.int64]:
        """Each pair of rows (i, j) within `r` of each other, with i < j, in no particular order.

        It needs the kd-tree. With no distances to report or sort, it is far quicker than a
        `query_radius` of every row.

        >>> Index([(0, 0), (3, 4), (9, 9)]).pairs(5)
        array([[0, 1]])
        """
        return answer.pairs(self._planner, inputs.as_radii(r, "r", 1))

    def nearest(self, point: ArrayLike) -> Nearest:
        """The row nearest to one point, and how many nodes of the kd-tree the search visited.

        An index that only ever scans has no nodes, and the count is 0.
        """
        visited = 0 if self._planner.layout.algorithm == "brute" else len(self.trace(point))
        found = self.query(self._one_point(point))
        row = int(found.indices[0, 0])
        values = (
            self._planner.some_rows(found.indices[0]).values[0]
            if self._unmapped is None
            else self._unmapped[row]
        )
        return Nearest(values.astype(self._dtype), row, float(found.distances[0, 0]), visited)

    def trace(self, point: ArrayLike) -> NDArray[np.int64]:
        """The nodes that `nearest` visits, in order, as places in the `preorder` list."""
        question = self._ask(self._one_point(point), math.inf, "", None, None)
        return self._planner.tree().trace(question.batch(slice(0, 1)))

    def preorder(self) -> list[Node]:
        """The nodes of the kd-tree, each followed by its left side and then its right.

        >>> [node.point.tolist() for node in Index([[1], [2], [3]], split="cycle").preorder()]
        [[2], [1], [3]]
        """
        points = self.points
        return [
            Node(depth, axis, cut, points[rows[0]] if len(rows) == 1 else None, rows, left, right)
            for depth, axis, cut, rows, left, right in self._planner.tree().preorder()
        ]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the index to a file for `nearkin.load`. If this fails, an old file stays whole."""
        from nearkin import storage

        storage.write(path, "index", *self.state())

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """All that defines the index, as plain settings and arrays: what files and pickles hold."""
        space = self._space
        settings = {"metric": space.name, "p": space.p, "columns": self.columns, **self._settings}
        return settings, {"points": self._values().astype(self._dtype, copy=False), **space.options}

    @classmethod
    def from_state(cls, settings: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Self:
        """Rebuild an index from its `state`, which is checked like any other input."""
        settings = settings | arrays
        columns = settings.pop("columns")
        index = cls(**settings)
        if columns is not None and len(columns) != index.shape[1]:
            raise ValueError(f"{len(columns)} names were given for {index.shape[1]} columns")
        index.columns = None if columns is None else tuple(map(str, columns))
        return index

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, self.state()

    def _values(self) -> NDArray[Any]:
        """The points in their stored type, as a view that cannot be written to."""
        values = (
            self._planner.by_row().values if self._unmapped is None else self._unmapped
        ).view()
        values.flags.writeable = False
        return values

    def _one_point(self, point: ArrayLike) -> NDArray[Any]:
        rows = inputs.as_queries(point, self._shape[1], self.columns)
        if len(rows) != 1:
            raise ValueError(f"expected one point, but got {len(rows)}; use query() for many")
        return rows

    def _ask(self, queries: Any, radius: Any, radius_name: str, mask: Any, groups: Any) -> Question:
        space, (count, width) = self._space, self._shape
        if groups is not None and queries is not None:
            raise ValueError("groups is for a self-query: leave the queries out, or use mask")
        rows = (
            self._values() if queries is None else inputs.as_queries(queries, width, self.columns)
        )

        def batch(run: slice) -> Floats:
            return stored.embedded(
                rows[run], space, "queries", self.columns, run.start, self._planner.n_jobs
            )

        return Question(
            len(rows),
            batch,
            NO_LIMIT if radius is math.inf else inputs.as_radii(radius, radius_name, len(rows)),
            ALL_ALLOWED
            if mask is None
            else ALL_ALLOWED._replace(flags=inputs.as_mask(mask, count)),
            0 if queries is None else -1,
            NO_INTS if groups is None else inputs.as_groups(groups, count),
        )
