"""The many inputs of a command, in the order that a person expects."""

import re
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

from sgm_jax.errors import InputError
from sgm_jax.runtime.inventory import results_in

Loaded = TypeVar("Loaded")


# A decimal may be written 0.5, 0,5 or 0p5. In a longer run, such as 2024.3.15, each part is whole.
_NUMBER = r"((?<![0-9][.,])(?<![0-9])[0-9]+[.,p][0-9]+(?![.,]?[0-9])|[0-9]+)"
_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = _NUMBER + r"[ _]?(ms|s|secs?|m|mins?|h|hrs?|hours?|d|days?|w|wks?|weeks?)(?![a-z])"


def natural_key(name: str) -> list[str | Decimal]:
    """A sort key that puts `t2` before `t10` and `0.25h` before `0.5h`, in any letter case."""
    parts = re.split(_NUMBER, name.casefold())
    return [_number(part) if index % 2 else part for index, part in enumerate(parts)]


def _number(text: str) -> Decimal:
    return Decimal(re.sub("[,p]", ".", text))


def _in_seconds(name: str) -> str:
    def seconds(found: re.Match) -> str:
        unit = _SECONDS.get(found[2]) or _SECONDS[found[2][0]]
        return f"{float(_number(found[1])) * unit:.6f} s"

    return re.sub(_DURATION, seconds, name.casefold())


def _one_pattern(names: Iterable[str]) -> bool:
    return len({tuple(natural_key(name)[::2]) for name in names}) == 1


def _by_numbers(files: list[Path]) -> tuple[list[Path], bool]:
    """The files in natural order, and whether their names differ only in numbers or durations."""
    names = {file: str(file.parent / file.stem) for file in files}
    if _one_pattern(map(_in_seconds, names.values())):  # so 30min goes before 1h
        names = {file: _in_seconds(name) for file, name in names.items()}
    ordered = sorted(files, key=lambda file: (natural_key(names[file]), file.name))
    return ordered, _one_pattern(names.values())


def in_time_order(files: list[Path]) -> list[Path]:
    """The order given, unless it is a shell's, which puts t10 before t2."""
    texts, (ordered, numbered) = [str(file) for file in files], _by_numbers(files)
    # Most locales pass over punctuation when they sort, which puts t10.swc even before t1.swc.
    orders = sorted(texts), sorted(texts, key=lambda t: list(filter(str.isalnum, t.casefold())))
    return ordered if numbered and texts in orders else files


def list_files(places: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """Files in the order given, and in place of a folder its files of these suffixes.

    A folder's files come in natural order. Its hidden files and subfolders are passed over, and
    so are the results that a command wrote into it.
    """
    files = []
    for place in places:
        if not place.is_dir():
            files.append(place)
            continue
        found = [file for file in place.glob("[!.]*") if file.suffix.lower() in suffixes]
        results = results_in(place)
        found = [file for file in found if not file.is_dir() and Path(file.name) not in results]
        if not found:
            kinds = ", ".join(suffixes) + ", but for results: name those one by one" * bool(results)
            raise InputError(f"{place} holds no file that ends in {kinds}.")
        files += _by_numbers(found)[0]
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
