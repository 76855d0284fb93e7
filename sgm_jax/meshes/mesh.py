"""A triangle mesh, its edges and its basic measures, and known correspondences between two."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy.sparse import csr_array

from sgm_jax.errors import LARGEST_COORDINATE, InputError, require_at_most
from sgm_jax.geometry.components import Edges, adjacency
from sgm_jax.geometry.vectors import directions, norms

MOST_VERTICES = 3_000_000
MOST_FACES = 6_000_000


@dataclass(frozen=True, eq=False)
class Mesh:
    """Vertices and triangles, in the order and the units of the file.

    Attributes:
        vertices: Coordinates.
        faces: Three 0-based vertex numbers for each triangle.
        colours: Red, green and blue for each vertex, if the file has them.
        frame: "LPS" or "RAS", if the file names its anatomical coordinate system.
    """

    vertices: Float[np.ndarray, "n 3"]
    faces: Int[np.ndarray, "f 3"]
    colours: UInt8[np.ndarray, "n 3"] | None = None
    frame: str | None = None

    @property
    def area(self) -> float:
        return float(norms(self.area_vectors()).sum())

    def area_vectors(self) -> Float[np.ndarray, "f 3"]:
        """Each triangle's normal, as long as the triangle's area."""
        first, second, third = (self.vertices.take(corner, axis=0) for corner in self.faces.T)
        return np.cross(second - first, third - first) / 2

    def vertex_normals(self) -> Float[np.ndarray, "n 3"]:
        return directions(self.to_vertices(self.area_vectors()))

    def vertex_areas(self) -> Float[np.ndarray, "n"]:
        return self.to_vertices(norms(self.area_vectors()))

    def to_vertices(self, values: Float[np.ndarray, "f ..."]) -> Float[np.ndarray, "n ..."]:
        """Share each triangle's value equally among its corners."""
        starts = np.arange(0, self.faces.size + 1, 3)
        shape = (len(self.faces), len(self.vertices))
        thirds = np.full(self.faces.size, 1 / 3)
        return csr_array((thirds, self.faces.ravel(), starts), shape).T @ values

    def sides(self) -> Int[np.ndarray, "3*f 2"]:
        """The three directed sides of each triangle in turn."""
        return self.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)

    def interpolate(
        self,
        values: Float[np.ndarray, "n ..."],
        triangles: Int[np.ndarray, "p"],
        weights: Float[np.ndarray, "p 3"],
    ) -> Float[np.ndarray, "p ..."]:
        """Values of the vertices, at points given by triangles and barycentric weights."""
        return np.einsum("pc,pc...->p...", weights, values[self.faces[triangles]])


def require_size(vertices: int, faces: int) -> None:
    require_at_most(vertices, MOST_VERTICES, "vertices")
    require_at_most(faces, MOST_FACES, "faces")


def checked(mesh: Mesh) -> Mesh:
    """The mesh in NumPy's double precision, once its arrays are known to make sense."""
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    if vertices.shape[1:] != (3,) or faces.shape[1:] != (3,) or faces.dtype.kind not in "iu":
        raise InputError("A mesh needs vertices [n, 3], and faces [f, 3] of whole numbers.")
    require_size(len(vertices), len(faces))
    if not (finite := (np.abs(vertices) < LARGEST_COORDINATE).all(axis=1)).all():
        raise InputError(f"vertex {finite.argmin()}, counted from 0, has no finite position.")
    if not len(faces) or faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError("A mesh needs faces, and they must number its vertices from 0.")
    vertices, faces = np.asarray(vertices, dtype=float), np.asarray(faces, dtype=np.int64)
    if isinstance(mesh, Mesh):
        return replace(mesh, vertices=vertices, faces=faces)
    return Mesh(vertices, faces)  # from another library, such as trimesh


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `np.unique` along axis 0 with index and inverse, but several times faster."""
    order = np.lexsort(rows.T[::-1])
    ordered = rows[order]
    new = np.ones(len(rows), dtype=bool)
    new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    inverse = np.empty(len(rows), dtype=np.int64)
    inverse[order] = np.cumsum(new) - 1
    return ordered[new], order[new], inverse


def edge_lengths(points: Float[np.ndarray, "n 3"], edges: Edges) -> Float[np.ndarray, "e"]:
    return norms(points.take(edges[:, 0], axis=0) - points.take(edges[:, 1], axis=0))


def length_graph(points: Float[np.ndarray, "n 3"], edges: Edges) -> csr_array:
    """Distinct edges as a sparse matrix of their lengths, each in one direction."""
    return adjacency(len(points), edges, edge_lengths(points, edges))


class MeshPair(NamedTuple):
    """Two meshes, and for some vertices of the source the true face of the target and weights."""

    source: Mesh
    target: Mesh
    vertices: Int[np.ndarray, "p"]
    triangles: Int[np.ndarray, "p"]
    weights: Float[np.ndarray, "p 3"]


def pair_by_vertices(
    source: Mesh, target: Mesh, own: Int[np.ndarray, "p"], partners: Int[np.ndarray, "p"]
) -> MeshPair:
    """The pair in which these vertices correspond. A partner that no face uses is left out."""
    corners = np.full(len(target.vertices), -1)
    corners[target.faces.ravel()] = np.arange(target.faces.size)
    used = corners[partners] >= 0
    triangles, corner = np.divmod(corners[partners[used]], 3)
    return MeshPair(source, target, own[used], triangles, np.eye(3)[corner])
