"""Draws from a narrow model: sum its variables out in turn, then draw them in the reverse order."""

import numpy as np
from numpy.typing import NDArray

from meshcut.elimination.buckets import Buckets
from meshcut.elimination.passes import LOGITS, Kept, collect, trace_back
from meshcut.model.potential import Potential
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import kernel
from meshcut.sampling.noise import fill_logistic, member


class Backwards:
    """Holds each variable's logit, for every state of the neighbours eliminated after it."""

    def __init__(self, potential: Potential, buckets: Buckets, budget: Budget) -> None:
        self._buckets, self._kept = buckets, collect(potential, buckets, LOGITS, budget)[2]

    def draws(self, key: np.uint64, numbers: range, budget: Budget) -> NDArray[np.int8]:
        """A row for each of the draws with these numbers."""
        return _draw(self._buckets, self._kept, key, numbers.start, len(numbers))


@kernel
def _draw(buckets: Buckets, kept: Kept, key: np.uint64, first: int, count: int) -> NDArray[np.int8]:
    noise, entry = np.empty(len(buckets.variable)), np.zeros_like(buckets.variable)
    rows = np.empty((count, len(noise)), dtype=np.int8)
    for row in range(count):
        fill_logistic(member(key, first + row), noise)
        trace_back(buckets, kept.at, kept.logits, noise, entry, rows[row])
    return rows
