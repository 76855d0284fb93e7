"""Lay one shape on another, rigidly or with bending, led by features and closest points."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from sgm_jax.geometry.arrays import put
from sgm_jax.geometry.icp import Partners, Stage, iterate_closest_points
from sgm_jax.geometry.transforms import Pose, best_rotations, procrustes, turning, unmoved
from sgm_jax.geometry.vectors import directions, norms, squared_distances, turn
from sgm_jax.meshes.fit.arap import Motion, Points
from sgm_jax.meshes.preprocess.shape import Shape
from sgm_jax.meshes.preprocess.surface import averaging

NORMAL_WEIGHT = 0.02  # the distance that counts as much as a radian between normals
PIN_WEIGHT = 20.0


STAGES = (Stage(48, 4, survivors=4), Stage(256, 10, survivors=1, scaled=True))
TOLERANCE = 0.03


class Side(NamedTuple):
    """A shape, a feature for each patch of it, and the user's pinned points."""

    shape: Shape
    patch_features: Float[np.ndarray, "p c"]
    pins: Int[np.ndarray, "k"]

    @property
    def node_features(self) -> Float[np.ndarray, "m c"]:
        return self.patch_features[self.shape.nodes.chosen]


def side_of(shape: Shape, features: Float[np.ndarray, "n c"], pins: Int[np.ndarray, "k"]) -> Side:
    on_patches = averaging(shape.surface.areas, shape.nodes.groups) @ features
    return Side(shape, on_patches.astype(np.float32), pins)


class Schedule(NamedTuple):
    """Each pair of values runs from the first round to the last."""

    rounds: int
    stiffness: tuple[float, float]
    feature_weight: tuple[float, float]
    fine_rounds: int = 3  # the last ones, which seek partners among all patches, not only nodes
    give: float = 0.0  # the share of a local stretch that the springs accept
    tolerance: float = 0.03  # partners much farther apart than this hardly pull
    pull_back: float = 0.15  # of the fixed shape's points on the moving one


def start_from_features(moving: Side, fixed: Side, scale: float) -> Motion:
    """Send each node to the most similar one, and let the springs overrule the strays."""
    nodes, springs, others = moving.shape.nodes, moving.shape.springs, fixed.shape.nodes
    partners = _squared_distances(moving.node_features, fixed.node_features).argmin(axis=1)
    goals = others.points[partners]
    facing = others.normals[partners][:, :, None] * nodes.normals[:, None]
    covariances = springs.covariances(goals) + 0.003 * scale**2 * facing.reshape(-1, 9)
    covariances = springs.blur @ (springs.blur @ directions(covariances))
    motion = Motion(goals, best_rotations(covariances.reshape(-1, 3, 3)), scale)
    for _ in range(3):
        weights = _trust(norms(goals - motion.points), 0.04)
        motion = springs.relax(motion, weights, weights[:, None] * goals, stiffness=3.0)
    return motion


def fit(moving: Side, fixed: Side, motion: Motion, schedule: Schedule) -> Motion:
    """In turns, find closest points in position, normal and feature, and relax the springs."""
    nodes, patches, chosen = moving.shape.nodes, fixed.shape.nodes.patches, fixed.shape.nodes.chosen
    order = np.r_[chosen, np.setdiff1d(np.arange(len(patches.points)), chosen)]
    order = order if schedule.fine_rounds else chosen
    points, normals, rims = patches.points[order], patches.normals[order], patches.rims[order] > 0
    places = np.hstack([points, NORMAL_WEIGHT * normals])
    unlike = _squared_distances(moving.node_features, fixed.patch_features[order])
    on_rim = nodes.patches.rims[nodes.chosen] > 0
    borders = np.bincount(nodes.owners, nodes.patches.rims, minlength=len(on_rim)) > 0
    for left, stiffness, feature_weight in zip(
        range(schedule.rounds, 0, -1),
        np.geomspace(*schedule.stiffness, schedule.rounds),
        np.geomspace(*schedule.feature_weight, schedule.rounds),
        strict=True,
    ):
        count = len(order) if left <= schedule.fine_rounds else len(chosen)
        moved = np.hstack([motion.points, NORMAL_WEIGHT * turn(motion.rotations, nodes.normals)])
        costs = _squared_distances(moved / feature_weight, places[:count] / feature_weight)
        costs += unlike[:, :count]
        partners = costs.argmin(axis=1)
        gaps = points[partners] - motion.points
        weights = _trust(norms(gaps), schedule.tolerance)
        # What lies beyond the other shape's border has no partner.
        weights *= np.where(rims[partners] & ~on_rim, 0.05, 1)
        pulls = weights[:, None] * (motion.points + _mostly_along(gaps, normals[partners]))

        pulled, pullers = _column_argmin(costs[:, : len(chosen)]), points[: len(chosen)]
        back = _trust(norms(pullers - motion.points[pulled]), schedule.tolerance)
        back *= schedule.pull_back * ~borders[pulled]
        np.add.at(weights, pulled, back)
        np.add.at(pulls, pulled, back[:, None] * pullers)

        pinned, goals = _pin_goals(moving, fixed, motion)
        np.add.at(weights, pinned, PIN_WEIGHT)
        np.add.at(pulls, pinned, PIN_WEIGHT * goals)
        motion = moving.shape.springs.relax(motion, weights, pulls, stiffness, schedule.give)
    return motion


