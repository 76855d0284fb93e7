"""`sgm pca`: find the main ways in which shapes vary."""

from pathlib import Path

from sgm_jax.cli import studies
from sgm_jax.cli.options import MATCHING, READING, MatchingOptions, ReadingOptions
from sgm_jax.errors import InputError
from sgm_jax.io.tables import write_summary, write_table
from sgm_jax.runtime.files import atomic_folder


def run(
    inputs: list[Path],
    /,
    *,
    out: Path,
    modes: int = 10,
    labels: Path | None = None,
    by: str | None = None,
    overwrite: bool = False,
    measuring: studies.MeasuringOptions = studies.MEASURING,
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
    specimens = studies.Specimens(studies.several_files(inputs), reading, matching, measuring)
    groups, names = studies.optional_labels(labels, by, specimens.files), specimens.names
    spared = [*specimens.files, *([labels] if labels else [])]
    with atomic_folder(out, overwrite=overwrite, inputs=spared) as folder:
        study = specimens.study(out)
        from sgm_jax.reports.study.pictures import plot_modes, plot_scores
        from sgm_jax.statistics.mean import karcher_mean
        from sgm_jax.statistics.pca import principal_modes

        found = principal_modes(karcher_mean(study), modes)
        studies.write_mean(folder, found.mean, names)
        shares, numbers = found.explained, range(1, len(found.explained) + 1)
        scores = {f"mode_{number}": found.scores[:, number - 1] for number in numbers}
        write_table(folder / "scores.csv", {"specimen": names, **scores})
        variance = {"mode": numbers, "explained": shares, "cumulative": shares.cumsum()}
        write_table(folder / "variance.csv", variance)
        write_summary(
            folder / "summary.json", {"explained_variance": shares} | specimens.summary(study)
        )
        plot_modes(folder / "modes.png", found)
        plot_scores(folder / "scores.png", found, names, groups)
    first = ", ".join(f"{share:.1%}" for share in shares[:4])
    print(f"The first modes explain {first} of the variance.")
    print(f"Results are in {out}: open modes.png and scores.png.")
