"""Shares one large step among the cores here, in pieces that do not depend on their number."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from numpy.typing import NDArray

from meshcut.runtime.machine import free_addresses, usable_cores

_Result = TypeVar("_Result")
Each = Callable[[Callable[[Any], _Result], Sequence[Any]], list[_Result]]

# More than a usual tile has, since tiles keep the cores busy by themselves.
_ROWS_PER_PIECE = 150_000
# A thread reserves 72 MB, for its stack and its heap, and the C library aborts if that runs short.
_ADDRESSES_PER_THREAD = 2e8

_at_work: list[None] = []  # an entry for each task that is running


def with_room(most: int) -> int:
    """How many of these threads the address space can bear."""
    return int(min(most, free_addresses() / _ADDRESSES_PER_THREAD))


class Threads(ThreadPoolExecutor):
    """Up to `most`, as far as there is room. Where none can take a task, the caller runs it."""

    def __init__(self, most: int) -> None:
        self._count = with_room(most)
        super().__init__(max(self._count, 1), thread_name_prefix="meshcut")

    def submit(self, task: Callable[..., _Result], /, *given: Any, **named: Any) -> Future[_Result]:
        future, claim = Future[_Result](), threading.Lock()

        def run_once() -> None:  # a refused task may have been queued all the same
            if claim.acquire(blocking=False) and future.set_running_or_notify_cancel():
                try:
                    future.set_result(_counted(partial(task, *given, **named)))
                except BaseException as error:
                    future.set_exception(error)

        if self._count > 0:
            with suppress(RuntimeError):  # a limit on threads, or the main thread has ended
                super().submit(run_once)
                return future
        run_once()
        return future


@contextmanager
def team(most: int) -> Iterator[Each[Any]]:
    """A `map` on up to this many threads, of which the caller is one.

    The others end with the block, so no fork inherits them.
    """
    if most < 2 or (size := min(most, usable_cores() // max(len(_at_work), 1))) < 2:
        yield lambda work, pieces: list(map(work, pieces))
        return

    def each(work: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
        results, left = [None] * len(pieces), list(pieces)
        waiting = enumerate(left)

        def take_pieces() -> None:
            try:
                for number, piece in waiting:
                    results[number] = work(piece)
            finally:
                left.clear()  # after an error, no other thread begins a piece

        try:
            shares = [helpers.submit(take_pieces) for _ in range(min(size, len(pieces)) - 1)]
            _counted(take_pieces)
        finally:
            left.clear()  # nor after Ctrl-C, which may come while a helper starts
        for share in shares:
            share.result()
        return results

    with Threads(size - 1) as helpers:
        yield each


def _counted(task: Callable[[], _Result]) -> _Result:
    _at_work.append(None)
    try:
        return task()
    finally:
        _at_work.pop()


def mapped(work: Callable[[Any], _Result], pieces: Sequence[Any], rows: int) -> list[_Result]:
    """The work on each piece: on threads, if the pieces have enough rows between them."""
    with team(len(pieces) if rows > _ROWS_PER_PIECE else 1) as each:
        return each(work, pieces)


def by_rows(kernel: Callable[..., object], arrays: Sequence[NDArray[Any]], *shared: Any) -> None:
    """kernel(*arrays, *shared), where no row of the arrays depends on another."""
    if (rows := len(arrays[0])) <= _ROWS_PER_PIECE:
        kernel(*arrays, *shared)
        return
    step = math.ceil(rows / 2 / math.ceil(rows / 2 / _ROWS_PER_PIECE))  # an even number of pieces
    pieces = [[array[first : first + step] for array in arrays] for first in range(0, rows, step)]
    mapped(lambda piece: kernel(*piece, *shared), pieces, rows)
