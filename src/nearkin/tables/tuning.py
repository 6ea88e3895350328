"""The choice of a model's settings by leave-one-out error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral, Real

import numpy as np

from nearkin.learn import WEIGHTINGS, Poll, Voters
from nearkin.learn.stretch import learn_stretch, learn_trend
from nearkin.tables.encoding import SCALES
from nearkin.tables.messages import choose, counted
from nearkin.tables.space import Settings, Space
from nearkin.tables.training import Training

type Progress = Callable[[int, int], object]
"""Told how many steps are done, and how many there are."""

_KS = (1, 2, 3, 4, 5, 7, 9, 12, 15, 20, 25, 32, 40, 50, 64)
# The distance is chosen among this many rows; k, which depends on their number, among all.
_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 4_000_000
# How many rows are left out in turn, and the most class shares held for them at once.
_LEFT_OUT, _SHARES = 5000, 2_000_000
# Before any weight is learned, the trend has the say of this many columns.
_TREND_SAY = 3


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
        weighed, space = _weigh_columns(training, sample, trial)
        results.append((*_best_vote(sample, space, weighed, wishes), space))
    _, best, space = min(results, key=lambda result: result[0])
    if len(sample) < len(training):
        if progress:
            progress(len(trials), len(trials) + 1)
        _, best = _best_vote(training, space, best, wishes)
    return best


def _weigh_columns(training: Training, sample: Training, trial: Settings) -> tuple[Settings, Space]:
    if trial.scale == "none":  # The columns' own units are the weights that were asked for.
        return trial, Space(training, trial)
    if sample.originals is not None:
        sample = sample.take(np.unique(sample.originals))
    values, answers = sample.rows.values, sample.target.coordinates()
    # The weights for a high or low p are those of the nearest p at which they can be learned.
    power = min(max(trial.p, 1), 2)
    space = Space(training, replace(trial, stretch=[]))
    trend = learn_trend(space.points(values), answers) * _TREND_SAY ** (1 / power)
    space.weigh([], trend.tolist())
    stretch = learn_stretch(space.points(values), space.parts, answers, power)
    space.weigh(stretch.tolist(), trend.tolist())
    return replace(trial, stretch=stretch.tolist(), trend=trend.tolist()), space


def _best_vote(
    training: Training, space: Space, trial: Settings, wishes: Wishes
) -> tuple[float, Settings]:
    """Choose k and the weighting by squared error, which is steadier than accuracy."""
    ks = [k for k in _KS if k <= training.largest_k]
    poll = poll_sample(training, Voters(space.points(training.rows.values), p=trial.p), ks[-1])
    target = training.target.for_voting()
    votes = list(product(ks, [wishes.weights] if wishes.weights else WEIGHTINGS))
    errors = [float(target.errors(poll, k, weights).mean()) for k, weights in votes]
    k, weights = votes[int(np.argmin(errors))]
    return min(errors), replace(trial, k=k, weights=weights)


def poll_sample(training: Training, voters: Voters, k: int) -> Poll:
    """Find the neighbours of a sample of the training rows, each without itself and its copies."""
    classes = training.target.classes
    size = min(
        len(training), _LEFT_OUT, max(_SHARES // (1 if classes is None else len(classes)), 200)
    )
    return voters.poll_left_out(k, np.arange(size), training.originals).keep()
