"""Keeps compiled kernels on disk, and never serves one that was built from other code.

Numba's own cache watches only the kernel's file, and fails when its folder does. Here an entry is
sealed with a digest of everything that went into it. One that does not match is compiled again.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.dispatcher import Dispatcher

_PACKAGE = __name__.partition(".")[0]
_TOOLS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
EXTENDING_FILES = "atomic.py", "simd.py"


class KernelCache(NullCache):
    """One file for each signature. Whatever goes wrong with it costs only a compilation."""

    def __init__(self, kernel: Dispatcher) -> None:
        self._kernel = kernel
        # Their operators reach a kernel by type, under no name. Read now, they are as imported.
        with suppress(OSError):
            _extensions()

    @property
    def cache_path(self) -> str | None:
        """None if no folder can be written."""
        with suppress(RuntimeError):
            return CompileResultCacheImpl(self._kernel.py_func).locator.get_cache_path()
        return None

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):
            store, path = self._place(signature, context.codegen())
            seal, _, payload = path.read_bytes().partition(b"\n")
            if seal == self._seal(payload):
                return store.rebuild(context, pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Numba raises RuntimeError when it finds no folder to write in.
        with suppress(OSError, RuntimeError):
            store, path = self._place(signature, compiled.codegen)
            if store.check_cachable(compiled):
                payload = serialize.dumps(store.reduce(compiled))
                draft = path.with_suffix(f".{uuid.uuid4().hex}")
                try:
                    draft.write_bytes(self._seal(payload) + b"\n" + payload)
                    draft.replace(path)
                finally:
                    draft.unlink(missing_ok=True)

    def _place(self, signature: Any, codegen: Any) -> tuple[CompileResultCacheImpl, Path]:
        function = self._kernel.py_func
        store = CompileResultCacheImpl(function)
        variant = _digest(
            sys.implementation.cache_tag,
            codegen.magic_tuple(),
            _spelled_out(signature),
            *_ingredients(_enclosed(function), (), set()),
        )
        name = f"{function.__module__}.{function.__name__}-{variant[:24]}.nbc"
        return store, Path(store.locator.get_cache_path(), name)

    def _seal(self, payload: bytes) -> bytes:
        tools = _TOOLS, numba.config.BOUNDSCHECK, _extensions()  # type: ignore[attr-defined]
        ingredients = _ingredients(self._kernel, (), set())
        return _digest(tools, *ingredients, hashlib.sha256(payload).digest()).encode()


def _ingredients(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[Any]:
    """What Numba takes from `value`, as it is in memory: a file may have changed since its import.

    `names` are those that the code which refers to `value` looks up.
    """
    if isinstance(value, Dispatcher):
        function = value.py_func
        yield function.__module__, function.__qualname__
        if value not in seen:
            seen.add(value)
            names = tuple(_names(function.__code__))
            yield sorted(value.targetoptions.items()), value.locals
            own = function.__code__, function.__defaults__, _enclosed(function)
            yield from _ingredients((*own, _looked_up(function.__globals__, names)), names, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames
        yield from _ingredients(value.co_consts, names, seen)
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", None)
        for item in value:
            yield from _ingredients(item, names, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, ModuleType):
        yield value.__name__
        if value.__name__.partition(".")[0] == _PACKAGE and (value, names) not in seen:
            seen.add((value, names))
            yield from _ingredients(_looked_up(vars(value), names), names, seen)
    elif isinstance(value, type) and hasattr(value, "_field_defaults"):
        defaults = tuple(value._field_defaults.items())
        yield from _ingredients((value.__module__, value._fields, defaults), names, seen)  # type: ignore[attr-defined]
    elif callable(value):
        home = getattr(value, "__module__", None) or ""
        yield home, getattr(value, "__name__", None) or str(value)
    else:
        yield value


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _looked_up(namespace: dict[str, Any], names: tuple[str, ...]) -> tuple[Any, ...]:
    return tuple((name, namespace[name]) for name in names if name in namespace)


def _enclosed(function: Any) -> tuple[Any, ...]:
    return tuple(cell.cell_contents for cell in function.__closure__ or ())


def _spelled_out(kind: Any) -> Any:
    """A Numba type, or several, with the field names that its own name leaves out."""
    if not isinstance(kind, Iterable):
        return str(kind)
    named = getattr(kind, "instance_class", None), getattr(kind, "fields", None)
    return named, [_spelled_out(item) for item in kind]


@cache
def _extensions() -> str:
    """Return a digest of the files that may extend Numba."""
    folder = resources.files(_PACKAGE) / "runtime"
    return _digest(*((folder / name).read_bytes() for name in EXTENDING_FILES))


def _digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()
