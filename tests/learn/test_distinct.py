"""Finding equal rows and labels, against NumPy's sorting."""

import numpy as np
import pytest

from nearkin.learn.distinct import distinct_rows, encode, mean_copies


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "u8", "f2", "f8", "U5", "S3", "O", "M8[s]"])
@pytest.mark.parametrize("size", [10, 30_000])
@pytest.mark.parametrize("lowest", [-99, 5])
def test_encode_agrees_with_numpy(dtype, size, lowest):
    labels = np.random.default_rng(0).integers(lowest, 99, 2 * size).astype(dtype)[::2]
    np.testing.assert_equal(encode(labels), np.unique(labels, return_inverse=True))


def test_zeros_of_either_sign_are_one_label():
    assert not encode(np.tile([0.0, -0.0], 20_000))[1].any()


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_distinct_rows(dtype):
    rows = np.random.default_rng(0).integers(0, 9, (3, 2000)).astype(dtype).T
    firsts, numbers = distinct_rows(rows)
    assert firsts.tolist() == sorted(np.unique(rows, axis=0, return_index=True)[1])
    assert np.array_equal(rows[firsts][numbers], rows)


@pytest.mark.parametrize("copies", [1, 5, 100])
def test_mean_copies_is_about_right(copies):
    rows = np.arange(3000.0).reshape(-1, 3).repeat(copies, axis=0)
    assert mean_copies(rows) == pytest.approx(copies, rel=0.1)
