"""The container of meshcut's .npz files: a versioned JSON header and plain arrays, no pickles."""

import io
import json
import math
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from meshcut.errors import FormatError, LimitError
from meshcut.formats import limits
from meshcut.formats.atomic import PathLike
from meshcut.formats.plain_data import strict_json
from meshcut.formats.streams import NOT_TEXT, Source, output_stream

MAGIC = b"PK\x03\x04"
_KINDS = ("meshcut-model", "meshcut-solution", "meshcut-certificate")
_COPIES_WHILE_READING = 2
# zipfile holds only these methods to the size that a member declares.
_SAFE_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED


@contextmanager
def reporting_damage(source: Source) -> Iterator[None]:
    """zipfile, NumPy and the code that uses their results raise all sorts for a damaged file."""
    try:
        yield
    except (FormatError, LimitError, MemoryError):
        raise
    except Exception as cause:
        detail = f"it lacks {cause}" if isinstance(cause, KeyError) else str(cause)[:200]
        raise source.error(f"the file is truncated or damaged ({detail}); save it again") from None


def require_format(source: Source, header: Any, name: str, version: int) -> None:
    found = header.get("format") if isinstance(header, dict) else None
    if found != name:
        other = f" but a {found}" if found in _KINDS else ""
        raise source.error(
            f"this is not a {name} file{other}; meshcut.read opens what meshcut.write wrote, and "
            "meshcut.load_solution what meshcut.save_solution wrote"
        )
    require_version(source, header.get("version"), version)


def require_version(source: Source, found: Any, version: int, line: int | None = None) -> None:
    if type(found) is not int or found < 1:
        raise source.error(f"the format version {found!r:.40} is not valid; save it again", line)
    if found > version:
        raise source.error(
            f"it has format version {found}, and this release reads up to version {version}; "
            "upgrade with `pip install .` in a newer clone of the repository",
            line,
        )


def write_archive(path: PathLike, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    content, text = io.BytesIO(), strict_json(header).encode()
    np.savez_compressed(content, header=np.frombuffer(text, np.uint8), **arrays)
    with output_stream(path) as stream:
        stream.write(content.getbuffer())


class Archive:
    """The members of a .npz, each unpacked only when asked for. Use it while `reporting_damage`."""

    def __init__(self, source: Source) -> None:
        self.zip = zipfile.ZipFile(io.BytesIO(source.content))
        self.members = {item.filename.removesuffix(".npy"): item for item in self.zip.infolist()}
        if any(item.compress_type not in _SAFE_METHODS for item in self.members.values()):
            raise source.error("its arrays must be stored or deflated, as by numpy.savez")

    def array(self, name: str) -> NDArray[Any]:
        with self.zip.open(item := self.members[name]) as member:
            return read_npy(member, item.file_size)

    def header(self) -> Any:
        return json.loads(self.array("header").tobytes()) if "header" in self.members else None


def read_archive(source: Source, name: str, version: int, counted: dict[str, str]) -> Any:
    """The header's fields and the arrays. `counted` names the limit on an array's length."""
    with reporting_damage(source):
        archive, size = Archive(source), 0
        items = archive.members.values()
        if not any(item.filename.endswith(".npy") for item in items):
            raise source.error(NOT_TEXT)
        limits.check_limit(sum(item.file_size for item in items), "bytes", source.name)
        # Arrays that are too large as floats are refused before any is loaded.
        for key, item in archive.members.items():
            with archive.zip.open(item) as member:
                size += 8 * _entries(member, item.file_size, counted.get(key), source.name)
        if size > limits.FREE_EXPANSION + limits.LARGEST_ARCHIVE_RATIO * len(source.content):
            raise LimitError(
                f"{source.name}: its arrays expand past the limit of "
                f"{limits.LARGEST_ARCHIVE_RATIO:,} times its size; save it again"
            )
        limits.require_memory(_COPIES_WHILE_READING * size, source.name)
        require_format(source, header := archive.header(), name, version)
        return {**header, **{key: archive.array(key) for key in archive.members if key != "header"}}


def _entries(file: IO[bytes], size: int, counts: str | None = None, where: str = "") -> int:
    """How many numbers a .npy file declares. `counts` names the limit on its first axis."""
    with warnings.catch_warnings(action="ignore"):  # a damaged header can look like an old one
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if counts and shape:
        limits.check_limit(shape[0], counts, where)
    # NumPy allocates what the header promises, so hold that to what the file stores.
    if dtype.kind not in "biuf" or not 0 <= math.prod(shape) * dtype.itemsize <= size:
        raise ValueError("its content is not a whole array of numbers")
    return math.prod(shape)


def read_npy(file: IO[bytes], size: int) -> NDArray[Any]:
    """The array of numbers in a .npy file of `size` bytes."""
    _entries(file, size)
    file.seek(0)
    with warnings.catch_warnings(action="ignore"):
        return np.lib.format.read_array(file, allow_pickle=False)
