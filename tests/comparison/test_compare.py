import csv
import itertools
import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from oracles import enumerate_exactly, random_model

import meshcut
from meshcut import Model, baselines
from meshcut.baselines.belief_propagation import SCHEDULES
from meshcut.cli import main, terminal
from meshcut.comparison import METHODS

CLIQUE = list(itertools.combinations(range(4), 2))
# Uniform BP follows the first variable's field, but the others' fields add up to more.
TRAP = Model.from_ising([0.5, -0.2, -0.2, -0.2], CLIQUE, 1.5)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(model, *arguments, status=0):
        meshcut.write(model, "model.npz")
        result = CliRunner().invoke(main, ["compare", "model.npz", *map(str, arguments)])
        assert result.exit_code == status, (result.output, result.exception)
        return result

    return invoke


def parsed(result):
    record = json.loads(result.stdout, parse_constant=pytest.fail)
    return {row["method"]: row for row in record["methods"]}, " ".join(record["findings"])


@pytest.mark.parametrize("kind", ["attractive", "balanced", "mixed"])
@pytest.mark.parametrize("seed", range(3))
def test_every_method_is_scored_and_every_stated_bound_holds(run, kind, seed):
    model = random_model(seed, 6, kind, 2.5).condition({0: 1} if seed == 1 else {})
    log_z, marginals = enumerate_exactly(model)
    rows, _ = parsed(run(model, "--json"))
    assert tuple(rows) == METHODS
    for row in rows.values():
        error = row["log_z"] - log_z
        assert row["seconds"] > 0
        assert row["log_z_error_exact"] == pytest.approx(error, abs=1e-10)
        assert row["log_z_error_optimum"] == row["log_z"] - rows["meshcut"]["log_z"]
        assert row["bound"] not in ("lower", "exact") or error < 1e-10
        assert row["bound"] not in ("upper", "exact") or error > -1e-10
    assert rows["loopy_bp"]["bound"] == (None if model.kind == "frustrated" else "lower")
    assert rows["loop_series"]["bound"] == "exact"
    errors = np.abs(baselines.mean_field(model).marginals - marginals)[model.observed < 0]
    assert rows["mean_field"]["max_marginal_error_exact"] == pytest.approx(errors.max())
    assert rows["mean_field"]["mean_marginal_error_exact"] == pytest.approx(errors.mean())


def test_it_says_how_far_short_a_local_optimum_is(run):
    shortfall = meshcut.solve(TRAP).log_z - baselines.loopy_bp(TRAP).log_z
    assert shortfall > 0.1
    sentence = f"converged to a local optimum, {shortfall:.3f} nats short of the certified optimum"
    assert sentence in run(TRAP, "--methods", "meshcut", "loopy_bp").stdout


def test_a_saddle_is_not_called_a_local_optimum(run):
    output = run(Model.from_ising(np.zeros(4), CLIQUE, 1.0), "--methods", "meshcut,loopy-bp").stdout
    assert "converged to a saddle point" in output


def test_a_curvature_too_slight_to_measure_decides_nothing(run):
    output = run(Model.from_ising(np.zeros(4), CLIQUE, 7.0), "--methods", "meshcut,loopy-bp").stdout
    assert "converged to a stationary point, 1.386 nats short" in output


def test_an_unconverged_run_and_an_open_gap_are_not_called_optima(run):
    model = Model.from_ising([0.1, 0, 0, 0, 0, 0], list(itertools.combinations(range(6), 2)), -2.0)
    arguments = "--methods", "meshcut", "loopy_bp", "--schedules", "parallel", "--time-limit", 1e-9
    rows, findings = parsed(run(model, "--json", *arguments))
    assert not rows["meshcut"]["converged"]
    assert not rows["loopy_bp"]["converged"]
    assert "not certified" in findings
    assert "did not converge" in findings
    assert "certified optimum" not in findings


def test_segmentation(run, data):
    model = meshcut.read(data / "Segmentation_11.uai")
    published = data / "Segmentation_11.uai.MAR"
    rows, findings = parsed(run(model, "--json", "--marginals", published))
    assert "local optimum, 5.158 nats short" in findings
    assert "0.09 nats below the true log Z" in findings
    assert rows["marginals"]["max_marginal_error_exact"] < 1e-5
    assert rows["generalized_bp"]["converged"]
    assert rows["loop_series"]["converged"] is False
    assert rows["meshcut"]["log_z"] < rows["loop_series"]["log_z"] < rows["exact"]["log_z"]


