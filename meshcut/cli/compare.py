"""`meshcut compare`: every classical method beside the certified optimum."""

from typing import Any

import click

from meshcut.cli import options, terminal
from meshcut.cli.lists import NameChoice
from meshcut.cli.model_input import Inputs, model_command
from meshcut.cli.options import option
from meshcut.comparison import METHODS, SCHEDULES


@model_command("compare", "Run other methods beside the optimum.", several=True)
@option(
    "--methods NAME...",
    NameChoice(METHODS),
    f"Any of {', '.join(METHODS)}. Errors are measured from exact and meshcut, if they are "
    "among them.  [default: all]",
)
@option(
    "--counting NAME...",
    options.counting_name,
    "The free energies of meshcut, BP and clamped: bethe, trw, mean-field, or a counting number "
    "RHO for every edge.  [default: bethe]",
)
@options.node_counting_option
@option(
    "--schedules NAME...",
    NameChoice(SCHEDULES),
    f"BP's schedules, a row for each: {', '.join(SCHEDULES)}.  [default: sequential]",
)
@option("--seeds N", int, "Also run BP and mean field from N random starts, up to 100.", default=0)
@option("--damping D", float, "The share of its old value that a BP message keeps.", default=0.0)
@option("--max-cycle K", int, "The longest cycle that is a region of generalized BP.", default=4)
@option("--clamps K", int, "The clamped method has at most 2^K branches.", default=4)
@option(
    "--draws N", int, "Where exact fails, use up to N exact samples in its place.", default=1000
)
@option(
    "--marginals own FILE",
    str,
    "Also score the marginals in FILE: MAR, JSON, CSV, .npy or a plain list. May be repeated; "
    "with several models, give one for each, in their order.",
    multiple=True,
)
@options.epsilon_option
@options.time_limit("Seconds for all the runs.  [default: none; each run but exact then has 30]")
@options.memory_limit_option
@options.branch_limit_option
@options.json_option
@option("--csv FILE", str, "Also write the rows to FILE.")
@option("--plot FILE", str, "Also draw them, as PNG, SVG or PDF.")
def command(
    inputs: Inputs, own: tuple[str, ...], csv: str | None, plot: str | None, **controls: Any
) -> None:
    """Run the classical methods on each MODEL, and measure them from the truth and the optimum.

    The distance from the certified optimum is the optimiser's error. The optimum's distance from
    exact is the approximation's. "bound" is the side from which a value bounds the true log Z. A
    method that cannot run gets a row that says why.

    \b
    Example, a sweep over rho:
      meshcut compare *.uai --counting 0.5 0.75 1 1.5 2 --plot sweep.pdf
    """
    from meshcut import plotting
    from meshcut.cli.compare_display import print_comparison
    from meshcut.comparison import rows, runs, table
    from meshcut.formats.atomic import check_outputs
    from meshcut.studies.inputs import file_names

    as_json, countings = controls.pop("as_json"), options.named_countings(controls)
    settings = runs.Settings(**controls)
    if csv == "-":
        raise click.UsageError("--csv takes a file's name; --json prints the rows.")
    check_outputs([csv, plot], own)
    if plot is not None:
        plotting.check_plot_path(plot)
    models = dict(zip(file_names(inputs.paths), inputs.models([csv, plot]), strict=True))
    given = _read_marginals(own, list(models.values()), inputs.reading["encoding"])
    with terminal.status_line() as show:
        result = table.run_all(models, countings, given, settings, show)
    # A closed pipe must not cost the files, nor a full disk the printed result.
    try:
        if csv is not None:
            result.write_csv(csv, overwrite=True)
        if plot is not None:
            result.plot(plot, overwrite=True)
    finally:
        if as_json:
            click.echo(result.to_json())
        else:
            print_comparison(result)
    if any(row.note == rows.INTERRUPTED for row in result.rows):
        raise KeyboardInterrupt


def _read_marginals(names: tuple[str, ...], models: list[Any], encoding: str | None) -> list[Any]:
    """With several models, the files go to them in turn."""
    from meshcut.comparison.own import given_marginals
    from meshcut.formats.marginals import read_marginals

    if len(names) % len(models):
        raise click.UsageError(
            f"{len(names)} files of marginals do not divide among {len(models)} models; "
            "give --marginals once for each model, in their order."
        )

    def given(name: str, model: Any) -> Any:
        values = read_marginals(name, model, encoding=encoding, on_note=terminal.show_note)
        return given_marginals(name, values, model)._replace(note="")

    return [
        [given(name, model) for name in dict.fromkeys(names[k :: len(models)])]
        for k, model in enumerate(models)
    ]
