"""The elastic distance between curves: the L² distance of their SRVFs under the best warp.

d_e² = ‖q‖² + ‖q′‖² − 2 max over γ of ⟨q, (q′ ∘ γ) √γ′⟩

A warp γ is a path through the grid of segment boundaries, in steps of slope 1/3 to 3, and a dynamic
programme finds the best. See Srivastava and Klassen, Functional and Shape Data Analysis (2016).
`sketched_products` estimates the maximum for every two curves at once, by matrix products.

Curves are taken in the direction given, so turn matched edges the way of their node match first.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from sgm_jax.curves.srvf import curve_of, reverse, srvf
from sgm_jax.geometry.arrays import matmul
from sgm_jax.geometry.vectors import norms, safe_sqrt
from sgm_jax.runtime.compilation import on_accelerator

STEPS = ((1, 1), (1, 2), (2, 1), (1, 3), (3, 1), (2, 3), (3, 2))
REACH = 3  # the longest side of a step
_PAIRS = 32  # in one pass on a CPU: enough to fill the vector units, few enough to stay in cache

_PARTS = 6
# Each warp displaces t by a·sin(πt) + b·sin(2πt): forwards on one curve, backwards on the other.
_WARPS = ((0.0, 0.0), (0.09, 0.0), (-0.09, 0.0))
_DETAIL = 0.5  # how alike two curves are taken to be below the scale of a part

_TIE = 1e-6  # the share of the two lengths by which a step must beat the straight one


def step_weights(across: int, up: int) -> dict[tuple[int, int], float]:
    """The weight of each pair of segments when `across` of them are stretched onto `up`."""
    shared = {
        (i, j): min((i + 1) * up, (j + 1) * across) - max(i * up, j * across)
        for i in range(across)
        for j in range(up)
    }
    return {cell: size / math.sqrt(across * up) for cell, size in shared.items() if size > 0}


def warp_table(
    first: Float[Array, "segments k *lanes"], second: Float[Array, "segments k *lanes"]
) -> Float[Array, "segments segments+1 *lanes"]:
    """Entry (i, j) is the best inner product of i + 1 segments of one SRVF with j of the other.

    Trailing axes hold independent pairs. That is where a processor wants them, and `vmap`
    would put them first.
    """
    return _rows(first, second)[1]


def _rows(first: Array, second: Array) -> tuple[Array, Array]:
    """The last entry of the table, and the table. Whichever goes unused is never written."""
    size, lanes = len(first), first.shape[2:]
    second = jnp.concatenate([jnp.zeros((REACH, *second.shape[1:]), second.dtype), second])
    unreachable = jnp.full((REACH + size + 1, *lanes), -1e30, first.dtype)

    def shifted(row: Array, by: int) -> Array:
        return row[REACH - by : REACH - by + size + 1]

    def next_row(recent: tuple[list[Array], list[Array]], segment: Array) -> tuple[tuple, Array]:
        rows, products = recent  # latest first
        terms = [part * second[:, axis] for axis, part in enumerate(segment)]
        products = [functools.reduce(jnp.add, terms), *products]
        arrivals = []
        for across, up in STEPS:
            score = shifted(rows[across - 1], up)
            for (i, j), weight in step_weights(across, up).items():
                score += weight * shifted(products[across - 1 - i], up - j)
            arrivals.append(score)
        row = functools.reduce(jnp.maximum, arrivals)
        return ([jnp.concatenate([unreachable[:REACH], row]), *rows[:-1]], products[:-1]), row

    rows = [unreachable.at[REACH].set(0)] + [unreachable] * (REACH - 1)
    products = [jnp.zeros_like(second[:, 0])] * (REACH - 1)
    (rows, _), table = jax.lax.scan(next_row, (rows, products), first)
    return rows[0][-1], table


def warped_distance(
    first: Float[Array, "segments k *lanes"], second: Float[Array, "segments k *lanes"]
) -> Float[Array, "*lanes"]:
    """The elastic distance between two SRVFs, each in the direction given."""
    warped = jnp.sum(first**2 + second**2, axis=(0, 1)) - 2 * _rows(first, second)[0]
    # The difference above cancels badly for equal curves, for which no warp is the best one.
    return safe_sqrt(jnp.minimum(warped, jnp.sum((first - second) ** 2, axis=(0, 1))))


def edge_distances(
    curves: Float[Array, "pairs points k"],
    others: Float[Array, "pairs points k"],
    wanted: Bool[Array, "pairs"] | None = None,
) -> Float[Array, "pairs"]:
    """d_e of curves[p] and others[p]: their elastic distance in the better direction.

    Pairs that are not `wanted` take no time, and come back as zero.
    """
    count, dtype = len(curves), jnp.result_type(curves, others, jnp.float32)
    lanes = max(count, 1) if on_accelerator() else _PAIRS
    wanted = jnp.ones(count, bool) if wanted is None else wanted
    order = jnp.sort(jnp.where(wanted, jnp.arange(count), count))
    order = jnp.pad(order, (0, -count % lanes), constant_values=count).reshape(-1, lanes)

    def measure(pairs: Array) -> Array:
        first, second = (srvf(jnp.take(each, pairs, 0, mode="clip")) for each in (curves, others))
        ways = jnp.concatenate([first, first]), jnp.concatenate([second, reverse(second)])
        both = warped_distance(*(jnp.moveaxis(way, 0, -1) for way in ways))
        return jnp.minimum(*jnp.split(both, 2)).astype(dtype)

    def unless_empty(pairs: Array) -> Array:
        return jax.lax.cond(pairs[0] < count, measure, lambda _: jnp.zeros(lanes, dtype), pairs)

    return jnp.zeros(count, dtype).at[order].set(jax.lax.map(unless_empty, order), mode="drop")


def edge_distance(
    curve: Float[Array, "points k"], other: Float[Array, "points k"]
) -> Float[Array, ""]:
    """d_e of two curves. For many pairs, `edge_distances` is faster than `vmap` of this."""
    first, second = srvf(curve), srvf(other)
    return jnp.minimum(warped_distance(first, second), warped_distance(first, reverse(second)))


@functools.cache
def _averages(segments: int, direction: int) -> Float[np.ndarray, "warps parts segments"]:
    """For each warp, orthonormal weights that average an SRVF over each of its warped parts."""
    t = np.linspace(0, 1, _PARTS + 1)
    shifts = np.array(_WARPS) @ np.sin(np.pi * np.outer([1, 2], t))
    cuts = segments * (t + direction * shifts)[..., None]
    starts = np.arange(segments)
    shared = np.minimum(cuts[:, 1:], starts + 1) - np.maximum(cuts[:, :-1], starts)
    return (np.maximum(shared, 0) / np.sqrt(np.diff(cuts, axis=1))).astype(np.float32)


def _sketch(velocities: Float[Array, "m segments k"], direction: int) -> Float[Array, "warps m d"]:
    """The averages under each warp, followed by the size of the detail that they leave out."""
    weights = _averages(velocities.shape[1], direction)
    coarse = jnp.einsum("wps,msk->wmpk", weights, velocities, precision="highest")
    coarse = coarse.reshape(len(weights), len(velocities), _PARTS * velocities.shape[2])
    detail = jnp.sum(velocities**2, axis=(1, 2)) - jnp.sum(coarse**2, axis=-1)
    return jnp.concatenate([coarse, safe_sqrt(_DETAIL * detail)[..., None]], axis=-1)


def sketched_products(
    first: Float[Array, "n segments k"], second: Float[Array, "m segments k"]
) -> Float[Array, "n m"]:
    """About the best inner product of each two SRVFs, from a few fixed warps."""
    sketches = zip(_sketch(first, 1), _sketch(second, -1), strict=True)
    return functools.reduce(jnp.maximum, [matmul(a, b.T) for a, b in sketches])


def best_warps(
    curves: Float[Array, "pairs points k"], others: Float[Array, "pairs points k"]
) -> Float[Array, "pairs points"]:
    """γ: where on others[p] each point of curves[p] belongs, as a fractional point number."""
    first, second = srvf(curves), srvf(others)
    tables = warp_table(jnp.moveaxis(first, 0, -1), jnp.moveaxis(second, 0, -1))
    return jax.vmap(_trace_back, in_axes=(2, 0, 0))(tables, first, second)


def aligned_srvfs(
    curves: Float[Array, "pairs points k"], others: Float[Array, "pairs points k"]
) -> Float[Array, "pairs points-1 k"]:
    """The SRVF of others[p], warped so that its segment s goes with segment s of curves[p]."""
    warps = jax.lax.stop_gradient(best_warps(curves, others))
    along = jax.vmap(jnp.interp, in_axes=(None, None, 1), out_axes=1)
    points = jnp.arange(warps.shape[1], dtype=warps.dtype)
    return srvf(jax.vmap(along, in_axes=(0, None, 0))(warps, points, others))


def curve_between(
    velocity: Float[Array, "*batch segments k"],
    start: Float[Array, "*batch k"],
    end: Float[Array, "*batch k"],
) -> Float[Array, "*batch segments+1 k"]:
    """The curve of this SRVF from `start`, bent evenly along its length so as to reach `end`."""
    curve = start[..., None, :] + curve_of(velocity)
    steps = norms(velocity) ** 2 + 1e-20  # a curve of no length becomes a straight line
    travelled = jnp.cumulative_sum(steps, axis=-1, include_initial=True)
    shares = (travelled / travelled[..., -1:])[..., None]
    curve += shares * (end[..., None, :] - curve[..., -1:, :])
    return curve.at[..., -1, :].set(end)


@functools.cache
def _step_windows() -> Float[np.ndarray, "steps reach reach"]:
    """Each step's weights on the pairs of segments just before the cell where it arrives."""
    windows = np.zeros((len(STEPS), REACH, REACH), np.float32)
    for window, (across, up) in zip(windows, STEPS, strict=True):
        for (i, j), weight in step_weights(across, up).items():
            window[i - across, j - up] = weight
    return windows


