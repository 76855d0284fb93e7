"""`align="deformable"`, against planted answers."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import sgm_jax as sgm
from benchmarks.deformable import MOVED, cropped_pair, f1, half_and_whole, rigid_excess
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
    return result.best.match, result.assess(result.best.match, result.best.pose)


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


def test_a_mirror_image_is_matched_unless_that_is_forbidden():
    first, second, truth = altered_pair(sgm.branched_cell(80, 2), 2, MOVED)
    graphs = [first, second.mapped(lambda points: points * [1, 1, -1])]
    assert compared(*graphs, mirror=False).found.mirror_fits_better
    assert not compared(*graphs, mirror=False).best.pose.mirrored
    for mirror in ("auto", True):
        assert f1(found(*graphs, mirror=mirror)[0], truth) > 0.95


@pytest.mark.parametrize("side", [1, -1])
def test_a_flat_cell_is_not_turned_over_in_place_of_being_mirrored(side):
    cell = sgm.branched_cell(60, 3).mapped(lambda points: points * [1, 1, 0.15])
    first, second, _ = altered_pair(cell, 3, MOVED._replace(distortion=0.01))
    assert compared(first, second.mapped(lambda p: p * [side, 1, 1])).best.pose.mirrored == (
        side < 0
    )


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
        tracks = sgm.track([graph, other, graph])
        np.testing.assert_allclose(tracks.lengths.sum(axis=0)[1], other.lengths.sum())
        way = sgm.geodesic(graph, other, align="deformable")
        assert np.isfinite([*way.registration.confidence, *way.at(0.5).curves.flat]).all()


def test_the_metric_and_the_effort_take_effect():
    first, second = sgm.branched_cell(60, 1), sgm.branched_cell(60, 2)
    counts = [np.sum(found(first, second, null_cost=cost)[0] >= 0) for cost in (0, 0.25, 1)]
    assert counts[0] < counts[1] < counts[2]
    assert (found(first, second, edge_weight=0.2)[0] != found(first, second)[0]).any()
    calls = []
    for effort in ("fast", "default"):
        plan = correspond((first, second), Options(effort=effort), Preparations(), batched=False)
        calls.append(0)
        with contextlib.suppress(StopIteration):
            answers = None
            while True:
                answers = [p.function(*p.shared, *given) for p, given in plan.send(answers)]
                calls[-1] += len(answers)
    assert calls[0] < calls[1]


def test_by_default_one_structure_gets_its_true_partners_and_two_the_least_distance(cells):
    first, second, truth = cells
    same = sgm.register(first, second)
    assert same.align == "deformable" and f1(same.match, truth) > 0.95
    other = sgm.branched_cell(28, 2)
    default, rigid = sgm.register(first, other), sgm.register(first, other, align="rigid")
    assert default.align == "rigid" and not default.same_structure
    np.testing.assert_array_equal(default.match, rigid.match)


def star(arms):
    tips = np.exp(2j * np.pi * np.arange(arms) / arms)
    return straight([[0, 0], *np.c_[tips.real, tips.imag]], [[0, n + 1] for n in range(arms)])


def lattice(columns, rows):
    nodes = np.array([(x, y) for x in columns for y in rows])
    at = np.arange(len(nodes)).reshape(len(columns), len(rows))
    pairs = (at[1:], at[:-1]), (at[:, 1:], at[:, :-1])
    return straight(nodes, np.concatenate([np.c_[a.ravel(), b.ravel()] for a, b in pairs]))


def sticks(count):
    rng = np.random.default_rng(count)
    starts = rng.uniform(0, 10, (count, 3))
    ends = starts + rng.normal(0, 1.5, (count, 3))
    return straight([*starts, *ends], [[n, n + count] for n in range(count)])


def turned_copy(graph, seed):
    order = np.random.default_rng(seed).permutation(len(graph.nodes))
    turn = random_rotation(graph.nodes.shape[1], seed)
    return graph.mapped(lambda points: points @ turn + 3).reordered(order), np.argsort(order)


@pytest.mark.parametrize("graph", [lattice([0, 1, 2.4, 3.1, 5], [0, 0.8, 2, 3.7]), sticks(15)])
def test_straight_branches_find_their_partners(graph):
    copy, truth = turned_copy(graph, 1)
    np.testing.assert_array_equal(found(graph, copy)[0], truth)


@pytest.mark.parametrize("seed", [17, 35, 53, 71, 89])
def test_an_uneven_lattice_is_not_shifted_by_a_row(seed):
    rng = np.random.default_rng(seed)
    graph = lattice(*(np.cumsum(rng.uniform(0.7, 1.3, count)) for count in (12, 13)))
    copy, truth = turned_copy(graph, seed)
    copy = straight(copy.nodes + 0.03 * rng.normal(size=copy.nodes.shape), copy.edges)
    assert f1(found(graph, copy)[0], truth) > 0.98


@pytest.mark.parametrize("graph", [star(12), star(3), lattice(range(5), range(5))])
def test_of_equally_good_answers_none_is_sure_but_a_graph_that_lies_still_keeps_its_own(graph):
    copy, truth = turned_copy(graph, 2)
    match, said = found(graph, copy)
    centre = np.linalg.norm(graph.nodes - graph.nodes.mean(axis=0), axis=1) < 1e-6
    assert said.same_structure and (match >= 0).all() and match[centre] == truth[centre]
    assert said.confidence[~centre].max() < 0.5
    assert found(graph, graph)[0].tolist() == list(range(len(match)))


def with_speck(graph):
    far = graph.nodes.max(axis=0) + 60 * np.ptp(graph.nodes, axis=0)
    speck = straight([far, far + graph.lengths.min()], [[0, 1]])
    return sgm.ShapeGraph(
        np.r_[graph.nodes, speck.nodes],
        np.r_[graph.edges, speck.edges + len(graph.nodes)],
        np.r_[graph.curves, speck.curves],
    )


@pytest.mark.parametrize("align", ["auto", "rigid"])
def test_a_speck_far_away_changes_nothing(align):
    cell = sgm.branched_cell(28, 5)
    copy, truth = turned_copy(cell, 0)
    np.testing.assert_array_equal(sgm.register(cell, with_speck(copy), align=align).match, truth)


@pytest.mark.parametrize("seed", range(3))
def test_half_a_cell_finds_its_place_in_the_whole(seed):
    half, whole, truth = half_and_whole(sgm.branched_cell(32, seed), seed)
    assert np.mean(sgm.register(half, whole).match == truth, where=truth >= 0) > 0.95
    assert rigid_excess(half, whole, truth) < 0.02
