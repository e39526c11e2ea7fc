"""What the iterative methods share: their starts and their tolerance."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meshcut.arrays import Floats, finite_number, whole_number
from meshcut.energy.objective import unobserved_logits
from meshcut.energy.problem import Reduction
from meshcut.errors import ArgumentError


def checked_tolerance(tolerance: Any) -> float:
    value = finite_number(tolerance, "tolerance")
    if value < 0:
        raise ArgumentError(f"tolerance must be 0 or more, not {tolerance!r}")
    return value


def named_start(name: str, seed: int, shape: tuple[int, ...]) -> Floats:
    """Shares between 0 and 1: all one half, or random."""
    rng = np.random.default_rng(whole_number(seed, "seed"))
    if name not in ("uniform", "random"):
        raise ArgumentError(f'start must be "uniform", "random" or marginals, not {name!r}')
    return rng.random(shape) if name == "random" else np.full(shape, 0.5)


def given_start(reduction: Reduction, marginals: ArrayLike) -> Floats:
    """The logits of the unobserved variables."""
    try:
        return unobserved_logits(reduction.model, marginals)
    except ArgumentError as cause:
        raise ArgumentError(f"start is not a valid array q of marginals: {cause}") from None
