import csv
import itertools
import json
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas
import pytest
from click.testing import CliRunner
from matplotlib.image import imread
from oracles import enumerate_exactly, ising_grid, multi_start_minimum, random_model

import meshcut
from meshcut import Counting, Model, baselines
from meshcut.baselines.belief_propagation import SCHEDULES
from meshcut.cli import main, terminal
from meshcut.comparison import METHODS, runs
from meshcut.elimination import passes

FIRST_COLUMNS = (
    "method", "variant", "log_z", "log_z_upper", "seconds", "converged", "bound",
    "log_z_error_exact", "max_marginal_error_exact", "mean_marginal_error_exact",
    "log_z_error_optimum", "max_marginal_error_optimum", "mean_marginal_error_optimum", "note",
)  # fmt: skip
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
    arguments = "--memory-limit", "50M", "--max-cycle", 17, "--methods", *METHODS[:-2]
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
    assert [row["log_z"] is None for row in rows.values()] == [False] * 3 + [True] * 5
    assert "Interrupted" in rows["mean_field"]["note"]


@pytest.mark.parametrize("kernel", ["_collect", "_distribute"])
def test_ctrl_c_ends_exact_inference_in_the_middle_of_either_pass(run, monkeypatch, kernel):
    real, calls = getattr(passes, kernel), []

    def interrupted(buckets, *arguments):
        calls.append(len(buckets.variable))
        if calls.count(9) == 2:
            raise KeyboardInterrupt
        return real(buckets, *arguments)

    monkeypatch.setattr(passes, kernel, interrupted)
    monkeypatch.setattr(passes, "_ENTRIES_BETWEEN_POLLS", 1)
    rows, _ = parsed(run(random_model(0, 9), "--methods", *METHODS[:3], "--json", status=130))
    assert rows["meshcut"]["converged"]
    assert ["Interrupted" in row["note"] for row in rows.values()] == [False, True, True]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["--methods", "gibbs"], "gibbs"),
        (["--damping", "nan"], "damping"),
        (["--plot", "plot.bmp"], ".png"),
        (["--csv", "missing/rows.csv"], "cannot write"),
        (["--csv", "model.npz"], "one of the inputs"),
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


def test_a_sweep_over_models_and_counting_numbers_goes_into_pandas():
    models = {f"m{seed}": random_model(seed, 5, "mixed", 6, 1) for seed in range(2)}
    countings = [Counting(edge=0.5), Counting(), Counting.trw, Counting.mean_field()]
    result = meshcut.compare(models, methods=["exact", "meshcut", "loopy-bp"], counting=countings)
    frame = pandas.DataFrame(result.rows)
    assert tuple(frame.columns) == (
        *FIRST_COLUMNS,
        "model",
        "counting",
        "rho",
        "draws",
        "standard_error",
    )
    assert frame.groupby(["model", "counting"]).size().tolist() == [3] * 8
    optima = frame[frame.method == "meshcut"].set_index(["model", "counting"])
    assert optima.converged.all() and (optima.log_z_error_optimum == 0).all()
    for name, model in models.items():
        least, _ = multi_start_minimum(model, rho=0.5)
        error = -least - enumerate_exactly(model)[0]
        assert optima.log_z_error_exact[name, "rho=0.5"] == pytest.approx(error, abs=1e-5)
        assert (
            optima.log_z_error_exact[name, "trw"] > 0 > optima.log_z_error_exact[name, "mean-field"]
        )
        assert optima.bound[name, "mean-field"] == "lower"
    assert (frame[frame.method == "loopy_bp"].log_z_error_optimum < 1e-6).all()
    assert result.findings[0].startswith("m0, rho=0.5: The approximation itself")


def test_the_sweep_plot_draws_the_median_error_of_each_rho():
    models, rhos = [random_model(seed, 4) for seed in range(3)], [0.5, 1, 2]
    result = meshcut.compare(models, methods=["meshcut", "exact", "trw"], counting=rhos)
    frame = pandas.DataFrame(result.rows)
    for axes, column in zip(
        result.figure().axes, ["log_z_error_exact", "mean_marginal_error_exact"], strict=True
    ):
        curve, level = axes.get_lines()[:2]
        errors = frame[frame.method == "meshcut"].groupby("rho")[column]
        np.testing.assert_allclose(curve.get_xydata(), np.c_[rhos, errors.median()])
        assert level.get_ydata()[0] == pytest.approx(frame[frame.method == "trw"][column].median())
        band = axes.collections[0].get_paths()[0].vertices[:, 1]
        assert (band.min(), band.max()) == (errors.min().min(), errors.max().max())


