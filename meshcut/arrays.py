"""Array types, and the checks that turn users' arguments into them."""

import math
import numbers
import re
import sys
from collections.abc import Collection, Iterator, Mapping, MappingView, Set
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from meshcut.errors import ArgumentError, MeshcutError, ModelError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
States = NDArray[np.int8]  # 0 or 1, or −1 where a variable is unobserved

UNIT_ROUNDOFF = 2.0**-53
# Products of three parameters stay finite below this.
LARGEST_PARAMETER = 1e100

_Array = TypeVar("_Array", bound=NDArray[Any])


def frozen(array: _Array) -> _Array:
    array.setflags(write=False)
    return array


def first_true(flags: Flags) -> int | None:
    """The index of the first entry that is set, if there is one, in the flattened array."""
    return int(flags.argmax()) if flags.any() else None


def starts(counts: Ints | list[int]) -> Ints:
    """Where each of these runs begins in a flat array, and then the total."""
    start = np.zeros(len(counts) + 1, dtype=np.int64)
    np.add.accumulate(counts, dtype=np.int64, out=start[1:])
    return start


def finite_floats(
    values: Any, name: str, error: type[MeshcutError] = ArgumentError, *, infinite: bool = False
) -> Floats:
    """A float64 copy of `values`, or an error that names the first bad entry.

    With `infinite`, ±∞ may be among them.
    """
    try:
        if values is None:
            raise TypeError("it is None")
        if isinstance(values, Mapping) and not isinstance(values, Set):  # networkx's edges are both
            remedy = "; for dicts of biases, use Model.from_bqm(dimod.BQM.from_ising(h, J)) or "
            remedy += "from_qubo(Q), and mind that dimod's energy has the opposite sign"
            raise TypeError("it is a mapping, and not an array" + remedy * (error is ModelError))
        if isinstance(values, set | frozenset | MappingView | Iterator):
            raise TypeError(f"it is a {type(values).__name__}; make a list of it")
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        # NumPy would take the numbers under a mask as they are.
        parts, masked = values if isinstance(values, list | tuple) else [values], np.ma.MaskedArray
        if any(np.ma.is_masked(part) for part in parts if isinstance(part, masked)):
            raise TypeError("some are masked; say what they stand for, with .filled(value)")
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as cause:
        raise error(f"{name} must hold real numbers: {cause}") from None
    bad = ~(np.abs(array) <= LARGEST_PARAMETER)
    if infinite:
        bad &= ~np.isinf(array)
    if bad.any():
        entry = f"{name}{np.argwhere(bad)[0].tolist() or ''} is {array[bad][0]}"
        raise error(f"{entry}; use a finite number of size at most {LARGEST_PARAMETER:g}")
    return array


def finite_number(value: Any, name: str, error: type[MeshcutError] = ArgumentError) -> float:
    array = finite_floats(value, name, error)
    if array.ndim:
        raise error(f"{name} must be one number, not an array of shape {array.shape}")
    return float(array)


def positive_number(value: Any, name: str) -> float:
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_real and 0 < value <= sys.float_info.max):
        raise ArgumentError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def whole_number(value: Any, name: str, least: int = 0, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ArgumentError(f"{name} must be a whole number, {least} or more, not {value!r}")
    if int(value) > most:
        raise ArgumentError(f"{name} is {value}; use at most {most:g}")
    return int(value)


def check_callback(value: Any, name: str) -> None:
    if value is not None and not callable(value):
        raise ArgumentError(f"{name} must be a function such as print, not {value!r}")


def one_of(names: Collection[str], value: Any, kind: str) -> str:
    """The name that a user means, in any case, and with -, _ or a space between its words."""
    spellings = {name.replace("_", "-"): name for name in names}
    if name := spellings.get(re.sub("[_ ]", "-", str(value).strip().lower())):
        return name
    raise ArgumentError(f"there is no {kind} named {value!r}; choose from {', '.join(names)}")


def runs(starts: Ints, lengths: Ints, step: int = 1) -> Ints:
    """start, start + step, ... for each start and length, joined."""
    before = lengths.cumsum() - lengths
    indices = (starts - step * before).repeat(lengths)
    indices += np.arange(0, step * len(indices), step)
    return indices


def sum_at_ends(edges: Ints, values: Floats, count: int) -> Floats:
    """For each variable, the sum of its edges' values."""
    return np.bincount(edges.ravel(), values.repeat(2), count).astype(np.float64, copy=False)
