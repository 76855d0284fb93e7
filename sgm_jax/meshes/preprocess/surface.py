"""A surface as linked patches at any resolution, and evenly spread samples of it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.sparse import csr_array, eye_array
from scipy.spatial.transform import Rotation

from sgm_jax.geometry.arrays import AnyArray
from sgm_jax.geometry.components import (
    Edges,
    adjacency,
    component_labels,
    distinct_edges,
    nearest_seed,
)
from sgm_jax.geometry.sampling import farthest_points, nearest_points
from sgm_jax.geometry.vectors import directions, norms
from sgm_jax.meshes.mesh import Mesh, edge_lengths, length_graph
from sgm_jax.runtime.compilation import compiled

# The shipped weights were trained with these three.
PATCHES = 3072  # to which a surface is coarsened before it is sampled
ANCHORS = 160  # samples to which every other knows its distance along the surface
NEIGHBOURS = 12  # of a sample
FAR = 1e3  # the length of a path that does not exist


class Surface(NamedTuple):
    """Small patches, each with its centre, normal, area and length of open border (`boundary`)."""

    points: Float[np.ndarray, "n 3"]
    normals: Float[np.ndarray, "n 3"]
    areas: Float[np.ndarray, "n"]
    boundary: Float[np.ndarray, "n"]
    edges: Edges

    def scaled(self, factor: float) -> "Surface":
        return self._replace(
            points=self.points * factor,
            areas=self.areas * factor**2,
            boundary=self.boundary * factor,
        )


def surface_of(mesh: Mesh) -> Surface:
    """One patch for each vertex."""
    vectors = mesh.area_vectors()
    sums = mesh.to_vertices(np.column_stack([vectors, norms(vectors)]))
    edges, counts = distinct_edges(mesh.sides())
    border = edges[counts == 1]
    halves = np.repeat(edge_lengths(mesh.vertices, border) / 2, 2)
    boundary = np.bincount(border.ravel(), halves, minlength=len(mesh.vertices))
    areas = sums[:, 3] + 1e-12 * sums[:, 3].mean()
    return Surface(mesh.vertices, directions(sums[:, :3]), areas, boundary, edges)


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
        boundary=np.bincount(groups, surface.boundary),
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


class Sampling(NamedTuple):
    """Samples in farthest-point order, so that the first few are evenly spread too.

    Attributes:
        patches: The surface, coarsened.
        groups: The patch that each point of the full surface went into.
        chosen: The patch at which each sample lies.
        owners: The sample nearest to each patch.
        neighbours: Each sample's nearest samples along the surface, itself first.
        steps: The distances to those, or `FAR` where it has too few.
        geodesics: The distances along the surface to the first samples, the anchors.
    """

    patches: Surface
    groups: Int[np.ndarray, "v"]
    chosen: Int[np.ndarray, "n"]
    owners: Int[np.ndarray, "p"]
    neighbours: Int[np.ndarray, "n k"]
    steps: Float[np.ndarray, "n k"]
    geodesics: Float[np.ndarray, "n m"]

    @property
    def points(self) -> Float[np.ndarray, "n 3"]:
        return self.patches.points[self.chosen]

    @property
    def normals(self) -> Float[np.ndarray, "n 3"]:
        return self.patches.normals[self.chosen]

    @property
    def areas(self) -> Float[np.ndarray, "n"]:
        return np.bincount(self.owners, self.patches.areas, minlength=len(self.chosen))


def sample_surface(
    surface: Surface, count: int, rng: np.random.Generator, anchors: int = ANCHORS
) -> Sampling:
    """Draw `count` samples, of which the first few are anchors."""
    patches, groups = coarsen(surface, PATCHES, rng)
    # Normals keep the two sides of a narrow gap apart.
    places = np.hstack([patches.points, 0.012 * np.sqrt(patches.areas.sum()) * patches.normals])
    order = np.resize(rng.permutation(len(places)), PATCHES)
    chosen = order[np.asarray(_spread(places[order].T.astype(np.float32), count))]
    _, owners = nearest_seed(length_graph(patches.points, patches.edges), chosen)
    if (stray := owners < 0).any():
        owners[stray] = nearest_points(places[stray], places[chosen])
    links, _ = distinct_edges(owners[patches.edges])
    neighbours, steps = _nearest_in_two_rings(patches.points[chosen], links)
    geodesics = np.asarray(shortest_paths(neighbours, steps, anchors)) if anchors else steps[:, :0]
    return Sampling(patches, groups, chosen, owners, neighbours, steps, geodesics)


@partial(compiled, static=["count"])
def _spread(coordinates: Float[Array, "k p"], count: int) -> Int[Array, "count"]:
    def squared_from(point: Array) -> AnyArray:
        return sum((row - row[point]) ** 2 for row in coordinates)

    return farthest_points(squared_from, jnp.int32(0), count)


@partial(compiled, static=["sources"])
def shortest_paths(
    neighbours: Int[Array, "n k"], steps: Float[Array, "n k"], sources: int
) -> Float[Array, "n sources"]:
    """Path lengths to each of the first points, by Bellman and Ford's relaxation."""

    def relax(state: tuple[Array, Array]) -> tuple[Array, Array]:
        before = after = state[0]
        for neighbour, step in zip(neighbours.T, steps.T, strict=True):
            after = jnp.minimum(after, before[neighbour] + step[:, None])
        return after, jnp.any(after < before)

    start = FAR * (1 - jnp.eye(len(neighbours), sources, dtype=steps.dtype))
    return jax.lax.while_loop(lambda state: state[1], relax, (start, jnp.array(True)))[0]


def _nearest_in_two_rings(
    points: Float[np.ndarray, "n 3"], links: Edges
) -> tuple[Int[np.ndarray, "n k"], Float[np.ndarray, "n k"]]:
    count = len(points)
    ring = adjacency(count, links)
    ring = ring + ring.T + eye_array(count)
    # Direct links come first, or a thin bridge between two dense regions could be lost.
    rings = (ring @ ring + count * ring).tocoo()
    rows, columns = rings.coords
    distances = edge_lengths(points, np.stack([rows, columns], axis=1))
    order = np.lexsort((distances, rings.data < count, rows))
    ranks = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    order, ranks = order[ranks < NEIGHBOURS], ranks[ranks < NEIGHBOURS]
    neighbours = np.tile(np.arange(count, dtype=np.int32)[:, None], NEIGHBOURS)
    steps = np.full((count, NEIGHBOURS), FAR, dtype=np.float32)
    neighbours[rows[order], ranks], steps[rows[order], ranks] = columns[order], distances[order]
    return neighbours, steps
