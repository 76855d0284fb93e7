"""Which tables and pictures each result of a study is written as."""

from pathlib import Path

from sgm_jax.io.graphs import save_graph
from sgm_jax.io.tables import write_rows, write_table
from sgm_jax.reports.study.pictures import (
    plot_branch_differences,
    plot_heat_map,
    plot_map,
    plot_mean,
    plot_measures,
    plot_modes,
    plot_scores,
)
from sgm_jax.reports.study.tables import (
    branch_matches,
    branch_test_table,
    mean_branch_table,
    measure_table,
    node_matches,
    pair_table,
)
from sgm_jax.statistics.comparison import Comparison
from sgm_jax.statistics.mean import Mean
from sgm_jax.statistics.pca import Modes, embed
from sgm_jax.statistics.study import Study


def write_distances(folder: Path, study: Study, names: list[str], labels: list[str] | None) -> None:
    distances = study.distances
    rows = ([name, *row] for name, row in zip(names, distances.astype("float32"), strict=True))
    write_rows(folder / "distances.csv", ["specimen", *names], rows)
    points, shares = embed(distances)
    write_table(folder / "embedding.csv", {"specimen": names, "x": points[:, 0], "y": points[:, 1]})
    plot_heat_map(folder / "heatmap.png", distances, names, labels)
    plot_map(folder / "embedding.png", points, shares, names, labels)


def write_mean(folder: Path, mean: Mean, names: list[str]) -> None:
    graph = mean.graph
    save_graph(graph, folder / "mean.npz")
    is_forest = len(graph.edges) + graph.components.max() + 1 == len(graph.nodes)
    if is_forest and not graph.tracing.from_pixels:
        save_graph(graph, folder / "mean.swc")
    write_table(folder / "mean_branches.csv", mean_branch_table(mean))
    write_table(folder / "node_matches.csv", node_matches(mean, names))
    write_table(folder / "branch_matches.csv", branch_matches(mean, names))
    plot_mean(folder / "mean.png", mean)


def write_tests(folder: Path, found: Comparison) -> None:
    write_table(folder / "pairs.csv", pair_table(found))
    write_table(folder / "measures.csv", measure_table(found))
    write_table(folder / "branches.csv", branch_test_table(found))
    plot_branch_differences(folder / "branches.png", found)
    plot_measures(folder / "measures.png", found)


def write_modes(folder: Path, found: Modes, names: list[str], labels: list[str] | None) -> None:
    shares, numbers = found.explained, range(1, len(found.explained) + 1)
    scores = {f"mode_{number}": found.scores[:, number - 1] for number in numbers}
    variance = {"mode": numbers, "explained": shares, "cumulative": shares.cumsum()}
    write_mean(folder, found.mean, names)
    write_table(folder / "scores.csv", {"specimen": names, **scores})
    write_table(folder / "variance.csv", variance)
    plot_modes(folder / "modes.png", found)
    plot_scores(folder / "scores.png", found, names, labels)
