"""The canonical form of a graph: centred, scaled, turned and numbered by its shape alone.

The solvers are heuristics, whose answer may change with the order of the nodes. Sorting the nodes
by where they lie makes the answer independent of how a file happened to be written.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.errors import InputError
from sgm_jax.geometry.components import edge_keys
from sgm_jax.geometry.polylines import curve_lengths
from sgm_jax.geometry.transforms import Pose, principal_axes, with_depth
from sgm_jax.geometry.vectors import norms
from sgm_jax.graphs.shape_graph import ShapeGraph

_STRAY = 2.0  # reaches of the rest. Nearer, a speck of 1% of the length adds under 5% to the radius


class Frame(NamedTuple):
    """The origin and the unit of length of a graph's frame, in the file's coordinates."""

    centre: Float[np.ndarray, " k"]
    scale: float

    def inward(self, points: Float[np.ndarray, "*shape k"]) -> Float[np.ndarray, "*shape k"]:
        """From the file's coordinates into the frame."""
        return (points - self.centre) / self.scale

    def outward(self, points: Float[np.ndarray, "*shape k"]) -> Float[np.ndarray, "*shape k"]:
        """From the frame back to the file's coordinates."""
        return points * self.scale + self.centre


def without_strays(graph: ShapeGraph) -> ShapeGraph:
    """The graph less its specks: pieces that lie far from nine tenths of its length.

    A mean and an RMS radius follow one such speck, and a median and a quantile do not.
    """
    if not len(graph.edges) or not graph.components.any():
        return graph
    lengths, middles = curve_lengths(graph.curves), graph.curves[:, graph.curves.shape[1] // 2]
    quantile = partial(np.quantile, axis=0, weights=lengths + 1e-100, method="inverted_cdf")
    centre = quantile(middles, 0.5)
    reach = quantile(norms(graph.curves - centre).max(axis=1), 0.9)
    near = np.isin(
        graph.components, graph.components[norms(graph.nodes - centre) <= _STRAY * reach]
    )
    if near.all() or not reach:
        return graph
    edges = near[graph.edges[:, 0]]
    return ShapeGraph(
        graph.nodes[near], np.cumsum(near)[graph.edges[edges]] - 1, graph.curves[edges]
    )


def frame_of(graph: ShapeGraph, unit: float | None = None) -> Frame:
    """The length-weighted centroid of the curves, and their RMS radius about it or else `unit`.

    Stray specks do not count. A graph of no length is measured by its nodes, and a single point
    has scale 1.
    """
    return _frame_of_all(without_strays(graph), unit)


def _frame_of_all(graph: ShapeGraph, unit: float | None) -> Frame:
    if unit is not None and not 0 < unit < np.inf:
        raise InputError(f"The unit must be a positive length, not {unit}.")
    curves = np.asarray(graph.curves, float)
    starts, ends = (part.reshape(-1, curves.shape[2]) for part in (curves[:, :-1], curves[:, 1:]))
    weights, middles = norms(ends - starts), (ends + starts) / 2
    if not weights.any():
        middles, weights = np.asarray(graph.nodes, float), np.ones(len(graph.nodes))
    weights /= weights.sum()
    centre = weights @ middles
    middles = middles - centre
    radius = float(np.sum(weights @ middles**2)) ** 0.5
    # A lone straight segment has all its weight at the centre, give or take rounding.
    spread = radius > 1e-12 * np.abs(centre).max()
    return Frame(centre, unit or (radius if spread else 1.0))


def normalised(graph: ShapeGraph, unit: float | None = None) -> ShapeGraph:
    """The graph in its frame, without its tracing."""
    frame = frame_of(graph, unit)
    nodes, curves = frame.inward(graph.nodes), frame.inward(graph.curves)
    return ShapeGraph(nodes, graph.edges, curves, graph.soma)


@dataclass(frozen=True, eq=False)
class Canonical:
    """A graph in canonical form. Its node i was node node_order[i], and likewise for edges."""

    graph: ShapeGraph
    pose: Pose  # from its coordinates to those of the graph that was given
    node_order: Int[np.ndarray, " n"]
    edge_order: Int[np.ndarray, " m"]
    given: ShapeGraph

    @cached_property
    def rank(self) -> tuple[int, int, list[float]]:
        """Puts graphs in an order that depends on their shapes alone."""
        nodes = self.graph.nodes
        return len(nodes), len(self.graph.edges), (nodes[:4].round(4) + 0).ravel().tolist()

    @cached_property
    def back(self) -> Pose:
        return self.pose.inverse()

    @cached_property
    def node_places(self) -> Int[np.ndarray, " n"]:
        """The number that each node of the given graph has here."""
        return np.argsort(self.node_order)

    @cached_property
    def edge_places(self) -> Int[np.ndarray, " m"]:
        return np.argsort(self.edge_order)

    @cached_property
    def given_nodes(self) -> Int[np.ndarray, " n+1"]:
        """`node_order`, and -1 for -1."""
        return np.append(self.node_order, -1)

    @cached_property
    def given_edges(self) -> Int[np.ndarray, " m+1"]:
        return np.append(self.edge_order, -1)

    @cached_property
    def edge_norms(self) -> Float[np.ndarray, " m"]:
        """‖q‖ of each curve, which is the root of its length."""
        return np.sqrt(curve_lengths(self.graph.curves))


def canonical_form(
    graph: ShapeGraph, *, unit: float | None = None, upright: bool = False
) -> Canonical:
    """Frame and sort a graph. If `upright`, turn it onto its principal axes first."""
    body = without_strays(graph)
    frame, axes = _frame_of_all(body, unit), np.eye(graph.nodes.shape[1])
    if upright:
        middles = body.curves[:, body.curves.shape[1] // 2]
        axes = principal_axes(frame.inward(np.concatenate([body.nodes, middles])))
    return in_order(graph, Pose(axes, frame.centre, frame.scale))


def in_order(graph: ShapeGraph, pose: Pose) -> Canonical:
    """The graph with a pose undone, and with its nodes and edges sorted by where they then lie."""
    nodes, curves = pose.undo(graph.nodes), pose.undo(graph.curves.reshape(-1, len(pose.shift)))
    curves = curves.reshape(graph.curves.shape)
    # A slanted direction separates the nodes of a pixel grid, and degree those that coincide.
    heights = nodes @ np.array([1.0, 0.0271828, 0.0031416])[: nodes.shape[1]]
    node_order = np.lexsort((graph.degrees, heights))
    renamed = np.argsort(node_order)
    edges = renamed[graph.edges]
    edge_order, backwards = np.argsort(edge_keys(edges)), edges[:, 0] > edges[:, 1]
    edges[backwards], curves[backwards] = edges[backwards, ::-1], curves[backwards, ::-1]
    soma = None if graph.soma is None else int(renamed[graph.soma])
    ordered = ShapeGraph(nodes[node_order], edges[edge_order], curves[edge_order], soma)
    return Canonical(ordered, pose, node_order, edge_order, graph)


def common_space(graphs: Sequence[ShapeGraph], points: int | None = None) -> tuple[int, int]:
    """The dimensions and the points on a curve that suit all the graphs."""
    shapes = [graph.curves.shape for graph in graphs]
    most = max(shape[1] for shape in shapes)
    return max(shape[2] for shape in shapes), most if points is None else points


def in_space(graph: ShapeGraph, dimensions: int, points: int) -> ShapeGraph:
    """The graph with so many dimensions and points on a curve. A flat one in 3D has z = 0."""
    graph = graph.mapped(with_depth) if graph.nodes.shape[1] < dimensions else graph
    return graph.with_points(points)


def in_common_space(graphs: Sequence[ShapeGraph], points: int | None = None) -> list[ShapeGraph]:
    space = common_space(graphs, points) if graphs else ()
    return [in_space(graph, *space) for graph in graphs]
