"""One specimen as seen from a template: what it has in the place of each node and branch."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from sgm_jax.curves.elastic import aligned_srvfs
from sgm_jax.geometry.arrays import padded
from sgm_jax.geometry.polylines import points_along, shares_of
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.registration.constraints import edge_kinds
from sgm_jax.registration.deformable.chains import chains_of
from sgm_jax.registration.options import Options
from sgm_jax.registration.result import Chain, Registration, Walk
from sgm_jax.runtime.compilation import compiled

_BLOCK = 128  # curves to a compiled call, whatever the size of the graph
_NEARER = 0.5  # a further edge must leave at most this share of the gap between two ends
_aligned_srvfs = compiled(aligned_srvfs)


class Twigs(NamedTuple):
    """Branches that the template lacks, each starting from one that it has."""

    places: Int[np.ndarray, " twigs"]  # among the points of all the template's curves
    curves: Float[np.ndarray, "twigs points k"]  # from the origin


class Observation(NamedTuple):
    """Arrays run over the template's nodes and edges. What the specimen lacks holds zeros."""

    match: Int[np.ndarray, " n"]  # the specimen's node, or -1
    distance: float  # d_g
    chains: list[Chain]  # of the template's edges, and the specimen's
    present: Bool[np.ndarray, " m"]
    ends: Float[np.ndarray, "m 2 k"]  # at the template's pose and size
    velocities: Float[np.ndarray, "m segments k"]  # SRVFs likewise, warped onto the template's
    lengths: Float[np.ndarray, " m"]  # in the file's units
    radii: Float[np.ndarray, " m"]
    types: Int[np.ndarray, " m"]
    twigs: Twigs


def observe(
    template: ShapeGraph,
    graph: ShapeGraph,
    posed: ShapeGraph,
    found: Registration,
    options: Options,
) -> Observation:
    """Share out each chain among the template's edges. `posed` is the graph, laid on it."""
    kinds = edge_kinds([template, graph]) if options.separate_types else None
    chains = chains_of(template, posed, found.match, kinds)
    for side in (0, 1):
        chains = _run_on((template, posed), chains, side)

    count = len(template.edges)
    curves, (lengths, radii, types) = template.curves.copy(), np.zeros((3, count))
    present, places = np.zeros(count, bool), np.full(len(graph.nodes), -1)
    for own, other in chains:
        edges, partners = list(own.edges), list(other.edges)
        cuts, bends = shares_of(template.lengths[edges]), shares_of(graph.lengths[partners])
        curves[edges] = points_along(
            other.line(posed, posed.polylines), _point_shares(template, own, cuts)
        )
        places[list(other.nodes)] = _places(template, own, cuts, bends)
        present[edges], lengths[edges] = True, np.diff(cuts) * graph.lengths[partners].sum()
        radii[edges] = np.diff(bends) @ graph.radii[partners]
        types[edges] = graph.types[partners[np.diff(bends).argmax()]]
    kept = present[:, None, None]
    velocities = kept * in_blocks(
        _aligned_srvfs, template.curves - template.curves[:, :1], curves - curves[:, :1]
    )
    measures = lengths, radii, types.astype(int)
    ends, twigs = kept * curves[:, [0, -1]], _twigs(posed, places)
    return Observation(
        found.match, found.distance, chains, present, ends, velocities, *measures, twigs
    )


def in_blocks(function: Callable, *arrays: np.ndarray) -> np.ndarray:
    """A compiled function of rows, called on blocks of one size so that it is compiled once."""
    parts = [
        function(*(padded(rows[start : start + _BLOCK], _BLOCK, np.float32) for rows in arrays))
        for start in range(0, max(len(arrays[0]), 1), _BLOCK)
    ]
    return np.concatenate(parts)[: len(arrays[0])]


def _run_on(graphs: tuple[ShapeGraph, ShapeGraph], chains: list[Chain], side: int) -> list[Chain]:
    """The chains, with one side's walks led on along free edges towards the other side's tips.

    Where a twig is lost, its parent and its sibling are one edge. d_g matches that edge with the
    parent alone, which would show as a second lost twig and a longer parent.
    """
    graph, other = graphs[side], graphs[1 - side]
    used, tips = {edge for chain in chains for edge in chain[side].edges}, other.degrees == 1
    exits: dict[int, dict[int, int]] = defaultdict(dict)
    for edge, (start, end) in enumerate(graph.edges.tolist()):
        if edge not in used:
            exits[start][end] = exits[end][start] = edge

    def led_on(walk: Walk, goal: int) -> Walk:
        while tips[goal] and (onward := list(exits[walk.nodes[-1]].keys() - walk.nodes)):
            here = walk.nodes[-1]
            gaps = np.linalg.norm(graph.nodes[[here, *onward]] - other.nodes[goal], axis=1)
            if gaps[1:].min() >= _NEARER * gaps[0]:
                break
            node = onward[gaps[1:].argmin()]
            del exits[node][here]
            walk = Walk((*walk.nodes, node), (*walk.edges, exits[here].pop(node)))
        return walk

    def turned(chain: Chain) -> Chain:
        """The chain, led on at its last nodes and then seen from its other end."""
        walks = list(chain)
        walks[side] = led_on(chain[side], chain[1 - side].nodes[-1])
        return Chain._make(map(Walk.reversed, walks))

    return [turned(turned(chain)) for chain in chains]


def _point_shares(graph: ShapeGraph, walk: Walk, shares: np.ndarray) -> np.ndarray:
    """How far along a walk each point of each of its curves lies, in the order they are stored."""
    steps = np.linspace(0, 1, graph.curves.shape[1])
    forwards = graph.edges[list(walk.edges), :1] == np.array(walk.nodes[:-1])[:, None]
    return shares[:-1, None] + np.diff(shares)[:, None] * np.where(forwards, steps, 1 - steps)


def _places(template: ShapeGraph, walk: Walk, cuts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The nearest of the template's curve points to each of these shares of its walk."""
    nearest = np.abs(_point_shares(template, walk, cuts).ravel() - shares[:, None]).argmin(axis=1)
    steps, points = np.divmod(nearest, template.curves.shape[1])
    return np.array(walk.edges)[steps] * template.curves.shape[1] + points


def _twigs(graph: ShapeGraph, places: Int[np.ndarray, " nodes"]) -> Twigs:
    placed = places[graph.edges] >= 0
    edges = np.flatnonzero(placed.sum(axis=1) == 1)
    curves = np.where(placed[edges, :1, None], graph.curves[edges], graph.curves[edges, ::-1])
    return Twigs(places[graph.edges[edges]].max(axis=1), curves - curves[:, :1])
