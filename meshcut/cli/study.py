"""`meshcut study`: the answer, its error and its cost on meshes of several resolutions."""

import sys
from typing import Any

import click

import meshcut
from meshcut.cli import options
from meshcut.cli.lists import NameChoice
from meshcut.cli.model_input import Inputs, model_command
from meshcut.cli.options import option
from meshcut.cli.scheduler import dask_executor

# Spelled out, so that --help need not import the recipes.
_MESHES = ("uniform", "simple", "minsum", "adaptive-minsum", "arcsine", "adaptive")
_BOXES = ("none", "bound-propagation", "envelope")


@model_command("study", "Measure error and cost against mesh resolution.", several=True)
@option(
    "--mesh NAME...",
    NameChoice(_MESHES),
    f"Any of {', '.join(_MESHES)}.  [default: all that take the given --epsilon or --points]",
)
@option(
    "--epsilon E...",
    options.positive,
    "The error to size a mesh for: additive, in nats, from the optimal Bethe (or --counting) "
    "value. Not for uniform.  [default: 1 0.1 0.01 0.001]",
)
@option(
    "--points K...",
    click.IntRange(min=1),
    "Points a variable, for uniform, and for arcsine without --epsilon.  [default: 3 5 9 17]",
)
@option(
    "--box NAME...",
    NameChoice(_BOXES),
    f"What a mesh covers: {', '.join(_BOXES)}.  [default: none for uniform, else envelope]",
)
@option(
    "--counting NAME...",
    options.counting_name,
    "bethe, trw, mean-field, or a counting number RHO for every edge.  [default: bethe]",
)
@options.node_counting_option
@option("--beta B...", float, "Scales that multiply every parameter.  [default: 1]")
@click.option("--sizes-only", is_flag=True, help="Only size each mesh. Models may be frustrated.")
@option("--reference-epsilon E", options.positive, "The reference optimum's gap.", default=1e-9)
@options.time_limit("Seconds for each row.", default=60)
@options.memory_limit("Memory for each row. A larger row is sized and not solved.", default="1G")
@option(
    "--reference-time-limit S",
    options.positive,
    "Seconds for each reference optimum.  [default: --time-limit, and at least 5]",
)
@option(
    "--reference-memory-limit SIZE",
    options.byte_size,
    "Memory for each reference optimum.  [default: --memory-limit, and at least 100M]",
)
@option("--csv FILE", str, "Write each row to FILE as it finishes.")
@option(
    "--json [FILE.json]",
    str,
    "Write the rows and the fitted orders to FILE.json, or print them in place of the table.",
    is_flag=False,
    flag_value="-",
)
@option("--plot FILE", str, "Draw errors and costs, as PNG, SVG or PDF.")
@option("--against variables|coupling", str.lower, "Plot against this, and not the resolution.")
@click.option(
    "--resume",
    is_flag=True,
    help="Keep an earlier run's rows. Run new ones, and those that a higher limit can solve.",
)
@click.option("--overwrite", is_flag=True, help="Replace files that already exist.")
@option("--jobs N", click.IntRange(min=1), "Run rows on N local processes.", default=1)
@option("--scheduler ADDRESS", str, "Run rows on this Dask cluster.")
def command(inputs: Inputs, json: str | None, scheduler: str | None, **settings: Any) -> int:
    """Solve models on meshes of several resolutions, and compare their errors and costs.

    \b
    Examples:
      meshcut study grid.uai --epsilon 1 0.1 0.01 --csv rows.csv --plot rows.pdf
      meshcut study *.uai --sizes-only --epsilon 1 --plot sizes.pdf --against variables

    Exits with 1 if a row failed, which --resume tries again. A row past the limits is no failure.
    """
    from meshcut.cli.study_display import print_study
    from meshcut.studies.inputs import file_names
    from meshcut.studies.rows import FAILED, UNSUPPORTED

    if scheduler and settings["jobs"] > 1:
        raise click.UsageError("give --jobs or --scheduler, not both.")
    if json not in (None, "-") and not str(json).lower().endswith(".json"):
        raise click.UsageError(f"--json takes a name that ends in .json, or none; not {json!r}.")
    settings["json"] = None if json == "-" else json
    settings["counting"] = options.named_countings(settings)
    inputs.reading["beta"] = 1.0 if settings["beta"] else None  # so that no note calls it assumed
    outputs = [settings[name] for name in ("csv", "json", "plot")]
    models = dict(zip(file_names(inputs.paths), inputs.models(outputs), strict=True))
    with dask_executor(scheduler) as executor:
        result = meshcut.study(models, executor=executor, progress=sys.stderr.isatty(), **settings)
    if all(row.status == UNSUPPORTED for row in result.rows):
        verb = "sized" if settings["sizes_only"] else "solved"
        raise click.UsageError(f"no row can be {verb}: {result.rows[0].message}.")
    if json == "-":
        click.echo(result.to_json())
    else:
        print_study(result)
    if failed := sum(row.status == FAILED for row in result.rows):
        click.echo(f"{failed} of {len(result.rows)} rows failed.", err=True)
    return options.EXIT_FAILED if failed else 0
