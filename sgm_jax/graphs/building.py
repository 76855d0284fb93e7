"""Shape graphs from tracings, from arrays and from networkx."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from sgm_jax.errors import LARGEST_COORDINATE, MOST_NODES, InputError, require_at_most
from sgm_jax.geometry.components import (
    best_in_groups,
    component_labels,
    distinct_links,
    edge_keys,
    merge_linked,
)
from sgm_jax.geometry.polylines import Paths, points_along, resample, step_lengths, visits_at, walk
from sgm_jax.graphs.neurites import WIDEST_SOMA
from sgm_jax.graphs.shape_graph import CURVE_POINTS, ShapeGraph, Traced
from sgm_jax.graphs.tracing import SOMA, Tracing, plain_tracing

MOST_SOMA_FORKS = 2
SAME_COURSE = 0.02  # of a curve's extent: what rounding, or sampling it anew, may change


def graph_of(tracing: Tracing, points: int = CURVE_POINTS) -> ShapeGraph:
    """The shape graph of a tracing, with curves of `points` points.

    Soma samples that touch become one node at their centre. A loop, or a second branch between
    two nodes, is split by added nodes.
    """
    in_soma = _soma_samples(tracing)
    inside = in_soma[tracing.links].all(axis=1)
    leaders, centres = merge_linked(tracing.points, tracing.links[inside])
    outside = replace(tracing, links=tracing.links[~inside], pinned=tracing.pinned | in_soma)
    stops = branch_ends(outside)
    paths = walk(outside.links, stops)
    while len(splits := _splits(tracing.points, paths, leaders)) and not stops[splits].all():
        stops[splits] = True
        paths = walk(outside.links, stops)

    node_samples = np.unique(leaders[stops])
    nodes, edges = centres[node_samples], np.searchsorted(node_samples, leaders[paths.ends])
    curves = resample(tracing.points, paths, nodes[edges], points)
    graph = ShapeGraph(nodes, edges, curves, origin=Traced(tracing, node_samples, paths))
    return replace(graph, soma=_main_soma(graph, np.flatnonzero(in_soma[node_samples])))


def branch_ends(tracing: Tracing) -> Bool[np.ndarray, " samples"]:
    """The tips, forks and pinned samples, and in a ring with none its outermost sample."""
    stops = (tracing.degrees != 2) | tracing.pinned
    pieces = component_labels(len(stops), tracing.links)
    ringed = np.flatnonzero(np.bincount(pieces, stops)[pieces] == 0)
    reach = np.linalg.norm(tracing.points[ringed] - tracing.points.mean(axis=0), axis=1)
    stops[ringed[best_in_groups(pieces[ringed], reach)]] = True
    return stops


def _soma_samples(tracing: Tracing) -> Bool[np.ndarray, " samples"]:
    """The samples of the soma's type, unless a program gave that type to a whole tree."""
    typed = tracing.types == SOMA
    if typed.all() and np.ptp(tracing.points, axis=0).max() > (WIDEST_SOMA * tracing.radii.max()):
        return ~typed
    part = tracing.subset(typed)
    pieces = component_labels(len(part.points), part.links)
    typed[typed] = np.bincount(pieces, part.degrees > 2)[pieces] <= MOST_SOMA_FORKS
    return typed


def _splits(
    points: Float[np.ndarray, "samples k"], paths: Paths, leaders: Int[np.ndarray, " samples"]
) -> Int[np.ndarray, " splits"]:
    """The samples that cut each loop in three, and each longer way between two nodes in two."""
    ends = leaders[paths.ends]
    loops = ends[:, 0] == ends[:, 1]
    pairs, routes = np.unique(edge_keys(ends), return_inverse=True)
    if len(pairs) == len(ends) and not loops.any():
        return np.zeros(0, int)
    visited = points[paths.samples]
    lengths = paths.sums(step_lengths(visited, paths))
    detours = np.ones(len(ends), bool)
    detours[best_in_groups(routes, np.where(paths.sizes == 2, np.inf, -lengths))] = False

    def cut(chosen: np.ndarray, share: float, before: int, after: int) -> np.ndarray:
        """The samples at `share` of the chosen paths, leaving so many visits on either side."""
        which = np.flatnonzero(chosen)
        visits = np.rint(visits_at(visited, paths, which, np.array(share))).astype(int)
        first, last = paths.bounds[which] + before, paths.bounds[which + 1] - 1 - after
        return paths.samples[np.clip(visits, first, last)]

    halves = cut(detours & ~loops, 1 / 2, 1, 1)
    return np.concatenate([halves, cut(loops, 1 / 3, 1, 2), cut(loops, 2 / 3, 2, 1)])


