"""Lay one shape on another, rigidly or with bending, led by features and closest points."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from sgm_jax.meshes.fit.arap import Motion, Points, best_rotations, turn
from sgm_jax.meshes.mesh import lengths, normalised
from sgm_jax.meshes.preprocess.shape import Shape
from sgm_jax.meshes.preprocess.surface import averaging

NORMAL_WEIGHT = 0.02  # the distance that counts as much as a radian between normals
PIN_WEIGHT = 20.0

Clouds = Float[np.ndarray, "c n 3"]
Poses = tuple[Float[np.ndarray, "c 3 3"], Float[np.ndarray, "c 1 3"], Float[np.ndarray, "c 1 1"]]

# Points, steps and surviving poses in each stage of the search.
STAGES = ((48, 4, 4), (256, 10, 1))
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
    partners = _closeness(moving.node_features, fixed.node_features).argmax(axis=1)
    goals = others.points[partners]
    facing = others.normals[partners][:, :, None] * nodes.normals[:, None]
    covariances = springs.covariances(goals) + 0.003 * scale**2 * facing.reshape(-1, 9)
    covariances = springs.blur @ (springs.blur @ normalised(covariances))
    motion = Motion(goals, best_rotations(covariances.reshape(-1, 3, 3)), scale)
    for _ in range(3):
        weights = _trust(lengths(goals - motion.points), 0.04)
        motion = springs.relax(motion, weights, weights[:, None] * goals, stiffness=3.0)
    return motion


def fit(moving: Side, fixed: Side, motion: Motion, schedule: Schedule) -> Motion:
    """In turns, find closest points in position, normal and feature, and relax the springs."""
    nodes, patches, chosen = moving.shape.nodes, fixed.shape.nodes.patches, fixed.shape.nodes.chosen
    order = np.r_[chosen, np.setdiff1d(np.arange(len(patches.points)), chosen)]
    order = order if schedule.fine_rounds else chosen
    points, normals, rims = patches.points[order], patches.normals[order], patches.rims[order] > 0
    places = np.hstack([points, NORMAL_WEIGHT * normals])
    alike = _closeness(moving.node_features, fixed.patch_features[order])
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
        scores = _closeness(moved / feature_weight, places[:count] / feature_weight)
        scores += alike[:, :count]
        partners = scores.argmax(axis=1)
        gaps = points[partners] - motion.points
        weights = _trust(lengths(gaps), schedule.tolerance)
        # What lies beyond the other shape's border has no partner.
        weights *= np.where(rims[partners] & ~on_rim, 0.05, 1)
        pulls = weights[:, None] * (motion.points + _mostly_along(gaps, normals[partners]))

        pulled, pullers = _column_argmax(scores[:, : len(chosen)]), points[: len(chosen)]
        back = _trust(lengths(pullers - motion.points[pulled]), schedule.tolerance)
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


def _column_argmax(scores: Float[np.ndarray, "n m"]) -> Int[np.ndarray, "m"]:
    """`scores.argmax(axis=0)`, without the slow transposition that NumPy makes for it."""
    rows, columns = np.divmod(np.flatnonzero(scores == scores.max(axis=0)), scores.shape[1])
    best = np.zeros(scores.shape[1], dtype=int)
    best[columns] = rows
    return best


def _mostly_along(gaps: Points, normals: Points) -> Points:
    """Halved within the tangent plane, so that the surfaces can slide over each other."""
    return (gaps + np.sum(gaps * normals, axis=1, keepdims=True) * normals) / 2


def _closeness(first: np.ndarray, second: np.ndarray) -> Float[np.ndarray, "n m"]:
    """Minus half the squared distances, as one product in single precision."""
    left = np.column_stack([first, -(lengths(first) ** 2) / 2, np.ones(len(first))])
    right = np.column_stack([second, np.ones(len(second)), -(lengths(second) ** 2) / 2])
    return left.astype(np.float32) @ right.astype(np.float32).T


def _trust(gaps: Float[np.ndarray, "n"], tolerance: float) -> Float[np.ndarray, "n"]:
    return 1 / (1 + (gaps / tolerance) ** 2) ** 2


def spread_motion(shape: Shape, motion: Motion) -> Motion:
    """The nodes' motion, blended over the whole surface."""
    rotations = (shape.from_nodes @ motion.rotations.reshape(-1, 9)).reshape(-1, 3, 3)
    shifts = motion.points - motion.scale * turn(motion.rotations, shape.nodes.points)
    points = motion.scale * turn(rotations, shape.surface.points) + shape.from_nodes @ shifts
    return Motion(points, rotations, motion.scale)


