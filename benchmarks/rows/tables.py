"""Tables, against the usual pandas and scikit-learn script."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.harness import Contest, Entrant, Row

EXAMPLES = Path(__file__).parents[2] / "examples"
TRAIN, NEW = str(EXAMPLES / "penguins.csv"), str(EXAMPLES / "new_penguins.csv")
SPECIES = ["Adelie", "Adelie", "Gentoo", "Gentoo", "Chinstrap", "Chinstrap"]

PIPELINE = f"""
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

train, new = pd.read_csv({TRAIN!r}), pd.read_csv({NEW!r})
numbers = make_pipeline(SimpleImputer(), StandardScaler())
encode = make_column_transformer(
    (numbers, make_column_selector(dtype_include="number")),
    (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
)
model = make_pipeline(encode, KNeighborsClassifier(5))
model.fit(train.drop(columns="species"), train.species)
"""


def command() -> Contest:
    def entrant(name: str, *arguments: str) -> Entrant:
        def run(*_: Any) -> list[str]:
            line = [sys.executable, *arguments]
            lines = subprocess.check_output(line, text=True, stderr=subprocess.DEVNULL).splitlines()
            return [line.split(",")[7] for line in lines[1:]]

        return Entrant(name, run, check=SPECIES.__eq__)

    script = (
        PIPELINE + "print(new.assign(prediction=model.predict(new)).to_csv(index=False), end='')"
    )
    return Contest(
        entrant("nearkin", "-m", "nearkin", "predict", TRAIN, NEW, "--target=species", "-k5"),
        lambda: [entrant("scikit-learn, script", "-c", script)],
    )


def one_row() -> Contest:
    import nearkin

    exec(PIPELINE, made := {})
    rows = [made["new"].iloc[[at]] for at in range(len(SPECIES))] * 20

    def entrant(name: str, model: Any) -> Entrant:
        return Entrant(
            name,
            lambda *_: [model.predict(row)[0] for row in rows],
            check=(SPECIES * 20).__eq__,
        )

    return Contest(
        entrant("nearkin", nearkin.fit(TRAIN, "species", k=5)),
        lambda: [entrant("scikit-learn, Pipeline", made["model"])],
    )


ROWS = [
    Row("table-command", "penguins; the whole `predict -k 5` command", command, target=1),
    Row("table-row", "penguins; 120 calls of `predict` on a one-row frame", one_row, target=10),
]
