"""Run a short program in a new interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import nearkin

PACKAGE = Path(nearkin.__file__).parent
ROOT = Path(__file__).parents[2]
PATIENCE = 600  # Seconds; only a hang takes this long.


def start(source, *arguments, folder=PACKAGE.parent, **variables):
    """Import nearkin from `folder`. Keywords set environment variables, or unset them if None."""
    search_path = os.pathsep.join(map(str, [folder, ROOT]))
    environment = os.environ | {"PYTHONPATH": search_path} | variables
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)],
        env={name: str(value) for name, value in environment.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """What the program printed. It must succeed, with nothing on standard error."""
    try:
        printed, complaints = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert (process.returncode, complaints) == (0, ""), complaints
    return printed.strip()


def run(source, *arguments, **variables):
    return finish(start(source, *arguments, **variables))
