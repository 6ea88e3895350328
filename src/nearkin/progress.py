"""Reporting how far a search has come."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

type Progress = bool | Callable[[int, int], object]
"""True for a bar on standard error, or a function to call with (done, total)."""


_SILENCE = nullcontext()


def reporting(
    progress: Progress, total: int, passes: int = 1
) -> AbstractContextManager[Callable[[int], None] | None]:
    """Give a function to tell of each further number of queries done, in any of the passes."""
    return _reporting(progress, total, passes) if progress else _SILENCE


@contextmanager
def _reporting(progress: Progress, total: int, passes: int) -> Iterator[Callable[[int], None]]:
    if callable(progress):
        steps = 0

        def tick(more: int) -> None:
            nonlocal steps
            steps += more
            progress(steps // passes, total)

        yield tick
    else:
        from rich.console import Console
        from rich.progress import Progress as Bar

        with Bar(console=Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task("Searching", total=total * passes)
            yield lambda more: bar.advance(task, more)
