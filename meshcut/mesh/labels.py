"""A mesh laid out for vector instructions."""

from typing import NamedTuple

import numpy as np

from meshcut.arrays import Floats, Ints, starts
from meshcut.lanes import LANES
from meshcut.mesh.points import Mesh

TINY = 1e-300  # stands in for 0 under a logarithm


class Labels(NamedTuple):
    """A mesh whose rows are padded to whole vectors, by repeating each variable's last point."""

    counts: Ints  # without the padding
    start: Ints
    point: Ints  # each label's position in the mesh
    q: Floats
    p: Floats
    entropy: Floats


def padded(counts: Ints | Floats) -> Floats:
    return np.ceil(counts / LANES) * LANES


def entropies(q: Floats, p: Floats) -> Floats:
    return -q * np.log(np.maximum(q, TINY)) - p * np.log(np.maximum(p, TINY))


def label(mesh: Mesh) -> Labels:
    counts = mesh.counts
    widths = padded(counts).astype(np.int64)
    start = starts(widths)
    point = np.arange(start[-1]) + np.repeat(mesh.start[:-1] - start[:-1], widths)
    np.minimum(point, np.repeat(mesh.start[1:] - 1, widths), out=point)
    q, p = mesh.q[point], mesh.p[point]
    return Labels(counts, start, point, q, p, entropies(q, p))
