"""The graph distance d_g under a given match, and the pose at which it is least.

    d_g = λ (Σ matched d_e + Σ unmatched ‖q‖) + (1 − λ) (Σ matched ‖u − u′‖ + ε · unmatched nodes)

It follows Liang et al. (SGM-net); docs/architecture.md says where it departs from them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from sgm_jax.curves.elastic import edge_distances
from sgm_jax.curves.srvf import reverse, srvf, srvf_norm
from sgm_jax.errors import InputError
from sgm_jax.geometry.arrays import AnyArray, find, inverse_of, matmul, namespace, take, widened
from sgm_jax.geometry.components import edge_keys
from sgm_jax.geometry.transforms import Pose, procrustes
from sgm_jax.geometry.vectors import norms, safe_sqrt
from sgm_jax.graphs.padded import PaddedGraph
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.matching.metric import Metric


class Distance(NamedTuple):
    """d_g, and what it is made of. The two parts are weighted, and add up to `total`."""

    total: Float[Array, ""]
    node_part: Float[Array, ""]
    edge_part: Float[Array, ""]
    empty: Float[Array, ""]  # d_g if nothing were matched
    edge_match: Int[Array, "m"]  # the target's edge, or -1
    edge_distances: Float[Array, "m"]  # d_e to that edge, or ‖q‖ if there is none


def match_edges(
    source: PaddedGraph | ShapeGraph, target: PaddedGraph | ShapeGraph, match: Int[AnyArray, " n"]
) -> Int[AnyArray, " m"]:
    """For each edge of the source, the target's edge between the partners of its ends, or -1.

    Padding joins node 0 to itself, as no real edge does.
    """
    xp, size = namespace(match, source.edges, target.edges), len(target.nodes)
    if xp is not np and size * size > np.iinfo(np.int32).max:
        raise InputError(f"match_edges takes up to 46,340 nodes with padding, not {size:,}.")
    known, ends = edge_keys(xp.asarray(target.edges), size), take(match, source.edges)
    order = xp.argsort(known)
    found = find(take(known, order), edge_keys(ends, size))  # a key is negative without partners
    return xp.where(ends[:, 0] != ends[:, 1], xp.append(order, -1)[found], -1)


def graph_distance(
    source: PaddedGraph,
    target: PaddedGraph,
    match: Int[Array, "n"],
    metric: Metric,
    edge_match: Int[Array, "m"] | None = None,
) -> Distance:
    """d_g of two graphs as they lie. `match` gives the target's node, or -1, for each node.

    Pass the result of `match_edges` if it is at hand.
    """
    source, target, match = jax.tree.map(jnp.asarray, (source, target, match))
    edge_match = match_edges(source, target, match) if edge_match is None else edge_match
    matched = source.node_mask & (match >= 0)
    node_count = jnp.sum(source.node_mask) + jnp.sum(target.node_mask)
    apart = jnp.sum(norms(widened(source.nodes) - target.nodes[match]), where=matched)
    nodes = apart + metric.null_cost * (node_count - 2 * jnp.sum(matched))

    own, other = srvf_norm(srvf(source.curves)), srvf_norm(srvf(target.curves))
    warped = edge_distances(source.curves, target.curves[edge_match], edge_match >= 0)
    costs = jnp.where(edge_match >= 0, warped, own)
    left = target.edge_mask & (inverse_of(jnp.asarray(edge_match), len(other)) < 0)
    edges = jnp.sum(costs, where=source.edge_mask) + jnp.sum(other, where=left)
    node_part, edge_part = (1 - metric.edge_weight) * nodes, metric.edge_weight * edges
    all_edges = jnp.sum(own, where=source.edge_mask) + jnp.sum(other, where=target.edge_mask)
    empty = (
        1 - metric.edge_weight
    ) * metric.null_cost * node_count + metric.edge_weight * all_edges
    return Distance(node_part + edge_part, node_part, edge_part, empty, edge_match, costs)


def refit(
    source: PaddedGraph,
    target: PaddedGraph,
    match: Int[Array, "n"],
    edge_match: Int[Array, "m"],
    pose: Pose,
    metric: Metric,
    steps: int,
) -> Pose:
    """The pose near this one at which a match costs least, were its curves not warped.

    d_g sums distances and not their squares, so Procrustes is repeated with weights of one over
    the distance (Weiszfeld, 1937). That also keeps a few wrong pairs from pulling the pose off.
    """
    partners = target.nodes[match]
    own, other = srvf(source.curves), srvf(target.curves[edge_match])
    along = target.edges[edge_match, 0] == match[source.edges[:, 0]]
    other = jnp.where(along[:, None, None], other, reverse(other))
    total, products = jnp.sum(own**2 + other**2, axis=(1, 2)), matmul(other.mT, own)

    def step(index: int, pose: Pose) -> Pose:
        floor = jnp.asarray(0.03 * 0.4**index, total.dtype)
        apart = norms(pose.apply(source.nodes) - partners)
        weights = jnp.where(match >= 0, (1 - metric.edge_weight + 1e-6) / (apart + floor), 0)
        apart = safe_sqrt(total - 2 * jnp.sum(products * pose.rotation, axis=(1, 2)))
        edge_weights = jnp.where(edge_match >= 0, metric.edge_weight / (apart + floor), 0)
        turning = jnp.sum(edge_weights[:, None, None] * products, axis=0)
        return procrustes(source.nodes, partners, weights, pose, turning)

    return jax.lax.fori_loop(0, steps, step, pose)
