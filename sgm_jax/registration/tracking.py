"""`track`: one identity for each branch of a structure, through a time series.

A branch keeps the extent that it had when first seen. So it spans several edges once side branches
sprout on it, and it shares an edge with its neighbour once the fork between them is gone.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, groupby, pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from sgm_jax.errors import InputError
from sgm_jax.geometry.transforms import Pose, unmoved
from sgm_jax.graphs.canonical import common_space, frame_of, in_space
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.registration.deformable.correspondence import Correspondence, correspond
from sgm_jax.registration.options import Mirror, Options
from sgm_jax.registration.pair import Preparations
from sgm_jax.registration.result import SURE, Chain, Walk
from sgm_jax.runtime.batches import Plan, run_plans, worth_compiling

EVENTS = ("stable", "extended", "retracted", "appeared", "lost", "missed")


class Tracking(NamedTuple):
    """Tuned on made-up series, with jitter alone and with turnover."""

    sigmas: float = 3.5  # of the jitter, within which a change is stable
    stable: tuple[float, float] = (0.1, 0.5)  # its bounds, in the least median branch of a frame
    enough_shrinkages: int = 8  # to measure the jitter by
    snap: float = 0.25  # a border this near a node, as a share of the shorter branch, is that node
    sliver: float = 0.06  # what is left of a tip, as a share of the chain, may be jitter


TRACKING = Tracking()


class Piece(NamedTuple):
    """The part of an edge from `start` to `end`, as shares of its length, that is one branch's."""

    branch: int
    edge: int
    start: float = 0.0
    end: float = 1.0
    confidence: float = np.nan  # that the branch was followed here rightly

    def length(self, graph: ShapeGraph) -> float:
        return graph.lengths[self.edge] * (self.end - self.start)


