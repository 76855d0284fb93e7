"""What every network for graph matching provides, so that one loop trains them all."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from sgm_jax.geometry.arrays import segment_sum, take
from sgm_jax.graphs.padded import PaddedGraph, arcs
from sgm_jax.matching.numerics import single_precision
from sgm_jax.matching.problem import Problem


class Targets(NamedTuple):
    """What a loss may know beyond the problem that the network is shown."""

    edge_gains: Float[Array, "m m2"]  # exact, where the problem's may be estimates
    searched: Int[Array, "n"]  # the match that a long search found
    truth: Int[Array, "n"]  # the true match where it is known, and otherwise `searched`


class Matcher(nn.Module):
    """A network that matches two graphs. Call its methods through `apply(..., method=...)`."""

    width: int

    exact: ClassVar[bool] = False  # whether it is shown exact edge gains
    sees_coordinates: ClassVar[bool] = False  # if so, its weights fit only 2D or only 3D
    learning_rate: ClassVar[float] = 3e-3
    draws: ClassVar[dict[str, int]] = {"fast": 1, "default": 1, "best": 30}  # for each effort

    def loss(self, problem: Problem, targets: Targets, key: PRNGKeyArray) -> Float[Array, ""]:
        raise NotImplementedError

    def match(self, problem: Problem, key: PRNGKeyArray, draws: int) -> Int[Array, "n"]:
        """The best of `draws` random matches. Their number may be traced."""
        raise NotImplementedError


@dataclass(frozen=True)
class Solve:
    """A network as the `solve` of a `Method`, whose parameters are its weights and its draws."""

    network: Matcher

    def __call__(
        self, problem: Problem, key: PRNGKeyArray, parameters: tuple[PyTree, int]
    ) -> Int[Array, "n"]:
        weights, draws = parameters
        match: Any = self.network.apply(
            {"params": weights}, single_precision(problem), key, draws, method="match"
        )
        return match


class TwoLayers(nn.Module):
    """Two fully connected layers, each with a ReLU."""

    width: int

    @nn.compact
    def __call__(self, inputs: Float[Array, "*shape features"]) -> Float[Array, "*shape width"]:
        return nn.relu(nn.Dense(self.width)(nn.relu(nn.Dense(self.width)(inputs))))


def arc_sums(graph: PaddedGraph, values: Float[Array, "2m *rest"]) -> Float[Array, "n *rest"]:
    """For each node, the sum of the values on the real arcs that leave it."""
    real = jnp.expand_dims(jnp.tile(graph.edge_mask, 2), range(1, values.ndim))
    return segment_sum(real * values, arcs(graph)[0], len(graph.nodes))


def neighbour_sums(graph: PaddedGraph, values: Float[Array, "n *rest"]) -> Float[Array, "n *rest"]:
    """The adjacency matrix times the values."""
    return arc_sums(graph, take(values, arcs(graph)[1]))


def degrees(graph: PaddedGraph) -> Float[Array, "n"]:
    return arc_sums(graph, jnp.ones(2 * len(graph.edges)))
