"""Estimates of V and VI are right, and do not depend on how the rows are cut."""

from functools import reduce

import numpy as np
import pytest

from nearkin.survey import Survey


@pytest.mark.parametrize("option", ["V", "VI"])
@pytest.mark.parametrize(("rows", "width"), [(40_000, 1), (32_768, 2), (9000, 11), (700, 300)])
def test_estimates_from_whole_and_cut_rows(option, rows, width):
    rng = np.random.default_rng(0)
    near = np.sort(rng.integers(1000, size=(rows, 1)), axis=0) + rng.integers(
        99, size=(rows, width)
    )
    points = near + 1e15
    whole = Survey(option).add(points).estimate()
    covariance = np.atleast_2d(np.cov(near, rowvar=False))
    expected = np.diag(covariance) if option == "V" else np.linalg.inv(covariance)
    assert np.abs(whole - expected).max() < 1e-11 * np.abs(expected).max()

    runs = np.split(np.asfortranarray(points), [0, 1, 1, 128, *np.sort(rng.integers(128, rows, 9))])
    assert np.array_equal(reduce(Survey.add, runs, Survey(option)).estimate(), whole)
