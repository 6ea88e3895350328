"""Putting the rows of each block in order of their distance from its centre.

Where rows fill many dimensions, the central ones are the nearest to most queries. A sweep that
meets them first has its bound early, and few later rows pass. Any order gives the same answer.
"""

from typing import Any

import numpy as np

from nearkin.engine.distance import HAMMING, WIDTH, Floats, Metric, coordinates
from nearkin.engine.glance import Rows, surveyor_of
from nearkin.engine.jit import kernel
from nearkin.engine.offsets import offsets_from
from nearkin.engine.request import Ints, Store, fetch_row, numbered_row
from nearkin.engine.simd.lanes import fold_sum, muladd, reinterpret, splat
from nearkin.engine.simd.memory import load_first
from nearkin.engine.threads import Crew

_FEWEST_SORTED, _MOST_SORTED = 1024, 8192
"""A smaller block is over too soon to gain. A larger is sorted as several interleaved runs."""
_LOOKAHEAD = 4


@kernel
def _add_lengths(metric: Metric, points: Store, centre: Floats, keys: Ints) -> None:
    """Put the high half of each row's squared length above its number."""
    for i in range(len(keys)):
        fetch_row(points, keys[min(i + _LOOKAHEAD, len(keys) - 1)])
        row, total = numbered_row(points, keys[i]), splat(0.0, WIDTH)
        for j in range(0, len(centre), WIDTH):
            values = coordinates(row, load_first(row.values, j, WIDTH, len(centre) - j))
            offsets = offsets_from(metric, centre, values, j)
            total = muladd(offsets, offsets, total)
        keys[i] |= reinterpret(fold_sum(total), np.int64) >> 32 << 32


def worth_sorting(blocks: Any, metric: Metric) -> Any:
    """Some of the blocks. Twins must stay in row order."""
    is_large = blocks["stop"] - blocks["start"] >= _FEWEST_SORTED
    return blocks[is_large & ~blocks["twins"] & (metric.filter != HAMMING)]


def sort_by_length(points: Store, metric: Metric, blocks: Any, centres: Floats, crew: Crew) -> None:
    """Reorder the store's places in some blocks."""
    surveyor, runs = surveyor_of(metric), []
    for start, stop, origin in blocks[["start", "stop", "origin"]].tolist():
        step = -(-(stop - start) // _MOST_SORTED)
        runs += [(points.rows[start + at : stop : step], centres[origin]) for at in range(step)]

    def work(run: tuple[Rows, Floats]) -> None:
        rows, centre = run
        keys = rows.astype(np.int64)
        _add_lengths.given(points.values.dtype, metric.periodic)(surveyor, points, centre, keys)
        keys.sort()
        rows[:] = keys

    crew.map(work, runs, points.size * (10 + len(metric.stretch) / 4))
