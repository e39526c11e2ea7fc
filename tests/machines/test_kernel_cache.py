"""Each `load` stands for a new process: it imports the files afresh, with no compiled code."""

import importlib
import pkgutil
import re
import sys
from pathlib import Path

import numba
import pytest
from numba.core.caching import _CacheLocator

import meshcut
from meshcut.runtime import kernel_cache

EXTENDS = r"numba\S*\.extending|from numba\S* import .*extending|@intrinsic"
FILES = {
    "top": """
import numpy as np
from meshcut import trial_far as far
from meshcut.runtime.jit import kernel
from meshcut.trial_near import Pair, scaled

@kernel
def total(x):
    pair = Pair(x, 2.0)
    return scaled(pair.first) + far.TABLE[1] + np.sum(np.array([far.shift(x) for _ in range(2)]))

@kernel
def first(pair):
    return pair.left
""",
    "near": """
from typing import NamedTuple
from meshcut.runtime.jit import formula
from meshcut.trial_far import FACTOR

class Pair(NamedTuple):
    first: float; second: float

DOUBLED = 2 * FACTOR

@formula
def scaled(x, extra=0.0):
    return DOUBLED * x + extra
""",
    "far": """
from collections import namedtuple
import numpy as np
from meshcut.runtime.jit import formula

FACTOR = 5.0
TABLE = np.array([0.0, 100.0])
Sides = namedtuple("Sides", "left right")

@formula
def shift(x):
    return x + 1000.0
""",
}


class Project:
    def __init__(self, folder):
        self.folder = folder
        for name, text in FILES.items():
            (folder / f"trial_{name}.py").write_text(text)

    def edit(self, name, old, new):
        assert old in FILES[name]
        (self.folder / f"trial_{name}.py").write_text(FILES[name].replace(old, new))

    def forget(self):
        for name in FILES:
            sys.modules.pop(f"meshcut.trial_{name}", None)
            vars(meshcut).pop(f"trial_{name}", None)

    def load(self):
        self.forget()
        importlib.invalidate_caches()
        return importlib.import_module("meshcut.trial_top")

    def run(self):
        """The kernel's value, and whether it came from the cache."""
        total = self.load().total
        return total(1.0), bool(total.stats.cache_hits)

    def entries(self):
        return list(self.folder.glob("__pycache__/*"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(meshcut, "__path__", [*meshcut.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    project = Project(tmp_path)
    yield project
    project.forget()


def test_an_edit_to_anything_that_a_kernel_uses_is_seen(project):
    assert project.run() == (2112, False)
    project.edit("far", "FACTOR = 5.0", "UNUSED = 1\nFACTOR = 5.0")
    assert project.run() == (2112, True)
    for name, old, new, value in [
        ("far", "x + 1000.0", "x - 1000.0", -1888),
        ("far", "FACTOR = 5.0", "FACTOR = 6.0", 2114),
        ("far", "100.0]", "200.0]", 2212),
        ("near", "extra=0.0", "extra=0.5", 2212.5),
        ("near", "first: float; second: float", "second: float; first: float", 2222),
    ]:
        project.edit(name, old, new)
        assert project.run() == (value, False)
    assert len(project.entries()) == 1


def test_the_fields_of_an_argument_are_part_of_the_key(project):
    top = project.load()
    assert top.first(top.far.Sides(1.0, 2.0)) == 1
    project.edit("far", "left right", "right left")
    top = project.load()
    assert top.first(top.far.Sides(1.0, 2.0)) == 2


def test_a_process_that_outlives_an_upgrade_leaves_no_old_formula_behind(project):
    old = project.load()
    project.edit("far", "x + 1000.0", "x + 2000.0")
    assert old.total(1.0) == 2112
    assert project.run() == (4112, False)


def first(project):
    top = project.load()
    return top.first(top.far.Sides(1.0, 2.0)), bool(top.first.stats.cache_hits)


def test_only_the_files_that_every_seal_covers_extend_numba():
    """An intrinsic or an overload hides its code from the seal."""
    files = Path(meshcut.__file__).parent.rglob("*.py")
    extending = [path.name for path in files if re.search(EXTENDS, path.read_text("utf-8"))]
    assert sorted(extending) == list(kernel_cache.EXTENDING_FILES)


def test_a_change_to_the_extensions_is_seen(project, monkeypatch):
    first(project)
    monkeypatch.setattr(kernel_cache, "_extensions", lambda: "another runtime/simd.py")
    assert first(project) == (1, False)


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole[:400] + bytes([whole[400] ^ 1]) + whole[401:],
    ],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_entry_is_replaced(project, damage):
    first(project)
    (entry,) = project.entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert first(project) == (1, False)
    assert first(project) == (1, True)


@pytest.mark.parametrize(
    "owner, step", [(Path, "write_bytes"), (Path, "replace"), (_CacheLocator, "ensure_cache_path")]
)
def test_a_cache_that_cannot_be_written_is_done_without(project, monkeypatch, owner, step):
    def refuse(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(owner, step, refuse)
    assert first(project) == (1, False)
    assert not project.entries()
    assert (project.load().first.stats.cache_path is None) == (owner is _CacheLocator)


def test_no_key_holds_an_address_which_would_differ_in_the_next_process():
    kernels = {
        value
        for found in pkgutil.walk_packages(meshcut.__path__, "meshcut.")
        if found.name != "meshcut.__main__"
        for value in vars(importlib.import_module(found.name)).values()
        if isinstance(value, numba.core.dispatcher.Dispatcher)
    }
    assert len(kernels) > 50
    for kernel in kernels:
        assert " at 0x" not in repr(list(kernel_cache._ingredients(kernel, (), set()))), kernel
