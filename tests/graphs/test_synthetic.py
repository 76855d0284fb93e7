import numpy as np
import pytest
from small_graphs import gap, outline

import sgm_jax as sgm
from sgm_jax.statistics.descriptors import describe


@pytest.mark.parametrize("make", [sgm.branched_cell, sgm.vessel_network])
@pytest.mark.parametrize("nodes", [4, 15, 80])
def test_a_made_up_graph_has_the_size_asked_for_and_follows_its_seed(make, nodes):
    graph = make(nodes, 1)
    assert len(graph.nodes) == nodes
    assert outline(graph) == outline(make(nodes, 1)) != outline(make(nodes, 2))
    np.testing.assert_allclose(graph.curves[:, [0, -1]], graph.nodes[graph.edges])


def test_a_cell_is_a_tree_and_a_retina_has_loops():
    cell, retina = describe(sgm.branched_cell(60, 0)), describe(sgm.vessel_network(100, 0))
    assert (cell["components"], cell["loops"], cell["dimensions"]) == (1, 0, 3)
    assert cell["soma"] and retina["loops"] > 5
    assert set(retina["length_by_type"]) == {"red", "blue"}


@pytest.mark.parametrize("make", [sgm.branched_cell, sgm.vessel_network])
def test_the_truth_of_an_altered_pair_joins_the_same_places(make):
    still = sgm.Changes(noise=0, distortion=0, swing=0, lost_tips=0.2, clutter=0.1)
    first, second, match = sgm.altered_pair(make(50, 0), 0, still)
    kept = match >= 0
    assert 20 < kept.sum() < len(match)
    np.testing.assert_allclose(first.nodes[kept], second.nodes[match[kept]], atol=1e-9)
    assert gap(first.nodes, second.nodes) > 0.1


def test_the_frame_centres_on_length_and_scales_to_radius_one():
    graph = sgm.graph_from_arrays([[0, 0], [1, 0], [12, 0]], [[0, 1], [1, 2]])
    frame = sgm.frame_of(graph)
    assert frame.centre == pytest.approx([6, 0])
    assert frame.scale == pytest.approx(12**0.5, rel=0.01)
    assert sgm.frame_of(graph, unit=5).scale == 5
