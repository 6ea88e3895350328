"""partial_fit gives what a fit on all the rows gives, at a cost that goes with the new ones."""

import copy
import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import clone

from nearkin import KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsRegressor
from tests.interrupts import is_interrupted
from tests.learn import ballot

ROWS = 420
WEIGHTS = {
    "none": lambda rng: np.ones(ROWS),
    "counts": lambda rng: rng.integers(0, 4, ROWS).astype(float),
    "amounts": lambda rng: rng.random(ROWS) * (rng.random(ROWS) < 0.8),
    "late": lambda rng: np.r_[np.ones(300), rng.integers(0, 3, ROWS - 300)],
    "counts, then amounts": lambda rng: np.r_[rng.integers(1, 4, 300), rng.random(ROWS - 300)],
}


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 1000),
    levels=st.sampled_from([3, 12, 10**9]),
    first=st.sampled_from([20, 250]),
    weighing=st.sampled_from(sorted(WEIGHTS)),
    class_weight=st.sampled_from([None, "balanced", {0: 3, 1: 0.5}]),
    weights=st.sampled_from(["uniform", "distance", "gaussian"]),
    ties=st.sampled_from(["fair", "fair", "first"]),
)
def test_each_step_equals_a_fit(seed, levels, first, weighing, class_weight, weights, ties):
    rng = np.random.default_rng(seed)
    X, queries = (rng.integers(levels, size=(size, 2)).astype(float) for size in (ROWS, 6))
    # Later classes sort before, between and after the first two.
    labels = np.array([0, 1, -4, 9, -2, 5])[rng.integers(2 + np.arange(ROWS) // 110)]
    labels[:2] = 0, 1
    values, sample_weight = rng.normal(size=ROWS), WEIGHTS[weighing](rng)
    classifier = KNeighborsClassifier(4, weights=weights, ties=ties, class_weight=class_weight)
    regressor = KNeighborsRegressor(4, weights=weights, ties=ties)

    for start, stop in pairwise([0, first, first + 1, 290, 300, 301, 350, ROWS]):
        new = sample_weight[start:stop]
        for model, y in (classifier, labels), (regressor, values):
            model.partial_fit(
                X[start:stop], y[start:stop], sample_weight=None if (new == 1).all() else new
            )
            whole = clone(model).fit(X[:stop], y[:stop], sample_weight[:stop])
            for asked in [queries] + [None] * (stop == ROWS):
                if model is regressor:
                    found, due = model.predict(asked, True), whole.predict(asked, True)
                    np.testing.assert_allclose(found, due, atol=1e-7)
                    continue
                assert np.array_equal(model.classes_, whole.classes_)
                assert np.array_equal(model.predict(asked), whole.predict(asked))
                np.testing.assert_allclose(model.predict_proba(asked), whole.predict_proba(asked))
            assert np.array_equal(model.kneighbors(queries), whole.kneighbors(queries))


def test_one_row_at_a_time_follows_the_definition_of_the_vote():
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(80, 2)).astype(float), rng.choice(list("edcba"), 80)
    model = KNeighborsClassifier(4)
    for row in range(79):
        model.partial_fit(X[[row]], y[[row]])
        if row >= 3:
            distances = ballot.distances_to(X[: row + 1], X[row + 1])
            assert model.predict(X[[row + 1]]) == ballot.classify(distances, y[: row + 1], 4)[0]


def test_a_perfect_tie_goes_to_the_first_label_though_it_came_last():
    model = KNeighborsClassifier(2).partial_fit([[0.0]], ["b"]).partial_fit([[2.0]], ["a"])
    assert model.predict([[1.0]]) == ["a"]


def test_classes_fix_the_columns_in_advance():
    model = KNeighborsClassifier(1, class_weight={"c": 2})
    model.partial_fit([[0.0], [1.0]], ["d", "b"], classes=list("dcba"))
    assert model.classes_.tolist() == list("abcd")
    assert model.predict_proba([[0.0]]).tolist() == [[0, 0, 0, 1]]
    model.partial_fit([[5.0]], ["a"], classes=list("abcd"))
    assert model.predict_proba([[5.0]]).tolist() == [[1, 0, 0, 0]]


def test_labels_come_back_as_given():
    model = KNeighborsClassifier(1).fit([[0.0]], ["a"]).partial_fit([[1.0]], ["a long one"])
    model.partial_fit([[2.0]], [7])
    assert model.predict([[0.0], [1.0], [2.0]]).tolist() == ["a", "a long one", 7]


def test_several_outputs_and_pickles():
    rng = np.random.default_rng(0)
    X, y = rng.random((60, 2)), np.sort(rng.integers(5, size=(60, 2)), axis=0)[::-1]
    for model in KNeighborsClassifier(), KNeighborsRegressor(), RadiusNeighborsRegressor(0.5):
        model.partial_fit(X[:20], y[:20]).partial_fit(X[20:40], y[20:40]).predict(X[:20])
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[40:], y[40:])
        np.testing.assert_allclose(model.predict(X), clone(model).fit(X, y).predict(X))


@pytest.mark.parametrize(("metric", "form"), [("canberra", np.array), ("l2", sparse.csr_array)])
def test_scikit_learns_own_searches_grow_too(metric, form):
    X, y = np.random.default_rng(0).random((30, 3)), np.arange(30.0)
    model = KNeighborsRegressor(metric=metric).partial_fit(form(X[:9]), y[:9])
    model.partial_fit(form(X[9:]), y[9:])
    whole = clone(model).fit(form(X), y)
    np.testing.assert_allclose(model.predict(form(X)), whole.predict(form(X)))


