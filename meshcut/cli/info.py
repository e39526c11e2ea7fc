"""`meshcut info`."""

from typing import Any

from meshcut.cli import options, terminal
from meshcut.cli.model_input import Inputs, model_command

_OPEN_WIDTH = 1e-6


@model_command("info", "Describe a model, and how hard it looks.")
@options.counting_option
@options.node_counting_option
@options.json_option
def command(inputs: Inputs, as_json: bool, **counting: Any) -> None:
    """Show MODEL's size, kind and parameter ranges, and what the envelope leaves open.

    The envelope is a box that holds the marginals of every stationary point. A variable is open
    if its side of the box is wider than 1e-6. The open ones are what `solve` has to search.
    """
    import numpy as np

    from meshcut.energy.evaluate import sigmoid
    from meshcut.energy.problem import Reduction
    from meshcut.model.constraints import hard_edges
    from meshcut.solver.narrow.envelope import prove_envelope

    [model] = inputs.models()
    numbers = options.resolve_counting(model, **counting)
    problem = Reduction(model, numbers, constrained=True).problem
    constraints, widths = int(hard_edges(model).sum()), None
    if not constraints:  # the envelope is proved for finite weights
        box = prove_envelope(problem)
        widths = sigmoid(box.hi) - sigmoid(box.lo)
    facts = {
        "variables": len(model.theta),
        "observed": len(model.theta) - problem.size,
        "edges": len(model.edges),
        **({"hard_constraints": constraints} if constraints else {}),
        "largest_degree": np.bincount(model.edges.ravel()).max(initial=0),
        "kind": model.kind,
        "theta_range": _range(model.theta),
        "weight_range": _range(model.weights),
        "open_variables": None if widths is None else (widths > _OPEN_WIDTH).sum(),
        "widest_interval": None if widths is None else widths.max(initial=0),
    }
    terminal.print_result(as_json, facts, {name: _as_text(name, facts[name]) for name in facts})


def _range(values: Any) -> list[float] | None:
    return [values.min(), values.max()] if len(values) else None


def _as_text(name: str, value: Any) -> object:
    if name.endswith("range"):
        return "{:.4g} to {:.4g}".format(*value) if value else "none"
    return f"{value:.4g}" if isinstance(value, float) else value
