"""What lets one piece of code run in NumPy on the host, and compiled by JAX on any device.

Such code takes its functions from `namespace`, as the array API standard has it. The standard has
no scatters and no loops, so those are here. JAX is imported only once one of its arrays is seen,
since reading a file should not wait for it.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

AnyArray = Any  # of NumPy or of JAX
State = TypeVar("State")

_ON_HOST = (np.ndarray, np.generic, float, int, list)


def namespace(*arrays: AnyArray) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, and else `numpy`."""
    for array in arrays:
        if not isinstance(array, _ON_HOST):
            return array.__array_namespace__()
    return np


def take(rows: Shaped[AnyArray, "n *rest"], at: Int[AnyArray, "..."]) -> AnyArray:
    """rows[at] for indices from 0 to n − 1, without the checks that double a gather's cost."""
    xp = namespace(rows, at)
    if xp is np:
        return rows.take(at, axis=0)
    return xp.asarray(rows).at[at].get(mode="promise_in_bounds", wrap_negative_indices=False)


def put(rows: Shaped[AnyArray, "n *rest"], at: AnyArray, values: AnyArray) -> AnyArray:
    """A copy of the rows, with rows[at] = values."""
    xp = namespace(rows, at, values)
    if xp is not np:
        return xp.asarray(rows).at[at].set(values)
    rows = rows.copy()
    rows[at] = values
    return rows


def padded(rows: np.ndarray, size: int, dtype: Any, fill: float = 0) -> np.ndarray:
    """`rows`, followed by `fill` up to `size` rows."""
    result: np.ndarray = np.empty((size, *rows.shape[1:]), dtype)
    result[: len(rows)], result[len(rows) :] = rows, fill
    return result


def segment_sum(values: Shaped[AnyArray, "..."], at: Int[AnyArray, "..."], size: int) -> AnyArray:
    """The sum of the values at each of `size` places.

    `at` has the leading axes of `values`, and on the host all of them.
    """
    if namespace(values, at) is np:
        return np.bincount(at.ravel(), values.ravel(), size)
    from sgm_jax.geometry.sums import repeatable_sum

    return repeatable_sum(values.reshape(at.size, *values.shape[at.ndim :]), at.ravel(), size)


def segment_max(
    values: Shaped[AnyArray, "count *rest"], at: Int[AnyArray, " count"], size: int, least: float
) -> Shaped[AnyArray, "size *rest"]:
    """At each of `size` places, the greatest of `least` and the values there."""
    xp = namespace(values, at)
    most = xp.full((size, *values.shape[1:]), least, values.dtype)
    if xp is not np:
        return most.at[at].max(values, wrap_negative_indices=False)
    np.maximum.at(most, at, values)
    return most


def positions(
    chosen: Bool[AnyArray, " n"], count: AnyArray, room: int
) -> tuple[Int[AnyArray, " room"], Bool[AnyArray, " room"]]:
    """The first `count` chosen positions, and a mask. Only a device pads them, to `room`."""
    xp = namespace(chosen)
    if xp is np:
        found = np.flatnonzero(chosen)[:count]
        return found, np.ones(len(found), bool)
    ranks, places = xp.cumsum(chosen, dtype=xp.int32), xp.arange(len(chosen), dtype=xp.int32)
    # Padding is spread out, as sums at one place would wait for each other.
    spread = xp.asarray(np.arange(min(room, len(chosen))) * 1009 % len(chosen), xp.int32)
    found = spread.at[xp.where(chosen, ranks - 1, room)].set(places, mode="drop")
    return found, np.arange(len(found)) < xp.minimum(ranks[-1], count)


def find(keys: Int[AnyArray, " n"], wanted: Int[AnyArray, "*shape"]) -> Int[AnyArray, "*shape"]:
    """Where each wanted value stands among ascending keys, or -1."""
    xp = namespace(keys, wanted)
    if not len(keys):
        return xp.full(wanted.shape, -1)
    at = xp.minimum(xp.searchsorted(keys, wanted), len(keys) - 1)
    return xp.where(take(keys, at) == wanted, at, -1)


def matmul(first: Float[AnyArray, "... k"], second: Float[AnyArray, "k ..."]) -> AnyArray:
    """first @ second in full precision. An accelerator's default is too coarse for distances."""
    xp = namespace(first, second)
    return first @ second if xp is np else xp.matmul(first, second, precision="highest")


def stored(array: AnyArray) -> AnyArray:
    """The array, which a compiler must work out once and keep, and not again for each use."""
    if namespace(array) is np:
        return array
    from jax.lax import optimization_barrier

    return optimization_barrier(array)


def repeat(xp: ModuleType, count: Any, step: Callable[[Any, State], State], state: State) -> State:
    """The state after `count` steps, each of which is told its number."""
    if xp is not np:
        from jax.lax import fori_loop

        return fori_loop(0, count, step, state)
    for index in range(count):
        state = step(index, state)
    return state


def repeat_while(
    xp: ModuleType, going: Callable[[State], Any], step: Callable[[State], State], state: State
) -> State:
    """The first state that is no longer `going`."""
    if xp is not np:
        from jax.lax import while_loop

        return while_loop(going, step, state)
    while going(state):
        state = step(state)
    return state


def ranked(values: Float[AnyArray, "n *rest"]) -> Int[AnyArray, "n *rest"]:
    """Integers in the order of these values ≥ 0, whose low bits are the row, so that none tie."""
    xp, bits = namespace(values), (len(values) - 1).bit_length()
    rows = xp.arange(len(values), dtype=xp.int32).reshape(-1, *[1] * (values.ndim - 1))
    return values.astype(xp.float32).view(xp.int32) >> bits << bits | rows


def lowest_row(values: Float[AnyArray, "n *rest"]) -> Int[AnyArray, "*rest"]:
    """`argmin` of values ≥ 0 over rows, to within their low bits and at a tenth of XLA's cost."""
    xp = namespace(values)
    lowest = xp.min(ranked(values + 1e-30).view(xp.float32), axis=0).view(xp.int32)
    return lowest & ((1 << (len(values) - 1).bit_length()) - 1)


def widened(values: Float[AnyArray, "*shape"]) -> Float[AnyArray, "*shape"]:
    """The values in at least single precision. Half precision is for storing, and not for sums."""
    xp = namespace(values)
    return xp.asarray(values, xp.promote_types(values.dtype, xp.float32))


def group_leaders(keys: Int[AnyArray, "*shape"], size: int) -> Int[AnyArray, "*shape"]:
    """For each entry, the flat position of the first with the same key. Keys are below `size`."""
    xp = namespace(keys)
    if xp is np:
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        return firsts[groups]
    places = xp.arange(keys.size, dtype=xp.int32)
    return take(xp.full(size, keys.size, xp.int32).at[keys.ravel()].min(places), keys)


def inverse_of(partners: Int[AnyArray, " n"], size: int) -> Int[AnyArray, " size"]:
    """For each of `size` things, the position at which it is the partner, or -1. -1 is none."""
    xp = namespace(partners)
    places = xp.arange(len(partners), dtype=partners.dtype)
    return put(xp.full(size + 1, -1, partners.dtype), partners, places)[:-1]
