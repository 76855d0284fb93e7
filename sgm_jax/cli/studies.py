"""`sgm distances`, `nearest`, `mean`, `pca` and `compare`: the commands on many shapes."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import tyro

from sgm_jax.cli.options import (
    ALONE,
    MATCHING,
    READING,
    ClusterOptions,
    Matching,
    MatchingOptions,
    Reading,
    ReadingOptions,
)
from sgm_jax.errors import InputError
from sgm_jax.io.graphs import read_graphs
from sgm_jax.io.specimens import file_names, read_labels, specimen_files
from sgm_jax.io.tables import summary_text, write_rows, write_summary, write_table
from sgm_jax.runtime.cluster import join_cluster
from sgm_jax.runtime.files import atomic_folder
from sgm_jax.statistics.settings import Measuring, Settings

# JAX and matplotlib are imported late: neither `--help` nor a bad file should wait for them.
if TYPE_CHECKING:
    from sgm_jax.statistics.nearest import Neighbours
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


def run_distances(
    inputs: list[Path],
    /,
    *,
    out: Path,
    labels: Path | None = None,
    by: str | None = None,
    overwrite: bool = False,
    measuring: MeasuringOptions = MEASURING,
    reading: ReadingOptions = READING,
    matching: MatchingOptions = MATCHING,
    cluster: ClusterOptions = ALONE,
) -> None:
    """Measure the distance between every two shapes.

    Run it again to go on after a stop, or after adding files: only the missing pairs are computed.

    Args:
        inputs: Files and folders of tracings or masks.
        out: The folder for distances.csv, heatmap.png, embedding.png and summary.json.
        labels: A table with a row for each file, to colour the pictures by.
        by: Its column of labels.
        overwrite: Replace the results of another study if the folder has them.
    """
    specimens = Specimens(several_files(inputs), reading, matching, measuring)
    groups = optional_labels(labels, by, specimens.files)
    from sgm_jax.runtime.devices import is_leader, wait_for_all

    join_cluster(cluster)
    overwrite = overwrite or _continues(out, specimens)
    results = atomic_folder(out, overwrite=overwrite, inputs=[labels] if labels else [])
    with results if is_leader() else nullcontext() as folder:
        study = specimens.study(out, quiet=folder is None)
        count = len(study.distances)
        if folder:
            from sgm_jax.reports.study.files import write_distances

            write_distances(folder, study, specimens.names, groups)
            summary = {"command": "distances", "options": _options(specimens)}
            write_summary(folder / "summary.json", summary | specimens.summary(study))
    wait_for_all("written")
    if is_leader():
        print(f"The distances of {count:,} specimens are in {out / 'distances.csv'}.")


def _options(specimens: Specimens) -> dict:
    """The options as they were given, and as JSON reads them back."""
    given = vars(specimens.reading) | vars(specimens.matching) | vars(specimens.measuring)
    return json.loads(summary_text({"options": given}))["options"]


def _continues(out: Path, specimens: Specimens) -> bool:
    """Whether the folder holds an earlier run of this study, all of which the new one repeats."""
    try:
        earlier = json.loads((out / "summary.json").read_bytes())
        same = earlier["command"] == "distances" and earlier["options"] == _options(specimens)
        return same and set(earlier["specimens"]) <= set(specimens.names)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def run_nearest(
    query: Path,
    library: list[Path],
    /,
    *,
    count: int = 5,
    labels: Path | None = None,
    by: str | None = None,
    out: Path | None = None,
    overwrite: bool = False,
    measuring: MeasuringOptions = MEASURING,
    reading: ReadingOptions = READING,
    matching: MatchingOptions = MATCHING,
) -> None:
    """Find the closest shapes in a library, and their commonest label.

    Args:
        query: A file, or a folder of them. One that is in the library is not its own neighbour.
        library: Files and folders to search.
        count: How many neighbours to find.
        labels: A table with a row for each file of the library.
        by: Its column of labels.
        out: A folder for nearest.csv and summary.json, if wanted.
        overwrite: Replace those files if the folder has them.
    """
    shelved, queries = specimen_files(library), specimen_files([query])
    specimens = Specimens(specimen_files(shelved + queries), reading, matching, measuring)
    groups, names = optional_labels(labels, by, shelved), specimens.names
    places = {file.resolve(): index for index, file in enumerate(specimens.files)}
    rows = np.array([places[file.resolve()] for file in queries])
    spared = [labels] if labels else []
    with atomic_folder(out, overwrite=overwrite, inputs=spared) if out else nullcontext() as folder:
        study = specimens.study(out)
        from sgm_jax.statistics.nearest import find_neighbours

        found = find_neighbours(study, rows, len(shelved), count, groups)
        answers = [_answer(found, at, names[row], names, groups) for at, row in enumerate(rows)]
        if folder:
            _write_neighbours(folder / "nearest.csv", answers)
            write_summary(folder / "summary.json", {"queries": answers} | specimens.summary(study))
    for answer in answers:
        _show(answer)


def _answer(
    found: "Neighbours", at: int, query: str, names: list[str], labels: list[str] | None
) -> dict:
    neighbours = [
        {"specimen": names[index], "distance": distance, "label": labels and labels[index]}
        for index, distance in zip(found.indices[at], found.distances[at], strict=True)
    ]
    return {
        "query": query,
        "label": found.labels and found.labels[at],
        "agreement": None if found.agreement is None else found.agreement[at],
        "neighbours": neighbours,
    }


def _write_neighbours(path: Path, answers: list[dict]) -> None:
    rows = (
        [answer["query"], rank, *neighbour.values(), answer["label"]]
        for answer in answers
        for rank, neighbour in enumerate(answer["neighbours"], 1)
    )
    write_rows(path, ["query", "rank", "specimen", "distance", "label", "majority_label"], rows)


def _show(answer: dict) -> None:
    label = answer["label"] and f": {answer['label']} ({answer['agreement']:.0%} of the nearest)"
    print(f"{answer['query']}{label or ''}")
    width = max(len(neighbour["specimen"]) for neighbour in answer["neighbours"])
    for name, distance, label in map(dict.values, answer["neighbours"]):
        print(f"  {distance:8.4f}  {name:<{width}}  {label or ''}".rstrip())


def run_mean(
    inputs: list[Path],
    /,
    *,
    out: Path,
    overwrite: bool = False,
    measuring: MeasuringOptions = MEASURING,
    reading: ReadingOptions = READING,
    matching: MatchingOptions = MATCHING,
) -> None:
    """Find the mean graph, how often each of its branches is present, and each specimen's match.

    Args:
        inputs: Files and folders of tracings or masks.
        out: The folder for mean.npz, mean.swc (of trees), mean.png and the tables.
        overwrite: Replace those files if the folder has them.
    """
    specimens = Specimens(several_files(inputs), reading, matching, measuring)
    with atomic_folder(out, overwrite=overwrite, inputs=specimens.files) as folder:
        study, names = specimens.study(out), specimens.names
        from sgm_jax.reports.study.files import write_mean
        from sgm_jax.statistics.mean import karcher_mean

        mean = karcher_mean(study)
        write_mean(folder, mean, names)
        write_table(
            folder / "specimens.csv", {"specimen": names, "distance_to_mean": mean.distances}
        )
        summary = {"branches": len(mean.graph.edges), "medoid": names[mean.medoid]}
        write_summary(folder / "summary.json", summary | specimens.summary(study))
    print(f"The mean of {len(names):,} specimens has {len(mean.graph.edges):,} branches,", end=" ")
    print(f"of which {sum(mean.presence >= 0.75):,} are present in at least three in four.")
    print(f"Results are in {out}: open mean.png.")


def run_pca(
    inputs: list[Path],
    /,
    *,
    out: Path,
    modes: int = 10,
    labels: Path | None = None,
    by: str | None = None,
    overwrite: bool = False,
    measuring: MeasuringOptions = MEASURING,
    reading: ReadingOptions = READING,
    matching: MatchingOptions = MATCHING,
) -> None:
    """Find the main ways in which shapes vary about their mean, and each specimen's scores.

    Args:
        inputs: Files and folders of tracings or masks.
        out: The folder for scores.csv, variance.csv, modes.png, scores.png and the mean.
        modes: How many to find.
        labels: A table with a row for each file, to colour the scores by.
        by: Its column of labels.
        overwrite: Replace those files if the folder has them.
    """
    if modes < 1:
        raise InputError(f"--modes is {modes}, but must be at least 1.")
    specimens = Specimens(several_files(inputs), reading, matching, measuring)
    groups, names = optional_labels(labels, by, specimens.files), specimens.names
    spared = [*specimens.files, *([labels] if labels else [])]
    with atomic_folder(out, overwrite=overwrite, inputs=spared) as folder:
        study = specimens.study(out)
        from sgm_jax.reports.study.files import write_modes
        from sgm_jax.statistics.mean import karcher_mean
        from sgm_jax.statistics.pca import principal_modes

        found = principal_modes(karcher_mean(study), modes)
        write_modes(folder, found, names, groups)
        summary = {"explained_variance": found.explained} | specimens.summary(study)
        write_summary(folder / "summary.json", summary)
    first = ", ".join(f"{share:.1%}" for share in found.explained[:4])
    print(f"The first modes explain {first} of the variance.")
    print(f"Results are in {out}: open modes.png and scores.png.")


def run_compare(
    inputs: list[Path],
    /,
    *,
    labels: Path,
    by: str,
    out: Path,
    block: str | None = None,
    permutations: int = 9999,
    seed: int = 0,
    overwrite: bool = False,
    measuring: MeasuringOptions = MEASURING,
    reading: ReadingOptions = READING,
    matching: MatchingOptions = MATCHING,
) -> None:
    """Test whether labelled groups differ in shape, and where.

    Args:
        inputs: Files and folders of tracings or masks.
        labels: A table with a row for each file.
        by: Its column of the groups to compare.
        out: The folder for report.html, summary.json, and the report's tables and pictures.
        block: Its column of what specimens share, such as their animal or image.
        permutations: How many to draw. If the design allows no more, all are tried.
        seed: Of the permutations.
        overwrite: Replace those files if the folder has them.
    """
    specimens = Specimens(several_files(inputs), reading, matching, measuring)
    groups, *rest = read_labels(labels, specimens.files, [by, block] if block else [by])
    blocks, names = rest[0] if rest else None, specimens.names
    from sgm_jax.reports.study.files import write_distances, write_mean, write_tests
    from sgm_jax.reports.study.page import write_report
    from sgm_jax.reports.study.tables import comparison_summary, specimen_table, study_notes
    from sgm_jax.reports.study.text import findings, methods
    from sgm_jax.statistics.comparison import check_permutations, compare_groups, grouping_of

    check_permutations(permutations, seed)
    grouping = grouping_of(groups, blocks, len(names))
    with atomic_folder(out, overwrite=overwrite, inputs=[*specimens.files, labels]) as folder:
        study = specimens.study(out)
        found = compare_groups(study, grouping, permutations, seed)
        write_distances(folder, study, names, groups)
        write_mean(folder, found.mean, names)
        write_tests(folder, found)
        rows, summary = specimen_table(found, names, blocks), specimens.summary(study)
        summary["settings"] |= {
            "by": by,
            "block": block,
            "permutations": permutations,
            "seed": seed,
        }
        write_table(folder / "specimens.csv", rows)
        write_summary(folder / "summary.json", comparison_summary(found) | summary)
        write_report(
            folder,
            found,
            title=f"Shapes of {len(names):,} specimens, by {by}",
            notes=study_notes(study, names),
            methods=methods(found, by, block, seed),
            specimens=rows,
            settings=summary["settings"],
        )
    print(*findings(found), f"Results are in {out}: open report.html.", sep="\n")
