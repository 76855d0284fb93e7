"""Points joined by links: their connected pieces, distinct links and shortest paths."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.geometry.arrays import AnyArray, namespace, repeat_while, segment_max, take

Edges = Int[np.ndarray, "edges 2"]


def adjacency(count: int, links: Edges, weights: np.ndarray | None = None) -> Any:
    """The links as a sparse matrix for `scipy.sparse.csgraph`, each in one direction."""
    from scipy.sparse import csr_array

    weights = np.ones(len(links)) if weights is None else weights
    return csr_array((weights, tuple(links.T)), shape=(count, count))


def lowest_connected(
    firsts: Int[AnyArray, " links"], seconds: Int[AnyArray, " links"], count: int
) -> Int[AnyArray, " count"]:
    """For each of `count` points, the lowest that links (firsts[i], seconds[i]) join it to.

    Each round hooks every piece to its lowest neighbour, and shortens the paths to the roots
    (Shiloach and Vishkin, 1982).
    """
    xp = namespace(firsts, seconds)

    def merge(state: tuple[AnyArray, AnyArray]) -> tuple[AnyArray, AnyArray]:
        roots, _ = state
        one, other = take(roots, firsts), take(roots, seconds)
        hooks = -segment_max(-xp.minimum(one, other), xp.maximum(one, other), count, -count)
        roots = xp.minimum(roots, hooks)
        for _ in range(2):
            roots = take(roots, roots)
        return roots, xp.any(one != other)

    return repeat_while(xp, lambda state: state[1], merge, (xp.arange(count), xp.asarray(True)))[0]


def component_labels(count: int, links: Edges, *, by_scipy: bool = False) -> Int[np.ndarray, " n"]:
    """For each of `count` points, the number of the connected piece that it belongs to.

    SciPy is faster on a mesh, but importing it takes fifty times as long as reading a cell.
    """
    if by_scipy:
        from scipy.sparse.csgraph import connected_components

        return connected_components(adjacency(count, links), directed=False)[1]
    roots = lowest_connected(links[:, 0], links[:, 1], count)
    return (np.cumsum(roots == np.arange(count)) - 1)[roots]


def edge_keys(ends: Int[AnyArray, "*edges 2"], size: int = 1 << 32) -> Int[AnyArray, "*edges"]:
    """A number for each edge among `size` nodes, which is the same in both directions."""
    xp, one, other = namespace(ends), ends[..., 0], ends[..., 1]
    return xp.minimum(one, other).astype(int) * size + xp.maximum(one, other)


def distinct_edges(edges: Edges) -> tuple[Edges, Int[np.ndarray, "e"]]:
    """Each edge once, sorted and without loops, and how often it was listed."""
    keys, counts = np.unique(edge_keys(edges[edges[:, 0] != edges[:, 1]]), return_counts=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1), counts


def nearest_seed(
    graph: Any, seeds: Int[np.ndarray, "s"]
) -> tuple[Float[np.ndarray, "n"], Int[np.ndarray, "n"]]:
    """The path length to the nearest seed, and its place in `seeds`: inf and -1 with no path."""
    from scipy.sparse.csgraph import dijkstra

    distances, _, sources = dijkstra(
        graph, directed=False, indices=seeds, min_only=True, return_predecessors=True
    )
    places = np.full(len(distances) + 1, -1)
    places[seeds] = np.arange(len(seeds))
    return distances, places[np.maximum(sources, -1)]


def merge_linked(
    points: Float[np.ndarray, "count k"], links: Int[np.ndarray, "links 2"]
) -> tuple[Int[np.ndarray, " count"], Float[np.ndarray, "count k"]]:
    """For each point, the one nearest the centre of its connected piece, and that centre."""
    if len(links) == 0:
        return np.arange(len(points)), points
    groups = component_labels(len(points), links)
    sums = np.column_stack([np.bincount(groups, axis) for axis in points.T])
    centres = (sums / np.bincount(groups)[:, None])[groups]
    return best_in_groups(groups, -np.linalg.norm(points - centres, axis=1))[groups], centres


def distinct_links(links: Int[np.ndarray, "links 2"]) -> Int[np.ndarray, "distinct 2"]:
    """The links without repeats, and without those from a point to itself."""
    links = links[np.sort(np.unique(edge_keys(links), return_index=True)[1])]
    return links[links[:, 0] != links[:, 1]]


def spanning_parents(
    count: int, links: Int[np.ndarray, "links 2"], priority: np.ndarray
) -> Int[np.ndarray, " count"]:
    """Each point's parent in a spanning forest, or -1 for the highest priority of each piece."""
    from scipy.sparse.csgraph import breadth_first_order

    roots = best_in_groups(component_labels(count, links), priority)
    from_above = np.column_stack([np.full(len(roots), count), roots])
    graph = adjacency(count + 1, np.concatenate([links, from_above]))
    parents = breadth_first_order(graph, count, directed=False)[1][:count]
    return np.where(parents == count, -1, parents).astype(int)


def best_in_groups(groups: Int[np.ndarray, " n"], scores: np.ndarray) -> Int[np.ndarray, " groups"]:
    """The index of the highest score in each group, in order of group. The first wins a tie."""
    order = np.lexsort((-np.asarray(scores, float), groups))
    return order[np.diff(groups[order], prepend=-1) > 0]
