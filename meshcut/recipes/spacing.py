"""Evenly spaced points: in q, in φ = arcsin √q, or at the centres of equal cells."""

from dataclasses import dataclass, field

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats, starts
from meshcut.energy.evaluate import sigmoid
from meshcut.mesh.grading import logit_angles
from meshcut.mesh.points import Mesh, MeshLayout
from meshcut.recipes.boxes import box_width

# How far rounding may move a point, as a share of the lesser of q and 1 − q.
POINT_ROUNDING = 16 * UNIT_ROUNDOFF


def distinct_counts(counts: Floats | int, lo: Floats, hi: Floats) -> Floats:
    """These counts, less the points that floats could not tell apart in a very narrow box."""
    resolution = POINT_ROUNDING * np.maximum(sigmoid(np.minimum(hi, -lo)), 1e-290)
    return np.minimum(counts, 1 + np.floor(box_width(lo, hi) / resolution))


@dataclass
class Layout(MeshLayout):
    """Evenly spaced points, inside a box of logits that holds every minimiser.

    The spacings "q" and "angle" include both ends of the box, or only its middle. With "centres",
    every q in the box is within half a spacing of a point.
    """

    counts: Floats
    box: tuple[Floats, Floats] = field()
    spacing: str = "q"
    promised_error: float = np.inf
    counted: bool = True  # False where the counts are only predicted

    def build(self) -> Mesh:
        start = starts(self.counts.astype(np.int64))
        owner = np.repeat(np.arange(len(self.counts)), np.diff(start))
        before = np.arange(start[-1]) - start[owner]
        margin = np.where((self.counts[owner] == 1) | (self.spacing == "centres"), 0.5, 0.0)
        to_lo, to_hi = before + margin, self.counts[owner] - 1 - before + margin
        along, back = to_lo / (to_lo + to_hi), to_hi / (to_lo + to_hi)

        def between(a: Floats, b: Floats) -> Floats:
            """The q at the share `along` of the way from the logit a to b."""
            q = back * sigmoid(a)[owner] + along * sigmoid(b)[owner]
            if self.spacing != "angle":
                return q
            inside = np.sin(back * logit_angles(a)[owner] + along * logit_angles(b)[owner]) ** 2
            return np.where((along == 0) | (back == 0), q, inside)

        lo, hi = self.box
        q, p = between(lo, hi), between(-lo, -hi)
        return Mesh(start, np.where(q <= p, q, 1 - p), np.where(q <= p, 1 - q, p))
