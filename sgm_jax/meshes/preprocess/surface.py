"""A surface as linked patches, at any resolution and whatever its triangulation."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array
from scipy.spatial.transform import Rotation

from sgm_jax.geometry.components import Edges, component_labels, distinct_edges
from sgm_jax.geometry.sampling import nearest_points
from sgm_jax.geometry.vectors import directions, norms
from sgm_jax.meshes.mesh import Mesh, edge_lengths


class Surface(NamedTuple):
    """Small patches, each with its centre, normal, area and length of open border (`rims`)."""

    points: Float[np.ndarray, "n 3"]
    normals: Float[np.ndarray, "n 3"]
    areas: Float[np.ndarray, "n"]
    rims: Float[np.ndarray, "n"]
    edges: Edges

    def scaled(self, factor: float) -> "Surface":
        return self._replace(
            points=self.points * factor, areas=self.areas * factor**2, rims=self.rims * factor
        )


def surface_of(mesh: Mesh) -> Surface:
    """One patch for each vertex."""
    vectors = mesh.area_vectors()
    sums = mesh.to_vertices(np.column_stack([vectors, norms(vectors)]))
    edges, counts = distinct_edges(mesh.sides())
    border = edges[counts == 1]
    halves = np.repeat(edge_lengths(mesh.vertices, border) / 2, 2)
    rims = np.bincount(border.ravel(), halves, minlength=len(mesh.vertices))
    areas = sums[:, 3] + 1e-12 * sums[:, 3].mean()
    return Surface(mesh.vertices, directions(sums[:, :3]), areas, rims, edges)


def averaging(areas: Float[np.ndarray, "n"], groups: Int[np.ndarray, "n"]) -> csr_array:
    """The matrix that takes each group's mean, weighted by area."""
    weights = areas / np.bincount(groups, areas)[groups]
    return csr_array((weights, groups, np.arange(len(groups) + 1))).T


def merge(surface: Surface, groups: Int[np.ndarray, "n"]) -> Surface:
    """One patch for each group of patches."""
    mean = averaging(surface.areas, groups)
    return Surface(
        points=mean @ surface.points,
        normals=directions(mean @ surface.normals),
        areas=np.bincount(groups, surface.areas),
        rims=np.bincount(groups, surface.rims),
        edges=distinct_edges(groups[surface.edges])[0],
    )


def grid_groups(surface: Surface, side: float, rng: np.random.Generator) -> Int[np.ndarray, "n"]:
    """Group patches that are connected within one box of a randomly turned grid.

    Limbs that touch stay apart, and so do the two faces of a thin sheet.
    """
    turn = Rotation.random(rng=rng).as_matrix()
    boxes = np.floor(surface.points @ turn / side).astype(np.int64)
    keys = 2 * (boxes @ [1, 1 << 20, 1 << 40]) + (surface.normals @ turn.sum(axis=1) > 0)
    inside = keys[surface.edges[:, 0]] == keys[surface.edges[:, 1]]
    return component_labels(len(keys), surface.edges[inside], by_scipy=True)


def coarsen(
    surface: Surface, most: int, rng: np.random.Generator
) -> tuple[Surface, Int[np.ndarray, "n"]]:
    """At most `most` patches of even size, and the one that each old patch went into."""
    side = np.sqrt(1.7 * surface.areas.sum() / most)
    for _ in range(8):
        groups = grid_groups(surface, side, rng)
        if groups.max() < most:
            break
        side *= 1.05 * np.sqrt((groups.max() + 1) / most)
    else:  # more separate pieces than patches
        groups = nearest_points(surface.points, rng.choice(surface.points, most))
        groups = np.unique(groups, return_inverse=True)[1]
    return merge(surface, groups), groups


def simplify(mesh: Mesh, most: int) -> tuple[Mesh, Int[np.ndarray, "n"]]:
    """A mesh of at most `most` vertices, and the one that each old vertex went into."""
    if len(mesh.vertices) <= most:
        return mesh, np.arange(len(mesh.vertices))
    patches, groups = coarsen(surface_of(mesh), most, np.random.default_rng(0))
    faces = groups[mesh.faces]
    return Mesh(patches.points, faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]), groups
