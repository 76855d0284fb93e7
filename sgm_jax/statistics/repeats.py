"""Specimens that are in a study twice, under another name or in another pose."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from sgm_jax.geometry.vectors import norms
from sgm_jax.graphs.canonical import frame_of
from sgm_jax.graphs.shape_graph import ShapeGraph

_ROUNDING = 2e-3  # of a graph's radius: what saving coordinates to a few digits may change


def first_copies(graphs: Sequence[ShapeGraph], unit: float | None) -> Int[np.ndarray, " N"]:
    """For each graph, the first that is the same shape: itself, unless it is a repeat.

    With a `unit` size counts, so a larger copy is another shape. So is a longer single branch.
    """
    firsts, by_counts = np.arange(len(graphs)), defaultdict(list)
    for index, graph in enumerate(graphs):
        by_counts[len(graph.nodes), len(graph.edges)].append(index)
    for (_, edges), members in by_counts.items():
        if len(members) > 1:
            scale = unit or (None if edges > 1 else frame_of(graphs[members[0]]).scale)
            marks = np.array([_invariants(graphs[index], scale) for index in members])
            alike = KDTree(marks).query_ball_point(marks, _ROUNDING, p=np.inf)
            for index, places in zip(members, alike, strict=True):
                firsts[index] = firsts[members[min(places)]]
    return firsts


def _invariants(graph: ShapeGraph, unit: float | None) -> Float[np.ndarray, " n+m"]:
    """The nodes' distances from the centre and the branches' lengths, which no pose changes."""
    frame = frame_of(graph, unit)
    reaches = norms(frame.inward(graph.nodes))
    return np.concatenate([np.sort(reaches), np.sort(graph.lengths) / frame.scale])
