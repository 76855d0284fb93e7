"""The association graph of two views of one structure, whose gains are log-likelihood ratios.

A pair is two nodes that may be one, and a link two routes between such pairs that may be one. For
a difference x with d axes and a variance v, the ratio against chance is

    log t(x; v) − log (the density of such a difference between unrelated parts)

where t is Student's density. v is a weighted sum of a few terms, such as 1 and a route's squared
length. The weights are the noise model, which is learned from the pair of graphs at hand. So two
tracings of one image are held to a fraction of a vessel's width, and a moving cell to a fraction
of a branch.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from sgm_jax.geometry.arrays import AnyArray, find, namespace, repeat, stored, take
from sgm_jax.geometry.components import edge_keys
from sgm_jax.geometry.polylines import points_at
from sgm_jax.geometry.vectors import directions, dots, squares
from sgm_jax.geometry.warp import Basis, Prediction, Warp
from sgm_jax.matching.association import Association
from sgm_jax.matching.numerics import select_best
from sgm_jax.matching.problem import FORBIDDEN
from sgm_jax.registration.constraints import Constraints
from sgm_jax.registration.deformable.descriptors import Descriptors, Nodes
from sgm_jax.registration.deformable.routes import shared_kinds
from sgm_jax.registration.voting import STATIONS


class Likelihood(NamedTuple):
    """Scores are in nats. Tuned on altered cells and on retinas traced twice."""

    priors: tuple[float, ...] = (-0.8, -5.0, -2.0)  # of two forks, a fork and a tip, and two tips
    growing: tuple[float, ...] = (0.4, 1.0, 1.5)  # added to those in a series, where tips move
    roots: float = 2.0  # for the two nodes where the tracings start
    link: float = 3.0  # for any link, as true pairs seldom lack them
    skip: float = 1.5  # taken off for each node that a link passes through
    chord_weight: float = 0.6  # the places of its two ends have said part of this already
    bow_axes: int = 4  # the stations along a route are far from independent
    arm_sharpness: float = 6.0  # κ of von Mises and Fisher, for the edges that leave a node
    arm_share: float = 0.75  # of a true pair's edges, that the other graph has too
    overconfidence: float = 3.0  # a warp errs by more than it thinks, as its errors are related
    finest: float = 0.02  # of the usual edge: the least scatter that is believed
    tails: int = 4  # the degrees of freedom of Student's distribution
    hopeless: float = -8.0  # a pair whose place scores less is dropped, and so is a link below 0
    nearest: int = 10  # nodes are looked at for each,
    candidates: int = 5  # and so many stay
    links: tuple[int, int] = (40, 12)  # for each node: those that are looked at, and that stay


MODEL = Likelihood()


class NoiseModel(NamedTuple):
    """Variances, as weights on the `terms` of a `Mismatch`."""

    place: Float[AnyArray, " 3"]  # of a fork, of a tip, and of a tip by its twig's length
    chord: Float[AnyArray, " 2"]  # of any route, and by its length
    bow: Float[AnyArray, " 3"]  # of any route, by its length, and by how bent it is


def first_noise(scatter: Float[AnyArray, ""]) -> NoiseModel:
    """A generous model, for partners that lie about `scatter` apart along each axis."""
    xp, square = namespace(scatter), scatter**2
    return NoiseModel(
        place=xp.asarray([square, square, 0.1**2]),
        chord=xp.asarray([square / 8, 0.15**2]),
        bow=xp.asarray([square / 100, 0.02**2, 0.3**2]),
    )


class Mismatch(NamedTuple):
    """Squared differences for each axis, and the quantities that their variance grows with."""

    squares: Float[AnyArray, " count"]
    terms: Float[AnyArray, "terms count"]
    known: Float[AnyArray, " count"]  # variance that is there whatever the noise
    axes: int

    def take(self, at: Int[AnyArray, " chosen"]) -> "Mismatch":
        terms = namespace(at).stack([take(term, at) for term in self.terms])
        return Mismatch(take(self.squares, at), terms, take(self.known, at), self.axes)

    def variances(self, noise: AnyArray) -> Float[AnyArray, " count"]:
        return self.known + dots(self.terms.T, noise)

    def log_density(self, noise: AnyArray) -> Float[AnyArray, " count"]:
        """Of Student's distribution, less the constant of the normal one."""
        xp, variances = namespace(self.squares), self.variances(noise)
        surprise = xp.log1p(self.axes * self.squares / (MODEL.tails * variances))
        return -(self.axes * xp.log(variances) + (MODEL.tails + self.axes) * surprise) / 2

    def log_ratio(self, noise: AnyArray, by_chance: AnyArray) -> Float[AnyArray, " count"]:
        """The density against that of a usual difference under a variance of `by_chance`."""
        return self.log_density(noise) + self.axes / 2 * (namespace(by_chance).log(by_chance) + 1)

    def refitted(self, start: AnyArray, weights: Float[AnyArray, " count"]) -> AnyArray:
        """Noise under which the differences of these weights are likelier, by steps of EM.

        Each weight is scaled by the mean ratio of square to variance where its term has a share.
        `start` counts as half an observation.
        """
        weights = weights * (weights > 0.05)

        def step(_: int, noise: AnyArray) -> AnyArray:
            variances = self.variances(noise)
            ratios = self.squares / variances
            ratios *= (MODEL.tails + self.axes) / (MODEL.tails + self.axes * ratios)
            shares = weights / variances
            seen, expected = self.terms @ (shares * ratios), self.terms @ shares
            return (noise**2 * seen + start / 2) / (noise * expected + 1 / 2)

        return repeat(namespace(weights), 4, step, start)


