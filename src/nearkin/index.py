"""Index: exact search over a fixed set of points."""

import numpy as np
from scipy.spatial.distance import cdist

from nearkin.results import Hits, Neighbors


def distance(a, b, metric="minkowski", p=2):
    return float(Index([a], metric, p).query([b], k=1).distances[0, 0])


class Index:
    def __init__(self, points, metric="minkowski", p=2, *, algorithm="auto", split="auto",
                 leaf_size=None, n_jobs=None, **options):
        self.points = np.array(points, dtype=float)
        self.shape = self.points.shape
        self._metric = {"manhattan": "cityblock"}.get(metric, metric)
        self._options = {name: value for name, value in options.items() if value is not None}
        if metric == "minkowski":
            self._options["p"] = p

    def __len__(self):
        return len(self.points)

    def _each(self, queries, radius, mask, groups):
        own = queries is None
        queries = self.points if own else np.atleast_2d(np.asarray(queries, dtype=float))
        groups = np.arange(len(self)) if groups is None else np.asarray(groups)
        for i, r in enumerate(np.broadcast_to(radius, len(queries))):
            found = cdist(queries[i : i + 1], self.points, self._metric, **self._options)[0]
            keep = (found <= r) & (True if mask is None else mask)
            rows = np.flatnonzero(keep & (groups != groups[i]) if own else keep)
            rows = rows[np.argsort(found[rows], kind="stable")]
            yield found[rows], rows

    def query(self, queries=None, k=1, *, max_distance=np.inf, mask=None, groups=None):
        m = len(self.points if queries is None else np.atleast_2d(queries))
        out = Neighbors(np.full((m, k), np.inf), np.full((m, k), len(self)))
        for i, (found, rows) in enumerate(self._each(queries, max_distance, mask, groups)):
            out.distances[i, : len(rows)], out.indices[i, : len(rows)] = found[:k], rows[:k]
        return out

    def query_radius(self, queries=None, r=None, *, mask=None, groups=None):
        found, rows = zip(*self._each(queries, r, mask, groups), strict=True)
        offsets = np.cumsum([0, *map(len, rows)])
        return Hits(offsets, np.concatenate(rows), np.concatenate(found))

    def count(self, queries=None, r=None, *, mask=None, groups=None):
        return np.diff(self.query_radius(queries, r, mask=mask, groups=groups).offsets)
