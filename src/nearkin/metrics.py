"""Metric names and parameters, and the map of each metric onto a distance that kernels know."""

import difflib
import math
import numbers
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.engine import maps
from nearkin.engine.distance import ARC, COSINE, PLAIN, ROOTLESS, Floats, Metric
from nearkin.engine.gauge import new_metric, ordinary_metric
from nearkin.engine.request import NO_FRAMES
from nearkin.inputs import LARGEST, Names, as_numbers, by_name
from nearkin.survey import CENTRE_ROWS, Survey, centre_of

EARTH_RADIUS = 6371.0088
"""The Earth's mean radius in kilometres."""


class _Kind(NamedTuple):
    p: float | None
    """The exponent, where 0 counts the columns that differ; None leaves it to the caller."""
    options: tuple[str, ...]
    form: int = PLAIN
    divisor: float = 1.0


_MINKOWSKI = ("w", "boxsize")
_KINDS = {
    "minkowski": _Kind(None, _MINKOWSKI),
    "euclidean": _Kind(2.0, _MINKOWSKI),
    "manhattan": _Kind(1.0, _MINKOWSKI),
    "chebyshev": _Kind(math.inf, _MINKOWSKI),
    "sqeuclidean": _Kind(2.0, _MINKOWSKI, ROOTLESS),
    "seuclidean": _Kind(2.0, ("V", "boxsize")),
    "mahalanobis": _Kind(2.0, ("VI", "centre")),
    "cosine": _Kind(2.0, ("w",), COSINE, 2.0),
    "correlation": _Kind(2.0, ("w",), COSINE, 2.0),
    "hamming": _Kind(0.0, ("w",), ROOTLESS),
    "haversine": _Kind(2.0, (), ARC),
    "great_circle": _Kind(2.0, (), ARC, 1 / EARTH_RADIUS),
}
_ALIASES = {
    "p": "minkowski",
    "l2": "euclidean",
    **dict.fromkeys(["l1", "cityblock", "taxicab"], "manhattan"),
    **dict.fromkeys(["linf", "infinity", "chebychev", "maximum"], "chebyshev"),
}
NAMES = (*_KINDS, *_ALIASES)
"""Every accepted metric name."""

_LEARNED = {"seuclidean": "V", "mahalanobis": "VI"}
_WIDEST_WEIGHT = 1e100
_LARGEST_MAPPED = 1e300
"""Metrics that do more than subtract need this headroom."""


