"""What the solvers return."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from meshcut.arrays import Floats, frozen
from meshcut.model.labels import LabelIndex
from meshcut.runtime.budget import Status as Status


@dataclass(frozen=True)
class Stats:
    """What a run cost.

    Attributes
    ----------
    rounds : int
        How many brackets the run passed through.
    points, arcs : int
        The size of the largest mesh, and of its Ishikawa graph, whether or not that was built.
    cuts, sweeps : int
        The minimum cuts of a mesh, and the passes of messages over one.
    seconds : dict
        The time by phase, summed over the workers. "total" is the elapsed time without "compile",
        which went on compiling kernels. The other names may change.
    history : tuple
        The pair (log_z, log_z_upper) after each round.

    Examples
    --------
    >>> import meshcut
    >>> model = meshcut.Model([-1, -2], [(0, 1)], 4)
    >>> stats = meshcut.solve_on_mesh(model, [[0.2, 0.5, 0.8], [0.25, 0.75]]).stats
    >>> stats.points, stats.cuts
    (5, 2)
    """

    rounds: int = 0
    points: int = 0
    arcs: int = 0
    cuts: int = 0
    sweeps: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    history: tuple[tuple[float, float], ...] = ()


class Labelled:
    """A result whose marginals can be looked up by the model's labels and shape."""

    marginals: Floats
    labels: Sequence[Hashable]
    shape: tuple[int, ...]

    @property
    def marginal_grid(self) -> Floats:
        """The marginals in the shape of the array given to `Model.from_grid`."""
        return self.marginals.reshape(self.shape)

    @property
    def marginals_by_label(self) -> dict[Hashable, float]:
        """The marginals as {label: P(x = 1)}."""
        return dict(zip(self.labels, self.marginals.tolist(), strict=True))

    def marginal(self, label: Hashable) -> float:
        """Look up one variable's marginal.

        Parameters
        ----------
        label : hashable
            The variable's label, or a pixel's coordinates.

        Returns
        -------
        float
            P(x = 1).

        Examples
        --------
        >>> import meshcut
        >>> model = meshcut.Model([-1, -2], [(0, 1)], 4, labels=["ann", "bo"])
        >>> round(meshcut.solve(model).marginal("bo"), 3)
        0.676
        """
        return float(self.marginals[self._index.find(label)])

    @cached_property
    def _index(self) -> LabelIndex:
        return LabelIndex(self.labels, self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Bracketed(Labelled):
    """The fields of a `Solution`, which a clamped result has for a bracket on another value."""

    log_z: float
    log_z_upper: float
    status: Status
    message: str
    marginals: Floats
    pair_marginals: Floats
    stats: Stats
    labels: Sequence[Hashable]
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        frozen(self.marginals)
        frozen(self.pair_marginals)

    @property
    def gap(self) -> float:
        """The width of the bracket, in nats."""
        return self.log_z_upper - self.log_z


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Bracketed):
    """The best point found of a free energy F, and a proved bracket log_z ≤ −min F ≤ log_z_upper.

    Attributes
    ----------
    log_z : float
        −F at the marginals, rounded down. It approximates the true log Z.
    log_z_upper : float
        No marginals give more than this.
    gap : float
        `log_z_upper` − `log_z`, in nats.
    status : Status
        Why the solver stopped. The bracket is valid under every status.
    message : str
        What is proved, and what to change if the gap is open.
    marginals : ndarray, shape (n,)
        P(x_i = 1) at the best point. They are those of one phase, and are not certified.
        `marginal`, `marginals_by_label` and `marginal_grid` give them in other forms.
    pair_marginals : ndarray, shape (m, 2, 2)
        P(x_i = a, x_j = b) for each edge (i, j) of the model.
    stats : Stats
    labels, shape
        The model's.

    Examples
    --------
    >>> import meshcut
    >>> result = meshcut.solve(meshcut.Model([-1, -2], [(0, 1)], 4))
    >>> print(result.status, round(result.log_z, 4), result.gap < 1e-6)
    certified 1.4402 True
    >>> result.pair_marginals[0].round(2)
    array([[0.24, 0.03],
           [0.09, 0.64]])
    """

    def __repr__(self) -> str:
        return (
            f"Solution({self.status}: log_z={self.log_z:.9f}, log_z_upper={self.log_z_upper:.9f}, "
            f"gap={self.gap:.2g}, {len(self.marginals)} variables)"
        )
