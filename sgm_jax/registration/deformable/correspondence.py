"""The true correspondence of two views of one structure, in the graphs' own numbering.

A confidence is the probability that the graphs show one structure, times the mean belief of the
rival answers by their weights. None of these depends on how the graphs lie. That counts only in the
choice between answers that agree on all that is sure.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit, logit

from sgm_jax.geometry.arrays import segment_sum
from sgm_jax.geometry.transforms import Pose, turning, unmoved
from sgm_jax.geometry.vectors import norms
from sgm_jax.geometry.warp import Warp, fit_warp
from sgm_jax.graphs.canonical import Canonical
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.registration.deformable.chains import chains_of
from sgm_jax.registration.deformable.em import Estimate
from sgm_jax.registration.deformable.search import Answers, search, warp_basis
from sgm_jax.registration.options import Corrections, Options
from sgm_jax.registration.pair import Pair, Preparations, pair_of
from sgm_jax.registration.result import SURE, Assessment, Chain, Walk
from sgm_jax.runtime.batches import Plan


class Calibration(NamedTuple):
    """From beliefs to confidence. Fitted to altered cells and to retinas traced twice.

    Messages that go round loops make beliefs too sure, so confidence is
    expit(temper · logit(belief) + bias). The last two are priors, and were not fitted.
    """

    least_chance: float = 0.45  # of a pair in the match
    temper: float = 0.52
    bias: float = 0.6
    surest: float = 1 - 1e-5
    kinship_slope: float = 3.0  # the log-odds of one structure, for a nat of surplus a pair
    open_end: float = 0.95  # that two branches which leave one node the same way are one
    steadiness: float = 3.0  # the log-odds that a graph lies as the other does, not turned round


CALIBRATION = Calibration()


@dataclass(frozen=True, eq=False)
class Answer:
    """One estimate, said of the graphs as they were given."""

    pair: Pair
    estimate: Estimate

    @property
    def pose(self) -> Pose:
        return self.pair.outward_pose(self.estimate.pose)

    @cached_property
    def match(self) -> Int[np.ndarray, " n"]:
        """The likeliest partner of each node of the first graph, or -1."""
        pair, estimate = self.pair, self.estimate
        match = np.where(estimate.weights >= CALIBRATION.least_chance, estimate.partners, -1)
        return pair.outward_match(pair.constraints.enforce(pair.source, pair.target, match))

    @cached_property
    def chains(self) -> list[Chain]:
        return _chains(self.pair, self.match, self.pose)

    def beliefs(self, match: Int[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        """In each node's entry in any match: its partner, or that it has none."""
        return _tempered(np.where(match >= 0, *self._chances(match)))

    def chain_beliefs(self) -> dict[Chain, float]:
        """That in each chain's more doubtful anchored end. With none, the odds are even.

        A tip that may have grown casts no doubt on its branch, unless it may be another tip.
        """
        tips, of_nodes = self.pair.first.given.degrees == 1, self.beliefs(self.match)
        of_ends = np.maximum(of_nodes, tips * _tempered(np.add(*self._chances(self.match))))
        beliefs = dict.fromkeys(self.chains, 0.5)
        for chain in self.chains:
            if ends := list(compress(chain.first.ends, chain.anchored(self.match))):
                beliefs[chain] = min(of_nodes[ends].max(), of_ends[ends].min())
                beliefs[chain] *= 1 if len(ends) == 2 else CALIBRATION.open_end
        return beliefs

    def _chances(self, match: Int[np.ndarray, " n"]) -> tuple[np.ndarray, np.ndarray]:
        """The belief that each node has the partner that the match gives, and that it has none."""
        pair, estimate = self.pair, self.estimate
        candidates, chances = estimate.candidates, estimate.probabilities
        nodes = candidates if pair.swapped else np.indices(candidates.shape)[0]
        nodes = np.append(pair.first.node_order, 0)[np.minimum(nodes, len(match))]
        agreed = chances * (pair.inward_match(match)[:, None] == candidates)
        return segment_sum(agreed, nodes, len(match)), 1 - segment_sum(chances, nodes, len(match))


