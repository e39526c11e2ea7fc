"""A study's errors and costs, against the resolution or against a property of the models."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, groupby
from operator import attrgetter
from statistics import median
from typing import TYPE_CHECKING, Any

import numpy as np

from meshcut.errors import ArgumentError
from meshcut.plotting import COLOURS, new_figure, plain_text
from meshcut.recipes.boxes import BOXES
from meshcut.studies import orders
from meshcut.studies.design import RECIPES
from meshcut.studies.rows import Row, grouped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_Style = dict[str, Any]
# The fields on its axes, and the rows that it shows.
_Panel = tuple[str, str, Callable[[Row], bool]]

_MOST_GROUPS, _MOST_TICKS = 40, 6
_MARKERS = "PsD^ov"
_STROKE: _Style = {"linewidth": 1.3, "markersize": 4.5, "markeredgewidth": 1.0}
_UNSOLVED: _Style = {"linestyle": ":", "markerfacecolor": "white"}
_ONE_MODEL: _Style = {"linestyle": "none", "markersize": 2.5, "alpha": 0.35}
_LEGEND_COLUMNS = 4
_is_solved, _mesh_and_box = attrgetter("solved"), attrgetter("mesh", "box")
# The legend's last entry explains the second kind of mark.
_NOTE = _STROKE | {"color": "0.45", "marker": "o"}
_OF_UNSOLVED = _UNSOLVED | {"label": "sized, not solved"}
_OF_MODELS = _ONE_MODEL | {"label": "one model; lines join medians"}

_LABELS = {
    "points": "mesh points",
    "arcs": "arcs",
    "epsilon": "ε (nats)",
    "error": "true error (nats)",
    "gap": "proved bound (nats)",
    "optimum_seconds": "seconds to the mesh optimum",
    "seconds": "seconds to the bound",
    "variables": "variables",
    "coupling": "mean coupling |J|",
}
# How a title words each field that its rows share. Bethe and β = 1 go without saying.
_TITLES = {
    "model": "{}",
    "counting": "{}",
    "beta": "β = {:g}",
    "variables": "{} variables",
    "coupling": "|J| = {:g}",
    "epsilon": "ε = {:g}",
    "points_each": "K = {}",
}
_UNSAID = {"counting": "bethe", "beta": 1}


def draw(rows: Sequence[Row], against: str | None) -> "Figure":
    """A titled block of panels for each group of rows, above one legend."""
    groups, styles = titled_groups(rows, against), _styles(rows)
    layout = _panels(against, any(row.reference_gap is not None for row in rows))
    height = 2.7 * len(layout) * len(groups) + 0.25 * (1 + len(styles) // _LEGEND_COLUMNS)
    figure = new_figure(10.0, height)
    blocks = figure.subfigures(len(groups), 1, squeeze=False)[:, 0]
    for block, (title, group) in zip(blocks, groups, strict=True):
        block.suptitle(plain_text(title), fontsize="medium", fontweight="bold")
        all_axes = block.subplots(len(layout), len(layout[0])).flat
        for axes, (x, y, is_shown) in zip(all_axes, chain(*layout), strict=True):
            for key, series in grouped(filter(is_shown, group), _mesh_and_box).items():
                (_draw_medians if against else _draw_series)(axes, series, x, y, styles[key])
            axes.set(xlabel=_LABELS[x], ylabel=_LABELS[y])
            axes.spines[["top", "right"]].set_visible(False)
            if axes.lines:
                _scale(axes, x)
            else:
                _explain_empty(axes, y, group)
    entries = [*styles.values(), _NOTE | (_OF_MODELS if against else _OF_UNSOLVED)]
    _add_legend(figure, entries, loc="outside lower center", ncols=_LEGEND_COLUMNS, handlelength=3)
    return figure


def titled_groups(rows: Sequence[Row], against: str | None) -> list[tuple[str, list[Row]]]:
    """The rows that share a block of panels, or an error if the plot cannot be drawn."""
    if against is None:
        shared = ["model", "counting", "beta"]
    elif against in ("variables", "coupling"):
        shared = ["counting", *_held_fixed(rows, against), "epsilon", "points_each"]
    else:
        raise ArgumentError(f'against must be "variables" or "coupling", not {against!r}')
    groups = grouped(rows, attrgetter(*shared))
    if len(groups) > _MOST_GROUPS:
        remedy = "leave the plot out" if against else "plot --against variables or coupling"
        raise ArgumentError(
            f"a plot holds at most {_MOST_GROUPS} combinations of {', '.join(shared)}, "
            f"not {len(groups)}; split the study, or {remedy}"
        )
    return [(_title(shared, values), group) for values, group in groups.items()]


def _held_fixed(rows: Sequence[Row], against: str) -> list[str]:
    """The other property of the models, if each of its values gives a curve of its own.

    Random couplings differ in every model, so those are pooled, and only β is held fixed.
    """
    other, otherwise = ("coupling", ["beta"]) if against == "variables" else ("variables", [])
    curves = grouped(rows, attrgetter(other)).values()
    is_crossed = all(len(grouped(curve, attrgetter(against))) > 1 for curve in curves)
    return [other] if is_crossed else otherwise


def _title(names: list[str], values: tuple[Any, ...]) -> str:
    return ", ".join(
        _TITLES[name].format(value)
        for name, value in zip(names, values, strict=True)
        if value not in (None, _UNSAID.get(name))
    )


def _panels(against: str | None, with_solves: bool) -> list[list[_Panel]]:
    """The panels of one block, by line. A study that solved nothing shows only sizes."""
    is_sized = orders.has_size if against else orders.has_size_for_epsilon
    points, arcs = ((against or "epsilon", y, is_sized) for y in ("points", "arcs"))
    if not with_solves:
        return [[points, arcs]]
    if against:
        return [[points, arcs, (against, "error", _is_solved), (against, "seconds", _is_solved)]]
    errors = [(x, "error", orders.has_error) for x in ("points", "optimum_seconds")]
    gaps = [(x, "gap", orders.has_gap) for x in ("points", "seconds")]
    return [[*errors, points], [*gaps, arcs]]


def _styles(rows: Sequence[Row]) -> dict[tuple[str, str], _Style]:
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


def _draw_series(axes: "Axes", rows: list[Row], x: str, y: str, style: _Style) -> None:
    """One mesh from coarse to fine: solid where it was solved, and dotted where only sized."""
    rows = orders.coarse_to_fine(rows)
    if not all(row.solved for row in rows):
        _line(axes, _pairs(rows, x, y), style | _UNSOLVED)
    _line(axes, _pairs([row for row in rows if row.solved], x, y), style)


def _draw_medians(axes: "Axes", rows: list[Row], x: str, y: str, style: _Style) -> None:
    """One mesh on many models: a dot for each, and a line through the median at each x."""
    pairs = sorted(_pairs(rows, x, y))
    at_each_x = groupby(pairs, key=lambda pair: pair[0])
    _line(axes, [(at, median(value for _, value in some)) for at, some in at_each_x], style)
    _line(axes, pairs, style | _ONE_MODEL)


def _pairs(rows: list[Row], x: str, y: str) -> list[tuple[float, float]]:
    """The rows' coordinates. An error that is lost in the reference's gap counts as 0."""
    cleared = [row if orders.has_error(row) else replace(row, error=0.0) for row in rows]
    return [(float(getattr(row, x)), float(getattr(row, y))) for row in cleared]


def _line(axes: "Axes", pairs: list[tuple[float, float]], style: _Style) -> None:
    if shown := [(x, y) for x, y in pairs if y > 0]:  # every vertical axis is logarithmic
        axes.plot(*zip(*shown, strict=True), **style)


def _scale(axes: "Axes", x: str) -> None:
    """Make the axes logarithmic, but for the coupling's, on which sizes grow exponentially."""
    axes.set(xscale="linear" if x == "coupling" else "log", yscale="log")
    places = sorted({place for line in axes.lines for place in np.ravel(line.get_xdata())})
    if is_listed := x == "variables" and len(places) <= _MOST_TICKS:
        axes.set_xticks(places, [f"{place:.0f}" for place in places])
    # A short axis would get labels between the powers of ten, which collide.
    for name in "y" if is_listed or x == "coupling" else "xy":
        low, high = map(math.log10, getattr(axes, f"get_{name}lim")())
        if math.floor(high) <= math.ceil(low):
            axes.set(**{f"{name}lim": (10.0 ** math.floor(low), 10.0 ** math.ceil(high))})
    axes.xaxis.set_inverted(x == "epsilon")
    axes.tick_params(which="minor", labelbottom=False, labelleft=False)
    axes.grid(color="0.9", linewidth=0.6)


def _explain_empty(axes: "Axes", y: str, rows: list[Row]) -> None:
    note = "no rows to show"
    if y == "error" and (solved := [row for row in rows if row.solved]):
        largest = max((row.error or 0) + (row.reference_gap or 0) for row in solved)
        note = f"errors too small to draw\n(at most {largest:.1e} nats)"
    axes.set(xticks=[], yticks=[])
    axes.text(0.5, 0.5, note, ha="center", va="center", color="0.4", transform=axes.transAxes)


def _add_legend(figure: "Figure", styles: list[_Style], **placing: Any) -> None:
    """A legend with a line in each of these styles."""
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], **style) for style in styles]
    figure.legend(handles=handles, frameon=False, fontsize="small", **placing)
