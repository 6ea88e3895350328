"""Answering a job so small that the call is most of its cost: no threads, plans or batches.

Queries need not have been checked. If one has NaN or infinity, the answer is None.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from nearkin.engine.costs import USUAL_HITS
from nearkin.engine.distance import COSINE, Floats
from nearkin.engine.paths import IN_TURN, NEVER, Path
from nearkin.engine.request import (
    ALL_ALLOWED,
    COUNT,
    NEAREST,
    NO_FLOATS,
    NO_INTS,
    WITHIN,
    Allowed,
    Ints,
)
from nearkin.engine.threads import INLINE_NANOSECONDS

RADIUS = 0
"""In place of k: the lane for searches in a radius."""

_MOST_HITS = 2048
"""More are worth the scratch space and the threads of a planned search."""

# One query is so quick that even looking these up would show.
_empty, _INT64, _ONLY = np.empty, np.dtype(np.int64), IN_TURN[:1]


class Lane:
    """A path made ready for up to `most` queries and one k, given its loaded kernel."""

    __slots__ = "_code", "_metric", "_path", "_shelf", "k", "most"

    def __init__(self, path: Path, code: Callable[..., int], k: int) -> None:
        self._path, self._code, self.k, wanted = path, code, k, k or USUAL_HITS
        self._metric = None if path.metric.form == COSINE else path.metric
        self.most = int(INLINE_NANOSECONDS / path.nanoseconds(path.shape, wanted))
        self._shelf = path.shelf(self.most or 1, wanted, is_small=self.most > 0)

    def _run(self, request: tuple[Any, ...], queries: Floats) -> bool:
        """Compiled code reads named tuples by position, and plain ones are quicker to make."""
        path, shelf = self._path, self._shelf
        lists, own = scratch = shelf.take()
        collector = self._metric or path.metric_for(queries), path.store, request, lists, NEVER
        order = _ONLY if len(queries) == 1 else IN_TURN[: len(queries)]
        met = self._code(path.structure, collector, own, order)
        shelf.put_back(scratch)
        return met >= 0

    def nearest(
        self, queries: Floats, radii: Floats, allowed: Allowed
    ) -> tuple[Floats, Ints] | None:
        shape = len(queries), self.k
        distances, indices = found = _empty(shape), _empty(shape, _INT64)
        request = (
            NEAREST,
            self.k,
            queries,
            radii,
            allowed,
            -1,
            NO_INTS,
            NO_INTS,
            distances.ravel(),
            indices.ravel(),
        )
        return found if self._run(request, queries) else None

    def count(self, queries: Floats, radii: Floats) -> Ints | None:
        counts = _empty(len(queries), _INT64)
        request = COUNT, 1, queries, radii, ALL_ALLOWED, -1, NO_INTS, NO_INTS, NO_FLOATS, counts
        return counts if self._run(request, queries) else None

    def within(self, queries: Floats, radii: Floats) -> tuple[Ints, Ints, Floats] | None:
        """As `answer.within`, or None if there are many hits."""
        if (counts := self.count(queries, radii)) is None:
            return None
        offsets = np.array([0, *accumulate(counts.tolist())], _INT64)
        if (hits := offsets.item(-1)) > _MOST_HITS:
            return None
        distances, indices = _empty(hits), _empty(hits, _INT64)
        request = WITHIN, 1, queries, radii, ALL_ALLOWED, -1, NO_INTS, offsets, distances, indices
        if hits:
            self._run(request, queries)
        return offsets, indices, distances
