"""Which cells of a mesh hold the bound back, and so are worth splitting."""

import numpy as np

from meshcut.arrays import Flags, Floats
from meshcut.mesh.labels import Labels

_CROWDED = 32
_POINTS_PER_RIVAL = 16


def rivals(labels: Labels, discount: Floats, beliefs: Floats) -> Flags:
    """The points that their discount brings near the best of their variable.

    Along a soft mode that is most of them, so a crowded variable names only its strongest few.
    """
    advantage = np.empty(len(discount))
    advantage[labels.point] = discount[labels.point] / 2 - beliefs
    named = advantage > 0
    counts = labels.counts
    crowd = np.flatnonzero(named & np.repeat(counts >= _CROWDED, counts))
    variable = np.searchsorted(np.cumsum(counts), crowd, side="right")
    strongest_first = crowd[np.lexsort((-advantage[crowd], variable))]
    rank = np.arange(len(crowd)) - np.searchsorted(variable, variable)
    named[strongest_first[rank >= counts[variable] // _POINTS_PER_RIVAL]] = False
    return named


def weak_cells(below: Floats, above: Floats, contenders: Flags, negligible: float) -> Flags:
    """Flags the point below each cell that charges a contender a large part of its discount."""
    large = np.maximum(negligible, 0.15 * np.maximum(below, above))
    cells = contenders & (above > large)
    cells[:-1] |= (contenders & (below > large))[1:]
    return cells
