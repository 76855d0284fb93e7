"""Altered copies of any graph, with the true match: for training, tests and benchmarks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import splu

from sgm_jax.geometry.polylines import progress
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.canonical import frame_of
from sgm_jax.graphs.editing import tip_edges, without_edges
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import SOMA, Tracing
from sgm_jax.synthetic.graphs import Seed

TWIG_LINKS = 4


class Changes(NamedTuple):
    """How a copy differs from its original. Lengths are in RMS radii of the graph."""

    noise: float = 0.01  # of each node's position, and along each curve
    distortion: float = 0.04  # by a smooth warp of the whole space
    swing: float = 0.08  # radians that each branch turns by, and the share that it stretches by
    lost_tips: float = 0.1  # the share of the tips that go
    clutter: float = 0.05  # false twigs per node
    turn: bool = False  # any rotation about the centre
    renumber: bool = True


class GraphPair(NamedTuple):
    """Two graphs, and for each node of the source its true partner in the target, or -1."""

    source: ShapeGraph
    target: ShapeGraph
    match: Int[np.ndarray, " n"]


USUAL_CHANGES = Changes()


def altered_pair(graph: ShapeGraph, seed: Seed, changes: Changes = USUAL_CHANGES) -> GraphPair:
    """Two copies of a graph, each altered on its own, like two sightings of one structure."""
    rng = np.random.default_rng(seed)
    first, second = altered_copy(graph, rng, changes), altered_copy(graph, rng, changes)
    match = np.full(len(first.target.nodes), -1)
    match[first.match[first.match >= 0]] = second.match[first.match >= 0]
    return GraphPair(first.target, second.target, match)


def altered_copy(graph: ShapeGraph, seed: Seed, changes: Changes = USUAL_CHANGES) -> GraphPair:
    """The graph itself as the source, and an altered copy as the target.

    A fork that loses a twig is no node of the copy. The copy's ids are its own, from 1.
    """
    rng = np.random.default_rng(seed)
    frame, (tracing, samples, _) = frame_of(graph), graph.traced
    points = frame.inward(tracing.points + _bent(graph, changes, frame.scale, rng))
    points += changes.distortion * _smooth_field(points, rng)
    if changes.turn:
        points = points @ random_rotation(points.shape[1], rng).T
    pinned = tracing.pinned.copy()
    pinned[samples[graph.degrees == 2]] = True
    tracing = replace(tracing, points=frame.outward(points), pinned=pinned)

    tips = tip_edges(graph, rng.random(len(graph.edges)))
    count = round(changes.lost_tips * np.sum(graph.degrees == 1))
    lost = rng.permutation(tips)[:count]
    cluttered = _with_twigs(graph, tracing, lost, round(changes.clutter * len(graph.nodes)), rng)
    tracing = without_edges(replace(graph, origin=graph.traced._replace(tracing=cluttered)), lost)
    own_ids = np.arange(len(tracing.points)) + 1
    if changes.renumber:
        own_ids = rng.permutation(own_ids)
    copy = graph_of(replace(tracing, ids=own_ids), graph.curves.shape[1])
    if changes.renumber:
        copy = copy.reordered(rng.permutation(len(copy.nodes)), rng.permutation(len(copy.edges)))

    node_at = np.full(len(cluttered.points), -1)
    node_at[tracing.ids[copy.traced.node_samples]] = np.arange(len(copy.nodes))
    match = node_at[samples]
    if graph.soma is not None and copy.soma is not None and match[graph.soma] < 0:
        match[graph.soma] = copy.soma  # another of its samples now lies nearest its centre
    return GraphPair(graph, copy, match)


def random_rotation(dimensions: int, seed: Seed) -> Float[np.ndarray, "k k"]:
    """A rotation drawn evenly from all."""
    axes, triangle = np.linalg.qr(np.random.default_rng(seed).normal(size=(dimensions, dimensions)))
    axes = axes * np.sign(np.diag(triangle))
    axes[:, 0] *= np.sign(np.linalg.det(axes))
    return axes


def _bent(
    graph: ShapeGraph, changes: Changes, radius: float, rng: np.random.Generator
) -> Float[np.ndarray, "samples k"]:
    """How far each sample moves when the branches swing, stretch and shake."""
    tracing, samples, paths = graph.traced
    count, dimensions = len(graph.edges), graph.nodes.shape[1]
    spin = rng.normal(0, changes.swing / 2**0.5, (count, dimensions, dimensions))
    stretch = rng.normal(0, changes.swing, (count, 1, 1)) * np.eye(dimensions)
    strain = spin - spin.transpose(0, 2, 1) + stretch
    chords = graph.nodes[graph.edges[:, 1]] - graph.nodes[graph.edges[:, 0]]
    shifts = _node_shifts(graph, np.einsum("eij,ej->ei", strain, chords))
    shifts += rng.normal(0, changes.noise * radius, shifts.shape)

    visited, owners = tracing.points[paths.samples], paths.owners
    along = progress(visited, paths)[:, None]

    def blended(ends: np.ndarray) -> np.ndarray:
        return (1 - along) * ends[owners, 0] + along * ends[owners, 1]

    bows = np.einsum("vij,vj->vi", strain[owners], visited - blended(tracing.points[paths.ends]))
    size = np.minimum(changes.noise * radius, graph.lengths / 10)[:, None]
    waves = size * rng.normal(size=(2, count, dimensions))
    shake = waves[0, owners] * np.sin(np.pi * along) + waves[1, owners] * np.sin(2 * np.pi * along)
    moves = np.zeros_like(tracing.points)
    if graph.soma is not None:
        moves[tracing.types == SOMA] = shifts[graph.soma]
    moves[samples] = shifts
    moves[paths.samples] = blended(shifts[graph.edges]) + bows + shake / 2
    return moves


def _node_shifts(graph: ShapeGraph, growth: Float[np.ndarray, "m k"]) -> Float[np.ndarray, "n k"]:
    """The shifts that change each chord by `growth`: exactly in a tree, and nearly in loops."""
    if not growth.any():
        return np.zeros(graph.nodes.shape)
    shape = (len(graph.edges), len(graph.nodes))
    signs, rows = np.tile([-1.0, 1.0], shape[0]), 2 * np.arange(shape[0] + 1)
    difference = csr_array((signs, graph.edges.ravel(), rows), shape=shape)
    stiffness = difference.T @ difference + 1e-8 * eye_array(shape[1])
    return splu(stiffness.tocsc()).solve(difference.T @ growth)


def _smooth_field(
    points: Float[np.ndarray, "count k"], rng: np.random.Generator
) -> Float[np.ndarray, "count k"]:
    """A random field of unit variance, made of waves some four radii long."""
    waves, dimensions = 8, points.shape[1]
    phases = points @ rng.normal(size=(dimensions, waves)) + rng.uniform(0, 2 * np.pi, waves)
    return np.sin(phases) @ rng.normal(0, (2 / waves) ** 0.5, (waves, dimensions))


def _with_twigs(
    graph: ShapeGraph,
    tracing: Tracing,
    lost: Int[np.ndarray, " lost"],
    count: int,
    rng: np.random.Generator,
) -> Tracing:
    """The tracing with short twigs that sprout in the middle of branches which stay."""
    paths, dimensions = graph.traced.paths, tracing.points.shape[1]
    staying = np.delete(np.arange(len(graph.edges)), lost)
    bases = rng.permutation(np.setdiff1d(paths.take(staying).samples, paths.ends))[:count]
    steps = rng.normal(size=(len(bases), 1, dimensions))
    steps = steps + rng.normal(0, 0.3, (len(bases), TWIG_LINKS, dimensions))
    usual = np.median(graph.lengths) if len(bases) else 0
    sizes = usual * rng.uniform(0.3, 0.8, (len(bases), 1, 1)) / TWIG_LINKS
    steps *= sizes / np.linalg.norm(steps, axis=2, keepdims=True)
    twigs = tracing.points[bases, None] + np.cumsum(steps, axis=1)
    grown = tracing.extended(twigs.reshape(-1, dimensions), np.repeat(bases, TWIG_LINKS))
    added = np.arange(len(tracing.points), len(grown.points)).reshape(-1, TWIG_LINKS)
    links = np.stack([np.column_stack([bases, added[:, :-1]]), added], axis=-1).reshape(-1, 2)
    return replace(grown, links=np.concatenate([tracing.links, links]))
