"""A small study, and a model that kills the worker that receives it."""

import os
from dataclasses import replace
from pathlib import Path

from oracles import random_model

from meshcut import Model

MODELS = {
    "open": random_model(2, size=4, strength=6, density=1),
    "balanced": random_model(5, size=4, kind="balanced", strength=6, density=1),
}
SETTINGS = {"mesh": ["minsum", "arcsine", "adaptive"], "epsilon": [2, 1]}


def results(rows):
    return [replace(row, seconds=None, optimum_seconds=None) for row in rows]


class Deadly(Model):
    """Ends the process that unpickles it, on the given arrivals in any process but its maker's."""

    @classmethod
    def like(cls, model, log, arrivals):
        deadly = cls(model.theta, model.edges, model.weights, model.offset)
        vars(deadly).update(maker=os.getpid(), log=str(log), arrivals=arrivals)
        return deadly

    def __setstate__(self, state):
        super().__setstate__(state)
        if state.get("maker", os.getpid()) != os.getpid():
            with open(self.log, "ab", buffering=0) as log:
                log.write(b".")
                arrival = log.tell()
            if arrival in self.arrivals:
                Path(f"{self.log}.killed").touch()
                os._exit(1)
