"""Time tuning on a small and a large table, and measure the memory that predicting takes.

Run it as `python -m benchmarks.table_limits [tune-2k] [tune-1m] [stream]`. The tables have 20
columns of normal noise, and a label that depends on four of them.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import polars as pl

import nearkin


def write_table(path: Path, rows: int, columns: int = 20) -> Path:
    x = np.random.default_rng(rows).normal(size=(rows, columns)).round(4)
    label = np.where(x[:, 0] * x[:, 1] + x[:, 2] + x[:, 3] > 0, "yes", "no")
    pl.DataFrame(x).with_columns(label=label).write_csv(path)
    return path


def tune(folder: Path, rows: int, limit: float) -> bool:
    nearkin.fit(write_table(folder / "warm.csv", 2000), "label")
    path, start = write_table(folder / "train.csv", rows), perf_counter()
    nearkin.fit(path, "label")
    seconds = perf_counter() - start
    print(f"reading and tuning {rows:,} rows: {seconds:.1f} s (limit {limit} s)")
    return seconds <= limit


def stream(folder: Path) -> bool:
    train, peaks = write_table(folder / "train.csv", 1000, 8), []
    # The first run only fills the compile cache. A child starts with its parent's peak, so
    # the large files are grown by appending.
    header, body = write_table(folder / "new.csv", 20_000, 8).read_text().split("\n", 1)
    for copies in (1, 20, 200):
        with (folder / "new.csv").open("w") as file:
            file.writelines([header, "\n", *[body] * copies])
        line = ["-m", "nearkin", "predict", train, file.name, "--target=label", "-k5"]
        start = perf_counter()
        quiet = subprocess.DEVNULL
        child = subprocess.Popen([sys.executable, *line], stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit("nearkin predict failed")
        peaks.append(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
        if copies > 1:
            seconds = perf_counter() - start
            print(f"predicting {copies * 20_000:,} rows: {seconds:.1f} s, {peaks[-1]:.0f} MB")
    return peaks[2] <= 1.1 * peaks[1]


CHECKS = {
    "stream": stream,
    "tune-2k": lambda folder: tune(folder, 2000, 3),
    "tune-1m": lambda folder: tune(folder, 1_000_000, 60),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if missed := [name for name in sys.argv[1:] or CHECKS if not CHECKS[name](Path(scratch))]:
            raise SystemExit(f"over the limit: {', '.join(missed)}")
