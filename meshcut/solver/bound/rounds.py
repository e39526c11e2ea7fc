"""Advances the searches of many parts in step, sharing a gap and a memory limit among them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from meshcut.runtime.budget import Status, Stopped
from meshcut.runtime.workers import Task
from meshcut.solver.bound.branching.search import BranchSearch
from meshcut.solver.bound.mesh_search import MeshSearch
from meshcut.solver.context import Context, Costs

# A search that has a `bracket` on the least F of one `part`, and says why it has `ended`. Its
# `step` returns the search one round on. That changes nothing in place, so an executor may rerun
# the step or abandon it.
Bounder = MeshSearch | BranchSearch


def in_rounds(
    bounders: list[Bounder], target: float, memory: float, context: Context
) -> Iterator[list[Bounder]]:
    """Yield the searches after each round, until their gaps add up to `target` or they end.

    Each round waits for all its searches, so the outcome does not depend on the workers.
    """
    while targets := _shares(bounders, target):
        context.budget.check()
        bounders, costs = bounders.copy(), Costs()
        free = memory - sum(bounder.bytes_held() for bounder in bounders)
        needs = {k: bounders[k].bytes_for_a_step() for k in targets}
        fitting = [k for k in targets if needs[k] <= free]
        for k in targets.keys() - fitting:
            bounders[k] = bounders[k].stopped(Status.MEMORY_LIMIT)
        tasks: list[Task[tuple[Bounder, Costs]]]
        tasks = [partial(bounders[k].step, targets[k], context.budget) for k in fitting]
        results = context.workers.run(tasks, max((needs[k] for k in fitting), default=0), free)
        try:
            for k, (advanced, spent) in zip(fitting, results, strict=True):
                bounders[k] = advanced
                costs.add(spent)
        except Stopped:
            yield bounders  # the searches that did finish still count
            raise
        finally:
            context.costs.add(costs, side_by_side=False)
        yield bounders


def _shares(bounders: list[Bounder], target: float) -> dict[int, float]:
    """Return a gap for each search that needs work: by size, from what the others leave unused."""
    sizes = np.array([bounder.part.problem.size for bounder in bounders])
    gaps = np.array([bounder.bracket.gap for bounder in bounders])
    if gaps.sum() <= target:
        return {}
    rate = target / sizes.sum() * (1 - 1e-9)
    busy = (gaps > rate * sizes) & np.array([bounder.ended is None for bounder in bounders])
    if busy.any():
        rate = max(rate, (target - gaps[~busy].sum()) / sizes[busy].sum() * (1 - 1e-9))
    return {int(k): float(rate * sizes[k]) for k in np.flatnonzero(busy & (gaps > rate * sizes))}
