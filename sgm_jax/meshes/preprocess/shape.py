"""A mesh made ready for matching: in a frame of its own, and at a bounded resolution."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy.sparse import csr_array

from sgm_jax.geometry.sampling import nearest_points
from sgm_jax.geometry.transforms import Pose, principal_axes
from sgm_jax.geometry.vectors import norms
from sgm_jax.meshes.fit.arap import Arap, arap_of
from sgm_jax.meshes.mesh import Mesh
from sgm_jax.meshes.model.tokens import TOKENS
from sgm_jax.meshes.preprocess.refined import RefinedMesh, refine
from sgm_jax.meshes.preprocess.surface import (
    FAR,
    Sampling,
    Surface,
    averaging,
    coarsen,
    sample_surface,
    surface_of,
)

MOST_POINTS = 14_000  # on which a match is worked out; finer vertices move with these
SAMPLINGS = 3  # whose features are averaged, which evens out the luck of a draw
NODES = 1024  # by which a surface is bent


class Shape(NamedTuple):
    """All that matching needs to know about one mesh.

    Attributes:
        refined: The mesh and its repaired surface, in the file's coordinates.
        frame: The coordinates of everything below.
        surface: At most `MOST_POINTS` points, on which the match is worked out.
        points_of_vertices: The point of `surface` that stands for each vertex of the file.
        samplings: Independent draws of tokens for the network.
        nodes: The samples by which the surface is bent.
        arap: The links between them.
        to_nodes: Averages values of the surface over the patch of each node.
        from_nodes: Spreads values of the nodes over the surface.
    """

    refined: RefinedMesh
    frame: Pose
    surface: Surface
    points_of_vertices: Int[np.ndarray, "v"]
    samplings: list[Sampling]
    nodes: Sampling
    arap: Arap
    to_nodes: csr_array
    from_nodes: csr_array

    @property
    def is_open(self) -> bool:
        """Whether it has more border than a few pinholes, and so may be a part."""
        return bool(self.surface.boundary.sum() > 0.25)

    @property
    def handles(self) -> float:
        """The genus, if the surface is closed and in one piece."""
        return 1 + len(self.refined.fine.faces) / 4 - len(self.refined.fine.vertices) / 2


def shape_of(mesh: Mesh, rng: np.random.Generator, mirror: bool = False) -> Shape:
    refined = refine(mesh)
    frame, faces = principal_frame(refined.fine), refined.fine.faces
    if mirror:
        frame, faces = frame._replace(rotation=frame.rotation * [1, 1, -1]), faces[:, ::-1]
    points = frame.undo(refined.fine.vertices)
    # Numbered along the main axis, so that the file's order cannot steer the random draws.
    groups = np.argsort(np.argsort(points[:, 0]))
    surface = surface_of(Mesh(points[np.argsort(groups)], groups[faces]))
    if len(points) > MOST_POINTS:
        surface, merged = coarsen(surface, MOST_POINTS, rng)
        groups = merged[groups]
    groups = groups[nearest_points(mesh.vertices, refined.fine.vertices)]
    samplings = [sample_surface(surface, TOKENS, rng) for _ in range(SAMPLINGS)]
    nodes = sample_surface(surface, NODES, rng, anchors=0)
    blends = (
        averaging(surface.areas, nodes.groups).tocsr()[nodes.chosen],
        interpolation(surface, nodes),
    )
    return Shape(refined, frame, surface, groups, samplings, nodes, arap_of(nodes), *blends)


def interpolation(surface: Surface, sampling: Sampling, reach: float = 0.55) -> csr_array:
    """The matrix that spreads values from the samples smoothly over the surface.

    `reach` is the radius of the Gaussian weights, in spacings of the samples.
    """
    owners = sampling.owners[sampling.groups]
    near, linked = sampling.neighbours[owners, :8], sampling.steps[owners, :8] < FAR
    squared = norms(sampling.points[near] - surface.points[:, None]) ** 2
    squared *= len(sampling.chosen) / (2 * reach**2 * surface.areas.sum())
    weights = np.exp(-np.minimum(squared, 30)) * linked
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(0, near.size + 1, near.shape[1])
    return csr_array((weights.ravel(), near.ravel(), starts), (len(near), len(sampling.chosen)))


def principal_frame(mesh: Mesh) -> Pose:
    """To the file from a mesh's own coordinates: centred, on its principal axes, and of area 1."""
    areas = mesh.vertex_areas()
    centre = areas @ mesh.vertices / areas.sum()
    return Pose(principal_axes(mesh.vertices - centre, areas), centre, areas.sum() ** 0.5)
