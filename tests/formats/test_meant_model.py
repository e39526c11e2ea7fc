"""Files that could pass for another model give the right one, or an error with a remedy."""

import io
import pickle

import numpy as np
import pytest
from oracles import enumerate_exactly, scored_states
from scipy.io import savemat

import meshcut
from meshcut import FormatError, MeshcutError, Model

EDGES = "source,target,weight\n"


@pytest.mark.parametrize(
    ("text", "marginals"),
    [
        ("3 2 2 2 3 1 0 2 0 1 2 1 2 2 .9 .1 4 .8 .3 .2 .7 4 .6 .1 .4 .9", [0.1, 0.25, 0.525]),
        ("3 2 2 2 3 1 0 2 0 1 2 1 2 2 .9 .1 4 .8 .2 .3 .7 4 .6 .4 .1 .9", [0.1, 0.25, 0.525]),
        ("2 2 2 2 2 1 0 1 1 4 1 .4 0 .6 2 .5 .5", [0.3, 0.5]),
        ("2 2 2 2 1 0 2 0 1 2 .5 .5 4 .8 .205 .2 .795", [0.5, 0.4975]),
    ],
)
def test_a_bayesian_network_in_either_layout(read_text, text, marginals):
    log_z, found = enumerate_exactly(read_text("m.uai", f"BAYES {text}"))[:2]
    assert (log_z, *found) == pytest.approx((0, *marginals))


def test_a_network_with_tables_in_both_layouts_is_refused(read_text):
    text = "{} 3 2 2 2 3 1 0 2 {} 2 1 2 2 .9 .1 4 .8 .3 .2 .7 4 .6 .4 .1 .9"
    with pytest.raises(FormatError, match=r"factor 1 .* transposed.* MARKOV"):
        read_text("m.uai", text.format("BAYES", "0 1"))
    mended = read_text("m.uai", text.format("MARKOV", "1 0"))
    assert enumerate_exactly(mended)[1] == pytest.approx([0.1, 0.25, 0.525])


@pytest.mark.parametrize(
    ("name", "text", "once", "summed"),
    [
        ("m.csv", "a,b,-3\nb,a,-3", [-3], [-6]),
        ("m.csv", EDGES + "a,b,0.1\nb,c,2\nb,a,0.10000000149", [0.1, 2], [0.2, 2]),
        ("m.coo", "# vartype=BINARY\n0 1 -1\n1 0 -1\n0 0 5", [1], [2]),
        ("m.qubo", "p qubo 0 2 0 2\n0 1 -1\n1 0 -1", [1], [2]),
        ("m.gset", "2 2\n1 2 1\n2 1 1", [-2], [-4]),
        ("m.sparse", "2 2\n1 2 1\n2 1 1", [-2], [-4]),
    ],
)
def test_a_pair_listed_both_ways_needs_repeats(read_text, name, text, once, summed):
    with pytest.raises(FormatError, match="repeats="):
        read_text(name, text)
    assert read_text(name, text, repeats="once").weights == pytest.approx(once)
    assert read_text(name, text, repeats="sum").weights == pytest.approx(summed)


def test_different_values_on_a_pair_add_up_and_cannot_count_once(read_text):
    assert read_text("m.csv", "a,b,1\nb,a,2").weights.tolist() == [3]
    with pytest.raises(FormatError, match="with 1 and 2"):
        read_text("m.csv", "a,b,1\nb,a,2", repeats="once")
    with pytest.raises(MeshcutError, match="'sum' or 'once'"):
        read_text("m.csv", "a,b,1", repeats=True)


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        ("Ann,Bo,1", "ann,1\nbo,2", "'ann' and 'Ann' would be two nodes"),
        ("Ann,Bo,1", "Anne,1\nBo,2", "'Anne' is in no edge, and the end 'Ann'"),
        ("Zoë K,Bo,1", "Zoe_K,1\nBo,2", "'Zoe_K' is in no edge"),
        ("Bo Lee,Ann,1", "Bo,1\nAnn,2", "'Bo' is in no edge, and the end 'Bo Lee'"),
        ("Bo Lee,Ann,1", '"Lee, Bo",1\nAnn,2', "'Lee, Bo' is in no edge"),
        ("1,2,1", "01,1\n02,2", "'01' and '1' would be two nodes"),
        ("Ann,Bo,1", "1,1\n2,2", "'1' is in no edge"),
        ("1,2,1\n2,3,1", "0,1\n1,2\n2,3", "'0' is in no edge"),
        ("1,2,1\nNA,2,1", "1,0", "'NA' for an end"),
        ("a,#N/A,1", "a,0", "'#N/A' for an end"),
    ],
)
def test_nodes_that_miss_the_edges_are_refused(read_text, saved, edges, nodes, message):
    with pytest.raises(FormatError, match=message):
        read_text("m.csv", EDGES + edges, nodes=saved("n.csv", f"node,theta\n{nodes}"))


def test_a_node_in_no_edge_may_stand_beside_an_end_with_no_row(read_text, saved):
    nodes = saved("n.csv", "node,theta\nsensor 10,1\nsensor 12,2")
    model = read_text("m.csv", EDGES + "sensor 10,sensor 11,1", nodes=nodes)
    assert model.theta.tolist() == [1, 2, 0]


def test_an_unrelated_node_in_no_edge_is_named_beside_an_end_with_no_row(read_text, saved):
    nodes = saved("n.csv", "node,theta\nNew York,1\nBoston,2")
    with pytest.warns(UserWarning, match="the first 'NYC'; and 'New York' has a row"):
        model = read_text("m.csv", EDGES + "NYC,Boston,1", nodes=nodes)
    assert (model.labels, model.theta.tolist()) == (("New York", "Boston", "NYC"), [1, 2, 0])
    assert read_text("m.csv", EDGES + "NYC,Boston,1\nNYC,New York,1", nodes=nodes).theta[2] == 0


