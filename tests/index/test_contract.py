"""The promise, over path x metric x dtype x collector, on data that is hard for the filters.

Every family of metric compiles again for each stored dtype, so the dtypes are spread over the
metrics instead of multiplied with them.
"""

import numpy as np
import pytest

import nearkin
from nearkin.engine import job
from tests.index import hard_data as data
from tests.index.promise import (
    PATHS,
    Ranking,
    assert_pairs,
    assert_promise,
    assert_same_bits,
    assert_self_queries,
    flat,
)

every_target = pytest.mark.every_target
SAMPLE = [0, 2, 9, 20, 35, 38, 39, 40]  # One or two of each sort of query.
ALL = data.MODERATE + data.EXTREME
FEW = [data.normal, data.wild_rows, data.clusters, data.shell, data.tenths, data.round_one_way]
BYTES = [data.any_bytes, data.black_and_white, data.grid]


def cases(name, dtype, kinds, *marks, **options):
    return [
        pytest.param(kind, dtype, options, id=f"{name}-{dtype}-{kind.__name__}", marks=marks)
        for kind in kinds
    ]


CASES = [
    *cases("euclidean", "float64", ALL, every_target),
    *cases("euclidean", "float32", [*FEW, data.mixed_rows, data.heavy_tails], every_target),
    *cases("euclidean", "uint8", BYTES),
    *cases("euclidean", "int32", [data.any_int32, data.int32_ends]),
    *cases("sqeuclidean", "float64", [data.offset, data.shell, data.tenths], metric="sqeuclidean"),
    *cases("manhattan", "float64", ALL, every_target, p=1),
    *cases("manhattan", "uint8", BYTES, p=1),
    *cases("chebyshev", "float64", FEW + data.EXTREME, every_target, p=np.inf),
    *cases("p=0.5", "float64", [data.normal, data.sparse, data.tiny_and_huge], p=0.5),
    *cases("p=1.5", "float64", [data.shell, data.round_one_way], p=1.5),
    *cases("p=3", "float64", [data.normal, data.shell], every_target, p=3),
    *cases("p=3", "float64", [data.tiny_and_huge], p=3),  # Pairs p=3 with Manhattan's filter.
    *cases("p=5.5", "float64", [data.clusters, data.round_one_way], p=5.5),
    *cases("p=100", "float64", [data.normal, data.shell, data.tiny_and_huge], p=100),
    *cases(
        "hamming", "uint8", [*BYTES, data.bits, data.nearly_bits], every_target, metric="hamming"
    ),
    *cases("hamming", "float64", [data.near_twins, data.tiny, data.many_symbols], metric="hamming"),
    *cases(
        "cosine", "float32", [data.normal, data.sparse, data.grid], every_target, metric="cosine"
    ),
    *cases("cosine", "float64", [data.offset, data.geometric, *data.EXTREME], metric="cosine"),
    *cases(
        "correlation",
        "float64",
        [data.normal, data.offset, data.grid, data.tiny_and_huge],
        metric="correlation",
    ),
    *cases("seuclidean", "float64", [data.mixed_columns, data.offset], metric="seuclidean"),
    *cases("periodic", "float64", [data.normal, data.tenths, data.line], every_target, boxsize=1.0),
    *cases("periodic-manhattan", "float32", [data.clusters, data.grid], p=1, boxsize=3.0),
]


@pytest.fixture(params=data.SHAPES)
def shape(request):
    return data.SHAPES[request.param]


@pytest.mark.parametrize(("kind", "dtype", "options"), CASES)
def test_every_collector_on_each_path(kind, dtype, options, shape):
    assert_promise(*data.make(kind, shape, dtype), sample=SAMPLE, **options)


@pytest.mark.parametrize("kind", [data.offset, data.tenths])
@pytest.mark.parametrize(
    "options",
    [{"p": 1}, {"p": 2}, {"p": 3}, {"p": np.inf}, {"metric": "cosine"}, {"metric": "hamming"}],
    ids=str,
)
def test_column_weights(kind, options, shape):
    weights = np.resize([3.0, 0.0, 0.1, 1e-9, 7e4], shape[1])
    assert_promise(*data.make(kind, shape), sample=SAMPLE, w=weights, **options)


@pytest.mark.parametrize("columns", [8, 32, 33, 300])
@pytest.mark.parametrize("weighted", [False, True])
def test_hamming_on_bits_with_queries_that_are_not(columns, weighted, rng):
    points, queries = data.make(data.bits, (900, columns), "uint8")
    queries[10:20, 0], queries[15:25, -1] = 2, -1
    w = rng.integers(0, 3, columns) if weighted else None
    assert_promise(points, queries, sample=SAMPLE, metric="hamming", w=w)


@pytest.mark.parametrize("kind", [data.normal, data.offset, data.half_identical, data.wild_rows])
def test_mahalanobis(kind, shape):
    mixing = np.random.default_rng(0).normal(size=(2 * shape[1], shape[1]))
    options = {"metric": "mahalanobis", "VI": mixing.T @ mixing}
    assert_promise(*data.make(kind, shape), sample=SAMPLE, **options)


