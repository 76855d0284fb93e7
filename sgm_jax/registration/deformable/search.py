"""Where EM starts, and which of its answers are rivals.

EM climbs to the nearest peak of the evidence. So it gets a short trial from each pose that the
votes suggest and, unless one of those stands alone, from each that closest points suggest: straight
or repeated branches give no telling votes. The best trials go on, and the best answer is also
turned by each symmetry of either graph. Answers that end in different matches are rivals, as the
twelve turns of a twelve-armed star are, and share the probability:

    weight ∝ exp(evidence / (d · √pairs + e · evidence))

The divisor is the scatter of the evidence between equally good answers: it is a sum over pairs, and
EM stops short of the peak. All these starts follow from the shapes alone, so turning a graph
changes no rival and no weight.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import softmax

from sgm_jax.geometry.icp import distinct_turns, likely_poses
from sgm_jax.geometry.polylines import curve_lengths
from sgm_jax.geometry.symmetry import symmetries
from sgm_jax.geometry.transforms import Pose, procrustes, reflected, turning
from sgm_jax.geometry.vectors import norms
from sgm_jax.geometry.warp import Basis, basis_for
from sgm_jax.graphs.canonical import Canonical, without_strays
from sgm_jax.graphs.padded import Capacity
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.matching.metric import Metric
from sgm_jax.registration.deformable.descriptors import (
    Descriptors,
    descriptors_of,
    pad_descriptors,
    padded_rows,
    room_for,
)
from sgm_jax.registration.deformable.em import Estimate, first_estimate, iterate
from sgm_jax.registration.deformable.likelihood import MODEL, Views
from sgm_jax.registration.pair import Pair, Preparations
from sgm_jax.registration.rigid import Survey
from sgm_jax.registration.voting import VOTING, Stretches, stretches_of, vote, whole_groups
from sgm_jax.runtime.batches import Plan, Program

_MOST_COMPILED = 1024  # nodes. Above that the host's k-d tree beats comparing all pairs

Start = tuple[Pose, Int[np.ndarray, " n"] | None]  # a pose, and any partners that are known


class Search(NamedTuple):
    """Tuned on altered cells, on retinas traced twice, and on growing maize and tomato plants."""

    trial: int = 2  # rounds from each start
    most: tuple[int, int] = (4, 16)  # further rounds for the best, at effort "fast" and otherwise
    convincing: float = 60  # a surplus of evidence that no chance pose has
    hopeless: float = -1.0  # a surplus for each pair that further rounds do not make up
    first_starts: int = 2  # of a kind. If these are hopeless, the others are not tried,
    few_nodes: int = 32  # unless the graph is so small that its starts are not well ranked
    straight: float = 0.997  # chord over length: less than in a drawn grid, more than in a vessel
    rival_votes: float = 0.5  # a guess with less than this share of the most votes is not tried,
    rival_misfit: float = 2.0  # nor closest points with more than this times the least misfit
    rival_evidence: float = 0.6  # a trial with less than this share of the best's does not go on
    rivals: int = 6  # the most that do
    doubt: tuple[float, float] = (2.0, 0.03)  # d and e in the weights
    same_match: float = 0.8  # two matches that share so much of their pairs are one answer


SEARCH = Search()


class Answers(NamedTuple):
    """What the search found."""

    rivals: list[Estimate]  # the different matches that the shapes alone allow, best first
    hinted: list[Estimate]  # what came of the hints
    mirror_fits_better: bool  # by far, though mirroring was not allowed

    @property
    def scatter(self) -> float:
        """Of the evidence, between equally good answers."""
        best = self.rivals[0]
        return float(np.dot(SEARCH.doubt, [max(best.pairs, 1) ** 0.5, abs(best.evidence)]))

    @property
    def weights(self) -> Float[np.ndarray, " rivals"]:
        """The probability of each rival."""
        return softmax(np.array([rival.evidence for rival in self.rivals], float) / self.scatter)


class _Climbing(NamedTuple):
    """The steps of the search, for one pair."""

    pair: Pair
    views: Views
    stretches: tuple[Stretches, Stretches]
    programs: dict[str, Program]

    def trials(self, starts: list[Start]) -> Plan[list[Estimate]]:
        """From the first starts, and from the others if those give hope."""
        none, effort = np.full(len(self.views.source.nodes.real), -1), self.pair.options.effort
        fresh = [first_estimate(p, none if own is None else own, self.views) for p, own in starts]
        found = yield [(self.programs["try"], (self.views, start)) for start in fresh[:1]]
        if effort == "fast" or len(fresh) < 2:
            return found
        # A start whose partners are mostly those of the first answer would only lead there again.
        others = [start for start in fresh[1:] if not _repeats(start, found[0], 0.5)]
        calls = [(self.programs["try"], (self.views, start)) for start in others]
        small = len(self.pair.source.nodes) <= SEARCH.few_nodes
        count = len(calls) if small or effort == "best" else SEARCH.first_starts - 1
        found += yield calls[:count]
        return found + ((yield calls[count:]) if _give_hope(found) else [])

    def voted(self, handedness: int, least: float = 0) -> Plan[tuple[list[Estimate], float]]:
        """Trials of the guesses with more than the `least` votes, and the most votes of any."""
        guesses = yield from self.programs["vote"](*self.stretches, handedness)
        votes, nodes = guesses.votes, len(self.views.source.nodes.real)
        worthy = np.flatnonzero((votes > least) & (votes >= SEARCH.rival_votes * votes[0]))
        starts: list[Start] = [(guesses.poses.at(at), guesses.partners(at, nodes)) for at in worthy]
        return (yield from self.trials(starts)), votes[0]

    def closest(self, handedness: int) -> Plan[list[Estimate]]:
        """Trials of the poses at which closest points fit well."""
        own, other = (sketch.cloud.points for sketch in self.pair.sketches(0))
        poses, misfits = yield from self.programs["survey"](own, other, handedness)
        worthy = distinct_turns(poses.rotation, Survey().same_pose)
        worthy &= misfits <= SEARCH.rival_misfit * misfits[0] + 1e-6
        return (yield from self.trials([(poses.at(at), None) for at in np.flatnonzero(worthy)]))

    def settled(self, trials: list[Estimate]) -> Plan[list[Estimate]]:
        """The different matches that the best of these trials end in, best first."""
        calls = [(self.programs["settle"], (self.views, trial)) for trial in _contenders(trials)]
        return _different((yield calls))

    def other_side(self, best: Estimate) -> Plan[list[Estimate]]:
        """The estimate's mirror image, if that is clearly better.

        A flat graph that is turned over nearly fits its own mirror image. But the covariance of the
        partners' places tells, by the sign of its determinant (Kabsch, 1976).
        """
        paired, pose = np.flatnonzero(best.partners >= 0), best.pose
        points = self.pair.source.nodes[paired]
        goals = self.pair.target.nodes[best.partners[paired]]
        if len(goals) < 4 or np.linalg.det((goals - goals.mean(0)).T @ pose.apply(points)) >= 0:
            return []
        near = pose._replace(rotation=reflected(pose.rotation))
        start = best._replace(pose=procrustes(points, goals, best.weights[paired], near))
        found = yield from self.programs["settle"](self.views, start)
        welcome = self.pair.options.either_side or pose.mirrored
        margin = 0 if welcome else SEARCH.doubt[0] * best.pairs**0.5
        return [found] if found.evidence > best.evidence + margin else []

    def turned(self, best: Estimate) -> Plan[list[Estimate]]:
        """What becomes of an estimate under the symmetries of either graph."""
        scatter = max(best.noise.place[:2]) ** 0.5 + MODEL.finest * self.views.target.spacing
        starts, spare = [], np.arange(len(self.pair.source.nodes), len(best.partners))
        for handedness in (1, -1)[: 1 + self.pair.options.either_side]:
            for turn, images in _symmetries(self.pair.target, scatter, handedness):
                partners = np.append(images, -1)[best.partners]
                starts.append(best._replace(partners=partners, pose=best.pose.then(turn)))
            for turn, images in _symmetries(
                self.pair.source, scatter / best.pose.scale, handedness
            ):
                partners, weights = (part[np.r_[images, spare]] for part in best[:2])
                starts.append(Estimate(partners, weights, turn.then(best.pose), *best[3:]))
        # Those that move most come first, so that a few leave only the centre in place.
        starts.sort(key=lambda start: np.sum(start.partners == best.partners))
        starts = _different([best, *starts])[1 : SEARCH.rivals]
        return (yield [(self.programs["try"], (self.views, start)) for start in starts])


def search(pair: Pair, hints: Sequence[Pose], *, growing: bool, batched: bool) -> Plan[Answers]:
    """The answers for a pair. `hints` are tried unless the shapes alone convince of one."""
    climb, options = _climbing(pair, growing, batched), pair.options
    trials, votes = yield from climb.voted(1)
    mirrored: list[Estimate] = []
    if options.either_side or not _convince(trials):
        mirrored, _ = yield from climb.voted(-1, 0 if options.either_side else votes)
    trials += mirrored * options.either_side
    contested = sum(trial.surplus > 0 for trial in _different(trials)) > 1
    if contested or not _convince(trials) or _is_straight(pair.source):
        for handedness in (1, -1)[: 1 + options.either_side]:
            trials += yield from climb.closest(handedness)
        if _give_hope(trials):  # a repeating pattern also fits when shifted by one repeat
            trials += yield from climb.trials(
                [(turning(_different(trials)[0].pose.rotation), None)]
            )
    pins = np.where(climb.views.constraints.pinned, climb.views.constraints.partners, -1)
    if np.sum(pins >= 0) >= pair.source.nodes.shape[1]:  # enough to give a pose
        trials += yield from climb.trials([(hints[0], pins)])

    most = max(trial.evidence for trial in trials)
    better = [trial for trial in mirrored if trial.surplus > 0 and trial.evidence > 2 * most]
    rivals = yield from climb.settled(better if options.mirror and better else trials)
    if _give_hope(rivals):
        better += (flipped := (yield from climb.other_side(rivals[0])))
        rivals = _different(rivals + flipped * bool(options.mirror))
        rivals = _different(rivals + (yield from climb.turned(rivals[0])))
    settles_it = _convince(rivals) and len(rivals) == 1
    hinted = [] if settles_it else (yield from climb.trials([(p, None) for p in hints]))
    hinted = [t for t in hinted if t.evidence > SEARCH.rival_evidence * rivals[0].evidence]
    hinted = (yield from climb.settled(hinted)) if hinted else []
    if hinted and hinted[0].surplus > 0 > rivals[0].surplus:  # the shapes alone led nowhere
        rivals, hinted = hinted, []
    rivals, hinted = (
        [one.cut(len(pair.source.nodes)) for one in all_] for all_ in (rivals, hinted)
    )
    return Answers(rivals, hinted, bool(better) and not options.mirror)


def _symmetries(
    graph: ShapeGraph, scatter: float, handedness: int
) -> list[tuple[Pose, np.ndarray]]:
    """Those of its nodes and the middles of its curves, with the node that each node goes to."""
    count, points = len(graph.nodes), np.r_[graph.nodes, graph.curves.mean(axis=1)]
    found = symmetries(points, scatter, handedness)
    return [(turn, images[:count]) for turn, images in found if images[:count].max() < count]


def _is_straight(graph: ShapeGraph) -> bool:
    chords = norms(graph.curves[:, -1] - graph.curves[:, 0])
    return 2 * np.sum(chords >= SEARCH.straight * curve_lengths(graph.curves)) >= len(chords)


def _give_hope(estimates: list[Estimate]) -> bool:
    return any(estimate.surplus > SEARCH.hopeless * estimate.pairs for estimate in estimates)


def _convince(estimates: list[Estimate]) -> bool:
    return any(estimate.surplus > SEARCH.convincing for estimate in estimates)


def _contenders(estimates: list[Estimate]) -> list[Estimate]:
    """The best estimate, and the different ones that come near it."""
    best, *others = _different(estimates)[: SEARCH.rivals]
    least = SEARCH.rival_evidence * best.evidence if _give_hope([best]) else np.inf
    return [best, *(other for other in others if other.evidence >= least)]


def _different(estimates: list[Estimate]) -> list[Estimate]:
    """The estimates, best first, without those that mostly repeat a better one's match."""
    kept: list[Estimate] = []
    for estimate in sorted(estimates, key=lambda estimate: -estimate.evidence):
        if not any(_repeats(estimate, other, SEARCH.same_match) for other in kept):
            kept.append(estimate)
    return kept


