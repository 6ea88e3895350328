"""Classification and regression on sharded points, with the votes of the single estimators."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nearkin import inputs
from nearkin.distributed import sources
from nearkin.distributed.ballots import Ballots, Canvass, Electorate
from nearkin.distributed.graph import Graph, runs
from nearkin.distributed.index import ShardedIndex
from nearkin.distributed.shards import Shards
from nearkin.learn import WEIGHTINGS, Labels, Poll, Values, Weights
from nearkin.learn.counting import Floats, Ints
from nearkin.learn.distinct import encode
from nearkin.learn.poll import Roll


class _Model:
    """What the classifier and the regressor share."""

    _shards: Shards | None = None

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        ties: str = "fair",
        metric: str = "minkowski",
        p: float = 2,
        shards: int | Sequence[int] | None = None,
        memory: int | str | None = None,
        **options: Any,
    ) -> None:
        if not (weights is None or callable(weights) or weights in WEIGHTINGS):
            raise ValueError(f"weights is {weights!r}; expected one of {', '.join(WEIGHTINGS)}")
        if ties not in ("fair", "first"):
            raise ValueError(f"ties is {ties!r}; expected 'fair' or 'first'")
        inspect.signature(ShardedIndex).bind(None, **options)  # Refuses any that it does not take.
        self.n_neighbors, self.weights = n_neighbors, weights
        self._options = {"metric": metric, "p": p, "shards": shards, "memory": memory, **options}
        self._ties = ties

    def fit(self, X: Any, y: Any) -> Self:
        """Index `X`, which is anything that ShardedIndex takes. `y` may be a Dask collection."""
        points = (source := sources.as_points(X)).array
        sources.as_k(self.n_neighbors, "n_neighbors", len(points))
        says = self._says(_as_y(y, points.chunks[0]))
        self._shards = Shards(Electorate, source, says, ties=self._ties, **self._options)
        return self

    def _says(self, y: da.Array) -> da.Array:
        raise NotImplementedError

    def _fitted(self) -> Shards:
        if self._shards is None:
            raise ValueError(f"this {type(self).__name__} is not fitted yet; call fit(X, y) first")
        return self._shards

    def _count(self, X: Any, count: Callable[..., Any], dtype: Any, *width: int) -> Any:
        """What `count(says, poll, k, weights)` gives for each query."""
        shards = self._fitted()
        k = sources.as_k(self.n_neighbors, "n_neighbors", len(shards.points))
        if X is None:
            raise TypeError("X is None; give the rows to predict: there is no leave-one-out here")
        queries = sources.as_queries(X, shards.points.shape[1], shards.names)
        answers = shards.search(Canvass(k), queries, 2 * k + sum(width) // 2)
        vote = partial(_vote, count, k, self._ties == "fair", self.weights)
        return shards.deliver(queries, answers.array(vote, dtype, *width))[0]


class ShardedClassifier(_Model):
    """Classify by a vote of the k nearest rows of all the shards.

    `n_neighbors`, `weights` and `ties` are those of `KNeighborsClassifier`, and the other
    arguments those of `ShardedIndex`. Dask queries give Dask arrays.
    """

    def predict(self, X: Any) -> Any:
        """The class of each row of `X`."""
        self._fitted()
        return self._count(X, self._election.winners, self.classes_.dtype)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`."""
        self._fitted()
        return self._count(X, self._election.shares, np.float64, len(self.classes_))

    def score(self, X: Any, y: Any) -> float:
        """The share of the rows of `X` that get the class in `y`."""
        predicted = _as_lazy(self.predict(X))
        truth = _by_chunk(_labels, _as_y(y, predicted.chunks[0]), object)
        right = da.map_blocks(np.equal, predicted, truth.rechunk(predicted.chunks), dtype=bool)
        return float(self._fitted().compute(right.sum())[0] / len(right))

    def _says(self, y: da.Array) -> da.Array:
        graph, sizes = Graph(), y.chunks[0]
        parts = graph.cut(y, sizes)
        surveys = [
            graph.call("classes", _classes, part, run.start)
            for part, run in zip(parts, runs(sizes), strict=True)
        ]
        seen, counts = zip(*dask.compute(*graph.delayed(surveys)), strict=True)
        self.classes_, numbers = encode(np.concatenate(seen))
        self._election = _Election(self.classes_, np.bincount(numbers, np.concatenate(counts)))
        coded = [
            graph.call("encode", _codes, part, numbers[run])
            for part, run in zip(parts, runs(list(map(len, seen))), strict=True)
        ]
        return graph.array(coded, sizes, np.int32)


