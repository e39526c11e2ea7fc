"""A comparison as bars for one model and counting, and otherwise as errors with their spread."""

import math
from collections import Counter, defaultdict
from itertools import cycle
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from meshcut.comparison.rows import NEGLIGIBLE, Row, column, error_text, references, values_in
from meshcut.plotting import COLOURS, plain_text
from meshcut.studies.rows import grouped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase

_BASELINE, _OPTIMUM = COLOURS[:2]
_UNCONVERGED = "///"
_LINEAR_BELOW = 1e-3  # nats
_ROOM_FOR_LABELS = 0.25  # of an axis
_LONGEST_NAME = 40
_QUANTILES = (0, 0.25, 0.5, 0.75, 1)
_SMALL_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small"}


def draw_bars(rows: list[Row], figure: "FigureBase") -> "FigureBase":
    """Errors are from the truth where it is known, and otherwise from meshcut's optimum."""
    from matplotlib.patches import Patch

    errors, marginals, seconds = figure.subplots(1, 3, sharey=True, width_ratios=[5, 3, 3])
    reference, of_marginals = references(rows)
    if reference:
        errors.set_xscale("symlog", linthresh=_LINEAR_BELOW)
        errors.set_xlabel(f"log Z − {reference}, in nats\n(linear within ±{_LINEAR_BELOW:g})")
        _bars(errors, rows, column("log_z_error", reference), ".3g")
        _mark_decades(errors)
    else:
        errors.set_xlabel("log Z")
        _bars(errors, rows, "log_z", ".6g")
    errors.axvline(0, color="black", linewidth=0.8)
    against = f"largest error in a marginal,\nagainst {of_marginals}"
    marginals.set_xlabel(against if of_marginals else "no reference for the marginals")
    _bars(marginals, rows, column("max_marginal_error", of_marginals), ".2g")
    marginals.set(xlim=(0, 1.2), xticks=[0, 0.5, 1])
    _bars(seconds, rows, "seconds", ".2g")
    times = [time for time in values_in(rows, "seconds") if time] or [1.0]
    seconds.set_xlim(10 ** math.floor(math.log10(min(times) / 2)), 10 * max(times))
    seconds.set(xscale="log", xlabel="seconds")

    errors.set_yticks(range(len(rows)), [plain_text(_shortened(row.name)) for row in rows])
    errors.set_ylim(len(rows) - 0.4, -0.6)
    for position, row in enumerate(rows):
        if row.log_z is None and row.result is None:
            errors.annotate(
                "no result", (0.02, position), xycoords=("axes fraction", "data"),
                va="center", color="grey", fontsize="small",
            )  # fmt: skip
    if any(row.converged is False and row.log_z is not None for row in rows):
        label = "not converged, not certified or cut off"
        key = Patch(facecolor=_BASELINE, edgecolor="white", hatch=_UNCONVERGED, label=label)
        figure.legend(handles=[key], loc="outside upper right", **_SMALL_LEGEND)
    counting = rows[0].counting
    figure.suptitle(plain_text(rows[0].model + f", {counting}" * (counting != "bethe")))
    return figure


def _finish_panel(axes: "Axes", rows: list[Row], name: str) -> None:
    """Open its frame, and explain it if it would look empty, or show only rounding."""
    axes.spines[["top", "right"]].set_visible(False)
    values = values_in(rows, name) if "error" in name else []
    if values and max(map(abs, values)) < NEGLIGIBLE:
        axes.set_title(f"every error is below {NEGLIGIBLE:g}:\ntoo small to draw", fontsize="small")


