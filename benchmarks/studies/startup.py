"""The first answer of a new process, imports included. The aim is 0.5 s, or 15 s when compiling."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory
from time import time

from benchmarks import report
from benchmarks.harness import duration

RUNS = 5
PROGRAM = """
import time
import numpy as np
import nearkin
points = np.random.default_rng(0).random((10_000, {columns}))
nearkin.Index(points).query(points[:1000], k=5)
print(time.time())
"""
PATHS = {"tree": 3, "scan": 64, "either": 12}


def first_answer(columns: int, cache: str) -> float:
    line, start = [sys.executable, "-c", PROGRAM.format(columns=columns)], time()
    answered = subprocess.check_output(line, env=os.environ | {"NEARKIN_CACHE_DIR": cache})
    return float(answered) - start


def measure() -> str:
    lines = []
    for path, columns in PATHS.items():
        with TemporaryDirectory() as cache:
            cold, *warm = (first_answer(columns, cache) for _ in range(1 + RUNS))
        workload = f"10k x {columns}; 1k queries, k=5"
        lines.append([path, workload, duration(cold), duration(min(warm))])
    return report.table(["path", "workload", "empty compile cache:", "later runs:"], lines)
