"""A model's settings, and the points at which they put rows."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nearkin.tables.cells import Floats
from nearkin.tables.encoding import Encoder
from nearkin.tables.training import Training


@dataclass(frozen=True)
class Settings:
    """How a model measures and votes."""

    k: int
    p: float
    weights: str
    scale: str
    stretch: list[float] | None = field(default=None, repr=False)
    """A tuned factor for each part of a point, if the columns were weighed."""
    trend: list[list[float]] = field(default_factory=list, repr=False)
    """Weighted sums of the encoded coordinates that follow the target: one more part, if any."""

    def __str__(self) -> str:
        named = {1.0: "Manhattan", 2.0: "Euclidean", math.inf: "Chebyshev"}
        distance = named.get(self.p, f"Minkowski (p={self.p:g})")
        weighed = ", weighted columns" if self.stretch else ""
        return f"k={self.k}, {distance} distance, {self.weights} votes, scale {self.scale}{weighed}"


class Gaps(NamedTuple):
    """What the distance between pairs of rows is made of, on average."""

    own: Floats
    """The part that each column adds by itself."""
    trend: float
    pulls: Floats
    """How far apart each column alone would put the rows' trends."""

    def less(self, other: "Gaps") -> "Gaps":
        """Give what is saved where the `other` gaps are smaller."""
        own, pulls = np.maximum([self.own - other.own, self.pulls - other.pulls], 0)
        return Gaps(own, max(self.trend - other.trend, 0), pulls)

    def shares(self) -> tuple[Floats, float]:
        """Give each column's share of the whole, and how much of that is by way of the trend."""
        through = self.trend * self.pulls / (self.pulls.sum() or 1.0)
        whole = self.own.sum() + through.sum() or 1.0
        return (self.own + through) / whole, float(through.sum() / whole)


class Space:
    """Encodes rows, adds the trend, and stretches each part."""

    def __init__(self, training: Training, settings: Settings) -> None:
        rows, weighed = training.rows, settings.stretch is not None
        answers = training.target.coordinates() if weighed else None
        self._encoder = Encoder(rows.columns, rows.values, settings.scale, settings.p, answers)
        self._owners = self._encoder.owners[self._encoder.parts]
        self._columns = len(rows.columns)
        # A high p would credit one column with the whole of a distance.
        self._power = min(settings.p, 2)
        self.weigh(settings.stretch or [], settings.trend)

    def weigh(self, stretch: list[float], trend: list[list[float]]) -> None:
        """Set the trend and the factors. An empty list of factors means all ones."""
        encoded = self._encoder.parts
        self._trend = np.array(trend, dtype=float).reshape(len(trend), len(encoded))
        self.parts = np.append(encoded, np.full(len(trend), encoded[-1] + 1))
        """The part of each coordinate, before any is dropped for a factor of 0."""
        count = self.parts[-1] + 1
        factors = np.array(stretch or np.ones(count), dtype=float).reshape(count)[self.parts]
        self._kept = np.flatnonzero(factors)
        self._factors = factors[self._kept]
        self.width = len(self._kept)

    def points(self, values: Floats) -> Floats:
        points = self._with_trend(self._encoder.points(values))
        if self.width < points.shape[1]:
            points = points.take(self._kept, axis=1)
        points *= self._factors
        return points

    def _with_trend(self, points: Floats) -> Floats:
        # Unlike a matrix product, these sums come out the same in a batch of any size.
        sums = [(points * slopes).sum(axis=1) for slopes in self._trend]
        return np.column_stack([points, *sums]) if sums else points

    def gaps(self, values: Floats, others: Floats) -> Gaps:
        """Take apart the distances from rows to as many others, or to one."""
        steps = self._encoder.points(values) - self._encoder.points(others)
        terms = np.zeros(len(self.parts))
        terms[self._kept] = self._mean_size(self._with_trend(steps)[:, self._kept] * self._factors)
        own, trend = np.split(terms, [len(self._owners)])
        pulls = np.zeros(self._columns)
        for column in range(self._columns if trend.any() else 0):
            its = self._owners == column
            pulls[column] = self._mean_size(steps[:, its] @ self._trend[:, its].T).sum()
        return Gaps(np.bincount(self._owners, own, self._columns).astype(float), trend.sum(), pulls)

    def _mean_size(self, steps: Floats) -> Floats:
        return np.asarray((np.abs(steps) ** self._power).mean(axis=0))

    def closest_column(self, values: Floats, places: Floats) -> int:
        """Find the column that correlates best with these places of the rows along some axis."""
        points = self._encoder.points(values)
        points -= points.mean(axis=0)
        likeness = np.abs(places @ points) / np.maximum(np.linalg.norm(points, axis=0), 1e-300)
        return int(self._owners[likeness.argmax()])
