"""What the training rows say, classes or numbers, and the predictions that a poll makes of it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.learn.counting import (
    Classes,
    Floats,
    Ints,
    Lists,
    Moments,
    Scratch,
    Tally,
    average,
    elect,
)
from nearkin.learn.distinct import encode, merged_labels
from nearkin.learn.growth import extended
from nearkin.learn.poll import NO_INTS, ONES, Batch, Poll, Roll, Weights, followed, in_parts, sum_by


class Target[Table](ABC):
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

    @abstractmethod
    def _extend(self, table: Table, first: int, more: Roll) -> Table:
        """The table with a voter for each of the rows from `first` on, whose roll is `more`."""

    def _table(self, roll: Roll, size: int) -> Table:
        pooled = self._pooled
        if pooled is None or pooled[0] is not roll:
            if size != roll.rows:
                raise ValueError(f"the target has {size} rows, but the voters have {roll.rows}")
            if pooled is not None and pooled[0].origin is roll.origin:
                table = self._extend(pooled[1], pooled[0].rows, roll.after(pooled[0].rows))
            else:
                table = self._pool(roll)
            pooled = self._pooled = roll, table
        return pooled[1]

    def _copy(self) -> Self:
        twin = copy.copy(self)
        twin._pooled = self._pooled
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pooled"}


class Labels(Target[tuple[Tally, Floats, Tally]]):
    """The class of each training row."""

    class_weights: Floats | Literal["balanced"] | None = None
    """A factor on the votes for each class, or one that gives all classes the same total."""
    _ranks: Ints = NO_INTS
    """The place in `classes` of each code, if they differ. So a new class changes no row's code."""

    def __init__(self, labels: ArrayLike) -> None:
        self.classes, self.codes = encode(labels)

    @property
    def places(self) -> Ints:
        """The place in `classes` of each row's class."""
        return self._ranks.take(self.codes) if len(self._ranks) else self.codes

    def extended(self, more: "Labels") -> "Labels":
        """These rows and then those of `more`, with the classes of both."""
        twin = self._copy()
        twin.classes, old, new = merged_labels(self.classes, more.classes)
        if len(twin.classes) > len(self.classes):
            known = old.take(self._ranks) if len(self._ranks) else old
            twin._ranks = np.concatenate([known, np.delete(np.arange(len(twin.classes)), old)])
        if len(twin._ranks):
            codes = np.empty_like(twin._ranks)
            codes[twin._ranks] = np.arange(len(codes))
            new = codes.take(new)
        twin.codes = extended(self.codes, new.take(more.places))
        return twin

    def with_classes(self, classes: ArrayLike) -> "Labels":
        """These rows, with further classes that none of them need have."""
        unused = Labels(classes)
        unused.codes = NO_INTS
        return self.extended(unused)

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
        misses[np.arange(poll.size), self.places[_rows(poll)]] -= 1
        return np.einsum("ij,ij->i", misses, misses)  # type: ignore[no-any-return]

    def score(self, poll: Poll, k: int | None = None, weights: Weights = None) -> float:
        right = self.predict(poll, k, weights) == self.places[_rows(poll)]
        if self.class_weights is None:
            return _mean(right, poll)
        # Plain accuracy would favour the settings that undo the class weights.
        factors = self._factors(self._table(poll.roll, len(self.codes))[1])[self.codes[_rows(poll)]]
        return _mean(right * factors, poll) / _mean(factors, poll)

    def _factors(self, sizes: Floats) -> Floats:
        if isinstance(given := self.class_weights, str):
            return float(sizes.sum()) / len(sizes) / np.where(sizes > 0, sizes, np.inf)
        return ONES if given is None else given.take(self._ranks) if len(self._ranks) else given

    def _elect(self, poll: Poll, k: int | None, weights: Weights, columns: int) -> list[Any]:
        tally, sizes, members = self._table(poll.roll, len(self.codes))

        def count(batch: Batch) -> list[Any]:
            groups = NO_INTS if poll.rows is None else poll.rows[batch.queries]
            if poll.roll.groups is not None:
                groups = poll.roll.groups[groups]
            size, rule = len(batch.lists.offsets) - 1, poll.rule(batch.lists, k, weights)
            out = [np.empty(size, np.int64), np.zeros((size, columns))]

            def part(run: slice, lists: Lists) -> None:
                reuse = columns == 1 and poll.rows is None
                reuse &= run.stop - run.start > len(tally.offsets) > 0
                scratch = Scratch(
                    np.zeros((2, len(sizes))),
                    np.zeros((2, len(sizes) + 1), np.int64),
                    np.zeros(2 * poll.roll.size, np.int64) if reuse else NO_INTS,
                )
                classes = Classes(sizes, groups[run], members, self._factors(sizes), self._ranks)
                elect.given()(lists, rule, tally, classes, scratch, out[0][run], out[1][run])

            in_parts(part, batch.lists, poll.n_jobs)
            return out

        return _gather(poll, count) or [NO_INTS, np.zeros((0, columns))]

    def _pool(self, roll: Roll) -> tuple[Tally, Floats, Tally]:
        votes = roll.weights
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
        plain = roll.groups is None and roll.voters is None
        return tally, sizes, tally if plain else self._tally(roll.groups, roll.weights, None)

    def _extend(
        self, table: tuple[Tally, Floats, Tally], first: int, more: Roll
    ) -> tuple[Tally, Floats, Tally]:
        (tally, sizes, _), codes = table, self.codes[first:]
        ends = len(tally.labels) + np.arange(1, more.size + 1)
        tally = Tally(
            extended(tally.offsets, ends) if len(tally.offsets) else NO_INTS,
            extended(tally.labels, codes),
            followed(tally.votes, more.total(more.weights), more.size),
            followed(tally.places, more.places, more.size),
        )
        grown = sum_by(codes, more.weights, len(self.classes))
        grown[: len(sizes)] += sizes
        return tally, grown, tally  # Groups are never extended, so nobody reads the last.

    def _tally(self, sets: Ints | None, votes: Floats | None, places: Floats | None) -> Tally:
        """One cell for each class within each set of rows; None makes each row a set."""
        if sets is None:
            votes, places = (ONES if part is None else part for part in (votes, places))
            return Tally(NO_INTS, self.codes.astype(np.int32), votes, places)
        pairs = sets * len(self.classes) + self.codes
        if votes is None and places is None:  # Counting needs only a sort, which is far quicker.
            keys, counts = np.unique(pairs, return_counts=True)
            votes = places = counts.astype(np.float64)
        else:
            keys, cells = encode(pairs)
            votes, places = (sum_by(cells, terms, len(keys)) for terms in (votes, places))
        owners, labels = np.divmod(keys, len(self.classes))
        offsets = np.concatenate([[0], np.bincount(owners).cumsum()])
        return Tally(offsets, labels.astype(np.int32), votes, places)


class Values(Target[Moments]):
    """A number for each training row."""

    def __init__(self, values: ArrayLike) -> None:
        self.values: Floats = np.array(values, np.float64, order="C")

    def extended(self, more: "Values") -> "Values":
        """These rows and then those of `more`."""
        twin = self._copy()
        twin.values = extended(self.values, more.values)
        return twin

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

            def part(run: slice, lists: Lists) -> None:
                average.given()(lists, rule, moments, out[0][run], out[1][run] if spread else ONES)

            in_parts(part, batch.lists, poll.n_jobs)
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

    def _extend(self, table: Moments, first: int, more: Roll) -> Moments:
        merged = len(table.variances) > 0
        return Moments(
            followed(table.votes, more.total(more.weights), more.size),
            extended(table.means, self.values[first:]) if merged else self.values,
            followed(table.variances, ONES, more.size, 0.0),
        )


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
