"""What commands show. Results go to standard output, and notices to standard error."""

import math
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from meshcut.errors import printable

if TYPE_CHECKING:
    from rich.console import Console

_UNWRAPPED_WIDTH = 10_000


def console(*, stderr: bool = False) -> "Console":
    """A console on which text is never markup, and is not wrapped in a pipe or a file."""
    from rich.console import Console

    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr,
        markup=False,
        emoji=False,
        highlight=False,
        force_terminal=on_terminal,
        width=None if on_terminal else _UNWRAPPED_WIDTH,
    )


def print_table(columns: Mapping[str, Iterable[object]], *, left: Collection[str] = ()) -> None:
    """Print these columns. The first and those named in `left` are text; the rest align right."""
    from rich.table import Table

    table, output = Table(box=None, pad_edge=False), console()
    for name in columns:
        is_text = not table.columns or name in left
        table.add_column(name, justify="left" if is_text else "right", overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(printable, row))
    with output.capture() as captured:
        output.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_fields(fields: Mapping[str, object]) -> None:
    """Print one name and its value a line, with the values aligned. None is left out."""
    shown = {name: value for name, value in fields.items() if value is not None}
    width = max(map(len, shown))
    print_lines(f"{name:<{width}}  {value}" for name, value in shown.items())


def print_result(as_json: bool, record: Any, fields: Mapping[str, object], *remarks: str) -> None:
    """Print the record as JSON, or else the fields and remarks that sum it up."""
    from meshcut.formats.plain_data import strict_json

    if as_json:
        return click.echo(strict_json(record))
    print_fields(fields)
    for remark in remarks:
        print_lines([remark])


def show_note(sentence: object) -> None:
    click.echo(f"Note: {printable(sentence)}", err=True)


def print_lines(lines: Iterable[object]) -> None:
    """Print sentences, which may quote a user's labels or file names."""
    click.echo("\n".join(map(printable, lines)))


def leading_values(values: Any, style: str, count: int, labels: Sequence[object]) -> str:
    """The first few of one value a variable, and where to find the rest.

    Each follows its label, unless the labels are the positions.
    """
    words = [format(value, style) for value in values[:count].tolist()]
    if any(str(label) != str(position) for position, label in enumerate(labels)):
        words = [", ".join(f"{label}: {word}" for label, word in zip(labels, words, strict=False))]
    shown = " ".join(words) or "none"
    return shown if len(values) <= count else f"{shown} ... (--json has all {len(values):,})"


def _rounded(direction: Callable[[Fraction], int], value: float, decimals: int = 9) -> str:
    if not math.isfinite(value):
        return str(value)
    return format(Decimal(f"{direction(Fraction(value) * 10**decimals)}e-{decimals}"), "f")


# A lower or an upper bound, as text that is still such a bound.
rounded_down, rounded_up = partial(_rounded, math.floor), partial(_rounded, math.ceil)


@contextmanager
def status_line() -> Iterator[Callable[[str], object]]:
    """Yield a function that shows a line beside a spinner, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda text: None
        return
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console(stderr=True), transient=True) as line:
        task = line.add_task("", total=None)
        yield lambda text: line.update(task, description=printable(text))


class GapLine:
    """The `progress` argument of `solve`, which hears of rounds and of the tiles within one."""

    def __init__(self, epsilon: float, show: Callable[[str], object]) -> None:
        self._epsilon, self._show = epsilon, show
        self._bracket = "looking for a first bracket"
        show(self._bracket)

    def __call__(self, log_z: float, log_z_upper: float) -> None:
        gap = f"gap {log_z_upper - log_z:.1e} (goal {self._epsilon:g})"
        self._bracket = f"{gap}  [{rounded_down(log_z, 6)}, {rounded_up(log_z_upper, 6)}]"
        self._show(self._bracket)

    def tiles(self, done: int, total: int, seconds_left: float) -> None:
        left = f", about {timedelta(seconds=round(seconds_left))} left" if 0 < done < total else ""
        self._show(f"{self._bracket}  tile {done}/{total}{left}")


def compile_notice() -> AbstractContextManager[None]:
    """Say so, once, if Numba finds no cached code."""
    from meshcut.runtime.jit import at_first_compilation  # deferred: Numba is slow to load

    def announce(dispatcher: Any) -> None:
        advice = "later runs load them from disk"
        if dispatcher.stats.cache_path is None:
            advice = "to keep them, set NUMBA_CACHE_DIR to a folder that can be written"
        # print finds the stream that a live display has redirected; click.echo may not.
        print(f"Compiling kernels; {advice}.", file=sys.stderr)

    return at_first_compilation(announce)