def test_own_functions_in_every_form():
    log_z, q = enumerate_exactly(TRAP)
    calls = []

    def by_counting(model, counting):
        return baselines.loopy_bp(model, counting=counting)

    methods = {
        "array": lambda model: calls.append(model) or q,
        "by label": lambda model: dict(reversed(list(enumerate(q)))),
        "pair": lambda model: (log_z + 1, q),
        "number": lambda model: log_z - 2,
        "exact": baselines.exact,
        "broken": lambda model: 1 / 0,
        "short": lambda model: q[:2],
        "silent": lambda model: None,
    }
    result = meshcut.compare(TRAP, methods=[methods, by_counting], counting=[1, 2])
    rows = {row.method: row for row in result.rows if row.counting == "rho=2"}
    assert len(calls) == 1 and list(rows)[:2] == ["meshcut", "exact"]
    for name in ("array", "by label"):
        assert rows[name].log_z == -meshcut.free_energy(TRAP, q, Counting(edge=2))
        assert rows[name].max_marginal_error_exact < 1e-12
    errors = [rows[name].log_z_error_exact for name in ("pair", "number", "exact 5")]
    assert errors == pytest.approx([1, -2, 0])
    assert rows["by_counting"].log_z == by_counting(TRAP, Counting(edge=2)).log_z
    for name, text in (("broken", "ZeroDivision"), ("short", "shape"), ("silent", "nothing")):
        assert rows[name].log_z is None and text in rows[name].note


@pytest.mark.parametrize("beside", ["exact", "mean_field"])
def test_an_own_function_may_be_named_samples(beside):
    def samples(model):
        return meshcut.sample(model, 100, seed=0).mean(axis=0)

    _, own = meshcut.compare(TRAP, methods=[beside, samples]).rows
    assert (own.method, own.draws) == ("samples 1", None)
    assert own.log_z == -meshcut.free_energy(TRAP, samples(TRAP))


def test_own_marginals_for_several_models():
    models = [TRAP, random_model(0, 3)]
    truths = [enumerate_exactly(model)[1] for model in models]
    rows = meshcut.compare(models, methods="exact", marginals={"mine": truths}).rows
    assert [row.name for row in rows] == ["exact", "marginals (mine)"] * 2
    assert max(row.max_marginal_error_exact for row in rows) < 1e-12
    with pytest.raises(meshcut.ArgumentError, match="4 entries for 2 models"):
        meshcut.compare(models, marginals={"mine": truths[0]})


def test_errors_are_measured_from_the_best_point_known(monkeypatch):
    optimum, halves = meshcut.solve(TRAP), np.full(4, 0.5)
    value = -meshcut.free_energy(TRAP, halves)
    poor = replace(optimum, log_z=value, marginals=halves, status=meshcut.Status.TIME_LIMIT)
    monkeypatch.setattr(runs, "solve", lambda *_, **__: poor)
    result = meshcut.compare(TRAP, methods="meshcut", marginals={"mine": optimum})
    stopped, mine = result.rows
    assert not stopped.converged and stopped.log_z_error_optimum < -0.01
    assert mine.log_z_error_optimum == mine.max_marginal_error_optimum == 0
    assert "the best point known, that of marginals (mine)" in result.findings[0]


@pytest.mark.parametrize("size", [4, 5])
def test_hard_constraints(size):
    ring = [(k, (k + 1) % size) for k in range(size)]
    model = Model(np.zeros(size), [], []).forbid(ring, (1, 1))
    result = meshcut.compare(model, marginals=np.full(size, 0.9))
    rows = {row.method: row for row in result.rows}
    assert rows["exact"].log_z == pytest.approx(np.log({4: 7, 5: 11}[size]))
    assert rows["meshcut"].converged and abs(rows["meshcut"].log_z_error_exact) < 0.03
    for name in ("loop_series", "marginals"):
        assert rows[name].log_z is None and "hard constraint" in rows[name].note
    assert rows["marginals"].max_marginal_error_exact > 0.6


@pytest.mark.parametrize(
    "options",
    [
        {"methods": "gibbs"}, {"methods": [np.zeros(4)]}, {"counting": "half"}, {"seeds": 101},
        {"clamps": 17}, {"draws": -1},
        {"schedules": "random"}, {"damping": 1}, {"time_limit": 0}, {"epsilon": -1},
        {"marginals": [0.5]}, {"branch_limit": -1}, {"progress": 3},
    ],
)  # fmt: skip
def test_bad_arguments(options):
    with pytest.raises(meshcut.ArgumentError):
        meshcut.compare(TRAP, **options)


