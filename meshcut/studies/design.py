"""From the arguments of a study to its rows, and the free energies that they minimise."""

import hashlib
import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from meshcut.arrays import finite_number, one_of
from meshcut.errors import ArgumentError, LimitError
from meshcut.model.constraints import require_unconstrained
from meshcut.model.core import UNOBSERVED, Model, unobserved_edges
from meshcut.model.counting import Counting, counting_arrays
from meshcut.recipes.boxes import checked_box
from meshcut.recipes.plan import Adaptive, Recipe, checked_epsilon, checked_points
from meshcut.runtime.budget import Budget
from meshcut.studies.inputs import named_countings, several
from meshcut.studies.rows import Row, key_of

MOST_ROWS = 100_000
# For each kind of resolution: its usual values, and the field of a row that holds it.
_USUAL: dict[str, Any] = {"epsilon": (1.0, 0.1, 0.01, 0.001), "points": (3, 5, 9, 17)}
_FIELD_OF = {"epsilon": "epsilon", "points": "points_each"}
# The kinds of resolution that each mesh takes, the preferred one first.
RECIPES = {
    "uniform": ("points",),
    "simple": ("epsilon",),
    "minsum": ("epsilon",),
    "adaptive-minsum": ("epsilon",),
    "arcsine": ("epsilon", "points"),
    "adaptive": ("epsilon",),
}

# A mesh at one resolution, as the fields of a row.
_Choice = dict[str, Any]


class Design(NamedTuple):
    """`rows` are still blank, and are by `key_of`. `cases` has their free energies, by `case_of`.

    A resumed study is known by its `settings`.
    """

    rows: dict[Any, Row]
    cases: dict[Any, tuple[Model, Counting]]
    settings: dict[str, Any]


def plan_of(row: Row) -> Recipe | Adaptive:
    """The recipe from `meshcut.meshes` that a row names."""
    recipe = Recipe(row.mesh, row.box, row.epsilon or np.inf, row.points_each)
    return Adaptive(recipe.epsilon) if row.mesh == "adaptive" else recipe


def chosen_meshes(mesh: Any, epsilon: Any, points: Any, box: Any, unsolved: bool) -> list[_Choice]:
    """Each mesh in each box, at the given resolutions that it takes, or else at the usual ones."""
    epsilon, points = _distinct(checked_epsilon, epsilon), _distinct(checked_points, points)
    given = {"epsilon": epsilon, "points": points}
    kinds, boxes = {kind for kind in given if given[kind]}, _distinct(checked_box, box)
    names = _distinct(lambda each: one_of(RECIPES, getattr(each, "__name__", each), "mesh"), mesh)
    names = names or [
        name
        for name, takes in RECIPES.items()
        if (not kinds or kinds & set(takes)) and not (unsolved and name == "adaptive")
    ]
    choices, unused = [], set(kinds)
    for name in names:
        kind = next((kind for kind in RECIPES[name] if kind in kinds), RECIPES[name][0])
        unused.discard(kind)
        usual_box = "none" if name == "uniform" else "envelope"
        for each in boxes if boxes and name != "adaptive" else [usual_box]:
            for value in given[kind] or _USUAL[kind]:
                choices.append({"mesh": name, "box": each, _FIELD_OF[kind]: value})
    if unused:
        raise ArgumentError(
            f"{min(unused)} would set none of the chosen meshes ({', '.join(names)}); leave it "
            "out. Points set uniform, and arcsine where there is no epsilon; epsilon sets the rest"
        )
    return choices


def cross(
    models: dict[str, Model],
    counting: Any,
    beta: Any,
    choices: list[_Choice],
    seconds: float | None,
) -> Design:
    """A row for each model, β, counting and mesh. `seconds` is for each model's TRW numbers."""
    betas = _distinct(lambda value: finite_number(value, "beta"), beta) or [1.0]
    for name, model in models.items():
        require_unconstrained(model, f"a study of {name}")
    countings = {
        name: named_countings(counting, model, partial(_whole_trw, name, seconds))
        for name, model in models.items()
    }
    total = sum(map(len, countings.values())) * len(betas) * len(choices)
    if total > MOST_ROWS:
        raise ArgumentError(f"the study has {total} rows, past the limit of {MOST_ROWS}; split it")
    rows, cases = [], {}
    for (name, model), scale in itertools.product(models.items(), betas):
        scaled = model._scaled(scale)
        blank = partial(Row, model=name, beta=scale, **_description(scaled))
        for label, numbers in countings[name].items():
            cases[name, label, scale] = scaled, numbers
            rows += [blank(counting=label, **choice) for choice in choices]
    settings: dict[str, Any] = {"models": {}, "counting": {}}
    for name, model in models.items():
        parameters = model.theta, model.edges, model.weights, model.offset, model.observed
        settings["models"][name] = _digest(parameters)
        for label, numbers in countings[name].items():
            # Rounded, since the last digits of TRW's numbers depend on the linear algebra library.
            arrays = (np.round(array, 9) for array in counting_arrays(numbers, model))
            settings["counting"][f"{label} on {name}"] = _digest(arrays)
    for name in ("mesh", "epsilon", "points", "box", "beta"):
        settings[name] = sorted({getattr(row, _FIELD_OF.get(name, name)) for row in rows} - {None})
    return Design({key_of(row): row for row in rows}, cases, settings)


def _description(model: Model) -> dict[str, Any]:
    """The number of unobserved variables, and the mean size of J = W/4 on the edges among them."""
    sizes = np.abs(model.weights[unobserved_edges(model)])
    # Rounded, so that models made with one J share it, whatever their files did to its last digits.
    coupling = float(f"{sizes.sum() / max(4 * len(sizes), 1):.6g}")
    return {"variables": int((model.observed == UNOBSERVED).sum()), "coupling": coupling}


def _distinct(check: Callable[[Any], Any], values: Any) -> list[Any]:
    return list(dict.fromkeys(map(check, several(values))))


def _whole_trw(name: str, seconds: float | None, model: Model) -> Counting:
    """TRW's numbers, or an error: cut short, they would differ between a run and its resumption."""
    budget = Budget(seconds)
    numbers = Counting.trw(model, time_limit=seconds)
    if budget.stop_reason():
        raise LimitError(
            f"the tree-reweighted numbers of {name} take over {seconds:g} s; raise "
            "--reference-time-limit (reference_time_limit= in Python)"
        )
    return numbers


def _digest(arrays: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(np.shape(array)).encode())
        digest.update(np.ascontiguousarray(array, dtype="<f8").tobytes())
    return digest.hexdigest()
