"""The many inputs of a command, in the order that a person expects."""

import re
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from sgm_jax.errors import InputError

Loaded = TypeVar("Loaded")


def natural_key(name: str) -> list[str | int]:
    """A sort key that puts `t2` before `t10`, whatever the letter case."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def list_files(places: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """Files in the order given, and in place of a folder its files of these suffixes.

    A folder's files come in natural order. Its hidden files and subfolders are passed over.
    """
    files = []
    for place in places:
        if not place.is_dir():
            files.append(place)
            continue
        found = [file for file in place.glob("[!.]*") if file.suffix.lower() in suffixes]
        found = [file for file in found if not file.is_dir()]
        if not found:
            raise InputError(f"{place} holds no file that ends in {', '.join(suffixes)}.")
        files += sorted(found, key=lambda file: (natural_key(file.stem), file.name))
    return files


def read_all(
    files: Iterable[Path], read: Callable[[Path], Loaded], *, threads: int = 1
) -> list[Loaded]:
    """Read every file, or name all the unreadable ones at once, so that one pass mends them."""

    def attempt(file: Path) -> Loaded | InputError:
        try:
            return read(file)
        except InputError as error:
            return error
        except OSError as error:
            return InputError(f"{file}: {error.strerror or error}")

    with ThreadPoolExecutor(threads) as pool:
        results = list((pool.map if threads > 1 else map)(attempt, files))
    faults = [str(result) for result in results if isinstance(result, InputError)]
    if len(faults) > 1:
        raise InputError("\n  ".join([f"{len(faults)} files cannot be read:", *faults]))
    if faults:
        raise InputError(faults[0])
    return [result for result in results if not isinstance(result, InputError)]


def short_names(files: Iterable[Path]) -> list[str]:
    """Names for tables and pictures: the files' stems, or as much more as tells them apart."""
    files = list(files)
    for names in (
        [file.stem for file in files],
        [file.name for file in files],
        [f"{file.parent.name}/{file.name}" for file in files],
    ):
        if len(set(names)) == len(set(files)):
            return names
    return [str(file) for file in files]
