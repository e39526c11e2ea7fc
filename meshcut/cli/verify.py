"""`meshcut verify`."""

from typing import Any

import click

from meshcut.cli import options, terminal
from meshcut.cli.model_input import Inputs, model_command
from meshcut.errors import ArgumentError

# Where a file does not say which model it is for, a wider gap must not look like a pass.
_WIDEST_UNCHECKED = 0.01


@model_command("verify", "Compute the bracket that a certificate proves.", compiles=False)
@click.argument("certificate", metavar="FILE")
@options.counting_option
@options.node_counting_option
@options.option("--epsilon E", options.positive, "Exit with status 3 if the gap is over E nats.")
@options.json_option
def command(
    inputs: Inputs, certificate: str, epsilon: float | None, as_json: bool, **counting: Any
) -> int:
    """Check FILE, which `meshcut solve --certificate` wrote, without using the solver.

    The optimal Bethe (or --counting) value of MODEL's log Z lies between log_z and log_z_upper.
    Nothing in FILE is trusted, and one that was made for another model does not pass. Give the
    options for reading MODEL, and the --counting, that the solve had.
    """
    from meshcut.check.bracket import verify_source
    from meshcut.formats.certificates import has_fingerprint
    from meshcut.formats.streams import read_source

    if inputs.paths[0] == certificate == "-":
        raise ArgumentError("MODEL and FILE cannot both be standard input; name a file for one")
    [model], source = inputs.models(), read_source(certificate)
    bracket = verify_source(model, source, options.resolve_counting(model, **counting))
    name = {"counting": counting["counting"]}
    record = {"format": "meshcut-bracket", "version": 1, **vars(bracket), **name}
    fields = {
        "log_z": terminal.rounded_down(bracket.log_z, 12),
        "log_z_upper": terminal.rounded_up(bracket.log_z_upper, 12),
        "gap": terminal.rounded_up(bracket.gap, 12),
    }
    terminal.print_result(as_json, record, name | fields)
    if epsilon is not None and bracket.gap > epsilon:
        fault = f"wider than epsilon = {epsilon:g}."
    elif epsilon is None and bracket.gap > _WIDEST_UNCHECKED and not has_fingerprint(source):
        fault = (
            f"{bracket.gap:.3g} nats wide, so the certificate may have been made for another "
            "model. If that gap is expected, accept it with --epsilon."
        )
    else:
        return 0
    click.echo(f"The bracket is valid, but {fault}", err=True)
    return options.EXIT_GAP_OPEN
