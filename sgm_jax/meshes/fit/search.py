"""Try several scales, starts and directions for the fit, make each a map, and keep the best."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from sgm_jax.geometry.sampling import nearest_points
from sgm_jax.geometry.transforms import best_rotations
from sgm_jax.geometry.vectors import directions, norms, turn
from sgm_jax.meshes.fit.arap import Motion
from sgm_jax.meshes.fit.registration import (
    FITTING,
    Annealing,
    Featured,
    featured,
    fit,
    rigid_start,
    spread_motion,
    start_from_features,
)
from sgm_jax.meshes.mesh import length_graph
from sgm_jax.meshes.model.features import ALIKE, UNLIKE, Seen, find_scale, learned_features
from sgm_jax.meshes.preprocess.refined import SurfacePoints, project
from sgm_jax.meshes.preprocess.shape import Shape
from sgm_jax.meshes.preprocess.surface import FAR, Surface
from sgm_jax.meshes.transfer import POOR_QUALITY, Start

Pins = tuple[Int[np.ndarray, "k"], Int[np.ndarray, "k"]]  # points of the two surfaces

# The second stage reaches farther, which frees folds, and lets the surface stretch.
BENDING = (
    Annealing(rounds=9, fine_rounds=0, stiffness=(3.0, 0.3), feature_weight=(0.2, 0.08)),
    Annealing(rounds=8, stiffness=(2.0, 1.0), feature_weight=(0.2, 0.12), give=0.6, tolerance=0.06),
)
SMOOTH = Annealing(rounds=12, stiffness=(20.0, 2.0), feature_weight=(0.02, 0.02))


def forward_map(source: Shape, target: Shape, fitted: Motion) -> Motion:
    """The map of the source's points, given a fit of the source onto the target."""
    moved, surface = spread_motion(source, fitted), target.surface
    partners = _partners(_moved(source.surface, moved), surface)
    slides = _tangential(moved.points - surface.points[partners], surface.normals[partners])
    return moved._replace(points=surface.points[partners] + slides)


def inverse_map(source: Shape, target: Shape, fitted: Motion) -> Motion:
    """The map of the source's points, given a fit of the target onto the source."""
    moved, own, other = (
        spread_motion(target, fitted),
        source.surface,
        target.surface,
    )
    partners = _partners(own, _moved(other, moved))
    rotations = moved.rotations[partners].mT
    offsets = turn(rotations, own.points - moved.points[partners]) / moved.scale
    points = other.points[partners] + _tangential(offsets, other.normals[partners])
    return Motion(points, rotations, 1 / moved.scale)


def _moved(surface: Surface, motion: Motion) -> Surface:
    normals = directions(turn(motion.rotations, surface.normals))
    return surface._replace(points=motion.points, normals=normals)


def _places(surface: Surface) -> Float[np.ndarray, "n 6"]:
    return np.hstack([surface.points, FITTING.normal_weight * surface.normals])


def _partners(own: Surface, other: Surface) -> Int[np.ndarray, "n"]:
    """The nearest points in position and normal."""
    return nearest_points(_places(own), _places(other), slack=0.1)


def _tangential(
    offsets: Float[np.ndarray, "n 3"], normals: Float[np.ndarray, "n 3"]
) -> Float[np.ndarray, "n 3"]:
    slides = offsets - np.sum(offsets * normals, axis=1, keepdims=True) * normals
    return (
        slides * FITTING.longest_slide / np.maximum(norms(slides), FITTING.longest_slide)[:, None]
    )


def motion_through(source: Shape, images: Float[np.ndarray, "n 3"]) -> Motion:
    """The map that sends the source's points to these, with the turns that it implies."""
    covariances = source.arap.covariances(source.to_nodes @ images)
    spread = source.from_nodes @ covariances
    return Motion(images, best_rotations(spread.reshape(-1, 3, 3)), 1.0)


def shape_kept(source: Shape, mapped: Motion) -> Float[np.ndarray, "n"]:
    """How well the map keeps the shape of each node's surroundings, from 0 to 1."""
    nodes = source.nodes
    images, near = source.to_nodes @ mapped.points, nodes.neighbours[:, 1:]
    before = mapped.scale * (nodes.points[near] - nodes.points[:, None])
    rotations = (source.to_nodes @ mapped.rotations.reshape(-1, 9)).reshape(-1, 1, 3, 3)
    strains = norms(images[near] - images[:, None] - turn(rotations, before))
    strains /= norms(before) + 1e-12
    linked = nodes.steps[:, 1:] < FAR
    return (np.exp(-((strains / FITTING.strain) ** 2)) * linked).sum(axis=1) / np.maximum(
        linked.sum(1), 1
    )


def features_kept(source: Featured, target: Featured, mapped: Motion) -> Float[np.ndarray, "n"]:
    """How alike the network finds each node and the place where it lands, from 0 to 1."""
    images = source.shape.to_nodes @ mapped.points
    landings = target.patch_features[nearest_points(images, target.shape.nodes.patches.points)]
    cosines = np.sum(directions(source.node_features) * directions(landings), axis=1)
    return np.interp(cosines, (UNLIKE, ALIKE), (0, 1))


