"""The files of a study, and their rows in a table of labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from sgm_jax.errors import MOST_SPECIMENS, InputError, require_at_most
from sgm_jax.io.graphs import GRAPH_SUFFIXES
from sgm_jax.io.listing import list_files, short_names
from sgm_jax.io.tables import Table, read_table

_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "?"}


def specimen_files(places: Iterable[str | PathLike[str]]) -> list[Path]:
    """The graph files of these files and folders. One that is named twice counts once."""
    files: dict[Path, Path] = {}
    for file in list_files(map(Path, places), GRAPH_SUFFIXES):
        files.setdefault(file.resolve(), file)
    require_at_most(len(files), MOST_SPECIMENS, "specimens")
    return list(files.values())


def file_names(files: Sequence[Path]) -> list[str]:
    """The files' names, with their folders if two share one."""
    names = [file.name for file in files]
    return names if len(set(names)) == len(set(files)) else short_names(files)


def listed(names: Sequence[str], most: int = 8) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def read_labels(path: Path, files: Sequence[Path], columns: Sequence[str]) -> list[list[str]]:
    """For each of these columns, the value of each file. Rows of other files are passed over.

    The column that names the files is the one that names most of them, with or without their
    extensions and folders. Values that differ only in letter case or a full stop are one.
    """
    table = read_table(path)
    cells = [table.column(column) for column in columns]
    asked = {table.find(column) for column in columns}
    rows = _rows_of(table, files, asked)
    return [_values(table, files, rows, *column) for column in zip(columns, cells, strict=True)]


def _rows_of(table: Table, files: Sequence[Path], asked: set[str | None]) -> list[list[int]]:
    readings = [
        _naming_rows([row[at] for row in table.rows], files) for at in range(len(table.header))
    ]
    merits = [
        (sum(map(bool, rows)), heading not in asked, -sum(map(len, rows)))
        for heading, rows in zip(table.header, readings, strict=True)
    ]
    best = [at for at, merit in enumerate(merits) if merit == max(merits)]
    rows = readings[best[0]]
    if not any(rows):
        advice = f"Add one with the files' names, such as {files[0].name}."
        raise InputError(f"{table.path}: no column names any of the specimens. {advice}")
    if any(readings[at] != rows for at in best):
        headings = " and ".join(repr(table.header[at]) for at in best)
        advice = "Write the files' names, with their extensions, in one of them."
        raise InputError(
            f"{table.path}: the columns {headings} could each name the files. {advice}"
        )
    _require_own_rows(table, files, rows)
    if missing := [name for name, found in zip(file_names(files), rows, strict=True) if not found]:
        raise InputError(f"{table.path}: no row gives a label for {listed(missing)}.")
    return rows


def _require_own_rows(table: Table, files: Sequence[Path], rows: list[list[int]]) -> None:
    """Two files of one name, in two folders, are two specimens, and one row cannot label both."""
    owners: dict[int, str] = {}
    for name, found in zip(file_names(files), rows, strict=True):
        for row in found:
            if owners.setdefault(row, name) != name:
                doubt = f"line {table.lines[row]} could be {owners[row]} or {name}"
                raise InputError(f"{table.path}: {doubt}. Give each its own row, in full.")


def _naming_rows(cells: Sequence[str], files: Sequence[Path]) -> list[list[int]]:
    """For each file, the rows whose cells name it best."""
    parts = [_parts(cell) for cell in cells]
    by_stem = defaultdict(list)
    for row, (_, stem, _) in enumerate(parts):
        by_stem[stem.casefold()].append(row)
    found = []
    for file in files:
        own = _parts(str(file.absolute()))
        fits = {row: _likeness(own, parts[row]) for row in by_stem[own[1].casefold()]}
        found.append([row for row, fit in fits.items() if fit == max(fits.values())])
    return found


def _parts(name: str) -> tuple[list[str], str, str]:
    """A file's folders, the innermost first, its stem and its extension."""
    *folders, last = re.split(r"[/\\]", _tidy(name))
    stem, dot, extension = last.rpartition(".")
    if dot + extension.lower() not in GRAPH_SUFFIXES:
        stem, extension = last, ""
    return [folder.casefold() for folder in folders[::-1]], stem, extension.lower()


def _likeness(own: tuple[list[str], str, str], other: tuple[list[str], str, str]) -> tuple:
    """Of two rows with a file's stem, that with its folders wins, then its extension and case."""
    folders = [a == b for a, b in zip(own[0], other[0], strict=False)]
    return [*folders, False].index(False), other[2] in (own[2], ""), own[1] == other[1]


def _values(
    table: Table, files: Sequence[Path], rows: list[list[int]], column: str, cells: list[str]
) -> list[str]:
    spellings: dict[str, str] = {}
    cells = [spellings.setdefault(cell.casefold().rstrip("."), cell) for cell in map(_tidy, cells)]
    names = file_names(files)
    for name, found in zip(names, rows, strict=True):
        if len({cells[row] for row in found}) > 1:
            lines = listed([str(table.lines[row]) for row in found])
            raise InputError(f"{table.path}: lines {lines} disagree on the {column} of {name}.")
    values = [cells[found[0]] for found in rows]
    if blank := [
        n for n, value in zip(names, values, strict=True) if value.casefold() in _NO_VALUE
    ]:
        advice = "Fill it in, or leave out the file."
        raise InputError(f"{table.path}: {column} is blank or NA for {listed(blank)}. {advice}")
    return values


def _tidy(text: str) -> str:
    """macOS spells an accent in a file's name as two characters, and a spreadsheet as one."""
    return " ".join(unicodedata.normalize("NFKC", text).split())
