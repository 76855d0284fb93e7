"""Rigid poses from two shapes alone: iterated closest points, and polar correlation in 2D."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from sgm_jax.geometry.arrays import (
    AnyArray,
    lowest_row,
    matmul,
    namespace,
    repeat,
    segment_sum,
    stored,
    take,
)
from sgm_jax.geometry.sampling import GOLDEN
from sgm_jax.geometry.transforms import Pose, procrustes, turning
from sgm_jax.geometry.vectors import norms, turn

CLOUD_POINTS = 96
_RINGS, _ANGLES = 16, 64  # of the polar grid
_POLAR_REACH = 1.6  # its radius, in RMS radii


class Stage(NamedTuple):
    """So many steps on so many points, after which the best few poses go on."""

    points: int
    steps: int
    survivors: int
    scaled: bool = False


class Partners(NamedTuple):
    """For each pose: points, where they should go, their weights, and how badly it fits."""

    points: Float[AnyArray, "*poses n k"]
    goals: Float[AnyArray, "poses n k"]
    weights: Float[AnyArray, "poses n"]
    misfits: Float[AnyArray, " poses"]


def iterate_closest_points(
    poses: Pose, stages: Sequence[Stage], pair_up: Callable[[Pose, int], Partners]
) -> tuple[Pose, Float[AnyArray, " poses"]]:
    """The poses that survive all stages, and their misfits, best first (Besl and McKay, 1992).

    In a step, `pair_up(poses, count)` finds partners for `count` points under each pose, and
    Procrustes fits the pose to them.
    """
    xp = namespace(*poses)
    for stage in stages:

        def step(_: int, state: tuple[Pose, Array], stage: Stage = stage) -> tuple[Pose, Array]:
            points, goals, weights, misfits = pair_up(state[0], stage.points)
            return procrustes(points, goals, weights, state[0], scaled=stage.scaled), misfits

        poses, misfits = repeat(xp, stage.steps, step, (poses, xp.zeros_like(poses.scale)))
        best = xp.argsort(misfits, stable=True)[: stage.survivors]
        poses, misfits = poses.at(best), misfits[best]
    return poses, misfits


def likely_poses(
    source: Float[AnyArray, "points k"],
    target: Float[AnyArray, "points k"],
    handedness: int | Int[Array, ""] = 1,
    stages: tuple[tuple[int, int], ...] | None = None,
) -> tuple[Pose, Float[AnyArray, " poses"]]:
    """Poses that lay one point cloud on the other, and their misfits, best first.

    Symmetric closest-point steps run from rotations all round, on a third of the points, and the
    best go on with all. A misfit is the mean distance between closest points. A `handedness` of
    -1 gives mirrored poses. Some may have become the same. `stages` are other counts of points,
    each with its number of steps.
    """
    xp, dimensions = namespace(source, target, handedness), source.shape[1]
    dtype = xp.result_type(source, target, xp.float32)
    source, target = xp.asarray(source, dtype), xp.asarray(target, dtype)
    signs = xp.where(np.arange(dimensions)[:, None] == dimensions - 1, handedness, 1)
    starts = xp.asarray(_even_rotations(dimensions).astype(dtype) * signs, dtype)

    def pair_up(poses: Pose, count: int) -> Partners:
        own, other = source[:count], target[:count]
        moved = turn(poses.rotation[:, None], own) + poses.shift[:, None]
        fixed = xp.broadcast_to(other, moved.shape)
        nearest_own, nearest_other = _closest(moved, fixed), _closest(fixed, moved)
        points = xp.concatenate([xp.broadcast_to(own, moved.shape), take(own, nearest_own)], axis=1)
        goals = xp.concatenate([take(other, nearest_other), fixed], axis=1)
        gaps = norms(turn(poses.rotation[:, None], points) + poses.shift[:, None] - goals)
        return Partners(points, goals, xp.ones_like(gaps), xp.mean(gaps, axis=1))

    finalists = 6 if len(source) <= CLOUD_POINTS else 16
    sizes = stages or ((len(source) // 3, 4), (len(source), 6))
    plan = [Stage(points, steps, finalists) for points, steps in sizes]
    return iterate_closest_points(turning(starts), plan, pair_up)


def _closest(
    points: Float[AnyArray, "poses n k"], queries: Float[AnyArray, "poses m k"]
) -> Int[AnyArray, "poses m"]:
    points, queries = stored(points.transpose(2, 1, 0)), stored(queries.transpose(2, 0, 1))
    gaps = [(own[..., None] - other) ** 2 for own, other in zip(points, queries, strict=True)]
    return lowest_row(functools.reduce(operator.add, gaps))


def distinct_turns(rotations: Float[AnyArray, "poses k k"], least: float) -> AnyArray:
    """Whether each rotation is `least` from all before it, in the Frobenius norm."""
    xp = namespace(rotations)
    apart = xp.sum((rotations[:, None] - rotations) ** 2, axis=(2, 3))
    return ~xp.tril(apart < least**2, -1).any(axis=1)


@functools.cache
def _even_rotations(dimensions: int) -> Float[np.ndarray, "rotations k k"]:
    """12 turns of the plane, or the 60 of an icosahedron. Both hold the axes' half turns."""
    if dimensions == 2:
        return _flat_rotations(np.arange(12) * np.pi / 6)
    signs = itertools.product((1, -1), (GOLDEN, -GOLDEN), range(3))
    corners = np.array([np.roll([0, short, long], shift) for short, long, shift in signs])
    # A rotation is fixed by where it takes one corner and a neighbour of that corner.
    tails, heads = corners[np.array(np.nonzero(np.isclose(corners @ corners.T, GOLDEN)))]
    frames = np.stack([tails + heads, tails - heads, np.cross(tails, heads)], axis=2)
    frames /= np.linalg.norm(frames, axis=1, keepdims=True)
    return frames @ frames[0].T


