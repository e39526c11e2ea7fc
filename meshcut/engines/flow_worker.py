"""The one place that calls PyMaxflow. Run as a script, it serves cuts on standard input.

It imports nothing from meshcut, so that a child process starts quickly.
"""

import pickle
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import maxflow
import numpy as np


def run_cut(messages: Iterable[Any]) -> tuple[float, Any]:
    """The flow, and which nodes lie on the sink's side.

    The messages are (nodes, arcs), then batches of (tails, heads, forward, backward) capacities,
    then None, then each node's cost of lying on the sink's side.
    """
    stream = iter(messages)
    nodes, arcs = next(stream)
    graph = maxflow.GraphFloat(nodes, arcs)
    graph.add_nodes(nodes)
    while (batch := next(stream)) is not None:
        graph.add_edges(*batch)
    costs, ids = next(stream), np.arange(nodes, dtype=np.int64)
    graph.add_grid_tedges(ids, np.maximum(costs, 0.0), np.maximum(-costs, 0.0))
    return graph.maxflow(), graph.get_grid_segments(ids)


def _received() -> Iterator[Any]:
    while True:
        yield pickle.load(sys.stdin.buffer)


if __name__ == "__main__":
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        pickle.dump(run_cut(_received()), sys.stdout.buffer)
        sys.stdout.buffer.flush()
