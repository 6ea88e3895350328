"""Fixtures shared by the tests of the Dask face."""

import os
from unittest import mock

import numpy as np
import pytest


@pytest.fixture(autouse=True, scope="module")
def environment():
    """A cluster sets OMP_NUM_THREADS=1 in this process, which later tests' programs would obey."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)