def _flat_rotations(angles: Float[np.ndarray, " count"]) -> Float[np.ndarray, "count 2 2"]:
    cosines, sines = np.cos(angles), np.sin(angles)
    return np.array([[cosines, -sines], [sines, cosines]]).transpose(2, 0, 1)


def polar_correlation(
    source: Float[Array, "m points 2"], target: Float[Array, "m2 points 2"], spread: Array
) -> tuple[Pose, Float[Array, " 2"]]:
    """The best plain and the best mirrored turn of centred flat curves, and how well each fits.

    Vessels fill a retina so densely that at any turn every point is close to some other point.
    Directions still tell turns apart. With f(r, θ) = Σ length · exp(2i · angle to the radius) over
    the segments in a cell of a polar grid, a turn by α scores Re Σ conj f(r, θ − α) f′(r, θ).
    The angle is doubled so that it is the same whichever way a curve is stored. `spread` is the
    target's RMS radius, and padding is all zeros.
    """
    radius = _POLAR_REACH * spread + 1e-30
    own, other = _polar_field(source, radius), _polar_field(target, radius)
    mirrored = own[::-1] * jnp.array([1, -1], own.dtype)
    products = matmul(
        jnp.stack([own, mirrored]).reshape(2, _ANGLES, -1), other.reshape(_ANGLES, -1).T
    )
    sectors = np.arange(_ANGLES)
    scores = jnp.sum(products[:, sectors, (sectors + sectors[:, None]) % _ANGLES], axis=2)
    turns = _flat_rotations(2 * np.pi * sectors / _ANGLES)
    both = jnp.asarray(np.stack([turns, turns * [1, -1]]), own.dtype)
    return turning(both[np.arange(2), scores.argmax(axis=1)]), scores.max(axis=1)


def _polar_field(
    curves: Float[Array, "m points 2"], radius: Array
) -> Float[Array, "angles rings 2"]:
    """The real and imaginary parts of f."""
    steps, places = jnp.diff(curves, axis=1), (curves[:, 1:] + curves[:, :-1]) / 2
    (x, y), (dx, dy) = jnp.unstack(places, axis=-1), jnp.unstack(steps, axis=-1)
    along, across = dx * x + dy * y, dy * x - dx * y
    values = jnp.stack([along**2 - across**2, 2 * along * across], axis=-1)
    values *= (norms(steps) / (along**2 + across**2 + 1e-30))[..., None]
    rings = jnp.minimum(_RINGS * norms(places) / radius, _RINGS - 1).astype(jnp.int32)
    sectors = jnp.floor(_ANGLES * jnp.arctan2(y, x) / (2 * jnp.pi)).astype(jnp.int32) % _ANGLES
    return segment_sum(values, sectors * _RINGS + rings, _ANGLES * _RINGS).reshape(_ANGLES, -1, 2)
