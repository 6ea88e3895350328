"""Comparing an answer, lazy or not, with that of a single Index."""

import dask
import numpy as np

from nearkin import Hits


def arrays_of(answer):
    if isinstance(answer, Hits):
        return [answer.offsets, answer.indices, answer.distances]
    return list(answer) if isinstance(answer, tuple) else [answer]


def assert_same(answer, expected, lazy=False):
    assert type(answer) is type(expected) or (lazy and isinstance(expected, np.ndarray))
    assert all(dask.is_dask_collection(part) == lazy for part in arrays_of(answer))
    promised = arrays_of(answer)
    (answer,) = dask.compute(answer)
    for said, got, due in zip(promised, arrays_of(answer), arrays_of(expected), strict=True):
        np.testing.assert_array_equal(got, due, strict=True)
        assert said.dtype == due.dtype
        assert said.shape == due.shape or np.isnan(said.shape).all()
