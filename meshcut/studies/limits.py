"""What each solve of a study may spend, and which rows a higher limit could improve."""

import math
from typing import NamedTuple

from meshcut.arrays import positive_number
from meshcut.studies.rows import TOO_LARGE, Row

# Every error is measured from the reference, so a tight limit on the rows must not starve it.
_LEAST_FOR_REFERENCE = {"time_limit": 5.0, "memory_limit": 1e8}
# The limit behind each status of a row. A reference's statuses are the names of its limits.
_STOPPED_BY = {TOO_LARGE: "memory_limit", **{name: name for name in _LEAST_FOR_REFERENCE}}


class Limits(NamedTuple):
    """In seconds and bytes. None is no limit."""

    time_limit: float | None
    memory_limit: float | None
    reference_time_limit: float | None
    reference_memory_limit: float | None

    def checked(self) -> "Limits":
        """The limits, validated. A reference's limit that is not given follows the rows'."""
        limits = {
            name: None if value is None or value == math.inf else positive_number(value, name)
            for name, value in self._asdict().items()
        }
        for name, least in _LEAST_FOR_REFERENCE.items():
            if getattr(self, f"reference_{name}") is None and (for_rows := limits[name]):
                limits[f"reference_{name}"] = max(for_rows, least)
        return Limits(**limits)


def is_final(sizes_only: bool, given: Limits, row: Row, then: Limits) -> bool:
    """Whether a run with the `given` limits keeps a row that an earlier one finished under `then`.

    It does not if the row, or its reference, was stopped by a limit that is now higher. The
    reference's limit counts only if it was given, and does not just follow the rows'.
    """
    if sizes_only:
        return row.points is not None
    names = [_STOPPED_BY[row.status]] if row.status in _STOPPED_BY else []
    if getattr(given, name := f"reference_{row.reference_status}", None) is not None:
        names.append(name)
    now = given.checked()
    is_raised = ((getattr(now, n) or math.inf) > (getattr(then, n) or math.inf) for n in names)
    # Only a row that was tried, and did not fail, has a reference.
    return row.reference_gap is not None and not any(is_raised)
