"""Models and solutions in files. See docs/formats.md."""

from meshcut.formats.models import read, write
from meshcut.formats.solutions import load_solution, save_solution

__all__ = ["load_solution", "read", "save_solution", "write"]
