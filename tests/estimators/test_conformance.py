"""scikit-learn's estimator checks, on every estimator."""

from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin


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