def _main_soma(graph: ShapeGraph, somas: Int[np.ndarray, " somas"]) -> int | None:
    """Of several somas, the thickest of those with the most branches in their piece."""
    if len(somas) < 2:
        return int(somas[0]) if len(somas) else None
    sizes = np.bincount(graph.components)[graph.components[somas]]
    radii = graph.tracing.radii[graph.traced.node_samples[somas]]
    return int(somas[np.lexsort((graph.degrees[somas], radii, sizes))[-1]])


def graph_from_arrays(
    nodes: ArrayLike, edges: ArrayLike, curves: ArrayLike | None = None, *, soma: int | None = None
) -> ShapeGraph:
    """A checked graph. The curves are kept as given, and are straight if there are none.

    Loops and parallel edges are split by added nodes, which come after the given ones.
    """
    nodes = checked(nodes, "nodes", (None, None))
    count, dimensions = nodes.shape
    if count == 0 or dimensions not in (2, 3):
        raise InputError(f"nodes has shape {nodes.shape}, but needs rows of 2 or 3 coordinates.")
    require_at_most(count, MOST_NODES, "nodes")
    edges = checked(edges if np.size(edges) else np.zeros((0, 2)), "edges", (None, 2), below=count)
    if curves is None or (len(edges) == 0 and np.ndim(curves) < 3):
        curves = np.linspace(nodes[edges[:, 0]], nodes[edges[:, 1]], CURVE_POINTS, axis=1)
    curves = checked(curves, "curves", (len(edges), None, dimensions))
    if curves.shape[1] < 2:
        raise InputError("each curve needs at least 2 points.")
    if len(distinct_links(edges)) == len(edges):
        return ShapeGraph(nodes, edges, curves, soma)
    return graph_of(trace_polylines(nodes, edges, list(curves), soma=soma), curves.shape[1])


def trace_polylines(
    nodes: Float[np.ndarray, "n k"],
    edges: Int[np.ndarray, "m 2"],
    polylines: Sequence[Float[np.ndarray, "_ k"]],
    *,
    soma: int | None = None,
) -> Tracing:
    """A tracing of the nodes, all pinned, followed by the inner points of each edge's polyline.

    A polyline may run either way, and may stop short of its nodes.
    """
    points, links, count = [nodes], [np.zeros((0, 2), int)], len(nodes)
    for ends, line in zip(edges, polylines, strict=True):
        inner = _inner_points(line, nodes[ends])
        visits = np.concatenate([ends[:1], count + np.arange(len(inner)), ends[1:]])
        points.append(inner)
        links.append(np.column_stack([visits[:-1], visits[1:]]))
        count += len(inner)
    samples = np.arange(count)
    tracing = plain_tracing(np.concatenate(points), np.concatenate(links))
    return replace(tracing, pinned=samples < len(nodes), types=np.where(samples == soma, SOMA, 0))


def one_way(
    nodes: Float[np.ndarray, "n k"],
    edges: Int[np.ndarray, "m 2"],
    polylines: Sequence[Float[np.ndarray, "_ k"]],
) -> Bool[np.ndarray, " m"]:
    """Which directed edges to keep: all but those that only run back along an earlier one."""

    def course(edge: int, ends: np.ndarray) -> np.ndarray:
        line = np.vstack([ends[0], _inner_points(polylines[edge], ends), ends[1]])
        return points_along(line, np.linspace(0, 1, CURVE_POINTS))

    def alike(edge: int, other: int) -> bool:
        own, others = (course(each, nodes[edges[edge]]) for each in (edge, other))
        return np.abs(own - others).max() <= SAME_COURSE * np.ptp(own, axis=0).max()

    kept, unpaired = np.ones(len(edges), bool), defaultdict[tuple, list[int]](list)
    for edge, (start, end) in enumerate(edges.tolist()):
        twins = [other for other in unpaired[end, start] if alike(edge, other)]
        if twins:
            kept[edge] = False
            unpaired[end, start].remove(twins[0])
        else:
            unpaired[start, end].append(edge)
    return kept


