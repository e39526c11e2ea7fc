"""Writing a file so that it is either complete or as it was before."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from meshcut.errors import ArgumentError, FormatError

PathLike = str | os.PathLike[str]


def checked_path(path: object, name: str = "path") -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise ArgumentError(f"{name} must be a file name, not {path!r:.60}")
    return Path(path)


def protect_inputs(inputs: Iterable[object], outputs: Iterable[object]) -> None:
    """Refuse an output that would replace an input. Whatever names no file is passed over."""

    def files(names: Iterable[object]) -> dict[str, object]:
        paths = (name for name in names if isinstance(name, str | os.PathLike) and name != "-")
        return {os.path.realpath(checked_path(path)): path for path in paths}

    read = files(inputs)
    for target, name in files(outputs).items():
        if target in read:
            raise ArgumentError(f"{name} is one of the inputs; write to another file")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file beside `path`, which replaces it if the block ends without error."""
    target = checked_path(path)
    try:
        if target.is_dir():
            raise FormatError(f"cannot write {path}: it is a folder; give a file name")
        if target.exists() and not target.is_file():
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
    except FileNotFoundError:
        raise FormatError(f"cannot write {path}: its folder does not exist; create it") from None
    except OSError as cause:
        raise FormatError(f"cannot write {path}: {cause.strerror or cause}") from None
