"""`geodesic`: the path along which one shape graph turns into another.

At time t a matched node lies at (1 − t) u + t u′, and a matched curve has the SRVF
(1 − t) q + t q′, with q′ warped onto q. A twig without a partner has q′ = 0. See Srivastava and
Klassen, Functional and Shape Data Analysis (2016).
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int, Shaped

from sgm_jax.curves.elastic import best_warps, curve_between
from sgm_jax.curves.srvf import srvf
from sgm_jax.errors import InputError
from sgm_jax.geometry.arrays import padded
from sgm_jax.geometry.components import component_labels
from sgm_jax.geometry.polylines import curve_lengths, points_along, shares_of
from sgm_jax.geometry.sampling import nearest_points
from sgm_jax.graphs.canonical import Frame, frame_of, in_common_space
from sgm_jax.graphs.padded import bucket
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import SOMA
from sgm_jax.registration.register import register
from sgm_jax.registration.result import Chain, Registration, Walk
from sgm_jax.runtime.compilation import compiled

_MOST_POINTS = 50_000  # of all curves together, so that a large graph has fewer on each
_GRID = np.linspace(0, 1, 17)  # on which curves are aligned
_TWIG_FATES, _OTHER_FATES = ("shrinks", "grows"), ("fades", "emerges")  # of either graph's edges

_best_warps = compiled(best_warps)


class Scaffold(NamedTuple):
    """Index 0 of `nodes` and `curves` is the start of the path, and index 1 its end.

    The first graph's nodes keep their numbers, and those that only the second has follow.
    """

    nodes: Float[np.ndarray, "2 n k"]
    edges: Int[np.ndarray, "m 2"]
    curves: Float[np.ndarray, "2 m points k"]
    fates: Shaped[np.ndarray, " m"]
    sources: Int[np.ndarray, "2 m"]  # the edge of either graph that each lies on, or -1
    bases: Int[np.ndarray, " n"]  # for a node of an unmatched twig its base, and else itself


class _Line(NamedTuple):
    """A walk as one polyline, with the share of its length at each of its nodes."""

    points: Float[np.ndarray, "count k"]
    stops: Float[np.ndarray, " nodes"]
    edges: Int[np.ndarray, " nodes-1"]

    def edge_at(self, shares: np.ndarray) -> np.ndarray:
        return self.edges[np.searchsorted(self.stops[1:-1], shares)]


def _line(graph: ShapeGraph, walk: Walk) -> _Line:
    edges = np.array(walk.edges)
    stops = shares_of(curve_lengths(graph.curves[edges]) + 1e-12)
    return _Line(walk.line(graph, graph.curves), stops, edges)


def scaffold_of(
    first: ShapeGraph, second: ShapeGraph, match: Int[np.ndarray, " n"], chains: list[Chain]
) -> Scaffold:
    """The scaffold of two graphs that lie on each other."""
    points = int(np.clip(_MOST_POINTS / (1 + len(first.edges)), len(_GRID), 49))
    graphs = first.with_points(points), second.with_points(points)
    chains, match = _separate(chains, match)
    names = [np.arange(len(first.nodes)), np.full(len(second.nodes), -1)]
    names[1][match[match >= 0]] = np.flatnonzero(match >= 0)
    names[1][names[1] < 0] = len(first.nodes) + np.arange(np.sum(names[1] < 0))
    nodes = np.full((2, max(len(first.nodes), names[1].max() + 1), first.nodes.shape[1]), np.nan)
    nodes[0, names[0]], nodes[1, names[1]] = first.nodes, second.nodes

    edges, curves, sources = _shared_edges(graphs, chains, names)
    for end in (0, 1):  # a node in mid-chain lies on the other graph's curve
        known = nodes[:, edges[:, end]]
        nodes[:, edges[:, end]] = np.where(np.isnan(known), curves[:, :, -end], known)
    placed, bases = np.isfinite(nodes[0, :, 0] + nodes[1, :, 0]), np.arange(nodes.shape[1])
    parts = [(edges, curves, np.full(len(edges), "shared"), sources)]
    for side, graph in enumerate(graphs):
        chained = [edge for chain in chains for edge in chain[side].edges]
        alone = np.delete(np.arange(len(graph.edges)), chained)
        edges = names[side][graph.edges[alone]]
        bases[names[side]] = _twig_bases(edges, placed)[names[side]]
        twigs = (bases[edges] != edges).any(axis=1)
        curves = np.stack([graph.curves[alone]] * 2)
        curves[1 - side, twigs] = 0
        sources = np.full((2, len(alone)), -1)
        sources[side] = alone
        fates = np.where(twigs, _TWIG_FATES[side], _OTHER_FATES[side])
        parts.append((edges, curves, fates, sources))
    all_edges, all_curves, all_fates, all_sources = zip(*parts, strict=True)
    return Scaffold(
        _with_loose_nodes(nodes, placed, bases),
        np.concatenate(all_edges),
        np.concatenate(all_curves, axis=1),
        np.concatenate(all_fates),
        np.concatenate(all_sources, axis=1),
        bases,
    )


def _separate(chains: list[Chain], match: np.ndarray) -> tuple[list[Chain], np.ndarray]:
    """The chains that put no node in two places, and the match with their ends joined."""
    match, kept = match.copy(), []
    taken = set(np.flatnonzero(match >= 0).tolist()), set(match[match >= 0].tolist())
    for chain in chains:
        start, end = chain.anchored(match)
        claims = [walk.nodes[start : len(walk.nodes) - end] for walk in chain]
        if all(side.isdisjoint(claim) for side, claim in zip(taken, claims, strict=True)):
            kept.append(chain)
            for index in (0, -1):
                match[chain.first.nodes[index]] = chain.second.nodes[index]
            for side, claim in zip(taken, claims, strict=True):
                side.update(claim)
    return kept, match


def _shared_edges(
    graphs: tuple[ShapeGraph, ShapeGraph], chains: list[Chain], names: list[np.ndarray]
) -> tuple[Int[np.ndarray, "m 2"], Float[np.ndarray, "2 m points k"], Int[np.ndarray, "2 m"]]:
    """Each chain, elastically aligned and cut at the nodes of both its walks."""
    _, points, dimensions = graphs[0].curves.shape
    lines = [(_line(graphs[0], own), _line(graphs[1], other)) for own, other in chains]
    coarse = np.reshape(
        [[points_along(line.points, _GRID) for line in two] for two in lines],
        (-1, 2, len(_GRID), dimensions),
    )
    coarse = padded(coarse, bucket(len(chains)), np.float32)
    warps = np.asarray(_best_warps(coarse[:, 0], coarse[:, 1])) / (len(_GRID) - 1)
    edges, curves = [np.zeros((0, 2), int)], [np.zeros((2, 0, points, dimensions))]
    sources = [np.zeros((2, 0), int)]
    for chain, (own, other), warp in zip(chains, lines, warps, strict=False):
        # Equal steps of the mean of both shares keep the detail of whichever curve is the longer.
        mean = (_GRID + warp) / 2
        stops = np.append(
            np.interp(own.stops[:-1], _GRID, mean), np.interp(other.stops[1:], warp, mean)
        )
        nodes = np.append(chain.first.nodes[:-1], names[1][list(chain.second.nodes[1:])])
        order = np.argsort(stops, kind="stable")
        shares = np.linspace(stops[order][:-1], stops[order][1:], points, axis=1)
        edges.append(np.column_stack([nodes[order][:-1], nodes[order][1:]]))
        sides = (own, np.interp(shares, mean, _GRID)), (other, np.interp(shares, mean, warp))
        curves.append(np.stack([points_along(line.points, along) for line, along in sides]))
        sources.append(np.stack([line.edge_at(along.mean(axis=1)) for line, along in sides]))
    return np.concatenate(edges), np.concatenate(curves, axis=1), np.concatenate(sources, axis=1)


def _twig_bases(edges: Int[np.ndarray, "m 2"], placed: np.ndarray) -> Int[np.ndarray, " n"]:
    """For each node of a tree that hangs from one placed node, that node; for others themselves."""
    count, held = len(placed), placed[edges].sum(axis=1)
    groups = component_labels(count, edges[held == 0])
    stalks = edges[held == 1]
    bases, firsts = np.where(placed[stalks[:, :1]], stalks, stalks[:, ::-1]).T
    links = np.bincount(groups[edges[held == 0, 0]], minlength=count)
    hanging = np.bincount(groups[firsts], minlength=count) == 1
    twigs = hanging & (links + 1 == np.bincount(groups, minlength=count))
    base_of = np.zeros(count, int)
    base_of[groups[firsts]] = bases
    return np.where(twigs[groups], base_of[groups], np.arange(count))


def _with_loose_nodes(nodes: np.ndarray, placed: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """A twig's nodes vanish into its base. Other loose nodes drift with the nearest placed one."""
    nodes = nodes.copy()
    for side in (0, 1):
        loose = np.isnan(nodes[1 - side, :, 0])
        nodes[1 - side, loose] = nodes[side, loose]
        if placed.any():
            nearest = nearest_points(nodes[side, loose], nodes[side, placed])
            nodes[1 - side, loose] += (nodes[1 - side] - nodes[side])[placed][nearest]
        twigs = loose & (bases != np.arange(len(bases)))
        nodes[1 - side, twigs] = nodes[1 - side, bases[twigs]]
    return nodes


