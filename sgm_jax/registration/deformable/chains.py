"""Which runs of branches are one, given which nodes are.

A new side branch cuts its parent in two, and a lost one joins two branches. A tip that has grown
is in a new place, and yet ends the same branch.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from sgm_jax.geometry.arrays import inverse_of
from sgm_jax.geometry.polylines import curve_lengths, points_at
from sgm_jax.geometry.sampling import nearest_neighbours
from sgm_jax.geometry.vectors import directions, norms
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.matching.distance import match_edges
from sgm_jax.registration.constraints import Kinds
from sgm_jax.registration.deformable.routes import Routes, join, routes_of, shared_kinds
from sgm_jax.registration.result import Chain, Walk

_STATIONS = np.linspace(0, 1, 9)


class Chaining(NamedTuple):
    """When two routes are one branch. Tuned on made-up series and on neurons traced twice."""

    most_stretch: float = 2.5  # of a chain between two matched pairs, or without any
    closed_cosine: float = 0.3  # the least mean agreement in direction between two matched pairs
    open_cosine: float = 0.55  # and elsewhere
    most_offset: float = 0.3  # of two routes without a matched pair, as a share of their length
    neighbours: int = 6  # the routes that one without a matched pair is compared with
    long_twig: float = 2.0  # usual edges. So long a one is seldom lost where another is new


CHAINING = Chaining()

_Graphs = tuple[ShapeGraph, ShapeGraph]
_Free = list[Bool[np.ndarray, " m"]]  # the edges of either graph that are in no chain yet


class _Offers(NamedTuple):
    """Routes of the source and of the target that may be one, and how well they suit."""

    own: Routes
    other: Routes
    merits: Float[np.ndarray, " offers"]


def chains_of(
    source: ShapeGraph,
    target: ShapeGraph,
    match: Int[np.ndarray, " n"],
    kinds: Kinds | None = None,
    forbid: Callable = lambda own, other: np.False_,
) -> list[Chain]:
    """The chains of two graphs that lie on each other. No edge is in two of them.

    `kinds` are those of the edges, and `forbid` rules out pairs of nodes, as in `Constraints`.
    """
    images = match_edges(source, target, match)
    free = [images < 0, inverse_of(images, len(target.edges)) < 0]
    edges = np.flatnonzero(images >= 0)
    rows = zip(*(a.tolist() for a in (source.edges[edges], edges, images[edges])), strict=True)
    chains = [
        Chain(Walk(tuple(ends), (edge,)), Walk(tuple(match[ends].tolist()), (image,)))
        for ends, edge, image in rows
    ]
    for find in (_closed_offers, _open_offers, _floating_offers, _swung_offers):
        if not all(left.any() for left in free):
            break
        offers = find((source, target), match, free)
        order = np.argsort(-offers.merits, kind="stable")
        order = order[(_allowed(offers, kinds, forbid) & np.isfinite(offers.merits))[order]]
        arcs = offers.own.arcs[order].tolist(), offers.other.arcs[order].tolist()
        for own, other in zip(*arcs, strict=True):
            sides = list(zip(free, (own, other), strict=True))
            if all(left[arc % len(left)] for left, route in sides for arc in route if arc >= 0):
                chains.append(Chain(_walk(source, own), _walk(target, other)))
                for left, walk in zip(free, chains[-1], strict=True):
                    left[list(walk.edges)] = False
    return chains


def _allowed(offers: _Offers, kinds: Kinds | None, forbid: Callable) -> Bool[np.ndarray, " offers"]:
    """Routes must be of one kind, and must not bring together two nodes that are forbidden."""
    own, other = offers.own, offers.other
    banned = forbid(own.tails, other.tails) | forbid(own.heads, other.heads)
    if kinds is None:
        return ~banned
    return ~banned & (shared_kinds(own.edges, kinds[0]) & shared_kinds(other.edges, kinds[1]) != 0)


def _closed_offers(graphs: _Graphs, match: np.ndarray, free: _Free) -> _Offers:
    """Routes with both ends matched to each other. Those of fewest edges come first."""
    own, other = _anchored_routes(graphs, match, free, longest=24, beam=6)
    own = own.take((match[own.heads] >= 0) & (own.tails < own.heads))
    size = len(graphs[1].nodes)
    ends = np.append(match[own.tails] * size + match[own.heads], other.tails * size + other.heads)
    ends = np.unique(ends, return_inverse=True)[1]
    rows, columns = join(ends[: len(own.tails)], ends[len(own.tails) :])
    own, other = own.take(rows), other.take(columns)
    cosines = _agreement(_stations(graphs[0], own), _stations(graphs[1], other))
    fits = (cosines > CHAINING.closed_cosine) & _of_like_length(own, other)
    return _Offers(own, other, np.where(fits, 10 * cosines - own.sizes - other.sizes, -np.inf))


def _open_offers(graphs: _Graphs, match: np.ndarray, free: _Free) -> _Offers:
    """Routes that start together and end apart. Those that run together farthest come first."""
    own, other = _anchored_routes(graphs, match, free, longest=6, beam=3)
    rows, columns = join(match[own.tails], other.tails)
    # Neither may have a whole edge beyond the end of the other.
    before = [r.lengths - r.steps[np.arange(len(r.steps)), r.sizes - 1] for r in (own, other)]
    shared = np.minimum(own.lengths[rows], other.lengths[columns])
    kept = np.maximum(before[0][rows], before[1][columns]) < shared
    own, other, shared = own.take(rows[kept]), other.take(columns[kept]), shared[kept]
    cosines = _agreement(_stations(graphs[0], own, shared), _stations(graphs[1], other, shared))
    merits = shared * (cosines - CHAINING.open_cosine) - 0.02 * np.abs(own.lengths - other.lengths)
    return _Offers(own, other, np.where(cosines > CHAINING.open_cosine, merits, -np.inf))


def _floating_offers(graphs: _Graphs, _match: np.ndarray, free: _Free) -> _Offers:
    """Routes that lie on each other though neither end is matched, as a loose piece may."""
    own, other = (
        routes_of(g, 2, usable=left, beam=2) for g, left in zip(graphs, free, strict=True)
    )
    own = own.take(own.tails < own.heads)
    stations = _stations(graphs[0], own), _stations(graphs[1], other)
    marks = [side[:, 1::3].reshape(len(side), -1) for side in stations]
    count = min(CHAINING.neighbours, len(other.tails))
    columns = nearest_neighbours(marks[0], marks[1], count)[1].ravel()
    rows = np.repeat(np.arange(len(own.tails)), count)
    own, other = own.take(rows), other.take(columns)
    stations = stations[0][rows], stations[1][columns]
    offsets = norms(stations[0] - stations[1]).mean(axis=1)
    surplus = CHAINING.most_offset * np.minimum(own.lengths, other.lengths) - offsets
    fits = (
        (surplus > 0) & (_agreement(*stations) > CHAINING.open_cosine) & _of_like_length(own, other)
    )
    return _Offers(own, other, np.where(fits, surplus, -np.inf))


def _swung_offers(graphs: _Graphs, _match: np.ndarray, free: _Free) -> _Offers:
    """Long twigs that start at about one place and point to one side, as a drooping leaf does."""
    own, other = map(_long_twigs, graphs, free)
    count = min(CHAINING.neighbours, len(other.tails))
    if not count:
        return _Offers(other, other, other.lengths)
    gaps, columns = nearest_neighbours(
        graphs[0].nodes[own.tails], graphs[1].nodes[other.tails], count
    )
    own, other = own.take(np.repeat(np.arange(len(own.tails)), count)), other.take(columns.ravel())
    cosines = _agreement(_stations(graphs[0], own), _stations(graphs[1], other))
    shorter = np.minimum(own.lengths, other.lengths)
    fits = (gaps.ravel() < CHAINING.most_offset * shorter) & _of_like_length(own, other)
    return _Offers(own, other, np.where(fits & (cosines > 0), shorter * cosines, -np.inf))


def _long_twigs(graph: ShapeGraph, free: Bool[np.ndarray, " m"]) -> Routes:
    routes = routes_of(graph, 2, usable=free, beam=2)
    long = routes.lengths > CHAINING.long_twig * np.median(curve_lengths(graph.curves))
    return routes.take(long & (graph.degrees[routes.heads] == 1))


def _anchored_routes(
    graphs: _Graphs, match: np.ndarray, free: _Free, *, longest: int, beam: int
) -> list[Routes]:
    """For each graph, the routes from a matched node along free edges."""
    matched = match >= 0, inverse_of(match, len(graphs[1].nodes)) >= 0
    return [
        routes_of(graph, longest, starts=starts, usable=usable, beam=beam)
        for graph, starts, usable in zip(graphs, matched, free, strict=True)
    ]


def _stations(
    graph: ShapeGraph, routes: Routes, reach: np.ndarray | None = None
) -> Float[np.ndarray, "routes stations k"]:
    """Points at equal steps along each route, as far as its reach or else to its end."""
    shares = _STATIONS
    if reach is not None:
        shares = (reach / np.maximum(routes.lengths, 1e-300))[:, None] * _STATIONS
    return points_at(graph.curves, routes.places(shares, graph.curves.shape[1]))


def _agreement(own: np.ndarray, other: np.ndarray) -> Float[np.ndarray, " offers"]:
    """The mean cosine between the steps from station to station of two routes."""
    steps = (directions(np.diff(stations, axis=1)) for stations in (own, other))
    return np.einsum("osk,osk->o", *steps) / (len(_STATIONS) - 1)


def _of_like_length(own: Routes, other: Routes) -> Bool[np.ndarray, " offers"]:
    shorter, longer = np.sort([own.lengths, other.lengths], axis=0)
    return longer <= CHAINING.most_stretch * shorter


def _walk(graph: ShapeGraph, route: list[int]) -> Walk:
    backwards, edges = np.divmod([arc for arc in route if arc >= 0], len(graph.edges))
    nodes = [
        *graph.edges[edges, backwards].tolist(),
        int(graph.edges[edges[-1], 1 - backwards[-1]]),
    ]
    return Walk(tuple(nodes), tuple(edges.tolist()))
