"""`meshcut generate`."""

import re
from typing import Any

import click
from click.core import ParameterSource

from meshcut.cli.options import option
from meshcut.cli.terminal import show_note

_MOST_SEEDS = 100_000


@click.command("generate", short_help="Make a seeded random model.")
@click.argument(
    "graph", type=click.Choice(["grid", "torus", "cube", "clique", "regular", "tree"], False)
)
@click.argument("size", type=int)
@option("--coupling J", float, "The mean coupling; J > 0 attracts.", default=0.6)
@option("--coupling-sd SD", float, "The couplings' deviation.", default=0.0)
@option("--field H", float, "The mean field on a variable.", default=0.0)
@option("--field-sd SD", float, "The fields' deviation.", default=0.5)
@option("--degree D", int, "The degree of a regular graph.", default=3)
@click.option("--periodic", is_flag=True, help="Join the opposite faces of a grid or a cube.")
@option("--seed N", int, "The same seed gives the same model.", default=0)
@option(
    "--seeds N",
    click.IntRange(1, _MOST_SEEDS),
    "Make N models, with the seeds from --seed up. Each goes to FILE with its seed in place of "
    "{seed}, or else before the extension.",
)
@option("--output -o FILE", str, "Its extension is the format. - prints UAI.", default="-")
@option("--to NAME", str, "Write this format, whatever the name.")
def command(
    graph: str, seed: int, seeds: int | None, output: str, to: str | None, **shape: Any
) -> None:
    """Make an Ising model with Gaussian fields h and couplings J, on spins s of -1 or +1:

    \b
        p(s) is proportional to exp(sum of h_i s_i + sum of J_ij s_i s_j)

    SIZE is the side of a square grid, a torus or a cube, or the number of variables of a clique, a
    random regular graph or a random tree. The weight of an edge is W = 4 J.

    \b
    Example, twenty models from torus-0.uai to torus-19.uai:
      meshcut generate torus 8 --seeds 20 -o torus.uai
    """
    from meshcut.formats.models import format_to_write, write
    from meshcut.model.generators import random_ising

    degree_source = click.get_current_context().get_parameter_source("degree")
    if graph != "regular" and degree_source is not ParameterSource.DEFAULT:
        raise click.UsageError(f"--degree applies to a regular graph, not to a {graph}.")
    if seeds and output == "-":
        raise click.UsageError("--seeds writes a file for each; name them, as in -o model.uai.")
    if seeds and "{seed}" not in output:
        extensions = r"(?i)(\.uai(?=\.lg))?(\.\w+)?(\.gz|\.bz2|\.xz)?$"
        output = re.sub(extensions, r"-{seed}\g<0>", output, count=1)
    paths = {k: output.replace("{seed}", str(k)) for k in range(seed, seed + (seeds or 1))}
    for path in paths.values():
        to = format_to_write(path, to or ("uai" if path == "-" else None))
    for k, path in paths.items():
        write(random_ising(graph, seed=k, **shape), path, format=to, on_note=show_note)