def test_labels_that_are_plainly_meant_are_kept(read_text):
    assert read_text("m.csv", EDGES + "x,X,1\nNA,ZA,1").labels == ("x", "X", "NA", "ZA")
    with pytest.raises(FormatError, match="'NA' for an end"):
        read_text("m.csv", '"from","to","weight"\n"a",NA,1')


def test_numbered_nodes_go_in_ascending_order(read_text, saved):
    model = read_text("m.csv", "2,0,1\n0,1,-2")
    assert (model.labels, model.edges.tolist()) == (("0", "1", "2"), [[2, 0], [0, 1]])
    nodes = saved("n.csv", "node,theta,state\n10,1,\n9,2,1")
    model = read_text("m.csv", EDGES + "10,-1,3\n9,10,4", nodes=nodes)
    assert (model.labels, model.edges.tolist()) == (("-1", "9", "10"), [[2, 0], [1, 2]])
    assert (model.theta.tolist(), model.observed.tolist()) == ([0, 2, 1], [-1, 1, -1])


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("name", ["m.csv", "m.tsv"])
def test_our_own_tables_keep_their_order(tmp_path, name, split):
    nodes = tmp_path / "n.csv" if split else None
    model = Model([1e-9, 2, 3], [(0, 1)], 1e22, 0.5, labels=[2, 0, 1]).condition({0: 1})
    meshcut.write(model, tmp_path / name, nodes=nodes)
    assert meshcut.read(tmp_path / name, nodes=nodes).labels == ("2", "0", "1")


ROWS = "p qubo 0 2 2 1\n0 0 1\n1 1 -1\n0 1 -2\n"


@pytest.mark.parametrize(
    ("comments", "scale", "offset"),
    [
        ("c scale : 2.0\nc offset : 1.5\n", 2, 1.5),
        ("c id : 7\nc\nC Scale: -1e-1\n", -0.1, 0),
        ("c offset = -3\nc scale : not known\n", 1, -3),
    ],
)
def test_bqpjsons_scale_and_offset(read_text, comments, scale, offset):
    states, scores = scored_states(model := read_text("m.qubo", comments + ROWS))
    x, y = states.T.astype(float)
    assert scores == pytest.approx(-scale * (offset + x - y - 2 * x * y))
    assert scale != 2 or enumerate_exactly(model)[0] == pytest.approx(1.145078, abs=1e-6)


@pytest.mark.parametrize("comments", ["c scale : 2,5\n", "c scale : 2\nc scale : 3\n"])
def test_an_unclear_scale_is_refused(read_text, comments):
    with pytest.raises(FormatError, match="give the scale as"):
        read_text("m.qubo", comments + ROWS)


@pytest.mark.parametrize("counts", ["2", "3 2", "3 3 2"])
def test_a_line_of_counts_in_coo_is_named(read_text, counts):
    with pytest.raises(FormatError, match=r"line 2: .* line of counts") as caught:
        read_text("m.coo", f"# vartype=SPIN\n{counts}\n0 1 1\n1 2 1\n")
    assert "truncated" not in str(caught.value)


def test_a_first_row_of_whole_numbers_is_still_a_row(read_text):
    assert read_text("m.qubo", "1 1 1\n0 1 -1").theta.tolist() == [0, -1]


def matlab_file():
    savemat(content := io.BytesIO(), {"W": np.eye(2)})
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("w.mat", matlab_file()),
        ("w.rda", b"RDX3\nX\n\0\0\0\3\0\4\3\1\0\3\5\0\0\0\0\5UTF-8\0\0\4\2"),
        ("w.csv", pickle.dumps(np.eye(2))),
    ],
    ids=["MATLAB", "R", "pickle"],
)
def test_binary_data_gets_no_advice_on_encodings(read_text, name, content):
    with pytest.raises(FormatError, match=r"binary file.* as CSV") as caught:
        read_text(name, content)
    assert "encoding" not in str(caught.value).rpartition(name)[2]


def test_an_infinite_theta_in_a_table_is_evidence(read_text, saved):
    nodes = saved("n.csv", "node,theta\na,-Inf\nb,inf\nc,0.5")
    model = read_text("m.csv", "a,b,1\nb,c,2", nodes=nodes)
    assert enumerate_exactly(model)[0] == pytest.approx(np.logaddexp(0, 2.5))


@pytest.mark.parametrize(
    ("text", "lost"),
    [
        ("source,target,weight,year\na,b,1,2020", "ignored the columns"),
        (EDGES + "a,b,1\n#c,d,2", "skipped as comments"),
    ],
)
def test_what_a_reader_leaves_out_is_a_warning_unless_notes_are_asked_for(saved, text, lost):
    with pytest.warns(UserWarning, match=lost) as caught:
        meshcut.read(saved("m.csv", text))
    assert [warning.filename for warning in caught] == [__file__]
    meshcut.read(saved("m.csv", text), on_note=(notes := []).append)
    assert any(lost in note for note in notes)


@pytest.mark.parametrize("name", ["m.uai", "m.coo", "m.csv"])
def test_labels_that_a_writer_loses_are_a_warning(tmp_path, name):
    with pytest.warns(UserWarning, match="labels") as caught:
        meshcut.write(Model([1, 2], [], [], labels=[(0, 0), (0, 1)]), tmp_path / name)
    assert [warning.filename for warning in caught] == [__file__]
