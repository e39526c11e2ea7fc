import mpmath as mp
import numpy as np
import pytest
from mesh_cases import mesh_of, one_edge, table_of
from scipy.special import expit
from strong_oracles import exact_edge_energy

from meshcut.energy.evaluate import energy as free_energy
from meshcut.energy.rounding import term_allowance
from meshcut.mesh.labels import padded
from meshcut.mesh.points import Mesh
from meshcut.mesh.tables import tabulate
from meshcut.runtime.budget import Budget

LOGITS = np.array([-np.inf, -35, -6, -0.3, 0, 1e-9, 0.3, 30, np.inf])
MESH = Mesh(np.array([0, 9, 18]), expit(np.tile(LOGITS, 2)), expit(-np.tile(LOGITS, 2)))
WEIGHTS = [0.0, 1e-3, 0.2, 2.4, -2.4, 15.0, -40.0, 800.0, -1e12]


@pytest.mark.parametrize("rho", [1.0, -0.7, 1e6, np.inf])
@pytest.mark.parametrize("weight", WEIGHTS)
def test_both_forms_of_the_edge_energy_use_a_fraction_of_the_allowance(weight, rho):
    problem = one_edge(weight, rho)
    with mp.workdps(50):
        points = [1 / (1 + mp.exp(-mp.mpf(logit))) for logit in LOGITS]
        exact = np.array([[exact_edge_energy(x, y, weight, rho) for y in points] for x in points])
        table = table_of(tabulate(problem, MESH, Budget()), 0)
        scalar = [[free_energy(problem, np.array([a, b])) for b in LOGITS] for a in LOGITS]
        assert np.abs([table - exact, scalar - exact]).max() <= term_allowance(problem) / 8


def extreme_points(rng):
    """Return q and 1 − q, ascending. Each point has its mirror image, and most their neighbours."""
    near = np.r_[2.0**-53, 10 ** rng.uniform(-15, -1), rng.uniform(0.1, 0.5)]
    small = np.sort(np.r_[0, 1e-300, 1e-160, 4e-17, near, np.nextafter(near, 1), 0.5 - 2.0**-54])
    return np.r_[small, 0.5, 1 - small[::-1]], np.r_[1 - small, 0.5, small[::-1]]


@pytest.mark.parametrize("rho", [1.0, -0.7])
@pytest.mark.parametrize("w", [0.0, 1e-12, -1e-12, 0.05, -1.0, 37.0, -370.0, 740.0, 1e6, -1e6])
def test_a_table_keeps_to_that_fraction_in_the_tails_on_the_ridges_and_in_its_padding(w, rho):
    problem, (q, p) = one_edge(w * rho, rho), extreme_points(np.random.default_rng(int(abs(w))))
    mesh = Mesh(len(q) * np.arange(3), np.tile(q, 2), np.tile(p, 2))
    labels = np.arange(padded(len(q))).clip(max=len(q) - 1)
    table = tabulate(problem, mesh, Budget()).tables[: len(labels) ** 2].reshape(len(labels), -1)
    with mp.workdps(50):
        points = [mp.mpf(a) if a < b else 1 - mp.mpf(b) for a, b in zip(q, p, strict=True)]
        exact = np.array([[exact_edge_energy(x, y, w * rho, rho) for y in points] for x in points])
        assert (np.abs(table - exact[labels][:, labels]) <= term_allowance(problem) / 8).all()


@pytest.mark.parametrize("rho", [1.0, 0.01, -0.7, 1e6, np.inf])
@pytest.mark.parametrize("weight", [*WEIGHTS, 1e-42])
def test_a_compact_table_is_rounded_down_and_loses_in_proportion(weight, rho):
    rng, problem = np.random.default_rng(0), one_edge(weight, rho)
    mesh = mesh_of([expit(-3 + np.r_[0, 1e-7, 1e-4, np.sort(rng.exponential(3, 20))])] * 2)
    full, compact = (tabulate(problem, mesh, Budget(), compact) for compact in (False, True))
    rises = table_of(full, 0) - full.tables[0]
    loss = rises - table_of(compact, 0)
    assert compact.shifts[0] == full.tables[0] and compact.compact.dtype == np.float32
    assert (loss >= 0).all() and (loss <= 2.0**-22 * np.abs(rises) + 1e-35).all()


def test_an_entry_past_the_range_of_float32_is_not_rounded_up_to_infinity():
    problem = one_edge(-1e60)
    full, compact = (tabulate(problem, MESH, Budget(), compact) for compact in (False, True))
    assert (table_of(compact, 0) <= table_of(full, 0)).all()
