"""Fixtures shared by the tests of Index."""

import math

import numpy as np
import pytest

from tests.index.promise import PATHS, direct_time


@pytest.fixture(autouse=True)
def brute_means_the_scan():
    """The tests' tables are small, and would otherwise seldom meet it."""
    with direct_time(lambda review, time: time if review.layout.tree_allowed else math.inf):
        yield


@pytest.fixture(params=PATHS)
def path(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
