"""A proof of how small the distance between two graphs can be, as they lie."""

import numpy as np
from jaxtyping import Array, Float
from scipy.optimize import linear_sum_assignment

from sgm_jax.graphs.canonical import edge_norms
from sgm_jax.graphs.padded import PaddedGraph
from sgm_jax.matching.bound import pair_ceilings
from sgm_jax.matching.problem import Metric, build_problem
from sgm_jax.registration.engine import Pair
from sgm_jax.runtime.compilation import compiled

_MOST_NODES = 1024  # the relaxation needs arrays over all pairs
_WORK = 3e8  # steps × node pairs; larger graphs get fewer steps, and so a looser bound
_ROUNDING = 1e-4  # of the empty match's distance: more than float32 can lose


def lower_bound(pair: Pair, empty_distance: float) -> float:
    """A number that d_g of no match is below, whether or not the match keeps the rules."""
    bound = _bound_from_sizes(pair)
    if pair.size <= _MOST_NODES:
        steps = min(2000, int(_WORK / pair.size**2))
        earnings = np.maximum(np.asarray(_ceilings(*pair.padded(), pair.metric, steps), float), 0)
        most = earnings[linear_sum_assignment(earnings, maximize=True)].sum()
        bound = max(bound, empty_distance - most)
    return max(bound - _ROUNDING * empty_distance, 0.0)


def _bound_from_sizes(pair: Pair) -> float:
    """Surplus nodes stay unmatched, and two edges differ at least as much as their norms do."""
    edges = max(len(pair.source.edges), len(pair.target.edges))
    own, other = (np.sort(np.pad(edge_norms(g), (0, edges - len(g.edges)))) for g in pair[:2])
    surplus = abs(len(pair.source.nodes) - len(pair.target.nodes))
    edge_weight, null_cost = pair.metric
    return float(edge_weight * np.abs(own - other).sum() + (1 - edge_weight) * null_cost * surplus)


def _pair_ceilings(
    source: PaddedGraph, target: PaddedGraph, metric: Metric, steps: int
) -> Float[Array, "n n2"]:
    return pair_ceilings(build_problem(source, target, metric, exact=True), steps)


_ceilings = compiled(_pair_ceilings)
