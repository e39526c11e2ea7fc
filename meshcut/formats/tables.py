"""Edge and node tables (.csv, .tsv) with text labels."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from meshcut.arrays import Floats, Ints, finite_number
from meshcut.errors import ArgumentError, FormatError
from meshcut.formats.atomic import PathLike, check_outputs, checked_path
from meshcut.formats.labels import COMMENT, LabelFinder, label_text, whole_numbers
from meshcut.formats.limits import check_limit
from meshcut.formats.plain_data import csv_bytes, write_rows
from meshcut.formats.sheet import MISSING, SAVETXT, Sheet
from meshcut.formats.streams import Options, Source, as_seen, output_stream, read_source
from meshcut.formats.triples import counted_rows
from meshcut.formats.unlisted import check_unlisted
from meshcut.model.core import UNOBSERVED, Model

_EDGE_COLUMNS = ("source", "target", "weight")
_NODE_COLUMNS = ("node", "theta", "state")
_Nodes = dict[Any, tuple[float, int]]  # θ and the state, by a node's name or its position


def read(source: Source) -> Model:
    """A row of the edge table is an edge, a node (a theta and no target), or only an offset."""
    node_file = node_source(source.options)
    texts = [table.exact_text() for table in (source, node_file) if table]
    verbatim = any(map(_has_odd_labels, texts)) and _is_own(texts)
    layout = source, _EDGE_COLUMNS, ("theta", "state", "offset")
    sheet = Sheet(*layout, verbatim=verbatim)
    if sheet.comments and (ends_too := {*sheet.comments.values()} & {*sheet.labels("target")}):
        sheet = Sheet(*layout, known=ends_too)
    sources, targets = sheet.noted().labels("source"), sheet.labels("target")
    nodes = node_table(node_file, {*sources, *targets} - {""}, verbatim)
    weights, offsets = sheet.numbers("weight"), sheet.numbers("offset")
    edge_rows, node_rows = _classify_rows(sheet, sources, targets, weights, offsets)
    _add_nodes(nodes, sheet, "source", node_rows)
    ends = [names[row] for row in edge_rows for names in (sources, targets)]
    labels = list(dict.fromkeys(chain(nodes, ends)))
    check_limit(len(labels), "variables", source.name)
    if len(nodes) < len(labels):
        check_unlisted(source, labels[: len(nodes)], labels[len(nodes) :], ends)

    numbers = whole_numbers(labels)
    if numbers and numbers != sorted(numbers) and not _is_own(texts):
        labels.sort(key=dict(zip(labels, numbers, strict=True)).__getitem__)
    index = {label: position for position, label in enumerate(labels)}
    edges = np.array([index[end] for end in ends], dtype=np.int64).reshape(-1, 2)
    edges, weights = counted_rows(source, edges, weights[edge_rows])
    model = table_model(source, labels, {index[x]: nodes[x] for x in nodes}, edges, weights)
    offset = math.fsum([model.offset, *offsets[~np.isnan(offsets)]])
    return model._with(offset=finite_number(offset, "the offset"))


def table_model(
    source: Source, labels: Sequence[Hashable], nodes: _Nodes, edges: Ints, weights: Floats
) -> Model:
    """The numbers of a table are θ and W, or for spins h and J. `nodes` goes by position."""
    if source.options.vartype is None:
        assumed = "assumed states 0 and 1, and that a positive weight attracts"
        source.note(f"{assumed}; for states -1 and +1, use --vartype spin")
    theta, states = np.zeros(len(labels)), np.full(len(labels), UNOBSERVED)
    for position, node in nodes.items():
        theta[position], states[position] = node
    build = Model.from_ising if source.options.vartype == "spin" else Model
    return build(theta, edges, weights, labels=labels).condition(states)


def node_source(options: Options) -> Source | None:
    return None if options.nodes is None else read_source(options.nodes, options)


def node_table(source: Source | None, known: Collection[str], verbatim: bool = False) -> _Nodes:
    """The nodes in a file of their own, if there is one. `known` has the labels of the edges."""
    nodes: _Nodes = {}
    if source:
        sheet = Sheet(source, ("node", "theta"), ("state",), LabelFinder(known), verbatim).noted()
        _add_nodes(nodes, sheet, "node", range(len(sheet.lines)))
        last = next(reversed(nodes), "")
        if re.fullmatch(r"(?i)(grand |sub)?(totals?|sum):?", last) and last not in known:
            fault = f"the last row, {last!r}, looks like a total and is in no edge"
            raise sheet.error(f"{fault}; remove it, or move it up if it is a node", -1)
    return nodes


def _add_nodes(nodes: _Nodes, sheet: Sheet, column: str, rows: Iterable[int]) -> None:
    names, fields, states = sheet.labels(column), sheet.numbers("theta"), sheet.states()
    for row in rows:
        if not names[row] or math.isnan(fields[row]):
            missing = f"theta for {names[row]!r:.40}" if names[row] else column
            raise sheet.error(f"the row has no {missing}; fill it in, or remove the row", row)
        if names[row] in nodes:
            raise sheet.error(f"the node {names[row]!r} is listed twice; keep one row", row)
        nodes[names[row]] = fields[row], states[row]


def _classify_rows(
    sheet: Sheet, sources: list[str], targets: list[str], weights: Floats, offsets: Floats
) -> tuple[list[int], list[int]]:
    """The rows that are edges, and those that are nodes."""
    has_theta = ~np.isnan(sheet.numbers("theta"))
    is_node = (has_theta | np.not_equal(sheet.states(), UNOBSERVED)).tolist()
    edge_rows, node_rows = [], []
    for row, has_weight in enumerate((~np.isnan(weights)).tolist()):
        source, target = sources[row], targets[row]
        if not has_weight:  # in an edge, NA is a label like any other
            source, target = ("" if end.lower() in MISSING else end for end in (source, target))
        if is_node[row] and (target or has_weight):
            raise sheet.error(
                "theta and state belong to a node, and this row is an edge; give the node a row "
                "with no target or weight, or put it in a node table (--nodes)",
                row,
            )
        if is_node[row]:
            node_rows.append(row)
        elif source and target and has_weight:
            if source == target:
                remedy = "remove it, and put its effect in that node's theta"
                raise sheet.error(f"the edge is a self-loop on {source!r}; {remedy}", row)
            edge_rows.append(row)
        elif source or target or has_weight or math.isnan(offsets[row]):
            missing = "source" if not source else "weight" if target else "target"
            if missing == "weight" and (cell := sheet.cells(missing)[row]):
                missing += f" ({cell!r} is not a finite number)"
            remedy = f"fill it in, or if {sources[row]!r:.40} starts a total or a remark, remove it"
            raise sheet.error(f"the row has no {missing}; {remedy}", row)
    return edge_rows, node_rows


def _has_odd_labels(text: str) -> bool:
    """Whether reading this as a typed table could drop a row as a comment, or change a label."""
    has_marks = re.search(rf"\n(?!\s){COMMENT.pattern}", text)
    return bool(has_marks or as_seen(text) != text or SAVETXT.search(text))


def _is_own(texts: list[str]) -> bool:
    """Whether `write` made this edge table and node table, which then keep labels and order.

    They are known by their exact headers, full rows, floats with a point, and a row for each node.
    """
    files = ((io.StringIO(x, ""), "excel-tab" if "\t" in x[:7] else "excel") for x in texts)
    try:
        tables = [[tuple(row) for row in csv.reader(*file) if row[1:]] for file in files]
        (columns, *edge_rows), (node_columns, *node_rows) = tables[0], tables[-1]
    except (csv.Error, ValueError):
        return False
    expected = _EDGE_COLUMNS if tables[1:] else _EDGE_COLUMNS + _NODE_COLUMNS[1:]
    has_headers = columns in (expected, (*expected, "offset"))
    has_headers &= all(table[0] == _NODE_COLUMNS for table in tables[1:])
    if not has_headers or any(len(row) != len(table[0]) for table in tables for row in table):
        return False
    theta = node_columns.index("theta")
    fields = {row[0]: row[theta] for row in node_rows if row[theta]}
    numbers = [*fields.values(), *(row[2] for row in edge_rows if row[2])]
    has_points = all(re.fullmatch(r"-?\d+\.\d+|\S+e\S+", number) for number in numbers)
    return has_points and all(end in fields for row in edge_rows for end in row[:2] if end)


def write(model: Model, path: PathLike, options: Options) -> None:
    names = _distinct_names(model, options)
    states = ["" if state == UNOBSERVED else state for state in model.observed.tolist()]
    node_rows = zip(names, model.theta.tolist(), states, strict=True)
    ends = np.array(names, dtype=object)[model.edges.T]
    rows: Iterable[Sequence[Any]] = zip(*ends, model.weights.tolist(), strict=True)
    columns = [*_EDGE_COLUMNS]
    if options.nodes is None:
        columns += ["theta", "state"]
        rows = chain(rows, ((name, "", "", *rest) for name, *rest in node_rows))
    elif path == options.nodes == "-":
        raise ArgumentError("only one of the two tables can be standard output")
    else:
        check_outputs([path, checked_path(options.nodes, "nodes")])
    if model.offset:
        rows = chain(rows, [[""] * len(columns) + [model.offset]])
        columns.append("offset")
    full_rows = ([*row, *[""] * (len(columns) - len(row))] for row in rows)
    with output_stream(path) as stream:
        stream.write(csv_bytes(chain([columns], full_rows), f".{options.format}"))
        if options.nodes is not None:  # nested, so that a failure here leaves both as they were
            write_rows(options.nodes, chain([_NODE_COLUMNS], node_rows))


def _distinct_names(model: Model, options: Options) -> list[str]:
    names = [label_text(label) for label in model.labels]
    if "" in names or len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        fault = "one is blank" if "" in names else f"two read {twice!r}"
        raise FormatError(f"a table holds labels as text, and {fault}; rename it, or write .npz")
    # A whole number finds its text wherever a label is asked for, so it is not lost.
    if any(not isinstance(x, int | np.integer) and x != label_text(x) for x in model.labels):
        options.warn("a table holds labels as text, and they read back as text; .npz keeps types")
    return names
