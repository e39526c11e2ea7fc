"""From the factor tables of a UAI or libDAI file to a pairwise model, and back."""

import math
from collections.abc import Iterator

import numpy as np

from meshcut.arrays import LARGEST_PARAMETER, Flags, Floats, Ints, States, first_true, runs, starts
from meshcut.errors import FormatError, ModelError
from meshcut.formats.evidence import observe
from meshcut.formats.labels import as_labels
from meshcut.formats.numbers import Numbers
from meshcut.model.constraints import hard_edges
from meshcut.model.core import UNOBSERVED, Model
from meshcut.model.interop import table_parameters
from meshcut.model.zeros import fixed_by_zeros

_LARGEST_LOG_RATIO = 1e8
_LARGEST_LOG = 700.0  # exp stays a normal double within ±708
_MOST_PIECES = 1000


class Factors:
    """Tables over the variables of two states. In each, the last variable runs fastest.

    The reader gives the variables, then calls `declare`, and then sets `log_entries`: the tables,
    joined, with −inf for a zero.
    """

    log_entries: Floats

    def __init__(self, numbers: Numbers, labels: Ints, states: Ints) -> None:
        self.numbers, self.labels = numbers, as_labels(labels)
        self.observed = np.where(states == 1, 0, UNOBSERVED).astype(np.int8)

    def declare(self, places: Ints, sizes: Ints, variables: Ints) -> None:
        """Take each factor's place in `numbers` and its size, and the scopes, joined.

        The variables of one state are dropped, which leaves each table's order as it is.
        """
        kept = self.observed[variables] == UNOBSERVED
        sizes = np.bincount(np.repeat(np.arange(len(sizes)), sizes)[kept], minlength=len(sizes))
        if len(sizes):
            self.numbers.check_limit(sizes.max(), "variables in one factor", places[sizes.argmax()])
        self.places, self.sizes, self.variables = places, sizes, variables[kept]
        self.scope_start, self.table_start = starts(sizes), starts(1 << sizes)

    def groups(self, among: Flags | bool = True) -> Iterator[tuple[Ints, Ints]]:
        """The factors of each size in turn, and their scopes as rows."""
        for size in np.flatnonzero(np.bincount(self.sizes)):
            which = np.flatnonzero((self.sizes == size) & among)
            yield which, self.variables[self.scope_start[which, None] + np.arange(size)]

    def tables(self, which: Ints, size: int) -> Floats:
        return self.log_entries[self.table_start[which, None] + np.arange(1 << size)]

    def reverse_scopes(self) -> None:
        """For tables in which the first variable runs fastest."""
        self.variables = self.variables[runs(self.scope_start[1:] - 1, self.sizes, -1)]

    def describe(self, factor: int) -> str:
        scope = self.variables[self.scope_start[factor] : self.scope_start[factor + 1]]
        names = ", ".join(str(self.labels[i]) for i in scope) or "none"
        return f"{self.numbers.where(self.places[factor])}: factor {factor} (over {names})"


def states_at(numbers: Numbers, places: Ints, labels: Ints) -> Ints:
    states = numbers.whole_at(places, "a cardinality")
    if (k := first_true((states < 1) | (states > 2))) is not None:
        raise ModelError(
            f"{numbers.where(places[k])}: variable {labels[k]} has {states[k]} states, but meshcut "
            "solves binary models only; recode it with two states"
        )
    return states


def logs_at(numbers: Numbers, places: Ints) -> Floats:
    entries, are_logs = numbers.values[places], numbers.source.options.format == "lg"
    if are_logs:
        good = (np.abs(entries) <= LARGEST_PARAMETER) | (entries == -np.inf)
        rule = f"-inf or at most {LARGEST_PARAMETER:g} in size"
    else:
        good = (entries >= 0) & (entries < np.inf)
        rule = "finite and not negative; a UAI file of logs needs the name .LG, or --format lg"
    if (k := first_true(~good)) is not None:
        raise numbers.error(f"the table entry {entries[k]:g} must be {rule}", places[k])
    with np.errstate(divide="ignore"):
        return entries if are_logs else np.log(entries, out=entries)


def pairwise_model(factors: Factors) -> Model:
    """The product of the factors, given the evidence and what the zeros imply."""
    options = factors.numbers.source.options
    for which, scopes in factors.groups():
        if (k := first_true((np.diff(np.sort(scopes)) == 0).any(axis=1))) is not None:
            fault = "lists a variable twice, which is a self-loop; list each variable once"
            raise ModelError(f"{factors.describe(which[k])} {fault}")
    observed = observe(factors.observed, factors.labels, options)
    has_zero = np.logical_or.reduceat(factors.log_entries == -np.inf, factors.table_start[:-1])
    if has_zero.any():
        supports = [
            (which, scopes, factors.tables(which, scopes.shape[1]) > -np.inf)
            for which, scopes in factors.groups(has_zero)
        ]
        observed = fixed_by_zeros(observed, supports, factors.describe)
    ends, tables = _pair_tables(factors, observed, has_zero)
    # The zeros that are left each forbid one state of a pair of unobserved variables.
    states, which = np.nonzero(tables == -np.inf)
    tables[states, which] = _in_place_of_zeros(factors, which, tables[:, which])
    _refuse_cancellation(factors, ends, tables)
    model = Model(*table_parameters(ends, tables, factors.labels))._with(observed=observed)
    if not len(which):
        return model
    try:
        hard = model._forbidding(ends[which], np.column_stack(np.divmod(states, 2)))
    except ModelError as cause:
        raise ModelError(f"{factors.numbers.source.name}: {cause}") from None
    if options.zero_floor is None:
        return hard
    options.note(
        f"zeros replaced by {options.zero_floor:g}: {len(which)}. Upper bounds on log Z also hold "
        "for the model with the zeros; lower bounds hold only for the softened model"
    )
    return model