def covered_by(source: Shape, target: Shape, mapped: Motion) -> Bool[np.ndarray, "m"]:
    """Which of the target's points lie under the image of the source."""
    image = _moved(source.surface, mapped)
    places = [np.hstack([side.points, 0.01 * side.normals]) for side in (image, target.surface)]
    gaps, nearest = KDTree(places[0], balanced_tree=False).query(places[1], eps=0.3)
    # Gaps inside the image come from stretching. Only at its border does the image end.
    return gaps < np.where(image.boundary[nearest] > 0, 0.008, 0.03)


def lift(source: Shape, target: Shape, mapped: Motion) -> SurfacePoints:
    """The map of every vertex of the source's file, each of which moves with its point."""
    nearest = source.points_of_vertices
    offsets = source.frame.undo(source.refined.original.vertices) - source.surface.points[nearest]
    # A stray vertex goes where the nearest part of the surface goes.
    offsets *= np.minimum(1, 0.03 / (norms(offsets) + 1e-30))[:, None]
    rotations = mapped.rotations[nearest]
    points = target.frame.apply(mapped.points[nearest] + mapped.scale * turn(rotations, offsets))
    normals = directions(turn(rotations, source.surface.normals[nearest])) @ target.frame.rotation.T
    return project(target.refined, points, normals)


class Candidate(NamedTuple):
    mapped: Motion
    confidence: Float[np.ndarray, "n"]
    quality: float
    start: Start


def best_candidate(source: Seen, target: Seen, pins: Pins) -> Candidate:
    """A shape with a border may be a part. A closed one is whole, unless that fits badly."""

    def score(candidate: Candidate) -> float:
        missed = norms(candidate.mapped.points[pins[0]] - target.shape.surface.points[pins[1]])
        handicap = FITTING.rigid_handicap * (candidate.start == "rigid")
        return candidate.quality - handicap - 2 * missed.sum() / max(len(missed), 1)

    def attempt(scale: float) -> Candidate:
        own, other = learned_features(source, target, scale)
        sides = (
            _featured(source.shape, own, pins[0], scale),
            _featured(target.shape, other, pins[1], 1.0),
        )
        return max(_candidates(*sides, scale), key=score)

    if source.shape.is_open or target.shape.is_open:
        return attempt(_searched_scale(source, target))
    whole = attempt(1.0)
    if whole.quality < POOR_QUALITY + 0.1 and (scale := _searched_scale(source, target)) < 0.9:
        return max(whole, attempt(scale), key=score)
    return whole


def _searched_scale(source: Seen, target: Seen) -> float:
    """Above 1 if it is the target that is the part."""
    found = find_scale(source, target)
    if target.shape.is_open and found.likeness < ALIKE:
        inverse = find_scale(target, source)
        return 1 / inverse.scale if inverse.evenness > found.evenness else found.scale
    return found.scale


def _featured(shape: Shape, features: np.ndarray, pins: np.ndarray, scale: float) -> Featured:
    """Distances from the pins join the features, so that a pin steers its whole limb."""
    if not len(pins):
        return featured(shape, features, pins)
    graph = length_graph(shape.surface.points, shape.surface.edges)
    distances = np.minimum(scale * dijkstra(graph, directed=False, indices=pins).T, 2.0)
    steering = 6 * np.sqrt((distances + 0.03) / len(pins))
    return featured(shape, np.hstack([features, steering]), pins)


def _candidates(source: Featured, target: Featured, scale: float) -> list[Candidate]:
    """Bend one shape onto the other, and then try a rigid start.

    A part moves onto the whole. Of two wholes the target moves, unless it has more handles: limbs
    that a scanner fused cannot be bent apart.
    """
    own, other, found = source.shape, target.shape, []

    def add(mapped: Motion, start: Start) -> None:
        found.append(judged(own, mapped, start, features_kept(source, target, mapped)))

    if scale < 1 or other.handles > own.handles:
        fitted = _bent(source, target, scale)
        add(forward_map(own, other, fitted), "learned")
    if scale > 0.9:
        fitted = _bent(target, source, 1 / scale)
        add(inverse_map(own, other, fitted), "learned")
    posed, overlap = rigid_start(source, target, own.to_nodes @ found[0].mapped.points)
    if overlap > FITTING.least_rigid_overlap:
        add(forward_map(own, other, fit(source, target, posed, SMOOTH)), "rigid")
    return found


def _bent(moving: Featured, fixed: Featured, scale: float) -> Motion:
    motion = start_from_features(moving, fixed, scale)
    for schedule in BENDING:
        motion = fit(moving, fixed, motion, schedule)
    return motion


def judged(
    source: Shape, mapped: Motion, start: Start, agreement: np.ndarray | float = 1.0
) -> Candidate:
    confidence = source.from_nodes @ (shape_kept(source, mapped) * agreement)
    quality = float(np.average(confidence, weights=source.surface.areas))
    return Candidate(mapped, confidence, quality, start)
