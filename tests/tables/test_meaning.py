"""What columns are taken for, and the options that override it."""

import string

import numpy as np
import pandas as pd
import pytest

import nearkin

N = 120
RNG = np.random.default_rng(0)
BASE = {"size": RNG.normal(size=N), "y": ["a", "b"] * (N // 2)}


def role_of(name, cells, **options):
    model = nearkin.fit(pd.DataFrame(BASE | {name: cells}), "y", k=1, **options)
    return next(decision.role for decision in model.decisions if decision.column == name)


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("n", np.arange(N), "id"),
        ("entry", RNG.permutation(2 * N)[:N] + 5000, "id"),
        ("PassengerId", RNG.integers(0, 10**9, N), "id"),
        ("customer", RNG.integers(0, 10**9, N), "id"),
        ("Invoice No.", RNG.integers(0, 10**9, N), "id"),
        ("income per customer", RNG.integers(0, 10**6, N), "number"),
        ("date", pd.date_range("2020", periods=N).strftime("%Y%m%d"), "number"),
        ("start", [f"{n // 6}:{n % 6}5" for n in range(N)], "date"),
        ("plz", RNG.choice(["01067", "10115", "80331"], N), "category"),
        ("store_id", RNG.integers(0, 9, N), "category"),
        ("zip", RNG.choice(["02134", "10001", "94110"], N), "category"),
        ("income", RNG.integers(0, 10**6, N), "number"),
        ("year", np.arange(1900, 1900 + N), "number"),
        ("acid", RNG.integers(0, 9, N), "number"),
        ("mass", ["?", "heavy", *map(str, RNG.random(N - 2))], "number"),
        ("rooms", RNG.choice(["1", "2", "3", "4", "5", "6 or more"], N), "category"),
        ("who", [f"person {n}" for n in range(N)], "name"),
        ("town", [f"town {n % 50}" for n in range(N)], "category"),
        ("grade", pd.Categorical(RNG.integers(0, 9, N)), "category"),
        ("member", RNG.random(N) < 0.5, "category"),
        ("seen", pd.date_range("2020-01-01", periods=N), "date"),
        ("seen", pd.date_range("2020-01-01", periods=N).strftime("%d %b %Y"), "date"),
        ("version", RNG.choice(["1.2.10", "1.3.11"], N), "category"),
        ("load", [f"{n + 1} {'kg' if n % 2 else 'g'}" for n in range(N)], "ignored"),
        ("site", ["here"] * N, "ignored"),
        ("notes", [None] * N, "ignored"),
    ],
)
def test_guesses(name, cells, role):
    assert role_of(name, cells) == role


@pytest.mark.parametrize(
    ("options", "role"),
    [
        ({"features": ["size", "N"]}, "number"),
        ({"features": ["size"]}, "ignored"),
        ({"ignore": "n"}, "ignored"),
        ({"id": ["n"]}, "id"),
        ({"categorical": ["n"]}, "category"),
    ],
)
def test_options_override_guesses(options, role):
    assert role_of("n", np.arange(N), **options) == role


@pytest.mark.parametrize(
    ("cells", "kinds"),
    [(["AA", "Aa", "aa"], 3), (list(string.ascii_letters), 52), (["M", "m", "F", "f "], 2)],
)
def test_letter_case_counts_only_in_codes(cells, kinds):
    table = {"code": cells * 2, "y": cells * 2}
    assert len(set(nearkin.fit(table, "y", k=1).predict(table))) == kinds


def test_a_row_with_nothing_to_measure_does_not_vote():
    with pytest.warns(nearkin.TableWarning, match="left out 1 row"):
        model = nearkin.fit({"x": [0.5, None, 9.5], "y": ["a", "ghost", "z"]}, "y", k=1)
    assert model.predict({"x": [4, 6]}).tolist() == model.classes.tolist() == ["a", "z"]


def test_a_lone_counting_column_is_measured():
    model = nearkin.fit({"x": range(50), "y": np.arange(50) * 0.5}, "y", k=1)
    assert model.predict({"x": 20.2}) == [10]


@pytest.mark.parametrize(
    ("cells", "asked", "task"),
    [
        (RNG.integers(0, 3, N), None, "classification"),
        (RNG.integers(0, 3, N), "regression", "regression"),
        (RNG.integers(0, 90, N), None, "regression"),
        (RNG.integers(0, 90, N), "classification", "classification"),
        (RNG.random(N), None, "regression"),
    ],
)
def test_task(cells, asked, task):
    assert nearkin.fit(BASE | {"y": cells}, "y", k=1, task=asked).task == task


@pytest.mark.parametrize(
    "labels",
    [
        pd.array([10, 2, None], dtype="Int64"),
        pd.array([True, False, None], dtype="boolean"),
        pd.array([2**53, 2**53 + 1, None], dtype="Int64"),
        pd.array(["0", "1", None]),
        pd.array([0.5, 1.5, None]),
    ],
)
def test_labels_come_back_as_given(labels):
    table = pd.DataFrame({"x": [0.5, 5.5, 6.5], "y": labels})
    found = nearkin.fit(table, "y", k=1, task="classification").predict(table).tolist()
    first, second, _ = labels.tolist()
    assert [(type(label), label) for label in found] == [
        (type(x), x) for x in (first, second, second)
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ignore": ["size"]}, "no column to measure"),
        ({"features": ["y"]}, "is the target"),
        ({"features": ["size"], "ignore": ["size"]}, "both --features and --ignore"),
        ({"features": ["sise"]}, "did you mean 'size'"),
        ({"task": "regression"}, "regression needs numbers"),
        ({"scale": "unit"}, "must be one of"),
        ({"k": N + 1}, "only 120 labelled rows"),
        ({"k": 0}, "whole number"),
        ({"p": float("nan")}, "above 0"),
    ],
)
def test_mistakes(options, cause):
    with pytest.raises(ValueError, match=cause):
        nearkin.fit(BASE, "y", **options)
