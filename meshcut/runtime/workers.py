"""Runs independent tasks: here, on threads, or on the caller's executor."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from itertools import islice
from typing import Any, TypeVar

from meshcut.runtime.budget import Budget, Stopped
from meshcut.runtime.machine import as_executor, usable_cores
from meshcut.runtime.threads import Threads

_Result = TypeVar("_Result")
Task = Callable[[], _Result]

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 0.4
_MOST_QUEUED = 1024


class Workers:
    """Whatever the executor loses or refuses runs on this machine's threads instead."""

    def __init__(self, executor: Any, budget: Budget) -> None:
        self._given, self._budget = as_executor(executor), budget
        self._threads = Threads(usable_cores())

    def run(
        self,
        tasks: Iterable[Task[_Result]],
        task_bytes: float = 0.0,
        memory: float = math.inf,
        are_brief: bool = False,
    ) -> Iterator[_Result]:
        """Yield each task's result, in order. Raises `Stopped` if the budget ends before one comes.

        On this machine, no more tasks run at once than `memory` has room for. Brief ones take
        turns, since they are mostly Python, and threads would only wait for each other.
        """
        if self._given is None and (are_brief or (isinstance(tasks, list) and len(tasks) == 1)):
            yield from (task() for task in tasks)
            return
        local = isinstance(self._given, futures.ThreadPoolExecutor | futures.ProcessPoolExecutor)
        most = _MOST_QUEUED
        if local or self._given is None:
            most = max(int(min(most, memory / max(task_bytes, 1))), 1)
        running: dict[futures.Future[_Result], tuple[int, Task[_Result] | None]] = {}
        finished: dict[int, _Result] = {}
        waiting, wanted, give_up_at = enumerate(tasks), 0, math.inf
        try:
            while True:
                reason = self._budget.stop_reason()
                for number, task in islice(waiting, 0 if reason else most - len(running)):
                    future, is_away = self._submit(task)
                    running[future] = number, task if is_away else None
                if reason:
                    # Another process cannot see Ctrl-C, so its tasks get only a moment.
                    give_up_at = min(give_up_at, time.monotonic() + _GRACE_SECONDS)
                    if time.monotonic() > give_up_at or not running:
                        raise Stopped(reason)
                elif not running:
                    return
                for future in futures.wait(running, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
                    number, sent_away = running.pop(future)
                    if sent_away and (future.cancelled() or future.exception()):
                        running[self._threads.submit(sent_away)] = number, None
                    else:
                        finished[number] = future.result()
                while wanted in finished:
                    yield finished.pop(wanted)
                    wanted += 1
        finally:
            for future in running:
                future.cancel()

    def _submit(self, task: Callable[[], _Result]) -> tuple[futures.Future[_Result], bool]:
        if self._given is not None:
            try:
                return self._given.submit(task), True
            except Exception:  # a broken pool or a closed client, each with errors of its own
                self._given = None
        return self._threads.submit(task), False

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
