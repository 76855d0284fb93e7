"""What a match must respect: somas, branch types, and the user's corrections."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from sgm_jax.errors import InputError
from sgm_jax.graphs.canonical import Specimen
from sgm_jax.graphs.padded import Capacity, padded
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import COLOURS, SOMA, UNDEFINED
from sgm_jax.matching.problem import FORBIDDEN, Steering

Name = str | int
_ANY = -1  # the kind with every bit set
_PIN_BONUS = 2.0  # enough that the solver counts on a pinned pair, however far apart it lies


class Corrections(NamedTuple):
    """Pairs of nodes by the user's own names. Pinning a node to None leaves it unmatched."""

    pin: Iterable[tuple[Name | None, Name | None]] = ()
    forbid: Iterable[tuple[Name, Name]] = ()


class Kinds(NamedTuple):
    """Bit sets. Two nodes or two edges may match only if they share a bit."""

    nodes: Int[np.ndarray, "n"]
    edges: Int[np.ndarray, "m"]


class Rules(NamedTuple):
    """Rows of `pinned` and `forbidden` are a node of the source and a node of the target."""

    pinned: Int[np.ndarray, "pins 2"]
    forbidden: Int[np.ndarray, "bans 2"]
    source: Kinds
    target: Kinds

    def swapped(self) -> "Rules":
        return Rules(self.pinned[:, ::-1], self.forbidden[:, ::-1], self.target, self.source)

    def within(self, nodes: list[np.ndarray], edges: list[np.ndarray]) -> "Rules":
        """The rules for these nodes and edges of the source and the target, in this order."""
        places, kinds = [], []
        for side, whole in enumerate((self.source, self.target)):
            places.append(np.full(len(whole.nodes), -1))
            places[side][nodes[side]] = np.arange(len(nodes[side]))
            kinds.append(Kinds(whole.nodes[nodes[side]], whole.edges[edges[side]]))

        def inside(pairs: np.ndarray) -> np.ndarray:
            pairs = np.column_stack([places[0][pairs[:, 0]], places[1][pairs[:, 1]]])
            return pairs[pairs.min(axis=1) >= 0]

        return Rules(inside(self.pinned), inside(self.forbidden), *kinds)

    def steering(self, capacity: Capacity) -> Steering:
        """The rules as padded arrays for a solver."""
        bonus = np.zeros((capacity.nodes, capacity.nodes), np.float32)
        own, other = self.source.nodes, self.target.nodes
        bonus[np.flatnonzero(own == 0)] = bonus[:, np.flatnonzero(other == 0)] = FORBIDDEN
        if own.max() > 0 and other.max() > 0:
            bonus[np.nonzero(own[:, None] & other == 0)] = FORBIDDEN
        bonus[tuple(self.forbidden.T)] = FORBIDDEN
        bonus[tuple(self.pinned.T)] = _PIN_BONUS
        kinds = (padded(side.edges, capacity.edges, np.int32) for side in self[2:])
        return Steering._make([bonus, *kinds])

    def enforce(
        self, source: ShapeGraph, target: ShapeGraph, match: Int[np.ndarray, "n"]
    ) -> Int[np.ndarray, "n"]:
        """The match with every pin set, and without the pairs that break a rule."""
        match = np.where(self.source.nodes & self.target.nodes[match] != 0, match, -1)
        nodes, partners = self.forbidden.T
        match[nodes[match[nodes] == partners]] = -1
        match[self.pinned[:, 0]] = self.pinned[:, 1]
        if (self.source.edges != _ANY).any():
            images = edge_images(source, target, match)
            unlike = self.source.edges[images >= 0] & self.target.edges[images[images >= 0]] == 0
            starts, ends = source.edges[images >= 0][unlike].T
            match[np.where(np.isin(ends, self.pinned[:, 0]), starts, ends)] = -1
            match[self.pinned[:, 0]] = self.pinned[:, 1]
        return match


