"""Pose, warp and match of two views of one structure, found together.

Each round weighs the evidence under the present warp, turns it into probabilities, and refits the
warp and the tolerance to those. Several first guesses get a short trial, and the best goes on.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.registration.constraints import Rules
from sgm_jax.registration.deformable.beliefs import believe, likeliest
from sgm_jax.registration.deformable.evidence import Links, Pairs, weigh
from sgm_jax.registration.deformable.guesses import guess_poses
from sgm_jax.registration.deformable.routes import squares
from sgm_jax.registration.deformable.sighting import Sighting
from sgm_jax.registration.deformable.tolerance import Tolerance, first_tolerance
from sgm_jax.registration.deformable.warp import Basis, Forecast, fit_warp, unbent
from sgm_jax.registration.result import Similarity

_CAUTION = 1.5  # the scores count some evidence twice
_CONVINCING = np.array([4, 120])  # evidence: for each pair, and more
_GUESSES = 4
_MOST_ROUNDS = 16


class Views(NamedTuple):
    """What stays the same from round to round."""

    source: Sighting
    target: Sighting
    rules: Rules
    basis: Basis


class Start(NamedTuple):
    forecast: Forecast
    tolerance: Tolerance


class Estimate(NamedTuple):
    """Pairs of nodes with their probabilities, and the start that they give the next round."""

    pairs: Pairs
    links: Links
    chances: Float[np.ndarray, " pairs"]
    evidence: float  # the expected log-likelihood ratio of the match against chance
    start: Start

    @property
    def pose(self) -> Similarity:
        return self.start.forecast.warp.pose


def fit_deformably(
    views: Views, poses: Sequence[Similarity], *, mirror: bool, steadiness: float
) -> tuple[Estimate, bool]:
    """The best estimate, and whether a mirrored one that was not allowed is far better.

    `poses` are tried unless the shapes alone give a convincing answer. Turning away from the
    first of them costs up to `steadiness` in evidence.
    """

    def merit(estimate: Estimate) -> float:
        turn = np.sum((estimate.pose.rotation - poses[0].rotation) ** 2) / 8
        return estimate.evidence - steadiness * turn

    tried, mirrored = _trials(views, _from_shapes(views, 1)), []
    if mirror or not any(map(_convincing, tried)):
        mirrored = _trials(views, _from_shapes(views, -1))
    tried += mirrored * mirror
    if not any(map(_convincing, tried)):
        tried += _trials(views, _from_poses(views, poses))
    best = _settled(views, max(tried, key=merit))
    better = [estimate for estimate in mirrored if estimate.evidence > 2 * best.evidence]
    return best, not mirror and any(map(_convincing, better))


def improve(views: Views, start: Start) -> Estimate:
    """One round."""
    pairs, links = weigh(views.source, views.target, views.rules, *start)
    beliefs = believe(pairs, links, _CAUTION)
    chosen = likeliest(pairs.nodes, beliefs.pairs, 0.2)
    near = start.forecast.warp.pose
    forecast = forecast_from(views, pairs.nodes[chosen], beliefs.pairs[chosen], near)
    tolerance = Tolerance(
        pairs.place.refitted(start.tolerance.place, beliefs.pairs),
        links.chord.refitted(start.tolerance.chord, beliefs.links),
        links.bow.refitted(start.tolerance.bow, beliefs.links),
    )
    evidence = beliefs.pairs @ (pairs.scores * ~pairs.pinned) + beliefs.links @ links.scores
    return Estimate(pairs, links, beliefs.pairs, float(evidence), Start(forecast, tolerance))


def forecast_from(
    views: Views,
    pairs: Int[np.ndarray, "pairs 2"],
    weights: Float[np.ndarray, " pairs"],
    near: Similarity,
) -> Forecast:
    """The warp of the source that these pairs of nodes call for."""
    points = views.source.graph.nodes
    goals, trust = near.apply(points), np.zeros(len(points))
    goals[pairs[:, 0]], trust[pairs[:, 0]] = views.target.graph.nodes[pairs[:, 1]], weights
    return fit_warp(views.basis, points, goals, trust, near)


def _trials(views: Views, starts: Iterable[Start]) -> list[Estimate]:
    """Two rounds from each start, until one convinces."""
    estimates = []
    for start in starts:
        estimates.append(improve(views, improve(views, start).start))
        if _convincing(estimates[-1]):
            break
    return estimates


def _convincing(estimate: Estimate) -> bool:
    """Whether it is so far beyond chance that no other pose need be tried."""
    return bool(estimate.evidence > _CONVINCING @ [estimate.chances.sum(), 1])


def _settled(views: Views, estimate: Estimate) -> Estimate:
    """Rounds until the evidence has stopped growing."""
    for count in range(_MOST_ROUNDS):
        before, estimate = estimate.evidence, improve(views, estimate.start)
        if count >= 1 and estimate.evidence - before < 0.01 * abs(before):
            break
    return estimate


def _from_shapes(views: Views, handedness: int) -> Iterator[Start]:
    guesses = guess_poses(views.source, views.target, handedness, _GUESSES)
    for guess in guesses:
        if guess.votes >= 0.5 * guesses[0].votes:
            yield _from_pairs(views, guess.pairs, guess.pose)


def _from_poses(views: Views, poses: Sequence[Similarity]) -> list[Start]:
    """A start at each pose, and one from the pinned pairs if they are enough to give a pose."""
    starts, nearest = [], views.target.tree
    for pose in poses:
        forecast = unbent(pose, views.source.graph.nodes)
        starts.append(_start(views, forecast, nearest.query(forecast.expected)[0]))
    if len(views.rules.pinned) >= len(poses[0].shift):
        starts.append(_from_pairs(views, views.rules.pinned, poses[0]))
    return starts


def _from_pairs(views: Views, pairs: Int[np.ndarray, "pairs 2"], near: Similarity) -> Start:
    forecast = forecast_from(views, pairs, np.ones(len(pairs)), near)
    misses = forecast.expected[pairs[:, 0]] - views.target.graph.nodes[pairs[:, 1]]
    return _start(views, forecast, np.sqrt(squares(misses)))


def _start(views: Views, forecast: Forecast, misses: Float[np.ndarray, " count"]) -> Start:
    return Start(forecast, first_tolerance(np.median(misses) + 0.1 * views.target.spacing))
