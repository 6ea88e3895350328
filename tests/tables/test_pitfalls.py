"""Tables on which the usual script is silently wrong."""

import numpy as np
import pandas as pd
import pytest

import nearkin


def test_a_row_number_in_a_sorted_table_is_set_aside():
    rng = np.random.default_rng(0)
    label = np.repeat(["a", "b"], 150)
    honest = {"x": rng.normal(size=300) + (label == "a"), "label": label}
    result = nearkin.evaluate(honest | {"entry": np.arange(1, 301)}, "label", k=5)
    assert result.score == nearkin.evaluate(honest, "label", k=5).score < 0.8
    assert "entry: id" in str(result.model)


def test_one_question_mark_is_a_missing_value(penguins):
    marked, blank = penguins.astype({"body_mass_g": object}), penguins.copy()
    marked.loc[7, "body_mass_g"], blank.loc[7, "body_mass_g"] = "?", np.nan
    shares = [nearkin.fit(t, "species", k=9).predict_proba(t) for t in (marked, blank)]
    np.testing.assert_array_equal(*shares)


def test_namibia_and_none_are_text(write):
    model = nearkin.fit(write("country,risk\nNA,None\nNA,None\nZA,High\nZA,High\n"), "risk", k=1)
    assert model.predict({"country": ["NA", "ZA"]}).tolist() == ["None", "High"]


@pytest.mark.parametrize(("other", "classes"), [("male", ["male"]), ("ZA", ["NA", "ZA"])])
def test_na_is_no_label_in_a_file_that_writes_gaps_so(write, other, classes):
    path = write(f"x,z,y\n1.5,NA,NA\n2.5,3.5,{other}\n4.5,1.5,{other}\n")
    assert nearkin.fit(path, "y", k=1).classes.tolist() == classes


@pytest.mark.filterwarnings("error")
def test_another_spelling_is_the_same_category(penguins):
    model = nearkin.fit(penguins, "species", k=9)
    respelt = penguins.assign(island=penguins.island.str.lower() + " ")
    np.testing.assert_array_equal(model.predict_proba(respelt), model.predict_proba(penguins))


@pytest.mark.parametrize("rows", [1, 64])
@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_another_unit_gets_a_warning(penguins, rows, factor):
    model = nearkin.fit(penguins, "species", k=5)
    with pytest.warns(nearkin.TableWarning, match="'body_mass_g'.*unit"):
        model.predict(penguins.head(rows).assign(body_mass_g=penguins.body_mass_g * factor))


def test_another_unit_is_noticed_inside_the_training_range():
    grams = np.random.default_rng(0).uniform(0, 5000, 300)
    model = nearkin.fit({"mass": np.append(grams, 0), "y": np.arange(301) % 2}, "y", k=5)
    with pytest.warns(nearkin.TableWarning, match="'mass'.*unit"):
        model.predict({"mass": grams[:30] / 1000})


def test_another_unit_in_the_cells_is_refused():
    model = nearkin.fit({"mass": ["900 g", "4100 g", "4500 g"], "y": ["a", "b", "b"]}, "y", k=1)
    with pytest.raises(ValueError, match="expected numbers in g as in training, but found '4 kg'"):
        model.predict({"mass": "4 kg"})


def test_a_row_with_no_usable_value_gets_no_prediction(penguins, write):
    model = nearkin.fit(write(penguins.to_csv(index=False, na_rep="NA")), "species", k=5)
    new = penguins.head(2).astype(object)
    new.iloc[1] = "NA"
    with pytest.warns(nearkin.TableWarning, match="no prediction for 1 row"):
        assert model.predict(new).tolist() == ["Adelie", None]


def test_noise_scores_chance():
    scores = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        table = {f"x{n}": rng.normal(size=80) for n in range(25)} | {"y": ["a", "b"] * 40}
        result = nearkin.evaluate(table, "y")
        scores.append((result.score, result.model.scores_by_k().max()))
    held_out, seen_by_tuning = np.mean(scores, axis=0)
    assert abs(held_out - 0.5) < 0.08
    assert seen_by_tuning > held_out + 0.05


def test_a_row_is_never_predicted_from_its_own_copy():
    rng = np.random.default_rng(0)
    once = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a", "b", "c"]).assign(y=[0, 1] * 100)
    with pytest.warns(nearkin.TableWarning, match="200 rows repeat"):
        result = nearkin.evaluate(pd.concat([once, once]), "y")
    assert result.score < 0.6
    assert result.model.settings.k > 2


def test_equal_rows_of_coarse_columns_are_separate_cases():
    cells = np.random.default_rng(0).integers(0, 8, (2, 250))
    table = {"a": cells[0], "b": cells[1], "y": cells.sum(axis=0) % 2}
    assert nearkin.evaluate(table, "y", k=1).score > 0.9


def test_what_may_be_an_id_in_a_sorted_table_is_pointed_out():
    table = {"kunde": np.arange(100) ** 3, "y": np.repeat(["a", "b"], 50)}
    with pytest.warns(nearkin.TableWarning, match="'kunde' rises.*--id"):
        nearkin.fit(table, "y", k=1)


def test_a_code_that_lost_its_zeros_is_the_same_code():
    model = nearkin.fit({"zip": ["02134", "10001"] * 9, "y": ["a", "b"] * 9}, "y", k=1)
    assert model.predict({"zip": [2134, 10001]}).tolist() == ["a", "b"]
