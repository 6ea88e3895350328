"""The nearest-row join: each row of one table or array beside its nearest rows in another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.index import Index
from nearkin.results import Hits
from nearkin.tables.cells import Floats, Integers
from nearkin.tables.columns import Concerns, Schema, usable_rows
from nearkin.tables.encoding import SCALES, Encoder
from nearkin.tables.meaning import read_rows
from nearkin.tables.messages import choose, counted, listed, quoted, warn
from nearkin.tables.reading import Source, is_path, read_batches, read_table
from nearkin.tables.training import TableOptions, split_options
from nearkin.tables.writing import beside

# Pairs held at once, and queries searched at once when their number of pairs is unknown.
_PAIRS, _RADIUS_QUERIES = 2**17, 2048
_DEGREES = ("", "°", "deg", "n", "e", "°n", "°e")


def search(
    base: Source,
    queries: Source = None,
    *,
    k: int | None = None,
    radius: float | None = None,
    latlon: Sequence[str] | None = None,
    metric: str = "minkowski",
    p: float = 2,
    scale: str | None = None,
    **options: Unpack[TableOptions],
) -> pl.DataFrame:
    """Pair each query with its `k` nearest rows of `base`, or with all within `radius`.

    Both are tables, or both are arrays or .npy files. Without queries, each row of `base` is
    paired with the others. `latlon` names two columns of degrees, and gives kilometres.
    """
    join = Join(base, k=k, radius=radius, latlon=latlon, metric=metric, p=p, scale=scale, **options)
    return pl.concat(list(join.pairs(queries)))


def is_array(source: Source) -> bool:
    return isinstance(source, np.ndarray) or (is_path(source) and Path(source).suffix == ".npy")


def read_array(source: Source) -> NDArray[Any]:
    """Open a .npy file without reading it all, and without running any pickle in it."""
    try:
        array = np.lib.format.open_memmap(source, "r") if is_path(source) else source
    except (ValueError, EOFError) as error:
        raise ValueError(f"cannot read {source} as an array of numbers: {error}") from None
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise ValueError(f"got a {array.ndim}-D array of {array.dtype}; expected rows of numbers")
    return np.atleast_2d(np.asarray(array))


def plane_tree(
    base: Source,
    query: Source,
    split: Literal["cycle", "variance"],
    **options: Unpack[TableOptions],
) -> tuple[Index, Floats | None, tuple[str, str]]:
    """Build the textbook kd-tree over two number columns. Give it, the query and the names."""
    roles, form = split_options(options)
    table = read_table(_as_table(base), form)
    rows = read_rows(table, replace(roles, features=["x", "y"]) if is_array(base) else roles, form)
    numbers = {column.name: at for at, column in enumerate(rows.columns) if column.kind == "number"}
    if len(numbers) != 2:
        raise ValueError(
            f"a tree is drawn over two number columns, but {table.name} has "
            f"{listed(numbers) or 'none'}; choose two with --features"
        )
    x, y = (name for name in table.frame.columns if name in numbers)
    values = rows.values[:, [numbers[x], numbers[y]]]
    values = values[~np.isnan(values).any(axis=1)]
    index = Index(values, algorithm="kd_tree", split=split, leaf_size=1)
    if query is None:
        return index, None, (x, y)
    schema = Schema([rows.columns[numbers[name]] for name in (x, y)], values)
    point = schema.read(read_table(_as_table(query), form), form, Concerns())
    if len(point) != 1:
        raise ValueError(f"got {len(point):,} new rows where one was expected")
    return index, point[0], (x, y)


def _as_table(source: Source) -> Source:
    if not is_array(source):
        return source
    if (array := read_array(source)).shape[1] != 2:
        raise ValueError(f"a tree is drawn over two columns, but the array has {array.shape[1]}")
    return {"x": array[:, 0].astype(float), "y": array[:, 1].astype(float)}


class Join:
    """A base of rows, ready to be paired with queries. The options are those of `search`."""

    def __init__(
        self,
        base: Source,
        *,
        k: int | None = None,
        radius: float | None = None,
        latlon: Sequence[str] | None = None,
        metric: str = "minkowski",
        p: float = 2,
        scale: str | None = None,
        **options: Unpack[TableOptions],
    ) -> None:
        choose("scale", scale, SCALES)
        if radius is not None and not radius >= 0:
            raise ValueError(f"radius is {radius!r}, but must be 0 or more")
        self._k, self._radius = (1 if k is None and radius is None else k), radius
        self._roles, self._form = split_options(options)
        self._places = latlon is not None
        self._frame: pl.DataFrame | None = None
        self._unmatched = 0
        self.notes: list[str] = []
        """What each column was taken for, and how distance is measured."""
        if latlon is not None and (
            scale or self._roles.features or metric != "minkowski" or p != 2
        ):
            raise ValueError(
                "--latlon fixes the distance; leave out --features, --scale, --metric, -p"
            )
        if is_array(base):
            if latlon is not None or scale not in (None, "none") or any(vars(self._roles).values()):
                raise ValueError("an array has no named columns and is searched as it is")
            self.points = read_array(base)
            self._kept = np.arange(len(self.points))
        else:
            if metric in ("haversine", "great_circle"):
                raise ValueError("for places in a table, name their columns with --latlon LAT,LON")
            # A radius is in the units that people know, and centring would change every angle.
            raw = radius is not None or latlon is not None or metric in ("cosine", "correlation")
            self._read_base(base, latlon, scale or ("none" if raw else "standard"), p)
        self._index = Index(self.points, "great_circle" if self._places else metric, p)
        self.notes.append(self._describe())

    def _read_base(self, base: Source, latlon: Sequence[str] | None, scale: str, p: float) -> None:
        table = read_table(base, self._form, latlon or self._roles.features)
        if latlon is not None:
            latlon = latlon.split(",") if isinstance(latlon, str) else latlon
            latlon = list(dict.fromkeys(map(table.names.find, latlon)))
            if len(latlon) != 2:
                raise ValueError("--latlon takes two columns: latitude, then longitude")
        rows = read_rows(
            table, replace(self._roles, features=latlon or self._roles.features), self._form
        )
        columns, values = rows.columns, rows.values
        if latlon is None:
            self.notes += map(str, rows.decisions)
        else:
            degrees = [c.name for c in columns if c.kind == "number" and c.unit in _DEGREES]
            for name in latlon:
                if name not in degrees:
                    raise ValueError(
                        f"column {quoted(name)} must hold signed degrees, such as -33.9"
                    )
            order = [degrees.index(name) for name in latlon]
            columns, values = [columns[at] for at in order], values[:, order]
        self._frame, self._schema, self._scale = table.frame, Schema(columns, values), scale
        self._kept = np.flatnonzero(self._usable(values))
        if left_out := len(values) - len(self._kept):
            warn(f"{table.name}: left out {counted(left_out, 'row')} with no usable value")
        self._encoder = Encoder(columns, values, scale, p)
        self.points = self._encoder.points(values[self._kept] if left_out else values)

    def _describe(self) -> str:
        rows = counted(len(self._kept), "row")
        if self._places:
            return f"{rows}; distances are great-circle kilometres"
        if self._frame is None or self._scale == "none":
            return f"{rows}; distances are in the columns' own units"
        return f"{rows}; distances are between scaled columns (--scale none keeps their units)"

    def _usable(self, values: Floats) -> Any:
        if self._places:
            if (beyond := np.abs(values[:, 0]) > 90).any():
                raise ValueError(
                    f"column {quoted(self._schema.names[0])} holds {values[beyond.argmax(), 0]:g}, "
                    "but a latitude is within ±90; --latlon takes latitude, then longitude"
                )
            return ~np.isnan(values).any(axis=1)
        return usable_rows(self._schema.columns, values)

    def pairs(self, queries: Source = None) -> Iterator[pl.DataFrame]:
        """Give the pairs a batch at a time, in order of query and then of distance."""
        self._unmatched = 0
        if queries is None:
            yield from self._frames(self._find(None), self._kept, self._frame)
        elif is_array(queries) != (self._frame is None):
            raise ValueError("the base and the queries must both be tables, or both be arrays")
        elif self._frame is None:
            points = read_array(queries)
            yield from self._search(points, np.arange(len(points)), None)
        else:
            concerns, unusable = Concerns(), 0
            for batch in read_batches(queries, self._form, self._schema.names):
                values = self._schema.read(batch, self._form, concerns)
                rows = np.flatnonzero(self._usable(values))
                unusable += len(values) - len(rows)
                yield from self._search(self._encoder.points(values[rows]), rows, batch.frame)
            self._schema.report(concerns, ranges=not self._places)
            if unusable:
                warn(f"no match for {counted(unusable, 'row')} with no usable value")
        if self._unmatched:
            warn(f"left out {counted(self._unmatched, 'row')} with nothing within the radius")

    def _search(
        self, points: Floats, rows: Integers, frame: pl.DataFrame | None
    ) -> Iterator[pl.DataFrame]:
        step = _RADIUS_QUERIES if self._k is None else max(_PAIRS // max(self._k, 1), 1)
        for start in range(0, max(len(points), 1), step):
            part = slice(start, start + step)
            yield from self._frames(self._find(points[part]), rows[part], frame)

    def _find(self, points: Floats | None) -> Hits:
        if self._k is None:
            return self._index.query_radius(points, self._radius)
        reach = np.inf if self._radius is None else self._radius
        distances, indices = self._index.query(points, self._k, max_distance=reach)
        found = indices < len(self._index)
        return Hits(np.append(0, found.sum(axis=1).cumsum()), indices[found], distances[found])

    def _frames(
        self, hits: Hits, rows: Integers, frame: pl.DataFrame | None
    ) -> Iterator[pl.DataFrame]:
        self._unmatched += int(np.count_nonzero(np.diff(hits.offsets) == 0))
        for start in range(0, max(len(hits.indices), 1), _PAIRS):
            pairs = np.arange(start, min(start + _PAIRS, len(hits.indices)))
            owners = hits.offsets.searchsorted(pairs, "right") - 1
            queries, matches = rows[owners], self._kept[hits.indices[pairs]]
            found = {
                "rank": pairs - hits.offsets[owners] + 1,
                "distance_km" if self._places else "distance": hits.distances[pairs],
            }
            if frame is None or self._frame is None:
                yield pl.DataFrame({"query": queries, **found, "match": matches})
            else:
                matched = self._frame[matches].rename(lambda name: f"match_{name}")
                added = pl.DataFrame({**found, "match": matches + 1}).hstack(matched)
                yield beside(frame[queries], added)
