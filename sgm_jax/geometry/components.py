"""Which points of a graph hang together."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int


def adjacency(count: int, links: Int[np.ndarray, "links 2"]) -> Any:
    """The links as a sparse matrix for `scipy.sparse.csgraph`."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(links)), (links[:, 0], links[:, 1])), shape=(count, count))


def component_labels(count: int, links: Int[np.ndarray, "links 2"]) -> Int[np.ndarray, " count"]:
    """For each of `count` points, the number of the connected piece that it belongs to.

    SciPy has this too, but importing it takes fifty times as long as reading a cell.
    """
    roots = np.arange(count)
    while len(links):
        # Hook each piece to its lowest neighbour, and then point every point at its new root.
        np.minimum.at(roots, np.maximum(*links.T), np.minimum(*links.T))
        while ((higher := roots[roots]) != roots).any():
            roots = higher
        links = roots[links]
        links = links[links[:, 0] != links[:, 1]]
    return (np.cumsum(roots == np.arange(count)) - 1)[roots]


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


def link_keys(links: Int[np.ndarray, "links 2"]) -> Int[np.ndarray, " links"]:
    """A number for each link, which is the same for both of its directions."""
    return np.minimum(*links.T).astype(np.int64) << 32 | np.maximum(*links.T)


def distinct_links(links: Int[np.ndarray, "links 2"]) -> Int[np.ndarray, "distinct 2"]:
    """The links without repeats, and without those from a point to itself."""
    links = links[np.sort(np.unique(link_keys(links), return_index=True)[1])]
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