class Space:
    """A metric with its checked parameters, for points of one width."""

    estimated: tuple[str, ...] = ()
    """The options that `fit` has estimated."""
    rows_fitted: float = 0
    """How many of the first rows `fit` would read: a change among them can change distances."""

    def __init__(self, name: str, p: float, width: int, names: Names | None, **given: Any) -> None:
        self.name = _canonical(name)
        self._kind = kind = _KINDS[self.name]
        self.p = _exponent(self.name, p)
        self._width = width
        self.options: dict[str, Floats] = {}
        for option, value in given.items():
            if value is not None:
                self.options[option] = _as_option(value, option, names)
                _check_taken(option, self.name)
        if kind.form == ARC and width != 2:
            raise ValueError(f"{self.name} takes 2 columns, latitude and longitude, not {width}")
        if kind.form == ARC and names and names[0].lower().startswith(("lon", "lng")):
            raise ValueError(f"the columns {names} look swapped: {self.name} takes latitude first")
        if math.log10(width) / self.p > 300:
            raise ValueError(
                f"p={p} is too small for {width} columns: distances would be about "
                f"{width}**{1 / p:g} times the gaps, which float64 cannot hold"
            )
        self.has_frames = kind.form == COSINE
        """Whether rows are stored as they are, each with a shift and a gain."""
        self.is_plain = (kind.options == _MINKOWSKI or kind.p == 0) and not self.options
        mapping = 40 if kind.form == ARC else width * width / 8 if "VI" in kind.options else 0
        self.nanoseconds = mapping + width * (0.5 if self.is_plain else 2)
        """A rough time to check and embed one row."""
        self._weights: Floats | None = None
        self._periods: Floats | None = None
        self._matrix: Floats | None = None

    @property
    def to_estimate(self) -> str | None:
        """The option that the metric needs and has not been given, if there is one."""
        needed = _LEARNED.get(self.name)
        return None if needed in self.options else needed

    def fit(self, points: NDArray[Any]) -> None:
        """Check the options, and estimate from the (finite) points those that were not given."""
        options, width = self.options, self._width
        if self.name in _LEARNED and (name := self.to_estimate):
            options[name] = Survey(name).add(points).estimate()
            self.estimated, self.rows_fitted = (name,), math.inf
        if self.name == "seuclidean":
            self._weights = 1 / _per_column(options["V"], "V", width, zero_allowed=False)
        elif self.name == "mahalanobis":
            self._matrix = _square_root(options["VI"], width)
            if "centre" in options:
                self._centre = _as_centre(options["centre"], width)
            else:
                self._centre = centre_of(points)
                self.rows_fitted = max(self.rows_fitted, CENTRE_ROWS)
        elif "w" in options:
            self._weights = _per_column(options["w"], "w", width, zero_allowed=True)
        if "boxsize" in options:
            self._periods = _periods(options["boxsize"], width)

    def largest_of(self, values: NDArray[Any]) -> float:
        """The greatest magnitude that these values may have."""
        if self.name == "hamming" and values.dtype.kind in "iu":
            return 2**53  # Beyond it, float64 would make unequal whole numbers equal.
        return LARGEST if self.is_plain else _LARGEST_MAPPED

    def frames(self, values: NDArray[Any]) -> Floats:
        if not self.has_frames:
            return NO_FRAMES
        frames = np.empty((len(values), 2))
        weights = np.ones(self._width) if self._weights is None else self._weights
        maps.fit_frames.given(values.dtype)(values, weights, self.name == "correlation", frames)
        return frames

    def moves(self, points: NDArray[Any]) -> bool:
        """Whether the engine must store `embed(points)` in place of the points."""
        if self._periods is not None:
            inside = (points >= 0) & (points < self._periods)
            return not (inside | np.isinf(self._periods)).all()
        return self._matrix is not None or self._kind.form == ARC

    def embed(self, values: NDArray[Any], what: str, first_row: int = 0) -> Floats:
        """Rows as float64 coordinates in the kernels' space, each independent of the others."""
        rows = np.ascontiguousarray(values, np.float64)
        if not rows.flags.aligned:
            rows = rows.copy()
        if self.is_plain:
            return rows
        if self.has_frames:
            frames = self.frames(rows)
            return np.asarray((rows - frames[:, :1]) * frames[:, 1:])
        if self._periods is not None:
            with np.errstate(invalid="ignore"):
                wrapped = np.where(np.isinf(self._periods), rows, rows % self._periods)
            return np.where(wrapped < self._periods, wrapped, 0.0)  # -1e-18 rounds up to the edge
        if self._matrix is not None:
            out = np.empty((len(rows), self._matrix.shape[1]))
            maps.transform.given()(rows, self._centre, self._matrix, out)
            if not np.isfinite(out).all():
                raise ValueError(f"{what} overflows float64 when multiplied by VI; rescale them")
            return out
        if self._kind.form == ARC:
            self._check_latitudes(rows, what, first_row)
            out = np.empty((len(rows), 3))
            maps.to_sphere.given()(rows, 1.0 if self.name == "haversine" else math.pi / 180, out)
            return out
        return rows

    def metric(self, sample: Floats) -> Metric:
        """The kernels' view of this metric, scaled to suit a sample of embedded rows."""
        return new_metric(*self._formula(), self._weights, self._periods, sample)

    def ordinary_metric(self, width: int) -> Metric:
        """The same with no sample, if there are no options and the magnitudes are ordinary."""
        return ordinary_metric(*self._formula(), width)

    def _formula(self) -> tuple[float, int, float]:
        kind, divisor = self._kind, self._kind.divisor
        if self.name == "hamming":
            divisor = self._width if self._weights is None else math.fsum(self._weights)
        return self.p if kind.p is None else kind.p, kind.form, float(divisor)

    def _check_latitudes(self, rows: Floats, what: str, first_row: int) -> None:
        in_degrees = self.name == "great_circle"
        pole = 90.0 if in_degrees else float(np.float32(math.pi / 2))  # float32 rounds it up
        for row in np.flatnonzero(np.abs(rows[:, 0]) > pole)[:1]:
            if np.abs(rows[:, 1]).max() <= pole and (in_degrees or abs(rows[row, 0]) < 7):
                cause = "the columns may be swapped: latitude comes first, then longitude"
            elif in_degrees:
                cause = "give degrees, and check that the columns are not swapped: latitude first"
            else:
                cause = "these may be degrees: use np.radians, or metric='great_circle'"
            limits = "±90 degrees" if in_degrees else "±π/2 radians"
            raise ValueError(
                f"{what} has latitude {rows[row, 0]} at row {first_row + row}, column 0, "
                f"but {self.name} expects {limits}; {cause}"
            )


