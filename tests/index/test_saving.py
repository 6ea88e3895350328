"""An index that is saved, or pickled, comes back as the same index."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearkin
from nearkin import storage
from tests.index import hard_data as data
from tests.index.programs import run
from tests.index.promise import assert_same_bits

HEADER_BYTES = 2000


@pytest.fixture(params=["file", "pickle", "deepcopy"])
def round_trip(request, tmp_path):
    def through_a_file(index):
        index.save(tmp_path / "index")
        return nearkin.load(str(tmp_path / "index"))

    return {
        "file": through_a_file,
        "pickle": lambda index: pickle.loads(pickle.dumps(index)),
        "deepcopy": copy.deepcopy,
    }[request.param]


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("float32", {}),
        ("uint8", {"metric": "hamming"}),
        ("int32", {}),
        ("float64", {"p": np.inf}),
        ("float64", {"p": np.float32(3), "w": [0.1, 3], "leaf_size": np.int64(9)}),
        ("float64", {"metric": "correlation"}),
        ("float64", {"metric": "seuclidean"}),
        ("float64", {"metric": "mahalanobis"}),
        ("float64", {"metric": "mahalanobis", "VI": [[2, 0.3], [0.3, 1]]}),
        ("float64", {"metric": "great_circle"}),
        ("float64", {"boxsize": [7, 0]}),
    ],
    ids=str,
)
def test_the_copy_answers_with_the_same_bits(round_trip, path, dtype, options, rng):
    queries, points = np.split(rng.uniform(0, 90, (320, 2)).astype(dtype), [20])
    index = nearkin.Index(points, algorithm=path, **options)
    loaded = round_trip(index)
    assert loaded.algorithm == path
    assert_same_bits([loaded.points], [points])
    assert_same_bits(loaded.query(queries, k=7), index.query(queries, k=7))


def test_the_copy_keeps_column_names_and_the_shape_of_its_tree(round_trip, rng):
    table = pd.DataFrame(rng.integers(0, 5, (50, 2)).astype(float), columns=["größe", "mass"])
    index = nearkin.Index(table, split="variance", leaf_size=1)
    loaded = round_trip(index)
    assert loaded.columns == index.columns
    before, after = ([node.indices.tolist() for node in it.preorder()] for it in (index, loaded))
    assert after == before


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32", "float64"])
@pytest.mark.parametrize("metric", ["euclidean", "great_circle"])
def test_a_file_or_pickle_is_hardly_larger_than_the_points(metric, dtype, tmp_path, rng):
    points = rng.uniform(0, 90, (20_000, 2)).astype(dtype)
    index = nearkin.Index(points, metric)
    index.query(points[:5])
    index.save(tmp_path / "index")
    for size in [(tmp_path / "index").stat().st_size, len(pickle.dumps(index))]:
        assert size <= 1.1 * points.nbytes + HEADER_BYTES


def test_a_version_1_file_opens():
    """Every release must pass this with the file as it is: never write it again."""
    index = nearkin.load(Path(__file__).with_name("version1.nearkin"))
    assert list(index.columns) == ["x", "y"]
    assert index.points.tolist() == [[2, 3], [5, 4], [9, 6], [4, 7], [8, 1], [7, 2]]
    distances, rows = index.query([3, 4.5], k=3)  # Manhattan, with y counted twice.
    assert (distances.tolist(), rows.tolist()) == ([[3, 4, 6]], [[1, 0, 3]])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda settings, arrays: arrays["points"].fill(np.nan),
        lambda settings, arrays: arrays.update(points=arrays["points"].ravel()),
        lambda settings, arrays: arrays.update(w=np.ones(1)),
        lambda settings, arrays: arrays.clear(),
        lambda settings, arrays: settings.update(metric="os.system"),
        lambda settings, arrays: settings.update(leaf_size=-5),
        lambda settings, arrays: settings.update(columns=["too", "few"]),
    ],
)
def test_a_file_with_a_right_checksum_and_wrong_contents_is_refused(spoil, tmp_path):
    nearkin.Index(data.make(data.normal, (50, 3))[0]).save(tmp_path / "index")
    kind, settings, arrays = storage.read(tmp_path / "index")
    spoil(settings, arrays)
    storage.write(tmp_path / "index", kind, settings, arrays)
    with pytest.raises(ValueError, match="damaged"):
        nearkin.load(tmp_path / "index")


def test_a_pickle_given_to_load_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "index").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ValueError, match="not a nearkin file"):
        nearkin.load(tmp_path / "index")
    assert not (tmp_path / "ran").exists()


def test_loading_and_searching_import_no_table_library_and_no_scikit_learn():
    program = """
        import sys, nearkin
        print(sorted({"numba", "sklearn"} & set(sys.modules)))
        nearkin.load(sys.argv[1]).query(k=1)
        print(sorted({"duckdb", "pandas", "polars", "sklearn"} & set(sys.modules)))
    """
    assert run(program, Path(__file__).with_name("version1.nearkin")).split() == ["[]", "[]"]
