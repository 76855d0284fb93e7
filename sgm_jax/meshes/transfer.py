"""A finished match of two meshes, and the landmarks, labels and values carried across it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from sgm_jax.errors import InputError
from sgm_jax.geometry.vectors import norms
from sgm_jax.meshes.mesh import Mesh
from sgm_jax.meshes.preprocess.refined import RefinedMesh, SurfacePoints, project

Points = Float[np.ndarray, "k 3"]

FARTHEST = 0.03  # from the surface, as a share of the mesh's size
MOST_LANDMARKS = 100_000

POOR_QUALITY = 0.5
NEIGHBOURS = 12  # the scan's vertices by which a landmark is placed

Start = Literal["learned", "rigid", "paper"]


class Landmarks(NamedTuple):
    """Names and positions, which are NaN for a landmark that is not placed.

    `frame` is "LPS" or "RAS" if the file says which. `details` has, for each landmark, what else
    its file held, such as a description and a unit, so that `save_landmarks` can write it back.
    """

    names: list[str]
    points: Points
    frame: str | None = None
    details: Sequence[Mapping[str, Any]] = ()

    @property
    def placed(self) -> np.ndarray:
        return ~np.isnan(self.points).any(axis=1)

    def on(self, mesh: Mesh) -> "Landmarks":
        """In the mesh's coordinates. As in 3D Slicer, a mesh that names no frame is in LPS."""
        frame = mesh.frame or "LPS"
        if self.frame in (None, frame):
            return self
        return self._replace(points=self.points * [-1, -1, 1], frame=frame)

    def select(self, chosen: Sequence[int] | np.ndarray) -> "Landmarks":
        indices = np.arange(len(self.names))[chosen]
        names = [self.names[index] for index in indices]
        details = self.details and [self.details[index] for index in indices]
        return Landmarks(names, self.points[indices], self.frame, details)


def as_landmarks(points: Landmarks | Points) -> Landmarks:
    """Bare positions get their numbers, from 1, as names."""
    if isinstance(points, Landmarks):
        return points
    points = np.asarray(points, dtype=float)
    if points.shape[1:] != (3,) or np.isinf(points).any():
        raise InputError(f"Landmarks must be finite, of shape [k, 3], not {list(points.shape)}.")
    return Landmarks([str(number + 1) for number in range(len(points))], points)


def paired(first: Landmarks, second: Landmarks) -> tuple[Landmarks, Landmarks]:
    """The landmarks that both sets have placed: by name, or in order if no name is shared."""
    distinct = all(len(set(side.names)) == len(side.names) for side in (first, second))
    places = {name: index for index, name in enumerate(second.names)}
    shared = [index for index, name in enumerate(first.names) if name in places]
    if shared and distinct:
        first = first.select(shared)
        second = second.select([places[name] for name in first.names])
    elif len(first.names) != len(second.names):
        counts = f"{len(first.names)} landmarks of the scan with {len(second.names)}"
        raise InputError(f"Cannot pair {counts} of the reference. Give partners the same name.")
    both = first.placed & second.placed
    return first.select(both), second.select(both)


def locate(refined: RefinedMesh, landmarks: Landmarks, what: str) -> SurfacePoints:
    """The closest points of the surface to placed landmarks. Far ones are an error."""
    if not landmarks.names:
        raise InputError(f"No landmark is placed on {what}.")
    mesh = refined.original
    points = landmarks.on(mesh).points
    located = project(refined, points)
    gaps = norms(mesh.interpolate(mesh.vertices, *located) - points)
    size = 2 * norms(refined.fine.vertices - refined.fine.vertices.mean(axis=0)).max()
    if (far := gaps > FARTHEST * size).any():
        raise InputError(
            f"{far.sum()} of {len(far)} landmarks are far from the surface of {what}: "
            f"{landmarks.names[gaps.argmax()]!r} by {gaps.max():.3g}, on a mesh {size:.3g} long. "
            "Check that they belong to it, and have its units and its frame (RAS or LPS)."
        )
    return located


