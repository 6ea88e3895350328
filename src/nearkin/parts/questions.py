"""A caller's arguments as a question for the engine: for a whole snapshot, and for each part."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin import inputs, stored
from nearkin.engine.distance import Floats
from nearkin.engine.job import Question
from nearkin.engine.request import ALL_ALLOWED, NO_INTS, NO_LIMIT, Allowed, Ints
from nearkin.parts.ledger import Ledger
from nearkin.parts.snapshot import Snapshot


def ask(
    ledger: Ledger,
    queries: Any,
    radius: Any,
    mask: Any = None,
    groups: Any = None,
    query_groups: Any = None,
    k: int = 0,
) -> tuple[Snapshot, Question]:
    """The snapshot that is to answer, and the question for it. A search in a radius has no k."""
    if (query_groups is not None) != (groups is not None and queries is not None):
        raise ValueError(
            "groups alone is for a self-query; with queries, give both groups and query_groups"
        )
    if queries is None:
        now = ledger.compact()
        rows = now.values()
    else:
        rows = inputs.as_queries(queries, ledger.now.recipe.width, ledger.now.recipe.columns)
        now = ledger.ready(len(rows), k)
    recipe, total = now.recipe, len(rows)

    def batch(run: slice) -> Floats:
        return stored.embedded(
            rows[run], recipe.space, "queries", recipe.columns, run.start, recipe.n_jobs
        )

    radii, allowed, codes = NO_LIMIT, ALL_ALLOWED, NO_INTS
    first_row = 0 if queries is None else -1
    if radius is not math.inf:
        radii = inputs.as_radii(radius, "max_distance" if k else "r", total)
    if mask is not None:
        allowed = allowed._replace(flags=inputs.as_mask(mask, _entries(mask, "mask", now)))
    if groups is not None:
        count = _entries(groups, "groups", now)
        codes = inputs.as_groups(groups, count, query_groups, total)
        first_row = 0 if queries is None else count
    return now, Question(total, batch, radii, allowed, first_row, codes)


def one_point(point: Any, width: int, columns: inputs.Names | None) -> NDArray[Any]:
    rows = inputs.as_queries(point, width, columns)
    if len(rows) != 1:
        raise ValueError(f"expected one point, but got {len(rows)}; use query() for many")
    return rows


def as_weights(weights: Any, now: Snapshot) -> Ints | None:
    return (
        None if weights is None else inputs.as_weights(weights, _entries(weights, "weights", now))
    )


def for_part(question: Question, now: Snapshot, place: int) -> Question:
    """The question in terms of one part's own rows."""
    total, batch, radii, (flags, _, _), first_row, groups = question
    part = now.parts[place]
    if len(flags):
        flags = share(flags, now, place)
    if first_row > 0:  # The queries have groups too, after those of the rows.
        groups = np.concatenate([share(groups[:first_row], now, place), groups[first_row:]])
        first_row = len(part.ids)
    elif len(groups):
        groups = share(groups, now, place)
    allowed = Allowed(flags, part.removed, part.version)
    return Question(total, batch, radii, allowed, first_row, groups)


def share(entries: NDArray[Any], now: Snapshot, place: int) -> NDArray[Any]:
    """The entries of a mask or the like for a part's rows. Those of removed rows mean nothing."""
    part = now.parts[place]
    ids = part.ids
    if len(entries) == now.next_id:
        return entries[ids.start : ids.stop] if isinstance(ids, range) else entries.take(ids)
    start = sum(earlier.size for earlier in now.parts[:place])
    if not part.version:
        return entries[start : start + part.size]
    own = np.zeros(len(ids), entries.dtype)
    own[part.live()] = entries[start : start + part.size]
    return own


def _entries(values: Any, name: str, now: Snapshot) -> int:
    """How many entries a mask or the like should have: one for each row, or one for each id."""
    if now.size == now.next_id or not hasattr(values, "__len__"):
        return now.size
    if len(values) not in (now.size, now.next_id):
        raise ValueError(
            f"{name} has shape {np.shape(values)}; give one entry for each of {now.size} rows, "
            f"or for each of the {now.next_id} ids given so far"
        )
    return len(values)