class Views(NamedTuple):
    """Two graphs, and what stays the same from round to round."""

    source: Descriptors
    target: Descriptors
    constraints: Constraints
    basis: Basis  # of warps of the source


class Evidence(NamedTuple):
    """Node i of the source is in the pairs from i · candidates on."""

    association: Association  # its arcs are directed routes
    exits: tuple[AnyArray, AnyArray]  # the arc of either graph by which each link leaves each pair
    place: Mismatch  # of each pair
    chord: Mismatch  # of each link
    bow: Mismatch


def weigh(
    views: Views, prediction: Prediction, nearest: AnyArray, noise: NoiseModel, growing: AnyArray
) -> Evidence:
    """The pairs among each node's `nearest` that are worth a thought, and their links."""
    (source, target, constraints, _), xp = views, namespace(nearest)
    count, width = nearest.shape
    pinned = constraints.pinned[:, None]
    other = xp.where(pinned, constraints.partners[:, None], nearest).ravel()
    own, pinned = xp.repeat(xp.arange(count), width), (pinned & (np.arange(width) == 0)).ravel()
    place, scores = _places(views, prediction, own, other, noise, growing)
    free = take(constraints.node_kinds[0], own) != 0
    hopeful = pinned | free & constraints.permit(own, other) & (scores > MODEL.hopeless)
    scores += _arm_scores(source.nodes, target.nodes, prediction.warp, other.reshape(count, -1))
    scores = xp.where(hopeful, xp.where(pinned, 0, scores), FORBIDDEN)

    best = xp.argsort(-scores.reshape(count, -1), axis=1, stable=True)[:, : MODEL.candidates]
    kept = (width * xp.arange(count)[:, None] + best).ravel()
    pairs = [take(values, kept) for values in (own, other, scores, hopeful)]
    return _linked(views, prediction.warp, pairs, place.take(kept), noise)


