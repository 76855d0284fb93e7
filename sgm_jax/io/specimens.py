"""The files of a study, and their rows in a table of labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from shlex import quote
from typing import Literal, NamedTuple, get_args

from sgm_jax.errors import MOST_SPECIMENS, InputError, require_at_most
from sgm_jax.io.graphs import GRAPH_SUFFIXES
from sgm_jax.io.listing import list_files, short_names
from sgm_jax.io.tables import Table, read_table
from sgm_jax.registration.options import require_choice
from sgm_jax.statistics.blocks import looks_like_blocks

LabelCase = Literal["ask", "keep", "ignore"]

NO_BLOCKS = "none"
_NO_VALUE = {"", "na", "n/a", "nan", "?", "#n/a", "#ref!", "#value!", "#name?", "#div/0!"}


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


def read_labels(
    path: Path, files: Sequence[Path], columns: Sequence[str], case: LabelCase = "ask"
) -> list[list[str]]:
    """For each of these columns, the value of each file. Rows of other files are passed over.

    The column that names the files is the one that names most of them, with or without their
    extensions and folders. `case` says what to do with values that differ only in letter case.
    """
    table = read_table(path)
    rows = _rows_of(table, files, columns)
    return [_values(table, files, rows, column, case) for column in columns]


class Labels(NamedTuple):
    """The group and the block of each file."""

    groups: list[str]
    blocks: list[str] | None
    warnings: list[str]


def read_groups(
    path: Path, files: Sequence[Path], by: str, block: str | None, case: LabelCase = "ask"
) -> Labels:
    """The labels of a comparison. Without `block`, a table that seems to have blocks is refused.

    `block` is a column, several such as "group,mouse" that tell a block together, or "none".
    """
    table, parts = read_table(path), []
    if block and block.casefold() != NO_BLOCKS:
        parts = [block] if table.find(block) else block.split(",")
    rows = _rows_of(table, files, [by, *parts])
    groups, *columns = (_values(table, files, rows, column, case) for column in [by, *parts])
    if block and not parts:
        return Labels(groups, None, [])
    blocks = [" / ".join(values) for values in zip(*columns, strict=True)] or None
    # One row for each unit that the test takes to be independent.
    units = dict(zip(zip(blocks or files, groups, strict=True), rows, strict=True))
    cells, own = [table.rows[found[0]] for found in units.values()], [group for _, group in units]
    shared, used = {}, {table.find(column) for column in [by, *parts]}
    for heading, column in zip(table.header, zip(*cells, strict=True), strict=True):
        values = ["" if cell.casefold() in _NO_VALUE else _tidy(cell) for cell in column]
        if heading not in used and looks_like_blocks(heading, values, own):
            shared[heading] = values
    if not shared:
        return Labels(groups, blocks, [])
    widest = min(shared, key=lambda heading: len(set(shared[heading])))
    names, advice = " or ".join(map(repr, shared)), f"--block {quote(widest)}"
    if len(set(zip(shared[widest], own, strict=True))) > len(set(shared[widest])):
        advice += f" (or --block {quote(f'{by},{widest}')}, if each group numbers its own)"
    if blocks:
        doubt = f"Several blocks have the same {names}, yet are counted as independent"
        return Labels(groups, blocks, [f"{doubt}. If they are not, pass {advice}."])
    raise InputError(
        f"{path}: several specimens of a group have the same {names}. Those of one animal or image "
        "are not independent, and a test that counts them so finds differences that are not there. "
        f"Pass {advice}, or --block {NO_BLOCKS} if they are independent."
    )


def _rows_of(table: Table, files: Sequence[Path], columns: Sequence[str]) -> list[list[int]]:
    for column in columns:
        table.column(column)  # a missing one is the first thing to mend
    asked = {table.find(column) for column in columns}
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
    table: Table, files: Sequence[Path], rows: list[list[int]], column: str, case: LabelCase
) -> list[str]:
    require_choice("label_case", case, get_args(LabelCase))
    cells, names = list(map(_tidy, table.column(column))), file_names(files)
    if blank := [
        name
        for name, found in zip(names, rows, strict=True)
        if any(cells[row].casefold() in _NO_VALUE for row in found)
    ]:
        advice = "Fill it in, or leave out the file."
        raise InputError(f"{table.path}: {column} is blank or NA for {listed(blank)}. {advice}")
    spellings: dict[str, int] = {}  # the first row that has each label
    for row in sorted(row for found in rows for row in found):
        label = cells[row].rstrip(".")
        first = spellings.setdefault(label if case == "keep" else label.casefold(), row)
        if case == "ask" and cells[first].rstrip(".") != label:
            both = " and ".join(f"{cells[at]!r} (line {table.lines[at]})" for at in (first, row))
            raise InputError(
                f"{table.path}: {column} has both {both}. Pass --label-case keep if letter case "
                "tells labels apart, or --label-case ignore if it does not."
            )
        cells[row] = cells[first]
    for name, found in zip(names, rows, strict=True):
        if len({cells[row] for row in found}) > 1:
            lines = listed([str(table.lines[row]) for row in found])
            raise InputError(f"{table.path}: lines {lines} disagree on the {column} of {name}.")
    return [cells[found[0]] for found in rows]


def _tidy(text: str) -> str:
    """macOS spells an accent in a file's name as two characters, and a spreadsheet as one."""
    return " ".join(unicodedata.normalize("NFKC", text).split())
