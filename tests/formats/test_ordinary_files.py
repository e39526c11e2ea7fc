"""Files as spreadsheets, R, pandas, networkx and the QUBO libraries write them."""

import io
import itertools
import math
import tracemalloc
import zipfile

import networkx as nx
import numpy as np
import pytest
from oracles import enumerate_exactly, scored_states

import meshcut
from meshcut import FormatError, LimitError, MeshcutError, Model
from meshcut.formats import archive, limits
from meshcut.formats.marginals import read_marginals

EDGES = "source,target,weight\n"
CHAIN = EDGES + "a,b,1\nb,c,2\n"


@pytest.fixture
def noted(read_text, saved):
    """A model and its notes. `nodes` and `evidence` are a file's content."""

    def read(name, content, **options):
        notes = []
        for role in options.keys() & {"nodes", "evidence"}:
            options[role] = saved(f"{role}.csv", options[role])
        return read_text(name, content, on_note=notes.append, **options), " ".join(notes)

    return read


@pytest.mark.parametrize(
    ("text", "labels", "log_z"),
    [
        ("p qubo 0 3 1 1\n0 0 -1\n0 2 -1", [0, 1, 2], 3.186959),
        ("p qubo 0 4 1 1\n0 0 -1\n0 1 -1", [0, 1, 2, 3], 3.186959 + math.log(2)),
        ("p qubo 0 3 1 1\n1 1 -1\n1 3 -1", [1, 2, 3], 3.186959),
        ("p qubo 0 2 0 0", [0, 1], math.log(4)),
    ],
)
def test_a_declared_variable_needs_no_row(noted, text, labels, log_z):
    model, notes = noted("m.qubo", text)
    assert list(model.labels) == labels
    assert enumerate_exactly(model)[0] == pytest.approx(log_z, abs=1e-6)
    assert "with no row are free" in notes


def test_rows_outside_the_declared_variables_are_refused(read_text):
    with pytest.raises(FormatError, match="declares 3 variables, and its rows name 2, from 0 to 7"):
        read_text("m.qubo", "p qubo 0 3 0 1\n0 7 1")


@pytest.mark.parametrize(
    ("name", "counts", "sign", "values"),
    [
        ("m.sparse", "4 3", -1, (0, 1)),
        ("m.qpbo", "4 3", -1, (0, 1)),
        ("m.qpbo", "4 -3", 1, (0, 1)),
        ("m.qpbo", "-4 3", -1, (-1, 1)),
        ("m.qpbo", "-4 -3", 1, (-1, 1)),
    ],
)
def test_a_pair_of_a_symmetric_matrix_counts_twice(read_text, name, counts, sign, values):
    model = read_text(name, f"{counts}\n1 2 -1.5\n2 2 0.75\n4 2 2\n")
    states, scores = scored_states(model)
    a, b, _, d = np.array(values)[states.astype(int)].T
    assert list(model.labels) == [1, 2, 3, 4]
    assert scores == pytest.approx(sign * (-3 * a * b + 0.75 * b + 4 * b * d))


@pytest.mark.parametrize(
    ("text", "message"),
    [("2 2\n1 2 1\n2 1 1", "line 2: .* both ways"), ("-2 1\n1 2 1", "whole number from 0")],
)
def test_bad_matrices(read_text, text, message):
    with pytest.raises(FormatError, match=message):
        read_text("m.txt", text, format="biqmac")


@pytest.mark.parametrize(
    "comment",
    ["# b,c,5", "#b,c,5.0", '  # b,c,5, "or, maybe, 6', "\t# b,c,5", "% b,c,5", "// b,c,5"],
)
def test_a_row_that_starts_with_a_hash_is_a_comment(noted, comment):
    model, notes = noted("m.csv", f"{EDGES}a,b,1\n{comment}\n")
    assert model.labels == ("a", "b")
    assert "comments: 1, the first on line 3" in notes


def test_comments_in_the_other_tables(noted):
    model, notes = noted(
        "m.csv",
        CHAIN,
        nodes="node,theta,state\na,1.0,\n#b,2.0,\n",
        evidence="node,state\n# a,1\nc,0",
    )
    assert (model.theta.tolist(), model.observed.tolist()) == ([1, 0, 0], [-1, -1, 0])
    assert notes.count("skipped as comments") == 2


