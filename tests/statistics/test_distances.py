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
from sgm_jax.statistics.backbone import backbone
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
    assert found[2, 0] == pytest.approx(sgm.register(CELLS[2], CELLS[0], null_cost=0.3).distance)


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


def test_axons_go_unless_most_cells_have_theirs():
    def with_axon(cell):
        far = cell.tracing.points[:, 0] > np.quantile(cell.tracing.points[:, 0], 0.6)
        types = np.where(far & (cell.tracing.types != 1), AXON, cell.tracing.types)
        return graph_of(replace(cell.tracing, types=types))

    some = prepare_study([with_axon(CELLS[0]), CELLS[1]], Settings())
    assert some.lost_axon.tolist() == [True, False] and AXON not in some.graphs[0].types
    assert not prepare_study([with_axon(cell) for cell in CELLS[:2]], Settings()).lost_axon.any()


def test_mirror_images_are_pointed_out_and_flipped():
    copies = [sgm.altered_copy(CELLS[1], seed, sgm.Changes(turn=True)).target for seed in range(7)]
    mixed = [copy.mapped(reflected) if at in (0, 3, 4) else copy for at, copy in enumerate(copies)]
    with pytest.warns(UserWarning, match="Graphs 0, 3, 4 look like mirror images"):
        sgm.pairwise_distances(mixed)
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


@pytest.mark.parametrize("option", [{"measure": "size"}, {"detail": 2}, {"unit": -1.0}])
def test_bad_options_are_refused(option):
    with pytest.raises(sgm.InputError, match=next(iter(option))):
        sgm.pairwise_distances(CELLS, **option)


def test_real_neurons_are_retrieved_by_their_type(real_data):
    files = specimen_files([real_data / "neurons" / "allen"])
    columns = ["cre_line", "dendrite_type"]
    lines, kinds = np.array(read_labels(real_data / "neurons" / "LABELS.tsv", files, columns))
    found = sgm.pairwise_distances(files, keep_size=True)
    assert retrieval_auc(found, lines) >= 0.72
    assert retrieval_auc(found, kinds) >= 0.76
    assert neighbour_accuracy(found, lines) >= 0.5
