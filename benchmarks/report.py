"""Findings as Markdown, kept until the benchmark page is next written."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from benchmarks import machine

FOLDER = machine.CACHE / "reports"


class Report(NamedTuple):
    text: str
    machine: str


def publish(name: str, text: str) -> None:
    """Print a report, and save it in place of the last of that name."""
    print(text, end="\n\n", flush=True)
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / f"{name}.json").write_text(json.dumps(Report(text, machine.describe())))


def saved(name: str) -> Report | None:
    path = FOLDER / f"{name}.json"
    return Report(*json.loads(path.read_text())) if path.exists() else None


def table(headings: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    """A heading that ends in a colon aligns its column to the right."""
    rule = "|".join("--:" if heading.endswith(":") else "---" for heading in headings)
    names = [heading.removesuffix(":") for heading in headings]
    head, *body = (f"| {' | '.join(map(str, cells))} |" for cells in [names, *lines])
    return "\n".join([head, f"|{rule}|", *body])
