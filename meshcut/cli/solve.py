"""`meshcut solve`."""

import math
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import meshcut
from meshcut.clamping import MOST_CLAMPS
from meshcut.cli import options, terminal
from meshcut.cli.model_input import Inputs, model_command
from meshcut.cli.options import option, output_option, result_kind
from meshcut.cli.scheduler import dask_executor

_MOST_BRANCHES_SHOWN = 32


@model_command("solve", "Find the optimum of the free energy, with a proved gap.")
@options.epsilon_option
@options.counting_option
@options.node_counting_option
@option(
    "--clamps K",
    click.IntRange(0, MOST_CLAMPS),
    "Split the model into at most 2^K branches, certify each, and mix them. The marginals then "
    "take in rival phases; 4 is a good start.",
)
@option(
    "--engine auto|maxflow",
    click.Choice(["auto", "maxflow"], case_sensitive=False),
    "maxflow solves every mesh by a minimum cut. It is slower, and refuses frustrated models.",
    default="auto",
)
@options.time_limit_option
@options.memory_limit_option
@options.branch_limit_option
@option("--certificate FILE", str, "Also write a proof for `meshcut verify`.")
@option("--scheduler ADDRESS", str, "Solve regions on this Dask cluster.")
@options.json_option
@output_option(
    ".json, .PR, .MAR, .MAP, .csv, .tsv",
    ".json has the whole solution, .csv or .tsv a table of labels and marginals, .PR log_z in base "
    "10, .MAR the marginals, and .MAP the most probable state",
)
def command(inputs: Inputs, as_json: bool, outputs: list[Path], **controls: Any) -> int:
    """Find the global optimum of MODEL's Bethe free energy, and prove it.

    The optimal Bethe value of log Z lies between log_z and log_z_upper. That is an approximation
    to the true log Z; `meshcut bounds` brackets the true one. The marginals are those of one
    optimum, and nothing bounds their error. --clamps mixes the optima of several branches, and
    `meshcut sample` draws from the true distribution.

    A limit, or Ctrl-C, ends the run with the best valid bracket so far. The exit status is 3 if
    that is wider than epsilon.
    """
    from meshcut.formats.solutions import check_solution_path
    from meshcut.runtime.budget import Budget

    certificate, clamps = controls["certificate"], controls.pop("clamps")
    if certificate == "-":
        raise click.UsageError("--certificate needs a file, since the result is printed.")
    for name in () if clamps is None else ("certificate", "engine", "scheduler"):
        if controls.pop(name) not in (None, "auto"):
            raise click.UsageError(f"--{name} is for a plain solve; leave it or --clamps out.")
    [model] = inputs.models([*outputs, certificate])
    map_files = [file for file in outputs if result_kind(file) == "map"]
    files = [file for file in outputs if file not in map_files]
    for file in files:
        check_solution_path(file)
    started, budget = time.monotonic(), Budget(controls["time_limit"])
    # First, since the solve would use all the time that there is.
    is_proved = not map_files or _write_map(model, map_files, budget, controls["memory_limit"])
    # `verify` works the numbers out in full, and a certificate must be for the same ones.
    given = controls["counting"], controls.pop("node_counting")
    counting = options.resolve_counting(model, *given, None if certificate else budget)
    controls.update(counting=counting, time_limit=_left(budget))
    result: Any
    if clamps is None:
        result, notes = _solve(model, **controls)
    else:
        shows = sys.stderr.isatty()
        result, notes = meshcut.solve_clamped(model, clamps=clamps, progress=shows, **controls), []
    seconds = {**result.stats.seconds, "total": time.monotonic() - started}
    result = replace(result, stats=replace(result.stats, seconds=seconds))
    save = meshcut.save_solution if clamps is None else type(result).save
    # The stack takes every step, last first, even if another fails. So a closed pipe does not cost
    # the files, nor a full disk the printed result.
    with ExitStack() as steps:
        steps.callback(_print, result, as_json, controls["epsilon"], counting)
        for file in reversed(files):
            steps.callback(save, result, file)
    if any("certificate" in note for note in notes):  # it could not be written
        return options.EXIT_FAILED
    return 0 if result.status == meshcut.Status.CERTIFIED and is_proved else options.EXIT_GAP_OPEN


