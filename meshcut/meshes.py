"""Recipes for meshes, to pass to `solve_on_mesh`. docs/studies.md compares them.

`box` is the part of [0, 1] that a mesh covers: "envelope", the published "bound-propagation"
(Bethe only), or "none". Each is proved to hold every minimiser. The published meshes need finite
slopes, so for them "none" is the box that bound propagation starts from.

With `epsilon`, the mesh optimum is within that many nats of the true optimum. Every recipe but
`adaptive` has `.size(model)`, which builds nothing, and `.build(model)`.
"""

from meshcut.errors import ArgumentError
from meshcut.recipes.boxes import checked_box
from meshcut.recipes.plan import Adaptive, MeshSize, Recipe, checked_epsilon, checked_points

__all__ = ["MeshSize", "adaptive", "adaptive_minsum", "arcsine", "minsum", "simple", "uniform"]


def uniform(points: int, *, box: str | None = "none") -> Recipe:
    """A fixed number of points a variable, evenly spaced in q.

    Parameters
    ----------
    points : int
        For each variable. The ends of its box are among them.
    box : {"envelope", "bound-propagation", "none"}
        The part of [0, 1] that the mesh covers.

    Returns
    -------
    recipe
        To pass to `solve_on_mesh`.

    Examples
    --------
    >>> import meshcut
    >>> model = meshcut.Model([-1, -3, -1], [(0, 1), (1, 2)], [2.0, 4.0])
    >>> meshcut.meshes.uniform(5).size(model).points
    15
    """
    return Recipe("uniform", checked_box(box), points=checked_points(points))


def simple(epsilon: float, *, box: str | None = "envelope") -> Recipe:
    """Weller and Jebara's (2014) simple mesh: each variable has an equal share of ε. Bethe only.

    A variable whose box has the width s, on which |∂F/∂q| ≤ D, gets ⌈n s D / 2ε⌉ even points.

    Parameters
    ----------
    epsilon : float
        The most by which the mesh's optimum may miss the true one, in nats.
    box : {"envelope", "bound-propagation", "none"}
        The part of [0, 1] that the mesh covers.

    Returns
    -------
    recipe
        To pass to `solve_on_mesh`.

    Examples
    --------
    >>> import meshcut
    >>> model = meshcut.Model([-1, -3, -1], [(0, 1), (1, 2)], [2.0, 4.0])
    >>> meshcut.meshes.simple(0.01, box="none").size(model).points
    1365
    """
    return Recipe("simple", checked_box(box), checked_epsilon(epsilon))


def minsum(epsilon: float, *, box: str | None = "envelope") -> Recipe:
    """Weller and Jebara's minsum mesh, which needs the fewest even points in all. Bethe only.

    Each variable's share of ε is in proportion to √(s D), with s and D as in `simple`.

    Parameters
    ----------
    epsilon, box
        As for `simple`.

    Returns
    -------
    recipe
        To pass to `solve_on_mesh`.

    Examples
    --------
    >>> import meshcut
    >>> model = meshcut.Model([-1, -3, -1], [(0, 1), (1, 2)], [2.0, 4.0])
    >>> meshcut.meshes.minsum(0.01, box="none").size(model).points
    1224
    """
    return Recipe("minsum", checked_box(box), checked_epsilon(epsilon))


def adaptive_minsum(epsilon: float, *, box: str | None = "envelope") -> Recipe:
    """Minsum's shares of ε, with each point as far on as the slope bounds allow. Bethe only.

    Parameters
    ----------
    epsilon, box
        As for `simple`.

    Returns
    -------
    recipe
        To pass to `solve_on_mesh`.

    Examples
    --------
    >>> import meshcut
    >>> model = meshcut.Model([-1, -3, -1], [(0, 1), (1, 2)], [2.0, 4.0])
    >>> meshcut.meshes.adaptive_minsum(0.01, box="none").size(model).points
    457
    """
    return Recipe("adaptive-minsum", checked_box(box), checked_epsilon(epsilon))


def arcsine(
    epsilon: float | None = None, *, points: int | None = None, box: str | None = "envelope"
) -> Recipe:
    """Points evenly spaced in arcsin √q, whose number grows only as 1/√ε.

    Parameters
    ----------
    epsilon, box
        As for `simple`.
    points : int
        For each variable, in place of `epsilon`.

    Returns
    -------
    recipe
        To pass to `solve_on_mesh`.

    Examples
    --------
    >>> import meshcut
    >>> model = meshcut.Model([-1, -3, -1], [(0, 1), (1, 2)], [2.0, 4.0])
    >>> meshcut.meshes.arcsine(0.01, box="none").size(model).points
    86
    """
    if (epsilon is None) == (points is None):
        raise ArgumentError("give the arcsine mesh exactly one of epsilon and points")
    if epsilon is None:
        return Recipe("arcsine", checked_box(box), points=checked_points(points))
    return Recipe("arcsine", checked_box(box), checked_epsilon(epsilon))


def adaptive(epsilon: float) -> Adaptive:
    """A mesh that is refined where it must be, inside the envelope, by repeated minimum cuts.

    Parameters
    ----------
    epsilon : float
        The most by which the mesh's optimum may miss the true one, in nats.

    Returns
    -------
    recipe
        To pass to `solve_on_mesh`.

    Examples
    --------
    >>> import meshcut
    >>> model = meshcut.Model([-1, -3, -1], [(0, 1), (1, 2)], [2.0, 4.0])
    >>> meshcut.solve_on_mesh(model, meshcut.meshes.adaptive(0.01)).gap <= 0.01
    True
    """
    return Adaptive(checked_epsilon(epsilon))
