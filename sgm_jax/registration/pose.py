"""Rigid poses: likely ones from the shapes alone, and the best one for a given match."""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from sgm_jax.curves.norms import safe_norm, safe_sqrt
from sgm_jax.curves.srvf import reverse, srvf
from sgm_jax.graphs.padded import PaddedGraph
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.matching.indexing import lowest_row, take
from sgm_jax.matching.problem import Metric

CLOUD_POINTS = 96
_GOLDEN = (1 + 5**0.5) / 2


class Pose(NamedTuple):
    """The motion x ↦ rotation · x + shift. The matrix is orthogonal, and may mirror."""

    rotation: Float[Array, "k k"]
    shift: Float[Array, "k"]

    def apply(self, points: Float[Array, "*shape k"]) -> Float[Array, "*shape k"]:
        columns = zip(jnp.unstack(points, axis=-1), self.rotation.T, strict=True)
        return self.shift + sum(part[..., None] * column for part, column in columns)


def move(graph: PaddedGraph, pose: Pose) -> PaddedGraph:
    return graph._replace(nodes=pose.apply(graph.nodes), curves=pose.apply(graph.curves))


def point_cloud(graph: ShapeGraph, count: int = CLOUD_POINTS) -> Float[np.ndarray, "points k"]:
    """Points spread over the curves by length. Any leading part of them is spread so too."""
    turns = np.arange(0.5, count) * _GOLDEN % 1
    lengths = np.linalg.norm(graph.curves[:, 1] - graph.curves[:, 0], axis=1)
    if not lengths.any():
        return graph.nodes[(turns * len(graph.nodes)).astype(int)].astype(np.float32)
    reached = np.concatenate([[0], np.cumsum(lengths)])
    edges, along = np.divmod(np.interp(turns * reached[-1], reached, np.arange(len(reached))), 1)
    steps = np.rint(along * (graph.curves.shape[1] - 1))
    return graph.curves[edges.astype(int), steps.astype(int)].astype(np.float32)


