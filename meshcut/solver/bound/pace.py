"""How a mesh search divides its time between more passes and finer cells."""

import math
from typing import NamedTuple


class Pace(NamedTuple):
    """What the rounds so far have taught the next one."""

    negligible: float = math.inf  # the loss that a cell may keep
    effort: int = 1  # multiplies the passes, and divides their tolerances
    wariness: float = 1.0  # multiplies that of the tuning
    best_gap: float = math.inf
    idle_rounds: int = 0  # since the gap last shrank by a tenth

    def after(self, gap: float, guessed: float, negligible: float, is_rising: bool) -> "Pace":
        """Return the pace after a round whose cells were guessed to lose this much of the gap.

        `is_rising` says whether more passes would have raised its bound.
        """
        effort, wariness = self.effort, self.wariness
        if gap < 0.3 * self.best_gap:
            effort, wariness = max(effort // 2, 1), max(0.9 * wariness, 1.0)
        elif gap > 0.6 * self.best_gap:
            if is_rising or self.idle_rounds > 0:
                effort = min(2 * effort, 32)
            if not is_rising and guessed <= 10 * wariness * gap:
                wariness = min(2 * wariness, 256.0)  # some weak cell has gone unnoticed
        idle_rounds = 0 if gap < 0.9 * self.best_gap else self.idle_rounds + 1
        return Pace(negligible, effort, wariness, min(gap, self.best_gap), idle_rounds)
