"""Sharded votes are those of the definition, and of the single estimators."""

import pickle

import cloudpickle
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.task_spec import Task

from nearkin import KNeighborsClassifier, KNeighborsRegressor
from nearkin.distributed import ShardedClassifier, ShardedRegressor
from nearkin.engine import jit
from nearkin.learn import WEIGHTINGS
from tests.distributed.same import assert_same
from tests.learn import ballot

# The large shard has copies enough to merge them, and the others have not.
UNEVEN = (2, 0, 450, 1, 147)


@pytest.mark.parametrize("ties", ["fair", "first"])
@pytest.mark.parametrize("weights", WEIGHTINGS)
@pytest.mark.parametrize("layout", [{}, {"shards": UNEVEN}, {"memory": 50_000}])
def test_ties_across_shards_against_the_definition(rng, layout, weights, ties):
    points, queries = rng.integers(7, size=(600, 2)) * 1.0, rng.integers(14, size=(25, 2)) / 2
    labels, values = rng.choice(list("abcd"), 600), rng.normal(size=600)
    options = {"weights": weights, "ties": ties, **layout}
    classifier = ShardedClassifier(6, **options).fit(points, da.from_array(labels, 111))
    winners, shares = classifier.predict(queries), classifier.predict_proba(queries)
    means = ShardedRegressor(6, **options).fit(points, values).predict(queries)
    assert np.array_equal(classifier.classes_[shares.argmax(axis=1)], winners)
    for number, query in enumerate(queries):
        distances = ballot.distances_to(points, query)
        winner, due = ballot.classify(distances, labels, 6, weights, ties)
        assert winners[number] == winner
        assert shares[number] == pytest.approx([due.get(label, 0) for label in "abcd"], abs=1e-13)
        mean, _ = ballot.regress(distances, values, 6, weights, ties)
        assert means[number] == pytest.approx(mean, abs=1e-13)


@pytest.mark.parametrize("weights", ["distance", lambda distances: 1 / (1 + distances)])
@pytest.mark.parametrize("count", [0, 300])
def test_the_same_bits_as_the_single_estimators(rng, weights, count):
    points, queries = rng.integers(30, size=(600, 2)) * 1.0, rng.integers(30, size=(300, 2))
    labels = rng.integers(20, size=600) + 2**60
    for sharded, single, y, methods in [
        (ShardedClassifier, KNeighborsClassifier, labels, ["predict", "predict_proba"]),
        (ShardedRegressor, KNeighborsRegressor, rng.normal(size=600), ["predict"]),
    ]:
        model = sharded(4, weights=weights, shards=UNEVEN).fit(da.from_array(points, 99), y)
        for method in methods:
            expected = getattr(single(4, weights=weights).fit(points, y), method)(queries)[:count]
            assert_same(getattr(model, method)(queries[:count]), expected)
            assert_same(getattr(model, method)(da.from_array(queries[:count], 70)), expected, True)


@pytest.mark.parametrize("levels", [4, 10**6])
def test_arrays_that_a_network_delivers_out_of_alignment(rng, monkeypatch, levels):
    def shifted(value):
        buffers = []
        frame = cloudpickle.dumps(value, 5, buffer_callback=buffers.append)
        return pickle.loads(frame, buffers=[memoryview(b"x" + it.raw())[1:] for it in buffers])

    def deliver(task, values=(), usual=Task.__call__):
        return shifted(usual(shifted(task), values))

    points, labels = rng.integers(levels, size=(600, 2)) * 1.0, rng.integers(3, size=600)
    for sharded, single in [
        (ShardedClassifier, KNeighborsClassifier),
        (ShardedRegressor, KNeighborsRegressor),
    ]:
        expected = single().fit(points, labels).predict(points[:50])
        with monkeypatch.context() as patch:
            patch.setattr(Task, "__call__", deliver)
            patch.setattr(jit, "_CHECKED", True)  # Or kernels look only at their first arguments.
            model = sharded(shards=2, memory=100_000).fit(points, labels)
            assert model.predict(points[:50]) == pytest.approx(expected)


def test_a_tied_vote_goes_to_the_class_that_is_larger_in_all_the_shards():
    points, labels = [[-1.0], [1.0], [7.0], [8.0], [9.0]], ["a", "b", "a", "b", "b"]
    model = ShardedClassifier(2, shards=(3, 2)).fit(points, labels)
    assert model.predict([0]).tolist() == ["b"]


def test_a_frame_with_its_labels(rng):
    frame = pd.DataFrame(rng.normal(size=(200, 2)), columns=["x", "y"])
    frame["kind"] = np.where(frame.index < 150, np.where(frame.x > 0, "east", "west"), "late")
    lazy = dd.from_pandas(frame, npartitions=4)
    options = {"metric": "seuclidean"}
    model = ShardedClassifier(shards=3, **options).fit(lazy[["x", "y"]], lazy.kind)
    single = KNeighborsClassifier(metric_params={"V": frame[["x", "y"]].var()}, **options).fit(
        frame[["x", "y"]], frame.kind
    )
    assert model.classes_.tolist() == ["east", "late", "west"]
    assert_same(model.predict(lazy[["kind", "y", "x"]]), single.predict(frame[["x", "y"]]), True)


@pytest.mark.parametrize("lazy", [False, True])
def test_scores_are_those_of_the_single_estimators(rng, lazy):
    points, wrap = rng.normal(size=(400, 2)), da.from_array if lazy else lambda array, _: array
    values = points[:, 0] + rng.normal(size=400)
    labels = np.where(values > 0, "up", "down")
    labels[-1] = "new"
    for sharded, single, y in [
        (ShardedClassifier, KNeighborsClassifier, labels),
        (ShardedRegressor, KNeighborsRegressor, values),
        (ShardedRegressor, KNeighborsRegressor, np.ones(400)),
    ]:
        model = sharded(shards=3).fit(points[:300], y[:300])
        expected = single().fit(points[:300], y[:300]).score(points[300:], y[300:])
        assert model.score(wrap(points[300:], 30), wrap(y[300:], 41)) == pytest.approx(expected)


ROWS = np.arange(6.0)[:, None]
GAP = da.from_array(np.array([1, 2, 1, 2, np.nan, 1]), 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ShardedClassifier().fit(ROWS, GAP), "y is nan at row 4"),
        (lambda: ShardedClassifier().fit(ROWS, [*"abcd", None, "e"]), "at row 4"),
        (lambda: ShardedClassifier().fit(ROWS, ROWS[:, 0] / 2), "use ShardedRegressor"),
        (lambda: ShardedRegressor().fit(ROWS, GAP), "y is nan at row 4"),
        (lambda: ShardedRegressor().fit(ROWS, GAP[1:]), "each of 6 rows"),
        (lambda: ShardedRegressor().fit(ROWS, ROWS), "each of 6 rows"),
        (lambda: ShardedRegressor(7).fit(ROWS, ROWS[:, 0]), "n_neighbors is 7"),
        (lambda: ShardedRegressor(weights="near"), "expected one of"),
        (lambda: ShardedRegressor(sample_weight=1), "unexpected keyword"),
        (lambda: ShardedRegressor(ties="last"), "'fair' or 'first'"),
        (lambda: ShardedClassifier().predict(ROWS), "not fitted"),
        (lambda: ShardedClassifier().fit(ROWS, range(6)).predict(None), "X is None"),
        (lambda: ShardedClassifier().fit(ROWS, range(6)).score(ROWS, GAP), "y is nan at row 4"),
        (lambda: ShardedRegressor().fit(ROWS, range(6)).score(ROWS, GAP[1:]), "each of 6 rows"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
