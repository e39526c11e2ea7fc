"""Where the mesh search spends its points and its rounds."""

import networkx as nx
import numpy as np
import pytest
from oracles import ising_grid, textbook_free_energy
from scipy.optimize import minimize

from meshcut import Model, solve, verify
from meshcut.solver.tuning import Tuning


@pytest.mark.parametrize(("coupling", "field"), [(0.38, 0.5), (0.5, 1.4)])
def test_a_flat_valley_between_tied_phases_is_refined_all_at_once(coupling, field):
    """A nearly critical antiferromagnet. Refining only beside the best points takes 37 rounds."""
    torus = nx.convert_node_labels_to_integers(nx.grid_2d_graph(12, 12, periodic=True))
    model = Model.from_ising(np.full(144, field), np.array(torus.edges), -coupling)
    side = np.array([nx.bipartite.color(torus)[i] for i in range(144)])
    best = minimize(
        lambda q: textbook_free_energy(model, q[side]), [0.4, 0.8], method="Nelder-Mead", tol=1e-9
    )
    result = solve(model, 1e-5)
    assert result.status == "certified" and result.stats.rounds < 28
    assert result.log_z - 1e-7 <= -best.fun <= result.log_z_upper


def test_a_certificate_spares_the_variables_that_add_nothing_to_its_gap(tmp_path):
    """As in a photograph, most of the grid is frozen, and a small patch is in doubt."""
    edges, path, points = ising_grid(16, 1.0, 1.0).edges, tmp_path / "proof.npz", []
    is_frozen = np.arange(256) >= 16
    model = Model.from_ising(2.0 * is_frozen, edges, np.where(is_frozen[edges[:, 0]], 4.0, 0.3))
    for tuning in Tuning(), Tuning(blameless=-np.inf):
        solve(model, 1e-4, certificate=path, tuning=tuning)
        assert verify(model, path).gap <= 1e-4
        points.append(np.load(path)["mesh_counts"].sum())
    assert points[0] < 0.8 * points[1]
