"""Column weights: how far to stretch each part of a point so that neighbours agree.

A real vote changes in jumps, so it can only be searched by trial, one column at a time. Here each
row listens to its nearest rows with a voice that fades smoothly with distance. The leave-one-out
squared error then has a gradient, and one search serves many steps for all columns at once.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.index import Index
from nearkin.learn.counting import Floats, Ints

_Singles = NDArray[np.floating[Any]]

_NEIGHBOURS = 40  # rows heard from; farther ones have next to no voice
_SEARCHES, _STEPS = 4, 12  # the neighbours are found again after each run of steps
_RATE = 0.25  # about how far a log weight moves in a step
_TAIL = 4  # a voice is (1 + distance ** p) ** -_TAIL, which forgives a wild value more than exp
_PRIOR = 5.0  # the pull towards equal weights, worth about this many rows of evidence
_FLOOR = 0.1  # an error below this share of the variance is not worth chasing
_NEGLIGIBLE = 0.005  # a part with less than this share of the heaviest one's say is dropped
_MOST_ROWS = 4000  # rows whose error is measured; more would barely steady the weights
_MOST_GAPS = 12_000_000  # rows x neighbours x coordinates, which bounds time and memory
_PENALTIES = (0.1, 1, 10, 30, 100, 300, 1000, 3000)
_MOST_SLOPES, _MOST_TRENDS = 1000, 12  # coordinates and classes beyond which no trend is sought


def learn_trend(points: Floats, answers: Floats) -> Floats:
    """Find the sums of coordinates that best follow the answers: a row of slopes for each.

    Many columns that each say a little cannot all be near at once, but their sum can. This is
    ridge regression, with the penalty that has the least leave-one-out error. The sums together
    have variance 1, and there are none where they would add nothing or cost too much.
    """
    (size, width), none = points.shape, np.empty((0, points.shape[1]))
    if not 1 < width <= _MOST_SLOPES or answers.shape[1] > _MOST_TRENDS:
        return none
    points, answers = points - points.mean(axis=0), answers - answers.mean(axis=0)
    powers, axes = np.linalg.eigh(points.T @ points)
    turned = points @ axes
    pulls, squares = turned.T @ answers, turned**2

    def error(penalty: float) -> float:
        leverage = squares @ (1 / (powers + penalty)) + 1 / size
        misses = answers - turned @ (pulls / (powers + penalty)[:, None])
        return float(np.square(misses / (1 - leverage)[:, None]).sum())

    slopes = axes @ (pulls / (powers + min(_PENALTIES, key=error))[:, None])
    spread = np.sqrt((points @ slopes).var(axis=0).sum())
    # Rounding hides the last bits, which BLAS may give differently on other threads.
    return np.round(slopes.T / spread, 4) if spread > 1e-9 * answers.std() else none


def learn_stretch(points: Floats, parts: Ints, answers: Floats, p: float) -> Floats:
    """Find a factor for each part: the largest is 1, and a useless part gets 0.

    `parts` gives each coordinate's part, in ascending order. `answers` has a point for each row's
    target. The rows must be in random order, for the first ones serve as a sample.
    """
    starts = np.flatnonzero(np.diff(parts, prepend=-1))
    variance = answers.var(axis=0).sum()
    width = min(_NEIGHBOURS, len(points) - 1)
    if len(starts) == 1 or width < 2 or variance == 0:
        return np.ones(len(starts))
    size = min(len(points), _MOST_ROWS, max(_MOST_GAPS // (width * len(parts)), 200))
    answers = ((answers - answers.mean(axis=0)) / np.sqrt(variance)).astype(np.float32)
    axes = np.ascontiguousarray(points.T, dtype=np.float32)

    logs, descent = np.zeros(len(starts)), _Descent()
    sharpness = np.nan
    for _ in range(_SEARCHES):
        near = _nearest_others(points * np.exp(logs / p)[parts], size, width, p)
        gaps = np.zeros((len(starts), size, width), np.float32)
        for axis, part in zip(axes, parts, strict=True):
            gaps[part] += np.abs(axis[near] - axis[:size, None]) ** p
        if np.isnan(sharpness):  # Start with the farthest voice well below the nearest.
            spread = np.ptp(gaps.sum(axis=0), axis=1).mean()
            sharpness = np.log(3 / np.maximum(spread, 1e-3))
        heard = np.ascontiguousarray(answers[near].transpose(2, 0, 1))
        for _ in range(_STEPS):
            slope = _slope(np.exp(logs + sharpness), gaps, heard, answers[:size].T)
            pull = _PRIOR / size * (logs - logs.mean())
            step = descent.step(np.append(slope + pull, slope.sum()))
            logs, sharpness = logs - step[:-1], sharpness - step[-1]

    say = np.exp(logs - logs.max())
    return np.where(say < _NEGLIGIBLE, 0.0, np.round(say ** (1 / p), 3))


def _nearest_others(points: Floats, size: int, width: int, p: float) -> Ints:
    """The nearest rows to each of the first `size` rows, without the row itself."""
    near = Index(points, p=p).query(points[:size], width + 1).indices
    own = near == np.arange(size)[:, None]
    own[~own.any(axis=1), -1] = True
    return np.extract(~own, near).reshape(size, width)


def _slope(weights: Floats, gaps: _Singles, heard: _Singles, truth: _Singles) -> Floats:
    """The gradient of the log of the error with respect to the log weights.

    Sums go through einsum, because those of BLAS can differ with the number of threads.
    """
    reach = 1 + np.einsum("g,gnk->nk", weights.astype(np.float32), gaps)
    voices = (reach.min(axis=1, keepdims=True) / reach) ** _TAIL
    voices /= voices.sum(axis=1, keepdims=True)
    guesses = np.einsum("nk,cnk->cn", voices, heard)
    misses = guesses - truth
    blame = np.einsum("cn,cnk->nk", misses, heard) - (misses * guesses).sum(axis=0)[:, None]
    error = np.square(misses).sum() + _FLOOR * len(voices)
    slopes: Floats = np.einsum("nk,gnk->g", voices * blame / reach, gaps)
    return -2 * _TAIL / error * slopes * weights  # type: ignore[no-any-return]


class _Descent:
    """Adam with short memories: each parameter's steps are scaled by its recent slopes."""

    def __init__(self) -> None:
        self._mean = self._square = np.zeros(1)
        self._count = 0

    def step(self, slope: Floats) -> Floats:
        self._count += 1
        self._mean = 0.7 * self._mean + 0.3 * slope
        self._square = 0.95 * self._square + 0.05 * slope**2
        size = np.sqrt(self._square / (1 - 0.95**self._count)) + 1e-9
        return _RATE * self._mean / (1 - 0.7**self._count) / size
