"""What forbidden pairs imply. The literal 2i + s says that x_i = s, and l ^ 1 denies l."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from meshcut.arrays import Flags, Floats, Ints, States, first_true
from meshcut.errors import ModelError

UNOBSERVED = -1


def implications(edges: Ints, forbidden: Flags) -> tuple[Ints, Ints]:
    """Premises and their conclusions: two for each forbidden pair."""
    edge, first_state, second_state = np.nonzero(forbidden)
    first, second = 2 * edges[edge, 0] + first_state, 2 * edges[edge, 1] + second_state
    return np.concatenate([first, second]), np.concatenate([second, first]) ^ 1


def literal_graph(size: int, premises: Ints, conclusions: Ints) -> Any:
    from scipy.sparse import csr_array  # deferred: most models have no constraint

    return csr_array((np.ones(len(premises)), (premises, conclusions)), shape=(size, size))


def propagated(observed: States, edges: Ints, forbidden: Flags, labels: Sequence[Any]) -> States:
    """`observed`, with every variable that unit propagation fixes, or an error if Z = 0.

    Longer arguments can show that a variable has one state left, but the Bethe free energy does
    not see them, and fixing that variable would change its optimum.
    """
    from scipy.sparse import csgraph

    truth = 2 * len(observed)  # one more node, which implies all that is known
    known = [2 * np.flatnonzero(observed == state) + state for state in (0, 1)]
    for end in (0, 1):
        edge, ruled_out = np.nonzero(forbidden.all(axis=2 - end))
        known.append(2 * edges[edge, end] + 1 - ruled_out)
    units = np.concatenate(known)
    premises, conclusions = implications(edges, forbidden)
    graph = literal_graph(
        truth + 1, np.append(premises, np.full(len(units), truth)), np.append(conclusions, units)
    )
    holds = np.zeros(truth + 1, dtype=np.bool_)
    holds[csgraph.breadth_first_order(graph, truth, return_predecessors=False)] = True
    is_zero, is_one = holds[:truth].reshape(-1, 2).T
    component = csgraph.connected_components(graph, connection="strong")[1]
    contradicted = (is_zero & is_one) | (component[:truth:2] == component[1:truth:2])
    if (i := first_true(contradicted)) is not None:
        evidence = " and the evidence" if (observed != UNOBSERVED).any() else ""
        raise ModelError(
            f"Z = 0, because the hard constraints{evidence} rule out both states of variable "
            f"{labels[i]!r}; remove the one at fault"
        )
    return np.select([is_zero, is_one], [0, 1], UNOBSERVED).astype(np.int8)


def edge_signs(weights: Floats, forbidden: Flags) -> Floats:
    """Whether edges between unobserved variables attract (1), repel (−1) or do nothing (0).

    Forbidding 01 or 10 attracts, and forbidding 00 or 11 repels, whatever the weight is.
    """
    attracts = forbidden[:, 0, 1] | forbidden[:, 1, 0]
    repels = forbidden[:, 0, 0] | forbidden[:, 1, 1]
    return np.select([attracts, repels], [1.0, -1.0], np.sign(weights))
