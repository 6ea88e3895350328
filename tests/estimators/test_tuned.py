"""The estimators that choose their own settings."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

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
        ({"scoring": "acuracy"}, "'scoring' parameter"),
        ({"scoring": lambda *_: np.nan}, "NaN for every"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifierCV(**settings).fit(*table())
