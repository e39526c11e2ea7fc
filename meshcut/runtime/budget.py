"""Limits on time and memory, and Ctrl-C, as one object that long loops poll."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Any

from meshcut.arrays import positive_number
from meshcut.runtime import clock
from meshcut.runtime.machine import free_memory

_SHARE_OF_FREE_MEMORY = 0.5


class Status(StrEnum):
    """Why a solver stopped. The bracket is valid under every status.

    Each member equals its name in lower case, as a string.

    Attributes
    ----------
    CERTIFIED
        The gap is as small as was asked for.
    TIME_LIMIT, MEMORY_LIMIT
        That limit left no room for another step.
    PRECISION_LIMIT
        Rounding keeps the gap open.
    STALLED
        No method that applies narrows the gap further.
    INTERRUPTED
        The user pressed Ctrl-C.
    MESH_OPTIMAL
        `solve_on_mesh` found the best point of its mesh.

    Examples
    --------
    >>> import meshcut
    >>> meshcut.Status.TIME_LIMIT == "time_limit"
    True
    """

    CERTIFIED = "certified"
    TIME_LIMIT = "time_limit"
    MEMORY_LIMIT = "memory_limit"
    PRECISION_LIMIT = "precision_limit"
    STALLED = "stalled"
    INTERRUPTED = "interrupted"
    MESH_OPTIMAL = "mesh_optimal"


class Stopped(Exception):
    """Unwinds a computation to the caller that holds its best valid result.

    A stall has a `cause`, in words for the user.
    """

    def __init__(self, status: Status, cause: str = "") -> None:
        super().__init__(status)
        self.status, self.cause = status, cause


def memory_allowed(memory_limit: float | None) -> float:
    """The caller's limit in bytes, or by default a share of what this process can still take."""
    if memory_limit is None or memory_limit == math.inf:
        return _SHARE_OF_FREE_MEMORY * free_memory()
    return positive_number(memory_limit, "memory_limit")


def describe_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"


class Budget:
    """What one run may spend. Time spent compiling kernels is not charged.

    A pickled copy keeps the seconds that were left, and follows the clock of its new process.
    """

    def __init__(self, time_limit: float | None = None, memory_limit: float | None = None) -> None:
        unlimited = time_limit is None or time_limit == math.inf
        seconds = math.inf if unlimited else positive_number(time_limit, "time_limit")
        self._deadline = clock.now() + seconds
        self._compiled_before = clock.compile_seconds()
        self.memory = memory_allowed(memory_limit)
        self.interrupted = False

    @property
    def seconds_left(self) -> float:
        return self._deadline - clock.now()

    @property
    def compile_seconds(self) -> float:
        """The time that this process has spent compiling kernels since the budget began."""
        return clock.compile_seconds() - self._compiled_before

    def stop_reason(self) -> Status | None:
        if self.interrupted:
            return Status.INTERRUPTED
        return Status.TIME_LIMIT if self.seconds_left < 0 else None

    def share(self, seconds: float) -> "Budget":
        """A budget for one step: it stops after these seconds, or when this one does."""
        return _Share(self, seconds)

    def hold_back(self, seconds: float) -> None:
        """Stop this much sooner, to leave time for work that cannot be cut short."""
        self._deadline -= seconds

    def check(self) -> None:
        """Raise `Stopped` once the time is up or the user has pressed Ctrl-C."""
        if reason := self.stop_reason():
            raise Stopped(reason)

    @contextmanager
    def catching_ctrl_c(self) -> Iterator[None]:
        """Turn the first Ctrl-C into a stop at the next poll. A second one raises as usual."""
        if (
            threading.current_thread() is not threading.main_thread()
            or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
        ):
            yield
            return

        def note_interrupt(*_: object) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, note_interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def __getstate__(self) -> dict[str, Any]:
        spans = {"_deadline": self.seconds_left, "_compiled_before": -self.compile_seconds}
        return vars(self) | spans

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._deadline += clock.now()
        self._compiled_before += clock.compile_seconds()


class _Share(Budget):
    def __init__(self, whole: Budget, seconds: float) -> None:
        self._whole, self.memory, self.interrupted = whole, whole.memory, False
        self._deadline = min(whole._deadline, clock.now() + seconds)
        self._compiled_before = clock.compile_seconds()

    def stop_reason(self) -> Status | None:
        return self._whole.stop_reason() or super().stop_reason()
