"""The refined mesh: welded, facing outwards and free of long edges. And its closest points."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from sgm_jax.errors import InputError
from sgm_jax.geometry.arrays import find
from sgm_jax.geometry.components import Edges, component_labels, distinct_edges, edge_keys
from sgm_jax.geometry.vectors import directions, norms
from sgm_jax.meshes.mesh import Mesh, distinct_rows, edge_lengths

LONGEST_EDGE = 0.03  # in √area, of a mesh that is fine enough to sample
DUST = 1e-3  # a piece with less of the largest piece's area is ignored
FACE_BUDGET = 100_000  # slivers multiply when they are split, so splitting stops here

CANDIDATES = 6  # triangles, among which the closest point is sought
BLOCK = 20_000  # points at a time, which bounds the memory
FACING_WEIGHT = 0.004  # in √area: enough to choose between the two faces of a thin sheet


def repair(mesh: Mesh) -> tuple[Mesh, Int[np.ndarray, "f"]]:
    """The mesh's true surface, and the original number of each face that is left.

    Vertices in the same place are joined. Unused vertices, collapsed and repeated faces and
    specks of dust are dropped, and every piece is turned to face outwards.
    """
    vertices, _, merged = distinct_rows(mesh.vertices)
    faces = merged[mesh.faces]
    kept = distinct_rows(np.sort(faces, axis=1))[1]
    kept = np.sort(kept[(faces[kept] != np.roll(faces[kept], 1, axis=1)).all(axis=1)])
    welded = Mesh(vertices, faces[kept])
    if not welded.area > 0:
        raise InputError("The mesh has no surface: every triangle has an area of zero.")
    large = in_large_piece(welded, DUST)
    return face_outwards(select_faces(welded, large)[0]), kept[large]


def in_large_piece(mesh: Mesh, share: float) -> Bool[np.ndarray, "f"]:
    """Which faces lie in a piece with at least this share of the largest piece's area."""
    piece = component_labels(len(mesh.vertices), mesh.sides(), by_scipy=True)
    areas = np.bincount(piece, mesh.vertex_areas())
    return (areas >= share * areas.max())[piece[mesh.faces[:, 0]]]


def select_faces(mesh: Mesh, chosen: Bool[np.ndarray, "f"]) -> tuple[Mesh, Int[np.ndarray, "m"]]:
    """The mesh of the chosen faces, and the original number of each of its vertices."""
    faces = mesh.faces[chosen]
    used = np.bincount(faces.ravel(), minlength=len(mesh.vertices)) > 0
    return Mesh(mesh.vertices[used], (np.cumsum(used) - 1)[faces]), np.flatnonzero(used)


def face_outwards(mesh: Mesh) -> Mesh:
    """Wind neighbouring faces alike, so that each patch encloses a positive volume."""
    flipped, patch = _consistent_winding(mesh)
    areas = mesh.vertex_areas()
    offsets = mesh.vertices[mesh.faces[:, 0]] - areas @ mesh.vertices / areas.sum()
    volumes = np.einsum("fk,fk->f", offsets, mesh.area_vectors()) * np.where(flipped, -1, 1)
    flipped ^= (np.bincount(patch, volumes) < 0)[patch]
    return Mesh(mesh.vertices, np.where(flipped[:, None], mesh.faces[:, ::-1], mesh.faces))


