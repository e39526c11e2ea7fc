"""Options that take several values after one flag."""

import os
import re
from contextlib import suppress
from typing import Any

import click

_NEGATIVE_NUMBER = re.compile(r"-[\d.]")


class NameChoice(click.Choice):
    """One of some names, in any case, with - or _ between its words."""

    def normalize_choice(self, choice: Any, ctx: Any) -> str:
        spelt = str(choice).lower().replace("_", "-")
        return next((name for name in self.choices if name.replace("_", "-") == spelt), spelt)


class ListCommand(click.Command):
    """Reads `--flag A B` and `--flag A,B` as `--flag A --flag B`, which is all that click knows."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        lists = {x.opts[0]: x for x in self.params if x.multiple and str(x.metavar).endswith("...")}
        spread: list[str] = []
        flag, has_value = None, False
        for position, word in enumerate(args):
            if word == "--":
                return super().parse_args(ctx, spread + args[position:])
            if word.startswith("-") and not _NEGATIVE_NUMBER.match(word):
                name, _, value = word.partition("=")
                flag, has_value = name if name in lists else None, False
                spread.append(flag or word)
            elif flag and not (has_value and _is_model(word, lists[flag], ctx)):
                value = word
            else:
                flag = None
                spread.append(word)
            for part in value.replace(",", " ").split() if flag else []:
                spread += [flag, part] if flag and has_value else [part]
                has_value = True
        return super().parse_args(ctx, spread)


def _is_model(word: str, param: click.Parameter, ctx: click.Context) -> bool:
    """A list of values ends where a file is named, unless that name is one of its values."""
    with suppress(click.BadParameter):
        param.type.convert(word, param, ctx)
        return False
    return os.path.isfile(word) or os.sep in word or bool(re.search(r"\.[A-Za-z]{2,}$", word))
