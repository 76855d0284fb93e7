"""Pose, warp and match of two views of one structure, by expectation and maximisation (EM).

A round fits the warp to the likely partners so far, weighs the evidence under that warp, turns it
into probabilities by belief propagation, and refits the noise model to those. It is robust point
matching (Chui and Rangarajan, 2003) with links between the pairs.

Rounds are pure, and run in NumPy or compiled. `search.py` chooses where they start.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.geometry.arrays import AnyArray, namespace, repeat, repeat_while, take
from sgm_jax.geometry.sampling import nearest_neighbours
from sgm_jax.geometry.transforms import Pose
from sgm_jax.geometry.vectors import norms
from sgm_jax.geometry.warp import fit_warp
from sgm_jax.matching.association import Association
from sgm_jax.matching.belief_propagation import (
    Wiring,
    first_messages,
    link_weights,
    pass_messages,
    probabilities,
    wire,
)
from sgm_jax.matching.metric import Metric
from sgm_jax.matching.problem import FORBIDDEN, Sizes
from sgm_jax.matching.rounding import dominant_pairs
from sgm_jax.registration.deformable.likelihood import MODEL, NoiseModel, Views, first_noise, weigh

_PINNED = 40.0  # the score of a pinned pair
_NATS_A_RADIUS = 4.0  # how the prior log-odds of a pair grow with ε; at ε = 0 they fall by 1


class Rounds(NamedTuple):
    """How long EM runs. Tuned on altered cells and on retinas traced twice."""

    caution: float = 1.5  # scores are divided by this, as they count some evidence twice
    steps: int = 7  # of belief propagation in a round
    growth: float = 0.01  # rounds end once the evidence grows by less than this share
    least_odds: float = 0.25  # of a pair that the warp is fitted to
    by_chance: tuple[float, float] = (2.5, 3.2)  # a in `_surplus`, plainly and where tips may grow
    by_picking: tuple[float, float] = (3.5, 12)  # b and c


ROUNDS = Rounds()


class Estimate(NamedTuple):
    """What a round ends with, and the next starts from."""

    partners: Int[AnyArray, " n"]  # the likeliest of each node of the source, or -1
    weights: Float[AnyArray, " n"]  # their probabilities
    pose: Pose
    noise: NoiseModel
    candidates: Int[AnyArray, "n candidates"]
    probabilities: Float[AnyArray, "n candidates"]
    evidence: Float[AnyArray, ""]  # the expected log-likelihood ratio of the match against chance
    surplus: Float[AnyArray, ""]  # what of that is beyond the most that unrelated graphs give
    rounds: Int[AnyArray, ""]  # so far

    @property
    def pairs(self) -> float:
        """The expected number of nodes with a partner."""
        return float(self.probabilities.sum())

    def cut(self, nodes: int) -> "Estimate":
        """Without the padding beyond so many nodes."""
        by_node = "partners", "weights", "candidates", "probabilities"
        return self._replace(**{name: getattr(self, name)[:nodes] for name in by_node})


def improve(metric: Metric, growing: AnyArray, views: Views, old: Estimate) -> Estimate:
    """One round."""
    (source, target, constraints, basis), xp = views, namespace(old.weights)
    points, places, paired = source.nodes.places, target.nodes.places, old.partners >= 0
    goals = take(places, xp.maximum(old.partners, 0))
    goals = xp.where(paired[:, None], goals, old.pose.apply(points))
    prediction = fit_warp(basis, points, goals, old.weights, old.pose)
    prediction = prediction._replace(variance=prediction.variance * paired.any())
    width = min(MODEL.nearest, len(places))
    gaps, nearest = nearest_neighbours(prediction.expected, places, width, real=target.nodes.real)

    misses = xp.where(paired.any(), norms(prediction.expected - goals), gaps[:, 0])
    counted = xp.where(paired.any(), paired, source.nodes.real)
    usual = xp.sort(xp.where(counted, misses, np.inf))[counted.sum() // 2]
    fresh = first_noise(usual + 0.1 * target.spacing)
    noise = NoiseModel._make(
        xp.where(old.rounds > 0, *both) for both in zip(old.noise, fresh, strict=True)
    )

    graph, exits, place, chord, bow = weigh(views, prediction, nearest, noise, growing)
    sizes = Sizes((len(points), len(places)), (len(source.routes.real), len(target.routes.real)))
    pinned = take(constraints.pinned, graph.source_nodes)
    odds, pairs, links = believe(graph, wire(graph, sizes, exits), pinned, metric)
    chosen = dominant_pairs(graph, sizes, odds, ROUNDS.least_odds).reshape(len(points), -1)
    candidates, chances = graph.target_nodes.reshape(chosen.shape), pairs.reshape(chosen.shape)
    evidence = pairs @ graph.pair_gains + links @ graph.link_gains
    return Estimate(
        partners=xp.sum(chosen * (candidates + 1), axis=1) - 1,
        weights=xp.sum(chosen * chances, axis=1),
        pose=prediction.warp.pose,
        noise=NoiseModel(
            place.refitted(noise.place, pairs),
            chord.refitted(noise.chord, links),
            bow.refitted(noise.bow, links),
        ),
        candidates=candidates,
        probabilities=chances,
        evidence=evidence,
        surplus=_surplus(evidence, pairs.sum(), source.nodes.real.sum(), growing),
        rounds=old.rounds + 1,
    )


def _surplus(evidence: AnyArray, pairs: AnyArray, nodes: AnyArray, growing: AnyArray) -> AnyArray:
    """evidence − a · pairs − b · √(nodes − pairs) − c.

    Even between unrelated graphs, fitting wrings some evidence from each pair, and more from a few
    that are picked out of many. a, b and c were set on different arteries, neurons and microglia,
    against growing plants and altered cells.
    """
    xp, (b, c) = namespace(evidence), ROUNDS.by_picking
    a = xp.where(growing, *ROUNDS.by_chance[::-1])
    return evidence - a * pairs - b * xp.maximum(nodes - pairs, 0) ** 0.5 - c


def believe(
    graph: Association, wiring: Wiring, pinned: AnyArray, metric: Metric
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """The odds and the probability of each pair, and the probability of each link.

    λ weighs the links' evidence against the pairs', and ε shifts the prior odds of a pair. At their
    defaults, both leave the log-likelihood ratios as they are.
    """
    xp, (edge_weight, null_cost) = namespace(graph.pair_gains), metric
    prior = _NATS_A_RADIUS * (xp.minimum(null_cost, 2) - Metric().null_cost)
    scores = xp.where(pinned, _PINNED, 2 * (1 - edge_weight) * (graph.pair_gains + prior))
    scores = xp.where(graph.pair_mask, scores / ROUNDS.caution, FORBIDDEN)
    graph = graph._replace(link_gains=2 * edge_weight * graph.link_gains)
    weights = link_weights(graph, ROUNDS.caution)
    start = first_messages(graph, weights)
    messages = repeat(
        xp, ROUNDS.steps, lambda _, old: pass_messages(wiring, old, scores, weights), start
    )
    messages = messages._replace(odds=messages.odds * graph.pair_mask)
    return messages.odds, *probabilities(wiring, messages)


def iterate(
    metric: Metric, growing: AnyArray, most: int, views: Views, start: Estimate
) -> Estimate:
    """Up to `most` rounds, for as long as the evidence grows. A fresh start gets at least two."""

    def going(state: tuple[Estimate, AnyArray]) -> AnyArray:
        estimate, before = state
        done = estimate.rounds - start.rounds
        grows = estimate.evidence - before >= ROUNDS.growth * abs(before)
        return (done < 1) | (estimate.rounds < 2) | (done < most) & grows

    def step(state: tuple[Estimate, AnyArray]) -> tuple[Estimate, AnyArray]:
        return improve(metric, growing, views, state[0]), state[0].evidence

    return repeat_while(namespace(start.weights), going, step, (start, start.evidence))[0]


def first_estimate(pose: Pose, partners: Int[np.ndarray, " n"], views: Views) -> Estimate:
    none = np.zeros((len(partners), min(MODEL.candidates, len(views.target.nodes.real))), int)
    pose, weights = Pose._make(np.asarray(part, float) for part in pose), 1.0 * (partners >= 0)
    return Estimate(partners, weights, pose, first_noise(1.0), none, 1.0 * none, 0.0, 0.0, 0)
