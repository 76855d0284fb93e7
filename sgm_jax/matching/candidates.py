"""Candidate scores: a first opinion on every node pair, good enough to rule most of them out.

With s = 0 at first, each round sets

    c(u, u′) = Σ over arcs u → v of max(0, max over arcs u′ → v′ of K_e + β s(v, v′))
    s = T · partial Sinkhorn((K_p + α c) / T)

c is taken from either graph's side, and the smaller counts. It is the most that a pair's edges can
add, in the manner of the bound of Gilmore (1962) and Lawler (1963).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sgm_jax.geometry.arrays import segment_max, segment_sum, stored
from sgm_jax.graphs.padded import PaddedGraph, arcs
from sgm_jax.matching.belief_propagation import LOG_LIMIT
from sgm_jax.matching.numerics import at_arc_pairs
from sgm_jax.matching.problem import Problem
from sgm_jax.matching.sinkhorn import partial_potentials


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
