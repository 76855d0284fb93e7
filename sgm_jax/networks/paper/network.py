"""SGM-net as published (Liang et al., section II-B), on all n × n node pairs.

Its own affinities serve to reproduce the paper. Unlike the gains of a `Problem`, they do not turn
d_g exactly into an objective, and they force every node of the smaller graph into the match.
"""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sgm_jax.curves.srvf import srvf, srvf_norm
from sgm_jax.geometry.arrays import segment_max, segment_sum, take
from sgm_jax.geometry.vectors import norms
from sgm_jax.graphs.padded import PaddedGraph, arcs
from sgm_jax.matching.problem import Problem
from sgm_jax.matching.quadratic import assign, gumbel_search, pull, soft_gain
from sgm_jax.matching.sinkhorn import LOG_ZERO, sinkhorn
from sgm_jax.networks.matcher import Matcher, Targets, TwoLayers, neighbour_sums

LOG_OFFSET = 1e-6  # stands for the paper's ξ: a pair with no edges has a finite logarithm
TEMPERATURE = 0.5  # of Sinkhorn, in training
SAMPLING_TEMPERATURE = 5.0  # and with Gumbel noise

_TINY = 1e-12


class PairAttention(nn.Module):
    """Graph attention (Veličković et al., 2018) over the association graph, with K_e on its links.

    A pair also attends to itself, by a link with the mean affinity of its others.
    """

    width: int

    @nn.compact
    def __call__(self, problem: Problem) -> Float[Array, "n n width"]:
        start = nn.initializers.normal(self.width**-0.5)
        node_map, link_map = self.param("maps", nn.initializers.normal(1), (2, self.width))
        near, far, between = self.param("attention", start, (3, self.width))
        size, affinities = len(problem.node_gains), problem.node_gains.ravel()
        hearers, speakers = (
            (own[:, None] * size + other).ravel()
            for own, other in zip(arcs(problem.source), arcs(problem.target), strict=True)
        )
        real = jnp.tile(problem.source.edge_mask[:, None] & problem.target.edge_mask, (2, 2))
        links = jnp.tile(problem.edge_gains / 2, (2, 2)).ravel()
        counts = segment_sum(1.0 * real.ravel(), hearers, size**2)
        links = jnp.append(links, segment_sum(links, hearers, size**2) / jnp.maximum(counts, 1))
        hearers, speakers = (jnp.append(ends, jnp.arange(size**2)) for ends in (hearers, speakers))

        # A pair has one feature, so the linear map can wait until the weighted sum is taken.
        own, heard = take(affinities, hearers), take(affinities, speakers)
        logits = own * (near @ node_map) + heard * (far @ node_map) + links * (between @ link_map)
        real = jnp.append(real, jnp.ones(size**2, bool))
        logits = jnp.where(real, nn.leaky_relu(logits, 0.2), LOG_ZERO)
        odds = jnp.exp(logits - take(segment_max(logits, hearers, size**2, LOG_ZERO), hearers))
        mixed = segment_sum(odds * heard, hearers, size**2) / segment_sum(odds, hearers, size**2)
        bias = self.param("bias", nn.initializers.zeros, self.width)
        return mixed.reshape(size, size, 1) * node_map + bias