@dataclass(frozen=True, eq=False)
class Geodesic:
    """A path from `start` at time 0 to `end` at time 1, in the first graph's coordinates."""

    start: ShapeGraph  # the first graph
    end: ShapeGraph  # the second, turned and shifted onto it, at its own size
    registration: Registration
    scaffold: Scaffold  # in `frame`, and with the second graph scaled as it was matched
    frame: Frame

    @property
    def fates(self) -> Shaped[np.ndarray, " m"]:
        """For each edge of `at`: "shared", or it "shrinks", "fades", "grows" or "emerges"."""
        return self.scaffold.fates

    def at(self, time: float) -> ShapeGraph:
        """The graph at a time from 0 to 1. It always has the nodes and edges of both graphs.

        Matched nodes move in straight lines, and so do the SRVFs of the aligned curves.
        """
        if not 0 <= time <= 1:
            raise InputError(f"A geodesic runs from time 0 to time 1, not to {time}.")
        ends, edges, curves, *_, bases = self.scaffold
        # A twig's SRVF falls in proportion to time, and its size as the square of that.
        offsets = ends - ends[:, bases]
        nodes = (1 - time) * ends[0, bases] + time * ends[1, bases]
        nodes += (1 - time) ** 2 * offsets[0] + time**2 * offsets[1]
        parts = (padded(p, bucket(len(edges)), np.float32) for p in (*curves, nodes[edges]))
        curves = np.array(_blend(time, *parts), float)[: len(edges)]
        curves[:, [0, -1]] = nodes[edges]
        frame = self.frame._replace(scale=self.frame.scale * self.registration.pose.scale**time)
        graph = ShapeGraph(frame.outward(nodes), edges, frame.outward(curves), self.start.soma)
        return self._dressed(graph, time)

    def opacities(self, time: float) -> Float[np.ndarray, " m"]:
        """How much of each edge of `at(time)` is there: 1, but for those that fade out or in."""
        changing = [self.fates == "fades", self.fates == "emerges"]
        return np.select(changing, [1.0 - time, float(time)], 1.0)

    def graphs(self, steps: int = 7) -> list[ShapeGraph]:
        """`start`, graphs at equal steps of time, and `end`: `steps` in all."""
        if steps < 2:
            raise InputError(f"A path has at least 2 steps, counting both ends, not {steps}.")
        return [self.start, *map(self.at, np.linspace(0, 1, steps)[1:-1]), self.end]

    def _dressed(self, graph: ShapeGraph, time: float) -> ShapeGraph:
        """The graph with the blended radii of the branches it lies on, and the nearer's types."""
        ends = list(zip((self.start, self.end), self.scaffold.sources, strict=True))
        lacking = self.scaffold.sources < 0
        radii = np.array([np.append(end.radii, 0)[edges] for end, edges in ends])
        types = np.array([np.append(end.types, 0)[edges] for end, edges in ends])
        radii, types = (np.where(lacking, both[::-1], both) for both in (radii, types))
        tracing, _, paths = graph.traced
        owners = np.full(len(tracing.points), -1)
        owners[paths.samples] = paths.owners
        radii = np.append([1 - time, time] @ radii, 0)[owners]
        types = np.where(tracing.types == SOMA, SOMA, np.append(types[round(time)], 0)[owners])
        tracing = replace(tracing, radii=radii, types=types, ids=tracing.ids + 1)
        return replace(graph, origin=graph.traced._replace(tracing=tracing))


def geodesic(first: ShapeGraph, second: ShapeGraph, **options: Any) -> Geodesic:
    """Register two graphs, with the options of `register`, and join them by a geodesic.

    Points of matched branches are aligned elastically, in the direction of the node match.
    Unmatched twigs shrink into their bases or grow from them, and other unmatched edges fade.
    """
    found = register(first, second, **options)
    first, second = in_common_space([first, second])
    frame, back = frame_of(first), found.pose.inverse()
    laid = second.mapped(lambda points: frame.inward(back.apply(points)))
    scaffold = scaffold_of(first.mapped(frame.inward), laid, found.match, found.chains)
    end = laid.mapped(frame._replace(scale=frame.scale * found.pose.scale).outward)
    return Geodesic(first, end, found, scaffold, frame)


@compiled
def _blend(
    time: float,
    before: Float[Array, "m points k"],
    after: Float[Array, "m points k"],
    ends: Float[Array, "m 2 k"],
) -> Float[Array, "m points k"]:
    return curve_between((1 - time) * srvf(before) + time * srvf(after), ends[:, 0], ends[:, 1])
