"""An edge's end with no node row becomes a variable with θ = 0, unless it looks like a slip."""

import re
import unicodedata
from difflib import SequenceMatcher
from itertools import product

from meshcut.formats.labels import whole_numbers, without_point
from meshcut.formats.numbers import is_number
from meshcut.formats.streams import Source

_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # as a terminal's log has it
_TYPOGRAPHY = str.maketrans("‘’“”‐–—−", "''\"\"----")
_NO_LABEL = frozenset({"NA", "NaN", "nan", "#N/A", "<NA>"})
_MOST_COMPARED = 100  # labels of each kind, in the search for a misspelling
_REMEDY = "or if that is meant, give every node a row with its theta (--nodes)"


def check_unlisted(source: Source, listed: list[str], unlisted: list[str], ends: list[str]) -> None:
    """`listed` have a node row and `unlisted` have none. `ends` has each edge's two in turn."""
    first_spelling = {_likeness(label): label for label in reversed(listed)}
    joined: set[tuple[str, str]] = set()  # an edge between two spellings shows that they are meant
    for label in unlisted:
        if (twin := first_spelling.setdefault(_likeness(label), label)) != label:
            joined = joined or set(zip(ends[::2], ends[1::2], strict=True))
            is_joined = (twin, label) in joined or (label, twin) in joined
            if not is_joined or without_point(twin) == without_point(label):
                fault = f"{twin!r} and {label!r} would be two nodes"
                raise source.error(f"{fault}; spell them alike, {_REMEDY}")
    for label in _NO_LABEL.intersection(unlisted):
        # NA may be a name, but not among numbers, nor bare where R has quoted the names.
        is_bare = source.text().startswith('"') and f'"{label}"' not in source.text()
        if label[0] in "#<" or is_bare or whole_numbers([*{*listed, *unlisted} - _NO_LABEL]):
            raise source.error(f"an edge has {label!r} for an end; fill in its node, {_REMEDY}")
        source.note(f"{label!r} was read as a label, not as a missing one")
    if not listed:
        return
    rows, met = set(whole_numbers(listed) or ()), set(ends)
    numbers = whole_numbers([*met]) or ()
    is_shifted = rows and any(rows == {k + step for k in numbers} for step in (-1, 1))
    is_apart = is_shifted or (source.options.nodes and met.isdisjoint(listed))
    strays = sorted(set(listed) - met)[:_MOST_COMPARED]
    for stray, end in product(strays, unlisted[:_MOST_COMPARED]):
        if is_apart or _is_misspelling(stray, end):
            raise source.error(
                f"the node {stray!r} is in no edge, and the end {end!r} has no node row; name or "
                f"number the nodes as the edges do, {_REMEDY}"
            )
    assumed = "theta = 0 assumed for the nodes that have no row of their own"
    source.note(f"{assumed}: {len(unlisted)}, the first {unlisted[0]!r}")


def _likeness(label: str) -> str:
    """What two spellings of one name would share."""
    if not (label.isascii() and label.isprintable()):
        letters = unicodedata.normalize("NFKC", _COLOUR.sub("", label)).translate(_TYPOGRAPHY)
        label = "".join(letter for letter in letters if letter.isprintable() or letter.isspace())
    words = " ".join(without_point(label).casefold().split())
    return (words.rstrip(".,;") or words).lstrip("0")


def _is_misspelling(first: str, second: str) -> bool:
    """Whether two names differ only by accents, punctuation or a letter, and not in a number."""
    plain = [re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", x[:100])) for x in (first, second)]
    has_same_numbers = re.findall(r"\d+", first) == re.findall(r"\d+", second)
    ratio = SequenceMatcher(None, plain[0].casefold(), plain[1].casefold()).ratio()
    return has_same_numbers and not is_number(first) and all(plain) and ratio >= 0.85