class PaperNet(Matcher):
    """Attention, eight layers of node and edge flow, and Sinkhorn."""

    width: int = 256  # of six layers; the last two are twice as wide
    attention_width: int = 30

    exact: ClassVar[bool] = True
    learning_rate: ClassVar[float] = 1e-3
    draws: ClassVar[dict[str, int]] = {"fast": 30, "default": 1500, "best": 6000}

    @nn.compact
    def __call__(self, problem: Problem) -> Float[Array, "n n"]:
        """x + y, the score of each pair of nodes, null nodes included."""
        problem = published_problem(problem)
        nodes = PairAttention(self.attention_width, name="attention")(problem)
        # With both directions of each edge listed, C K_e C'ᵀ and F K_e F'ᵀ are equal.
        incident = pull(problem, jnp.ones_like(problem.node_gains)) / 2
        edges = jnp.broadcast_to(jnp.log(incident**2 + LOG_OFFSET)[..., None], nodes.shape)
        for layer, width in enumerate([self.width] * 6 + [2 * self.width] * 2):
            around = neighbour_sums(problem.source, nodes).swapaxes(0, 1)
            around = neighbour_sums(problem.target, around).swapaxes(0, 1)
            edges = TwoLayers(width, name=f"f_h{layer}")(jnp.concatenate([edges, around], -1))
            own = TwoLayers(width, name=f"f_v{layer}")(nodes)
            nodes = TwoLayers(width, name=f"f_u{layer}")(jnp.concatenate([edges, own], -1))
        return (nn.Dense(1, name="f_c")(nodes) + nn.Dense(1, name="f_e")(edges))[..., 0]

    def loss(self, problem: Problem, targets: Targets, key: PRNGKeyArray) -> Float[Array, ""]:
        """Minus Eq. 2 of the soft match, for each node."""
        square = published_problem(problem)
        soft = _doubly_stochastic(square, self(problem) / (2 * TEMPERATURE))
        return -soft_gain(square, soft) / jnp.sum(square.source.node_mask)

    def match(self, problem: Problem, key: PRNGKeyArray, draws: int) -> Int[Array, "n"]:
        square = published_problem(problem)
        scores = self(problem)
        filled = square.source.node_mask[:, None] & square.target.node_mask

        def decide(noise: Array) -> Array:
            soft = _doubly_stochastic(square, (scores + noise) / (2 * SAMPLING_TEMPERATURE))
            return assign(filled * (1 + soft))

        match = gumbel_search(square, decide, key, draws)[: len(problem.node_gains)]
        real = problem.source.node_mask & (match < jnp.sum(problem.target.node_mask))
        return jnp.where(real, match, -1)


def _doubly_stochastic(problem: Problem, scores: Float[Array, "n n"]) -> Float[Array, "n n"]:
    masks = problem.source.node_mask, problem.target.node_mask
    return jnp.exp(sinkhorn(scores, *masks, steps=20, partial=False))


def published_problem(problem: Problem) -> Problem:
    """The square problem whose `soft_gain` is the paper's Eq. 2.

    Null nodes fill up the smaller graph, and the node masks count them as real. Eq. 2 takes every
    edge in both directions, so `edge_gains` is twice K_e, and the paper's λ is λ / (2 − λ).
    """
    room = max(problem.node_gains.shape)
    source, target = _with_room(problem.source, room), _with_room(problem.target, room)
    counts = jnp.sum(source.node_mask), jnp.sum(target.node_mask)
    filled = jnp.arange(room) < jnp.maximum(*counts)
    real = source.node_mask[:, None] & target.node_mask
    apart = jnp.where(real, norms(source.nodes[:, None] - target.nodes), 0)
    apart = jnp.where(real, apart, jnp.trace(apart) / jnp.maximum(jnp.minimum(*counts), 1))

    edge_weight = problem.metric.edge_weight
    alone = srvf_norm(srvf(source.curves))[:, None] + srvf_norm(srvf(target.curves))
    unlike = alone - problem.edge_gains / jnp.maximum(edge_weight, _TINY)
    share = edge_weight / (2 - edge_weight)
    return problem._replace(
        source=source._replace(node_mask=filled),
        target=target._replace(node_mask=filled),
        node_gains=(1 - share) * _affinities(apart, filled[:, None] & filled),
        edge_gains=2 * share * _affinities(unlike, source.edge_mask[:, None] & target.edge_mask),
    )


def _affinities(distances: Float[Array, "a b"], mask: Array) -> Float[Array, "a b"]:
    return jnp.where(mask, 1 - distances / jnp.max(distances, where=mask, initial=_TINY), 0)


def _with_room(graph: PaddedGraph, room: int) -> PaddedGraph:
    extra = (0, room - len(graph.nodes))
    return graph._replace(
        nodes=jnp.pad(graph.nodes, (extra, (0, 0))), node_mask=jnp.pad(graph.node_mask, extra)
    )
