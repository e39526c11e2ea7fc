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
    which = f"the nodes that have no row of their own: {len(unlisted)}, the first {unlisted[0]!r}"
    assumed = f"theta = 0 and no evidence assumed for {which}"
    # A numbered series may have gaps. Any other name in no edge may be one of those ends, renamed.
    series = {re.sub(r"\d+", "0", label) for label in met} if strays else set()
    if odd := [stray for stray in strays if re.sub(r"\d+", "0", stray) not in series]:
        source.warn(f"{assumed}; and {odd[0]!r} has a row, but is in no edge")
    else:
        source.note(f"theta = 0 assumed for {which}")


def _likeness(label: str) -> str:
    """What two spellings of one name would share."""
    if not (label.isascii() and label.isprintable()):
        letters = unicodedata.normalize("NFKC", _COLOUR.sub("", label)).translate(_TYPOGRAPHY)
        label = "".join(letter for letter in letters if letter.isprintable() or letter.isspace())
    words = " ".join(without_point(label).casefold().split())
    return (words.rstrip(".,;") or words).lstrip("0")


def _is_misspelling(first: str, second: str) -> bool:
    """Whether two names have the same numbers, and nearly the same letters or words.

    They may differ by accents, punctuation or a letter, or one may have all the other's words.
    """
    names = [unicodedata.normalize("NFKD", name[:100]).casefold() for name in (first, second)]
    plain = [re.sub(r"[\W_]", "", name) for name in names]
    fewer, more = sorted(({*re.findall(r"[^\W_]+", name)} for name in names), key=len)
    is_alike = fewer <= more or SequenceMatcher(None, plain[0], plain[1]).ratio() >= 0.85
    has_same_numbers = re.findall(r"\d+", first) == re.findall(r"\d+", second)
    return has_same_numbers and not is_number(first) and all(plain) and is_alike
