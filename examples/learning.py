"""Learn θ and W from samples, by maximum Bethe likelihood.

Usage: python examples/learning.py [PICTURE]
"""

import itertools
import sys

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize
from scipy.special import softmax

import meshcut

SAMPLES = 50_000

grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3))
size, edges = len(grid), np.array(grid.edges)
rng = np.random.default_rng(0)
truth = np.concatenate([rng.normal(-1, 0.7, size), rng.uniform(0.2, 1.5, len(edges))])

# The model is small enough to sample exactly. The data enter only through E[x_i] and E[x_i x_j].
states = np.array(list(itertools.product([0, 1], repeat=size)))
features = np.hstack([states, states[:, edges].prod(axis=2)])
data_means = rng.multinomial(SAMPLES, softmax(features @ truth)) @ features / SAMPLES
result = None


def loss_and_gradient(parameters):
    """The loss is convex: log Z_B at the global optimum is a maximum of linear functions."""
    global result  # each solve starts from the last one, which pays on hard models
    model = meshcut.Model(parameters[:size], edges, parameters[size:])
    result = meshcut.solve(model, start=result)
    model_means = np.concatenate([result.marginals, result.pair_marginals[:, 1, 1]])
    return result.log_z - parameters @ data_means, model_means - data_means


attractive = [(None, None)] * size + [(0, None)] * len(edges)
fit = minimize(loss_and_gradient, np.zeros(len(truth)), jac=True, bounds=attractive)
print(f"{fit.nfev} solves; the means match the data's to {np.abs(fit.jac).max():.0e}")
print(f"Largest error in a parameter: {np.abs(fit.x - truth).max():.2f}")

figure = Figure(figsize=(5, 4.6), layout="constrained")
axes = figure.subplots()
axes.axline((0, 0), slope=1, color="0.75", zorder=0)
axes.scatter(truth[:size], fit.x[:size], label="fields θ")
axes.scatter(truth[size:], fit.x[size:], marker="s", label="weights W")
axes.set(xlabel="true", ylabel="learned", title=f"Maximum Bethe likelihood, {SAMPLES:,} samples")
axes.legend()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "learning.png", dpi=90)
