"""Classification by the k nearest rows, or by those within a radius."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neighbors
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.multiclass import check_classification_targets

from nearkin.estimators.voting import TIES, WEIGHTS, NearestVoting, Voting, WithinVoting, as_given
from nearkin.learn import Labels, Weights


class _Classifier(Voting):
    def _read_targets(self, y: Any, size: int) -> list[Any]:
        y, places = _factorized(y, size)
        size = size if places is None else len(y)
        y = self._checked_y(y, size, dtype=None, ensure_all_finite=False)
        if y.shape[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
                DataConversionWarning,
                stacklevel=2,
            )
        targets = [Labels(column) for column in y.reshape(size, -1).T]
        for labels in targets:
            _check_classes(labels.classes)
            labels.codes = labels.codes if places is None else labels.codes.take(places)
        return targets

    def _take_targets(self, targets: list[Any], classes: Any = None) -> None:
        if classes is not None:
            each = classes if len(targets) > 1 else [classes]
            if len(each) != len(targets):
                raise ValueError(f"classes has {len(each)} lists; y has {len(targets)} outputs")
            targets = list(map(_declare, targets, each))
        self._targets = targets
        self.outputs_2d_ = len(self._targets) > 1
        self.classes_ = self._each([labels.classes for labels in self._targets])

    @property
    def _y(self) -> Any:
        return self._columns([labels.places for labels in self._targets])

    def _each(self, results: list[Any]) -> Any:
        return results if self.outputs_2d_ else results[0]

    def _columns(self, results: list[Any]) -> Any:
        return np.stack(results, axis=1) if self.outputs_2d_ else results[0]

    def _label(self, output: int, winners: Any) -> Any:
        """The labels of winners among which some are -1, for want of votes."""
        raise NotImplementedError

    def _fill(self, output: int, shares: Any, rows: Any) -> None:
        """Give shares to the rows that got no votes."""
        raise NotImplementedError

    def predict(self, X: Any) -> Any:
        """The class of each row of `X`; with None, of each training row without itself."""
        return self._columns(
            [
                self._label(output, winners) if winners.min() < 0 else labels.classes.take(winners)
                for output, (labels, winners) in enumerate(self._count(X, "predict"))
            ]
        )

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`; a list for several outputs.

        The largest share is always the class that `predict` gives.
        """
        outputs = [tally for _, tally in self._count(X, "tally")]
        for output, (winners, shares) in enumerate(outputs):
            if winners.min() < 0:
                self._fill(output, shares, np.flatnonzero(winners < 0))
        return self._each([shares for _, shares in outputs])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The accuracy on `X`; with None, the leave-one-out accuracy on the training rows."""
        y, predicted = as_given(y), self.predict(X)
        # scikit-learn's metrics know only numbers and strings, and sort them just to check them.
        is_known = y.dtype.kind in "biufU" or isinstance(y.flat[0], str)
        if is_known and not (sample_weight is None and _plainly_alike(y, predicted)):
            return accuracy_score(y, predicted, sample_weight=sample_weight)
        right = (predicted == y.reshape(predicted.shape)).reshape(len(y), -1).all(axis=1)
        return float(np.average(right, weights=sample_weight))


def _factorized(y: Any, size: int) -> tuple[Any, Any]:
    """The distinct labels of a column of text, and each row's place among them; else `y`, None.

    pandas and polars find these far sooner than they make a Python string of each row.
    """
    kind = str(getattr(y, "dtype", "")) if getattr(y, "shape", None) == (size,) else ""
    if kind in ("str", "string", "category") and hasattr(y, "iloc"):
        places, distinct = y.factorize(use_na_sentinel=False)
        return distinct, places
    if kind == "String":
        distinct = y.unique()
        return distinct, y.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
    return y, None


def _plainly_alike(y: Any, predicted: Any) -> bool:
    """Whether both are as many whole numbers, or as many strings."""
    if y.ndim != 1 or y.shape != predicted.shape:
        return False
    kinds = {type(predicted.item(0)), *map(type, y if y.dtype == object else [y.item(0)])}
    return kinds <= {int, bool} or kinds == {str}


def _declare(labels: Labels, classes: Any) -> Labels:
    """The labels with all of `classes`, which must hold those that they have."""
    listed = as_given(list(classes) if isinstance(classes, set) else classes)
    if listed.ndim != 1:
        raise ValueError(f"classes has shape {listed.shape}; expected a list of labels")
    _check_classes(listed)
    if unlisted := set(labels.classes.tolist()) - set(listed.tolist()):
        raise ValueError(
            f"classes lacks {unlisted}, from y or an earlier call; list every class, or leave "
            "classes out to have new ones taken as they come"
        )
    return labels.with_classes(listed)


def _check_classes(classes: Any) -> None:
    if classes.dtype.kind == "f":
        assert_all_finite(classes, input_name="y")
        if (fractions := classes[classes % 1 != 0]).size:
            check_classification_targets(fractions[:1])
    elif classes.dtype.kind in "OMm":
        _check_classes(np.array([label for label in classes if isinstance(label, float)]))
        for label in classes:
            # A missing value is unequal to itself, or like pandas.NA will not say.
            if label is None or not isinstance(same := label == label, bool | np.bool_) or not same:
                raise ValueError(f"Input y contains {label!r} (NaN); drop the rows with no label")


class KNeighborsClassifier(_Classifier, NearestVoting, neighbors.KNeighborsClassifier):
    """Classify by a vote of the k nearest training rows.

    The parameters and attributes are those of `sklearn.neighbors.KNeighborsClassifier`, and:

    Parameters
    ----------
    weights : str or callable, default="uniform"
        "uniform", "distance", "inverse_square", "triangular", "gaussian", or a function from an
        array of distances to an array of weights.
    ties : {"fair", "first"}, default="fair"
        With "fair", rows tied at the k-th distance share the places that are left, and a tied vote
        goes to the nearer class, then to the larger. "first" takes the lowest row and label.
    class_weight : dict, list of dicts or "balanced", default=None
        A factor on the votes for each class.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[0.5], [7]]).tolist()
    ['low', 'high']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **neighbors.KNeighborsClassifier._parameter_constraints,
        **WEIGHTS,
        **TIES,
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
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
        class_weight: Any = None,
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
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index the rows of `X`, whose classes are `y`.

        `sample_weight` scales each row's vote, and 0 leaves the row out. Whole numbers that average
        at most 10 count copies of the rows, so they also fill that many of the k places.
        """
        super().fit(X, y)
        self._weigh(sample_weight)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, with the result of a `fit` on all so far. A call that fails changes nothing.

        New classes are taken as they come. `classes` may list them all in advance (a list for each
        of several outputs), which fixes the columns of `predict_proba`. Rows that come without
        `sample_weight` weigh 1.
        """
        return self._partial_fit(X, y, sample_weight, classes=classes)

    def _take_targets(self, targets: list[Any], classes: Any = None) -> None:
        super()._take_targets(targets, classes)
        given = self.class_weight
        each = given if isinstance(given, list) else [given] * len(targets)
        if len(each) != len(targets):
            raise ValueError(f"class_weight has {len(each)} items; y has {len(targets)} outputs")
        for labels, class_weight in zip(self._targets, each, strict=True):
            labels.class_weights = _class_weights(class_weight, labels)

    def _label(self, output: int, winners: Any) -> Any:
        raise _no_votes(np.flatnonzero(winners < 0))

    def _fill(self, output: int, shares: Any, rows: Any) -> None:
        raise _no_votes(rows)


