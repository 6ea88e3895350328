"""Scratch space that is kept between calls, since making it can take longer than a small search."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

from nearkin.engine.shortlists import Shortlists, list_length, new_shortlists

_MOST_KEPT = 1 << 14
"""Space for more waiting rows and query values than this is made afresh each time."""

type Scratch = tuple[Shortlists, Any]
"""The collector's part, and the path's."""


class Shelf:
    """Scratch space of one kind. Each call takes its own, so threads need no lock."""

    def __init__(self, make: Callable[[], Scratch], keeps: bool) -> None:
        self._make = make
        self._spare: list[Scratch] = []
        self.put_back: Callable[[Scratch], None] = self._spare.append if keeps else lambda _: None

    def take(self) -> Scratch:
        try:
            return self._spare.pop()
        except IndexError:
            return self._make()


@lru_cache(16)
def shelf_for(
    new: Callable[[int, int], Any],
    kinds: Hashable,
    width: int,
    slots: int,
    wanted: int,
    is_small: bool,
) -> Shelf:
    """Where `new(slots, width)` makes the path's part for kernels of these `kinds`.

    A job that `is_small` in time cannot need much space, and would notice its making the most.
    """
    return Shelf(
        lambda: (new_shortlists(slots, wanted), new(slots, width)),
        keeps=is_small or slots * (list_length(wanted) + width) <= _MOST_KEPT,
    )
