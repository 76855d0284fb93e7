"""`.npz`, `.mat`, networkx, and what survives being written."""

import networkx
import numpy as np
import pytest
from scipy.io import savemat
from small_graphs import CELL, fork_arms, load_image, load_text, outline, swc_text

import sgm_jax as sgm
from sgm_jax.graphs.editing import length_by_type
from sgm_jax.io.graphs import named_graphs
from sgm_jax.statistics.descriptors import describe

ODD_CELL = [(10 * id, kind, x / 3, y, z, r, max(10 * up, -1)) for id, kind, x, y, z, r, up in CELL]
ODD_CELL += [(3, 1, 0.5, 0, 0, 2, 10), (5, 7, 40, 0, 0, 1e-9, -1)]


def written(graph, path):
    sgm.save_graph(graph, path)
    return sgm.load_graph(path)


def test_nothing_of_a_tracing_is_lost_through_npz_and_back(tmp_path):
    graph = load_text(tmp_path, "# Traced in µm\n" + swc_text(ODD_CELL))
    written(written(graph, tmp_path / "cell.npz"), tmp_path / "again.swc")
    rows = np.loadtxt(tmp_path / "again.swc", encoding="utf-8").tolist()
    assert sorted(map(tuple, rows)) == sorted(ODD_CELL)
    assert all(row[6] in [-1, *(above[0] for above in rows[:at])] for at, row in enumerate(rows))
    assert "# Traced in µm\n" in (tmp_path / "again.swc").read_text(encoding="utf-8")


@pytest.mark.parametrize("suffix", [".npz", ".swc"])
def test_the_graph_of_a_mask_is_written_whole(tmp_path, suffix):
    graph = load_image(tmp_path, np.any(fork_arms(), axis=0))
    again = written(graph, tmp_path / f"fork{suffix}")
    assert outline(again) == outline(graph)
    assert suffix == ".swc" or describe(again) == describe(graph)


def test_a_loop_is_refused_as_swc_and_leaves_no_file(tmp_path):
    triangle = sgm.graph_from_arrays(np.eye(3), [[0, 1], [1, 2], [2, 0]])
    with pytest.raises(sgm.InputError, match="loop.*npz"):
        sgm.save_graph(triangle, tmp_path / "triangle.swc")
    assert list(tmp_path.iterdir()) == []


def test_an_existing_file_is_kept_unless_asked(tmp_path):
    graph = load_text(tmp_path, swc_text())
    with pytest.raises(sgm.InputError, match="exists"):
        sgm.save_graph(graph, tmp_path / "cell.swc")
    assert (tmp_path / "cell.swc").read_text() == swc_text()


ARRAYS = {
    "nodes": np.array([[0.0, 0], [4, 0], [4, 3]]),
    "edges": np.array([[0, 1], [2, 1]]),
    "curves": np.array([[[0, 0], [1, 0], [4, 0]], [[4, 3], [4, 2.5], [4, 0]]]),
}


def test_three_arrays_are_a_graph_whose_curves_are_used_as_stored(tmp_path):
    np.savez(tmp_path / "plain.npz", **ARRAYS)
    graph = sgm.load_graph(tmp_path / "plain.npz")
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(getattr(graph, name), array)
    assert graph.lengths.tolist() == [4, 3]
    assert written(graph, tmp_path / "plain.swc").lengths.sum() == 7


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"edges": [[0, 1], [1, 3]]}, "edges must hold whole numbers from 0 to 2"),
        ({"nodes": np.full((3, 2), np.nan)}, "nodes .* NaN"),
        ({"curves": np.zeros((1, 3, 2))}, "curves has shape"),
        ({"curves": None}, "needs nodes, edges and curves"),
        ({"format_version": 2}, "newer version"),
        ({"nodes": np.array([{}], object)}, "pickle"),
    ],
)
def test_a_faulty_npz_is_named(tmp_path, change, cause):
    arrays = {name: array for name, array in (ARRAYS | change).items() if array is not None}
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(sgm.InputError, match=f"bad.npz: .*{cause}"):
        sgm.load_graph(tmp_path / "bad.npz")


def mat_graph(scale):
    """Whole-number coordinates, and a last node that is padding."""
    nodes = scale * np.array([[1, 1], [5, 1], [5, 4], [0, 0]], np.uint8)
    linked, curves = np.zeros((4, 4), np.uint8), np.zeros((2, 30, 4, 4))
    for start, end in ((0, 1), (1, 0), (1, 2), (2, 1)):
        linked[start, end] = 1
        curves[:, :, start, end] = np.linspace(nodes[start], nodes[end], 30).T
    return {"A": linked, "nodeXY": nodes.T, "Abeta": curves}


def test_a_mat_file_gives_the_graph_that_is_named(tmp_path):
    savemat(tmp_path / "pair.mat", {"pair": {"G1": mat_graph(1), "G2": mat_graph(10)}})
    graph = sgm.load_graph(tmp_path / "pair.mat:G2")
    assert graph.branch_names == ["1 to 2", "2 to 3"]
    assert graph.lengths == pytest.approx([40, 30])
    assert describe(graph)["removed"] == {"padding_nodes": 1}
    with pytest.raises(sgm.InputError, match="pair.mat:G1 or pair.mat:G2"):
        sgm.load_graph(tmp_path / "pair.mat")


