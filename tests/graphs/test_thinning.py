import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import euler_number
from small_graphs import FORK_CENTRE, FORK_TIPS, fork_arms, gap, outline, tube

from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.skeleton.centre_lines import trace_mask
from sgm_jax.graphs.skeleton.masks import Mask
from sgm_jax.graphs.skeleton.skeletonisation import peel
from sgm_jax.statistics.descriptors import describe


def thinned(inside, **options):
    mask = Mask(np.uint8(inside), np.ones(inside.ndim))
    return graph_of(trace_mask(mask, **options))


def blobs(shape, seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.6)
    return np.pad(noise > np.quantile(noise, 0.68), 1)


def topology(inside):
    full = np.ones((3,) * inside.ndim)
    return ndimage.label(inside, full)[1], euler_number(inside, inside.ndim)


def test_a_fork_has_its_true_nodes_lengths_and_radii():
    graph = thinned(np.any(fork_arms(), axis=0))
    assert gap(graph.nodes, [*FORK_TIPS, FORK_CENTRE]) < 3
    lengths = np.linalg.norm(np.subtract(FORK_TIPS, FORK_CENTRE), axis=1)
    np.testing.assert_allclose(sorted(graph.lengths), sorted(lengths), atol=3)
    np.testing.assert_allclose(graph.radii, 2.5, atol=0.6)


@pytest.mark.parametrize("degrees", [0, 10, 22.5, 35, 45, 80])
@pytest.mark.parametrize("radius", [0.75, 1, 3])
def test_a_straight_vessel_has_its_length_at_any_angle(degrees, radius):
    end = 10.3 + 150 * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    graph = thinned(tube((175, 175), (10.3, 10.3), end, radius))
    assert graph.lengths.tolist() == [pytest.approx(150, abs=2 * radius + 1)]


@pytest.mark.parametrize("shape", [(50, 60), (18, 20, 22)])
@pytest.mark.parametrize("seed", range(5))
def test_peeling_keeps_every_piece_and_loop(shape, seed):
    inside = blobs(shape, seed)
    lines = np.zeros_like(inside)
    lines.flat[peel(np.uint8(inside))] = True
    assert topology(lines) == topology(inside)
    assert lines.sum() < inside.sum() / 2 and inside[lines].all()


@pytest.mark.parametrize("shape", [(50, 60), (18, 20, 22)])
@pytest.mark.parametrize("prune", [0, 1, 50])
def test_pruning_never_disconnects_or_loses_a_piece(shape, prune):
    for seed in range(2):
        inside = blobs(shape, seed)
        assert describe(thinned(inside, prune=prune))["components"] == topology(inside)[0]


def test_a_ring_a_bypass_and_a_blob_are_kept():
    shape = (60, 170)
    ring = tube(shape, (25, 30), (25, 30), 20) & ~tube(shape, (25, 30), (25, 30), 16)
    bypass = tube(shape, (55, 30), (145, 30), 2)
    for end in (75, 125):
        bypass |= tube(shape, (end, 30), (100, 10), 2)
    blob = tube(shape, (160, 50), (160, 50), 4)
    assert thinned(ring).lengths.sum() == pytest.approx(2 * np.pi * 18, rel=0.03)
    graph = thinned(ring | bypass | blob)
    report = describe(graph)
    assert (report["components"], report["loops"]) == (3, 2)
    assert len({frozenset(ends) for ends in graph.edges.tolist()}) == len(graph.edges)
    assert (graph.edges[:, 0] != graph.edges[:, 1]).all()


def test_a_twig_is_a_spur_on_a_wide_vessel_and_a_branch_on_a_thin_one():
    shape = (60, 120)
    twig = tube(shape, (60, 30), (60, 42), 1)
    wide, thin = (thinned(twig | tube(shape, (15, 30), (105, 30), radius)) for radius in (8, 1.5))
    assert (len(wide.edges), len(thin.edges)) == (1, 3)
    removed = describe(wide)["removed"]
    assert (removed["spurs"], removed["spur_length"]) == (1, pytest.approx(12, abs=2))


def test_a_crossing_is_one_node():
    shape = (80, 80)
    graph = thinned(tube(shape, (5, 10), (75, 65), 3) | tube(shape, (10, 70), (70, 8), 3))
    assert sorted(graph.degrees) == [1, 1, 1, 1, 4]


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (2, 9), (2, 2, 9), (4, 4, 20)])
def test_a_mask_that_fills_its_grid_gives_one_piece(shape):
    assert describe(thinned(np.ones(shape, bool)))["components"] == 1


@pytest.mark.parametrize("shape", [(50, 60), (18, 20, 22)])
def test_a_flipped_mask_gives_exactly_the_flipped_graph(shape):
    inside = blobs(shape, 0)
    for axis in range(inside.ndim):
        last = np.eye(inside.ndim)[-1 - axis] * (inside.shape[axis] - 1)
        back = thinned(np.flip(inside, axis)).mapped(lambda points, last=last: abs(last - points))
        assert outline(back, 5) == outline(thinned(inside), 5)


@pytest.mark.parametrize("most_cells", [10**8, 1])
def test_a_slanted_vessel_in_thick_slices_has_its_length(monkeypatch, most_cells):
    monkeypatch.setattr("sgm_jax.graphs.skeleton.grid.MOST_CELLS", most_cells)
    ends = np.array([(4, 5, 5), (95, 15, 52)])
    inside = tube((15, 20, 100), *ends, 3, spacing=(1, 1, 4))
    graph = graph_of(trace_mask(Mask(np.uint8(inside), np.array([4.0, 1, 1]))))
    assert gap(graph.nodes, ends) < 5
    assert graph.lengths.tolist() == [pytest.approx(np.linalg.norm(ends[1] - ends[0]), rel=0.05)]
