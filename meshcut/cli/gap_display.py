"""The shrinking gap of a running solve, shown on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from meshcut.cli.terminal import console, rounded_down, rounded_up


@contextmanager
def gap_display(epsilon: float) -> Iterator[Callable[[float, float], None] | None]:
    """Yield the `progress` argument of `solve`: None unless standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console(stderr=True), transient=True) as display:
        task = display.add_task("looking for a first bracket", total=None)

        def show(log_z: float, log_z_upper: float) -> None:
            bracket = f"[{rounded_down(log_z, 6)}, {rounded_up(log_z_upper, 6)}]"
            gap = f"gap {log_z_upper - log_z:.1e} (goal {epsilon:g})"
            display.update(task, description=f"{gap}  {bracket}")

        yield show
