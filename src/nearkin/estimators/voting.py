"""What classifiers and regressors share: weights, targets and polls."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import _check_sample_weight

from nearkin.estimators.base import Fitted, Nearest, Within
from nearkin.learn import WEIGHTINGS, Poll, Voters

WEIGHTS = {"weights": [StrOptions(set(WEIGHTINGS)), callable, None]}
TIES = {"ties": [StrOptions({"fair", "first"})]}


class Voting(Fitted):
    """An estimator with one target for each column of `y`."""

    _targets: list[Any]

    def _enrol(self, X: Any, options: dict[str, Any]) -> Voters:
        return Voters(X, ties=self.ties, **options)

    def _poll(self, X: Any) -> Poll:
        raise NotImplementedError

    def _count(self, X: Any, method: str) -> list[Any]:
        """Call a method of each target on one poll."""
        poll = self._poll(X)
        if len(self._targets) > 1:
            poll = poll.keep()
        k = self.n_neighbors
        return [getattr(target, method)(poll, k, self.weights) for target in self._targets]

    def _current_voters(self) -> Voters:
        """The voters, also if `set_params` has changed the rule for ties since the fit."""
        voters = self._voters.with_ties(self.ties)
        if voters is not self._voters:
            self._voters = voters
        return voters

    def _checked_y(self, y: Any, size: int, **checks: Any) -> Any:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"This {name} requires y to be passed, but the target y is None.")
        y = check_array(as_given(y), ensure_2d=False, input_name="y", estimator=self, **checks)
        if len(y) != size:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: [{size}, {len(y)}]"
            )
        return y

    def _weigh(self, sample_weight: Any) -> Any:
        if sample_weight is None:
            return None
        rows = np.empty(self.n_samples_fit_)
        weights = _check_sample_weight(sample_weight, rows, ensure_non_negative=True)
        if not weights.any():
            raise ValueError("every sample_weight is zero; at least one row needs a weight")
        self._voters.weigh(weights)
        return weights


class NearestVoting(Voting, Nearest):
    """The k nearest rows vote."""

    def _poll(self, X: Any) -> Poll:
        X = self._queries(X)
        k, voters = self._checked_k(None, X), self._current_voters()
        if self._fallback is not None and self.metric == "precomputed":
            self._check_graph(X, k)
        return voters.poll_left_out(k) if X is None else voters.poll(X, k)

    def _check_graph(self, X: Any, k: int) -> None:
        """Let scikit-learn refuse a sparse graph that lists too few neighbours."""
        if sparse.issparse(self._fit_X if X is None else X):
            self.kneighbors(X, k)


class WithinVoting(Voting, Within):
    """The rows within a radius vote."""

    def _poll(self, X: Any) -> Poll:
        X = self._queries(X)
        return self._current_voters().poll_within(X, self.radius, not callable(self.weights))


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
