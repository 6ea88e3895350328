"""The benchmark's rows. Each module here is a group, and lists its rows as ROWS."""

from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from benchmarks.harness import Row
from benchmarks.machine import CACHE


def groups() -> dict[str, list[Row]]:
    names = dict.fromkeys(["core", "wide", *(module.name for module in iter_modules(__path__))])
    return {name: import_module(f"{__name__}.{name}").ROWS for name in names}


def pick(names: list[str]) -> list[Row]:
    """The rows that match any of these names, groups or globs, in that order."""
    every = [(group, row) for group, rows in groups().items() for row in rows]
    chosen: dict[str, Row] = {}
    for name in names:
        found = [
            row for group, row in every if name in ("all", group) or fnmatchcase(row.name, name)
        ]
        if not found:
            raise LookupError(f"no row or group is called {name!r}: see `all --list`")
        chosen |= {row.name: row for row in found}
    return list(chosen.values())


def results_folder(*, avx2: bool = False) -> Path:
    """Where the last result of each row is kept."""
    return CACHE / ("results-avx2" if avx2 else "results")
