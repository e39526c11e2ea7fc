import numpy as np
import pytest

from meshcut.energy.schedule import sweep_of
from meshcut.runtime.jit import formula


@formula
def note_visit(visits, stale, i):
    visits[0] += 1
    visits[visits[0]] = i
    return 1


sweep = sweep_of(note_visit)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("share", [0.0, 0.03, 0.3, 1.0])
def test_a_sweep_visits_just_the_stale_variables_of_its_run_in_order(share, step):
    rng = np.random.default_rng(0)
    for _ in range(200):
        stale, visits = rng.random(70) < share, np.zeros(71, dtype=np.int64)
        run = range(*np.sort(rng.integers(0, 71, 2)))[::step]
        expected, others = [i for i in run if stale[i]], stale & ~np.isin(np.arange(70), run)
        work = sweep(visits, stale, (run.start, run.stop, step), 10**6)
        assert visits[1 : visits[0] + 1].tolist() == expected and bool(work) == bool(expected)
        np.testing.assert_array_equal(stale, others)