def rigid_start(moving: Side, fixed: Side, bent: Points) -> tuple[Motion, float]:
    """The pose of the moving shape's nodes, and the share of them that it brings near the other.

    Iterated closest points start from the 24 ways to pair the principal axes, from the pose
    nearest to where a bent fit sent the nodes, and from the pins.
    """
    nodes, patches = moving.shape.nodes, fixed.shape.nodes.patches
    tree = KDTree(np.hstack([patches.points, NORMAL_WEIGHT * patches.normals]))
    turns = Rotation.create_group("O").as_matrix()
    starts = [(turns, np.zeros((24, 1, 3)), np.ones((24, 1, 1)))]
    starts.append(_procrustes(nodes.points, bent[None], np.ones((1, len(bent)))))
    pins, goals = (side.shape.surface.points[side.pins] for side in (moving, fixed))
    if len(pins) >= 3:
        starts.append(_procrustes(pins, goals[None], np.ones((1, len(pins)))))
    rotations, shifts, scales = map(np.concatenate, zip(*starts, strict=True))
    for count, steps, survivors in STAGES:
        points, normals = nodes.points[:count], nodes.normals[:count]
        for _ in range(steps):
            moved = _posed(points, (rotations, shifts, scales))
            places = np.concatenate([moved, NORMAL_WEIGHT * normals @ rotations.mT], axis=2)
            gaps, partners = tree.query(places, eps=0.5)
            nearness = 1 / (1 + (gaps / (TOLERANCE * scales[:, 0])) ** 2)
            rotations, shifts, found = _procrustes(points, patches.points[partners], nearness)
            scales = found if count > STAGES[0][0] else scales
            shifts = shifts + (found - scales) * (_mean(points, nearness) @ rotations.mT)
        scores = nearness.mean(axis=1)
        if len(pins):
            scores -= lengths(_posed(pins, (rotations, shifts, scales)) - goals).mean(axis=1)
        best = np.argsort(-scores)[:survivors]
        rotations, shifts, scales = rotations[best], shifts[best], scales[best]
    points = _posed(nodes.points, (rotations, shifts, scales))[0]
    return Motion(points, np.repeat(rotations, len(points), 0), scales.item()), scores[best[0]]


def _posed(points: Float[np.ndarray, "n 3"], poses: Poses) -> Clouds:
    rotations, shifts, scales = poses
    return scales * points @ rotations.mT + shifts


def _mean(points: np.ndarray, weights: Float[np.ndarray, "c n"]) -> Float[np.ndarray, "c 1 k"]:
    return weights[:, None] @ points / weights.sum(axis=1)[:, None, None]


def _procrustes(
    points: Float[np.ndarray, "n 3"], goals: Clouds, weights: Float[np.ndarray, "c n"]
) -> Poses:
    """Horn's symmetric scale does not shrink the points when the goals are noisy."""
    centres, goal_centres = _mean(points, weights), _mean(goals, weights)
    before, after = points - centres, goals - goal_centres
    rotations = best_rotations(after.mT * weights[:, None] @ before)
    spreads = [_mean(lengths(cloud)[..., None] ** 2, weights) + 1e-12 for cloud in (after, before)]
    scales = np.sqrt(spreads[0] / spreads[1]).clip(0.1, 10)
    return rotations, goal_centres - scales * centres @ rotations.mT, scales
