"""`meshcut.compare`: every method on every model, for every choice of counting numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from meshcut.arrays import check_callback
from meshcut.comparison.findings import findings
from meshcut.comparison.own import Given, marginals_of_each
from meshcut.comparison.plot import draw_bars, draw_spread
from meshcut.comparison.rows import COLUMNS, Row
from meshcut.comparison.runs import Clock, Runner, Settings, warm_up
from meshcut.formats.plain_data import strict_json
from meshcut.model.core import Model
from meshcut.model.counting import trw_within
from meshcut.plotting import new_figure
from meshcut.runtime.budget import Budget
from meshcut.studies.inputs import named_countings, named_models
from meshcut.studies.report import Report

_JSON_VERSION = 3


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    """What `compare` returns. `write_csv`, `write_json` and `plot` save it.

    Attributes
    ----------
    rows : tuple of Row
        By model, then counting, then method. `pandas.DataFrame(comparison.rows)` is a table.
    findings : tuple of str
        Sentences that set the optimiser's error apart from the approximation's.

    Examples
    --------
    >>> import meshcut
    >>> pair = meshcut.Model([-1, -1], [(0, 1)], 2.0)
    >>> meshcut.compare(pair, methods=["exact", "mean_field"])
    Comparison(2 rows)
    """

    rows: tuple[Row, ...]
    findings: tuple[str, ...]
    _columns = COLUMNS

    def to_json(self) -> str:
        """One JSON object, with the rows under `methods`, and the `findings`.

        Returns
        -------
        str

        Examples
        --------
        >>> import meshcut
        >>> import json
        >>> pair = meshcut.Model([-1, -1], [(0, 1)], 2.0)
        >>> comparison = meshcut.compare(pair, methods=["exact", "mean_field"])
        >>> [row["method"] for row in json.loads(comparison.to_json())["methods"]]
        ['exact', 'mean_field']
        """
        heading = {"format": "meshcut-comparison", "version": _JSON_VERSION}
        rows = list(map(asdict, self.rows))
        return strict_json({**heading, "methods": rows, "findings": list(self.findings)})

    def figure(self, into: Any = None) -> Any:
        """Draw the errors: as bars for one model and counting, and otherwise as curves or boxes.

        Parameters
        ----------
        into : matplotlib figure or subfigure, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.figure.FigureBase

        Examples
        --------
        >>> import meshcut
        >>> pair = meshcut.Model([-1, -1], [(0, 1)], 2.0)
        >>> comparison = meshcut.compare(pair, methods=["exact", "mean_field"])
        >>> len(comparison.figure().axes)
        3
        """
        rows = list(self.rows)
        if len({(row.model, row.counting) for row in rows}) == 1:
            return draw_bars(rows, into or new_figure(10.5, 1.6 + 0.3 * len(rows)))
        return draw_spread(rows, into or new_figure(10.5, 4.4))

    def __repr__(self) -> str:
        return f"Comparison({len(self.rows)} rows)"


def compare(
    models: Any,
    *,
    methods: Any = None,
    counting: Any = None,
    marginals: Any = None,
    epsilon: float = 1e-6,
    schedules: str | Sequence[str] = "sequential",
    seeds: int = 0,
    damping: float = 0.0,
    max_cycle: int = 4,
    clamps: int = 4,
    draws: int = 1000,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    branch_limit: int | None = None,
    progress: Callable[[str], object] | None = None,
) -> Comparison:
    """Run methods on models, and measure each from the truth and from the certified optimum.

    Parameters
    ----------
    models : Model, path, list or mapping
        One, several, or a mapping from names.
    methods : str, function, list or mapping, optional
        Any of "meshcut", "exact", "loopy_bp", "trw", "mean_field", "generalized_bp", "loop_series"
        and "clamped"; by default all. Also your own functions of a model, which a mapping names.
    counting : name, ρ, Counting, function of a model, list or mapping, optional
        The free energies of "meshcut", "loopy_bp" and "clamped".
    marginals : mapping, optional
        {name: marginals} to score as well. With several models, a list with one entry a model.
    epsilon, branch_limit, memory_limit
        As in `solve`. Belief propagation within `epsilon` of the optimum has reached it.
    schedules, damping
        As in `loopy_bp`, with a row for each schedule.
    seeds : int
        The number of random starts for belief propagation and mean field, beside the uniform one.
    max_cycle : int
        As in `generalized_bp`.
    clamps : int
        The count for `solve_clamped`.
    draws : int
        Where "exact" fails, marginals are measured from up to this many exact samples. 0 is none.
    time_limit : float, optional
        Seconds for the whole call. Without it, each run but that of "exact" has 30.
    progress : callable, optional
        Called with the name of each run.

    Returns
    -------
    Comparison
        A row for each model, counting and run. A method that cannot run has a note that says why.

    Examples
    --------
    >>> import meshcut
    >>> ring = meshcut.Model.from_ising([0.1, 0, 0], [(0, 1), (1, 2), (2, 0)], 1.0)
    >>> rows = meshcut.compare(ring, methods=["meshcut", "exact", "mean_field"]).rows
    >>> [(row.method, round(row.log_z_error_exact, 2)) for row in rows]
    [('meshcut', -0.36), ('exact', 0.0), ('mean_field', -0.6)]
    """
    check_callback(progress, "progress")
    limits = time_limit, memory_limit, branch_limit
    settings = Settings(
        methods, epsilon, schedules, seeds, damping, max_cycle, clamps, draws, *limits
    )
    named = named_models(models, ())
    given = marginals_of_each(marginals, list(named.values()))
    return run_all(named, counting, given, settings, progress or (lambda title: None))


def run_all(
    models: dict[str, Model],
    counting: Any,
    given: list[list[Given]],
    settings: Settings,
    on_start: Callable[[str], object],
) -> Comparison:
    """`compare`, for checked arguments. After Ctrl-C, the rows left have the note `INTERRUPTED`."""
    on_start("loading kernels")
    warm_up(settings, any(model.kind == "frustrated" for model in models.values()))
    budget = Budget(settings.time_limit)
    trw = partial(trw_within, budget=budget)
    countings = [named_countings(counting, model, trw) for model in models.values()]
    clock, rows, sentences = Clock(settings, budget, list(map(len, countings))), [], []
    for (name, model), own, choices in zip(models.items(), given, countings, strict=True):
        runner = Runner(model, settings, own)
        for label, numbers in choices.items():
            varied = [name] * (len(models) > 1) + [label] * (len(choices) > 1)
            title = f"{', '.join(varied)}: " if varied else ""
            group = runner.run(numbers, clock, lambda run: on_start(title + run))  # noqa: B023
            rho = numbers.edge if isinstance(numbers.edge, float) else math.inf
            for row in group:
                row.model, row.counting, row.rho = name, label, rho if math.isfinite(rho) else None
            said = findings(model, numbers, group, settings.epsilon, budget)
            sentences += [title + sentence for sentence in said]
            rows += group
    return Comparison(tuple(rows), tuple(sentences))
