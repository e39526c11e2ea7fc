"""Cuts the open variables into tiles, each of which carries all that its squeeze needs.

See docs/proofs/squeeze.md.
"""

from dataclasses import replace

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats, Ints
from meshcut.energy.problem import Problem
from meshcut.model.graph import signed_forest
from meshcut.solver.decompose import Decomposer
from meshcut.solver.narrow.walls import can_have_walls
from meshcut.solver.tuning import Tuning
from meshcut.solver.types import Box, Tile

_LARGEST_TERM = 1e9
_FROZEN_WIDTH = 20.0  # a range of logits this wide reaches marginals that are nearly 0 or 1


def squeezable(problem: Problem, box: Box, is_open: Flags, tuning: Tuning) -> Flags:
    """Flag the open variables but those at a frustrated cycle, a huge term or an unfit ρ.

    Those serve as a rim, unless they are so many that their component would gain little.
    """
    fit = is_open & can_have_walls(problem) & (problem.c <= 1e4) & (problem.c >= 1e-4)
    # Beside a larger term, rounding would spoil any ceiling, or overflow a compact table.
    fit &= problem.field_sizes <= _LARGEST_TERM
    fit[problem.edges[(problem.rho > _LARGEST_TERM) & np.isfinite(problem.rho)]] = False
    fit &= rigidities(problem, box) <= tuning.strongest_squeezed
    if fit.any() and problem.weights.min(initial=0) < 0:
        inside = problem.weights * fit[problem.edges].all(axis=1)
        fit[problem.edges[signed_forest(problem.size, problem.edges, inside).conflicts]] = False
    if not fit.any() or np.array_equal(fit, is_open):
        return fit
    inside = np.abs(problem.weights) * is_open[problem.edges].all(axis=1)
    component = signed_forest(problem.size, problem.edges, inside).component
    unfit_share = np.bincount(component, is_open & ~fit) / np.bincount(component)
    return fit & (unfit_share <= tuning.unfit_share)[component]


def rigidities(problem: Problem, box: Box) -> Floats:
    """Return about the mean |w| of each variable's edges but the strongest two, if it can freeze.

    A chain of rigid edges is harmless, but a web of them holds frozen variables in a narrow valley.
    """
    strengths, strongest = np.abs(problem.weights / problem.rho), np.zeros(problem.size)
    np.maximum.at(strongest, problem.edges.ravel(), strengths.repeat(2))
    others = (problem.degrees - 2).clip(1)
    can_freeze = box.hi - box.lo > _FROZEN_WIDTH
    return (problem.sum_at_variables(strengths) - 2 * strongest) / others * can_freeze


def tile_of(decomposer: Decomposer, group: Ints, box: Box) -> Tile:
    """Return the group with its rim and its share of the box."""
    piece = decomposer.piece(group)
    ranges = (fields.ravel()[piece.ends] for fields in box[2:])
    own_box = Box(box.lo[piece.variables], box.hi[piece.variables], *ranges)
    return Tile(**vars(piece), size=len(group), box=own_box)


def prove_flipped(tile: Tile, flips: Flags) -> Tile:
    """Return the tile with the two states exchanged at these variables."""
    box = tile.box
    lo, hi = np.where(flips, -box.hi, box.lo), np.where(flips, -box.lo, box.hi)
    box = Box(lo, hi, *prove_flipped_fields(tile.problem, flips, *box[2:]))
    return replace(tile, problem=tile.problem.flipped(flips), box=box)


def prove_flipped_fields(
    problem: Problem, flips: Flags, lowest: Floats, highest: Floats
) -> tuple[Floats, Floats]:
    """Return what these ranges of fields become under the flips, rounded outward."""
    if not flips.any():
        return lowest, highest
    # Flipping the sender takes W off a field, and flipping the receiver changes its sign.
    at_ends, weights = flips[problem.edges], problem.weights[:, None]
    shifts, slack = weights * at_ends[:, ::-1], 4 * UNIT_ROUNDOFF * np.abs(weights)
    low, high = lowest - shifts - slack, highest - shifts + slack
    return np.where(at_ends, -high, low), np.where(at_ends, -low, high)
