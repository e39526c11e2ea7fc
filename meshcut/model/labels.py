"""Finding variables by the names that users give them."""

import numbers
import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from meshcut.arrays import Ints
from meshcut.errors import ArgumentError, MeshcutError


class LabelIndex:
    """A variable's position, from its label or, in a grid of this shape, its coordinates.

    Files do not tell the number 7 from the text "7", so each finds the other if it must.
    """

    def __init__(self, labels: Sequence[Hashable], shape: tuple[int, ...] = ()) -> None:
        self._labels, self._shape = labels, shape

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {label: position for position, label in enumerate(self._labels)}

    def get(self, name: Any) -> int | None:
        if isinstance(name, list) or (isinstance(name, np.ndarray) and name.ndim == 1):
            name = tuple(name)
        if isinstance(self._labels, range) and isinstance(name, numbers.Integral):
            return self._labels.index(int(name)) if int(name) in self._labels else None
        if (pixel := self._pixel(name)) is not None and isinstance(self._labels, range):
            return pixel
        with suppress(TypeError):  # it cannot be hashed
            for spelling in (name, *_other_spelling(name)):
                if spelling in self._positions:
                    return self._positions[spelling]
        return pixel

    def find(self, name: Any, argument: str | None = None) -> int:
        """As `get`, or an error that says which `argument` held the unknown name."""
        if (position := self.get(name)) is not None:
            return position
        grid = f", nor is it a pixel of the grid {self._shape}" if len(self._shape) > 1 else ""
        if argument is None:
            raise ArgumentError(f"no variable has the label {name!r}{grid}; see .labels")
        raise ArgumentError(f"{argument} names {name!r}, but no variable has that label{grid}")

    def find_all(self, names: Iterable[Any], argument: str) -> Ints:
        if isinstance(names, np.ndarray):
            indices = range(len(self._labels))
            is_whole = names.ndim == 1 and names.dtype.kind in "iu" and self._labels == indices
            if is_whole and np.all((names >= 0) & (names < len(indices))):
                return names.astype(np.int64)
            names = names.tolist()
        return np.array([self.find(name, argument) for name in names], dtype=np.int64)

    def _pixel(self, name: Any) -> int | None:
        if isinstance(name, tuple) and name and all(isinstance(x, numbers.Integral) for x in name):
            with suppress(TypeError, ValueError):  # it is outside the grid
                return int(np.ravel_multi_index(tuple(map(int, name)), self._shape))
        return None


def pandas_index(values: Any) -> list[Hashable] | None:
    """The names of the rows of a Series or a DataFrame."""
    return list(values.index) if hasattr(values, "iloc") else None


def require_order(
    names: Sequence[Hashable] | None,
    what: str,
    order: Sequence[Hashable],
    other: str,
    error: type[MeshcutError] = ArgumentError,
) -> None:
    """Refuse to match by position two lists that have the same names in different orders."""
    if names is None or len(names) != len(order):
        return
    positions = list(map(LabelIndex(order).get, names))
    wrong = [place for place, position in enumerate(positions) if position != place]
    if wrong and None not in positions and len(set(positions)) == len(order):
        raise error(
            f"{what} and {other} are in different orders: at position {wrong[0]}, one has "
            f"{names[wrong[0]]!r} and the other {order[wrong[0]]!r}; reorder with .loc, or pass "
            ".to_numpy() to match them by position"
        )


def _other_spelling(name: Any) -> list[str | int]:
    """The text of a whole number, or the number that a text spells, if there is one."""
    if isinstance(name, str) and re.fullmatch("0|-?[1-9][0-9]{0,999}", name):
        return [int(name)]
    return [str(name)] if isinstance(name, numbers.Integral) else []
