"""The kernels that share out a query's k places and count its votes.

A voter is a stored row, or several identical ones. To spare memory and time in the common case,
an empty array of per-voter numbers stands for all ones.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.jit import inline, kernel

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]

TIE = 1e-12
"""Distances or votes this close, relative to their size, are equal: a sum in another order
differs by about 1e-16 per term."""

_FEW_CLASSES = 12  # so many are quicker to look through than to note which of them got votes

UNIFORM, DISTANCE, INVERSE_SQUARE, TRIANGULAR, GAUSSIAN, GIVEN = range(6)


class Lists(NamedTuple):
    """The voters near some queries, nearest first: query q has `offsets[q]:offsets[q + 1]`."""

    offsets: Ints
    distances: Floats
    voters: Ints
    """A number from `nobody` up marks an empty entry."""
    nobody: int
    places: Floats
    """How many of the k places each voter takes."""


class Rule(NamedTuple):
    """Who has a vote, and how it falls off with distance."""

    k: float
    fair: bool
    weighting: int
    radius: float
    """Where the triangular weight reaches zero; if negative, just past the k-th distance."""
    given: Floats
    """The weight of each entry of the lists, for the weighting GIVEN."""


class Seats(NamedTuple):
    """One query's result: entries before `tied` vote in full, and those up to `stop` in part."""

    tied: int
    stop: int
    share: float
    filled: bool
    nearest: float
    radius: float


class Tally(NamedTuple):
    """What voters say about a class: voter v has the cells `offsets[v]:offsets[v + 1]`."""

    offsets: Ints
    """Empty if voter v has just cell v."""
    labels: NDArray[np.int32]
    votes: Floats
    places: Floats


class Moments(NamedTuple):
    """What voters say about a number."""

    votes: Floats
    means: Floats
    variances: Floats
    """Empty for all zeros."""


class Classes(NamedTuple):
    """The classes, as each query sees them."""

    sizes: Floats
    """How many training rows each has."""
    groups: Ints
    """The group left out for each query; empty if there is none."""
    members: Tally
    """The classes within each group."""
    factors: Floats
    """The weight of each class's votes."""
    ranks: Ints
    """The place of each class in the results; empty if that is its own number."""


class Scratch(NamedTuple):
    """Room for one query's count, zeroed."""

    sums: Floats
    """The votes of each class, and their summed distance."""
    seen: Ints
    """The last query (counted from 1) that met each class, and the classes that this one met."""
    alone: Ints
    """The last query that each voter decided alone, from no distance and from some; or empty."""


@inline
def _or_one(numbers: Floats, at: int) -> float:
    return numbers[at] if len(numbers) else 1.0


@inline
def _rank(classes: Classes, label: int) -> int:
    return classes.ranks[label] if len(classes.ranks) and label >= 0 else label


@inline
def _cells(tally: Tally, voter: int) -> tuple[int, int]:
    if len(tally.offsets):
        return tally.offsets[voter], tally.offsets[voter + 1]
    return voter, voter + 1


@inline
def _places(lists: Lists, entry: int) -> float:
    voter = lists.voters[entry]
    return _or_one(lists.places, voter) if voter < lists.nobody else 0.0


@inline
def _seat(lists: Lists, query: int, rule: Rule) -> Seats:
    start, end = lists.offsets[query], lists.offsets[query + 1]
    # The places taken so far are 0, less just after a canceller, or at least 1.
    last, taken, enough = start - 1, 0.0, rule.k * (1 - TIE)
    while taken < 0.5:
        last += 1
        if last == end:
            return Seats(start, start, 0.0, False, 0.0, 0.0)
        taken += _places(lists, last)
    nearest = lists.distances[last]
    while taken < enough and last + 1 < end:
        last += 1
        taken += _places(lists, last)
    filled, most = taken >= enough, taken
    while not filled and taken - _places(lists, last) > most - 0.5:  # back to the last with a place
        taken -= _places(lists, last)
        last -= 1

    kth = lists.distances[last]
    tied, stop, rivals = last, last + 1, _places(lists, last)
    while rule.fair and tied > start and lists.distances[tied - 1] >= kth * (1 - TIE):
        tied -= 1
        rivals += _places(lists, tied)
    left = rule.k - (taken - rivals)
    while rule.fair and stop < end and lists.distances[stop] <= kth * (1 + TIE):
        rivals += _places(lists, stop)
        stop += 1
    radius = kth * (1 + 1 / rule.k) if rule.radius < 0 else rule.radius
    return Seats(tied, stop, min(left / rivals, 1.0), filled, nearest, radius)


