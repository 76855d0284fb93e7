"""From a fit to a map between two surfaces, and how far to trust it."""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from sgm_jax.geometry.sampling import nearest_points
from sgm_jax.geometry.transforms import best_rotations
from sgm_jax.geometry.vectors import directions, norms, turn
from sgm_jax.meshes.fit.arap import Motion
from sgm_jax.meshes.fit.registration import NORMAL_WEIGHT, Side, spread_motion
from sgm_jax.meshes.model.features import ALIKE, UNLIKE
from sgm_jax.meshes.preprocess.sampling import FAR
from sgm_jax.meshes.preprocess.shape import Shape
from sgm_jax.meshes.preprocess.surface import Surface
from sgm_jax.meshes.preprocess.triangles import SurfacePoints, project

STRAIN = 0.45  # the relative change of a link at which trust in it has fallen to 1/e
LONGEST_SLIDE = 0.012  # from a point of the surface, within its tangent plane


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
    return np.hstack([surface.points, NORMAL_WEIGHT * surface.normals])


def _partners(own: Surface, other: Surface) -> Int[np.ndarray, "n"]:
    """The nearest points in position and normal."""
    return nearest_points(_places(own), _places(other), slack=0.1)


def _tangential(
    offsets: Float[np.ndarray, "n 3"], normals: Float[np.ndarray, "n 3"]
) -> Float[np.ndarray, "n 3"]:
    slides = offsets - np.sum(offsets * normals, axis=1, keepdims=True) * normals
    return slides * LONGEST_SLIDE / np.maximum(norms(slides), LONGEST_SLIDE)[:, None]


def motion_through(source: Shape, images: Float[np.ndarray, "n 3"]) -> Motion:
    """The map that sends the source's points to these, with the turns that it implies."""
    covariances = source.springs.covariances(source.to_nodes @ images)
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
    return (np.exp(-((strains / STRAIN) ** 2)) * linked).sum(axis=1) / np.maximum(linked.sum(1), 1)


def features_kept(source: Side, target: Side, mapped: Motion) -> Float[np.ndarray, "n"]:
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
    return gaps < np.where(image.rims[nearest] > 0, 0.008, 0.03)


def lift(source: Shape, target: Shape, mapped: Motion) -> SurfacePoints:
    """The map of every vertex of the source's file, each of which moves with its point."""
    nearest = source.points_of_vertices
    offsets = source.frame.undo(source.cover.original.vertices) - source.surface.points[nearest]
    # A stray vertex goes where the nearest part of the surface goes.
    offsets *= np.minimum(1, 0.03 / (norms(offsets) + 1e-30))[:, None]
    rotations = mapped.rotations[nearest]
    points = target.frame.apply(mapped.points[nearest] + mapped.scale * turn(rotations, offsets))
    normals = directions(turn(rotations, source.surface.normals[nearest])) @ target.frame.rotation.T
    return project(target.cover, points, normals)
