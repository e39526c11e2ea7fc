"""Exact inference, on the junction tree that an order of elimination gives."""

from meshcut.arrays import Ints
from meshcut.baselines.result import Estimate, with_observed
from meshcut.elimination import passes
from meshcut.elimination.buckets import Buckets, plan_buckets
from meshcut.elimination.order import WIDEST, best_order, growing_parts
from meshcut.errors import LimitError, ModelError
from meshcut.model.core import Model
from meshcut.model.huge_terms import within_precision
from meshcut.model.potential import Potential
from meshcut.runtime.budget import Budget, Stopped, describe_bytes

_PART_SLACK = 16  # the search is a heuristic, and may do worse on a part than on the whole
_MOST_ERROR = 0.1  # as a proved bound, which is hundreds of times the usual error
_REMEDY = "or bracket log Z with bound_log_z or `meshcut bounds`"


def exact(
    model: Model, *, memory_limit: float | None = None, time_limit: float | None = None
) -> Estimate:
    """Compute the true log Z, marginals and pair marginals, by a junction tree.

    Time and memory grow as 2^width, where the width is that of the best order of elimination found.

    Parameters
    ----------
    model : Model
    memory_limit : float, optional
        Bytes. The default is half of the free memory.
    time_limit : float, optional
        Seconds.

    Returns
    -------
    Estimate

    Raises
    ------
    LimitError
        If the tables would pass the memory limit, before any is allocated; or at the time limit.

    Examples
    --------
    >>> import meshcut
    >>> ring = meshcut.Model.from_ising([0.1, 0, 0], [(0, 1), (1, 2), (2, 0)], 0.5)
    >>> round(meshcut.baselines.exact(ring).log_z, 3)
    2.539
    """
    budget = Budget(time_limit, memory_limit)
    model = within_precision(model, "exact inference")
    potential = Potential.of(model)
    try:
        for size, edges in growing_parts(potential.size, potential.edges):
            buckets = _buckets(size, edges, size < potential.size, budget)
        log_z, singles, pairs = passes.marginals(potential, buckets, budget)
    except Stopped:
        raise LimitError(
            f"exact inference did not end within the time limit of {time_limit:g} s; raise it, "
            + _REMEDY
        ) from None
    if log_z.error > _MOST_ERROR * (1 + abs(log_z.value)):
        raise ModelError(
            "exact inference would lose log Z in rounding, because the model's huge terms cancel; "
            "say what they mean with model.condition and model.forbid"
        )
    marginals, pairs = with_observed(model, singles, pairs)
    return Estimate(log_z.value, marginals, True, pairs, labels=model.labels, shape=model.shape)


def _buckets(count: int, edges: Ints, is_part: bool, budget: Budget) -> Buckets:
    """The plan for the model's graph or a part of it, or an error if its tables are too large."""
    what = f"only {count} of this model's variables" if is_part else "this model"
    allowed = budget.memory * (_PART_SLACK if is_part else 1)
    if (order := best_order(count, edges, budget)) is None:
        width, size = f"above {WIDEST}", f"more than {describe_bytes(32 * 2.0**WIDEST)}"
    else:
        buckets = plan_buckets(order, edges)
        if (needed := passes.bytes_needed(buckets, passes.LOGITS)) <= allowed:
            return buckets
        width, size = str(buckets.widths.max()), describe_bytes(needed)
    raise LimitError(
        f"exact inference on {what} needs {size} (the best elimination order found has width "
        f"{width}), and the limit is {describe_bytes(budget.memory)}; raise the memory limit, "
        + _REMEDY
    )
