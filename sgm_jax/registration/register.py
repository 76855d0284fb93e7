"""`register` and `register_many`: which part of one shape graph is which part of another."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sgm_jax.errors import InputError
from sgm_jax.geometry.arrays import inverse_of
from sgm_jax.geometry.transforms import Pose
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.matching.metric import Effort, Metric
from sgm_jax.matching.solver import MOST_AT_ONCE
from sgm_jax.registration.options import Align, Corrections, Mirror, Options
from sgm_jax.registration.pair import Pair, Preparations, pair_of
from sgm_jax.registration.programs import fitted, lower_bound, registering
from sgm_jax.registration.result import Assessment, Registration
from sgm_jax.registration.rigid import Fit
from sgm_jax.registration.tiles import register_in_tiles
from sgm_jax.runtime.batches import Plan, run_plans, worth_compiling
from sgm_jax.runtime.progress import progress_bar

if TYPE_CHECKING:
    from sgm_jax.registration.deformable.correspondence import Correspondence

Graphs = tuple[ShapeGraph, ShapeGraph]


def register(
    first: ShapeGraph,
    second: ShapeGraph,
    *,
    align: Align = "auto",
    method: str = "default",
    effort: Effort = "default",
    mirror: Mirror = "auto",
    separate_types: bool = False,
    fixed: Corrections | None = None,
    unit: float | None = None,
    edge_weight: float = Metric().edge_weight,
    null_cost: float = Metric().null_cost,
    points: int | None = None,
    weights: str | Path | None = None,
) -> Registration:
    """Find which node and branch of one graph is which of another, and their distance d_g.

    Each graph is first centred and scaled to RMS radius 1. Where both have a soma, the somas
    match. The answer does not depend on the order of the nodes, or of the two graphs.

    Args:
        first: The graph whose nodes `match` has an entry for.
        second: The graph that those entries point into.
        align: "deformable" seeks the true partners in one structure seen twice, under a smooth
            warp. "rigid" seeks the turn, shift and match of least d_g, and "none" only the match.
            "auto" is "deformable" where the graphs prove to be one structure, and else "rigid",
            which it also is with `method`, `weights` or effort "best". The result says which.
        method: The solver. See docs/training.md for the learned ones and the baselines.
        effort: "fast", "default" or "best". The last also gives `lower_bound`.
        mirror: "auto" takes a mirrored pose where that is clearly better, True wherever it is
            better at all, as between a left and a right eye, and False never.
        separate_types: Keep branches of unlike types apart, such as arteries and veins.
        fixed: Pairs of nodes to pin or to forbid.
        unit: Divide both graphs by this length instead of their radii, so that size counts.
        edge_weight: λ, the share of d_g that comes from the curves. Under "deformable" it also
            weighs the evidence of the branches' shapes against that of the nodes' places.
        null_cost: ε, the cost of a node without a partner. Under "deformable" it also shifts
            the prior odds that a node has one.
        points: The points on each curve; by default as the graphs have them, which is 17.
        weights: A folder that training wrote, for a learned method.
    """
    given = locals()
    options = {name: given[name] for name in Options.__dataclass_fields__}
    return register_many([(first, second)], fixed=fixed, progress=False, **options)[0]


def register_many(
    pairs: Iterable[Graphs],
    *,
    fixed: Corrections | Sequence[Corrections | None] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> list[Registration]:
    """`register` of each pair of graphs, in batches, on every core and device of this host.

    A graph that is in many pairs is prepared only once, if it is the same object each time.

    Args:
        pairs: Each is (first, second).
        fixed: Corrections for all the pairs, or a list with those of each.
        progress: Show a bar on standard error. By default, only a terminal or a notebook gets one.
        options: The other keywords of `register`.
    """
    pairs, chosen = list(pairs), Options(**options)
    chosen.check()
    if chosen.either_side and chosen.align == "none":
        raise InputError("A mirrored pose needs an alignment, and align is 'none'.")
    if not all(map(_is_pair, pairs)):
        raise InputError("Each pair must be two shape graphs, such as `load_graph` returns.")
    each = [fixed] * len(pairs) if fixed is None or isinstance(fixed, Corrections) else list(fixed)
    if len(each) != len(pairs):
        raise InputError(f"There are {len(pairs)} pairs, but corrections for {len(each)}.")
    kept = {id(one): one and Corrections._make(map(tuple, one)) for one in each}  # type: ignore
    once, batched = Preparations(), worth_compiling(len(pairs))
    jobs = zip(pairs, each, strict=True)
    plans = (registration(pair, chosen, once, kept[id(one)], batched=batched) for pair, one in jobs)
    with progress_bar("Pairs", len(pairs), show=progress) as advance:
        return run_plans(plans, advance)


def _is_pair(pair: object) -> bool:
    graphs = pair if isinstance(pair, Sequence) else ()
    return len(graphs) == 2 and all(isinstance(graph, ShapeGraph) for graph in graphs)


def registration(
    graphs: Graphs,
    options: Options,
    once: Preparations,
    fixed: Corrections | None = None,
    *,
    batched: bool,
) -> Plan[Registration]:
    """The plan that registers one pair. Unless `batched`, deformable rounds run on the host."""
    pair = pair_of(graphs, options, fixed, once)
    compare: Any = partial(_correspond, graphs, options, fixed)
    align = "rigid" if options.align == "auto" and options.thorough else options.align
    if align in ("auto", "deformable"):
        hints = []
        if options.thorough:
            hints = [pair.outward_pose((yield from _least_distance(pair)).pose)]
        compare = yield from compare(once, hints, batched)
        align = "deformable" if align == "deformable" or compare.same_structure else "rigid"
    if align == "deformable":
        match, near = pair.inward_match(compare.best.match), pair.inward_pose(compare.best.pose)
        fit = yield from fitted(pair, match, near, refit=True)
        fit = fit._replace(mirror_fits_better=compare.found.mirror_fits_better)
    else:
        fit = yield from _least_distance(pair)
    result = _as_given(fit, pair, align, compare)
    if options.effort != "best":
        return result
    return replace(result, lower_bound=(yield from lower_bound(pair, fit)))


def _least_distance(pair: Pair) -> Plan[Fit]:
    fit = yield from _search_rigidly(pair)
    if fit.mirror_fits_better and pair.options.mirror == "auto":
        fit = yield from _search_rigidly(pair._replace(options=replace(pair.options, mirror=True)))
    return fit


def _search_rigidly(pair: Pair) -> Plan[Fit]:
    if pair.size > MOST_AT_ONCE:
        return register_in_tiles(pair)
    capacity, source, target = pair.padded()
    size = pair.size if pair.options.effort == "best" else capacity.nodes  # it sets the attempts
    program = pair.once(registering, pair.options, size, capacity, source.nodes.shape[1])
    sketches = None if pair.options.align == "none" else pair.sketches(capacity.nodes)
    return program(source, target, pair.constraints.padded(capacity), sketches)


def _correspond(
    graphs: Graphs,
    options: Options,
    fixed: Corrections | None,
    once: Preparations,
    hints: list[Pose],
    batched: bool,
) -> "Plan[Correspondence]":
    from sgm_jax.registration.deformable.correspondence import correspond  # SciPy imports slowly

    return correspond(graphs, options, once, fixed=fixed, hints=hints, batched=batched)


def _assess(found: "Correspondence | Callable", match: np.ndarray, pose: Pose) -> Assessment:
    if callable(found):
        (found,) = run_plans([found(Preparations(), [pose], worth_compiling())])
    return found.assess(match, pose)  # type: ignore[union-attr]


def _as_given(
    fit: Fit, pair: Pair, align: Align, found: "Correspondence | Callable"
) -> Registration:
    """A fit of the source and the target, in the numbering and coordinates of the given graphs."""
    first, second = pair.first, pair.second
    parts: Any = fit.parts
    match, pose = pair.outward_match(fit.match), pair.outward_pose(fit.pose)
    edge_match, costs = pair.outward_edges(parts.edge_match), parts.edge_distances
    if pair.swapped:  # the costs are those of the second graph's edges
        images = inverse_of(parts.edge_match, len(first.edge_order))
        costs = np.where(images >= 0, costs[images], first.edge_norms)
    return Registration(
        match=match,
        distance=float(parts.total),
        node_part=float(parts.node_part),
        edge_part=float(parts.edge_part),
        empty_distance=float(parts.empty),
        edge_match=edge_match,
        edge_distances=costs[first.edge_places].astype(float),
        pose=pose,
        align=align,
        mirror_fits_better=bool(fit.mirror_fits_better),
        second_edges=len(second.edge_order),
        assess=partial(_assess, found, match, pose),
    )
