"""The table's five blocks of test pairs, and the graphs that are left for training."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sgm_jax.errors import InputError
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.io.graphs import GRAPH_SUFFIXES, load_graphs
from sgm_jax.synthetic.augmentation import altered_pair
from sgm_jax.synthetic.graphs import trimmed
from sgm_jax.training.graphs import Pairing

_TEST_SHARE = 0.3  # of the images


class Block(NamedTuple):
    kind: str  # the folder
    real: bool  # two different specimens, rather than two altered copies of one
    fewest: int  # nodes
    most: int

    def __str__(self) -> str:
        return f"{'Real' if self.real else 'Synthetic'} {self.kind}, {self.fewest}–{self.most}"


BLOCKS = (
    Block("retina", True, 45, 65),
    Block("retina", True, 120, 200),
    Block("retina", False, 120, 200),
    Block("microglia", False, 80, 120),
    Block("microglia", True, 80, 120),
)


def split(folder: Path, rng: np.random.Generator) -> tuple[list[ShapeGraph], list[ShapeGraph]]:
    """The graphs under a folder, for training and for testing.

    Files whose names differ only after the last `_` or `.` are taken to come from one image, and
    stay together. So do two tracings of a retina, and the cells of a stack.
    """
    images = defaultdict(list)
    for file in sorted(folder.rglob("[!.]*")):
        if file.suffix.lower() in GRAPH_SUFFIXES:
            images[file.parent, re.sub(r"[_.][^_.]*$", "", file.stem)].append(file)
    if len(images) < 4:
        raise InputError(f"{folder} must hold graphs or masks from at least four images.")
    groups = list(images.values())
    held = max(2, round(_TEST_SHARE * len(groups)))
    test, train = (
        load_graphs(file for index in part for file in groups[index])[1]
        for part in np.split(rng.permutation(len(groups)), [held])
    )
    return train, test


def draw_block(
    block: Block, graphs: list[ShapeGraph], count: int, rng: np.random.Generator
) -> list[Pairing]:
    """Pairs of the block's sizes. Larger graphs lose their shortest twigs."""
    large = [graph for graph in graphs if len(graph.nodes) >= block.fewest]
    if len(large) < 2:
        raise InputError(f"{block}: fewer than two test graphs have {block.fewest} nodes or more.")

    def sized(graph: ShapeGraph) -> ShapeGraph:
        if len(graph.nodes) <= block.most:
            return graph
        return trimmed(graph, int(rng.integers(block.fewest, block.most + 1)), rng)

    def pair() -> Pairing:
        first, second = (sized(large[index]) for index in rng.permutation(len(large))[:2])
        return Pairing(first, second, None) if block.real else Pairing(*altered_pair(first, rng))

    return [pair() for _ in range(count)]
