"""`read` and `write`: choosing a format, and what all formats share."""

import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from meshcut.arrays import check_callback, finite_number, positive_number
from meshcut.errors import ArgumentError, FormatError, MeshcutError
from meshcut.formats import archive, coo, counted, libdai, matrices, npz, tables, uai
from meshcut.formats.atomic import PathLike, check_outputs, checked_path, has_content
from meshcut.formats.evidence import observe
from meshcut.formats.header import find_header
from meshcut.formats.numbers import first_word, without_comments
from meshcut.formats.streams import Note, Options, Source, extension, read_source, write_text
from meshcut.model.constraints import has_constraints
from meshcut.model.core import Model, require_model

# The formats that each module reads and writes. A format's name is also its extension.
_FORMATS: dict[ModuleType, tuple[str, ...]] = {
    uai: ("uai", "lg"),
    libdai: ("fg",),
    coo: ("coo", "qubo"),
    counted: ("gset", "biqmac", "qpbo"),
    tables: ("csv", "tsv"),
    matrices: ("matrix", "mtx"),
    npz: ("npz",),
}
_MODULES = {name: module for module, names in _FORMATS.items() for name in names}
_OTHER_EXTENSIONS = {"sparse": "biqmac", "edgelist": "csv"}
_CHOICES = ", ".join(_MODULES)
_TAKEN_BY = {
    "vartype": (coo, tables, matrices),
    "nodes": (tables, matrices),
    "repeats": (coo, counted, tables),
}


def read(
    path: PathLike,
    *,
    evidence: PathLike | Mapping[Any, int] | None = None,
    format: str | None = None,
    beta: float | None = None,
    vartype: str | None = None,
    nodes: PathLike | None = None,
    repeats: str | None = None,
    zero_floor: float | None = None,
    encoding: str | None = None,
    on_note: Note | None = None,
) -> Model:
    """Read a model from a file. docs/formats.md describes each format.

    Parameters
    ----------
    path : str or path
        The file, which may be compressed, or "-" for standard input.
    evidence : path or mapping, optional
        A file of evidence, or ``{label: 0 or 1}``.
    format : str, optional
        uai, lg, fg, coo, qubo, gset, biqmac, qpbo, csv, tsv, matrix, mtx or npz. By default the
        extension decides.
    beta : float, default 1
        The inverse temperature, which multiplies every parameter.
    vartype : {"binary", "spin"}, optional
        For a table, a matrix, or a COO file that does not say.
    nodes : path, optional
        The node table that goes with an edge table or a matrix.
    repeats : {"sum", "once"}, optional
        Whether a pair that is listed in both directions adds up or counts once. It is needed where
        the two values are equal.
    zero_floor : float, optional
        The table entry that replaces each hard constraint.
    encoding : str, default "utf-8"
        That of each text file with no byte-order mark.
    on_note : function, optional
        It gets a sentence for each thing that was assumed or ignored. Without it, what was
        ignored is a warning.

    Returns
    -------
    Model

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import meshcut
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "friends.csv")
    ...     _ = path.write_text("source,target,weight\\nann,bo,1.5\\nbo,cy,0.8\\n")
    ...     meshcut.read(path, evidence={"cy": 1})
    Model(3 variables, 2 edges, 1 observed)
    """
    check_callback(on_note, "on_note")
    name = named_format(path, format)
    if evidence is not None and not isinstance(evidence, Mapping):
        checked_path(evidence, "evidence, unless it is a mapping such as {label: 1},")
    if nodes is not None:
        checked_path(nodes, "nodes")
    if [path, evidence, nodes].count("-") > 1:
        raise ArgumentError("only one of the model, evidence and nodes can be standard input")
    beta = None if beta is None else finite_number(beta, "beta")
    zero_floor = None if zero_floor is None else positive_number(zero_floor, "zero_floor")
    if vartype is not None:  # dimod's Vartype has a name
        vartype = str(getattr(vartype, "name", vartype)).lower()
    if vartype not in (None, "binary", "spin"):
        raise ArgumentError(f"vartype must be 'binary' or 'spin', not {vartype!r}")
    if repeats not in (None, "sum", "once"):
        raise ArgumentError(f"repeats must be 'sum' or 'once', not {repeats!r}")
    options = Options("", on_note, evidence, beta, vartype, nodes, zero_floor, encoding, repeats)
    source = read_source(path, options)
    options.format = name or _format_by_content(source)
    is_named = format is not None or extension(path) == ".edgelist"
    if options.format in _FORMATS[tables] and matrices.is_matrix(source, is_named):
        options.format = "matrix"
    model: Model = (module := _module(options)).read(source)
    # These apply the evidence themselves, since it decides whether a factor is pairwise.
    if module not in (uai, libdai):
        model = model._with(observed=observe(model.observed, model.labels, options))
    return model if beta is None else model._scaled(beta)


