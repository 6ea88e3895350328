"""What the training rows say, classes or numbers, and the predictions that a poll makes of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.learn.counting import Classes, Floats, Ints, Moments, Scratch, Tally, average, elect
from nearkin.learn.distinct import encode
from nearkin.learn.poll import NO_INTS, ONES, Batch, Poll, Roll, Weights, sum_by

Table = TypeVar("Table")


class Target(ABC, Generic[Table]):
    """One thing to predict. In every method, a k of None is the poll's own."""

    _pooled: tuple[Roll, Table] | None = None

    @abstractmethod
    def predict(self, poll: Poll, k: int | None = None, weights: Weights = None) -> NDArray[Any]:
        """The number of each query's class, or its mean."""

    @abstractmethod
    def errors(self, poll: Poll, k: int | None = None, weights: Weights = None) -> Floats:
        """The squared error for each row that the poll leaves out."""

    @abstractmethod
    def score(self, poll: Poll, k: int | None = None, weights: Weights = None) -> float:
        """Accuracy or R² over the rows that the poll leaves out."""

    @abstractmethod
    def _pool(self, roll: Roll) -> Table:
        """Sum up what each voter's rows say."""

    def _table(self, roll: Roll, size: int) -> Table:
        pooled = self._pooled
        if pooled is None or pooled[0] is not roll:
            if size != roll.rows:
                raise ValueError(f"the target has {size} rows, but the voters have {roll.rows}")
            pooled = self._pooled = roll, self._pool(roll)
        return pooled[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pooled"}


class Labels(Target[tuple[Tally, Floats, Tally]]):
    """The class of each training row."""

    class_weights: Floats | None = None
    """A factor on the votes for each class. Set it before the first count."""

    def __init__(self, labels: ArrayLike) -> None:
        self.classes, self.codes = encode(labels)

    @property
    def sizes(self) -> Ints:
        """The number of rows in each class."""
        return np.bincount(self.codes)

    def vote(
        self, poll: Poll, k: int | None = None, weights: Weights = None
    ) -> tuple[Ints, Floats]:
        """The number of each query's class and its share of the vote; -1 and 0 if nobody votes."""
        winners, shares = self._elect(poll, k, weights, 1)
        return winners, shares[:, 0]

    def predict(self, poll: Poll, k: int | None = None, weights: Weights = None) -> Ints:
        return self.vote(poll, k, weights)[0]

    def shares(self, poll: Poll, k: int | None = None, weights: Weights = None) -> Floats:
        """Each class's share of each vote. The winner of a tie is lifted by an ulp."""
        return self.tally(poll, k, weights)[1]

    def tally(
        self, poll: Poll, k: int | None = None, weights: Weights = None
    ) -> tuple[Ints, Floats]:
        """The results of `predict` and `shares` together."""
        winners, shares = self._elect(poll, k, weights, len(self.classes))
        return winners, shares

    def errors(self, poll: Poll, k: int | None = None, weights: Weights = None) -> Floats:
        misses = self.shares(poll, k, weights)
        misses[np.arange(poll.size), self.codes[_rows(poll)]] -= 1
        return np.einsum("ij,ij->i", misses, misses)  # type: ignore[no-any-return]

    def score(self, poll: Poll, k: int | None = None, weights: Weights = None) -> float:
        truth = self.codes[_rows(poll)]
        right = self.predict(poll, k, weights) == truth
        if self.class_weights is None:
            return _mean(right, poll)
        # Plain accuracy would favour the settings that undo the class weights.
        return _mean(right * self.class_weights[truth], poll) / _mean(
            self.class_weights[truth], poll
        )

    def _elect(self, poll: Poll, k: int | None, weights: Weights, columns: int) -> list[Any]:
        tally, sizes, members = self._table(poll.roll, len(self.codes))

        def count(batch: Batch) -> list[Any]:
            groups = NO_INTS if poll.rows is None else poll.rows[batch.queries]
            if poll.roll.groups is not None:
                groups = poll.roll.groups[groups]
            size, rule = len(batch.lists.offsets) - 1, poll.rule(batch.lists, k, weights)
            out = [np.empty(size, np.int64), np.zeros((size, columns))]
            classes = Classes(sizes, groups, members)
            reuse = columns == 1 and poll.rows is None and size > len(tally.offsets) > 0
            scratch = Scratch(
                np.zeros((2, len(sizes))),
                np.zeros((2, len(sizes) + 1), np.int64),
                np.zeros(2 * poll.roll.size, np.int64) if reuse else NO_INTS,
            )
            elect(batch.lists, rule, tally, classes, scratch, *out)
            return out

        return _gather(poll, count) or [NO_INTS, np.zeros((0, columns))]

    def _pool(self, roll: Roll) -> tuple[Tally, Floats, Tally]:
        votes = roll.weights
        if self.class_weights is not None:
            votes = self.class_weights[self.codes] * (1.0 if votes is None else votes)
        tally = self._tally(roll.voters, votes, roll.row_places)
        if roll.cancellers is not None:
            minus = self._tally(roll.cancellers - len(tally.offsets) + 1, votes, roll.row_places)
            tally = Tally(
                np.concatenate([tally.offsets, minus.offsets[1:] + len(tally.labels)]),
                np.concatenate([tally.labels, minus.labels]),
                np.concatenate([tally.votes, -minus.votes]),
                np.concatenate([tally.places, -minus.places]),
            )
        sizes = sum_by(self.codes, roll.weights, len(self.classes))
        return tally, sizes, self._tally(roll.groups, roll.weights, None)

    def _tally(self, sets: Ints | None, votes: Floats | None, places: Floats | None) -> Tally:
        """One cell for each class within each set of rows; None makes each row a set."""
        if sets is None:
            votes, places = (ONES if part is None else part for part in (votes, places))
            return Tally(NO_INTS, self.codes.astype(np.int32), votes, places)
        keys, cells = encode(sets * len(self.classes) + self.codes)
        owners, labels = np.divmod(keys, len(self.classes))
        offsets = np.concatenate([[0], np.bincount(owners).cumsum()])
        sums = sum_by(cells, votes, len(keys))
        return Tally(
            offsets,
            labels.astype(np.int32),
            sums,
            sums if places is votes else sum_by(cells, places, len(keys)),
        )


class Values(Target[Moments]):
    """A number for each training row."""

    def __init__(self, values: ArrayLike) -> None:
        self.values: Floats = np.array(values, np.float64, order="C")

    def average(
        self, poll: Poll, k: int | None = None, weights: Weights = None
    ) -> tuple[Floats, Floats]:
        """The weighted mean and standard deviation of each query's voters; NaN if it has none."""
        means, spreads = self._average(poll, k, weights, spread=True)
        return means, spreads

    def predict(self, poll: Poll, k: int | None = None, weights: Weights = None) -> Floats:
        return self._average(poll, k, weights, spread=False)[0]

    def errors(self, poll: Poll, k: int | None = None, weights: Weights = None) -> Floats:
        return (self.predict(poll, k, weights) - self.values[_rows(poll)]) ** 2

    def score(self, poll: Poll, k: int | None = None, weights: Weights = None) -> float:
        truth = self.values[_rows(poll)]
        error = _mean(self.errors(poll, k, weights), poll)
        variance = _mean((truth - _mean(truth, poll)) ** 2, poll)
        return 1 - error / variance if variance else float(error == 0)

    def _average(self, poll: Poll, k: int | None, weights: Weights, spread: bool) -> list[Floats]:
        moments = self._table(poll.roll, len(self.values))

        def count(batch: Batch) -> list[Any]:
            out = [np.empty(len(batch.lists.offsets) - 1) for _ in range(1 + spread)]
            rule = poll.rule(batch.lists, k, weights)
            average(batch.lists, rule, moments, out[0], out[1] if spread else ONES)
            return out

        return _gather(poll, count) or [ONES, ONES]

    def _pool(self, roll: Roll) -> Moments:
        votes = roll.total(roll.weights)
        if roll.voters is None:
            return Moments(votes, self.values, ONES)
        divisors = np.where(votes == 0, 1.0, votes)
        weights = 1.0 if roll.weights is None else roll.weights
        means = roll.total(self.values * weights) / divisors
        squares = np.zeros(roll.size)
        for voters in (roll.voters, roll.cancellers):
            if voters is not None:
                squares += sum_by(voters, (self.values - means[voters]) ** 2 * weights, roll.size)
        return Moments(votes, means, squares / np.abs(divisors))


def score_grid(
    target: Target[Any], poll: Poll, ks: Sequence[int], weightings: Sequence[Weights]
) -> Floats:
    """The leave-one-out score for each k (a row) and weighting (a column), from one search."""
    poll = poll.keep()
    return np.array([[target.score(poll, k, weights) for weights in weightings] for k in ks])


def _gather(poll: Poll, count: Callable[[Batch], list[Any]]) -> list[Any]:
    """Count each batch, and put together arrays with a row for each query."""
    wholes: list[Any] = []
    for batch in poll.batches():
        parts = count(batch)
        if not wholes:
            if len(parts[0]) == poll.size:
                wholes = parts
                continue
            wholes = [np.empty((poll.size, *part.shape[1:]), part.dtype) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[batch.queries] = part
    return wholes


def _rows(poll: Poll) -> Ints:
    if poll.rows is None:
        raise ValueError("only a poll from `poll_left_out` has known answers to compare with")
    return poll.rows


def _mean(terms: NDArray[Any], poll: Poll) -> float:
    """The weighted mean over the rows left out, whatever their order."""
    if poll.roll.weights is None:
        return float((terms if terms.dtype == bool else np.sort(terms)).sum() / len(terms))
    weights = poll.roll.weights[_rows(poll)]
    return float(np.sort(terms * weights).sum() / np.sort(weights).sum())
