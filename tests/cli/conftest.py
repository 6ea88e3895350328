import csv
import io
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from nearkin.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def column(self, name):
        return [row[name] for row in csv.DictReader(io.StringIO(self.out))]


@pytest.fixture
def nearkin(tmp_path, monkeypatch, capfd):
    """Run a command in this process, in a folder that holds the example tables."""
    for table in EXAMPLES.glob("*.csv"):
        shutil.copy(table, tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        try:
            status = main([*line.split(), *more])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capfd.readouterr())

    return run
