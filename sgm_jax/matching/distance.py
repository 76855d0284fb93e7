"""The graph distance d_g under a given match."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sgm_jax.curves.elastic import edge_distances
from sgm_jax.curves.norms import safe_norm
from sgm_jax.curves.srvf import srvf, srvf_norm
from sgm_jax.errors import InputError
from sgm_jax.graphs.padded import PaddedGraph
from sgm_jax.matching.problem import Metric


class Distance(NamedTuple):
    """d_g, and what it is made of. The two parts are weighted, and add up to `total`."""

    total: Float[Array, ""]
    node_part: Float[Array, ""]
    edge_part: Float[Array, ""]
    empty: Float[Array, ""]  # d_g if nothing were matched
    edge_match: Int[Array, "m"]  # the target's edge, or -1
    edge_distances: Float[Array, "m"]  # d_e to that edge, or ‖q‖ if there is none


def match_edges(
    source: PaddedGraph, target: PaddedGraph, match: Int[Array, "n"]
) -> Int[Array, "m"]:
    """For each edge of the source, the target's edge between the partners of its ends, or -1."""
    size = len(target.nodes)
    if size * size > jnp.iinfo(jnp.int32).max:
        raise InputError(f"match_edges takes up to 46,340 nodes with padding, not {size:,}.")

    def keys(ends: Array) -> Array:
        return jnp.minimum(ends[:, 0], ends[:, 1]) * size + jnp.maximum(ends[:, 0], ends[:, 1])

    known = jnp.where(target.edge_mask, keys(target.edges), size * size)
    order = jnp.argsort(known)
    wanted = keys(match[source.edges])  # negative if an end is unmatched
    found = order.at[jnp.searchsorted(known[order], wanted)].get(mode="clip")
    return jnp.where(source.edge_mask & (known[found] == wanted), found, -1)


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
    edge_match = match_edges(source, target, match) if edge_match is None else edge_match
    matched = source.node_mask & (match >= 0)
    node_count = jnp.sum(source.node_mask) + jnp.sum(target.node_mask)
    apart = jnp.sum(safe_norm(source.nodes - target.nodes[match]), where=matched)
    nodes = apart + metric.null_cost * (node_count - 2 * jnp.sum(matched))

    own, other = srvf_norm(srvf(source.curves)), srvf_norm(srvf(target.curves))
    warped = edge_distances(source.curves, target.curves[edge_match], edge_match >= 0)
    costs = jnp.where(edge_match >= 0, warped, own)
    left = (
        jnp.asarray(target.edge_mask)
        .at[edge_match]
        .set(False, mode="drop", wrap_negative_indices=False)
    )
    edges = jnp.sum(costs, where=source.edge_mask) + jnp.sum(other, where=left)
    all_edges = jnp.sum(own, where=source.edge_mask) + jnp.sum(other, where=target.edge_mask)

    node_weight, edge_weight = 1 - metric.edge_weight, metric.edge_weight
    node_part, edge_part = node_weight * nodes, edge_weight * edges
    empty = node_weight * metric.null_cost * node_count + edge_weight * all_edges
    return Distance(node_part + edge_part, node_part, edge_part, empty, edge_match, costs)
