"""The nearest-row join against distances worked out directly."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import nearkin
from nearkin.tables import joining

RNG = np.random.default_rng(0)
BASE, QUERIES = RNG.normal(size=(60, 2)) * [1, 100], RNG.normal(size=(25, 2)) * [1, 100]
CITIES = {
    "city": ["London", "Nowhere", "Suva", "Paris"],
    "lon": [-0.1278, 5, 178.44, 2.3522],
    "lat": [51.5074, None, -18.14, 48.8566],
}


def named(points):
    return {"a": points[:, 0], "b": points[:, 1]}


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(joining, "_PAIRS", 16)
    monkeypatch.setattr(joining, "_RADIUS_QUERIES", 7)


def test_arrays_are_searched_as_they_are(tmp_path):
    np.save(tmp_path / "base.npy", BASE)
    found = nearkin.search(tmp_path / "base.npy", QUERIES, k=3)
    assert found["match"].to_list() == cdist(QUERIES, BASE).argsort()[:, :3].ravel().tolist()
    assert found["query"].to_list() == np.repeat(range(25), 3).tolist()
    assert found["rank"].to_list() == [1, 2, 3] * 25


def test_tables_are_standardised_for_k():
    found = nearkin.search(named(BASE), named(QUERIES), k=1)
    distances = cdist(QUERIES, BASE, "seuclidean", V=BASE.var(axis=0))
    np.testing.assert_allclose(found["distance"], distances.min(axis=1))
    assert found["match_a"].to_list() == BASE[distances.argmin(axis=1), 0].tolist()


@pytest.mark.filterwarnings("ignore:left out")
def test_a_radius_is_in_the_columns_own_units():
    found = nearkin.search(named(BASE), named(QUERIES), radius=9)
    queries, matches = np.nonzero(cdist(QUERIES, BASE) <= 9)
    assert len(queries) > 30
    assert sorted(found["a", "match"].rows()) == sorted(
        zip(QUERIES[queries, 0], matches + 1, strict=True)
    )


def test_without_queries_a_row_never_matches_itself():
    assert (
        nearkin.search(BASE, k=1)["match"].to_list() == cdist(BASE, BASE).argsort()[:, 1].tolist()
    )


def test_places_are_kilometres_apart_even_across_the_date_line():
    queries = {"lat": [48.8566, -18.14], "lon": [2.3522, -179.56]}
    with pytest.warns(nearkin.TableWarning, match="left out 1 row"):
        found = nearkin.search(CITIES, queries, latlon=["lat", "lon"], k=2, radius=500)
    assert found["match_city"].to_list() == ["Paris", "London", "Suva"]
    assert found["match"].to_list() == [4, 1, 3]
    np.testing.assert_allclose(found["distance_km"], [0, 343.6, 211.3], atol=0.1)


@pytest.mark.filterwarnings("ignore::nearkin.TableWarning")
def test_swapped_degrees_are_refused():
    with pytest.raises(ValueError, match="latitude"):
        nearkin.search(CITIES, latlon=["lon", "lat"])


def test_a_pickle_in_an_array_file_is_not_run(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]], dtype=object))
    with pytest.raises(ValueError, match="as an array of numbers"):
        nearkin.search(tmp_path / "objects.npy")


def test_queries_with_nothing_in_reach_are_counted():
    with pytest.warns(nearkin.TableWarning, match="left out 1 row with nothing within"):
        pairs = nearkin.search({"x": [1.5, 9.5]}, {"x": [1.6, 5.5]}, radius=1)
    assert pairs["x"].to_list() == [1.6]


def test_swapped_coordinates_name_the_column():
    with pytest.raises(ValueError, match=r"column 'lon' holds 151\.2, but a latitude"):
        nearkin.search({"lat": [-33.9, 48.9], "lon": [151.2, 2.4]}, latlon=["lon", "lat"])
