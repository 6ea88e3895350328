"""Other libraries' installed test suites, run against our classes."""

from collections.abc import Callable
from typing import NamedTuple


class Suite(NamedTuple):
    package: str
    """The package that holds the test modules."""
    swap: Callable[[], None]
    """Puts our classes in place of theirs, before their tests import them."""
    expected: dict[str, str]
    """Why tests fail, by a pattern for "file.py::name[parameters]" in which * is any text."""
    limit: float
    """The largest share of the tests that may be expected to fail."""
