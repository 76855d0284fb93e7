"""The sparse association graph: candidate node pairs, linked where both graphs have an edge.

A match is a set of its vertices that share no node (Barrow and Burstall, 1976). Both the least
distance and the deformable match are found on one; they differ in what their gains mean.

For the least distance, candidate scores s rule most pairs out. From s = 0, each round sets

    c(u, u′) = Σ over arcs u → v of max(0, max over arcs u′ → v′ of K_e + β s(v, v′))
    s = T · partial Sinkhorn((K_p + α c) / T)

c is taken from either graph's side, and the smaller counts. It is the most that a pair's edges can
add, in the manner of the bound of Gilmore (1962) and Lawler (1963).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from sgm_jax.geometry.arrays import inverse_of, segment_max, segment_sum, stored, take
from sgm_jax.graphs.padded import TINY, PaddedGraph, arcs
from sgm_jax.matching.numerics import LOG_LIMIT, at_arc_pairs, select_best
from sgm_jax.matching.problem import FORBIDDEN, Problem
from sgm_jax.matching.sinkhorn import partial_potentials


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


class Shortlisting(NamedTuple):
    """Tuned on retinas and microglia, for how many pairs of the best known match are kept."""

    temperature: float = 0.25  # T, in units of gain
    shares: tuple[float, float] = (0.55, 0.75)  # α, in each of two rounds
    far_share: float = 0.8  # β
    sinkhorn_steps: int = 6


SHORTLISTING = Shortlisting()


def candidate_scores(problem: Problem) -> Float[Array, "n n2"]:
    """What each pair stands to gain, less what its two nodes could gain with other partners."""
    temperature, ceilings_after = SHORTLISTING.temperature * problem.unit, ceilings(problem)

    def next_round(index: int, worth: Array) -> Array:
        most = jnp.minimum(*ceilings_after(SHORTLISTING.far_share * worth))
        share = jnp.where(index == 0, *SHORTLISTING.shares)
        return temperature * partial_sinkhorn((problem.node_gains + share * most) / temperature)

    return jax.lax.fori_loop(0, 2, next_round, jnp.zeros_like(problem.node_gains))


def ceilings(problem: Problem) -> Callable[[Float[Array, "n n2"]], tuple[Array, Array]]:
    """Each graph's view of the most that a pair's edges add, given what their far ends add."""
    source, target = problem.source, problem.target
    gains = [_on_arcs(problem.edge_gains), _on_arcs(problem.edge_gains.T)]
    return lambda far: (
        ceiling(source, target, gains[0], far).T,
        ceiling(target, source, gains[1], far.T),
    )


def _on_arcs(gains: Float[Array, "m m2"]) -> Float[Array, "2m 2m2"]:
    """Each edge's gains for both of its arcs. Kept apart, this compiles to plain copies."""
    for axis in (1, 0):
        gains = jnp.concatenate([stored(gains)] * 2, axis)
    return stored(gains)


def ceiling(
    own: PaddedGraph, other: PaddedGraph, gains: Float[Array, "2m 2m2"], far: Float[Array, "n n2"]
) -> Float[Array, "n2 n"]:
    """What each pair gains if every arc at the other graph's node takes its best offer."""
    (tails, heads), (other_tails, other_heads) = arcs(own), arcs(other)
    offers = stored(at_arc_pairs(far, heads, other_heads) + gains)
    best = segment_max(offers, tails, len(own.nodes), 0)
    return segment_sum(best.T, other_tails, len(other.nodes))


def partial_sinkhorn(scores: Float[Array, "n n2"]) -> Float[Array, "n n2"]:
    """Rough log-probabilities of a soft match in which any node may stay unmatched."""
    scores = jnp.minimum(scores, LOG_LIMIT)
    # Rows go first, which is how SGM-net was trained.
    columns, rows = partial_potentials(scores.T, SHORTLISTING.sinkhorn_steps)
    return scores + rows[:, None] + columns
