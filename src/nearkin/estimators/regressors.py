"""Regression by the k nearest rows, or by those within a radius."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neighbors

from nearkin.estimators.voting import TIES, WEIGHTS, NearestVoting, Voting, WithinVoting, as_given
from nearkin.learn import Values, Weights


class _Regressor(Voting):
    _no_votes: ClassVar[str]

    def _fit_targets(self, y: Any, size: int, **more: Any) -> None:
        y = None if y is None else as_given(y)
        super()._fit_targets(y, size)
        self._flat = np.ndim(y) == 1

    def _read_targets(self, y: Any, size: int) -> list[Any]:
        if (dtype := as_given(y).dtype).kind in "Mm":
            raise ValueError(f"y holds {dtype} values; convert them to numbers, such as days")
        y = self._checked_y(y, size, dtype=np.float64)
        return [Values(column) for column in y.reshape(size, -1).T]

    @property
    def _y(self) -> Any:
        return self._columns([values.values for values in self._targets])

    def _columns(self, results: Any) -> Any:
        return results[0] if self._flat else np.stack(results, axis=1)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index the rows of `X`, whose values are `y`.

        `sample_weight` scales each row's vote, and 0 leaves the row out. Whole numbers that average
        at most 10 count copies of the rows, so they also fill that many of the k places.
        """
        super().fit(X, y)
        self._weigh(sample_weight)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, with the result of a `fit` on all so far. A call that fails changes nothing.

        Rows that come without `sample_weight` weigh 1.
        """
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The weighted mean of each row's neighbours; with None, of each training row's.

        With `return_std`, also their weighted standard deviation: how much the neighbours
        disagree, which is not a confidence interval.
        """
        if return_std:
            averages = [average for _, average in self._count(X, "average")]
            means, spreads = map(self._columns, zip(*averages, strict=True))
        else:
            means = self._columns([mean for _, mean in self._count(X, "predict")])
        if np.isnan(means).any():
            warnings.warn(self._no_votes, stacklevel=2)
        return (means, spreads) if return_std else means


class KNeighborsRegressor(_Regressor, NearestVoting, neighbors.KNeighborsRegressor):
    """Predict the mean of the k nearest training rows.

    The parameters and attributes are those of `sklearn.neighbors.KNeighborsRegressor`, with
    `weights` and `ties` as in `KNeighborsClassifier`.

    Examples
    --------
    >>> from nearkin import KNeighborsRegressor
    >>> model = KNeighborsRegressor(2).fit([[0], [1], [5]], [10, 20, 90])
    >>> model.predict([[0.4]], return_std=True)
    (array([15.]), array([5.]))
    """

    _no_votes = "All neighbors of one or more samples have zero weight; predicting NaN."
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **neighbors.KNeighborsRegressor._parameter_constraints,
        **WEIGHTS,
        **TIES,
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "fair",
    ) -> None:
        super().__init__(
            n_neighbors,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.ties = ties


class RadiusNeighborsRegressor(_Regressor, WithinVoting, neighbors.RadiusNeighborsRegressor):
    """Predict the mean of the training rows within a radius, or NaN if there are none.

    The parameters and attributes are those of `sklearn.neighbors.RadiusNeighborsRegressor`, with
    `weights` as in `KNeighborsClassifier`.
    """

    _no_votes = "One or more samples have no neighbors within specified radius; predicting NaN."
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **neighbors.RadiusNeighborsRegressor._parameter_constraints,
        **WEIGHTS,
    }
