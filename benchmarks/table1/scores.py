"""The paper's two measures of a match."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.optimize import linear_sum_assignment

from sgm_jax.geometry.arrays import padded
from sgm_jax.graphs.canonical import normalised
from sgm_jax.graphs.padded import Capacity, PaddedGraph, pad_graph
from sgm_jax.matching.distance import graph_distance
from sgm_jax.matching.metric import Metric
from sgm_jax.matching.problem import build_problem
from sgm_jax.networks.paper.network import published_problem
from sgm_jax.training.graphs import Pairing

_ORDERS = 10
_PAPERS_METRIC = Metric(edge_weight=2 / 3)  # the paper's λ = 0.5, which counts each edge twice
_distance = jax.jit(graph_distance)


class Scorer(NamedTuple):
    source: PaddedGraph
    target: PaddedGraph
    node_affinities: Float[np.ndarray, "n n"]  # the paper's K_p, with null nodes
    before: float  # the mean d_g when nodes are paired in random orders

    def reduction(self, match: Int[np.ndarray, " n"]) -> float:
        """How far d_g falls, in percent."""
        return 100 * (1 - _measure(self.source, self.target, match) / self.before)

    def node_score(self, match: Int[np.ndarray, " n"]) -> float:
        """Tr(K_pᵀ P). The paper's P is a permutation, so nodes left out are paired at best."""
        affinities, chosen = self.node_affinities, np.flatnonzero(match >= 0)
        rest = np.delete(np.delete(affinities, chosen, axis=0), match[chosen], axis=1)
        completion = rest[linear_sum_assignment(rest, maximize=True)]
        return float(affinities[chosen, match[chosen]].sum() + completion.sum())


def scorer_for(pair: Pairing, capacity: Capacity, rng: np.random.Generator) -> Scorer:
    source, target = (pad_graph(normalised(graph), capacity) for graph in pair[:2])
    own, other = len(pair.source.nodes), len(pair.target.nodes)
    size = max(own, other)
    orders = (rng.permutation(size)[:own] for _ in range(_ORDERS))
    before = [_measure(source, target, np.where(order < other, order, -1)) for order in orders]
    affinities = np.asarray(_node_affinities(source, target))[:size, :size]
    return Scorer(source, target, affinities, float(np.mean(before)))


def _measure(source: PaddedGraph, target: PaddedGraph, match: Int[np.ndarray, " n"]) -> float:
    whole = padded(match, len(source.nodes), np.int32, -1)
    return float(_distance(source, target, whole, Metric()).total)


@jax.jit
def _node_affinities(source: PaddedGraph, target: PaddedGraph) -> Float[Array, "n n"]:
    return published_problem(build_problem(source, target, _PAPERS_METRIC)).node_gains
