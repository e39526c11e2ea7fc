"""`meshcut bounds`."""

from dataclasses import asdict
from typing import Any

import click

import meshcut
from meshcut.cli import options, terminal
from meshcut.cli.model_input import Inputs, model_command


@model_command("bounds", "Prove a bracket on the true log Z.")
@options.option(
    "--clamps K",
    click.IntRange(min=0),
    "Sum over the states of K well-chosen variables, at most 16. Each one doubles the work, and "
    "never loosens the bracket.",
    default=0,
)
@options.time_limit("Seconds to spend on a tighter bracket.")
@options.memory_limit("Memory to spend on a tighter bracket, as 500M or 4G. Time grows with it.")
@options.json_option
def command(inputs: Inputs, as_json: bool, **controls: Any) -> int:
    """Prove a lower and an upper bound on the true log Z of MODEL, in nats.

    They meet if the model is narrow enough to sum exactly. The default takes seconds, and a time
    or memory limit is spent on a tighter bracket. The exit status is 3 if Ctrl-C, or a time limit
    too short for the default work, cut it short; the bracket is valid then too.
    """
    bounds = meshcut.bound_log_z(inputs.models()[0], **controls)
    record = {"format": "meshcut-bounds", "version": 1, **asdict(bounds), "gap": bounds.gap}
    fields = {
        "lower": terminal.rounded_down(bounds.lower),
        "upper": terminal.rounded_up(bounds.upper),
        "gap": terminal.rounded_up(bounds.gap),
        "clamps": bounds.clamps,
        "branches": f"{bounds.branches:,}",
        "stopped": bounds.stopped,
    }
    terminal.print_result(as_json, record, fields)
    return options.EXIT_GAP_OPEN if bounds.stopped else 0
