"""The command line: parse, call, print."""

import os
import sys
from collections.abc import Sequence

from nearkin.cli.arguments import parse


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status. `python -X dev -m nearkin` shows tracebacks."""
    args = parse(sys.argv[1:] if argv is None else argv)
    try:
        # Imported only now, so that help and mistakes in the arguments need no library.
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
