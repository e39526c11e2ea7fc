"""`meshcut sample`."""

import sys
from typing import Any

import click

import meshcut
from meshcut.cli import options
from meshcut.cli.model_input import Inputs, model_command


@model_command("sample", "Draw exact, independent samples from the model.")
@options.option("--count -n N", click.IntRange(min=1), "The number of draws.", default=100)
@options.option(
    "--seed S", int, "It gives the same draws on any number of cores.  [default: a new one]"
)
@options.time_limit("End in an error, with no draws, after S seconds.", default=60)
@options.memory_limit_option
@options.output_option(".csv, .tsv, .npy", "a table under a row of labels, or an array")
def command(inputs: Inputs, outputs: list[Any], **controls: Any) -> None:
    """Draw exact, independent samples from MODEL's own distribution, as rows of 0 and 1.

    The model must be narrow enough for elimination, or else attractive or balanced. Without
    --output, the draws are printed as CSV; with it, nothing is printed.

    \b
    Example:
      meshcut sample model.uai --count 1000 --seed 0 --output draws.csv
    """
    from meshcut.formats.results import write_draws

    [model] = inputs.models(outputs)
    draws = meshcut.sample(model, progress=sys.stderr.isatty(), **controls)
    for target in outputs or ["-"]:
        write_draws(target, model.labels, draws)
