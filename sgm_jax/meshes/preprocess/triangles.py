"""The closest points on triangles, and on whole meshes."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from sgm_jax.geometry.vectors import directions, norms
from sgm_jax.meshes.mesh import Mesh
from sgm_jax.meshes.preprocess.repair import LONGEST_EDGE, repair, subdivide

CANDIDATES = 6
BLOCK = 20_000
NORMAL_WEIGHT = 0.004  # in √area: enough to choose between the two faces of a thin sheet


class SurfacePoints(NamedTuple):
    """Points on a mesh: a 0-based face, and the weights of its three corners."""

    triangles: Int[np.ndarray, "p"]
    weights: Float[np.ndarray, "p 3"]


class Cover(NamedTuple):
    """A mesh's repaired surface in small triangles, and the original face that each lies in."""

    original: Mesh
    fine: Mesh
    parents: Int[np.ndarray, "g"]


def cover_of(mesh: Mesh) -> Cover:
    clean, kept = repair(mesh)
    finer = subdivide(clean, LONGEST_EDGE * clean.area**0.5)
    return Cover(mesh, finer.mesh, kept[finer.parents])


def project(
    cover: Cover, points: Float[np.ndarray, "p 3"], normals: Float[np.ndarray, "p 3"] | None = None
) -> SurfacePoints:
    """The closest point on the nearest few triangles. Those that face like `normals` gain."""
    mesh, original = cover.fine, cover.original
    pull = 0.0 if normals is None else NORMAL_WEIGHT * mesh.area**0.5
    facings = pull * directions(mesh.area_vectors())
    wishes = np.zeros_like(points) if normals is None else pull * normals
    tree = KDTree(mesh.vertices[mesh.faces].mean(axis=1), balanced_tree=False, compact_nodes=False)

    def block(points: np.ndarray, wishes: np.ndarray) -> SurfacePoints:
        near = tree.query(points, CANDIDATES if normals is not None else 8 * CANDIDATES)[1]
        near = np.minimum(near, len(mesh.faces) - 1)
        _, misses = closest_weights(points[:, None], mesh.vertices[mesh.faces[near]])
        costs = misses**2 + norms(facings[near] - wishes[:, None]) ** 2
        faces = cover.parents[near[np.arange(len(near)), costs.argmin(axis=1)]]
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
