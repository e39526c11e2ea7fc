"""What `solve_clamped` returns: the branches, and their mixture."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats
from meshcut.errors import ArgumentError
from meshcut.formats.atomic import PathLike
from meshcut.formats.labels import label_to_json
from meshcut.formats.plain_data import strict_json
from meshcut.formats.solutions import check_solution_path, save_solution, solution_record
from meshcut.formats.streams import extension, write_text
from meshcut.solution import Bracketed, Solution

_FORMAT, _VERSION = "meshcut-clamped", 1
_SAVED_FOR_A_BRANCH = ("log_z", "log_z_upper", "status", "marginals")
_ROUNDINGS = 256  # in the log of a sum of exponentials; docs/proofs/clamping.md counts them


@dataclass(frozen=True, eq=False)
class Branch:
    """The states in which the clamped variables have given values.

    Attributes
    ----------
    evidence : dict
        {label: 0 or 1} for those variables, to be passed to `model.condition`.
    probability : float
        The branch's share of the clamped Z, which estimates the probability of its evidence.
    solution : Solution
        The optimum of the model under that evidence, with its own bracket.
    """

    evidence: dict[Hashable, int]
    probability: float
    solution: Solution


@dataclass(frozen=True, eq=False, repr=False)
class ClampedSolution(Bracketed):
    """A mixture of branches, and a proof that log_z ≤ log Σ_b exp(−min F_b) ≤ log_z_upper.

    It has the attributes and methods of a `Solution`, but its bracket is around the clamped value
    above, and not around −min F. Its marginals are the mean of the branches' own.

    Attributes
    ----------
    branches : tuple of Branch
        The likeliest is first. Each allowed state of the model is in exactly one.
    """

    branches: tuple[Branch, ...]

    def to_json(self) -> str:
        """The result as JSON, in the format `meshcut-clamped`, which no `Solution` is read from.

        Returns
        -------
        str
            The fields of a solution's JSON, and `branches`.
        """
        branches = [
            {
                "evidence": [[label_to_json(name), state] for name, state in each.evidence.items()],
                "probability": each.probability,
                **{name: getattr(each.solution, name) for name in _SAVED_FOR_A_BRANCH},
            }
            for each in self.branches
        ]
        own = {"format": _FORMAT, "version": _VERSION, "branches": branches}
        return strict_json(solution_record(self._without_branches()) | own)

    def save(self, path: PathLike) -> None:
        """Write what `meshcut solve --clamps K --output PATH` does.

        Parameters
        ----------
        path : path
            A .json file gets `to_json()`; .csv, .tsv and .MAR the marginals; and .PR `log_z`.
        """
        if extension(path) in (".csv", ".tsv", ".mar", ".pr"):
            save_solution(self._without_branches(), path)
        elif extension(path) == ".json":
            check_solution_path(path)
            write_text(path, [self.to_json(), "\n"])
        else:
            raise ArgumentError(
                f"end {path} in .json, .csv, .tsv, .MAR or .PR for a clamped result"
            )

    def _without_branches(self) -> Solution:
        """Only for the writers, since a `Solution`'s bracket promises something else."""
        return Solution(**{field.name: getattr(self, field.name) for field in fields(Solution)})

    def __repr__(self) -> str:
        return (
            f"ClampedSolution({self.status}: log_z={self.log_z:.9f}, gap={self.gap:.2g}, "
            f"{len(self.branches)} branches, {len(self.marginals)} variables)"
        )


def prove_bracket(solutions: Sequence[Solution]) -> tuple[float, float]:
    """Bounds on the log of the sum of the branches' Z, rounded outward."""
    lowers, uppers = zip(*((each.log_z, each.log_z_upper) for each in solutions), strict=True)
    return _log_sum_exp(lowers, -1), _log_sum_exp(uppers, 1)


def _log_sum_exp(values: Sequence[float], direction: int) -> float:
    top = max(values)
    if len(values) == 1 or math.isinf(top):
        return top
    excess = math.log(math.fsum(math.exp(value - top) for value in values))
    padded = top + (excess + direction * _ROUNDINGS * UNIT_ROUNDOFF)
    return math.nextafter(padded, direction * math.inf)


def weighed(evidence: list[dict[Hashable, int]], solutions: list[Solution]) -> tuple[Branch, ...]:
    """The branches with their probabilities, the likeliest first."""
    # A stopped solve may have found no allowed point, and then has a log Z of −∞.
    logs = np.maximum([solution.log_z for solution in solutions], -1e300)
    shares = np.exp(logs - logs.max())
    branches = map(Branch, evidence, (shares / shares.sum()).tolist(), solutions)
    return tuple(sorted(branches, key=lambda branch: -branch.solution.log_z))


def mixed(branches: Sequence[Branch], name: str) -> Floats:
    """The mean of an array of probabilities. An entry on which all branches agree stays exact."""
    first = getattr(branches[0].solution, name)
    mean = first.copy()
    for branch in branches[1:]:
        mean += branch.probability * (getattr(branch.solution, name) - first)
    return np.clip(mean, 0, 1, out=mean)
