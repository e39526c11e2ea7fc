"""Text that is numbers between white space, with the way back to the line of each."""

import re
from array import array
from collections.abc import Iterator
from itertools import compress, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshcut.arrays import Floats, Ints
from meshcut.errors import FormatError
from meshcut.formats import limits
from meshcut.formats.streams import Source

_CHARACTERS_AT_ONCE = 1 << 20
_ROWS_AT_ONCE = 1 << 15
_LARGEST_WHOLE = 2**53 - 1
_WORD = re.compile(r"\S+")
_ONLY_DIGITS = re.compile(r"[ \t\n]*+[0-9][0-9 \t\n]*+")
_NONZERO_MANTISSA = re.compile(r"[^eE]*[1-9]")


def without_comments(text: str) -> str:
    """Empty the lines that start with c, and cut every line at #. Lines keep their numbers."""
    if "#" in text:
        text = re.sub(r"#.*", "", text)
    if "c" in text or "C" in text:
        text = re.sub(r"\n[ \t]*[cC].*", "\n", "\n" + text)[1:]
    return text


def first_word(text: str) -> tuple[str, int]:
    """The first word, which is empty if there is none, and the position after it."""
    word = _WORD.search(text)
    return (word[0], word.end()) if word else ("", 0)


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return "_" not in word


def as_decimal(cell: str) -> str:
    """A number's text with a plain minus sign and a decimal point."""
    return cell.replace(",", ".").replace("−", "-")


def _why_not_a_number(word: str) -> str:
    remedy = "correct it, or put # before a title or comment"
    if ";" in word:
        remedy = "separate numbers with spaces, not semicolons"
    elif re.fullmatch(r"[-+.,\deE]*,[-+.,\deE]*", word):
        remedy = "write a decimal point for a decimal comma, and separate numbers with spaces"
    return f"{word!r} is not a number; {remedy}"


class Numbers:
    """Every word of `text` from position `start`, in `values`.

    If the first number `counts` something that has a limit, it is checked before the rest.
    """

    def __init__(self, source: Source, text: str, start: int = 0, counts: str = "") -> None:
        self.source, self._text, self._start = source, text, start
        blocks, total = [np.empty(0)], 0
        # The words are made a piece at a time, since all at once they would take far more memory.
        for piece in re.compile(rf"(?s).{{1,{_CHARACTERS_AT_ONCE}}}\S*").finditer(text, start):
            blocks.append(block := self._parse(piece[0], total))
            if counts and not total and len(block):
                self.check_limit(block[0], counts, 0)
            total += len(block)
        self.values: Floats = np.concatenate(blocks)

    def _parse(self, text: str, first_index: int) -> Floats:
        if _ONLY_DIGITS.fullmatch(text):  # scopes: whole numbers parse several times faster
            whole = np.fromstring(text, np.uint64, sep=" ")
            if whole.max() <= _LARGEST_WHOLE:
                return whole.astype(np.float64)
        words = text.split()
        try:
            if "_" in text:  # float() would read 1_0 as 10
                raise ValueError
            values = np.fromiter(map(float, words), np.float64, len(words))
        except ValueError:
            index = next(i for i, word in enumerate(words) if not is_number(word))
            raise self.error(_why_not_a_number(words[index][:40]), first_index + index) from None
        for word in dict.fromkeys(compress(words, (values == 0).tolist())):
            if _NONZERO_MANTISSA.match(word):
                raise self.error(
                    f"{word[:40]} is too small for double precision; write 0, or give a table's "
                    "natural logs in a .LG file",
                    first_index + words.index(word),
                )
        return values

    def __len__(self) -> int:
        return len(self.values)

    def line(self, index: int) -> int:
        """The line of one number, or past the end, the last that holds anything. It is slow."""
        word = next(islice(_WORD.finditer(self._text, self._start), index, None), None)
        return line_at(self._text, word.start() if word else len(self._text.rstrip()))

    def line_widths(self) -> Ints:
        """How many words each line has."""
        return np.fromiter((len(line.split()) for line in self._text.split("\n")), np.int64)

    def where(self, index: int) -> str:
        return self.source.where(self.line(index))

    def error(self, message: str, index: int) -> FormatError:
        return self.source.error(message, self.line(index))

    def check_limit(self, count: float, what: str, index: int) -> None:
        if count > limits.LIMITS[what]:
            limits.check_limit(count, what, self.where(index))

    def require(self, end: Any, what: str, *, and_no_more: bool = False) -> None:
        """Refuse a file that stops before the place `end`, where `what` would be complete."""
        if end > len(self):
            fault = "it is truncated, or a count in it is too large"
            raise self.error(f"the file ends too soon for {what}; {fault}", len(self))
        if and_no_more and end < len(self):
            remedy = "remove them, or correct the counts"
            raise self.error(f"numbers are left over after {what}; {remedy}", end)

    def whole_at(self, indices: Ints, what: str) -> Ints:
        """The numbers at these ascending places, which must be whole and not negative."""
        self.require(indices.flat[-1] + 1 if indices.size else 0, what)
        values = self.values[indices]
        bad = ~((values >= 0) & (values <= _LARGEST_WHOLE) & (values == np.floor(values)))
        if bad.any():
            rule = f"{what} must be a whole number from 0 and below 2^53"
            raise self.error(f"{rule}, not {values[bad][0]:.15g}", indices[bad][0])
        return values.astype(np.int64)

    def counted_runs(self, place: int, runs: int, width: int, what: str) -> tuple[Ints, Ints, int]:
        """Follow runs that are each a count and then `width` numbers for each thing counted.

        Returns the counts' places, the counts, and the place after the last run. That is past the
        end if the file is too short.
        """
        values, places = self.values.data, array("q")
        try:
            for _ in range(runs):
                count = values[place]
                places.append(place)
                place += 1 + width * abs(int(count))
        except (IndexError, ValueError, OverflowError):
            place = len(self) + 1
        return np.array(places), self.whole_at(np.array(places), what), place

    def whole(self, index: int, what: str, any_sign: bool = False) -> int:
        """With `any_sign`, the size of a number that may be negative."""
        if any_sign and index < len(self) and (value := self.values[index]).is_integer():
            return abs(int(value))
        return int(self.whole_at(np.array([index]), what)[0])


def rows_text(template: str, *columns: NDArray[Any]) -> Iterator[str]:
    """`template % row` for each row, in pieces. %r writes a float that reads back exactly."""
    for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
        cells = (column[start : start + _ROWS_AT_ONCE].tolist() for column in columns)
        yield "".join(map(template.__mod__, zip(*cells, strict=True)))
