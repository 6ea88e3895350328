"""Compiling on first use, and a cache that can never give a wrong answer."""

import os
import shutil

import pytest

from tests.index.programs import PACKAGE, finish, run, start

SEARCH = """
import nearkin
index = nearkin.Index([[0.5, 0.5], [3.5, 4.5], [6.5, 8.5]], algorithm="kd_tree")
print(index.query([[0.5, 0.5]], k=3).distances.tolist())
"""
ANSWER = "[[0.0, 5.0, 10.0]]"
# These kernels are cached like any other, and compile far sooner.
DISTANCES = """
import nearkin
print([nearkin.distance([0.5, 0.5], [3.5, 4.5], p=p) for p in (1, 2)])
"""
LENGTHS = "[7.0, 5.0]"


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def kernels(folder):
    return [path.name.partition("-")[0] for path in listing(folder)]


@pytest.fixture(scope="module")
def first_runs(tmp_path_factory):
    """The cache that several first runs leave when they start at once, and what they print."""
    folder = tmp_path_factory.mktemp("first") / "not" / "there"
    processes = [start(SEARCH, NEARKIN_CACHE_DIR=folder) for _ in range(3)]
    return folder, [finish(process) for process in processes]


@pytest.fixture
def cache(first_runs, tmp_path):
    return shutil.copytree(first_runs[0], tmp_path / "cache")


@pytest.fixture
def installed(tmp_path):
    """A folder with a copy of the package."""
    skip = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(PACKAGE, tmp_path / "site" / "nearkin", ignore=skip).parent


def test_first_runs_at_once_all_answer(first_runs):
    assert first_runs[1] == [ANSWER] * 3


def test_only_the_kernels_that_a_search_needs_are_compiled(cache):
    assert kernels(cache).count("walk") == 1
    assert "sweep" not in kernels(cache)
    assert len(kernels(cache)) <= 5


def test_other_sizes_options_and_layouts_compile_no_kernel_again(cache):
    more = """
import numpy as np
points = np.asfortranarray(np.random.default_rng(0).random((5000, 7)))
points.flags.writeable = False
index = nearkin.Index(points, algorithm="kd_tree", w=np.arange(7))
index.query(points[::9], k=600, mask=points[:, 0] > 0.5)
index.query(points[0].astype("float32"), max_distance=1)
index.query_radius(r=0.1, groups=np.arange(5000) % 3)
index.count(points, 1)
"""
    before = listing(cache)
    assert run(SEARCH + more, NEARKIN_CACHE_DIR=cache) == ANSWER
    assert listing(cache).items() >= before.items()
    # The small kernel that checks values is compiled for the queries' type too.
    others = [name for name in kernels(cache) if name != "_magnitudes"]
    assert len(set(others)) == len(others)


def test_a_damaged_cache_is_mended(tmp_path):
    def flip_a_bit(data):
        middle = len(data) // 2
        return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]

    assert run(DISTANCES, NEARKIN_CACHE_DIR=tmp_path) == LENGTHS
    assert kernels(tmp_path).count("between") == 2
    for number, path in enumerate(sorted(listing(tmp_path))):
        whole = path.read_bytes()
        path.write_bytes(whole[:100] if number % 2 else flip_a_bit(whole))
    damaged = listing(tmp_path)
    assert run(DISTANCES, NEARKIN_CACHE_DIR=tmp_path) == LENGTHS
    assert all(listing(tmp_path)[path] != time for path, time in damaged.items())


def test_an_edit_to_any_part_of_a_kernel_takes_effect(cache, installed):
    # The edit is to a function that kernels call, in a file that defines no kernel.
    with (installed / "nearkin" / "engine" / "distance.py").open("a") as source:
        source.write("\n_exact = exact\nexact = inline(lambda m, r, q: _exact(m, r, q) + 1.0)\n")
    assert run(SEARCH, folder=installed, NEARKIN_CACHE_DIR=cache) == "[[1.0, 6.0, 11.0]]"
    assert run(SEARCH, NEARKIN_CACHE_DIR=cache) == ANSWER


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal and POSIX home folders")
def test_a_read_only_install_with_no_home_compiles_and_tells_a_person_why_it_waits(installed):
    at_a_terminal = """
import os, pty
screen, terminal = pty.openpty()
os.set_blocking(screen, False)
os.dup2(terminal, 2)
"""
    # Permissions do not bind root, so the home is under a file and the install is watched.
    home = installed / "nearkin" / "__init__.py" / "home"
    before = listing(installed)
    printed = run(
        at_a_terminal + DISTANCES + "print(os.read(screen, 1000).decode())",
        folder=installed,
        HOME=home,
        XDG_CACHE_HOME=None,
        NEARKIN_CACHE_DIR=None,
        PYTHONDONTWRITEBYTECODE=1,
    )
    answer, message = printed.splitlines()
    assert answer == LENGTHS
    assert "compiling" in message
    assert listing(installed) == before