def _consistent_winding(mesh: Mesh) -> tuple[Bool[np.ndarray, "f"], Int[np.ndarray, "f"]]:
    """Which faces to flip, and the patch of each: faces joined by edges with just two faces.

    Each face is listed as it is and flipped, and is linked to the versions of its neighbours
    that agree with it. A patch then falls into two pieces, of which one is chosen.
    """
    count, sides = len(mesh.faces), mesh.sides()
    keys = edge_keys(sides)
    order = np.argsort(keys)
    same = np.r_[False, np.diff(keys[order]) == 0, False]
    twins = np.flatnonzero(same[1:-1] & ~same[:-2] & ~same[2:])
    one, other = order[twins], order[twins + 1]
    clash = sides[one, 0] == sides[other, 0]
    links = np.stack([one // 3, other // 3 + count * clash], axis=1)
    links = np.concatenate([links, (links + count) % (2 * count)])
    piece = component_labels(2 * count, links, by_scipy=True)
    return piece[count:] < piece[:count], np.minimum(piece[:count], piece[count:])


class Subdivision(NamedTuple):
    """A finer mesh, the old face in which each face lies, and the edges halved in each round."""

    mesh: Mesh
    parents: Int[np.ndarray, "g"]
    halved: list[Edges]

    def carry(self, values: Float[np.ndarray, "n k"]) -> Float[np.ndarray, "m k"]:
        """Values of the old vertices, which keep their numbers, interpolated to the new."""
        for edges in self.halved:
            values = np.concatenate([values, values[edges].mean(axis=1)])
        return values


def subdivide(mesh: Mesh, longest: float) -> Subdivision:
    """Halve edges, the longest first, until none is longer than `longest`."""
    vertices, faces, parents = mesh.vertices, mesh.faces, np.arange(len(mesh.faces))
    halved = []
    while len(faces) < len(mesh.faces) + FACE_BUDGET:
        sides = Mesh(vertices, faces).sides()
        side_lengths = edge_lengths(vertices, sides)
        if side_lengths.max() <= longest:
            break
        edges, _ = distinct_edges(sides[side_lengths > max(longest, 0.6 * side_lengths.max())])
        edges = edges[:FACE_BUDGET]
        for _ in range(3):
            faces, origins = _split_once(faces, edge_keys(edges), len(vertices))
            parents = parents[origins]
        vertices = np.concatenate([vertices, vertices[edges].mean(axis=1)])
        halved.append(edges)
    return Subdivision(Mesh(vertices, faces), parents, halved)


def _split_once(
    faces: Int[np.ndarray, "f 3"], keys: Int[np.ndarray, "e"], first_midpoint: int
) -> tuple[Int[np.ndarray, "g 3"], Int[np.ndarray, "g"]]:
    """Cut in two each face that has one of the sorted edges, and say where each face came from."""
    own = edge_keys(np.stack([faces, np.roll(faces, -1, axis=1)], axis=-1).reshape(-1, 2))
    places = find(keys, own)
    marked = (places >= 0).reshape(-1, 3)
    whole, split = np.flatnonzero(~marked.any(axis=1)), np.flatnonzero(marked.any(axis=1))
    side = marked[split].argmax(axis=1)
    start, end, apex = (faces[split, (side + turn) % 3] for turn in range(3))
    middle = first_midpoint + places[3 * split + side]
    halves = [np.stack([start, middle, apex], axis=1), np.stack([middle, end, apex], axis=1)]
    return np.concatenate([faces[whole], *halves]), np.concatenate([whole, split, split])


class SurfacePoints(NamedTuple):
    """Points on a mesh: a 0-based face, and the weights of its three corners."""

    triangles: Int[np.ndarray, "p"]
    weights: Float[np.ndarray, "p 3"]


class RefinedMesh(NamedTuple):
    """A mesh's repaired surface in small triangles, and the original face that each lies in."""

    original: Mesh
    fine: Mesh
    parents: Int[np.ndarray, "g"]


def refine(mesh: Mesh) -> RefinedMesh:
    clean, kept = repair(mesh)
    finer = subdivide(clean, LONGEST_EDGE * clean.area**0.5)
    return RefinedMesh(mesh, finer.mesh, kept[finer.parents])


def project(
    refined: RefinedMesh,
    points: Float[np.ndarray, "p 3"],
    normals: Float[np.ndarray, "p 3"] | None = None,
) -> SurfacePoints:
    """The closest point on the nearest few triangles. Those that face like `normals` gain."""
    mesh, original = refined.fine, refined.original
    pull = 0.0 if normals is None else FACING_WEIGHT * mesh.area**0.5
    facings = pull * directions(mesh.area_vectors())
    wishes = np.zeros_like(points) if normals is None else pull * normals
    tree = KDTree(mesh.vertices[mesh.faces].mean(axis=1), balanced_tree=False, compact_nodes=False)

    def block(points: np.ndarray, wishes: np.ndarray) -> SurfacePoints:
        near = tree.query(points, CANDIDATES if normals is not None else 8 * CANDIDATES)[1]
        near = np.minimum(near, len(mesh.faces) - 1)
        _, misses = closest_weights(points[:, None], mesh.vertices[mesh.faces[near]])
        costs = misses**2 + norms(facings[near] - wishes[:, None]) ** 2
        faces = refined.parents[near[np.arange(len(near)), costs.argmin(axis=1)]]
        weights, _ = closest_weights(points, original.vertices[original.faces[faces]])
        return SurfacePoints(faces, weights)

    blocks = [
        block(points[start : start + BLOCK], wishes[start : start + BLOCK])
        for start in range(0, len(points), BLOCK)
    ]
    return SurfacePoints(*map(np.concatenate, zip(*blocks, strict=True)))


def closest_weights(
    points: Float[np.ndarray, "... 3"], corners: Float[np.ndarray, "... 3 3"]
) -> tuple[Float[np.ndarray, "... 3"], Float[np.ndarray, "..."]]:
    """The barycentric weights of each triangle's closest point, and the distance to it."""
    origin = corners[..., 0, :]
    a, b, p = corners[..., 1, :] - origin, corners[..., 2, :] - origin, points - origin
    aa, ab, bb, ap, bp, pp = (
        np.einsum("...k,...k->...", *pair)
        for pair in ((a, a), (a, b), (b, b), (a, p), (b, p), (p, p))
    )

    def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return np.clip(part, 0, np.abs(whole)) / np.maximum(np.abs(whole), 1e-300)

    # The point is s a + t b: inside the triangle, or on one of its three sides.
    inner_s = share(bb * ap - ab * bp, aa * bb - ab**2)
    inner_t = np.minimum(share(aa * bp - ab * ap, aa * bb - ab**2), 1 - inner_s)
    across, zero = share(bp - ap + aa - ab, aa + bb - 2 * ab), np.zeros_like(aa)
    s = np.stack([inner_s, share(ap, aa), zero, 1 - across])
    t = np.stack([inner_t, zero, share(bp, bb), across])
    squared = pp + s * (s * aa + 2 * (t * ab - ap)) + t * (t * bb - 2 * bp)
    best = squared.argmin(axis=0)[None]
    s, t, squared = (np.take_along_axis(values, best, axis=0)[0] for values in (s, t, squared))
    return np.stack([np.maximum(1 - s - t, 0), s, t], axis=-1), np.sqrt(np.maximum(squared, 0))
