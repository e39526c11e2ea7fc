"""Files that survive a kill, and are never replaced by accident."""

import csv
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from studies.support import MODELS, SETTINGS, results

import meshcut
from meshcut import Counting, MeshcutError
from meshcut.studies import measure

KILLED_AFTER_FIVE_ROWS = """
import os, signal, sys
import meshcut
from studies.support import MODELS, SETTINGS

def die(finished, total):
    if finished == 5:
        os.kill(os.getpid(), signal.SIGKILL)

meshcut.study(MODELS, **SETTINGS, csv=sys.argv[1], progress=die)
"""


@pytest.fixture
def table(tmp_path):
    return tmp_path / "rows.csv"


def run(table, **changes):
    return meshcut.study(**{"models": MODELS, **SETTINGS, "csv": table, **changes})


def interrupt(table, after, **changes):
    def ctrl_c(finished, total):
        if finished == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(table, progress=ctrl_c, **changes)


def read(table):
    return list(csv.DictReader(table.read_text().splitlines()))


def journal_of(table):
    return Path(f"{table}.resume")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_killed_study_resumes_to_the_same_results(table, plain):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_FIVE_ROWS, table], env=environment)
    assert killed.returncode == -signal.SIGKILL
    before, counts = read(table), []
    resumed = run(table, resume=True, progress=lambda finished, _: counts.append(finished))
    assert counts == list(range(5, 13))
    assert results(resumed.rows) == plain
    assert read(table)[:5] == before  # with their seconds, so they were not solved again
    assert [float(row["log_z"]) for row in read(table)] == [row.log_z for row in plain]


@pytest.mark.parametrize("torn", ["journal", "table"])
def test_a_torn_last_line_costs_at_most_that_row(table, plain, torn):
    interrupt(table, 3)
    if torn == "journal":
        with journal_of(table).open("a") as journal:
            journal.write('{"model": "op')
    else:
        table.write_bytes(table.read_bytes()[:-30])
    interrupt(table, 6, resume=True)
    assert results(run(table, resume=True).rows) == plain
    assert len(read(table)) == 12


def test_ctrl_c_inside_a_solver_stops_the_study_and_keeps_no_half_row(table, plain, monkeypatch):
    def interrupted(model, plan, **keywords):
        solution = meshcut.solve_on_mesh(model, plan, **keywords)
        stopped = replace(solution, status=meshcut.Status.INTERRUPTED)
        return stopped if plan == meshcut.meshes.arcsine(1) else solution

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(measure, "solve_on_mesh", interrupted)
        run(table)
    assert len(read(table)) == 3
    assert results(run(table, resume=True).rows) == plain


def test_failed_rows_are_tried_again(table, plain, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(measure, "solve", lambda *_, **__: 1 / 0)
        assert {row.status for row in run(table).rows} == {"failed"}
    assert results(run(table, resume=True).rows) == plain


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"models": {**MODELS, "open": MODELS["balanced"]}}, "contents of open"),
        ({"models": {**MODELS, "open": MODELS["open"].condition({0: 1})}}, "contents of open"),
        ({"models": {"open": MODELS["open"]}}, "other models"),
        ({"epsilon": [2, 0.2]}, r"epsilon was \[1.0, 2.0\], and is now \[0.2, 2.0\]"),
        ({"mesh": "minsum"}, "mesh was"),
        ({"box": "none"}, "box was"),
        ({"beta": 2}, "beta was"),
        ({"counting": {"bethe": Counting(edge=2)}}, "other counting"),
        ({"memory_limit": 1e8}, "memory_limit was"),
        ({"reference_epsilon": 1e-3}, "reference_epsilon was"),
        ({"resume": False}, "--resume"),
    ],
)
def test_another_study_is_refused_and_no_file_changes(table, changes, message):
    interrupt(table, 1)
    before = contents(table.parent)
    with pytest.raises(MeshcutError, match=message):
        run(table, **{"resume": True, **changes})
    assert contents(table.parent) == before


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("kind", ["csv", "json", "plot"])
def test_a_file_that_the_study_did_not_make_is_left_alone(table, kind, resume):
    if resume and kind != "csv":
        interrupt(table, 1)
    precious = table.with_name("precious.svg")
    precious.write_text("a year of work")
    before = contents(table.parent)
    with pytest.raises(MeshcutError, match="--overwrite"):
        run(table, resume=resume, **{kind: precious})
    assert contents(table.parent) == before


def test_an_edited_table_is_replaced_only_on_request(table, plain):
    interrupt(table, 2)
    with table.open("a") as file:
        file.write("my own notes")
    with pytest.raises(MeshcutError, match="did not write"):
        run(table, resume=True)
    assert results(run(table, resume=True, overwrite=True).rows) == plain
    assert len(run(table, epsilon=2, overwrite=True).rows) == len(read(table)) == 6


def test_json_alone_can_be_resumed_after_its_folder_has_moved(tmp_path, plain):
    (tmp_path / "old").mkdir()
    interrupt(None, 4, json=tmp_path / "old" / "a.json")
    moved = (tmp_path / "old").rename(tmp_path / "new") / "a.json"
    assert len(json.loads(moved.read_text())["rows"]) == 4
    assert results(run(None, json=moved, resume=True).rows) == plain


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace('"version": 1', '"version": 2'), "upgrade"),
        (lambda text: text.replace('"gap"', '"gulp"', 1), "line 2 "),
        (lambda text: "[1]\n", "line 1 "),
        (lambda text: "", "line 1 "),
    ],
)
def test_a_damaged_or_newer_resume_file_is_refused(table, damage, message):
    interrupt(table, 2)
    journal_of(table).write_text(damage(journal_of(table).read_text()))
    with pytest.raises(MeshcutError, match=message):
        run(table, resume=True)