@pytest.mark.parametrize("p", [2, 1])
def test_periodic_and_open_axes_together(p, shape):
    points, queries = data.make(data.normal, shape, "float64" if p == 2 else "float32")
    boxsize = np.resize([0.5, 0, 40.0], shape[1])
    assert_promise(points, queries, sample=SAMPLE, p=p, boxsize=boxsize)


@pytest.mark.parametrize(("metric", "unit"), [("great_circle", 1), ("haversine", np.pi / 180)])
def test_the_sphere(metric, unit):
    places = data.places(4600)
    antipodes = places[:8] * [-1, 1] - np.copysign([0, 180], places[:8]) * [0, 1]
    queries = np.concatenate([places[:8], places[-24:], antipodes])
    assert_promise(places[:-24] * unit, queries * unit, metric=metric)


@every_target
@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("columns", [1, 2, 4, 7, 8, 9, 16, 31, 32, 33, 63, 64, 65, 130])
def test_columns_around_the_vector_widths(columns, p):
    points, queries = data.make(data.normal, (333, columns))
    assert_promise(points, queries, ks=(1, 20), sample=SAMPLE, p=p)


@every_target
@pytest.mark.parametrize("rows", [1, 2, 3, 15, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257, 3001])
def test_rows_around_the_leaf_and_block_sizes(rows):
    points, queries = data.make(data.normal, (max(rows, data.OWN_ROWS), 5))
    assert_promise(points[:rows], queries, sample=SAMPLE)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("kind", [data.normal, data.grid])
def test_every_k(path, kind):
    points, queries = data.make(kind, (2100, 4), m=17)
    index = nearkin.Index(points, algorithm=path)
    distances, rows = index.query(queries, k=len(points))
    for k in [*range(1, 70), *range(96, 2100, 32), *range(97, 2100, 32), 2099]:
        assert_same_bits(index.query(queries, k=k), (distances[:, :k], rows[:, :k]))


@pytest.mark.parametrize(
    ("kind", "dtype", "options"),
    [
        *cases("euclidean", "float64", [data.normal, data.near_twins, data.grid], every_target),
        *cases("euclidean", "uint8", [data.any_bytes]),
        *cases("manhattan", "float64", [data.clusters], p=1),
        *cases("cosine", "float32", [data.normal, data.sparse], metric="cosine"),
        *cases("hamming", "uint8", [data.nearly_bits], metric="hamming"),
        *cases("weighted", "float64", [data.offset], w=[1, 2, 0, 0.3, 5, 1]),
        *cases("mahalanobis", "float64", [data.offset], metric="mahalanobis", VI=np.eye(6) + 0.3),
        *cases("periodic", "float64", [data.normal], boxsize=1.0),
    ],
)
def test_self_queries(kind, dtype, options):
    points, _ = data.make(kind, (2300, 6), dtype)
    assert_self_queries(points, np.arange(0, len(points), 97), **options)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "options",
    [{}, {"p": 1}, {"metric": "correlation"}, {"metric": "mahalanobis", "VI": np.eye(12) + 0.3}],
    ids=["euclidean", "manhattan", "correlation", "mahalanobis"],
)
def test_threads_and_batches_change_no_bit(path, options):
    points, queries = data.make(data.tenths, (20_000, 12), m=1000)
    alone = nearkin.Index(points, algorithm=path, n_jobs=1, **options)
    expected = alone.query(queries, k=7)
    radii = expected.distances[:, -1]
    hits = flat(alone.query_radius(queries, radii))
    for n_jobs in [2, 5]:
        index = nearkin.Index(points, algorithm=path, n_jobs=n_jobs, **options)
        assert_same_bits(index.query(queries, k=7), expected)
        assert_same_bits(flat(index.query_radius(queries, radii)), hits)
    for batch in [slice(1), slice(999, None), slice(2, 5), slice(900), slice(None, None, -7)]:
        assert_same_bits(index.query(queries[batch], k=7), [part[batch] for part in expected])


@pytest.mark.parametrize("options", [{}, {"p": 1}, {"w": np.arange(5.0)}], ids=str)
@pytest.mark.parametrize("kind", [data.tenths, data.tiny_and_huge])
def test_the_shape_of_the_tree_changes_no_bit(kind, options):
    points, queries = data.make(kind, (700, 5))
    expected = nearkin.Index(points, **options).query(queries, k=9)
    for split in ["auto", "cycle", "variance"]:
        for leaf_size in [1, 2, 7, 100, 10_000]:
            index = nearkin.Index(
                points, algorithm="kd_tree", split=split, leaf_size=leaf_size, **options
            )
            assert_same_bits(index.query(queries, k=9), expected)
            assert_pairs(index, expected.distances[:, 3].min())


