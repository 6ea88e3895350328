"""SciPy's KDTree, as a face on Index."""

import math
import os
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.index import Index
from nearkin.inputs import Names, as_numbers, column_names
from nearkin.pair_counts import pairs_by_bin
from nearkin.results import Hits

__all__ = ["KDTree", "cKDTree"]

type Floats = NDArray[np.float64]
type Rows = NDArray[np.int64]

_ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)
_SPARSE_TYPES = ("dok_matrix", "dok_array", "coo_matrix", "coo_array")
_EVERY_CORE = None, -1, os.cpu_count()
_INDEXES_KEPT = 4  # One for each p in use: more would save rebuilding, and hold more memory.
_FEW_HITS = 32  # So many nearest take one walk of the tree, and a radius search takes two.


class KDTree:
    """Exact neighbour search with the methods and conventions of `scipy.spatial.KDTree`.

    The tree keeps its own copy of `data` and chooses its own layout, so `leafsize`,
    `compact_nodes`, `copy_data` and `balanced_tree` change nothing. Nor does `eps`: answers are
    always exact. Searches use every usable core unless `workers` says otherwise.

    >>> tree = KDTree([[0, 0], [3, 4], [9, 9]])
    >>> tree.query([3, 0], k=2)
    (array([3., 4.]), array([0, 1]))
    >>> tree.query_pairs(5)
    {(0, 1)}
    """

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        shape = np.shape(data)
        if len(shape) != 2:
            raise ValueError(f"data must have the shape (n, m), one row a point, not {shape}")
        if leafsize < 1:
            raise ValueError(f"leafsize must be at least 1, not {leafsize}")
        self._n, self._m = map(int, shape)
        self._leafsize = leafsize
        # An Index needs a row. An empty tree gives it one, and masks it out of every search.
        self._mask = None if self._n else np.zeros(1, bool)
        self._euclidean = Index(data if self._n else np.zeros((1, self._m)), boxsize=boxsize)
        self._indexes: dict[tuple[float, int | None], Index] = {}
        self.boxsize = None if boxsize is None else _read_only(np.full(self._m, boxsize))

    @property
    def n(self) -> int:
        """The number of points."""
        return self._n

    @property
    def m(self) -> int:
        """The number of columns."""
        return self._m

    @property
    def leafsize(self) -> int:
        """As it was given."""
        return self._leafsize

    @cached_property
    def data(self) -> Floats:
        """The points, read-only."""
        return _read_only(self._euclidean.points[: self._n])

    @cached_property
    def mins(self) -> Floats:
        """The least value in each column."""
        return _read_only(self.data.min(axis=0) if self._n else np.zeros(self._m))

    @cached_property
    def maxes(self) -> Floats:
        """The greatest value in each column."""
        return _read_only(self.data.max(axis=0) if self._n else np.zeros(self._m))

    def query(
        self,
        x: ArrayLike,
        k: int | Sequence[int] = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = np.inf,
        workers: int | None = None,
    ) -> tuple[Any, Any]:
        """The distances and rows of the `k` nearest points, or of the ranks that `k` lists.

        Both have the leading shape of `x`, then an axis for the neighbours unless `k` is the
        number 1. Only points nearer than `distance_upper_bound` count, and a missing neighbour
        has the distance `inf` and the row `n`.
        """
        ranks, deepest = _ranks(k)
        queries, shape = self._flat(x)
        found = min(deepest, self._n)
        if found and not distance_upper_bound <= 0:
            bound = distance_upper_bound
            distances, rows = self._index(p, workers).query(
                queries,
                found,
                max_distance=math.inf if bound == math.inf else math.nextafter(bound, 0),
            )
        else:
            distances, rows = np.empty((len(queries), 0)), np.empty((len(queries), 0), np.int64)

        if rows.shape[1] < deepest:
            places = np.minimum(np.arange(deepest) if ranks is None else ranks - 1, rows.shape[1])
            distances = np.pad(distances, [(0, 0), (0, 1)], constant_values=np.inf)[:, places]
            rows = np.pad(rows, [(0, 0), (0, 1)], constant_values=self._n)[:, places]
        elif ranks is not None:
            distances, rows = distances.take(ranks - 1, axis=1), rows.take(ranks - 1, axis=1)
        if ranks is not None or deepest > 1:
            shape += rows.shape[1:]
        if not shape:
            return distances.item(), rows[0, 0]
        return distances.reshape(shape), rows.reshape(shape)

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = None,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """A list of the rows within `r` of a point; for many points, an array of such lists.

        Sorted lists, the default for many points, go by row, and others nearest first.
        `return_length` gives the lengths alone, without making the lists.
        """
        queries, shape = self._flat(x)
        index = self._index(p, workers)
        if (
            not shape
            and self._n > _FEW_HITS
            and isinstance(r, float)
            and r >= 0
            and not return_length
        ):
            found = index.query(queries, _FEW_HITS, max_distance=r)[1].tolist()[0]
            if found[-1] == self._n:
                del found[bisect_left(found, self._n) :]  # Empty slots come last.
                if return_sorted:
                    found.sort()
                return found
        radii = r if type(r) is float or not np.ndim(r) else np.broadcast_to(r, shape).ravel()
        if return_length:
            return index.count(queries, radii, mask=self._mask).reshape(shape)[()]
        hits = index.query_radius(queries, radii, mask=self._mask)
        if not shape:
            rows = hits.indices
            if return_sorted:
                rows.sort()
            return rows.tolist()
        lists = self._lists(hits, by_row=return_sorted is None or return_sorted)
        return np.fromiter(lists, object, len(hits)).reshape(shape)

    def query_ball_tree(
        self, other: "KDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """For each point here, the sorted rows of `other` within `r` of it."""
        other = self._partner(other)
        return other._lists(other._within(self.data, r, p), by_row=True)

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> set[tuple[int, int]] | Rows:
        """The pairs of rows (i, j), with i < j, within `r`: as a "set" or an "ndarray"."""
        _check_output_type(output_type, "set", "ndarray")
        pairs = self._index(p).pairs(r)
        if output_type == "set":
            numbers = iter(pairs.ravel().data)  # Each int is made just before it is hashed.
            return set(zip(numbers, numbers, strict=True))
        return pairs

    def count_neighbors(
        self,
        other: "KDTree",
        r: ArrayLike,
        p: float = 2.0,
        weights: ArrayLike | tuple[ArrayLike | None, ArrayLike | None] | None = None,
        cumulative: bool = True,
    ) -> Any:
        """How many pairs of a point here and a point of `other` lie within each radius in `r`.

        With `weights`, a pair counts as the product of its points' weights; give one array for
        each tree, or None for ones. With `cumulative=False`, `r` holds the upper edges of bins.
        """
        radii = np.atleast_1d(np.asarray(r, np.float64))
        if radii.ndim > 1 or np.isnan(radii).any():
            raise ValueError(f"r must be a number or a list of numbers, not {r!r}")
        if not cumulative and (radii[1:] < radii[:-1]).any():
            raise ValueError(f"with cumulative=False, r holds bin edges and must not fall: {r!r}")
        if not isinstance(weights, tuple):
            if weights is not None and other is not self:
                raise ValueError("two trees need a tuple of weights, one array or None for each")
            weights = (weights, weights)
        if len(weights) != 2:
            raise ValueError(
                f"weights is a tuple of {len(weights)}; a tuple holds one array or None for each "
                "of the two trees"
            )
        other = self._partner(other)
        mine, theirs = self._weights(weights[0]), other._weights(weights[1])

        order = np.argsort(radii, kind="stable")
        edges, totals = radii[order], np.zeros(len(radii), int if mine is theirs is None else float)
        first = edges.searchsorted(0)  # A negative radius holds no pair.
        if self._n and other.n and first < len(edges):
            # A count takes whole nodes of the tree that it searches, so that is the larger one.
            sides = sorted([(self, mine), (other, theirs)], key=lambda side: side[0].n)
            (asker, its), (tree, own) = sides
            totals[first:] = pairs_by_bin(tree._index(p), own, asker.data, its, edges[first:])
        if cumulative:
            totals[order] = totals.cumsum()
        return totals if np.ndim(r) else totals.item()

    def sparse_distance_matrix(
        self, other: "KDTree", max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """The distances, up to `max_distance`, from the points here to those of `other`.

        `output_type` is "dok_matrix", "dok_array", "coo_matrix", "coo_array", "dict", or
        "ndarray" for records with the fields i, j and v.
        """
        _check_output_type(output_type, *_SPARSE_TYPES, "dict", "ndarray")
        other = self._partner(other)
        if self._n <= other.n:  # The fewer points ask.
            hits = other._within(self.data, max_distance, p)
            i, j, distances = _owners(hits), hits.indices, hits.distances
        else:
            hits = self._within(other.data, max_distance, p)
            i, j, distances = hits.indices, _owners(hits), hits.distances
        if output_type == "dict":
            keys = zip(_ints(i, self._n), _ints(j, other.n), strict=True)
            return dict(zip(keys, distances.tolist(), strict=True))
        if output_type == "ndarray":
            entries = np.empty(len(i), _ENTRY)
            entries["i"], entries["j"], entries["v"] = i, j, distances
            return entries

        from scipy import sparse

        layout, kind = output_type.split("_")
        matrix = getattr(sparse, f"coo_{kind}")((distances, (i, j)), shape=(self._n, other.n))
        if layout == "coo":
            return matrix
        matrix.has_canonical_format = True  # No pair comes twice, so spare the sort that checks.
        return matrix.todok()

    def _index(self, p: float, workers: int | None = None) -> Index:
        if p == 2 and workers in _EVERY_CORE:
            return self._euclidean
        if (index := self._indexes.get((p, workers))) is None:
            points = self._euclidean.state()[1]["points"]  # Not a copy, where that can be avoided.
            index = Index(points, p=p, n_jobs=workers, boxsize=self.boxsize)
            # Replaced whole, so that threads which share the tree never see it change.
            self._indexes = dict([*self._indexes.items(), ((p, workers), index)][-_INDEXES_KEPT:])
        return index

    def _flat(self, x: ArrayLike) -> tuple[NDArray[Any], tuple[int, ...]]:
        """The points of `x` as rows, and the shape in which they came."""
        if type(x) is np.ndarray and x.ndim:
            if x.ndim == 1 and len(x) == self._m:
                return x[None], ()
            points = x
        else:
            points = self._aligned(np.atleast_1d(as_numbers(x, "x")), column_names(x))
        if points.shape[-1] != self._m:
            raise ValueError(
                f"x must consist of vectors of length {self._m} but has the shape {points.shape}"
            )
        return points.reshape(-1, self._m), points.shape[:-1]

    def _aligned(self, points: NDArray[Any], names: Names | None) -> NDArray[Any]:
        """The tree's own columns in another order are matched by name; others go by position."""
        own = self._euclidean.columns
        if own and names and own != names and sorted(own) == sorted(set(names)):
            return points[..., [names.index(name) for name in own]]
        return points

    def _partner(self, other: "KDTree") -> "KDTree":
        """`other`, which may be SciPy's, as a tree with this one's box and order of columns."""
        if not all(hasattr(other, name) for name in ("data", "m", "boxsize")):
            raise TypeError(f"other must be a KDTree, not {type(other).__name__}")
        if other.m != self._m:
            raise ValueError(f"the trees must have equal columns, not {self._m} and {other.m}")
        if not isinstance(other, KDTree):
            return KDTree(other.data, boxsize=self.boxsize)
        names = other._euclidean.columns
        if names == self._euclidean.columns and np.all(other.boxsize == self.boxsize):
            return other
        return KDTree(self._aligned(other.data, names), boxsize=self.boxsize)

    def _weights(self, weights: ArrayLike | None) -> Floats | None:
        if weights is not None and np.shape(weights) != (self._n,):
            raise ValueError(
                f"a tree of {self._n} points needs {self._n} weights, not {np.shape(weights)}"
            )
        return None if weights is None else np.array(weights, np.float64)

    def _within(self, points: Floats, r: float, p: float) -> Hits:
        return self._index(p).query_radius(points, r, mask=self._mask)

    def _lists(self, hits: Hits, by_row: bool) -> list[list[int]]:
        rows = hits.indices
        if by_row:  # Lifting each query's rows above the last's lets one sort do for all.
            lift = _owners(hits) * self._n
            rows += lift
            rows.sort()
            rows -= lift
        numbers = _ints(rows, self._n)
        return [numbers[start:stop] for start, stop in pairwise(hits.offsets.tolist())]


cKDTree = KDTree


def _read_only(values: ArrayLike) -> Floats:
    floats = np.asarray(values, np.float64)
    floats.flags.writeable = False
    return floats


def _ranks(k: Any) -> tuple[Rows | None, int]:
    """The ranks if `k` lists them, and the deepest rank asked for."""
    if type(k) is int and k >= 1:
        return None, k
    if type(k) is list and k and all(type(rank) is int and rank >= 1 for rank in k):
        return np.array(k), max(k)
    ranks = np.asarray(k)
    numbers = ranks.dtype.kind in "iuf" and ranks.ndim <= 1 and ranks.size
    if not (numbers and np.all((ranks >= 1) & (ranks < np.inf) & (ranks == np.floor(ranks)))):
        raise ValueError(f"k must be an integer or a sequence of integers, from 1 up, not {k!r}")
    return ranks.astype(np.int64) if ranks.ndim else None, int(ranks.max())


def _check_output_type(given: str, *known: str) -> None:
    if given not in known:
        raise ValueError(f"output_type must be one of {', '.join(known)}, not {given!r}")


def _owners(hits: Hits) -> Rows:
    """The query of each hit."""
    return np.arange(len(hits)).repeat(np.diff(hits.offsets))


def _ints(rows: Rows, size: int) -> list[int]:
    """Row numbers below `size`. Where they repeat, sharing the objects saves time and memory."""
    shared = len(rows) > 2 * size
    numbers: list[int] = (np.arange(size).astype(object)[rows] if shared else rows).tolist()
    return numbers
