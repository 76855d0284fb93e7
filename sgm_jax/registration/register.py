"""`register`: which part of one shape graph is which part of another."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from sgm_jax.errors import InputError
from sgm_jax.graphs.canonical import edge_norms, in_common_space
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.matching.distance import Distance
from sgm_jax.matching.problem import Metric, checked_metric
from sgm_jax.matching.solver import Effort
from sgm_jax.registration.arrangement import Arrangement, arrange
from sgm_jax.registration.constraints import Corrections
from sgm_jax.registration.engine import Pair, fitted_pose, measure
from sgm_jax.registration.methods import find_method
from sgm_jax.registration.pose import Pose
from sgm_jax.registration.result import Assessment, Registration, Similarity, inverse_match
from sgm_jax.registration.rigid import Fit, fit_rigidly
from sgm_jax.registration.tiles import match_pair

if TYPE_CHECKING:
    from sgm_jax.registration.deformable.correspondence import Correspondence

Align = Literal["none", "rigid", "deformable"]


def register(
    first: ShapeGraph,
    second: ShapeGraph,
    *,
    align: Align = "rigid",
    method: str = "default",
    effort: Effort = "default",
    mirror: bool = False,
    separate_types: bool = False,
    fixed: Corrections | None = None,
    unit: float | None = None,
    edge_weight: float = Metric().edge_weight,
    null_cost: float = Metric().null_cost,
    points: int | None = None,
    weights: str | Path | None = None,
) -> Registration:
    """Match the nodes of two graphs so that their distance d_g is least.

    Each graph is first centred and scaled to RMS radius 1. Where both have a soma, the somas
    match. The answer does not depend on the order of the nodes, or of the two graphs.

    Args:
        first: The graph whose nodes `match` has an entry for.
        second: The graph that those entries point into.
        align: "rigid" also finds the best rotation and shift; "none" leaves the graphs as they lie.
            "deformable" is for one structure seen twice: it seeks the true partners, under a
            smooth warp, in place of the least d_g.
        method: The solver. See docs/training.md for the learned ones and the baselines.
        effort: "fast", "default" or "best". The last also gives `lower_bound`.
        mirror: Allow a mirrored pose, as between a left and a right eye.
        separate_types: Keep branches of unlike types apart, such as arteries and veins.
        fixed: Pairs of nodes to pin or to forbid.
        unit: Divide both graphs by this length instead of their radii, so that size counts.
        edge_weight: λ, the share of d_g that comes from the curves.
        null_cost: ε, the cost of a node without a partner.
        points: The points on each curve; by default as the graphs have them, which is 17.
        weights: A folder that training wrote, for a learned method.
    """
    require_choice("align", align, get_args(Align))
    require_choice("effort", effort, get_args(Effort))
    if mirror and align == "none":
        raise InputError("A mirrored pose needs an alignment, and align is 'none'.")
    graphs = in_common_space(first, second, points)
    fixed = fixed and Corrections._make(map(tuple, fixed))
    terms: dict[str, Any] = {"separate_types": separate_types, "fixed": fixed}
    arrangement = arrange(graphs, unit=unit, upright=align != "none", **terms)
    source, metric = arrangement.source, checked_metric(edge_weight, null_cost)
    pair = Pair(source.graph, arrangement.target.graph, arrangement.rules, metric)
    compare = partial(_correspond, graphs, mirror=mirror, **terms)

    dimensions = len(source.axes)
    solver = find_method(
        method, weights=weights, effort=effort, size=pair.size, dimensions=dimensions
    )
    found = None
    if align == "none":
        as_they_lie = Pose._make([np.eye(dimensions), np.zeros(dimensions)])
        match = match_pair(pair, solver)
        fit = Fit(as_they_lie, match, measure(pair, match))
    elif align == "rigid":
        fit = fit_rigidly(pair, solver, effort, mirror=mirror)
    else:
        thorough = effort == "best" or method != "default"
        fits = [fit_rigidly(pair, solver, effort, mirror=mirror)] if thorough else []
        found = compare(hints=[_pose_as_given(fit.pose, arrangement) for fit in fits])
        fit = _fit_to(found, pair, arrangement)
    result = _as_given(fit, arrangement, found or compare)
    if effort == "best":
        from sgm_jax.registration.certificate import lower_bound  # SciPy's solvers import slowly

        return replace(result, lower_bound=lower_bound(pair.moved(fit.pose), result.empty_distance))
    return result


def require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{option} is '{value}', but must be one of: {', '.join(choices)}.")


def _reversed(fit: Fit, target: ShapeGraph) -> Fit:
    """The fit with its match and its edges' distances as seen from the target."""
    edge_match = inverse_match(np.asarray(fit.distance.edge_match), len(target.edges))
    costs = edge_norms(target)
    costs[edge_match >= 0] = fit.distance.edge_distances[edge_match[edge_match >= 0]]
    return fit._replace(
        match=inverse_match(fit.match, len(target.nodes)),
        distance=Distance._make([*fit.distance[:4], edge_match, costs]),
    )


def _correspond(graphs: list[ShapeGraph], **options: Any) -> "Correspondence":
    from sgm_jax.registration.deformable.correspondence import correspond  # SciPy imports slowly

    return correspond(graphs, **options)


def _fit_to(found: "Correspondence", pair: Pair, arrangement: Arrangement) -> Fit:
    """The match that was found with a warp, at the rigid pose where its d_g is least."""
    match, near = arrangement.inward_match(found.match), arrangement.inward_pose(found.pose)
    pose = fitted_pose(pair, match, Pose._make(np.float32(x) for x in (near.rotation, near.shift)))
    return Fit(pose, match, measure(pair.moved(pose), match), found.mirror_fits_better)


def _assess(
    found: "Correspondence | Callable[..., Correspondence]", match: np.ndarray, pose: Similarity
) -> Assessment:
    return (found(hints=[pose]) if callable(found) else found).assess(match, pose)


def _pose_as_given(pose: Pose, arrangement: Arrangement) -> Similarity:
    rotation, shift = (np.asarray(part, float) for part in pose)
    return arrangement.outward_pose(Similarity(rotation, 1, shift))


def _as_given(
    fit: Fit, arrangement: Arrangement, found: "Correspondence | Callable[..., Correspondence]"
) -> Registration:
    """A fit of two specimens, in the numbering and coordinates of the graphs they came from."""
    first, second, _, swapped = arrangement
    pose = _pose_as_given(fit.pose, arrangement)
    fit = _reversed(fit, first.graph) if swapped else fit
    nodes, edges = np.argsort(first.node_order), np.argsort(first.edge_order)
    match = np.append(second.node_order, -1)[fit.match[nodes]]
    return Registration(
        match=match,
        distance=float(fit.distance.total),
        node_part=float(fit.distance.node_part),
        edge_part=float(fit.distance.edge_part),
        empty_distance=float(fit.distance.empty),
        edge_match=np.append(second.edge_order, -1)[fit.distance.edge_match[edges]],
        edge_distances=np.asarray(fit.distance.edge_distances[edges], float),
        pose=pose,
        mirror_fits_better=fit.mirror_fits_better,
        second_edges=len(second.edge_order),
        assess=partial(_assess, found, match, pose),
    )
