"""What goes into a ShardedIndex, when it is read, and what is refused."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr

from nearkin import Index
from nearkin.distributed import ShardedClassifier, ShardedIndex
from tests.distributed.same import assert_same
from tests.index.programs import run


@pytest.fixture
def points(rng):
    return rng.normal(size=(200, 3))


@pytest.fixture
def frame(points):
    return pd.DataFrame(points, columns=["a", "b", "c"])


@pytest.mark.parametrize("layout", [{"shards": 3}, {"memory": 20_000}])
def test_each_kind_of_source(points, frame, tmp_path, layout):
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path / "table")
    pd.DataFrame({"vector": list(points)}).to_parquet(tmp_path / "vectors")
    da.from_array(points, (30, 2)).to_zarr(tmp_path / "zarr")
    np.save(tmp_path / "rows.npy", points)
    np.save(tmp_path / "columns.npy", np.asfortranarray(points))
    mapped, lazy = np.load(tmp_path / "rows.npy", mmap_mode="r"), da.from_array(points, 30)
    table = dd.read_parquet(tmp_path / "table")
    for source, rows in [
        (table, points),
        (table[table.a > 0], points[points[:, 0] > 0]),
        (table.map_partitions(lambda part: part[part.index >= 120]), points[120:]),
        (dd.read_parquet(tmp_path / "vectors").vector, points),
        (da.from_zarr(tmp_path / "zarr"), points),
        (zarr.open(tmp_path / "zarr"), points),
        (mapped, points),
        (mapped[170:20:-2, 1:], points[170:20:-2, 1:]),
        (np.load(tmp_path / "columns.npy", mmap_mode="r"), points),
        (lazy[lazy[:, 0] > 0], points[points[:, 0] > 0]),
        (frame, points),
        (points.tolist(), points),
    ]:
        assert_same(ShardedIndex(source, **layout).query(k=3), Index(rows).query(k=3), lazy=True)


def test_columns_are_matched_by_name(frame):
    weights = pd.Series({"c": 9.0, "a": 1.0, "b": 4.0})
    sharded = ShardedIndex(dd.from_pandas(frame, npartitions=3), w=weights, shards=2)
    queries = frame[["c", "a", "b"]].assign(note="text")
    expected = Index(frame, w=weights).query(frame, 3)
    assert sharded.columns == ("a", "b", "c")
    assert_same(sharded.query(queries, 3), expected)
    assert_same(sharded.query(dd.from_pandas(queries, npartitions=4), 3), expected, lazy=True)
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        sharded.query(dd.from_pandas(frame[["a", "c"]], npartitions=2))


def test_one_point_and_queries_of_unknown_number(points):
    sharded, single, lazy = ShardedIndex(points, shards=3), Index(points), da.from_array(points, 2)
    assert_same(sharded.query(points[5], 2), single.query(points[5], 2))
    assert_same(sharded.query(lazy[5], 2), single.query(points[5], 2), lazy=True)
    some = lazy.rechunk(70)[da.from_array(points[:, 0] > 0, 70)]
    assert_same(sharded.query(some, 2), single.query(points[points[:, 0] > 0], 2), lazy=True)
    assert np.isnan(some.shape[0])


def counted(points, reads):
    def read(chunk):
        reads.append(len(chunk))
        return chunk

    return da.from_array(points, (20, -1)).map_blocks(read, meta=points[:0])


@pytest.mark.parametrize(("memory", "passes"), [(None, 1), (20_000, 2)])
def test_points_that_fit_are_read_once_and_others_once_a_search(points, memory, passes):
    sharded = ShardedIndex(counted(points, reads := []), memory=memory)
    sharded.query(points[:5])
    sharded.count(points[:5], 1)
    assert sum(reads) == passes * len(points)


def test_lazy_queries_are_read_only_when_computed(points):
    found = ShardedIndex(points, shards=3).query(counted(points, reads := []), 2)
    assert reads == []
    dask.compute(found)
    assert sum(reads) == len(points)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "mahalanobis"])
@pytest.mark.parametrize("layout", [{"shards": 4}, {"memory": 20_000}])
def test_errors_name_the_row_among_all(frame, layout, metric):
    clean = ShardedIndex(frame, metric, **layout)
    frame.loc[177, "b"] = np.nan
    lazy = dd.from_pandas(frame, npartitions=5)
    with pytest.raises(ValueError, match="points has NaN at row 177, column 'b'"):
        ShardedIndex(lazy, metric, **layout).query([0, 0, 0])
    with pytest.raises(ValueError, match="queries has NaN at row 177, column 'b'"):
        clean.count(lazy, 1).compute()


def test_gaps_and_text_in_a_late_partition(frame):
    whole = frame.round().astype("Int64")
    whole.loc[150, "c"] = None
    with pytest.raises(ValueError, match="NaN at row 150, column 'c'"):
        ShardedIndex(dd.from_pandas(whole, npartitions=5))
    mixed = frame.astype(object)
    mixed.loc[150, "c"] = "?"
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(mixed, npartitions=5)
    with pytest.raises(TypeError, match=r"row 150, column 2 is '\?'"):
        ShardedIndex(lazy)


def test_small_points_outlive_their_file(points, tmp_path):
    np.save(path := tmp_path / "rows.npy", points)
    sharded = ShardedIndex(np.load(path, mmap_mode="r"), shards=2, memory=4e9)
    np.load(path, mmap_mode="r+")[:] = 0
    assert_same(sharded.query(k=2), Index(points).query(k=2), lazy=True)


def shuffled(part):
    """The rows in a new order at each call."""
    return part.take(np.random.default_rng().permutation(len(part)), axis=0)


def test_a_source_with_no_fixed_order_is_refused(points, frame):
    table = dd.from_pandas(frame.assign(kind=frame.a.map(str)), npartitions=2)
    mixed = table.map_partitions(shuffled)
    array = da.from_array(points, (100, 3)).map_blocks(shuffled)
    for what, call in [
        ("points", lambda: ShardedIndex(mixed[["a", "b"]])),
        ("points", lambda: ShardedIndex(mixed[["a", "b"]].values)),
        ("points", lambda: ShardedIndex(array, memory=50_000).query().indices.compute()),
        ("points", lambda: ShardedIndex(array, memory=50_000).count(r=1).compute()),
        ("y", lambda: ShardedClassifier().fit(points, mixed.kind)),
    ]:
        with pytest.raises(ValueError, match=f"{what} gave other rows.*persist"):
            call()
    fixed = mixed.persist()
    assert ShardedClassifier(1).fit(fixed[["a", "b"]], fixed.kind).score(frame, table.kind) == 1


def test_rows_that_come_back_in_another_layout_have_not_changed(frame):
    orders = ["C", "F"]  # Dask pickles the function, and iterators cannot be pickled.

    def moved(part):
        orders.reverse()
        return pd.DataFrame(np.array(part, order=orders[0]), columns=part.columns, copy=False)

    lazy = dd.from_pandas(frame, npartitions=1).map_partitions(moved, meta=frame)
    assert_same(ShardedIndex(lazy).query(frame), Index(frame).query(frame))


def test_a_radius_computed_from_a_frame(frame):
    radius = dd.from_pandas(frame, npartitions=3).a.max()
    assert_same(ShardedIndex(frame).count(frame, radius), Index(frame).count(frame, frame.a.max()))


ONES = da.ones((10, 2), chunks=4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ShardedIndex("points.npy"), "mmap_mode"),
        (lambda: ShardedIndex(ONES[:, 0]), r"shape \(rows, columns\)"),
        (lambda: ShardedIndex(ONES[:0]), "at least one row"),
        (lambda: ShardedIndex(ONES * 1j), "complex"),
        (lambda: ShardedIndex(da.ma.masked_equal(ONES.cumsum(0), 7)), "NaN at row 6, column 0"),
        (lambda: ShardedIndex(ONES.cumsum(0) * 10, "great_circle", shards=3), "at row 9, column 0"),
        (lambda: ShardedIndex(ONES.map_blocks(lambda x: x[1:])), "promised 10 rows"),
        (lambda: ShardedIndex(ONES, "cosin"), "did you mean"),
        (lambda: ShardedIndex(ONES, shards=(4, 4)), "add up to 8 rows"),
        (lambda: ShardedIndex(ONES, shards=0), "shards must be at least 1"),
        (lambda: ShardedIndex(ONES, memory=0), "memory is 0"),
        (lambda: ShardedIndex(ONES, memory=4.0), "such as '4 GB'"),
        (lambda: ShardedIndex(ONES, memory="lots"), "such as '4 GB'"),
        (lambda: ShardedIndex(dask.delayed(np.ones)((3, 2))), "make it a Dask array"),
        (lambda: ShardedIndex(ONES).count(r=1, weights=ONES[:, 0]), "whole numbers"),
        (lambda: ShardedIndex(ONES).count(r=1, weights=da.full(10, 2**60)), r"2\*\*63"),
        (lambda: ShardedIndex(ONES).query(ONES, 11), "only 10 rows"),
        (lambda: ShardedIndex(ONES).query(k=10), "only 9 rows"),
        (lambda: ShardedIndex(ONES).query(ONES.T), r"shape \(2, 10\)"),
        (lambda: ShardedIndex(ONES).query(mask=ONES[:, 0]), "True or False"),
        (lambda: ShardedIndex(ONES).query(mask=ONES[1:, 0] > 0), "each of 10 rows"),
        (lambda: ShardedIndex(ONES).query(ONES, groups=range(10)), "query_groups"),
        (lambda: ShardedIndex(ONES).count(ONES), "r is missing"),
        (lambda: ShardedIndex(ONES).count(ONES, -1), "0 or more"),
        (lambda: ShardedIndex(ONES).count(ONES, ONES[:3, 0]), "each of 10 queries"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_without_the_extra_the_import_says_what_to_install():
    program = """
        import sys
        sys.modules["distributed"] = None
        import nearkin
        try:
            nearkin.distributed.ShardedIndex
        except ImportError as error:
            print(error)
    """
    assert "needs distributed; install nearkin with its dask extra" in run(program)
