"""Predictions against scikit-learn's pipeline, explanations, and saved models."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

import nearkin
from nearkin import storage
from nearkin.tables import reading
from tests.tables.conftest import EXAMPLES


def draw(rows, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(1e6, 50, rows), rng.exponential(size=rows)
    colour = rng.choice(["red", "green", "blue"], rows)
    amount = (x - 1e6) / 50 + z + (colour == "red") + rng.normal(size=rows)
    return pd.DataFrame({"x": x, "z": z, "colour": colour, "amount": amount})


SCALERS = {None: StandardScaler(), "range": MinMaxScaler(), "none": "passthrough"}


def pipeline(scale, estimator):
    encode = make_column_transformer((SCALERS[scale], ["x", "z"]), (OneHotEncoder(), ["colour"]))
    return make_pipeline(encode, estimator.set_params(algorithm="kd_tree"))


@pytest.mark.parametrize("scale", SCALERS)
@pytest.mark.parametrize("options", [{}, {"p": 1, "weights": "distance"}])
def test_given_k_equals_the_usual_pipeline(scale, options):
    train, new = draw(200, 0), draw(50, 1)
    found = nearkin.fit(train, "amount", k=7, scale=scale, **options).predict(new)
    peer = pipeline(scale, KNeighborsRegressor(7, **options)).fit(train, train.amount)
    np.testing.assert_allclose(found, peer.predict(new), rtol=1e-8)

    train["amount"] = np.where(train.amount > 1, "high", "low")
    model = nearkin.fit(train, "amount", k=7, scale=scale, **options)
    peer = pipeline(scale, KNeighborsClassifier(7, **options)).fit(train, train.amount)
    np.testing.assert_allclose(model.predict_proba(new), peer.predict_proba(new), atol=1e-8)
    assert model.predict(new).tolist() == peer.predict(new).tolist()


def test_every_way_to_give_one_row_agrees():
    train = draw(100, 0).assign(day=pd.date_range("2024-01-01", periods=100))
    model = nearkin.fit(train, "amount", k=3, weights="distance")
    new = train.assign(z=train.z + 0.1)
    row = new.iloc[5].to_dict()
    text = {name.upper(): str(value) for name, value in row.items()}
    for source in [row, [row], text, new.iloc[5], new.iloc[[5]], pl.DataFrame([row])]:
        assert model.predict(source).tolist() == [model.predict(new)[5]]


def test_batches_change_nothing(write, monkeypatch):
    model, new = nearkin.fit(draw(100, 0), "amount", k=3), draw(400, 1)
    whole = model.predict(new)
    monkeypatch.setattr(reading, "_BATCH_CHARACTERS", 3000)
    batches = list(model.annotate(write(new.to_csv(index=False))))
    assert len(batches) > 3
    assert pl.concat(batches)["prediction"].to_list() == whole.tolist()


def test_no_new_rows_give_no_predictions(penguins):
    assert nearkin.fit(penguins, "species", k=3).predict(penguins.head(0)).shape == (0,)


def test_a_missing_column_is_named(penguins):
    model = nearkin.fit(penguins, "species", k=3)
    with pytest.raises(ValueError, match="no column 'bill_depth_mm'; add it"):
        model.predict(penguins.drop(columns="bill_depth_mm"))


def test_one_column_cannot_stand_for_two():
    model = nearkin.fit({"T": [1.5, 2.5], "t": [3.5, 4.5], "y": ["a", "b"]}, "y", k=1)
    with pytest.raises(ValueError, match="no column 'T'"):
        model.predict({"t": 3.5})


def test_a_gap_counts_as_the_mean():
    train, new = draw(100, 0), draw(20, 1)
    model = nearkin.fit(train, "amount", k=3)
    with pytest.warns(nearkin.TableWarning, match="'z' has no value"):
        found = model.predict(new.assign(z=np.nan))
    np.testing.assert_allclose(found, model.predict(new.assign(z=train.z.mean())))


def test_an_unseen_category_favours_none():
    train, new = draw(100, 0), draw(20, 1)
    with pytest.warns(nearkin.TableWarning, match="20 cells .*'mauve'"):
        found = nearkin.fit(train, "amount", k=3).predict(new.assign(colour="mauve"))
    without = nearkin.fit(train, "amount", k=3, ignore=["colour"])
    np.testing.assert_allclose(found, without.predict(new))


@pytest.mark.parametrize("p", [1, 2])
def test_thousands_of_categories_stay_narrow_and_distinct(p):
    shops = [f"shop {n}" for n in range(3000)]
    model = nearkin.fit({"shop": shops * 2, "sales": list(range(3000)) * 2}, "sales", k=2, p=p)
    assert model.predict({"shop": shops[::30]}).tolist() == list(range(0, 3000, 30))
    points = model.space.points(np.arange(3000.0)[:, None])
    assert points.shape[1] == 32
    assert (np.abs(points[1:] - points[:-1]) ** p).sum(axis=1).mean() == pytest.approx(2, 0.02)


def test_the_six_films_are_explained():
    model = nearkin.fit(EXAMPLES / "films.csv", "genre", k=4, scale="none")
    found = model.explain(EXAMPLES / "new_films.csv")
    assert (found.name, found.prediction, found.confidence) == ("Midnight Ferry", "romance", 0.75)
    assert [round(n.distance, 2) for n in found.neighbors] == [29.07, 32.31, 41.05, 104.40]
    assert found.neighbors[0].name == "The Long Waltz"
    assert found.neighbors[0].values == {"fights": "5", "kisses": "89"}
    assert [vote[:2] for vote in found.tally] == [("romance", 3), ("action", 1)]


def test_an_explanation_adds_up_and_credits_the_column_that_matters():
    train = draw(300, 0).assign(amount=lambda t: t.z * 3)
    found = nearkin.fit(train, "amount").explain(draw(1, 1))
    assert sum(n.share * n.answer for n in found.neighbors) == pytest.approx(found.prediction)
    assert found.columns[0].column == "z"
    for neighbor in found.neighbors:
        assert neighbor.answer == train.amount[int(neighbor.name.removeprefix("row ")) - 1]


@pytest.mark.parametrize("target", ["species", "body_mass_g"])
def test_saved_and_pickled_models_are_the_same(penguins, tmp_path, target):
    model = nearkin.fit(penguins.assign(name=[f"p{n}" for n in penguins.index]), target)
    model.save(tmp_path / "m")
    for copy in nearkin.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert str(copy) == str(model)
        np.testing.assert_array_equal(copy.predict(penguins), model.predict(penguins))
        assert copy.explain(penguins.head(1)) == model.explain(penguins.head(1))


@pytest.mark.parametrize(
    "change",
    [
        lambda settings, arrays: settings["names"].pop(),
        lambda settings, arrays: settings["classes"].pop(),
        lambda settings, arrays: settings["settings"].update(weights="loud"),
        lambda settings, arrays: settings["settings"].update(stretch=[1.0]),
        lambda settings, arrays: arrays["answers"].fill(np.nan),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(tmp_path, change):
    settings, arrays = nearkin.fit(EXAMPLES / "films.csv", "genre", k=1).state()
    change(settings, arrays)
    storage.write(tmp_path / "m", "model", settings, arrays)
    with pytest.raises(ValueError, match="damaged"):
        nearkin.load(tmp_path / "m")


def test_a_tuned_model_owns_up_to_its_trend():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 8)), columns=list("abcdefgh"))
    # A rare flag has a steep slope, but moves the trend of few rows.
    table["flag"] = np.where(np.arange(600) < 12, "rare", "usual")
    table["y"] = table[list("abcdefg")].sum(axis=1) + 4 * (table.flag == "rare")
    model = nearkin.fit(table, "y")
    assert model.trend_weight > 0.5
    assert f"{model.trend_weight:.0%} of the distance is in the trend" in str(model)
    assert set(list(model.column_weights)[-2:]) == {"flag", "h"}
    found = model.explain(dict.fromkeys("abcdefgh", 0.5) | {"flag": "usual"})
    assert f"{found.trend:.0%} of that is a similar trend" in str(found)
    assert sum(column.share for column in found.columns) == pytest.approx(1)
    assert "trend" not in str(nearkin.fit(table, "y", k=3).explain(table.head(1)))


@pytest.mark.parametrize(
    ("fights", "said"),
    [(5, "by the vote of 1 identical row"), (6, "of 4 neighbours, the nearer counting more")],
)
def test_weighted_votes_are_not_said_as_a_count_of_heads(fights, said):
    model = nearkin.fit(EXAMPLES / "films.csv", "genre", k=4, weights="distance")
    assert said in model.explain({"fights": fights, "kisses": 89}).verdict()
