"""What a match must respect: somas, branch types, and the user's corrections."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from sgm_jax.errors import InputError
from sgm_jax.geometry.arrays import AnyArray, inverse_of, namespace, padded, segment_sum, take
from sgm_jax.graphs.canonical import Canonical
from sgm_jax.graphs.padded import Capacity, PaddedGraph, bucket
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import COLOURS, SOMA, UNDEFINED
from sgm_jax.matching.distance import match_edges
from sgm_jax.matching.problem import FORBIDDEN, Problem
from sgm_jax.registration.options import Corrections, Name

_ANY = -1  # the kind with every bit set
_PIN_BONUS = 2.0  # enough that the solver counts on a pinned pair, however far apart it lies

Kinds = tuple[Int[AnyArray, " source"], Int[AnyArray, " target"]]


class Constraints(NamedTuple):
    """Kinds are bit sets: two nodes or two edges may match only if they share a bit.

    A pinned node has no bit, so that it is no one else's partner. Padding has none either.
    """

    partners: Int[AnyArray, " n"]  # the target's node that is pinned or else favoured, or -1
    bonus: Float[AnyArray, " n"]  # what that pair gains beyond K_p
    node_kinds: Kinds
    edge_kinds: Kinds | None = None
    forbidden: Int[AnyArray, "pairs 2"] | None = None

    @property
    def pinned(self) -> Bool[AnyArray, " n"]:
        return (self.node_kinds[0] == 0) & (self.partners >= 0)

    def permit(self, own: Int[AnyArray, "..."], other: Int[AnyArray, "..."]) -> AnyArray:
        """Whether these nodes of the source and of the target may be partners."""
        alike = take(self.node_kinds[0], own) & take(self.node_kinds[1], other) != 0
        pins = take(self.pinned, own) & (take(self.partners, own) == other)
        return pins | alike & ~self.forbid(own, other)

    def forbid(self, own: Int[AnyArray, "..."], other: Int[AnyArray, "..."]) -> AnyArray:
        """Whether the user has ruled these pairs out."""
        if self.forbidden is None:
            return np.False_
        size = len(self.node_kinds[1])
        keys = self.forbidden[:, 0] * size + self.forbidden[:, 1]
        return namespace(own, other, keys).isin(own * size + other, keys)

    def steer(self, problem: Problem) -> Problem:
        """The problem in which a solver keeps to the constraints of its own accord."""
        own, other = (jnp.arange(size) for size in problem.node_gains.shape)
        bonus = jnp.where(self.partners[:, None] == other, self.bonus[:, None], 0)
        nodes = problem.node_gains + jnp.where(self.permit(own[:, None], other), bonus, FORBIDDEN)
        alike = (
            True
            if self.edge_kinds is None
            else self.edge_kinds[0][:, None] & self.edge_kinds[1] != 0
        )
        return problem._replace(node_gains=nodes, edge_gains=problem.edge_gains * alike)

    def enforce(
        self, source: PaddedGraph | ShapeGraph, target: PaddedGraph | ShapeGraph, match: AnyArray
    ) -> Int[AnyArray, " n"]:
        """The match with every pin set, and without the pairs that break a constraint."""
        xp, pinned = namespace(match), self.pinned
        match = xp.where(self.permit(xp.arange(len(match)), xp.maximum(match, 0)), match, -1)
        match = xp.where(pinned, self.partners, match)
        if self.edge_kinds is None:
            return match
        images, (starts, ends) = match_edges(source, target, match), xp.asarray(source.edges).T
        unlike = (images >= 0) & (
            self.edge_kinds[0] & xp.append(self.edge_kinds[1], 0)[images] == 0
        )
        blamed = segment_sum(1 * unlike, xp.where(take(pinned, ends), starts, ends), len(match))
        return xp.where((blamed > 0) & ~pinned, -1, match)

    def within(self, nodes: Sequence[np.ndarray], edges: Sequence[np.ndarray]) -> "Constraints":
        """The constraints on only these nodes and edges of the source and the target."""
        own, other = (
            np.append(inverse_of(kept, len(kinds)), -1)
            for kept, kinds in zip(nodes, self.node_kinds, strict=True)
        )
        forbidden = self.forbidden
        if forbidden is not None:
            forbidden = np.column_stack([own[forbidden[:, 0]], other[forbidden[:, 1]]])
            forbidden = forbidden[forbidden.min(axis=1) >= 0]
        return Constraints(
            other[self.partners[nodes[0]]],
            self.bonus[nodes[0]],
            (self.node_kinds[0][nodes[0]], self.node_kinds[1][nodes[1]]),
            self.edge_kinds and (self.edge_kinds[0][edges[0]], self.edge_kinds[1][edges[1]]),
            forbidden,
        )

    def padded(self, capacity: Capacity) -> "Constraints":
        def both(kinds: Kinds, size: int) -> Kinds:
            return padded(kinds[0], size, np.int32), padded(kinds[1], size, np.int32)

        bans = self.forbidden
        return Constraints(
            padded(self.partners, capacity.nodes, np.int32, -1),
            padded(self.bonus, capacity.nodes, np.float32),
            both(self.node_kinds, capacity.nodes),
            self.edge_kinds and both(self.edge_kinds, capacity.edges),
            None if bans is None else padded(bans, bucket(len(bans)), np.int32, -1),
        )


def constraints_for(
    forms: Sequence[Canonical], swapped: bool, separate_types: bool, fixed: Corrections | None
) -> Constraints:
    """The constraints from the first graph to the second, or back if they are `swapped`."""
    graphs, order = [form.given for form in forms], -1 if swapped else 1
    source, target = forms[::order]
    pins, bans, somas = [], [], [source.graph.soma, target.graph.soma]
    if fixed:
        resolved = [_resolve(graphs, pairs) for pairs in fixed]
        _require_consistent(graphs, *resolved)
        own, other = (np.append(form.node_places, -1) for form in forms)
        pins, bans = (
            np.c_[own[a], other[b]][:, ::order].tolist() for a, b in (r.T for r in resolved)
        )
    if (
        None not in somas
        and somas not in bans
        and all(a != somas[0] and b != somas[1] for a, b in pins)
    ):
        pins.append(somas)

    nodes, edges = [np.full(len(form.node_order), _ANY) for form in (source, target)], None
    if separate_types:
        own, other = edge_kinds([source.given, target.given])
        edges = own[source.edge_order], other[target.edge_order]
        for kinds, graph, of_edges in zip(nodes, (source.graph, target.graph), edges, strict=True):
            kinds[graph.degrees > 0] = 0
            np.bitwise_or.at(kinds, graph.edges, of_edges[:, None])
    partners, bonus = np.full(len(nodes[0]), -1), np.zeros(len(nodes[0]))
    for node, partner in pins:
        if node >= 0:
            nodes[0][node], partners[node], bonus[node] = 0, partner, _PIN_BONUS
        if partner >= 0:
            nodes[1][partner] = 0
    return Constraints(
        partners, bonus, (nodes[0], nodes[1]), edges, np.array(bans) if bans else None
    )


def edge_kinds(graphs: Sequence[ShapeGraph]) -> Kinds:
    """A bit for each type. Untyped branches and green crossings go with every type."""
    neutral = [UNDEFINED, SOMA, COLOURS["green"]]
    codes = np.setdiff1d(np.concatenate([graph.types for graph in graphs]), neutral)
    if len(codes) > 31:
        raise InputError(f"Up to 31 branch types can be kept apart, and there are {len(codes)}.")
    own, other = (
        np.where(np.isin(graph.types, neutral), _ANY, 1 << np.searchsorted(codes, graph.types))
        for graph in graphs
    )
    return own, other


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
