"""Graph matching at a fixed pose, as the solvers see it: two topologies and their gains."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from sgm_jax.curves.elastic import edge_distances, sketched_products
from sgm_jax.curves.norms import safe_norm, safe_sqrt
from sgm_jax.curves.srvf import reverse, srvf, srvf_norm
from sgm_jax.errors import InputError
from sgm_jax.graphs.padded import PaddedGraph

FORBIDDEN = -1e4  # a node gain that rules its pair out
_NODE_SPACING = 0.25  # about how far apart rival partners of a node lie, at RMS radius 1


class Metric(NamedTuple):
    """d_g = λ (Σ matched d_e + Σ unmatched ‖q‖) + (1 − λ) (Σ matched ‖u − u'‖ + ε · unmatched).

    Both fields are traced, so changing them compiles nothing.
    """

    edge_weight: float = 0.5  # λ
    null_cost: float = 0.25  # ε, for graphs of RMS radius 1


def checked_metric(edge_weight: float, null_cost: float) -> Metric:
    """A metric from a user's numbers."""
    if not 0 <= edge_weight <= 1:
        raise InputError(f"The edge weight λ must be from 0 to 1, not {edge_weight}.")
    if not 0 <= null_cost <= 1000:
        raise InputError(f"The null cost ε must be from 0 to 1000, not {null_cost}.")
    return Metric(float(edge_weight), float(null_cost))


def node_gains(
    source: Float[Array, "n k"], target: Float[Array, "m k"], metric: Metric
) -> Float[Array, "n m"]:
    """K_p: what d_g saves by matching each node of one graph with each node of the other."""
    return gain_at(safe_norm(source[:, None] - target), metric)


def gain_at(apart: Float[Array, "*shape"], metric: Metric) -> Float[Array, "*shape"]:
    """(1 − λ)(2ε − D), the gain of two nodes that lie `apart`."""
    return (1 - metric.edge_weight) * (2 * metric.null_cost - apart)


def edge_gains(
    source: Float[Array, "n points k"], target: Float[Array, "m points k"], metric: Metric
) -> Float[Array, "n m"]:
    """K_e = λ(‖q‖ + ‖q'‖ − d_e) for each edge of one graph and each of the other.

    It is never negative, and zero for padding.
    """
    apart = jax.lax.map(
        lambda curve: edge_distances(jnp.broadcast_to(curve, target.shape), target), source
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
    norms = sum(jnp.sum(srvf_norm(srvf(graph.curves))) for graph in (source, target))
    mean_norm = norms / jnp.maximum(jnp.sum(source.edge_mask) + jnp.sum(target.edge_mask), 1)
    unit = jnp.maximum(metric.edge_weight * mean_norm, (1 - metric.edge_weight) * _NODE_SPACING)
    return Problem(source, target, nodes, edges, metric, jnp.maximum(unit, 1e-6))


class Steering(NamedTuple):
    """What is known about a match beyond the shapes."""

    node_bonus: Float[Array, "n n2"]  # added to the node gains; `FORBIDDEN` rules a pair out
    source_kinds: Int[Array, "m"]  # bit sets: two edges gain only if they share a bit
    target_kinds: Int[Array, "m2"]


def steer(problem: Problem, steering: Steering) -> Problem:
    alike = (steering.source_kinds[:, None] & steering.target_kinds) != 0
    return problem._replace(
        node_gains=problem.node_gains + steering.node_bonus,
        edge_gains=jnp.where(alike, problem.edge_gains, 0),
    )


def arcs(graph: PaddedGraph) -> tuple[Int[Array, "2m"], Int[Array, "2m"]]:
    """Tails and heads of the directed edges. Arc e is edge e, and arc m + e is its reverse."""
    starts, ends = jnp.unstack(jnp.asarray(graph.edges), axis=1)
    return jnp.concatenate([starts, ends]), jnp.concatenate([ends, starts])
