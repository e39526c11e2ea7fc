"""The squeeze: narrows the box to a thin range around the optimum, tile by tile.

Each tile proves a ceiling, and then a *floor*, which is a ceiling of its mirror image. Either gives
limits on the messages of every minimiser, from the old box alone. So tiles exchange nothing, and
the result does not depend on the workers. See docs/proofs/squeeze.md.
"""

from collections.abc import Generator, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from meshcut.arrays import Floats, Ints
from meshcut.discrete.ishikawa import graph_size
from meshcut.energy.problem import Problem
from meshcut.runtime import clock
from meshcut.runtime.budget import Budget, Stopped
from meshcut.solver.context import Context, Costs
from meshcut.solver.decompose import Decomposer
from meshcut.solver.narrow.candidate import first_candidate
from meshcut.solver.narrow.ceiling_search import CeilingSearch
from meshcut.solver.narrow.envelope import prove_box_of_fields, prove_envelope
from meshcut.solver.narrow.path_search import limits_from_a_path
from meshcut.solver.narrow.tiles import prove_flipped, prove_flipped_fields, squeezable, tile_of
from meshcut.solver.narrow.walls import prove_wall
from meshcut.solver.reduce.detach import open_variables
from meshcut.solver.tuning import Tuning
from meshcut.solver.types import Box, Tile

_BYTES_PER_LOAD = 3000  # of one side of a tile
_LEAST_LOAD = 100


class Narrowed(NamedTuple):
    """Ranges that hold every minimiser's fields, and what it took to find them."""

    lowest: Floats
    highest: Floats
    costs: Costs
    is_exhausted: bool = False  # whether a search gave up, so that another would too


def squeezed_boxes(problem: Problem, box: Box, target: float, context: Context) -> Iterator[Box]:
    """Yield ever smaller boxes, for as long as another pass over the open variables pays."""
    tuning, budget, pushes = context.tuning, context.budget, list(context.tuning.pushes)
    most_load = context.spare_memory(problem) / _BYTES_PER_LOAD
    load, last_count, was_cut, is_exhausted = tuning.tile_load, np.inf, True, False
    while most_load >= _LEAST_LOAD:
        budget.check()
        with context.phase("split"):
            is_open = open_variables(problem, box, tuning.detach_share * target)
            members = squeezable(problem, box, is_open, tuning)
            count = int(members.sum())
            was_poor = count > tuning.poor_pass * last_count
            if not was_cut or (was_poor and load >= most_load):
                pushes.pop(0)
            elif was_poor:
                load *= 4  # the tiles were so small that their rims decided their optima
            is_done = count <= tuning.least_open_share * problem.size
            if is_done or not pushes or (was_poor and is_exhausted):
                return
            decomposer = Decomposer(problem)
            components = decomposer.components(members, min(tuning.batch_load, most_load / 2))
            groups = [
                group
                for component in components
                for group in decomposer.halved(component, load, tuning.cut_share, most_load)
            ]
        # One tile narrows the box only at its end, so it is of no use if the time would run out.
        seconds = tuning.seconds_per_load * decomposer.loads[members].sum()
        if len(groups) <= 2 and budget.seconds_left < seconds:
            return
        found = yield from _pass(problem, box, decomposer, groups, pushes[0], context)
        last_count, was_cut, is_exhausted = count, len(groups) > len(components), found.is_exhausted
        if all(map(np.array_equal, found[:2], box[2:])) and not (was_cut or found.costs.points):
            return  # both ends of the box are optimal, and no gentler push would part them
        with context.phase("envelope"):
            box = prove_envelope(problem, tuning.precision(problem, target), budget, found[:2])
        yield box


def _pass(
    problem: Problem,
    box: Box,
    decomposer: Decomposer,
    groups: list[Ints],
    push: float,
    context: Context,
) -> Generator[Box, None, Narrowed]:
    """Squeeze each group. A pass that is cut short yields the box that it has reached."""
    tuning, memory, ends = context.tuning, context.spare_memory(problem), list[Ints]()
    loads = np.array([decomposer.loads[group].sum() for group in groups])
    # Larger tiles close more, so in little memory their sides take turns.
    side_bytes = _BYTES_PER_LOAD * loads.max()
    allowed = max(memory / 2, min(side_bytes, memory))

    if len(groups) > 3:  # many tiles keep the cores busy by themselves
        tuning = tuning._replace(staged_load=np.inf)

    def tasks() -> Iterator[partial[Narrowed]]:
        for group in groups:
            tile = tile_of(decomposer, group, box)
            ends.append(tile.ends)
            for is_floor in (False, True):
                yield partial(prove_side, tile, is_floor, push, allowed, tuning, context.budget)

    lowest, highest, is_exhausted = box.lowest_fields.copy(), box.highest_fields.copy(), False
    costs, started, done = Costs(), clock.now(), np.cumsum(loads) / loads.sum()
    try:
        sides = context.workers.run(tasks(), side_bytes, memory, loads.sum() < tuning.brief_load)
        for number, side in enumerate(sides):
            k, at = number // 2, ends[number // 2]
            lowest.ravel()[at] = np.maximum(lowest.ravel()[at], side.lowest)
            highest.ravel()[at] = np.minimum(highest.ravel()[at], side.highest)
            costs.add(side.costs)
            is_exhausted |= side.is_exhausted
            if number % 2 and len(groups) > 2:
                context.on_tile(k + 1, len(groups), (clock.now() - started) * (1 / done[k] - 1))
    except Stopped:
        if costs.seconds:
            yield prove_box_of_fields(problem, lowest, highest)  # the finished tiles still count
        raise
    finally:
        context.costs.add(costs, side_by_side=False)
    return Narrowed(lowest, highest, costs, is_exhausted)


def prove_side(
    tile: Tile, is_floor: bool, push: float, memory: float, tuning: Tuning, budget: Budget
) -> Narrowed:
    """Narrow the ranges of the tile's fields by its ceiling, or by its floor."""
    assert tile.flips is not None
    flips, costs = tile.flips != is_floor, Costs()
    upright = prove_flipped(tile, flips)
    with costs.phase("candidates"):
        candidate, margin = first_candidate(upright, push, tuning, budget)
    if not len(free := np.flatnonzero(candidate.is_free)):
        return Narrowed(tile.box.lowest_fields, tile.box.highest_fields, costs)
    with costs.phase("ceilings"):
        # The variables at the top of the box are only a rim for the others.
        piece = Decomposer(upright.problem).piece(free, tuning.staged_load)
        candidate, is_exhausted = candidate.on(piece, len(free)), False
        if (found := limits_from_a_path(candidate, margin, memory, tuning, budget)) is None:
            search = CeilingSearch(candidate, margin, piece.stages, tuning, budget)
            (found, candidate), counts = search.limits(memory), search.dual.energy.labels.counts
            costs.points, costs.arcs, _ = graph_size(counts, piece.problem.edges)
            costs.sweeps, is_exhausted = search.dual.passes, search.is_exhausted
    with costs.phase("walls"):
        limits, guess = np.full(upright.problem.size, np.inf), upright.box.highest_fields.copy()
        limits[piece.variables[: len(free)]] = found[: len(free)]
        guess.ravel()[piece.ends] = candidate.messages.fields
        wall = prove_wall(upright, limits, guess, tuning.wall_step * candidate.push, budget)
    fields = prove_flipped_fields(upright.problem, flips, upright.box.lowest_fields, wall)
    return Narrowed(*fields, costs, is_exhausted)
