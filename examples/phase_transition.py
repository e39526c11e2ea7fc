"""Where the Ising ferromagnet's optimum breaks symmetry, for several counting numbers.

Usage: python examples/phase_transition.py [PICTURE]
"""

import sys

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

import meshcut

COUNTINGS = {
    "mean field": meshcut.Counting.mean_field(),
    "Bethe": meshcut.Counting(),
    "ρ = 0.75": meshcut.Counting(edge=0.75),
    "c = 1.3": meshcut.Counting(node=1.3),
}

torus = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3, periodic=True))
couplings = np.linspace(0.2, 0.7, 26)
models = [meshcut.Model.from_ising(np.zeros(len(torus)), list(torus.edges), J) for J in couplings]

figure = Figure(figsize=(7, 4.2), layout="constrained")
axes = figure.subplots()
curves = {}
for name, counting in COUNTINGS.items():
    results = [meshcut.solve(model, epsilon=1e-4, counting=counting) for model in models]
    magnetisation = np.array([abs(2 * result.marginals.mean() - 1) for result in results])
    threshold = meshcut.theory.symmetry_breaking_threshold(4, counting=counting) / 4  # W = 4J
    curves[name] = threshold, magnetisation
    widest = max(result.gap for result in results)
    print(f"{name}: symmetry breaks at J = {threshold:.4f}; widest gap {widest:.0e}")
    (line,) = axes.plot(couplings, magnetisation, "o-", markersize=4, label=name)
    axes.axvline(threshold, color=line.get_color(), linestyle=":")
axes.set(xlabel="coupling J", ylabel="|magnetisation| at the global optimum")
axes.set_title("An Ising torus in zero field (dotted: the predicted thresholds)")
axes.legend(loc="lower right")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "phase_transition.png", dpi=90)