def test_a_hash_is_a_label_where_it_is_quoted_or_known(noted):
    model, _ = noted("m.csv", EDGES + '"#a",#b,1\n#b,c,2\n#c,d,3', evidence="node,state\n#a,1")
    assert (model.labels, model.observed.tolist()) == (("#a", "#b", "c"), [1, -1, -1])


def test_the_first_release_wrote_hashes_bare(noted):
    one_file = "source,target,weight,theta,state\n# a,b,1.5,,\n# a,,,0.5,\nb,,,0.0,\n#c,,,1e-07,1\n"
    nodes = "node,theta,state\n# a,0.5,\nb,0.0,\n#c,1e-07,1\n"
    for model, _ in noted("m.csv", one_file), noted("m.csv", EDGES + "# a,b,1.5\n", nodes=nodes):
        assert model.labels == ("# a", "b", "#c")
        assert (*model.theta, *model.weights, *model.observed) == (0.5, 0, 1e-7, 1.5, -1, -1, 1)
    assert noted("m.csv", one_file.replace("#", "%"))[0].labels == ("% a", "b", "%c")
    assert noted("m.csv", one_file + "#b,#c,2.0,,\n")[0].labels == ("b",)


@pytest.mark.parametrize("space", ["\xa0", "\u202f", "\u200b "])
def test_labels_that_look_alike_are_one_node(noted, space):
    odd = f"New{space}York"
    model, _ = noted(
        "m.csv", f"{EDGES}{odd},b,1\nNew York,c,2", nodes=f"node,theta\n{odd}\xa0,3",
        evidence=f"node,state\n{odd},1",
    )  # fmt: skip
    assert model.labels == ("New York", "b", "c")
    assert (model.theta[0], model.observed[0]) == (3, 1)


@pytest.mark.parametrize(
    "labels",
    [
        ("O’Hara", "O'Hara"),
        ("x\u2011y", "x-y"),
        ("007", "7"),
        ("ann.", "ann"),
        ("a\0", "a"),
        ("\x1b[32ma\x1b[0m", "a"),
    ],
)
def test_labels_that_nearly_look_alike_are_two_nodes_only_if_each_has_a_row(noted, labels):
    edges = EDGES + "{},b,1\n{},b,2".format(*labels)
    with pytest.raises(FormatError, match="would be two nodes"):
        noted("m.csv", edges)
    assert (
        noted("m.csv", edges, nodes="node,theta\n{},0\n{},0".format(*labels))[0].labels[:2]
        == labels
    )


@pytest.mark.parametrize("split", [False, True])
def test_written_labels_keep_hashes_odd_spaces_and_line_ends(tmp_path, split):
    labels = (
        "# a",
        "a\xa0b",
        "a b",
        "one\rtwo",
        "one\r\ntwo",
        "x\n#y",
        "\x1b]0;x\x07",
        "NA",
        "% b",
    )
    nodes = tmp_path / "n.csv" if split else None
    model = Model(range(9), [[i, i + 1] for i in range(8)], 1.5, labels=labels)
    meshcut.write(model, tmp_path / "m.csv", nodes=nodes)
    found = meshcut.read(tmp_path / "m.csv", nodes=nodes)
    assert (found.labels, found.edges.tolist()) == (labels, model.edges.tolist())
    assert found.theta.tolist() == list(range(9))


@pytest.mark.parametrize(
    "nodes",
    [
        "id,name,theta\n1,a,0.5\n2,b,0",
        "node,label,theta\n1,a,0.5\n2,b,0",
        "id,city,theta\n1,a,0.5\n2,b,0",
        "name,id,theta\na,b,0.5\nb,c,0",
        ",theta\na,0.5\nb,0",
        '"","node","theta"\n"1","a",0.5\n"2","b",0',
        ",0\na,0.5\nb,0",
        "a,0.5\nb,0",
    ],
)
def test_the_column_that_matches_the_edges_is_the_label(noted, nodes):
    model, _ = noted("m.csv", EDGES + "b,a,1", nodes=nodes)
    assert (model.labels, model.theta.tolist()) == (("a", "b"), [0.5, 0])


