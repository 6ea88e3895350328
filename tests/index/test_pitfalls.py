"""Inputs on which other nearest-neighbour libraries are known to go wrong."""

import numpy as np
import pytest

import nearkin
from tests.index import hard_data as data
from tests.index.promise import assert_same_bits
from tests.oracle import Oracle

AWKWARD = {
    "16 columns, one of them Unix time": (lambda rng: data.unix_time(rng, 2200, 16), 2),
    "float32 offset by 1000": (lambda rng: (1000 + rng.random((2200, 32))).astype("f4"), 2),
    "map metres in a 10 m square": (lambda rng: [5e5, 5.4e6] + 10 * rng.random((2200, 2)), 2),
    "p=100 at scale 1e5": (lambda rng: 1e5 * rng.random((500, 5)), 100),
    "p=400 in the unit cube": (lambda rng: rng.random((500, 3)), 400),
    "near 1e-170": (lambda rng: 1e-170 * rng.random((2200, 4)), 2),
    "near 1e160": (lambda rng: 1e160 * rng.random((2200, 4)), 2),
    "near the largest float64": (lambda rng: 4e307 * rng.uniform(-1, 1, (2200, 4)), 2),
    "float32 near 1e-24": (lambda rng: (1e-24 * rng.random((2200, 20))).astype("f4"), 2),
    "float32 near 1e21": (lambda rng: (1e21 * rng.random((2200, 20))).astype("f4"), 2),
    "one column": (lambda rng: rng.random((2200, 1)), 2),
}


@pytest.mark.parametrize(("make", "p"), AWKWARD.values(), ids=AWKWARD)
@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "brute"])
def test_the_oracles_neighbours_whatever_the_offset_or_scale(algorithm, make, p, rng):
    queries, points = np.split(make(rng), [50])
    answer = nearkin.Index(points, p=p, algorithm=algorithm).query(queries, k=4)
    Oracle(points, p=p).check_query(queries, answer)


@pytest.mark.parametrize(
    ("dtype", "p"),
    [
        pytest.param("float64", 2, marks=pytest.mark.every_target),
        pytest.param("float64", 1, marks=pytest.mark.every_target),
        ("float32", 2),
        ("uint8", 2),
    ],
)
def test_tens_of_thousands_of_columns_overflow_no_sum(path, dtype, p, rng):
    # Rows of nearly one colour make every product, or every difference, as large as it can be.
    shade = np.linspace(0, 1, 23)[:, None] ** 3
    rows = 255 * (rng.random((23, 90_000)) < rng.permutation(shade)).astype(dtype)
    answer = nearkin.Index(rows[3:], p=p, algorithm=path).query(rows[:4], k=3)
    Oracle(rows[3:], p=p).check_query(rows[:4], answer)


def test_batches_of_900_and_1000_give_the_same_bits(path, rng):
    queries, points = np.split((1000 + rng.random((4000, 32))).astype("f4"), [1000])
    index = nearkin.Index(points, algorithm=path)
    assert_same_bits(
        index.query(queries[:900], 5), [part[:900] for part in index.query(queries, 5)]
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 3},
        {"metric": "cosine"},
        {"metric": "correlation"},
        {"metric": "seuclidean"},
        {"metric": "mahalanobis", "VI": np.eye(24) + 0.5},
        {"w": np.arange(24) / 7},
        {"boxsize": 0.3},
    ],
    ids=lambda options: "-".join(map(str, [*options, options.get("metric")])),
)
def test_a_stored_row_is_at_exactly_zero(path, options, rng):
    points = 1000 + rng.normal(size=(500, 24))
    distances, rows = nearkin.Index(points, algorithm=path, **options).query(points[:99])
    assert_same_bits((distances, rows), (np.zeros((99, 1)), np.arange(99)[:, None]))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [20, 30_000])
def test_a_value_that_is_not_finite_is_named_by_row_and_column(path, rows, dtype, value, rng):
    clean = rng.random((rows, 5)).astype(dtype)
    dirty = clean.copy()
    dirty[rows - 3, 4] = value
    place = rf"row {rows - 3}\b.*column 4\b"
    with pytest.raises(ValueError, match=place):
        nearkin.Index(dirty, algorithm=path)
    index = nearkin.Index(clean[:99], algorithm=path)
    for search in (index.query, index.query_radius, index.count):
        with pytest.raises(ValueError, match=place):
            search(dirty, 1)
    with pytest.raises(ValueError, match=r"column 4\b"):
        index.query(dirty[rows - 3])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("columns", [1, 4])
