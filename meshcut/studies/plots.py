"""Error and proved bound against points and against time, and points against ε."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from meshcut.errors import ArgumentError
from meshcut.meshes.boxes import BOXES
from meshcut.plotting import COLOURS, new_figure, plain_text
from meshcut.studies.design import RECIPES
from meshcut.studies.orders import grouped, has_error, has_gap, has_size_for_epsilon
from meshcut.studies.rows import Row, case_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_CASES = 40
_MARKERS = "PsD^ov"
_STROKE: dict[str, Any] = {"linewidth": 1.3, "markersize": 4.5, "markeredgewidth": 1.0}
_BOUND: dict[str, Any] = {"linestyle": "--", "markerfacecolor": "white"}
_UNSOLVED: dict[str, Any] = {"linestyle": ":", "markerfacecolor": "white"}
_LEGEND_COLUMNS = 5


def check_case_count(count: int) -> None:
    if count > _MOST_CASES:
        raise ArgumentError(
            f"a plot holds at most {_MOST_CASES} combinations of model, counting and beta, "
            f"not {count}; split the study, or leave the plot out"
        )


def draw(rows: Sequence[Row]) -> "Figure":
    """Three panels for each case, above one legend."""
    cases = grouped(rows, case_of)
    check_case_count(len(cases))
    styles = _styles(rows)
    legend_lines = -(-(len(styles) + 3) // _LEGEND_COLUMNS)
    figure = new_figure(10.0, 3.3 * len(cases) + 0.25 * legend_lines)
    strips = figure.subfigures(len(cases), 1, squeeze=False)[:, 0]
    for strip, (case, case_rows) in zip(strips, cases.items(), strict=True):
        strip.suptitle(_title(*case), fontsize="medium", fontweight="bold")
        by_points, by_time, by_epsilon = strip.subplots(1, 3)
        for key, series in grouped(case_rows, _mesh_and_box).items():
            series.sort(key=lambda row: (row.points or 0, -(row.epsilon or 0)))
            errors, gaps = list(filter(has_error, series)), list(filter(has_gap, series))
            _line(by_points, errors, "points", "error", styles[key])
            _line(by_points, gaps, "points", "gap", styles[key] | _BOUND)
            _line(by_time, errors, "optimum_seconds", "error", styles[key])
            _line(by_time, gaps, "seconds", "gap", styles[key] | _BOUND)
            sized = list(filter(has_size_for_epsilon, series))
            _line(by_epsilon, sized, "epsilon", "points", styles[key] | _UNSOLVED)
            _line(
                by_epsilon, [row for row in sized if row.solved], "epsilon", "points", styles[key]
            )
        _finish(by_points, "mesh points", "error and proved bound (nats)")
        _finish(by_time, "seconds", "error and proved bound (nats)")
        _finish(by_epsilon, "ε (nats)", "mesh points")
        by_epsilon.invert_xaxis()
    _legend(figure, styles)
    return figure


def _mesh_and_box(row: Row) -> tuple[str, str]:
    return row.mesh, row.box


def _styles(rows: Sequence[Row]) -> dict[tuple[str, str], dict[str, Any]]:
    """A mesh looks the same in every plot, unless boxes are compared: then markers tell those."""
    keys = list(grouped(rows, _mesh_and_box))
    compares_boxes = len({mesh for mesh, _ in keys}) < len(keys)
    styles = {}
    for mesh, box in keys:
        position = list(RECIPES).index(mesh)
        styles[mesh, box] = _STROKE | {
            "color": COLOURS[(position - 4) % len(RECIPES)],
            "marker": "s^o"[BOXES.index(box)] if compares_boxes else _MARKERS[position],
            "label": f"{mesh}, box {box}" if compares_boxes else mesh,
        }
    return styles


def _title(model: str, counting: str, beta: float) -> str:
    parts = [model] + [counting] * (counting != "bethe") + [f"β = {beta:g}"] * (beta != 1)
    return plain_text(", ".join(parts))


def _line(axes: "Axes", rows: list[Row], x: str, y: str, style: dict[str, Any]) -> None:
    pairs = [(float(getattr(row, x)), float(getattr(row, y))) for row in rows]
    if shown := [pair for pair in pairs if min(pair) > 0]:
        axes.loglog(*zip(*shown, strict=True), **style)


def _finish(axes: "Axes", x_label: str, y_label: str) -> None:
    from matplotlib.ticker import LogFormatterSciNotation

    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    if not axes.lines:
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "no rows to show", ha="center", color="0.4", transform=axes.transAxes)
        return
    axes.grid(color="0.9", linewidth=0.6)
    axes.tick_params(which="minor", labelsize="x-small")
    # The default labels so many minor ticks of a short axis that they collide.
    axes.xaxis.set_minor_formatter(LogFormatterSciNotation(minor_thresholds=(1, 0)))


def _legend(figure: "Figure", styles: dict[tuple[str, str], dict[str, Any]]) -> None:
    from matplotlib.lines import Line2D

    grey = _STROKE | {"color": "0.45", "marker": "o"}
    entries = [
        *styles.values(),
        grey | {"label": "true error"},
        grey | _BOUND | {"label": "proved bound"},
        grey | _UNSOLVED | {"label": "sized, not solved"},
    ]
    figure.legend(
        handles=[Line2D([], [], **entry) for entry in entries],
        loc="outside lower center",
        ncols=_LEGEND_COLUMNS,
        frameon=False,
        fontsize="small",
        handlelength=3,
    )