def _as_option(value: Any, option: str, names: Names | None) -> Floats:
    """An option's numbers. Where both it and the points have labels, they are matched."""
    value = by_name(value, names, option)
    if hasattr(value, "iloc") and value.ndim == 2:
        value = by_name(value.T, names, option).T
    return np.array(as_numbers(value, option), np.float64)


def _check_taken(option: str, metric: str) -> None:
    if option not in _KINDS[metric].options:
        takers = ", ".join(name for name, kind in _KINDS.items() if option in kind.options)
        raise ValueError(f"metric {metric!r} takes no {option}; it is for {takers}")


def _canonical(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"metric must be a name, such as 'euclidean', not {name!r}")
    if name in _KINDS:
        return name
    if name.lower() not in NAMES:
        guess = "".join(
            f" (did you mean {x!r}?)" for x in difflib.get_close_matches(name, NAMES, 1)
        )
        raise ValueError(f"unknown metric {name!r}{guess}; choose from {', '.join(_KINDS)}")
    return _ALIASES.get(name.lower(), name.lower())


def _exponent(name: str, p: Any) -> float:
    if isinstance(p, bool) or not isinstance(p, (int, float, numbers.Real)):
        raise TypeError(f"p must be a number, not {p!r}")
    if not float(p) > 0:
        raise ValueError(f"p must be greater than 0, up to infinity, not {p}")
    if _KINDS[name].p is not None and p not in (2, _KINDS[name].p):
        raise ValueError(f"metric {name!r} takes no p={p}; use metric='minkowski' to choose p")
    return float(p)


def _per_column(values: Floats, name: str, width: int, zero_allowed: bool) -> Floats:
    if values.shape != (width,):
        raise ValueError(
            f"{name} has shape {values.shape}; give one value for each of {width} columns"
        )
    usable = (values >= 1 / _WIDEST_WEIGHT) & (values <= _WIDEST_WEIGHT)
    for column in np.flatnonzero(~(usable | (zero_allowed & (values == 0))))[:1]:
        raise ValueError(
            f"{name} is {values[column]} for column {column}; it must be positive, from "
            f"{1 / _WIDEST_WEIGHT} to {_WIDEST_WEIGHT}" + (", or 0" if zero_allowed else "")
        )
    if not usable.any():
        raise ValueError(f"{name} is 0 for every column; at least one must be positive")
    return values


def _as_centre(centre: Floats, width: int) -> Floats:
    if centre.shape != (width,) or not np.isfinite(centre).all():
        raise ValueError(f"centre must be one finite point of {width} columns, not {centre}")
    return centre


def _periods(boxsize: Floats, width: int) -> Floats:
    if boxsize.shape not in ((), (width,)):
        raise ValueError(
            f"boxsize has shape {boxsize.shape}; give one size, or one for each of {width} columns"
        )
    if not (boxsize >= 0).all():
        raise ValueError(f"boxsize must be positive, or 0 for an open axis, not {boxsize.min()}")
    return np.where(boxsize > 0, boxsize, np.full(width, math.inf))


def _square_root(form: Floats, width: int) -> Floats:
    """A matrix R with R @ R.T == form, by a pivoted Cholesky that rounds alike on any machine."""
    if form.shape != (width, width) or not np.isfinite(form).all():
        raise ValueError(
            f"VI must be a finite matrix of shape {(width, width)}; it has {form.shape}"
        )
    sizes = np.sqrt(np.abs(np.diag(form)))
    sizes[sizes == 0] = 1
    rest, root = (form + form.T) / 2 / np.outer(sizes, sizes), np.zeros((width, width))
    for column in range(width):
        pivot = np.argmax(np.diag(rest))
        if rest[pivot, pivot] <= width * 2.0**-52:
            break
        root[:, column] = rest[pivot] / math.sqrt(rest[pivot, pivot])
        rest -= np.outer(root[:, column], root[:, column])
    if np.abs(rest).max() > 1e-9:
        raise ValueError("VI must be positive semi-definite, as the inverse of a covariance is")
    return np.asarray(root * sizes[:, None])
