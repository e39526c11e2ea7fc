"""What the commands that read a model share: the argument MODEL, and the options for reading it."""

import functools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import click

import meshcut
from meshcut.cli.lists import ListCommand
from meshcut.cli.options import option, result_kind
from meshcut.cli.terminal import compile_notice, show_note


@click.command
@option(
    "--evidence FILE",
    str,
    "Observed variables: UAI evidence, a table with node and state, or a JSON object.",
)
@option(
    "--format NAME",
    str,
    "The model's format, if its name does not tell: uai, lg, fg, coo, qubo, gset, biqmac, qpbo, "
    "csv, tsv, matrix, mtx or npz.",
)
@option("--beta B", float, "The inverse temperature; it multiplies every parameter.  [default: 1]")
@option(
    "--vartype binary|spin",
    str,
    "Whether a COO file, a table or a matrix is over states 0 and 1, or -1 and +1.",
)
@option("--nodes FILE", str, "The node table (node, theta) for an edge table or a matrix.")
@option("--repeats sum|once", str.lower, "Whether a pair listed both ways adds up, or counts once.")
@option("--zero-floor X", float, "Soften hard constraints, which are otherwise exact: put X for 0.")
@option(
    "--encoding NAME", str, "That of text with no byte-order mark, as cp1252.  [default: utf-8]"
)
def _reading() -> None:
    """It only holds the options for reading. Each is the keyword of `meshcut.read` of its name."""


class Inputs(NamedTuple):
    """The files of a command's models, and the keywords with which to read them."""

    paths: tuple[str, ...]
    reading: dict[str, Any]

    def models(self, outputs: Sequence[Any] = ()) -> "list[meshcut.Model]":
        """Read them, and say on standard error what was assumed. No output may be an input."""
        from meshcut.formats import atomic, labels, read

        files = [*self.paths, self.reading["evidence"], self.reading["nodes"]]
        atomic.check_outputs(outputs, files)
        models = [read(path, on_note=show_note, **self.reading) for path in self.paths]
        for file in outputs:
            if file and result_kind(file) in ("mar", "map", "npy"):  # these hold no labels
                labels.note_order(file, models[0].labels, show_note)
        return models


def model_command(name: str, summary: str, *, several: bool = False, compiles: bool = True) -> Any:
    """Declare a command whose first argument is one MODEL, or several.

    Its function takes the `Inputs` and then its own options, and may return an exit status.
    """

    def declare(function: Callable[..., int | None]) -> click.Command:
        @functools.wraps(function)
        def run(paths: Any, **values: Any) -> None:
            reading = {param.name: values.pop(param.name) for param in shared}
            inputs = Inputs(tuple(dict.fromkeys(paths)) if several else (paths,), reading)
            with compile_notice() if compiles else nullcontext():
                status = function(inputs, **values)
            raise click.exceptions.Exit(status or 0)

        count, metavar = (-1, "MODEL...") if several else (1, "MODEL")
        model = click.Argument(["paths"], required=True, nargs=count, metavar=metavar)
        command = click.command(name, ListCommand, params=[model], short_help=summary)(run)
        # A command's own option takes the place of a shared one.
        shared: Any = [x for x in _reading.params if x.opts not in (y.opts for y in command.params)]
        command.params += shared
        return command

    return declare
