"""Saving and loading a `Solution`, as JSON or, for large ones, .npz."""

import dataclasses
import math
from typing import Any

import numpy as np

from meshcut.arrays import Floats
from meshcut.errors import ArgumentError
from meshcut.formats import archive, results
from meshcut.formats.atomic import PathLike, check_outputs
from meshcut.formats.labels import labels_from_json, labels_to_json
from meshcut.formats.models import named_format, require_no_model
from meshcut.formats.plain_data import parse_json
from meshcut.formats.streams import Source, extension, read_source
from meshcut.solution import Solution, Stats, Status

_FORMAT = "meshcut-solution"
_VERSION = 1
_ARRAYS = {"marginals": "variables", "pair_marginals": "edges"}
_SAVED = ("log_z", "log_z_upper", "gap", "status", "message", "stats", "shape", "labels", *_ARRAYS)
_WRITTEN = (".json", ".npz", ".csv", ".tsv", ".pr", ".mar")
# Besides those of models, the extensions that promise something which a solution is not.
_MISLEADING = (".map", ".evid", ".npy", ".mat", ".h5", ".pkl", ".parquet", ".xlsx", ".png", ".pdf")


def solution_record(solution: Solution) -> dict[str, Any]:
    """The fields of a solution, for `strict_json`. `load_solution` reads the result."""
    fields = {name: getattr(solution, name) for name in _SAVED}
    fields["status"], fields["stats"] = solution.status.value, dataclasses.asdict(solution.stats)
    fields["labels"] = labels_to_json(solution.labels)
    return {"format": _FORMAT, "version": _VERSION, **fields}


def save_solution(solution: Solution, path: PathLike) -> None:
    """Write a solution in the form that the extension names, as `meshcut solve --output` does.

    Parameters
    ----------
    solution : Solution
    path : str or path
        .json and .npz hold all of it, for `load_solution`; .csv and .tsv the labels and marginals;
        .MAR the marginals; and .PR log Z in base 10. An extension of another kind of file is
        refused, as is a file that holds a model. An unknown extension gets JSON.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import meshcut
    >>> solution = meshcut.solve(meshcut.Model([0.0], [], [], labels=["coin"]))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     meshcut.save_solution(solution, path := pathlib.Path(folder, "marginals.csv"))
    ...     path.read_text().split()
    ['node,marginal', 'coin,0.5']
    """
    if not isinstance(solution, Solution):
        raise ArgumentError(
            f"solution must be a meshcut.Solution, not {type(solution).__name__}; "
            "call save_solution(solution, path)"
        )
    check_solution_path(path)
    match extension(path):
        case ".csv" | ".tsv":
            results.write_table(path, solution.labels, "marginal", solution.marginals)
        case ".pr":
            results.write_pr(path, solution.log_z)
        case ".mar":
            results.write_mar(path, solution.marginals)
        case ".npz":
            record = solution_record(solution)
            arrays = {name: record.pop(name) for name in _ARRAYS}
            archive.write_archive(path, record, arrays)
        case _:
            results.write_json(path, solution_record(solution))


def check_solution_path(path: PathLike) -> None:
    """Refuse a name that promises another content, or a file that holds a model."""
    suffix = extension(path)
    if suffix not in _WRITTEN and (suffix in _MISLEADING or named_format(path, None)):
        raise ArgumentError(
            f"a solution cannot be saved as {suffix}; end {path} in .json, .npz, .csv, .tsv, .PR "
            "or .MAR"
        )
    check_outputs([path])
    require_no_model(path)


def load_solution(path: PathLike) -> Solution:
    """Read a solution that `save_solution` or `meshcut solve --output` wrote as JSON or .npz.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Solution

    Examples
    --------
    >>> import tempfile
    >>> import meshcut
    >>> solution = meshcut.solve(meshcut.Model([0.0], [], []))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     meshcut.save_solution(solution, f"{folder}/coin.json")
    ...     meshcut.load_solution(f"{folder}/coin.json").log_z == solution.log_z
    True
    """
    return solution_in(read_source(path))


def solution_in(source: Source) -> Solution:
    if source.content.startswith(archive.MAGIC):
        record = archive.read_archive(source, _FORMAT, _VERSION, _ARRAYS)
    else:
        record = parse_json(source)
        archive.require_format(source, record, _FORMAT, _VERSION)
    with archive.reporting_damage(source):
        marginals = _probabilities(record, "marginals", ())
        labels, shape = labels_from_json(record["labels"]), tuple(record["shape"])
        if len(labels) != len(marginals) or marginals.reshape(shape).shape != shape:
            raise ValueError("its labels, shape and marginals differ in size")
        return Solution(
            *_bracket(record["log_z"], record["log_z_upper"]),
            status=Status(record["status"]),
            message=str(record["message"]),
            marginals=marginals,
            pair_marginals=_probabilities(record, "pair_marginals", (2, 2)),
            stats=_stats(record["stats"]),
            labels=labels,
            shape=shape,
        )


def _probabilities(record: dict[str, Any], name: str, each: tuple[int, ...]) -> Floats:
    values = np.array(record[name], dtype=np.float64).reshape(len(record[name]), *each)
    if not (np.abs(values - 0.5) <= 0.5 + 1e-9).all():
        raise ValueError(f"its {name} are not all between 0 and 1")
    return values


def _bracket(lower: Any, upper: Any) -> tuple[float, float]:
    """Strict JSON has null for a bound that is infinite."""
    bracket = float("-inf" if lower is None else lower), float("inf" if upper is None else upper)
    if not (bracket[0] < math.inf and bracket[1] > -math.inf):
        raise ValueError(f"{bracket} is not a bracket")
    return bracket


def _stats(record: dict[str, Any]) -> Stats:
    known = {name: record[name] for name in record.keys() & vars(Stats())}
    known["history"] = tuple(_bracket(*bounds) for bounds in record["history"])
    return Stats(**known)