@pytest.mark.parametrize("counting", [[], ["0.5", "1", "trw"], ["trw", "mean-field"]])
def test_the_command_takes_several_models_and_counting_numbers(run, tmp_path, counting):
    name = "$x^$\x1b]0;x\x07.npz"
    meshcut.write(random_model(1, 4), name)
    np.savetxt("q.txt", np.full(4, 0.5))
    arguments = [name, "--marginals", "q.txt", "--marginals", "q.txt", "--plot", "plot.svg"]
    arguments += ["--counting", *counting] if counting else []
    output = run(TRAP, *arguments, "--csv", "rows.csv").stdout
    assert "\x1b" not in output and output.count("generalized_bp") == 3
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    assert len({(row["model"], row["counting"]) for row in rows}) == 2 * max(len(counting), 1)
    assert ElementTree.parse(tmp_path / "plot.svg").getroot().tag.endswith("svg")
    assert "do not divide" in run(TRAP, name, "--marginals", "q.txt", status=2).stderr


@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_stored_version_is_the_first_columns_of_today_s(run, version):
    stored = Path(__file__).with_name("stored") / f"comparison-{version}"
    model = meshcut.read(stored.with_name("triangle.uai"))
    new = json.loads(run(model, "--methods", "mean_field", "--json", "--csv", "rows.csv").stdout)
    old = json.loads(stored.with_suffix(".json").read_text())
    assert (old["format"], old["version"], new["version"]) == (new["format"], version, 3)
    for before, now in (
        (pandas.DataFrame(old["methods"]), pandas.DataFrame(new["methods"])),
        (pandas.read_csv(stored.with_suffix(".csv")), pandas.read_csv("rows.csv")),
    ):
        assert list(now.columns[: len(before.columns)]) == list(before.columns)
        same = before.columns.difference(["seconds", "model"])
        pandas.testing.assert_frame_equal(before[same], now[same])


def test_the_clamped_method_is_scored_like_the_others():
    model = Model.from_ising([0.05, 0, 0, 0, 0, 0], list(itertools.combinations(range(6), 2)), 0.6)
    result = meshcut.compare(model, methods=["meshcut", "exact", "clamped"], clamps=1)
    plain, _, clamped = result.rows
    assert len(clamped.result.branches) == 2 and clamped.converged and clamped.bound == "lower"
    assert plain.log_z_error_exact + 0.5 < clamped.log_z_error_exact < 0
    assert clamped.mean_marginal_error_exact < 0.01 < 0.4 < plain.mean_marginal_error_exact
    assert f"with clamps by {clamped.mean_marginal_error_exact:.2g}" in result.findings[1]


def test_exact_samples_stand_in_where_exact_is_too_wide(run, tmp_path):
    model, options = ising_grid(16, 0.2, 0.5), ["--methods", "meshcut", "exact", "mean_field"]
    options += ["--memory-limit", "3M", "--draws", 400]
    rows, findings = parsed(run(model, *options, "--json", "--plot", "plot.svg"))
    truth = baselines.exact(model).marginals
    assert rows["exact"]["log_z"] is rows["meshcut"]["log_z_error_exact"] is None
    assert {row["draws"] for row in rows.values()} == {400}
    standard_error = np.sqrt(truth * (1 - truth) / 400).mean()
    assert rows["meshcut"]["standard_error"] == pytest.approx(standard_error, rel=0.02)
    # Bethe is nearly exact here, and the mean of |a normal error| is 0.8 of its deviation.
    assert rows["meshcut"]["mean_marginal_error_exact"] / standard_error == pytest.approx(
        0.8, abs=0.2
    )
    assert "400 exact draws (standard error" in findings
    assert "against samples" in (tmp_path / "plot.svg").read_text()
    assert "- samples|" in run(model, *options).stdout
    assert "samples" not in parsed(run(model, *options, "--draws", 0, "--json"))[0]


def test_a_wide_frustrated_model_has_no_truth_and_says_why():
    model = Model.from_ising(np.zeros(50), list(itertools.combinations(range(50), 2)), -0.01)
    _, samples, other = meshcut.compare(model, methods=["exact", "mean_field"]).rows
    assert "frustrated" in samples.note and other.draws is other.mean_marginal_error_exact is None


def test_several_models_are_summed_up_first(run):
    models = [TRAP, random_model(1, 4), random_model(2, 4)]
    for k in (1, 2):
        meshcut.write(models[k], f"{k}.npz")
    lines = run(TRAP, "1.npz", "2.npz", "--methods", "exact", "mean_field").stdout.splitlines()
    assert lines[0].startswith("Summary of 3 models")
    worst, middle, _ = sorted(
        baselines.mean_field(m).log_z - enumerate_exactly(m)[0] for m in models
    )
    summary = next(line for line in lines if line.startswith("mean_field")).split()
    assert summary[1:5] == ["3/3", "3", f"{middle:+.3g}", f"({worst:+.3g})"]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("edges", [[(0, 1)], CLIQUE])
def test_a_plot_says_when_its_errors_are_too_small_to_draw(count, edges):
    models = [Model([0.1, 0, 0, 0], edges, 0.5)] * count
    figure = meshcut.compare(models, methods=["exact", "loopy_bp"], counting="bethe").figure()
    assert ("too small to draw" in figure.axes[0].get_title()) == (len(edges) == 1)


