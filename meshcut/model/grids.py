"""The parameters of a model on an image or a volume."""

import itertools
from typing import Any

import numpy as np

from meshcut.arrays import Flags, Floats, Ints, States, finite_floats, sum_at_ends
from meshcut.errors import ModelError
from meshcut.model.validation import fields_and_evidence


def grid_parameters(
    theta: Any, weight: Any, diagonals: bool, potts: bool, periodic: Any
) -> tuple[Floats, Ints, Floats, States]:
    """The fields in the grid's shape, the edges, their weights, and each cell's evidence."""
    fields, observed = fields_and_evidence(_with_gaps(theta, "theta", infinite=True))
    if not fields.ndim:
        raise ModelError("theta must be an array with one field for each cell of the grid")
    cells, is_masked = np.arange(fields.size).reshape(fields.shape), np.isnan(fields)
    steps, wraps = _steps(fields.ndim, diagonals), _wrapping_axes(periodic, fields.shape)
    pairs = [_neighbours(cells, step, wraps) for step in steps]
    edges = np.concatenate([np.column_stack([a.ravel(), b.ravel()]) for a, b in pairs])
    is_inside = ~is_masked.ravel()[edges].any(axis=1)
    edges = edges[is_inside]
    if callable(weight):
        weight = weight(*(np.unravel_index(end, fields.shape) for end in edges.T))
        weights = _for_each_edge(weight, len(edges))
    elif not isinstance(weight, tuple | list) and np.ndim(weight) < min(fields.ndim, 2):
        weights = _for_each_edge(weight, len(edges))
    else:
        weights = _by_direction(weight, steps, [first.shape for first, _ in pairs])[is_inside]
    edges, weights = edges[~np.isnan(weights)], weights[~np.isnan(weights)]
    if potts:  # −w [x ≠ y] = 2w xy − w x − w y
        fields -= sum_at_ends(edges, weights, fields.size).reshape(fields.shape)
        weights *= 2
    return np.nan_to_num(fields), edges, weights, np.where(is_masked, 0, observed).ravel()


def _with_gaps(values: Any, name: str, infinite: bool = False) -> Floats:
    """The numbers, with NaN in place of whatever a mask hides."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, _with_gaps(values.filled(0), name, infinite))
    return finite_floats(values, name, ModelError, infinite=infinite)


def _steps(axes: int, diagonals: bool) -> list[Ints]:
    """One of each two opposite directions: the axes, and then such as (1, 1) and (1, −1)."""
    slanted = itertools.product((1, 0, -1), repeat=axes) if diagonals else []
    return [
        *np.eye(axes, dtype=np.int64),
        *(np.array(step) for step in slanted if step > (0,) * axes and step.count(0) < axes - 1),
    ]


def _wrapping_axes(periodic: Any, shape: tuple[int, ...]) -> Flags:
    """The axes whose ends are joined. On a side of 1 or 2 they are one cell, or joined already."""
    flags = np.array(periodic, dtype=object)
    is_flags = all(isinstance(flag, bool | np.bool_) for flag in flags.flat)
    if not is_flags or flags.shape not in ((), (len(shape),)):
        raise ModelError(
            f"periodic must be True or False, or one of them for each of the grid's {len(shape)} "
            f"axes; not {periodic!r:.60}"
        )
    return flags.astype(np.bool_) & (np.array(shape) > 2)


def _neighbours(cells: Ints, step: Ints, wraps: Flags) -> tuple[Ints, Ints]:
    """The cells that have a neighbour in this direction, and those neighbours."""
    moves = np.where(wraps, 0, step)
    having = tuple(slice(int(move < 0), -1 if move > 0 else None) for move in moves)
    return cells[having], np.roll(cells, -step, range(cells.ndim))[having]


def _for_each_edge(weight: Any, count: int) -> Floats:
    values = _with_gaps(weight, "weight")
    if values.shape not in ((), (count,)):
        raise ModelError(
            f"weight has shape {values.shape} for a grid of {count} edges; give one number an "
            "edge, or a tuple with a number or an array for each axis"
        )
    return np.broadcast_to(values, count)


def _by_direction(weight: Any, steps: list[Ints], shapes: list[tuple[int, ...]]) -> Floats:
    given = weight if isinstance(weight, tuple | list) else [weight] * len(steps)
    axes, weights = len(steps[0]), []
    if len(given) != len(steps):
        diagonals = f" and {len(steps) - axes} diagonals" if len(steps) > axes else ""
        raise ModelError(
            f"weight has {len(given)} entries for a grid of {axes} axes{diagonals}; give one "
            "number, or a number or an array for each of them"
        )
    for direction, shape in enumerate(shapes):
        values = _with_gaps(given[direction], "weight")
        if values.shape not in ((), shape):
            along = f"axis {direction}" if direction < axes else tuple(steps[direction].tolist())
            raise ModelError(
                f"weight has shape {values.shape} for the edges along {along}, whose shape is "
                f"{shape}; give a tuple with a number or an array for each axis"
            )
        weights.append(np.broadcast_to(values, shape).ravel())
    return np.concatenate(weights)
