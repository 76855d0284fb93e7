"""Two graphs in an order and a numbering that depend on their shapes alone, and the way back."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Int

from sgm_jax.geometry.arrays import inverse_of
from sgm_jax.geometry.transforms import Pose
from sgm_jax.graphs.canonical import (
    Canonical,
    canonical_form,
    common_space,
    in_space,
    without_strays,
)
from sgm_jax.graphs.padded import Capacity, PaddedGraph, capacity_for, pad_graph
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.matching.solver import MOST_AT_ONCE
from sgm_jax.registration.constraints import Constraints, constraints_for
from sgm_jax.registration.options import Corrections, Options
from sgm_jax.registration.rigid import Sketch, cloud_of, cloud_points, longest_stretches

Made = TypeVar("Made")


class Preparations:
    """What one job has made of its graphs and options, so that it makes nothing twice."""

    def __init__(self) -> None:
        self._made: dict[tuple, Any] = {}

    def __call__(self, make: Callable[..., Made], *arguments: Hashable) -> Made:
        if (made := self._made.get((make, *arguments))) is None:
            made = self._made[make, *arguments] = make(*arguments)
        return made


class Pair(NamedTuple):
    """The source is the first graph and the target the second, unless they are `swapped`.

    `inward` methods take what is said of the first and second graphs as given, and say it of the
    source and target. `outward` methods do the reverse.
    """

    first: Canonical
    second: Canonical
    swapped: bool
    constraints: Constraints  # from the source to the target
    options: Options
    once: Preparations

    @property
    def source(self) -> ShapeGraph:
        return (self.second if self.swapped else self.first).graph

    @property
    def target(self) -> ShapeGraph:
        return (self.first if self.swapped else self.second).graph

    @property
    def size(self) -> int:
        return max(len(self.first.node_order), len(self.second.node_order))

    def padded(self) -> tuple[Capacity, PaddedGraph, PaddedGraph]:
        source, target = self.source, self.target
        capacity = capacity_for(source, target)
        own, other = self.once(pad_graph, source, capacity), self.once(pad_graph, target, capacity)
        return capacity, own, other

    def sketches(self, size: int) -> tuple[Sketch, Sketch]:
        """Those of the source and the target, as fine as graphs of this size need."""
        terms = cloud_points(size, self.source.nodes.shape[1]), size > MOST_AT_ONCE
        return self.once(_sketch, self.source, *terms), self.once(_sketch, self.target, *terms)

    def inward_match(self, match: Int[np.ndarray, " n"]) -> Int[np.ndarray, " source"]:
        match = np.append(self.second.node_places, -1)[match[self.first.node_order]]
        return inverse_of(match, len(self.second.node_order)) if self.swapped else match

    def outward_match(self, match: Int[np.ndarray, " source"]) -> Int[np.ndarray, " n"]:
        """`match` may be padded."""
        return self._outward(match, self.first.node_places, self.second.given_nodes)

    def outward_edges(self, edge_match: Int[np.ndarray, " source"]) -> Int[np.ndarray, " m"]:
        return self._outward(edge_match, self.first.edge_places, self.second.given_edges)

    def _outward(self, partners: np.ndarray, places: np.ndarray, order: np.ndarray) -> np.ndarray:
        partners = inverse_of(partners, len(places)) if self.swapped else partners
        return order[partners[places]]

    def inward_pose(self, pose: Pose) -> Pose:
        pose = self.first.pose.then(pose).then(self.second.back)
        return pose.inverse() if self.swapped else pose

    def outward_pose(self, pose: Pose) -> Pose:
        """Written out, as a batch does this for every pair."""
        before, after = self.first.back, self.second.pose
        rotation, scale = pose.rotation.astype(float), float(pose.scale)
        if self.swapped:
            rotation, scale = after.rotation @ rotation.T, after.scale / scale
            shift = rotation @ (scale * (before.shift - pose.shift))
        else:
            rotation, scale = after.rotation @ rotation, after.scale * scale
            shift = scale * rotation @ before.shift + after.scale * after.rotation @ pose.shift
        return Pose(rotation @ before.rotation, shift + after.shift, scale * before.scale)


def pair_of(
    graphs: tuple[ShapeGraph, ShapeGraph],
    options: Options,
    fixed: Corrections | None,
    once: Preparations,
) -> Pair:
    """Two graphs in canonical form, of which the one of fewer nodes is the source."""
    terms = common_space(graphs, options.points), options.unit, options.align != "none"
    first, second = once(_form, graphs[0], *terms), once(_form, graphs[1], *terms)
    swapped = first.rank > second.rank
    constraints = constraints_for([first, second], swapped, options.separate_types, fixed)
    return Pair(first, second, swapped, constraints, options, once)


def _form(
    graph: ShapeGraph, space: tuple[int, int], unit: float | None, upright: bool
) -> Canonical:
    return canonical_form(in_space(graph, *space), unit=unit, upright=upright)


def _sketch(graph: ShapeGraph, count: int, in_full: bool) -> Sketch:
    graph = without_strays(graph)
    padded = pad_graph(graph, Capacity(len(graph.nodes), len(graph.edges) or 1))
    return Sketch(cloud_of(padded, count), longest_stretches(padded, count) if in_full else None)