def test_seeds_and_schedules_get_a_row_each(run):
    arguments = "--methods", "loopy_bp", "mean_field", "--seeds", 2, "--schedules", *SCHEDULES
    rows = json.loads(run(TRAP, *arguments, "--damping", 0.3, "--json").stdout)["methods"]
    assert [row["method"] for row in rows] == ["loopy_bp"] * 9 + ["mean_field"] * 3
    row = next(row for row in rows if row["variant"] == "residual, seed 1")
    alone = baselines.loopy_bp(TRAP, schedule="residual", start="random", seed=1, damping=0.3)
    assert row["log_z"] == alone.log_z
    assert row["log_z_error_exact"] is row["log_z_error_optimum"] is None


def test_a_method_that_cannot_run_says_why(run):
    model = Model.from_grid(np.ones((22, 22)), 0.2)
    arguments = "--memory-limit", "50M", "--max-cycle", 17, "--methods", *METHODS[:-1]
    rows, _ = parsed(run(model, *arguments, "--json"))
    assert rows["exact"]["log_z"] is rows["trw"]["log_z_error_exact"] is None
    assert "the limit is 50 MB" in rows["exact"]["note"]
    assert "max_cycle" in rows["generalized_bp"]["note"]
    assert rows["trw"]["log_z_error_optimum"] > 0
    table = run(model, *arguments).stdout
    assert "exact [1]" in table
    assert "[1] exact inference on this model needs" in table


@pytest.mark.parametrize(
    "model",
    [Model([], [], []), Model([800, -800], [], []), TRAP.condition(dict.fromkeys(range(4), 1))],
)
def test_degenerate_models(run, model):
    rows, _ = parsed(run(model, "--json", "--plot", "plot.png"))
    for row in rows.values():
        assert row["log_z"] == pytest.approx(enumerate_exactly(model)[0], abs=1e-8)


def test_own_marginals_in_the_csv_and_the_plot(run, tmp_path):
    name, q = "=$^$ [b],c.txt", np.array([0.1, 0.2, 0.3, 0.4])  # an error, if read as a formula
    np.savetxt(tmp_path / name, q)
    output = run(TRAP, "--marginals", name, "--csv", "rows.csv", "--plot", "plot.svg").stdout
    assert f"marginals ({name})" in output
    *methods, own = csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    assert tuple(row["method"] for row in methods) == METHODS
    assert own["variant"] == f"'{name}"
    assert float(own["log_z"]) == -meshcut.free_energy(TRAP, q)
    error = np.abs(q - enumerate_exactly(TRAP)[1]).max()
    assert float(own["max_marginal_error_exact"]) == pytest.approx(error)
    assert ElementTree.parse(tmp_path / "plot.svg").getroot().tag.endswith("svg")
    assert f"marginals ({name})" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize("methods", [["trw"], ["meshcut", "trw"], ["loop_series"]])
def test_plots_without_an_exact_reference(run, tmp_path, methods):
    run(TRAP, "--methods", *methods, "--plot", "plot.svg")
    picture = (tmp_path / "plot.svg").read_text()
    assert ("against meshcut" in picture) == ("meshcut" in methods)


def test_a_narrow_terminal_folds_no_number(run, monkeypatch):
    monkeypatch.setattr(terminal, "_UNWRAPPED_WIDTH", 80)
    output = run(TRAP).stdout
    assert output.count("mean_field") == 2
    assert f"{enumerate_exactly(TRAP)[0]:.6f}" in output


def test_ctrl_c_keeps_the_finished_rows(run, monkeypatch):
    real = baselines.trw

    def interrupted(model, **options):
        if len(model.theta) == 5:
            raise KeyboardInterrupt
        return real(model, **options)

    monkeypatch.setattr(baselines, "trw", interrupted)
    rows, _ = parsed(run(random_model(0, 5), "--json", status=130))
    assert [row["log_z"] is None for row in rows.values()] == [False] * 3 + [True] * 4
    assert "Interrupted" in rows["mean_field"]["note"]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["--methods", "gibbs"], "gibbs"),
        (["--damping", "nan"], "damping"),
        (["--plot", "plot.bmp"], ".png"),
        (["--csv", "missing/rows.csv"], "folder that exists"),
        (["--csv", "model.npz"], "already an input"),
        (["--marginals", "short.txt"], "2 marginals for a model with 4"),
        (["--marginals", "halves.txt"], "halves.txt: q of variable 0 is 0.5"),
    ],
)
def test_bad_input(run, tmp_path, arguments, text):
    (tmp_path / "short.txt").write_text("0.5 0.5")
    (tmp_path / "halves.txt").write_text("0.5 0.5 0.5 0.5")
    result = run(TRAP.condition({0: 1}), *arguments, status=2)
    assert text in result.stderr
    assert not result.stdout


def test_help_needs_no_compiler():
    code = "import sys, meshcut.cli.compare; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
