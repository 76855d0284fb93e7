"""`python -m benchmarks.deformable`: how often `register` finds the true partners."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import sgm_jax as sgm
from benchmarks.timing import first_and_warm, print_header, print_row, timed
from sgm_jax.geometry.transforms import Pose
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.canonical import normalised
from sgm_jax.registration.result import SURE
from sgm_jax.synthetic.augmentation import Changes, GraphPair, altered_pair, random_rotation

MOVED = Changes(noise=0.004, lost_tips=0.15, turn=True)


def f1(match: np.ndarray, truth: np.ndarray) -> float:
    right = np.sum((match == truth) & (truth >= 0))
    return float(2 * right / (np.sum(match >= 0) + np.sum(truth >= 0)))


def cropped_pair(graph: sgm.ShapeGraph, seed: int) -> GraphPair:
    """Two views of two thirds of a graph's width, which share half of each. One is turned."""
    return _views(graph, seed, lambda across: (across < 2 / 3, across > 1 / 3))


def half_and_whole(graph: sgm.ShapeGraph, seed: int) -> GraphPair:
    """The half of a graph's samples on one side of a plane, and all of it, turned."""
    return _views(graph, seed, lambda across: (across < np.median(across), across >= 0))


def _views(graph: sgm.ShapeGraph, seed: int, parts: Callable[[np.ndarray], tuple]) -> GraphPair:
    rng, dimensions = np.random.default_rng(seed), graph.nodes.shape[1]
    tracing = replace(graph.tracing, ids=np.arange(len(graph.tracing.points)))
    across = tracing.points @ random_rotation(dimensions, rng)[0]
    across = (across - across.min()) / np.ptp(across)
    first, second = (graph_of(tracing.subset(part)) for part in parts(across))
    nodes = {name: node for node, name in enumerate(second.node_names)}
    truth = np.array([nodes.get(name, -1) for name in first.node_names])
    turn = random_rotation(dimensions, rng)
    return GraphPair(first, second.mapped(lambda points: points @ turn), truth)


def rigid_excess(first: sgm.ShapeGraph, second: sgm.ShapeGraph, truth: np.ndarray) -> float:
    """By what share the distance of `align="rigid"` is above that of the true match."""
    pins = zip(first.node_names, np.array([*second.node_names, None])[truth], strict=True)
    found, true = (
        sgm.register(first, second, align="rigid", fixed=fixed).distance
        for fixed in (None, sgm.Corrections(pins))
    )
    return found / true - 1


def point_drift(first: sgm.ShapeGraph, second: sgm.ShapeGraph, pose: Pose) -> np.ndarray:
    """The match of pycpd's coherent point drift. It is handed our pose, at no cost in time."""
    from pycpd import DeformableRegistration

    graphs = normalised(first.mapped(pose.apply)), normalised(second)
    own, other = (np.vstack([g.nodes, *g.curves[:, 5::6].transpose(1, 0, 2)]) for g in graphs)
    drift = DeformableRegistration(X=other, Y=own, alpha=50.0, beta=1.0, w=0.5, tolerance=1e-8)
    apart = cdist(drift.register()[0][: len(first.nodes)], graphs[1].nodes)
    reach = {2: 0.08, 3: 0.25}[own.shape[1]]
    nodes, partners = linear_sum_assignment(apart.clip(max=reach))
    match = np.full(len(first.nodes), -1)
    match[nodes] = np.where(apart[nodes, partners] < reach, partners, -1)
    return match


def main(
    data: tuple[Path, ...] = (),
    again: tuple[Path, ...] = (),
    nodes: int = 120,
    kind: Literal["vessels", "cells"] = "cells",
    pairs: int = 12,
    reach: float = 10,
    peer: bool = False,
    rigid: bool = False,
) -> None:
    """Match moved copies, crops and halves of graphs, or second tracings of them.

    Args:
        data: Files or folders of graphs, in place of made-up ones.
        again: A second tracing of each, in the same coordinates, to match it with once turned.
        nodes: The size of the made-up graphs.
        kind: What they look like.
        pairs: The most graphs to take.
        reach: How far apart partners in two tracings may lie and still count as near.
        peer: Whether to run pycpd on the moved copies; the `benchmarks` extra installs it.
        rigid: Whether to compare the least distance that is found with the true match's.
    """
    if again:
        _score_tracings(*sgm.load_graphs(data), sgm.load_graphs(again)[1], reach)
        return
    make = sgm.vessel_network if kind == "vessels" else sgm.branched_cell
    graphs = sgm.load_graphs(data)[1] if data else [make(nodes, seed) for seed in range(pairs)]
    graphs = graphs[:: -(-len(graphs) // pairs)]
    moved = map(partial(altered_pair, changes=MOVED), graphs, range(pairs))
    print_header("Pairs", "F1", "Sure", "Of those, right", "Warm, ms", *["pycpd: F1", "ms"] * peer)
    print_row(["moved", *_scores(moved, peer)])
    print_row(["crops", *_scores(map(cropped_pair, graphs, range(pairs)), peer=False)])
    halves = list(map(half_and_whole, graphs, range(pairs)))
    print_row(["half and whole", *_scores(halves, peer=False)])
    if rigid:
        print(f"Rigid, of half and whole: {max(rigid_excess(*h) for h in halves):+.1%} at most")


def _scores(pairs: Iterable[GraphPair], peer: bool) -> list[float]:
    rows, sure, right = [], [], []
    for first, second, truth in pairs:
        found, _, seconds = first_and_warm(partial(sgm.register, first, second), repeats=1)
        rows.append([f1(found.match, truth), 1000 * seconds])
        if peer:
            match, seconds = timed(partial(point_drift, first, second, found.pose))
            rows[-1] += [f1(match, truth), 1000 * seconds]
        sure += (found.confidence >= SURE)[found.match >= 0].tolist()
        right += (found.match == truth)[found.match >= 0].tolist()
    score, *rest = np.mean(rows, axis=0)
    return [score, float(np.mean(sure)), float(np.mean(right, where=sure)), *rest]


def _score_tracings(
    names: list[str], graphs: list[sgm.ShapeGraph], others: list[sgm.ShapeGraph], reach: float
) -> None:
    print_header("Tracing", "Nodes", "Matched", "Median distance", f"Within {reach:g}")
    for seed, (name, first, second) in enumerate(zip(names, graphs, others, strict=True)):
        turn = random_rotation(first.nodes.shape[1], seed)
        match = sgm.register(first, second.mapped(Pose(turn, turn[0]).apply)).match
        apart = np.linalg.norm(first.nodes - second.nodes[match], axis=1)[match >= 0]
        sizes = f"{len(first.nodes)} and {len(second.nodes)}"
        print_row([name, sizes, len(apart), np.median(apart), np.mean(apart <= reach)])


if __name__ == "__main__":
    tyro.cli(main)
