"""Matching graphs of any size, in time and memory that grow as the graphs do.

Large graphs are cut along the same planes into tiles, which are matched one by one. Each later
sweep cuts elsewhere, keeps partners together, and so mends the seams of those before.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.graphs.canonical import edge_norms
from sgm_jax.graphs.padded import bucket, padded
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.matching.rounding import Solution, fuse
from sgm_jax.matching.solver import MOST_AT_ONCE, Method
from sgm_jax.registration.engine import Pair, match_at_once, measure
from sgm_jax.registration.result import inverse_match
from sgm_jax.runtime.compilation import compiled

_TILE = 256  # nodes

Tile = tuple[Int[np.ndarray, "sources"], Int[np.ndarray, "targets"]]

_fuse = compiled(fuse, static=["target_size"])


def match_pair(pair: Pair, method: Method) -> Int[np.ndarray, "n"]:
    """The method's match of two graphs as they lie, whatever their size."""
    if pair.size <= MOST_AT_ONCE:
        return match_at_once(pair, method)
    start = pair.rules.enforce(pair.source, pair.target, np.full(len(pair.source.nodes), -1))
    best = _solution(pair, start)
    edges = padded(pair.source.edges, len(best.edge_gains), np.int32)
    for sweep in range(method.sweeps):
        found = _solution(pair, _sweep(pair, method, best, sweep))
        best = Solution._make(map(np.asarray, _fuse(edges, bucket(pair.size), best, found)))
    return pair.rules.enforce(pair.source, pair.target, np.asarray(best.match[: len(start)]))


def _sweep(pair: Pair, method: Method, old: Solution, sweep: int) -> Int[np.ndarray, "n"]:
    """Match each tile afresh."""
    match = np.asarray(old.match[: len(pair.source.nodes)])
    holders = inverse_match(match, len(pair.target.nodes))
    places = np.where(holders[:, None] >= 0, pair.source.nodes[holders], pair.target.nodes)
    turn = np.linalg.qr(np.random.default_rng(sweep).normal(size=(places.shape[1],) * 2))[0]
    whole = np.arange(len(match)), np.arange(len(holders))
    tiles = list(_cut(whole, pair.source.nodes @ turn, places @ turn, holders, by_rank=sweep == 0))
    # An edge that leaves its tile still gains if its node keeps the partner that it has.
    labels = np.full(len(match), -1)
    for label, (sources, _) in enumerate(tiles):
        labels[sources] = label
    leaving = np.not_equal(*labels[pair.source.edges.T])
    gains = np.repeat(old.edge_gains[: len(leaving)] * leaving, 2)
    loyalty = np.bincount(pair.source.edges.ravel(), gains, len(match))

    def match_tile(tile: Tile) -> Int[np.ndarray, "sources"]:
        sources, targets = tile
        bonus = loyalty[sources, None] * (match[sources, None] == targets)
        found = match_at_once(_restricted(pair, tile), method, bonus=bonus, least=_TILE)
        return np.append(targets, -1)[found]

    new = np.full(len(match), -1)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for (sources, _), found in zip(tiles, pool.map(match_tile, tiles), strict=True):
            new[sources] = found
    return new


def _cut(
    tile: Tile,
    source_places: Float[np.ndarray, "n k"],
    target_places: Float[np.ndarray, "n2 k"],
    holders: Int[np.ndarray, "n2"],
    *,
    by_rank: bool,
) -> Iterator[Tile]:
    """Split a tile across its widest axis, again and again. A target goes with its holder.

    `by_rank` splits each graph in the same ratio, rather than at the same place.
    """
    sources, targets = tile
    size = max(len(sources), len(targets))
    if not len(sources) or not len(targets):
        return
    if size <= _TILE:
        yield tile
        return
    held = holders[targets] >= 0
    free = targets[~held]
    places = source_places[sources], target_places[free]
    axis = np.concatenate(places).var(axis=0).argmax()
    heights = [part[:, axis] for part in places]
    if by_rank:
        heights = [(part.argsort().argsort() + 0.5) / max(len(part), 1) for part in heights]
    ranks = np.concatenate(heights).argsort(kind="stable").argsort()
    parts = max(int(np.ceil(size / (0.95 * _TILE))), 2)
    low_sources, low_free = np.split(ranks < len(ranks) * (parts // 2) / parts, [len(sources)])
    low_targets = np.empty(len(targets), bool)
    low_targets[~held] = low_free
    low_targets[held] = low_sources[np.searchsorted(sources, holders[targets[held]])]
    for side in (True, False):
        half = sources[low_sources == side], targets[low_targets == side]
        yield from _cut(half, source_places, target_places, holders, by_rank=by_rank)


def _restricted(pair: Pair, tile: Tile) -> Pair:
    """The pair with only these nodes, and the edges among them."""
    graphs, kept = [], []
    for graph, nodes in zip(pair[:2], tile, strict=True):
        ends = inverse_match(nodes, len(graph.nodes))[graph.edges]
        kept.append(np.flatnonzero((ends[:, 0] >= 0) & (ends[:, 1] >= 0)))
        graphs.append(ShapeGraph(graph.nodes[nodes], ends[kept[-1]], graph.curves[kept[-1]]))
    return Pair(graphs[0], graphs[1], pair.rules.within(list(tile), kept), pair.metric)


def _solution(pair: Pair, match: Int[np.ndarray, "n"]) -> Solution:
    """A match with its exact gains, padded."""
    found, (edge_weight, null_cost) = measure(pair, match), pair.metric
    apart = np.linalg.norm(pair.source.nodes - pair.target.nodes[match], axis=1)
    nodes = (match >= 0) * (1 - edge_weight) * (2 * null_cost - apart)
    alone = edge_norms(pair.source) + np.append(edge_norms(pair.target), 0)[found.edge_match]
    edges = (found.edge_match >= 0) * edge_weight * (alone - found.edge_distances)
    size = bucket(pair.size)
    return Solution._make(
        [
            padded(match, size, np.int32, -1),
            padded(nodes, size, np.float32),
            padded(edges, bucket(len(edges)), np.float32),
        ]
    )
