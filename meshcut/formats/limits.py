"""The largest inputs that are read. docs/formats.md lists them."""

from meshcut.errors import LimitError
from meshcut.runtime.budget import describe_bytes, memory_allowed

LIMITS = {
    "bytes": 2_000_000_000,
    "variables": 50_000_000,
    "edges": 200_000_000,
    "factors": 250_000_000,
    "variables in one factor": 20,
    "unlisted table entries": 50_000_000,
}

# A compressed file may expand to this many bytes plus this multiple of its own size.
FREE_EXPANSION = 64_000_000
LARGEST_EXPANSION_RATIO = 300
# Deflate packs at most 1,032 to 1, and an archive's arrays double in size as they become floats.
LARGEST_ARCHIVE_RATIO = 2_500


_BYTES_A_VARIABLE = 48


def check_declared(count: int, where: str) -> None:
    """A count of variables that need no row, so that a tiny file can declare very many."""
    check_limit(count, "variables", where)
    require_memory(_BYTES_A_VARIABLE * count, where)


def require_memory(size: float, where: str) -> None:
    """For the sizes that a small file can declare."""
    if size > (allowed := memory_allowed(None)):
        raise LimitError(
            f"{where}: reading it takes about {describe_bytes(size)}, and "
            f"{describe_bytes(allowed)} can be spared; free some memory, or check the file"
        )


def check_limit(count: float, what: str, where: str) -> None:
    if count > LIMITS[what]:
        raise LimitError(
            f"{where}: {count:,.15g} {what} is past the limit of {LIMITS[what]:,}; check that the "
            "file is not damaged, or build the model from arrays with meshcut.Model"
        )
