"""After any changes, an index answers as the oracle does, and to the bit as a new index does."""

import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import nearkin
from tests.index.promise import assert_same_bits, flat
from tests.oracle import Oracle

FAR = {"great_circle": 80, "seuclidean": 10, "mahalanobis": 10, "correlation": 1e4}
"""Further off is no latitude, or would cost an estimate or a map digits that the oracle checks."""

seeds = st.integers(0, 2**32).map(np.random.default_rng)
has_rows = precondition(lambda self: len(self.ids) >= self.fewest)


class Changes(RuleBasedStateMachine):
    """The model is every row ever added, and the ids of those that are still there."""

    def __init__(self, width, options):
        super().__init__()
        self.width, self.options = width, options
        self.metric = {name: options[name] for name in options.keys() - {"algorithm", "split"}}
        is_estimated = options.get("metric") in ("seuclidean", "mahalanobis") and len(options) == 1
        self.fewest = 20 if is_estimated else 1

    def draw(self, rng, count, far=False):
        """Half are on a small grid, for ties and twins."""
        rows = rng.uniform(-4, 4, (count, self.width))
        rows[::2] = rows[::2].round()
        return rows + far * FAR.get(self.options.get("metric"), 1e9)

    @initialize(rng=seeds, count=st.sampled_from([20, 300, 2500]))
    def build(self, rng, count):
        self.rows, self.ids = self.draw(rng, count), np.arange(count)
        self.index = nearkin.Index(self.rows, **self.options)

    @rule(
        rng=seeds,
        count=st.integers(0, 90) | st.just(280),
        calls=st.integers(1, 30),
        far=st.booleans(),
    )
    def add(self, rng, count, calls, far):
        rows = self.draw(rng, count, far)
        ids = np.concatenate([self.index.add(some) for some in np.array_split(rows, calls)])
        assert_same_bits([ids], [np.arange(count) + len(self.rows)])
        self.rows, self.ids = np.concatenate([self.rows, rows]), np.concatenate([self.ids, ids])

    @rule(
        rng=seeds,
        share=st.sampled_from([0.01, 0.02, 0.04, 0.3, 1]),
        among=st.sampled_from([slice(None), slice(100), slice(-100, None), slice(-8, None)]),
        singly=st.booleans(),
    )
    def remove(self, rng, share, among, singly):
        ids = rng.permutation(self.ids[among])
        ids = ids[: int(np.ceil(share * len(ids)))]
        for some in ids.tolist() if singly and len(ids) < 50 else [ids]:
            self.index.remove(some)
        self.ids = np.setdiff1d(self.ids, ids)

    @has_rows
    @rule(rng=seeds, count=st.sampled_from([1, 2, 40, 600]), k=st.integers(1, 70))
    def search_several_parts(self, rng, count, k):
        """Chance alone seldom leaves removed rows in a large part, a small one and a tail."""
        self.add(rng, max(500 - len(self.ids), 0), calls=1, far=False)
        self.add(rng, len(self.ids) // 11, calls=1, far=rng.random() < 0.3)
        self.add(rng, 7, calls=7, far=False)
        for among in slice(300, None), slice(-40, -7), slice(-7, None):
            self.remove(rng, 0.02, among, singly=True)
        self.search(rng, count, k, by_id=rng.random() < 0.5)
        self.search_outside_a_group(rng, by_id=rng.random() < 0.5)
        self.search_for_one(rng)

    @rule(rng=seeds, count=st.sampled_from([1, 3, 100]))
    def fail_to_change(self, rng, count):
        rows = self.draw(rng, count)
        rows[-1, 0] = np.nan
        with pytest.raises(ValueError, match=f"NaN at row {count - 1}, column 0"):
            self.index.add(rows)
        absent = rng.choice(np.setdiff1d(np.arange(-1, len(self.rows) + 1), self.ids))
        with pytest.raises(ValueError, match=f"no row with id {absent}:"):
            self.index.remove([*self.ids[: count - 1], absent])

    @rule()
    def copy(self):
        self.index = pickle.loads(pickle.dumps(self.index))

    def new(self):
        points = self.rows[self.ids]
        return nearkin.Index(points, **self.options), Oracle(points, **self.metric)

    def in_ids(self, rows):
        return np.append(self.ids, len(self.rows))[rows]

    def assert_answers(self, queries, k, radius, given, by_row):
        """`given` holds the options for the changed index, and `by_row` those for a new one."""
        (new, oracle), sample = self.new(), [0]
        for limit in np.inf, radius:
            expected = new.query(queries, k, max_distance=limit, **by_row)
            found = self.index.query(queries, k, max_distance=limit, **given)
            assert_same_bits(found, (expected.distances, self.in_ids(expected.indices)))
        oracle.check_query(queries, new.query(queries, k, **by_row), sample=sample, **by_row)
        hits = new.query_radius(queries, radius, **by_row)
        oracle.check_radius(queries, radius, hits, sample=sample, **by_row)
        assert_same_bits(
            flat(self.index.query_radius(queries, radius, **given)),
            (hits.offsets, self.in_ids(hits.indices), hits.distances),
        )
        assert_same_bits([self.index.count(queries, radius, **given)], [np.diff(hits.offsets)])
        weights = np.arange(len(self.rows)) % 7
        sums = np.diff(np.append(0, weights[self.in_ids(hits.indices)].cumsum())[hits.offsets])
        assert_same_bits([self.index.count(queries, radius, weights=weights, **given)], [sums])

    @has_rows
    @rule(
        rng=seeds, count=st.sampled_from([1, 2, 40, 600]), k=st.integers(1, 70), by_id=st.booleans()
    )
    def search(self, rng, count, k, by_id):
        queries, k = self.draw(rng, count, rng.random() < 0.3), min(k, len(self.ids))
        radii = self.new()[0].query(queries, k).distances[:, k // 2]
        self.assert_answers(queries, k, float(radii[0]), {}, {})
        mask = rng.random(len(self.rows)) < rng.choice([0.02, 0.7])
        by_row = {"mask": mask[self.ids]}
        self.assert_answers(queries, k, radii, {"mask": mask} if by_id else by_row, by_row)

    @has_rows
    @rule(rng=seeds, by_id=st.booleans())
    def search_outside_a_group(self, rng, by_id):
        queries, groups = self.draw(rng, 3), rng.integers(3, size=len(self.rows))
        labels = {"groups": groups if by_id else groups[self.ids], "query_groups": [0, 1, 2]}
        k = min(5, len(self.ids))
        found = self.index.query(queries, k, **labels)
        counts = self.index.count(queries, 1.5, **labels)
        for label, query in enumerate(queries):
            mask = groups != label
            assert_same_bits([x[[label]] for x in found], self.index.query(query, k, mask=mask))
            assert counts[label] == self.index.count(query, 1.5, mask=mask)[0]

    @precondition(lambda self: len(self.ids) > self.fewest)
    @rule(rng=seeds, by_id=st.booleans())
    def search_for_every_row(self, rng, by_id):
        new, k = self.new()[0], min(3, len(self.ids) - 1)
        radius = float(new.query(k=k).distances[:, -1].min())
        if self.options.get("algorithm") != "brute":
            expected = self.in_ids(new.pairs(radius))
            assert sorted(self.index.pairs(radius).tolist()) == sorted(expected.tolist())
        given = {"groups": rng.integers(4, size=len(self.rows)), "mask": self.rows[:, 0] > -2}
        by_row = {name: values[self.ids] for name, values in given.items()}
        self.assert_answers(None, k, radius, given if by_id else by_row, by_row)
        self.assert_answers(None, k, radius, {}, {})

    @has_rows
    @rule(rng=seeds)
    def search_for_one(self, rng):
        point = self.draw(rng, 2)[rng.integers(2)]
        found, expected = self.index.nearest(point), self.new()[0].nearest(point)
        assert (found.index, found.distance) == (self.ids[expected.index], expected.distance)
        assert_same_bits([found.point], [expected.point])
        if "split" in self.options:
            assert found.nodes_visited == expected.nodes_visited

    @invariant()
    def holds_the_rows(self):
        assert (self.index.shape, self.index.next_id) == (self.rows[self.ids].shape, len(self.rows))
        assert_same_bits([self.index.ids, self.index.points], [self.ids, self.rows[self.ids]])


@pytest.mark.parametrize(
    ("width", "options"),
    [
        (2, {}),
        (6, {}),
        (9, {}),
        (2, {"split": "cycle"}),
        (9, {"algorithm": "brute"}),
        (3, {"metric": "correlation"}),
        (2, {"metric": "great_circle"}),
        (2, {"boxsize": 6}),
        (2, {"metric": "seuclidean"}),
        (2, {"metric": "mahalanobis"}),
        (2, {"metric": "mahalanobis", "VI": [[2, 0.3], [0.3, 1]]}),
    ],
    ids=str,
)
@pytest.mark.usefixtures("apart")
def test_any_changes(width, options):
    seeded = settings(
        max_examples=6 if options else 12,
        stateful_step_count=25,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Changes(width, options), settings=seeded)
