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

from sgm_jax.geometry.arrays import AnyArray, namespace, put, repeat, take
from sgm_jax.geometry.transforms import Pose
from sgm_jax.geometry.vectors import directions, norms, squared_distances, squares, turn

STATIONS = np.linspace(0, 1, 7, dtype=np.float32)  # shares of a route's length
_STRAIGHT = 1e-3  # a bow of less, as a share of the route's size, is a file's rounding
_GROUPS = 16  # into which the target's routes are dealt, to find their near ones without a sort
_BLOCK = 4_000_000  # comparisons at a time
_FAR = 1e3


class Voting(NamedTuple):
    """Tuned on altered cells, on crops, and on retinas traced twice."""

    queries: int = 1500  # the most routes of the source that seek their like
    proposals: int = 450
    guesses: int = 4
    size_weight: float = 0.12  # in a descriptor. Views may be framed differently, so it is low
    tip_weight: float = 0.2
    turn: tuple[float, float] = (0.4, 0.7)  # radians by which true proposals differ, in 2D and 3D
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
    """Distinct poses, best first, and the proposals that speak for each."""

    votes: Float[AnyArray, " guesses"]
    poses: Pose
    backers: Bool[AnyArray, "guesses proposals"]
    ends: Int[AnyArray, "2 proposals 2"]  # the nodes of each proposal in either graph

    def partners(self, guess: int, nodes: int) -> Int[np.ndarray, " nodes"]:
        """What a guess's backers say of the source's nodes. Of two, the likelier has its way."""
        own, other = self.ends[:, self.backers[guess]].reshape(2, -1)
        claimed, first = np.unique(own, return_index=True)
        return put(np.full(nodes, -1), claimed, other[first])


def stretches_of(
    ends: Int[AnyArray, "count 2"],
    stations: Float[AnyArray, "count stations k"],
    tips: Bool[AnyArray, "count 2"],
    shortest: float,
) -> Stretches:
    """Each route in both directions, in turn. One of RMS radius below `shortest` is not real."""
    xp, dimensions = namespace(stations), stations.shape[2]
    ends, points, tips = (
        xp.stack([rows, rows[:, ::-1]], axis=1).reshape(-1, *rows.shape[1:])
        for rows in (ends, stations, tips)
    )
    centres = points.mean(axis=1)
    points = points - centres[:, None]
    sizes, along = xp.sqrt(squares(points).mean(axis=1)), directions(points[:, -1] - points[:, 0])
    if dimensions == 2:
        axes, real = xp.stack([along, along[:, ::-1] * np.array([-1, 1])], axis=1), True
    else:
        across = xp.cross(along, points[:, 0])
        real, across = norms(across) > _STRAIGHT * sizes, directions(across)
        axes = xp.stack([along, xp.cross(across, along), across], axis=1)
    real &= (squares(along) > 0.5) & (sizes > shortest)
    sizes += 1e-30
    shapes = (axes @ points.mT / sizes[:, None, None]).reshape(-1, len(STATIONS) * dimensions)
    marks = xp.column_stack([VOTING.size_weight * xp.log(sizes), VOTING.tip_weight * tips, shapes])
    parts = centres, axes, 3 * sizes, marks
    return Stretches(ends, real, *(part.astype(xp.float32) for part in parts))


def whole_groups(count: int) -> int:
    return max(count + -count % _GROUPS, _GROUPS)


def vote(
    own: Stretches, other: Stretches, handedness: AnyArray, guesses: int = VOTING.guesses
) -> Guesses:
    """The likeliest poses. A `handedness` of -1 gives mirrored ones."""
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

    def guess(index: int, state: tuple[AnyArray, ...]) -> tuple[AnyArray, ...]:
        """The proposal of most votes, whose backers and their allies then leave the count."""
        votes, *found = state
        best = xp.argmax(votes)
        backers = agree[best] & (votes > 0.3 * votes[best])
        allies = backers.astype(support.dtype) @ agree.astype(support.dtype) > 0.1 * backers.sum()
        entries = zip(found, (votes[best], best, backers), strict=True)
        return xp.where(allies | backers, 0, votes), *(
            put(all_, index, one) for all_, one in entries
        )

    votes, none = xp.sqrt(support @ support.sum(axis=1)), xp.zeros(guesses, int)
    start = votes, 0.0 * none, none, xp.zeros((guesses, len(votes)), bool)
    _, tallies, winners, backers = repeat(xp, guesses, guess, start)
    return Guesses(tallies, poses.at(winners), backers, xp.stack([own.ends, other.ends]))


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
