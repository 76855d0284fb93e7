"""Polylines, held in flat arrays so that no loop visits them, and sampling by arc length."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from sgm_jax.geometry.arrays import AnyArray, namespace, take
from sgm_jax.geometry.vectors import norms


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
    lengths = norms(np.diff(visited, axis=0, prepend=visited[:1]))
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


def visits_at(
    visited: Float[np.ndarray, "visits k"], paths: Paths, which: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """The fractional visit at which each share of the length of each of these paths lies."""
    # Path p takes up the stretch from 2p to 2p + 1 of one long parameter.
    known = 2 * paths.owners + progress(visited, paths)
    return np.interp(2 * which + shares, known, np.arange(len(known)))


def points_at(points: Float[AnyArray, "... k"], places: Float[AnyArray, "*shape"]) -> AnyArray:
    """The points at these fractional rows, once all points are listed in a row."""
    xp, points = namespace(points, places), points.reshape(-1, points.shape[-1])
    before = xp.minimum(places.astype(int), len(points) - 2)
    start, end = take(points, before), take(points, before + 1)
    return start + (places - before)[..., None] * (end - start)


def curve_lengths(curves: Float[AnyArray, "*batch points k"]) -> Float[AnyArray, "*batch"]:
    return norms(curves[..., 1:, :] - curves[..., :-1, :]).sum(axis=-1)


def shares_of(lengths: Float[np.ndarray, " steps"]) -> Float[np.ndarray, " steps+1"]:
    """How far along a line with steps of these lengths each of its points lies, from 0 to 1."""
    reached = np.cumulative_sum(lengths + 1e-100, include_initial=True)
    return reached / reached[-1]


def points_along(line: Float[np.ndarray, "points k"], shares: np.ndarray) -> np.ndarray:
    """The points at these shares of the length of one polyline."""
    known = shares_of(norms(np.diff(line, axis=0)))
    return points_at(line, np.interp(shares, known, np.arange(len(line))))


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
    which, shares = np.arange(len(ends))[:, None], np.linspace(0, 1, count)
    curves = points_at(visited, visits_at(visited, paths, which, shares))
    curves[:, [0, -1]] = ends
    return curves
