"""What `add` and `remove` take, give back and refuse."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearkin
from nearkin import inputs, storage
from nearkin.parts import snapshot
from tests.index.promise import assert_same_bits
from tests.interrupts import is_interrupted

SIX = [(2.0, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]


def no_memory(*_):
    raise MemoryError


@pytest.mark.parametrize("count", [1, 50])
@pytest.mark.parametrize(
    ("first", "value", "dtype"),
    [
        ("float32", 0.1, "float64"),
        ("float32", 0.5, "float32"),
        ("float32", 1e300, "float64"),
        ("float32", 2**24 + 1, "float64"),
        ("uint8", 255, "uint8"),
        ("uint8", 255.0, "uint8"),
        ("uint8", 1e30, "float64"),
        ("uint8", -1, "int64"),
        ("uint8", np.float32(0.5), "float32"),
        ("int64", 0.5, "float64"),
        ("int64", 2**63 - 1, "float64"),
        ("bool", 2, "int64"),
    ],
)
def test_the_dtype_widens_where_it_must(first, value, dtype, count):
    index = nearkin.Index(np.array([[0], [1]], first))
    index.add(np.full((count, 1), value))
    assert_same_bits([index.points], [np.array([[0], [1], *[[value]] * count], dtype)])
    assert index.query([value]).distances[0, 0] == 0


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_added_columns_are_matched_by_name(frame):
    index = nearkin.Index(frame({"x": [1.0, 2.0], "y": [3.0, 4.0]}))
    index.add(frame({"note": ["new"], "y": [6.0], "x": [5.0]}))
    assert index.points[-1].tolist() == [5, 6]
    with pytest.raises(ValueError, match=r"points lacks the columns \['y'\]"):
        index.add(frame({"x": [5.0], "z": [6.0]}))


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("count", [1, 40, 2000])
def test_added_rows_are_copied(algorithm, count, rng):
    index, rows = nearkin.Index(rng.random((1000, 2)), algorithm=algorithm), rng.random((count, 2))
    given = rows.copy()
    index.add(given)
    given[:] = 0
    assert_same_bits([index.points[1000:]], [rows])


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([1.0, 2.0, 3.0], ValueError, r"points has shape \(3,\).* 2 columns"),
        (5, ValueError, r"points has shape \(\)"),
        ([["a", "b"]], TypeError, "points must hold real numbers"),
        ([[1, np.inf]], ValueError, "points has infinity at row 0, column 1"),
        ([[0, 0], [91, 0]], ValueError, "latitude 91.0 at row 1,"),
        ([[0, 0]] * 70 + [[91, 0]], ValueError, "latitude 91.0 at row 70,"),
    ],
)
def test_bad_rows_are_refused(rows, error, message):
    index = nearkin.Index(SIX, "great_circle")
    with pytest.raises(error, match=message):
        index.add(rows)
    assert (len(index), index.add([1, 1]).tolist()) == (6, [6])


def test_rows_past_the_limit_are_refused(monkeypatch):
    index = nearkin.Index(SIX)
    monkeypatch.setattr(inputs, "MOST_ROWS", 7)
    with pytest.raises(ValueError, match="would make 8, but an index holds at most 7"):
        index.add(SIX[:2])


@pytest.mark.parametrize(
    "ids",
    [
        [1, 4],
        [4, 1, 4],
        {1, 4},
        range(1, 5, 3),
        np.array([[1], [4]], np.uint8),
        pd.Series([1, 4]),
        {"a": 1, "b": 4}.values(),
        np.ma.masked_equal([1, 2, 4], 2),
    ],
    ids=str,
)
def test_ids_come_in_any_collection(ids):
    index = nearkin.Index(SIX)
    index.remove(ids)
    index.remove([])
    assert index.ids.tolist() == [0, 2, 3, 5]


@pytest.mark.parametrize(
    ("ids", "error", "message"),
    [
        (2, ValueError, "id 2: it has been removed already"),
        ([1, 6], ValueError, "id 6: the ids given so far run from 0 to 5"),
        (-1, ValueError, "id -1"),
        (range(10**30), ValueError, "more ids than an index has rows"),
        (2**70, ValueError, f"id {2**70}"),
        (np.array([1, 2**64 - 1], np.uint64), ValueError, f"id {2**64 - 1}"),
        ([True, False], TypeError, r"index.ids\[mask\]"),
        (True, TypeError, "whole numbers"),
        ([1.0], TypeError, "whole numbers"),
        ("1", TypeError, "whole numbers"),
    ],
)
def test_bad_ids_are_refused(ids, error, message):
    index = nearkin.Index(SIX)
    index.remove(2)
    with pytest.raises(error, match=message):
        index.remove(ids)
    assert index.ids.tolist() == [0, 1, 3, 4, 5]


@pytest.mark.usefixtures("apart")
def test_a_change_that_fails_in_its_build_leaves_no_trace(monkeypatch, rng):
    points = rng.random((1000, 2))
    index = nearkin.Index(points)
    index.remove(0)
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "_stacked", no_memory)
        with pytest.raises(MemoryError):
            index.remove(range(1, 500))
        with pytest.raises(MemoryError):
            index.add(points)
    index.remove(499)
    assert index.add([0, 0]).tolist() == [1000]
    assert index.query(points[1:499]).indices.ravel().tolist() == list(range(1, 499))


def test_a_search_does_without_a_rebuild_that_does_not_fit(monkeypatch, rng):
    points = rng.random((1000, 2))
    index = nearkin.Index(points)
    index.remove(0)
    monkeypatch.setattr(snapshot, "_stacked", no_memory)
    found = index.query(np.tile(points[1:], (20, 1)))
    assert found.indices.ravel().tolist() == list(range(1, 1000)) * 20


def test_an_index_with_no_rows_left():
    index = nearkin.Index(SIX)
    index.remove(index.ids)
    index = pickle.loads(pickle.dumps(index))
    assert (index.shape, index.points.shape, index.nbytes) == ((0, 2), (0, 2), 0)
    assert repr(index).startswith("<Index of 0 x 2 float64")
    assert index.count(SIX[:2], 99).tolist() == [0, 0]
    assert index.query_radius(SIX[:2], 99).offsets.tolist() == [0, 0, 0]
    assert (index.count(r=1).shape, index.pairs(1).shape) == ((0,), (0, 2))
    assert (index.preorder(), index.trace([0, 0]).tolist()) == ([], [])
    for search in index.query, index.nearest:
        with pytest.raises(ValueError, match="only 0 rows"):
            search([0, 0])
    with pytest.raises(ValueError, match="NaN"):
        index.count([np.nan, 0], 1)
    assert index.add([1, 1]).tolist() == [6]
    assert index.nearest([0, 0]).index == 6


@pytest.mark.usefixtures("apart")
@pytest.mark.parametrize("count", [1, 40])
def test_a_row_at_infinity_is_not_an_empty_slot(count):
    index = nearkin.Index(np.full((100, 1), 1e308))
    index.add([[1e308]])
    index.remove(range(1, 6))
    distances, ids = index.query(np.full((count, 1), -1e308), k=96)
    assert np.isinf(distances).all()
    assert ids[-1].tolist() == [0, *range(6, 101)]


def test_the_tree_is_that_of_the_live_rows():
    index = nearkin.Index([(0, 0), *SIX[:4]], split="cycle")
    index.add(SIX[4:])
    index.remove(0)
    new = nearkin.Index(SIX, split="cycle")
    for ours, theirs in zip(index.preorder(), new.preorder(), strict=True):
        np.testing.assert_equal(tuple(ours), tuple(theirs._replace(indices=theirs.indices + 1)))
    assert_same_bits([index.trace((3, 4.5))], [new.trace((3, 4.5))])


def test_a_mask_of_neither_length_is_refused():
    index = nearkin.Index(SIX)
    index.remove([0, 1])
    with pytest.raises(ValueError, match=r"mask has shape \(5,\).* 4 rows.* 6 ids"):
        index.query([0, 0], mask=np.ones(5, bool))


def test_labels_of_rows_and_queries_match_only_if_equal():
    index, asked = nearkin.Index([[0], [1], [2]]), [[0], [0], [0]]
    found = index.query(asked, groups=np.array([1, 2, 2]), query_groups=["1", 1, None])
    assert found.indices.ravel().tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="one label for each of 3 queries"):
        index.count(asked, 1, groups=[1, 2, 2], query_groups=[1])
    with pytest.raises(ValueError, match="give both groups and query_groups"):
        index.query(asked, query_groups=[1, 1, 1])


@pytest.mark.usefixtures("apart")
@pytest.mark.parametrize("method", ["query", "query_radius", "count"])
def test_progress_reaches_the_total_once(method, rng):
    index, reports = nearkin.Index(rng.random((1000, 2))), []
    index.add(rng.random((50, 2)))
    index.add([0, 0])
    getattr(index, method)(rng.random((30, 2)), 1, progress=lambda *report: reports.append(report))
    assert reports == sorted(reports)
    assert reports.index((30, 30)) == len(reports) - 1


def test_an_estimate_follows_the_rows_and_a_given_value_does_not():
    estimated, given = (nearkin.Index([[0], [2]], "seuclidean", V=V) for V in (None, [4]))
    estimated = pickle.loads(pickle.dumps(estimated))
    for index in estimated, given:
        index.add([[4], [4], [0]])
        index.remove(1)
    assert estimated.query([8]).distances[0, 0] == pytest.approx(4 / np.std([0, 4, 4, 0], ddof=1))
    assert given.query([8]).distances[0, 0] == 2
    estimated.remove([0, 4])
    with pytest.raises(ValueError, match="column 0 is constant, so V cannot be estimated"):
        estimated.query([8])


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])
def test_a_file_keeps_the_ids_and_nothing_of_a_removed_row(metric, tmp_path, rng):
    points = rng.random((1100, 2))
    index = nearkin.Index(points[:1000], metric)
    index.add(points[1000:1095])
    index.add(points[1095:])
    gone = [0, 500, 1050, 1097, 1099]
    index.remove(gone)
    index.save(tmp_path / "index")
    for data in (tmp_path / "index").read_bytes(), pickle.dumps(index):
        assert points[1].tobytes() in data
        assert not any(value.tobytes() in data for value in points[gone].ravel())
    loaded = nearkin.load(tmp_path / "index")
    assert_same_bits(loaded.query(points, 3), index.query(points, 3))
    assert loaded.add([0, 0]).tolist() == [1100]


def test_ids_go_on_past_32_bits():
    settings, arrays = nearkin.Index(SIX).state()
    index = nearkin.Index.from_state(settings | {"next_id": 2**40}, arrays)
    assert index.add([[0, 0], [1, 1]]).tolist() == [2**40, 2**40 + 1]
    index.remove([2**40 - 6, 2**40])
    index.remove(2**40 - 5)
    assert index.query([0, 0], k=2).indices.tolist() == [[2**40 + 1, 2**40 - 1]]
    assert index.query(k=1, max_distance=0).indices.tolist() == [[2**40 + 2]] * 5


def test_a_version_2_file_opens():
    """Every release must pass this with the file as it is: never write it again."""
    index = nearkin.load(Path(__file__).with_name("version2.nearkin"))
    assert (index.ids.tolist(), index.points.tolist()) == ([0, 2, 3], [[0], [4], [8]])
    assert index.query([2], k=2).distances.tolist() == [[0.5, 0.5]]
    assert index.add([[-4], [12]]).tolist() == [5, 6]
    assert index.query([2]).distances[0, 0] == pytest.approx(2 / 40**0.5)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda settings, arrays: arrays.update(ids=arrays["ids"][::-1]),
        lambda settings, arrays: arrays.update(ids=arrays["ids"][1:]),
        lambda settings, arrays: arrays.update(ids=arrays["ids"] - 1),
        lambda settings, arrays: arrays.update(ids=arrays["ids"] / 1),
        lambda settings, arrays: settings.update(next_id=5),
        lambda settings, arrays: settings.update(next_id=6.5),
        lambda settings, arrays: settings.update(next_id=2**63),
        lambda settings, arrays: settings.update(estimated=["V"]),
    ],
)
def test_a_file_with_wrong_ids_is_refused(spoil, tmp_path):
    index = nearkin.Index(SIX)
    index.remove(2)
    settings, arrays = index.state()
    spoil(settings, arrays)
    storage.write(tmp_path / "index", "index", settings, arrays)
    with pytest.raises(ValueError, match="damaged"):
        nearkin.load(tmp_path / "index")


@pytest.mark.parametrize("change", [("add", np.ones((200, 2))), ("remove", range(5, 1020, 5))])
def test_ctrl_c_at_any_point_changes_nothing(change, rng):
    points = rng.random((1020, 2))
    index = nearkin.Index(points[:1000])
    index.remove(0)
    for point in points[1000:]:
        index.add(point)
    before, calls = pickle.dumps(index), 0
    while is_interrupted(lambda: getattr(index, change[0])(change[1]), calls):
        assert pickle.dumps(index) == before
        calls += 1
    assert calls > 20
    assert len(index) == {"add": 1219, "remove": 816}[change[0]]


@pytest.mark.usefixtures("apart")
def test_a_copy_changes_on_its_own():
    index = nearkin.Index(np.arange(100.0)[:, None].repeat(2, axis=1))
    index.add([100, 100])
    index.remove(0)
    twin = copy.copy(index)
    for each, value, id_ in (index, 200, 1), (twin, 300, 2):
        assert each.add([value, value]) == 101
        each.remove(id_)
    assert index.points[[0, -1], 0].tolist() == [2, 200]
    assert twin.points[[0, 1, -1], 0].tolist() == [1, 3, 300]
    assert twin.query([[0, 0], [290, 290]]).indices.tolist() == [[1], [101]]


@pytest.mark.usefixtures("apart")
@pytest.mark.parametrize("k", [1, 40, 64, 65])
def test_twins_in_a_later_part_come_in_order_of_id(k, rng):
    index = nearkin.Index(rng.random((5000, 2)))
    ids = index.add(np.tile([[9.0, 9.0], [7.0, 9.0]], (200, 1)))
    index.remove(ids[:45])
    for _ in range(2):  # The first search may take another way, as it loads the kernels.
        assert index.query([8.0, 9.0], k).indices[0].tolist() == ids[45:][:k].tolist()


@pytest.mark.usefixtures("apart")
@pytest.mark.parametrize("hits", [0, 1, 63, 64, 65, 500])
@pytest.mark.parametrize("is_joined", [False, True])
def test_a_few_queries_get_all_their_hits(hits, is_joined):
    line = np.arange(1001.0)[:, None] * [1, 0]
    index = nearkin.Index(line[:960])
    index.add(line[960:996])
    index.add(line[996:])
    index.remove([3, 1000])
    if is_joined:
        index.pairs(0)
    for _ in range(2):  # The first search may take another way, as it loads the kernels.
        found = index.query_radius([[1000, 0], [3, 0]], [hits, 1])
        assert found[0].indices.tolist() == list(range(999, 999 - hits, -1))
        assert found[1].indices.tolist() == [2, 4]
        assert index.count([[1000, 0], [3, 0]], [hits, 1]).tolist() == [hits, 2]
        assert len(index.query_radius(line[:0], 1)) == len(index.count(line[:0], 1)) == 0
