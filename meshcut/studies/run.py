"""Running a study."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from meshcut.arrays import positive_number, whole_number
from meshcut.energy.problem import Reduction
from meshcut.errors import ArgumentError
from meshcut.formats.atomic import PathLike
from meshcut.model.core import Model
from meshcut.model.counting import Counting
from meshcut.runtime.bar import Counter, counting_up
from meshcut.runtime.machine import as_executor
from meshcut.solution import Solution
from meshcut.studies.design import chosen_meshes, cross
from meshcut.studies.inputs import named_models
from meshcut.studies.limits import Limits, is_final
from meshcut.studies.measure import find_reference, measure_row, size_frustrated_row, size_row
from meshcut.studies.outputs import Outputs
from meshcut.studies.plots import titled_groups
from meshcut.studies.result import Study
from meshcut.studies.rows import FAILED, Row, case_of, grouped, key_of
from meshcut.studies.runners import Outcomes, Task, run_tasks

_Value = TypeVar("_Value")
_Several: TypeAlias = _Value | Iterable[_Value]
_CountingChoice = float | str | Counting | Callable[[Model], Counting]


def study(
    models: _Several[Model | PathLike] | Mapping[Any, Model | PathLike],
    *,
    mesh: _Several[str] | None = None,
    epsilon: _Several[float] | None = None,
    points: _Several[int] | None = None,
    box: _Several[str] | None = None,
    counting: _Several[_CountingChoice] | Mapping[str, _CountingChoice] | None = None,
    beta: _Several[float] = 1.0,
    sizes_only: bool = False,
    reference_epsilon: float = 1e-9,
    time_limit: float | None = 60.0,
    memory_limit: float | None = 1e9,
    reference_time_limit: float | None = None,
    reference_memory_limit: float | None = None,
    csv: PathLike | None = None,
    json: PathLike | None = None,
    plot: PathLike | None = None,
    against: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    jobs: int = 1,
    executor: Executor | None = None,
    progress: Counter | bool | None = None,
) -> Study:
    """Solve each model on each mesh at each resolution, and measure the errors and the costs.

    The arguments from `models` to `beta` each take one value or several, and are crossed with
    each other. docs/studies.md describes the rows.

    Parameters
    ----------
    models : Model, path, or several of either
        Attractive or balanced, unless `sizes_only`. A mapping gives them names.
    mesh : str
        A recipe of `meshcut.meshes`. By default, all that take the given resolutions.
    epsilon, points : float, int
        The resolutions: an error in nats to size each mesh for, or its points a variable.
    box : {"none", "bound-propagation", "envelope"}
        What each mesh covers. By default, its recipe's own.
    counting : {"bethe", "trw", "mean-field"}, float, Counting or callable
        The free energy: a name, a ρ, the numbers, or a function from a model to them. A mapping
        gives them names.
    beta : float
        Multiplies all of a model's parameters.
    sizes_only : bool
        Give each mesh's points, arcs and bytes, and solve nothing. Models may be frustrated.
    reference_epsilon : float
        Errors are measured from the *reference*, `solve(model, reference_epsilon)`.
    time_limit, memory_limit : float
        Seconds and bytes for each row. A row past them is kept, with a status that says so.
    reference_time_limit, reference_memory_limit : float
        For each reference. By default a row's, or 5 s and 100 MB if that is more. The time limit
        also holds for each model's "trw" numbers, past which the study is refused.
    csv, json, plot : path
        Files to write. Rows go to `csv` as they finish.
    against : {"variables", "coupling"}
        Draw `plot` against this property of the models, and not against the resolution.
    resume : bool
        Keep the rows of an earlier run. Run new ones, and those that a higher limit can solve.
    overwrite : bool
        Replace files that exist.
    jobs, executor : int, Executor
        Run the rows on this many local processes, or on the executor.
    progress : bool or callable
        True draws a bar. A function gets the rows finished and the rows in all, as they change.

    Returns
    -------
    Study

    Examples
    --------
    >>> import meshcut
    >>> ring = meshcut.Model([-3, -4, -3.5], [(0, 1), (1, 2), (0, 2)], [3.5, 4, 3])
    >>> result = meshcut.study(ring, mesh="minsum", box="none", epsilon=[2, 1])
    >>> [(row.points, row.error < row.epsilon) for row in result.rows]
    [(16, True), (31, True)]
    """
    reference_epsilon = positive_number(reference_epsilon, "reference_epsilon")
    given = Limits(time_limit, memory_limit, reference_time_limit, reference_memory_limit)
    limits = given.checked()
    jobs = whole_number(jobs, "jobs", 1)
    executor = as_executor(executor)
    if against is not None and plot is None:
        raise ArgumentError("--against chooses a plot's axis, so it needs --plot (plot= in Python)")
    choices = chosen_meshes(mesh, epsilon, points, box, sizes_only)
    named = named_models(models, [csv, json, plot])
    design = cross(named, counting, beta, choices, limits.reference_time_limit)
    design.settings["reference_epsilon"] = reference_epsilon
    blanks, cases = design.rows, design.cases
    if not sizes_only and all(model.kind == "frustrated" for model, _ in cases.values()):
        Reduction(next(iter(cases.values()))[0]).attractive_flips(
            "--sizes-only (sizes_only=True in Python) gives its meshes' sizes, and solve a bracket"
        )
    if plot is not None:
        titled_groups(list(blanks.values()), against)  # refuses a plot that could not be drawn
    outputs = Outputs(csv, json, plot)
    with counting_up(progress, "rows") as report, outputs.locked():
        finished = outputs.claim(design, resume, overwrite, partial(is_final, sizes_only, given))
        waiting: deque[Task] = deque()
        rest = (row for key, row in blanks.items() if key not in finished)
        for case, group in grouped(rest, case_of).items():
            if sizes_only or cases[case][0].kind == "frustrated":
                work = size_row if sizes_only else size_frustrated_row
                waiting += (Task([row], work, (row, *cases[case])) for row in group)
            else:
                waiting += [Task(group, find_reference, (*cases[case], reference_epsilon, limits))]
        try:
            report(len(finished), len(blanks))
            with closing(run_tasks(waiting, executor, jobs)) as outcomes:
                for row in _finished_rows(outcomes, waiting):
                    outputs.add(row, limits)
                    finished[key_of(row)] = row
                    report(len(finished), len(blanks))
        finally:
            result = Study(tuple(finished[key] for key in blanks if key in finished))
            outputs.finish(result, against, complete=len(result.rows) == len(blanks))
    return result


def _finished_rows(outcomes: Outcomes, waiting: deque[Task]) -> Iterator[Row]:
    """The rows as they finish. Those of a reference go to the front once it is known."""
    for task, outcome in outcomes:
        if isinstance(outcome, Exception):
            cause = "no reference optimum: " if task.function is find_reference else ""
            message = " ".join(f"{cause}{type(outcome).__name__}: {outcome}".split())
            yield from (replace(row, status=FAILED, message=message) for row in task.subject)
        elif isinstance(outcome, Solution):
            model, counting, _, limits = task.arguments
            for row in reversed(task.subject):
                arguments = row, model, counting, outcome, limits
                waiting.appendleft(Task([row], measure_row, arguments))
        else:
            yield outcome