@inline
def _falloff(rule: Rule, seats: Seats, entry: int, distance: float) -> float:
    if rule.weighting == UNIFORM:
        return 1.0
    if rule.weighting == GIVEN:
        return rule.given[entry]  # type: ignore[no-any-return]
    if rule.weighting in (DISTANCE, INVERSE_SQUARE):
        # Relative to the nearest, so that nothing overflows and a zero distance takes all.
        ratio = 1.0 if distance <= seats.nearest else seats.nearest / distance
        return ratio if rule.weighting == DISTANCE else ratio * ratio
    reach = distance / seats.radius if distance > 0 else 0.0
    if rule.weighting == TRIANGULAR:
        return 1 - reach if reach < 1 - TIE else 0.0
    return math.exp(-2 * reach * reach)


@inline
def _weight(lists: Lists, rule: Rule, seats: Seats, entry: int) -> float:
    falloff = _falloff(rule, seats, entry, lists.distances[entry])
    return falloff if entry < seats.tied else falloff * seats.share


@inline
def _add(total: float, lost: float, term: float) -> tuple[float, float]:
    """Knuth's two-sum: keeping what rounding loses makes a total independent of its order."""
    new = total + term
    kept = new - total
    return new, lost + ((total - (new - kept)) + (term - kept))


@inline
def _has_spare(lists: Lists, query: int, rule: Rule) -> bool:
    """Whether k single rows come before a last entry that is clear of them: a short cut."""
    start, last = lists.offsets[query], lists.offsets[query + 1] - 1
    present = 0
    for entry in range(start, last):
        present += lists.voters[entry] < lists.nobody
    return present >= rule.k and lists.distances[last] > lists.distances[last - 1] * (1 + TIE)


@kernel
def find_cut_short(lists: Lists, rule: Rule, out: Ints) -> int:
    """List the queries for which a voter beyond the end of their list might have a place."""
    count = 0
    for query in range(len(lists.offsets) - 1):
        end = lists.offsets[query + 1]
        if rule.fair and not len(lists.places) and _has_spare(lists, query, rule):
            continue
        seats = _seat(lists, query, rule)
        wants_more = not seats.filled or (rule.fair and seats.stop == end)
        out[count] = query
        count += wants_more and lists.distances[end - 1] < math.inf
    return count


@kernel
def elect(
    lists: Lists,
    rule: Rule,
    tally: Tally,
    classes: Classes,
    scratch: Scratch,
    winners: Ints,
    shares: Floats,
) -> None:
    """Find each query's class, or -1 if nobody votes.

    `shares` gets a column per class, or the winner's share alone if it has one column.
    """
    votes, lengths = scratch.sums[0], scratch.sums[1]
    seen_by, seen = scratch.seen[0], scratch.seen[1]
    many = len(votes) > _FEW_CLASSES
    plain = len(tally.offsets) == len(tally.votes) == len(classes.factors) == 0
    plain &= rule.weighting < TRIANGULAR
    for label in range(0 if many else len(votes)):
        seen[label] = label
    for query in range(len(winners)):
        seats, n_seen, total = _seat(lists, query, rule), 0 if many else len(votes), 0.0
        start = lists.offsets[query]
        only = _only_label(lists, start, seats.stop, tally) if plain else -1
        if only >= 0:
            only = _rank(classes, only)
            winners[query], shares[query, only if shares.shape[1] > 1 else 0] = only, 1.0
            continue
        alone = seats.stop == start + 1 and _weight(lists, rule, seats, start) > 0
        if alone and len(scratch.alone):
            # A voter of many rows can hold thousands of classes, so its verdict is reused.
            case = 2 * lists.voters[start] + (seats.nearest > 0)
            earlier, scratch.alone[case] = scratch.alone[case] - 1, query + 1
            if earlier >= 0:
                winners[query], shares[query, 0] = winners[earlier], shares[earlier, 0]
                continue

        for entry in range(start, seats.stop):
            voter = lists.voters[entry]
            if voter >= lists.nobody:
                continue
            weight = 1.0 if alone else _weight(lists, rule, seats, entry)
            first, stop = _cells(tally, voter)
            cast = 0.0  # whole numbers, unless rows are weighted: the labels' order cannot show
            for cell in range(first, stop):
                label, vote = tally.labels[cell], _or_one(tally.votes, cell)
                vote *= _or_one(classes.factors, label)
                cast += vote
                votes[label] += weight * vote
                if many:
                    seen[n_seen] = label
                    n_seen += seen_by[label] <= query
                    seen_by[label] = query + 1
            total += weight * cast

        winner, most, second = -1, 0.0, 0.0
        for i in range(n_seen):
            vote = votes[seen[i]]
            winner = seen[i] if vote > most else winner
            most, second = max(most, vote), max(second, min(most, vote))
        winning = most / total if winner >= 0 else 0.0
        if winner >= 0 and second >= most * (1 - TIE):
            _sum_distances(lists, rule, seats, start, tally, lengths)
            winner = _break_tie(seen, n_seen, votes, most, lengths, rule.fair, classes, query)
            if rule.fair or votes[winner] < most:
                winning = np.nextafter(winning, 2.0)
        winners[query] = winner = _rank(classes, winner)

        for i in range(n_seen):
            label = seen[i]
            if shares.shape[1] > 1 and votes[label] > 0:
                shares[query, _rank(classes, label)] = votes[label] / total
            votes[label], lengths[label] = 0.0, 0.0
        shares[query, max(winner, 0) if shares.shape[1] > 1 else 0] = winning


