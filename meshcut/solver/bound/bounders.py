"""Chooses a search for each part that is left open, and turns their brackets into one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from meshcut.energy.problem import Problem
from meshcut.energy.rounding import term_allowance
from meshcut.model.graph import signed_forest
from meshcut.runtime.budget import Status, Stopped
from meshcut.solver.bound.branching.search import BranchSearch
from meshcut.solver.bound.mesh_search import MeshSearch
from meshcut.solver.bound.rounds import Bounder, in_rounds
from meshcut.solver.context import Context
from meshcut.solver.decompose import Decomposer
from meshcut.solver.polish import point_at, settled_point
from meshcut.solver.reduce.detach import Detachment
from meshcut.solver.tuning import Tuning
from meshcut.solver.types import NO_POINT, Bound, Bracket, Part, Point

FRUSTRATED = "the model is frustrated, and closing it needs a higher branch_limit"
TOO_FINE = "the mesh is as fine as it may be, as happens beside very stiff edges"
_BYTES_PER_OPEN_VARIABLE = 1200


def bound_parts(detachment: Detachment, target: float, context: Context) -> Iterator[Bracket]:
    """Yield a bracket on the whole problem after each round of the parts' searches.

    It returns if the parts are closed and detaching has cost too much, and else raises `Stopped`.
    """
    problem, memory = detachment.problem, context.spare_memory(detachment.problem)
    if _BYTES_PER_OPEN_VARIABLE * detachment.rest.size > max(memory, 0):
        raise Stopped(Status.MEMORY_LIMIT)
    with context.phase("split"):
        bounders: list[Bounder] = list(first_bounders(detachment, context))
    share, energy_seen = share_for_parts(problem, target, context.tuning), math.inf
    for is_branching in (False, True):
        bounders = _with_branching(bounders, context) if is_branching else bounders
        for bounders in in_rounds(bounders, share, memory, context):  # noqa: B020
            # F is evaluated on the whole problem only if the parts' points have improved enough.
            point, energy = NO_POINT, sum(bounder.bracket.point.energy for bounder in bounders)
            if energy_seen - energy > sum(bounder.bracket.gap for bounder in bounders) / 100:
                point, energy_seen = _joined(detachment, bounders), energy
            yield Bracket(point, prove_sum(detachment, bounders))
    point = _joined(detachment, bounders)
    bracket = Bracket(point, prove_sum(detachment, bounders))
    yield bracket
    if ended := [bounder for bounder in bounders if bounder.ended]:
        widest = max(ended, key=lambda bounder: bounder.bracket.gap)
        cause = FRUSTRATED if widest.part.flips is None else TOO_FINE
        raise Stopped(widest.ended or Status.STALLED, cause)
    if point.fields is not None:
        # The settled variables still follow the first guess, which a rigid edge makes F feel.
        yield Bracket(settled_point(problem, point.fields, 0.0, context.tuning, context.budget))
    if bracket.gap <= 8 * term_allowance(problem):
        raise Stopped(Status.PRECISION_LIMIT)


def prove_sum(detachment: Detachment, bounders: Sequence[Bounder]) -> Bound:
    """Return the bound on the whole problem that those of all its parts give."""
    return detachment.prove_total([bounder.bracket.lower for bounder in bounders])


def share_for_parts(problem: Problem, target: float, tuning: Tuning) -> float:
    """Return the gap that is left for the parts, after detaching and rounding."""
    return max(target * (1 - 2 * tuning.detach_share) - 2 * term_allowance(problem), target / 4)


def first_bounders(detachment: Detachment, context: Context) -> list[MeshSearch]:
    """Return a mesh search for each part, which starts from the detachment's guess."""
    (_, logits, fields), searches = detachment.guess, []
    assert fields is not None
    for part in _parts_of(detachment, context):
        first = point_at(part.problem, logits[part.variables], fields.ravel()[part.ends])
        cutter = context.cutter if part.flips is not None else None
        by_cuts = context.engine == "maxflow"
        searches.append(MeshSearch.begin(part, first, context.tuning, cutter, by_cuts))
    return searches


def _parts_of(detachment: Detachment, context: Context) -> list[Part]:
    """Return the components of what is left, with small ones joined so that they share rounds."""
    rest, box, tuning, parts = detachment.rest, detachment.box, context.tuning, []
    decomposer, forest = Decomposer(rest), signed_forest(rest.size, rest.edges, rest.weights)
    is_frustrated = np.isin(forest.component, forest.component[rest.edges[forest.conflicts, 0]])
    for members in (~is_frustrated, is_frustrated):
        for group in decomposer.components(members, tuning.part_load):
            piece = decomposer.piece(group, tuning.staged_load)
            variables = detachment.variables[piece.variables]
            ends = 2 * detachment.edges[piece.ends >> 1] + (piece.ends & 1)
            piece = replace(piece, variables=variables, ends=ends)
            parts.append(Part(**vars(piece), lo=box.lo[variables], hi=box.hi[variables]))
    return parts


def _with_branching(bounders: list[Bounder], context: Context) -> list[Bounder]:
    """Put branching in place of the frustrated mesh searches that have stalled."""
    stuck = [each for each in bounders if each.ended is Status.STALLED and each.part.flips is None]
    total, successors = sum(each.part.problem.size for each in stuck), {}
    for each in stuck:
        share, limit = each.part.problem.size / total, context.branch_limit
        successors[each] = BranchSearch.begin(each.part, each.bracket, context.tuning, limit, share)
    return [successors.get(each, each) for each in bounders]


def _joined(detachment: Detachment, bounders: list[Bounder]) -> Point:
    """Return the point that has each part's best, and the guess at the settled variables."""
    guess = detachment.guess
    assert guess.fields is not None
    logits, fields, has_fields = guess.logits.copy(), guess.fields.copy(), True
    for bounder in bounders:
        part, point = bounder.part, bounder.bracket.point
        logits[part.variables] = point.logits
        if has_fields := has_fields and point.fields is not None:
            fields.ravel()[part.ends] = point.fields
    return point_at(detachment.problem, logits, fields if has_fields else None)
