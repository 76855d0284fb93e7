"""`sgm compare`: test whether labelled groups differ, and where."""

from pathlib import Path
from typing import TYPE_CHECKING

from sgm_jax.cli import studies
from sgm_jax.cli.options import MATCHING, READING, MatchingOptions, ReadingOptions
from sgm_jax.io.specimens import read_labels
from sgm_jax.io.tables import write_summary, write_table
from sgm_jax.runtime.files import atomic_folder

if TYPE_CHECKING:
    from sgm_jax.statistics.comparison import Comparison


def run(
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
    measuring: studies.MeasuringOptions = studies.MEASURING,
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
    specimens = studies.Specimens(studies.several_files(inputs), reading, matching, measuring)
    groups, *rest = read_labels(labels, specimens.files, [by, block] if block else [by])
    blocks, names = rest[0] if rest else None, specimens.names
    from sgm_jax.reports.study.page import write_report
    from sgm_jax.reports.study.tables import comparison_summary, specimen_table, study_notes
    from sgm_jax.reports.study.text import findings, methods
    from sgm_jax.statistics.comparison import check_permutations, compare_groups, grouping_of

    check_permutations(permutations, seed)
    grouping = grouping_of(groups, blocks, len(names))
    with atomic_folder(out, overwrite=overwrite, inputs=[*specimens.files, labels]) as folder:
        study = specimens.study(out)
        found = compare_groups(study, grouping, permutations, seed)
        studies.write_distances(folder, study, names, groups)
        studies.write_mean(folder, found.mean, names)
        _write_tests(folder, found)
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


def _write_tests(folder: Path, found: "Comparison") -> None:
    from sgm_jax.reports.study.pictures import plot_branch_differences, plot_measures
    from sgm_jax.reports.study.tables import branch_test_table, measure_table, pair_table

    write_table(folder / "pairs.csv", pair_table(found))
    write_table(folder / "measures.csv", measure_table(found))
    write_table(folder / "branches.csv", branch_test_table(found))
    plot_branch_differences(folder / "branches.png", found)
    plot_measures(folder / "measures.png", found)
