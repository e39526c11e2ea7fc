"""`meshcut map`."""

from pathlib import Path
from typing import Any

import meshcut
from meshcut.cli import options, terminal
from meshcut.cli.model_input import Inputs, model_command

_SAVED = ("log_score", "log_score_upper", "gap", "status", "message")


@model_command("map", "Find the most probable state.")
@options.time_limit_option
@options.memory_limit_option
@options.json_option
@options.output_option(".json, .csv, .tsv, .MAP", ".json, a table, or the competition's .MAP")
def command(inputs: Inputs, as_json: bool, outputs: list[Path], **limits: Any) -> int:
    """Find the most probable state of MODEL.

    log_score is the natural log of that state's unnormalised weight, and no state's is above
    log_score_upper. One minimum cut solves an attractive or balanced model. A frustrated one may
    need a search, which ends after a minute unless --time-limit is given. The exit status is 3 if
    a limit or Ctrl-C leaves a gap.
    """
    from meshcut.formats import labels, models, results

    [model] = inputs.models(outputs)
    for file in outputs:
        models.require_no_model(file)
    best = meshcut.map_assignment(model, **limits)
    record = {
        "format": "meshcut-assignment",
        "version": 1,
        **{name: getattr(best, name) for name in _SAVED},
        "labels": labels.labels_to_json(best.labels),
        "assignment": best.assignment,
    }
    fields = {
        "status": best.status,
        "log_score": f"{best.log_score:.9f}",
        "log_score_upper": terminal.rounded_up(best.log_score_upper),
        "ones": f"{best.assignment.sum():,} of {len(best.assignment):,}",
        "assignment": terminal.leading_values(best.assignment, "d", 20, best.labels),
    }
    try:
        for file in outputs:
            match options.result_kind(file):
                case "json":
                    results.write_json(file, record)
                case "map":
                    results.write_map(file, best.assignment)
                case _:
                    results.write_table(file, best.labels, "state", best.assignment)
    finally:
        terminal.print_result(as_json, record, fields, best.message)
    return 0 if best.status == meshcut.Status.CERTIFIED else options.EXIT_GAP_OPEN
