"""Arrays that grow at the end, in time that goes with what is added."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class _Room(np.ndarray[Any, Any]):
    """Memory whose start an array shows, and whose rest is free."""

    filled: int


def extended(array: NDArray[Any], more: Any) -> NDArray[Any]:
    """A flat array followed by `more`. If it has been extended before, this takes a copy."""
    size, room = len(array) + len(more), array.base
    if not isinstance(room, _Room) or room.filled != len(array) or len(room) < size:
        room = _Room(size + size // 2, array.dtype)
        room[: len(array)] = array
    room.filled = size
    longer = np.ndarray(size, array.dtype, room)
    longer[len(array) :] = more
    return longer
