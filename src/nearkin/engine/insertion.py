"""Putting rows straight into an answer, which beats a shortlist where few come out of order."""

import math
from typing import NamedTuple

from nearkin.engine.distance import Floats
from nearkin.engine.jit import inline
from nearkin.engine.request import Ints
from nearkin.engine.sort import precedes


class Search(NamedTuple):
    """One query, and its answer so far."""

    query: Floats
    radius: float
    distances: Floats
    ids: Ints


@inline
def clear_from(search: Search, filled: int, empty: int) -> None:
    """Mark the slots after the first `filled` as empty."""
    for at in range(filled, len(search.ids)):
        search.distances[at], search.ids[at] = math.inf, empty


@inline
def insert(search: Search, filled: int, distance: float, id_: int) -> int:
    """Put a row among the first `filled` if it is in range, and return their new number."""
    distances, ids, at = search.distances, search.ids, filled
    if distance > search.radius:
        return filled
    while at and precedes(distance, id_, distances[at - 1], ids[at - 1]):
        if at < len(ids):
            distances[at], ids[at] = distances[at - 1], ids[at - 1]
        at -= 1
    if at < len(ids):
        distances[at], ids[at] = distance, id_
    return min(filled + 1, len(ids))
