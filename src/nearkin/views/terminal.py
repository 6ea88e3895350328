"""Tables and progress for a person at a terminal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import polars as pl
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from nearkin.tables.messages import counted, figure
from nearkin.views.wording import Grid, is_numeric, printable

_ROWS, _CELL_WIDTH, _GUTTER = 60, 32, 3


def say(line: str, style: str = "") -> None:
    """Print a line. Text objects keep rich from reading a user's brackets as markup."""
    Console().print(Text(printable(line), style))


def show_grid(grid: Grid, keep: Iterable[str] = ()) -> None:
    """Print a table. Columns that do not fit are dropped from the right, except those to `keep`."""
    console, keep = Console(), set(keep)
    columns = [
        [printable(cell, _CELL_WIDTH) for cell in column]
        for column in zip(grid.header, *grid.rows[: _ROWS + 1], strict=True)
    ]
    widths = {at: max(map(cell_len, column)) + _GUTTER for at, column in enumerate(columns)}
    for at in reversed(range(1, len(columns))):
        if sum(widths.values()) > console.width and grid.header[at] not in keep:
            del widths[at]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for at in widths:
        table.add_column(
            Text(columns[at][0]),
            justify="right" if is_numeric(columns[at][1:]) else "left",
            style="bold" if grid.header[at] == "prediction" else "",
        )
    for row in zip(*(columns[at][1:] for at in widths), strict=True):
        table.add_row(*map(Text, row))
    if grid.title:
        say(grid.title, "bold")
    console.print(table)
    for count, noun in [
        (len(columns) - len(widths), "column"),
        (len(grid.rows) - _ROWS - 1, "row"),
    ]:
        if count > 0:
            say(f"{counted(count, 'more ' + noun)} not shown", "dim")


def show_frames(batches: Iterable[pl.DataFrame]) -> None:
    """Print the first rows of a result, and count the rest."""
    heads, total = [], 0
    for batch in batches:
        if total < _ROWS:
            heads.append(batch.head(_ROWS - total))
        total += batch.height
    head = pl.concat(heads)
    rows = [list(map(_cell, row)) for row in head.iter_rows()]
    added = ["prediction", "confidence", "spread", "rank", "distance", "distance_km"]
    matched = [name for name in head.columns if name.startswith("match")][:2]
    show_grid(Grid("", head.columns, rows), added + matched)
    if total > _ROWS:
        say(f"{counted(total - _ROWS, 'more row')}; write them all with -o FILE", "dim")


def _cell(value: object) -> str:
    return "" if value is None else figure(value) if isinstance(value, float) else str(value)


@contextmanager
def progress_bar(title: str) -> Iterator["Meter"]:
    """Show a bar on standard error while the block runs."""
    columns = SpinnerColumn(), "{task.description}", BarColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        yield Meter(bar, title)


class Meter:
    """Moves a bar: given steps done and their total, or else a count of rows."""

    def __init__(self, bar: Progress, title: str) -> None:
        self._bar, self._title, self._task = bar, title, bar.add_task(title, total=None)

    def __call__(self, done: int, total: int | None = None) -> None:
        title = self._title if total else f"{self._title}: {counted(done, 'row')}"
        self._bar.update(self._task, completed=done, total=total, description=title)