def test_row_numbers_do_not_displace_a_column_of_nodes(noted):
    model, _ = noted("m.csv", EDGES + "0,1,1\n1,2,1", nodes=",node,theta\n0,2,7\n1,1,8\n2,5,9")
    assert dict(zip(model.labels, model.theta, strict=True)) == {"2": 7, "1": 8, "5": 9, "0": 0}


def test_evidence_finds_its_column_of_labels(noted):
    assert noted("m.csv", CHAIN, evidence="id,name,state\n1,c,1")[0].observed.tolist() == [
        -1,
        -1,
        1,
    ]


def edge_lists():
    graph = nx.Graph([("a", "b", {"weight": 1}), ("b", "c", {"weight": np.float64(2.5)})])
    for delimiter, data in itertools.product(", \t", (["weight"], True)):
        yield "\n".join(nx.generate_edgelist(graph, delimiter, data))
    yield from ("a;b;1\nb;c;2,5", "0,1,2\na,b,1\nb,c,2.5", "# made today\n\na,b,1\nb,c,2.5")


@pytest.mark.parametrize("text", list(edge_lists()))
def test_an_edge_list_needs_no_header(noted, text):
    model, notes = noted("m.csv", text)
    assert (model.labels, model.weights.tolist()) == (("a", "b", "c"), [1, 2.5])
    assert "read as source, target, weight" in notes


def test_numpy_saves_the_numbers_of_nodes_as_floats(tmp_path):
    np.savetxt(tmp_path / "m.csv", [[12, 0, -1.5]], delimiter=",")
    assert meshcut.read(tmp_path / "m.csv").labels == ("0", "12")
    ours = Model([0], [], [], labels=[f"{12:.18e}"])
    meshcut.write(ours, tmp_path / "m.csv")
    assert meshcut.read(tmp_path / "m.csv").labels == ours.labels


@pytest.mark.parametrize(
    "text",
    [
        "source,target\na,b\nb,c",
        ",source,target\n0,a,b\n1,b,c",
        "Friends\na;b\nb;c",
        *("\n".join(nx.generate_edgelist(nx.path_graph("abc"), data=d)) for d in (True, False)),
    ],
)
def test_an_edge_with_no_weight_gets_one_as_in_networkx(noted, text):
    model, notes = noted("m.csv", text)
    assert (model.labels, model.weights.tolist()) == (("a", "b", "c"), [1, 1])
    assert "got the weight 1" in notes


@pytest.mark.parametrize("title", ["My data\n", "Survey 2024 report,,\n,,\n", "One\nTwo\n\n"])
def test_a_title_may_stand_above_a_table_with_no_header(noted, title):
    model, notes = noted("m.csv", title + "a,b,1\nb,c,2", nodes=title + "c,0.5\na,3")
    assert (*model.labels, *model.theta, *model.weights) == ("c", "a", "b", 0.5, 3, 0, 1, 2)
    assert notes.count("as a title") == 2


def test_a_row_is_not_taken_for_a_title(noted):
    assert noted("m.csv", "a b 1\nb c 2,5")[0].weights.tolist() == [1, 2.5]


@pytest.mark.parametrize(
    "text",
    [
        "x,y,strength\na,b,1",
        "source,target,strength\na,b,3",
        "gene1,gene2\na,b\nb,c",
        "a,1\nb,1",
        "0,0.5\n1,0.5",
        "a,b,\nb,c,1",
        "a,b,1,2",
        "a b {'J': 2}",
        "2 1\n1 2 1",
    ],
)
def test_other_rows_are_not_taken_for_an_edge_list(read_text, text):
    with pytest.raises(FormatError, match="no header row"):
        read_text("m.csv", text)


@pytest.mark.parametrize("missing", ["NA", "NaN", "nan", "<NA>", "#N/A"])
def test_missing_values(noted, missing):
    for given in (
        {"nodes": "node,theta,state\na,0,?\nb,0,1.0"},
        {"evidence": "node,state\na,?\nb,1"},
    ):
        given = {role: text.replace("?", missing) for role, text in given.items()}
        assert noted("m.csv", CHAIN, **given)[0].observed.tolist() == [-1, 1, -1]
    text = "source,target,weight,theta,state,offset\n1,2,3,?,?,?\n1,?,?,4,?,?\n?,?,?,?,?,5"
    model, _ = noted("m.csv", text.replace("?", missing))
    assert (*model.labels, *model.weights, *model.theta, model.offset) == ("1", "2", 3, 4, 0, 5)


