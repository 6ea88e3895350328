"""Getting memory: on a cache line's edge, and no more than there is."""

import math
import sys
from contextlib import suppress
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.threads import control_group_files

ALWAYS_FITS = 1 << 26
"""Results smaller than this are not worth asking the system about."""


def aligned(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -addressof(c_char.from_buffer(raw.data)) % 64)


def available() -> int:
    """The bytes that this process can still have, under every limit that applies to it."""
    import psutil

    used = psutil.Process().memory_info()
    limits = [int(psutil.virtual_memory().available)]
    for path in control_group_files("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # "max" means no limit
            limits.append(int(path.read_text()) - used.rss)
    if sys.platform == "linux":
        import resource

        for limit, taken in (resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data):
            if (cap := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
                limits.append(cap - taken)
    return max(min(limits), 0)


def require(size: int, what: str, advice: str) -> None:
    if size > ALWAYS_FITS and size > (room := available()):
        raise MemoryError(
            f"{what} would take {size / 1e9:,.2f} GB of memory, and {room / 1e9:,.2f} GB is free; "
            + advice
        )
