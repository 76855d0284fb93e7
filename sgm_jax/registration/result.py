"""What registering two graphs returns, in the numbering and coordinates of the graphs given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.geometry.transforms import Pose
from sgm_jax.geometry.warp import Warp
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.registration.options import Align

SURE = 0.9  # a match of less confidence is marked as doubtful


class Walk(NamedTuple):
    """Edges in a row. Edge i joins nodes i and i + 1, whichever way it is stored."""

    nodes: tuple[int, ...]
    edges: tuple[int, ...]

    @property
    def ends(self) -> tuple[int, int]:
        return self.nodes[0], self.nodes[-1]

    def reversed(self) -> "Walk":
        return Walk(self.nodes[::-1], self.edges[::-1])

    def line(self, graph: ShapeGraph, lines: Any) -> Float[np.ndarray, "points k"]:
        """The walk as one polyline, given the graph's `curves` or its `polylines`."""
        parts = [graph.nodes[[self.nodes[0]]]]
        for edge, node in zip(self.edges, self.nodes[1:], strict=True):
            inner = lines[edge][1:-1]
            parts += [inner if graph.edges[edge, 1] == node else inner[::-1], graph.nodes[[node]]]
        return np.concatenate(parts)


class Chain(NamedTuple):
    """A walk in each graph that are one branch, and run the same way.

    Their ends are partners, unless an end has moved along the branch, as a growing tip does.
    """

    first: Walk
    second: Walk

    def anchored(self, match: Int[np.ndarray, "n"]) -> list[bool]:
        """Whether the first nodes of the walks are partners, and whether the last are."""
        return (match[list(self.first.ends)] == self.second.ends).tolist()


class Assessment(NamedTuple):
    """The parts of a `Registration` that are worked out when first asked for."""

    confidence: Float[np.ndarray, "n"]
    chain_confidence: Float[np.ndarray, "chains"]
    chains: list[Chain]
    warp: Warp
    same_structure: bool


@dataclass(frozen=True, eq=False)
class Registration:
    """Which node and edge of the first graph is which of the second, and how far apart they are."""

    match: Int[np.ndarray, "n"]  # the second graph's node, or -1
    distance: float  # d_g of the match, at the pose
    node_part: float  # the two parts add up to the distance
    edge_part: float
    empty_distance: float  # d_g if nothing were matched
    edge_match: Int[np.ndarray, "m"]  # the second graph's edge, or -1
    edge_distances: Float[np.ndarray, "m"]  # d_e to that edge, or ‖q‖ if there is none
    pose: Pose  # from the first graph's coordinates to the second's
    mirror_fits_better: bool = False  # by far, though mirroring was not allowed
    lower_bound: float | None = None  # no match at this pose has a smaller d_g
    align: Align = field(kw_only=True)  # which answer this is: never "auto"
    second_edges: int = field(kw_only=True, repr=False)
    assess: Callable[[], Assessment] = field(kw_only=True, repr=False)

    @property
    def confidence(self) -> Float[np.ndarray, "n"]:
        """The probability that each entry of `match` is right, be it a partner or none."""
        return self._assessment.confidence

    @property
    def chains(self) -> list[Chain]:
        """The branches that are one: each two matched edges, and longer runs of edges."""
        return self._assessment.chains

    @cached_property
    def chain_labels(self) -> tuple[Int[np.ndarray, "m"], Int[np.ndarray, "m2"]]:
        """For each edge of the first graph and of the second, its place in `chains`, or -1."""
        labels = np.full(len(self.edge_match), -1), np.full(self.second_edges, -1)
        for label, chain in enumerate(self.chains):
            for side, walk in zip(labels, chain, strict=True):
                side[list(walk.edges)] = label
        return labels

    @property
    def chain_confidence(self) -> Float[np.ndarray, "chains"]:
        """For each of `chains`, the probability that its two walks are one branch."""
        return self._assessment.chain_confidence

    @property
    def warp(self) -> Warp:
        """A smooth map whose `apply` takes matched nodes of the first graph near their partners."""
        return self._assessment.warp

    @property
    def same_structure(self) -> bool:
        """False if the graphs agree no better than two different structures of a kind do."""
        return self._assessment.same_structure

    @cached_property
    def _assessment(self) -> Assessment:
        return self.assess()