@inline
def _only_label(lists: Lists, start: int, stop: int, tally: Tally) -> int:
    """The class of all these single rows, or -1: a short cut for unanimous votes."""
    any_bits, all_bits = 0, -1
    for entry in range(start, stop):
        voter = np.uint64(lists.voters[entry])
        if voter < np.uint64(lists.nobody):
            any_bits |= tally.labels[voter]
            all_bits &= tally.labels[voter]
    return all_bits if all_bits == any_bits else -1


@inline
def _sum_distances(
    lists: Lists, rule: Rule, seats: Seats, start: int, tally: Tally, lengths: Floats
) -> None:
    for entry in range(start, seats.stop):
        voter = lists.voters[entry]
        if voter < lists.nobody and _weight(lists, rule, seats, entry) > 0:
            length = lists.distances[entry] * (1.0 if entry < seats.tied else seats.share)
            first, stop = _cells(tally, voter)
            for cell in range(first, stop):
                lengths[tally.labels[cell]] += length * _or_one(tally.places, cell)


@inline
def _break_tie(
    seen: Ints,
    n_seen: int,
    votes: Floats,
    most: float,
    lengths: Floats,
    fair: bool,
    classes: Classes,
    query: int,
) -> int:
    """Of the classes with the most votes: the nearest, then the largest, then the first."""
    enough, shortest = most * (1 - TIE), math.inf
    for i in range(n_seen):
        shortest = min(shortest, lengths[seen[i]] if votes[seen[i]] >= enough else math.inf)
    winner, largest = -1, 0.0
    for i in range(n_seen):
        label = seen[i]
        if votes[label] < enough or (fair and lengths[label] > shortest + abs(shortest) * TIE):
            continue
        size = classes.sizes[label] if fair else 0.0
        if fair and len(classes.groups):
            first, stop = _cells(classes.members, classes.groups[query])
            for cell in range(first, stop):
                if classes.members.labels[cell] == label:
                    size -= _or_one(classes.members.votes, cell)
        earlier = _rank(classes, label) < _rank(classes, winner)
        if winner < 0 or size > largest * (1 + TIE) or (earlier and size >= largest * (1 - TIE)):
            winner, largest = label, size
    return winner


@kernel
def average(lists: Lists, rule: Rule, moments: Moments, means: Floats, spreads: Floats) -> None:
    """Find each query's weighted mean, or NaN if nobody votes; and its spread, given room."""
    for query in range(len(means)):
        seats, mean = _seat(lists, query, rule), 0.0
        for second_pass in range(2 if len(spreads) else 1):
            votes = votes_lost = total = total_lost = 0.0
            for entry in range(lists.offsets[query], seats.stop):
                voter = lists.voters[entry]
                if voter >= lists.nobody:
                    continue
                vote = _weight(lists, rule, seats, entry) * _or_one(moments.votes, voter)
                term = moments.means[voter]
                if second_pass:
                    term = (term - mean) * (term - mean)
                    term += moments.variances[voter] if len(moments.variances) else 0.0
                votes, votes_lost = _add(votes, votes_lost, vote)
                total, total_lost = _add(total, total_lost, vote * term)
            result = (total + total_lost) / (votes + votes_lost)
            if second_pass:
                spreads[query] = 0.0 if result < 0 else math.sqrt(result)
            else:
                means[query] = mean = result


@kernel
def add_up(groups: Ints, terms: Floats, totals: Floats) -> None:
    """Add each term to its group's total (column 0), and what rounding loses to column 1."""
    for i in range(len(terms)):
        group = groups[i]
        totals[group, 0], totals[group, 1] = _add(totals[group, 0], totals[group, 1], terms[i])
