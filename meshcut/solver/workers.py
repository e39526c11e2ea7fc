"""Runs one round of several regions: here, on threads, or on the caller's executor."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from typing import TypeVar

from meshcut.budget import Budget

_Result = TypeVar("_Result")

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 0.4


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers:
    def __init__(self, executor: Executor | None, budget: Budget) -> None:
        self._given, self._budget = executor, budget
        self._threads = ThreadPoolExecutor(usable_cores(), thread_name_prefix="meshcut")

    def run(self, tasks: Sequence[Callable[[], _Result]]) -> list[_Result | None]:
        """Each task's result, or None for one abandoned because the budget ran out."""
        if self._given is None and len(tasks) == 1:
            return [tasks[0]()]
        futures = [(self._given or self._threads).submit(task) for task in tasks]
        try:
            # Another process cannot see Ctrl-C, so its tasks get only a moment to finish.
            give_up_at = None
            while wait(futures, _POLL_SECONDS).not_done:
                if give_up_at is None and self._budget.stop_reason():
                    give_up_at = time.monotonic() + _GRACE_SECONDS
                if give_up_at is not None and time.monotonic() > give_up_at:
                    break
            return [future.result() if future.done() else None for future in futures]
        finally:
            for future in futures:
                if not future.done():
                    future.cancel()

    def locally(self, tasks: Sequence[Callable[[], _Result]]) -> list[_Result]:
        """Each task's result, from this machine's threads."""
        return [future.result() for future in [self._threads.submit(task) for task in tasks]]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
