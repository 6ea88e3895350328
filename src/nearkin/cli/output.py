"""Where results and notes go: tables at a terminal, plain CSV or JSON in a pipe."""

import json
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import polars as pl

from nearkin.tables.explanation import Explanation
from nearkin.tables.messages import TableWarning
from nearkin.tables.writing import write_csv, write_table
from nearkin.views.wording import neighbor_frame, printable


def at_terminal() -> bool:
    return sys.stdout.isatty()


def note(*lines: object) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def report_error(error: Exception) -> None:
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    elif isinstance(error, ValueError | TypeError | OSError | MemoryError):
        message = str(error) or "there is not enough memory"
    else:
        message = f"unexpected {type(error).__name__}: {error}"
    note(f"nearkin: error: {message}")


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Print each warning once, as a line without Python's file and line number."""
    seen = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message).startswith("Glyph "):
            message = "the font lacks some characters; an .svg picture can show them"
        if str(message) not in seen:
            seen.add(str(message))
            note(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", TableWarning)
        warnings.showwarning = show
        yield


def progress(title: str) -> AbstractContextManager[Callable[..., object]]:
    """Give a function that shows progress, if there is a person to see it."""
    if not sys.stderr.isatty():
        return nullcontext(lambda *_: None)
    from nearkin.views.terminal import progress_bar

    return progress_bar(title)


def emit_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def emit_json_list(items: Iterable[object]) -> None:
    """Print a list as its items come, one to a line."""
    opening = "["
    for item in items:
        print(opening, json.dumps(item), sep="\n", end="")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def emit_explanations(explanations: Iterable[Explanation]) -> None:
    """Print each neighbour as a row of CSV, and each verdict as a note."""

    def frames() -> Iterator[pl.DataFrame]:
        for explanation in explanations:
            note(explanation.verdict(), *explanation.reasons())
            if explanation.neighbors:
                yield neighbor_frame(explanation)

    write_csv(frames(), sys.stdout.buffer)


def emit_rows(batches: Iterable[pl.DataFrame], path: str | None, title: str) -> None:
    """Send rows to a file, a terminal or a pipe."""

    def watched() -> Iterator[pl.DataFrame]:
        with progress(title) as advance:
            rows = 0
            for batch in batches:
                advance(rows := rows + batch.height)
                yield batch

    if path not in (None, "-"):
        write_table(watched(), str(path))
        note(f"wrote {path}")
    elif at_terminal() and path is None:
        from nearkin.views.terminal import show_frames

        show_frames(watched())
    else:
        write_csv(watched(), sys.stdout.buffer)