def _shortened(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def _mark_decades(axes: "Axes") -> None:
    """Ticks that keep clear of 0, where matplotlib's own collide."""
    low, high = axes.get_xlim()
    low, high = min(low, -0.1), max(high, 0.1)
    top = int(math.log10(max(-low, high)))
    sizes = [10.0**power for power in range(top, -2, -max(2, (top + 3) // 2))]
    ticks = [0.0, *sizes, *(-size for size in sizes)]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_xlim(low, high)


def _bars(axes: "Axes", rows: list[Row], name: str, style: str) -> None:
    axes.use_sticky_edges = False
    _finish_panel(axes, rows, name)
    for position, row in enumerate(rows):
        if (value := getattr(row, name)) is not None:
            bar = axes.barh(
                position, value, height=0.7, edgecolor="white", linewidth=0,
                color=_OPTIMUM if row.method == "meshcut" else _BASELINE,
                hatch=_UNCONVERGED if row.converged is False else None,
            )  # fmt: skip
            axes.bar_label(bar, [error_text(value, style)], padding=3, fontsize="small")
    axes.margins(x=_ROOM_FOR_LABELS)
    axes.grid(axis="x", linewidth=0.3)
    axes.set_axisbelow(True)


def draw_spread(rows: list[Row], figure: "FigureBase") -> "FigureBase":
    """Errors are from the truth if every model has it, and otherwise from the optimum."""
    models, (reference, of_marginals) = {row.model for row in rows}, references(rows)
    panels = [
        (column("log_z_error", reference), f"log Z − {reference}, in nats"),
        (column("mean_marginal_error", of_marginals), f"mean |marginal − {of_marginals}|"),
    ]
    if not reference:
        panels = [("log_z", "log Z"), panels[1] if of_marginals else ("seconds", "seconds")]
    # The truth's own errors are 0, and so are the optimum's unless something else is the truth.
    left_out = {"samples", of_marginals} | ({"exact"} if of_marginals == "samples" else set())
    series = _series([row for row in rows if row.method not in left_out], reference == "exact")
    rhos = {(row.rho, row.counting) for row in rows if row.rho is not None}
    is_sweep = len(rhos) > 1 and len({rho for rho, _ in rhos}) == len(rhos)
    left, right = figure.subplots(1, 2)
    for axes, (name, label) in zip((left, right), panels, strict=True):
        (_sweep if is_sweep else _boxes)(axes, series, name)
        axes.set_ylabel(label)
        _finish_panel(axes, rows, name)
        if "error" in name:
            axes.axhline(0, color="black", linewidth=0.6, zorder=0)
    if is_sweep and set(series) - {"meshcut"}:
        lines, names = left.get_lines()[: len(series)], map(plain_text, series)
        right.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), **_SMALL_LEGEND)
    spread = f"Median, quartiles and range over {len(models)} models"
    unfinished = is_sweep and any(row.converged is False for row in rows if row.uses_counting)
    title = spread if len(models) > 1 else plain_text(rows[0].model)
    figure.suptitle(title + " (hollow: not all converged or certified)" * unfinished)
    return figure


def _series(rows: list[Row], is_exact: bool) -> dict[str, list[Row]]:
    """The rows of each curve or box: a method's, with its variants pooled.

    Counting numbers that are not one ρ have no place on the axis, and so get a series each.
    """
    sets = Counter((row.model, row.counting) for row in rows if row.method == "marginals")
    are_named = max(sets.values(), default=0) > 1
    several, first = len({row.counting for row in rows}) > 1, rows[0].counting if rows else ""
    series: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        name = row.name if row.method == "marginals" and are_named else row.method
        # The optimum moves with the counting numbers, and so does every distance from it.
        if row.uses_counting or not is_exact:
            series[f"{name}, {row.counting}" if several and row.rho is None else name].append(row)
        elif row.counting == first:
            series[name].append(row)
    return series


def _sweep(axes: "Axes", series: dict[str, list[Row]], drawn: str) -> None:
    """A curve for each method that depends on ρ, and a level for each of the others."""
    hollow = []
    for rows, colour in zip(series.values(), cycle(COLOURS)):
        swept = sorted((row for row in rows if row.rho is not None), key=attrgetter("rho"))
        at = grouped(swept, attrgetter("rho"))
        if len(at) < 2:
            level = np.median(values_in(rows, drawn) or [np.nan])
            axes.axhline(level, color=colour, linestyle="--", linewidth=1)
            continue
        least, low, median, high, most = np.transpose(
            [np.quantile(values_in(part, drawn) or [np.nan], _QUANTILES) for part in at.values()]
        )
        line, size = ("o-", 6) if rows[0].method == "meshcut" else ("s:", 3.5)
        axes.plot(list(at), median, line, color=colour, markersize=size)
        for below, above, alpha in ((least, most, 0.08), (low, high, 0.2)):
            axes.fill_between(list(at), below, above, color=colour, alpha=alpha, linewidth=0)
        for (rho, part), value in zip(at.items(), median, strict=True):
            if any(row.converged is False for row in part):
                hollow.append((rho, value, colour))
    for rho, value, colour in hollow:
        axes.plot(rho, value, "o", color=colour, markerfacecolor="white", markersize=6)
    axes.set_xlabel("ρ")


def _boxes(axes: "Axes", series: dict[str, list[Row]], drawn: str) -> None:
    boxes = {}
    for name, rows in series.items():
        for counting, part in (parts := grouped(rows, attrgetter("counting"))).items():
            boxes[f"{name}, {counting}" if len(parts) > 1 else name] = values_in(part, drawn)
    if boxes:
        axes.boxplot(list(boxes.values()), whis=(0, 100), medianprops={"color": COLOURS[1]})
        axes.set_xticks(range(1, len(boxes) + 1), map(plain_text, boxes), rotation=35, ha="right")
