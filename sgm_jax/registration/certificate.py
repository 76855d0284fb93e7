"""A proof of how small the distance between two graphs can be, as they lie."""

import numpy as np
from jaxtyping import Array, Float
from scipy.optimize import linear_sum_assignment

from sgm_jax.geometry.arrays import padded
from sgm_jax.geometry.transforms import Pose
from sgm_jax.graphs.padded import Capacity, PaddedGraph, move
from sgm_jax.matching.bound import pair_ceilings
from sgm_jax.matching.metric import Metric
from sgm_jax.matching.problem import build_problem
from sgm_jax.registration.pair import Pair
from sgm_jax.registration.rigid import Fit
from sgm_jax.runtime.batches import Plan, Program

_MOST_NODES = 1024  # the relaxation needs arrays over all pairs
_WORK = 3e8  # steps × node pairs; larger graphs get fewer steps, and so a looser bound
_MEMORY = 500  # bytes for each pair of edges
_ROUNDING = 1e-4  # of the empty match's distance: more than float32 can lose


def lower_bound(pair: Pair, fit: Fit) -> Plan[float]:
    """A number that d_g of no match at the fit's pose is below, with or without constraints."""
    bound, empty = _bound_from_sizes(pair), float(fit.parts.empty)
    if pair.size <= _MOST_NODES:
        capacity, source, target = pair.padded()
        program = pair.once(_proving, pair.options.metric, capacity)
        steps = min(2000, int(_WORK / pair.size**2))
        earnings = np.maximum(
            (yield from program(source, target, fit.pose, steps)).astype(float), 0
        )
        bound = max(bound, empty - earnings[linear_sum_assignment(earnings, maximize=True)].sum())
    return max(bound - _ROUNDING * empty, 0.0)


def _proving(metric: Metric, capacity: Capacity) -> Program:
    return Program(_ceilings, shared=(metric,), memory=_MEMORY * capacity.edges**2)


def _ceilings(
    metric: Metric, source: PaddedGraph, target: PaddedGraph, pose: Pose, steps: int
) -> Float[Array, "n n2"]:
    return pair_ceilings(build_problem(move(source, pose), target, metric, exact=True), steps)


def _bound_from_sizes(pair: Pair) -> float:
    """Surplus nodes stay unmatched, and two edges differ at least as much as their norms do."""
    edges = max(len(pair.source.edges), len(pair.target.edges))
    own, other = (np.sort(padded(form.edge_norms, edges, float)) for form in pair[:2])
    surplus = abs(len(pair.source.nodes) - len(pair.target.nodes))
    edge_weight, null_cost = pair.options.metric
    return float(edge_weight * np.abs(own - other).sum() + (1 - edge_weight) * null_cost * surplus)
