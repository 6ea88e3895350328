"""The small tables that the terminal and the report both show."""

import re
from collections import Counter
from typing import NamedTuple

import polars as pl

from nearkin.tables.evaluation import Evaluation
from nearkin.tables.explanation import Explanation
from nearkin.tables.messages import figure
from nearkin.tables.model import Model
from nearkin.tables.writing import beside

# Control characters, and the marks that would reverse the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# A confusion matrix with more classes than this is wider than a screen.
_MATRIX_CLASSES = 12
# With more neighbours than this, the verdict would scroll off a screen.
_NEIGHBORS = 20


class Grid(NamedTuple):
    """A small table of text."""

    title: str
    header: list[str]
    rows: list[list[str]]


def printable(value: object, limit: int | None = None) -> str:
    """Give text that can only be shown: characters that would act are written as escapes."""
    text = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(value))
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


def neighbor_grid(explanation: Explanation) -> Grid:
    """List the row and its neighbours, with the most telling columns first."""
    columns = list(dict.fromkeys([*(c.column for c in explanation.columns), *explanation.values]))
    rows = [[explanation.name, "", "", "?", *(explanation.values[name] for name in columns)]]
    rows += [
        [
            neighbor.name,
            figure(neighbor.distance),
            f"{neighbor.share:.0%}",
            f"{neighbor.answer:.15g}"
            if isinstance(neighbor.answer, float)
            else str(neighbor.answer),
            *(neighbor.values[name] for name in columns),
        ]
        for neighbor in explanation.neighbors[:_NEIGHBORS]
    ]
    if rest := explanation.neighbors[_NEIGHBORS:]:
        share = f"{sum(neighbor.share for neighbor in rest):.0%}"
        rows.append([f"{len(rest):,} more, in --json", "", share, *[""] * (1 + len(columns))])
    return Grid("", ["", "distance", "vote", explanation.target, *columns], rows)


def neighbor_frame(explanation: Explanation) -> pl.DataFrame:
    """List the neighbours with the same columns for every row that is explained."""
    votes = {vote.label: vote.votes for vote in explanation.tally}
    facts = pl.DataFrame(
        {
            "query": explanation.name,
            "prediction": explanation.prediction,
            "rank": rank,
            "neighbor": neighbor.name,
            "distance": figure(neighbor.distance),
            "share": round(neighbor.share, 9),
            **({"class_votes": votes[neighbor.answer]} if votes else {}),
        }
        for rank, neighbor in enumerate(explanation.neighbors, 1)
    )
    cells = pl.DataFrame({explanation.target: n.answer, **n.values} for n in explanation.neighbors)
    both = beside(cells, facts)
    return both[:, cells.width :].hstack(both[:, : cells.width])


def error_grid(evaluation: Evaluation) -> Grid:
    """Give the confusion matrix, the commonest mistakes among many classes, or the error sizes."""
    if (classes := evaluation.model.classes) is None:
        header = ["median", "mean", "root mean square", "9 in 10 below", "largest"]
        sizes = list(map(figure, evaluation.errors.values()))
        return Grid(f"Errors in {evaluation.model.target}", header, [sizes])
    counts, labels = Counter(evaluation.confusion), classes.tolist()
    if len(labels) > _MATRIX_CLASSES:
        wrong = [[str(a), str(b), f"{n:,}"] for (a, b), n in counts.most_common() if a != b]
        return Grid("Commonest mistakes", ["true", "predicted", "rows"], wrong[:_MATRIX_CLASSES])
    rows = []
    for truth in labels:
        found = [counts[truth, predicted] for predicted in labels]
        right = f"{counts[truth, truth] / sum(found):.0%}" if any(found) else ""
        rows.append([str(truth), *(f"{count:,}" for count in found), right])
    return Grid("True class against predicted class", ["true", *map(str, labels), "right"], rows)


def column_grid(model: Model) -> Grid:
    """List what each column was taken for, and its part of the distance."""
    weights = {name: f"{share:.0%}" for name, share in model.column_weights.items()}
    rows = [[d.column, d.role, weights.get(d.column, ""), d.detail] for d in model.decisions]
    return Grid("Columns", ["column", "taken for", "weight", "notes"], rows)


def is_numeric(cells: list[str]) -> bool:
    """Should this column be aligned on the right?"""
    return all(re.fullmatch(r"([-+]?[\d.,]+(e[-+]?\d+)?%?|\?|NA)?", cell) for cell in cells)
