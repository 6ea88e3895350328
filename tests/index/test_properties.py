"""The promise on inputs that Hypothesis chooses."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.index.promise import assert_promise, assert_self_queries

# Compiling falls within the first example, so there is no deadline.
seeded = settings(
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
every_target = pytest.mark.every_target


def reals(limit):
    return st.one_of(
        st.integers(-3, 3).map(float), st.floats(-10, 10), st.floats(-float(limit), float(limit))
    )


@st.composite
def tables(draw, values, dtype="float64"):
    """Points and queries. Rows are repeated and shuffled, to fill several leaves cheaply."""
    columns = draw(st.integers(1, 10))
    rows = draw(arrays(dtype, (draw(st.integers(1, 40)), columns), elements=values))
    queries = draw(arrays(dtype, (draw(st.integers(1, 4)), columns), elements=values))
    rng = np.random.default_rng(draw(st.integers(0, 255)))
    mixed = rng.permuted(np.repeat(rows, draw(st.integers(1, 6)), axis=0), axis=0)
    return np.concatenate([rows, mixed]), np.concatenate([queries, rows[:1]])


METRICS = [
    pytest.param({"p": 2}, 1e300, marks=every_target),
    pytest.param({"p": 1}, 1e300, marks=every_target),
    pytest.param({"p": np.inf}, 1e300, marks=every_target),
    pytest.param({"boxsize": 2.5}, 1e300, marks=every_target),
    ({"metric": "sqeuclidean"}, 1e150),
    ({"metric": "cosine"}, 1e300),
    ({"metric": "correlation"}, 1e300),
    ({"metric": "hamming"}, 1e300),
]


@pytest.mark.parametrize(("options", "limit"), METRICS, ids=str)
@seeded
@given(st.data())
def test_any_finite_values(options, limit, data):
    values = reals(limit)
    if options.get("metric") in ("cosine", "correlation"):
        # The least rows count as zero by rule, and their differences must stay clear of it too.
        values = values.map(lambda value: value if abs(value) > 1e-280 else 0.0)
    points, queries = data.draw(tables(values))
    assert_promise(points, queries, ks=(1, 3, 20), **options)
    assert_self_queries(points, np.arange(2), k=1, **options)


@seeded
@given(tables(reals(1e200)), st.floats(0.1, 3) | st.floats(3, 1000))
def test_any_power(table, p):
    assert_promise(*table, ks=(1, 3, 20), p=p)


@seeded
@given(tables(reals(1e100)), st.sampled_from([1, 2, 3, np.inf]), st.data())
def test_any_weights(table, p, data):
    weights = st.sampled_from([0.0, 1.0]) | st.floats(1e-30, 1e30)
    w = data.draw(arrays(float, table[0].shape[1], elements=weights).filter(np.any))
    assert_promise(*table, ks=(1, 3, 20), p=p, w=w)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        pytest.param(
            "float32",
            st.floats(allow_nan=False, allow_infinity=False, width=32),
            marks=every_target,
        ),
        ("uint8", st.integers(0, 255)),
        ("int32", st.integers(-(2**31), 2**31 - 1)),
    ],
    ids=["float32", "uint8", "int32"],
)
@seeded
@given(st.data())
def test_the_whole_range_of_a_dtype(dtype, values, data):
    assert_promise(*data.draw(tables(values, dtype)), ks=(1, 3, 20))


@seeded
@given(st.lists(st.tuples(st.floats(-90, 90), st.floats(-180, 180)), min_size=2, max_size=80))
def test_any_places(places):
    assert_promise(np.array(places[1:]), np.array(places[:3]), ks=(1, 3), metric="great_circle")