@pytest.mark.parametrize("labels", [("2", "0", "1"), ("10", "9", "11")])
def test_a_bare_list_against_numbered_labels_out_of_order_gets_a_note(run, labels):
    model = Model([0, 1, -1], [(0, 1), (1, 2)], [1, -2], labels=labels)
    series = pandas.Series(enumerate_exactly(model)[1], labels)
    series.sort_index().to_csv("labelled.csv")
    np.save("bare.npy", series.to_numpy())
    for name in ("labelled.csv", "bare.npy"):
        result = run(model, "--methods", "exact", "--marginals", name, "--json")
        assert parsed(result)[0]["marginals"]["max_marginal_error_exact"] < 1e-12
        assert ("not ascending" in result.stderr) == (name == "bare.npy")
    given = {"bare": list(series), "labelled": series.sort_index().to_dict(), "series": series}
    rows = meshcut.compare(model, methods="exact", marginals=given).rows[1:]
    assert ["not ascending" in row.note for row in rows] == [True, False, False]
    assert max(row.max_marginal_error_exact for row in rows) < 1e-12


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("exact", ["--methods", "trw", "exact"]),
        ("trw", ["--methods", "exact", "--counting", "1", "trw"]),
    ],
)
def test_a_file_named_like_a_value_is_not_a_model(run, tmp_path, name, arguments):
    (tmp_path / name).touch()
    assert len(json.loads(run(TRAP, "--json", *arguments).stdout)["methods"]) == 2


@pytest.mark.parametrize("name", ["a\x1b]0;x\x07.txt", "$\\frac$\r.txt"])
def test_a_file_s_name_stays_text(run, tmp_path, name):
    np.savetxt(tmp_path / name, np.full(4, 0.5))
    output = run(TRAP, "--marginals", name, "--plot", "plot.svg").stdout_bytes
    assert not set(output) & set(b"\x1b\x07\r")
    assert ElementTree.parse("plot.svg").getroot().tag.endswith("svg")


def test_one_budget_covers_every_run(monkeypatch):
    """Each method here spends all the time that it is given, on a clock that the test turns."""
    now, model = [0.0], random_model(0, 5)
    monkeypatch.setattr("meshcut.runtime.clock.now", lambda: now[0])

    def spending(function):
        def spend(given, *arguments, time_limit, **options):
            now[0] += time_limit if given is model else 0
            if function is meshcut.loop_series and given is model:
                raise meshcut.LimitError("out of time")
            return function(given, *arguments, **options)

        return spend

    for name in ("solve", "solve_clamped", "loop_series"):
        monkeypatch.setattr(runs, name, spending(getattr(runs, name)))
    for name in METHODS[1:-2]:
        monkeypatch.setattr(baselines, name, spending(getattr(baselines, name)))
    rows = meshcut.compare([model, model], counting=[1, 2], seeds=2, time_limit=100).rows
    assert 99 < now[0] < 100.001
    assert all((row.log_z is None) == (row.method == "loop_series") for row in rows)


def test_runs_that_would_start_after_the_limit_say_so(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("meshcut.runtime.clock.now", lambda: now[0])
    methods = {"slow": lambda model: now.insert(0, 5.0) or 1.0, "late": lambda model: 1.0}
    *_, slow, late = meshcut.compare(TRAP, methods=methods, time_limit=1).rows
    assert slow.log_z == 1 and late.log_z is None and "time limit" in late.note


@pytest.mark.parametrize("redirect", [">&-", ">/dev/full"])
def test_an_unusable_standard_output_costs_no_file_and_shows_no_traceback(tmp_path, redirect):
    meshcut.write(TRAP, tmp_path / "model.npz")
    command = f'"$0" -m meshcut compare model.npz --methods mean_field --csv rows.csv {redirect}'
    done = subprocess.run(["sh", "-c", command, sys.executable], cwd=tmp_path, capture_output=True)
    assert b"Traceback" not in done.stderr and b"standard output" in done.stderr
    assert done.returncode and "mean_field" in (tmp_path / "rows.csv").read_text()


def test_the_rho_sweep_example(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["rho_sweep.py", str(tmp_path / "picture.png"), "1"])
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "rho_sweep.py"))
    assert imread(tmp_path / "picture.png")[..., :3].std() > 0.05
    assert len(example["comparisons"]) == 6
    for (_, kind), comparison in example["comparisons"].items():
        optima = {row.rho: row for row in comparison.rows if row.method == "meshcut"}
        errors = [row.log_z_error_exact for row in optima.values()]
        assert all(row.converged for row in optima.values())
        assert errors == sorted(errors, reverse=True) and errors[0] > 0 > errors[-1]
        assert kind == "mixed" or optima[1].log_z_error_exact < 0