@dataclass(frozen=True, eq=False)
class MeshMatch:
    """Where each vertex of the source, a scan, lies on the target, a reference.

    Attributes:
        triangles: For each source vertex, a 0-based face of the target.
        weights: The barycentric weights of that face's three corners.
        confidence: From 0 to 1, how well the map keeps shape and features around each vertex.
        covered: Which of the target's vertices the source has too.
        quality: The mean confidence over the source's area.
        scale: The target's units to one of the source's.
        start: Whether the fit started from the network's features or from a rigid pose.
        mirrored: Whether the source was taken as a mirror image.
    """

    triangles: Int[np.ndarray, "n"]
    weights: Float[np.ndarray, "n 3"]
    confidence: Float[np.ndarray, "n"]
    covered: Bool[np.ndarray, "m"]
    quality: float
    scale: float
    start: Start
    mirrored: bool
    refined: tuple[RefinedMesh, RefinedMesh] = field(repr=False)

    @property
    def source(self) -> Mesh:
        return self.refined[0].original

    @property
    def target(self) -> Mesh:
        return self.refined[1].original

    @property
    def doubtful(self) -> bool:
        """Whether the quality is as low as that of unrelated shapes."""
        return self.quality < POOR_QUALITY

    @cached_property
    def points(self) -> Float[np.ndarray, "n 3"]:
        """The source's vertices, moved onto the target."""
        return self.carry_values(self.target.vertices)

    @property
    def nearest_vertices(self) -> Int[np.ndarray, "n"]:
        """For each source vertex, the corner of its face with the largest weight."""
        return self.target.faces[self.triangles, self.weights.argmax(axis=1)]

    @cached_property
    def coverage(self) -> float:
        """The share of the target's area that is covered."""
        return float(np.average(self.covered, weights=self.target.vertex_areas()))

    def carry_values(self, values: Float[np.ndarray, "m ..."]) -> Float[np.ndarray, "n ..."]:
        """Carry numbers, such as colours, from the target's vertices to the source's."""
        return self.target.interpolate(self._per_vertex(values), self.triangles, self.weights)

    def carry_labels(self, labels: np.ndarray) -> np.ndarray:
        """Carry labels of any type from the target's vertices to the source's, without mixing."""
        return self._per_vertex(labels)[self.nearest_vertices]

    def carry_landmarks(
        self, landmarks: Landmarks | Points
    ) -> tuple[Landmarks, Float[np.ndarray, "k"]]:
        """Find landmarks of the target on the source, each with its confidence.

        Where the source lacks that part, the position is NaN and the confidence 0.
        """
        landmarks = as_landmarks(landmarks)
        located = locate(self.refined[1], landmarks.select(landmarks.placed), "the reference")
        points, confidence = np.full_like(landmarks.points, np.nan), np.zeros(len(landmarks.names))
        present = self.target.interpolate(self.covered, *located) > 0.3
        found = np.flatnonzero(landmarks.placed)[present]
        origins, sureness = self._origins(self.target.interpolate(self.target.vertices, *located))
        points[found], confidence[found] = origins[present], sureness[present]
        frame = self.source.frame or (landmarks.frame and "LPS")
        return landmarks._replace(points=points, frame=frame), confidence

    def _origins(self, points: Points) -> tuple[Points, Float[np.ndarray, "k"]]:
        """Invert the map, by an affine fit to the source's vertices that landed closest."""
        source, count = self.source, min(NEIGHBOURS, len(self.points))
        gaps, near = KDTree(self.points, balanced_tree=False).query(points, count)
        weights = (self.confidence[near] + 0.01) / (gaps + 0.1 * gaps[:, -1:] + 1e-30)
        weights /= weights.sum(axis=1, keepdims=True)
        estimates = _affine_estimates(points, self.points[near], source.vertices[near], weights)
        origins = source.interpolate(source.vertices, *project(self.refined[0], estimates))
        return origins, np.sum(weights * self.confidence[near], axis=1)

    def _per_vertex(self, values: np.ndarray) -> np.ndarray:
        if len(values) != len(self.target.vertices):
            counts = f"{len(values):,} values for the {len(self.target.vertices):,} vertices"
            raise InputError(f"There are {counts} of the reference. Give one for each.")
        return np.asarray(values)


def _affine_estimates(
    queries: Points,
    before: Float[np.ndarray, "k n 3"],
    after: Float[np.ndarray, "k n 3"],
    weights: Float[np.ndarray, "k n"],
) -> Points:
    centres, images = weights[:, None] @ before, weights[:, None] @ after
    weighted = (before - centres).mT * weights[:, None]
    spread = weighted @ (before - centres)
    # The neighbours lie nearly in a plane, across which the fit must be damped.
    damping = 0.02 * np.trace(spread, axis1=1, axis2=2)[:, None, None] + 1e-30
    slopes = np.linalg.solve(spread + damping * np.eye(3), weighted @ (after - images))
    return (images + (queries[:, None] - centres) @ slopes)[:, 0]
