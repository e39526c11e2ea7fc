"""Guards around PyMaxflow, which cannot be interrupted and exits when an allocation fails."""

import contextlib
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np

from meshcut.arrays import Flags
from meshcut.budget import Budget, Stopped
from meshcut.solution import Status

MOST_NODES = 2**31 - 1
MOST_ARCS = 2**30 - 1
BYTES_PER_NODE = 48
BYTES_PER_ARC = 64

# A cut this small ends within a fraction of a second and takes a few megabytes.
_MOST_ARCS_IN_PROCESS = 100_000
_POLL_SECONDS = 0.05


class Cutter:
    """Runs small cuts here, and large ones in child processes that can be killed or can die.

    Idle children are kept for the next cut, until `close`. A pickled copy keeps none.
    """

    def __init__(self, keep_children: bool = True) -> None:
        self._keep_children = keep_children
        self._idle: list[subprocess.Popen[bytes]] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cutter, (False,)

    def cut(self, size: int, messages: Iterable[Any], budget: Budget) -> tuple[float, Flags]:
        """See `flow_worker.run_cut`. `size` counts nodes and arcs."""
        if size <= _MOST_ARCS_IN_PROCESS:
            from meshcut.engines.flow_worker import run_cut  # deferred: most runs need no cut

            return run_cut(_validated(messages, budget))
        with self._lock:
            child = self._idle.pop() if self._idle else _start_child()
        with ThreadPoolExecutor(1) as courier:
            reply = courier.submit(_exchange, child, _validated(messages, budget))
            try:
                while not wait([reply], _POLL_SECONDS).done:
                    budget.check()
                result = reply.result()
            except BaseException as cause:
                child.kill()
                wait([reply])
                _dismiss(child)
                if isinstance(cause, EOFError | BrokenPipeError | pickle.UnpicklingError):
                    # PyMaxflow's allocator, or the system's, ended the child.
                    raise Stopped(Status.MEMORY_LIMIT) from None
                raise
        with self._lock:
            self._idle.append(child)
        if not self._keep_children:
            self.close()
        return result

    def close(self) -> None:
        with self._lock:
            self._keep_children = False
            while self._idle:
                _dismiss(self._idle.pop())


def _validated(messages: Iterable[Any], budget: Budget) -> Iterator[Any]:
    """PyMaxflow hangs on a NaN capacity, and silently misreads a negative one."""
    for message in messages:
        budget.check()
        if isinstance(message, np.ndarray):
            if not np.isfinite(message).all():
                raise FloatingPointError("a terminal capacity is not finite")
        elif message is not None and not all((side >= 0).all() for side in message[2:]):
            raise FloatingPointError("an arc's capacity is negative or NaN")
        yield message


def _start_child() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("flow_worker.py"))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is the parent's to handle
    )


def _exchange(child: "subprocess.Popen[bytes]", messages: Iterable[Any]) -> tuple[float, Flags]:
    assert child.stdin and child.stdout
    for message in messages:
        pickle.dump(message, child.stdin, pickle.HIGHEST_PROTOCOL)
    child.stdin.flush()
    return pickle.load(child.stdout)


def _dismiss(child: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(BrokenPipeError), child:
        child.kill()
    child.wait()
