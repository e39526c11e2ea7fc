"""What a study returns."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from meshcut.formats.plain_data import strict_json
from meshcut.studies.orders import Order, fit_orders
from meshcut.studies.plots import draw
from meshcut.studies.report import Report
from meshcut.studies.rows import COLUMNS, Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_JSON_VERSION = 1


@dataclass(frozen=True, repr=False)
class Study(Report):
    """What `meshcut.study` measured.

    Attributes
    ----------
    rows : tuple of Row
        In the order of the study's arguments. `pandas.DataFrame(study.rows)` works.
    orders : tuple of Order
        The fitted orders of convergence of each mesh on each model.

    Examples
    --------
    >>> import meshcut
    >>> meshcut.study(meshcut.Model([-1, -1], [(0, 1)], 2.0), mesh="uniform", points=[3, 5])
    Study(2 rows, 2 solved)
    """

    rows: tuple[Row, ...]
    _columns = COLUMNS

    @cached_property
    def orders(self) -> tuple[Order, ...]:
        return tuple(fit_orders(self.rows))

    def to_json(self) -> str:
        """One JSON object, with the lists `rows` and `orders`.

        Returns
        -------
        str

        Examples
        --------
        >>> import meshcut
        >>> import json
        >>> pair = meshcut.Model([-1, -1], [(0, 1)], 2.0)
        >>> study = meshcut.study(pair, mesh="uniform", points=[3, 5], sizes_only=True)
        >>> [row["points"] for row in json.loads(study.to_json())["rows"]]
        [6, 10]
        """
        heading = {"format": "meshcut-study", "version": _JSON_VERSION}
        rows, orders = list(map(asdict, self.rows)), list(map(asdict, self.orders))
        return strict_json({**heading, "rows": rows, "orders": orders})

    def figure(self, against: str | None = None) -> "Figure":
        """The plot, to restyle before saving.

        Parameters
        ----------
        against : {"variables", "coupling"}
            A property of the models to plot against. By default each model has panels of its
            own, against the resolution.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import meshcut
        >>> chains = [meshcut.Model.from_grid([-1.0] * length, 2.0) for length in (2, 4, 8)]
        >>> figure = meshcut.study(chains, points=3, sizes_only=True).figure("variables")
        >>> figure.get_axes()[0].lines[0].get_xydata().tolist()
        [[2.0, 6.0], [4.0, 12.0], [8.0, 24.0]]
        """
        return draw(self.rows, against)

    def __repr__(self) -> str:
        return f"Study({len(self.rows)} rows, {sum(row.solved for row in self.rows)} solved)"
