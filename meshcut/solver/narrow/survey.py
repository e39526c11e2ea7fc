"""Guesses which of a tile's many optima is the best, for belief propagation to start from.

A cut puts each variable at the better end of its range. It prices a *domain wall*, between a high
and a low cluster, as if that were sharp, but soft edges make it wider and cheaper. So where there
are such walls, sweeps on a coarse mesh place them. Nothing here is trusted.
"""

from typing import NamedTuple

import numpy as np

from meshcut.arrays import Floats
from meshcut.energy.problem import Problem
from meshcut.mesh.grading import even_mesh
from meshcut.mesh.points import Mesh
from meshcut.mesh.tables import tabulate
from meshcut.runtime.budget import Budget
from meshcut.runtime.simd import LANES
from meshcut.solver.dual.discounts import prove_discounts
from meshcut.solver.dual.dual import Dual, Sketch
from meshcut.solver.dual.flows import Flow
from meshcut.solver.dual.sweeps import Care
from meshcut.solver.narrow.tiles import rigidities
from meshcut.solver.tuning import Tuning
from meshcut.solver.types import Tile


class Survey(NamedTuple):
    """What a first look at a tile found."""

    heights: Floats  # of each variable in its range, from 0 to 1
    is_rough: bool  # whether it guessed the price of some wall, so that an end may be better
    sketch: Sketch | None = None  # of the sweeps, from whose messages a finer mesh can start
    push_share: float = 1.0  # of the usual push, which the walls can bear


def survey(tile: Tile, bottom: Floats, top: Floats, tuning: Tuning, budget: Budget) -> Survey:
    """Guess where an attractive tile's F is least, between these two mesh points."""
    problem, is_large = tile.problem, tile.size >= tuning.least_for_walls
    strength = np.abs(problem.weights / problem.rho).sum() / max(len(problem.edges), 1)
    is_soft = is_large and strength <= tuning.sharp_walls
    width = is_soft * tuning.wide_walls / max(strength, tuning.wide_walls)
    ends = tabulate(problem, even_mesh(bottom, top, np.pi, 1), budget, compact=True)
    lasts = ends.labels.counts - 1
    flow = Flow(problem, ends, 0 * lasts, lasts)
    is_high = flow.route(1 - tuning.wall_saving * width**2, budget) | (lasts == 0)

    # An edge between narrow ranges makes no wall to speak of.
    spans = np.multiply(*(top - bottom)[problem.edges].T)
    is_cut = np.not_equal(*is_high[problem.edges].T)
    has_walls = is_soft and spans[is_cut].sum() > tuning.few_walls * spans.sum()
    if has_walls and strength <= tuning.surveyed_strength:
        # A soft wall slides at a touch, and all that it passes would stay open.
        as_bent, push_share = problem, tuning.push_on_walls
    elif is_large and not is_soft and not rigidities(problem, tile.box).any():
        # Hard constraints on variables that cannot freeze make wide walls, which no cut can price.
        weights = np.minimum(problem.weights, tuning.apart_weight * problem.rho)
        as_bent, push_share = problem.with_parameters(problem.theta, weights), 1.0
    else:
        return Survey(is_high * 1.0, has_walls)
    mesh = even_mesh(bottom, top, tuning.survey_cell, LANES)
    dual = _swept(problem, as_bent, mesh, flow, tuning, budget)
    chosen = mesh.q[mesh.start[:-1] + dual.decode()]
    heights = np.divide(chosen - bottom, top - bottom, out=np.ones_like(top), where=lasts > 0)
    return Survey(heights, True, dual.sketch(), push_share)


def _swept(
    problem: Problem, as_bent: Problem, mesh: Mesh, flow: Flow, tuning: Tuning, budget: Budget
) -> Dual:
    """Return the messages that sweeps on the mesh reach from the flow."""
    everyone, is_stiff = np.arange(problem.size), np.zeros(len(problem.edges), dtype=np.bool_)
    energy = tabulate(problem, mesh, budget, compact=True)
    # A wall falls between the points, and gains about this much there.
    owed = prove_discounts(as_bent, everyone, mesh, is_stiff).owed
    energy.lower_rows(everyone, tuning.survey_discount * owed)
    dual = Dual(problem, energy, is_stiff)
    dual.add_ramps(flow.rises, 0 * everyone, mesh.counts - 1)
    care = Care(tuning.survey_tolerance, tuning.ceiling_leeway, tuning.momentum)
    dual.relax(tuning.survey_passes, care, budget)
    return dual
