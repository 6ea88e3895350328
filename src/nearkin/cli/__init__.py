"""The command line: parse, call, print."""

import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from nearkin.cli.arguments import parse


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status. `python -X dev -m nearkin` shows tracebacks."""
    args = parse(sys.argv[1:] if argv is None else argv)
    try:
        # Imported only now, so that help and mistakes in the arguments need no library.
        with _imports_kept() if argv is None else nullcontext():
            from nearkin.cli import commands, output

        try:
            with output.warnings_as_notes():
                commands.run(args)
                sys.stdout.flush()
        except BrokenPipeError:
            # The reader has had enough. Python would complain as it flushes on the way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except Exception as error:
            if sys.flags.dev_mode:
                raise
            output.report_error(error)
            return 1
    except KeyboardInterrupt:
        return 130
    return 0


@contextmanager
def _imports_kept() -> Iterator[None]:
    """Hide the libraries from the garbage collector, whose passes over them slow a short run."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
