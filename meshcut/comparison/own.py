"""A user's own method, as a function or as marginals, turned into a row."""

import inspect
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

from meshcut.arrays import Floats, finite_number, one_of
from meshcut.baselines.result import Estimate
from meshcut.comparison import METHODS
from meshcut.comparison.rows import Row
from meshcut.energy.objective import checked_marginals
from meshcut.errors import ArgumentError, MeshcutError
from meshcut.formats.labels import note_order
from meshcut.formats.marginals import read_marginals
from meshcut.model.core import Model
from meshcut.model.labels import pandas_index
from meshcut.studies.inputs import several


class Given(NamedTuple):
    """Marginals in their model's order, with what was assumed to put them so."""

    name: str
    marginals: Floats
    note: str = ""


def split_methods(methods: Any) -> tuple[Sequence[str], dict[str, Callable[..., Any]]]:
    """The built-in methods, which are the two references if none is named, and the user's."""
    names: list[str] = []
    functions: dict[str, Callable[..., Any]] = {}
    for entry in [methods] if isinstance(methods, Mapping) else several(methods):
        named = entry if isinstance(entry, Mapping) else {getattr(entry, "__name__", "own"): entry}
        for name, method in named.items():
            if isinstance(method, str):
                names.append(one_of(METHODS, method, "method"))
            elif not callable(method):
                raise ArgumentError(
                    f"a method must be a name or a function, not a {type(method).__name__}; "
                    "pass marginals as marginals={name: values}"
                )
            else:
                is_taken = str(name) in (*METHODS, "samples", "marginals", *functions)
                functions[f"{name} {len(functions) + 1}" if is_taken else str(name)] = method
    return names or (METHODS[:2] if functions else METHODS), functions


def marginals_of_each(marginals: Any, models: list[Model]) -> list[list[Given]]:
    """For each model, the marginals to score."""
    given: list[list[Given]] = [[] for _ in models]
    if marginals is None:
        return given
    # A mapping to single numbers is one set of marginals, by label.
    is_named = isinstance(marginals, Mapping) and not any(
        isinstance(value, int | float) for value in marginals.values()
    )
    unnamed = os.fspath(marginals) if isinstance(marginals, str | os.PathLike) else "own"
    for name, values in (marginals if is_named else {unnamed: marginals}).items():
        each = several(values) if len(models) > 1 else [values]
        if len(each) != len(models):
            raise ArgumentError(
                f"the marginals {name!r} have {len(each)} entries for {len(models)} models; "
                "give a list with one set of marginals for each model"
            )
        for own, model, entry in zip(given, models, each, strict=True):
            own.append(given_marginals(str(name), entry, model))
    return given


def given_marginals(name: str, values: Any, model: Model) -> Given:
    notes: list[str] = []
    if isinstance(values, str | os.PathLike):
        values = read_marginals(values, model, on_note=notes.append)
    elif not (hasattr(values, "marginals") or isinstance(values, Mapping) or pandas_index(values)):
        note_order(name, model.labels, notes.append)
    try:
        return Given(name, checked_marginals(model, values), " ".join(notes))
    except ArgumentError as cause:
        raise ArgumentError(f"{name}: {cause}") from None


def takes_counting(function: Any) -> bool:
    with suppress(ValueError, TypeError):  # None has no signature, nor may a compiled function
        return "counting" in inspect.signature(function).parameters
    return False


def run_function(function: Callable[..., Any], model: Model, row: Row) -> None:
    """It returns marginals, log Z, the pair (log Z, marginals), or an object that has them."""
    try:
        answer = function(model)
    except (MeshcutError, MemoryError):
        raise
    except Exception as error:  # the other rows may have taken hours
        raise MeshcutError(f"it raised {type(error).__name__}: {error}") from error
    log_z, marginals = None, answer
    if hasattr(answer, "marginals") or hasattr(answer, "log_z"):
        log_z = getattr(answer, "log_z", None)
        marginals = None if getattr(answer, "marginals", None) is None else answer
    elif isinstance(answer, Real):
        log_z, marginals = answer, None
    elif isinstance(answer, tuple) and len(answer) == 2 and not isinstance(answer[1], Real):
        log_z, marginals = answer
    if log_z is None and marginals is None:
        raise MeshcutError("it returned nothing; return marginals, log Z, or (log Z, marginals)")
    log_z = None if log_z is None else finite_number(log_z, "its log Z")
    if marginals is not None:
        row.result = Estimate(math.nan, checked_marginals(model, marginals), False)
    row.log_z = log_z
    if (converged := getattr(answer, "converged", None)) is not None:
        row.converged = bool(converged)
