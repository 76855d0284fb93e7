"""Pose voting: first guesses at a pose, from stretches of curve that have one shape in both graphs.

Each route has axes of its own, along its chord and towards its bow, and a descriptor: its stations
as seen along those axes. Two routes whose descriptors are much more alike than others (the ratio
test of Lowe, 2004) propose the similarity that takes the one's axes to the other's. Chance ones
scatter, and true ones agree with each other, even where the views are bent or overlap only in part.
With A the matrix of their agreement, the votes are √(A A 1): two steps towards its leading
eigenvector (Leordeanu and Hebert, 2005).
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from sgm_jax.geometry.arrays import AnyArray, namespace, put, repeat, segment_max, take
from sgm_jax.geometry.transforms import Pose
from sgm_jax.geometry.vectors import directions, squared_distances, squares, turn
from sgm_jax.registration.deformable.descriptors import STATIONS, Descriptors, padded_rows

_GROUPS = 16  # into which the target's routes are dealt, to find their near ones without a sort
_BLOCK = 4_000_000  # comparisons at a time
_FAR = 1e3


class Voting(NamedTuple):
    """Tuned on altered cells, on crops, and on retinas traced twice."""

    queries: int = 1500  # the most routes of the source that seek their like
    proposals: int = 450
    guesses: int = 4
    size_weight: float = (
        0.12  # in a descriptor: views may be framed differently, so size says little
    )
    tip_weight: float = 0.2
    turn: tuple[float, float] = (
        0.4,
        0.7,
    )  # the radians by which true proposals differ, in 2D and 3D
    stretch: float = 0.35  # likewise, their log scales
    drift: float = 0.3  # and their shifts, as a share of the distance between them


VOTING = Voting()


class Stretches(NamedTuple):
    """Routes, each in one direction."""

    ends: Int[AnyArray, "count 2"]
    real: Bool[AnyArray, " count"]  # long and bent enough to have axes
    centres: Float[AnyArray, "count k"]
    axes: Float[AnyArray, "count k k"]  # rows: along the chord, towards the bow, and across
    sizes: Float[AnyArray, " count"]
    marks: Float[AnyArray, "count marks"]  # the descriptor; the last axis has the last entries

    def take(self, chosen: AnyArray) -> "Stretches":
        return Stretches._make(take(field, chosen) for field in self)


class Guesses(NamedTuple):
    """Distinct poses, best first, and the partners of the source's nodes that speak for each."""

    votes: Float[AnyArray, " guesses"]
    poses: Pose
    partners: Int[AnyArray, "guesses n"]


