"""Segment sums that come out the same every time.

A GPU adds the terms of a segment in no fixed order, and the last bits of a sum of floats depend on
the order. Message passing can turn those bits into another match. XLA's own remedy sorts the terms
in every step. Here each is rounded instead to a grid that follows from the largest in its segment,
and added as an integer, for which order does not matter (Demmel and Nguyen, 2013).
"""

from functools import partial

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int, Shaped

_DIGIT = 2.0**14  # two such digits are finer than float32, and 65,000 terms cannot overflow one
_EXPONENT = 0x7F800000  # its bits in a float32


def repeatable_sum(values: Shaped[Array, "n *rest"], at: Int[Array, " n"], size: int) -> Array:
    """The sum of the values at each of `size` places."""
    if jax.default_backend() == "gpu" and values.dtype == jnp.float32:
        return sum_on_a_grid(size, values, at)
    return jraph.segment_sum(values, at, size)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def sum_on_a_grid(size: int, values: Float[Array, "n *rest"], at: Int[Array, " n"]) -> Array:
    largest = jnp.maximum(jraph.segment_max(jnp.abs(values), at, size), 1e-30)
    grid = (largest.view(jnp.int32) & _EXPONENT).view(jnp.float32) / _DIGIT
    steps = values / grid[at]
    digits = jnp.stack([jnp.rint(steps), jnp.rint((steps - jnp.rint(steps)) * _DIGIT)], axis=-1)
    high, low = jnp.unstack(jraph.segment_sum(digits.astype(jnp.int32), at, size), axis=-1)
    return (high.astype(jnp.float32) + low.astype(jnp.float32) / _DIGIT) * grid


@sum_on_a_grid.defjvp
def _derivative(size: int, values: tuple, changes: tuple) -> tuple[Array, Array]:
    return sum_on_a_grid(size, *values), jraph.segment_sum(changes[0], values[1], size)
