"""Graph matching at a fixed pose, as the solvers see it: two topologies and their gains.

The affinities are gains: d_g of a match is d_g of the empty match, less K_p for each two matched
nodes and K_e for each two matched edges. That is the quadratic assignment of Lawler (1963).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from sgm_jax.curves.elastic import edge_distances, sketched_products
from sgm_jax.curves.srvf import reverse, srvf, srvf_norm
from sgm_jax.geometry.arrays import widened
from sgm_jax.geometry.vectors import norms, safe_sqrt
from sgm_jax.graphs.padded import PaddedGraph
from sgm_jax.matching.metric import Metric
from sgm_jax.runtime.compilation import on_accelerator

_ROWS_AT_ONCE = 32  # of exact edge gains, on an accelerator
FORBIDDEN = -1e4  # a node gain that rules its pair out
_NODE_SPACING = 0.25  # about how far apart rival partners of a node lie, at RMS radius 1


def node_gains(
    source: Float[Array, "n k"], target: Float[Array, "m k"], metric: Metric
) -> Float[Array, "n m"]:
    """K_p = (1 − λ)(2ε − ‖u − u′‖) for each node u of one graph and each u′ of the other."""
    apart = norms(widened(source)[:, None] - target)
    return (1 - metric.edge_weight) * (2 * metric.null_cost - apart)


def edge_gains(
    source: Float[Array, "n points k"], target: Float[Array, "m points k"], metric: Metric
) -> Float[Array, "n m"]:
    """K_e = λ(‖q‖ + ‖q′‖ − d_e) for each edge of one graph and each of the other.

    It is never negative, and zero for padding.
    """
    apart = jax.lax.map(
        lambda curve: edge_distances(jnp.broadcast_to(curve, target.shape), target),
        source,
        batch_size=_ROWS_AT_ONCE if on_accelerator() else None,
    )
    alone = srvf_norm(srvf(source))[:, None] + srvf_norm(srvf(target))
    return metric.edge_weight * (alone - apart)


def quick_edge_gains(
    source: Float[Array, "n points k"], target: Float[Array, "m points k"], metric: Metric
) -> Float[Array, "n m"]:
    """An estimate of `edge_gains` at a few hundredths of its cost, good enough to choose by."""
    first, second = srvf(source), srvf(target)
    products = sketched_products(first, jnp.concatenate([second, reverse(second)]))
    best = jnp.maximum(*jnp.split(products, 2, axis=1))
    own, other = srvf_norm(first)[:, None], srvf_norm(second)
    gains = metric.edge_weight * (own + other - safe_sqrt(own**2 + other**2 - 2 * best))
    return 1.03 * gains  # a few warps fall short of the best one by about this much


class Sizes(NamedTuple):
    """The nodes and the edges of the source and of the target, with any padding."""

    nodes: tuple[int, ...]
    edges: tuple[int, ...]


class Problem(NamedTuple):
    """Choose node pairs, no node twice, for the most gain from pairs and from matched edges."""

    source: PaddedGraph
    target: PaddedGraph
    node_gains: Float[Array, "n n2"]  # K_p; `FORBIDDEN` for padding
    edge_gains: Float[Array, "m m2"]  # K_e; zero for padding
    metric: Metric
    unit: Float[Array, ""]  # a typical gain, by which solvers set their temperatures

    @property
    def size(self) -> Int[Array, ""]:
        """The mean number of real nodes."""
        return (jnp.sum(self.source.node_mask) + jnp.sum(self.target.node_mask) + 1) // 2

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.node_gains.shape, self.edge_gains.shape)

    @property
    def allowed(self) -> Bool[Array, "n n2"]:
        return self.node_gains > FORBIDDEN / 2


def build_problem(
    source: PaddedGraph, target: PaddedGraph, metric: Metric, *, exact: bool = False
) -> Problem:
    """The problem of minimising d_g. Unless `exact`, edge gains are quick estimates."""
    real = source.node_mask[:, None] & target.node_mask
    nodes = jnp.where(real, node_gains(source.nodes, target.nodes, metric), FORBIDDEN)
    edges = (edge_gains if exact else quick_edge_gains)(source.curves, target.curves, metric)
    edges = jnp.where(source.edge_mask[:, None] & target.edge_mask, edges, 0)
    total = sum(jnp.sum(srvf_norm(srvf(graph.curves))) for graph in (source, target))
    mean_norm = total / jnp.maximum(jnp.sum(source.edge_mask) + jnp.sum(target.edge_mask), 1)
    unit = jnp.maximum(metric.edge_weight * mean_norm, (1 - metric.edge_weight) * _NODE_SPACING)
    return Problem(source, target, nodes, edges, metric, jnp.maximum(unit, 1e-6))