@pytest.mark.parametrize("option", [None, "w", "boxsize"])
def test_the_callers_arrays_are_neither_kept_nor_changed(path, option, columns, order, rng):
    points = np.array(rng.normal(size=(300, columns)), order=order)
    queries, setting = rng.normal(size=(40, columns)), np.full(columns, 0.7)
    originals = points.copy(), queries.copy(), setting.copy()
    index = nearkin.Index(points, algorithm=path, **({option: setting} if option else {}))
    before = index.query(queries, k=3)
    assert_same_bits((points, queries, setting), originals)
    points[:], setting[:], index.points[:] = 0, 9, 0
    assert_same_bits(index.query(queries, k=3), before)
    assert_same_bits([index.points], originals[:1])


@pytest.mark.parametrize("split", ["auto", "cycle", "variance"])
@pytest.mark.parametrize(
    "kind", [data.half_identical, data.all_identical, data.grid, data.line, data.geometric]
)
def test_degenerate_rows_keep_the_tree_shallow_and_the_walk_short(kind, split):
    def depth_and_visits(kind):
        points, queries = data.make(kind, (2**14, 3))
        index = nearkin.Index(points, algorithm="kd_tree", split=split)
        Oracle(points).check_query(queries[:12], index.query(queries[:12], k=3))
        visits = [index.nearest(query).nodes_visited for query in queries[:-3]]
        return max(node.depth for node in index.preorder()), np.mean(visits)

    depth, visits = depth_and_visits(kind)
    usual_depth, usual_visits = depth_and_visits(data.normal)
    assert depth <= 2 * usual_depth
    # A textbook tree has no boxes, so it must look at every row that ties.
    assert split != "auto" or visits <= 2 * usual_visits


@pytest.mark.parametrize(
    "metric", ["euclidean", "sqeuclidean", "manhattan", "cosine", "haversine", "great_circle"]
)
def test_a_reported_distance_used_as_the_radius_keeps_that_neighbour(path, metric, rng):
    queries, points = np.split(rng.uniform(-1, 1, (1200, 2)), [200])
    index = nearkin.Index(points, metric, algorithm=path)
    distances, rows = index.query(queries, k=5)
    hits = index.query_radius(queries, distances[:, -1])
    assert [hit.indices[:5].tolist() for hit in hits] == rows.tolist()
    for query, radius, expected in zip(queries, distances[:, -1], rows, strict=True):
        assert index.query(query, k=5, max_distance=radius).indices.tolist() == [expected.tolist()]


def test_a_self_query_leaves_out_the_row_and_keeps_its_twins(path, rng):
    points = np.tile(rng.random((100, 3)), (3, 1))
    distances, rows = nearkin.Index(points, algorithm=path).query(k=2)
    twins = [[row for row in range(i % 100, 300, 100) if row != i] for i in range(300)]
    assert rows.tolist() == twins
    assert not distances.any()


def test_a_periodic_point_on_or_past_the_edge_is_wrapped(path):
    points = [[-1e-18], [1.0], [7.25], [-0.375], [0.5]]
    distances, rows = nearkin.Index(points, boxsize=1, algorithm=path).query([[0.0], [-3.0]], k=5)
    np.testing.assert_allclose(distances, [[0, 0, 0.25, 0.375, 0.5]] * 2, rtol=0, atol=2e-18)
    assert rows[:, 2:].tolist() == [[2, 3, 4]] * 2


@pytest.mark.parametrize(
    ("metric", "place", "hint"),
    [
        ("haversine", [48.85, 2.35], "degrees"),
        ("haversine", [2.44, 0.62], "longitude|swap"),
        ("great_circle", [139.69, 35.69], "longitude|swap"),
        ("great_circle", [-90.001, 0], "latitude"),
    ],
)
def test_an_impossible_latitude_is_refused_with_the_likely_mistake(metric, place, hint):
    with pytest.raises(ValueError, match=hint):
        nearkin.Index([[0.1, 0.2], place], metric)
    with pytest.raises(ValueError, match=hint):
        nearkin.Index([[0.1, 0.2]], metric).query([[0.3, 0.4], place])
    with pytest.raises(ValueError, match=hint):
        nearkin.distance([0.1, 0.2], place, metric)


def test_spacing_over_more_decades_than_squares_can_span(path):
    points = np.geomspace(1e-200, 1e200, 20_000)[:, None] * [1.0, 3.0]
    queries = 1.01 * points[::500]
    index = nearkin.Index(points, algorithm=path)
    Oracle(points).check_query(queries, index.query(queries, k=5))
    assert max(index.nearest(query).nodes_visited for query in queries) < 60
