"""A geodesic starts at one graph, ends at the other, and holds together on the way."""

import numpy as np
import pytest
from scipy.spatial import KDTree

import sgm_jax as sgm
from benchmarks.deformable import MOVED
from sgm_jax.synthetic.augmentation import altered_pair

PAIRS = {
    "one cell": (*altered_pair(sgm.branched_cell(28, 1), 1, MOVED)[:2], "deformable"),
    "two cells": (sgm.branched_cell(50, 2), sgm.branched_cell(56, 3), "rigid"),
    "one retina": (*altered_pair(sgm.vessel_network(28, 4), 4, MOVED)[:2], "deformable"),
}


@pytest.fixture(scope="module", params=PAIRS)
def way(request):
    first, second, align = PAIRS[request.param]
    return sgm.geodesic(first, second.mapped(lambda points: 1.5 * points), align=align)


def test_it_starts_at_the_first_graph_and_ends_at_the_second(way):
    for time, graph in ((0, way.start), (1, way.end)):
        shown = way.at(time).curves[way.opacities(time) > 0].reshape(-1, graph.nodes.shape[1])
        given = graph.with_points(200).curves.reshape(-1, shown.shape[1])
        for points, others in ((shown, given), (given, shown)):
            assert KDTree(others).query(points)[0].max() < graph.lengths.max() / 40
        length = way.at(time).lengths @ way.opacities(time)
        assert length == pytest.approx(graph.lengths.sum(), rel=0.02)


def test_the_end_is_the_second_graph_at_its_own_size():
    first, second, align = PAIRS["one cell"]
    graphs = sgm.geodesic(first, second, align=align).graphs(3)
    np.testing.assert_allclose(graphs[0].nodes, first.nodes)
    np.testing.assert_allclose(graphs[-1].lengths, second.lengths, rtol=1e-5)


@pytest.mark.parametrize("time", [0, 0.1, 0.5, 0.93, 1])
def test_curves_stay_attached_to_their_nodes_without_a_jump(way, time):
    graph = way.at(time)
    np.testing.assert_allclose(graph.curves[:, [0, -1]], graph.nodes[graph.edges])
    steps = np.linalg.norm(np.diff(graph.curves, axis=1), axis=2)
    assert (steps.max(axis=1) <= 0.25 * steps.sum(axis=1) + 1e-4).all()


def test_twigs_shrink_away_and_other_edges_fade(way):
    for time, vanished, faded in ((1, "shrinks", "fades"), (0, "grows", "emerges")):
        np.testing.assert_allclose(way.at(time).lengths[way.fates == vanished], 0, atol=1e-3)
        np.testing.assert_array_equal(way.opacities(time) == 0, way.fates == faded)
    assert {"shrinks", "grows"} & set(way.fates)


def elbow(corner, *, backwards=False):
    """One edge that runs east to a corner, and then north."""
    across = np.linspace([0, 0], [corner, 0], corner + 1)
    curve = np.concatenate(
        [across, np.linspace([corner, 0], [corner, 16 - corner], 17 - corner)[1:]]
    )
    edge, stored = ([1, 0], curve[::-1]) if backwards else ([0, 1], curve)
    return sgm.ShapeGraph(curve[[0, -1]], np.array([edge]), stored[None])


@pytest.mark.parametrize("backwards", [False, True])
def test_a_corner_slides_along_its_curve_whichever_way_that_is_stored(backwards):
    """Without elastic alignment, the curve would cut the corner diagonally."""
    pins = sgm.Corrections([(0, 0), (1, 1)])
    way = sgm.geodesic(elbow(6), elbow(10, backwards=backwards), align="deformable", fixed=pins)
    steps = np.diff(way.at(0.5).curves[0], axis=0) @ [1, 1j]
    turns = np.abs(np.angle(steps / steps[0]))
    diagonal = (turns > np.radians(25)) & (turns < np.radians(65))
    assert np.abs(steps)[diagonal].sum() < 0.1 * np.abs(steps).sum()
    assert turns[-1] == pytest.approx(np.pi / 2, abs=0.15)
