"""The true correspondence of two views of one structure, in the graphs' own numbering."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit, logit

from sgm_jax.geometry.arrays import segment_sum
from sgm_jax.geometry.transforms import Pose, turning, unmoved
from sgm_jax.geometry.vectors import norms
from sgm_jax.geometry.warp import Warp, basis_for, fit_warp
from sgm_jax.graphs.canonical import Canonical
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.registration.deformable.chains import chains_of
from sgm_jax.registration.deformable.em import Estimate, fit_deformably
from sgm_jax.registration.options import Corrections, Options
from sgm_jax.registration.pair import Pair, Preparations, pair_of
from sgm_jax.registration.result import Assessment, Chain, Walk
from sgm_jax.runtime.batches import Plan


class Calibration(NamedTuple):
    """From beliefs to confidence. Fitted to altered cells and to retinas traced twice.

    Messages that go round loops make beliefs too sure, so confidence is
    expit(temper · logit(belief) + bias). The last three are priors, and were not fitted.
    """

    least_chance: float = 0.45  # of a pair in the match
    temper: float = 0.52
    bias: float = 0.6
    surest: float = 1 - 1e-5
    by_chance: tuple[float, float] = (2.6, 20)  # the evidence of unrelated graphs: a pair, and more
    kinship_slope: float = 3.0
    open_end: float = 0.95  # that two branches which leave one node the same way are one
    in_series: float = 5.0  # the log-odds that two frames of a series show one structure
    steadiness: float = (
        12.0  # the evidence that it takes to believe that a frame turned right round
    )


CALIBRATION = Calibration()


class Correspondence(NamedTuple):
    """What the shapes say about which node is which."""

    pair: Pair
    estimate: Estimate
    mirror_fits_better: bool
    in_series: bool

    @property
    def pose(self) -> Pose:
        return self.pair.outward_pose(self.estimate.pose)

    @property
    def match(self) -> Int[np.ndarray, " n"]:
        """The likeliest partner of each node of the first graph, or -1."""
        pair, estimate = self.pair, self.estimate
        match = np.where(estimate.weights >= CALIBRATION.least_chance, estimate.partners, -1)
        return pair.outward_match(pair.constraints.enforce(pair.source, pair.target, match))

    @property
    def same_structure(self) -> bool:
        return self.kinship >= 0.5

    @property
    def kinship(self) -> float:
        """The probability that the graphs show one structure."""
        pairs, (each, more) = self.estimate.probabilities.sum(), CALIBRATION.by_chance
        surplus = (self.estimate.evidence - each * pairs - more) / max(pairs, 1)
        prior = self.in_series * CALIBRATION.in_series
        return float(expit(CALIBRATION.kinship_slope * surplus + prior))

    def confidence(self, match: Int[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        """The probability of each node's entry in any match: its partner, or that it has none."""
        partnered, alone = self._chances(match)
        believed = _tempered(np.where(match >= 0, partnered, alone))
        confidence = self.kinship * believed + (1 - self.kinship) * (match < 0)
        pinned = self.pair.constraints.node_kinds[self.pair.swapped] == 0
        return np.where(pinned[self.pair.first.node_places], 1, confidence)

    def chain_confidence(self, match: Int[np.ndarray, " n"], chains: list[Chain]) -> np.ndarray:
        """That of each chain's more doubtful anchored end. With none, the odds are even at best.

        A tip that may have grown casts no doubt on its branch, unless it may be another tip.
        """
        tips, of_nodes = self.pair.first.given.degrees == 1, self.confidence(match)
        of_ends = np.maximum(of_nodes, tips * _tempered(np.add(*self._chances(match))))
        confidence = np.full(len(chains), self.kinship / 2)
        for index, chain in enumerate(chains):
            if ends := list(compress(chain.first.ends, chain.anchored(match))):
                confidence[index] = min(of_nodes[ends].max(), of_ends[ends].min())
                confidence[index] *= 1 if len(ends) == 2 else CALIBRATION.open_end
        return confidence

    def chains(self, match: Int[np.ndarray, " n"], pose: Pose) -> list[Chain]:
        """The chains under any match, whose pose is about this one, in order of first edge."""
        pair = self.pair
        warped = pair.source.mapped(_warp(pair, match, pose).apply)
        rules = pair.constraints.edge_kinds, pair.constraints.forbid
        chains = chains_of(warped, pair.target, pair.inward_match(match), *rules)
        sides = [chain[::-1] if pair.swapped else chain for chain in chains]
        given = [Chain._make(map(_outward, walks, (pair.first, pair.second))) for walks in sides]
        return sorted(given, key=lambda chain: min(chain.first.edges))

    def assess(self, match: Int[np.ndarray, " n"], pose: Pose) -> Assessment:
        pair, chains = self.pair._replace(swapped=False), self.chains(match, pose)
        warp = _warp(pair, match, pose).between(pair.first.pose, pair.second.pose)
        sure = self.confidence(match), self.chain_confidence(match, chains)
        return Assessment(*sure, chains, warp, self.same_structure)

    def _chances(self, match: Int[np.ndarray, " n"]) -> tuple[np.ndarray, np.ndarray]:
        """The belief that each node has the partner that the match gives, and that it has none."""
        pair, estimate = self.pair, self.estimate
        candidates, chances = estimate.candidates, estimate.probabilities
        nodes = candidates if pair.swapped else np.indices(candidates.shape)[0]
        nodes = np.append(pair.first.node_order, 0)[np.minimum(nodes, len(match))]
        agreed = chances * (pair.inward_match(match)[:, None] == candidates)
        return segment_sum(agreed, nodes, len(match)), 1 - segment_sum(chances, nodes, len(match))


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

    `hints` are poses worth a trial. Graphs `in_series` are presumed to show one structure, and
    not to have turned much, which counts where branches are few.
    """
    pair = pair_of(graphs, replace(options, align="deformable", unit=None), fixed, once)
    as_they_lie = pair.inward_pose(unmoved(pair.source.nodes.shape[1]))
    poses = [turning(as_they_lie.rotation), *map(pair.inward_pose, hints)]
    if 1 / 4 < as_they_lie.scale < 4 and norms(as_they_lie.shift) < 4:
        poses.append(as_they_lie)
    steadiness = CALIBRATION.steadiness if in_series else 0.01  # or just enough to settle a tie
    found = fit_deformably(pair, poses, steadiness=steadiness, growing=in_series, batched=batched)
    return Correspondence(pair._replace(once=Preparations()), *(yield from found), in_series)


def _warp(pair: Pair, match: Int[np.ndarray, " n"], pose: Pose) -> Warp:
    """The warp of the source that suits a match and a pose of the given graphs."""
    points, match = pair.source.nodes, pair.inward_match(match)
    near = pair.inward_pose(pose)
    goals = np.where(match[:, None] >= 0, pair.target.nodes[match], near.apply(points))
    return fit_warp(basis_for(points), points, goals, 1.0 * (match >= 0), near).warp


def _tempered(beliefs: np.ndarray) -> np.ndarray:
    odds = logit(np.clip(beliefs, 0, CALIBRATION.surest))
    return expit(CALIBRATION.temper * odds + CALIBRATION.bias)


def _outward(walk: Walk, form: Canonical) -> Walk:
    nodes, edges = form.node_order[list(walk.nodes)], form.edge_order[list(walk.edges)]
    return Walk(tuple(nodes.tolist()), tuple(edges.tolist()))
