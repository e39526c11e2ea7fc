"""Measures meshcut beside its peers, and writes docs/benchmarks.md. Run it on an idle machine."""

import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

import cases
import models
import reading
from llvmlite.binding import get_host_cpu_name

from meshcut.solver.workers import usable_cores

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"

GRID, LARGE_GRID = ("random_field_grid", 100, 0.6, 0.5), ("random_field_grid", 316, 0.6, 0.5)
IMAGE, LARGE_IMAGE = ("noisy_image", 256, 1.0, 1.5), ("noisy_image", 1000, 0.6, 1.0)
UAI = [
    (name,)
    for name in ("Segmentation_11", "Segmentation_12", "Segmentation_16", "DBN_14", "DBN_16")
]
# Each model's ε, and the interval in which its optimum is known to lie.
KNOWN = {
    UAI[0]: (1e-6, -55.343084320, 1e-6),
    UAI[1]: (1e-6, -23.687548060, 1e-6),
    UAI[2]: (1e-6, -88.682130497, 1e-6),
    UAI[3]: (1e-6, 348.048169494, 1e-6),
    UAI[4]: (1e-6, 382.466099452, 1e-6),
    GRID: (1e-3, 12274.588530, 1e-3),
    IMAGE: (1e-3, 152186.105931, 1e-3),
    LARGE_GRID: (1e-2, None, None),
    LARGE_IMAGE: (1e-3, 2138050.442876, 1e-3),
}


@cache
def solved(model: tuple, epsilon: float, engine: str = "auto", without: str | None = None) -> dict:
    print(f"solving {models.title(*model)} to {epsilon:g}, {engine}", file=sys.stderr)
    result = cases.measure("solve", model=model, epsilon=epsilon, engine=engine, without=without)
    _, value, width = KNOWN.get(model, (None, None, None))
    if value is not None and not result["log_z"] - width <= value <= result["log_z_upper"] + 1e-6:
        raise SystemExit(f"the bracket of {models.title(*model)} misses its known value: {result}")
    return result


@cache
def pygms(model: tuple) -> dict:
    return cases.measure("pygms", model=model)


