"""Labels as whole numbers, as text and as JSON."""

import math
import re
import unicodedata
from collections.abc import Collection, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from meshcut.arrays import Ints
from meshcut.formats.numbers import is_number
from meshcut.formats.streams import Note, Options, as_seen
from meshcut.model.core import Model

# In a table. A label such as %change is likelier than a comment with no space.
COMMENT = re.compile(r"\s*(#|% |// )")
_WHOLE = re.compile(r"-?[0-9]{1,100}")


def as_labels(ascending: Ints) -> Sequence[Hashable]:
    count = len(ascending)
    return range(count) if not count or ascending[-1] == count - 1 else tuple(ascending.tolist())


def kept_numbers(model: Model, options: Options) -> Ints:
    """The labels if they are ascending whole numbers, which read back in order; or the indices."""
    if all(isinstance(label, int | np.integer) and 0 <= label < 2**53 for label in model.labels):
        numbers = np.array(model.labels, dtype=np.int64)
        if (np.diff(numbers) > 0).all():
            return numbers
    return renumbered(model, 0, options)


def renumbered(model: Model, first: int, options: Options) -> Ints:
    """Number the variables from `first`, with a warning if that loses their labels."""
    labels, numbers = model.labels, range(first, first + len(model.labels))
    if labels not in (numbers, range(len(labels))) and [*map(str, labels)] != [*map(str, numbers)]:
        options.warn(
            f"the {options.format} format cannot hold these labels, so the variables are numbered "
            f"from {first} in their order; .npz and .csv keep labels"
        )
    return np.arange(first, numbers.stop)


def note_order(name: object, labels: Sequence[Hashable], note: Note) -> None:
    """Numbered variables invite the reader of a bare list to expect it in their order."""
    if isinstance(labels, range) or not all(is_number(str(label)) for label in labels):
        return
    if (numbers := [float(str(label)) for label in labels]) != sorted(numbers):
        order = ", ".join(map(str, labels[:8])) + ", ..." * (len(labels) > 8)
        note(
            f"{name} has no labels, so its values stand in the model's order of variables: "
            f"{order}, which is not ascending; a .csv with a column of nodes keeps them matched"
        )


def label_text(label: Hashable) -> str:
    """What a label is matched by in a text file: accents composed, no space around it."""
    return unicodedata.normalize("NFC", str(label)).strip()


def whole_numbers(labels: Sequence[str]) -> list[int] | None:
    """The numbers that these labels spell, if every one is a whole number."""
    texts = list(map(without_point, labels))
    return list(map(int, texts)) if all(map(_WHOLE.fullmatch, texts)) else None


def without_point(text: str) -> str:
    """A whole number as it was before a data frame stored it as a float."""
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def label_to_json(label: Hashable) -> Any:
    """A list is never a label, so a JSON array stands for a tuple. Unknown types become text."""
    if isinstance(label, np.number | np.bool_):
        label = label.item()
    if isinstance(label, float) and not math.isfinite(label):
        return {"float": str(label)}
    if label is None or isinstance(label, str | int | float):
        return label
    if isinstance(label, tuple):
        return [label_to_json(part) for part in label]
    if isinstance(label, frozenset):
        return {"frozenset": sorted(map(label_to_json, label), key=repr)}
    if isinstance(label, bytes):
        return {"bytes": label.hex()}
    return str(label)


def label_from_json(value: Any) -> Hashable:
    match value:
        case list():
            return tuple(map(label_from_json, value))
        case {"frozenset": list(parts)}:
            return frozenset(map(label_from_json, parts))
        case {"bytes": str(digits)}:
            return bytes.fromhex(digits)
        case {"float": str(text)}:
            return float(text)
        case dict():
            raise ValueError(f"{value!r:.40} is not a label")
    return value  # type: ignore[no-any-return]


def labels_to_json(labels: Sequence[Hashable]) -> list[Any]:
    return list(labels) if isinstance(labels, range) else list(map(label_to_json, labels))


def labels_from_json(values: list[Any]) -> Sequence[Hashable]:
    if set(map(type, values)) <= {int} and values == list(range(len(values))):
        return range(len(values))
    return tuple(map(label_from_json, values))


class LabelFinder:
    """Finds the variable that a file names: by the text of its label, or else by how that looks."""

    def __init__(self, labels: Collection[Hashable]) -> None:
        self._labels = labels

    @cached_property
    def _indices(self) -> dict[Hashable, int | None]:
        """Each label's text, and its look in a tuple. None is for one that two labels share."""
        indices: dict[Hashable, int | None] = {}
        for index, text in enumerate(map(label_text, self._labels)):
            for key in (text, _look(text)):
                indices[key] = None if key in indices else index
        return indices

    def index(self, name: Hashable) -> int | None:
        """None unless exactly one variable has this name."""
        if isinstance(self._labels, range) and type(name) is int:
            return self._labels.index(name) if name in self._labels else None
        text = label_text(name)
        return self._indices.get(text if text in self._indices else _look(text))

    def __contains__(self, name: Hashable) -> bool:
        return self.index(name) is not None


def _look(text: str) -> tuple[str]:
    return (without_point(as_seen(text).strip()),)
