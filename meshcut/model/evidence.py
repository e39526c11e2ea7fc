"""Evidence as users give it: states by label, or an array of scribbles."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from meshcut.arrays import States, first_true
from meshcut.errors import ArgumentError, ModelError
from meshcut.model.implications import UNOBSERVED
from meshcut.model.labels import LabelIndex, pandas_index


def with_evidence(
    observed: States, labels: Sequence[Hashable], evidence: Any, shape: tuple[int, ...] = ()
) -> States:
    """A copy of `observed` with the evidence added. An array needs the model's `shape`."""
    if isinstance(evidence, np.ndarray) or (isinstance(evidence, list) and len(shape) > 1):
        states = _scribbled(evidence, shape)
        if (i := first_true((observed != UNOBSERVED) & (states == 1 - observed))) is not None:
            pixel = tuple(map(int, np.unravel_index(i, shape)))
            raise clash(pixel if len(pixel) > 1 else labels[i], states[i])
        return np.maximum(observed, states)
    if pandas_index(evidence) is not None and evidence.ndim == 1:
        evidence = evidence.dropna()
    elif not isinstance(evidence, Mapping):
        raise ArgumentError("evidence must be a mapping such as {label: 1}, or an array of states")
    index, observed = LabelIndex(labels, shape), observed.copy()
    for label, state in evidence.items():
        position = index.find(label, "the evidence")
        if np.ndim(state) or state not in (0, 1):
            raise ArgumentError(f"the evidence gives {label!r} the state {state!r}; use 0 or 1")
        if observed[position] == 1 - state:
            raise clash(label, state)
        observed[position] = state
    return observed


def _scribbled(scribbles: Any, shape: tuple[int, ...]) -> States:
    rule = "use 0 or 1, and -1, NaN or a mask where nothing is observed"
    try:
        numbers = np.ma.array(scribbles).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise ArgumentError(f"the evidence is not an array of numbers; {rule}") from None
    states = np.where(np.isnan(np.ma.filled(numbers, np.nan)), UNOBSERVED, numbers)
    if states.shape not in (shape, (np.prod(shape),)):
        raise ArgumentError(f"the evidence has shape {states.shape}, and the model {shape}")
    if len(bad := np.argwhere(~np.isin(states, (UNOBSERVED, 0, 1)))):
        raise ArgumentError(f"evidence{bad[0].tolist()} is {states[*bad[0]]:g}; {rule}")
    return states.astype(np.int8).ravel()


def clash(name: Hashable, state: Any) -> ModelError:
    return ModelError(
        f"the evidence gives {name!r} the state {state}, but it is already fixed to "
        f"{1 - state}, so Z = 0; remove one of the two"
    )
