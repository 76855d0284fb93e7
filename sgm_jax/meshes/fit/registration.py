"""Lay one shape on another, rigidly or with bending, led by features and closest points.

It is non-rigid ICP with falling stiffness (Amberg, Romdhani and Vetter, 2007). A node's partner has
the least |Δplace|² / w² + |Δfeature|², where a place is a position and a short normal. It pulls
with the weight (1 + gap² / tolerance²)⁻² of Geman and McClure, against the ARAP energy.
"""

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

STAGES = (Stage(48, 4, survivors=4), Stage(256, 10, survivors=1, scaled=True))


class Fitting(NamedTuple):
    """Lengths are in √area. These and the stages were tuned on FAUST, SHREC'16 and skulls."""

    normal_weight: float = 0.02  # the distance that counts as much as a radian between normals
    pin_weight: float = 20.0  # of a user's landmark, against 1 for a close partner
    rigid_tolerance: float = 0.03  # the gap at which a partner counts half in a rigid fit
    least_rigid_overlap: float = 0.7  # below which a rigid start is given up
    rigid_handicap: float = 0.03  # a stiff fit has a higher quality even where it is wrong
    strain: float = 0.45  # the relative change of a link at which trust in it has fallen to 1/e
    longest_slide: float = 0.012  # from a point of the surface, within its tangent plane


FITTING = Fitting()


class Featured(NamedTuple):
    """A shape, a feature for each patch of it, and the user's pinned points."""

    shape: Shape
    patch_features: Float[np.ndarray, "p c"]
    pins: Int[np.ndarray, "k"]

    @property
    def node_features(self) -> Float[np.ndarray, "m c"]:
        return self.patch_features[self.shape.nodes.chosen]


def featured(
    shape: Shape, features: Float[np.ndarray, "n c"], pins: Int[np.ndarray, "k"]
) -> Featured:
    on_patches = averaging(shape.surface.areas, shape.nodes.groups) @ features
    return Featured(shape, on_patches.astype(np.float32), pins)


class Annealing(NamedTuple):
    """Each pair of values runs from the first round to the last."""

    rounds: int
    stiffness: tuple[float, float]
    feature_weight: tuple[float, float]
    fine_rounds: int = 3  # the last ones, which seek partners among all patches, not only nodes
    give: float = 0.0  # the share of a local stretch that the springs accept
    tolerance: float = 0.03  # partners much farther apart than this hardly pull
    pull_back: float = 0.15  # of the fixed shape's points on the moving one


def start_from_features(moving: Featured, fixed: Featured, scale: float) -> Motion:
    """Send each node to the most similar one, and let the springs overrule the strays."""
    nodes, arap, others = moving.shape.nodes, moving.shape.arap, fixed.shape.nodes
    partners = _squared_distances(moving.node_features, fixed.node_features).argmin(axis=1)
    goals = others.points[partners]
    facing = others.normals[partners][:, :, None] * nodes.normals[:, None]
    covariances = arap.covariances(goals) + 0.003 * scale**2 * facing.reshape(-1, 9)
    covariances = arap.blur @ (arap.blur @ directions(covariances))
    motion = Motion(goals, best_rotations(covariances.reshape(-1, 3, 3)), scale)
    for _ in range(3):
        weights = _trust(norms(goals - motion.points), 0.04)
        motion = arap.relax(motion, weights, weights[:, None] * goals, stiffness=3.0)
    return motion


def fit(moving: Featured, fixed: Featured, motion: Motion, schedule: Annealing) -> Motion:
    """In turns, find closest points in position, normal and feature, and relax the springs."""
    nodes, patches, chosen = moving.shape.nodes, fixed.shape.nodes.patches, fixed.shape.nodes.chosen
    order = np.r_[chosen, np.setdiff1d(np.arange(len(patches.points)), chosen)]
    order = order if schedule.fine_rounds else chosen
    points, normals, boundary = (
        patches.points[order],
        patches.normals[order],
        patches.boundary[order] > 0,
    )
    places = np.hstack([points, FITTING.normal_weight * normals])
    unlike = _squared_distances(moving.node_features, fixed.patch_features[order])
    on_boundary = nodes.patches.boundary[nodes.chosen] > 0
    borders = np.bincount(nodes.owners, nodes.patches.boundary, minlength=len(on_boundary)) > 0
    for left, stiffness, feature_weight in zip(
        range(schedule.rounds, 0, -1),
        np.geomspace(*schedule.stiffness, schedule.rounds),
        np.geomspace(*schedule.feature_weight, schedule.rounds),
        strict=True,
    ):
        count = len(order) if left <= schedule.fine_rounds else len(chosen)
        moved = np.hstack(
            [motion.points, FITTING.normal_weight * turn(motion.rotations, nodes.normals)]
        )
        costs = _squared_distances(moved / feature_weight, places[:count] / feature_weight)
        costs += unlike[:, :count]
        partners = costs.argmin(axis=1)
        gaps = points[partners] - motion.points
        weights = _trust(norms(gaps), schedule.tolerance)
        # What lies beyond the other shape's border has no partner.
        weights *= np.where(boundary[partners] & ~on_boundary, 0.05, 1)
        pulls = weights[:, None] * (motion.points + _mostly_along(gaps, normals[partners]))

        pulled, pullers = _column_argmin(costs[:, : len(chosen)]), points[: len(chosen)]
        back = _trust(norms(pullers - motion.points[pulled]), schedule.tolerance)
        back *= schedule.pull_back * ~borders[pulled]
        np.add.at(weights, pulled, back)
        np.add.at(pulls, pulled, back[:, None] * pullers)

        pinned, goals = _pin_goals(moving, fixed, motion)
        np.add.at(weights, pinned, FITTING.pin_weight)
        np.add.at(pulls, pinned, FITTING.pin_weight * goals)
        motion = moving.shape.arap.relax(motion, weights, pulls, stiffness, schedule.give)
    return motion


def _pin_goals(
    moving: Featured, fixed: Featured, motion: Motion
) -> tuple[Int[np.ndarray, "k"], Points]:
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


def rigid_start(moving: Featured, fixed: Featured, bent: Points) -> tuple[Motion, float]:
    """The pose of the moving shape's nodes, and the share of them that it brings near the other.

    Iterated closest points start from the 24 ways to pair the principal axes, from the pose
    nearest to where a bent fit sent the nodes, and from the pins.
    """
    nodes, patches = moving.shape.nodes, fixed.shape.nodes.patches
    tree = KDTree(np.hstack([patches.points, FITTING.normal_weight * patches.normals]))
    pins, goals = (side.shape.surface.points[side.pins] for side in (moving, fixed))
    starts = [turning(Rotation.create_group("O").as_matrix())]
    for own, other in [(nodes.points, bent)] + [(pins, goals)] * (len(pins) >= 3):
        weights = np.ones((1, len(own)))
        starts.append(procrustes(own, other[None], weights, unmoved(3), scaled=True))

    def pair_up(poses: Pose, count: int) -> Partners:
        scales, shifts = poses.scale.clip(0.1, 10)[:, None, None], poses.shift[:, None]
        points, normals = nodes.points[:count], nodes.normals[:count] @ poses.rotation.mT
        moved, pinned = (scales * own @ poses.rotation.mT + shifts for own in (points, pins))
        places = np.concatenate([moved, FITTING.normal_weight * normals], axis=2)
        gaps, partners = tree.query(places, eps=0.5)
        nearness = 1 / (1 + (gaps / (FITTING.rigid_tolerance * scales[:, 0])) ** 2)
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
