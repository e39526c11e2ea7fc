"""`meshcut map`."""

from pathlib import Path
from typing import Any

import click

from meshcut.cli import options, terminal
from meshcut.cli.model_input import load_model, model_options
from meshcut.cli.result_files import output_option, result_kind


@click.command("map", short_help="Find the most probable state, by one cut.")
@click.argument("path", metavar="MODEL")
@options.memory_limit_option
@options.json_option
@output_option(".json", ".MAP", contents=".json, or the competition's .MAP")
@model_options
@terminal.compile_notice()
def command(
    path: str,
    reading: dict[str, Any],
    memory_limit: float | None,
    as_json: bool,
    outputs: tuple[Path, ...],
) -> None:
    """Find the most probable state of an attractive or balanced MODEL, by one minimum cut.

    log_score is the natural log of that state's unnormalised weight.
    """
    from meshcut import map_assignment
    from meshcut.formats.labels import labels_to_json
    from meshcut.formats.plain_data import strict_json
    from meshcut.formats.results import write_map
    from meshcut.formats.streams import write_text

    best = map_assignment(load_model(path, reading, outputs), memory_limit=memory_limit)
    record = {
        "format": "meshcut-assignment",
        "version": 1,
        "log_score": best.log_score,
        "labels": labels_to_json(best.labels),
        "assignment": best.assignment,
    }
    try:
        for file in outputs:
            if result_kind(file) == "map":
                write_map(file, best.assignment)
            else:
                write_text(file, [strict_json(record), "\n"])
    finally:
        if as_json:
            click.echo(strict_json(record))
        else:
            terminal.print_fields(
                [
                    ("log_score", f"{best.log_score:.9f}"),
                    ("ones", f"{best.assignment.sum():,} of {len(best.assignment):,}"),
                    ("assignment", terminal.leading_values(best.assignment, "d", 20)),
                ]
            )
