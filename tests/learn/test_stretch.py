"""The slope that steers the column weights is that of the error that it claims."""

import numpy as np

from nearkin.learn import stretch


def test_the_slope_matches_finite_differences():
    rng = np.random.default_rng(0)
    gaps, heard, truth = (
        rng.random((3, 20, 6)),
        rng.normal(size=(2, 20, 6)),
        rng.normal(size=(2, 20)),
    )

    def log_error(logs):
        voices = (1 + np.tensordot(np.exp(logs), gaps, 1)) ** -stretch._TAIL
        guesses = (voices * heard).sum(axis=2) / voices.sum(axis=1)
        return np.log(((guesses - truth) ** 2).sum() + stretch._FLOOR * 20)

    logs = rng.normal(size=3)
    expected = [
        (log_error(logs + step) - log_error(logs - step)) / 2e-5 for step in np.eye(3) * 1e-5
    ]
    np.testing.assert_allclose(
        stretch._slope(np.exp(logs), gaps, heard, truth), expected, rtol=1e-4
    )
