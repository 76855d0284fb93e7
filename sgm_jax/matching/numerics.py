"""Selection, gathers and division, as the inner loops of matching need them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from sgm_jax.geometry.arrays import AnyArray, namespace, positions, repeat_while, stored, take

LOG_LIMIT = 60.0  # products of weights stay within float32
_BISECTIONS = 12, 150  # the least, and enough for the range of float32
_ENOUGH = 0.95  # of the count that is asked for


def at_arc_pairs(
    values: Float[Array, "n n2"], rows: Int[Array, "m"], columns: Int[Array, "m2"]
) -> Float[Array, "m m2"]:
    """values[rows][:, columns], with the slow gather of columns done while the array is small."""
    wide = take(values.ravel(), values.shape[1] * jnp.arange(len(values))[:, None] + columns)
    return take(stored(wide), rows)


def select_best(
    scores: Float[AnyArray, " n"], count: Int[AnyArray, ""], room: int
) -> tuple[Int[AnyArray, " room"], Bool[AnyArray, " room"]]:
    """The positions, in order, of nearly `count` highest scores, and a mask of those filled.

    A score of −∞ is never chosen. The cut is found by bisection, since a sort would cost more
    than all that is done with its result. Bisection goes on until enough scores are above the cut,
    however far an outlier lies. Of the scores left between the cuts, such as ties, an evenly
    spread share is taken.
    """
    xp, usable = namespace(scores), scores > -np.inf
    if xp is np and np.count_nonzero(usable) <= count:
        return positions(usable, count, room)

    def going(state: tuple) -> AnyArray:
        step, cuts, above = state
        short = (above[1] < _ENOUGH * count) & (step < _BISECTIONS[1])
        return (above[0] > count) & ((step < _BISECTIONS[0]) | short)

    def halve(state: tuple) -> tuple:
        step, cuts, above = state
        middle = cuts[0] / 2 + cuts[1] / 2
        found = xp.sum(scores >= middle)
        moves = (found > count) == np.array([True, False])
        return step + 1, xp.where(moves, middle, cuts), xp.where(moves, found, above)

    # A low and a high cut, and how many scores are at or above each.
    low, high = xp.min(scores, where=usable, initial=1e30), xp.max(scores, initial=-1e30)
    start = 0, xp.stack([low, high + 1e-6 * abs(high) + 1e-30]), xp.sum(usable) * np.array([1, 0])
    _, cuts, above = repeat_while(xp, going, halve, start)
    spare = count - above[1]  # less a margin, as a draw that ran over would cut off the last scores
    share = xp.where(
        above[0] <= count, 1, (spare - 3 * spare**0.5) / xp.maximum(above[0] - above[1], 1)
    )
    lots = (xp.arange(len(scores), dtype=xp.uint32) * 40503 & 0xFFFF) / 0x10000  # multiples of φ
    return positions((scores >= cuts[1]) | (scores >= cuts[0]) & (lots < share), count, room)


def uniform_noise(key: PRNGKeyArray, draw: int, shape: tuple[int, int]) -> Array:
    """Numbers from −1 to 1 that follow from the key, the number of the draw and their position.

    They are the finaliser of MurmurHash3. JAX's own generator would be a tenth of all compiling.
    """
    bits = jnp.arange(shape[0] * shape[1], dtype=jnp.uint32).reshape(shape)
    for word in [*jax.random.key_data(key), jnp.asarray(draw).astype(jnp.uint32)]:
        bits += word + np.uint32(0x9E3779B9)
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
            bits = (bits ^ bits >> shift) * np.uint32(factor)
    return (bits >> 8).astype(jnp.float32) / 2**23 - 1


def ratio(above: AnyArray, below: AnyArray) -> AnyArray:
    """above / below, with a gradient that survives weights as large as exp(60) in float32."""
    return above / below if namespace(above, below) is np else _ratio(above, below)


@jax.custom_jvp
def _ratio(above: Array, below: Array) -> Array:
    return above / below


@_ratio.defjvp
def _ratio_derivative(values: tuple, changes: tuple) -> tuple[Array, Array]:
    """JAX's own derivative squares `below`, which overflows or vanishes."""
    result = _ratio(*values)
    return result, (changes[0] - result * changes[1]) / values[1]


@custom_vmap
def in_any_lane(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """The flag, or under `vmap` whether any lane has it set.

    A branch on a lane's own flag would run for all lanes. A branch on this can be skipped.
    """
    return flag


in_any_lane.def_vmap(lambda _size, _batched, flags: (in_any_lane(flags.any()), False))


def single_precision(tree: PyTree) -> PyTree:
    """The tree in JAX's arrays, with numbers in 32 bits as solvers want them."""

    def single(leaf: AnyArray) -> Array:
        leaf = jnp.asarray(leaf)
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf.astype(jnp.float32)
        return leaf.astype(jnp.int32) if jnp.issubdtype(leaf.dtype, jnp.signedinteger) else leaf

    return jax.tree.map(single, tree)
