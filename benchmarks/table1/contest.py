"""Train each learned method for the same time, and let all methods match the same pairs."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

import sgm_jax as sgm
from benchmarks.table1.scores import Scorer
from sgm_jax.graphs.padded import capacity_for
from sgm_jax.training.graphs import Pairing, graph_task
from sgm_jax.training.loop import State, Task, descend, train
from sgm_jax.training.recipes import Recipe

Clock = Callable[[], float]
_PILOT_STEPS = 12


def train_for(
    seconds: float, clock: Clock, graphs: Sequence[sgm.ShapeGraph], recipe: Recipe, folder: Path
) -> int:
    """Train for as many steps as take that long, compiling and costs aside, and return them."""
    costs, settings = folder.parent / "costs", folder / "settings.json"
    if settings.exists():
        steps = json.loads(settings.read_bytes())["steps"]
    else:
        steps = max(1, round(seconds / _step_time(graph_task(graphs, recipe, costs), clock)))
    train(graph_task(graphs, replace(recipe, steps=steps), costs), folder)
    return steps


def _step_time(task: Task, clock: Clock) -> float:
    pilot = task._replace(example=lambda _, index: task.example(1, index), steps=_PILOT_STEPS)
    start = State(task.parameters, jax.jit(task.optimiser.init)(task.parameters))
    return float(np.median(np.diff([clock() for _ in descend(pilot, start, 0)])))


def compete(
    pairs: Sequence[Pairing], scorers: Sequence[Scorer], clock: Clock, **options: Any
) -> list[float]:
    """The mean distance reduction, node score and seconds of warm `register` calls."""
    seen, rows = set(), []
    for pair, scorer in zip(pairs, scorers, strict=True):
        if (capacity := capacity_for(pair.source, pair.target)) not in seen:
            seen.add(capacity)
            sgm.register(pair.source, pair.target, align="none", **options)
        start = clock()
        match = sgm.register(pair.source, pair.target, align="none", **options).match
        seconds = clock() - start
        rows.append([scorer.reduction(match), scorer.node_score(match), seconds])
    return np.mean(rows, axis=0).tolist()