def _no_votes(rows: Any) -> ValueError:
    return ValueError(
        "All neighbors of some sample is getting zero weights. Please modify 'weights' to avoid "
        "this case if you are using a user-defined function, or give no class a weight of 0. "
        f"The first such row is {rows[0]}."
    )


def _class_weights(class_weight: Any, labels: Labels) -> Any:
    if class_weight is None or class_weight == "balanced":
        return class_weight
    classes = labels.classes.tolist()
    unknown = class_weight.keys() - set(classes)
    # A fold may lack a class; a misspelt one shows as a class that has no weight.
    if unknown and (unweighted := set(classes) - class_weight.keys()):
        raise ValueError(
            f"class_weight names {unknown}, not in y, and leaves out {unweighted}; check the "
            "spelling, or give partial_fit the `classes` that are still to come"
        )
    weights = np.array([class_weight.get(label, 1) for label in classes], np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class_weight is {class_weight}; expected finite weights of 0 or more")
    return weights


class RadiusNeighborsClassifier(_Classifier, WithinVoting, neighbors.RadiusNeighborsClassifier):
    """Classify by a vote of the training rows within a radius.

    The parameters and attributes are those of `sklearn.neighbors.RadiusNeighborsClassifier`, with
    `weights` and `ties` as in `KNeighborsClassifier`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **neighbors.RadiusNeighborsClassifier._parameter_constraints,
        **WEIGHTS,
        **TIES,
    }

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "fair",
    ) -> None:
        super().__init__(
            radius,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            outlier_label=outlier_label,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.ties = ties

    def _outlier_label(self, output: int, rows: Any) -> Any:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {rows!r}; "
                "use a larger radius, or set outlier_label"
            )
        return self.outlier_label_[output]

    def _label(self, output: int, winners: Any) -> Any:
        rows, classes = np.flatnonzero(winners < 0), self._targets[output].classes
        labels = classes.take(winners)
        labels[rows] = self._outlier_label(output, rows)
        self._outlier_class(output, rows)
        return labels

    def _fill(self, output: int, shares: Any, rows: Any) -> None:
        shares[rows] = self._outlier_class(output, rows)

    def _outlier_class(self, output: int, rows: Any) -> Any:
        label = self._outlier_label(output, rows)
        matches = self._targets[output].classes == label
        if not matches.any():
            warnings.warn(
                f"Outlier label {label} is not in training classes. "
                "All class probabilities of outliers will be assigned with 0.",
                stacklevel=2,
            )
        return matches
