"""A ceiling on the gain of every match, from the dual of the linear relaxation.

The relaxation has a share of each pair and of each link. An arc at a pair's node carries at most
the pair's share of links. Put a price on each such slot, so that the four slots of every link
cost at least what the link gains. Then no match gains more than the best assignment in which a
pair earns its own gain and the prices of its slots. Any such prices give a proof; good ones come
from the primal-dual method of Chambolle and Pock (2011), with diagonal step sizes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sgm_jax.geometry.arrays import segment_max, segment_sum, take
from sgm_jax.graphs.padded import arcs
from sgm_jax.matching.problem import Problem


class _Shares(NamedTuple):
    pairs: Float[Array, "n n2"]
    links: Float[Array, "m 2m2"]  # an edge of the source, and an arc of the target


class _Prices(NamedTuple):
    source_nodes: Float[Array, "n"]
    target_nodes: Float[Array, "n2"]
    source_slots: Float[Array, "2m n2"]  # an arc, and the partner of its tail
    target_slots: Float[Array, "2m2 n"]


def pair_ceilings(problem: Problem, steps: int) -> Float[Array, "n n2"]:
    """Earnings of pairs, whose best assignment is worth at least as much as any match gains."""
    gains = _Shares(problem.node_gains, jnp.tile(problem.edge_gains, 2))
    real = _Shares(1.0 * problem.allowed, 1.0 * (gains.links > 0))
    tails, target_tails = arcs(problem.source)[0], arcs(problem.target)[0]
    size, target_size = problem.node_gains.shape
    real_arcs = [
        jnp.tile(graph.edge_mask, 2)[:, None] for graph in (problem.source, problem.target)
    ]

    def loads(shares: _Shares, sign: int = -1) -> _Prices:
        """The left side of each constraint. With `sign` 1, that of the absolute matrix."""
        both = jnp.concatenate([shares.links, jnp.roll(shares.links, len(target_tails) // 2, 1)])
        return _Prices(
            jnp.sum(shares.pairs, axis=1),
            jnp.sum(shares.pairs, axis=0),
            real_arcs[0]
            * (segment_sum(both.T, target_tails, target_size).T + sign * take(shares.pairs, tails)),
            real_arcs[1]
            * (segment_sum(both, tails, size).T + sign * take(shares.pairs.T, target_tails)),
        )

    def costs(prices: _Prices, sign: int = -1) -> _Shares:
        """The transpose of `loads`, which is linear."""
        return jax.vjp(lambda shares: loads(shares, sign), gains)[1](prices)[0]

    weights = loads(real, 1)
    scale = 1.5 * problem.unit  # of prices, as against shares
    share_steps = jax.tree.map(
        lambda w: 1 / (scale * jnp.maximum(w, 1)), costs(jax.tree.map(jnp.ones_like, weights), 1)
    )
    price_steps = jax.tree.map(lambda w: scale / jnp.maximum(w, 1), weights)

    def step(_: int, state: tuple[_Shares, _Prices]) -> tuple[_Shares, _Prices]:
        shares, prices = state
        new = jax.tree.map(
            lambda x, s, g, c: jnp.maximum(x + s * (g - c), 0),
            shares,
            share_steps,
            gains,
            costs(prices),
        )
        load = loads(jax.tree.map(lambda new, old: 2 * new - old, new, shares))
        excess = load._replace(
            source_nodes=load.source_nodes - 1, target_nodes=load.target_nodes - 1
        )
        return new, jax.tree.map(
            lambda p, s, e: jnp.maximum(p + s * e, 0), prices, price_steps, excess
        )

    prices = jax.lax.fori_loop(0, steps, step, jax.tree.map(jnp.zeros_like, (gains, weights)))[1]
    prices = prices._replace(
        source_nodes=0 * prices.source_nodes, target_nodes=0 * prices.target_nodes
    )
    unpaid = jnp.maximum(gains.links - costs(prices).links, 0) / 2
    unpaid = jnp.concatenate([unpaid, jnp.roll(unpaid, len(target_tails) // 2, 1)])
    top_up = segment_max(unpaid.T, target_tails, target_size, 0).T
    return gains.pairs - costs(prices._replace(source_slots=prices.source_slots + top_up)).pairs
