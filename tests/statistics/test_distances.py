from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import sgm_jax as sgm
from benchmarks.distances import neighbour_accuracy, retrieval_auc
from sgm_jax.geometry.transforms import reflected
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.tracing import AXON
from sgm_jax.io.specimens import read_labels, specimen_files
from sgm_jax.statistics import distances
from sgm_jax.statistics.backbone import backbone, forms_of
from sgm_jax.statistics.settings import Settings
from sgm_jax.statistics.study import prepare_study
from sgm_jax.synthetic.augmentation import random_rotation

CELLS = [sgm.branched_cell(nodes, nodes) for nodes in (34, 38, 41, 45, 47)]


@pytest.fixture(scope="module")
def matrix():
    return sgm.pairwise_distances(CELLS)


def bare(nodes, edges):
    nodes, edges = np.array(nodes, float), np.array(edges, int).reshape(-1, 2)
    curves = np.linspace(nodes[edges[:, 0]], nodes[edges[:, 1]], 17, axis=1)
    return sgm.ShapeGraph(nodes, edges, curves)


@pytest.mark.parametrize("graph", [CELLS[0], sgm.branched_cell(300, 0), sgm.vessel_network(150, 0)])
def test_an_outline_is_a_forest_of_a_fixed_size_that_lies_on_the_graph(graph):
    found = backbone(graph, 48, 9)
    assert len(found.nodes) == 48
    assert len(found.edges) == 48 - (found.components.max() + 1)
    np.testing.assert_allclose(found.curves[:, [0, -1]], found.nodes[found.edges], atol=1e-9)
    gaps = cdist(found.nodes, graph.curves.reshape(-1, graph.nodes.shape[1])).min(axis=1)
    assert gaps.max() <= graph.lengths.max() / 16


def test_the_outline_of_a_small_graph_is_all_of_it():
    ring = bare([[0, 0], [4, 0], [4, 3], [9, 9]], [[0, 1], [1, 2], [2, 0]])
    assert backbone(ring, 48, 9).lengths.sum() == pytest.approx(12, rel=0.01)


def test_the_matrix_is_symmetric_whatever_the_order(matrix):
    np.testing.assert_array_equal(matrix, matrix.T)
    assert not matrix.diagonal().any()
    assert ((matrix + np.eye(5) > 0.3) & (matrix < 1)).all()
    np.testing.assert_array_equal(sgm.pairwise_distances(CELLS[::-1]), matrix[::-1, ::-1])


def test_pose_units_and_numbering_change_nothing(matrix):
    rng = np.random.default_rng(0)
    moved = [
        cell.mapped(lambda points: 7 * points @ random_rotation(3, 1) + 50).reordered(
            rng.permutation(len(cell.nodes)), rng.permutation(len(cell.edges))
        )
        for cell in CELLS[:2]
    ]
    found = sgm.pairwise_distances([*moved, *CELLS[2:], CELLS[0]])
    np.testing.assert_allclose(found[:5, :5], matrix, atol=1e-4)
    assert found[0, 5] < 1e-3


def test_size_counts_when_asked():
    twice = CELLS[0].mapped(lambda points: 2 * points)
    assert sgm.pairwise_distances([CELLS[0], twice], keep_size=True)[0, 1] > 0.3


def test_raw_is_the_distance_of_register():
    found = sgm.pairwise_distances(CELLS[:3], measure="raw", null_cost=0.3)
    alone = sgm.register(CELLS[2], CELLS[0], align="rigid", mirror=False, null_cost=0.3)
    assert found[2, 0] == pytest.approx(alone.distance)


def test_a_copy_with_many_more_twigs_is_nearer_than_other_cells():
    changes = sgm.Changes(clutter=1, turn=True)
    queries = [sgm.altered_copy(cell, 0, changes).target for cell in CELLS]
    found = sgm.nearest(queries, CELLS, count=2, labels=list("abcde"))
    assert found.labels == list("abcde")
    assert sgm.nearest(CELLS[0], CELLS, count=9).indices.shape == (1, 4)


def test_points_lines_and_flat_graphs_have_distances():
    odd = [bare([[1, 2, 3]], []), bare([[0, 0], [1, 1]], [0, 1]), CELLS[0]]
    found = sgm.pairwise_distances(odd)
    assert ((found + np.eye(3) > 0.3) & (found <= 1)).all()
    assert sgm.pairwise_distances(CELLS[:1]).tolist() == [[0]]


def with_axon(cell, other_type=3):
    far = cell.tracing.points[:, 0] > np.quantile(cell.tracing.points[:, 0], 0.6)
    types = np.where(cell.tracing.types == 1, 1, np.where(far, AXON, other_type))
    return graph_of(replace(cell.tracing, types=types))


