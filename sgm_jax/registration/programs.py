"""The pure core as programs that a job batches: which method, at what size, on which arguments."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int

from sgm_jax.errors import InputError
from sgm_jax.geometry.arrays import padded
from sgm_jax.geometry.transforms import Pose
from sgm_jax.graphs.padded import Capacity, PaddedGraph
from sgm_jax.matching.distance import match_edges
from sgm_jax.matching.metric import Metric
from sgm_jax.matching.solver import Method, Solve, default_method
from sgm_jax.registration.constraints import Constraints
from sgm_jax.registration.options import Options
from sgm_jax.registration.pair import Pair
from sgm_jax.registration.rigid import Cloud, Fit, PoseSearch, Survey, fit_to_match, register_padded
from sgm_jax.runtime.batches import Plan, Program

_TRIALS = {"fast": 1, "default": 2, "best": 5}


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
    return PoseSearch(_TRIALS[options.effort], bool(options.mirror))


def registering(options: Options, size: int, capacity: Capacity, dimensions: int) -> Program:
    """`register_padded` of (source, target, constraints), for graphs of up to `size` nodes."""
    method, survey = (
        method_for(options, size, dimensions),
        None if options.align == "none" else Survey(),
    )
    shared = options.metric, method.parameters, survey and pose_search(options)
    return Program(
        register_pair,
        (method.solve, method.exact, survey),
        shared,
        method.memory * capacity.edges**2,
    )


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
    clouds: tuple[Cloud, Cloud] | None = None,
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
        clouds=clouds,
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
