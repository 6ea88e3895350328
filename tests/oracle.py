"""The right answers, from the definitions, in extended precision and with no part of nearkin.

Two rows whose true distances differ by less than float64 can tell may come in either order, so
the checks do not compare with one fixed answer. They hold an answer to the promise: each distance
is right, the order is by (distance, row), and no row that is clearly nearer was left out.
"""

from functools import cached_property

import numpy as np

WIDE = np.longdouble  # Just float64 on some platforms, so nothing below relies on its range.
EPSILON = np.finfo(np.float64).eps
SMALLEST = np.finfo(np.float64).smallest_subnormal
EARTH_RADIUS_KM = 6371.0088
CHUNK_VALUES = 1 << 16  # Keeps the wide temporaries in the processor's cache.

POWERS = {
    **dict.fromkeys(["manhattan", "cityblock", "l1"], 1),
    **dict.fromkeys(["euclidean", "l2", "sqeuclidean", "seuclidean", "mahalanobis"], 2),
    **dict.fromkeys(["chebyshev", "infinity"], np.inf),
}


def norm(gaps, p):
    """The p-norm of each row of non-negative gaps, scaled so that no power leaves the range."""
    if p == 1:
        return gaps.sum(axis=-1)
    largest = gaps.max(axis=-1)
    if p == np.inf:
        return largest
    ratios = gaps / np.where(largest > 0, largest, 1)[..., None]
    if p == 2:
        return largest * np.sqrt(np.einsum("...j,...j", ratios, ratios))
    return largest * (ratios ** WIDE(p)).sum(axis=-1) ** (1 / WIDE(p))


def widen(values):
    return None if values is None else np.asarray(values, dtype=np.float64).astype(WIDE)


