"""The file format: plain data in a versioned, checksummed container, written atomically.

docs/file-format.md gives the layout byte by byte.
"""

import errno
import hashlib
import json
import math
import os
import re
import secrets
import stat
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type StrPath = str | os.PathLike[str]

VERSION = 2
MAGIC = b"\x89NEARKIN"
_PREAMBLE = struct.Struct("<8sIQ")  # magic, version, length of the JSON header
_DIGEST_SIZE = hashlib.sha256().digest_size
# Only types whose bytes mean the same on every machine, and that can hold no pointer.
_DTYPES = re.compile(r"\|(b1|[iu]1)|<([iuf][248]|U[1-9]\d*)")


class Contents(NamedTuple):
    """All that a file holds."""

    kind: str
    settings: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


@contextmanager
def atomic_write(path: StrPath) -> Iterator[Path]:
    """Give a temporary path that replaces `path` only if the block ends without an error.

    The temporary file has the same suffix, for writers that choose a format by it. A file that
    is replaced keeps its permissions, and a symbolic link stays a link.
    """
    if os.path.isdir(path):
        raise _os_error(errno.EISDIR, path)
    exists = os.path.exists(path)
    if exists and not os.path.isfile(path):
        yield Path(path)  # A pipe or a device must be written to, never replaced.
        return
    if exists and not os.access(path, os.W_OK):
        raise _os_error(errno.EACCES, path)
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".nearkin-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        # New contents stay private until they are given the old file's permissions.
        temporary.touch(mode=0o600 if exists else 0o666, exist_ok=False)
    except OSError as error:
        raise _os_error(error.errno or errno.EIO, path) from None
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if exists:
            temporary.chmod(stat.S_IMODE(target.stat().st_mode))
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write(
    path: StrPath, kind: str, settings: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> None:
    """Save JSON-able settings, and arrays of numbers, booleans or fixed-width text."""
    portable = {name: _portable(name, array) for name, array in arrays.items()}
    listing = [
        {"name": name, "dtype": array.dtype.str, "shape": array.shape}
        for name, array in portable.items()
    ]
    header = json.dumps({"kind": kind, "settings": dict(settings), "arrays": listing}).encode()
    head = _PREAMBLE.pack(MAGIC, VERSION, len(header)) + header
    digest = hashlib.sha256()
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        for part in (memoryview(head), *map(_bytes_of, portable.values())):
            digest.update(part)
            file.write(part)
        file.write(digest.digest())


def read(path: StrPath) -> Contents:
    """Read what `write` saved. A file that is not exactly that raises ValueError."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        preamble = file.read(_PREAMBLE.size)
        if not preamble.startswith(MAGIC):
            raise ValueError(f"{name!r} is not a nearkin file: expected one written by save()")
        if len(preamble) < _PREAMBLE.size:
            raise damaged(path, "it is cut short")
        version = _PREAMBLE.unpack(preamble)[1]
        if version > VERSION:
            raise ValueError(
                f"{name!r} is in format version {version}, newer than the version {VERSION} "
                "that this nearkin reads: upgrade nearkin"
            )
        try:
            return _read_after(preamble, file)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, RecursionError) as error:
            raise damaged(path, "its header cannot be read") from error
        except ValueError as error:
            raise damaged(path, str(error)) from None


def is_saved_file(path: StrPath) -> bool:
    """Whether `path` is a regular file that starts as ours do. Pipes are left unread."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def damaged(path: StrPath, reason: str) -> ValueError:
    """The error for a file that starts as ours do and is not sound."""
    return ValueError(
        f"{os.fspath(path)!r} is damaged: {reason}. Restore it from a copy, or save it again"
    )


def _read_after(preamble: bytes, file: BufferedReader) -> Contents:
    # Every length that the file claims is held against its real size before memory is taken.
    size = os.fstat(file.fileno()).st_size
    header_size = _PREAMBLE.unpack(preamble)[2]
    claimed = _PREAMBLE.size + header_size + _DIGEST_SIZE
    if claimed > size:
        raise ValueError(f"it is cut short, at {size:,} bytes of at least {claimed:,}")
    text = file.read(header_size)
    header = json.loads(text.decode())
    if not (isinstance(header["kind"], str) and isinstance(header["settings"], dict)):
        raise TypeError("expected a kind and settings")
    claimed += sum(_byte_count(entry["dtype"], entry["shape"]) for entry in header["arrays"])
    if claimed != size:
        state = "cut short" if claimed > size else "too long"
        raise ValueError(f"it is {state}, at {size:,} bytes where its header claims {claimed:,}")

    digest = hashlib.sha256(preamble + text)
    arrays = {}
    for entry in header["arrays"]:
        arrays[entry["name"]] = array = np.empty(entry["shape"], entry["dtype"])
        file.readinto(_bytes_of(array))
        digest.update(_bytes_of(array))
    if file.read() != digest.digest():
        raise ValueError("its checksum does not match its contents")
    return Contents(header["kind"], header["settings"], arrays)


def _byte_count(dtype: str, shape: list[int]) -> int:
    if not _DTYPES.fullmatch(dtype):
        raise ValueError(f"it lists an array of the unknown type {dtype!r}")
    if not all(type(length) is int and length >= 0 for length in shape):
        raise ValueError(f"it lists an array of the impossible shape {shape!r}")
    return np.dtype(dtype).itemsize * math.prod(shape)


def _portable(name: str, array: NDArray[Any]) -> NDArray[Any]:
    dtype = array.dtype.newbyteorder("<") if array.dtype.kind in "iufU" else array.dtype
    if not _DTYPES.fullmatch(dtype.str):
        raise TypeError(
            f"cannot save the array {name!r} of dtype {array.dtype}: expected booleans, "
            "numbers of at most 64 bits or fixed-width text"
        )
    return np.asarray(array, dtype=dtype, order="C")


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _os_error(code: int, path: StrPath) -> OSError:
    return OSError(code, os.strerror(code), os.fspath(path))
