"""`meshcut convert`."""

import click

from meshcut.cli.model_input import Inputs, model_command
from meshcut.cli.options import option
from meshcut.cli.terminal import show_note


@model_command("convert", "Write a model in another format.", compiles=False)
@click.argument("output")
@option("--to NAME", str, "The format to write, if OUTPUT's name does not tell.")
@option("--nodes-output FILE", str, "Write the node table to a file of its own.")
def command(inputs: Inputs, output: str, to: str | None, nodes_output: str | None) -> None:
    """Write MODEL to OUTPUT in another format, with the same distribution and log Z.

    The extensions choose the formats, and .gz, .bz2 or .xz compresses. Either name may be - for
    standard input or output. Evidence becomes part of the written model. What was assumed, and
    what the new format cannot hold, is said on standard error.
    """
    from meshcut.formats.models import format_to_write, write

    to = format_to_write(output, to)
    # Nothing is rewritten in place, since whatever the reader ignored would be lost for good.
    [model] = inputs.models([output, nodes_output])
    write(model, output, format=to, nodes=nodes_output, on_note=show_note)