def _solve(model: "meshcut.Model", scheduler: str | None, **controls: Any) -> tuple[Any, list[str]]:
    """The solution, and the warnings of its solve, which are shown as notes."""
    from meshcut.cli.head_start import compiling_ahead

    with (
        compiling_ahead(),
        dask_executor(scheduler) as executor,
        terminal.status_line() as show,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.filterwarnings("always", ".*certificate")
        progress = terminal.GapLine(controls["epsilon"], show) if sys.stderr.isatty() else None
        solution = meshcut.solve(model, progress=progress, executor=executor, **controls)
    for warning in caught:
        terminal.show_note(warning.message)
    return solution, [str(warning.message) for warning in caught]


def _left(budget: Any, share: float = 1.0) -> float | None:
    """A time limit for one step. With no time left, the step still returns what is valid."""
    seconds = share * budget.seconds_left
    return None if seconds == math.inf else max(seconds, 1e-9)


def _write_map(
    model: "meshcut.Model", files: list[Path], budget: Any, memory: float | None
) -> bool:
    """Write the best state that half of the time finds. Whether it is proved the most probable."""
    from meshcut.formats.results import write_map

    best = meshcut.map_assignment(model, time_limit=_left(budget, 0.5), memory_limit=memory)
    if best.status == meshcut.Status.INTERRUPTED:
        raise KeyboardInterrupt
    for file in files:
        write_map(file, best.assignment)
        if best.status != meshcut.Status.CERTIFIED:
            terminal.show_note(f"{file}: {best.message}")
    return best.status == meshcut.Status.CERTIFIED


def _print(result: Any, as_json: bool, epsilon: float, counting: "meshcut.Counting") -> None:
    """Print a `Solution`, or a clamped one with its branches."""
    from meshcut.baselines.local_search import is_bethe
    from meshcut.formats.plain_data import strict_json
    from meshcut.formats.solutions import solution_record

    stats, is_plain = result.stats, isinstance(result, meshcut.Solution)
    if as_json:
        return click.echo(strict_json(solution_record(result)) if is_plain else result.to_json())
    decimals = min(max(9, 2 - math.floor(math.log10(epsilon))), 17)
    cost = f"{stats.seconds['total']:.2f} s; rounds {stats.rounds}, mesh points {stats.points:,}"
    approximation = "Bethe" if is_bethe(counting) else "approximate"
    value = f"the {'optimal' if is_plain else 'clamped'} {approximation} log Z"
    fields = {
        "status": result.status,
        "brackets": f"{value}, and not the true log Z or the marginals",
        "log_z": terminal.rounded_down(result.log_z, decimals),
        "log_z_upper": terminal.rounded_up(result.log_z_upper, decimals),
        "gap": f"{result.gap:.3g}",
        "marginals": terminal.leading_values(result.marginals, ".4f", 5, result.labels),
        "cost": cost,
    }
    terminal.print_fields(fields)
    if not is_plain:
        _print_branches(result.branches)
    terminal.print_lines([result.message])


def _print_branches(branches: Sequence[Any]) -> None:
    shown = branches[:_MOST_BRANCHES_SHOWN]
    states = ([f"{label}={state}" for label, state in each.evidence.items()] for each in shown)
    columns: dict[str, Any] = {
        "branch": [", ".join(each) or "(all)" for each in states],
        "probability": [f"{each.probability:.4g}" for each in shown],
        "log_z": [terminal.rounded_down(each.solution.log_z, 6) for each in shown],
        "its status": [each.solution.status for each in shown],
    }
    click.echo()
    terminal.print_table(columns, left=["its status"])
    click.echo(f"... (--json has all {len(branches):,})\n" if len(shown) < len(branches) else "")
