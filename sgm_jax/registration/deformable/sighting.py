"""One view of a structure, with the local shapes by which its parts are recognised in another."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.registration.constraints import Kinds
from sgm_jax.registration.deformable.routes import Routes, points_at, ranks, routes_of, unit
from sgm_jax.registration.deformable.warp import Warp

_LONGEST_ROUTE = 3
_STATIONS = np.linspace(0, 1, 7)
_MOST_ARMS = 4
_CROWD = 8


class Shapes(NamedTuple):
    """The geometry of a sighting, after any warp."""

    chords: Float[np.ndarray, "routes k"]
    bows: Float[np.ndarray, "routes inner*k"]  # how the inner stations stand off the chord
    headings: Float[np.ndarray, "n arms k"]  # unit vectors, and zero where there is no arm


@dataclass(frozen=True, eq=False)
class Sighting:
    """A framed graph, its short routes, and the arms that leave each of its nodes."""

    graph: ShapeGraph
    routes: Routes
    stations: Float[np.ndarray, "routes stations"]  # places at equal steps along each route
    route_kinds: Int[np.ndarray, " routes"]
    arms: Float[np.ndarray, "n arms"]  # a place a little way along each of the longest edges, or -1
    roots: Bool[np.ndarray, " n"]
    spacing: float  # the length of a usual edge
    growing: bool  # it is a frame of a series, so its tips are expected to move

    @cached_property
    def tips(self) -> Bool[np.ndarray, " n"]:
        return self.graph.degrees == 1

    @cached_property
    def twigs(self) -> Float[np.ndarray, " n"]:
        """For a tip the length of its edge, and for other nodes 0."""
        lengths = np.zeros(len(self.tips))
        lengths[self.routes.tails] = self.routes.steps[:, 0]
        return lengths * self.tips

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.graph.nodes)

    @cached_property
    def crowding(self) -> Float[np.ndarray, " n"]:
        """The log of the number of nodes in a unit of space nearby."""
        nodes = self.graph.nodes
        count, dimensions = min(_CROWD, len(nodes)), nodes.shape[1]
        reach = self.tree.query(nodes, [count])[0][:, 0] + self.spacing / 4
        return np.log(count / (np.pi * (dimensions + 1) / 3 * reach**dimensions))

    @cached_property
    def shapes(self) -> Shapes:
        return self._shapes(self.graph.nodes, self.graph.curves)

    def shapes_under(self, warp: Warp) -> Shapes:
        return self._shapes(warp.apply(self.graph.nodes), warp.apply_quickly(self.graph.curves))

    def _shapes(self, nodes: np.ndarray, curves: np.ndarray) -> Shapes:
        stations = points_at(curves, self.stations)
        chords = stations[:, -1] - stations[:, 0]
        bows = stations[:, 1:-1] - stations[:, :1] - _STATIONS[1:-1, None] * chords[:, None]
        headings, has_arm = np.zeros((*self.arms.shape, nodes.shape[1])), self.arms >= 0
        reaches = points_at(curves, self.arms[has_arm])
        headings[has_arm] = unit(reaches - nodes[np.nonzero(has_arm)[0]])
        return Shapes(chords, bows.reshape(len(bows), bows.shape[1] * bows.shape[2]), headings)


def sighting_of(
    graph: ShapeGraph, kinds: Kinds, roots: Bool[np.ndarray, " n"], *, growing: bool
) -> Sighting:
    routes, points = routes_of(graph, _LONGEST_ROUTE), graph.curves.shape[1]
    arcs = routes.take(routes.sizes == 1)
    lengths = arcs.lengths[arcs.lengths > 0]
    spacing = float(np.median(lengths)) if len(lengths) else 1 / len(graph.nodes) ** 0.5

    slots = ranks(arcs.tails, arcs.lengths)
    arcs, slots = arcs.take(slots < _MOST_ARMS), slots[slots < _MOST_ARMS]
    arms = np.full((len(graph.nodes), _MOST_ARMS), -1.0)
    shares = spacing / np.maximum(2 * arcs.lengths, spacing)
    arms[arcs.tails, slots] = arcs.places(shares[:, None], points)[:, 0]
    return Sighting(
        graph,
        routes,
        routes.places(_STATIONS, points),
        routes.kinds(kinds.edges),
        arms,
        roots,
        spacing,
        growing,
    )
