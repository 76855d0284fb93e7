"""`sgm distances`, `nearest`, `mean`, `pca` and `compare`: the commands on many shapes."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import tyro

from sgm_jax.cli.options import (
    ALONE,
    READING,
    ClusterOptions,
    Matching,
    Reading,
    ReadingOptions,
)
from sgm_jax.errors import InputError
from sgm_jax.io.graphs import read_graphs
from sgm_jax.io.specimens import (
    LabelCase,
    file_names,
    listed,
    read_groups,
    read_labels,
    specimen_files,
)
from sgm_jax.io.tables import read_table, summary_text, write_rows, write_summary, write_table
from sgm_jax.registration.options import Align
from sgm_jax.runtime.cluster import join_cluster
from sgm_jax.runtime.files import atomic_folder
from sgm_jax.runtime.inventory import fingerprints, results_in, same_inputs
from sgm_jax.statistics.settings import Measuring, Settings

# JAX and matplotlib are imported late: neither `--help` nor a bad file should wait for them.
if TYPE_CHECKING:
    from sgm_jax.statistics.nearest import Neighbours
    from sgm_jax.statistics.study import Study

CACHE = ".pairs"
_SOLVER_NOISE = 0.01  # the share by which a typical distance differs between versions


@dataclass(frozen=True, kw_only=True)
class StudyMatching(Matching):
    """How graphs are matched."""

    align: Align = "rigid"
    """rigid: turn and shift. deformable: also bend, for copies of one structure. none: as is."""


MatchingOptions = Annotated[StudyMatching, tyro.conf.arg(name="")]
MeasuringOptions = Annotated[Measuring, tyro.conf.arg(name="")]
CaseOption = Annotated[
    LabelCase,
    tyro.conf.arg(help="Whether labels such as Ww and ww are two (keep) or one (ignore)."),
]
MATCHING, MEASURING = StudyMatching(), Measuring()


@dataclass(frozen=True)
class Specimens:
    """The files of a study, how they are to be read and compared, and where the results go."""

    files: list[Path]
    out: Path | None
    reading: Reading
    matching: Matching
    measuring: Measuring

    @cached_property
    def names(self) -> list[str]:
        return file_names(self.files)

    @cached_property
    def study(self) -> "Study":
        """Read all files, make them fit to compare, and say what that took."""
        graphs = read_graphs(self.files, **vars(self.reading))
        from sgm_jax.reports.study.tables import study_notes
        from sgm_jax.runtime.devices import is_leader
        from sgm_jax.statistics.study import prepare_study

        options = vars(self.matching) | vars(self.measuring)
        options["cache"] = self.measuring.cache or (self.out and self.out / CACHE)
        study = prepare_study(graphs, Settings(**options, progress=True))
        for note in study_notes(study, self.names) if is_leader() else []:
            print(note, flush=True)
        return study

    @cached_property
    def summary(self) -> dict[str, Any]:
        from sgm_jax.reports.study.tables import study_summary

        summary = study_summary(self.study, self.names)
        return summary | {"settings": vars(self.reading) | summary["settings"]}

    def results(
        self, overwrite: bool, labels: Path | None = None, **more: Callable[[dict], bool]
    ) -> AbstractContextManager[Any]:
        """The folder to write into, or None if no results are wanted."""
        inputs = [*self.files, *filter(None, [labels])]
        if self.out is None:
            return nullcontext()
        return atomic_folder(self.out, overwrite=overwrite, inputs=inputs, **more)


def named_specimens(inputs: Sequence[Path]) -> list[Path]:
    """The files, less any result that a pattern like `cells/*.swc` caught among the specimens."""
    files = specimen_files(inputs)
    folders = {file.parent for file in files}
    results = {folder / name for folder in folders for name in results_in(folder)}
    others = Counter(file.parent for file in files if file not in results)
    if caught := [file for file in files if file in results and others[file.parent] > 1]:
        print(f"Left out, as results of an earlier run: {listed(list(map(str, caught)))}.")
    return [file for file in files if file not in caught]


def several_files(inputs: Sequence[Path]) -> list[Path]:
    files = named_specimens(inputs)
    if len(files) < 2:
        raise InputError("Name at least two files, or a folder that holds them.")
    return files


def optional_labels(
    table: Path | None, by: str | None, case: LabelCase, files: Sequence[Path]
) -> list[str] | None:
    if (table is None) != (by is None):
        raise InputError("Give --labels TABLE and --by COLUMN together.")
    return read_labels(table, files, [by], case)[0] if table and by else None


def run_distances(
    inputs: list[Path],
    /,
    *,
    out: Path,
    labels: Path | None = None,
    by: str | None = None,
    label_case: CaseOption = "ask",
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
    specimens = Specimens(several_files(inputs), out, reading, matching, measuring)
    groups = optional_labels(labels, by, label_case, specimens.files)
    from sgm_jax.runtime.devices import is_leader, wait_for_all

    join_cluster(cluster)
    given = vars(reading) | vars(matching) | vars(measuring)
    run = {"command": "distances", "options": given, "inputs": fingerprints(specimens.files)}
    run = json.loads(summary_text(run))  # as an earlier one is read back

    def continues(earlier: dict[str, Any]) -> bool:
        if earlier["command"] == "distances" and "inputs" not in earlier:
            return _repeats_matrix(out / "distances.csv", specimens)
        same = earlier["options"] == run["options"]
        return same and same_inputs(earlier["inputs"], run["inputs"])

    results = specimens.results(overwrite, labels, continues=continues)
    with results if is_leader() else nullcontext() as folder:
        count = len(specimens.study.distances)
        if folder:
            from sgm_jax.reports.study.files import write_distances

            write_distances(folder, specimens.study, specimens.names, groups)
            write_summary(folder / "summary.json", run | specimens.summary)
    wait_for_all("written")
    if is_leader():
        print(f"The distances of {count:,} specimens are in {out / 'distances.csv'}.")


def _repeats_matrix(path: Path, specimens: Specimens) -> bool:
    """Version 0.1 kept no hashes of its inputs, so its study is known by its distances."""
    table, places = read_table(path), {name: at for at, name in enumerate(specimens.names)}
    at = [places[name] for name in table.header[1:]]
    earlier = np.array([row[1:] for row in table.rows], float)
    changes = np.abs(specimens.study.distances[np.ix_(at, at)] - earlier)[earlier > 0]
    return bool(np.median(changes / earlier[earlier > 0]) < _SOLVER_NOISE)


def run_nearest(
    query: Path,
    library: list[Path],
    /,
    *,
    count: int = 5,
    labels: Path | None = None,
    by: str | None = None,
    label_case: CaseOption = "ask",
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
        overwrite: Replace the results that the folder has.
    """
    shelved, queries = named_specimens(library), specimen_files([query])
    specimens = Specimens(specimen_files(shelved + queries), out, reading, matching, measuring)
    groups, names = optional_labels(labels, by, label_case, shelved), specimens.names
    places = {file.resolve(): index for index, file in enumerate(specimens.files)}
    rows = np.array([places[file.resolve()] for file in queries])
    with specimens.results(overwrite, labels) as folder:
        study = specimens.study
        from sgm_jax.statistics.nearest import find_neighbours

        found = find_neighbours(study, rows, len(shelved), count, groups)
        answers = [_answer(found, at, names[row], names, groups) for at, row in enumerate(rows)]
        if folder:
            _write_neighbours(folder / "nearest.csv", answers)
            write_summary(folder / "summary.json", {"queries": answers} | specimens.summary)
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
        overwrite: Replace the results that the folder has.
    """
    specimens = Specimens(several_files(inputs), out, reading, matching, measuring)
    with specimens.results(overwrite) as folder:
        study, names = specimens.study, specimens.names
        from sgm_jax.reports.study.files import write_mean
        from sgm_jax.statistics.mean import karcher_mean

        mean = karcher_mean(study)
        write_mean(folder, mean, names)
        write_table(
            folder / "specimens.csv", {"specimen": names, "distance_to_mean": mean.distances}
        )
        summary = {"branches": len(mean.graph.edges), "medoid": names[mean.medoid]}
        write_summary(folder / "summary.json", summary | specimens.summary)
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
    label_case: CaseOption = "ask",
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
        overwrite: Replace the results that the folder has.
    """
    if modes < 1:
        raise InputError(f"--modes is {modes}, but must be at least 1.")
    specimens = Specimens(several_files(inputs), out, reading, matching, measuring)
    groups, names = optional_labels(labels, by, label_case, specimens.files), specimens.names
    with specimens.results(overwrite, labels) as folder:
        study = specimens.study
        from sgm_jax.reports.study.files import write_modes
        from sgm_jax.statistics.mean import karcher_mean
        from sgm_jax.statistics.pca import principal_modes

        found = principal_modes(karcher_mean(study), modes)
        write_modes(folder, found, names, groups)
        summary = {"explained_variance": found.explained} | specimens.summary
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
    label_case: CaseOption = "ask",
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
        block: Its column of what specimens share, such as their animal or image, or none. It
            is required if the table seems to have one. Name two as in group,mouse.
        permutations: How many to draw. If the design allows no more, all are tried.
        seed: Of the permutations.
        overwrite: Replace the results that the folder has.
    """
    specimens = Specimens(several_files(inputs), out, reading, matching, measuring)
    groups, blocks, doubts = read_groups(labels, specimens.files, by, block, label_case)
    names, notes = specimens.names, [f"Warning: {doubt}" for doubt in doubts]
    from sgm_jax.reports.study.files import write_distances, write_mean, write_tests
    from sgm_jax.reports.study.page import write_report
    from sgm_jax.reports.study.tables import comparison_summary, specimen_table, study_notes
    from sgm_jax.reports.study.text import findings, methods
    from sgm_jax.statistics.comparison import check_permutations, compare_groups, grouping_of

    check_permutations(permutations, seed)
    grouping = grouping_of(groups, blocks, len(names))
    with specimens.results(overwrite, labels) as folder:
        study = specimens.study
        found = compare_groups(study, grouping, permutations, seed)
        write_distances(folder, study, names, groups)
        write_mean(folder, found.mean, names)
        write_tests(folder, found)
        rows, summary = specimen_table(found, names, blocks), specimens.summary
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
            notes=notes + study_notes(study, names),
            methods=methods(found, by, block, seed),
            specimens=rows,
            settings=summary["settings"],
        )
    print(*findings(found), *notes, f"Results are in {out}: open report.html.", sep="\n")
