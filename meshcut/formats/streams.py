"""The bytes and text of files, standard input and output, compressed or not."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import traceback
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import takewhile
from typing import IO, Any

import webencodings

from meshcut.errors import ArgumentError, FormatError, LimitError, printable
from meshcut.formats.atomic import PathLike, atomic_path, checked_path
from meshcut.formats.limits import FREE_EXPANSION, LARGEST_EXPANSION_RATIO, check_limit

_BLOCK = 1 << 20
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u2060\ufeff]")
_ODD_SPACE = re.compile("[\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]")
# The first bytes of a ZIP archive, an old Excel workbook, a NumPy array and a Parquet file.
_BINARY = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x93NUMPY", b"PAR1\x15")
NOT_TEXT = (
    "this is a binary file, such as a workbook, an array, MATLAB or R data or a ZIP archive, or "
    "else it is damaged; save a table or a matrix as CSV, and unpack an archive"
)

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

Note = Callable[[str], object]


@dataclass
class Options:
    """What the caller of `read` or `write` has said, as each format receives it."""

    format: str = ""
    on_note: Note | None = None
    evidence: PathLike | Mapping[Any, int] | None = None
    beta: float | None = None
    vartype: str | None = None  # a file may say so itself, which then holds for the evidence
    nodes: PathLike | None = None
    zero_floor: float | None = None
    encoding: str | None = None
    repeats: str | None = None

    def note(self, sentence: str) -> None:
        """Say what was assumed, to a caller who asked."""
        if self.on_note:
            self.on_note(sentence)

    def warn(self, sentence: str) -> None:
        """Say what was ignored or lost. A caller who did not ask gets a warning at their line."""
        if self.on_note:
            self.on_note(sentence)
            return
        frames = traceback.walk_stack(sys._getframe())
        modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
        own = list(takewhile(lambda name: name.startswith("meshcut."), modules))
        warnings.warn(printable(sentence), stacklevel=len(own) + 1)


@dataclass(frozen=True)
class Source:
    """The decompressed content of an input, its name for messages, and how to read it."""

    name: str
    content: bytes
    options: Options
    encoding: webencodings.Encoding

    def text(self) -> str:
        """The content with plain line ends, spaces and minus signs."""
        return as_seen(with_newlines(self.exact_text())).replace("−", "-")

    def exact_text(self) -> str:
        """The content as it is, for formats that hold labels."""
        # MATLAB's, R's and most other binary files have a run of zero bytes near their start.
        has_zeros = b"\0\0\0" in self.content[:256] and "32" not in self.encoding.name
        if has_zeros or self.content.startswith(_BINARY):
            raise self.error(NOT_TEXT)
        try:
            return str(webencodings.decode(self.content, self.encoding, "strict")[0])
        except UnicodeError as cause:
            raise self.error(
                f"this is not {self.encoding.name.upper()} text; name its encoding, such as "
                "--encoding cp1252 for a CSV from Windows (encoding= in Python), or save it as "
                '"CSV UTF-8"',
                self.content.count(b"\n", 0, getattr(cause, "start", 0)) + 1,
            ) from None

    def where(self, line: int | None = None) -> str:
        return self.name if line is None else f"{self.name}, line {line}"

    def error(self, message: str, line: int | None = None) -> FormatError:
        if r"\x00" in message:
            message += r" (\x00 means damage, or UTF-16 that needs --encoding utf-16le)"
        return FormatError(f"{self.where(line)}: {message}")

    def note(self, sentence: str) -> None:
        self.options.note(f"{self.name}: {sentence}")

    def warn(self, sentence: str) -> None:
        self.options.warn(f"{self.name}: {sentence}")


def as_seen(text: str) -> str:
    """Text as it looks: every kind of space is a space, and what is invisible is gone."""
    return text if text.isascii() else _ODD_SPACE.sub(" ", _INVISIBLE.sub("", text))


def with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def extension(path: PathLike) -> str:
    """The lower-case extension, under any that names a compression."""
    file = checked_path(path)
    if file.suffix.lower() in _COMPRESSORS:
        file = file.with_suffix("")
    return file.suffix.lower()


def read_source(path: PathLike, options: Options | None = None) -> Source:
    """Read a file, or standard input for "-". A byte-order mark overrules the encoding."""
    file, options, is_stdin = checked_path(path), options or Options(), path == "-"
    name = "standard input" if is_stdin else str(path)
    codec = "utf-8" if options.encoding is None else options.encoding
    try:
        "".encode(codec)  # some of Python's codecs are not for text
    except (LookupError, TypeError, ValueError):
        raise ArgumentError(f"encoding must be a name such as cp1252, not {codec!r}") from None
    if is_stdin and sys.stdin is None:
        raise FormatError("cannot read standard input: it is closed; give a file name")
    try:
        if not is_stdin:
            check_limit(file.stat().st_size, "bytes", name)
        with nullcontext(sys.stdin.buffer) if is_stdin else file.open("rb") as stream:
            content = _decompressed(_read_all(stream, name), name)
    except OSError as cause:
        raise FormatError(f"cannot read {name}: {cause.strerror or cause}") from None
    return Source(name, content, options, webencodings.Encoding(codec, codecs.lookup(codec)))


def _decompressed(content: bytes, name: str) -> bytes:
    for magic, decompressor in _DECOMPRESSORS.items():
        if content.startswith(magic):
            try:
                return _read_all(decompressor(packed := io.BytesIO(content)), name, packed)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as cause:
                fault = f"the compressed file is truncated or damaged ({cause})"
                raise FormatError(f"{name}: {fault}; copy it again") from None
    return content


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
    if path == "-":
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
