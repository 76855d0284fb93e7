"""Pose, warp and match of two views of one structure, by expectation and maximisation (EM).

A round fits the warp to the likely partners so far, weighs the evidence under that warp, turns it
into probabilities by belief propagation, and refits the noise model to those. It is robust point
matching (Chui and Rangarajan, 2003) with links between the pairs. Several first guesses get a short
trial, and the best goes on.

Rounds and votes are pure, and run in NumPy or compiled. `fit_deformably` is the plan around them.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.geometry.arrays import AnyArray, namespace, repeat, repeat_while, take
from sgm_jax.geometry.sampling import nearest_neighbours
from sgm_jax.geometry.transforms import Pose
from sgm_jax.geometry.vectors import norms
from sgm_jax.geometry.warp import Basis, basis_for, fit_warp
from sgm_jax.graphs.canonical import Canonical
from sgm_jax.graphs.padded import Capacity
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
from sgm_jax.registration.deformable.descriptors import (
    Descriptors,
    descriptors_of,
    pad_descriptors,
    padded_rows,
    room_for,
)
from sgm_jax.registration.deformable.likelihood import MODEL, NoiseModel, Views, first_noise, weigh
from sgm_jax.registration.deformable.voting import (
    VOTING,
    Stretches,
    stretches_of,
    vote,
    whole_groups,
)
from sgm_jax.registration.pair import Pair, Preparations
from sgm_jax.runtime.batches import Plan, Program

_MOST_COMPILED = 1024  # nodes. Above that the host's k-d tree beats comparing all pairs
_PINNED = 40.0  # the score of a pinned pair
_NATS_A_RADIUS = 4.0  # how the prior log-odds of a pair grow with ε; at ε = 0 they fall by 1


class Rounds(NamedTuple):
    """How long EM runs. Tuned on altered cells and on retinas traced twice."""

    caution: float = 1.5  # scores are divided by this, as they count some evidence twice
    steps: int = 7  # of belief propagation in a round
    trial: int = 2  # rounds from each start
    most: tuple[int, int] = (4, 16)  # further rounds for the best, at effort "fast" and otherwise
    growth: float = 0.01  # they end once the evidence grows by less than this share
    least_odds: float = 0.25  # of a pair that the warp is fitted to
    convincing: tuple[int, int] = (4, 120)  # evidence that ends the search: a pair's, and more
    rival_votes: float = 0.5  # a guess with less than this share of the first's votes is not tried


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
    rounds: Int[AnyArray, ""]  # so far

    @property
    def convincing(self) -> bool:
        """Whether it is so far beyond chance that no other pose need be tried."""
        each, more = ROUNDS.convincing
        return bool(self.evidence > each * self.probabilities.sum() + more)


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
        evidence=pairs @ graph.pair_gains + links @ graph.link_gains,
        rounds=old.rounds + 1,
    )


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
    """Two rounds, and up to `most` for as long as the evidence grows."""

    def going(state: tuple[Estimate, AnyArray]) -> AnyArray:
        estimate, before = state
        done = estimate.rounds - start.rounds
        grows = estimate.evidence - before >= ROUNDS.growth * abs(before)
        return (done < 2) | (done < most) & grows

    def step(state: tuple[Estimate, AnyArray]) -> tuple[Estimate, AnyArray]:
        return improve(metric, growing, views, state[0]), state[0].evidence

    return repeat_while(namespace(start.weights), going, step, (start, start.evidence))[0]


def fit_deformably(
    pair: Pair, poses: Sequence[Pose], *, steadiness: float, growing: bool, batched: bool
) -> Plan[tuple[Estimate, bool]]:
    """The best estimate, and whether a mirrored one that was not allowed is far better.

    `poses` are tried unless the shapes alone give a convincing answer. Turning away from the
    first of them costs up to `steadiness` in evidence.
    """
    once, options, constraints = pair.once, pair.options, pair.constraints
    forms, fast = pair[:2][:: -1 if pair.swapped else 1], options.effort == "fast"
    needed = room_for(*(once(descriptors_of, form) for form in forms))
    room = needed if batched and needed <= _MOST_COMPILED else None
    (source, queries, _), (target, _, stretches) = (once(_view, form, room, once) for form in forms)
    constraints = constraints.padded(Capacity(room, len(source.knots))) if room else constraints
    views = Views(source, target, constraints, once(_basis, forms[0], room))
    voting, trying, settling = once(_programs, options.metric, growing, fast, room)

    def trials(starts: Iterable[tuple[Pose, np.ndarray]]) -> Plan[list[Estimate]]:
        """A trial from each pose and partners, until one convinces."""
        estimates: list[Estimate] = []
        for pose, partners in starts:
            estimates.append((yield from trying(views, _start(pose, partners, views))))
            if estimates[-1].convincing:
                break
        return estimates

    def from_shapes(handedness: int) -> Plan[list[Estimate]]:
        real = source.nodes.real
        votes, guessed, partners = yield from voting(queries, stretches, handedness, real)
        worthy = np.flatnonzero((votes > 0) & (votes >= ROUNDS.rival_votes * votes[0]))
        worthy = worthy[:1] if fast else worthy
        return (yield from trials((guessed.at(at), partners[at]) for at in worthy))

    def merit(estimate: Estimate) -> float:
        turned = np.sum((estimate.pose.rotation - poses[0].rotation) ** 2) / 8
        return estimate.evidence - steadiness * turned

    tried, mirrored = (yield from from_shapes(1)), []
    if options.mirror or not any(estimate.convincing for estimate in tried):
        mirrored = yield from from_shapes(-1)
    tried += mirrored * options.mirror
    if not any(estimate.convincing for estimate in tried):
        pins = np.where(views.constraints.pinned, views.constraints.partners, -1)
        starts = [(pose, np.full_like(pins, -1)) for pose in poses]
        if np.sum(pins >= 0) >= len(poses[0].shift):  # enough to give a pose
            starts.append((poses[0], pins))
        tried += yield from trials(starts)
    best = yield from settling(views, max(tried, key=merit))
    hint = any(rival.convincing and rival.evidence > 2 * best.evidence for rival in mirrored)
    by_node = "partners", "weights", "candidates", "probabilities"
    unpadded = {name: getattr(best, name)[: len(pair.source.nodes)] for name in by_node}
    return best._replace(**unpadded), hint and not options.mirror


def _start(pose: Pose, partners: Int[np.ndarray, " n"], views: Views) -> Estimate:
    none = np.zeros((len(partners), min(MODEL.candidates, len(views.target.nodes.real))), int)
    pose, weights = Pose._make(np.asarray(part, float) for part in pose), 1.0 * (partners >= 0)
    return Estimate(partners, weights, pose, first_noise(1.0), none, 1.0 * none, 0.0, 0)


def _view(
    form: Canonical, room: int | None, once: Preparations
) -> tuple[Descriptors, Stretches, Stretches]:
    """A graph's descriptors and stretches, padded if there is a `room` for its nodes."""
    if room is None:
        view = once(descriptors_of, form)
        return view, *stretches_of(view)
    view, queries, stretches = once(_view, form, None, once)
    view = pad_descriptors(view, room)
    routes = len(view.routes.real)
    queries = padded_rows(queries, min(routes, VOTING.queries))
    return view, queries, padded_rows(stretches, whole_groups(2 * routes))


def _basis(form: Canonical, room: int | None) -> Basis:
    return basis_for(form.graph.nodes, room)


def _programs(metric: Metric, growing: bool, fast: bool, room: int | None) -> list[Program]:
    """Those that vote, that try a start, and that settle the best."""
    program = partial(Program, on_host=room is None, memory=600 * (room or 0) ** 2 + 1e7)
    lengths = ROUNDS.trial, ROUNDS.most[not fast]
    return [program(vote), *(program(iterate, shared=(metric, growing, most)) for most in lengths)]
