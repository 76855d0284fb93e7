"""The true correspondence of two views of one structure, in the graphs' own numbering."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, logit

from sgm_jax.graphs.canonical import Specimen
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.registration.arrangement import Arrangement, arrange, placement
from sgm_jax.registration.constraints import Corrections
from sgm_jax.registration.deformable.beliefs import likeliest
from sgm_jax.registration.deformable.chains import chains_of
from sgm_jax.registration.deformable.rounds import Estimate, Views, fit_deformably, forecast_from
from sgm_jax.registration.deformable.sighting import sighting_of
from sgm_jax.registration.deformable.warp import Warp, basis_for, fit_warp
from sgm_jax.registration.result import Assessment, Chain, Similarity, Walk

_LEAST_CHANCE = 0.45  # of a pair in the match
# These were fitted to pairs with known answers. Messages that go round loops make beliefs too sure.
_TEMPER, _BIAS, _SUREST = 0.52, 0.6, 1 - 1e-5
_BY_CHANCE = np.array([2.6, 20])  # the evidence of unrelated graphs: for each pair, and more
_KINSHIP_SLOPE = 3.0
# These are priors.
_OPEN_END = 0.95  # that two branches which leave one node the same way are one
_EXPECTED = 5.0  # the log-odds that two frames of a series show one structure
_STEADINESS = 12.0  # the evidence that it takes to believe that a frame was turned right round


class Correspondence(NamedTuple):
    """What the shapes say about which node is which."""

    arrangement: Arrangement
    views: Views
    estimate: Estimate
    mirror_fits_better: bool
    in_series: bool

    @property
    def pose(self) -> Similarity:
        return self.arrangement.outward_pose(self.estimate.pose)

    @property
    def match(self) -> Int[np.ndarray, " n"]:
        """The likeliest partner of each node of the first graph, or -1."""
        source, target, rules, _ = self.views
        pairs = self.estimate.pairs.nodes
        chosen = pairs[likeliest(pairs, self.estimate.chances, _LEAST_CHANCE)]
        match = _as_match(chosen, len(source.graph.nodes))
        pairs = _as_pairs(rules.enforce(source.graph, target.graph, match))
        return _as_match(self.arrangement.outward_pairs(pairs), self._size)

    @property
    def same_structure(self) -> bool:
        return self.kinship >= 0.5

    @property
    def kinship(self) -> float:
        """The probability that the graphs show one structure."""
        pairs, evidence = self.estimate.chances.sum(), self.estimate.evidence
        surplus = (evidence - _BY_CHANCE @ [pairs, 1]) / max(pairs, 1)
        return float(expit(_KINSHIP_SLOPE * surplus + self.in_series * _EXPECTED))

    def confidence(self, match: Int[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        """The probability of each node's entry in any match: its partner, or that it has none."""
        partnered, alone = self._chances(match)
        believed = _tempered(np.where(match >= 0, partnered, alone))
        confidence = self.kinship * believed + (1 - self.kinship) * (match < 0)
        rules = self.views.rules.swapped() if self.arrangement.swapped else self.views.rules
        confidence[self.arrangement.first.node_order[rules.source.nodes == 0]] = 1  # pinned
        return confidence

    def chain_confidence(self, match: Int[np.ndarray, " n"], chains: list[Chain]) -> np.ndarray:
        """That of each chain's more doubtful anchored end. With none, the odds are even at best.

        A tip that may have grown casts no doubt on its branch, unless it may be another tip.
        """
        first, of_nodes = self.arrangement.first, self.confidence(match)
        tips = first.graph.degrees[np.argsort(first.node_order)] == 1
        unrivalled = _tempered(np.add(*self._chances(match)))
        of_ends = np.maximum(of_nodes, tips * unrivalled)
        confidence = np.full(len(chains), self.kinship / 2)
        for index, chain in enumerate(chains):
            if ends := list(compress(chain.first.ends, chain.anchored(match))):
                confidence[index] = min(of_nodes[ends].max(), of_ends[ends].min())
                confidence[index] *= 1 if len(ends) == 2 else _OPEN_END
        return confidence

    def chains(self, match: Int[np.ndarray, " n"], pose: Similarity) -> list[Chain]:
        """The chains under any match, whose pose is about this one, in order of first edge."""
        arrangement, (source, target, rules, _) = self.arrangement, self.views
        match = arrangement.inward_match(match)
        pairs, near = _as_pairs(match), arrangement.inward_pose(pose)
        warp = forecast_from(self.views, pairs, np.ones(len(pairs)), near).warp
        chains = chains_of(source.graph.mapped(warp.apply), target.graph, match, rules)
        sides = [chain[::-1] if arrangement.swapped else chain for chain in chains]
        given = [
            Chain(_outward(own, arrangement.first), _outward(other, arrangement.second))
            for own, other in sides
        ]
        return sorted(given, key=lambda chain: min(chain.first.edges))

    def warp(self, match: Int[np.ndarray, " n"], pose: Similarity) -> Warp:
        """The warp from the first graph's coordinates to the second's that suits any match."""
        first, second, *_ = forwards = self.arrangement._replace(swapped=False)
        points, match = first.graph.nodes, forwards.inward_match(match)
        goals, weights = second.graph.nodes[match], 1.0 * (match >= 0)
        warp = fit_warp(basis_for(points), points, goals, weights, forwards.inward_pose(pose)).warp
        return warp.between(placement(first), placement(second))

    def assess(self, match: Int[np.ndarray, " n"], pose: Similarity) -> Assessment:
        chains, warp = self.chains(match, pose), self.warp(match, pose)
        sure = self.confidence(match), self.chain_confidence(match, chains)
        return Assessment(*sure, chains, warp, self.same_structure)

    def _chances(self, match: Int[np.ndarray, " n"]) -> tuple[np.ndarray, np.ndarray]:
        """The belief that each node has the partner that the match gives, and that it has none."""
        own, other = self.arrangement.outward_pairs(self.estimate.pairs.nodes).T
        partnered = np.bincount(own, self.estimate.chances * (match[own] == other), self._size)
        return partnered, 1 - np.bincount(own, self.estimate.chances, self._size)

    @property
    def _size(self) -> int:
        return len(self.arrangement.first.node_order)


