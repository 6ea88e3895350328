"""Seeded data sets, each made to trip a bound, a rounding step or a tie rule."""

import zlib

import numpy as np

# Few columns suit the tree. The others span several scan blocks and fill no vector evenly.
SHAPES = {"narrow": (2500, 3), "wide": (4500, 37)}
OWN_ROWS = 8
"""So many of the first queries are the first stored rows."""


def normal(rng, n, d):
    return rng.normal(size=(n, d))


def offset(rng, n, d):
    return 1e9 + normal(rng, n, d)


def unix_time(rng, n, d):
    rows = normal(rng, n, d)
    rows[:, d // 2] = 1.7e9 + rng.integers(0, 50, n)
    return rows


def mixed_columns(rng, n, d):
    return normal(rng, n, d) * np.logspace(-6, 6, d)


def mixed_rows(rng, n, d):
    return normal(rng, n, d) * 10.0 ** rng.integers(-12, 12, (n, 1))


def heavy_tails(rng, n, d):
    return rng.lognormal(sigma=3, size=(n, d))


def wild_rows(rng, n, d):
    rows = normal(rng, n, d)
    rows[[2, n // 3]] *= 1e25
    rows[n // 2, 0] = -1e12
    return rows


def clusters(rng, n, d):
    return 1e6 * normal(rng, 7, d)[rng.integers(0, 7, n)] + 1e-3 * normal(rng, n, d)


def half_identical(rng, n, d):
    rows = normal(rng, n, d)
    rows[rng.random(n) < 0.5] = rows[0]
    return rows


def all_identical(rng, n, d):
    return np.repeat(normal(rng, 1, d), n, axis=0)


def near_twins(rng, n, d):
    """Forty rows, each repeated with changes in its last bits."""
    return normal(rng, 40, d)[rng.integers(0, 40, n)] * (1 + rng.integers(-3, 4, (n, d)) * 2.0**-52)


def shell(rng, n, d):
    """Rows that are all as far from the first, up to rounding, under every norm."""
    rows = rng.permuted(np.tile(rng.random(d), (n, 1)), axis=1) * rng.choice([-1, 1], (n, d))
    rows *= 1 + rng.integers(-2, 3, (n, 1)) * 2.0**-52
    rows[0] = 0
    return rows


def grid(rng, n, d):
    return rng.integers(0, 4, (n, d)).astype(float)


def tenths(rng, n, d):
    """A grid whose ties are broken only by rounding."""
    return rng.integers(0, 12, (n, d)) / 10


def line(rng, n, d):
    rows = all_identical(rng, n, d)
    rows[:, -1] = rng.permutation(n)
    return rows


def geometric(rng, n, d):
    return rng.permutation(np.geomspace(1e-30, 1e30, n))[:, None] * (1 + rng.random(d))


def sparse(rng, n, d):
    return normal(rng, n, d) * (rng.random((n, d)) < 0.1)


def flat(rng, n, d):
    """A plane at a slant, in sorted order."""
    return np.sort(normal(rng, n, 2), axis=0) @ normal(rng, 2, d)


def round_one_way(rng, n, d):
    """Values just short of a half step of a byte grid, so that rounding errors all add up."""
    rows = rng.integers(0, 2, (n, d)) + rng.choice([0.499, 0.501], (n, 1))
    rows[:, 0] = rng.choice([-127, 127], n)
    return rows


def tiny(rng, n, d):
    return 1e-170 * normal(rng, n, d)


def huge(rng, n, d):
    return 1e160 * normal(rng, n, d)


def tiny_and_huge(rng, n, d):
    return normal(rng, n, d) * rng.choice([1e-170, 1, 1e160], (n, 1))


# These fit float32 too.
MODERATE = [
    normal, offset, unix_time, mixed_columns, mixed_rows, heavy_tails, wild_rows, clusters,
    half_identical, all_identical, near_twins, shell, grid, tenths, line, geometric, sparse, flat,
    round_one_way,
]  # fmt: skip
EXTREME = [tiny, huge, tiny_and_huge]


def any_bytes(rng, n, d):
    return rng.integers(0, 256, (n, d))


def black_and_white(rng, n, d):
    """The ends of the byte range, where saturating products go wrong."""
    return 255 * bits(rng, n, d)


def bits(rng, n, d):
    return rng.integers(0, 2, (n, d))


def nearly_bits(rng, n, d):
    """Zeros and ones in any small sample, with a few rows that differ only in other values."""
    rows = bits(rng, n, d).astype(float)
    odd = np.r_[1:OWN_ROWS, n - 20 : n - 10]
    rows[odd] = rows[0]
    rows[odd, :3] = rng.choice([0, 1, 2, 3, 255], (len(odd), 3))
    return rows


def many_symbols(rng, n, d):
    """Far more values than a byte has codes, in rows that mostly agree."""
    symbols = np.r_[-300:600, np.arange(300) + 0.5]
    return np.where(rng.random((n, d)) < 0.3, rng.choice(symbols, (n, d)), rng.choice(symbols, d))


def any_int32(rng, n, d):
    return rng.integers(-(2**31), 2**31, (n, d))


def int32_ends(rng, n, d):
    """Too close for float32 to tell apart, or too far for an int32 difference."""
    return rng.choice([-(2**31), 2**31 - 9], (n, 1)) + rng.integers(0, 9, (n, d))


def make(kind, shape, dtype=np.float64, m=41):
    """Points, and float64 queries: stored rows, rows like them, midpoints and far points."""
    n, d = shape
    rng = np.random.default_rng(zlib.crc32(f"{kind.__name__} {n} {d}".encode()))
    rows = kind(rng, n + m, d).astype(dtype)
    points, queries = rows[:n], rows[n:].astype(np.float64)
    queries[:OWN_ROWS] = points[:OWN_ROWS]
    queries[-6:-3] = (queries[-6:-3] + queries[:3]) / 2
    size = np.abs(queries).max() or 1.0
    queries[-3] += 1e3 * size * rng.normal(size=d)
    queries[-2, 0] -= 1e18 * size
    queries[-1] = 0
    return points, queries


def places(n):
    """Latitudes and longitudes in degrees: anywhere, a town, the poles and the date line."""
    rng = np.random.default_rng(n)
    anywhere = rng.uniform([-90, -180], [90, 180], (n, 2))
    town = np.array([48.85, 2.35]) + 1e-5 * rng.normal(size=(n, 2))
    poles = anywhere.copy()
    poles[:, 0] = rng.choice([-90, -89.999999, 89.999999, 90], n)
    date_line = np.column_stack([rng.normal(size=n), rng.choice([-180, -179.9, 179.9, 180], n)])
    return np.stack([anywhere, town, poles, date_line])[np.arange(n) % 4, np.arange(n)]