def _trace_back(
    table: Float[Array, "segments segments+1"],
    first: Float[Array, "segments k"],
    second: Float[Array, "segments k"],
) -> Float[Array, "segments+1"]:
    """The path that led to the table's last entry, as a height over each column."""
    size, steps = len(first), jnp.array(STEPS)
    scores = jnp.pad(table, ((REACH + 1, 0), (REACH, 0)), constant_values=-1e30)
    scores = scores.at[REACH, REACH].set(0)
    products = jnp.pad(jnp.sum(first[:, None] * second, axis=-1), ((REACH, 0), (REACH, 0)))
    straight = jnp.all(steps == 1, axis=1) * _TIE * jnp.sum(first**2 + second**2)

    def step_back(cell: Array, _: None) -> tuple[Array, Array]:
        window = jax.lax.dynamic_slice(products, tuple(cell), (REACH, REACH))
        rows, columns = jnp.unstack(cell + REACH - steps, axis=1)
        arrivals = scores[rows, columns] + jnp.sum(_step_windows() * window, axis=(1, 2))
        return jnp.maximum(cell - steps[jnp.argmax(arrivals + straight)], 0), cell

    cells = jax.lax.scan(step_back, jnp.array([size, size]), length=size + 1)[1][::-1]
    columns, heights = jnp.unstack(cells.astype(first.dtype), axis=1)
    return jnp.interp(jnp.arange(size + 1, dtype=first.dtype), columns, heights)