@dataclass(frozen=True, eq=False)
class Tracks:
    """Branches are numbered from 0 in the order in which they were first seen."""

    graphs: list[ShapeGraph]
    times: Float[np.ndarray, " frames"]
    pieces: list[list[Piece]]  # for each frame, the parts of its edges and whose they are
    poses: list[Pose]  # rigid motions, perhaps mirrored, that lay each frame on the first
    same_structure: list[bool]  # for each interval, as `Registration.same_structure`
    chosen_min_change: float | None = None

    @cached_property
    def lengths(self) -> Float[np.ndarray, "branches frames"]:
        """In the files' units, and 0 where a branch is not seen. They add up to the frame's."""
        return self._sums([self._piece_lengths(frame) for frame in range(len(self.graphs))])

    @cached_property
    def seen(self) -> Bool[np.ndarray, "branches frames"]:
        return self._sums([np.ones(len(pieces)) for pieces in self.pieces]) > 0

    @cached_property
    def confidence(self) -> Float[np.ndarray, "branches frames"]:
        """The probability that a branch was followed rightly into a frame. NaN if it was not."""
        least = np.full(self.seen.shape, np.nan)
        for frame, pieces in enumerate(self.pieces):
            np.fmin.at(least[:, frame], self._branches(frame), [p.confidence for p in pieces])
        return least

    @property
    def changes(self) -> Float[np.ndarray, "branches frames"]:
        """The change in `lengths` since the frame before. NaN in the first frame."""
        return np.diff(self.lengths, axis=1, prepend=np.nan)

    @cached_property
    def growth(self) -> Float[np.ndarray, "branches frames"]:
        """As `changes`, but a branch that was only missed is taken to have kept its length."""
        return np.diff(np.take_along_axis(self.lengths, self._known, 1), axis=1, prepend=np.nan)

    @property
    def rates(self) -> Float[np.ndarray, "branches frames"]:
        """`growth` over the time in which it took place."""
        before = np.pad(self.times[self._known[:, :-1]], ((0, 0), (1, 0)), constant_values=np.nan)
        return np.where(self._missed, np.nan, self.growth / (self.times - before))

    @cached_property
    def min_change(self) -> float:
        """The most growth that counts as stable. Unless chosen, it is just beyond the jitter.

        Branches between two forks seldom truly shrink, so the shrinking of those that were surely
        followed measures the jitter. But half a branch is never jitter, however noisy the series.
        """
        if self.chosen_min_change is not None:
            return self.chosen_min_change
        if not self.seen.any():
            return 0.0
        twigs = [
            (graph.degrees[graph.edges[[piece.edge for piece in pieces]]] == 1).any(axis=1)
            for graph, pieces in zip(self.graphs, self.pieces, strict=True)
        ]
        inner = self.seen & (self._sums(twigs) == 0)
        followed = inner & np.roll(inner, 1, axis=1) & (self.confidence >= SURE)
        shrinkages, jitter = -self.changes[followed & (self.changes <= 0)], 0
        if len(shrinkages) >= TRACKING.enough_shrinkages:
            jitter = np.median(shrinkages) / 0.6745  # the median of |x| for a unit normal x
        usual = min(
            (np.median(g.lengths[g.lengths > 0]) for g in self.graphs if g.lengths.any()), default=0
        )
        return float(np.clip(TRACKING.sigmas * jitter, *np.multiply(TRACKING.stable, usual)))

    @cached_property
    def events(self) -> Shaped[np.ndarray, "branches frames"]:
        """One of `EVENTS`, or "" in the first frame and where a branch does not exist."""
        exists = self.seen | self._missed
        existed = np.roll(exists, 1, axis=1)
        cases = {
            "": (np.arange(len(self.graphs)) == 0) | ~(exists | existed),
            "missed": self._missed,
            "appeared": ~existed,
            "lost": ~exists,
            "extended": self.growth > self.min_change,
            "retracted": self.growth < -self.min_change,
        }
        return np.select(list(cases.values()), list(cases), "stable")

    @property
    def counts(self) -> dict[str, int]:
        """How often each event happens in the whole series."""
        return {event: int(np.sum(self.events == event)) for event in EVENTS}

    @property
    def totals(self) -> dict[str, Float[np.ndarray, " intervals"]]:
        """For each event, the sum of its `changes` in each interval. Together they give the whole.

        The length with which a missed branch comes back counts under "missed".
        """
        growth, events = self.growth[:, 1:], self.events[:, 1:]
        sums = {event: np.sum(growth, axis=0, where=events == event) for event in EVENTS}
        return sums | {"missed": np.sum(self.changes[:, 1:] - growth, axis=0)}

    def identities(self, frame: int) -> Int[np.ndarray, " m"]:
        """For each edge of a frame, the branch that most of it belongs to."""
        owners = np.zeros(len(self.graphs[frame].edges), int)
        for piece in sorted(self.pieces[frame], key=lambda piece: piece.end - piece.start):
            owners[piece.edge] = piece.branch
        return owners

    @cached_property
    def _missed(self) -> Bool[np.ndarray, "branches frames"]:
        counts = np.cumsum(self.seen, axis=1)
        return ~self.seen & (counts > 0) & (counts < counts[:, -1:])

    @cached_property
    def _known(self) -> Int[np.ndarray, "branches frames"]:
        """The latest frame, up to each, in which a branch was not missed."""
        return np.maximum.accumulate(np.where(self._missed, 0, np.arange(len(self.graphs))), axis=1)

    def _branches(self, frame: int) -> Int[np.ndarray, " pieces"]:
        return np.array([piece.branch for piece in self.pieces[frame]], int)

    def _piece_lengths(self, frame: int) -> Float[np.ndarray, " pieces"]:
        return np.array([piece.length(self.graphs[frame]) for piece in self.pieces[frame]])

    def _sums(self, values: list[np.ndarray]) -> Float[np.ndarray, "branches frames"]:
        """A value for each piece of each frame, added up by branch."""
        branches = [self._branches(frame) for frame in range(len(values))]
        count = np.concatenate(branches).max(initial=-1) + 1
        sums = [np.bincount(*column, count) for column in zip(branches, values, strict=True)]
        return np.column_stack(sums).astype(float)


Tiling = dict[int, list[Piece]]  # the pieces of each edge, in order


