"""Two graphs in an order and a numbering that depend on their shapes alone, and the way back."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from sgm_jax.graphs.canonical import Specimen, prepare
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.registration.constraints import Corrections, Rules, rules_for
from sgm_jax.registration.result import Similarity, inverse_match


class Arrangement(NamedTuple):
    """The source is the first graph and the target the second, unless they are `swapped`.

    `inward` methods take what is said of the first and second graphs as given, and say it of the
    source and target. `outward` methods do the reverse.
    """

    first: Specimen
    second: Specimen
    rules: Rules  # from the source to the target
    swapped: bool

    @property
    def source(self) -> Specimen:
        return self.second if self.swapped else self.first

    @property
    def target(self) -> Specimen:
        return self.first if self.swapped else self.second

    def inward_match(self, match: Int[np.ndarray, " n"]) -> Int[np.ndarray, " source"]:
        match = np.append(np.argsort(self.second.node_order), -1)[match[self.first.node_order]]
        return inverse_match(match, len(self.second.node_order)) if self.swapped else match

    def outward_pairs(self, pairs: Int[np.ndarray, "pairs 2"]) -> Int[np.ndarray, "pairs 2"]:
        own, other = pairs.T[::-1] if self.swapped else pairs.T
        return np.column_stack([self.first.node_order[own], self.second.node_order[other]])

    def inward_pose(self, pose: Similarity) -> Similarity:
        pose = placement(self.first).then(pose).then(placement(self.second).inverse())
        return pose.inverse() if self.swapped else pose

    def outward_pose(self, pose: Similarity) -> Similarity:
        pose = pose.inverse() if self.swapped else pose
        return placement(self.first).inverse().then(pose).then(placement(self.second))


def arrange(
    graphs: list[ShapeGraph],
    *,
    unit: float | None = None,
    upright: bool = True,
    separate_types: bool = False,
    fixed: Corrections | None = None,
) -> Arrangement:
    """Frame and sort two graphs, and take the one of fewer nodes as the source."""
    specimens = [prepare(graph, unit=unit, upright=upright) for graph in graphs]
    rules = rules_for(graphs, specimens, separate_types=separate_types, fixed=fixed)
    first, second = specimens
    swapped = first.rank > second.rank
    return Arrangement(first, second, rules.swapped() if swapped else rules, swapped)


def placement(specimen: Specimen) -> Similarity:
    """From a specimen's coordinates to those of the graph that it was made from."""
    return Similarity(specimen.axes, specimen.frame.scale, specimen.frame.centre)