@pytest.mark.parametrize("path", PATHS)
def test_the_stored_dtype_changes_no_bit(path):
    points, queries = data.make(data.any_bytes, (900, 21))
    expected = nearkin.Index(points, algorithm=path).query(queries, k=9)
    for dtype in ["float32", "uint8", "int32"]:
        index = nearkin.Index(points.astype(dtype), algorithm=path)
        assert_same_bits(index.query(queries, k=9), expected)


@pytest.mark.parametrize("columns", [2, 12, 100])
def test_auto_changes_no_bit_whatever_the_work(columns):
    points, queries = data.make(data.tenths, (6000, columns), m=600)
    expected = nearkin.Index(points, algorithm="brute").query(queries, k=300)
    index = nearkin.Index(points)
    for m, k in [(1, 1), (600, 1), (1, 300), (600, 300), (1, 5)]:
        assert_same_bits(index.query(queries[:m], k), [part[:m, :k] for part in expected])


@every_target
@pytest.mark.parametrize("radius", [0, 0.1, 0.5, np.inf])
@pytest.mark.parametrize("kind", [data.tenths, data.half_identical])
def test_pairs_from_none_to_all(kind, radius):
    points, _ = data.make(kind, (1500, 2))
    for n_jobs in (1, 3):
        assert_pairs(nearkin.Index(points, n_jobs=n_jobs), radius)


@every_target
@pytest.mark.parametrize("usual", [1, 250, 290, 700])
def test_a_few_queries_with_far_more_hits_than_the_rest(path, usual):
    """Hits are noted while they are counted, until they outgrow the room for that."""
    points, queries = data.make(data.normal, (9000, 3), m=300)
    index = nearkin.Index(points, algorithm=path)
    ranking = Ranking(index, queries)
    counts = np.full(len(queries), usual)
    counts[[7, 150, 151, 290]] = 2047, 2048, 2049, 9000
    radii = ranking.distances[np.arange(len(queries)), counts - 1]
    assert_same_bits(flat(index.query_radius(queries, radii)), ranking.within(radii))


def test_queries_that_are_converted_in_several_batches(monkeypatch):
    monkeypatch.setattr(job, "_BATCH_VALUES", 100)
    points, queries = data.make(data.tenths, (600, 5))
    assert_promise(points, queries, sample=SAMPLE)
    assert_self_queries(points, np.arange(0, 600, 37))


@every_target
def test_one_query_with_more_hits_than_a_shortlist_holds():
    points = np.random.default_rng(0).integers(0, 1000, (600_000, 1)).astype(float)
    rows = np.argsort(points.ravel(), kind="stable")
    distances = points.ravel()[rows]
    for path in PATHS:
        index, k = nearkin.Index(points, algorithm=path), 550_000
        assert_same_bits(index.query([0], k), (distances[None, :k], rows[None, :k]))
        assert_same_bits(index.query_radius([0], 999)[0], (distances, rows))


@pytest.mark.parametrize("columns", [3, 9])
def test_queries_that_far_outnumber_the_rows(path, columns, monkeypatch, rng):
    points, queries = np.split(rng.integers(6, size=(3040, columns)) / 10, [40])
    index = nearkin.Index(points, algorithm=path, n_jobs=2)
    ranking, mask = Ranking(index, queries), rng.random(40) < 0.4
    radii, groups = ranking.distances[:, 9], rng.integers(3, size=3040)
    monkeypatch.setattr(job, "_CACHED_VALUES", 1000)
    steps = []
    found = index.query(
        queries, 5, max_distance=radii, mask=mask, progress=lambda *at: steps.append(at)
    )
    assert_same_bits(found, ranking.nearest(5, radii, mask))
    assert len(steps) > 10
    assert steps[-1] == (3000, 3000)
    counts = index.count(queries, radii, groups=groups[:40], query_groups=groups[40:])
    assert_same_bits(
        [counts], [np.diff(ranking.within(radii, groups[:40] != groups[40:, None])[0])]
    )
    queries[2500, 1] = np.nan
    with pytest.raises(ValueError, match="row 2500, column 1"):
        index.query(queries, 5)


@every_target
@pytest.mark.parametrize("columns", [16, 23, 64, 150])
def test_rows_with_spikes_which_the_scan_rotates(columns, rng):
    points, queries = np.split(rng.lognormal(sigma=3, size=(941, columns)), [900])
    points[5], queries[0] = 1e200, 1e-200
    assert_promise(points, queries, ks=(1, 17), sample=SAMPLE)


def test_hundreds_of_clumps_some_of_them_twins(rng):
    centres, sizes = rng.normal(size=(300, 6)) * 1e3, rng.choice([0, 1e-3, 1], 300)
    picks = np.concatenate([rng.integers(300, size=30_041), rng.integers(3, size=20_000)])
    queries, points = np.split(
        centres[picks] + rng.normal(size=(50_041, 6)) * sizes[picks, None], [41]
    )
    assert_promise(points, queries, ks=(1, 150), sample=SAMPLE)
