"""Deals the visits of `sweeps.py` out to threads, with the same result for any number of them.

A pass is a list of *jobs*, each a run of variables. Any thread may take the next job, once the
stages before that job's own are finished. A stage can last under a millisecond, so the threads wait
for each other in compiled code. See docs/proofs/dual.md.
"""

import time

import numpy as np

from meshcut.arrays import Ints
from meshcut.energy.schedule import next_flagged
from meshcut.mesh.tables import MeshEnergy
from meshcut.runtime import atomic
from meshcut.runtime.jit import in_place
from meshcut.runtime.threads import team
from meshcut.solver.dual.sweeps import Care, Graph, Messages, Rows, new_rows, visit
from meshcut.solver.types import Stages

_WORK_PER_CALL = 30_000_000  # Ctrl-C and the time limit are seen only between calls
_MOST_WAITS = 50_000  # after which a thread naps, in case the other one needs its core
_NAP_SECONDS = 5e-5

_TAKEN, _FINISHED, _WORK = range(3)  # the counters that the threads share


def jobs_of(stages: Stages) -> Ints:
    """Return the jobs of a forward and a backward pass: a `range`, and its place in its stage."""
    forward = [(a, b, 1, place) for stage in stages for place, (a, b) in enumerate(stage)]
    backward = [
        (b - 1, a - 1, -1, place) for stage in stages[::-1] for place, (a, b) in enumerate(stage)
    ]
    return np.array([forward, backward], dtype=np.int64)


def run_passes(
    state: tuple[Graph, MeshEnergy, Messages], care: Care, jobs: Ints, turns: range, threads: int
) -> tuple[int, int]:
    """Make the first of these passes, and some more. The even ones go forward.

    Returns the number of the next pass, and the work done.
    """
    count, limits = jobs.shape[1], (turns.stop, _WORK_PER_CALL)
    counters = np.array([turns.start * count, turns.start * count, 0], dtype=np.int64)

    def take_jobs(_: int) -> None:
        rows = new_rows(state[1].labels)
        while not _take_jobs(*state, rows, care, jobs, counters, limits):
            time.sleep(_NAP_SECONDS)

    with team(threads) as each:
        each(take_jobs, range(threads))
    return int(counters[_FINISHED]) // count, int(counters[_WORK])


@in_place
def _take_jobs(
    graph: Graph,
    energy: MeshEnergy,
    messages: Messages,
    rows: Rows,
    care: Care,
    jobs: Ints,
    counters: Ints,
    limits: tuple[int, int],
) -> bool:
    """Visit each job's stale variables. Returns False if the next job is long in coming.

    `limits` has the number of the pass, and the work, at which no further pass begins.
    """
    (last_turn, most_work), waits = limits, 0
    while waits < _MOST_WAITS:
        ticket = atomic.read(counters, _TAKEN)
        turn, number = divmod(ticket, jobs.shape[1])
        first, last, step, place = jobs[turn % 2, number]
        waits += 1
        if atomic.read(counters, _FINISHED) < ticket - place:
            continue
        if number == 0 and (turn >= last_turn or atomic.read(counters, _WORK) >= most_work):
            return True
        if atomic.claim(counters, _TAKEN, ticket):
            stale, work, waits = messages.stale[turn % 2], 0, 0
            i = next_flagged(stale, first, last, step)
            while i != last:
                stale[i] = False
                work += visit(graph, energy, messages, rows, care, i, turn % 2)
                i = next_flagged(stale, i + step, last, step)
            atomic.add(counters, _WORK, work)
            atomic.add(counters, _FINISHED, 1)
    return False