def correspond(
    graphs: list[ShapeGraph],
    *,
    mirror: bool = False,
    separate_types: bool = False,
    fixed: Corrections | None = None,
    hints: Sequence[Similarity] = (),
    in_series: bool = False,
) -> Correspondence:
    """Compare two graphs of one dimension as two views of one structure.

    `hints` are poses worth a trial. Graphs `in_series` are presumed to show one structure, and
    not to have turned much, which counts where branches are few.
    """
    arrangement = arrange(graphs, separate_types=separate_types, fixed=fixed)
    source, target, rules = arrangement.source, arrangement.target, arrangement.rules
    roots = [_roots(graph)[s.node_order] for graph, s in zip(graphs, arrangement[:2], strict=True)]
    roots = roots[::-1] if arrangement.swapped else roots
    views = Views(
        sighting_of(source.graph, rules.source, roots[0], growing=in_series),
        sighting_of(target.graph, rules.target, roots[1], growing=in_series),
        rules,
        basis_for(source.graph.nodes),
    )
    dimensions = len(source.axes)
    as_they_lie = arrangement.inward_pose(Similarity(np.eye(dimensions), 1, np.zeros(dimensions)))
    centred = Similarity(as_they_lie.rotation, 1, np.zeros(dimensions))
    poses = [centred, *map(arrangement.inward_pose, hints)]
    if 1 / 4 < as_they_lie.scale < 4 and np.linalg.norm(as_they_lie.shift) < 4:
        poses.append(as_they_lie)
    steadiness = _STEADINESS if in_series else 0.01  # or just enough to settle a tie
    estimate, hint = fit_deformably(views, poses, mirror=mirror, steadiness=steadiness)
    return Correspondence(arrangement, views, estimate, hint, in_series)


def _tempered(beliefs: np.ndarray) -> np.ndarray:
    return expit(_TEMPER * logit(np.clip(beliefs, 0, _SUREST)) + _BIAS)


def _roots(graph: ShapeGraph) -> Bool[np.ndarray, " n"]:
    """The node where the tracing starts, if it is one tree and says so."""
    if graph.origin is None:
        return np.zeros(len(graph.nodes), bool)
    marked = graph.tracing.pinned[graph.origin.node_samples]
    return marked & (marked.sum() == 1)


def _as_pairs(match: Int[np.ndarray, " n"]) -> Int[np.ndarray, "pairs 2"]:
    return np.column_stack([np.flatnonzero(match >= 0), match[match >= 0]])


def _as_match(pairs: Int[np.ndarray, "pairs 2"], size: int) -> Int[np.ndarray, " size"]:
    match = np.full(size, -1)
    match[pairs[:, 0]] = pairs[:, 1]
    return match


def _outward(walk: Walk, specimen: Specimen) -> Walk:
    nodes, edges = specimen.node_order[list(walk.nodes)], specimen.edge_order[list(walk.edges)]
    return Walk(tuple(nodes.tolist()), tuple(edges.tolist()))
