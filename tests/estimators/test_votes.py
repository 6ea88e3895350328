"""Predictions are fair: the cases that scikit-learn gets wrong, and the extra ways to weigh."""

import datetime
import enum
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.datasets import load_iris
from sklearn.ensemble import BaggingRegressor
from sklearn.model_selection import train_test_split

from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from tests.learn import ballot


def table(levels=None, columns=4, classes=2):
    """Training rows, their labels and queries; in tenths if `levels` is given, so full of ties."""
    rng = np.random.default_rng(0)
    shape = 2, 500, columns
    X, queries = rng.normal(size=shape) if levels is None else rng.integers(0, levels, shape) / 10
    return X, rng.integers(0, classes, 500), queries


def test_iris_scores_are_usually_perfect():
    X, y = load_iris(return_X_y=True)
    scores = []
    for seed in range(40):
        train, test, known, truth = train_test_split(X[:100, :2], y[:100], random_state=seed)
        scores.append(KNeighborsClassifier(3).fit(train, known).score(test, truth))
    assert set(scores) == {0.96, 1.0}
    assert np.median(scores) == 1


@pytest.mark.parametrize("levels", [None, 3, 8])
def test_renaming_the_classes_changes_nothing(levels):
    X, y, queries = table(levels)
    one, other = (KNeighborsClassifier(4).fit(X, labels) for labels in (y, 1 - y))
    assert np.array_equal(one.predict(queries), 1 - other.predict(queries))
    assert np.array_equal(one.predict_proba(queries), other.predict_proba(queries)[:, ::-1])


@pytest.mark.parametrize("levels", [3, 8])
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 0 * d + [4, 3, 2, 1]])
def test_order_algorithm_and_threads_change_nothing(levels, weights):
    X, y, queries = table(levels)

    def predict(rows=slice(None), columns=slice(None), **options):
        model = KNeighborsClassifier(4, weights=weights, **options)
        return model.fit(X[rows][:, columns], y[rows]).predict(queries[:, columns]).tolist()

    expected = predict()
    assert predict(rows=y.argsort()) == expected
    assert predict(rows=(-y).argsort()) == expected
    assert predict(columns=slice(None, None, -1)) == expected
    assert predict(algorithm="ball_tree", n_jobs=1) == expected
    assert predict(algorithm="brute", n_jobs=2) == expected


def test_a_tied_vote_goes_to_the_nearer_then_the_larger_then_the_first():
    def winner(X, y, **options):
        model = KNeighborsClassifier(2, **options).fit(np.c_[X], y)
        assert model.classes_[model.predict_proba([[0]]).argmax()] == model.predict([[0]])
        return model.predict([[0]])[0]

    assert winner([-2, 1, 9], ["a", "b", "a"]) == "b"
    assert winner([-1, 1, 9], ["a", "b", "b"]) == "b"
    assert winner([-1, 1], ["b", "a"]) == "a"
    assert winner([-2, 1, 9], ["a", "b", "b"], ties="first") == "a"


def test_the_rule_for_ties_can_change_after_the_fit():
    X, y, queries = table(levels=2)
    model = KNeighborsClassifier(4).fit(X, y)
    fair = model.predict_proba(queries)
    first = [ballot.classify(d, y, 4, ties="first")[0] for d in cdist(queries * 10, X * 10)[:30]]
    assert model.set_params(ties="first").predict(queries[:30]).tolist() == first
    assert np.array_equal(model.set_params(ties="fair").predict_proba(queries), fair)


Colour = enum.Enum("Colour", "RED BLUE")


@pytest.mark.parametrize(
    "y",
    [
        pd.Series([2**53, 2**53 + 1], dtype="Int64"),
        pd.Series([True, False], dtype="boolean"),
        pd.Series(["b", "a"], dtype="category"),
        pd.Series(["b", "a"], dtype="string"),
        pd.Series([7, 3], dtype="category"),
        pl.Series([2**53 + 1, 2**53]),
        pl.Series(["b", "a"]),
        np.array([2**64 - 1, 2**64 - 2], np.uint64),
        np.array([b"x", b"y"]),
        np.array([7, "seven"], object),
        [7, "seven"],
        [2**70, 2**70 + 1],
        [datetime.date(2020, 1, 2), datetime.date(2020, 1, 1)],
        [Colour.RED, Colour.BLUE],
    ],
    ids=lambda y: str(getattr(y, "dtype", type(next(iter(y))).__name__)),
)
def test_labels_come_back_as_given(y):
    model = KNeighborsClassifier(1).fit([[0], [1]], y)
    predicted = model.predict([[0], [1]]).tolist()
    given = y if isinstance(y, list) else np.asarray(y).tolist()
    assert predicted == list(y)
    assert list(map(type, predicted)) == list(map(type, given))
    assert model.score([[0], [0]], y) == 0.5


