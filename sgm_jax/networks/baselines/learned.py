"""The learned baselines NGM, PCA-GM and CIE-H, which share Sinkhorn, losses and rounding.

They work on the gains of d_g and may leave nodes unmatched, so that the comparison with SGM-net
is one of networks and not of objectives.

PCA-GM and CIE-H start from image features in their papers. Here a node starts from its place and
an edge from its shape, and the node gains are added to the learned affinity.
"""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from sgm_jax.curves.srvf import reverse, srvf, srvf_norm
from sgm_jax.geometry.arrays import take
from sgm_jax.graphs.padded import PaddedGraph, arcs
from sgm_jax.matching.problem import Problem
from sgm_jax.matching.quadratic import (
    as_matrix,
    assign,
    gumbel_search,
    pull,
    soft_gain,
    without_losses,
)
from sgm_jax.matching.rounding import fill
from sgm_jax.matching.sinkhorn import LOG_ZERO, sinkhorn
from sgm_jax.networks.matcher import Matcher, Targets, TwoLayers, arc_sums, degrees

_GAIN_LIMIT = 20.0  # in units; a pin or a ban would swamp the other inputs

_SHARPNESS = 5.0  # the inverse of the Sinkhorn temperature

_PIECES = 4  # that an edge's SRVF is averaged over

OnNodes = Float[Array, "n width"]
OnArcs = Float[Array, "2m width"]


def relative_gains(problem: Problem) -> Float[Array, "n n2"]:
    """The node gains as a network's input: in units, and about zero at the likeliest pairs."""
    best = (1 - problem.metric.edge_weight) * 2 * problem.metric.null_cost
    return jnp.clip((problem.node_gains - best) / problem.unit, -_GAIN_LIMIT, _GAIN_LIMIT)


def soft_match(problem: Problem, scores: Float[Array, "n n2"], steps: int) -> Float[Array, "n n2"]:
    masks = problem.source.node_mask, problem.target.node_mask
    return jnp.exp(sinkhorn(jnp.where(problem.allowed, scores, LOG_ZERO), *masks, steps=steps))


class Baseline(Matcher):
    """A network whose call gives a score for each node pair."""

    def attended(
        self, problem: Problem, soft: Float[Array, "n n2"], truth: Float[Array, "n n2"]
    ) -> Bool[Array, "n n2"]:
        """The pairs that the permutation loss counts."""
        return problem.allowed

    def loss(self, problem: Problem, targets: Targets, key: PRNGKeyArray) -> Float[Array, ""]:
        """Minus the soft gain, plus the permutation loss (cross-entropy)."""
        soft = soft_match(problem, self(problem), steps=20)
        gain = soft_gain(problem._replace(edge_gains=targets.edge_gains), soft) / problem.unit
        truth = as_matrix(problem, targets.truth)
        surprise = -jnp.log(jnp.maximum(jnp.where(truth > 0, soft, 1 - soft), 0) + 1e-6)
        counted = self.attended(problem, soft, truth)
        return (jnp.sum(surprise, where=counted) - gain) / problem.size

    def match(self, problem: Problem, key: PRNGKeyArray, draws: int) -> Int[Array, "n"]:
        scores = self(problem)

        def decide(noise: Array) -> Array:
            match = assign(soft_match(problem, scores + noise, steps=20))
            return fill(problem, without_losses(problem, match))

        return gumbel_search(problem, decide, key, draws)


class Ngm(Baseline):
    """The neural graph matching network (Wang, Yan and Yang, TPAMI 2021).

    Each convolution on the association graph is followed by a Sinkhorn embedding.
    K is applied through its factors and never stored. With more than one draw this is NGM-G.
    """

    width: int = 16
    layers: int = 3

    learning_rate: ClassVar[float] = 1e-2
    draws: ClassVar[dict[str, int]] = {"fast": 1, "default": 30, "best": 500}

    @nn.compact
    def __call__(self, problem: Problem) -> Float[Array, "n n2"]:
        links = jnp.outer(degrees(problem.source), degrees(problem.target))[..., None]
        vertices = gains = relative_gains(problem)[..., None]
        for _ in range(self.layers):
            heard = pull(problem, TwoLayers(self.width)(vertices)) / problem.unit
            mixed = heard / jnp.maximum(links, 1) ** 0.5 + TwoLayers(self.width)(vertices)
            soft = soft_match(problem, _classify(mixed, gains), steps=10)
            vertices = jnp.concatenate([mixed, _SHARPNESS * soft[..., None]], axis=-1)
        return _classify(vertices, gains)


def _classify(
    vertices: Float[Array, "n n2 width"], gains: Float[Array, "n n2 1"]
) -> Float[Array, "n n2"]:
    """A linear score of each vertex, which starts as its node gain."""
    learned = nn.Dense(1, kernel_init=nn.initializers.zeros)(jnp.concatenate([vertices, gains], -1))
    return _SHARPNESS * (learned + gains)[..., 0]