def test_structs_that_share_a_name_are_both_kept(tmp_path):
    pairs = {"left": {"G1": mat_graph(1)}, "right": {"G1": mat_graph(10)}}
    savemat(tmp_path / "a.mat", pairs | {"G": np.array([mat_graph(2), mat_graph(3)], object)})
    found = {at.name: sgm.load_graph(at).lengths.sum() for at in named_graphs(tmp_path / "a.mat")}
    wanted = {"a.mat:left.G1": 7, "a.mat:right.G1": 70, "a.mat:G.1": 14, "a.mat:G.2": 21}
    assert found == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("back", "length"), [([(5, 1), (4, 1), (1, 1)], 4), ([(5, 1), (5, 4), (1, 1)], 4 + 8)]
)
def test_two_directed_edges_are_one_only_if_they_run_the_same_course(tmp_path, back, length):
    network = networkx.DiGraph([("a", "b"), ("b", "a", {"points": back})])
    networkx.set_node_attributes(network, {"a": (1, 1), "b": (5, 1)}, "pos")
    assert sgm.from_networkx(network).lengths.sum() == pytest.approx(length)
    curves = np.zeros((2, 3, 2, 2))
    curves[..., 0, 1], curves[..., 1, 0] = [[1, 3, 5], [1, 1, 1]], np.transpose(back)
    struct = {"A": 1 - np.eye(2), "nodeXY": [[1, 5], [1, 1]], "Abeta": curves}
    savemat(tmp_path / "a.mat", {"G": struct})
    assert sgm.load_graph(tmp_path / "a.mat").lengths.sum() == pytest.approx(length)


def test_edges_that_end_at_one_node_keep_their_own_types():
    network = networkx.DiGraph([("a", "c", {"type": 2}), ("b", "c", {"type": 3})])
    networkx.set_node_attributes(network, {"a": (3, 0), "b": (0, 6), "c": (0, 0)}, "pos")
    assert length_by_type(sgm.from_networkx(network)) == pytest.approx({2: 3, 3: 6})


def test_a_graph_survives_networkx(tmp_path):
    graph = load_text(tmp_path, swc_text())
    network = sgm.to_networkx(graph)
    assert network.size(weight="length") == 33
    again = sgm.from_networkx(network)
    assert (outline(again), again.node_names) == (outline(graph), graph.node_names)
    assert sorted(zip(again.lengths.round(6), again.types, again.radii.round(6), strict=True)) == (
        sorted(zip(graph.lengths, graph.types, graph.radii, strict=True))
    )


def test_loops_and_parallel_edges_are_split_by_added_nodes():
    network = networkx.MultiGraph()
    network.add_nodes_from([("a", {"pos": (0, 0)}), ("b", {"pos": (6, 0)})])
    network.add_edge("a", "b")
    network.add_edge("a", "b", points=[(6, 0), (3, 4), (0, 0)])
    network.add_edge("b", "b", points=[(6, 0), (9, 0), (9, 4), (6, 0)])
    graph = sgm.from_networkx(network)
    assert graph.node_names[:2] == ["a", "b"]
    assert (len(graph.nodes), len(graph.edges)) == (5, 6)
    assert graph.lengths.sum() == pytest.approx(6 + 10 + 12)


@pytest.mark.parametrize(
    ("name", "cause"), [("absent.swc", "No such file"), ("cell.txt", ".swc, .npz"), ("", "folder")]
)
def test_a_path_that_is_no_graph_is_named(tmp_path, name, cause):
    (tmp_path / "cell.txt").write_text(swc_text())
    with pytest.raises(sgm.InputError, match=cause):
        sgm.load_graph(tmp_path / name)


@pytest.mark.parametrize(
    "pattern",
    [
        *("microglia/*.swc", "arteries/*.swc", "neurons/*/*.swc", "longitudinal/retraced/*.swc"),
        *("retina/drive/*.gif", "retina/stare/*.ppm", "retina/chase_db1/*.png"),
    ],
)
def test_real_files_keep_their_length_when_written(real_data, tmp_path, pattern):
    for index, file in enumerate(sorted(real_data.glob(pattern))[::20]):
        graph = sgm.load_graph(file)
        report = describe(written(graph, tmp_path / f"{index}.npz"))
        assert report == describe(graph) and report["edges"] > 10
        if file.suffix == ".swc":
            rows = {row[0]: row for row in np.loadtxt(file, usecols=range(7), encoding="latin-1")}
            steps = [row[2:5] - rows[row[6]][2:5] for row in rows.values() if row[6] >= 0]
            whole = report["length"] + report["removed"].get("length_inside_soma", 0)
            assert whole == pytest.approx(np.linalg.norm(steps, axis=1).sum())
