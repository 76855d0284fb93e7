"""How well `track` follows made-up series: `python -m benchmarks.tracking`."""

from functools import partial
from pathlib import Path

import numpy as np
import tyro

from benchmarks.timing import print_header, print_row, timed
from sgm_jax.geometry.polylines import progress
from sgm_jax.io.graphs import load_graphs
from sgm_jax.registration.tracking import Tracks, track
from sgm_jax.synthetic.graphs import branched_cell
from sgm_jax.synthetic.series import Series, Turnover, growing_series

JITTER_ONLY = Turnover(extend=0, retract=0, lose=0, sprout=0, miss=0)


def followed(series: Series, tracks: Tracks) -> np.ndarray:
    """For each true branch and frame, the tracked branch at its middle sample, or -1."""
    found = np.full(series.events.shape, -1)
    for frame, (graph, branches) in enumerate(zip(series.graphs, series.branches, strict=True)):
        paths = graph.traced.paths
        shares = progress(graph.tracing.points[paths.samples], paths)
        inner = (shares > 0) & (shares < 1)
        tracked = np.full(len(shares), -1)
        for piece in tracks.pieces[frame]:
            here = (paths.owners == piece.edge) & (piece.start <= shares) & (shares <= piece.end)
            tracked[here] = piece.branch
        for branch in np.unique(branches[paths.samples[inner]]):
            found[branch, frame] = np.bincount(
                tracked[inner & (branches[paths.samples] == branch)]
            ).argmax()
    return found


def accuracy(series: Series, tracks: Tracks) -> tuple[float, float]:
    """The shares of identities and of events that are right, after the first frame.

    A true branch owns the identity that it had when first seen, if that was new then. An event of
    an identity that no true branch owns counts as wrong.
    """
    found = followed(series, tracks)
    born = (found >= 0).argmax(axis=1)
    own = found[np.arange(len(found)), born]
    new = tracks.seen[own].argmax(axis=1) == born
    identities = ((found == own[:, None]) & new[:, None])[:, 1:][found[:, 1:] >= 0]
    events = ((tracks.events[own] == series.events) & new[:, None])[series.events != ""]
    invented = np.sum(np.delete(tracks.events, own, axis=0) != "")
    return float(identities.mean()), float(events.sum() / (events.size + invented))


def main(
    data: Path | None = None, nodes: int = 80, series: int = 10, real: tuple[Path, ...] = ()
) -> None:
    """Track series of 10 frames, each grown from a cell.

    Args:
        data: A folder of trees to grow, in place of made-up cells.
        nodes: The size of the made-up cells.
        series: How many series to make.
        real: Folders to track as they are, in place of that, to count the intervals that are
            flagged. They may hold true series or unrelated specimens.
    """
    if real:
        print_header("Folder", "Intervals", "Flagged")
        for folder in real:
            alike = track(load_graphs([folder])[1], gap=0).same_structure
            print_row([folder.name, len(alike), alike.count(False)])
        return
    cells = load_graphs([data])[1] if data else [branched_cell(nodes, n) for n in range(series)]
    cells = cells[:: -(-len(cells) // series)]
    print_header("Series", "Identities right", "Worst", "Events right", "Worst", "Seconds")
    for name, turnover in (("turnover", Turnover()), ("jitter alone", JITTER_ONLY)):
        rows = []
        for seed, cell in enumerate(cells):
            made = growing_series(cell, 10, seed, turnover)
            tracks, seconds = timed(partial(track, made.graphs))
            rows.append([*accuracy(made, tracks), seconds])
        means, worst = np.mean(rows, axis=0), np.min(rows, axis=0)
        print_row([name, means[0], worst[0], means[1], worst[1], means[2]])


if __name__ == "__main__":
    tyro.cli(main)
