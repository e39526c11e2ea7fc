"""How a study or a comparison is saved."""

import os
from collections.abc import Callable
from typing import Any

from meshcut.errors import FormatError
from meshcut.formats.atomic import PathLike, checked_path
from meshcut.formats.streams import write_text
from meshcut.plotting import save_figure
from meshcut.studies.rows import as_csv


class Report:
    """Rows that can be saved as CSV, as JSON and as a plot. A file is replaced only on request."""

    rows: tuple[Any, ...]
    _columns: tuple[str, ...]
    to_json: Callable[[], str]
    figure: Callable[..., Any]

    def write_csv(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Save the rows as CSV.

        Parameters
        ----------
        path : path
        overwrite : bool
            Replace the file if it exists.

        Examples
        --------
        >>> import meshcut
        >>> import pathlib, tempfile
        >>> pair = meshcut.Model([-1, -1], [(0, 1)], 2.0)
        >>> study = meshcut.study(pair, mesh="uniform", points=[3, 5], sizes_only=True)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     study.write_csv(path := pathlib.Path(folder, "rows.csv"))
        ...     len(path.read_text().splitlines())
        3
        """
        write_text(_free(path, overwrite), [as_csv(self.rows, columns=self._columns)])

    def write_json(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Save the text of `to_json`.

        Parameters
        ----------
        path, overwrite
            As for `write_csv`.

        Examples
        --------
        >>> import meshcut
        >>> import pathlib, tempfile
        >>> pair = meshcut.Model([-1, -1], [(0, 1)], 2.0)
        >>> study = meshcut.study(pair, mesh="uniform", points=[3, 5], sizes_only=True)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     study.write_json(path := pathlib.Path(folder, "rows.json"))
        ...     path.read_text().strip() == study.to_json()
        True
        """
        write_text(_free(path, overwrite), [self.to_json(), "\n"])

    def plot(self, path: PathLike, *, overwrite: bool = False, **options: Any) -> None:
        """Save `figure(**options)` as PNG, SVG or PDF, by the extension.

        Parameters
        ----------
        path, overwrite
            As for `write_csv`.

        Examples
        --------
        >>> import meshcut
        >>> import pathlib, tempfile
        >>> pair = meshcut.Model([-1, -1], [(0, 1)], 2.0)
        >>> study = meshcut.study(pair, mesh="uniform", points=[3, 5], sizes_only=True)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     study.plot(path := pathlib.Path(folder, "rows.pdf"))
        ...     path.read_bytes()[:4]
        b'%PDF'
        """
        path = _free(path, overwrite)
        save_figure(self.figure(**options), path)


def _free(path: PathLike, overwrite: bool) -> PathLike:
    if os.path.lexists(checked_path(path)) and not overwrite:
        raise FormatError(f"{path} already exists; write to another file, or pass overwrite=True")
    return path
