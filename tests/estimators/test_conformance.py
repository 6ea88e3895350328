"""scikit-learn's estimator checks, on every estimator."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin


# The checks' tables are tiny, and scikit-learn's own estimators warn of the same.
@pytest.mark.filterwarnings("ignore:n_neighbors .* is greater than the total number of samples")
@pytest.mark.filterwarnings("ignore:One or more samples have no neighbors")
@parametrize_with_checks(
    [
        nearkin.KNeighborsClassifier(),
        nearkin.KNeighborsClassifierCV(),
        nearkin.KNeighborsRegressor(),
        nearkin.KNeighborsRegressorCV(),
        nearkin.KNeighborsTransformer(),
        nearkin.LocalOutlierFactor(),
        nearkin.LocalOutlierFactor(novelty=True),
        nearkin.NearestNeighbors(),
        nearkin.RadiusNeighborsClassifier(),
        nearkin.RadiusNeighborsRegressor(),
        nearkin.RadiusNeighborsTransformer(),
    ]
)
def test_estimator_check(estimator, check):
    check(estimator)
