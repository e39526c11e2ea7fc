"""What the iterative methods share: their problem, their starts and their tolerance.

They meet hard constraints as penalties too large for any belief to pay.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from meshcut.arrays import Floats, finite_number, whole_number
from meshcut.energy import evaluate
from meshcut.energy.constrained import constrained_energy, constrained_tables, repaired
from meshcut.energy.objective import Marginals, checked_marginals
from meshcut.energy.problem import Reduction
from meshcut.errors import ArgumentError
from meshcut.model.constraints import has_constraints, softened
from meshcut.model.core import Model, require_model
from meshcut.model.counting import Counting
from meshcut.model.huge_terms import within_precision

_UNSEEN = 80.0  # a table with this log odds ratio is the hard one to within e^−40
_GROWTH, _MOST_PENALTIES = 16.0, 10


def checked_tolerance(tolerance: Any) -> float:
    value = finite_number(tolerance, "tolerance")
    if value < 0:
        raise ArgumentError(f"tolerance must be 0 or more, not {tolerance!r}")
    return value


def checked_damping(damping: Any) -> float:
    if not 0 <= (value := finite_number(damping, "damping")) < 1:
        raise ArgumentError(f"damping must be at least 0 and below 1, not {damping!r}")
    return value


def named_start(name: str, seed: int, shape: tuple[int, ...]) -> Floats:
    """Shares between 0 and 1: all one half, or random."""
    rng = np.random.default_rng(whole_number(seed, "seed"))
    if name not in ("uniform", "random"):
        raise ArgumentError(f'start must be "uniform", "random" or marginals, not {name!r}')
    return rng.random(shape) if name == "random" else np.full(shape, 0.5)


def is_bethe(counting: Counting) -> bool:
    return bool(np.all(counting.node == 1) and np.all(counting.edge == 1))


def reduced(model: Model, counting: Counting, what: str) -> Reduction:
    """The unobserved variables, with huge terms read as evidence.

    They become constraints only where the model has some, whose penalties must outweigh them.
    """
    require_model(model)
    c = float(np.abs(counting.node).max(initial=1))
    model = within_precision(model, what, may_forbid=has_constraints(model), temperature=c)
    return Reduction(model, counting, constrained=True)


def logits_at(model: Model, marginals: Marginals, reduction: Reduction) -> Floats:
    """Check a user's marginals against their model, and keep the reduction's variables."""
    return evaluate.logit(checked_marginals(model, marginals)[reduction.variables])


def given_start(model: Model, marginals: Marginals, reduction: Reduction) -> Floats:
    try:
        return logits_at(model, marginals, reduction)
    except ArgumentError as cause:
        raise ArgumentError(f"start is not a valid array q of marginals: {cause}") from None


def softenings(hard: Reduction, counting: Counting) -> Iterator[Reduction]:
    """The model with ever larger penalties for its constraints, or as it is if it has none."""
    if not hard.forbidden.any():
        yield hard
        return
    pull = hard.problem.field_sizes[hard.problem.edges].sum(axis=1)
    penalty = np.zeros(len(hard.kept_edges))
    penalty[hard.kept_edges] = pull + _UNSEEN * np.clip(hard.problem.rho, 1, 1e6)
    for power in range(_MOST_PENALTIES):
        yield Reduction(softened(hard.model, penalty * _GROWTH**power), counting)


def forbidden_share(hard: Reduction, soft: Reduction, logits: Floats) -> float:
    """The largest probability that the penalised model gives to a forbidden pair."""
    if soft is hard:
        return 0.0
    return float(evaluate.pair_tables(soft.problem, logits)[hard.forbidden].max())


def feasible_point(hard: Reduction, logits: Floats) -> tuple[float, Floats, Floats]:
    """−F, the marginals and the edge tables, at an allowed point at or beside the logits."""
    if not hard.forbidden.any():
        return -evaluate.energy(hard.problem, logits), *evaluate.all_marginals(hard, logits)
    q = repaired(hard.model, evaluate.sigmoid(hard.all_logits(logits)))
    return -constrained_energy(hard, q), q, constrained_tables(hard, q)