def stretches_of(view: Descriptors) -> tuple[Stretches, Stretches]:
    """The routes that a view proposes as the source, and all in both directions as the target."""
    routes, (count, stations, dimensions) = view.routes, view.routes.stations.shape
    ends = np.stack([routes.ends, routes.ends[:, ::-1]], axis=1).reshape(-1, 2)
    points = np.stack([routes.stations, routes.stations[:, ::-1]], axis=1)
    centres = np.repeat(routes.stations.mean(axis=1), 2, axis=0)
    points = points.reshape(-1, stations, dimensions) - centres[:, None]
    along = directions(points[:, -1] - points[:, 0])
    if dimensions == 2:
        axes = np.stack([along, along[:, ::-1] * [-1, 1]], axis=1)
    else:
        across = directions(np.cross(along, points[:, 0]))
        axes = np.stack([along, np.cross(across, along), across], axis=1)
    sizes = np.sqrt(squares(points).mean(axis=1)) + 1e-30
    shapes = (axes @ points.mT / sizes[:, None, None]).reshape(2 * count, stations * dimensions)
    tips, scale = VOTING.tip_weight * view.nodes.tips[ends], VOTING.size_weight * np.log(sizes)
    real = (squares(axes[:, -1]) > 0.5) & (sizes > 0.1 * view.spacing)
    parts = centres, axes, 3 * sizes, np.column_stack([scale, tips, shapes])
    found = Stretches(ends, real, *(part.astype(np.float32) for part in parts))
    queries = np.arange(0, 2 * count, 2 * (count // VOTING.queries + 1))
    return padded_rows(found.take(queries), len(queries) or 1), padded_rows(
        found, whole_groups(2 * count)
    )


def whole_groups(count: int) -> int:
    return max(count + -count % _GROUPS, _GROUPS)


def vote(own: Stretches, other: Stretches, handedness: AnyArray, nodes: AnyArray) -> Guesses:
    """The likeliest poses. A `handedness` of -1 gives mirrored ones. `nodes` are the source's."""
    xp, dimensions = namespace(own.marks), own.centres.shape[1]
    last = np.arange(own.marks.shape[1]) >= own.marks.shape[1] - len(STATIONS)
    side = xp.asarray(handedness, xp.float32)
    axes = own.axes * xp.where(np.arange(dimensions)[:, None] == dimensions - 1, side, 1)
    own, other = _look_alikes(
        own._replace(axes=axes, marks=own.marks * xp.where(last, side, 1)), other
    )
    real = own.real & other.real
    rotations, scales = (
        other.axes.mT @ own.axes,
        xp.where(real, other.sizes / (own.sizes + 1e-30), 1),
    )
    poses = Pose(rotations, other.centres - scales[:, None] * turn(rotations, own.centres), scales)
    agree, apart = _agreement(own, other, poses)
    agree &= real[:, None] & real
    # Routes that overlap agree whether they are right or wrong.
    support = agree * xp.minimum(apart / ((own.sizes[:, None] + own.sizes) ** 2 + 1e-30), 1)
    seniority = xp.arange(2 * len(real), 0, -1)  # of two partners for a node, the likelier wins

    def guess(index: int, state: tuple[AnyArray, ...]) -> tuple[AnyArray, ...]:
        """The proposal of most votes, whose backers and their allies then leave the count."""
        votes, tallies, winners, partners = state
        best = xp.argmax(votes)
        backers = agree[best] & (votes > 0.3 * votes[best])
        claims = xp.where(xp.repeat(backers, 2), seniority, 0)
        claims = segment_max(claims, own.ends.ravel(), len(nodes), 0)
        found = xp.append(other.ends.ravel(), -1)[len(seniority) - claims]
        allies = backers.astype(support.dtype) @ agree.astype(support.dtype) > 0.1 * backers.sum()
        left = xp.where(allies | backers, 0, votes)
        return (
            left,
            put(tallies, index, votes[best]),
            put(winners, index, best),
            put(partners, index, found),
        )

    none = xp.zeros(VOTING.guesses, int)
    start = (
        xp.sqrt(support @ support.sum(axis=1)),
        0.0 * none,
        none,
        xp.full((len(none), len(nodes)), -1),
    )
    _, tallies, winners, partners = repeat(xp, VOTING.guesses, guess, start)
    return Guesses(tallies, poses.at(winners), partners)


def _look_alikes(own: Stretches, other: Stretches) -> tuple[Stretches, Stretches]:
    """Pairs of stretches that are much more like each other than like the rest, best first."""
    xp, nearest, ratios = namespace(own.marks), [], []
    marks, step = xp.where(other.real[:, None], other.marks, _FAR), _BLOCK // len(other.real) + 1
    for start in range(0, len(own.real), step):
        apart = squared_distances(marks, own.marks[start : start + step])
        apart = apart.reshape(-1, _GROUPS, apart.shape[1])
        least = apart.min(axis=0) + 1e-4
        group = xp.argmin(least, axis=0)
        member = xp.argmin(xp.take_along_axis(apart, group[None, None], axis=1)[:, 0], axis=0)
        nearest.append(member * _GROUPS + group)
        ratios.append(least.min(axis=0) * xp.exp(-xp.log(xp.clip(least, 1e-5, 1)).mean(axis=0)))
    order = xp.argsort(xp.where(own.real, xp.concatenate(ratios), np.inf), stable=True)
    chosen = order[: VOTING.proposals]
    return own.take(chosen), other.take(take(xp.concatenate(nearest), chosen))


def _agreement(own: Stretches, other: Stretches, poses: Pose) -> tuple[AnyArray, AnyArray]:
    """Whether each two proposals could both be true, and the square of how far apart they lie."""
    xp, (count, dimensions) = namespace(own.centres), own.centres.shape
    flat, sizes = poses.rotation.reshape(count, -1), xp.log(poses.scale)
    alike = flat @ flat.T > dimensions - 2 + 2 * math.cos(VOTING.turn[dimensions - 2])
    alike &= xp.abs(sizes[:, None] - sizes) < VOTING.stretch
    apart = xp.maximum(squared_distances(own.centres, own.centres), 0)
    # Row i is how far each centre lands from its goal under proposal i.
    maps = xp.concatenate([poses.scale[:, None, None] * poses.rotation, poses.shift[..., None]], 2)
    places = xp.column_stack([own.centres, xp.ones_like(sizes)]).T
    misses = sum(
        (maps[:, axis] @ places - other.centres[:, axis]) ** 2 for axis in range(dimensions)
    )
    reach = (VOTING.drift * poses.scale)[:, None] * (xp.sqrt(apart) + own.sizes[:, None] / 3)
    return alike & (misses <= reach**2), apart
