"""A made-up time series of one growing tree, with the truth about every branch."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from sgm_jax.errors import InputError
from sgm_jax.geometry.components import spanning_parents
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import SOMA, plain_tracing
from sgm_jax.synthetic.graphs import Seed

_LINKS = 4  # in each spurt of growth


class Turnover(NamedTuple):
    """The chance of each event for a twig in a frame. Lengths are in median branch lengths."""

    extend: float = 0.15
    retract: float = 0.1
    lose: float = 0.04
    sprout: float = 0.06
    miss: float = 0.04
    spurt: float = 0.5  # the least that a twig grows or shrinks by
    jitter: float = 0.015  # of each traced point, along each axis
    drift: float = 0.05  # the radians of turn and the shift between frames


class Series(NamedTuple):
    """The frames, and the truth in the terms of `Tracks`."""

    graphs: list[ShapeGraph]
    branches: list[Int[np.ndarray, " samples"]]  # of each sample of each frame's tracing, or -1
    events: Shaped[np.ndarray, "branches frames"]


@dataclass
class _Tree:
    """Sample 0 is the root. A branch is its samples in order, without the one it sprang from."""

    points: list[Float[np.ndarray, " k"]]
    parents: list[int]
    branches: list[list[int]]

    def samples(self, without: list[int]) -> tuple[list[int], list[int]]:
        """The samples of all other branches than these, and the branch of each."""
        kept = [(s, b) for b, run in enumerate(self.branches) if b not in without for s in run]
        return [0, *(sample for sample, _ in kept)], [-1, *(branch for _, branch in kept)]


USUAL_TURNOVER = Turnover()


def growing_series(
    tree: ShapeGraph, frames: int, seed: Seed, turnover: Turnover = USUAL_TURNOVER
) -> Series:
    """A tree whose twigs grow, shrink, sprout and go, traced anew in each frame."""
    if len(tree.edges) != len(tree.nodes) - 1 or tree.components.any() or not len(tree.edges):
        raise InputError("A series grows from one tree, without loops or loose pieces.")
    rng, state, usual = np.random.default_rng(seed), _rooted(tree), float(np.median(tree.lengths))
    happened: list[dict[int, str]] = [{} for _ in range(frames)]
    shots = [_traced(state, [], tree.soma is not None, turnover, usual, rng)]
    for frame in range(1, frames):
        resting = [branch for branch, event in happened[frame - 1].items() if event == "missed"]
        chances = turnover._replace(miss=0) if frame == frames - 1 else turnover
        happened[frame] = _advance(state, resting, chances, usual, rng)
        missed = [branch for branch, event in happened[frame].items() if event == "missed"]
        shots.append(_traced(state, missed, tree.soma is not None, turnover, usual, rng))
    events = [[now.get(branch, "") for now in happened] for branch in range(len(state.branches))]
    return Series([graph for graph, _ in shots], [ids for _, ids in shots], np.array(events))


def _rooted(graph: ShapeGraph) -> _Tree:
    """The tree's curves, each turned to run away from the soma or else from the first node."""
    at_root = np.arange(len(graph.tracing.points)) == graph.traced.node_samples[graph.soma or 0]
    graph = graph_of(replace(graph.tracing, pinned=at_root))  # no other node in mid-branch
    root = int(np.argmax(at_root[graph.traced.node_samples]))
    parents = spanning_parents(len(graph.nodes), graph.edges, np.arange(len(graph.nodes)) == root)
    outwards = parents[graph.edges[:, 1]] == graph.edges[:, 0]
    near, far = np.where(outwards[:, None], graph.edges, graph.edges[:, ::-1]).T
    curves = graph.with_points(2 * _LINKS + 1).curves
    curves = np.where(outwards[:, None, None], curves, curves[:, ::-1])[:, 1:]
    samples = 1 + np.arange(curves[..., 0].size).reshape(curves.shape[:2])
    at_node = np.zeros(len(graph.nodes), int)
    at_node[far] = samples[:, -1]
    before = np.column_stack([at_node[near], samples[:, :-1]]).ravel()
    return _Tree(
        [graph.nodes[root], *np.concatenate(curves)], [-1, *before], list(map(list, samples))
    )


