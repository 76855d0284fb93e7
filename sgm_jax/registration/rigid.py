"""`register_padded`: the rigid pose, the match and the distance, as one pure function.

Likely poses come from the shapes alone: from closest points, and from the votes of edges, which
also find where a part lies in a whole. A trial matches quickly at one of them, and then fits the
pose to that match. At the pose whose trial gained most, the graphs are matched in full and the pose
is fitted again.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from sgm_jax.geometry.arrays import AnyArray, namespace, take
from sgm_jax.geometry.icp import CLOUD_POINTS, distinct_turns, likely_poses, polar_correlation
from sgm_jax.geometry.polylines import curve_lengths, points_at
from sgm_jax.geometry.sampling import golden_shares
from sgm_jax.geometry.transforms import Pose, turning
from sgm_jax.geometry.vectors import norms, squares, turn
from sgm_jax.graphs.padded import PaddedGraph, move
from sgm_jax.matching.distance import Distance, graph_distance, match_edges, refit
from sgm_jax.matching.metric import Metric
from sgm_jax.matching.numerics import in_any_lane, single_precision
from sgm_jax.matching.problem import build_problem
from sgm_jax.matching.solver import MOST_AT_ONCE, Method, default_method
from sgm_jax.registration.constraints import Constraints
from sgm_jax.registration.voting import STATIONS, Stretches, stretches_of, vote

_MOST_TRIALS = 5


class PoseSearch(NamedTuple):
    """How hard the pose is sought. All may be traced."""

    trials: int = 2  # up to 5, and in 2D also the best turn. With none, the graphs stay as they lie
    mirror: bool = False
    rematch: bool = True  # in full, after the trials
    refits: int = 8  # steps of reweighted Procrustes after each match


class Survey(NamedTuple):
    """The closest-point search for poses, which is static. Tuned on microglia and retinas."""

    handedness: tuple[int, ...] = (1, -1)
    stages: tuple[tuple[int, int], ...] | None = None  # as `likely_poses` takes them
    worth_a_trial: float = 1.35  # a pose with more than this times the least misfit is not tried
    same_pose: float = 0.3  # the Frobenius distance between rotations that count as one; about 12°
    much_better: float = 0.85  # a mirrored pose is pointed out if it leaves less than this share
    least_votes: float | None = 4.0  # of a pose that is tried: more than unrelated edges give


class Cloud(NamedTuple):
    """Points on a graph, about its centroid. Any leading part of them is evenly spread too."""

    points: Float[AnyArray, "count k"]
    centre: Float[AnyArray, " k"]

    @property
    def spread(self) -> Float[AnyArray, ""]:
        return squares(self.points).mean() ** 0.5


class Sketch(NamedTuple):
    """What the search for poses needs of a graph."""

    cloud: Cloud
    stretches: Stretches | None = None  # its `longest_stretches`, if the graph is not passed


class Fit(NamedTuple):
    """What `register_padded` returns."""

    pose: Pose  # of the source
    match: Int[AnyArray, " n"]  # the target's node, or -1
    distance: Float[AnyArray, ""]  # d_g of that match at that pose
    parts: Distance
    mirror_fits_better: Bool[AnyArray, ""]


class Starts(NamedTuple):
    """Poses for trials. Some that are not `allowed` are tried only to be pointed out."""

    poses: Pose
    wanted: Bool[Array, " starts"]
    allowed: Bool[Array, " starts"]


def register_padded(
    source: PaddedGraph,
    target: PaddedGraph,
    metric: Metric,
    key: PRNGKeyArray,
    *,
    method: Method | None = None,
    search: PoseSearch = PoseSearch(),  # noqa: B008
    survey: Survey | None = Survey(),  # noqa: B008
    constraints: Constraints | None = None,
    sketches: tuple[Sketch, Sketch] | None = None,
) -> Fit:
    """The turn and shift of the source, and the match, at which two graphs' d_g is least.

    It is pure, and works under `jit` and `vmap`. The distance has a gradient with respect to both
    graphs and the metric, at the pose and match that were found.

    Args:
        source: The graph that moves. Neither graph is scaled, so normalise them first.
        target: The other graph.
        metric: λ and ε.
        key: For the solver's noise.
        method: The solver, such as a `learned_method`; by default that of `register`.
        search: How hard the pose is sought, and whether it may mirror.
        survey: The sizes of that search. With None, the graphs are matched as they lie.
        constraints: Pins, and nodes and edges that may not match.
        sketches: One for each graph, if they are at hand.
    """
    size, dimensions = max(len(source.nodes), len(target.nodes)), source.nodes.shape[1]
    method = method or default_method("default", size)
    quick = method if method.light else default_method("fast", size)
    source, target, metric = single_precision((source, target, metric))
    own, other, terms = jax.lax.stop_gradient((source, target, metric))

    def match_at(method: Method, pose: Pose) -> Int[Array, " n"]:
        problem = build_problem(move(own, pose), other, terms, exact=method.exact)
        if constraints is None:
            return method.solve(problem, key, method.parameters).astype(jnp.int32)
        match = method.solve(constraints.steer(problem), key, method.parameters)
        return constraints.enforce(own, other, match).astype(jnp.int32)

    as_they_lie = turning(jnp.eye(dimensions, dtype=jnp.float32))
    if survey is None:
        match = match_at(method, as_they_lie)
        parts = graph_distance(source, target, match, metric)
        return Fit(as_they_lie, match, parts.total, parts, jnp.bool_(False))

    points = cloud_points(size, dimensions)
    sketches = sketches or (Sketch(cloud_of(own, points)), Sketch(cloud_of(other, points)))
    sketches = jax.lax.stop_gradient(single_precision(sketches))
    starts = starting_poses(search, own, other, sketches, survey)
    count = trial_count(starts, search)

    def attempt(pose: Pose, final: Bool[Array, ""]) -> Fit:
        if (method.solve, method.exact) == (quick.solve, quick.exact):  # so it is compiled once
            parameters = _either(final, *single_precision((method.parameters, quick.parameters)))
            match = match_at(method._replace(parameters=parameters), pose)
        else:
            match = jax.lax.cond(final, partial(match_at, method), partial(match_at, quick), pose)
        edge_match = match_edges(own, other, match).astype(jnp.int32)
        return fit_to_match(terms, search.refits, own, other, match, edge_match, pose)

    def step(index: int, state: tuple[Fit, Array]) -> tuple[Fit, Array]:
        """`rival` is the least distance at a pose that is not allowed."""
        (best, rival), final = state, jnp.asarray(index == count)
        pose, allowed = _either(final, best.pose, starts.poses.at(index)), starts.allowed[index]
        wanted = final | starts.wanted[index]
        found = jax.lax.cond(in_any_lane(wanted), attempt, lambda *_: nothing, pose, final)
        found = found._replace(
            distance=jnp.where(wanted, found.distance, far),
            mirror_fits_better=rival < survey.much_better * best.distance,
        )
        best = _either(final | allowed & (found.distance < best.distance), found, best)
        return best, jnp.where(allowed, rival, jnp.minimum(rival, found.distance))

    far, edges = jnp.float32(jnp.inf), jnp.zeros(len(own.edges), jnp.int32)
    parts = Distance(far, far, far, far, edges, edges.astype(jnp.float32))
    nothing = Fit(
        as_they_lie, jnp.full(len(own.nodes), -1, jnp.int32), far, parts, jnp.bool_(False)
    )
    best, _ = jax.lax.fori_loop(0, count + search.rematch, step, (nothing, far))
    moved, edge_match = move(source, best.pose), best.parts.edge_match
    parts = _with_gradient(best.parts, moved, target, best.match, metric, edge_match)
    return best._replace(distance=parts.total, parts=parts)


def fit_to_match(
    metric: Metric,
    refits: int,
    source: PaddedGraph,
    target: PaddedGraph,
    match: Int[Array, " n"],
    edge_match: Int[Array, " m"],
    near: Pose,
) -> Fit:
    """A match with its d_g, after so many steps towards the pose at which that is least."""
    pose = refit(source, target, match, edge_match, near, metric, refits)
    parts = graph_distance(move(source, pose), target, match, metric, edge_match)
    return Fit(pose, match, parts.total, parts, jnp.bool_(False))


def _either(first: Bool[Array, ""], one: PyTree, other: PyTree) -> PyTree:
    """One tree or the other. A branch, unlike `where`, is no kernel to compile for each leaf."""
    return jax.lax.cond(first, lambda: one, lambda: other)


@jax.custom_jvp
def _with_gradient(known: Distance, *arguments: PyTree) -> Distance:
    """`graph_distance` of the arguments, which is worked out again only for a derivative."""
    return known


_with_gradient.defjvp(lambda values, changes: jax.jvp(graph_distance, values[1:], changes[1:]))


def starting_poses(
    search: PoseSearch,
    source: PaddedGraph,
    target: PaddedGraph,
    sketches: tuple[Sketch, Sketch],
    survey: Survey = Survey(),  # noqa: B008
) -> Starts:
    """The pose of least misfit if it is not allowed, two turns in 2D, the voted and the likely."""
    (own, centre), (other, goal) = (sketch.cloud for sketch in sketches)
    stages = survey.stages and tuple((n, steps * (search.trials > 0)) for n, steps in survey.stages)
    sides = jnp.array(survey.handedness)
    found = jax.lax.map(lambda side: likely_poses(own, other, side, stages), sides)
    poses, misfits = jax.tree.map(lambda sides: sides.reshape(-1, *sides.shape[2:]), found)
    order = jnp.argsort(misfits)
    poses, misfits = poses.at(order), misfits[order]

    allowed = search.mirror | (jnp.linalg.det(poses.rotation) > 0)
    least = jnp.min(misfits, where=allowed, initial=jnp.inf)
    distinct = distinct_turns(poses.rotation, survey.same_pose)
    worthy = allowed & distinct & (misfits <= survey.worth_a_trial * least)
    at = jnp.argsort(~worthy, stable=True)[:_MOST_TRIALS]
    tempting = misfits[:1] < survey.much_better * least
    parts = [Starts(poses.at(slice(1)), tempting, allowed[:1])] * (-1 in survey.handedness)
    if len(centre) == 2:
        flat, other_flat = (
            jnp.where(g.edge_mask[:, None, None], g.curves - c, 0)
            for g, c in ((source, centre), (target, goal))
        )
        turns, (plain, mirrored) = polar_correlation(flat, other_flat, sketches[1].cloud.spread)
        may = jnp.array([True, search.mirror])
        parts.append(Starts(turns, may | (plain < survey.much_better * mirrored), may))
    if survey.least_votes is not None:
        both = zip(sketches, (source, target), strict=True)
        one, two = (sketch.stretches or longest_stretches(g, len(own)) for sketch, g in both)
        votes, voted = jax.lax.map(partial(_voted, one, two, centre, goal), sides)
        parts.append(Starts(voted, votes >= survey.least_votes, search.mirror | (sides > 0)))
    parts.append(Starts(poses.at(at), worthy[at], worthy[at]))
    poses, *flags = jax.tree.map(lambda *rows: jnp.concatenate(rows), *parts)
    return Starts(poses._replace(shift=poses.shift + goal - turn(poses.rotation, centre)), *flags)


def _voted(
    source: Stretches, target: Stretches, centre: Array, goal: Array, handedness: Array
) -> tuple[Array, Pose]:
    """The votes of the best similarity, and the rigid motion that moves the centre as it does."""
    queries = jax.tree.map(lambda rows: rows[::2], source)
    votes, poses, *_ = vote(queries, target, handedness, guesses=1)
    pose = poses.at(0)
    return votes[0], turning(pose.rotation)._replace(shift=pose.apply(centre) - goal)


def trial_count(starts: Starts, search: PoseSearch) -> int:
    """How many of the starts are looked at."""
    return (search.trials > 0) * (len(starts.wanted) - _MOST_TRIALS + search.trials)


def cloud_points(size: int, dimensions: int) -> int:
    """A few points on a dense tree look alike in every pose. In 2D, the best turn sees to that."""
    dense = size > 128 and dimensions == 3
    return CLOUD_POINTS * ((4 if size > MOST_AT_ONCE else 2) if dense else 1)


def longest_stretches(graph: PaddedGraph, count: int) -> Stretches:
    """So many of the longest edges, each in both directions."""
    xp, (edges, points, _) = namespace(graph.curves), graph.curves.shape
    longest = xp.argsort(-curve_lengths(graph.curves), stable=True)[np.arange(count) % edges]
    stations = points_at(graph.curves, points * longest[:, None] + (points - 1) * STATIONS)
    stations *= np.arange(count)[:, None, None] < edges
    ends = np.zeros((count, 2), int)
    return stretches_of(ends, stations, ends > 0, 0)


def cloud_of(graph: PaddedGraph, count: int) -> Cloud:
    """Points spread over the curves by length. A graph of no length has its nodes instead."""
    xp, shares = namespace(graph.curves), golden_shares(count)
    chords = norms(graph.curves[:, 1:] - graph.curves[:, :-1])
    reached = xp.cumulative_sum(chords.sum(axis=1), include_initial=True)
    edges, along = xp.divmod(xp.interp(shares * reached[-1], reached, xp.arange(len(reached))), 1)
    edges, steps = xp.minimum(edges, len(chords) - 1), xp.rint(along * chords.shape[1])
    nodes = take(graph.nodes, (shares * graph.node_mask.sum()).astype(int))
    points = xp.where(reached[-1] > 0, graph.curves[edges.astype(int), steps.astype(int)], nodes)
    middles = chords.ravel() @ (graph.curves[:, 1:] + graph.curves[:, :-1]).reshape(chords.size, -1)
    centre = xp.where(reached[-1] > 0, middles / (2 * reached[-1] + 1e-30), nodes.mean(axis=0))
    return Cloud(points - centre, centre)
