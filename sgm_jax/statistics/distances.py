"""The distances of many pairs: in batches, on every core, device and host, and each only once.

The shape measure is 2d / (d + d(G, ∅) + d(H, ∅)), the Steinhaus transform of d = d_g. It is 0 for
equal graphs and 1 if nothing matches. It is averaged over the fine and the coarse backbones.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt64

from sgm_jax import __version__
from sgm_jax.geometry.arrays import AnyArray
from sgm_jax.geometry.icp import CLOUD_POINTS, polar_correlation
from sgm_jax.geometry.transforms import Pose, turning
from sgm_jax.graphs.canonical import Canonical
from sgm_jax.graphs.padded import Capacity, PaddedGraph, move, pad_graph
from sgm_jax.matching.association import Budget
from sgm_jax.matching.metric import Effort, Metric
from sgm_jax.matching.solver import Breadth, Method, Schedule, Solver
from sgm_jax.registration.options import Align
from sgm_jax.registration.pair import Preparations
from sgm_jax.registration.register import registration
from sgm_jax.registration.rigid import Cloud, PoseSearch, Sketch, Survey, cloud_of, register_padded
from sgm_jax.runtime.batches import Plan, Program, plans_at_once, run_plans
from sgm_jax.runtime.cache import file_digest
from sgm_jax.runtime.devices import as_on_leader, gather, is_leader, stack
from sgm_jax.runtime.progress import progress_bar
from sgm_jax.runtime.store import key_of, look_up, record
from sgm_jax.runtime.weights import weights_file
from sgm_jax.statistics.backbone import Forms, flipped
from sgm_jax.statistics.settings import Settings

Pairs = Int[np.ndarray, "pairs 2"]

_ODD = np.uint64(0x9E3779B97F4A7C15)
# Backbones are small and alike in size, so a light search does. Tuned on the Allen neurons.
_LIGHT = Method(
    Solver(Breadth(wide=Budget(pairs=8, links=12), narrow=Budget(pairs=3, links=4))),
    Schedule(wide_steps=4, narrow_steps=5),
    light=True,
)
_SURVEY = Survey((1,), ((32, 1), (48, 4)), worth_a_trial=1e9, same_pose=0.5, least_votes=None)


class Backbones(NamedTuple):
    """A fine and a coarse backbone in one frame, as the compiled code takes them."""

    graphs: PaddedGraph  # the two, stacked
    cloud: Cloud  # of the fine one


def distance_matrix(specimens: Sequence[Forms], settings: Settings) -> Float[np.ndarray, "N N"]:
    """The distance between every two specimens."""
    above = np.triu(np.ones((len(specimens), len(specimens)), bool), 1)
    matrix = np.zeros(above.shape)
    matrix[above] = matrix.T[above] = pair_distances(specimens, np.argwhere(above), settings)
    return matrix


def pair_distances(
    specimens: Sequence[Forms], pairs: Pairs, settings: Settings
) -> Float[np.ndarray, " pairs"]:
    """The distance of each pair. It does not depend on which of the two comes first."""
    places = np.argsort(sorted(range(len(specimens)), key=lambda at: specimens[at][0].rank))
    pairs = np.where(places[pairs[:, :1]] > places[pairs[:, 1:]], pairs[:, ::-1], pairs)
    values, keys = np.full(len(pairs), np.nan, np.float32), _keys(specimens, pairs, settings)
    cache = Path(settings.cache) if settings.cache and is_leader() else None
    values = as_on_leader(look_up(cache, keys) if cache else values).copy()

    waiting = np.flatnonzero(np.isnan(values))
    waiting = waiting[np.argsort(places[pairs[waiting, 1]], kind="stable")]  # like sizes together
    measure, once = _lightly if _is_light(settings) else _in_full, Preparations()
    hosts, host = jax.process_count(), jax.process_index()
    each = plans_at_once()  # between two saves: a second's work or so
    step = hosts * int(as_on_leader(np.array(each if _is_light(settings) else each // 8 or 1)))
    done, show = len(pairs) - len(waiting), settings.progress and is_leader()
    with progress_bar("Pairs", len(pairs), done=done, show=show) as advance:
        if done and len(waiting):
            advance(
                0, f"{done:,} pairs are known from an earlier run, and {len(waiting):,} are new."
            )
        for rows in np.split(waiting, range(step, len(waiting), step)) if len(waiting) else []:
            found, own = np.zeros(len(rows), np.float32), pairs[rows[host::hosts]].tolist()
            plans = (measure(specimens[a], specimens[b], settings, once) for a, b in own)
            found[host::hosts] = run_plans(plans)
            values[rows] = gather(found[None]).sum(axis=0)
            if cache:
                record(cache, keys[rows], values[rows])
            advance(len(rows))
    return values.astype(float)


def relative_distance(distance: AnyArray, empty: AnyArray) -> AnyArray:
    return 2 * distance / (distance + empty + 1e-30)


def _is_light(settings: Settings) -> bool:
    """Whether the light search can do all that the settings ask for."""
    special = settings.align == "deformable" or settings.effort == "best" or settings.separate_types
    usual = settings.method == "default" and settings.weights is None
    return settings.measure == "shape" and usual and not special


def _in_full(first: Forms, second: Forms, settings: Settings, once: Preparations) -> Plan[float]:
    """The mean over the forms of what `register` finds."""
    if settings.either_side and first[0].pose.mirrored:  # so that the side chosen does not count
        first, second = flipped(first), flipped(second)
    mirror = settings.either_side and settings.align != "none"
    values, options = [], replace(settings, mirror=mirror)
    for own, other in zip(first, second, strict=True):
        # Always compiled, so that a distance does not depend on how many others are wanted.
        found = yield from registration((own.given, other.given), options, once, batched=True)
        relative = relative_distance(found.distance, found.empty_distance)
        values.append(found.distance if settings.measure == "raw" else relative)
    return float(np.mean(values))


def _lightly(first: Forms, second: Forms, settings: Settings, once: Preparations) -> Plan[float]:
    as_they_lie = second[0].pose.rotation.T @ first[0].pose.rotation
    program = once(_measuring, settings.metric, settings.align, settings.effort, settings.detail)
    return program(
        *(once(_stacked, settings.detail, *forms) for forms in (first, second)), as_they_lie
    )


def _stacked(nodes: int, *forms: Canonical) -> Backbones:
    graphs = [pad_graph(form.graph, Capacity(nodes, nodes)) for form in forms]
    return Backbones(stack(graphs), cloud_of(graphs[0], CLOUD_POINTS))


def _measuring(metric: Metric, align: Align, effort: Effort, nodes: int) -> Program:
    trials = 0 if align == "none" else 1 if effort == "fast" else 2
    return Program(shape_distance, (), (metric, trials), _LIGHT.memory * nodes**2, brief=True)


def shape_distance(
    metric: Metric, trials: int, source: Backbones, target: Backbones, given: Float[Array, "k k"]
) -> Float[Array, ""]:
    """The shape measure, at the best pose of the fine backbones.

    With no `trials` the source is turned as `given`. Otherwise that is only its handedness.
    """
    mirrored, flat = jnp.linalg.det(given) < 0, len(given) == 2
    if flat:  # points tell the poses of a flat network apart badly, and directions well
        curves = source.graphs.curves[0], target.graphs.curves[0]
        turns, _ = polar_correlation(*curves, target.cloud.spread)
    side = turns.rotation[1 * mirrored] if flat else jnp.diag(jnp.array([1.0, 1, 1 - 2 * mirrored]))
    start = turning(jnp.where(trials > 0, side, given))
    sketches = Sketch(Cloud._make(map(start.apply, source.cloud))), Sketch(target.cloud)

    # Both are turns of one loop, so that the solver is compiled only once.
    def level(pose: Pose, graphs: tuple[PaddedGraph, PaddedGraph, Any]) -> tuple[Pose, Array]:
        own, other, trials = graphs
        fit = register_padded(
            move(own, pose),
            other,
            metric,
            jax.random.key(0),
            method=_LIGHT,
            search=PoseSearch(trials, rematch=trials == 0, refits=0),
            survey=None if flat else _SURVEY,
            sketches=sketches,
        )
        return pose.then(fit.pose), relative_distance(fit.distance, fit.parts.empty)

    levels = source.graphs, target.graphs, jnp.array([trials, 0])
    return jnp.minimum(jax.lax.scan(level, start, levels)[1].mean(), 1)


def _keys(specimens: Sequence[Forms], pairs: Pairs, settings: Settings) -> UInt64[np.ndarray, " p"]:
    """A key for each pair, which changes with anything that its distance depends on."""
    weights = settings.weights and file_digest(weights_file(settings.weights))
    mirror = settings.either_side and not _is_light(settings)  # which takes sides as they come
    matching = settings.matching | {"mirror": mirror, "weights": weights}
    stamp = repr((__version__, settings.measure, settings.detail, matching))
    own = np.array([key_of(stamp.encode(), *_contents(forms)) for forms in specimens])
    return own[pairs[:, 0]] * _ODD + own[pairs[:, 1]]


def _contents(forms: Forms) -> list[np.ndarray]:
    graphs = [form.given for form in forms]
    parts = [(g.nodes, g.edges, g.curves, g.types, repr(g.soma).encode()) for g in graphs]
    return [np.asarray(part) for graph in parts for part in graph]
