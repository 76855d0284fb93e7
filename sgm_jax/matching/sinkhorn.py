"""Soft matches by Sinkhorn's scaling (1964), in the log domain.

The soft match is P = exp(S + u + v), with a potential u for each row of the scores S and v for each
column. A step sets v so that the columns have the right sums, and then u for the rows:

    v_j = −log(Σ_i exp(S_ij + u_i) + z_j),    u_i = −log(Σ_j exp(S_ij + v_j) + z_i)

z is the weight of having no partner. Between two evaluations of P, a few steps are taken as
products of P with vectors, which are then absorbed into the potentials (Schmitzer, 2019). That is
as safe as a log-sum-exp in every step, and far cheaper.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from sgm_jax.geometry.arrays import matmul, widened
from sgm_jax.matching.numerics import ratio

LOG_ZERO = -1e9  # finite, so that a row of nothing but padding gives no NaN
_BLOCK = 6  # steps between absorptions; each changes a scale by at most the number of rows
_TINY = 1e-30

Potentials = tuple[Float[Array, " n"], Float[Array, " m"]]


class SoftMatch(NamedTuple):
    """What `solve_sinkhorn` found."""

    log_match: Float[Array, "n m"]
    error: Float[Array, ""]  # the most by which a column's sum, with its z, still differed from 1
    converged: Bool[Array, ""]


def sinkhorn(
    scores: Float[Array, "n m"],
    row_mask: Bool[Array, "n"],
    column_mask: Bool[Array, "m"],
    *,
    steps: int = 20,
    partial: bool = True,
) -> Float[Array, "n m"]:
    """The log of a soft match: exp(scores), with rows and columns rescaled in turn.

    With `partial`, each row and column may also stay unmatched, at a score of zero, and so sums
    to at most 1. Without, the shorter side sums to 1 and the longer to at most 1, as if the
    shorter were filled up with null nodes. These bounds hold after any number of steps, except
    that a sum may stay below 1 where scores of −∞ leave no room. Those scores and masked entries
    come back as `LOG_ZERO`, or as the least value of a type that cannot hold it.
    """
    return solve_sinkhorn(scores, row_mask, column_mask, steps=steps, partial=partial).log_match


def solve_sinkhorn(
    scores: Float[Array, "n m"],
    row_mask: Bool[Array, "n"],
    column_mask: Bool[Array, "m"],
    *,
    steps: int = 20,
    partial: bool = True,
    tolerance: float = 1e-3,
) -> SoftMatch:
    """As `sinkhorn`, with how far the steps were from their fixed point, and if that is little."""
    dtype, scores = jnp.result_type(scores, 1.0), widened(jnp.asarray(scores))
    masks = jnp.asarray(row_mask), jnp.asarray(column_mask)
    allowed = masks[0][:, None] & masks[1] & (scores > LOG_ZERO)
    scores = jnp.where(allowed, scores, LOG_ZERO)
    if partial:
        rows, columns = partial_potentials(scores, steps)
        log_match, nulls = scores + rows[:, None] + columns, jnp.exp(columns)
    else:
        log_match, nulls = _balanced(scores, allowed, masks, steps)
    sums = jnp.sum(jnp.exp(log_match), axis=0) + nulls
    error = jnp.max(jnp.abs(sums - 1), where=jnp.any(allowed, axis=0), initial=0)
    log_match = _at_most_one(log_match) if partial else _filled(log_match, allowed, masks)
    least = max(LOG_ZERO, float(jnp.finfo(dtype).min))
    log_match = jnp.where(allowed, jnp.maximum(log_match, least), least)
    return SoftMatch(log_match.astype(dtype), error, error < tolerance)


def partial_potentials(scores: Float[Array, "n m"], steps: int) -> Potentials:
    """u and v after so many steps, when every row and column may stay unmatched: z = 1."""

    def block(index: int, potentials: Potentials) -> Potentials:
        nulls = jnp.exp(potentials[0]), jnp.exp(potentials[1])
        return _rescaled(scores, potentials, nulls, _BLOCK, wanted=steps - index * _BLOCK)

    highest = jax.lax.stop_gradient(jnp.max(scores, axis=0, initial=0))
    start = jnp.zeros(len(scores), scores.dtype), -highest
    return jax.lax.fori_loop(0, -(-steps // _BLOCK), block, start)


def _rescaled(
    scores: Array, potentials: Potentials, nulls: Potentials, steps: int, wanted: int = 1
) -> Potentials:
    """The potentials after the `wanted` first of so many steps. `nulls` are z·exp(potential)."""
    soft = jnp.exp(scores + potentials[0][:, None] + potentials[1])

    def step(index: int, scales: Potentials) -> Potentials:
        columns = ratio(1.0, matmul(scales[0], soft) + nulls[1] + _TINY)
        rows = ratio(1.0, matmul(soft, columns) + nulls[0] + _TINY)
        return jnp.where(index < wanted, rows, scales[0]), jnp.where(
            index < wanted, columns, scales[1]
        )

    ones = jnp.ones_like(potentials[0]), jnp.ones_like(potentials[1])
    rows, columns = jax.lax.fori_loop(0, steps, step, ones)
    return potentials[0] + jnp.log(rows), potentials[1] + jnp.log(columns)


def _balanced(scores: Array, allowed: Array, masks: tuple, steps: int) -> tuple[Array, Array]:
    """log P, and each column's share of the null rows, when only the surplus may stay unmatched.

    Cold scores would need thousands of steps. So they start warm, and cool over the first two
    thirds of the steps (ε-scaling; Kosowsky and Yuille, 1994).
    """
    surplus = jnp.sum(masks[0]) - jnp.sum(masks[1])
    live = jnp.any(allowed, axis=1), jnp.any(allowed, axis=0)
    rows = jnp.where(live[0], -jnp.max(scores, axis=1, initial=LOG_ZERO), 0)
    columns = jnp.where(live[1], -jnp.max(scores + rows[:, None], axis=0, initial=LOG_ZERO), 0)
    below = jnp.minimum(-(scores + rows[:, None] + columns), 1e3)  # far outliers do not count
    spread = jnp.maximum(jnp.sum(below, where=allowed) / jnp.maximum(jnp.sum(allowed), 1) / 4, 1)
    cooling = jnp.maximum(2 * steps // 3, 1)

    def nulls_of(potentials: Potentials) -> Potentials:
        shares = (
            jax.nn.softmax(jnp.where(*side, LOG_ZERO))
            for side in zip(masks, potentials, strict=True)
        )
        return jnp.maximum(surplus, 0) * next(shares), jnp.maximum(-surplus, 0) * next(shares)

    def step(index: int, potentials: Potentials) -> Potentials:
        heat = spread ** jnp.maximum(1 - (index + 1) / cooling, 0).astype(scores.dtype)
        warm = potentials[0] / heat, potentials[1] / heat
        rows, columns = _rescaled(
            jnp.where(allowed, scores / heat, LOG_ZERO), warm, nulls_of(warm), 1
        )
        return jnp.where(masks[0], heat * rows, 0), jnp.where(masks[1], heat * columns, 0)

    rows, columns = jax.lax.fori_loop(0, steps, step, (rows, columns))
    return scores + rows[:, None] + columns, nulls_of((rows, columns))[1]


def _at_most_one(log_match: Float[Array, "n m"]) -> Float[Array, "n m"]:
    """The match with every column and then every row scaled down, if it sums to more than 1."""
    for axis in (0, 1):
        log_match -= jnp.maximum(jax.nn.logsumexp(log_match, axis, keepdims=True), 0)
    return log_match


def _filled(log_match: Array, allowed: Array, masks: tuple) -> Float[Array, "n m"]:
    """The match with its sums made right, by the rounding of Altschuler, Weed and Rigollet (2017).

    Once no sum is above 1, what the rows lack is shared out by what the columns lack.
    """
    log_match = _at_most_one(log_match)
    soft = jnp.exp(log_match)
    rows, columns = (jnp.maximum(masks[side] - soft.sum(1 - side), 0) for side in (0, 1))
    added = rows[:, None] * columns / jnp.maximum(jnp.maximum(rows.sum(), columns.sum()), 1e-6)
    real = allowed & (added > 1e-12)
    return jnp.logaddexp(log_match, jnp.where(real, jnp.log(jnp.where(real, added, 1)), LOG_ZERO))
