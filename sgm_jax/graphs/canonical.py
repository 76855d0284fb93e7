"""The canonical form of a graph: centred, scaled, turned and numbered by its shape alone.

The solvers are heuristics, whose answer may change with the order of the nodes. Sorting the nodes
by where they lie makes the answer independent of how a file happened to be written.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.errors import InputError
from sgm_jax.graphs.shape_graph import ShapeGraph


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


def frame_of(graph: ShapeGraph, unit: float | None = None) -> Frame:
    """The length-weighted centroid of the curves, and their RMS radius about it or else `unit`.

    A graph of no length is measured by its nodes, and a single point has scale 1.
    """
    if unit is not None and not 0 < unit < np.inf:
        raise InputError(f"The unit must be a positive length, not {unit}.")
    curves = np.asarray(graph.curves, float)
    starts, ends = (part.reshape(-1, curves.shape[2]) for part in (curves[:, :-1], curves[:, 1:]))
    chords, middles = ends - starts, (ends + starts) / 2
    weights = np.sqrt(np.einsum("ij,ij->i", chords, chords))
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


class Specimen(NamedTuple):
    """`graph` has the points `frame.inward(points) @ axes`, and node i was node node_order[i]."""

    graph: ShapeGraph
    frame: Frame
    axes: Float[np.ndarray, "k k"]
    node_order: Int[np.ndarray, "n"]
    edge_order: Int[np.ndarray, "m"]

    @property
    def rank(self) -> tuple[int, int, list[float]]:
        """Puts two specimens in an order that does not depend on which was given first."""
        nodes = self.graph.nodes
        return len(nodes), len(self.graph.edges), nodes[:4].round(4).ravel().tolist()


def prepare(graph: ShapeGraph, *, unit: float | None = None, upright: bool = False) -> Specimen:
    """Frame and sort a graph. If `upright`, turn it onto its principal axes first."""
    frame = frame_of(graph, unit)
    nodes, curves = frame.inward(graph.nodes), frame.inward(graph.curves)
    axes = np.eye(nodes.shape[1])
    if upright:
        axes = principal_axes(np.concatenate([nodes, curves[:, curves.shape[1] // 2]]))
        nodes, curves = nodes @ axes, curves @ axes

    # A slanted direction separates the nodes of a pixel grid, and degree those that coincide.
    heights = nodes @ np.array([1.0, 0.0271828, 0.0031416])[: nodes.shape[1]]
    node_order = np.lexsort((graph.degrees, heights))
    renamed = np.argsort(node_order)
    starts, ends = renamed[graph.edges].T
    edges = np.column_stack([np.minimum(starts, ends), np.maximum(starts, ends)])
    edge_order = np.argsort(edges[:, 0] * len(nodes) + edges[:, 1])
    curves[starts > ends] = curves[starts > ends, ::-1]
    soma = None if graph.soma is None else int(renamed[graph.soma])
    framed = ShapeGraph(nodes[node_order], edges[edge_order], curves[edge_order], soma)
    return Specimen(framed, frame, axes, node_order, edge_order)


def principal_axes(points: Float[np.ndarray, "count k"]) -> Float[np.ndarray, "k k"]:
    """A rotation whose columns are the axes of most spread, each pointing along its longer tail."""
    axes = np.linalg.eigh(points.T @ points)[1][:, ::-1]
    along = points @ axes
    axes = axes * np.where(np.sum(along * along * along, axis=0) < 0, -1, 1)
    axes[:, -1] *= np.sign(np.linalg.det(axes))
    return axes


def edge_norms(graph: ShapeGraph) -> Float[np.ndarray, "m"]:
    """‖q‖ of each curve, which is the root of its length."""
    return np.sqrt(np.linalg.norm(np.diff(graph.curves, axis=1), axis=2).sum(axis=1))


def in_common_space(first: ShapeGraph, second: ShapeGraph, points: int | None) -> list[ShapeGraph]:
    """Two graphs with as many points a curve, and in 3D if either is: a flat one gets z = 0."""
    graphs = [first, second]
    points = max(graph.curves.shape[1] for graph in graphs) if points is None else points
    if first.nodes.shape[1] != second.nodes.shape[1]:
        graphs = [graph.mapped(with_depth) for graph in graphs]
    return [graph.with_points(points) for graph in graphs]


def with_depth(points: Float[np.ndarray, "*shape k"]) -> Float[np.ndarray, "*shape 3"]:
    return points @ np.eye(points.shape[-1], 3)