@pytest.mark.parametrize("missing", ["null", "NaN"])
def test_missing_states_in_json(noted, missing):
    model, _ = noted("m.csv", CHAIN, evidence=f'{{"a": {missing}, "b": 0}}')
    assert model.observed.tolist() == [-1, 0, -1]


@pytest.mark.parametrize("edges", ["source,target,J\na,b,2", "i,j,J\na,b,2", "J,i,j\n2,a,b"])
def test_the_headings_and_states_of_spins(noted, edges):
    model, _ = noted("m.csv", edges, nodes="i,h,state\na,0.5,-1\nb,0,", vartype="spin")
    assert scored_states(model)[1] == pytest.approx([-0.5 + 2, -0.5 - 2])
    with pytest.raises(FormatError, match=r"'J' belongs to spins.* --vartype spin"):
        noted("m.csv", edges)


def test_evidence_on_spins(noted, read_text):
    spins = "# vartype=SPIN\n0 1 1"
    for evidence in ("node,state\n0,-1\n1,+1", '{"0": -1, "1": 1}'):
        assert noted("m.coo", spins, evidence=evidence)[0].observed.tolist() == [0, 1]
    assert read_text("m.coo", spins, evidence={0: -1, 1: None}).observed.tolist() == [0, -1]
    with pytest.raises(FormatError, match="both -1 and 0"):
        noted("m.coo", spins, evidence="node,state\n0,-1\n1,0")
    with pytest.raises(FormatError, match="--vartype spin"):
        noted("m.csv", CHAIN, evidence="node,state\na,-1")


def npy(values):
    content = io.BytesIO()
    np.save(content, values)
    return content.getvalue()


SHUFFLED = Model([0, 0, 0], [], [], labels=["2", "0", "1"])


@pytest.mark.parametrize(
    ("content", "is_bare"),
    [
        (",0\n0,0.5\n1,1.0\n2,0.25\n", False),
        (",mine\n0,0.5\n1,1.0\n2,0.25\n", False),
        ("node,0\n0,0.5\n1,1.0\n2,0.25\n", False),
        ("var,0\n0,0.5\n1,1.0\n2,0.25\n", False),
        ("var,my BP\n0,0.5\n1,1.0\n2,0.25\n", False),
        ("my BP\n0.25\n0.5\n1.0\n", True),
        ("0,0.5\n1,1.0\n2,0.25\n", False),
        ("Results\n,0\n0,0.5\n1,1.0\n2,0.25\n", False),
        ("0,1,2\n0.5,1.0,0.25\n", False),
        ('"","x"\n"1",0.25\n"2",0.5\n"3",1\n', True),
        ('"x"\n0.25\n0.5\n1\n', True),
        ("0\n0.25\n0.5\n1.0\n", True),
        ("mine\n0.25\n0.5\n1.0\n", True),
        ("0.25\n0.5\n1.0\n", True),
        (npy([0.25, 0.5, 1]), True),
        (npy(np.float32([[0.25], [0.5], [1]])), True),
    ],
    ids=lambda value: str(value)[:20],
)
def test_marginals_from_numpy_and_pandas(saved, content, is_bare):
    notes = []
    found = read_marginals(saved("q", content), SHUFFLED, on_note=notes.append)
    assert found.tolist() == [0.25, 0.5, 1]
    assert any("order of variables: 2, 0, 1" in note for note in notes) == is_bare


def test_row_numbers_are_positions_where_they_are_not_the_labels(saved):
    model = Model([0, 0], [], [], labels=["cat", "dog"])
    assert read_marginals(saved("q", ",0\n0,0.5\n1,1.0\n"), model).tolist() == [0.5, 1]
    assert read_marginals(saved("q", "dog,0.5\ncat,1.0\n"), model).tolist() == [1, 0.5]


