"""A training run on disk: its settings, its log and its state. All use of orbax is here.

States are NumPy arrays with no device axis, so they open on any number of devices.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as orbax
from jaxtyping import PyTree

from sgm_jax.errors import InputError
from sgm_jax.runtime.files import atomic_file

FORMAT = 1


class Checkpoints:
    """The latest states of a run. A save that is cut short is never seen."""

    def __init__(self, manager: orbax.CheckpointManager) -> None:
        self._manager = manager

    def save(self, step: int, state: PyTree) -> None:
        self._manager.save(step, args=orbax.args.StandardSave(jax.tree.leaves(state)))

    def latest(self, start: PyTree) -> tuple[int, PyTree]:
        """The last saved step and its state, which is shaped like `start`; or 0 and `start`."""
        step = self._manager.latest_step()
        if step is None:
            return 0, start
        leaves, structure = jax.tree.flatten(start)
        leaves = self._manager.restore(step, args=orbax.args.StandardRestore(leaves))
        return step, jax.tree.unflatten(structure, leaves)


@contextmanager
def open_checkpoints(folder: Path) -> Iterator[Checkpoints]:
    """Every process of a job opens the same folder, and makes the same calls."""
    # Two are kept, so that one which is half deleted is never the latest.
    options = orbax.CheckpointManagerOptions(
        max_to_keep=2, cleanup_tmp_directories=True, enable_async_checkpointing=False
    )
    with orbax.CheckpointManager(folder.resolve(), options=options) as manager:
        yield Checkpoints(manager)


def check_settings(folder: Path, settings: dict[str, Any]) -> None:
    """Refuse a folder that holds anything but a run with these settings."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the run.")
    if not (folder / "settings.json").exists():
        if any(folder.glob("[!.]*")):
            raise InputError(f"{folder} is not empty and holds no training run. Choose another.")
        return
    try:
        stored = json.loads((folder / "settings.json").read_bytes())
    except ValueError as error:
        raise InputError(f"{folder / 'settings.json'} is damaged: {error}") from error
    wanted = json.loads(_as_text(settings))
    changes = [
        f"{name} was {stored.get(name)} and is now {wanted.get(name)}"
        for name in stored | wanted
        if stored.get(name) != wanted.get(name)
    ]
    if changes:
        advice = "Repeat its settings to resume, or choose another folder."
        raise InputError(f"{folder} holds another run: {'; '.join(changes)}. {advice}")


def write_settings(folder: Path, settings: dict[str, Any]) -> None:
    with atomic_file(folder / "settings.json", overwrite=True) as scratch:
        scratch.write_text(_as_text(settings), encoding="utf-8")


def _as_text(settings: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **settings}, indent=2) + "\n"


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """The rows of metrics.jsonl, without a last one that was cut short."""
    path = folder / "metrics.jsonl"
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def append_metrics(folder: Path, row: dict[str, float]) -> None:
    """Add a row. JSON has no NaN, so a value that is not finite is written as null."""
    values = {name: value if math.isfinite(value) else None for name, value in row.items()}
    with (folder / "metrics.jsonl").open("a", encoding="utf-8") as file:
        file.write(json.dumps(values) + "\n")


def rewind_metrics(folder: Path, step: int) -> None:
    """Drop the rows after `step`, which a resumed run is about to make again."""
    lines = [json.dumps(row) + "\n" for row in read_metrics(folder) if row["step"] <= step]
    with atomic_file(folder / "metrics.jsonl", overwrite=True) as scratch:
        scratch.write_text("".join(lines), encoding="utf-8")
