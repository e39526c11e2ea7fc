"""solve, map, info and generate, run inside this process."""

import dataclasses
import json
from fractions import Fraction
from pathlib import Path

import click
import numba
import numpy as np
import pytest
from click.testing import CliRunner
from oracles import enumerate_exactly, scored_states

import meshcut
from meshcut import Counting, Model
from meshcut.cli import main, options, terminal
from meshcut.errors import FormatError
from meshcut.model.generators import random_ising

TREE = Model([0.2, -1, 2, 0.5], [(0, 1), (2, 1), (1, 3)], [2, -3, 0.5], offset=0.7)
LOOPY = random_ising("clique", 5, coupling=0.6, field_sd=0.1)  # it has two local optima
FRUSTRATED = Model([0, 0, 0], [(0, 1), (1, 2), (0, 2)], [1, 1, -1])


@pytest.fixture(autouse=True)
def model_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, model in ("tree", TREE), ("loopy", LOOPY), ("frustrated", FRUSTRATED):
        meshcut.write(model, f"{name}.uai")


def run(line, *more, status=0, stdin=None):
    result = CliRunner().invoke(main, [*line.split(), *more], stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def record(line, *more, **expected):
    output = run(line, *more, "--json", **expected).stdout
    return json.loads(output, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def fields(result):
    return {line.split()[0]: line.partition(" ")[2].strip() for line in result.stdout.splitlines()}


def words(path):
    kind, *numbers = Path(path).read_text().split()
    return kind, [float(number) for number in numbers]


def test_solve_prints_a_bracket_that_is_rounded_outward():
    shown, exact = fields(run("solve loopy.uai")), record("solve loopy.uai")
    assert shown["status"] == "certified"
    assert 0 <= Fraction(exact["log_z"]) - Fraction(shown["log_z"]) < 1e-9
    assert 0 <= Fraction(shown["log_z_upper"]) - Fraction(exact["log_z_upper"]) < 1e-9


def test_solve_prints_enough_digits_for_epsilon():
    shown = fields(run("solve tree.uai --epsilon 1e-11"))
    assert Fraction(shown["log_z_upper"]) - Fraction(shown["log_z"]) < 1.1e-11


def test_json_has_every_field_of_a_solution():
    found, (log_z, marginals) = record("solve tree.uai"), enumerate_exactly(TREE)
    assert {field.name for field in dataclasses.fields(meshcut.Solution)} | {"gap"} <= set(found)
    assert found["log_z"] == pytest.approx(log_z, abs=1e-9)
    np.testing.assert_allclose(found["marginals"], marginals, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "counting"),
    [
        ("Bethe", lambda _: Counting()),
        ("trw", Counting.trw),
        ("mean-field", lambda _: Counting.mean_field()),
        ("0.8", lambda _: Counting(edge=0.8)),
        ("-2", lambda _: Counting(edge=-2)),
    ],
)
def test_counting_chooses_the_free_energy(name, counting):
    expected = meshcut.solve(LOOPY, 1e-4, counting=counting(LOOPY)).log_z
    found = record("solve loopy.uai --epsilon 1e-4 --counting", name)
    assert found["log_z"] == pytest.approx(expected, abs=1e-4)


def test_evidence_and_standard_input():
    Path("seen.evid").write_text("1 1 1")
    found = record("solve - --evidence seen.evid", stdin=Path("tree.uai").read_text())
    assert found["log_z"] == pytest.approx(enumerate_exactly(TREE.condition({1: 1}))[0])
    assert found["marginals"][1] == 1


def test_the_maxflow_engine_only_cuts():
    stats = record("solve loopy.uai --engine maxflow --epsilon 1e-3")["stats"]
    assert stats["cuts"] > 0 == stats["sweeps"]


def test_output_files_follow_their_extensions():
    run("solve tree.uai -o a.json -o a.PR --output a.uai.mar --output a.MAP")
    (log_z, marginals), (states, scores) = enumerate_exactly(TREE), scored_states(TREE)
    assert meshcut.load_solution("a.json").log_z == pytest.approx(log_z)
    assert words("a.PR") == ("PR", pytest.approx([log_z / np.log(10)]))
    rows = np.column_stack([[2] * 4, 1 - marginals, marginals])
    assert words("a.uai.mar") == ("MAR", pytest.approx([4, *rows.ravel()], abs=1e-6))
    assert words("a.MAP") == ("MAP", [4, *states[scores.argmax()]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tree.uai -o result.txt", "must end in one of .json, .PR, .MAR, .MAP"),
        ("tree.uai -o tree.uai", "must end in one of"),
        ("tree.uai -o nowhere/result.json", "there is no folder nowhere"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused_before_the_solve(line, message, monkeypatch):
    monkeypatch.setattr(meshcut, "solve", lambda *_, **__: pytest.fail("the solve began"))
    assert message in run(f"solve {line}", status=2).stderr


def test_the_result_is_printed_even_if_its_file_fails(monkeypatch):
    def full_disk(solution, path):
        raise FormatError(f"cannot write {path}: No space left on device")

    monkeypatch.setattr(meshcut, "save_solution", full_disk)
    result = run("solve tree.uai -o result.json", status=2)
    assert fields(result)["status"] == "certified"
    assert "No space left" in result.stderr


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        ("--time-limit 1e-9", "time_limit"),
        ("--memory-limit 1k", "memory_limit"),
        ("--epsilon 1e-18", "precision_limit"),
    ],
)
def test_an_open_gap_exits_with_3_and_keeps_its_bracket(limit, status):
    optimum = meshcut.solve(LOOPY)
    found = record(f"solve loopy.uai -o kept.json {limit}", status=3)
    assert found["status"] == meshcut.load_solution("kept.json").status == status
    assert found["log_z"] <= optimum.log_z_upper
    assert found["log_z_upper"] >= optimum.log_z


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve absent.uai", "absent.uai"),
        ("solve tree.uai --epsilon 0", "--epsilon"),
        ("solve tree.uai --epsilon nan", "--epsilon"),
        ("solve tree.uai --epsilon 0,1", "such as 0.5"),
        ("solve tree.uai --counting 0", "other than 0"),
        ("solve tree.uai --counting kikuchi", "bethe, trw, mean-field"),
        ("solve tree.uai --time-limit -1", "--time-limit"),
        ("solve tree.uai --memory-limit lots", "such as 500M"),
        ("solve frustrated.uai --engine maxflow", "the cycle"),
        ("map tree.uai -o result.PR", "must end in one of .json, .csv, .tsv, .MAP"),
        ("info .", "cannot read"),
        ("generate grid 3 --degree 4", "--degree applies to a regular graph"),
        ("generate clique 1000000", "the limit"),
        ("generate grid 3 -o model.xyz", "which format"),
        ("slove tree.uai", "No such command"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(line, message):
    result = run(line, status=2)
    assert result.stdout == ""
    assert result.stderr.count("Error:") == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "Interrupted."),
        (MemoryError(), 1, "Error: the machine ran out of memory"),
        (OSError("No space left on device"), 1, "Error: No space left on device"),
    ],
)
def test_ctrl_c_and_failures_of_the_machine_leave_one_line(error, status, message, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(meshcut.formats, "read", fail)
    assert run("solve tree.uai", status=status).stderr == message + "\n"


def test_help_says_what_epsilon_means():
    text = " ".join(run("solve --help").stdout.split())
    assert "additive, in nats" in text
    assert "not to the true log Z" in text


def test_solve_says_once_that_it_is_compiling(monkeypatch):
    solve = meshcut.solve

    def compiling_solve(*arguments, **keywords):
        increment = numba.njit(lambda x: x + 1)
        increment(1), increment(1.0)
        return solve(*arguments, **keywords)

    monkeypatch.setattr(meshcut, "solve", compiling_solve)
    result = run("solve tree.uai --json")
    assert result.stderr.count("Compiling") == 1
    assert json.loads(result.stdout)["status"] == "certified"


def test_map_prints_and_writes_the_best_state():
    states, scores = scored_states(TREE)
    best = states[scores.argmax()].astype(int).tolist()
    found = record("map tree.uai -o best.json -o best.map")
    assert (found["assignment"], found["log_score"]) == (best, pytest.approx(scores.max()))
    assert json.loads(Path("best.json").read_text()) == found
    assert words("best.map") == ("MAP", [4, *best])
    assert fields(run("map tree.uai"))["assignment"] == " ".join(map(str, best))


def test_info_describes_the_model():
    Path("seen.evid").write_text("1 0 1")
    assert record("info tree.uai --evidence seen.evid") == {
        "variables": 4,
        "observed": 1,
        "edges": 3,
        "largest_degree": 3,
        "kind": "balanced",
        "theta_range": pytest.approx([-1, 2]),
        "weight_range": pytest.approx([-3, 2]),
        "open_variables": 0,
        "widest_interval": pytest.approx(0, abs=1e-9),
    }
    assert fields(run("info frustrated.uai"))["weight_range"] == "-1 to 1"


def test_info_shows_an_open_envelope_past_the_threshold():
    """K4 in zero field breaks symmetry at J = log(3) / 2 = 0.55."""
    for coupling, expected in ("0.3", 0), ("0.8", 4):
        run("generate clique 4 --field-sd 0 -o k4.uai --coupling", coupling)
        assert record("info k4.uai")["open_variables"] == expected


@pytest.mark.parametrize(
    ("command", "name", "value"),
    [("solve", "marginals", "none"), ("map", "ones", "0 of 0"), ("info", "weight_range", "none")],
)
def test_a_model_without_variables(command, name, value):
    Path("empty.uai").write_text("MARKOV 0 0")
    assert fields(run(f"{command} empty.uai"))[name] == value


def test_generate_writes_the_same_model_to_a_pipe_and_to_files():
    line = "generate regular 10 --degree 4 --coupling-sd 0.3 --seed 5"
    Path("piped.uai").write_text(run(line).stdout)
    Path("piped.fg").write_text(run(f"{line} --to fg").stdout)
    run(f"{line} --output direct.npz")
    expected = scored_states(meshcut.read("direct.npz"))[1]
    for name in "piped.uai", "piped.fg":
        np.testing.assert_allclose(scored_states(meshcut.read(name))[1], expected, atol=1e-12)
    assert record("info direct.npz")["edges"] == 20


@pytest.mark.parametrize(
    ("text", "size"),
    [("4G", 4e9), ("4gb", 4e9), ("1.5 GiB", 1.5 * 2**30), ("500M", 5e8), ("2e6", 2e6), ("9B", 9)],
)
def test_sizes(text, size):
    assert options.byte_size(text) == size


@pytest.mark.parametrize("text", ["", "G", "0", "-4G", "4X", "1,5G", "infG", "nan"])
def test_what_is_no_size(text):
    with pytest.raises(click.BadParameter, match="not a size"):
        options.byte_size(text)


@pytest.mark.parametrize(
    ("value", "down", "up"),
    [
        (1.2345, "1.23", "1.24"),
        (-1.2345, "-1.24", "-1.23"),
        (0.1, "0.10", "0.11"),  # the nearest float is above a tenth
        (0.25, "0.25", "0.25"),
        (-1e-300, "-0.01", "0.00"),
        (2.0**100, f"{2**100}.00", f"{2**100}.00"),
        (np.inf, "inf", "inf"),
    ],
)
def test_rounding_is_directed(value, down, up):
    assert (terminal.rounded_down(value, 2), terminal.rounded_up(value, 2)) == (down, up)


def test_table_cells_are_neither_markup_nor_wrapped(capsys):
    cells = ["[bold]x[/bold]", "[/oops]", ":smile:", "long " * 60 + "end"]
    terminal.print_table({"[red]": cells, "n": [1] * len(cells)})
    lines = capsys.readouterr().out.splitlines()
    assert [line[:-1].rstrip() for line in lines] == ["[red]", *cells]


@pytest.mark.parametrize(
    "line",
    [
        "solve tree.uai --evidence seen.json --output ./seen.json",
        "map tree.uai --evidence seen.json --output seen.json",
        "convert edges.csv other.csv --nodes-output edges.csv",
        "convert edges.csv nodes.csv --nodes nodes.csv",
    ],
)
def test_no_output_replaces_an_input(line):
    Path("seen.json").write_text('{"0": 1}')
    meshcut.write(TREE, "edges.csv", nodes="nodes.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "is one of the inputs" in run(line, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(("counting", "rho"), [("bethe", 1), ("0.7", 0.7), ("trw", 0.4)])
def test_node_counting_sets_c_beside_any_rho(counting, rho):
    options = f"--node-counting 1.5 --counting {counting}"
    expected = meshcut.solve(LOOPY, counting=Counting(1.5, rho)).log_z
    solved = record(f"solve loopy.uai {options} --epsilon 1e-4 --certificate proof.npz")
    checked = record(f"verify loopy.uai proof.npz {options}")
    assert [solved["log_z"], checked["log_z"]] == pytest.approx([expected] * 2, abs=2e-4)
    assert "--node-counting 1.5" in run("verify loopy.uai proof.npz", status=2).stderr


def test_mean_field_takes_no_node_counting():
    assert "c = 1" in run("info tree.uai --counting mean-field --node-counting 2", status=2).stderr
