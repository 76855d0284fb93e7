"""`align="deformable"`, against planted answers."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import sgm_jax as sgm
from benchmarks.deformable import MOVED, cropped_pair, f1
from sgm_jax.geometry.arrays import inverse_of
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.editing import without_edges
from sgm_jax.registration.deformable.correspondence import correspond
from sgm_jax.registration.options import Options
from sgm_jax.registration.pair import Preparations
from sgm_jax.registration.result import SURE
from sgm_jax.runtime.batches import run_plans
from sgm_jax.synthetic.augmentation import altered_pair, random_rotation


def compared(first, second, *, batched=False, **options):
    plan = correspond((first, second), Options(**options), Preparations(), batched=batched)
    return run_plans([plan])[0]


def found(first, second, **options):
    """The match and what is said of it, without the compiled distance that `register` adds."""
    result = compared(first, second, **options)
    return result.match, result.assess(result.match, result.pose)


@pytest.fixture(scope="module")
def cells():
    return altered_pair(sgm.branched_cell(28, 1), 1, MOVED)


@pytest.mark.parametrize("make", [sgm.branched_cell, sgm.vessel_network])
def test_moved_copies_find_their_partners_and_know_when_they_are_sure(make):
    scores, sure, right = [], [], []
    for seed in range(6):
        first, second, truth = altered_pair(make(100, seed), seed, MOVED)
        match, said = found(first, second)
        assert said.same_structure
        scores.append(f1(match, truth))
        sure += (said.confidence >= SURE)[match >= 0].tolist()
        right += (match == truth)[match >= 0].tolist()
    assert np.mean(scores) > 0.97
    assert np.mean(sure) > 0.8
    assert np.mean(right, where=sure) > 0.98


@pytest.mark.parametrize("seed", range(4))
def test_crops_that_share_half_their_area(seed):
    first, second, truth = cropped_pair(sgm.vessel_network(200, seed), seed)
    assert f1(found(first, second)[0], truth) > 0.9


def test_crops_of_a_real_mask(real_data, tmp_path):
    mask = np.asarray(Image.open(real_data / "retina/drive/01_manual1.gif").convert("L"))
    third = mask.shape[1] // 3
    for name, part in (("a.png", mask[:, : 2 * third]), ("b.png", mask[:, third:])):
        Image.fromarray(part).save(tmp_path / name)
    first, second = (sgm.load_graph(tmp_path / name) for name in ("a.png", "b.png"))
    apart = np.linalg.norm(first.nodes[:, None] - second.nodes - [third, 0], axis=2)
    truth = np.where(apart.min(axis=1) < 3, apart.argmin(axis=1), -1)
    assert f1(found(first, second)[0], truth) > 0.9


def test_broken_pieces_still_match():
    first, second, truth = altered_pair(sgm.branched_cell(100, 3), 3, MOVED)
    intact = np.random.default_rng(0).random(len(second.tracing.links)) > 0.03
    broken = graph_of(replace(second.tracing, links=second.tracing.links[intact]))
    assert broken.components.max() > 10
    names = np.array([*second.node_names, ""])[truth]
    assert np.mean(np.array([*broken.node_names, ""])[found(first, broken)[0]] == names) > 0.85


@pytest.mark.parametrize("make", [sgm.branched_cell, sgm.vessel_network])
def test_different_structures_are_called_so(make):
    match, said = found(make(80, 1), make(90, 2))
    assert not said.same_structure
    assert np.median(said.confidence[match >= 0]) < 0.1


def test_order_pose_and_units_change_nothing(cells):
    first, second, _ = cells
    match, said = found(first, second)
    order, turn = np.random.default_rng(0).permutation(len(first.nodes)), random_rotation(3, 0)
    moved = first.reordered(order).mapped(lambda points: 1000 * points @ turn + 5)
    moved_match, moved_said = found(moved, second)
    np.testing.assert_array_equal(moved_match, match[order])
    np.testing.assert_allclose(moved_said.confidence, said.confidence[order], atol=0.02)
    np.testing.assert_array_equal(found(second, first)[0], inverse_of(match, len(second.nodes)))


def test_a_mirror_image_is_pointed_out_and_matched_on_request():
    first, second, truth = altered_pair(sgm.branched_cell(80, 2), 2, MOVED)
    graphs = [first, second.mapped(lambda points: points * [1, 1, -1])]
    assert compared(*graphs).mirror_fits_better
    assert f1(compared(*graphs, mirror=True).match, truth) > 0.95


def test_the_warp_lays_nodes_nearer_their_partners_than_the_pose(cells):
    first, second, truth = cells
    result = sgm.register(first, second, align="deformable")
    assert f1(result.match, truth) > 0.95
    warped, posed = (
        np.linalg.norm(move.apply(first.nodes) - second.nodes[truth], axis=1)[truth >= 0].mean()
        for move in (result.warp, result.pose)
    )
    assert warped < 0.7 * posed


@pytest.mark.parametrize("align", ["rigid", "deformable"])
def test_corrections_hold_and_the_rest_is_solved_around_them(cells, align):
    first, second, truth = cells
    free = sgm.register(first, second, align=align).match
    a, b, c, d = np.flatnonzero((first.degrees == 1) & (truth >= 0) & (free == truth))[:4]
    own, other = first.node_names, second.node_names
    pins = [(own[a], other[truth[b]]), (own[c], None)]
    fixed = sgm.Corrections(pins, forbid=[(own[d], other[truth[d]])])
    result = sgm.register(first, second, align=align, fixed=fixed)
    assert result.match[[a, c]].tolist() == [truth[b], -1]
    assert truth[b] != result.match[b] and truth[d] != result.match[d]
    assert result.confidence[[a, c]].tolist() == [1, 1]
    assert np.mean(np.delete(result.match == free, [a, b, c, d])) > 0.85


def test_a_side_branch_leaves_its_parent_matched_as_a_chain():
    cell = sgm.branched_cell(30, 4)
    forks = np.sort(cell.degrees[cell.edges], axis=1) == [1, 3]
    twig = np.flatnonzero(forks.all(axis=1) & (cell.edges != cell.soma).all(axis=1))[0]
    pruned = graph_of(without_edges(cell, np.array([twig])))
    result = sgm.register(pruned, cell, align="deformable")
    assert (result.chain_labels[0] >= 0).all()
    assert np.flatnonzero(result.chain_labels[1] < 0).tolist() == [twig]
    assert sorted(len(chain.second.edges) for chain in result.chains)[-2:] == [1, 2]
    for own, other in result.chains:
        lengths = pruned.lengths[list(own.edges)].sum(), cell.lengths[list(other.edges)].sum()
        assert lengths[0] == pytest.approx(lengths[1])


def straight(nodes, edges):
    nodes, edges = np.array(nodes, float), np.array(edges, int).reshape(-1, 2)
    return sgm.ShapeGraph(nodes, edges, np.linspace(*nodes[edges.T], 17, axis=1))


ODD_GRAPHS = {
    "point": straight([[1, 2, 3]], []),
    "points": straight([[0, 0, 0], [1, 0, 0], [0, 2, 0]], []),
    "segment": straight([[0, 0, 0], [1, 0, 0]], [[0, 1]]),
    "no length": straight([[1, 1, 1], [1, 1, 1]], [[0, 1]]),
    "line": straight([[0, 0, 0], [1, 0, 0], [3, 0, 0], [3, 0, 0]], [[0, 1], [1, 2], [2, 3]]),
    "star": straight([[0, 0, 0], *np.eye(3), *-np.eye(3)], [[0, n] for n in range(1, 7)]),
    "flat square": straight([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1], [1, 2], [2, 3], [3, 0]]),
}


@pytest.mark.parametrize("name", ODD_GRAPHS)
def test_odd_graphs_match_themselves_and_survive_any_other(name, cells):
    graph = ODD_GRAPHS[name]
    match = found(graph, graph)[0]
    np.testing.assert_allclose(graph.nodes[match][match >= 0], graph.nodes[match >= 0])
    assert (match >= 0).all() or not np.ptp(graph.nodes, axis=0).any()
    for other in [*ODD_GRAPHS.values(), cells.source]:
        assert np.isfinite(sgm.register(graph, other, align="deformable").confidence).all()
        tracks = sgm.track([graph, other, graph])
        np.testing.assert_allclose(tracks.lengths.sum(axis=0)[1], other.lengths.sum())
        assert np.isfinite(sgm.geodesic(graph, other, align="deformable").at(0.5).curves).all()


def test_the_metric_and_the_effort_take_effect():
    first, second = sgm.branched_cell(60, 1), sgm.branched_cell(60, 2)
    usual = compared(first, second)
    counts = [np.sum(compared(first, second, null_cost=cost).match >= 0) for cost in (0, 0.25, 1)]
    assert counts[0] < counts[1] < counts[2]
    assert (compared(first, second, edge_weight=0.2).match != usual.match).any()
    calls = []
    for effort in ("fast", "default"):
        plan = correspond((first, second), Options(effort=effort), Preparations(), batched=False)
        calls.append(0)
        with contextlib.suppress(StopIteration):
            answers = None
            while True:
                ((program, arguments),) = plan.send(answers)
                answers = [program.function(*program.shared, *arguments)]
                calls[-1] += 1
    assert calls[0] < calls[1]