def likely_poses(
    source: Float[Array, "points k"],
    target: Float[Array, "points k"],
    handedness: int | Int[Array, ""] = 1,
    stages: tuple[tuple[int, int], ...] | None = None,
) -> tuple[Pose, Float[Array, "poses"]]:
    """Poses that lay one point cloud on the other, and their misfits, best first.

    Closest-point steps run from rotations all round, on a third of the points, and the best go
    on with all. A `handedness` of -1 gives mirrored poses. Some may have become the same.
    `stages` are other counts of points, each with its number of steps.
    """
    starts = jnp.asarray(_even_rotations(source.shape[1])).at[:, -1].multiply(handedness)
    poses = Pose(starts, jnp.zeros(starts.shape[:2]))
    fit = jax.vmap(_closest_points, in_axes=(None, None, 0, None))
    finalists = 6 if len(source) <= CLOUD_POINTS else min(16, len(starts))
    for count, steps in stages or ((len(source) // 3, 4), (len(source), 6)):
        poses, misfits = fit(source[:count], target[:count], poses, steps)
        best = jax.lax.top_k(-misfits, finalists)[1]
        poses, misfits = Pose(poses.rotation[best], poses.shift[best]), misfits[best]
    return poses, misfits


def refit(
    source: PaddedGraph,
    target: PaddedGraph,
    match: Int[Array, "n"],
    edge_match: Int[Array, "m"],
    pose: Pose,
    metric: Metric,
) -> Pose:
    """The pose near this one at which a match costs least, were its curves not warped.

    d_g sums distances and not their squares, so Procrustes is repeated with weights of one over
    the distance. That also keeps a few wrong pairs from pulling the pose off.
    """
    partners = target.nodes[match]
    own, other = srvf(source.curves), srvf(target.curves[edge_match])
    along = target.edges[edge_match, 0] == match[source.edges[:, 0]]
    other = jnp.where(along[:, None, None], other, reverse(other))
    squares = jnp.sum(own**2 + other**2, axis=(1, 2))
    products = jnp.sum(other[..., None] * own[:, :, None], axis=1)

    def step(index: int, pose: Pose) -> Pose:
        floor = 0.03 * 0.4**index
        apart = safe_norm(pose.apply(source.nodes) - partners)
        weights = jnp.where(match >= 0, (1 - metric.edge_weight + 1e-6) / (apart + floor), 0)
        apart = safe_sqrt(squares - 2 * jnp.sum(products * pose.rotation, axis=(1, 2)))
        edge_weights = jnp.where(edge_match >= 0, metric.edge_weight / (apart + floor), 0)
        turning = jnp.sum(edge_weights[:, None, None] * products, axis=0)
        return procrustes(source.nodes, partners, weights, pose, turning)

    return jax.lax.fori_loop(0, 8, step, pose)


def procrustes(
    points: Float[Array, "n k"],
    goals: Float[Array, "n k"],
    weights: Float[Array, "n"],
    near: Pose,
    turning: Float[Array, "k k"] | float = 0.0,
) -> Pose:
    """The pose of least weighted squared distance from points to goals.

    `turning` adds to their covariance. `near` gives the handedness, and settles whatever the
    points leave open.
    """
    total = jnp.sum(weights) + 1e-12
    centre, goal = (jnp.sum(weights[:, None] * x, axis=0) / total for x in (points, goals))
    spread = (weights[:, None] * (goals - goal))[:, :, None] * (points - centre)[:, None]
    covariance = (jnp.sum(spread, axis=0) + turning) / total + 1e-6 * near.rotation
    left, _, right = jnp.linalg.svd(covariance)
    flip = jnp.sign(jnp.linalg.det(left) * jnp.linalg.det(right) * jnp.linalg.det(near.rotation))
    rotation = jnp.sum(left.at[:, -1].multiply(flip)[:, :, None] * right, axis=1)
    return Pose(rotation, goal - jnp.sum(rotation * centre, axis=1))


def _closest_points(
    source: Float[Array, "points k"], target: Float[Array, "points k"], start: Pose, steps: int
) -> tuple[Pose, Float[Array, ""]]:
    """Symmetric iterated closest points, and the mean distance between the closest."""

    def step(_: int, state: tuple[Pose, Array]) -> tuple[Pose, Array]:
        pose, _misfit = state
        moved = pose.apply(source)
        points = jnp.concatenate([source, _nearest(source, moved, target)])
        goals = jnp.concatenate([_nearest(target, target, moved), target])
        gaps = safe_norm(pose.apply(points) - goals)
        return procrustes(points, goals, jnp.ones_like(gaps), pose), jnp.mean(gaps)

    return jax.lax.fori_loop(0, steps, step, (start, jnp.zeros(())))


def _nearest(
    points: Float[Array, "n k"], places: Float[Array, "n k"], queries: Float[Array, "m k"]
) -> Float[Array, "m k"]:
    """For each query, the point whose place is nearest."""
    places, queries = jax.lax.optimization_barrier((places.T, queries.T))
    squares = [(own[:, None] - other) ** 2 for own, other in zip(places, queries, strict=True)]
    return take(points, lowest_row(functools.reduce(jnp.add, squares)))


@functools.cache
def _even_rotations(dimensions: int) -> Float[np.ndarray, "rotations k k"]:
    """12 turns of the plane, or the 60 of an icosahedron. Both hold the axes' half turns."""
    if dimensions == 2:
        cosines, sines = (wave(np.arange(12) * np.pi / 6) for wave in (np.cos, np.sin))
        return np.array([[cosines, -sines], [sines, cosines]], np.float32).transpose(2, 0, 1)
    signs = itertools.product((1, -1), (_GOLDEN, -_GOLDEN), range(3))
    corners = np.array([np.roll([0, short, long], shift) for short, long, shift in signs])
    # A rotation is fixed by where it takes one corner and a neighbour of that corner.
    tails, heads = corners[np.array(np.nonzero(np.isclose(corners @ corners.T, _GOLDEN)))]
    frames = np.stack([tails + heads, tails - heads, np.cross(tails, heads)], axis=2)
    frames /= np.linalg.norm(frames, axis=1, keepdims=True)
    return (frames @ frames[0].T).astype(np.float32)