def table(header: str, rows: Iterable[Iterable[object]]) -> str:
    columns = header.split(" | ")
    lines = [columns, ["---"] + ["---:"] * (len(columns) - 1), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def sweeps(model: tuple, result: dict) -> str:
    return f"{result['seconds'] / pygms(model)['sweep']:,.0f}"


def seconds(result: dict) -> str:
    return f"{result['seconds']:.3g} s"


def memory(result: dict) -> str:
    return f"{result['peak'] / 1e9:.2f} GB"


def short(number: float) -> str:
    return f"{number:.0e}".replace("e-0", "e-")


def introduction() -> str:
    return f"""# Benchmarks

This command measures everything on this page in one run, and rewrites it. It needs the
[public models](development.md) and an idle machine.

```sh
pip install -e ".[benchmark]" && python benchmarks/run.py
```

The machine has {usable_cores()} cores ({platform.machine()}, {get_host_cpu_name()}), with
Python {platform.python_version()}, Numba {version("numba")} and pygms {version("pygms")}.
Each measurement has a process of its own. Times are warm, and are the median of up to five runs;
a run of over three seconds is made once. Memory is the sampled peak of the whole process and its
children.

The yardstick is one sweep of `pygms.ising.LBP`, a packaged belief propagation (BP), on the same
model. It uses one core, and meshcut uses all of them. Trust the ratios more than the seconds.
"""


def certificates() -> str:
    rows = []
    for model, (epsilon, *_) in KNOWN.items():
        result = solved(model, epsilon)
        shortfalls = [f"{max(result['log_z'] - bp, 0.0):.2f}" for bp in pygms(model)["log_z"]]
        rows.append(
            [models.title(*model), short(epsilon), result["status"], sweeps(model, result),
             seconds(result), memory(result), *shortfalls]
        )  # fmt: skip
    return f"""## The price of a proof

The last two columns are how far below the optimum BP's marginals end, in nats, from uniform
messages. pygms gets 500 sweeps (50 on the largest model), and its parallel updates need not settle
on a grid. `loopy_bp` is meshcut's sequential BP, with its defaults.
The run stops if a bracket misses its model's published value.

{table("Model | ε | Status | pygms sweeps | Time | Memory | pygms | `loopy_bp`", rows)}"""


def engines() -> str:
    rows = []
    for model in UAI:
        cut, auto = solved(model, 1e-3, "maxflow"), solved(model, 1e-3)
        ratio = f"{cut['seconds'] / auto['seconds']:.1f}×"
        rows.append([model[0], cut["status"], seconds(cut), memory(cut), ratio])
    return f"""## `engine="maxflow"`

At ε = 1e-3.

{table('Model | Status | Time | Memory | Time against "auto"', rows)}"""


def growth() -> str:
    by_size = []
    pairs = (GRID, LARGE_GRID, 1e-2), (("noisy_image", 316, 0.6, 1.0), LARGE_IMAGE, 1e-3)
    for small, large, epsilon in pairs:
        before, after = solved(small, epsilon), solved(large, epsilon)
        ratios = [f"{after[key] / before[key]:.1f}×" for key in ("seconds", "peak")]
        by_size.append([f"{models.title(*small)} to side {large[1]}", short(epsilon), *ratios])
    by_epsilon = []
    for epsilon in (1e-1, 1e-3, 1e-5, 1e-7, 1e-9):
        row = [short(epsilon)]
        for model in (UAI[2], GRID):
            result = solved(model, epsilon)
            note = (
                f" ({result['status']} at {result['gap']:.1e})" if result["gap"] > epsilon else ""
            )
            row += [sweeps(model, result) + note, f"{result['points']:,}", memory(result)]
        by_epsilon.append(row)
    header = f"ε | {UAI[2][0]} | Points | Memory | {models.title(*GRID)} | Points | Memory"
    return f"""## Growth

Over ten times the variables:

{table("Model | ε | Time | Memory", by_size)}
Over ε, in pygms sweeps, with the points of the largest mesh:

{table(header, by_epsilon)}"""


def levers() -> str:
    def slowdown(model: tuple, lever: str) -> str:
        epsilon = KNOWN[model][0]
        without, usual = solved(model, epsilon, without=lever), solved(model, epsilon)
        return f"{without['seconds'] / usual['seconds']:.1f}×"

    chosen = UAI[2], GRID, IMAGE
    rows = [[lever, *(slowdown(model, lever) for model in chosen)] for lever in cases.LEVERS]
    return f"""## What each technique buys

The time with one technique switched off, against the first table's. Short runs are noisy, so a
ratio under about 1.5 shows little.

{table(" | ".join(["Without", *(models.title(*model) for model in chosen)]), rows)}"""


def hard_cases() -> str:
    stiff = f"Segmentation_16, {models.STIFF_EDGES} edges of W ="
    named = [(f"{stiff} {weight}", ("stiff", weight), 1e-3) for weight in (20, 40, 700)]
    named += [("K4 at W = 2 log 3", ("critical clique",), 1e-6), ("Grids_12", ("Grids_12",), 1e-3)]
    rows = []
    for title, model, epsilon in named:
        result = solved(model, epsilon)
        gap = f"{result['gap']:.2g}"
        rows.append([title, short(epsilon), result["status"], gap, seconds(result), memory(result)])
    return f"""## Hard cases

These run with no limit, and end by themselves. A stiff edge makes F a narrow valley, which only a
fine mesh can follow; here the fields are shifted so that it favours neither state. K4 is at its
critical point, where F is flat. Grids_12 is strongly frustrated.

{table("Model | ε | Status | Gap, in nats | Time | Memory", rows)}"""


def baselines() -> str:
    rows = []
    for schedule in ("parallel", "sequential"):
        sweep = cases.measure("loopy_bp", model=GRID, schedule=schedule)["sweep"]
        ratio = f"{sweep / pygms(GRID)['sweep']:.2f} pygms sweeps"
        rows.append([f"a {schedule} `loopy_bp` sweep", models.title(*GRID), ratio])
    rows += [["`exact`", m[0], seconds(cases.measure("exact", model=m))] for m in (UAI[0], UAI[2])]
    return f"## Baselines\n\n{table('Method | Model | Time', rows)}"


def whole_process() -> str:
    command = [sys.executable, "-m", "meshcut", "solve", models.SHARED / "data/Segmentation_11.uai"]
    times = []
    with tempfile.TemporaryDirectory() as cache_folder:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache_folder}
        for _ in range(6):
            start = time.perf_counter()
            subprocess.run(command, env=environment, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return f"""## The command

`meshcut solve` on Segmentation_11 takes {statistics.median(times[1:]):.2f} s as a whole process.
The first run, which compiles, takes {times[0]:.1f} s.
"""


if __name__ == "__main__":
    if not models.SHARED.is_dir():
        raise SystemExit("the public models are not in ../shared; see docs/development.md")
    sections = introduction, certificates, engines, growth, levers, hard_cases, baselines
    text = "\n".join(section() for section in (*sections, whole_process, reading.measure))
    PAGE.write_text(text, encoding="utf-8")
    print(text)
