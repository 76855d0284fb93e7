"""SWC files: a row per sample, with its id, type, position, radius and parent."""

import csv
import re
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Int

from sgm_jax.errors import LARGEST_COORDINATE, MOST_SAMPLES, InputError, require_at_most
from sgm_jax.geometry.components import adjacency, component_labels, spanning_parents
from sgm_jax.graphs.neurites import last_reached, with_neurite_types
from sgm_jax.graphs.tracing import SOMA, Tracing
from sgm_jax.io.tables import number_in, read_text, ungrouped

COLUMNS = ("id", "type", "x", "y", "z", "radius", "parent")
_ROW = np.dtype([(name, int if name in ("id", "type", "parent") else float) for name in COLUMNS])
_LARGEST_ID = 9e18  # that 64 bits hold
# Horta centres each neuron, and says here where in the brain that centre is.
_OFFSET = r"#\s*OFFSET" + 3 * r"[\s,;]+([-+]?\d{1,15}(?:\.\d*)?(?:[eE][-+]?0*\d)?)" + r'[\s,;"]*'
_STAMP = "# Written by sgm-jax, format 1, {}D"
# What a row of headings may call each column.
_HEADINGS = (
    *(r"n|id|index|(node|point|sample).?(id|no|number)", r"t|type|label|structure.*"),
    *("x", "y", "z", r"r|radi.*", r"p|pid|parent.*"),
)
_MOST_COLUMNS = 100  # the rest of a line is not looked at
_MISSING = {"na", "nan", "n/a", "none", "null", ""}


class LineError(InputError):
    """A fault on one line of a file."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def read_swc(path: Path) -> Tracing:
    """The samples of an SWC file, in order of id."""
    return parse_swc(read_text(path))


def parse_swc(text: str) -> Tracing:
    require_at_most(text.count("\n"), MOST_SAMPLES, "lines")
    lines = text.split("\n")
    table, numbers = _parse_table([line.partition("#")[0] for line in lines])
    order = np.argsort(table["id"], kind="stable")
    table, line_numbers = table[order], np.array(numbers)[order]
    parents = _find_parents(table["id"], table["parent"], line_numbers)

    comments = [line.strip().lstrip('"') for line in lines if line.lstrip(' \t"').startswith("#")]
    offsets = [found for line in comments if (found := re.fullmatch(_OFFSET, line))]
    points = np.column_stack([table[axis] for axis in "xyz"])
    if offsets:
        points += [float(number) for number in offsets[0].groups()]
    flat = _STAMP.format(2) in comments and not points[:, 2].any()
    spent = {_STAMP.format(2), _STAMP.format(3), *(found[0] for found in offsets)}
    children = np.flatnonzero(parents >= 0)
    tracing = Tracing(
        points=points[:, : 2 if flat else 3].copy(),
        links=np.column_stack([parents[children], children]),
        radii=table["radius"].copy(),
        types=table["type"].copy(),
        ids=table["id"].copy(),
        pinned=parents < 0,
        notes="\n".join(line for line in comments if line not in spent),
    )
    return with_neurite_types(tracing)


def _parse_table(lines: list[str]) -> tuple[np.ndarray, list[int]]:
    """A `_ROW` for each line of numbers, and the numbers of those lines."""
    numbers = [number for number, row in enumerate(lines, start=1) if row.strip(' \t\r,;"')]
    rows = [lines[number - 1] for number in numbers]
    start = next((at for at, row in enumerate(rows) if _holds_numbers(row)), None)
    if start is None:
        raise InputError("there are no samples in this file.")
    headings = map(_headed_places, rows[:start], numbers)  # the other lines there are a title
    places = next(filter(None, headings), list(range(7)))
    rows, numbers, delimiter = rows[start:], numbers[start:], _delimiter(rows[start])
    if delimiter != "," and not any("." in row for row in rows):
        rows = [row.replace(",", ".") for row in rows]
    if delimiter or "\t" in rows[0]:  # then a no-break space parts thousands, and not columns
        rows = [row.replace("\xa0", "").replace("\u202f", "") for row in rows]
    try:
        table = np.loadtxt(rows, delimiter=delimiter, usecols=places, ndmin=2, comments=None)
        whole = table[:, [0, 1, 6]]
        if (np.abs(table) <= LARGEST_COORDINATE).all() and (whole == np.floor(whole)).all():
            return np.rec.fromarrays(list(table.T), _ROW).view(np.ndarray), numbers
    except ValueError:
        pass  # Row by row is slower, but knows the line, and keeps every digit of a long id.
    parsed = map(partial(_parse_row, places), (_words(row, delimiter) for row in rows), numbers)
    return np.fromiter(parsed, _ROW, len(rows)), numbers


def _holds_numbers(row: str) -> bool:
    return np.isfinite([*map(number_in, _words(row, _delimiter(row)))]).sum() > 1


def _headed_places(row: str, line: int) -> list[int] | None:
    """Where each column stands, if this is a row of headings. One not named is where it belongs."""
    words = _words(row.lower(), _delimiter(row))
    if not {"x", "y", "z"} <= set(words):
        return None
    places = [
        next((place for place, word in enumerate(words) if re.fullmatch(names, word)), usual)
        for usual, names in enumerate(_HEADINGS)
    ]
    if len(set(places)) < 7:
        raise LineError(line, f"the headings should be {', '.join(COLUMNS)}.")
    return places


def _words(row: str, delimiter: str | None) -> list[str]:
    if delimiter and '"' in row:
        return [word.strip() for word in next(csv.reader([row], delimiter=delimiter))]
    return [word.strip(' \t"') for word in row.split(delimiter, _MOST_COLUMNS)]


def _delimiter(row: str) -> str | None:
    """`;`, `,` or None for white space. A comma within one of seven words is a decimal comma."""
    if ";" in row:
        return ";"
    words = row.split(maxsplit=7)[:7]
    spaced = len(words) == 7 and not any(word.endswith(",") for word in words[:6])
    return "," if "," in row and not spaced else None


def _parse_row(places: list[int], words: list[str], line: int) -> tuple[float, ...]:
    if "\0" in "".join(words):
        raise LineError(line, "this is not plain text. Save the file as UTF-8 or ASCII.")
    if len(words) <= max(places):
        counts = f"{len(words)} of the {max(places) + 1} columns"
        raise LineError(line, f"only {counts} are here ({', '.join(COLUMNS)}).")
    cells = zip(places, COLUMNS, strict=True)
    return tuple(_parse_value(words[place], column, line) for place, column in cells)


def _parse_value(word: str, column: str, line: int) -> float:
    if column in ("type", "radius") and word.lower() in _MISSING:
        return 0
    value, whole = number_in(ungrouped(word)), _ROW[column].kind == "i"
    if not abs(value) <= (_LARGEST_ID if whole else LARGEST_COORDINATE):
        hint = " Write decimals with a point." if "," in word else ""
        raise LineError(line, f"{column} is {word[:30]!r}, which is not a usable number.{hint}")
    if whole and not value.is_integer():
        raise LineError(line, f"{column} is {word[:30]}, which is not a whole number.")
    return int(Decimal(word)) if whole and value > LARGEST_COORDINATE else value


def _find_parents(
    ids: Int[np.ndarray, " samples"],
    parent_ids: Int[np.ndarray, " samples"],
    lines: Int[np.ndarray, " samples"],
) -> Int[np.ndarray, " samples"]:
    """The row of each sample's parent, or -1 for a root. The ids are sorted."""

    def refuse(faulty: Bool[np.ndarray, " samples"], cause: str) -> None:
        if faulty.any():
            row = np.flatnonzero(faulty)[np.argmin(lines[faulty])]
            facts = {"id": ids[row], "parent": parent_ids[row], "before": lines[row - 1]}
            raise LineError(lines[row], cause.format(**facts))

    refuse(ids < 0, "id {id} is negative.")
    refuse(np.diff(ids, prepend=-1) == 0, "id {id} is repeated from line {before}.")
    zero_marks_roots = ids[0] > 0 and parent_ids.min() == 0
    roots = (parent_ids < (1 if zero_marks_roots else 0)) | (parent_ids == ids)
    rows = np.minimum(np.searchsorted(ids, parent_ids), len(ids) - 1)
    refuse(~roots & (ids[rows] != parent_ids), "parent {parent} of sample {id} is missing.")
    parents = np.where(roots, -1, rows)
    refuse(_on_cycle(parents), "sample {id} is its own ancestor: the parents form a cycle.")
    return parents


