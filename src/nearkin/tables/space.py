"""A model's settings, and the points at which they put rows."""

import math
from dataclasses import dataclass, field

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
        points = self._encoder.points(values)
        if len(self._trend):
            # Unlike a matrix product, these sums come out the same in a batch of any size.
            sums = [(points * slopes).sum(axis=1) for slopes in self._trend]
            points = np.column_stack([points, *sums])
        if self.width < points.shape[1]:
            points = points.take(self._kept, axis=1)
        points *= self._factors
        return points

    def column_gaps(self, differences: Floats) -> Floats:
        """Give each column's mean part in the distances across these differences of points."""
        terms = np.zeros(len(self.parts))
        terms[self._kept] = (np.abs(differences) ** self._power).mean(axis=0)
        own, of_trend = np.split(terms, [len(self._owners)])
        gaps = np.bincount(self._owners, own, self._columns).astype(float)
        if of_trend.any():  # The trend is credited to the columns by the size of their slopes.
            slopes = np.bincount(self._owners, np.square(self._trend).sum(axis=0), self._columns)
            gaps += of_trend.sum() * slopes / slopes.sum()
        return gaps
