"""Edits of a graph's tracing: branches dropped, forks merged, types selected."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Int

from sgm_jax.geometry.components import (
    best_in_groups,
    component_labels,
    distinct_links,
    edge_keys,
    merge_linked,
)
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import SOMA, Tracing, require_some


def tip_edges(graph: ShapeGraph, shortness: np.ndarray) -> Int[np.ndarray, " tips"]:
    """Edges from a fork to a free tip that can all go at once, and disconnect nothing.

    Of those at one fork only the highest in `shortness` is listed, because without it the others
    may be the end of a long branch.
    """
    tracing, samples, _ = graph.traced
    degrees = graph.degrees
    free = (degrees == 1) & ~tracing.pinned[samples] & (np.arange(len(samples)) != graph.soma)
    tips = np.flatnonzero(free[graph.edges].any(axis=1) & (degrees[graph.edges] > 2).any(axis=1))
    forks = np.where(free[graph.edges[tips, 0]], graph.edges[tips, 1], graph.edges[tips, 0])
    return tips[best_in_groups(forks, shortness[tips])]


def without_edges(graph: ShapeGraph, edges: Int[np.ndarray, " dropped"]) -> Tracing:
    """The tracing without these edges, and without the samples that only they used."""
    tracing, _, paths = graph.traced
    dropped = np.isin(edge_keys(tracing.links), edge_keys(paths.take(edges).links))
    rest = replace(tracing, links=tracing.links[~dropped])
    return rest.subset((rest.degrees > 0) | (tracing.degrees == 0) | (tracing.types == SOMA))


def contracted(tracing: Tracing, links: Int[np.ndarray, "merged 2"]) -> Tracing:
    """The tracing in which all samples that these links join are one, at their centre."""
    leaders, centres = merge_linked(tracing.points, links)
    pinned = np.bincount(leaders, tracing.pinned, len(leaders)) > 0
    merged = replace(
        tracing, points=centres, links=distinct_links(leaders[tracing.links]), pinned=pinned
    )
    return merged.subset(leaders == np.arange(len(leaders)))


def merged_forks(graph: ShapeGraph, short: Bool[np.ndarray, " m"]) -> Tracing:
    """The tracing in which two forks are one wherever a `short` edge joins them."""
    bridges = np.flatnonzero(short & (graph.degrees[graph.edges] > 2).all(axis=1))
    return contracted(graph.tracing, graph.traced.paths.take(bridges).links)


def smoothed(
    tracing: Tracing, free: Bool[np.ndarray, " samples"], rounds: int, pull: np.ndarray | float = 1
) -> Tracing:
    """The free samples drawn towards their neighbours, by links of this relative `pull`."""
    here, there = np.concatenate([tracing.links, tracing.links[:, ::-1]]).T
    weights = np.resize(pull, len(here))
    weights = 0.6 * free[here] * weights / np.bincount(here, weights)[here]
    axes = tracing.points.T
    for _ in range(rounds):
        axes = axes + [np.bincount(here, weights * (x[there] - x[here]), len(x)) for x in axes]
    return replace(tracing, points=np.ascontiguousarray(axes.T))


def link_types(tracing: Tracing) -> Int[np.ndarray, " links"]:
    """The type of each link: its child's, unless that is a soma or a node that edges share."""
    parents, children = tracing.types[tracing.links].T
    return np.where((children == SOMA) | tracing.pinned[tracing.links[:, 1]], parents, children)


def length_by_type(graph: ShapeGraph) -> dict[int, float]:
    """The length of the branches' stretches of each type, which is what `only_types` keeps."""
    tracing, _, paths = graph.traced
    in_branches = np.isin(edge_keys(tracing.links), edge_keys(paths.links))
    codes, kinds = np.unique(link_types(tracing)[in_branches], return_inverse=True)
    lengths = np.bincount(kinds, tracing.link_lengths[in_branches])
    return dict(zip(codes.tolist(), lengths.tolist(), strict=True))


def only_types(tracing: Tracing, wanted: Int[np.ndarray, " types"]) -> Tracing:
    """The stretches of these types, each from the sample that it leaves, and a soma they meet."""
    types, somas = link_types(tracing), tracing.types == SOMA
    require_some(wanted, np.concatenate([types, tracing.types[somas | (tracing.degrees == 0)]]))
    chosen = np.isin(types, wanted)
    kept = np.isin(tracing.types, wanted) & (somas | (tracing.degrees == 0))
    kept[tracing.links[chosen]] = True
    bodies = component_labels(len(somas), tracing.links[types == SOMA])
    kept = np.isin(bodies, bodies[kept])
    rest = replace(tracing, links=tracing.links[chosen | (types == SOMA)]).subset(kept)
    lost = tracing.link_lengths.sum() - rest.link_lengths.sum()
    return rest.noting(length_of_other_types=float(lost))