FRAME = pd.DataFrame({"a": [0.0, 1.0], "b": [0.0, 1.0]})


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"X": FRAME.assign(a=np.nan)}, "NaN"),
        ({"X": FRAME.rename(columns={"a": "c"})}, "feature names"),
        ({"X": None}, "X is None"),
        ({"y": [7]}, "inconsistent numbers"),
        ({"y": [7, 0.5]}, "Unknown label type"),
        ({"y": [[7, 7], [8, 8]]}, "2 outputs"),
        ({"classes": [7, 8]}, "classes lacks {1, 2}"),
        ({"sample_weight": [1, -1]}, "holds -1"),
    ],
)
def test_a_failed_call_changes_nothing(wrong, message):
    model = KNeighborsClassifier(1).partial_fit(FRAME + 5, [1, 2]).partial_fit(FRAME + 9, [2, 1])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**{"X": FRAME, "y": [7, 8], **wrong})
    assert pickle.dumps(model) == before
    assert model.partial_fit(FRAME, [0, 3]).predict(FRAME).tolist() == [0, 3]


def test_rows_that_the_index_refuses_change_nothing():
    model = KNeighborsClassifier(1, metric="haversine").fit([[0.1, 0.1]], ["b"])
    with pytest.raises(ValueError, match="latitude"):
        model.partial_fit([[0.5, 0.5], [9.0, 0.5]], ["a", "c"])
    model.partial_fit([[1.0, 1.0]], ["d"])
    assert (model.n_samples_fit_, model.classes_.tolist()) == (2, ["b", "d"])
    assert model.predict([[0.5, 0.5], [1.0, 1.0]]).tolist() == ["b", "d"]


def test_a_failed_first_call_leaves_the_estimator_unfitted():
    model = KNeighborsClassifier()
    with pytest.raises(ValueError, match="classes lacks"):
        model.partial_fit(FRAME, [1, 2], classes=[1])
    assert vars(model) == vars(KNeighborsClassifier())
    with pytest.raises(ValueError, match="precomputed"):
        KNeighborsClassifier(metric="precomputed").partial_fit(np.eye(2), [1, 2])


@pytest.mark.parametrize("distinct", [1000, 10**9])
def test_a_step_and_its_prediction_make_no_array_of_all_the_rows(distinct):
    rng, rows = np.random.default_rng(0), 200_000
    X = rng.random((min(distinct, rows), 2))[np.arange(rows) % distinct]
    y, weights = rng.integers(3, size=rows), rng.random(rows).round(1)
    for model in KNeighborsClassifier(class_weight="balanced"), KNeighborsRegressor():
        model.fit(X, y, weights)
        peaks = []
        for step in range(9):
            tracemalloc.start()
            model.partial_fit(rng.random((1, 2)), [-step], sample_weight=[0.5]).predict(X[:1])
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        assert np.median(peaks) < rows


def test_a_flood_of_copies_is_merged_before_it_makes_a_search_long():
    rng = np.random.default_rng(0)
    model = KNeighborsRegressor().fit(rng.random((1000, 2)), np.zeros(1000))
    model.partial_fit(np.full((50_000, 2), 5.0), np.arange(50_000.0))
    tracemalloc.start()
    predicted = model.predict(5 + rng.random((2000, 2)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted == pytest.approx(24_999.5)
    assert peak < 20e6


def test_ctrl_c_at_any_point_changes_nothing():
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(4, size=(330, 2)) * 1.0, np.arange(330) // 80, np.arange(330) % 3
    model = KNeighborsClassifier().fit(X[:300], y[:300], weights[:300])
    model.kneighbors(X[:1])  # Now there are three indexes: of all, distinct and voting rows.
    model.partial_fit(X[:1], y[:1])
    whole = copy.deepcopy(model).partial_fit(X[300:], y[300:], sample_weight=weights[300:])
    before, calls = pickle.dumps(model), 0
    while is_interrupted(
        lambda: model.partial_fit(X[300:], y[300:], sample_weight=weights[300:]), calls
    ):
        assert pickle.dumps(model) == before
        calls += 1
    assert calls > 50
    assert np.array_equal(model.predict_proba(X), whole.predict_proba(X))


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_a_shallow_copy_grows_on_its_own(metric):
    model = KNeighborsRegressor(1, metric=metric).fit([[1.0], [2.0]], [1, 2])
    twin = copy.copy(model.partial_fit([[3.0]], [3]))
    twin.partial_fit([[5.0]], [50])
    model.partial_fit([[9.0]], [90])
    assert twin.predict([[5.0], [9.0]]).tolist() == [50, 50]
    assert model.predict([[5.0], [9.0]]).tolist() == [3, 90]
    assert model.kneighbors([[9.0]], return_distance=False) == 3


def test_a_prediction_under_way_keeps_the_rows_and_classes_that_it_began_with():
    def weigh(distances):
        model.partial_fit([[0.1]], ["a"])  # As another thread might.
        return np.ones_like(distances)

    model = KNeighborsClassifier(1, weights=weigh).fit([[0.0], [1.0]], ["b", "c"])
    assert model.predict([[0.1]]) == ["b"]
    assert model.predict([[0.1]]) == ["a"]


@pytest.mark.parametrize(
    ("first", "more", "kind"),
    [
        (np.array([2**60, 2**60 + 1], np.uint64), [2**60 + 2], "u"),
        ([2**60, 2**60 + 1], [1.0], "i"),
        (np.array([2**63, 2**63 + 1], np.uint64), [-1], "O"),
        ([True, False], [2], "i"),
    ],
)
def test_labels_of_another_type_merge_no_classes(first, more, kind):
    model = KNeighborsClassifier(1).fit([[0.0], [1.0]], first).partial_fit([[2.0]], more)
    assert model.predict([[0.0], [1.0], [2.0]]).tolist() == [*map(int, first), *more]
    assert model.classes_.dtype.kind == kind
