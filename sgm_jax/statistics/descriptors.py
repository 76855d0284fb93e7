"""Counts and sizes of a graph, in the file's units."""

from typing import Any

import numpy as np

from sgm_jax.graphs.canonical import frame_of
from sgm_jax.graphs.editing import length_by_type
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import type_label


def describe(graph: ShapeGraph) -> dict[str, Any]:
    """What `sgm info` reports. Lengths are in the file's units."""
    tracing, lengths = graph.tracing, graph.lengths
    components = int(graph.components.max()) + 1
    removed = dict(tracing.cleanup)
    if len(graph.traced.paths.links) < len(tracing.links):
        removed["length_inside_soma"] = float(tracing.link_lengths.sum() - lengths.sum())
    return {
        "nodes": len(graph.nodes),
        "edges": len(graph.edges),
        "components": components,
        "loops": len(graph.edges) - len(graph.nodes) + components,
        "tips": int(np.sum(graph.degrees == 1)),
        "samples": len(tracing.points),
        "dimensions": graph.nodes.shape[1],
        "extent": np.ptp(tracing.points, axis=0).tolist(),
        "soma": None if graph.soma is None else graph.node_names[graph.soma],
        "length": float(lengths.sum()),
        "length_by_type": {type_label(code): each for code, each in length_by_type(graph).items()},
        "removed": {name: amount for name, amount in removed.items() if amount},
    }


def plain_measures(graph: ShapeGraph) -> dict[str, float]:
    """`radius` is that of the branches, by length, and `extent` the RMS radius of the whole.

    Tortuosity is the length of all branches over that of their chords. NaN stands for unknown.
    """
    length, thick = graph.lengths.sum(), graph.radii > 0
    chords = sum(np.linalg.norm(line[-1] - line[0]) for line in graph.polylines)
    measured = graph.lengths[thick].sum()
    return {
        "length": float(length),
        "branch_count": len(graph.edges),
        "radius": float(graph.lengths @ graph.radii / measured) if measured else np.nan,
        "tortuosity": float(length / chords) if chords else np.nan,
        "extent": frame_of(graph).scale,
    }