def test_a_row_of_labels_that_starts_with_c_is_no_comment(saved):
    model = Model([0, 0], [], [], labels=["dog", "cat"])
    assert read_marginals(saved("q", "cat,dog\n0.5,1.0\n"), model).tolist() == [1, 0.5]


def test_an_array_of_marginals_has_the_models_shape(saved):
    grid, values = Model.from_grid(np.zeros((2, 3)), 1), np.arange(6).reshape(2, 3) / 8
    found = read_marginals(saved("q.npy", npy(np.asfortranarray(values))), grid)
    assert found.tolist() == values.ravel().tolist()
    for bad, message in (values.T, r"the shape \(3, 2\)"), ([{}], "array of numbers"):
        with pytest.raises(FormatError, match=message):
            read_marginals(saved("q.npy", npy(bad)), grid)


@pytest.mark.parametrize(
    ("kind", "read"), [("model", meshcut.read), ("solution", meshcut.load_solution)]
)
def test_an_archive_is_weighed_before_it_is_loaded(tmp_path, kind, read):
    header = {"format": f"meshcut-{kind}", "version": 1}
    archive.write_archive(tmp_path / "m.npz", header, {"theta": np.zeros(30_000_000, np.int8)})
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="expand past the limit"):
            read(tmp_path / "m.npz")
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_an_archive_that_could_expand_past_its_declared_size_is_not_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.npz", "w", zipfile.ZIP_BZIP2) as file:
        file.writestr("theta.npy", bytes(1000))
    for read in meshcut.read, meshcut.load_solution:
        with pytest.raises(FormatError, match="stored or deflated"):
            read(tmp_path / "m.npz")


def test_declared_sizes_are_weighed_against_the_memory(tmp_path, read_text, monkeypatch):
    monkeypatch.setattr(archive.limits, "FREE_EXPANSION", 0)
    meshcut.write(Model(np.zeros(2_000_000), [], []), tmp_path / "zeros.npz")
    assert len(meshcut.read(tmp_path / "zeros.npz").theta) == 2_000_000
    monkeypatch.setattr(limits, "memory_allowed", lambda limit: 10e6)
    for name, content in [
        ("m.npz", (tmp_path / "zeros.npz").read_bytes()),
        ("m.gset", "2000000 0"),
        ("m.qubo", "p qubo 0 2000000 0 0"),
    ]:
        with pytest.raises(LimitError, match="10 MB can be spared"):
            read_text(name, content)


@pytest.mark.parametrize("format", ["coo", "qubo", "gset", "biqmac", "qpbo", "csv", "tsv"])
def test_a_format_that_cannot_hold_a_constraint_refuses_it(tmp_path, format):
    model = Model([0, 0], [], []).forbid([(0, 1)], (1, 1))
    with pytest.raises(
        MeshcutError, match=r"cannot hold the model's hard constraints; write \.npz"
    ):
        meshcut.write(model, tmp_path / f"m.{format}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["twice.gset", "twice.sparse"])
def test_a_pair_that_is_listed_twice_gets_a_note(name, tmp_path):
    (tmp_path / name).write_text("2 2\n1 2 1\n1 2 1\n")
    notes = []
    assert meshcut.read(tmp_path / name, on_note=notes.append).weights.tolist() == [-4]
    assert any(note.endswith("were added up: 1") for note in notes)


@pytest.mark.parametrize("name", ["book.xlsx", "edges.csv.zip", "renamed.csv", "weights.npy"])
def test_a_binary_file_is_not_called_damaged_or_badly_encoded(name, tmp_path):
    if name.endswith(".npy"):
        np.save(tmp_path / name, np.eye(2))
    else:
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("edges.csv", "source,target,weight\na,b,1\n")
    with pytest.raises(meshcut.FormatError, match="this is a binary file"):
        meshcut.read(tmp_path / name)


def test_row_names_as_r_writes_them_are_named_as_a_cause(tmp_path):
    (tmp_path / "m.tsv").write_text("from\tto\tweight\n1\t5\t6\t1.5\n")
    with pytest.raises(meshcut.FormatError, match="leave out row names"):
        meshcut.read(tmp_path / "m.tsv")
