"""The container: what it keeps, what it refuses, and how it replaces a file."""

import hashlib
import json
import math
import os
import signal
import stat
import struct
import subprocess
import sys

import numpy as np
import pytest

import nearkin
from nearkin import storage

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "saved.nearkin"
    storage.write(path, "index", {"p": 2}, {"points": np.arange(6.0).reshape(3, 2)})
    return path


def forge(path, header, payload=b"", version=1):
    """Write a file from docs/file-format.md alone, with a checksum that is right."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    body = b"\x89NEARKIN" + struct.pack("<IQ", version, len(text)) + text + payload
    path.write_bytes(body + hashlib.sha256(body).digest())


def listing(dtype, shape):
    array = {"name": "points", "dtype": dtype, "shape": shape}
    return {"kind": "index", "settings": {}, "arrays": [array]}


def test_settings_and_arrays_come_back(path):
    settings = {"p": math.inf, "names": ["größe", "\udc80", 2**70], "w": None, "x": 0.1 + 0.2}
    grid = np.arange(12).reshape(3, 4)
    arrays = {code: grid.astype(code) for code in ["?", "u1", "i1", "i2", "u8", "f2", "f4", ">f8"]}
    arrays |= {
        "fortran": np.asfortranarray(grid),
        "strided": grid[::-1, ::2],
        "empty": np.empty((0, 3)),
        "scalar": np.array(1.5),
        "text": np.array(["", "né", "名前"]),
    }
    storage.write(path, "anything", settings, arrays)
    kind, read_settings, read_arrays = storage.read(path)
    assert (kind, read_settings, list(read_arrays)) == ("anything", settings, list(arrays))
    for name, array in arrays.items():
        expected = array.astype(array.dtype.newbyteorder("<"))
        np.testing.assert_array_equal(read_arrays[name], expected, strict=True)


def test_the_documented_layout_is_the_real_one(path):
    forge(path, listing("<i2", [2, 1]), struct.pack("<hh", 7, -1))
    assert storage.read(path).arrays["points"].tolist() == [[7], [-1]]


def test_objects_are_never_saved(path):
    with pytest.raises(TypeError, match=r"'labels'.*object"):
        storage.write(path, "index", {}, {"labels": np.array([print])})


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut short" if length >= 8 else "not a nearkin file"):
            storage.read(path)


def test_every_flipped_bit_is_refused(path):
    whole = int.from_bytes(path.read_bytes())
    size = path.stat().st_size
    for bit in range(8 * size):
        path.write_bytes((whole ^ (1 << bit)).to_bytes(size))
        with pytest.raises(ValueError, match=r"saved\.nearkin' is (damaged|not a|in format)"):
            storage.read(path)


def test_added_bytes_are_refused(path):
    path.write_bytes(path.read_bytes() + b"\n")
    with pytest.raises(ValueError, match="too long"):
        storage.read(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    forge(path, b"whatever comes next", version=3)
    with pytest.raises(ValueError, match=r"version 3.*upgrade"):
        nearkin.load(path)


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        (listing("<f8", [10**12, 1000]), "header claims 8,000,000,000,000,"),
        (listing("<f8", [2**61 + 1, 1]), "cut short"),
        (listing("<f8", [-1, -1]), "impossible shape"),
        (listing("<f8", [1.0]), "impossible shape"),
        (listing("|O", [1]), "unknown type"),
        (listing("<f8", None), "header cannot be read"),
        ({"kind": "index", "settings": [], "arrays": []}, "header cannot be read"),
        ([], "header cannot be read"),
        pytest.param(b"[" * 100_000, "header cannot be read", id="deep"),
    ],
)
def test_a_false_header_is_refused_despite_its_checksum(path, header, reason):
    forge(path, header, bytes(8))
    with pytest.raises(ValueError, match=reason):
        nearkin.load(path)


def test_load_names_an_unknown_kind(path):
    storage.write(path, "forest", {}, {})
    with pytest.raises(ValueError, match="'forest'"):
        nearkin.load(path)


def test_saved_files_are_told_from_others(path, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    assert storage.is_saved_file(path)
    assert not any(storage.is_saved_file(tmp_path / name) for name in ["table.csv", "absent", "."])


def test_a_failed_write_leaves_the_old_file_and_no_other(path):
    def fail_halfway():
        with storage.atomic_write(path) as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        fail_halfway()
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@posix
@pytest.mark.parametrize(("handler", "code"), [("SIG_IGN", 1), ("SIG_DFL", None)])
def test_a_save_that_runs_out_of_room_or_is_killed_leaves_the_old_file(path, handler, code):
    # Passing the file size limit raises an error if its signal is ignored, and kills otherwise.
    script = f"""
import resource, signal, sys, numpy as np
from nearkin import storage
signal.signal(signal.SIGXFSZ, signal.{handler})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
storage.write(sys.argv[1], "index", {{}}, {{"points": np.ones(1_000_000)}})
"""
    before = path.read_bytes()
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True)
    assert done.returncode == (code or -signal.SIGXFSZ)
    assert path.read_bytes() == before


@posix
def test_replacing_keeps_permissions_and_links(path):
    link = path.with_name("link")
    link.symlink_to(path)
    path.chmod(0o640)
    storage.write(link, "new", {}, {})
    assert link.is_symlink()
    assert storage.read(path).kind == "new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@posix
def test_a_pipe_is_written_to_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    storage.write(pipe, "index", {}, {})
    assert os.read(reader, 8) == storage.MAGIC
    os.close(reader)


def test_errors_name_the_path_that_was_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.out\.nearkin"):
        storage.write(tmp_path / "absent" / "out.nearkin", "index", {}, {})
    with pytest.raises(IsADirectoryError):
        storage.write(tmp_path, "index", {}, {})
