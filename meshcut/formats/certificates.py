"""Certificate files, as docs/certificates.md specifies them. The check trusts nothing read here."""

import math
from typing import Any, NamedTuple

import numpy as np

from meshcut.arrays import Floats, Ints
from meshcut.errors import ArgumentError, LimitError, MeshcutError
from meshcut.formats import archive
from meshcut.formats.atomic import PathLike, check_outputs, checked_path, has_content
from meshcut.formats.streams import Source, read_source
from meshcut.model.core import UNOBSERVED, Model, unobserved_edges

_FORMAT = "meshcut-certificate"
_VERSION = 1
_WHOLE = ("mesh_counts", "child")
_HEADER_BYTES = 1 << 16
_ROUNDING_A_TERM = 1e-9  # far more than converting a model to another format changes

MOST_POINTS = 4096
MOST_CELL_PAIRS = 4_000_000_000


class Certificate(NamedTuple):
    """Hints from which a bracket can be computed, for a model of n variables and m edges."""

    point: Floats  # (n,) marginals
    c: Floats  # (n,)
    rho: Floats  # (m,)
    penalty: Any  # (m,), or one for all: the messages are for `softened(model, penalty)`
    mesh_counts: Ints  # (n,) 0 for an observed variable
    mesh: Floats  # each variable's points in turn, rising from 0 to 1
    child: Ints  # (m,) which end of the edge is the child
    messages: Floats  # for each edge with no observed end, λ at its first end and then its second


def check_certificate_path(path: PathLike) -> None:
    """Refuse a path that cannot be written, or that holds anything but a certificate."""
    check_outputs([checked_path(path, "certificate")])
    if has_content(path):
        try:
            _opened(read_source(path))
        except MeshcutError:
            raise ArgumentError(
                f"{path} is not a certificate, and would be lost; write the certificate to "
                "another file, or remove that one first"
            ) from None


def write_certificate(path: PathLike, certificate: Certificate, model: Model | None = None) -> None:
    """Write the file atomically. With the `model`, it can later be told from another model's."""
    certificate = certificate._replace(penalty=np.full(len(certificate.rho), certificate.penalty))
    arrays = {
        name: np.asarray(value, np.int32 if name in _WHOLE else np.float64)
        for name, value in certificate._asdict().items()
    }
    header: dict[str, Any] = {"format": _FORMAT, "version": _VERSION}
    if model is not None:
        header["fingerprint"] = _fingerprint(model)
    archive.write_archive(path, header, arrays)


def _fingerprint(model: Model) -> float:
    """A number that changes with any θ, W or edge. Unlike a hash, it bears their rounding."""
    theta = np.where(model.observed == UNOBSERVED, model.theta, 0)  # some formats drop the others
    place = np.cos(np.arange(len(model.theta)))
    on_edges = np.cos(1 + place[model.edges].sum(axis=1))
    return math.fsum(np.r_[place * np.arcsinh(theta), on_edges * np.arcsinh(model.weights)])


def has_fingerprint(source: Source) -> bool:
    return "fingerprint" in _opened(source)[1]


def certificate_in(source: Source, model: Model) -> Certificate:
    """The file's arrays. None is unpacked unless it has the size that this model calls for."""
    file, header = _opened(source)

    def array(name: str, *shape: int) -> Any:
        size = file.members[name].file_size
        found = f"{size:,} bytes"
        if size <= 8 * math.prod(shape) + _HEADER_BYTES:
            if (values := file.array(name)).shape == shape:
                return values.astype(np.int64 if name in _WHOLE else float, casting="same_kind")
            found = f"the shape {values.shape}"
        raise source.error(
            f"its array {name} has {found}, where this model calls for the shape {shape}; give the "
            "model and the evidence that it was made for"
        )

    with archive.reporting_damage(source):
        n, m = len(model.theta), len(model.edges)
        counts = array("mesh_counts", n)
        at_ends = _checked_counts(source, counts, model)
        own = _fingerprint(model)
        if abs(header.get("fingerprint", own) - own) > _ROUNDING_A_TERM * (n + m):
            raise source.error(
                "it was made for another model, with other fields, weights or edges; give the "
                "model, and the options for reading it, that the solve had"
            )
        sizes = dict.fromkeys(("point", "c"), n) | dict.fromkeys(("rho", "penalty", "child"), m)
        sizes |= {"mesh": int(counts.sum()), "messages": int(at_ends.sum())}
        return Certificate(mesh_counts=counts, **{name: array(name, sizes[name]) for name in sizes})


def _opened(source: Source) -> tuple[archive.Archive, dict[str, Any]]:
    """A certificate's members and its header, or an error if the file is something else."""
    header = None
    if source.content.startswith(archive.MAGIC):
        with archive.reporting_damage(source):
            file = archive.Archive(source)
            if "header" in file.members and file.members["header"].file_size <= _HEADER_BYTES:
                header = file.header()
    if not isinstance(header, dict) or header.get("format") != _FORMAT:
        raise source.error(
            "this is not a meshcut certificate; write one with solve(..., certificate=FILE) or "
            "meshcut solve --certificate FILE"
        )
    archive.require_version(source, header.get("version"), _VERSION)
    return file, header


def _checked_counts(source: Source, counts: Ints, model: Model) -> Ints:
    """The number of points at each end of each edge that has messages."""
    if (counts < 0).any() or ((counts == 0) == (model.observed == UNOBSERVED)).any():
        raise source.error(
            "it has meshes for other variables than the unobserved ones; give the model and the "
            "evidence that it was made for"
        )
    at_ends = counts[model.edges[unobserved_edges(model)]]
    for found, most, what in (
        (counts.max(initial=0), MOST_POINTS, "points in one mesh"),
        ((at_ends - 1.0).prod(axis=1).sum(), MOST_CELL_PAIRS, "pairs of cells"),
    ):
        if found > most:
            raise LimitError(
                f"{source.name}: {found:,.0f} {what} is past the limit of {most:,}; check that "
                "the file is not damaged, or make it again with a larger epsilon"
            )
    return at_ends
