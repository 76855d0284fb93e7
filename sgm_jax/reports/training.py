"""The loss and the validation score of a training run, step by step."""

from pathlib import Path

import numpy as np

from sgm_jax.reports.style import picture
from sgm_jax.runtime.checkpoints import read_metrics
from sgm_jax.runtime.files import atomic_file


def plot_training_curves(folder: Path) -> None:
    """Draw the run's metrics.jsonl as curves.png beside it."""
    rows = read_metrics(folder)
    steps, losses = np.array([(row["step"], row["loss"]) for row in rows], float).T
    checks = [(row["step"], row["validation"]) for row in rows if "validation" in row]
    width = 1 + len(rows) // 50
    means = [np.convolve(values, np.ones(width) / width, "valid") for values in (steps, losses)]
    with (
        atomic_file(folder / "curves.png", overwrite=True) as scratch,
        picture(scratch, (9, 3.4), dpi=110) as figure,
    ):
        left, right = figure.subplots(1, 2, sharex=True)
        left.plot(steps, losses, color="lightsteelblue", linewidth=0.5)
        left.plot(*means)
        left.set(xlabel="step", title="Training loss, and its running mean")
        right.plot(*np.array(checks, float).T, marker="o")
        right.set(xlabel="step", title="Validation (lower is better)")
