"""The pure core, called from the host: graphs of any size in, NumPy out."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from sgm_jax.graphs.padded import PaddedGraph, capacity_for, pad_graph, padded
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.matching.distance import Distance, graph_distance
from sgm_jax.matching.problem import Metric, Steering, build_problem, steer
from sgm_jax.matching.solver import Method, Solve
from sgm_jax.registration.constraints import Rules, edge_images
from sgm_jax.registration.pose import Pose, refit
from sgm_jax.runtime.compilation import compiled


class Pair(NamedTuple):
    """Two framed graphs, and the terms on which they are matched."""

    source: ShapeGraph
    target: ShapeGraph
    rules: Rules
    metric: Metric

    def moved(self, pose: Pose) -> "Pair":
        """The pair with its source in this pose."""
        rotation, shift = np.asarray(pose.rotation), np.asarray(pose.shift)
        return self._replace(source=self.source.mapped(lambda points: points @ rotation.T + shift))

    def padded(self) -> tuple[PaddedGraph, PaddedGraph]:
        capacity = capacity_for(self.source, self.target)
        return pad_graph(self.source, capacity), pad_graph(self.target, capacity)

    @property
    def size(self) -> int:
        return max(len(self.source.nodes), len(self.target.nodes))


def match_at_once(
    pair: Pair, method: Method, *, bonus: Float[np.ndarray, "n n2"] | None = None, least: int = 0
) -> Int[np.ndarray, "n"]:
    """The method's match of the graphs as they lie, padded to at `least` that many nodes.

    `bonus` is added to the node gains.
    """
    capacity = capacity_for(pair.source, pair.target, least=least)
    steering = pair.rules.steering(capacity)
    if bonus is not None:
        np.asarray(steering.node_bonus)[: len(bonus), : bonus.shape[1]] += bonus
    graphs = pad_graph(pair.source, capacity), pad_graph(pair.target, capacity)
    match = _match(*graphs, steering, pair.metric, method.parameters, method.solve, method.exact)
    return pair.rules.enforce(pair.source, pair.target, np.asarray(match)[: len(pair.source.nodes)])


def measure(pair: Pair, match: Int[np.ndarray, "n"]) -> Distance:
    """d_g of the graphs as they lie, in NumPy arrays without padding."""
    nodes, edges = _padded_match(pair, match)
    found = _distance(*pair.padded(), nodes, pair.metric, edges)
    sums, per_edge = map(np.asarray, found[:4]), map(np.asarray, found[4:])
    return Distance._make([*sums, *(values[: len(pair.source.edges)] for values in per_edge)])


def fitted_pose(pair: Pair, match: Int[np.ndarray, "n"], near: Pose) -> Pose:
    """The pose of the source, near this one, that suits the match best."""
    pose = _refit(*pair.padded(), *_padded_match(pair, match), near, pair.metric)
    return Pose._make(map(np.asarray, pose))


def _padded_match(pair: Pair, match: Int[np.ndarray, "n"]) -> list[np.ndarray]:
    """The partners of the source's nodes and of its edges."""
    partners = match, edge_images(pair.source, pair.target, match)
    sizes = capacity_for(pair.source, pair.target)
    return [padded(rows, size, np.int32, -1) for rows, size in zip(partners, sizes, strict=True)]


def _solve(
    source: PaddedGraph,
    target: PaddedGraph,
    steering: Steering,
    metric: Metric,
    parameters: Any,
    solve: Solve,
    exact: bool,
) -> Int[Array, "n"]:
    problem = steer(build_problem(source, target, metric, exact=exact), steering)
    return solve(problem, jax.random.key(0), parameters)


_match = compiled(_solve, static=["solve", "exact"])
_distance = compiled(graph_distance)
_refit = compiled(refit)
