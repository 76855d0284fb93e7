"""The `paper` preset against its equations, written out with dense matrices."""

import jax
import numpy as np
import pytest
from scipy.special import softmax

import sgm_jax as sgm
from sgm_jax.networks.matcher import Targets
from sgm_jax.networks.paper.network import LOG_OFFSET, PaperNet

NETWORK = PaperNet(width=6, attention_width=5)
METRIC = sgm.Metric(edge_weight=2 / 3)  # the paper's λ = 0.5


@jax.jit
def edge_distances(first, second):
    pairs = jax.numpy.broadcast_arrays(first[:, None], second)
    return sgm.edge_distances(*(curves.reshape(-1, 17, 2) for curves in pairs))


@jax.jit
def run(weights, source, target):
    problem, bound = sgm.build_problem(source, target, METRIC, exact=True), {"params": weights}
    loss = NETWORK.apply(bound, problem, Targets(None, None, None), None, method="loss")
    return NETWORK.apply(bound, problem), loss


def incidence(graph, size):
    """C and F: the tail and the head of each directed edge."""
    arcs = np.concatenate([graph.edges, graph.edges[:, ::-1]])
    return np.eye(size)[arcs[:, 0]].T, np.eye(size)[arcs[:, 1]].T


def affinities(g, h, size):
    """K̃_p and K_e."""
    apart = np.linalg.norm(g.nodes[:, None] - h.nodes, axis=2)
    extended = np.full((size, size), np.trace(apart) / min(apart.shape))
    extended[: len(g.nodes), : len(h.nodes)] = apart
    unlike = edge_distances(*(sgm.pad_graph(graph).curves for graph in (g, h))).reshape(24, 24)
    unlike = np.tile(np.float64(unlike[: len(g.edges), : len(h.edges)]), (2, 2))
    return 0.5 * (1 - extended / extended.max()), 0.5 * (1 - unlike / unlike.max())


def attention(weights, node_affinities, adjacency, links):
    """GATConv with edge features and self-loops."""
    (node_map, link_map), (near, far, between) = weights["maps"], weights["attention"]
    mapped = np.outer(node_affinities.ravel(), node_map)
    links = links + np.diag(links.sum(1) / np.maximum(adjacency.sum(1), 1))
    logits = (mapped @ near)[:, None] + mapped @ far + links * (link_map @ between)
    logits = np.where(adjacency + np.eye(len(links)), np.maximum(logits, 0.2 * logits), -np.inf)
    return softmax(logits, axis=1) @ mapped + weights["bias"]


def dense(weights, inputs):
    return inputs @ weights["kernel"] + weights["bias"]


def two_layers(weights, *inputs):
    hidden = np.maximum(dense(weights["Dense_1"], np.hstack(inputs)), 0)
    return np.maximum(dense(weights["Dense_0"], hidden), 0)


def transcription(weights, g, h):
    size = max(len(g.nodes), len(h.nodes))
    (c, f), (c2, f2), (k_p, k_e) = incidence(g, size), incidence(h, size), affinities(g, h, size)
    adjacency = np.kron(c @ f.T, c2 @ f2.T)
    links = np.kron(c, c2) * k_e.ravel() @ np.kron(f, f2).T
    v = attention(weights["attention"], k_p, adjacency, links)
    e = np.log((c @ k_e @ c2.T) * (f @ k_e @ f2.T) + LOG_OFFSET).reshape(-1, 1) * np.ones_like(v)
    for k in range(8):
        e = two_layers(weights[f"f_h{k}"], e, adjacency @ v)
        v = two_layers(weights[f"f_u{k}"], e, two_layers(weights[f"f_v{k}"], v))
    scores = (dense(weights["f_c"], v) + dense(weights["f_e"], e)).reshape(size, size)
    s = np.exp((scores - scores.max()) / (2 * 0.5))
    for _ in range(20):
        s = s / s.sum(axis=0)
        s = s / s.sum(axis=1, keepdims=True)
    objective = np.trace(k_p.T @ s) + np.trace(k_e.T @ ((c.T @ s @ c2) * (f.T @ s @ f2)))
    return scores, -objective / size


@pytest.mark.parametrize("sizes", [(6, 9), (11, 7)])
def test_scores_and_loss_equal_the_dense_equations(sizes):
    g, h = (sgm.normalised(sgm.vessel_network(size, size)) for size in sizes)
    padded, rng = (sgm.pad_graph(g), sgm.pad_graph(h)), np.random.default_rng(0)
    problem = jax.eval_shape(sgm.build_problem, *padded, METRIC)
    shapes = jax.eval_shape(NETWORK.init, jax.random.key(0), problem)["params"]
    weights = jax.tree.map(lambda leaf: rng.normal(0.03, 0.33, leaf.shape), shapes)

    scores, loss = run(weights, *padded)
    expected, expected_loss = transcription(weights, g, h)
    assert np.ptp(expected) > 0.1
    np.testing.assert_allclose(scores[: max(sizes), : max(sizes)], expected, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(loss, expected_loss, rtol=1e-4)
