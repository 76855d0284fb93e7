"""The affinities and the one-sided padding of the SGM-net paper (Liang et al., section II-A).

They serve to reproduce the paper. Unlike the gains in `affinities`, they do not turn d_g exactly
into an objective, and they force every node of the smaller graph into the match.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from sgm_jax.curves.srvf import srvf, srvf_norm
from sgm_jax.geometry.vectors import norms
from sgm_jax.graphs.padded import PaddedGraph
from sgm_jax.matching.problem import Problem

_TINY = 1e-12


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
