"""What the commands on many shapes share: options, the reading of a study, and its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tyro

from sgm_jax.cli.options import Matching, Reading
from sgm_jax.errors import InputError
from sgm_jax.io.graphs import read_graphs, save_graph
from sgm_jax.io.specimens import file_names, read_labels, specimen_files
from sgm_jax.io.tables import write_rows, write_table
from sgm_jax.statistics.settings import Measuring, Settings

# JAX and matplotlib are imported late: neither `--help` nor a bad file should wait for them.
if TYPE_CHECKING:
    from sgm_jax.statistics.mean import Mean
    from sgm_jax.statistics.study import Study

CACHE = ".pairs"


MeasuringOptions = Annotated[Measuring, tyro.conf.arg(name="")]
MEASURING = Measuring()


@dataclass(frozen=True)
class Specimens:
    """The files of a study, and how they are to be read and compared."""

    files: list[Path]
    reading: Reading
    matching: Matching
    measuring: Measuring

    @property
    def names(self) -> list[str]:
        return file_names(self.files)

    def study(self, out: Path | None, *, quiet: bool = False) -> "Study":
        """Read all files, make them fit to compare, and say what that took."""
        graphs = read_graphs(self.files, **vars(self.reading))
        from sgm_jax.reports.study.tables import study_notes
        from sgm_jax.statistics.study import prepare_study

        options = vars(self.matching) | vars(self.measuring)
        options["cache"] = self.measuring.cache or (out and out / CACHE)
        study = prepare_study(graphs, Settings(**options, progress=True))
        for note in [] if quiet else study_notes(study, self.names):
            print(note, flush=True)
        return study

    def summary(self, study: "Study") -> dict[str, Any]:
        from sgm_jax.reports.study.tables import study_summary

        summary = study_summary(study, self.names)
        return summary | {"settings": vars(self.reading) | summary["settings"]}


def several_files(inputs: Sequence[Path]) -> list[Path]:
    files = specimen_files(inputs)
    if len(files) < 2:
        raise InputError("Name at least two files, or a folder that holds them.")
    return files


def optional_labels(table: Path | None, by: str | None, files: Sequence[Path]) -> list[str] | None:
    if (table is None) != (by is None):
        raise InputError("Give --labels TABLE and --by COLUMN together.")
    return read_labels(table, files, [by])[0] if table and by else None


def write_distances(
    folder: Path, study: "Study", names: list[str], labels: list[str] | None
) -> None:
    from sgm_jax.reports.study.pictures import plot_heat_map, plot_map
    from sgm_jax.statistics.pca import embed

    distances = study.distances
    rows = ([name, *row] for name, row in zip(names, distances.astype("float32"), strict=True))
    write_rows(folder / "distances.csv", ["specimen", *names], rows)
    points, shares = embed(distances)
    write_table(folder / "embedding.csv", {"specimen": names, "x": points[:, 0], "y": points[:, 1]})
    plot_heat_map(folder / "heatmap.png", distances, names, labels)
    plot_map(folder / "embedding.png", points, shares, names, labels)


def write_mean(folder: Path, mean: "Mean", names: list[str]) -> None:
    from sgm_jax.reports.study.pictures import plot_mean
    from sgm_jax.reports.study.tables import branch_matches, mean_branch_table, node_matches

    graph = mean.graph
    save_graph(graph, folder / "mean.npz")
    is_forest = len(graph.edges) + graph.components.max() + 1 == len(graph.nodes)
    if is_forest and not graph.tracing.from_pixels:
        save_graph(graph, folder / "mean.swc")
    write_table(folder / "mean_branches.csv", mean_branch_table(mean))
    write_table(folder / "node_matches.csv", node_matches(mean, names))
    write_table(folder / "branch_matches.csv", branch_matches(mean, names))
    plot_mean(folder / "mean.png", mean)
