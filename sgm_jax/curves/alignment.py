"""Elastic alignment: which point of one curve goes with which point of another.

Curves are taken in the direction given, so turn matched edges the way of their node match first.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sgm_jax.curves.elastic import REACH, STEPS, step_weights, warp_table
from sgm_jax.curves.srvf import curve_of, srvf
from sgm_jax.geometry.vectors import norms

_TIE = 1e-6  # the share of the two lengths by which a step must beat the straight one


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
