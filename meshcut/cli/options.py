"""Options that several commands share, and the types that parse them."""

import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

import meshcut

EXIT_FAILED = 1
EXIT_GAP_OPEN = 3

_NAMED_COUNTINGS = ("bethe", "trw", "mean-field")
_SIZE = re.compile(r"(?P<number>.+?)\s*(?:(?P<prefix>[kmgt])(?P<binary>i)?)?b?", re.IGNORECASE)


def _number(text: Any) -> float:
    """NaN, which fails every range check, where the text is no number."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def positive(text: Any) -> float:
    if not 0 < _number(text) < math.inf:
        raise click.BadParameter(f"{text!r} is not a finite number above 0, such as 0.5 or 1e-3.")
    return float(text)


def finite(text: Any) -> float:
    if not math.isfinite(_number(text)):
        raise click.BadParameter(f"{text!r} is not a finite number.")
    return float(text)


def byte_size(text: Any) -> float:
    size = math.nan
    if parts := _SIZE.fullmatch(str(text).strip()):
        power = " kmgt".index((parts["prefix"] or " ").lower())
        size = _number(parts["number"]) * (1024 if parts["binary"] else 1000) ** power
    if not 1 <= size < math.inf:
        raise click.BadParameter(f"{text!r} is not a size, such as 500M, 4G or 1.5GiB.")
    return size


def counting_name(text: Any) -> str:
    name = str(text).strip().lower().replace("_", "-")
    if name not in _NAMED_COUNTINGS and not 0 < abs(_number(name)) < math.inf:
        raise click.BadParameter(
            f"{text!r} is not bethe, trw, mean-field or a finite number rho other than 0."
        )
    return name


def option(usage: str, kind: Any, help: str, **settings: Any) -> Any:
    """Declare an option by its usage, such as "--clamps K". "--mesh NAME..." takes a list."""
    *names, metavar = usage.split()
    settings.setdefault("multiple", metavar.endswith("..."))
    return click.option(*names, metavar=metavar, type=kind, help=help, **settings)


time_limit = partial(option, "--time-limit S", positive)
memory_limit = partial(option, "--memory-limit SIZE", byte_size)
epsilon_option = option(
    "--epsilon E",
    positive,
    "The widest gap to accept. It is additive, in nats, and bounds the distance to the optimal "
    "Bethe (or --counting) value, not to the true log Z.",
    default=1e-6,
)
counting_option = option(
    "--counting bethe|trw|mean-field|RHO",
    counting_name,
    "The free energy: Bethe, tree-reweighted, mean field, or the counting number RHO on each edge.",
    default="bethe",
)
node_counting_option = option(
    "--node-counting C", finite, "The counting number c of every variable's entropy.", default=1
)
time_limit_option = time_limit("Stop after S seconds, and keep the best result so far.")
memory_limit_option = memory_limit(
    "The most memory to plan for, such as 500M or 4G.  [default: half of what is free]"
)
branch_limit_option = option(
    "--branch-limit N",
    click.IntRange(min=0),
    "The most nodes to spend on frustration; 0 for none.  [default: a few seconds' work]",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object in place of the summary."
)


def resolve_counting(model: Any, counting: str, node_counting: float, budget: Any = None) -> Any:
    """The `Counting` that --counting and --node-counting stand for on this model."""
    from meshcut.model.counting import checked_counting

    if counting == "mean-field" and node_counting != 1:
        raise click.UsageError("mean-field has c = 1, and takes no other --node-counting.")
    if counting not in _NAMED_COUNTINGS:
        return meshcut.Counting(node_counting, float(counting))
    named = checked_counting(counting, model, budget)
    return named if node_counting == 1 else meshcut.Counting(node_counting, named.edge)


def named_countings(controls: dict[str, Any]) -> dict[str, Any]:
    """Take out the two options, as the `counting` of `study` and `compare`.

    "trw" stays a name, since they hold it to their own time limits.
    """
    named, node = {}, controls.pop("node_counting")
    for text in controls.pop("counting") or ["bethe"]:
        name = (text if text[0].isalpha() else f"rho={text}") + f" c={node:g}" * (node != 1)
        resolve = partial(resolve_counting, counting=text, node_counting=node)
        named[name] = name if name == "trw" else resolve
    return named


def result_kind(path: str | Path) -> str:
    return Path(path).suffix.lower().lstrip(".")


def output_option(extensions: str, contents: str) -> Any:
    """--output, where a file's extension chooses its content. They are given as ".csv, .tsv"."""

    def checked(ctx: click.Context, param: click.Parameter, names: Sequence[str]) -> list[Path]:
        for name in names:
            if Path(name).suffix.lower() not in extensions.lower().split(", "):
                raise click.BadParameter(f"'{name}' must end in one of {extensions}.")
        return list(dict.fromkeys(map(Path, names)))

    help = f"Also write FILE, by its extension: {contents}. May be repeated."
    return option("--output -o outputs FILE", str, help, multiple=True, callback=checked)
