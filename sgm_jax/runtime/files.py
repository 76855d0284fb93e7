"""Writes that either happen whole or not at all, and never mix the results of two runs."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from sgm_jax.errors import InputError
from sgm_jax.runtime.cache import digest
from sgm_jax.runtime.inventory import SUMMARY, list_results, read_summary, untouched_results
from sgm_jax.runtime.scratch import exit_when_stopped, remove_abandoned, scratch_folder


@contextmanager
def atomic_file(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path of the same name, which becomes `path` if the block succeeds.

    Runs that write one file take turns.
    """
    name = digest([os.fsencode(path.name)])[:12]
    with scratch_folder(path.parent, name, target=path, wait=600) as scratch:
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextmanager
def atomic_folder(
    path: Path,
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
    continues: Callable[[dict[str, Any]], bool] = lambda summary: False,
) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `path` if the block succeeds.

    Enter it before the work starts, so that a folder that is full, or that another run is writing,
    is refused at once.

    Args:
        path: The folder for the results.
        overwrite: The earlier run's results go, and so do other files of the new ones' names.
        inputs: Files that stay in any case.
        continues: Whether this run repeats all of the one with the given summary. If so, the
            results of that one may go unasked, unless they were edited.
    """
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Name a folder for the results.")
    inputs = list(inputs)
    with exit_when_stopped(), only_writer(path) as scratch:
        if not overwrite and any(path.glob("[!.]*")):
            _require_continued(path, continues)
        (new := scratch / "new").mkdir()
        yield new
        names = [file.relative_to(new) for file in sorted(new.rglob("*")) if file.is_file()]
        list_results(new, names)
        _swap(path, scratch, _leaving(path, names, inputs, overwrite), names)


def only_writer(folder: Path) -> AbstractContextManager[Path]:
    """Keep other runs out of the folder, clear what killed ones left, and give a scratch folder."""
    for place in (folder, folder.parent):
        remove_abandoned(place)
    # The short wait is for a run that only holds the lock to see whether it is free.
    return scratch_folder(folder, "results", target=folder, wait=0.2)


def require_spared(inputs: Iterable[Path], results: Iterable[Path]) -> None:
    """Refuse to write a result over an input, whatever `--overwrite` says."""
    places = set(map(_identity, results))
    for kept in inputs:
        if _identity(kept) in places:
            raise InputError(f"A result would replace {kept}. Choose another place for it.")


def _identity(path: Path) -> object:
    """The same for all names of one file, as on a disk that ignores letter case."""
    found = path.stat() if path.exists() else None
    return (found.st_dev, found.st_ino) if found and found.st_ino else path.resolve()


def _require_continued(path: Path, continues: Callable[[dict[str, Any]], bool]) -> None:
    earlier = read_summary(path)
    with suppress(LookupError, FileNotFoundError):  # in what another command wrote
        if earlier and continues(earlier):
            return
    cause = ": it holds the results of another run" * bool(earlier)
    raise InputError(f"{path} is not empty{cause}. Choose another folder, or pass --overwrite.")


def _leaving(path: Path, names: list[Path], inputs: list[Path], overwrite: bool) -> set[Path]:
    """The files of `path` that make way for results of these names."""
    require_spared(inputs, (path / name for name in names))
    earlier, taken = untouched_results(path), {name for name in names if (path / name).exists()}
    for own in (path / name for name in sorted(taken - earlier)):
        if own.is_dir() or not overwrite:
            advice = "Move it away" + ", or pass --overwrite" * own.is_file()
            raise InputError(f"A result would replace {own}, which you made or edited. {advice}.")
    spared = set(map(_identity, inputs))
    return taken | {name for name in earlier if _identity(path / name) not in spared}


def _swap(path: Path, scratch: Path, leaving: set[Path], coming: list[Path]) -> None:
    """Move the old results out and then the new ones in. If a move fails, all are undone.

    The summary goes last and comes first, so that it lists whatever a kill leaves.
    """
    moves = [(path / name, scratch / "old" / name) for name in sorted(leaving, key=SUMMARY.__eq__)]
    moves += [(scratch / "new" / name, path / name) for name in sorted(coming, key=SUMMARY.__ne__)]
    with ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            undo.callback(_move_back, source, target)
            source.replace(target)
        undo.pop_all()
    for folder in {name.parent for name in leaving} - {Path()}:
        with suppress(OSError):  # unless it is empty
            (path / folder).rmdir()


def _move_back(source: Path, target: Path) -> None:
    if not source.exists():
        target.replace(source)
