"""Compile options."""

from collections.abc import Callable
from typing import Any

import numba

kernel: Callable[[Any], Any] = numba.njit(cache=True, nogil=True, error_model="numpy")
inline: Callable[[Any], Any] = numba.njit(inline="always", error_model="numpy")
