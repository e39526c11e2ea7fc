"""A study on the terminal: its rows, its fitted orders and some notes."""

from collections.abc import Sequence

from meshcut.cli.terminal import print_lines, print_table, rounded_down, rounded_up
from meshcut.studies import Order, Row, Study
from meshcut.studies.orders import has_error
from meshcut.studies.rows import FAILED, TOO_LARGE, UNSUPPORTED, case_of

_MOST_NOTES = 8


def print_study(study: Study) -> None:
    """Print the rows, the fitted orders and some notes. Columns that say nothing are left out."""
    rows = study.rows
    shown = {
        "model": True,
        "counting": any(row.counting != "bethe" for row in rows),
        "beta": any(row.beta != 1 for row in rows),
        "mesh": True,
        "box": any(row.box != ("none" if row.mesh == "uniform" else "envelope") for row in rows),
    }

    def print_cases(cases: Sequence[Row | Order], columns: dict[str, list[str]]) -> None:
        names = {name: [getattr(case, name) for case in cases] for name in shown if shown[name]}
        print_table(names | columns, left=("counting", "mesh", "box", "status"))

    print_cases(rows, {name: cells for name, cells in _measured(rows).items() if {*cells} != {"-"}})
    if fitted := [x for x in study.orders if {x.error_order, x.gap_order, x.growth} != {None}]:
        laws = "error ~ points^-p, proved bound ~ points^-q, points ~ epsilon^-r"
        print_lines(["", f"Fitted orders: {laws}"])
        fits = {
            "p": [_shown(order.error_order, "z.2f") for order in fitted],
            "q": [_shown(order.gap_order, "z.2f") for order in fitted],
            "r": [_shown(order.growth, "z.2f") for order in fitted],
        }
        print_cases(fitted, fits)
    if notes := [*_reference_notes(study), *_notes(study)]:
        print_lines(["", *notes])


def _measured(rows: Sequence[Row]) -> dict[str, list[str]]:
    return {
        "epsilon": [_shown(row.epsilon, "g") for row in rows],
        "K": [_shown(row.points_each, "d") for row in rows],
        "points": [_count(row, row.points) for row in rows],
        "arcs": [_count(row, row.arcs) for row in rows],
        "seconds": [_shown(row.seconds, ".3f") for row in rows],
        "log_z": ["-" if x.log_z is None else rounded_down(x.log_z, 7) for x in rows],
        "log_z_upper": [
            "-" if x.log_z_upper is None else rounded_up(x.log_z_upper, 7) for x in rows
        ],
        "error": [_shown(row.error, ".1e") for row in rows],
        "marginal_error": [_shown(row.marginal_error, ".1e") for row in rows],
        "status": [row.status for row in rows],
    }


def _shown(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def _count(row: Row, value: int | None) -> str:
    return "~" * (row.size_exact is False) + _shown(value, ".2e" if (value or 0) >= 10**8 else "d")


def _reference_notes(study: Study) -> list[str]:
    """What the reference optima cost, and which limit to raise if any was stopped."""
    # A resumed study may have solved a reference more than once.
    known = [row for row in study.rows if row.reference_seconds is not None]
    solves = list({(case_of(row), row.reference_seconds): row for row in known}.values())
    if not solves:
        return []
    seconds = sum(row.reference_seconds or 0 for row in solves)
    gap = max(row.reference_gap or 0 for row in solves)
    notes = [f"Reference optima: {len(solves)} in {seconds:.3f} s, with a gap of up to {gap:.1e}."]
    for kind in ("time", "memory"):
        if stopped := sum(row.reference_status == f"{kind}_limit" for row in solves):
            notes.append(
                f"{stopped} stopped at the {kind} limit; "
                f"raise --reference-{kind}-limit to measure smaller errors."
            )
    return notes


def _notes(study: Study) -> list[str]:
    """Why some rows were not solved, or their errors not fitted."""
    notes = []
    if any(row.status == TOO_LARGE for row in study.rows):
        notes.append("too_large: sized and not solved; raise --memory-limit to solve more rows.")
    if any(row.status == "time_limit" for row in study.rows):
        notes.append("time_limit: the bracket is valid; raise --time-limit for the mesh optimum.")
    doubts = [row.reference_gap or 0 for row in study.rows if row.solved and not has_error(row)]
    if any(doubts):
        notes.append(
            f"Errors too near the reference optimum's own gap (up to {max(doubts):.1e}) "
            "are left out of the fits and the plot."
        )
    refused = (row for row in study.rows if row.status in (FAILED, UNSUPPORTED))
    reasons = dict.fromkeys(f"{row.status}: {row.model}: {row.message}" for row in refused)
    notes += list(reasons)[:_MOST_NOTES]
    if len(reasons) > _MOST_NOTES:
        notes.append(f"({len(reasons) - _MOST_NOTES} more; the CSV and JSON have every message)")
    return notes