def _inner_points(
    line: Float[np.ndarray, "points k"], ends: Float[np.ndarray, "2 k"]
) -> Float[np.ndarray, "inner k"]:
    """The points between the two ends: at least two, so that even a loop can be split."""
    if len(line):
        forward, backward = np.linalg.norm(line[[[0, -1], [-1, 0]]] - ends, axis=2).sum(axis=1)
        line = line[::-1] if backward < forward else line
        at_start, at_end = (line[[0, -1]] == ends).all(axis=1).tolist()
        line = line[at_start : len(line) - at_end]
    if len(line) >= 2:
        return line
    corners = np.vstack([ends[0], line, ends[1]])
    thirds = np.linspace(corners[:-1], corners[1:], 3, endpoint=False, axis=1)
    return thirds.reshape(-1, ends.shape[1])[1:]


def checked(
    values: ArrayLike, name: str, shape: tuple[int | None, ...], *, below: int | None = None
) -> np.ndarray:
    """Finite floats of this shape, where None is any size; or with `below`, indices."""
    array = np.asarray(values)
    if array.ndim != len(shape) or any(
        wanted not in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    ):
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise InputError(f"{name} has shape {array.shape}, but needs ({wanted}).")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds something other than numbers.")
    array = array.astype(float)
    if not (np.abs(array) <= LARGEST_COORDINATE).all():
        raise InputError(f"{name} holds a value that is not a usable number, such as NaN.")
    if below is None:
        return array
    if ((array < 0) | (array >= below) | (array % 1 != 0)).any():
        raise InputError(f"{name} must hold whole numbers from 0 to {below - 1}.")
    return array.astype(int)


def to_networkx(graph: ShapeGraph) -> Any:
    """A `networkx.Graph` whose node i is node i of the graph, as a match numbers it.

    Nodes have `pos`, `name` and `soma`. Edges have `points`, `length`, `radius` and `type`.
    """
    import networkx

    network = networkx.Graph()
    for node, (position, name) in enumerate(zip(graph.nodes, graph.node_names, strict=True)):
        network.add_node(node, pos=position, name=name, soma=node == graph.soma)
    for edge, ends in enumerate(graph.edges.tolist()):
        network.add_edge(
            *ends,
            points=graph.polylines[edge],
            length=float(graph.lengths[edge]),
            radius=float(graph.radii[edge]),
            type=int(graph.types[edge]),
        )
    return network


def from_networkx(network: Any, *, position: str = "pos", points: str = "points") -> ShapeGraph:
    """The shape graph of any networkx graph, with its nodes first and in their own order.

    Args:
        network: Loops and parallel edges are split by added nodes. Two directed edges that run
            the same course in opposite directions are one.
        position: The node attribute that holds 2 or 3 coordinates.
        points: The edge attribute that holds a polyline. An edge without it is straight.
    """
    index, node_data = {key: node for node, key in enumerate(network)}, network.nodes.values()
    if unplaced := [key for key in network if position not in network.nodes[key]]:
        raise InputError(f"Node {unplaced[0]!r} has no {position!r}. Name it with `position=`.")
    nodes = graph_from_arrays([data[position] for data in node_data], []).nodes
    links = list(network.edges(data=True))
    edges = np.array([[index[start], index[end]] for start, end, _ in links], int).reshape(-1, 2)
    lines = [
        checked(data.get(points, nodes[:0]), points, (None, len(nodes.T))) for *_, data in links
    ]
    if network.is_directed():
        kept = one_way(nodes, edges, lines)
        edges, links, lines = edges[kept], [*compress(links, kept)], [*compress(lines, kept)]
    soma = next((node for node, data in enumerate(node_data) if data.get("soma")), None)
    tracing = trace_polylines(nodes, edges, lines, soma=soma)

    # Links come edge by edge, and each edge's first link leaves a node.
    owners = np.cumsum(tracing.links[:, 0] < len(nodes)) - 1
    radii, types = tracing.radii.copy(), tracing.types.copy()
    for values, name in ((radii, "radius"), (types, "type")):
        given = [data.get(name, 0) for *_, data in links]
        if np.asarray(given).dtype.kind in "iuf":
            values[tracing.links[:, 1]] = np.asarray(given)[owners]
    if soma is not None:
        types[soma] = SOMA
    names = [str(data.get("name", key)) for key, data in network.nodes.items()]
    names += [f"added {sample}" for sample in range(len(tracing.points) - len(nodes))]
    return graph_of(replace(tracing, radii=radii, types=types, ids=np.array(names)))