def write(
    model: Model,
    path: PathLike,
    *,
    format: str | None = None,
    nodes: PathLike | None = None,
    on_note: Note | None = None,
) -> None:
    """Write a model, so that `read` gives the same distribution and log Z.

    A model that the format cannot hold is refused, and a failed write leaves the old file.

    Parameters
    ----------
    model : Model
    path : str or path
        A name that ends in .gz, .bz2 or .xz is compressed, and "-" is standard output.
    format : str, optional
        As for `read`, except matrix and mtx. By default the extension decides.
    nodes : path, optional
        For csv and tsv, a second file for the node table. By default one file holds both.
    on_note : function, optional
        It gets a sentence for each thing that the format has no place for. Without it, lost
        labels are a warning.

    Examples
    --------
    >>> import tempfile
    >>> import meshcut
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     meshcut.write(meshcut.Model([1, -1], [(0, 1)], 2.0), f"{folder}/pair.uai")
    ...     meshcut.read(f"{folder}/pair.uai")
    Model(2 variables, 1 edges)
    """
    require_model(model)
    name = format_to_write(path, format)
    if _MODULES[name] not in (uai, libdai, npz) and has_constraints(model):
        fault = f"the {name} format cannot hold the model's hard constraints"
        raise FormatError(f"{fault}; write .npz, .uai, .LG or .fg")
    check_callback(on_note, "on_note")
    options = Options(name, on_note, nodes=nodes)
    if (module := _module(options)) in (tables, npz):
        module.write(model, path, options)
    else:
        write_text(path, module.lines(model, options))


def format_to_write(path: PathLike, format: str | None) -> str:
    """The format for this output, which is refused now if it could not be written."""
    if (name := named_format(path, format)) is None:
        raise FormatError(
            f"cannot tell which format to write from the name {path}; end it in one of {_CHOICES}, "
            "or name the format (format= in Python, --to for meshcut convert)"
        )
    if _MODULES[name] is matrices:
        fault = f"the {name} format has no place for the fields, so it is only read"
        raise FormatError(f"{fault}; write .csv or .npz")
    check_outputs([path])
    return name


def require_no_model(path: PathLike) -> None:
    """Refuse a file that exists and reads as a model, which no result may replace."""
    # These options settle whatever a table would otherwise be refused for leaving open.
    lenient: dict[str, Any] = {"format": "csv", "vartype": "spin", "repeats": "sum"}
    for options in ({}, lenient) if has_content(path) else ():
        try:
            model = read(path, on_note=lambda sentence: None, **options)
        except MeshcutError:
            continue
        if len(model.theta):
            raise ArgumentError(f"{path} holds a model, which would be lost; write to another file")


def named_format(path: PathLike, format: str | None) -> str | None:
    from_path = extension(path)[1:]
    if format is None:
        return from_path if from_path in _MODULES else _OTHER_EXTENSIONS.get(from_path)
    name = str(format).lower().removeprefix(".")
    if name not in _MODULES:
        raise ArgumentError(f"format must be one of {_CHOICES}, not {format!r}")
    return name


def _format_by_content(source: Source) -> str:
    """The format of a file that names it in a header. Bare rows of numbers are never guessed."""
    if source.content.startswith(archive.MAGIC):
        return "npz"
    start = source.text()[:100_000]
    if first_word(without_comments(start))[0].upper().endswith(("MARKOV", "BAYES")):
        source.note("read as UAI with plain entries; for their logs, use --format lg")
        return "uai"
    if start.lstrip().lower().startswith("%%matrixmarket"):
        return "mtx"
    if re.search(r"(?im)^[ \t]*(#.*vartype|p[ \t]+qubo)", start):
        return "coo"
    if find_header(start, ("source", "target", "weight")):
        return "csv"
    if not start.strip():
        raise source.error("it is empty; give a model")
    raise source.error(
        "cannot tell the format from the name or a header (Gset, Biq Mac and COO rows look alike); "
        f"give --format (format= in Python), one of {_CHOICES}"
    )


def _module(options: Options) -> ModuleType:
    """The module for this format, which must take the options that were given."""
    for option, modules in _TAKEN_BY.items():
        if getattr(options, option) is not None and _MODULES[options.format] not in modules:
            formats = ", ".join(name for module in modules for name in _FORMATS[module])
            fault = f"{option} applies to the formats {formats}, and not to {options.format}"
            raise ArgumentError(f"{fault}; leave it out")
    return _MODULES[options.format]
