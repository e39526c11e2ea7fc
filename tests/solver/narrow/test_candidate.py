"""Guesses at a ceiling. No bound rests on them, but a wrong rival stalls the search."""

import numpy as np

from meshcut.energy.evaluate import energy_gradient
from meshcut.energy.problem import Problem
from meshcut.model.generators import random_ising
from meshcut.runtime.budget import Budget
from meshcut.solver.decompose import Decomposer
from meshcut.solver.narrow.candidate import first_candidate
from meshcut.solver.narrow.envelope import prove_envelope
from meshcut.solver.narrow.tiles import tile_of
from meshcut.solver.tuning import Tuning


def test_a_rival_feels_no_push_where_it_leaves_the_candidate():
    followers = 0
    for seed in range(4):
        problem = Problem.of(random_ising("grid", 32, coupling=0.6, field_sd=0.5, seed=seed))
        tile = tile_of(Decomposer(problem), np.arange(problem.size), prove_envelope(problem))
        candidate, _ = first_candidate(tile, 0.05, Tuning(), Budget())
        top, is_lifted = candidate.forcing.highest, tile.variables % 32 < 12
        rival = candidate.rival_near(is_lifted, top, Budget())
        has_left = (rival > candidate.logits + 0.05) & (rival < top - 1e-6)
        followers += (has_left & ~is_lifted).sum()
        assert (rival >= candidate.logits).all()
        assert (abs(energy_gradient(tile.problem, rival)[has_left]) < 0.3 * candidate.push).all()
    assert followers > 40