def rules_for(
    graphs: list[ShapeGraph],
    specimens: list[Specimen],
    *,
    separate_types: bool = False,
    fixed: Corrections | None = None,
) -> Rules:
    """The rules for two graphs, in the numbering of the specimens that were made from them."""
    kinds = kinds_of(graphs, separate_types)
    fixed = fixed or Corrections()
    pinned, forbidden = (_resolve(graphs, pairs) for pairs in fixed)
    _require_consistent(graphs, pinned, forbidden)
    somas = [graph.soma for graph in graphs]
    if None not in somas and not (pinned == somas).any() and not (forbidden == somas).all(1).any():
        pinned = np.vstack([pinned, np.array([somas], int)])
    for side, nodes in enumerate(pinned.T):
        kinds[side].nodes[nodes[nodes >= 0]] = 0  # a pinned node is no one else's partner
    rules = Rules(pinned[pinned.min(axis=1) >= 0], forbidden, *kinds)
    return rules.within([s.node_order for s in specimens], [s.edge_order for s in specimens])


def edge_images(
    source: ShapeGraph, target: ShapeGraph, match: Int[np.ndarray, "n"]
) -> Int[np.ndarray, "m"]:
    """For each edge of the source, the target's edge between the partners of its ends, or -1."""
    weights = np.array([len(target.nodes), 1])
    known = np.append(np.sort(target.edges, axis=1) @ weights, weights[0] ** 2)
    wanted = np.sort(match[source.edges], axis=1) @ weights
    order = np.argsort(known)
    found = order[np.searchsorted(known, wanted, sorter=order)]
    return np.where(known[found] == wanted, found, -1)


def kinds_of(graphs: list[ShapeGraph], separate: bool) -> list[Kinds]:
    """A bit for each type. Untyped branches and green crossings go with every type."""
    if not separate:
        return [Kinds(np.full(len(g.nodes), _ANY), np.full(len(g.edges), _ANY)) for g in graphs]
    neutral = [UNDEFINED, SOMA, COLOURS["green"]]
    codes = np.setdiff1d(np.concatenate([graph.types for graph in graphs]), neutral)
    if len(codes) > 31:
        raise InputError(f"Up to 31 branch types can be kept apart, and there are {len(codes)}.")
    kinds = []
    for graph in graphs:
        bits = 1 << np.searchsorted(codes, graph.types)
        edges = np.where(np.isin(graph.types, neutral), _ANY, bits)
        nodes = np.where(graph.degrees == 0, _ANY, 0)
        np.bitwise_or.at(nodes, graph.edges, edges[:, None])
        kinds.append(Kinds(nodes, edges))
    return kinds


def _resolve(
    graphs: list[ShapeGraph], pairs: Iterable[tuple[Name | None, Name | None]]
) -> Int[np.ndarray, "pairs 2"]:
    """Pairs of names as pairs of nodes, with -1 for None and without repeats."""
    rows = list(pairs)
    if not rows:
        return np.zeros((0, 2), int)
    columns = []
    for graph, names, which in zip(
        graphs, zip(*rows, strict=True), ("first", "second"), strict=True
    ):
        nodes = {name: node for node, name in enumerate(graph.node_names)}
        for name in names:
            if name is not None and str(name) not in nodes:
                raise InputError(
                    f"'{name}' is not a node of the {which} graph. Nodes are roots, forks and "
                    f"tips, named as in nodes.csv: '{graph.node_names[0]}', for example."
                )
        columns.append([-1 if name is None else nodes[str(name)] for name in names])
    return np.unique(np.column_stack(columns), axis=0)


def _require_consistent(
    graphs: list[ShapeGraph], pinned: np.ndarray, forbidden: np.ndarray
) -> None:
    if (forbidden < 0).any():
        raise InputError("A forbidden pair needs a node of each graph.")
    if not len(pinned):
        return
    for graph, nodes, which in zip(graphs, pinned.T, ("first", "second"), strict=True):
        for node in np.flatnonzero(np.bincount(nodes[nodes >= 0]) > 1):
            name = graph.node_names[node]
            raise InputError(f"Node '{name}' of the {which} graph is pinned in two ways.")
    for own, other in set(map(tuple, pinned.tolist())) & set(map(tuple, forbidden.tolist())):
        names = graphs[0].node_names[own], graphs[1].node_names[other]
        raise InputError(f"The pair {names} is both pinned and forbidden.")