def _advance(
    tree: _Tree, resting: list[int], turnover: Turnover, usual: float, rng: np.random.Generator
) -> dict[int, str]:
    """Change the tree by one frame, and say what became of each branch."""
    events = {branch: "stable" for branch, run in enumerate(tree.branches) if run}
    children = np.bincount(
        [tree.parents[s] for s in tree.samples([])[0][1:]], None, len(tree.points)
    )
    twigs = [b for b in events if not children[tree.branches[b][-1]] and b not in resting]
    for branch in twigs:
        run, spurt = tree.branches[branch], usual * turnover.spurt * rng.uniform(1, 2)
        chances = [turnover.extend, turnover.retract, turnover.lose, turnover.miss]
        event = rng.choice(5, p=[*chances, 1 - sum(chances)])
        bare = children[run].max() <= 1
        steps = np.linalg.norm(np.diff([tree.points[s] for s in run], axis=0), axis=1)
        kept = int(np.sum(np.cumsum(steps[::-1]) >= spurt))
        if event == 0:
            heading = tree.points[run[-1]] - tree.points[tree.parents[run[max(-3, -len(run))]]]
            run += _shoot(tree, run[-1], heading, spurt, rng)
            events[branch] = "extended"
        elif event == 1 and kept >= 3 and children[run[kept - 2 :]].max() <= 1:
            del run[kept:]
            events[branch] = "retracted"
        elif event == 2 and bare and len(twigs) > 3:
            run.clear()
            events[branch] = "lost"
        elif event == 3 and bare:
            events[branch] = "missed"

    stable = [tree.branches[b] for b, event in events.items() if event == "stable"]
    bases = [sample for run in stable for sample in run[2:-3] if children[sample] == 1]
    for base in rng.permutation(bases)[: rng.binomial(len(twigs), turnover.sprout)].tolist():
        events[len(tree.branches)] = "appeared"
        length, heading = usual * turnover.spurt * rng.uniform(1, 2), tree.points[0] * 0
        tree.branches.append(
            _shoot(tree, base, heading + rng.normal(size=len(heading)), length, rng)
        )
    return events


def _shoot(
    tree: _Tree, base: int, heading: np.ndarray, length: float, rng: np.random.Generator
) -> list[int]:
    """New samples that wind on from `base`."""
    steps = heading / (np.linalg.norm(heading) or 1) + rng.normal(0, 0.2, (_LINKS, len(heading)))
    steps *= length / _LINKS / np.linalg.norm(steps, axis=1, keepdims=True)
    samples = list(range(len(tree.points), len(tree.points) + _LINKS))
    tree.points += list(tree.points[base] + np.cumsum(steps, axis=0))
    tree.parents += [base, *samples[:-1]]
    return samples


def _traced(
    tree: _Tree,
    missed: list[int],
    soma: bool,
    turnover: Turnover,
    usual: float,
    rng: np.random.Generator,
) -> tuple[ShapeGraph, Int[np.ndarray, " samples"]]:
    """The tree as one frame shows it, in an order of its own, and the branch of each sample."""
    order = rng.permutation(np.array(tree.samples(missed)), axis=1)
    samples, branches = order
    points, parents = np.array(tree.points)[samples], np.array(tree.parents)[samples]
    spin = rng.normal(0, turnover.drift / 2, (points.shape[1],) * 2)
    left, _, right = np.linalg.svd(np.eye(len(spin)) + spin - spin.T)
    points = (points - tree.points[0]) @ left @ right + tree.points[0]
    points += usual * rng.normal(0, turnover.drift, len(spin))
    points += usual * rng.normal(0, turnover.jitter, points.shape)
    rows = np.zeros(len(tree.points), int)
    rows[samples] = np.arange(len(samples))
    root = samples == 0
    tracing = plain_tracing(points, np.column_stack([rows[parents], rows[samples]])[~root])
    tracing = replace(tracing, ids=tracing.ids + 1, pinned=root, types=SOMA * (root & soma))
    return graph_of(tracing), branches
