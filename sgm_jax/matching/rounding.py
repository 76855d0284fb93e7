"""From odds to matches, and from several matches to one that is at least as good as each.

Rounding is greedy, by locally dominant pairs (Preis, 1999). Fusion is the simplest fusion move
(Lempitsky et al., 2010): where two matches differ, each independent group takes the better.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from sgm_jax.geometry.arrays import (
    AnyArray,
    inverse_of,
    lowest_row,
    namespace,
    ranked,
    repeat,
    segment_max,
    segment_sum,
    take,
)
from sgm_jax.geometry.components import lowest_connected
from sgm_jax.matching.association import Association
from sgm_jax.matching.problem import Problem, Sizes

_LEAST_ODDS = 0.15
_TURNS = 3
_CHOSEN = np.iinfo(np.int32).max


class Solution(NamedTuple):
    """A match, and the gain that it collects at each node and edge of the source."""

    match: Int[AnyArray, " n"]
    node_gains: Float[AnyArray, " n"]
    edge_gains: Float[AnyArray, " m"]


def empty_solution(problem: Problem) -> Solution:
    nodes, edges = (
        jnp.zeros_like(problem.node_gains[:, 0]),
        jnp.zeros_like(problem.edge_gains[:, 0]),
    )
    return Solution(jnp.full(len(nodes), -1, jnp.int32), nodes, edges)


def dominant_pairs(
    association: Association, sizes: Sizes, odds: Float[AnyArray, "pairs *runs"], least: float
) -> Bool[AnyArray, "pairs *runs"]:
    """The pairs with odds above `least` that beat all their rivals who are still in the running."""
    xp, sides = namespace(odds), list(zip(association[:2], sizes.nodes, strict=True))

    def turn(_: int, ranks: AnyArray) -> AnyArray:
        """Winners get the top rank, and the rivals of earlier winners drop out."""
        best = xp.maximum(*(take(segment_max(ranks, at, size, -1), at) for at, size in sides))
        losers = xp.where(best == _CHOSEN, -1, ranks)
        return xp.where((ranks == best) & (ranks >= 0), _CHOSEN, losers)

    ranks = xp.where(association.pair_mask & (odds > least).T, ranked(odds).T, -1).T
    return repeat(xp, 2 * _TURNS - 1, turn, ranks) == _CHOSEN


def round_odds(
    problem: Problem, association: Association, odds: Float[Array, "pairs runs"]
) -> Solution:
    """A solution for each run, on a leading axis."""
    chosen = dominant_pairs(association, problem.sizes, odds, _LEAST_ODDS)
    nodes, edges = len(problem.node_gains), len(problem.edge_gains)
    linked = jnp.logical_and(*take(chosen, association.ends))
    partners = chosen * (association.target_nodes[:, None] + 1)
    return Solution(
        segment_sum(partners, association.source_nodes, nodes).T - 1,
        segment_sum(chosen * association.pair_gains[:, None], association.source_nodes, nodes).T,
        segment_sum(linked * association.link_gains[:, None], association.source_arcs[0], edges).T,
    )


def fuse(edges: Int[AnyArray, "m 2"], target_size: int, old: Solution, new: Solution) -> Solution:
    """Split the nodes where two solutions differ into independent groups; each takes its best."""
    xp, size = namespace(old.match, new.match), len(old.match)
    nodes, starts, finishes = xp.arange(size), edges[:, 0], edges[:, 1]
    differs = old.match != new.match
    holder = xp.where(old.match >= 0, inverse_of(new.match, target_size)[old.match], -1)
    tied = take(differs, starts) & take(differs, finishes) & (old.edge_gains + new.edge_gains > 0)
    groups = lowest_connected(
        xp.concatenate([starts, nodes]),
        xp.concatenate([xp.where(tied, finishes, starts), xp.where(holder >= 0, holder, nodes)]),
        size,
    )
    of_edges = take(groups, xp.where(take(differs, starts), starts, finishes))
    groups = xp.concatenate([groups, of_edges])
    changes = xp.concatenate([new.node_gains - old.node_gains, new.edge_gains - old.edge_gains])
    better = take(segment_sum(changes, groups, size), groups) > 0
    return Solution(
        xp.where(better[:size], new.match, old.match),
        xp.where(better[:size], new.node_gains, old.node_gains),
        xp.where(better[size:], new.edge_gains, old.edge_gains),
    )


def fuse_all(problem: Problem, best: Solution, others: Solution) -> Solution:
    """`best`, fused with each solution on the leading axis of `others`."""

    def step(best: Solution, other: Solution) -> tuple[Solution, None]:
        return fuse(problem.source.edges, len(problem.target.nodes), best, other), None

    return jax.lax.scan(step, best, others)[0]


def fill(problem: Problem, match: Int[Array, "n"]) -> Int[Array, "n"]:
    """Pair off the nodes that a match leaves out, nearest first, for as long as that gains."""
    target_size = len(problem.target.nodes)

    def step(state: tuple[Array, Array]) -> tuple[Array, Bool[Array, ""]]:
        match, _ = state
        vacant = inverse_of(match, target_size) < 0
        gains = jnp.where((match < 0)[:, None] & vacant, problem.node_gains, 0)
        best = jnp.max(gains, axis=1)
        wanted, ranks = lowest_row((best[:, None] - gains).T), ranked(best)
        wins = (best > 0) & (ranks == take(segment_max(ranks, wanted, target_size, -1), wanted))
        return jnp.where(wins, wanted, match), jnp.any((best > 0) & ~wins)

    return jax.lax.while_loop(lambda state: state[1], step, (match, jnp.bool_(True)))[0]