def _pin_goals(moving: Side, fixed: Side, motion: Motion) -> tuple[Int[np.ndarray, "k"], Points]:
    """The node nearest to each pin, and where it must go for the pin to meet its partner."""
    nodes = moving.shape.nodes
    pinned = nodes.owners[nodes.groups[moving.pins]]
    offsets = nodes.points[pinned] - moving.shape.surface.points[moving.pins]
    offsets = motion.scale * turn(motion.rotations[pinned], offsets)
    return pinned, fixed.shape.surface.points[fixed.pins] + offsets


def _mostly_along(gaps: Points, normals: Points) -> Points:
    """Halved within the tangent plane, so that the surfaces can slide over each other."""
    return (gaps + np.sum(gaps * normals, axis=1, keepdims=True) * normals) / 2


def _trust(gaps: Float[np.ndarray, "n"], tolerance: float) -> Float[np.ndarray, "n"]:
    return 1 / (1 + (gaps / tolerance) ** 2) ** 2


def spread_motion(shape: Shape, motion: Motion) -> Motion:
    """The nodes' motion, blended over the whole surface."""
    rotations = (shape.from_nodes @ motion.rotations.reshape(-1, 9)).reshape(-1, 3, 3)
    shifts = motion.points - motion.scale * turn(motion.rotations, shape.nodes.points)
    points = motion.scale * turn(rotations, shape.surface.points) + shape.from_nodes @ shifts
    return Motion(points, rotations, motion.scale)


def _squared_distances(first: np.ndarray, second: np.ndarray) -> Float[np.ndarray, "n m"]:
    return squared_distances(first.astype(np.float32), second.astype(np.float32))


def rigid_start(moving: Side, fixed: Side, bent: Points) -> tuple[Motion, float]:
    """The pose of the moving shape's nodes, and the share of them that it brings near the other.

    Iterated closest points start from the 24 ways to pair the principal axes, from the pose
    nearest to where a bent fit sent the nodes, and from the pins.
    """
    nodes, patches = moving.shape.nodes, fixed.shape.nodes.patches
    tree = KDTree(np.hstack([patches.points, NORMAL_WEIGHT * patches.normals]))
    pins, goals = (side.shape.surface.points[side.pins] for side in (moving, fixed))
    starts = [turning(Rotation.create_group("O").as_matrix())]
    for own, other in [(nodes.points, bent)] + [(pins, goals)] * (len(pins) >= 3):
        weights = np.ones((1, len(own)))
        starts.append(procrustes(own, other[None], weights, unmoved(3), scaled=True))

    def pair_up(poses: Pose, count: int) -> Partners:
        scales, shifts = poses.scale.clip(0.1, 10)[:, None, None], poses.shift[:, None]
        points, normals = nodes.points[:count], nodes.normals[:count] @ poses.rotation.mT
        moved, pinned = (scales * own @ poses.rotation.mT + shifts for own in (points, pins))
        places = np.concatenate([moved, NORMAL_WEIGHT * normals], axis=2)
        gaps, partners = tree.query(places, eps=0.5)
        nearness = 1 / (1 + (gaps / (TOLERANCE * scales[:, 0])) ** 2)
        misfits = norms(pinned - goals).sum(axis=1) / max(len(pins), 1) - nearness.mean(axis=1)
        return Partners(points, patches.points[partners], nearness, misfits)

    poses = Pose._make(map(np.concatenate, zip(*starts, strict=True)))
    poses, misfits = iterate_closest_points(poses, STAGES, pair_up)
    best = poses.at(0)
    rotations = np.repeat(poses.rotation, len(nodes.chosen), axis=0)
    return Motion(best.apply(nodes.points), rotations, float(best.scale)), -misfits[0]


def _column_argmin(costs: Float[np.ndarray, "n m"]) -> Int[np.ndarray, "m"]:
    """`costs.argmin(axis=0)`, without the slow transposition that NumPy makes for it."""
    rows, columns = np.divmod(np.flatnonzero(costs == costs.min(axis=0)), costs.shape[1])
    return put(np.zeros(costs.shape[1], int), columns, rows)
