"""Large models, other shapes of graph, workers and warm starts. Run it with --long for them all."""

import hashlib
import json
import pickle
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import cases
import models
import numpy as np
import rows

import meshcut

_LARGEST = ("random_field_grid", 1000, 0.6, 0.5)
# The model, ε, and any memory limit.
_QUICK = [
    (("separate_k4s", 100_000, 1.0, 0.1), 1e-6, None),
    (("star", 1_000_000, 0.3, 0.3), 1e-6, None),
]
_LONG = [
    (("barabasi_albert", 100_000, 3, 0.3, 0.3), 1e-6, None),
    (("random_field_grid", 500, 0.6, 0.5), 1e-2, 1.2e9),
    (_LARGEST, 1e-2, None),
]
_NUDGE = 0.01


class _Meter(ThreadPoolExecutor):
    """One worker, which notes each task's CPU time and the bytes that a cluster would send."""

    def __init__(self) -> None:
        super().__init__(1)
        self.tasks: list[float] = []
        self.bytes, self.overhead = 0, 0.0

    def submit(self, task: Callable[[], Any]) -> Future:
        return super().submit(self._metered, task)

    def _metered(self, task: Callable[[], Any]) -> Any:
        self._weigh(task)
        started = time.thread_time()
        result = task()
        self.tasks.append(time.thread_time() - started)
        return self._weigh(result)

    def _weigh(self, cargo: Any) -> Any:
        started = time.thread_time()
        self.bytes += len(pickle.dumps(cargo))
        self.overhead += time.thread_time() - started
        return cargo


def _summary(seconds: float, result: meshcut.Solution) -> dict:
    digest = hashlib.sha256(np.append(result.marginals, [result.log_z, result.log_z_upper]))
    return {"seconds": seconds, "status": result.status, "digest": digest.hexdigest()}


def solve(model: list, epsilon: float, memory_limit: float | None) -> dict:
    built = models.build(*model)
    return _summary(*cases.timed(lambda: meshcut.solve(built, epsilon, memory_limit=memory_limit)))


def one_worker(model: list, epsilon: float) -> dict:
    built = models.build(*model)
    started, busy, driven = time.perf_counter(), time.process_time(), time.thread_time()
    with _Meter() as meter:
        result = meshcut.solve(built, epsilon, executor=meter)
    driver = time.process_time() - busy - sum(meter.tasks) - meter.overhead
    serial = time.thread_time() - driven
    costs = {"tasks": meter.tasks, "driver": driver, "serial": serial, "bytes": meter.bytes}
    seconds = time.perf_counter() - started - meter.overhead
    return _summary(seconds, result) | costs | {"variables": len(built.theta)}


def warm_start(model: list, epsilon: float) -> dict:
    before = models.build(*model)
    theta = before.theta + np.random.default_rng(1).normal(0, _NUDGE, len(before.theta))
    after = meshcut.Model(theta, before.edges, before.weights, before.offset)
    start = meshcut.solve(before, epsilon)
    # In turn, so that a busy spell of the machine slows both.
    runs = [[meshcut.solve(after, epsilon, start=s) for s in (None, start)] for _ in range(11)]
    shares = [warm.stats.seconds["total"] / cold.stats.seconds["total"] for cold, warm in runs]
    return {"share": float(np.median(shares)), "status": runs[-1][1].status}


def _measured(task: str, model: tuple, epsilon: float, **options: object) -> dict:
    print(task, models.title(*model), file=sys.stderr)
    return cases.measure(task, __file__, model=model, epsilon=epsilon, **options)


def _workers(model: tuple) -> str:
    before, one, after = (
        _measured("solve", model, 1e-2, memory_limit=None),
        _measured("one_worker", model, 1e-2),
        _measured("solve", model, 1e-2, memory_limit=None),
    )
    tasks, size = one["tasks"], one["variables"]
    ratios = " and ".join(f"{one['seconds'] / run['seconds']:.2f}×" for run in (before, after))
    is_same = before["digest"] == one["digest"] == after["digest"]
    spent = (f"{1e6 * cpu / size:.1f} µs" for cpu in (sum(tasks), one["driver"], one["serial"]))
    cells = [
        models.title(*model), ratios, "yes" if is_same else "no", len(tasks),
        f"{max(tasks):.2g} s", *spent, f"{one['bytes'] / size:,.0f}",
    ]  # fmt: skip
    header = "Model | Speed-up | Same bits | Tasks | Longest | In tasks | In the driver | Serial"
    return f"""A worker on each core against one worker, at ε = 1e-2, in a run just before it
and a run just after it. The driver has all the cores in each. The last four columns are for each
variable: CPU times, of which "Serial" is the driver's main thread, and bytes sent on a cluster.

{rows.table(header + " | Bytes", [cells])}"""


def measure(long: bool) -> str:
    lines = []
    for model, epsilon, limit in _QUICK + (_LONG if long else []):
        result = _measured("solve", model, epsilon, memory_limit=limit)
        title = models.title(*model) + (f", `memory_limit` {limit / 1e9} GB" if limit else "")
        lines.append(
            [title, rows.short(epsilon), result["status"], rows.sweeps(model, result),
             rows.bp_runs(model, result), rows.seconds(result), rows.memory(result)]
        )  # fmt: skip
    warm, *others = (_measured("warm_start", (*rows.GRID, seed), 1e-3) for seed in range(5))
    shares = ", ".join(f"{other['share']:.2f}" for other in others)
    return f"""## Scale

The last two arguments of the K4s, the star and the Barabási–Albert graph are the Ising coupling
and the deviation of the random fields. [Large models](scale.md) explains tiles and workers.

{rows.table("Model | ε | Status | pygms sweeps | `loopy_bp` runs | Time | Memory", lines)}
{_workers(_LARGEST if long else rows.LARGE_GRID)}
With normal noise of deviation {_NUDGE} added to θ, {models.title(*rows.GRID)} is
{warm["status"]} from the old solution in {warm["share"]:.2f} of the time of a cold solve. That is
the median of eleven pairs of runs. Four other seeds of the model give {shares}.
"""


if __name__ == "__main__":
    if len(sys.argv) == 3:
        meshcut.solve(models.build("random_field_grid", 12, 0.6, 0.1), 0.01)  # loads the kernels
        task = {task.__name__: task for task in (solve, one_worker, warm_start)}[sys.argv[1]]
        print(json.dumps(task(**json.loads(sys.argv[2]))))
    else:
        print(measure("--long" in sys.argv))