class Oracle:
    """Takes the points and the metric's options as Index does."""

    def __init__(self, points, metric="minkowski", p=2, *, w=None, V=None, VI=None, boxsize=None):
        self.points = np.asarray(points)
        self.metric, self.p = metric, POWERS.get(metric, p)
        self.w, self.VI, self.boxsize = widen(w), widen(VI), widen(boxsize)
        if metric == "seuclidean":
            self.w = 1 / (widen(self.points).var(axis=0, ddof=1) if V is None else widen(V))
        if metric == "mahalanobis" and VI is None:
            self.VI = widen(np.linalg.inv(np.cov(self.points - self.points[0], rowvar=False)))

    def distances(self, query):
        """The distance from one point to every row."""
        measure = {
            "cosine": self._cosine,
            "correlation": self._cosine,
            "hamming": self._hamming,
            "haversine": self._arc,
            "great_circle": self._arc,
            "mahalanobis": self._mahalanobis,
        }.get(self.metric, self._minkowski)
        step = max(1, CHUNK_VALUES // self.points.shape[1])
        chunks = (self.points[start : start + step] for start in range(0, len(self.points), step))
        return np.concatenate([measure(widen(chunk), widen(query)) for chunk in chunks])

    def nearest(self, queries, k):
        """(distances, rows) of the k nearest, for data whose ties are exact or absent."""
        table = np.array([self.distances(query) for query in queries], dtype=np.float64)
        rows = np.argsort(table, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(table, rows, axis=1), rows

    def check_query(self, queries, answer, *, max_distance=np.inf, sample=None, **exclusions):
        """Check the answer of `Index.query`, for all the queries or the numbers in `sample`."""
        all_distances, all_rows = answer
        assert all_distances.shape == all_rows.shape
        for i, truth in self._each(queries, len(all_rows), sample, **exclusions):
            distances, rows = all_distances[i], all_rows[i]
            found = np.count_nonzero(rows < len(self.points))
            assert np.all(rows[found:] == len(self.points)), f"query {i}: a bad marker in {rows}"
            assert np.all(distances[found:] == np.inf), f"query {i}: an empty slot has a distance"
            assert np.all(distances[:found] <= max_distance), f"query {i}: past max_distance"
            reach = distances[-1] if found == len(rows) else max_distance
            self._check_rows(i, truth, distances[:found], rows[:found], reach)

    def check_radius(self, queries, r, hits, *, sample=None, **exclusions):
        """Check the answer of `Index.query_radius`."""
        radii = np.broadcast_to(r, len(hits.offsets) - 1)
        assert hits.offsets[0] == 0
        assert hits.offsets[-1] == len(hits.indices) == len(hits.distances)
        for i, truth in self._each(queries, len(radii), sample, **exclusions):
            own = slice(hits.offsets[i], hits.offsets[i + 1])
            assert np.all(hits.distances[own] <= radii[i]), f"query {i}: a hit is past the radius"
            self._check_rows(i, truth, hits.distances[own], hits.indices[own], radii[i])

    def check_count(self, queries, r, counts, *, sample=None, **exclusions):
        """Check the answer of `Index.count`."""
        radii = np.broadcast_to(r, len(counts))
        for i, truth in self._each(queries, len(counts), sample, **exclusions):
            distances, slack, allowed = truth
            least = np.count_nonzero(allowed & (distances + slack < radii[i]))
            most = np.count_nonzero(allowed & (distances - slack <= radii[i]))
            assert least <= counts[i] <= most, f"query {i}: {counts[i]}, not {least} to {most}"

    def slack(self, query, truth):
        """How far from the truth rounding may take a careful float64 computation."""
        columns = self.points.shape[1]
        slack = truth * EPSILON * (columns + 16) / min(self.p, 1) + 2 * SMALLEST
        if self.metric == "cosine":
            return slack + 8 * EPSILON
        if self.metric == "correlation":
            return slack + 8 * EPSILON + (self._tilts + self._tilt(widen(query)[None])) ** 2
        if self.metric in ("haversine", "great_circle"):
            # Near the antipode a small change of chord is a large change of arc.
            radius = EARTH_RADIUS_KM if self.metric == "great_circle" else 1
            return slack + 16 * EPSILON * radius / np.maximum(np.cos(truth / radius / 2), 1e-8)
        if self.metric == "mahalanobis":
            # The map mixes columns, so it rounds at the size of the data's spread.
            spread = np.median(np.abs(self.points - np.median(self.points, axis=0)), axis=0)
            return 64 * slack + 64 * EPSILON * columns * (spread @ np.sqrt(np.diag(self.VI)))
        if self.boxsize is not None:
            # Wrapping rounds at the size of the box.
            sides = np.broadcast_to(self.boxsize, columns)[None]
            return slack + 2 * EPSILON * norm(self._weighted(sides), self.p)
        return slack

    def _each(self, queries, count, sample, mask=None, groups=None):
        self_query = queries is None
        queries = self.points if self_query else np.atleast_2d(queries)
        assert count == len(queries), f"{count} answers to {len(queries)} queries"
        groups = np.arange(len(self.points)) if groups is None else np.asarray(groups)
        allowed = np.ones(len(self.points), bool) if mask is None else np.asarray(mask)
        for i in range(count) if sample is None else sample:
            others = groups != groups[i] if self_query else True
            truth = self.distances(queries[i])
            yield i, (truth, self.slack(queries[i], truth), allowed & others)

    def _check_rows(self, i, known, distances, rows, reach):
        truth, slack, allowed = known
        assert np.all(rows >= 0), f"query {i}: a negative row"
        assert len(np.unique(rows)) == len(rows), f"query {i}: a row comes twice"
        assert allowed[rows].all(), f"query {i}: rows {rows[~allowed[rows]]} are excluded"
        wrong = ~(np.abs(distances - truth[rows]) <= slack[rows])
        assert not wrong.any(), (
            f"query {i}: row {rows[wrong][0]} is at {truth[rows[wrong][0]]}, "
            f"not {distances[wrong][0]}"
        )
        in_order = np.array_equal(np.lexsort((rows, distances)), np.arange(len(rows)))
        assert in_order, f"query {i}: not in order of (distance, row)"

        left_out = allowed.copy()
        left_out[rows] = False
        missed = np.flatnonzero(left_out & (truth + slack < reach))
        assert not len(missed), f"query {i}: missed rows {missed} at {truth[missed]} < {reach}"
        if len(rows):
            # Identical rows tie exactly in any arithmetic, so the lower must come first.
            last = rows[-1]
            tied = np.flatnonzero(left_out[:last] & (truth[:last] == truth[last]))
            twins = tied[(self.points[tied] == self.points[last]).all(axis=1)]
            assert not len(twins), f"query {i}: took row {last} before its twins {twins}"

    def _weighted(self, gaps):
        if self.w is None:
            return gaps
        return gaps * (self.w > 0 if self.p == np.inf else self.w ** (1 / WIDE(self.p)))

    def _minkowski(self, rows, query):
        gaps = np.abs(rows - query)
        if self.boxsize is not None:
            side = np.where(self.boxsize > 0, self.boxsize, np.inf)  # 0 marks an open axis.
            gaps = np.fmod(np.abs(np.fmod(rows, side) - np.fmod(query, side)), side)
            gaps = np.minimum(gaps, side - gaps)
        length = norm(self._weighted(gaps), self.p)
        return length**2 if self.metric == "sqeuclidean" else length

    def _mahalanobis(self, rows, query):
        gaps = rows - query
        return np.sqrt(np.maximum(np.einsum("ij,ij->i", gaps @ self.VI, gaps), 0))

    def _hamming(self, rows, query):
        return np.average((rows != query).astype(WIDE), axis=1, weights=self.w)

    def _cosine(self, rows, query):
        rows, query = self._directions(rows), self._directions(query[None])[0]
        # A zero vector is at 0 from another, and at 1 from everything else.
        return np.where(rows.any(axis=1) | query.any(), np.maximum(1 - rows @ query, 0), 0)

    def _centred(self, rows):
        rows = rows - rows[:, :1]  # Makes a constant row exactly zero.
        return rows - np.average(rows, axis=1, weights=self.w)[:, None]

    def _directions(self, rows):
        rows = self._weighted(self._centred(rows) if self.metric == "correlation" else rows)
        length = norm(np.abs(rows), 2)
        return rows / np.where(length > 0, length, 1)[:, None]

    def _tilt(self, rows):
        """The angle by which rounding a row's mean to float64 may turn the centred row."""
        rounding = EPSILON * np.abs(rows.mean(axis=1, keepdims=True)) + SMALLEST
        spread = norm(self._weighted(np.abs(self._centred(rows))), 2)
        shift = norm(self._weighted(np.broadcast_to(rounding, rows.shape)), 2)
        return shift / np.where(spread > 0, spread, np.inf)

    @cached_property
    def _tilts(self):
        return self._tilt(widen(self.points))

    def _arc(self, rows, query):
        if self.metric == "great_circle":
            rows, query = np.radians(rows), np.radians(query)
        sin, cos, turn = np.sin(rows[:, 0]), np.cos(rows[:, 0]), rows[:, 1] - query[1]
        east = cos * np.sin(turn)
        north = np.cos(query[0]) * sin - np.sin(query[0]) * cos * np.cos(turn)
        up = np.sin(query[0]) * sin + np.cos(query[0]) * cos * np.cos(turn)
        angle = np.arctan2(np.hypot(east, north), up)
        return angle * EARTH_RADIUS_KM if self.metric == "great_circle" else angle
