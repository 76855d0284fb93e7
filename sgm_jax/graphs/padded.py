"""Shape graphs as arrays of fixed size, for `jit`, `vmap` and `grad`."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from sgm_jax.errors import InputError
from sgm_jax.geometry.arrays import AnyArray, namespace, padded
from sgm_jax.geometry.transforms import Pose
from sgm_jax.graphs.shape_graph import ShapeGraph

TINY = 16  # the nodes of the smallest bucket


class PaddedGraph(NamedTuple):
    """A shape graph followed by padding, which the masks mark False and which holds zeros."""

    nodes: Float[Array, "n k"]
    edges: Int[Array, "m 2"]
    curves: Float[Array, "m points k"]
    node_mask: Bool[Array, "n"]
    edge_mask: Bool[Array, "m"]


class Capacity(NamedTuple):
    """How many nodes and edges a padded graph has room for."""

    nodes: int
    edges: int


def capacity_for(*graphs: ShapeGraph, least: int = 0) -> Capacity:
    """The smallest bucket that holds each of the graphs, and at `least` that many nodes.

    Room for edges follows from room for nodes, so that graphs of like size share compiled code.
    Larger trees get less than networks, since much of the work grows with its square.
    """
    nodes = max(least, *(len(graph.nodes) for graph in graphs))
    nodes = TINY if nodes <= TINY else bucket(nodes)
    edges = max(len(graph.edges) for graph in graphs)
    trees = nodes > 64 and all(len(graph.edges) < len(graph.nodes) for graph in graphs)
    room = (nodes if trees else 5 * nodes // 4) + 4  # rows of round length collide in the cache
    return Capacity(nodes, room if edges <= room else bucket(edges))


def pad_graph(graph: ShapeGraph, capacity: Capacity | None = None) -> PaddedGraph:
    """The graph as it lies, in float32. The arrays stay on the host until they are used."""
    capacity = capacity or capacity_for(graph)
    if len(graph.nodes) > capacity.nodes or len(graph.edges) > capacity.edges:
        size = f"{len(graph.nodes)} nodes and {len(graph.edges)} edges"
        raise InputError(f"A graph of {size} does not fit in {capacity}.")
    return PaddedGraph._make(
        [
            padded(graph.nodes, capacity.nodes, np.float32),
            padded(graph.edges, capacity.edges, np.int32),
            padded(graph.curves, capacity.edges, np.float32),
            np.arange(capacity.nodes) < len(graph.nodes),
            np.arange(capacity.edges) < len(graph.edges),
        ]
    )


def bucket(count: int, smallest: int = 32) -> int:
    """The first of 32, 48, 64, 96, 128, 192, ... that holds `count`."""
    count = max(count, smallest)
    power = 1 << (count - 1).bit_length()
    return 3 * power // 4 if count <= 3 * power // 4 else power


def arcs(graph: PaddedGraph | ShapeGraph) -> tuple[Int[AnyArray, " 2m"], Int[AnyArray, " 2m"]]:
    """Tails and heads of the directed edges. Arc e is edge e, and arc m + e is its reverse."""
    xp, starts, ends = namespace(graph.edges), graph.edges[:, 0], graph.edges[:, 1]
    return xp.concatenate([starts, ends]), xp.concatenate([ends, starts])


def move(graph: PaddedGraph, pose: Pose) -> PaddedGraph:
    return graph._replace(nodes=pose.apply(graph.nodes), curves=pose.apply(graph.curves))
