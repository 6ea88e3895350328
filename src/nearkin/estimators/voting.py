"""What classifiers and regressors share: weights, targets and polls."""

import copy
from contextlib import suppress
from operator import itemgetter
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin.estimators.base import Fitted, Nearest, Within
from nearkin.learn import WEIGHTINGS, Outgrown, Poll, Voters

WEIGHTS = {"weights": [StrOptions(set(WEIGHTINGS)), callable, None]}
TIES = {"ties": [StrOptions({"fair", "first"})]}

_together = itemgetter("_voters", "_targets")
"""Reads both in one step, as `partial_fit` on another thread may replace them."""


class Voting(Fitted):
    """An estimator with one target for each column of `y`."""

    _targets: list[Any]

    def _enrol(self, X: Any, options: dict[str, Any]) -> Voters:
        return Voters(X, ties=self.ties, **options)

    def _poll(self, voters: Voters, X: Any) -> Poll:
        raise NotImplementedError

    def _count(self, X: Any, method: str) -> list[tuple[Any, Any]]:
        """Each target, and what a method of it makes of one poll."""
        if "_voters" not in vars(self):
            check_is_fitted(self, "_voters")
        voters, targets = _together(vars(self))
        if voters.fair == (self.ties == "fair"):  # `set_params` may have changed it since the fit.
            with suppress(Outgrown):
                poll, k, weights = self._poll(voters, X), self.n_neighbors, self.weights
                poll = poll.keep() if len(targets) > 1 else poll
                return [(target, getattr(target, method)(poll, k, weights)) for target in targets]
        fresh = voters.afresh(self.ties)
        if self._voters is voters:
            self._voters = fresh
        return self._count(X, method)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, **more: Any) -> Self:
        """Work on a copy, and take it over in one step: a failure changes nothing."""
        if self.metric == "precomputed":
            raise ValueError("partial_fit needs points; with metric='precomputed', call fit again")
        draft = copy.copy(self)
        if "_voters" not in vars(self):
            draft._validate_params()
            draft._fit(X, y, **more)
            draft._weigh(sample_weight)
        else:
            if X is None:
                raise ValueError("X is None; give partial_fit the rows to add")
            X = self._queries(X)
            targets = self._read_targets(y, size := X.shape[0])
            if len(targets) != len(self._targets):
                raise ValueError(
                    f"y has {len(targets)} outputs, but earlier rows had {len(self._targets)}"
                )
            pairs = zip(self._targets, targets, strict=True)
            draft._take_targets([old.extended(new) for old, new in pairs], **more)
            draft._voters = self._voters.extended(X, _checked_weights(sample_weight, size))
            if self._fallback is not None:
                draft._fallback = draft._voters.index
            draft.n_samples_fit_ += size
        self.__dict__.update(vars(draft))
        return self

    def _read_targets(self, y: Any, size: int) -> list[Any]:
        """A checked target for each column of `y`."""
        raise NotImplementedError

    def _take_targets(self, targets: list[Any]) -> None:
        """Keep the targets, and what follows from them."""
        self._targets = targets

    def _fit_targets(self, y: Any, size: int, **more: Any) -> None:
        self._take_targets(self._read_targets(y, size), **more)

    def _checked_y(self, y: Any, size: int, **checks: Any) -> Any:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"This {name} requires y to be passed, but the target y is None.")
        y = as_given(y)
        if not (y.shape == (size,) and y.dtype.kind in "biuf" and np.isfinite(y).all()):
            y = check_array(y, ensure_2d=False, input_name="y", estimator=self, **checks)
        if len(y) != size:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: [{size}, {len(y)}]"
            )
        return y

    def _weigh(self, sample_weight: Any) -> None:
        if (weights := _checked_weights(sample_weight, self.n_samples_fit_)) is not None:
            if not weights.any():
                raise ValueError("every sample_weight is zero; at least one row needs a weight")
            self._voters.weigh(weights)


class NearestVoting(Voting, Nearest):
    """The k nearest rows vote."""

    def _poll(self, voters: Voters, X: Any) -> Poll:
        X = self._queries(X)
        k = self._checked_k(None, X)
        if self._fallback is not None and self.metric == "precomputed":
            self._check_graph(X, k)
        return voters.poll_left_out(k) if X is None else voters.poll(X, k)

    def _check_graph(self, X: Any, k: int) -> None:
        """Let scikit-learn refuse a sparse graph that lists too few neighbours."""
        if sparse.issparse(self._fit_X if X is None else X):
            self.kneighbors(X, k)


class WithinVoting(Voting, Within):
    """The rows within a radius vote."""

    def _poll(self, voters: Voters, X: Any) -> Poll:
        return voters.poll_within(self._queries(X), self.radius, not callable(self.weights))


def _checked_weights(sample_weight: Any, size: int) -> Any:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape not in ((), (size,)):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(size,)}")
    if (wrong := weights[~((weights >= 0) & (weights < np.inf))]).size:
        raise ValueError(f"sample_weight holds {wrong[0]}; expected finite weights of 0 or more")
    return np.full(size, weights)


def as_given(y: Any) -> Any:
    """`y` as an array, without the detour through floats that scikit-learn takes for nullables."""
    if sparse.issparse(y):
        return y.toarray()
    if hasattr(y, "iloc") and y.ndim == 2 and len(set(y.dtypes)) == 1:
        return np.column_stack([y.iloc[:, column] for column in range(y.shape[1])])
    array = np.asarray(y)
    if array.dtype.kind == "U" and isinstance(y, list | tuple):
        # NumPy spells out any number or NaN that it finds among strings.
        objects = np.array(y, object)
        if not all(issubclass(kind, str) for kind in set(map(type, objects.flat))):
            return objects
    return array
