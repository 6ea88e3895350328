"""Choosing k, the weighting and p by leave-one-out, from one search for each p."""

import copy
from collections.abc import Sequence
from itertools import product
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MultiOutputMixin,
    RegressorMixin,
    is_classifier,
)
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from nearkin.estimators.classifiers import KNeighborsClassifier
from nearkin.estimators.regressors import KNeighborsRegressor
from nearkin.estimators.voting import as_given
from nearkin.learn import Poll, Weights, score_grid

_KS = 1, 2, 3, 5, 7, 10, 15, 20, 30, 50
_WEIGHTS = "uniform", "distance"
_TUNED = "n_neighbors", "p", "weights"


class _Tuned(MultiOutputMixin, BaseEstimator):
    _estimator: ClassVar[Any]

    def __init__(
        self,
        n_neighbors: int | Sequence[int] = _KS,
        *,
        weights: Weights | Sequence[Weights] = _WEIGHTS,
        p: float | Sequence[float] = 2,
        scoring: Any = None,
        cv: Any = None,
        algorithm: str = "auto",
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "fair",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.p = p
        self.scoring = scoring
        self.cv = cv
        self.algorithm = algorithm
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.ties = ties

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Score every combination on the training rows, each left out in turn, and keep the best.

        With `groups`, a row's whole group is left out with it. `sample_weight` weighs a row's vote
        and its part in the score. A k above the number of rows that remain scores NaN. Of equal
        scores, the first in `cv_results_` wins.
        """
        fixed = self.get_params(deep=False)
        del fixed["scoring"], fixed["cv"]
        ks, ps, weightings = (self._choices(name, fixed.pop(name)) for name in _TUNED)
        if len(ps) > 1 and self.metric != "minkowski":
            raise ValueError(f"p is {ps}, but metric={self.metric!r} has no p; use 'minkowski'")
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError(f"scoring is {self.scoring!r}; give the one scorer that is to choose")
        scores = np.full((len(ks), len(ps), len(weightings)), np.nan)
        for column, p in enumerate(ps):
            model = self._estimator(min(ks), p=p, **fixed).fit(X, y, sample_weight)
            if self.cv is not None and column == 0:
                groups = self._folds(model, X, groups)
            room = model._voters.fewest_left(groups)
            usable = [row for row, k in enumerate(ks) if k <= room]
            if not usable:
                raise ValueError(
                    f"n_neighbors starts at {min(ks)}, but leaving a row out (with its group) "
                    f"leaves {room} of n_samples = {model.n_samples_fit_}"
                )
            usable_ks = [ks[row] for row in usable]
            poll = model._voters.poll_left_out(max(usable_ks), groups=groups)
            scores[usable, column] = self._scores(model, poll, usable_ks, weightings, X, y)
            ranks = rankdata(-np.nan_to_num(scores, nan=-np.inf), method="min")
            best_place = int(ranks.argmin())
            if np.unravel_index(best_place, scores.shape)[1] == column:
                best = model
        if np.isnan(scores).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN for every combination")

        params = [dict(zip(_TUNED, each, strict=True)) for each in product(ks, ps, weightings)]
        self.cv_results_ = {
            **{f"param_{name}": np.array([each[name] for each in params]) for name in _TUNED},
            "params": params,
            "mean_test_score": scores.ravel(),
            "rank_test_score": ranks,
        }
        self.best_index_, self.best_params_ = best_place, params[best_place]
        self.best_score_ = float(scores.flat[best_place])
        self.best_estimator_ = best.set_params(**self.best_params_)
        return self

    def _folds(self, model: Any, X: Any, groups: Any) -> Any:
        """The fold that tests each row. Leaving it out as a group is then what `cv` asks for."""
        y, size = model._y, model.n_samples_fit_
        folds, tested = np.zeros(size, np.int64), np.zeros(size, np.int64)
        # scikit-learn's plain folds would ignore the groups, and let them leak.
        cv = (
            GroupKFold(self.cv) if isinstance(self.cv, Integral) and groups is not None else self.cv
        )
        splits = check_cv(cv, y, classifier=is_classifier(self)).split(X, y, groups)
        complete = True
        for fold, (train, test) in enumerate(splits):
            folds[test] = fold
            tested[test] += 1
            complete &= bool((np.bincount(np.r_[train, test], minlength=size) == 1).all())
        if not complete or (tested != 1).any():
            raise ValueError(
                "cv must test each row once, against all rows outside its fold, as KFold does; "
                "use GridSearchCV for other splits"
            )
        return folds

    def _choices(self, name: str, given: Any) -> list[Any]:
        many = hasattr(given, "__len__") and not isinstance(given, str)
        choices = [c.item() if isinstance(c, np.generic) else c for c in given] if many else [given]
        if not choices:
            raise ValueError(f"{name} is empty; give at least one value")
        for choice in choices:
            if name != "n_neighbors":
                self._estimator(**{name: choice})._validate_params()
            elif not isinstance(choice, Integral) or int(choice) < 1:
                raise ValueError(f"n_neighbors holds {choice!r}; expected whole numbers from 1 up")
        return choices

    def _scores(
        self, model: Any, poll: Poll, ks: list[int], weightings: list[Weights], X: Any, y: Any
    ) -> Any:
        if self.scoring is None and len(model._targets) == 1:
            return score_grid(model._targets[0], poll, ks, weightings)
        # A scorer asks an estimator for predictions: this one answers with those of the poll.
        scorer, kept, stand_in = check_scoring(model, self.scoring), poll.keep(), copy.copy(model)
        stand_in._poll = lambda voters, X: kept
        scores, y = [], as_given(y)
        weighted = {} if poll.roll.weights is None else {"sample_weight": poll.roll.weights}
        for stand_in.n_neighbors, stand_in.weights in product(ks, weightings):
            scores.append(scorer(stand_in, X, y, **weighted))
        return np.reshape(scores, (len(ks), -1))

    @property
    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    @property
    def n_features_in_(self) -> Any:
        return self._best.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self._best.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._estimator(metric=self.metric))


class KNeighborsClassifierCV(ClassifierMixin, _Tuned):
    """A `KNeighborsClassifier` that chooses its own k, weighting and p by leave-one-out.

    Parameters
    ----------
    n_neighbors, weights, p : a value or a list of values
        Every combination is scored.
    scoring : str or callable, default=None
        Any scikit-learn scorer; it sees all the left-out predictions at once. The default is
        accuracy, weighted by `class_weight`.
    cv : int, splitter or list of splits, default=None
        Folds to leave out in place of single rows. They must test each row once.
    algorithm, metric, metric_params, n_jobs, ties, class_weight
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_
        As in `GridSearchCV`. The best of many scores is a little optimistic.
    cv_results_ : dict
        The table of all scores, ready for `pandas.DataFrame`.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifierCV
    >>> X, y = [[0], [1], [2], [3], [7], [8], [9]], [0, 0, 1, 0, 1, 1, 1]
    >>> KNeighborsClassifierCV([1, 3], weights="uniform").fit(X, y).best_params_
    {'n_neighbors': 3, 'p': 2, 'weights': 'uniform'}
    """

    _estimator = KNeighborsClassifier

    def __init__(
        self,
        n_neighbors: int | Sequence[int] = _KS,
        *,
        weights: Weights | Sequence[Weights] = _WEIGHTS,
        p: float | Sequence[float] = 2,
        scoring: Any = None,
        cv: Any = None,
        algorithm: str = "auto",
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "fair",
        class_weight: Any = None,
    ) -> None:
        super().__init__(
            n_neighbors,
            weights=weights,
            p=p,
            scoring=scoring,
            cv=cv,
            algorithm=algorithm,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
            ties=ties,
        )
        self.class_weight = class_weight

    @property
    def classes_(self) -> Any:
        return self._best.classes_

    def predict(self, X: Any) -> Any:
        """The classes that `best_estimator_` predicts."""
        return self._best.predict(X)

    def predict_proba(self, X: Any) -> Any:
        """The class shares that `best_estimator_` predicts."""
        return self._best.predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The accuracy of `best_estimator_`, whatever `scoring` is."""
        return self._best.score(X, y, sample_weight)


class KNeighborsRegressorCV(RegressorMixin, _Tuned):
    """A `KNeighborsRegressor` that chooses its own k, weighting and p by leave-one-out.

    It works as `KNeighborsClassifierCV` does. The default score is R².
    """

    _estimator = KNeighborsRegressor

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The values that `best_estimator_` predicts, and on request their spread."""
        return self._best.predict(X, return_std)
