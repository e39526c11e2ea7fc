"""How the answer, its error and its cost depend on the mesh. See docs/studies.md."""

from meshcut.studies.orders import Order
from meshcut.studies.result import Study
from meshcut.studies.rows import Row
from meshcut.studies.run import study

__all__ = ["Order", "Row", "Study", "study"]
