"""A shape graph: nodes in space, joined by curves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.errors import MOST_CURVE_POINTS, InputError
from sgm_jax.geometry.components import best_in_groups, component_labels
from sgm_jax.geometry.polylines import Paths, resample, step_lengths
from sgm_jax.graphs.tracing import SOMA, Tracing, plain_tracing

CURVE_POINTS = 17


class Traced(NamedTuple):
    """A tracing, and where a graph's nodes and edges lie in it."""

    tracing: Tracing
    node_samples: Int[np.ndarray, " n"]
    paths: Paths  # one per edge


@dataclass(frozen=True, eq=False, repr=False)
class ShapeGraph:
    """Curve e runs from node edges[e, 0] to node edges[e, 1]. No loops, no parallel edges.

    The three arrays are all that matching needs. A graph read from a file also keeps the whole
    tracing as its `origin`, and lengths, pictures and written files come from that. Without an
    origin, the curves stand in for it.
    """

    nodes: Float[np.ndarray, "n k"]
    edges: Int[np.ndarray, "m 2"]
    curves: Float[np.ndarray, "m points k"]
    soma: int | None = None  # its node
    origin: Traced | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        count, dimensions = self.nodes.shape
        return f"ShapeGraph({count} nodes, {len(self.edges)} edges, {dimensions}D)"

    @cached_property
    def traced(self) -> Traced:
        """The origin, or else the points of the curves taken as a tracing."""
        return self.origin or _trace_curves(self)

    @property
    def tracing(self) -> Tracing:
        return self.traced.tracing

    @cached_property
    def polylines(self) -> list[Float[np.ndarray, "_ k"]]:
        """Every traced point of each edge. At a soma of many samples, one starts at its own."""
        tracing, _, paths = self.traced
        return np.split(tracing.points[paths.samples], paths.bounds[1:])[:-1]

    @cached_property
    def lengths(self) -> Float[np.ndarray, " m"]:
        """The length of each polyline, in the file's units."""
        return self.traced.paths.sums(self._steps)

    @cached_property
    def radii(self) -> Float[np.ndarray, " m"]:
        """The mean radius along each edge, or 0 if the file gives none."""
        tracing, _, paths = self.traced
        weighted = self._shares * tracing.radii[paths.samples]
        return paths.sums(weighted) / paths.sums(self._shares)

    @cached_property
    def types(self) -> Int[np.ndarray, " m"]:
        """The type of most of each edge: an SWC type, a mask's colour, or 0 for none."""
        tracing, _, paths = self.traced
        codes, kinds = np.unique(tracing.types[paths.samples], return_inverse=True)
        ballots, votes = np.unique(paths.owners * len(codes) + kinds, return_inverse=True)
        edges, kinds = np.divmod(ballots, max(len(codes), 1))
        return codes[kinds[best_in_groups(edges, np.bincount(votes, self._shares))]]

    @cached_property
    def node_names(self) -> list[str]:
        """The user's own name for each node: an SWC id, or a pixel such as `x40y17`."""
        return self.tracing.names(self.traced.node_samples)

    @cached_property
    def branch_names(self) -> list[str]:
        """Each edge named by its ends, as `12 to 30`: a spreadsheet takes `12-30` for a date."""
        names = self.node_names
        return [f"{names[start]} to {names[end]}" for start, end in self.edges.tolist()]

    @property
    def degrees(self) -> Int[np.ndarray, " n"]:
        return np.bincount(self.edges.ravel(), minlength=len(self.nodes))

    @cached_property
    def components(self) -> Int[np.ndarray, " n"]:
        """For each node, the number of the connected piece that it belongs to."""
        return component_labels(len(self.nodes), self.edges)

    def with_points(self, count: int) -> "ShapeGraph":
        """The same graph with curves of `count` points, taken from the full polylines."""
        if not 2 <= count <= MOST_CURVE_POINTS:
            raise InputError(f"A curve may have 2 to {MOST_CURVE_POINTS} points, not {count}.")
        if count == self.curves.shape[1]:
            return self
        tracing, _, paths = self.traced
        curves = resample(tracing.points, paths, self.nodes[self.edges], count)
        return replace(self, curves=curves, origin=self.traced)

    def mapped(
        self, move: Callable[[np.ndarray], np.ndarray], *, radius_scale: float = 1
    ) -> "ShapeGraph":
        """The graph with every point moved. `move` takes [count, k] points and returns as many."""
        nodes = np.asarray(move(self.nodes))
        curves = np.asarray(move(self.curves.reshape(-1, self.nodes.shape[1])))
        curves = curves.reshape(*self.curves.shape[:2], nodes.shape[1])
        if self.origin is None:
            return replace(self, nodes=nodes, curves=curves)
        points, radii = np.asarray(move(self.tracing.points)), radius_scale * self.tracing.radii
        origin = self.origin._replace(tracing=replace(self.tracing, points=points, radii=radii))
        return replace(self, nodes=nodes, curves=curves, origin=origin)

    def reordered(
        self, node_order: Int[np.ndarray, " n"], edge_order: Int[np.ndarray, " m"] | None = None
    ) -> "ShapeGraph":
        """The same graph, in which node i is the old node_order[i], and likewise for edges."""
        edge_order = np.arange(len(self.edges)) if edge_order is None else edge_order
        renamed = np.argsort(node_order)
        origin = self.origin and Traced(
            self.tracing, self.origin.node_samples[node_order], self.origin.paths.take(edge_order)
        )
        return ShapeGraph(
            self.nodes[node_order],
            renamed[self.edges[edge_order]],
            self.curves[edge_order],
            soma=None if self.soma is None else int(renamed[self.soma]),
            origin=origin,
        )

    @cached_property
    def _steps(self) -> Float[np.ndarray, " visits"]:
        tracing, _, paths = self.traced
        return step_lengths(tracing.points[paths.samples], paths)

    @cached_property
    def _shares(self) -> Float[np.ndarray, " visits"]:
        """How much of its edge each sample speaks for. The first is the parent branch's own."""
        tracing, _, paths = self.traced
        shares = self._steps + 1e-100  # so that an edge of no length still has a mean
        shares[paths.bounds[:-1]] = 1e-120
        return np.where(tracing.types[paths.samples] == SOMA, 1e-140, shares)


def _trace_curves(graph: ShapeGraph) -> Traced:
    """The nodes, followed by the inner points of each curve."""
    (count, dimensions), (edges, size, _) = graph.nodes.shape, graph.curves.shape
    inner = count + np.arange(edges * (size - 2)).reshape(edges, size - 2)
    visits = np.column_stack([graph.edges[:, 0], inner, graph.edges[:, 1]])
    paths = Paths(visits.ravel(), size * np.arange(edges + 1))
    points = np.concatenate([graph.nodes, graph.curves[:, 1:-1].reshape(-1, dimensions)])
    types = np.where(np.arange(len(points)) == graph.soma, SOMA, 0)
    pinned = np.pad(graph.degrees == 2, (0, inner.size))
    tracing = replace(plain_tracing(points, paths.links), types=types, pinned=pinned)
    return Traced(tracing, np.arange(count), paths)
