"""What following a time series returns: each branch's length and event in each frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from sgm_jax.geometry.transforms import Pose
from sgm_jax.graphs.shape_graph import ShapeGraph

EVENTS = ("stable", "extended", "retracted", "appeared", "lost", "missed")
_LEAST_CHANGE = 0.1  # of the median branch's length
_SIGMAS = 3.5
_ENOUGH_SHRINKAGES = 8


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
    poses: list[Pose]  # rigid motions that lay each frame on the first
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

        Branches between two forks seldom truly shrink, so their shrinking measures the jitter.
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
        changes = self.changes[:, 1:][inner[:, 1:] & inner[:, :-1]]
        shrinkages = -changes[changes <= 0]
        jitter = np.median(shrinkages) / 0.6745 if len(shrinkages) >= _ENOUGH_SHRINKAGES else 0
        return float(max(_SIGMAS * jitter, _LEAST_CHANGE * np.median(self.lengths[self.seen])))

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
