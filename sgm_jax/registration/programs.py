"""The pure core as programs that a job batches: which method, at what size, on which arguments."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from sgm_jax.errors import InputError
from sgm_jax.geometry.arrays import padded
from sgm_jax.geometry.transforms import Pose
from sgm_jax.graphs.padded import Capacity, PaddedGraph, move
from sgm_jax.matching.bound import pair_ceilings
from sgm_jax.matching.distance import match_edges
from sgm_jax.matching.metric import Metric
from sgm_jax.matching.problem import build_problem
from sgm_jax.matching.solver import Method, Solve, default_method
from sgm_jax.registration.constraints import Constraints
from sgm_jax.registration.options import Options
from sgm_jax.registration.pair import Pair
from sgm_jax.registration.rigid import (
    Fit,
    PoseSearch,
    Sketch,
    Survey,
    fit_to_match,
    register_padded,
)
from sgm_jax.runtime.batches import Plan, Program

_TRIALS = {"fast": 1, "default": 2, "best": 5}

# Of the lower bound.
_MOST_NODES = 1024  # the relaxation needs arrays over all pairs
_WORK = 3e8  # steps × node pairs; larger graphs get fewer steps, and so a looser bound
_MEMORY = 500  # bytes for each pair of edges
_ROUNDING = 1e-4  # of the empty match's distance: more than float32 can lose


def method_for(options: Options, size: int, dimensions: int) -> Method:
    """The method of these options, for graphs of up to `size` nodes.

    Weights know their own network, so with them "default" stands for that one. The other methods
    are imported late, because flax and SciPy's solvers load slowly.
    """
    name, weights, effort = options.method, options.weights, options.effort
    if name == "default" and weights is None:
        return default_method(effort, size)
    if name == "fgm":
        from sgm_jax.networks.baselines.fgm import PATHS, follow_path

        if weights is not None:
            raise InputError("fgm learns nothing, so it takes no weights.")
        return Method(follow_path, PATHS[effort], exact=True, sweeps=2)

    from sgm_jax.networks.catalogue import learned_method

    return learned_method(None if name == "default" else name, weights, effort, dimensions)


def pose_search(options: Options) -> PoseSearch:
    return PoseSearch(_TRIALS[options.effort], options.either_side)


def registering(options: Options, size: int, capacity: Capacity, dimensions: int) -> Program:
    """`register_padded` of (source, target, constraints), for graphs of up to `size` nodes."""
    method = method_for(options, size, dimensions)
    survey = None if options.align == "none" else Survey()
    shared = options.metric, method.parameters, survey and pose_search(options)
    memory = method.memory * capacity.edges**2
    return Program(register_pair, (method.solve, method.exact, survey), shared, memory)


def register_pair(
    solve: Solve,
    exact: bool,
    survey: Survey | None,
    metric: Metric,
    parameters: Any,
    search: PoseSearch,
    source: PaddedGraph,
    target: PaddedGraph,
    constraints: Constraints,
    sketches: tuple[Sketch, Sketch] | None = None,
) -> Fit:
    return register_padded(
        source,
        target,
        metric,
        jax.random.key(0),
        method=Method(solve, parameters, exact),
        search=search,
        survey=survey,
        constraints=constraints,
        sketches=sketches,
    )


def match_tile(*arguments: Any) -> Int[Array, " n"]:
    """Only the match of `register_pair`, so that the compiler drops the rest."""
    return register_pair(*arguments).match


def fitted(pair: Pair, match: Int[np.ndarray, " n"], near: Pose, *, refit: bool) -> Plan[Fit]:
    """A match with its d_g, at this pose of the source or else at the best one near it."""
    capacity, source, target = pair.padded()
    edges = padded(match_edges(pair.source, pair.target, match), capacity.edges, np.int32, -1)
    program = pair.once(_fitting, pair.options.metric, PoseSearch().refits * refit, capacity)
    near = Pose(near.rotation, near.shift)
    return program(source, target, padded(match, capacity.nodes, np.int32, -1), edges, near)


def _fitting(metric: Metric, refits: int, capacity: Capacity) -> Program:
    return Program(fit_to_match, shared=(metric, refits), memory=2e4 * capacity.edges)


def lower_bound(pair: Pair, fit: Fit) -> Plan[float]:
    """A number that d_g of no match at the fit's pose is below, with or without constraints."""
    from scipy.optimize import linear_sum_assignment  # SciPy's solvers import slowly

    bound, empty = _bound_from_sizes(pair), float(fit.parts.empty)
    if pair.size <= _MOST_NODES:
        capacity, source, target = pair.padded()
        program = pair.once(_proving, pair.options.metric, capacity)
        steps = min(2000, int(_WORK / pair.size**2))
        ceilings = yield from program(source, target, fit.pose, steps)
        earnings = np.maximum(ceilings.astype(float), 0)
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