class ShardedRegressor(_Model):
    """Predict the weighted mean of the k nearest rows of all the shards.

    `n_neighbors`, `weights` and `ties` are those of `KNeighborsRegressor`, and the other
    arguments those of `ShardedIndex`. Dask queries give Dask arrays.
    """

    def predict(self, X: Any) -> Any:
        """The mean for each row of `X`."""
        return self._count(X, _means, np.float64)

    def score(self, X: Any, y: Any) -> float:
        """R², the share of the variance of `y` that the predictions for `X` explain."""
        predicted = _as_lazy(self.predict(X))
        truth = self._says(_as_y(y, predicted.chunks[0]))
        error, variance = self._fitted().compute(((predicted - truth) ** 2).mean(), truth.var())
        return float(1 - error / variance if variance else error == 0)

    def _says(self, y: da.Array) -> da.Array:
        return _by_chunk(_values, y, np.float64)


def _as_y(y: Any, chunks: tuple[int, ...]) -> da.Array:
    return _as_lazy(sources.as_column(y, "y", sum(chunks), _checked_y), (chunks,))


def _as_lazy(column: sources.Rows, chunks: Any = -1) -> da.Array:
    return column if isinstance(column, da.Array) else da.from_array(column, chunks, name=False)


def _by_chunk(convert: Callable[[Any, int], Any], y: da.Array, dtype: Any) -> da.Array:
    """What `convert(chunk, number of its first row)` makes of `y`."""
    graph, sizes = Graph(), y.chunks[0]
    parts = zip(graph.cut(y, sizes), runs(sizes), strict=True)
    return graph.array([graph.call("y", convert, it, at.start) for it, at in parts], sizes, dtype)


def _checked_y(y: Any, count: int) -> NDArray[Any]:
    if np.shape(y) != (count,):
        raise ValueError(f"y has shape {np.shape(y)}; give one value for each of {count} rows")
    # Among strings in a list, NumPy would spell out a number or a NaN.
    values: NDArray[Any] = np.asanyarray(pd.Series(y) if isinstance(y, list | tuple) else y)
    return values


def _refuse(y: NDArray[Any], faulty: NDArray[np.bool_], first: int, advice: str) -> None:
    for row in np.flatnonzero(faulty | np.ma.getmaskarray(y))[:1]:
        raise ValueError(f"y is {y[row]} at row {first + row}; {advice}")


def _values(y: NDArray[Any], first: int) -> Floats:
    values = inputs.as_numbers(y, "y").astype(np.float64)
    _refuse(y, ~np.isfinite(values), first, "every value must be finite, so drop the row")
    return values


def _labels(y: NDArray[Any], first: int) -> NDArray[np.object_]:
    _refuse(y, pd.isna(y), first, "drop the rows with no label")
    return y.astype(object)


def _classes(y: NDArray[Any], first: int) -> tuple[NDArray[Any], Ints]:
    """The distinct labels of a chunk, and how many rows have each."""
    _refuse(y, pd.isna(y), first, "drop the rows with no label")
    if y.dtype.kind == "f":
        _refuse(y, np.isinf(y) | (y != y.round()), first, "to predict numbers use ShardedRegressor")
    classes, codes = encode(y)
    return classes, np.bincount(codes)


def _codes(y: NDArray[Any], numbers: Ints) -> NDArray[np.int32]:
    return numbers.astype(np.int32).take(encode(y)[1])


def _vote(count: Callable[..., Any], k: int, fair: bool, weights: Weights, ballots: Ballots) -> Any:
    ballots = ballots.aligned()
    return count(ballots.says, ballots.poll(k, fair, callable(weights)), k, weights)


def _means(says: Floats, poll: Poll, k: int, weights: Weights) -> Floats:
    return Values(says).predict(poll, k, weights)


@dataclass(frozen=True)
class _Election:
    classes: NDArray[Any]
    sizes: NDArray[Any]

    def winners(self, says: Ints, poll: Poll, k: int, weights: Weights) -> NDArray[Any]:
        winners = _SomeLabels(says, self.sizes).predict(poll, k, weights)
        if (winners < 0).any():
            raise ValueError("the weights function gave 0 to every neighbour of a query")
        return self.classes.take(winners)

    def shares(self, says: Ints, poll: Poll, k: int, weights: Weights) -> Floats:
        return _SomeLabels(says, self.sizes).shares(poll, k, weights)


class _SomeLabels(Labels):
    """The classes of some rows. A tied vote still goes to the class that is larger among all."""

    def __init__(self, codes: Ints, sizes: Floats) -> None:
        # The copy is aligned, as kernels need; an array that crossed a network may not be.
        self.classes, self.codes, self._sizes = np.arange(len(sizes)), codes, sizes.copy()

    def _pool(self, roll: Roll) -> Any:
        tally, _, members = super()._pool(roll)
        return tally, self._sizes, members
