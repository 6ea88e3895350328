"""The estimators' searches, alone and inside other libraries' code."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import EditedNearestNeighbours
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_wine, make_blobs
from sklearn.ensemble import BaggingRegressor
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import nearkin
from nearkin.estimators.fallback import engine_metric
from tests.oracle import Oracle

X, Y = make_blobs([90, 30], cluster_std=3, random_state=0)


def test_grid_search_over_a_pipeline():
    def scores(classifier):
        grid = {"kneighborsclassifier__n_neighbors": [1, 5], "kneighborsclassifier__p": [1, 2]}
        search = GridSearchCV(make_pipeline(StandardScaler(), classifier), grid, cv=3)
        return search.fit(*load_wine(return_X_y=True)).cv_results_["mean_test_score"]

    ours = scores(nearkin.KNeighborsClassifier(ties="first"))
    assert ours == pytest.approx(scores(neighbors.KNeighborsClassifier()))


@pytest.mark.parametrize(
    ("graph", "settings", "user"),
    [
        ("RadiusNeighborsTransformer", {"radius": 1.2}, DBSCAN(1.2, metric="precomputed")),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 20},
            Isomap(n_neighbors=20, metric="precomputed", eigen_solver="dense"),
        ),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 17},
            TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0),
        ),
    ],
)
def test_precomputed_graphs(graph, settings, user):
    def result(library):
        pipeline = make_pipeline(getattr(library, graph)(**settings), user)
        return (
            pipeline.fit_predict(X) if hasattr(user, "fit_predict") else pipeline.fit_transform(X)
        )

    with threadpool_limits(1):  # TSNE's threads crawl on a busy machine.
        np.testing.assert_allclose(result(nearkin), result(neighbors), atol=1e-6)


def test_imbalanced_learn():
    def resampled(library):
        search = library.NearestNeighbors(n_neighbors=4)
        samplers = (
            SMOTE(k_neighbors=search, random_state=0),
            EditedNearestNeighbours(n_neighbors=search),
        )
        return [sampler.fit_resample(X, Y) for sampler in samplers]

    np.testing.assert_equal(resampled(nearkin), resampled(neighbors))


def test_bagging_draws_the_same_rows_through_sample_weights():
    ours = BaggingRegressor(nearkin.KNeighborsRegressor(), random_state=0).fit(X, X[:, 0])
    each = [
        neighbors.KNeighborsRegressor().fit(X[rows], X[rows, 0]).predict(X + 0.1)
        for rows in ours.estimators_samples_
    ]
    assert ours.predict(X + 0.1) == pytest.approx(np.mean(each, axis=0))


def test_a_row_is_its_own_first_neighbour_among_twins():
    twins = np.array([[0.0], [0], [0], [0], [5], [5]])
    search = nearkin.NearestNeighbors(n_neighbors=3).fit(twins)
    expected = [[0, 1, 2], [1, 0, 2], [2, 0, 1], [3, 0, 1], [4, 5, 0], [5, 4, 0]]
    assert search.kneighbors(twins.copy())[1].tolist() == expected
    assert search.kneighbors(twins[::-1])[1][:, 0].tolist() == [4, 4, 0, 0, 0, 0]
    assert search.kneighbors()[1][1].tolist() == [0, 2, 3]


def test_a_column_of_unix_time_loses_no_neighbour():
    points, queries = np.random.default_rng(0).normal(size=(2, 200, 16)) + np.eye(16)[0] * 1.7e9
    found = nearkin.NearestNeighbors().fit(points).kneighbors(queries, return_distance=False)
    assert np.array_equal(found, Oracle(points, "minkowski", 2).nearest(queries, 5)[1])


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("cosine", None),
        ("correlation", None),
        ("l1", None),
        ("minkowski", {"w": np.array([1, 2, 3.0])}),
        ("seuclidean", {"V": np.array([1, 2, 3.0])}),
        ("mahalanobis", {"V": np.eye(3) + 0.5}),
        ("mahalanobis", {"VI": np.eye(3) + 0.5}),
    ],
)
def test_metrics_reach_the_engine_with_scikit_learns_meaning(metric, params):
    points = np.random.default_rng(0).normal(size=(50, 3))
    ours, theirs = (
        library.NearestNeighbors(metric=metric, metric_params=params).fit(points)
        for library in (nearkin, neighbors)
    )
    assert engine_metric(ours, points)
    np.testing.assert_allclose(ours.kneighbors(), theirs.kneighbors(), atol=1e-12)


def test_seuclidean_says_that_it_needs_variances():
    with pytest.raises(ValueError, match=r"pass metric_params=\{'V'"):
        nearkin.KNeighborsClassifier(metric="seuclidean").fit(X, Y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_checked_by_name(frame):
    table = frame({"a": X[:, 0], "b": X[:, 1]})
    model = nearkin.KNeighborsClassifier(1).fit(table, Y)
    assert np.array_equal(model.predict(table), Y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["b", "a"]])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)


def test_scikit_learn_can_be_fitted_on_our_estimator():
    ours = nearkin.NearestNeighbors().fit(X)
    theirs = neighbors.NearestNeighbors().fit(ours)
    np.testing.assert_allclose(theirs.kneighbors(X), ours.kneighbors(X))
