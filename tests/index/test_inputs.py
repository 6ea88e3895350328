"""The kinds of table that Index takes, and the ones that it refuses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import nearkin
from tests.index.promise import assert_same_bits
from tests.oracle import Oracle

TABLE = np.random.default_rng(0).integers(0, 100, (70, 3)).astype(float)
NAMES = ["mass", "length", "depth"]
DTYPES = [kind + size for kind in "iu" for size in "1248"]
DTYPES += ["f2", "f4", "longdouble", ">f8", ">i4", "object"]


def read_only(table):
    table = table.copy()
    table.flags.writeable = False
    return table


def misaligned(table):
    return np.frombuffer(b"\0" + table.tobytes(), offset=1).reshape(table.shape)


def in_pandas(table):
    return pd.DataFrame(table, columns=NAMES, index=np.arange(len(table))[::-1])


def in_polars(table):
    return pl.DataFrame(table, schema=NAMES, orient="row")


FORMS = {
    "lists": np.ndarray.tolist,
    "tuples of ints": lambda table: tuple(map(tuple, table.astype(int).tolist())),
    "list of arrays": list,
    "fortran": np.asfortranarray,
    "strided": lambda table: np.repeat(table, 2, axis=1)[:, ::2],
    "backwards": lambda table: table[::-1].copy()[::-1],
    "read-only": read_only,
    "misaligned": misaligned,
    "pandas": in_pandas,
    "pandas, mixed": lambda table: in_pandas(table).astype({"mass": "Int64", "depth": "float32"}),
    "polars": in_polars,
    "polars, mixed": lambda table: in_polars(table).cast({"mass": pl.UInt8, "depth": pl.Float32}),
    **{dtype: lambda table, dtype=dtype: table.astype(dtype) for dtype in DTYPES},
}
frames = pytest.mark.parametrize("frame", [in_pandas, in_polars])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_gives_the_same_answer(form):
    expected = Oracle(TABLE).nearest(TABLE[:9] + 1, k=4)
    index = nearkin.Index(form(TABLE), algorithm="kd_tree")
    distances, rows = index.query(form(TABLE[:9] + 1), k=4)
    np.testing.assert_allclose(distances, expected[0], rtol=1e-15)
    np.testing.assert_array_equal(rows, expected[1])
    np.testing.assert_array_equal(index.points, TABLE)
    assert (len(index), index.shape) == (70, (70, 3))


def test_a_memory_map(tmp_path):
    np.save(tmp_path / "table.npy", TABLE)
    mapped = np.load(tmp_path / "table.npy", mmap_mode="r")
    assert_same_bits(nearkin.Index(mapped).query(mapped, k=3), nearkin.Index(TABLE).query(TABLE, 3))


def test_booleans_are_zeros_and_ones():
    index = nearkin.Index([[True, True], [False, True]])
    assert index.query([[False, False]], k=2).distances.tolist() == [[1, 2**0.5]]


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("int8", -128, 127),
        ("uint16", 0, 2**16 - 1),
        ("uint32", 2**32 - 2, 2**32 - 1),
        ("int64", 2**53 - 1, 2**53),
        ("int64", -(2**63), 2**62),
        ("uint64", 0, 2**63),
    ],
)
def test_whole_numbers_neither_wrap_nor_lose_digits(dtype, low, high):
    index = nearkin.Index(np.array([[low], [high]], dtype), algorithm="kd_tree")
    assert index.query(np.array([[low]], dtype), k=2).distances.tolist() == [[0, high - low]]


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32"])
def test_queries_are_not_rounded_to_the_dtype_of_the_points(path, dtype):
    index = nearkin.Index(np.array([[1], [2]], dtype), algorithm=path)
    distances, rows = index.query([[1.5 + 2**-40], [-300.0]])
    assert (distances.tolist(), rows.tolist()) == ([[0.5 - 2**-40], [301]], [[1], [0]])


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32", "float64"])
def test_points_come_back_in_their_own_dtype(path, dtype):
    points = TABLE.astype(dtype)
    assert_same_bits([nearkin.Index(points, algorithm=path).points], [points])


@frames
@pytest.mark.parametrize("other", [in_pandas, in_polars])
def test_the_columns_of_frames_are_matched_by_name(frame, other):
    index = nearkin.Index(frame(TABLE))
    assert list(index.columns) == NAMES
    assert_same_bits(index.query(other(TABLE)[NAMES[::-1]], k=3), index.query(TABLE, k=3))


def test_one_row_of_a_frame_is_matched_by_name():
    table = in_pandas(TABLE)
    index = nearkin.Index(table)
    assert_same_bits(index.query(table[NAMES[::-1]].iloc[5], k=3), index.query(TABLE[5], k=3))


@pytest.mark.parametrize(
    ("metric", "option"), [("euclidean", "w"), ("euclidean", "boxsize"), ("seuclidean", "V")]
)
def test_an_option_with_labels_is_matched_by_name(metric, option):
    table, values = in_pandas(TABLE), pd.Series([1.0, 30.0, 900.0], NAMES)
    found = nearkin.Index(table, metric, **{option: values[::-1]}).query(k=3)
    assert_same_bits(found, nearkin.Index(table, metric, **{option: values.to_numpy()}).query(k=3))


def test_columns_named_longitude_then_latitude_are_refused():
    with pytest.raises(ValueError, match="latitude"):
        nearkin.Index(pd.DataFrame({"lon": [2.35, 13.4], "lat": [48.8, 52.5]}), "great_circle")


def test_hamming_refuses_whole_numbers_that_rounding_would_merge():
    with pytest.raises(ValueError, match=f"row 0.*{2**53}"):
        nearkin.Index([[2**60], [2**60 + 1]], "hamming")


@frames
def test_a_missing_column_is_named(frame):
    with pytest.raises(ValueError, match="length"):
        nearkin.Index(frame(TABLE)).query(frame(TABLE)[["mass", "depth"]])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_gap_or_text_in_a_frame_is_named_by_its_column(library):
    with pytest.raises(ValueError, match=r"row 1\b.*depth"):
        nearkin.Index(library.DataFrame({"mass": [1, 2], "depth": [3, None]}))
    with pytest.raises((TypeError, ValueError), match="island"):
        nearkin.Index(library.DataFrame({"mass": [1, 2], "island": ["Dream", "Biscoe"]}))


@pytest.mark.parametrize(
    ("points", "complaint"),
    [
        pytest.param([], "points", id="empty"),
        pytest.param(np.empty((0, 3)), "row", id="no rows"),
        pytest.param(np.empty((3, 0)), "column", id="no columns"),
        pytest.param([1.0, 2.0], "points", id="flat"),
        pytest.param(np.ones((2, 2, 2)), "points", id="cube"),
        pytest.param([[1, 2], [3]], "points", id="ragged"),
        pytest.param([["1", "2"]], "points", id="text"),
        pytest.param([[1, None]], "points", id="None"),
        pytest.param([[1j, 2]], "complex", id="complex"),
        pytest.param(np.ones((2, 2), "datetime64[s]"), "datetime", id="dates"),
        pytest.param(np.ma.masked_equal([[1.0, -999]], -999), "mask|row 0", id="masked"),
        pytest.param(scipy.sparse.eye_array(3).tocsr(), "sparse", id="sparse"),
        pytest.param(None, "points", id="nothing"),
    ],
)
def test_what_is_not_a_table_of_real_numbers_is_refused(points, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        nearkin.Index(points)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("algorithm", "approximate"),
        ("split", "middle"),
        ("leaf_size", 0),
        ("leaf_size", 2.5),
        ("n_jobs", 0),
        ("n_jobs", "all"),
    ],
)
def test_a_bad_option_is_named_with_its_value(name, value):
    with pytest.raises((TypeError, ValueError), match=f"{name}.*{value}"):
        nearkin.Index(TABLE, **{name: value})