def _on_cycle(parents: Int[np.ndarray, " samples"]) -> Bool[np.ndarray, " samples"]:
    rows = np.arange(len(parents))
    if (parents < rows).all():
        return np.zeros(len(parents), bool)
    return np.isin(rows, last_reached(np.where(parents < 0, rows, parents))) & (parents >= 0)


def write_swc(tracing: Tracing, path: Path) -> None:
    """Write a tracing that has no loops, parents first, with every digit of its numbers."""
    dimensions = tracing.points.shape[1]
    parents = _parents(tracing)
    numbered = tracing.ids.ndim == 1 and tracing.ids.dtype.kind in "iu" and tracing.ids.min() >= 0
    order = _parents_first(parents)
    ids = tracing.ids if numbered else np.argsort(order) + 1
    points = np.pad(tracing.points, ((0, 0), (0, 3 - dimensions)))
    columns = [ids, tracing.types, *points.T, tracing.radii, np.append(ids, -1)[parents]]
    rows = zip(*(column[order].tolist() for column in columns), strict=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in [_STAMP.format(dimensions), tracing.notes] if line)
        file.writelines(" ".join(map(repr, row)) + "\n" for row in rows)


def _parents(tracing: Tracing) -> Int[np.ndarray, " samples"]:
    count, links = len(tracing.points), tracing.links
    loops = len(links) - count + component_labels(count, links).max() + 1
    if loops:
        raise InputError(f"SWC holds only trees, and this graph has {loops} loops. Write .npz.")
    if len(np.unique(links[:, 1])) < len(links):  # the links do not say which end is the parent
        thickest_tip = np.where(tracing.degrees == 1, tracing.radii, -1)
        return spanning_parents(count, links, np.where(tracing.types == SOMA, np.inf, thickest_tip))
    parents = np.full(count, -1)
    parents[links[:, 1]] = links[:, 0]
    return parents


def _parents_first(parents: Int[np.ndarray, " samples"]) -> Int[np.ndarray, " samples"]:
    count = len(parents)
    if (parents < np.arange(count)).all():
        return np.arange(count)
    from scipy.sparse.csgraph import depth_first_order

    links = np.column_stack([np.where(parents < 0, count, parents), np.arange(count)])
    return depth_first_order(adjacency(count + 1, links), count, return_predecessors=False)[1:]
