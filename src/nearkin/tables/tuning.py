"""The settings of a model, and their choice by leave-one-out error."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral, Real

import numpy as np

from nearkin.learn import WEIGHTINGS, Poll, Voters
from nearkin.learn.stretch import learn_stretch
from nearkin.tables.cells import Floats
from nearkin.tables.encoding import SCALES, Encoder
from nearkin.tables.messages import choose, counted
from nearkin.tables.training import Training

Progress = Callable[[int, int], object]
"""Told how many steps are done, and how many there are."""

_KS = (1, 2, 3, 4, 5, 7, 9, 12, 15, 20, 25, 32, 40, 50, 64)
# The distance is chosen among this many rows; k, which depends on their number, among all.
_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 4_000_000
# How many rows are left out in turn, and the most class shares held for them at once.
_LEFT_OUT, _SHARES = 5000, 2_000_000


@dataclass(frozen=True)
class Wishes:
    """The settings that the user fixed."""

    k: int | None = None
    p: float | None = None
    weights: str | None = None
    scale: str | None = None

    def __post_init__(self) -> None:
        if self.k is not None and not (isinstance(self.k, Integral) and self.k >= 1):
            raise ValueError(f"k is {self.k!r}, but must be a whole number from 1 up")
        if self.p is not None and not (isinstance(self.p, Real) and self.p > 0):
            raise ValueError(f"p is {self.p!r}, but must be a number above 0")
        choose("weights", self.weights, WEIGHTINGS)
        choose("scale", self.scale, SCALES)


@dataclass(frozen=True)
class Settings:
    """How a model measures and votes."""

    k: int
    p: float
    weights: str
    scale: str
    stretch: list[float] | None = None
    """A tuned factor for each part of the encoding, if the columns were weighed."""

    def __str__(self) -> str:
        named = {1.0: "Manhattan", 2.0: "Euclidean", math.inf: "Chebyshev"}
        distance = named.get(self.p, f"Minkowski (p={self.p:g})")
        weighed = ", weighted columns" if self.stretch else ""
        return f"k={self.k}, {distance} distance, {self.weights} votes, scale {self.scale}{weighed}"


class Space:
    """The points at which a model puts rows."""

    def __init__(self, training: Training, settings: Settings) -> None:
        rows, weighed = training.rows, settings.stretch is not None
        answers = training.target.coordinates() if weighed else None
        self.encoder = Encoder(rows.columns, rows.values, settings.scale, settings.p, answers)
        self.restretch(settings.stretch or np.ones(len(self.encoder.owners)))

    def restretch(self, stretch: list[float] | Floats) -> None:
        if len(stretch) != len(self.encoder.owners):
            raise ValueError(f"{len(stretch)} weights for {len(self.encoder.owners)} parts")
        factors = np.asarray(stretch, dtype=float)[self.encoder.parts]
        self._kept = np.flatnonzero(factors)
        self._factors = factors[self._kept]
        self.owners = self.encoder.owners[self.encoder.parts[self._kept]]
        """The column of each coordinate."""

    def points(self, values: Floats) -> Floats:
        points = self.encoder.points(values)
        if len(self._kept) < points.shape[1]:
            points = points.take(self._kept, axis=1)
        points *= self._factors
        return points


def choose_settings(training: Training, wishes: Wishes, progress: Progress | None) -> Settings:
    """Take what was asked for. Given k, the rest is plain; otherwise the rest is tuned."""
    plain = Settings(
        int(wishes.k or 1),
        float(wishes.p or 2),
        wishes.weights or "uniform",
        wishes.scale or "standard",
    )
    if plain.k > len(training):
        raise ValueError(
            f"k is {plain.k}, but there {'is' if len(training) == 1 else 'are'} only "
            f"{counted(len(training), 'labelled row')} to learn from; choose a smaller k"
        )
    if wishes.k is not None or len(training) < 3:
        return plain

    width = len(training.rows.columns)
    sample = training.take(slice(min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // width, _LEFT_OUT))))
    ps = [plain.p] if wishes.p else [1.0, 2.0]
    scales = [plain.scale] if wishes.scale else ["blend", "standard"]
    trials = [replace(plain, p=p, scale=scale) for p, scale in product(ps, scales)]
    results = []
    for done, trial in enumerate(trials):
        if progress:
            progress(done, len(trials) + 1)
        results.append(_best_vote(sample, *_weigh_columns(training, sample, trial), wishes))
    _, best = min(results, key=lambda result: result[0])
    if len(sample) < len(training):
        if progress:
            progress(len(trials), len(trials) + 1)
        _, best = _best_vote(training, Space(training, best), best, wishes)
    return best


def _weigh_columns(training: Training, sample: Training, trial: Settings) -> tuple[Space, Settings]:
    if trial.scale == "none":  # The columns' own units are the weights that were asked for.
        return Space(sample, trial), trial
    space = Space(training, replace(trial, stretch=[]))
    points, answers = space.points(sample.rows.values), sample.target.coordinates()
    # The weights for a high or low p are those of the nearest p at which they can be learned.
    stretch = learn_stretch(points, space.encoder.parts, answers, min(max(trial.p, 1), 2))
    space.restretch(stretch)
    return space, replace(trial, stretch=stretch.tolist())


def _best_vote(
    training: Training, space: Space, trial: Settings, wishes: Wishes
) -> tuple[float, Settings]:
    """Choose k and the weighting by squared error, which is steadier than accuracy."""
    ks = [k for k in _KS if k < len(training)]
    poll = poll_sample(training, Voters(space.points(training.rows.values), p=trial.p), ks[-1])
    target = training.target.for_voting()
    votes = list(product(ks, [wishes.weights] if wishes.weights else WEIGHTINGS))
    errors = [float(target.errors(poll, k, weights).mean()) for k, weights in votes]
    k, weights = votes[int(np.argmin(errors))]
    return min(errors), replace(trial, k=k, weights=weights)


def poll_sample(training: Training, voters: Voters, k: int) -> Poll:
    """Find the neighbours of a sample of the training rows, each without itself."""
    classes = training.target.classes
    size = min(
        len(training), _LEFT_OUT, max(_SHARES // (1 if classes is None else len(classes)), 200)
    )
    return voters.poll_left_out(k, np.arange(size)).keep()
