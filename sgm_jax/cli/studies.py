"""`sgm distances`, `nearest`, `mean`, `pca` and `compare`: the commands on many shapes."""

import shutil
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from sgm_jax.cli.options import ALONE, READING, ClusterOptions, ReadingOptions
from sgm_jax.cli.specimens import (
    MATCHING,
    MEASURING,
    UNLABELLED,
    LabellingOptions,
    MatchingOptions,
    MeasuringOptions,
    Specimens,
    named_specimens,
    several_files,
)
from sgm_jax.errors import InputError
from sgm_jax.io.specimens import LabelCase, read_groups, specimen_files
from sgm_jax.io.tables import number_in, read_table, write_summary, write_table
from sgm_jax.runtime.cluster import join_cluster
from sgm_jax.runtime.inventory import fingerprints, same_inputs

# JAX and matplotlib are imported late: neither `--help` nor a bad file should wait for them.

_SOLVER_NOISE = 0.03  # the share by which a distance may differ between versions


def run_distances(
    inputs: list[Path],
    /,
    *,
    out: Path,
    labelling: LabellingOptions = UNLABELLED,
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
        overwrite: Replace the results of another study if the folder has them.
    """
    specimens = Specimens(several_files(inputs), out, reading, matching, measuring)
    groups = labelling.of(specimens.files)
    from sgm_jax.runtime.devices import is_leader, wait_for_all

    join_cluster(cluster)
    hashes = fingerprints(specimens.files)
    run = {"command": "distances", "options": specimens.options, "inputs": hashes}

    def continues(earlier: dict[str, Any]) -> bool:
        if "inputs" not in earlier:
            return _follows_first_version(earlier, out, specimens)
        return earlier["options"] == specimens.options and same_inputs(earlier["inputs"], hashes)

    results = specimens.results(overwrite, labelling.labels, continues=continues)
    with results if is_leader() else nullcontext() as folder:
        count = len(specimens.study.distances)
        if folder:
            from sgm_jax.reports.study.files import write_distances

            write_distances(folder, specimens.study, specimens.names, groups)
            write_summary(folder / "summary.json", run | specimens.summary)
    wait_for_all("written")
    if is_leader():
        print(f"The distances of {count:,} specimens are in {out / 'distances.csv'}.")


def _follows_first_version(earlier: dict[str, Any], out: Path, specimens: Specimens) -> bool:
    """Version 0.1 kept no hashes of its inputs, so its study is known by names and distances.

    Other cells of the same kind could pass for it. So its matrix is kept, under another name.
    """
    places = {name: at for at, name in enumerate(specimens.names)}
    at = [places[name] for name in earlier["specimens"]]
    if earlier["options"] | {"mirror": specimens.matching.mirror} != specimens.options:
        return False
    table = read_table(out / "distances.csv")
    before = np.array([list(map(number_in, row[1:])) for row in table.rows])
    if before.shape != (len(at), len(at)) or np.isnan(before).any():  # it was edited
        return False
    changes = np.abs(specimens.study.distances[np.ix_(at, at)] - before) / (before + 1e-2)
    # Pairs across two sides change once those are flipped, but they are at most two in three.
    if np.quantile(changes[np.triu_indices(len(at), 1)], 1 / 3) > _SOLVER_NOISE:
        return False
    shutil.copy(out / "distances.csv", out / "distances-0.1.csv")
    print(f"The distances of version 0.1 are kept in {out / 'distances-0.1.csv'}.")
    return True


def run_nearest(
    query: Path,
    library: list[Path],
    /,
    *,
    count: int = 5,
    labelling: LabellingOptions = UNLABELLED,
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
        out: A folder for nearest.csv and summary.json, if wanted.
        overwrite: Replace the results that the folder has.
    """
    shelved, queries = named_specimens(library), specimen_files([query])
    specimens = Specimens(specimen_files(shelved + queries), out, reading, matching, measuring)
    groups, names = labelling.of(shelved), specimens.names
    places = {file.resolve(): index for index, file in enumerate(specimens.files)}
    rows = np.array([places[file.resolve()] for file in queries])
    with specimens.results(overwrite, labelling.labels) as folder:
        study = specimens.study
        from sgm_jax.reports.study.neighbours import answers_of, neighbour_lines, write_neighbours
        from sgm_jax.statistics.nearest import find_neighbours

        found = find_neighbours(study, rows, len(shelved), count, groups)
        answers = answers_of(found, [names[row] for row in rows], names, groups)
        if folder:
            write_neighbours(folder / "nearest.csv", answers)
            write_summary(folder / "summary.json", {"queries": answers} | specimens.summary)
    print(*neighbour_lines(answers), sep="\n")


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
    labelling: LabellingOptions = UNLABELLED,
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
        overwrite: Replace the results that the folder has.
    """
    if modes < 1:
        raise InputError(f"--modes is {modes}, but must be at least 1.")
    specimens = Specimens(several_files(inputs), out, reading, matching, measuring)
    groups, names = labelling.of(specimens.files), specimens.names
    with specimens.results(overwrite, labelling.labels) as folder:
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
    label_case: LabelCase = "ask",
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
        label_case: Whether labels such as Ww and ww are two (keep) or one (ignore).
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
        asked = {"by": by, "block": block, "permutations": permutations, "seed": seed}
        summary["settings"] |= asked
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
