"""The bytes and text of files, standard input and output, compressed or not."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import IO, Any

from meshcut.errors import FormatError, LimitError
from meshcut.formats.atomic import PathLike, atomic_path, checked_path
from meshcut.formats.limits import FREE_EXPANSION, LARGEST_EXPANSION_RATIO, check_limit

STANDARD_STREAM = "-"
_BLOCK = 1 << 20

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_COMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
    ".xz": lambda file: lzma.LZMAFile(file, "wb", preset=2),  # noqa: SIM115
}


@dataclass(frozen=True)
class Source:
    """The decompressed content of an input, and its name for messages."""

    name: str
    content: bytes

    def text(self) -> str:
        """The content with every kind of line end as a newline."""
        try:
            return io.TextIOWrapper(io.BytesIO(self.content), encoding="utf-8-sig").read()
        except UnicodeDecodeError as cause:
            line = cause.object.count(b"\n", 0, cause.start) + 1
            raise self.error(
                'this is not UTF-8 text; save the file with the UTF-8 encoding ("CSV UTF-8" in a '
                "spreadsheet)",
                line,
            ) from None

    def where(self, line: int | None = None) -> str:
        return self.name if line is None else f"{self.name}, line {line}"

    def error(self, message: str, line: int | None = None) -> FormatError:
        return FormatError(f"{self.where(line)}: {message}")


def extension(path: PathLike) -> str:
    """The lower-case extension, under any that names a compression."""
    file = checked_path(path)
    if file.suffix.lower() in _COMPRESSORS:
        file = file.with_suffix("")
    return file.suffix.lower()


def read_source(path: PathLike) -> Source:
    """Read a file, or standard input for "-"."""
    file = checked_path(path)
    is_stdin = path == STANDARD_STREAM
    name = "standard input" if is_stdin else str(path)
    if is_stdin and sys.stdin is None:
        raise FormatError("cannot read standard input: it is closed; give a file name")
    try:
        if not is_stdin:
            check_limit(os.stat(file).st_size, "bytes", name)
        with nullcontext(sys.stdin.buffer) if is_stdin else file.open("rb") as stream:
            content = _read_all(stream, name)
    except OSError as cause:
        raise FormatError(f"cannot read {name}: {cause.strerror or cause}") from None
    for magic, decompressor in _DECOMPRESSORS.items():
        if content.startswith(magic):
            packed = io.BytesIO(content)
            try:
                return Source(name, _read_all(decompressor(packed), name, packed))
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as cause:
                raise FormatError(
                    f"{name}: the compressed file is truncated or damaged ({cause}); copy it again"
                ) from None
    return Source(name, content)


def _read_all(stream: IO[bytes], name: str, packed: IO[bytes] | None = None) -> bytes:
    content = io.BytesIO()
    while block := stream.read(_BLOCK):
        size = content.tell() + len(block)
        check_limit(size, "bytes", name)
        if packed and size > FREE_EXPANSION + LARGEST_EXPANSION_RATIO * packed.tell():
            raise LimitError(
                f"{name}: it expands past the limit of {LARGEST_EXPANSION_RATIO} times its "
                "compressed size; if it is a real model, decompress it first"
            )
        content.write(block)
    return content.getvalue()


@contextmanager
def output_stream(path: PathLike) -> Iterator[IO[bytes]]:
    """An atomically written file, compressed if its name says so, or standard output for "-"."""
    if path == STANDARD_STREAM:
        if sys.stdout is None:
            raise FormatError("cannot write standard output: it is closed; give a file name")
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    compressor = _COMPRESSORS.get(checked_path(path).suffix.lower(), nullcontext)
    with atomic_path(path) as temporary, temporary.open("wb") as file, compressor(file) as stream:
        yield stream


def write_text(path: PathLike, pieces: Iterable[str]) -> None:
    with output_stream(path) as stream:
        stream.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
