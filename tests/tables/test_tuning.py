"""Tuning finds the columns that matter, whatever the order; evaluation measures it honestly."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import nearkin
from nearkin.tables import tuning


def ring(rows, seed):
    """Two columns decide together, and neither has a trend. Ten more are noise."""
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 12))).add_prefix("x")
    return table.assign(y=np.where(table.x0**2 + table.x1**2 > 1.4, "out", "in"))


@pytest.mark.parametrize("sample", [None, 300])
def test_tuning_finds_the_columns_that_matter(monkeypatch, sample):
    if sample:
        monkeypatch.setattr(tuning, "_SAMPLE_ROWS", sample)
    train, new = ring(500, 0), ring(300, 1)
    tuned, plain = nearkin.fit(train, "y"), nearkin.fit(train, "y", k=9)
    assert set(list(tuned.column_weights)[:2]) == {"x0", "x1"}
    assert (tuned.predict(new) == new.y).mean() > 0.92
    assert (plain.predict(new) == new.y).mean() < 0.8
    assert len(tuned.training) == 500


def test_a_gap_can_be_the_evidence():
    table = ring(300, 0)
    table.loc[table.y == "in", "x5"] = np.nan
    table = table.drop(columns=["x0", "x1"])
    assert (nearkin.fit(table[:200], "y").predict(table[200:]) == table.y[200:]).all()


@pytest.mark.parametrize("target", ["sex", "body_mass_g"])
def test_row_and_column_order_change_nothing(penguins, target):
    shuffled = penguins.sample(frac=1, random_state=0).iloc[:, ::-1]
    one, other = nearkin.fit(penguins, target), nearkin.fit(shuffled, target)
    assert one.settings == other.settings
    np.testing.assert_array_equal(one.predict(penguins), other.predict(penguins))


def test_what_is_given_is_not_tuned(penguins):
    settings = nearkin.fit(penguins, "species", p=1, weights="uniform", scale="range").settings
    assert (settings.p, settings.weights, settings.scale) == (1, "uniform", "range")
    assert nearkin.fit(penguins, "species", k=5).settings == tuning.Settings(
        5, 2, "uniform", "standard"
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 30])
@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_tiny_tables_and_extreme_sizes(rows, size):
    x = np.arange(0.5, rows)
    table = {"a": x * size, "b": x**2 * size, "y": np.where(x < 15, "low", "high")}
    assert nearkin.fit(table, "y", features=["a", "b"]).predict(table)[0] == "low"


def test_classification_is_scored_on_every_row_once(penguins):
    result = nearkin.evaluate(penguins, "species", k=5)
    counts = pd.Series(result.confusion).unstack(fill_value=0)
    assert counts.sum(axis=1).to_dict() == penguins.species.value_counts().to_dict()
    assert result.score == pytest.approx(np.trace(counts) / len(penguins))
    assert result.baseline == pytest.approx((penguins.species == "Adelie").mean())


def test_regression_is_scored_on_rows_that_were_held_out(penguins):
    result = nearkin.evaluate(penguins, "body_mass_g", k=1)
    assert sorted(result.truth) == sorted(penguins.body_mass_g.dropna())
    assert result.score == pytest.approx(r2_score(result.truth, result.predicted))
    assert 0.6 < result.score < 0.9  # A row that could see itself would score 1.
    assert result.baseline == 0
    assert result.errors["max"] == np.abs(result.truth - result.predicted).max()


def test_the_baseline_of_even_classes_is_chance():
    result = nearkin.evaluate({"x": [1.5, 2, 3, 7, 8, 9], "y": list("aaabbb")}, "y", k=1)
    assert result.baseline == 0.5
    assert str(result).endswith("Guessing the commonest class gives 50.0%")