@pytest.mark.parametrize("column", [pd.Series, pl.Series, lambda y: pd.Series(y, dtype="category")])
def test_a_column_of_text_is_fitted_and_scored_as_its_list(column):
    rng = np.random.default_rng(0)
    X, y = rng.random((200, 2)), rng.choice(["c", "a", "bb"], 200).tolist()
    model, plain = (KNeighborsClassifier().fit(X, labels) for labels in (column(y), y))
    assert model.classes_.tolist() == ["a", "bb", "c"]
    assert model.predict_proba(X).tolist() == plain.predict_proba(X).tolist()
    assert model.score(X, column(y)) == np.mean(plain.predict(X) == y)
    with pytest.raises(ValueError, match=r"\[200, 199\]"):
        model.fit(X, column(y[1:]))
    with pytest.raises(ValueError, match=r"\[199, 200\]"):
        plain.score(X, column(y[1:]))


def test_nullable_labels_in_several_columns():
    y = pd.DataFrame({"a": [2**53, 2**53 + 1], "b": [1, 2]}, dtype="Int64")
    predicted = KNeighborsClassifier(1).fit([[0], [1]], y).predict([[1]])
    assert predicted.tolist() == [[2**53 + 1, 2]]


@pytest.mark.parametrize(
    "y",
    [
        ["a", None],
        ["a", np.nan],
        [1, np.nan],
        pd.Series([1, None], dtype="Int64"),
        pd.Series([True, None], dtype="boolean"),
        pd.Series(["a", None]),
        pd.Series(["a", None], dtype="category"),
        pl.Series(["a", None]),
        np.array(["2020-01-01", "NaT"], "datetime64[D]"),
    ],
)
def test_a_missing_label_is_refused(y):
    with pytest.raises(ValueError, match="y contains"):
        KNeighborsClassifier(1).fit([[0], [1]], y)


@pytest.mark.parametrize("dtype", [float, object])
def test_measurements_are_not_taken_for_classes(dtype):
    with pytest.raises(ValueError, match="continuous"):
        KNeighborsClassifier(1).fit([[0], [1]], np.array([0.5, 1], dtype))


def test_radius_regression_with_nothing_in_range_gives_nan():
    model = RadiusNeighborsRegressor(1).fit([[0], [1]], [3, 4])
    with pytest.warns(UserWarning, match="no neighbors"):
        means, spreads = model.predict([[0.5], [9]], return_std=True)
    np.testing.assert_equal([means, spreads], [[3.5, np.nan], [0.5, np.nan]])


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize(
    "ours",
    [
        KNeighborsClassifier,
        KNeighborsRegressor,
        RadiusNeighborsClassifier,
        RadiusNeighborsRegressor,
    ],
)
@pytest.mark.filterwarnings("ignore:The number of unique classes:UserWarning:sklearn")
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # scikit-learn's NaN row
def test_without_ties_the_shares_and_means_are_scikit_learns(ours, weights):
    X, y, queries = table(columns=2, classes=300)
    y, method = np.c_[y, y % 3], "predict_proba" if hasattr(ours, "predict_proba") else "predict"
    models = [
        kind(3, weights=weights).fit(X, y) for kind in (ours, getattr(neighbors, ours.__name__))
    ]
    for asked in (queries, None):
        found, expected = (np.hstack(getattr(model, method)(asked)) for model in models)
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_kernel_weights_within_a_radius_scale_with_the_radius():
    X, y = [[1], [3], [9]], [0, 1, 1]
    for weights, (near, far) in {"triangular": (3, 1), "gaussian": (np.e, 1)}.items():
        model = RadiusNeighborsRegressor(4, weights=weights).fit(X, y)
        assert model.predict([[0]]) == pytest.approx(far / (near + far))


@pytest.mark.parametrize("weights", ["distance", "inverse_square"])
def test_weights_survive_tiny_distances(weights):
    model = KNeighborsRegressor(2, weights=weights, p=1).fit([[-1e-310], [1e-310]], [0, 1])
    assert model.predict([[0]]) == 0.5


def test_bad_weight_functions_are_named():
    model = KNeighborsClassifier(2).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="one weight for each distance"):
        model.set_params(weights=np.sum).predict([[0]])
    with pytest.raises(ValueError, match="negative"):
        model.set_params(weights=np.negative).predict([[0]])


def test_an_infinite_weight_takes_all():
    model = KNeighborsRegressor(2, weights=np.reciprocal).fit([[0], [4]], [0, 8])
    with np.errstate(divide="ignore"):
        assert model.predict([[1], [4]]).tolist() == [2, 8]


