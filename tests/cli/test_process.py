"""What only a real process shows: imports, standard input and closed pipes."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("nearkin")


def start(line, **options):
    return subprocess.run(
        [sys.executable, *line.split()], capture_output=True, text=True, **options
    )


def imported(result):
    lines = [line for line in result.stderr.splitlines() if line.startswith("import time:")]
    return {line.split("|")[-1].strip().split(".")[0] for line in lines}


def test_help_loads_no_heavy_library():
    result = start("-X importtime -m nearkin --help")
    assert "examples:" in result.stdout
    assert "nearkin" in imported(result)
    assert imported(result).isdisjoint({"numba", "sklearn", "numpy", "polars"})


def test_predict_reads_standard_input_and_loads_only_what_it_needs():
    line = "-X importtime -m nearkin predict films.csv - --target genre -k 4"
    result = start(line, input=Path("new_films.csv").read_text())
    assert result.stdout.splitlines() == [
        "title,fights,kisses,prediction,confidence",
        "Midnight Ferry,24,67,romance,0.75",
    ]
    assert "numba" in imported(result)
    assert imported(result).isdisjoint({"sklearn", "pandas", "matplotlib"})


def test_a_reader_that_stops_early_causes_no_complaint():
    Path("many.csv").write_text("fights,kisses\n" + "24,67\n" * 50_000)
    line = "-m nearkin predict films.csv many.csv --target genre -k 1"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *line.split()], **pipes) as process:
        assert process.stdout.readline() == b"fights,kisses,prediction,confidence\n"
        process.stdout.close()
        assert b"rror" not in process.stderr.read()
    assert process.returncode == 0


def test_a_terminal_sees_progress():
    pty = pytest.importorskip("pty")
    screen, device = pty.openpty()
    line = "-m nearkin fit films.csv --target genre -o films.model"
    options = {"stderr": device, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen([sys.executable, *line.split()], **options):
        os.close(device)
        shown = b""
        with contextlib.suppress(OSError):  # Linux reports the end of a terminal as an error.
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert b"Tuning" in shown
    assert b"wrote films.model" in shown
