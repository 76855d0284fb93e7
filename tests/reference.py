"""The distance straight from its definition, in float64 and without the package's arithmetic."""

import functools
import itertools

import numpy as np

from sgm_jax.graphs.building import graph_from_arrays

SLOPES = [(1, 1), (1, 2), (2, 1), (1, 3), (3, 1), (2, 3), (3, 2)]


def velocity(curve):
    chords = np.diff(curve, axis=0)
    return chords / (np.linalg.norm(chords, axis=1, keepdims=True) + 1e-300) ** 0.5


def size(curve):
    return np.linalg.norm(velocity(curve))


def elastic(curve, other):
    """The cheapest path through the grid, where a step costs its squared difference."""

    def one_way(q, r):
        count = len(q)

        def stretched(values, width):
            """Each run of `width` segments as six equal parts, which any width divides."""
            runs = np.arange(count + 1 - width)[:, None] + np.arange(6) * width // 6
            return values[runs] * (width / 6) ** 0.5

        costs = {
            (a, b): ((stretched(q, a)[:, None] - stretched(r, b)) ** 2).sum(axis=(2, 3)).tolist()
            for a, b in SLOPES
            if max(a, b) <= count
        }

        @functools.cache
        def least(i, j):
            steps = [(a, b) for a, b in costs if a <= i and b <= j]
            ways = (least(i - a, j - b) + costs[a, b][i - a][j - b] for a, b in steps)
            return 0.0 if i == j == 0 else min(ways, default=np.inf)

        return least(count, count) ** 0.5

    return min(one_way(velocity(curve), velocity(way)) for way in (other, other[::-1]))


def distance_function(first, second, edge_weight=0.5, null_cost=0.25):
    """d_g of the graphs as they lie, as a function of the match."""
    between = {frozenset(ends): edge for edge, ends in enumerate(second.edges.tolist())}
    own, other = ([size(curve) for curve in graph.curves] for graph in (first, second))
    apart = np.linalg.norm(first.nodes[:, None] - second.nodes, axis=2).tolist()
    edges = first.edges.tolist()

    @functools.cache
    def saving(edge, image):
        return own[edge] + other[image] - elastic(first.curves[edge], second.curves[image])

    def distance(match):
        pairs = [(node, partner) for node, partner in enumerate(match) if partner >= 0]
        assert len({partner for _, partner in pairs}) == len(pairs)
        alone = len(first.nodes) + len(second.nodes) - 2 * len(pairs)
        nodes = sum(apart[node][partner] for node, partner in pairs) + null_cost * alone
        images = [between.get(frozenset((match[start], match[end]))) for start, end in edges]
        saved = sum(saving(edge, image) for edge, image in enumerate(images) if image is not None)
        return edge_weight * (sum(own) + sum(other) - saved) + (1 - edge_weight) * nodes

    return distance


def all_matches(count, other_count):
    for kept in range(min(count, other_count) + 1):
        for nodes in itertools.combinations(range(count), kept):
            for partners in itertools.permutations(range(other_count), kept):
                pairs = dict(zip(nodes, partners, strict=True))
                yield [pairs.get(node, -1) for node in range(count)]


def least_distance(first, second, **metric):
    distance = distance_function(first, second, **metric)
    return min(map(distance, all_matches(len(first.nodes), len(second.nodes))))


def random_curves(rng, count, dimensions=2, points=17):
    """Curves that wander in a random direction, at an uneven speed."""
    steps = rng.normal(size=(count, 1, dimensions)) + rng.normal(size=(count, points, dimensions))
    return np.cumsum(steps * rng.uniform(0.02, 0.1, (count, points, 1)), axis=1)


def random_graph(rng, nodes, dimensions=2, density=0.5):
    """Random nodes with bent edges between some of them. It need not be connected."""
    places = rng.normal(size=(nodes, dimensions))
    edges = np.argwhere(np.triu(rng.random((nodes, nodes)) < density, 1))
    edges = rng.permuted(edges, axis=1)
    t = np.linspace(0, 1, 17)[:, None]
    bends = rng.normal(0, 0.15, (2, len(edges), 1, dimensions))
    curves = (1 - t) * places[edges[:, :1]] + t * places[edges[:, 1:]]
    curves += bends[0] * np.sin(np.pi * t) + bends[1] * np.sin(2 * np.pi * t)
    return graph_from_arrays(places, edges, curves)
