"""Model: a training table that can predict, explain and be saved."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin import storage
from nearkin.learn import Labels, Poll, Voters, score_grid
from nearkin.tables.cells import Floats, as_text
from nearkin.tables.columns import Column, Concerns, Schema, usable_rows
from nearkin.tables.explanation import Closeness, Explanation, Neighbor, Vote
from nearkin.tables.meaning import Decision, Rows, summarise
from nearkin.tables.messages import counted, quoted, warn
from nearkin.tables.reading import Format, Source, Table, read_batches
from nearkin.tables.space import Gaps, Settings, Space
from nearkin.tables.target import Target
from nearkin.tables.training import FormatOptions, TableOptions, Training, read_training
from nearkin.tables.tuning import Progress, Wishes, choose_settings, poll_sample
from nearkin.tables.writing import beside

# How many training rows stand for "any row" when columns are compared.
_TYPICAL_ROWS = 2000


def fit(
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
) -> "Model":
    """Learn to predict the column `target` of a file, or of a pandas or polars frame.

    With `k`, nothing is tuned: the distance is Euclidean, votes are equal and columns are
    standardised, unless `p`, `weights` or `scale` say otherwise. Without `k`, whatever is not given
    is chosen by leave-one-out, as is a weight for each column.

    `features`, `ignore`, `id`, `categorical` and `task` override what the columns are taken for.
    `encoding`, `decimal`, `dates` and `sheet` say how to read a file.

    >>> films = {"fights": [1, 5, 108, 112], "kisses": [101, 89, 5, 9],
    ...          "genre": ["romance", "romance", "action", "action"]}
    >>> fit(films, target="genre", k=3).predict({"fights": 24, "kisses": 67})
    array(['romance'], dtype=object)
    """
    wishes = Wishes(k, p, weights, scale)
    training = read_training(table, target, task, options)
    return Model(training, choose_settings(training, wishes, progress))


class Model:
    """What `fit` gives. Printing it shows what each column was taken for, and the settings.

    New rows are a path, a frame, a dict of columns, one row as a dict, or a list of such rows.
    Their columns are matched by name. What looks wrong in them is reported as a TableWarning.
    """

    def __init__(self, training: Training, settings: Settings) -> None:
        self.training, self.settings = training, settings
        self.space = Space(training, settings)
        self._schema = Schema(training.rows.columns, training.rows.values)
        self._target = training.target.for_voting()

    @cached_property
    def _voters(self) -> Voters:
        return Voters(self.space.points(self.training.rows.values), p=self.settings.p)

    @property
    def target(self) -> str:
        """The name of the column that is predicted."""
        return self.training.target.name

    @property
    def task(self) -> str:
        """Either "classification" or "regression"."""
        return self.training.target.task

    @property
    def classes(self) -> NDArray[Any] | None:
        """The labels, in the order of the columns of `predict_proba`; None for regression."""
        return self.training.target.classes

    @property
    def features(self) -> list[str]:
        """The columns that new rows must have."""
        return list(self._schema.names)

    @property
    def decisions(self) -> list[Decision]:
        """What each column of the training table was taken for."""
        return self.training.rows.decisions

    @property
    def column_weights(self) -> dict[str, float]:
        """Each column's part of the distance between two rows picked at random, largest first."""
        return dict(self._ranked(self._typical_gaps))

    @property
    def trend_weight(self) -> float:
        """How much of the column weights comes by way of the trend: 0 unless it was tuned."""
        return self._typical_gaps.shares()[1]

    @cached_property
    def _typical_gaps(self) -> Gaps:
        typical = self.training.rows.values[:_TYPICAL_ROWS]
        return self.space.gaps(typical, np.roll(typical, 1, axis=0))

    def _ranked(self, gaps: Gaps) -> list[Closeness]:
        columns = map(Closeness, self.features, gaps.shares()[0].tolist())
        return sorted(columns, key=lambda column: -column.share)

    def describe(self) -> list[str]:
        """Say each decision in a line."""
        lines = summarise(self.decisions)
        lines.append(f"{counted(len(self.training), 'training row')}; {self.settings}")
        if self.settings.stretch:
            weights = [f"{name} {share:.0%}" for name, share in self.column_weights.items()]
            lines.append(f"column weights: {', '.join(weights[:8])}{', ...' * (len(weights) > 8)}")
            if self.trend_weight:
                lines.append(
                    f"{self.trend_weight:.0%} of the distance is in the trend, "
                    f"a sum of columns fitted to {self.target}"
                )
        return lines

    def __str__(self) -> str:
        return "\n".join(self.describe())

    def __repr__(self) -> str:
        return f"<Model of {self.target!r}: {self.task}, {self.settings}>"

    def predict(self, table: Source, **form: Unpack[FormatOptions]) -> NDArray[Any]:
        """Give a label or value for each row: None or NaN if the row has no usable value."""
        if (row := self._schema.read_plain_row(table)) is not None:
            answers = self.vote(self.space.points(row))[0]
            return answers if self.classes is None else self.classes[answers]
        return np.concatenate([self._answer(*batch[1:])[0] for batch in self.read(table, **form)])

    def predict_proba(self, table: Source, **form: Unpack[FormatOptions]) -> Floats:
        """Give each class's share of each row's vote: NaN if the row has no usable value."""
        if not isinstance(self._target, Labels) or self.classes is None:
            raise ValueError(f"{quoted(self.target)} is predicted by regression: it has no classes")
        parts = []
        for _, values, usable in self.read(table, **form):
            shares = np.full((len(values), len(self.classes)), np.nan)
            poll = self._poll(self.space.points(values[usable]))
            shares[usable] = self._target.shares(poll, weights=self.settings.weights)
            parts.append(shares)
        return np.concatenate(parts)

    def annotate(self, table: Source, **form: Unpack[FormatOptions]) -> Iterator[pl.DataFrame]:
        """Give the rows with `prediction` and `confidence` or `spread`, a batch at a time."""
        for batch, values, usable in self.read(table, **form):
            answers, sureness = self._answer(values, usable)
            if self.classes is not None:  # The winner of a tie has a last bit more than its share.
                sureness = sureness.round(12)
            added = {
                "prediction": pl.Series(answers.tolist(), dtype=self._dtype, nan_to_null=True),
                "spread" if self.classes is None else "confidence": pl.Series(sureness),
            }
            yield beside(batch.frame, pl.DataFrame(added).fill_nan(None))

    def explain(self, row: Source, **form: Unpack[FormatOptions]) -> Explanation:
        """Show the neighbours behind the prediction for one row."""
        return self.locate(row, **form)[1]

    def locate(self, row: Source, **form: Unpack[FormatOptions]) -> tuple[Floats, Explanation]:
        """Give the values of one row, as a row of a matrix, and its explanation."""
        batches = list(self.read(row, **form))
        if (count := sum(len(values) for _, values, _ in batches)) != 1:
            raise ValueError(f"got {count:,} new rows where one was expected")
        return np.vstack([batch[1] for batch in batches]), next(self._explain(iter(batches)))

    def explain_each(self, table: Source, **form: Unpack[FormatOptions]) -> Iterator[Explanation]:
        """Explain the rows of a table one after another."""
        return self._explain(self.read(table, **form))

    def scores_by_k(self, most: int = 30) -> Floats:
        """Give the leave-one-out accuracy or R² for k = 1, 2, ..., with the other settings kept."""
        ks = range(1, min(most, self.training.largest_k) + 1)
        poll = poll_sample(self.training, self._voters, max(ks, default=1))
        return score_grid(self._target, poll, ks, [self.settings.weights])[:, 0]

    def read(
        self, table: Source, **form: Unpack[FormatOptions]
    ) -> Iterator[tuple[Table, Floats, NDArray[np.bool_]]]:
        """Give batches of new rows, their values, and which have any. Warnings come at the end."""
        how, concerns, unusable = Format(**form), Concerns(), 0
        for batch in read_batches(table, how, self._schema.names):
            values = self._schema.read(batch, how, concerns)
            usable = usable_rows(self._schema.columns, values)
            unusable += int((~usable).sum())
            yield batch, values, usable
        self._schema.report(concerns)
        if unusable:
            warn(f"no prediction for {counted(unusable, 'row')} with no usable value")

    def vote(self, points: Floats) -> tuple[NDArray[Any], Floats]:
        """Give class numbers and confidence, or means and spreads, for points of `space`."""
        poll, weights = self._poll(points), self.settings.weights
        if not isinstance(self._target, Labels):
            return self._target.average(poll, weights=weights)
        winners, confidence = self._target.vote(poll, weights=weights)
        return self._target.classes[winners], confidence

    def neighbors(self, row: Floats) -> tuple[NDArray[np.int64], Floats, Floats]:
        """Give the training rows that vote on one row of values, their distances and shares."""
        return self._voters.explain(self.space.points(row), self.settings.k, self.settings.weights)

    def _poll(self, points: Floats) -> Poll:
        return self._voters.poll(points, self.settings.k)

    @cached_property
    def _dtype(self) -> pl.DataType:
        return pl.Float64() if self.classes is None else pl.Series(self.classes.tolist()).dtype

    def _answer(self, values: Floats, usable: NDArray[np.bool_]) -> tuple[NDArray[Any], Floats]:
        answers, sure = self.vote(self.space.points(values[usable]))
        answers = answers if self.classes is None else self.classes[answers]
        if usable.all():
            return answers, sure
        every = np.full(len(values), np.nan if self.classes is None else None)
        sureness = np.full(len(values), np.nan)
        every[usable], sureness[usable] = answers, sure
        return every, sureness

    def _explain(self, batches: Iterator[tuple[Table, Floats, Any]]) -> Iterator[Explanation]:
        shown = [d.column for d in self.decisions if d.column in self._schema.names]
        count = 0
        for batch, values, usable in batches:
            names = batch.names
            cells = {name: as_text(batch.frame[names.find(name)]).fill_null("") for name in shown}
            naming = names.get(self.training.rows.titles.name)
            titles = None if naming is None else as_text(batch.frame[naming])
            answers, sureness = self._answer(values, usable)
            for at, answer in enumerate(answers.tolist()):
                count += 1
                explanation = Explanation(
                    name=(titles is not None and titles[at]) or f"new row {count}",
                    values={name: column[at].strip() for name, column in cells.items()},
                    target=self.target,
                    weights=self.settings.weights,
                )
                if usable[at]:
                    sure = "spread" if self.classes is None else "confidence"
                    result: dict[str, Any] = {"prediction": answer, sure: float(sureness[at])}
                    explanation = self._fill_in(replace(explanation, **result), values[[at]])
                yield explanation

    def _fill_in(self, explanation: Explanation, row: Floats) -> Explanation:
        places, distances, shares = self.neighbors(row)
        near = self.training.take(places)
        answers = near.target.values
        neighbors, tally = [], dict[Any, float]()
        for name, values, distance, share, answer in zip(
            near.rows.names,
            near.rows.values,
            distances.tolist(),
            shares.tolist(),
            (answers if self.classes is None else self.classes[answers.astype(int)]).tolist(),
            strict=True,
        ):
            cells = {c.name: c.show(v) for c, v in zip(near.rows.columns, values, strict=True)}
            cells = {column: cells[column] for column in explanation.values}
            neighbors.append(Neighbor(name, distance, share, answer, cells))
            if self.classes is not None:
                tally[answer] = tally.get(answer, 0.0) + share
        votes = [Vote(label, round(s * self.settings.k, 9), s) for label, s in tally.items()]
        votes.sort(key=lambda vote: (vote.label != explanation.prediction, -vote.share))
        anywhere = self.space.gaps(self.training.rows.values[:_TYPICAL_ROWS], row)
        saved = anywhere.less(self.space.gaps(near.rows.values[shares > 0], row))
        columns, trend = self._ranked(saved), saved.shares()[1]
        return replace(explanation, neighbors=neighbors, tally=votes, columns=columns, trend=trend)

    def save(self, path: storage.StrPath) -> None:
        """Write the training rows, decisions and settings to a file that `nearkin.load` opens."""
        storage.write(path, "model", *self.state())

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """Give everything that the model is made from, as plain settings and arrays."""
        rows, classes = self.training.rows, self.classes
        settings = {
            "target": self.target,
            "classes": None if classes is None else classes.tolist(),
            "label_type": None if classes is None else classes.dtype.name,
            "columns": [asdict(column) for column in rows.columns],
            "decisions": [list(decision) for decision in rows.decisions],
            "named_by": rows.names.name,
            "names": rows.names.to_list(),
            "settings": asdict(self.settings),
        }
        return settings, {"values": rows.values, "answers": self.training.target.values}

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "Model":
        """Make a model again from its `state`, which is checked."""
        columns = [Column(**column) for column in settings["columns"]]
        names = pl.Series(settings["named_by"], settings["names"], dtype=pl.String)
        values, answers = (np.asarray(arrays[name], np.float64) for name in ("values", "answers"))
        classes = settings["classes"]
        if classes is not None:
            classes = np.array(classes, dtype=settings["label_type"])
        if values.shape != (len(names), len(columns)) or answers.shape != (len(names),):
            raise ValueError("its rows, names and answers differ in number")
        if not np.isfinite(answers).all() or (
            classes is not None and not np.array_equal(np.unique(answers), range(len(classes)))
        ):
            raise ValueError("its answers do not match its classes")
        decisions = [Decision(*item) for item in settings["decisions"]]
        rows = Rows(columns, np.asfortranarray(values), decisions, names, np.arange(len(names)))
        chosen = Settings(**settings["settings"])
        Wishes(chosen.k, chosen.p, chosen.weights, chosen.scale)
        return cls(Training(rows, Target(settings["target"], answers, classes)), chosen)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, self.state()
