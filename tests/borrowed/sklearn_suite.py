"""scikit-learn's tests of its neighbours, with our estimators and graph functions for theirs."""

import os

from tests.borrowed import Suite

NAMES = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
EXPECTED = {
    "test_neighbors.py::test_k_and_radius_neighbors_duplicates[*]": (
        "wants row 1 from a tie of rows 0 and 1, as scikit-learn's heap gives; we take the lowest"
    ),
    "test_neighbors.py::test_*neighbors_brute_backend[*mahalanobis]": (
        "uses an indefinite VI, under which squared distances can be negative; we refuse it"
    ),
}


def swap():
    import sklearn.neighbors

    import nearkin

    os.environ["SKLEARN_RUN_FLOAT32_TESTS"] = "1"
    vars(sklearn.neighbors).update({name: getattr(nearkin, name) for name in NAMES})


SUITE = Suite("sklearn.neighbors.tests", swap, EXPECTED, limit=0.02)