@pytest.mark.parametrize("other_type", [0, 3, 7, 12])
def test_axons_go_when_asked_whatever_the_other_types(other_type):
    cell = with_axon(CELLS[0], other_type)
    (kept,) = prepare_study([cell], Settings(axons="drop")).graphs
    assert set(kept.types) == {other_type}
    assert 0.5 < kept.lengths.sum() / cell.lengths.sum() < 0.7  # two samples in five were axon
    unasked = prepare_study([cell, CELLS[1]], Settings()).lost_axon[0]
    assert unasked == (other_type == 3)  # without dendrites, 2 may be an artery


def test_axons_go_unless_most_cells_have_theirs():
    some = prepare_study([with_axon(CELLS[0]), CELLS[1]], Settings())
    assert some.lost_axon.tolist() == [True, False] and AXON not in some.graphs[0].types
    assert not prepare_study([with_axon(cell) for cell in CELLS[:2]], Settings()).lost_axon.any()


def test_mirror_images_are_pointed_out_and_flipped():
    copies = [sgm.altered_copy(CELLS[1], seed, sgm.Changes(turn=True)).target for seed in range(7)]
    mixed = [copy.mapped(reflected) if at in (0, 3, 4) else copy for at, copy in enumerate(copies)]
    with pytest.warns(UserWarning, match="Graphs 0, 3, 4 look like mirror images"):
        found = sgm.pairwise_distances(mixed)
    np.testing.assert_allclose(found, sgm.pairwise_distances(copies), atol=1e-6)
    assert not prepare_study(mixed, Settings(mirror=False)).flipped.any()
    pair = prepare_study(mixed, Settings(align="auto")).settings.matching
    assert (pair["align"], pair["mirror"]) == ("rigid", False)
    for graphs in (mixed, [graph.mapped(reflected) for graph in mixed]):
        study = prepare_study(graphs, Settings(mirror=True))
        assert np.flatnonzero(study.flipped).tolist() == [0, 3, 4]
        np.testing.assert_allclose(study.distances, sgm.pairwise_distances(copies), atol=1e-6)


def test_left_and_right_eyes_are_told_apart():
    eyes = [sgm.vessel_network(150, seed) for seed in range(9)]
    discs = [eye.curves[eye.radii.argmax(), 0, 0] > sgm.frame_of(eye).centre[0] for eye in eyes]
    flipped = prepare_study(eyes, Settings(mirror=True)).flipped
    assert 0 < flipped.sum() < 5
    assert len(set(flipped ^ discs)) == 1


def test_a_specimen_is_known_again_in_another_pose_but_a_like_one_is_not_taken_for_it():
    turned = CELLS[0].mapped(lambda points: np.round(points @ random_rotation(3, 2) + 9, 2))
    like = sgm.altered_copy(CELLS[0], 0, sgm.Changes(lost_tips=0, clutter=0)).target
    assert prepare_study([CELLS[0], like, turned], Settings()).repeats == [[0, 2]]


def test_stored_distances_are_not_used_for_other_weights_in_the_same_file(tmp_path, monkeypatch):
    weights = tmp_path / "weights.npz"
    settings = Settings(method="sgm-net", weights=weights, cache=tmp_path / "pairs")
    forms = [forms_of(cell, settings) for cell in CELLS[:2]]
    for content, computed, expected in [("old", 1, 1), ("old", 2, 1), ("new", 3, 3)]:
        weights.write_text(content)
        monkeypatch.setattr(distances, "run_plans", lambda plans, value=computed: [value])
        assert distances.distance_matrix(forms, settings)[0, 1] == expected


@pytest.mark.parametrize("option", [{"measure": "size"}, {"detail": 2}, {"unit": -1.0}])
def test_bad_options_are_refused(option):
    with pytest.raises(sgm.InputError, match=next(iter(option))):
        sgm.pairwise_distances(CELLS, **option)


@pytest.mark.parametrize(
    ("pattern", "left_eyes"),
    [
        ("retina/drive/*1.gif", [0, 3, 7]),
        ("microglia/*1.swc", []),
        ("neurons/allen/*1.swc", []),
    ],
)
def test_real_sides_are_flipped_where_there_are_two(real_data, pattern, left_eyes):
    graphs = sgm.load_graphs(sorted(real_data.glob(pattern))[:10])[1]
    assert np.flatnonzero(prepare_study(graphs, Settings()).flipped).tolist() == left_eyes


def test_real_neurons_are_retrieved_by_their_type(real_data):
    files = specimen_files([real_data / "neurons" / "allen"])
    columns = ["cre_line", "dendrite_type"]
    lines, kinds = np.array(read_labels(real_data / "neurons" / "LABELS.tsv", files, columns))
    found = sgm.pairwise_distances(files, keep_size=True)
    assert retrieval_auc(found, lines) >= 0.72
    assert retrieval_auc(found, kinds) >= 0.76
    assert neighbour_accuracy(found, lines) >= 0.5
