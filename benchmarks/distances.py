"""The distance matrix beside POT's Gromov-Wasserstein, in what it retrieves and in speed.

python -m benchmarks.distances [FOLDER --labels TABLE --by COLUMN...] [--tenfold] [--no-peer]
"""

import itertools
import resource
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tyro
from scipy.spatial.distance import cdist

import sgm_jax as sgm
from benchmarks.timing import print_header, print_row, timed
from sgm_jax.io.graphs import read_graphs
from sgm_jax.io.specimens import read_labels, specimen_files

PEER_POINTS = 100


def retrieval_auc(distances: np.ndarray, labels: np.ndarray) -> float:
    """The chance that a specimen with the query's label lies nearer than one without."""
    chances = []
    for query, row in enumerate(distances):
        alike = np.delete(row, query)[np.delete(labels, query) == labels[query]]
        if len(alike):
            chances.append(np.mean(alike[:, None] < row[labels != labels[query]]))
    return float(np.mean(chances))


def neighbour_accuracy(distances: np.ndarray, labels: np.ndarray) -> float:
    """Of five nearest neighbours, with each specimen left out in turn."""
    from sklearn.neighbors import KNeighborsClassifier

    classifier = KNeighborsClassifier(5, metric="precomputed").fit(distances, labels)
    return float(np.mean(classifier.predict(None) == labels))


def gromov_wasserstein(graphs: Sequence[sgm.ShapeGraph]) -> np.ndarray:
    """POT's distance between the Euclidean distance matrices of evenly spaced points."""
    import ot

    shapes = [cdist(points, points) for points in map(even_points, graphs)]
    matrix = np.zeros((len(graphs), len(graphs)))
    for pair in itertools.combinations(range(len(graphs)), 2):
        matrix[pair] = ot.gromov.gromov_wasserstein2(*(shapes[at] for at in pair)) ** 0.5
    return matrix + matrix.T


def even_points(graph: sgm.ShapeGraph) -> np.ndarray:
    tracing = graph.tracing
    reached = np.cumsum(tracing.link_lengths)
    links = np.searchsorted(reached, (np.arange(PEER_POINTS) + 0.5) / PEER_POINTS * reached[-1])
    return tracing.points[tracing.links[links]].mean(axis=1)


def made_up_study() -> tuple[list[sgm.ShapeGraph], list[list[str]]]:
    """Sixty cells, of which half are flattened."""
    flat = partial(np.multiply, [1, 1, 0.5])
    cells = [sgm.branched_cell(40 + seed, seed) for seed in range(60)]
    labels = ["round"] * 30 + ["flat"] * 30
    return cells[::2] + [cell.mapped(flat) for cell in cells[1::2]], [labels]


def main(
    folder: Path | None = None,
    /,
    labels: Path | None = None,
    by: tuple[str, ...] = ("flatness",),
    keep_size: bool = True,
    peer: bool = True,
    tenfold: bool = False,
) -> None:
    """Without a folder, the cells are made up. `tenfold` adds altered copies, for 10× the pairs."""
    if folder:
        files = specimen_files([folder])
        graphs, columns = read_graphs(files), read_labels(labels, files, by) if labels else []
    else:
        graphs, columns = made_up_study()
    ours = partial(sgm.pairwise_distances, keep_size=keep_size)
    runs = [("sgm, first call", ours, graphs), ("sgm, warm", ours, graphs)]
    if tenfold:
        seeds = range(round(10**0.5 * len(graphs)))
        many = [sgm.altered_copy(graphs[seed % len(graphs)], seed).target for seed in seeds]
        runs.append(("sgm, ten times the pairs", ours, many))
    if peer:
        runs.append(("Gromov-Wasserstein", gromov_wasserstein, graphs))  # type: ignore[arg-type]

    scores = [f"{score} {name}" for name in by[: len(columns)] for score in ("AUC", "5-NN")]
    print_header("Method", "Pairs", "Seconds", "ms a pair", "Peak GB", *scores)
    for name, method, shapes in runs:
        matrix, seconds = timed(partial(method, shapes))
        pairs = len(shapes) * (len(shapes) - 1) // 2
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        found = [
            score(matrix, np.array(column)) if shapes is graphs else ""
            for column in columns
            for score in (retrieval_auc, neighbour_accuracy)
        ]
        print_row([name, pairs, seconds, 1000 * seconds / pairs, peak, *found])


if __name__ == "__main__":
    tyro.cli(main)
