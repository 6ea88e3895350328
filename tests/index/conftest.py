"""Fixtures shared by the tests of Index."""

import numpy as np
import pytest

from tests.index.promise import PATHS


@pytest.fixture(params=PATHS)
def path(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