def carry(
    cover: Tiling,
    graphs: tuple[ShapeGraph, ShapeGraph],
    chains: list[Chain],
    match: np.ndarray,
    confidence: Float[np.ndarray, " chains"],
) -> Tiling:
    """The pieces of the second graph that chains give the identities of the first."""
    tips = [graph.degrees == 1 for graph in graphs]

    def at_tip(chain: Chain, end: int) -> bool:
        return any(tip[walk.nodes[end]] for tip, walk in zip(tips, chain, strict=True))

    carried: Tiling = {}
    for chain, sure in zip(chains, confidence.tolist(), strict=True):
        own, other = chain.first.edges, chain.second.edges
        if len(own) == len(other) == len(cover[own[0]]) == 1:  # by far the commonest case
            carried[other[0]] = [Piece(cover[own[0]][0].branch, other[0], confidence=sure)]
            continue
        anchored = chain.anchored(match)
        if anchored[0] == anchored[1] and at_tip(chain, 0) and not at_tip(chain, -1):
            chain = Chain._make(map(Walk.reversed, chain))
        branches, lengths = _runs(cover, graphs[0], chain.first)
        nodes = np.cumulative_sum(_lengths(graphs[1], chain.second), include_initial=True)
        from_base = anchored[0] != anchored[1] or at_tip(chain, -1)
        borders = _borders(lengths, nodes, from_base=from_base)
        for piece in _cut(graphs[1], chain.second, nodes, branches, borders):
            carried.setdefault(piece.edge, []).append(piece._replace(confidence=sure))
    return {edge: sorted(pieces, key=lambda piece: piece.start) for edge, pieces in carried.items()}


def _lengths(graph: ShapeGraph, walk: Walk) -> Float[np.ndarray, " edges"]:
    """The lengths of a walk's edges. One of no length gets a little, to have room for a piece."""
    lengths = graph.lengths[list(walk.edges)]
    return np.maximum(lengths, 1e-9 * (lengths.max() or 1))


def _runs(cover: Tiling, graph: ShapeGraph, walk: Walk) -> tuple[list[int], np.ndarray]:
    """The branches met along a walk, and how far each goes."""
    met = []
    for node, edge, length in zip(walk.nodes, walk.edges, _lengths(graph, walk), strict=False):
        pieces = cover[edge] if graph.edges[edge, 0] == node else cover[edge][::-1]
        met += [(piece.branch, length * (piece.end - piece.start)) for piece in pieces]
    runs = [(branch, sum(n for _, n in run)) for branch, run in groupby(met, lambda run: run[0])]
    return [branch for branch, _ in runs], np.array([length for _, length in runs])


def _borders(lengths: np.ndarray, nodes: np.ndarray, *, from_base: bool) -> list[float]:
    """Where branches of these lengths meet along a walk whose nodes lie at these distances.

    A twig grows and shrinks at its tip, and any other walk evenly.
    """
    total, borders = nodes[-1], [0.0]
    reached = np.cumsum(lengths) * (1 if from_base else total / lengths.sum())
    for border, sides in zip(reached, pairwise(lengths), strict=False):
        nearest = nodes[np.abs(nodes - border).argmin()]
        reach = min(
            TRACKING.snap * min(sides), TRACKING.sliver * total if nearest == total else np.inf
        )
        border = nearest if abs(nearest - border) < reach and nearest > borders[-1] else border
        borders.append(float(np.clip(border, borders[-1], total)))
    return [*borders, total]


def _cut(
    graph: ShapeGraph, walk: Walk, nodes: np.ndarray, branches: list[int], borders: list[float]
) -> Iterator[Piece]:
    for node, edge, (near, far) in zip(walk.nodes, walk.edges, pairwise(nodes), strict=False):
        shares = np.clip((np.array(borders) - near) / (far - near), 0, 1)
        shares = shares if graph.edges[edge, 0] == node else 1 - shares
        for branch, (start, end) in zip(branches, pairwise(shares.tolist()), strict=True):
            if start != end:
                yield Piece(branch, edge, min(start, end), max(start, end))