def _pair_tables(factors: Factors, observed: States, has_zero: Flags) -> tuple[Ints, Floats]:
    """Two variables and the log entries 00, 01, 10, 11 of each factor.

    Tables that are larger or hold a zero are first cut down to the observed states. A missing
    variable is −1, and the table is constant along its axis.
    """
    ends = np.full((len(factors.sizes), 2), -1)
    strides, origin = np.zeros_like(ends), factors.table_start[:-1].copy()
    for which, scopes in factors.groups():
        size, free_count = scopes.shape[1], np.zeros_like(which)
        is_cut = has_zero[which] | (size > 2)
        for variable, stride in zip(scopes.T, 1 << np.arange(size)[::-1], strict=True):
            is_fixed = is_cut & (observed[variable] != UNOBSERVED)
            origin[which[is_fixed & (observed[variable] == 1)]] += stride
            taken = ~is_fixed & (free_count < 2)
            slot = which[taken], free_count[taken]
            ends[slot], strides[slot] = variable[taken], stride
            free_count += ~is_fixed
        if (k := first_true(free_count > 2)) is not None:
            raise ModelError(
                f"{factors.describe(which[k])} has {free_count[k]} unobserved variables, but "
                "meshcut solves pairwise models only; give evidence that leaves at most two"
            )
    tables = np.empty((4, len(origin)))
    for row, states in enumerate(np.ndindex(2, 2)):
        tables[row] = factors.log_entries[origin + strides @ states]
    return ends, tables


def _in_place_of_zeros(factors: Factors, which: Ints, tables: Floats) -> Floats | float:
    """The floor's log. A forbidden entry may be anything, and the smallest rounds the least."""
    if (floor := factors.numbers.source.options.zero_floor) is None:
        return tables[np.abs(tables).argmin(axis=0), np.arange(len(which))]
    if (k := first_true(tables.max(axis=0) <= math.log(floor))) is not None:
        fault = f"has no entry above the zero floor {floor:g}; use a smaller --zero-floor"
        raise ModelError(f"{factors.describe(which[k])} {fault}")
    return math.log(floor)


def _refuse_cancellation(factors: Factors, ends: Ints, tables: Floats) -> None:
    """An entry is a sum of offset, θ and W, in which a huge neighbour would swamp it."""
    if max(tables.max(initial=0), -tables.min(initial=0)) <= _LARGEST_LOG_RATIO:
        return
    sizes = np.abs(tables)
    cancelled = np.where(ends[:, 1] >= 0, sizes[:3].max(axis=0), sizes[0])
    if (k := first_true(cancelled > _LARGEST_LOG_RATIO * (1 + sizes.min(axis=0)))) is not None:
        raise ModelError(
            f"{factors.describe(k)} has a log entry of size {cancelled[k]:g}, beside which its "
            "others would be lost to rounding; write -inf for a zero"
        )


def tables_of(model: Model, *, as_logs: bool) -> list[tuple[Ints, Floats]]:
    """The scopes and tables of the factors of each size. Their product is the model.

    The offset is shared among the unary tables, since not every program reads a factor of no
    variables. Evidence is a zero in a unary table, and a hard constraint one in a pair's.
    """
    count = len(model.theta)
    if not count:
        groups = [(np.empty((1, 0), dtype=np.int64), np.array([[model.offset]]))]
    else:
        unary = model.offset / count + np.outer(model.theta, [0.0, 1.0])
        unary[model.observed[:, None] == [1, 0]] = -np.inf
        pairwise = np.zeros((len(model.edges), 4))
        pairwise[:, 3] = model.weights
        pairwise[model.forbidden.reshape(-1, 4) & hard_edges(model)[:, None]] = -np.inf
        groups = [(np.arange(count)[:, None], unary), (model.edges, pairwise)]
    return groups if as_logs else [_exponentiated(*group) for group in groups]


def _exponentiated(scopes: Ints, logs: Floats) -> tuple[Ints, Floats]:
    """A table too large for exp becomes several equal factors on its scope."""
    largest = np.abs(logs).max(axis=1, initial=1.0, where=logs > -np.inf)
    if (largest > _LARGEST_LOG * _MOST_PIECES).any():
        raise FormatError(
            f"this format holds the exponential of each parameter, and one of size "
            f"{largest.max():.3g} is too large for that; write .LG or .npz"
        )
    pieces = np.ceil(largest / _LARGEST_LOG).astype(np.int64)
    return scopes.repeat(pieces, axis=0), np.exp(logs / pieces[:, None]).repeat(pieces, axis=0)
