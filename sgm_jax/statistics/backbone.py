"""The backbone of a graph: its main branches, cut into a fixed number of pieces.

Between two different cells, d_g mostly counts the branches that one has and the other lacks.
Backbones all have as many nodes, so their distance says where the branches go instead.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse.csgraph import dijkstra

from sgm_jax.geometry.components import adjacency, best_in_groups
from sgm_jax.geometry.polylines import points_at, step_lengths, visits_at, walk
from sgm_jax.geometry.transforms import reflected, turning
from sgm_jax.graphs.canonical import Canonical, canonical_form, in_order
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import SOMA, UNDEFINED
from sgm_jax.runtime.store import key_of
from sgm_jax.statistics.settings import Settings

_BRANCHES_PER_NODE = 5 / 12  # a branch takes a tip and a fork; the other nodes cut long edges
_POINTS = 9  # on a curve: a piece of a backbone is shorter and straighter than a whole branch
_TRUNKS = 256  # the bulkiest edges, which show where a network's hub is


Forms = list[Canonical]  # of one specimen, in the frame and on the principal axes of the first


def forms_of(graph: ShapeGraph, settings: Settings) -> Forms:
    """The whole graph for the raw measure, and for the shape measure a fine and a coarse backbone.

    Where one backbone happens to cut two like shapes in unlike ways, the other seldom does. The
    axes may mirror, so that mirror images have the same forms.
    """
    graphs = [graph]
    if settings.measure == "shape":
        points = settings.points or _POINTS
        graphs = [backbone(graph, nodes, points) for nodes in settings.backbone_nodes]
    upright = canonical_form(graphs[0], unit=settings.unit, upright=True)
    axes = upright.pose.rotation.copy()
    axes[:, -1] *= -1 if np.sum(upright.graph.curves[..., -1] ** 3) < 0 else 1
    return [in_order(each, upright.pose._replace(rotation=axes)) for each in graphs]


def flipped(forms: Forms) -> Forms:
    """The forms of the specimen's mirror image."""
    pose = forms[0].pose.then(turning(reflected(np.eye(len(forms[0].pose.shift)))))
    return [replace(form, pose=pose, given=form.given.mapped(reflected)) for form in forms]


def sample(specimens: Sequence[Forms], count: int) -> Int[np.ndarray, " chosen"]:
    """Up to `count` specimens, drawn by their shapes: a new one changes at most one of them."""
    lots = [key_of(np.array(forms[0].rank[-1])) for forms in specimens]
    return np.argsort(lots, kind="stable")[:count]


def backbone(graph: ShapeGraph, nodes: int, points: int) -> ShapeGraph:
    """A forest of `nodes` nodes along the graph's main branches, with `points` on each curve.

    Main branches are the long ones and, where the graph has radii, the thick ones.
    """
    if not graph.lengths.any():
        return ShapeGraph(graph.nodes[:1], np.zeros((0, 2), int), graph.curves[:0, :points])
    known = graph.radii > 0
    radii = np.where(known, graph.radii, graph.radii[known].min() if known.any() else 1)
    roots = _roots(graph, graph.lengths * radii**2)
    forest = _opened(graph, roots, resistances=graph.lengths / radii**2)
    main = _main_edges(forest, roots, graph.lengths * radii**0.5, int(_BRANCHES_PER_NODE * nodes))
    trunks = replace(forest, edges=forest.edges[main], curves=forest.curves[main])
    return _recut(dressed(trunks, graph.types[main]), nodes, points)


def _roots(graph: ShapeGraph, volumes: Float[np.ndarray, " m"]) -> Int[np.ndarray, " pieces"]:
    """In each connected piece the soma, or else the node amid most bulk, such as the optic disc."""
    trunks = np.argsort(-volumes, kind="stable")[:_TRUNKS]
    middles = (graph.curves[trunks] / graph.curves.shape[1]).sum(axis=1)
    reach = 0.1 * graph.nodes.var(axis=0).sum() + 1e-100
    bulk = np.zeros(len(graph.nodes))
    for middle, volume in zip(middles, volumes[trunks], strict=True):
        bulk += volume * np.exp(-np.square(graph.nodes - middle).sum(axis=1) / reach)
    if graph.soma is not None:
        bulk[graph.soma] = np.inf
    return best_in_groups(graph.components, bulk)


