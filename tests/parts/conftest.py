"""Fixtures shared by the tests of an index that changes."""

import math

import numpy as np
import pytest

from nearkin.parts import ledger


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def apart(monkeypatch):
    """Searches never choose to join the parts, which they otherwise do by the clock."""
    monkeypatch.setattr(ledger, "_rebuild_time", lambda *_: math.inf)
