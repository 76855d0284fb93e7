"""The sparse association graph: candidate node pairs, linked where both graphs have an edge.

A match is a set of its vertices that share no node (Barrow and Burstall, 1976). Both the least
distance and the deformable match are found on one; they differ in what their gains mean.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from sgm_jax.geometry.arrays import inverse_of, stored, take
from sgm_jax.graphs.padded import TINY, arcs
from sgm_jax.matching.numerics import at_arc_pairs, select_best
from sgm_jax.matching.problem import FORBIDDEN, Problem


class Association(NamedTuple):
    """A match gains from each pair that it holds, and from each link that joins two of them.

    Link l has two ends. End 0 is at the pair that holds the start of the source's edge.
    Padding has valid indices, `FORBIDDEN` pair gains and zero link gains.
    """

    source_nodes: Int[Array, "pairs"]
    target_nodes: Int[Array, "pairs"]
    pair_gains: Float[Array, "pairs"]
    pair_mask: Bool[Array, "pairs"]
    ends: Int[Array, "2 links"]  # the pair at each end
    source_arcs: Int[Array, "2 links"]  # the source's arc that leaves that pair along the link
    target_arcs: Int[Array, "2 links"]
    link_gains: Float[Array, "links"]
    link_mask: Bool[Array, "links"]


class Budget(NamedTuple):
    """How many pairs and links to keep for each node."""

    pairs: int
    links: int


class Kept(NamedTuple):
    """Where each pair and link of a narrowed association graph stood in the wider one."""

    pairs: Int[Array, "pairs"]
    links: Int[Array, "links"]


def associate(problem: Problem, scores: Float[Array, "n n2"], budget: Budget) -> Association:
    """The association graph on the allowed pairs that score best."""
    scores = jnp.where(problem.allowed, scores, -jnp.inf)
    at, pair_mask = _best_pairs(problem, scores.ravel(), budget)
    numbers = _numbers(at, pair_mask, scores.size).reshape(scores.shape)
    scores = jnp.where(numbers >= 0, scores, -jnp.inf)

    starts, finishes = jnp.unstack(jnp.asarray(problem.source.edges), axis=1)
    tails, heads = arcs(problem.target)
    link_scores = at_arc_pairs(scores, starts, tails) + at_arc_pairs(scores, finishes, heads)
    gains = stored(jnp.concatenate([problem.edge_gains] * 2, axis=1))
    link_scores = jnp.where(gains > 0, link_scores, -jnp.inf)
    link_at, link_mask = _best_links(problem, link_scores.ravel(), budget)

    edge, arc = jnp.divmod(link_at, len(tails))
    source_arcs = jnp.stack([edge, edge + len(starts)])
    target_arcs = jnp.stack([arc, (arc + len(tails) // 2) % len(tails)])
    ends = numbers[take(arcs(problem.source)[0], source_arcs), take(tails, target_arcs)]
    return Association(
        *jnp.divmod(at, scores.shape[1]),
        jnp.where(pair_mask, take(problem.node_gains.ravel(), at), FORBIDDEN),
        pair_mask,
        jnp.maximum(ends, 0),
        source_arcs,
        target_arcs,
        jnp.where(link_mask, take(gains.ravel(), link_at), 0),
        link_mask,
    )


def narrow(
    problem: Problem,
    wide: Association,
    scores: Float[Array, "pairs"],
    budget: Budget,
    link_scores: Float[Array, "links"] | None = None,
) -> tuple[Association, Kept]:
    """The part of an association graph that scores best. By default a link scores as its ends."""
    scores = jnp.where(wide.pair_mask, scores, -jnp.inf)
    pairs, pair_mask = _best_pairs(problem, scores, budget)
    ends = take(_numbers(pairs, pair_mask, len(scores)), wide.ends)
    whole = wide.link_mask & (ends[0] >= 0) & (ends[1] >= 0)
    link_scores = jnp.add(*take(scores, wide.ends)) if link_scores is None else link_scores
    links, link_mask = _best_links(problem, jnp.where(whole, link_scores, -jnp.inf), budget)
    return Association(
        take(wide.source_nodes, pairs),
        take(wide.target_nodes, pairs),
        jnp.where(pair_mask, take(wide.pair_gains, pairs), FORBIDDEN),
        pair_mask,
        jnp.maximum(ends[:, links], 0),
        wide.source_arcs[:, links],
        wide.target_arcs[:, links],
        jnp.where(link_mask, take(wide.link_gains, links), 0),
        link_mask,
    ), Kept(pairs, links)


def _best_pairs(
    problem: Problem, scores: Float[Array, "entries"], budget: Budget
) -> tuple[Int[Array, "room"], Bool[Array, "room"]]:
    """The best pairs. Their count follows the real nodes, so that padding changes nothing."""
    room = min(budget.pairs * max(problem.node_gains.shape), len(scores))
    return select_best(scores, budget.pairs * jnp.maximum(problem.size, TINY), room)


def _best_links(
    problem: Problem, scores: Float[Array, "entries"], budget: Budget
) -> tuple[Int[Array, "room"], Bool[Array, "room"]]:
    """The best links. A graph with many edges for its nodes gets more."""
    edges = sum(jnp.sum(graph.edge_mask) for graph in (problem.source, problem.target)) // 2
    count = jnp.maximum(jnp.maximum(problem.size, TINY), 3 * edges // 4)
    room = max(*problem.node_gains.shape, 3 * max(problem.edge_gains.shape) // 4)
    return select_best(scores, budget.links * count, min(budget.links * room, len(scores)))


def _numbers(at: Int[Array, "room"], mask: Bool[Array, "room"], size: int) -> Int[Array, "size"]:
    """The inverse of a selection: each entry's place in it, or -1."""
    return inverse_of(jnp.where(mask, at, size), size)
