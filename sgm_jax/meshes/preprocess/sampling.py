"""Evenly spread samples of a surface, and the distances between them along it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.sparse import eye_array

from sgm_jax.geometry.arrays import AnyArray
from sgm_jax.geometry.components import Edges, adjacency, distinct_edges, nearest_seed
from sgm_jax.geometry.sampling import farthest_points, nearest_points
from sgm_jax.meshes.mesh import edge_lengths, length_graph
from sgm_jax.meshes.preprocess.surface import Surface, coarsen
from sgm_jax.runtime.compilation import compiled

PATCHES = 3072
ANCHORS = 160
NEIGHBOURS = 12
FAR = 1e3  # the length of a path that does not exist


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
