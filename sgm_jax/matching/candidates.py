"""A first opinion on every node pair, good enough to rule most of them out."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float

from sgm_jax.graphs.padded import PaddedGraph
from sgm_jax.matching.indexing import at_arc_pairs, totals
from sgm_jax.matching.problem import Problem, arcs
from sgm_jax.matching.ratio import ratio

_TEMPERATURE = 0.25
_SHARES = (0.55, 0.75)  # of its ceiling that a pair is credited with, in each round
_FAR_SHARE = 0.8


def promise(problem: Problem) -> Float[Array, "n n2"]:
    """What each pair stands to gain, less what its two nodes could gain with other partners.

    A pair is credited with its own gain, and with part of the most that its edges could add.
    From the second round on, an edge is also charged for the promise of the pair at its far end.
    """
    temperature, ceilings_after = _TEMPERATURE * problem.unit, ceilings(problem)

    def next_round(index: int, worth: Array) -> Array:
        most = jnp.minimum(*ceilings_after(_FAR_SHARE * worth))
        share = jnp.where(index == 0, *_SHARES)
        return temperature * less_prices((problem.node_gains + share * most) / temperature)

    return jax.lax.fori_loop(0, len(_SHARES), next_round, jnp.zeros_like(problem.node_gains))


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
        gains = jnp.concatenate([jax.lax.optimization_barrier(gains)] * 2, axis)
    return jax.lax.optimization_barrier(gains)


def ceiling(
    own: PaddedGraph, other: PaddedGraph, gains: Float[Array, "2m 2m2"], far: Float[Array, "n n2"]
) -> Float[Array, "n2 n"]:
    """What each pair gains if every arc at the other graph's node takes its best offer."""
    (tails, heads), (other_tails, other_heads) = arcs(own), arcs(other)
    offers = jax.lax.optimization_barrier(at_arc_pairs(far, heads, other_heads) + gains)
    best = jnp.maximum(jraph.segment_max(offers, tails, len(own.nodes)), 0)
    return totals(best.T, other_tails, len(other.nodes))


def less_prices(scores: Float[Array, "n n2"]) -> Float[Array, "n n2"]:
    """Scores less each node's price, from a few steps of partial matching.

    Clipped scores are safe outside the log domain, where a step is two products with a vector
    and costs a tenth as much as one of `sinkhorn`.
    """
    weights = jnp.exp(jnp.minimum(scores, 60))

    def step(_: int, vacancies: tuple[Array, Array]) -> tuple[Array, Array]:
        rows = ratio(1.0, 1 + jnp.dot(weights, vacancies[1], precision="highest"))
        return rows, ratio(1.0, 1 + jnp.dot(rows, weights, precision="highest"))

    rows, columns = jax.lax.fori_loop(0, 6, step, tuple(map(jnp.ones, scores.shape)))
    return jnp.minimum(scores, 60) + jnp.log(rows)[:, None] + jnp.log(columns)
