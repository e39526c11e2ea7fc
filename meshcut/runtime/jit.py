"""The settings that every compiled kernel shares."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from meshcut.runtime import clock
from meshcut.runtime.kernel_cache import KernelCache

_Function = TypeVar("_Function", bound=Callable[..., Any])

# No fastmath: the rounding allowance and the compensated sums rely on IEEE arithmetic.
_SETTINGS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _CompileTimer(event.Listener):
    """Stops the clock while one of this package's kernels is being compiled."""

    def on_start(self, started: Any) -> None:
        if isinstance(started.data["dispatcher"]._cache, KernelCache):
            clock.pause()

    def on_end(self, ended: Any) -> None:
        if isinstance(ended.data["dispatcher"]._cache, KernelCache):
            clock.resume()


event.register("numba:compile", _CompileTimer())


def at_first_compilation(action: Callable[[Any], object]) -> AbstractContextManager[None]:
    """Within the block, call `action` once, with the first function that Numba has to compile."""

    class Listener(event.RecordingListener):
        def on_start(self, started: Any) -> None:
            if not self.buffer:
                action(started.data["dispatcher"])
            super().on_start(started)

    return event.install_listener("numba:compile", Listener())


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, and cache it on disk."""
    return _cached(function, _SETTINGS)


def in_place(function: _Function) -> _Function:
    """A kernel that makes no array and returns none, nor do the formulas that it calls.

    So it need not count references, which for a named group can cost more than the arithmetic.
    """
    return _cached(function, _SETTINGS | {"_nrt": False})


def formula(function: _Function) -> _Function:
    """Compile a small function that only kernels call, to be inlined into them."""
    settings = {"forceinline": True, "no_cpython_wrapper": True, **_SETTINGS}
    return cast(_Function, numba.njit(**settings)(function))


def _cached(function: _Function, settings: dict[str, Any]) -> _Function:
    compiled: Any = numba.njit(**settings)(function)
    compiled._cache = KernelCache(compiled)
    return cast(_Function, compiled)


def cache_is_writable() -> bool:
    """Whether there is a folder in which to keep compiled kernels."""
    return KernelCache(numba.njit(cache_is_writable)).cache_path is not None
