"""Where the labels of one mesh lie among those of an earlier one, so that work can be reused."""

from typing import NamedTuple

import numpy as np

from meshcut.arrays import Flags, Floats, Ints
from meshcut.jit import kernel
from meshcut.mesh.labels import Labels


class Matching(NamedTuple):
    """Each new label lies `share` of the way from the old label `below` to the next one."""

    below: Ints  # counted within the variable's row
    share: Floats
    origin: Ints  # `below` where the point is the very same, and −1 where it is new
    unchanged: Flags  # for each variable


def no_matching(labels: Labels) -> Matching:
    size = len(labels.q)
    nothing = np.zeros(len(labels.counts), dtype=np.bool_)
    return Matching(np.zeros(size, dtype=np.int64), np.zeros(size), np.full(size, -1), nothing)


def match(old: Labels, new: Labels) -> Matching:
    matching = no_matching(new)
    _match(old.counts, old.start, old.q, old.p, new.counts, new.start, new.q, new.p, *matching)
    return matching


@kernel
def _match(
    old_counts: Ints, old_start: Ints, old_q: Floats, old_p: Floats,
    counts: Ints, start: Ints, q: Floats, p: Floats,
    below: Ints, share: Floats, origin: Ints, unchanged: Flags,
) -> None:  # fmt: skip
    for i in range(len(counts)):
        first = a = old_start[i]
        last = first + old_counts[i] - 1
        unchanged[i] = counts[i] == old_counts[i]
        for k in range(start[i], start[i + 1]):
            while a < last and old_q[a + 1] <= q[k] and old_p[a + 1] >= p[k]:
                a += 1
            below[k] = a - first
            if old_q[a] == q[k] and old_p[a] == p[k]:
                origin[k] = a - first
            elif a < last:
                if q[k] <= 0.5:
                    fraction = (q[k] - old_q[a]) / (old_q[a + 1] - old_q[a])
                else:
                    fraction = (old_p[a] - p[k]) / (old_p[a] - old_p[a + 1])
                if 0 < fraction <= 1:
                    share[k] = fraction
            if origin[k] != min(k - start[i], counts[i] - 1):
                unchanged[i] = False
