"""Matching graphs of any size, in time and memory that grow as the graphs do.

Large graphs are cut along the same planes into tiles, which are matched as a batch. Each later
sweep cuts elsewhere, keeps partners together, and so mends the seams of those before. It is block
coordinate ascent on the gain, with a fusion move after each sweep so that none can lose.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.geometry.arrays import inverse_of
from sgm_jax.geometry.transforms import Pose, unmoved
from sgm_jax.geometry.vectors import norms
from sgm_jax.graphs.padded import Capacity, capacity_for, pad_graph
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.matching.rounding import Solution, fuse
from sgm_jax.matching.solver import MOST_AT_ONCE
from sgm_jax.registration.options import Options
from sgm_jax.registration.pair import Pair
from sgm_jax.registration.programs import fitted, match_tile, method_for, pose_search, registering
from sgm_jax.registration.rigid import Fit, PoseSearch, Survey, starting_poses, trial_count
from sgm_jax.runtime.batches import Plan, Program

_TILE = 256  # nodes
_SURVEY_MEMORY = 1e9  # bytes, about

Tile = tuple[Int[np.ndarray, "sources"], Int[np.ndarray, "targets"]]


def register_in_tiles(pair: Pair) -> Plan[Fit]:
    """What `register_padded` does, for graphs that are too large to match at once."""
    options, pose, hint = pair.options, unmoved(pair.source.nodes.shape[1]), False
    if options.align != "none":
        search = pose_search(options)
        trials: dict[bool, list[Fit]] = {True: [], False: []}  # by whether the pose is allowed
        capacity, *graphs = pair.padded()
        flat = graphs if len(pose.shift) == 2 else (None, None)  # in 3D all sizes share code
        starts = yield from pair.once(_starting, search)(*flat, pair.sketches(capacity.nodes))
        quick = replace(options, effort="fast", method="default", weights=None)
        for at in np.flatnonzero(starts.wanted[: trial_count(starts, search)]):
            trial = yield from _fit_at(pair, starts.poses.at(at), quick)
            trials[starts.allowed[at]].append(trial)
        best = min(trials[True], key=lambda fit: fit.distance)
        hint = any(fit.distance < Survey().much_better * best.distance for fit in trials[False])
        pose = best.pose
    return (yield from _fit_at(pair, pose, options))._replace(mirror_fits_better=hint)


def _starting(search: PoseSearch) -> Program:
    return Program(starting_poses, shared=(search,), memory=_SURVEY_MEMORY)


def _fit_at(pair: Pair, pose: Pose, options: Options) -> Plan[Fit]:
    """Match at a pose, and then fit the pose to that match if the graphs may move."""
    source, target, constraints = pair.source.mapped(pose.apply), pair.target, pair.constraints
    match = constraints.enforce(source, target, np.full(len(source.nodes), -1))
    best = yield from _solution(pair, source, match, pose)
    for sweep in range(method_for(options, pair.size, len(pose.shift)).sweeps):
        match = yield from _sweep(pair, source, replace(options, align="none"), best, sweep)
        found = yield from _solution(pair, source, match, pose)
        best = fuse(source.edges, len(target.nodes), best, found)
    match = constraints.enforce(source, target, best.match)
    return (yield from fitted(pair, match, pose, refit=options.align != "none"))


def _sweep(
    pair: Pair, source: ShapeGraph, options: Options, old: Solution, sweep: int
) -> Plan[Int[np.ndarray, " n"]]:
    """Match each tile afresh."""
    target, match = pair.target, old.match
    holders = inverse_of(match, len(target.nodes))
    places = np.where(holders[:, None] >= 0, source.nodes[holders], target.nodes)
    axes = np.linalg.qr(np.random.default_rng(sweep).normal(size=(places.shape[1],) * 2))[0]
    whole = np.arange(len(match)), np.arange(len(holders))
    tiles = list(_cut(whole, source.nodes @ axes, places @ axes, holders, by_rank=sweep == 0))
    # An edge that leaves its tile still gains if its node keeps the partner that it has.
    labels = np.full(len(match), -1)
    for label, (sources, _) in enumerate(tiles):
        labels[sources] = label
    gains = np.repeat(old.edge_gains * np.not_equal(*labels[source.edges.T]), 2)
    bonus = pair.constraints.bonus + np.bincount(source.edges.ravel(), gains, len(match))
    partners = np.where(pair.constraints.pinned, pair.constraints.partners, match)
    constraints, calls = pair.constraints._replace(partners=partners, bonus=bonus), []
    for tile in tiles:
        graphs, edges = zip(*map(_restricted, (source, target), tile), strict=True)
        capacity = capacity_for(*graphs, least=_TILE)
        program = pair.once(_tiling, options, capacity, places.shape[1])
        within = constraints.within(tile, edges).padded(capacity)
        calls.append((program, (*(pad_graph(graph, capacity) for graph in graphs), within)))
    new = np.full(len(match), -1)
    for (sources, targets), found in zip(tiles, (yield calls), strict=True):
        new[sources] = np.append(targets, -1)[found[: len(sources)]]
    return new


def _tiling(options: Options, capacity: Capacity, dimensions: int) -> Program:
    whole = registering(options, MOST_AT_ONCE + 1, capacity, dimensions)
    return replace(whole, function=match_tile)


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


def _restricted(graph: ShapeGraph, nodes: np.ndarray) -> tuple[ShapeGraph, np.ndarray]:
    """The graph with only these nodes, and the numbers of the edges among them."""
    ends = inverse_of(nodes, len(graph.nodes))[graph.edges]
    kept = np.flatnonzero((ends[:, 0] >= 0) & (ends[:, 1] >= 0))
    return ShapeGraph(graph.nodes[nodes], ends[kept], graph.curves[kept]), kept


def _solution(pair: Pair, source: ShapeGraph, match: np.ndarray, pose: Pose) -> Plan[Solution]:
    """A match with its exact gains, when the pose has moved the pair's source to `source`."""
    found = (yield from fitted(pair, match, pose, refit=False)).parts
    (edge_weight, null_cost), edges = pair.options.metric, slice(len(source.edges))
    own, other = (form.edge_norms for form in pair[:2][:: -1 if pair.swapped else 1])
    images, apart = found.edge_match[edges], norms(source.nodes - pair.target.nodes[match])
    saved = own + np.append(other, 0)[images] - found.edge_distances[edges]
    node_gains = (match >= 0) * (1 - edge_weight) * (2 * null_cost - apart)
    return Solution(match, node_gains, (images >= 0) * edge_weight * saved)