def track(
    graphs: Iterable[ShapeGraph],
    *,
    times: Sequence[float] | None = None,
    min_change: float | None = None,
    gap: int = 1,
    separate_types: bool = False,
    mirror: Mirror = "auto",
    on_frame: Callable[[], object] = lambda: None,
) -> Tracks:
    """Follow every branch through frames that share a unit of length, but need not share a pose.

    Args:
        graphs: The frames, earliest first.
        times: When each was taken; by default 0, 1, 2 and so on.
        min_change: The most growth, in the graphs' units, that counts as stable. By default it is
            set just beyond the jitter that the series shows.
        gap: For how many frames in a row a branch may be missed, and still keep its identity.
        separate_types: Keep branches of unlike types apart, such as arteries and veins.
        mirror: As in `register`, for a specimen that was turned over between two frames.
        on_frame: Called as each frame after the first has been compared with the one before.
    """
    graphs = list(graphs)
    moments = _checked_times(times, len(graphs))
    if min_change is not None and not 0 <= min_change < np.inf:
        raise InputError(f"The least change must be a length of 0 or more, not {min_change}.")
    if gap < 0:
        raise InputError(f"The gap must be 0 or more frames, not {gap}.")
    dimensions, _ = common_space(graphs)
    graphs = [in_space(graph, dimensions, graph.curves.shape[1]) for graph in graphs]
    options, once = Options(separate_types=separate_types, mirror=mirror), Preparations()
    options.check()

    def compared(earlier: int, later: int) -> Plan[Correspondence]:
        pair, batched = (graphs[earlier], graphs[later]), worth_compiling(len(graphs))
        return correspond(pair, options, once, batched=batched, in_series=True)

    def carried(earlier: int, found: Correspondence) -> Tiling:
        """What an earlier frame says of a later one."""
        best, pair = found.best, (found.pair.first.given, found.pair.second.given)
        confidence = found.chain_confidence(best.chains)
        return carry(covers[earlier], pair, best.chains, best.match, confidence)

    fresh = count()
    covers, poses, alike = [_completed({}, graphs[0], fresh)], [unmoved(dimensions)], []
    steps = run_plans((compared(frame - 1, frame) for frame in range(1, len(graphs))), on_frame)
    for frame, found in enumerate(steps, 1):
        cover = carried(frame - 1, found)
        for earlier in range(frame - 2, max(frame - 2 - gap, -1), -1):
            missing = _branches(covers[earlier]) - _branches(cover, *covers[earlier + 1 :])
            if missing:
                recalled = carried(earlier, *run_plans([compared(earlier, frame)]))
                cover |= _returns(missing, recalled, cover)
        covers.append(_completed(cover, graphs[frame], fresh))
        poses.append(_rigidly_back(found, graphs[frame - 1], graphs[frame]).then(poses[-1]))
        alike.append(found.same_structure)
    pieces = [[piece for edge in sorted(cover) for piece in cover[edge]] for cover in covers]
    return Tracks(graphs, moments, pieces, poses, alike, min_change)


def _checked_times(times: Sequence[float] | None, frames: int) -> Float[np.ndarray, " frames"]:
    if frames < 2:
        raise InputError(f"A time series needs at least 2 frames, and there are {frames}.")
    moments = np.arange(frames, dtype=float) if times is None else np.array(times, float)
    if moments.shape != (frames,):
        raise InputError(f"There are {frames} frames but {moments.size} times.")
    if not np.isfinite(moments).all() or (np.diff(moments) <= 0).any():
        raise InputError(f"Each time must be later than the one before: {moments.tolist()}.")
    return moments


def _branches(*covers: Tiling) -> set[int]:
    return {piece.branch for cover in covers for pieces in cover.values() for piece in pieces}


def _returns(missing: set[int], recalled: Tiling, cover: Tiling) -> Tiling:
    """The edges where an older frame recalls a missing branch, and is surer than any rival."""
    placed, returns = _branches(cover), {}
    for edge, pieces in recalled.items():
        rivals = cover.get(edge, [])
        then, now = ({piece.branch for piece in side} for side in (pieces, rivals))
        surer = all(r.branch in then or r.confidence < pieces[0].confidence for r in rivals)
        if then & missing and then & placed <= now and surer:
            returns[edge] = pieces
    return returns


def _completed(cover: Tiling, graph: ShapeGraph, fresh: Iterator[int]) -> Tiling:
    """The cover with a new branch on each edge that has none."""
    return {edge: cover.get(edge) or [Piece(next(fresh), edge)] for edge in range(len(graph.edges))}


def _rigidly_back(found: Correspondence, earlier: ShapeGraph, later: ShapeGraph) -> Pose:
    """The turn and shift that lay the later frame on the earlier one."""
    rotation, match = found.best.pose.rotation.T, found.best.match
    own, other = frame_of(later).centre, frame_of(earlier).centre
    if (match >= 0).any():
        own, other = later.nodes[match[match >= 0]].mean(0), earlier.nodes[match >= 0].mean(0)
    return Pose(rotation, other - rotation @ own)
