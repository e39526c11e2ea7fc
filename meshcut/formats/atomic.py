"""Output files: checked before the work, and then either complete or as they were before."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from meshcut.errors import ArgumentError, FormatError

PathLike = str | os.PathLike[str]


def checked_path(path: object, name: str = "path") -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise ArgumentError(f"{name} must be a file name, not {path!r:.60}")
    return Path(path)


def check_outputs(outputs: Iterable[object], inputs: Iterable[object] = ()) -> None:
    """Refuse an output that cannot be written, is named twice, or would replace an input.

    The input "-" is the file that standard input was redirected from. Whatever else names no file,
    such as None, is passed over.
    """
    read, written = {_identity(name) for name in inputs} - {None}, set()
    for name in (x for x in outputs if isinstance(x, str | os.PathLike) and x != "-"):
        target = os.path.realpath(checked_path(name))
        if _identity(target) in read:
            raise ArgumentError(f"{name} is one of the inputs; write to another file")
        if target in written:
            raise ArgumentError(f"{name} is named twice; the outputs need different files")
        written.add(target)
        if fault := _why_unwritable(name, target):
            raise FormatError(f"cannot write {name}: {fault}")


def _identity(name: object) -> tuple[int, int] | None:
    """What all the names of one existing file have in common."""
    if isinstance(name, str | os.PathLike):
        with suppress(OSError, ValueError, AttributeError):  # also if there is no standard input
            status = os.stat(sys.stdin.fileno() if name == "-" else name)
            return status.st_dev, status.st_ino
    return None


def has_content(path: PathLike) -> bool:
    """Whether writing here would replace something."""
    return path != "-" and os.path.isfile(path) and os.path.getsize(path) > 0


def _why_unwritable(name: PathLike, target: str) -> str | None:
    folder = os.path.dirname(target)
    if os.path.isdir(target) or str(name).endswith(os.sep):
        return "it is a folder; give a file name"
    if os.path.exists(name) and not os.access(name, os.W_OK):
        return "it is read-only; write to another file"
    if _is_device(name):
        return None
    if not os.path.isdir(folder):
        return f"there is no folder {Path(name).parent}; create it"
    return None if os.access(folder, os.W_OK) else "its folder is read-only; write to another"


def _is_device(path: PathLike) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file beside `path`, which replaces it if the block ends without error."""
    target = checked_path(path)
    check_outputs([target])
    try:
        if _is_device(target):
            yield target  # a pipe or a device must not be replaced
            return
        target = Path(os.path.realpath(target))
        temporary = target.with_name(f".meshcut-{os.urandom(6).hex()}{target.suffix}")
        temporary.touch(exist_ok=False)
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as cause:
        raise FormatError(f"cannot write {path}: {cause.strerror or cause}") from None
