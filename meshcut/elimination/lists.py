"""A linked list for each variable, from which what has been eliminated drops out lazily."""

from typing import Any, NamedTuple

from meshcut.arrays import Ints
from meshcut.runtime.jit import formula, kernel


class Lists(NamedTuple):
    head: Ints  # each variable's first cell, or −1
    cells: list[int]  # pairs (item, next cell)


@formula
def push(lists: Lists, i: int, item: int) -> None:
    lists.cells.append(item)
    lists.cells.append(lists.head[i])
    lists.head[i] = len(lists.cells) - 2


@kernel
def remaining(lists: Lists, i: int, taken_at: Any, found: Ints) -> int:
    """Put variable i's items whose `taken_at` is −1 into `found`, while there is room. Count them.

    The others are unlinked on the way.
    """
    (head, cells), count, cell, previous = lists, 0, lists.head[i], -1
    while cell >= 0 and count < len(found):
        if taken_at[cells[cell]] < 0:
            found[count], previous = cells[cell], cell
            count += 1
        elif previous < 0:
            head[i] = cells[cell + 1]
        else:
            cells[previous + 1] = cells[cell + 1]
        cell = cells[cell + 1]
    return count
