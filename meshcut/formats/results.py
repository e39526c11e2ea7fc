"""Writing results: as JSON, as tables, and in the UAI competition's layouts."""

import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meshcut.formats.atomic import PathLike
from meshcut.formats.numbers import rows_text
from meshcut.formats.plain_data import csv_lines, strict_json, write_rows
from meshcut.formats.streams import extension, output_stream, write_text

_STATES_PER_BLOCK = 1 << 22


def write_json(path: PathLike, record: Mapping[str, object]) -> None:
    write_text(path, [strict_json(record), "\n"])


def write_pr(path: PathLike, log_z: float) -> None:
    """`log_z` is a natural log. The file holds log10."""
    write_text(path, [f"PR\n{float(log_z) / math.log(10)!r}\n"])


def write_mar(path: PathLike, marginals: ArrayLike) -> None:
    ones = np.ravel(marginals).astype(np.float64)
    write_text(path, [f"MAR\n{len(ones)}", *rows_text(" 2 %r %r", 1 - ones, ones), "\n"])


def write_map(path: PathLike, assignment: ArrayLike) -> None:
    states = np.ravel(assignment)
    write_text(path, [f"MAP\n{len(states)}", *rows_text(" %d", states), "\n"])


def write_table(path: PathLike, labels: Sequence[Hashable], column: str, values: ArrayLike) -> None:
    """A row for each variable, which reads back as marginals or as evidence."""
    rows = zip(map(str, labels), np.ravel(values).tolist(), strict=True)
    write_rows(path, [("node", column), *rows])


def write_draws(path: PathLike, labels: Sequence[Hashable], draws: NDArray[np.int8]) -> None:
    """Write .npy, or else a table under a row of labels: with tabs for .tsv, or commas."""
    separator = "\t" if extension(path) == ".tsv" else ","
    with output_stream(path) as stream:
        if extension(path) == ".npy":
            np.save(stream, draws)
            return
        stream.write(csv_lines([map(str, labels)], separator).encode(errors="backslashreplace"))
        for block in np.array_split(draws, draws.size // _STATES_PER_BLOCK + 1):
            text = np.full((len(block), 2 * len(labels)), ord(separator), dtype=np.uint8)
            text[:, ::2], text[:, -1:] = block + ord("0"), ord("\n")
            stream.write(text.tobytes())
