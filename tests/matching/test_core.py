"""The pure functions on padded graphs, under jit, vmap and grad."""

import jax
import numpy as np
import pytest
import reference

import sgm_jax as sgm

METRIC = sgm.Metric(edge_weight=0.6, null_cost=0.4)


def stacked(graphs):
    return jax.tree.map(lambda *parts: np.stack(parts), *graphs)


def some_match(rng, count, other_count):
    return rng.permutation(np.r_[np.arange(other_count), [-1] * count])[:count]


def test_distance_and_gains_equal_the_definition():
    @jax.jit
    def both(source, target, match):
        problem = sgm.build_problem(source, target, METRIC, exact=True)
        return sgm.graph_distance(source, target, match, METRIC), problem

    rng = np.random.default_rng(0)
    for _ in range(20):
        first, second = (reference.random_graph(rng, rng.integers(1, 7), 3, 0.8) for _ in range(2))
        match = np.full(16, -1)
        match[: len(first.nodes)] = some_match(rng, len(first.nodes), len(second.nodes))
        found, problem = jax.device_get(both(sgm.pad_graph(first), sgm.pad_graph(second), match))
        expected = reference.distance_function(first, second, *METRIC)(match[: len(first.nodes)])
        gains = [
            table[partners >= 0, partners[partners >= 0]].sum()
            for table, partners in zip(problem[2:4], (match, found.edge_match), strict=True)
        ]
        assert found.total == pytest.approx(expected, rel=1e-4)
        assert found.empty - sum(gains) == pytest.approx(expected, rel=1e-4)


def test_a_batch_is_solved_and_differentiated_in_one_call():
    cells = [sgm.normalised(sgm.branched_cell(nodes, nodes)) for nodes in (9, 12, 16)]
    orders = [np.random.default_rng(0).permutation(len(cell.nodes)) for cell in cells]
    sources = stacked(
        [sgm.pad_graph(cell.reordered(order)) for cell, order in zip(cells, orders, strict=True)]
    )
    targets = stacked(map(sgm.pad_graph, cells))

    def loss(shift, source, target):
        source = source._replace(nodes=source.nodes + shift)
        match = sgm.solve(sgm.build_problem(source, target, METRIC), jax.random.key(0))
        return sgm.graph_distance(source, target, match, METRIC).total, match

    shift = np.array([0.03, 0, 0.04])
    batched = jax.vmap(jax.value_and_grad(loss, has_aux=True), in_axes=(None, 0, 0))
    (distances, matches), gradients = jax.jit(batched)(shift, sources, targets)
    for order, distance, match, gradient in zip(orders, distances, matches, gradients, strict=True):
        np.testing.assert_array_equal(match, np.r_[order, [-1] * (16 - len(order))])
        assert distance == pytest.approx(0.4 * len(order) * 0.05, rel=1e-3)
        np.testing.assert_allclose(gradient, 0.4 * len(order) * shift / 0.05, atol=1e-3)


def test_quick_gains_are_near_the_exact_ones():
    first, second = (sgm.normalised(sgm.branched_cell(30, seed)).curves for seed in (1, 2))
    exact, quick = (
        jax.jit(gains)(first, second, METRIC) for gains in (sgm.edge_gains, sgm.quick_edge_gains)
    )
    assert np.mean(np.abs(quick - exact)) < 0.05 * np.mean(exact)


def test_a_graph_that_does_not_fit_is_refused():
    with pytest.raises(sgm.InputError, match="20 nodes"):
        sgm.pad_graph(sgm.branched_cell(20, 0), sgm.Capacity(16, 24))


def test_graphs_and_matches_may_be_closed_over():
    cell = sgm.normalised(sgm.branched_cell(12, 0))
    graph = sgm.pad_graph(cell)
    match = np.where(graph.node_mask, np.arange(16), -1)

    def distances(shift, traced_match):
        moved = graph._replace(nodes=graph.nodes + shift)
        pairs = (moved, graph, match), (graph, moved, match), (graph, graph, traced_match)
        return [sgm.graph_distance(*pair, METRIC).total for pair in pairs]

    found = jax.jit(distances)(np.array([0.1, 0, 0]), match)
    np.testing.assert_allclose(found, [0.4 * 0.1 * 12] * 2 + [0], atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float16", 0.01), ("bfloat16", 0.05), ("float64", 1e-6)]
)
def test_other_precisions_give_the_same_distance(dtype, tolerance):
    first, second = (sgm.normalised(sgm.branched_cell(9, seed)) for seed in (0, 1))
    match = np.r_[np.arange(9), [-1] * 7]

    def recast(graph):
        graph = sgm.pad_graph(graph)
        return graph._replace(nodes=graph.nodes.astype(dtype), curves=graph.curves.astype(dtype))

    with jax.enable_x64(dtype == "float64"):
        found = jax.jit(sgm.graph_distance)(recast(first), recast(second), match, METRIC)
        problem = jax.eval_shape(sgm.build_problem, recast(first), recast(second), METRIC)
        assert jax.eval_shape(sgm.solve, problem, jax.random.key(0)).dtype == np.int32
    expected = reference.distance_function(first, second, *METRIC)(match[:9])
    assert float(found.total) == pytest.approx(expected, rel=tolerance)


def test_an_outlying_gain_spoils_nothing_else():
    first, second, truth = sgm.altered_copy(
        sgm.branched_cell(30, 0), 0, sgm.Changes(lost_tips=0, clutter=0)
    )
    graphs = [sgm.pad_graph(sgm.normalised(graph)) for graph in (first, second)]
    problem, solve = jax.jit(sgm.build_problem)(*graphs, METRIC), jax.jit(sgm.solve)
    for partner, gain in [
        (truth[4], -4e3),
        (truth[4], -1e30),
        (truth[4], -np.inf),
        (truth[3], 4e3),
    ]:
        changed = problem._replace(node_gains=problem.node_gains.at[3, partner].set(gain))
        np.testing.assert_array_equal(solve(changed, jax.random.key(0))[:30], truth)
