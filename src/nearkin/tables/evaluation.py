"""How well a table's target can be predicted, measured on rows that tuning never saw."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from nearkin.tables.cells import Floats
from nearkin.tables.messages import counted, warn
from nearkin.tables.model import Model
from nearkin.tables.reading import Source
from nearkin.tables.training import TableOptions, read_training
from nearkin.tables.tuning import Progress, Wishes, choose_settings

_FOLDS = 5
# Held-out rows beyond this many would move the score by less than half a point.
_ENOUGH = 10_000


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Held-out predictions, and the `model` that all the rows give. Classes are by number."""

    model: Model
    truth: Floats
    predicted: Floats

    def __str__(self) -> str:
        held = f"on {counted(len(self.truth), 'held-out row')}"
        if self.model.classes is None:
            return (
                f"R² {self.score:.3f} ± {self.standard_error:.3f} {held}\nGuessing the mean gives 0"
            )
        return (
            f"Accuracy {self.score:.1%} ± {self.standard_error:.1%} {held}\n"
            f"Guessing the commonest class gives {self.baseline:.1%}"
        )

    def __repr__(self) -> str:
        return f"<Evaluation of {self.model.target!r}: {self.metric} {self.score:.3f}>"

    @property
    def metric(self) -> str:
        return "r2" if self.model.classes is None else "accuracy"

    @property
    def score(self) -> float:
        """Accuracy or R²."""
        return float(self._merits(self.predicted).mean())

    @property
    def standard_error(self) -> float:
        """About how far the score would move with other held-out rows."""
        merits = self._merits(self.predicted)
        if self.model.classes is None:  # The variance below the line moves with the rows too.
            merits = merits - (1 - self.score) * self._merits(np.mean(self.truth))
        return float(merits.std() / np.sqrt(len(merits)))

    @property
    def baseline(self) -> float:
        """The score for always guessing the commonest class, or the mean."""
        if self.model.classes is None:
            return 0.0
        return float(np.bincount(self.truth.astype(int)).max() / len(self.truth))

    def _merits(self, answers: Any) -> Floats:
        if self.model.classes is not None:
            return np.asarray(answers == self.truth, dtype=float)
        return np.asarray(1 - ((answers - self.truth) / (self.truth.std() or 1.0)) ** 2)

    @cached_property
    def confusion(self) -> dict[tuple[Any, Any], int]:
        """The number of rows for each pair of a true and a predicted label that occurs."""
        if (classes := self.model.classes) is None:
            return {}
        pairs, counts = np.unique([self.truth, self.predicted], axis=1, return_counts=True)
        labels: NDArray[Any] = classes[pairs.astype(int)]
        return dict(zip(zip(*labels.tolist(), strict=True), counts.tolist(), strict=True))

    @property
    def errors(self) -> dict[str, float]:
        """The sizes of the errors, in the target's unit; empty for classification."""
        if self.model.classes is not None:
            return {}
        sizes = np.abs(self.predicted - self.truth)
        return {
            "median": float(np.median(sizes)),
            "mean": float(sizes.mean()),
            "rms": float(np.sqrt(np.mean(sizes**2))),
            "p90": float(np.quantile(sizes, 0.9)),
            "max": float(sizes.max()),
        }

    def as_dict(self) -> dict[str, Any]:
        """Give plain values, ready for JSON."""
        model, settings = self.model, self.model.settings
        result = {
            "target": model.target,
            "task": model.task,
            "metric": self.metric,
            "score": self.score,
            "standard_error": self.standard_error,
            "baseline": self.baseline,
            "rows": len(model.training),
            "held_out": len(self.truth),
            "settings": {
                "k": settings.k,
                "p": settings.p if np.isfinite(settings.p) else "inf",
                "weights": settings.weights,
                "scale": settings.scale,
                "column_weights": model.column_weights,
                "trend_weight": model.trend_weight,
            },
            "columns": [decision._asdict() for decision in model.decisions],
        }
        if model.classes is None:
            return result | {"errors": self.errors}
        confusion: dict[str, dict[str, int]] = {}
        for (truth, predicted), count in self.confusion.items():
            confusion.setdefault(str(truth), {})[str(predicted)] = count
        return result | {"confusion": confusion}


def evaluate(
    table: Source,
    target: str,
    *,
    k: int | None = None,
    p: float | None = None,
    weights: str | None = None,
    scale: str | None = None,
    task: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[TableOptions],
) -> Evaluation:
    """Hold out a fifth of the rows at a time, and scale, tune and predict from the rest.

    The options are those of `fit`. A large table stops once 10,000 rows have been held out.
    """
    wishes = Wishes(k, p, weights, scale)
    training = read_training(table, target, task, options)
    answers, size = training.target.values, len(training)
    if size <= (k or 1):
        raise ValueError(
            f"{counted(size, 'labelled row')} cannot be evaluated with k={k or 1}: "
            "some must be held out"
        )
    regression = training.target.classes is None
    # Dealing each class out in turn gives every fold its share of it.
    originals = np.arange(size) if training.originals is None else training.originals
    dealt = np.unique(originals)
    dealt = dealt if regression else dealt[np.argsort(answers[dealt], kind="stable")]
    # A tiny table needs more folds, to leave k rows to learn from.
    folds = min(len(dealt), max(_FOLDS, size // _ENOUGH, math.ceil(size / (size - (k or 1)))))
    used = min(folds, math.ceil(_ENOUGH / (size // folds)))
    results = []
    for fold in range(used):
        if progress:
            progress(fold, used + 1)
        held = np.isin(originals, dealt[fold::folds])
        rest = training.take(np.flatnonzero(~held))
        model = Model(rest, choose_settings(rest, wishes, None))
        predicted = model.vote(model.space.points(training.rows.values[held]))[0]
        results.append([answers[held], predicted])
    if progress:
        progress(used, used + 1)
    truth, predicted = np.hstack(results)
    if copies := size - len(dealt):
        warn(f"{counted(copies, 'row repeats', 'rows repeat')} another, and went to the same fold")
    model = Model(training, choose_settings(training, wishes, None))
    return Evaluation(model, truth, predicted)
