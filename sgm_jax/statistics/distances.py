"""The shape measure: a light registration of two outlines, many pairs to a compiled call."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt64

from sgm_jax import __version__
from sgm_jax.graphs.padded import Capacity, PaddedGraph, pad_graph
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.matching.association import Budget
from sgm_jax.matching.distance import graph_distance
from sgm_jax.matching.problem import Metric, build_problem
from sgm_jax.matching.solver import Breadth, Schedule, solve
from sgm_jax.registration.pose import Pose, likely_poses, move, point_cloud
from sgm_jax.registration.register import register
from sgm_jax.registration.turns import best_turns
from sgm_jax.runtime.batches import as_on_leader, on_all_hosts, worker_count
from sgm_jax.runtime.compilation import compiled
from sgm_jax.runtime.devices import is_leader, stack
from sgm_jax.runtime.progress import progress_bar
from sgm_jax.runtime.store import look_up, record
from sgm_jax.statistics.forms import Form, digest
from sgm_jax.statistics.settings import Settings

_STAGES = ((32, 1), (48, 4))
_BREADTH = Breadth(wide=Budget(pairs=8, links=12), narrow=Budget(pairs=3, links=4))
_SCHEDULE = Schedule(wide_steps=4, narrow_steps=5, restarts=1)
_SAME_POSE = 0.5  # Frobenius distance between rotations; about 20°

Pairs = Int[np.ndarray, "pairs 2"]
_BATCHES_PER_SAVE = 16  # for each worker; a second's work or so
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Packed(NamedTuple):
    """A fine and a coarse outline in one frame, as the compiled code takes them."""

    graphs: PaddedGraph  # the two, stacked
    cloud: Float[Array, "points k"]


def pack(outlines: list[ShapeGraph], nodes: int) -> Packed:
    graphs = stack([pad_graph(outline, Capacity(nodes, nodes)) for outline in outlines])
    return Packed._make([graphs, point_cloud(outlines[0])])


def relative_distance(distance: Array | float, empty: Array | float) -> Array | float:
    """2d / (d + d(G, ∅) + d(H, ∅)): 0 for equal graphs, and 1 if nothing matches."""
    return 2 * distance / (distance + empty + 1e-30)


class Trials(NamedTuple):
    """Which of three poses are tried: the given one, the likeliest, and the likeliest unlike it."""

    first: int
    last: int


def shape_distance(
    source: Packed, target: Packed, given: Float[Array, "k k"], metric: Metric, trials: Trials
) -> Float[Array, ""]:
    """The mean relative distance of the fine and the coarse outlines, at the fine ones' best pose.

    All poses have the handedness of the `given` rotation.
    """
    handedness = jnp.sign(jnp.linalg.det(given))
    poses, _ = likely_poses(source.cloud, target.cloud, handedness, _STAGES)
    rival = jnp.argmax(jnp.sum((poses.rotation - poses.rotation[0]) ** 2, (1, 2)) > _SAME_POSE**2)
    rotations = jnp.stack([given, poses.rotation[0], poses.rotation[rival]])
    shifts = jnp.stack([jnp.zeros(len(given)), poses.shift[0], poses.shift[rival]])
    last = jnp.minimum(trials.last, 1 + (rival > 0))

    # The coarse match is one more turn of the loop, so that the solver is compiled only once.
    def attempt(step: int, found: Float[Array, " 4"]) -> Float[Array, " 4"]:
        coarse = step > last
        trial = jnp.where(coarse, jnp.argmin(found[:3]), step)
        own, other = jax.tree.map(lambda both: both[1 * coarse], (source.graphs, target.graphs))
        moved = move(own, Pose(rotations[trial], shifts[trial]))
        match = solve(build_problem(moved, other, metric), jax.random.key(0), _SCHEDULE, _BREADTH)
        apart = graph_distance(moved, other, match, metric)
        return found.at[jnp.where(coarse, 3, step)].set(relative_distance(apart.total, apart.empty))

    found = jax.lax.fori_loop(trials.first, last + 2, attempt, jnp.full(4, jnp.inf))
    return jnp.minimum((found[:3].min() + found[3]) / 2, 1)


def batch_size() -> int:
    """Pairs to a call. It is fixed, so that one program serves a study of any size."""
    return 16 if jax.default_backend() == "cpu" else 1024


def shape_distances(
    outlines: Packed,
    pairs: Int[np.ndarray, "pairs 2"],
    rotations: Float[np.ndarray, "pairs k k"],
    metric: Metric,
    trials: Trials,
) -> Float[np.ndarray, " pairs"]:
    """`shape_distance` of up to `batch_size` pairs of the stacked outlines."""
    rows = np.arange(batch_size()) % len(pairs)
    sides = [jax.tree.map(lambda stacked, at=at: stacked[at], outlines) for at in pairs[rows].T]
    found = _in_one_call(*sides, rotations[rows].astype(np.float32), metric, trials)
    return np.asarray(found)[: len(pairs)]


@compiled
def _in_one_call(
    sources: Packed, targets: Packed, rotations: Array, metric: Metric, trials: Trials
) -> Float[Array, " pairs"]:
    # A CPU gathers faster for one pair at a time; an accelerator wants them all at once.
    return jax.lax.map(
        lambda pair: shape_distance(pair[0], pair[1], pair[2], metric, trials),
        (sources, targets, rotations),
        batch_size=None if jax.default_backend() == "cpu" else len(rotations),
    )


def distance_matrix(forms: Sequence[Form], settings: Settings) -> Float[np.ndarray, "N N"]:
    """The distance between every two forms."""
    above = np.triu(np.ones((len(forms), len(forms)), bool), 1)
    matrix = np.zeros(above.shape)
    matrix[above] = matrix.T[above] = pair_distances(forms, np.argwhere(above), settings)
    return matrix


def pair_distances(
    forms: Sequence[Form], pairs: Pairs, settings: Settings, title: str = "Pairs"
) -> Float[np.ndarray, " pairs"]:
    """The distance of each pair of forms. It does not depend on which of the two comes first."""
    places = np.argsort(sorted(range(len(forms)), key=lambda index: forms[index].rank))
    pairs = np.where(places[pairs[:, :1]] > places[pairs[:, 1:]], pairs[:, ::-1], pairs)
    values, keys = np.full(len(pairs), np.nan, np.float32), _keys(forms, pairs, settings)
    cache = Path(settings.cache) if settings.cache and is_leader() else None
    values = as_on_leader(look_up(cache, keys) if cache else values).copy()

    waiting = np.flatnonzero(np.isnan(values))
    sizes = np.array([len(form.graph.nodes) for form in forms])
    waiting = waiting[np.argsort(sizes[pairs[waiting, 1]], kind="stable")]
    work, batch = _batched(forms, settings) if _is_light(settings) else _singly(forms, settings)
    step = (
        batch
        * _BATCHES_PER_SAVE
        * jax.process_count()
        * int(as_on_leader(np.array(worker_count())))
    )
    done, show = len(pairs) - len(waiting), settings.progress and is_leader()
    with progress_bar(title, len(pairs), done=done, show=show) as advance:
        if done and len(waiting):
            advance(
                0, f"{done:,} pairs are known from an earlier run, and {len(waiting):,} are new."
            )
        for start in range(0, len(waiting), step):
            rows = waiting[start : start + step]
            values[rows] = on_all_hosts(work, pairs[rows], batch)
            if cache:
                record(cache, keys[rows], values[rows])
            advance(len(rows))
    return values.astype(float)


def _is_light(settings: Settings) -> bool:
    """Whether the batched registration of outlines can do all that the settings ask for."""
    special = settings.align == "deformable" or settings.effort == "best" or settings.separate_types
    usual = settings.method == "default" and settings.weights is None
    return settings.measure == "shape" and usual and not special


def _batched(forms: Sequence[Form], settings: Settings) -> tuple[Callable, int]:
    outlines = stack([pack(form.graphs, settings.detail) for form in forms])
    axes = np.array([form.axes for form in forms])
    # Points tell the poses of a flat network apart badly, and the directions of its curves well.
    by_turn = settings.align != "none" and axes.shape[1] == 2
    first = 0 if by_turn or settings.align == "none" else 1
    trials = Trials(first, first + (settings.align != "none" and settings.effort != "fast"))

    def work(pairs: Pairs) -> np.ndarray:
        rotations = axes[pairs[:, 1]].mT @ axes[pairs[:, 0]]  # to how the files lie
        for rotation, pair in zip(rotations, pairs, strict=True) if by_turn else ():
            if turns := best_turns(*(forms[index].graph for index in pair)):
                rotation[:] = turns[int(np.linalg.det(rotation) < 0)].pose.rotation
        return shape_distances(outlines, pairs, rotations, settings.metric, trials)

    return work, batch_size()


def _singly(forms: Sequence[Form], settings: Settings) -> tuple[Callable, int]:
    def distance(first: ShapeGraph, second: ShapeGraph) -> float:
        found = register(first, second, **settings.matching)
        if settings.measure == "raw":
            return found.distance
        return float(relative_distance(found.distance, found.empty_distance))

    def work(pairs: Pairs) -> np.ndarray:
        first, second = (forms[index] for index in pairs[0])
        if settings.mirror and first.handedness < 0:  # so that the side chosen makes no difference
            first, second = first.flipped(), second.flipped()
        return np.mean([*map(distance, first.sources, second.sources)], keepdims=True)

    return work, 1


def _keys(forms: Sequence[Form], pairs: Pairs, settings: Settings) -> UInt64[np.ndarray, " pairs"]:
    """A key for each pair, which changes with anything that its distance depends on."""
    terms = (__version__, settings.measure, settings.detail, settings.matching)
    weights = sorted(Path(settings.weights).rglob("*")) if settings.weights else []
    light = _is_light(settings)
    stamp = repr((terms, light or settings.mirror, [file.stat().st_mtime_ns for file in weights]))
    own = np.array([digest(stamp.encode(), *_contents(form)) for form in forms])
    return own[pairs[:, 0]] * _ODD + own[pairs[:, 1]]


def _contents(form: Form) -> list[np.ndarray]:
    parts = [(g.nodes, g.edges, g.curves, g.types, repr(g.soma).encode()) for g in form.sources]
    return [np.asarray(part) for graph in parts for part in graph]