class Features(nn.Module):
    """The first embeddings of a graph's nodes and arcs."""

    width: int

    @nn.compact
    def __call__(self, graph: PaddedGraph) -> tuple[OnNodes, OnArcs]:
        forward = srvf(graph.curves)
        shapes = jnp.concatenate([forward, reverse(forward)])
        segments = shapes.shape[1]
        pooling = nn.one_hot(_PIECES * jnp.arange(segments) // segments, _PIECES) / segments**0.5
        pieces = _PIECES * jnp.einsum("ask,sp->apk", shapes, pooling).reshape(len(shapes), -1)
        edges = TwoLayers(self.width)(2 * jnp.column_stack([pieces, srvf_norm(shapes)]))
        phases = nn.Dense(self.width // 4, kernel_init=nn.initializers.normal(2))(graph.nodes)
        places = jnp.column_stack([jnp.sin(phases), jnp.cos(phases), degrees(graph) - 2])
        return nn.Dense(self.width)(jnp.column_stack([places, arc_sums(graph, edges)])), edges


class GraphConvolution(nn.Module):
    """PCA-GM's layer: a node and the mean of its neighbours, weighted by the edges' shapes."""

    @nn.compact
    def __call__(self, graph: PaddedGraph, nodes: OnNodes, edges: OnArcs) -> tuple[OnNodes, OnArcs]:
        width = nodes.shape[1]
        weights = nn.softplus(nn.Dense(1)(edges))
        messages = take(nn.relu(nn.Dense(width)(nodes)), arcs(graph)[1])
        heard = arc_sums(graph, weights * messages) / (arc_sums(graph, weights) + 1e-6)
        return heard + nn.relu(nn.Dense(width)(nodes)), edges


class ChannelIndependentEmbedding(nn.Module):
    """CIE's layer: each channel has its own edge weights, and the edges are updated too."""

    @nn.compact
    def __call__(self, graph: PaddedGraph, nodes: OnNodes, edges: OnArcs) -> tuple[OnNodes, OnArcs]:
        width, (tails, heads) = nodes.shape[1], arcs(graph)
        gates, messages = nn.Dense(width)(edges), nn.Dense(width)(nodes)
        near, far = take(messages, tails), take(messages, heads)
        heard = arc_sums(graph, gates * far) / jnp.maximum(degrees(graph), 1)[:, None]
        edges = nn.relu(gates * jnp.abs(near - far)) + nn.relu(gates)
        return nn.relu(heard) + nn.relu(nn.Dense(width)(nodes)), edges


class Affinity(nn.Module):
    """A bilinear score of two graphs' embeddings, and a learned multiple of the node gain."""

    @nn.compact
    def __call__(self, problem: Problem, source: OnNodes, target: OnNodes) -> Float[Array, "n n2"]:
        width = source.shape[1]
        change = self.param("metric", nn.initializers.zeros, (width, width))
        scale, offset = self.param("node_gain", nn.initializers.zeros, 2)
        source, target = (nn.standardize(nodes) for nodes in (source, target))
        learned = source @ (jnp.eye(width) + change + change.T) @ target.T / width
        return _SHARPNESS * (learned + jnp.exp(scale) * relative_gains(problem) + offset)


class PcaGm(Baseline):
    """Convolutions within each graph, with one across them between (Wang et al., ICCV 2019)."""

    width: int = 48
    layers: int = 3

    sees_coordinates: ClassVar[bool] = True

    def layer(self) -> nn.Module:
        return GraphConvolution()

    @nn.compact
    def __call__(self, problem: Problem) -> Float[Array, "n n2"]:
        graphs = problem.source, problem.target
        nodes, edges = zip(*map(Features(self.width), graphs), strict=True)
        for index in range(self.layers):
            if index > 0:
                soft = soft_match(problem, Affinity()(problem, *nodes), steps=10)
                partners = soft @ nodes[1], soft.T @ nodes[0]
                both = map(jnp.column_stack, zip(nodes, partners, strict=True))
                nodes = tuple(map(nn.Dense(self.width), both))
            nodes, edges = zip(*map(self.layer(), graphs, nodes, edges), strict=True)
        return Affinity()(problem, *nodes)


class CieH(PcaGm):
    """Channel-independent embedding with Hungarian attention (Yu et al., ICLR 2020)."""

    def layer(self) -> nn.Module:
        return ChannelIndependentEmbedding()

    def attended(
        self, problem: Problem, soft: Float[Array, "n n2"], truth: Float[Array, "n n2"]
    ) -> Bool[Array, "n n2"]:
        """Only the true pairs, and those that rounding would choose."""
        return as_matrix(problem, assign(soft)) + truth > 0
