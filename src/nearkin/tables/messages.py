"""What goes wrong with a table, and the small pieces of wording that say so."""

import math
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


class TableWarning(UserWarning):
    """Something in a table was left out, or looks wrong."""


def warn(message: str) -> None:
    """Issue a TableWarning that points at the caller's own code."""
    level = 1
    while (frame := sys._getframe(level - 1)).f_back and _PACKAGE in frame.f_code.co_filename:
        level += 1
    warnings.warn(message, TableWarning, stacklevel=level)


def counted(count: int, one: str, many: str | None = None) -> str:
    """Give "1 row" or "2,000 rows"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def quoted(value: object, limit: int = 40) -> str:
    """Quote a user's text, cut to a length that fits in a message."""
    text = str(value)
    return repr(text if len(text) <= limit else text[: limit - 3] + "...")


def listed(values: Iterable[object], limit: int = 8) -> str:
    """Quote the first few values, and count the rest."""
    values = list(values)
    shown = ", ".join(map(quoted, values[:limit]))
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def choose(option: str, value: object, allowed: Iterable[str]) -> None:
    """Refuse a value that is neither None nor one of the allowed words."""
    if value is not None and value not in (allowed := list(allowed)):
        raise ValueError(f"{option} is {value!r}, but must be one of {listed(allowed)}")


def figure(number: float) -> str:
    """Round to four digits or two decimals, whichever keeps more."""
    if not 1e-4 <= abs(number) < 1e12:
        return f"{number:.4g}"
    return f"{number:.{max(2, 3 - math.floor(math.log10(abs(number))))}f}"