@pytest.mark.parametrize("levels", [None, 2])
def test_small_whole_sample_weights_act_as_copies(levels):
    X, y, queries = table(levels)
    copies = np.arange(500) % 4
    weighted = KNeighborsClassifier(6).fit(X, y, sample_weight=copies)
    repeated = KNeighborsClassifier(6).fit(X.repeat(copies, axis=0), y.repeat(copies))
    np.testing.assert_allclose(weighted.predict_proba(queries), repeated.predict_proba(queries))
    assert np.array_equal(weighted.predict(queries), repeated.predict(queries))


@pytest.mark.parametrize("unit", [0.1, 1.5, 500, 1e200])
def test_other_sample_weights_scale_the_votes_of_k_rows(unit):
    model = KNeighborsRegressor(2).fit(np.c_[:4], [0, 50, 8, 99], unit * np.array([1, 0, 3, 6]))
    assert model.predict([[0]]) == pytest.approx(6)


def test_bagging_gives_scikit_learns_predictions():
    X, y, queries = table()
    ours, theirs = (
        BaggingRegressor(kind(), random_state=0).fit(X, y).predict(queries)
        for kind in (KNeighborsRegressor, neighbors.KNeighborsRegressor)
    )
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("weights", ["uniform", "triangular"])
@pytest.mark.parametrize("p", [1, 2])
def test_rounding_does_not_decide_who_is_within_a_radius(weights, p):
    X, y, queries = table(levels=4, columns=5)
    model = RadiusNeighborsRegressor(0.3, weights=weights, p=p)
    tenths = model.fit(X, y).predict(queries)
    assert model.fit(X[:, ::-1], y).predict(queries[:, ::-1]) == pytest.approx(tenths)
    model.set_params(radius=3).fit((X * 10).round(), y)
    assert model.predict((queries * 10).round()) == pytest.approx(tenths)


@pytest.mark.parametrize("weights", ["distance", lambda d: d + 1 / np.array([*map(len, d)])])
def test_identical_rows_within_a_radius_all_vote(weights):
    X, y, queries = table(levels=3, columns=2)
    ours, theirs = (
        kind(0.15, weights=weights).fit(X, y).predict_proba(queries + 0.01)
        for kind in (RadiusNeighborsClassifier, neighbors.RadiusNeighborsClassifier)
    )
    np.testing.assert_allclose(ours, theirs)


def test_dates_are_not_taken_for_numbers():
    with pytest.raises(ValueError, match="datetime64"):
        KNeighborsRegressor(1).fit([[0], [1]], np.array(["2020-01-01", "NaT"], "datetime64[D]"))


def test_class_weights_scale_votes():
    X, y = np.c_[:6], list("aabaaa")
    for class_weight, share in [(None, 1 / 3), ({"b": 4}, 4 / 6), ("balanced", 5 / 7)]:
        model = KNeighborsClassifier(3, class_weight=class_weight).fit(X, y)
        assert model.predict_proba([[0]])[0] == pytest.approx([1 - share, share])
    with pytest.raises(ValueError, match="'B'"):
        KNeighborsClassifier(class_weight={"B": 2}).fit(X, y)


def test_searches_that_scikit_learn_makes_get_the_same_vote():
    X, y, queries = table(levels=4)
    X, queries = (X * 10).round(), (queries[:40] * 10).round()
    expected = [ballot.classify(d, y, 4)[0] for d in cdist(queries, X, "cityblock")]
    graph = neighbors.NearestNeighbors(n_neighbors=100, p=1).fit(X).kneighbors_graph
    for metric, train, asked in [
        ("manhattan", sparse.csr_array(X), sparse.csr_array(queries)),
        ("manhattan", X, sparse.csr_array(queries)),
        ("precomputed", cdist(X, X, "cityblock"), cdist(queries, X, "cityblock")),
        ("precomputed", graph(mode="distance"), graph(queries, mode="distance")),
        (lambda a, b: abs(a - b).sum(), X, queries),
    ]:
        model = KNeighborsClassifier(4, metric=metric).fit(train, y)
        assert model.predict(asked).tolist() == expected


@pytest.mark.parametrize("levels", [None, 2])
def test_a_model_owns_its_data_and_survives_pickling(levels):
    X, y, queries = table(levels)
    y, weights = y.astype(float), np.ones(500)
    model = KNeighborsRegressor().fit(X, y, weights)
    expected = model.predict(queries), model.kneighbors(queries)
    model.fit(X, y, weights)
    X[:], y[:], weights[::2] = 0, 0, 9
    for each in (pickle.loads(pickle.dumps(model)), model):
        np.testing.assert_equal((each.predict(queries), each.kneighbors(queries)), expected)
