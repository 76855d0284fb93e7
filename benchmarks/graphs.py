"""`python -m benchmarks.graphs`: `register` beside other solvers, on graphs as they lie."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

import jax
import numpy as np
import tyro

import sgm_jax as sgm
from benchmarks.graph_peers import model_of, peers_for
from benchmarks.timing import first_and_warm, print_header, print_row
from sgm_jax.io.graphs import load_graphs
from sgm_jax.matching.metric import Effort

Graphs = tuple[sgm.ShapeGraph, sgm.ShapeGraph]

_REPEATS: dict[Effort, int] = {"default": 3, "fast": 3, "best": 1}
_build = jax.jit(partial(sgm.build_problem, metric=sgm.Metric(), exact=True))
_distance = jax.jit(partial(sgm.graph_distance, metric=sgm.Metric()))


def main(
    data: Path | None = None,
    nodes: tuple[int, ...] = (60, 120, 240),
    kind: Literal["vessels", "cells"] = "vessels",
    pairs: int = 4,
    peers: bool = True,
) -> None:
    """Time and score each solver.

    The gap is 100 (d − bound) / (d of the empty match − bound), where no match beats the bound.

    Args:
        data: A folder of graphs, each of which is matched with the next, in place of made-up ones.
        nodes: The sizes of the made-up graphs.
        kind: What they look like.
        pairs: How many pairs to take, of each size.
        peers: Whether to run pylibmgm and pygmtools, which the `benchmarks` extra installs.
    """
    make = sgm.vessel_network if kind == "vessels" else sgm.branched_cell
    suites: dict[str, Iterable[sgm.ShapeGraph]] = {
        f"{size} nodes": map(partial(make, size), itertools.count()) for size in nodes
    }
    print_header("Graphs", "Solver", "Gap", "Compiling, s", "Warm, ms", "Times the default's")
    for name, graphs in ({data.name: load_graphs([data])[1]} if data else suites).items():
        scores = defaultdict(list)
        for pair in itertools.islice(itertools.pairwise(graphs), pairs):
            for solver, *figures in _scores(pair, peers):
                scores[solver].append(figures)
        default = np.mean(scores["sgm-jax, default"], axis=0)[2]
        for solver, rows in scores.items():
            gaps, compiling, warm = np.transpose(rows)
            times = [round(compiling.max(), 1), 1000 * warm.mean(), warm.mean() / default]
            print_row([name, solver, gaps.mean(), *times])


def _scores(graphs: Graphs, peers: bool) -> Iterator[tuple[str, float, float, float]]:
    """Each solver's name, gap, seconds of compiling and seconds when warm."""
    runs = {
        effort: first_and_warm(partial(sgm.register, *graphs, align="none", effort=effort), repeats)
        for effort, repeats in _REPEATS.items()
    }
    ends = runs["best"][0].lower_bound or 0, runs["best"][0].empty_distance

    def gap(distance: float) -> float:
        return float(np.interp(distance, ends, [0, 100]))

    for effort, (result, first, warm) in runs.items():
        yield f"sgm-jax, {effort}", gap(result.distance), max(first - warm, 0), warm
    if peers:
        framed = map(sgm.normalised, graphs)
        whole = [sgm.pad_graph(g, sgm.Capacity(len(g.nodes), len(g.edges))) for g in framed]
        model = model_of(_build(*whole))
        for name, solve in peers_for(max(model.shape)).items():
            match, seconds = solve(model)
            yield name, gap(float(_distance(*whole, match).total)), 0, seconds


if __name__ == "__main__":
    tyro.cli(main)
