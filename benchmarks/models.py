"""The benchmark's models, by name. The public ones are read from ../shared."""

import itertools
import math
import runpy
from pathlib import Path

import numpy as np

import meshcut

SHARED = Path(__file__).resolve().parents[2] / "shared"
STIFF_EDGES = 5


def build(name: str, *arguments: float) -> meshcut.Model:
    if name == "stiff":
        return _with_stiff_edges(build("Segmentation_16"), *arguments)
    if name == "critical clique":
        return meshcut.Model.from_ising(
            np.zeros(4), list(itertools.combinations(range(4), 2)), math.log(3) / 2
        )
    if arguments:
        return meshcut.Model(*runpy.run_path(str(SHARED / "reference_models.py"))[name](*arguments))
    return meshcut.read(SHARED / "data" / f"{name}.uai")


def title(name: str, *arguments: float) -> str:
    return f"{name}({', '.join(map(str, arguments))})" if arguments else name


def _with_stiff_edges(model: meshcut.Model, weight: float) -> meshcut.Model:
    """The fields make up for the new weights, or the edges would just force their ends to 1."""
    theta, weights = model.theta.copy(), model.weights.copy()
    for edge in np.random.default_rng(0).choice(len(weights), STIFF_EDGES, replace=False):
        theta[model.edges[edge]] -= (weight - weights[edge]) / 2
        weights[edge] = weight
    return meshcut.Model(theta, model.edges, weights, model.offset)
