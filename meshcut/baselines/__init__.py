"""The classical methods, behind one interface: each takes a model and returns an `Estimate`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from meshcut.baselines.belief_propagation import loopy_bp
    from meshcut.baselines.coordinate_ascent import mean_field
    from meshcut.baselines.junction_tree import exact
    from meshcut.baselines.kikuchi import generalized_bp
    from meshcut.baselines.result import Estimate
    from meshcut.baselines.tree_reweighted import trw

__all__ = ["Estimate", "exact", "generalized_bp", "loopy_bp", "mean_field", "trw"]

# Names load on first use, so that one method does not wait for the imports of the others.
_HOMES = {
    "Estimate": "result",
    "exact": "junction_tree",
    "generalized_bp": "kikuchi",
    "loopy_bp": "belief_propagation",
    "mean_field": "coordinate_ascent",
    "trw": "tree_reweighted",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
