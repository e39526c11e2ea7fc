"""Seconds spent, by phase."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._started = time.perf_counter()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] += time.perf_counter() - started

    def add(self, other: "Stopwatch") -> None:
        for name, seconds in other.seconds.items():
            self.seconds[name] += seconds

    def summary(self) -> dict[str, float]:
        return {**self.seconds, "total": time.perf_counter() - self._started}
