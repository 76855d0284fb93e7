"""Match a scan to a reference mesh: learned features, then a fit, then a map of every vertex."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from sgm_jax.errors import InputError
from sgm_jax.geometry.sampling import nearest_points
from sgm_jax.meshes.fit.search import (
    Candidate,
    Pins,
    best_candidate,
    covered_by,
    judged,
    lift,
    motion_through,
)
from sgm_jax.meshes.mesh import Mesh, checked
from sgm_jax.meshes.model.features import Seen, load_model, seen_by
from sgm_jax.meshes.model.paper import PaperNetwork, mesh_graph
from sgm_jax.meshes.preprocess.refined import SurfacePoints
from sgm_jax.meshes.preprocess.shape import SAMPLINGS, Shape, shape_of
from sgm_jax.meshes.transfer import Landmarks, MeshMatch, Points, as_landmarks, locate, paired

Hints = tuple[Landmarks | Points, Landmarks | Points]

MOST_HINTS = 200


def match_meshes(
    source: Mesh,
    target: Mesh,
    *,
    landmarks: Hints | None = None,
    mirror: bool = False,
    weights: Path | str | None = None,
    seed: int = 0,
) -> MeshMatch:
    """Find where each vertex of a scan lies on a reference.

    Pose, units, vertex order and triangulation do not matter, and the scan may be bent, cut or
    holed.

    Args:
        source: The scan.
        target: The reference.
        landmarks: Points on the source, and the same points on the target, to settle a doubt.
        mirror: Take the source as a mirror image of the target, as a left hand is of a right.
        weights: The folder or weights file from `sgm train meshes`. By default, the shipped model.
        seed: For the random samples of the surfaces.
    """
    return mesh_matcher(target, mirror=mirror, weights=weights, seed=seed)(source, landmarks)


def mesh_matcher(
    target: Mesh, *, mirror: bool = False, weights: Path | str | None = None, seed: int = 0
) -> Callable[..., MeshMatch]:
    """`match_meshes` as a function of the scan and its landmarks, for many scans.

    The reference is prepared only once.
    """
    if seed < 0:
        raise InputError(f"The seed is {seed}, but must be at least 0.")
    model = load_model(weights)

    def prepare_target(mesh: Mesh) -> Seen:
        seen = seen_by(model, shape_of(mesh, np.random.default_rng([seed, 1])))
        for draw in range(0 if isinstance(model.network, PaperNetwork) else SAMPLINGS):
            seen.encode(draw, 1.0)
        return seen

    # Most of this is compiled code, which can run beside the first scan's preparation.
    worker = ThreadPoolExecutor(1)
    prepared = worker.submit(prepare_target, checked(target))
    worker.shutdown(wait=False)

    def match(source: Mesh, landmarks: Hints | None = None) -> MeshMatch:
        own = seen_by(model, shape_of(checked(source), np.random.default_rng([seed, 0]), mirror))
        other = prepared.result()
        if isinstance(model.network, PaperNetwork):
            if mirror or landmarks is not None:
                raise InputError("The paper's model takes neither landmarks nor a mirror.")
            best, located = _regressed(own, other)
        else:
            best = best_candidate(own, other, _pins(own.shape, other.shape, landmarks))
            located = lift(own.shape, other.shape, best.mapped)
        return _result(own.shape, other.shape, best, located, mirror)

    return match


def _pins(source: Shape, target: Shape, hints: Hints | None) -> Pins:
    if hints is None:
        return np.empty(0, dtype=int), np.empty(0, dtype=int)
    own, other = paired(as_landmarks(hints[0]), as_landmarks(hints[1]))
    if len(own.names) > MOST_HINTS:
        raise InputError(f"At most {MOST_HINTS} landmarks can steer a match. A few are enough.")

    def pins(shape: Shape, landmarks: Landmarks, what: str) -> np.ndarray:
        mesh = shape.refined.original
        points = mesh.interpolate(mesh.vertices, *locate(shape.refined, landmarks, what))
        return nearest_points(shape.frame.undo(points), shape.surface.points)

    return pins(source, own, "the scan"), pins(target, other, "the reference")


def _regressed(source: Seen, target: Seen) -> tuple[Candidate, SurfacePoints]:
    """The paper's model answers directly. Its map is judged like any other."""
    own, other = source.shape, target.shape.refined.original
    found = source.model.call("__call__", mesh_graph(own.refined.original), mesh_graph(other))
    located = SurfacePoints(found.faces_of(other), np.asarray(found.weights, dtype=float))
    images = target.shape.frame.undo(other.interpolate(other.vertices, *located))
    vertices = nearest_points(own.surface.points, own.frame.undo(own.refined.original.vertices))
    return judged(own, motion_through(own, images[vertices]), "paper"), located


def _result(
    source: Shape, target: Shape, best: Candidate, located: SurfacePoints, mirror: bool
) -> MeshMatch:
    return MeshMatch(
        triangles=located.triangles,
        weights=located.weights,
        confidence=best.confidence[source.points_of_vertices],
        covered=covered_by(source, target, best.mapped)[target.points_of_vertices],
        quality=best.quality,
        scale=float(best.mapped.scale * target.frame.scale / source.frame.scale),
        start=best.start,
        mirrored=mirror,
        refined=(source.refined, target.refined),
    )
