"""The estimators that choose their own settings."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import (
    GroupKFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)

from nearkin import (
    Index,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
)

GRID = {"n_neighbors": [1, 4], "weights": ["uniform", "distance"], "p": [1, 2]}


def table(rows=30):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (rows, 2)).astype(float)
    return X, (X.sum(axis=1).astype(int) + rng.integers(0, 3, rows)) // 3


@pytest.mark.parametrize(
    ("tuned", "plain", "scoring", "measure"),
    [
        (KNeighborsClassifierCV, KNeighborsClassifier, None, metrics.accuracy_score),
        (KNeighborsRegressorCV, KNeighborsRegressor, None, metrics.r2_score),
        (
            KNeighborsClassifierCV,
            KNeighborsClassifier,
            "balanced_accuracy",
            metrics.balanced_accuracy_score,
        ),
    ],
)
@pytest.mark.parametrize(("rows", "groups"), [(30, None), (30, 10), (240, 3)])
def test_scores_equal_those_of_refitting(tuned, plain, scoring, measure, rows, groups):
    X, y = table(rows)
    folds = np.arange(rows) % (groups or rows)
    model = tuned(**GRID, scoring=scoring).fit(X, y, groups=folds if groups else None)
    expected = [
        measure(y, cross_val_predict(plain(**params), X, y, groups=folds, cv=LeaveOneGroupOut()))
        for params in model.cv_results_["params"]
    ]
    assert model.cv_results_["mean_test_score"] == pytest.approx(expected)
    assert model.best_score_ == pytest.approx(max(expected))
    assert model.best_params_ == model.cv_results_["params"][model.best_index_]
    assert np.array_equal(model.predict(X), plain(**model.best_params_).fit(X, y).predict(X))


@pytest.mark.parametrize("unit", [1, 700])
@pytest.mark.parametrize(
    ("tuned", "plain", "scoring", "measure"),
    [
        (KNeighborsClassifierCV, KNeighborsClassifier, None, metrics.accuracy_score),
        (KNeighborsRegressorCV, KNeighborsRegressor, None, metrics.r2_score),
        (KNeighborsRegressorCV, KNeighborsRegressor, "r2", metrics.r2_score),
    ],
)
def test_weighted_scores_equal_those_of_refitting(tuned, plain, scoring, measure, unit):
    X, y = table()
    given = {"sample_weight": unit * (np.arange(30) % 4)}
    model = tuned([1, 4], weights="distance", scoring=scoring).fit(X, y, **given)
    expected = [
        measure(y, cross_val_predict(plain(**each), X, y, cv=LeaveOneOut(), params=given), **given)
        for each in model.cv_results_["params"]
    ]
    assert model.cv_results_["mean_test_score"] == pytest.approx(expected)
    best = plain(**model.best_params_).fit(X, y, **given)
    assert np.array_equal(model.predict(X), best.predict(X))


@pytest.mark.parametrize(
    ("cv", "groups"), [(StratifiedKFold(3), None), (GroupKFold(3), np.arange(60) // 5)]
)
def test_a_number_of_folds_keeps_to_classes_or_groups(cv, groups):
    X, y = table(60)
    model = KNeighborsClassifierCV(4, weights="uniform", cv=3).fit(X, y, groups=groups)
    predicted = cross_val_predict(KNeighborsClassifier(4), X, y, cv=cv, groups=groups)
    assert model.best_score_ == pytest.approx(np.mean(predicted == y))


def test_scorers_get_shares_and_several_outputs():
    X, y = table()
    shares = KNeighborsClassifier(4).fit(X, y).predict_proba(None)
    model = KNeighborsClassifierCV(4, weights="uniform", scoring="neg_log_loss").fit(X, y)
    assert model.best_score_ == pytest.approx(-metrics.log_loss(y, shares))

    both = np.c_[y, X[:, 0]]
    means = KNeighborsRegressor(4).fit(X, both).predict(None)
    model = KNeighborsRegressorCV(4, weights="uniform").fit(X, both)
    assert model.best_score_ == pytest.approx(metrics.r2_score(both, means))


def test_balanced_class_weights_are_tuned_for_balanced_accuracy():
    scores = [
        KNeighborsClassifierCV(**GRID, class_weight="balanced", scoring=scoring)
        .fit(*table())
        .cv_results_["mean_test_score"]
        for scoring in (None, "balanced_accuracy")
    ]
    assert scores[0] == pytest.approx(scores[1])


def test_there_is_one_search_for_each_p(monkeypatch):
    calls, query = [], Index.query
    monkeypatch.setattr(Index, "query", lambda *a, **k: calls.append(a) or query(*a, **k))
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = KNeighborsRegressorCV(range(1, 51), p=[1, 2]).fit(X, X[:, 0])
    assert len(calls) == 2
    assert pd.DataFrame(model.cv_results_).shape == (200, 6)


def test_a_k_that_is_too_large_scores_nan():
    model = KNeighborsClassifierCV([29, 30], weights="uniform").fit(*table())
    assert np.isnan(model.cv_results_["mean_test_score"]).tolist() == [False, True]
    assert model.cv_results_["rank_test_score"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_neighbors": []}, "n_neighbors is empty"),
        ({"n_neighbors": [1, 2.5]}, "holds 2.5"),
        ({"n_neighbors": [30]}, "leaves 29"),
        ({"weights": ["uniform", "gauss"]}, "'weights' parameter"),
        ({"p": [2, -1]}, "'p' parameter"),
        ({"p": [1, 2], "metric": "cosine"}, "has no p"),
        ({"cv": TimeSeriesSplit(3)}, "must test each row once"),
        ({"scoring": ["accuracy", "f1"]}, "the one scorer"),
        ({"scoring": "acuracy"}, "'scoring' parameter"),
        ({"scoring": lambda *_: np.nan}, "NaN for every"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifierCV(**settings).fit(*table())
