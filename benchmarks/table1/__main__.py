"""`python -m benchmarks.table1 --data FOLDER`: Table I of the SGM-net paper."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
import tyro

from benchmarks.table1.blocks import BLOCKS, Block, draw_block, split
from benchmarks.table1.contest import Clock, compete, train_for
from benchmarks.table1.scores import scorer_for
from benchmarks.timing import print_header, print_row
from sgm_jax.errors import InputError
from sgm_jax.training.graphs import Pairing, alike, shared_capacity
from sgm_jax.training.recipes import Recipe


def main(
    *,
    data: Path,
    out: Path = Path("table1"),
    seconds: float = 600,
    training_pairs: int = 1800,
    training_nodes: int = 120,
    test_pairs: int = 100,
    paper_width: int = 256,
    paper_effort: Literal["fast", "default"] = "default",
    cpu_time: bool = False,
    seed: int = 0,
) -> None:
    """Train the learned methods, and print the table. The same command resumes the training.

    Args:
        data: A folder with the subfolders `retina` (masks or graphs) and `microglia`.
        out: Where the training runs are kept.
        seconds: The training time of each learned method, on each of the two kinds of graph.
        training_pairs: How many pairs of each kind to train on; half real and half synthetic.
        training_nodes: Larger training graphs are cut back to this many nodes.
        test_pairs: The pairs in each block.
        paper_width: The width of the paper's network.
        paper_effort: For the paper's network: 1,500 Gumbel samples by default, and 30 if fast.
        cpu_time: Count processor time instead of wall time, which suits a busy machine.
        seed: Fixes the split, the pairs and the training.
    """
    clock = time.process_time if cpu_time else time.perf_counter
    common = Recipe(seed=seed, pairs=training_pairs, nodes=training_nodes, altered=0.5)
    common = replace(common, batch_size=jax.device_count())
    recipes = {
        "cie-h": replace(common, method="cie-h"),
        "pca-gm": replace(common, method="pca-gm"),
        "ngm": replace(common, method="ngm"),
        "sgm-net-paper": replace(common, preset="paper", width=paper_width),
        "sgm-net": common,
    }
    rng = np.random.default_rng(seed)
    splits = {kind: split(data / kind, rng) for kind in ("retina", "microglia")}
    for kind, (taught, tested) in splits.items():
        graphs = alike(taught, training_nodes, np.random.default_rng(seed))
        print(f"{kind}: {len(graphs)} graphs for training, and {len(tested)} for testing")
        for name, recipe in recipes.items():
            steps = train_for(seconds, clock, graphs, recipe, out / kind / name)
            print(f"{kind}: {name} trained for {steps} steps", flush=True)

    print_header("Block", "Method", "Reduction, %", "Node score", "Time, ms", "Speed gain")
    for block in BLOCKS:
        methods: dict[str, dict[str, Any]] = {"fgm": {"method": "fgm"}}
        methods |= {name: {"weights": out / block.kind / name} for name in recipes}
        methods["sgm-net-paper"]["effort"] = paper_effort
        pairs = draw_block(block, splits[block.kind][1], test_pairs, np.random.default_rng(seed))
        _print_block(block, pairs, methods | {"default": {}}, clock)


def _print_block(
    block: Block, pairs: list[Pairing], methods: dict[str, dict[str, Any]], clock: Clock
) -> None:
    capacity, rng = shared_capacity(pairs), np.random.default_rng(0)
    scorers = [scorer_for(pair, capacity, rng) for pair in pairs]
    times = {}
    for name, options in methods.items():
        reduction, node_score, times[name] = compete(pairs, scorers, clock, **options)
        scores = f"{reduction:.2f}", f"{node_score:.2f}"
        print_row([str(block), name, *scores, 1000 * times[name], times["fgm"] / times[name]])
    truths = [
        (scorer.reduction(pair.match), scorer.node_score(pair.match))
        for pair, scorer in zip(pairs, scorers, strict=True)
        if pair.match is not None
    ]
    if truths:
        means = [f"{mean:.2f}" for mean in np.mean(truths, axis=0)]
        print_row([str(block), "ground truth", *means, "", ""])


if __name__ == "__main__":
    try:
        tyro.cli(main)
    except InputError as error:
        sys.exit(f"table1: {error}")