def _repeats(estimate: Estimate, other: Estimate, share: float) -> bool:
    """Whether an estimate has pairs, and the other has this share of them too."""
    paired = estimate.partners >= 0
    return paired.any() and np.mean(estimate.partners == other.partners, where=paired) >= share


def _climbing(pair: Pair, growing: bool, batched: bool) -> _Climbing:
    once, options, constraints = pair.once, pair.options, pair.constraints
    forms = pair[:2][:: -1 if pair.swapped else 1]
    needed = room_for(*(once(descriptors_of, form) for form in forms))
    room = needed if batched and needed <= _MOST_COMPILED else None
    (source, queries, _), (target, _, stretches) = (once(_view, form, room, once) for form in forms)
    constraints = constraints.padded(Capacity(room, len(source.knots))) if room else constraints
    views = Views(source, target, constraints, once(warp_basis, pair.source, room))
    programs = once(_programs, options.metric, growing, options.effort == "fast", room)
    return _Climbing(pair, views, (queries, stretches), programs)


def _view(
    form: Canonical, room: int | None, once: Preparations
) -> tuple[Descriptors, Stretches, Stretches]:
    """A graph's descriptors, the stretches that it proposes as the source, and all its stretches.

    They are padded if there is a `room` for its nodes.
    """
    if room is None:
        view = once(descriptors_of, form)
        ends, stations = view.routes.ends, view.routes.stations
        found = stretches_of(ends, stations, view.nodes.tips[ends], 0.1 * view.spacing)
        queries = found.take(np.arange(0, 2 * len(ends), 2 * (len(ends) // VOTING.queries + 1)))
        sizes = len(queries.real) or 1, 2 * len(ends)
    else:
        view, queries, found = once(_view, form, None, once)
        view = pad_descriptors(view, room)
        sizes = min(len(view.routes.real), VOTING.queries), 2 * len(view.routes.real)
    return view, padded_rows(queries, sizes[0]), padded_rows(found, whole_groups(sizes[1]))


def warp_basis(graph: ShapeGraph, room: int | None) -> Basis:
    return basis_for(without_strays(graph).nodes, room)


def _programs(metric: Metric, growing: bool, fast: bool, room: int | None) -> dict[str, Program]:
    program = partial(Program, on_host=room is None, memory=600 * (room or 0) ** 2 + 1e7)
    return {
        "vote": program(vote),
        "survey": program(likely_poses),
        "try": program(iterate, shared=(metric, growing, SEARCH.trial)),
        "settle": program(iterate, shared=(metric, growing, SEARCH.most[not fast])),
    }
