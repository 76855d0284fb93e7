"""`align="rigid"`, and the rules that a match must keep."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import reference
from scipy.spatial.transform import Rotation

import sgm_jax as sgm

register = partial(sgm.register, align="rigid")


def moved_copy(graph, seed, flip=1):
    """A turned, scaled, shifted and renumbered copy, and where each node went."""
    rng, dimensions = np.random.default_rng(seed), graph.nodes.shape[1]
    turn = (
        Rotation.random(rng=rng) if dimensions == 3 else Rotation.from_euler("z", 7 * rng.random())
    )
    matrix = turn.as_matrix()[:dimensions, :dimensions] * np.r_[flip, [1] * (dimensions - 1)]
    order = rng.permutation(len(graph.nodes))
    copy = graph.mapped(lambda points: 37 * points @ matrix - 1e4).reordered(order)
    return copy, np.argsort(order)


def assert_finds_its_copy(graph, seed, flip=1):
    copy, truth = moved_copy(graph, seed, flip)
    result = register(graph, copy, mirror=flip < 0)
    np.testing.assert_array_equal(result.match, truth)
    assert result.distance < 1e-3 * result.empty_distance
    np.testing.assert_allclose(result.pose.apply(graph.nodes), copy.nodes[truth], atol=1)


@pytest.mark.parametrize("make", [sgm.branched_cell, sgm.vessel_network])
@pytest.mark.parametrize("flip", [1, -1])
def test_a_graph_finds_its_moved_copy(make, flip):
    for seed in range(10):
        assert_finds_its_copy(make(7 + seed, seed), seed, flip)


def test_a_real_cell_finds_its_moved_copy(real_data):
    cells = map(sgm.load_graph, sorted(real_data.glob("microglia/*.swc")))
    assert_finds_its_copy(next(cell for cell in cells if 48 < len(cell.nodes) <= 64), 0)


def test_it_mirrors_only_where_that_is_clearly_better_and_allowed():
    cell = sgm.branched_cell(16, 3)
    image, truth = moved_copy(cell, 0, flip=-1)
    np.testing.assert_array_equal(register(cell, image).match, truth)
    forbidden = register(cell, image, mirror=False)
    assert forbidden.mirror_fits_better and not forbidden.pose.mirrored
    assert not any(register(cell, sgm.branched_cell(16, n)).pose.mirrored for n in range(4, 8))


def test_the_distance_is_that_of_the_match_at_the_returned_pose():
    first, second = sgm.branched_cell(16, 0), sgm.branched_cell(13, 1)
    result, frame = register(first, second), sgm.frame_of(second)
    posed = first.mapped(lambda points: frame.inward(result.pose.apply(points)))
    expected = reference.distance_function(posed, sgm.normalised(second))(result.match)
    assert result.distance == pytest.approx(expected, rel=1e-4)
    assert result.node_part + result.edge_part == pytest.approx(expected, rel=1e-4)


def test_a_unit_makes_size_count():
    cell = sgm.branched_cell(12, 0)
    larger = cell.mapped(lambda points: 2 * points)
    assert register(cell, larger).distance < 1e-2
    assert register(cell, larger, unit=20).distance > 1


def test_somas_match_wherever_they_lie():
    cell = sgm.branched_cell(12, 0)
    tip = int(np.flatnonzero(cell.degrees == 1)[-1])
    assert register(cell, replace(cell, soma=tip)).match[cell.soma] == tip


def test_unlike_types_are_kept_apart_on_request():
    first, second = sgm.vessel_network(16, 0), sgm.vessel_network(16, 5)

    def unlike(**options):
        images = register(first, second, **options).edge_match
        return np.sum((images >= 0) & (first.types != second.types[images]))

    assert unlike(separate_types=True) == 0 < unlike()


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        ([[1, 2]], []),
        ([[0, 0], [3, 0], [0, 1]], []),
        ([[0, 0, 0], [1, 1, 1]], [[0, 1]]),
        ([[0, 0], [0, 0]], [[0, 1]]),
        ([[0, 0, 0], [1, 0, 0], [3, 0, 0]], [[0, 1], [1, 2]]),
    ],
)
def test_degenerate_graphs_match_themselves_and_anything_else(nodes, edges):
    graph = sgm.graph_from_arrays(nodes, edges)
    result = register(graph, graph)
    assert sorted(result.match) == list(range(len(nodes)))
    assert result.distance < 1e-3
    other = register(graph, sgm.branched_cell(8, 0))
    assert 0 < other.distance <= other.empty_distance


@pytest.mark.parametrize(
    "options",
    [
        {"points": 0},
        {"edge_weight": 2},
        {"null_cost": np.nan},
        {"unit": 0},
        {"align": "affine"},
        {"points": 1},
    ],
)
def test_bad_options_are_named(options):
    cell = sgm.branched_cell(8, 0)
    with pytest.raises(sgm.InputError, match=str(*options.values())):
        register(cell, cell, **options)