def _shortest_ways(
    graph: ShapeGraph, costs: Float[np.ndarray, " m"], starts: Int[np.ndarray, " starts"]
) -> tuple[Float[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    """The least cost of reaching each node from any of the starts, and the node before it."""
    network = adjacency(len(graph.nodes), graph.edges, costs + 1e-100)
    return dijkstra(network, False, starts, return_predecessors=True, min_only=True)[:2]


def _opened(
    graph: ShapeGraph, roots: Int[np.ndarray, " pieces"], resistances: Float[np.ndarray, " m"]
) -> ShapeGraph:
    """The graph as a forest: an edge that closes a loop comes loose at its outer end."""
    far, before = _shortest_ways(graph, resistances, roots)
    starts, ends = graph.edges.T
    closing = np.flatnonzero((before[starts] != ends) & (before[ends] != starts))
    loose = closing, (far[ends] > far[starts]).astype(int)[closing]
    nodes = np.concatenate([graph.nodes, graph.nodes[graph.edges[loose]]])
    edges = graph.edges.copy()
    edges[loose] = np.arange(len(graph.nodes), len(nodes))
    return ShapeGraph(nodes, edges, graph.curves, graph.soma)


def _main_edges(
    forest: ShapeGraph,
    roots: Int[np.ndarray, " pieces"],
    weights: Float[np.ndarray, " m"],
    branches: int,
) -> Bool[np.ndarray, " m"]:
    """The edges of so many branches, each the way to the tip farthest from those before it."""
    kept = np.isin(np.arange(len(forest.nodes)), roots)
    for _ in range(branches):
        far, before = _shortest_ways(forest, weights, np.flatnonzero(kept))
        node = far.argmax()
        while not kept[node]:
            kept[node], node = True, before[node]
    return kept[forest.edges].all(axis=1)


def _recut(forest: ShapeGraph, nodes: int, points: int) -> ShapeGraph:
    """The forest with nodes only at its forks, tips and soma, and then more along long edges."""
    tracing = forest.tracing
    stops = (tracing.degrees != 2) | (np.arange(len(tracing.points)) == forest.soma)
    paths = walk(tracing.links, stops)
    ends, end_nodes = np.unique(paths.ends, return_inverse=True)
    visited = tracing.points[paths.samples]
    parts = _apportioned(paths.sums(step_lengths(visited, paths)), nodes - len(ends))

    owners = np.repeat(np.arange(len(parts)), parts)
    places = np.arange(len(owners)) - (np.cumsum(parts) - parts)[owners]
    shares = (places[:, None] + np.linspace(0, 1, points)) / parts[owners, None]
    curves = points_at(visited, visits_at(visited, paths, owners[:, None], shares))

    inner = places > 0
    starts = np.where(inner, len(ends) + np.cumsum(inner) - 1, end_nodes[owners, 0])
    finishes = np.where(np.roll(inner, -1), np.roll(starts, -1), end_nodes[owners, 1])
    somas = np.flatnonzero(ends == forest.soma).tolist()
    cut = ShapeGraph(
        np.concatenate([tracing.points[ends], curves[inner, 0]]),
        np.column_stack([starts, finishes]),
        curves,
        somas[0] if somas else None,
    )
    middles = paths.samples[
        np.ceil(visits_at(visited, paths, owners, shares.mean(axis=1))).astype(int)
    ]
    return dressed(cut, np.where(tracing.types == SOMA, UNDEFINED, tracing.types)[middles])


def _apportioned(lengths: Float[np.ndarray, " paths"], cuts: int) -> Int[np.ndarray, " paths"]:
    """Into how many pieces each path falls, if there are so many cuts and long ones get them."""
    parts = np.ones(len(lengths), int)
    for _ in range(cuts):
        parts[np.argmax(lengths / (parts + 0.5))] += 1
    return parts


def dressed(
    graph: ShapeGraph, types: Int[np.ndarray, " m"], radii: Float[np.ndarray, " m"] | None = None
) -> ShapeGraph:
    """A graph of bare curves, with this type and this radius along each of them."""
    tracing, _, paths = graph.traced
    kinds, widths = tracing.types.copy(), tracing.radii.copy()
    kinds[paths.samples] = np.where(kinds[paths.samples] == SOMA, SOMA, types[paths.owners])
    widths[paths.samples] = 0 if radii is None else radii[paths.owners]
    tracing = replace(tracing, types=kinds, radii=widths)
    return replace(graph, origin=graph.traced._replace(tracing=tracing))
