"""The scan's limits, pair by pair, on rows whose rounding errors point the worst way.

A whole search seldom shows a limit that is a little too tight, as usual errors mostly cancel.
"""

import numpy as np
import pytest

from nearkin.engine.distance import PLAIN
from nearkin.engine.gauge import new_metric
from nearkin.engine.jit import kernel
from nearkin.engine.limits import aim_at, cutoff, limits, score
from nearkin.engine.offsets import GROUP, Origin, new_offsets, offsets_of
from nearkin.engine.probes import new_probes
from nearkin.engine.request import row_store
from nearkin.engine.rounding import FINE, LEVELS, Rounded, Target, encode, words_for
from nearkin.engine.simd.memory import load, store
from nearkin.engine.simd.tile import IN_HALVES, LONGEST_QUERY_HALF, LONGEST_ROW_HALF, SPAN


@kernel
def round_rows(metric, coding, points, origin, offsets, no_box, target, facts):
    offsets_of(metric, points, 0, GROUP, origin, offsets, no_box)
    rounded = encode(coding, offsets, len(origin.centre), origin.mixes, target)
    for field in range(len(rounded)):
        store(facts, (field, 0), rounded[field])


@kernel
def judge(metric, sums, facts, probes, bounds, radius, out):
    """For each row: its limits, and by how much it would pass if it lay right at the bound."""
    rows = Rounded(load(facts[0], 0, GROUP), load(facts[1], 0, GROUP), load(facts[2], 0, GROUP))
    scores = score(metric.filter, load(sums, 0, GROUP), rows, probes[0])
    low, high = limits(metric.filter, scores, rows, probes[0], 1.0)
    store(out[0], 0, low)
    store(out[1], 0, high)
    for row in range(GROUP):
        aim_at(metric.filter, bounds[row], probes[0], radius)
        store(out[3], 0, cutoff(metric.filter, rows.error, probes[0]) - scores)
        out[2, row] = out[3, row]


def rounded(values, metric, coding, mixes, longest=10**6):
    """Each row's signed codes, and the fields of Rounded."""
    width = values.shape[1]
    points = row_store(values)._replace(rows=np.arange(GROUP, dtype=np.int32))
    words = np.empty((words_for(coding, width), GROUP), np.int32)
    facts = np.empty((3, GROUP), np.float32)
    origin, target = Origin(np.zeros(width), 1.0, mixes), Target(words, 0, LEVELS, 0, longest)
    round_rows(metric, coding, points, origin, new_offsets(width), np.empty((0, 0)), target, facts)
    return words.T.copy().view(np.int16 if coding == FINE else np.int8).astype(np.int64), facts


def judged(rows, queries, p, mixes=False, coding=None):
    """The true filter values and the three results of `judge`, each by (query, row)."""
    metric = new_metric(p, PLAIN, 1.0, None, None, np.full((1, rows.shape[1]), 0.5))
    assert metric.scale == 1
    coding = coding or metric.filter
    codes, facts = rounded(rows, metric, coding, mixes)
    probes, results = new_probes(1, 1).probes, np.empty((GROUP, 4, GROUP), np.float32)
    gaps = np.abs(rows.astype(np.longdouble) - queries[:, None])
    truth = gaps.max(axis=2) if p == np.inf else (gaps**p).sum(axis=2)
    own_codes, own_facts = rounded(queries, metric, coding, mixes)
    for own, (error, norm, size), bounds, out in zip(
        own_codes, own_facts.T, truth, results, strict=True
    ):
        sums = {
            2: (codes @ own).astype(np.int32),
            1: (np.minimum(codes, own) + 128).sum(axis=1),
            np.inf: np.abs(codes - own).max(axis=1),
        }[p].astype(np.float32)
        probes["error"], probes["norm"], probes["size"] = error, norm, size * (-2 if p == 2 else 1)
        radius = float(facts[1].max()) ** 0.5 + 2.0**-36
        judge(metric, sums, facts, probes, bounds.astype(np.float64), radius, out)
    return truth, *results.transpose(1, 0, 2)[:3]


def assert_sound(truth, low, high, room):
    assert (low <= truth).all()
    assert (truth <= high).all()
    assert (room >= 0).all()


@pytest.mark.parametrize(("p", "coding"), [(2.0, None), (2.0, FINE), (1.0, None), (np.inf, None)])
@pytest.mark.parametrize("width", [1, 5, 16, 23, 200, 20_000])
def test_limits_hold_at_every_scale(p, coding, width, rng):
    for _ in range(2 if width > 1000 else 30):
        sizes = 10.0 ** rng.choice([-45, -20, -8, 0, 1.5, 2, 4, 11, 13, 60], (2, GROUP, 1))
        rows, queries = rng.standard_t(rng.choice([1, 3, 50]), (2, GROUP, width)) * sizes
        queries[:4] = rows[:4] * (1 + rng.choice([0, 1e-9, 1e-3], (4, 1)))
        assert_sound(*judged(rows, queries, p, bool(width >= 16 and rng.integers(2)), coding))


@pytest.mark.parametrize("is_near", [False, True])
def test_euclidean_limits_are_nearly_reached_and_never_passed(is_near, rng):
    a, b = np.resize([1, -1], 400), np.resize([1, 1, -1, -1], 400)  # At right angles.
    ways = rng.choice([-0.499, 0.499], (2, GROUP, 1))
    rows = 110.0 * a + ways[0] * b
    queries = 110.0 * a + (15 - ways[1]) * b if is_near else 110.0 * b + ways[1] * a
    rows[:, 0] = queries[:, 0] = 127  # So that a step is 1.
    truth, low, high, room = judged(rows, queries, 2.0)
    assert_sound(truth, low, high, room)
    share = (truth - low) / (high - low)
    assert share.min() < 0.05
    assert share.max() > 0.95


@pytest.mark.every_target
@pytest.mark.skipif(not IN_HALVES, reason="this target sums in 32 bits")
@pytest.mark.parametrize("width", [7, 30, 64, 65, 200])
def test_the_products_in_a_half_fit_16_bits_with_little_to_spare(width, rng):
    metric = new_metric(2.0, PLAIN, 1.0, None, None, np.full((1, width), 0.5))
    rows = rng.uniform(1, 1 + np.geomspace(1e-9, 9, GROUP)[:, None], (GROUP, width))
    a, b = (
        rounded(rows, metric, metric.filter, False, r)[0]
        for r in (LONGEST_ROW_HALF, LONGEST_QUERY_HALF)
    )
    pairs = (a * b).reshape(GROUP, -1, 2, 2).sum(axis=3)
    halves = np.add.reduceat(pairs, np.arange(0, pairs.shape[1], SPAN), axis=1)
    assert 30_000 < halves.max() < 2**15


def test_a_row_of_one_magnitude_has_hardly_any_error_whatever_its_step(rng):
    metric = new_metric(2.0, PLAIN, 1.0, None, None, np.full((1, 500), 0.5))
    rows = rng.choice([-1.0, 1.0], (GROUP, 500))
    error, norm, _ = rounded(rows, metric, metric.filter, False, LONGEST_QUERY_HALF)[1]
    assert (error < 1e-4 * np.sqrt(norm)).all()
