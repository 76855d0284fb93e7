"""Paths through the samples of a tracing, held in flat arrays so that no loop visits them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Paths(NamedTuple):
    """Path p visits samples[bounds[p] : bounds[p + 1]], which are at least two."""

    samples: Int[np.ndarray, " visits"]
    bounds: Int[np.ndarray, " paths+1"]

    @property
    def sizes(self) -> Int[np.ndarray, " paths"]:
        return np.diff(self.bounds)

    @property
    def owners(self) -> Int[np.ndarray, " visits"]:
        """The path that each visit belongs to."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def ends(self) -> Int[np.ndarray, "paths 2"]:
        return self.samples[np.column_stack([self.bounds[:-1], self.bounds[1:] - 1])]

    @property
    def links(self) -> Int[np.ndarray, "links 2"]:
        """Every two successive samples of a path, path by path."""
        arrivals = np.delete(np.arange(len(self.samples)), self.bounds[:-1])
        return self.samples[np.column_stack([arrivals - 1, arrivals])]

    def sums(self, values: Float[np.ndarray, " visits"]) -> Float[np.ndarray, " paths"]:
        return np.bincount(self.owners, values, len(self.sizes)).astype(float)

    def take(self, chosen: Int[np.ndarray, " chosen"]) -> "Paths":
        """These paths, in this order."""
        sizes = self.sizes[chosen]
        bounds = np.cumulative_sum(sizes, include_initial=True)
        visits = np.arange(bounds[-1]) + np.repeat(self.bounds[chosen] - bounds[:-1], sizes)
        return Paths(self.samples[visits], bounds)


def walk(links: Int[np.ndarray, "links 2"], stops: Bool[np.ndarray, " samples"]) -> Paths:
    """Follow the links from stop to stop.

    Every sample that is not a stop has two links, and every ring holds a stop. A path whose
    links all point one way runs that way.
    """
    count = len(links)
    tails, heads = links.T.ravel(), links[:, ::-1].T.ravel()  # each link, then each one reversed
    steps = np.arange(2 * count)
    # Two steps arrive at a sample in mid-path, so their sum less one of them is the other.
    arriving = np.bincount(heads, steps, len(stops)).astype(int)
    first = np.where(stops[tails], steps, arriving[tails] - np.roll(steps, count))
    rank = (first != steps).astype(int)
    while (further := rank[first]).any():  # pointer jumping: each round doubles the reach
        rank, first = rank + further, first[first]

    kept = steps[first < np.roll(first, count)]
    starts, sizes = np.unique(first[kept], return_counts=True)
    bounds = np.cumulative_sum(sizes + 1, include_initial=True)
    samples = np.empty(bounds[-1], int)
    samples[bounds[:-1]] = tails[starts]
    samples[bounds[np.searchsorted(starts, first[kept])] + rank[kept] + 1] = heads[kept]
    return Paths(samples, bounds)


def step_lengths(
    visited: Float[np.ndarray, "visits k"], paths: Paths
) -> Float[np.ndarray, " visits"]:
    """How far each visited point lies from the one before it on its path."""
    lengths = np.linalg.norm(np.diff(visited, axis=0, prepend=visited[:1]), axis=1)
    lengths[paths.bounds[:-1]] = 0
    return lengths


def progress(visited: Float[np.ndarray, "visits k"], paths: Paths) -> Float[np.ndarray, " visits"]:
    """The share of its path's length that lies behind each visit, from 0 to 1."""
    travelled = np.cumsum(step_lengths(visited, paths))
    travelled -= np.repeat(travelled[paths.bounds[:-1]], paths.sizes)
    lengths = travelled[paths.bounds[1:] - 1]
    shares = travelled / np.repeat(np.where(lengths > 0, lengths, 1), paths.sizes)
    shares[paths.bounds[1:] - 1] = 1
    return shares


def resample(
    points: Float[np.ndarray, "samples k"],
    paths: Paths,
    ends: Float[np.ndarray, "paths 2 k"],
    count: int,
) -> Float[np.ndarray, "paths count k"]:
    """Each path as `count` points at equal steps along it, once its ends are moved to `ends`."""
    if len(ends) == 0:
        return np.zeros((0, count, points.shape[1]))
    visited = points[paths.samples]
    visited[paths.bounds[:-1]], visited[paths.bounds[1:] - 1] = ends[:, 0], ends[:, 1]
    # Path p takes up the stretch from 2p to 2p + 1 of one long parameter.
    known = 2 * paths.owners + progress(visited, paths)
    wanted = 2 * np.arange(len(ends))[:, None] + np.linspace(0, 1, count)
    curves = np.stack([np.interp(wanted, known, axis) for axis in visited.T], axis=-1)
    curves[:, [0, -1]] = ends
    return curves