def _places(
    views: Views,
    prediction: Prediction,
    own: Int[AnyArray, " pairs"],
    other: Int[AnyArray, " pairs"],
    noise: NoiseModel,
    growing: AnyArray,
) -> tuple[Mismatch, Float[AnyArray, " pairs"]]:
    """How far the nodes lie from where the warp expects them, and what that says."""
    source, target, xp = views.source.nodes, views.target.nodes, namespace(own, other)
    dimensions = target.places.shape[1]
    tips = 1 * take(source.tips, own) + take(target.tips, other)
    twigs = take(source.twigs, own) * take(target.twigs, other)
    place = Mismatch(
        squares(take(prediction.expected, own) - take(target.places, other)) / dimensions,
        xp.stack([tips < 2, tips == 2, twigs]),
        MODEL.overconfidence * take(prediction.variance, own) + _floor(views),
        dimensions,
    )
    crowding = take(source.crowding, own) - dimensions * xp.log(prediction.warp.pose.scale)
    by_chance = (crowding + take(target.crowding, other) + dimensions * np.log(2 * np.pi)) / 2
    priors = take(xp.asarray(MODEL.priors) + growing * xp.asarray(MODEL.growing), tips)
    priors += MODEL.roots * (take(source.roots, own) & take(target.roots, other))
    return place, place.log_density(noise.place) - by_chance + priors


def _floor(views: Views) -> Float[AnyArray, ""]:
    return (MODEL.finest * views.target.spacing) ** 2


def _arm_scores(
    source: Nodes, target: Nodes, warp: Warp, partners: Int[AnyArray, "n width"]
) -> Float[AnyArray, " pairs"]:
    """How well the edges that leave two nodes point the same ways, by von Mises and Fisher."""
    xp, sharpness = namespace(partners), MODEL.arm_sharpness
    moved = warp.apply(xp.concatenate([source.places[:, None], source.arms], axis=1))
    own = source.has_arm[..., None] * directions(moved[:, 1:] - moved[:, :1])
    other = target.has_arm[..., None] * directions(target.arms - target.places[:, None])
    # Arms and axes lead, so that every step runs along all pairs at once.
    own = xp.repeat(own.transpose(2, 1, 0), partners.shape[1], axis=2)
    other = stored(xp.take(other.transpose(2, 1, 0), partners.ravel(), axis=2, mode="clip"))
    cosines: AnyArray = sum(one[:, None] * two for one, two in zip(own, other, strict=True))
    present = [xp.any(arms != 0, axis=0) for arms in (own, other)]
    peak, total = np.sqrt(2 * np.pi * sharpness) if len(own) == 2 else 2 * sharpness, 0
    for side in (0, 1):
        rivals = xp.maximum(present[1 - side].sum(axis=0), 1)
        alike = peak / rivals * xp.exp(sharpness * (cosines.max(axis=1 - side) - 1))
        total += xp.sum(present[side] * xp.log(1 - MODEL.arm_share * (1 - alike)), axis=0)
    return total / 2