@dataclass(frozen=True, eq=False)
class Correspondence:
    """What the shapes say about which node is which."""

    pair: Pair
    found: Answers

    @cached_property
    def best(self) -> Answer:
        """Of the answers that keep all that is sure, the one of most evidence for its turn."""
        first, *others = [*self._rivals, *(Answer(self.pair, e) for e in self.found.hinted)]

        def merit(answer: Answer) -> float:
            rotation, evidence = answer.pose.rotation, answer.estimate.evidence
            turned = np.linalg.norm(rotation - np.eye(len(rotation))) / 8**0.5  # sin(angle / 2)
            return evidence / self.found.scatter - CALIBRATION.steadiness * turned

        better = [answer for answer in others if merit(answer) > merit(first)]
        return max(filter(self._keeps_the_sure, better), key=merit, default=first)

    @property
    def same_structure(self) -> bool:
        return self.kinship >= 0.5

    @cached_property
    def kinship(self) -> float:
        """The probability that the graphs show one structure."""
        first = self.found.rivals[0]
        return float(expit(CALIBRATION.kinship_slope * first.surplus / max(first.pairs, 1)))

    def confidence(self, match: Int[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        """The probability of each node's entry in any match: its partner, or that it has none."""
        believed = self.found.weights @ [rival.beliefs(match) for rival in self._rivals]
        confidence = self.kinship * believed + (1 - self.kinship) * (match < 0)
        pinned = self.pair.constraints.node_kinds[self.pair.swapped] == 0
        return np.where(pinned[self.pair.first.node_places], 1, confidence)

    def chain_confidence(self, chains: list[Chain]) -> Float[np.ndarray, " chains"]:
        return np.array([self._chain_confidences[chain] for chain in chains], float)

    def assess(self, match: Int[np.ndarray, " n"], pose: Pose) -> Assessment:
        """Of any match, whose pose is about this one."""
        pair, own = self.pair._replace(swapped=False), np.array_equal(match, self.best.match)
        chains = self.best.chains if own else _chains(self.pair, match, pose)
        warp = _warp(pair, match, pose).between(pair.first.pose, pair.second.pose)
        sure = self.confidence(match), self.chain_confidence(chains)
        return Assessment(*sure, chains, warp, self.same_structure)

    @cached_property
    def _rivals(self) -> list[Answer]:
        return [Answer(self.pair, estimate) for estimate in self.found.rivals]

    @cached_property
    def _chain_confidences(self) -> Counter[Chain]:
        total: Counter = Counter()
        for rival, weight in zip(self._rivals, self.kinship * self.found.weights, strict=True):
            total.update({chain: weight * one for chain, one in rival.chain_beliefs().items()})
        return total

    def _keeps_the_sure(self, answer: Answer) -> bool:
        first = self._rivals[0].match
        nodes = (first >= 0) & (self.confidence(first) >= SURE)
        chains = {chain for chain, sure in self._chain_confidences.items() if sure >= SURE}
        return np.array_equal(answer.match[nodes], first[nodes]) and chains <= set(answer.chains)


def correspond(
    graphs: tuple[ShapeGraph, ShapeGraph],
    options: Options,
    once: Preparations,
    *,
    batched: bool,
    fixed: Corrections | None = None,
    hints: Sequence[Pose] = (),
    in_series: bool = False,
) -> Plan[Correspondence]:
    """The plan that compares two graphs as two views of one structure, whatever their sizes.

    `hints` are poses worth a trial. Graphs `in_series` may have grown at their tips.
    """
    pair = pair_of(graphs, replace(options, align="deformable", unit=None), fixed, once)
    as_they_lie = pair.inward_pose(unmoved(pair.source.nodes.shape[1]))
    poses = [turning(as_they_lie.rotation), *map(pair.inward_pose, hints)]
    if 1 / 4 < as_they_lie.scale < 4 and norms(as_they_lie.shift) < 4:
        poses.append(as_they_lie)
    found = yield from search(pair, poses, growing=in_series, batched=batched)
    return Correspondence(pair._replace(once=Preparations()), found)


def _chains(pair: Pair, match: Int[np.ndarray, " n"], pose: Pose) -> list[Chain]:
    """The chains under a match of the given graphs, in order of first edge."""
    warped = pair.source.mapped(_warp(pair, match, pose).apply)
    rules = pair.constraints.edge_kinds, pair.constraints.forbid
    chains = chains_of(warped, pair.target, pair.inward_match(match), *rules)
    sides = [chain[::-1] if pair.swapped else chain for chain in chains]
    given = [Chain._make(map(_outward, walks, (pair.first, pair.second))) for walks in sides]
    return sorted(given, key=lambda chain: min(chain.first.edges))


def _warp(pair: Pair, match: Int[np.ndarray, " n"], pose: Pose) -> Warp:
    """The warp of the source that suits a match and a pose of the given graphs."""
    points, match = pair.source.nodes, pair.inward_match(match)
    near, basis = pair.inward_pose(pose), pair.once(warp_basis, pair.source, None)
    goals = np.where(match[:, None] >= 0, pair.target.nodes[match], near.apply(points))
    return fit_warp(basis, points, goals, 1.0 * (match >= 0), near).warp


def _tempered(beliefs: np.ndarray) -> np.ndarray:
    odds = logit(np.clip(beliefs, 0, CALIBRATION.surest))
    return expit(CALIBRATION.temper * odds + CALIBRATION.bias)


def _outward(walk: Walk, form: Canonical) -> Walk:
    nodes, edges = form.node_order[list(walk.nodes)], form.edge_order[list(walk.edges)]
    return Walk(tuple(nodes.tolist()), tuple(edges.tolist()))
