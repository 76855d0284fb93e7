"""The evidence that two nodes are one, and that two routes between such pairs are one.

Every score is a log-likelihood ratio against chance.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from sgm_jax.registration.constraints import Rules
from sgm_jax.registration.deformable.routes import join, ranks, squares
from sgm_jax.registration.deformable.sighting import Shapes, Sighting
from sgm_jax.registration.deformable.tolerance import Mismatch, Tolerance
from sgm_jax.registration.deformable.warp import Forecast

_CERTAIN = 40.0  # the score of a pinned pair
_PRIORS = np.array([-0.8, -5.0, -2.0])  # of two forks, a fork and a tip, and two tips
_GROWING = np.array([0.4, 1.0, 1.5])  # added to those in a series
_ROOTS = 2.0  # for the two nodes where the tracings start
_LINK = 3.0  # for any link, as true pairs seldom lack them
_SKIP = 1.5  # for each node that a link passes through
_CHORD_WEIGHT = 0.6  # the places of its two ends have said part of this already
_BOW_AXES = 4  # the stations along a route are far from independent
_ARM_SHARPNESS = 6.0
_ARM_SHARE = 0.75  # of a true pair's edges, that the other graph has too
_DOUBT = 3.0  # a warp errs by more than it thinks, as its errors are not independent
_FINEST = 0.02  # of the usual edge: the least scatter that is believed

_NEAREST, _CANDIDATES = 10, 5  # of a node
_HOPELESS_PAIR, _HOPELESS_LINK = -8.0, 0.0
_SIEVE = 256


class Pairs(NamedTuple):
    """Nodes that may be one, in order."""

    nodes: Int[np.ndarray, "pairs 2"]
    scores: Float[np.ndarray, " pairs"]
    pinned: Bool[np.ndarray, " pairs"]
    place: Mismatch


class Links(NamedTuple):
    """Routes that may be one. Each joins two pairs, and leaves each by an arc of either graph."""

    pairs: Int[np.ndarray, "2 links"]
    source_arcs: Int[np.ndarray, "2 links"]
    target_arcs: Int[np.ndarray, "2 links"]
    scores: Float[np.ndarray, " links"]
    chord: Mismatch
    bow: Mismatch


def weigh(
    source: Sighting, target: Sighting, rules: Rules, forecast: Forecast, tolerance: Tolerance
) -> tuple[Pairs, Links]:
    """The pairs and links worth a thought, once the source is warped."""
    shapes = source.shapes_under(forecast.warp)
    pairs = _placed(source, target, _candidates(target, rules, forecast), forecast, tolerance)
    own, other = pairs.nodes.T
    scores = pairs.scores + _arm_scores(shapes.headings[own], target.shapes.headings[other])
    kept = np.flatnonzero(ranks(own, scores) < _CANDIDATES)
    pairs = Pairs(pairs.nodes[kept], scores[kept], pairs.pinned[kept], pairs.place.take(kept))
    return pairs, _links(source, target, shapes, pairs, tolerance)


def _candidates(target: Sighting, rules: Rules, forecast: Forecast) -> list[np.ndarray]:
    """The near pairs that the rules allow, and the pinned ones: both nodes, and which is which."""
    size = len(target.graph.nodes)
    nearest = target.tree.query(forecast.expected, range(1, min(_NEAREST, size) + 1))[1]
    keys = np.arange(len(nearest))[:, None] * size + nearest
    keys = keys[rules.source.nodes[:, None] & rules.target.nodes[nearest] != 0]
    pinned, forbidden = rules.pinned @ [size, 1], rules.forbidden @ [size, 1]
    keys = np.sort(np.concatenate([keys[~np.isin(keys, forbidden)], pinned]))
    return [*np.divmod(keys, size), np.isin(keys, pinned)]


def _placed(
    source: Sighting,
    target: Sighting,
    candidates: list[np.ndarray],
    forecast: Forecast,
    tolerance: Tolerance,
) -> Pairs:
    """The candidates that have a hope, scored by where their nodes lie."""
    (own, other, pinned), dimensions = candidates, target.graph.nodes.shape[1]
    tips = np.add(source.tips[own], target.tips[other], dtype=int)
    place = Mismatch(
        squares(forecast.expected[own] - target.graph.nodes[other]) / dimensions,
        np.column_stack([tips < 2, tips == 2, source.twigs[own] * target.twigs[other]]),
        _DOUBT * forecast.doubt[own] + (_FINEST * target.spacing) ** 2,
        dimensions,
    )
    crowding = source.crowding[own] - dimensions * np.log(forecast.warp.pose.scale)
    by_chance = (crowding + target.crowding[other] + dimensions * np.log(2 * np.pi)) / 2
    scores = place.log_density(tolerance.place) - by_chance
    scores += (_PRIORS + source.growing * _GROWING)[tips]
    scores += _ROOTS * (source.roots[own] & target.roots[other])
    scores[pinned] = _CERTAIN
    kept = np.flatnonzero(scores > _HOPELESS_PAIR)
    return Pairs(np.column_stack([own, other])[kept], scores[kept], pinned[kept], place.take(kept))


def _arm_scores(
    own: Float[np.ndarray, "pairs arms k"], other: Float[np.ndarray, "pairs arms k"]
) -> Float[np.ndarray, " pairs"]:
    """How well the edges that leave two nodes point the same ways, by von Mises and Fisher."""
    present = squares(own).T > 0, squares(other).T > 0
    cosines = np.ascontiguousarray((own @ other.transpose(0, 2, 1)).transpose(1, 2, 0))
    peak = np.sqrt(2 * np.pi * _ARM_SHARPNESS) if own.shape[2] == 2 else 2 * _ARM_SHARPNESS
    total = np.zeros(len(own))
    for side in (0, 1):
        rivals = np.maximum(present[1 - side].sum(axis=0), 1)
        alike = peak / rivals * np.exp(_ARM_SHARPNESS * (cosines.max(axis=1 - side) - 1))
        total += np.sum(present[side] * np.log(1 - _ARM_SHARE + _ARM_SHARE * alike), axis=0)
    return total / 2


def _links(
    source: Sighting, target: Sighting, shapes: Shapes, pairs: Pairs, tolerance: Tolerance
) -> Links:
    own, other, starts, ends = _routes_between(source, target, pairs)
    lengths, ones = target.routes.lengths[other] ** 2, np.ones(len(own))
    dimensions, floor = target.graph.nodes.shape[1], (_FINEST * target.spacing) ** 2 * ones
    chords = shapes.chords.take(own, axis=0) - target.shapes.chords.take(other, axis=0)
    chord = Mismatch(
        squares(chords) / dimensions, np.column_stack([ones, lengths]), floor, dimensions
    )
    bows = shapes.bows.take(own, axis=0), target.shapes.bows.take(other, axis=0)
    bent, unlike = (
        np.array([sum(map(squares, bows)), squares(bows[0] - bows[1])]) / bows[0].shape[1]
    )
    bow = Mismatch(unlike, np.column_stack([ones, lengths, bent]), floor / 4, _BOW_AXES)

    # By chance, chords differ as their ends scatter, and bows by as much as they are bent.
    scatter = pairs.place.variances(tolerance.place)
    scatter = np.maximum(scatter[starts] + scatter[ends], chord.variances(tolerance.chord))
    scores = _CHORD_WEIGHT * chord.log_ratio(tolerance.chord, scatter)
    scores += bow.log_ratio(tolerance.bow, bent + bow.variances(tolerance.bow))
    scores += _LINK - _SKIP * (source.routes.sizes[own] + target.routes.sizes[other] - 2)

    kept = np.flatnonzero(scores > _HOPELESS_LINK)
    arcs = source.routes.end_arcs[:, own[kept]], target.routes.end_arcs[:, other[kept]]
    joined = np.stack([starts[kept], ends[kept]])
    return Links(joined, *arcs, scores[kept], chord.take(kept), bow.take(kept))


def _routes_between(source: Sighting, target: Sighting, pairs: Pairs) -> list[np.ndarray]:
    """The routes of the source and of the target whose tails are a pair and whose heads are.

    Returns both routes, and both pairs.
    """
    size = len(target.graph.nodes)
    forwards = np.flatnonzero(source.routes.tails < source.routes.heads)
    own, starts = join(source.routes.tails[forwards], pairs.nodes[:, 0])
    own = forwards[own]
    rows, other = join(pairs.nodes[starts, 1], target.routes.tails)

    # Few pass this sieve but those that are sought, and it is far quicker than the search.
    sieve = np.zeros(len(source.graph.nodes) * _SIEVE, bool)
    sieve[pairs.nodes[:, 0] * _SIEVE + pairs.nodes[:, 1] % _SIEVE] = True
    holes = (source.routes.heads[own] * _SIEVE)[rows] + (target.routes.heads % _SIEVE)[other]
    found = np.flatnonzero(sieve[holes])
    own, other, starts = own[rows[found]], other[found], starts[rows[found]]

    keys = np.append(pairs.nodes @ [size, 1], np.iinfo(int).max)
    wanted = source.routes.heads[own] * size + target.routes.heads[other]
    ends = np.searchsorted(keys, wanted)
    found = (keys[ends] == wanted) & (source.route_kinds[own] & target.route_kinds[other] != 0)
    return [own[found], other[found], starts[found], ends[found]]
