"""Made-up shapes that resemble real ones: retinal vessels in 2D, and branched cells in 3D.

The tree balances total wiring against the length of the paths to its root, as in Cuntz et al.,
One rule to grow them all (2010).
"""

import heapq
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from sgm_jax.errors import MOST_NODES, InputError
from sgm_jax.geometry.components import distinct_links
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.editing import merged_forks, smoothed, tip_edges, without_edges
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import COLOURS, DENDRITE, SOMA, Tracing, plain_tracing

Seed = int | np.random.Generator
FEWEST_NODES = 4

NEIGHBOURS = 10
PIECES = 4  # links drawn between two points of the cloud


def vessel_network(nodes: int, seed: Seed) -> ShapeGraph:
    """A retina of exactly `nodes` nodes, in pixels.

    An artery (red) and a vein (blue) leave the optic disc and arch round the fovea. Their
    crossings are nodes, so the network has loops.
    """
    _check_size(nodes)
    rng = np.random.default_rng(seed)
    disc = np.array([rng.choice([-1, 1]) * rng.uniform(0.55, 0.75), rng.normal(0, 0.06)])
    artery, vein = (
        _vessel(5 * nodes // 6 + 20, disc + rng.normal(0, 0.03, 2), rng) for _ in range(2)
    )
    both = artery.extended(vein.points, np.zeros(len(vein.points), int))
    field = 270 * max(1, (nodes / 200) ** 0.5)
    both = replace(
        both,
        points=field * (both.points + 1.05),
        links=np.concatenate([artery.links, vein.links + len(artery.points)]),
        radii=np.concatenate([3.5 * artery.radii, 4.5 * vein.radii]),
        types=np.repeat([COLOURS["red"], COLOURS["blue"]], [len(artery.points), len(vein.points)]),
    )
    crossed = with_crossings(both)
    graph = graph_of(replace(crossed, links=distinct_links(crossed.links)))
    graph = graph_of(merged_forks(graph, graph.lengths < 6))
    # A mask misses stretches of its thinnest vessels.
    faint = np.argsort(graph.radii * rng.lognormal(0, 0.3, len(graph.edges)))[: nodes // 25]
    return trimmed(graph_of(without_edges(graph, faint)), nodes, rng)


def branched_cell(nodes: int, seed: Seed) -> ShapeGraph:
    """A tree of exactly `nodes` nodes with a soma, in µm, shaped like a microglial cell."""
    _check_size(nodes)
    rng = np.random.default_rng(seed)
    count = 2 * nodes + 12
    lobes = rng.normal(size=(6, 3))
    cloud = rng.random((count, 1)) ** 0.7 * lobes[rng.integers(len(lobes), size=count)]
    cloud += 0.45 * _in_ball(count, 3, rng)
    cloud *= 24 * max(1, (nodes / 100) ** (1 / 3)) * rng.permutation([1, 0.85, 0.7])
    cloud[0] = 0
    links = grow(cloud, balance=rng.uniform(0.2, 0.5), trunks=int(rng.integers(3, 7)))
    tree = draw(cloud, links, winding=0.11, smoothing=2, rng=rng)
    is_soma = np.arange(len(tree.points)) == 0
    tree = replace(
        tree,
        radii=np.where(is_soma, 3.5, 1.2 * tree.radii),
        types=np.where(is_soma, SOMA, DENDRITE),
        pinned=is_soma,
    )
    return trimmed(graph_of(tree), nodes, rng)


def _check_size(nodes: int) -> None:
    if not FEWEST_NODES <= nodes <= MOST_NODES:
        raise InputError(f"A made-up graph has {FEWEST_NODES} to {MOST_NODES:,} nodes: {nodes}.")


def _in_ball(count: int, dimensions: int, rng: np.random.Generator) -> Float[np.ndarray, "count k"]:
    directions = rng.normal(size=(count, dimensions))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * rng.random((count, 1)) ** (1 / dimensions)


def _vessel(count: int, disc: Float[np.ndarray, " 2"], rng: np.random.Generator) -> Tracing:
    """One vessel tree in the unit circle."""
    cloud = _in_ball(count, 2, rng)
    cloud = np.vstack([disc, cloud[np.linalg.norm(cloud + 0.15 * disc, axis=1) > 0.15]])
    # Growth heads straight away from the root. It is shown a picture in which the arcades are
    # straight, so that they curve in the real one.
    seen = (cloud - disc) @ np.array([1, 1j]) * -np.sign(disc[0])
    seen *= np.exp(0.9j * np.abs(seen) * np.sin(np.angle(seen)))
    links = grow(np.column_stack([seen.real, seen.imag]), rng.uniform(0.25, 0.45), trunks=4)
    return draw(cloud, links, winding=0.2, smoothing=5, rng=rng)


def trimmed(graph: ShapeGraph, nodes: int, rng: np.random.Generator) -> ShapeGraph:
    """The graph cut back to `nodes` nodes, short twigs first, with samples numbered from 1."""
    while (excess := len(graph.nodes) - nodes) > 0:
        shortness = -graph.lengths * rng.lognormal(0, 0.5, len(graph.edges))
        tips = tip_edges(graph, shortness)
        edges = tips[np.argsort(-shortness[tips])] if len(tips) else np.argsort(-shortness)[:1]
        count = min((excess + 1) // 2, len(edges) // 2 + 1)
        graph = graph_of(without_edges(graph, edges[:count]))
    # A twig takes two nodes with it, so the last node may have to lie in mid-branch.
    tracing, samples, _ = graph.traced
    pinned = tracing.pinned.copy()
    pinned[samples[graph.degrees == 2]] = True
    spare = np.setdiff1d(np.arange(len(pinned)), samples)
    pinned[rng.choice(spare, nodes - len(samples), replace=False)] = True
    return graph_of(replace(tracing, pinned=pinned, ids=np.arange(len(pinned)) + 1))


def grow(
    points: Float[np.ndarray, "count k"], balance: float, trunks: int
) -> Int[np.ndarray, "links 2"]:
    """Links from parent to child, parents first, from point 0 to all that it can reach.

    A link costs its length, plus `balance` times its parent's path to the root. The root has up
    to `trunks` children, and every other point up to two.
    """
    reach = KDTree(points).query(points, min(NEIGHBOURS + 1, len(points)))
    gaps, neighbours = (part[:, 1:].tolist() for part in reach)
    room, paths, links = [trunks] + [2] * (len(points) - 1), {0: 0.0}, []
    offers = [(0.0, gap, 0, other) for gap, other in zip(gaps[0], neighbours[0], strict=True)]
    while offers:
        _, length, parent, child = heapq.heappop(offers)
        if child in paths or not room[parent]:
            continue
        room[parent] -= 1
        paths[child] = path = paths[parent] + length
        links.append((parent, child))
        for gap, other in zip(gaps[child], neighbours[child], strict=True):
            if other not in paths:
                heapq.heappush(offers, (gap + balance * path, gap, child, other))
    return np.array(links)


def draw(
    points: Float[np.ndarray, "count k"],
    links: Int[np.ndarray, "links 2"],
    winding: float,
    smoothing: int,
    rng: np.random.Generator,
) -> Tracing:
    """The grown tree as a tracing, whose radii fall from 1 at the root by Murray's law."""
    served = [1] * len(points)
    for parent, child in links[::-1].tolist():
        served[parent] += served[child]
    radii = (np.array(served) / served[0]) ** (1 / 3)

    inner = len(points) + np.arange(len(links) * (PIECES - 1)).reshape(-1, PIECES - 1)
    chains = np.column_stack([links[:, 0], inner, links[:, 1]])
    starts, ends = points[links.T]
    between = np.linspace(starts, ends, PIECES + 1, axis=1)[:, 1:-1]
    sway = winding * np.linalg.norm(ends - starts, axis=1)[:, None, None]
    between += sway * rng.normal(size=between.shape)
    tree = replace(plain_tracing(points, links), radii=radii)
    tree = tree.extended(between.reshape(-1, points.shape[1]), np.repeat(links[:, 1], PIECES - 1))
    tree = replace(tree, links=np.stack([chains[:, :-1], chains[:, 1:]], axis=-1).reshape(-1, 2))
    tree = tree.subset(tree.degrees > 0)
    # Thick links pull hardest, so that a trunk runs on straight through its forks.
    pull = tree.radii[tree.links[:, 1]] ** 2
    return smoothed(tree, (tree.degrees > 1) & (tree.ids > 0), smoothing, pull)


def with_crossings(tracing: Tracing) -> Tracing:
    """A 2D tracing with a new sample wherever two links cross, as they do in a photograph."""
    starts, ends = tracing.points[tracing.links.T] @ np.array([1, 1j])
    middles = tracing.points[tracing.links].mean(axis=1)
    pairs = KDTree(middles).query_pairs(np.abs(ends - starts).max(), output_type="ndarray")
    own, other = tracing.links[pairs.T]
    pairs = pairs[(own[:, :, None] != other[:, None]).all(axis=(1, 2))]

    def side(link: np.ndarray, point: np.ndarray) -> np.ndarray:
        return (np.conj(ends[link] - starts[link]) * (point - starts[link])).imag

    before, after = side(pairs[:, ::-1], starts[pairs]), side(pairs[:, ::-1], ends[pairs])
    cross = (before * after < 0).all(axis=1)
    pairs, shares = pairs[cross], before[cross] / (before[cross] - after[cross])
    places = (starts[pairs] + shares * (ends[pairs] - starts[pairs]))[:, 0]
    crossed = tracing.extended(
        np.column_stack([places.real, places.imag]), tracing.links[pairs[:, 0], 1]
    )

    # Every link becomes a chain through its start, its crossings in order, and its end.
    count = len(tracing.links)
    owners = np.concatenate([np.repeat(np.arange(count), 2), pairs.ravel()])
    along = np.concatenate([np.tile([0, 1], count), shares.ravel()])
    added = np.repeat(np.arange(len(tracing.points), len(crossed.points)), 2)
    order = np.lexsort((along, owners))
    visits = np.concatenate([tracing.links.ravel(), added])[order]
    links = np.column_stack([visits[:-1], visits[1:]])[np.diff(owners[order]) == 0]
    return replace(crossed, links=links)


def painted(
    tracing: Tracing, size: tuple[int, ...], spacing: tuple[float, ...] | float = 1.0
) -> Bool[np.ndarray, "*grid"]:
    """The pixels within the radius of some link, and at least the pixels that it passes through.

    `size` and `spacing` are x, y(, z). The result's axes are in NumPy's order, the reverse.
    """
    sides, mask = np.broadcast_to(spacing, len(size)), np.zeros(size, bool)
    for ends in tracing.links:
        (start, end), radius = tracing.points[ends], max(tracing.radii[ends].min(), sides.min() / 2)
        low = np.clip(np.floor((np.minimum(start, end) - radius) / sides), 0, size).astype(int)
        high = np.clip(np.ceil((np.maximum(start, end) + radius) / sides) + 1, 0, size).astype(int)
        box = tuple(map(slice, low, high))
        offsets, chord = np.moveaxis(np.mgrid[box], 0, -1) * sides - start, end - start
        along = np.clip(offsets @ chord / (chord @ chord or 1), 0, 1)
        gaps = offsets - along[..., None] * chord
        mask[box] |= (np.linalg.norm(gaps, axis=-1) <= radius) | (abs(gaps) <= sides / 2).all(-1)
    return mask.T
