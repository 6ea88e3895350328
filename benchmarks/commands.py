"""A command as a contest, against the script that a user would write with pandas and a peer."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from benchmarks.data import Array
from benchmarks.harness import Contest, Entrant
from benchmarks.search import Search

READ = """
import numpy as np, pandas as pd
base, new = pd.read_csv("base.csv"), pd.read_csv("new.csv")
X, Q = (np.ascontiguousarray(table[new.columns], float) for table in (base, new))
"""
# scikit-learn and intelex take longer to import than these take to search.
SEARCH = {
    "SciPy": """
from scipy.spatial import cKDTree
d, i = cKDTree(X, 32, balanced_tree=False, compact_nodes=False).query(Q, k, p=p, workers=-1)
""",
    "pykdtree": """
from pykdtree.kdtree import KDTree
d, i = KDTree(X, 32).query(Q, k)
""",
    "faiss": """
import faiss
metrics = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, np.inf: faiss.METRIC_Linf}
index = faiss.IndexFlat(X.shape[1], metrics.get(p, faiss.METRIC_Lp))
index.metric_arg = p
index.add(X)
d, i = index.search(Q, k)
""",
}
WRITE = {
    "search": """
pairs = new.loc[new.index.repeat(k)].reset_index(drop=True)
pairs = pairs.assign(distance=d.ravel(), match=i.ravel() + 1)
matches = base.iloc[i.ravel()].add_prefix("match_").reset_index(drop=True)
pd.concat([pairs, matches], axis=1).to_csv("out.csv", index=False)
""",
    "predict": """
codes, classes = pd.factorize(base.label)
cells = codes[i].reshape(-1, k) + len(classes) * np.arange(len(Q))[:, None]
votes = np.bincount(cells.ravel(), minlength=len(Q) * len(classes)).reshape(len(Q), -1)
new = new.assign(prediction=classes[votes.argmax(1)], confidence=votes.max(1) / k)
new.to_csv("out.csv", index=False)
""",
}


def contest(command: str, points: Array, queries: Array, k: int, p: float) -> Contest:
    """`nearkin search` or `nearkin predict`, from CSV files to a CSV file, in a new process."""

    def entrant(name: str, *arguments: str, **check: Any) -> Entrant:
        def run(*_: Any) -> Path:
            line = [sys.executable, *arguments]
            subprocess.run(line, cwd=scratch.name, check=True, capture_output=True)
            return Path(scratch.name, "out.csv")

        return Entrant(name, run, **check)

    def is_right(path: Path) -> bool:
        table = pl.read_csv(path, infer_schema_length=None)
        if command == "predict":  # Tests hold the votes to an oracle.
            return table["prediction"].count() == len(queries)
        distances, rows = (table[name].to_numpy().reshape(-1, k) for name in ("distance", "match"))
        return Search(points, queries, k, options={"p": p}).is_exact((distances, rows - 1))

    def scripts() -> list[Entrant]:
        columns, tree = points.shape[1], "pykdtree" if p == 2 else "SciPy"
        start = f"k, p = {k}, float('{p}')" + READ
        return [
            entrant(f"{peer}, with pandas", "-c", start + SEARCH[peer] + WRITE[command])
            for peer in [tree] * (columns <= 32) + ["faiss"] * (columns > 4)
        ]

    scratch = TemporaryDirectory()  # It goes when the entrants that use it do.
    points, queries = points.round(5), queries.round(5)
    base, new = (pl.DataFrame(rows, orient="row") for rows in (points, queries))
    line = [command, "base.csv", "new.csv", f"-k{k}", f"-p{p}", "--scale=none", "-oout.csv"]
    if command == "predict":
        base = base.with_columns(label=np.random.default_rng(0).choice(list("abcde"), len(base)))
        line.append("--target=label")
    base.write_csv(Path(scratch.name, "base.csv"))
    new.write_csv(Path(scratch.name, "new.csv"))
    return Contest(entrant("nearkin", "-m", "nearkin", *line, check=is_right), scripts)
