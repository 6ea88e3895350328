"""What a metric learns from the points, with the same bits whether they come whole or in runs."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.engine.distance import WIDTH, Floats
from nearkin.engine.jit import kernel
from nearkin.engine.simd.memory import load, load_first, store_first

CENTRE_ROWS = 255
"""Only the first rows set the centre, so that adding more does not move it."""

_BLOCK_VALUES = 1 << 15
_FEWEST_IN_BLOCK = 256
"""Rows are summed in blocks that stay in the processor's cache, and blocks are added in turn."""


def centre_of(points: NDArray[Any]) -> Floats:
    """A point amid the rows. Taken from them before they are mapped, it saves their digits."""
    sample = np.sort(points[:CENTRE_ROWS], axis=0)
    return np.asarray(sample[len(sample) // 2], np.float64)


@dataclass(frozen=True)
class Survey:
    """Running sums over finite rows, from which to estimate "V" or "VI"."""

    option: str
    count: int = 0
    origin: Any = None
    """The first row, from which all are measured: a large offset would cost the mean digits."""
    spreads: Any = 0.0
    mean: Any = 0.0
    squares: Any = 0.0
    """Sums of products about the mean: of each column with itself, or for VI each later one too."""
    waiting: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    """The rows after the last whole block."""

    def add(self, rows: NDArray[Any]) -> Self:
        """The survey with the next rows in it."""
        block = max(_BLOCK_VALUES // rows.shape[1], _FEWEST_IN_BLOCK)
        survey, start = self, block - len(self.waiting)
        run = np.concatenate([self.waiting, rows[:start]]) if len(self.waiting) else rows[:start]
        while len(run) == block:
            survey, run, start = survey._with(run), rows[start : start + block], start + block
        return replace(survey, waiting=run.copy())

    def estimate(self) -> Floats:
        """The sample variances (V) or the inverse of the sample covariance (VI)."""
        whole, name = self._with(self.waiting) if len(self.waiting) else self, self.option
        count, spreads = whole.count, whole.spreads
        if count <= (1 if name == "V" else len(spreads)):
            raise ValueError(f"{count} rows are too few to estimate {name} from; pass {name}")
        for column in np.flatnonzero((spreads < 1e-40) | (spreads > 1e40))[:1]:
            fault = f"spreads over {spreads[column]:g}" if spreads[column] else "is constant"
            raise ValueError(
                f"column {column} {fault}, so {name} cannot be estimated; drop or rescale it, "
                f"or pass {name}"
            )
        covariance: Floats = whole.squares / (count - 1)
        if name == "V":
            return covariance
        covariance = np.triu(covariance) + np.triu(covariance, 1).T
        scales = np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
        if np.linalg.matrix_rank(covariance / scales, hermitian=True) < len(scales):
            raise ValueError("some columns depend linearly on others; drop them or pass VI")
        return np.asarray(np.linalg.inv(covariance / scales) / scales)

    @np.errstate(over="ignore", invalid="ignore")  # `estimate` refuses a column that wide.
    def _with(self, block: NDArray[Any]) -> Self:
        """Add a block's sums, each taken about its own mean, and then the gap between the means."""
        origin = block[0].astype(np.float64) if self.origin is None else self.origin
        columns = np.array(block.T, np.float64, order="C")
        columns -= origin[:, None]
        spreads = np.maximum(self.spreads, np.abs(columns).max(axis=1))
        mean = columns.mean(axis=1)
        columns -= mean[:, None]
        gap, count = mean - self.mean, self.count + len(block)
        pull = self.count * len(block) / count
        if self.option == "V":
            squares = self.squares + np.square(columns).sum(axis=1) + gap * gap * pull
        else:
            squares = self.squares.copy() if self.count else np.zeros((len(gap), len(gap)))
            terms = np.column_stack([columns, gap * math.sqrt(pull)])
            _add_products.given()(terms, np.empty((terms.shape[1], WIDTH)), squares)
        mean = self.mean + gap * (len(block) / count)
        return replace(
            self, count=count, origin=origin, spreads=spreads, mean=mean, squares=squares
        )


@kernel
def _add_products(columns: Floats, panel: Floats, sums: Floats) -> None:
    """Add `columns @ columns.T` to the upper triangle. BLAS rounds by its number of threads."""
    width, last = len(columns), len(columns) - 1
    for at in range(0, width, WIDTH):
        for lane in range(WIDTH):
            for row in range(len(panel)):
                panel[row, lane] = columns[min(at + lane, last), row]
        # Four sums at once hide the time that each addition takes. Past the end, they repeat.
        for h in range(0, min(at + WIDTH, width), 4):
            i, j, k, rest = min(h + 1, last), min(h + 2, last), min(h + 3, last), width - at
            a, b = load_first(sums, (h, at), WIDTH, rest), load_first(sums, (i, at), WIDTH, rest)
            c, d = load_first(sums, (j, at), WIDTH, rest), load_first(sums, (k, at), WIDTH, rest)
            for row in range(len(panel)):
                values = load(panel, (row, 0), WIDTH)
                a, b = a + values * columns[h, row], b + values * columns[i, row]
                c, d = c + values * columns[j, row], d + values * columns[k, row]
            store_first(sums, (h, at), a, rest)
            store_first(sums, (i, at), b, rest)
            store_first(sums, (j, at), c, rest)
            store_first(sums, (k, at), d, rest)
