"""The sentence that goes with each status."""

from meshcut.solution import Status

STIFF_OR_CRITICAL = "the mesh is as fine as it may be, as happens beside very stiff edges"
FRUSTRATED = "the model is frustrated and the dual bound has stopped improving"
CONVEX_DESCENT = "the descent on the convex free energy has stopped improving"


def explain(status: Status, gap: float, epsilon: float | None, stall_cause: str) -> str:
    width = f"{gap:.3g} nats"
    match status:
        case Status.CERTIFIED:
            return f"The global optimum is certified to within {width} (epsilon {epsilon:g})."
        case Status.MESH_OPTIMAL:
            return (
                f"This is the exact optimum of the mesh, at most {width} from the global one; "
                "a finer mesh narrows that."
            )
        case Status.TIME_LIMIT:
            return f"Time ran out with a gap of {width}; raise time_limit to narrow it."
        case Status.MEMORY_LIMIT:
            return f"Memory ran out with a gap of {width}; raise memory_limit to narrow it."
        case Status.PRECISION_LIMIT:
            return f"Rounding in float64 keeps the gap at {width}; raise epsilon above that."
        case Status.INTERRUPTED:
            return f"Interrupted with a gap of {width}; let it run longer, or raise epsilon."
        case Status.STALLED:
            return f"The gap stalled at {width}: {stall_cause}; raise epsilon to accept it."
