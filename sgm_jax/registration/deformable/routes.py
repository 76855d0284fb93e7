"""Routes: walks along a few edges of a graph, held in arrays so that no loop visits them."""

import functools
import operator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from sgm_jax.geometry.arrays import AnyArray, take
from sgm_jax.geometry.polylines import curve_lengths
from sgm_jax.geometry.vectors import norms
from sgm_jax.graphs.padded import arcs
from sgm_jax.graphs.shape_graph import ShapeGraph

_HUB = 6  # no route passes through a node with more edges, as all would fan out there


@dataclass(frozen=True, eq=False)
class Routes:
    """Each row of `arcs` is a walk that visits no node twice, followed by -1."""

    arcs: Int[np.ndarray, "routes longest"]
    tails: Int[np.ndarray, " routes"]
    heads: Int[np.ndarray, " routes"]
    steps: Float[np.ndarray, "routes longest"]  # the length of each arc, and 0 for none
    edge_count: int  # m: arc e is edge e, and arc m + e is its reverse

    @cached_property
    def sizes(self) -> Int[np.ndarray, " routes"]:
        return np.sum(self.arcs >= 0, axis=1)

    @cached_property
    def lengths(self) -> Float[np.ndarray, " routes"]:
        return self.steps.sum(axis=1)

    @cached_property
    def edges(self) -> Int[np.ndarray, "routes longest"]:
        """The edges of each route. A short one repeats its first."""
        return np.where(self.arcs < 0, self.arcs[:, :1], self.arcs) % max(self.edge_count, 1)

    @property
    def end_arcs(self) -> Int[np.ndarray, "routes 2"]:
        """The arcs by which each route leaves its tail and, walked backwards, its head."""
        last, count = self.arcs[np.arange(len(self.arcs)), self.sizes - 1], self.edge_count
        return np.column_stack(
            [self.arcs[:, 0], np.where(last < count, last + count, last - count)]
        )

    def take(self, chosen: np.ndarray) -> "Routes":
        parts = self.arcs, self.tails, self.heads, self.steps
        return Routes(*(part[chosen] for part in parts), edge_count=self.edge_count)  # type: ignore

    def places(self, shares: Float[np.ndarray, "*routes count"], points: int) -> np.ndarray:
        """Where these shares of each route's length lie, as fractional rows of all curve points."""
        reached = np.cumsum(self.steps, axis=1)
        wanted = shares * reached[:, -1:]
        step = np.sum(wanted[:, :, None] > reached[:, None], axis=2)
        at = np.arange(len(step))[:, None], np.minimum(step, self.sizes[:, None] - 1)
        left = np.clip((reached[at] - wanted) / np.maximum(self.steps[at], 1e-300), 0, 1)
        backwards, edges = np.divmod(self.arcs[at], max(self.edge_count, 1))
        return edges * points + (points - 1) * np.where(backwards, left, 1 - left)


def routes_of(
    graph: ShapeGraph,
    longest: int,
    *,
    starts: Bool[np.ndarray, " n"] | None = None,
    usable: Bool[np.ndarray, " m"] | None = None,
    beam: int = 9,
) -> Routes:
    """The routes of up to `longest` usable edges from these nodes, in order of first node.

    Of the routes that share their first arc and their size, the `beam` straightest are kept.
    """
    (tails, heads), lengths = arcs(graph), np.append(np.tile(curve_lengths(graph.curves), 2), 0)
    firsts = np.arange(len(tails)) if usable is None else np.flatnonzero(np.tile(usable, 2))
    onward = firsts[graph.degrees[tails[firsts]] <= _HUB]
    walks = [(firsts if starts is None else firsts[starts[tails[firsts]]])[:, None]]
    while len(walks) < longest and len(walks[-1]):
        rows, following = join(heads[walks[-1][:, -1]], tails[onward])
        longer = np.column_stack([walks[-1][rows], onward[following]])
        longer = longer[(tails[longer] != heads[longer[:, -1:]]).all(axis=1)]
        span = norms(graph.nodes[heads[longer[:, -1]]] - graph.nodes[tails[longer[:, 0]]])
        walks.append(longer[ranks(longer[:, 0], span - lengths[longer].sum(axis=1)) < beam])
    table = np.concatenate(
        [np.pad(w, ((0, 0), (0, len(walks) - w.shape[1])), constant_values=-1) for w in walks]
    )
    ends = np.concatenate([heads[walk[:, -1]] for walk in walks])
    routes = Routes(table, tails[table[:, 0]], ends, lengths[table], len(graph.edges))
    return routes.take(np.argsort(routes.tails, kind="stable"))


def shared_kinds(edges: Int[AnyArray, "routes longest"], kinds: Int[AnyArray, " m"]) -> AnyArray:
    """The bits that all edges of each route share."""
    return functools.reduce(operator.and_, take(kinds, edges.T))


def join(
    keys: Int[np.ndarray, " a"], others: Int[np.ndarray, " b"], most: int = 128
) -> tuple[Int[np.ndarray, " pairs"], Int[np.ndarray, " pairs"]]:
    """Each i and j with keys[i] == others[j], up to `most` for one i. Keys are small numbers."""
    order = np.argsort(others, kind="stable")
    sizes = np.bincount(others, minlength=keys.max(initial=0) + 1)
    first, counts = (np.cumsum(sizes) - sizes)[keys], np.minimum(sizes[keys], most)
    rows = np.repeat(np.arange(len(keys)), counts)
    return rows, order[np.arange(len(rows)) + (first - np.cumsum(counts) + counts)[rows]]


def ranks(groups: Int[np.ndarray, " n"], scores: Float[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """The place of each score in its group, from 0 for the highest."""
    order = np.lexsort((-scores, groups))
    places = np.empty(len(order), int)
    places[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return places
