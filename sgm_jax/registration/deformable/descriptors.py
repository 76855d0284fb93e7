"""The local shapes by which the parts of one view of a structure are recognised in another.

They are ragged, so the host makes them, once for each graph. Padding is all zeros.
"""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, PyTree

from sgm_jax.geometry.arrays import AnyArray, padded
from sgm_jax.geometry.components import best_in_groups, edge_keys
from sgm_jax.geometry.polylines import points_at
from sgm_jax.geometry.sampling import nearest_neighbours
from sgm_jax.graphs.canonical import Canonical
from sgm_jax.graphs.padded import bucket
from sgm_jax.registration.deformable.routes import Routes, ranks, routes_of
from sgm_jax.registration.voting import STATIONS

_LONGEST_ROUTE = 3  # in edges
_ARMS = 4  # of a node
_KNOTS = 5  # on each curve, at which a warp is worked out
_CROWD = 8  # the neighbours that tell how densely nodes lie
_ROUTES_A_NODE = 6  # the room for them; a binary tree has under 5


class Nodes(NamedTuple):
    places: Float[AnyArray, "n k"]
    real: Bool[AnyArray, " n"]
    tips: Bool[AnyArray, " n"]
    roots: Bool[AnyArray, " n"]  # where the tracing starts, if it is one tree and says so
    twigs: Float[AnyArray, " n"]  # for a tip the length of its edge, and else 0
    crowding: Float[AnyArray, " n"]  # the log of the number of nodes in a unit of space nearby
    arms: Float[AnyArray, "n arms k"]  # a point a little way along each of the longest edges
    has_arm: Bool[AnyArray, "n arms"]


class Runs(NamedTuple):
    """The shortest route between each two nodes a few edges apart, from the lower to the higher."""

    ends: Int[AnyArray, "routes 2"]  # in ascending order
    real: Bool[AnyArray, " routes"]
    end_arcs: Int[AnyArray, "routes 2"]
    edges: Int[AnyArray, "routes longest"]
    skips: Float[AnyArray, " routes"]  # the nodes that it passes through
    lengths: Float[AnyArray, " routes"]
    stations: Float[AnyArray, "routes stations k"]
    on_knots: Float[AnyArray, "routes stations"]  # the stations as fractional rows of `knots`


class Descriptors(NamedTuple):
    nodes: Nodes
    routes: Runs
    knots: Float[AnyArray, "m knots k"]
    spacing: Float[AnyArray, ""]  # the length of a usual edge


def descriptors_of(form: Canonical) -> Descriptors:
    graph, (edges, points, _) = form.graph, form.graph.curves.shape
    routes = routes_of(graph, _LONGEST_ROUTE)
    single = routes.take(routes.sizes == 1)
    lengths = single.lengths[single.lengths > 0]
    spacing = float(np.median(lengths)) if len(lengths) else 1 / len(graph.nodes) ** 0.5

    routes = routes.take(routes.tails < routes.heads)
    ends = np.column_stack([routes.tails, routes.heads])
    shortest = best_in_groups(edge_keys(ends), -routes.lengths)
    routes, ends = routes.take(shortest), ends[shortest]
    on_knots = routes.places(STATIONS, _KNOTS)
    stations = points_at(graph.curves, routes.places(STATIONS, points))
    real, skips = np.ones(len(ends), bool), routes.sizes - 1.0
    runs = Runs(
        ends, real, routes.end_arcs, routes.edges, skips, routes.lengths, stations, on_knots
    )
    knots = points * np.arange(edges)[:, None] + np.linspace(0, points - 1, _KNOTS)
    nodes = _nodes(form, single, spacing)
    return Descriptors(nodes, runs, points_at(graph.curves, knots), spacing)


def _nodes(form: Canonical, arcs: Routes, spacing: float) -> Nodes:
    graph, given, (count, dimensions) = form.graph, form.given, form.graph.nodes.shape
    tips, roots = graph.degrees == 1, np.zeros(count, bool)
    if given.origin is not None:
        roots = given.tracing.pinned[given.origin.node_samples][form.node_order]
    twigs = tips * np.bincount(arcs.tails, arcs.lengths, count)

    crowd = min(_CROWD, count)
    reach = nearest_neighbours(graph.nodes, graph.nodes, crowd)[0][:, -1] + spacing / 4
    crowding = np.log(crowd / (np.pi * (dimensions + 1) / 3 * reach**dimensions))

    slots = ranks(arcs.tails, arcs.lengths)
    arcs, slots = arcs.take(slots < _ARMS), slots[slots < _ARMS]
    shares = (spacing / np.maximum(2 * arcs.lengths, spacing))[:, None]
    arms, has_arm = np.zeros((count, _ARMS, dimensions)), np.zeros((count, _ARMS), bool)
    places = arcs.places(shares, graph.curves.shape[1])[:, 0]
    arms[arcs.tails, slots], has_arm[arcs.tails, slots] = points_at(graph.curves, places), True
    real, roots = np.ones(count, bool), roots & (roots.sum() == 1)
    return Nodes(graph.nodes, real, tips, roots, twigs, crowding, arms, has_arm)


def room_for(*views: Descriptors) -> int:
    """The nodes of the smallest bucket that holds each of the views."""
    needs = [
        (len(v.nodes.real), len(v.routes.real) / _ROUTES_A_NODE, len(v.knots) / 1.5) for v in views
    ]
    return bucket(int(np.ceil(np.max(needs))))


def pad_descriptors(view: Descriptors, room: int) -> Descriptors:
    return Descriptors(
        padded_rows(view.nodes, room),
        padded_rows(view.routes, _ROUTES_A_NODE * room),
        padded_rows(view.knots, 3 * room // 2),
        view.spacing,
    )


def padded_rows(arrays: PyTree, size: int) -> PyTree:
    """Each array with so many rows, and in at most 32 bits."""
    kinds = {"f": np.float32, "i": np.int32, "b": bool}
    return jax.tree.map(lambda rows: padded(rows, size, kinds[rows.dtype.kind]), arrays)