def _linked(
    views: Views, warp: Warp, pairs: list[AnyArray], place: Mismatch, noise: NoiseModel
) -> Evidence:
    """The association graph of these pairs: both nodes, the score and the mask of each."""
    (source, target, *_), xp = views, namespace(place.squares)
    size = source.nodes.real.sum() + target.nodes.real.sum()
    room = len(source.nodes.real) + len(target.nodes.real)
    own, other, ends, real = _routes_between(views, pairs, size, room)
    stations = warp.pose.apply(source.routes.stations)
    stations += points_at(warp.bends(source.knots), source.routes.on_knots)
    both_ways = xp.concatenate([target.routes.stations, target.routes.stations[:, ::-1]])
    (own_chords, own_bows), (chords, bows) = _chords_and_bows(stations), _chords_and_bows(both_ways)
    lengths = take(xp.tile(target.routes.lengths, 2), other)
    skips = take(xp.tile(target.routes.skips, 2), other)
    ones, dimensions = xp.ones_like(lengths), stations.shape[2]
    unlike = squares(take(own_chords, own) - take(chords, other)) / dimensions
    chord = Mismatch(unlike, xp.stack([ones, lengths**2]), _floor(views) * ones, dimensions)
    unlike = squares(take(own_bows, own) - take(bows, other)) / bows.shape[1]
    bent = (take(squares(own_bows), own) + take(squares(bows), other)) / bows.shape[1]
    bow = Mismatch(unlike, xp.stack([ones, lengths**2, bent]), chord.known / 4, MODEL.bow_axes)

    # By chance, chords differ as their ends scatter, and bows by as much as they are bent.
    scatter = take(place.variances(noise.place), ends)
    scatter = xp.maximum(scatter[0] + scatter[1], chord.variances(noise.chord))
    scores = MODEL.chord_weight * chord.log_ratio(noise.chord, scatter)
    scores += bow.log_ratio(noise.bow, bent + bow.variances(noise.bow))
    scores += MODEL.link - MODEL.skip * (take(source.routes.skips, own) + skips)

    worth = xp.where(real & (scores > 0), scores + take(pairs[2], ends).sum(axis=0), -np.inf)
    kept, real = select_best(worth, MODEL.links[1] * size // 2, MODEL.links[1] * room // 2)
    arcs = xp.concatenate([target.routes.end_arcs, target.routes.end_arcs[:, ::-1]])
    own, other, counts = take(own, kept), take(other, kept), (len(stations), len(both_ways))
    exits = take(source.routes.end_arcs, own).T, take(arcs, other).T
    back = (other + counts[1] // 2) % max(counts[1], 1)
    arcs = xp.stack([own, own + counts[0]]), xp.stack([other, back])
    links = take(ends.T, kept).T, *arcs, xp.where(real, take(scores, kept), 0), real
    graph = Association._make([*pairs, *links])
    return Evidence(graph, exits, place, chord.take(kept), bow.take(kept))


def _chords_and_bows(stations: Float[AnyArray, "routes stations k"]) -> tuple[AnyArray, AnyArray]:
    """Each route's vector from end to end, and how its inner stations stand off that."""
    chords, (count, points, dimensions) = stations[:, -1] - stations[:, 0], stations.shape
    bows = stations[:, 1:-1] - stations[:, :1] - STATIONS[1:-1, None] * chords[:, None]
    return chords, bows.reshape(count, (points - 2) * dimensions)


def _routes_between(
    views: Views, pairs: list[AnyArray], size: AnyArray, room: int
) -> tuple[AnyArray, AnyArray, Int[AnyArray, "2 links"], Bool[AnyArray, " links"]]:
    """The routes of the source and of the target whose tails are a pair and whose heads are.

    Returns both routes, both pairs and a mask. The target's route is counted on from the number of
    its routes if it is walked backwards.
    """
    (source, target, constraints, _), xp = views, namespace(*pairs)
    count, others = len(source.nodes.real), len(target.nodes.real)
    partners, scores, hopeful = (values.reshape(count, -1).T for values in pairs[1:])
    width, (tails, heads) = len(partners), source.routes.ends.T
    partners, scores = xp.where(hopeful, partners, -1), xp.where(hopeful, scores, -np.inf)
    near, far = partners[:, None, tails], partners[None, :, heads]
    wanted = xp.minimum(near, far) * others + xp.maximum(near, far)  # negative without a pair
    keys = xp.where(target.routes.real, edge_keys(target.routes.ends, others), others**2)
    found = find(keys, wanted)
    joined = (found >= 0) & source.routes.real
    worth = xp.where(joined, scores[:, None, tails] + scores[:, heads], -np.inf)
    at, real = select_best(worth.ravel(), MODEL.links[0] * size // 2, MODEL.links[0] * room // 2)

    slots, own = xp.divmod(at, max(len(tails), 1))
    ends = width * take(source.routes.ends, own).T + xp.stack(xp.divmod(slots, width))
    other = xp.maximum(take(found.ravel(), at), 0)
    if kinds := constraints.edge_kinds:
        own_kinds = take(shared_kinds(source.routes.edges, kinds[0]), own)
        real &= own_kinds & take(shared_kinds(target.routes.edges, kinds[1]), other) != 0
    backwards = xp.greater(*take(pairs[1], ends))
    return own, other + len(keys) * backwards, ends, real
