"""SWC files: a row per sample, with its id, type, position, radius and parent."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from sgm_jax.errors import LARGEST_COORDINATE, MOST_SAMPLES, InputError, require_at_most
from sgm_jax.geometry.components import adjacency, component_labels, spanning_parents
from sgm_jax.graphs.tracing import SOMA, Tracing
from sgm_jax.io.tables import number_in

COLUMNS = ("id", "type", "x", "y", "z", "radius", "parent")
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
    # Only comments hold more than ASCII, so a wrong guess of encoding cannot change a number.
    return parse_swc(path.read_text(encoding="utf-8-sig", errors="replace"))


def parse_swc(text: str) -> Tracing:
    require_at_most(text.count("\n"), MOST_SAMPLES, "lines")
    lines = text.split("\n")
    table, numbers = _parse_table([line.partition("#")[0] for line in lines])
    order = np.argsort(table[:, 0], kind="stable")
    table, line_numbers = table[order], np.array(numbers)[order]
    ids, types, parent_ids = table[:, [0, 1, 6]].astype(np.int64).T
    parents = _find_parents(ids, parent_ids, line_numbers)

    comments = [line.strip() for line in lines if line.lstrip().startswith("#")]
    flat = _STAMP.format(2) in comments and not table[:, 4].any()
    children = np.flatnonzero(parents >= 0)
    return Tracing(
        points=table[:, 2 : 4 if flat else 5].copy(),
        links=np.column_stack([parents[children], children]),
        radii=table[:, 5].copy(),
        types=types,
        ids=ids,
        pinned=parents < 0,
        notes="\n".join(line for line in comments if line not in map(_STAMP.format, (2, 3))),
    )


def _parse_table(lines: list[str]) -> tuple[Float[np.ndarray, "samples 7"], list[int]]:
    """The seven columns of the lines that are not blank, and the numbers of those lines."""
    numbers = [number for number, row in enumerate(lines, start=1) if row.strip(' \t\r,;"\x1a')]
    places = _headed_places(lines[numbers[0] - 1], numbers[0]) if numbers else None
    numbers = numbers[1:] if places else numbers
    if not numbers:
        raise InputError("there are no samples in this file.")
    rows, places = [lines[number - 1] for number in numbers], places or list(range(7))
    delimiter = _delimiter(rows[0])
    try:
        table = np.loadtxt(rows, delimiter=delimiter, usecols=places, ndmin=2, comments=None)
        if _usable(table).all():
            return table, numbers
    except ValueError:
        pass  # Row by row is slower, but knows the line and allows a missing radius.
    table = np.empty((len(rows), 7))
    for index, (row, line) in enumerate(zip(rows, numbers, strict=True)):
        table[index] = _parse_row(_words(row, delimiter), places, line)
    return table, numbers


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
    return [word.strip(' \t\r"') for word in row.split(delimiter, _MOST_COLUMNS)]


def _delimiter(row: str) -> str | None:
    """`;`, `,` or None for white space. A comma within one of seven words is a decimal comma."""
    if ";" in row:
        return ";"
    words = row.split(maxsplit=7)[:7]
    spaced = len(words) == 7 and not any(word.endswith(",") for word in words[:6])
    return "," if "," in row and not spaced else None


def _usable(table: Float[np.ndarray, "*rows 7"]) -> Bool[np.ndarray, "*rows 7"]:
    whole = np.isin(COLUMNS, ["id", "type", "parent"])
    return (np.abs(table) <= LARGEST_COORDINATE) & (~whole | (table == np.floor(table)))


def _parse_row(words: list[str], places: list[int], line: int) -> list[float]:
    if "\0" in "".join(words):
        raise LineError(line, "this is not plain text. Save the file as UTF-8 or ASCII.")
    if len(words) <= max(places):
        counts = f"{len(words)} of the {max(places) + 1} columns"
        raise LineError(line, f"only {counts} are here ({', '.join(COLUMNS)}).")
    words = [words[place] for place in places]
    if words[5].lower() in _MISSING:
        words[5] = "0"
    return [_parse_value(word, column, line) for word, column in zip(words, COLUMNS, strict=True)]


def _parse_value(word: str, column: str, line: int) -> float:
    value = number_in(word)
    if not abs(value) <= LARGEST_COORDINATE:
        hint = " Write decimals with a point." if "," in word else ""
        raise LineError(line, f"{column} is {word[:30]!r}, which is not a usable number.{hint}")
    if column in ("id", "type", "parent") and not value.is_integer():
        raise LineError(line, f"{column} is {word[:30]}, which is not a whole number.")
    return value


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
    roots = parent_ids < (1 if zero_marks_roots else 0)
    rows = np.minimum(np.searchsorted(ids, parent_ids), len(ids) - 1)
    refuse(~roots & (ids[rows] != parent_ids), "parent {parent} of sample {id} is missing.")
    parents = np.where(roots, -1, rows)
    refuse(_on_cycle(parents), "sample {id} is its own ancestor: the parents form a cycle.")
    return parents


def _on_cycle(parents: Int[np.ndarray, " samples"]) -> Bool[np.ndarray, " samples"]:
    rows = np.arange(len(parents))
    if (parents < rows).all():
        return np.zeros(len(parents), bool)
    ancestors = np.where(parents < 0, rows, parents)
    for _ in range(len(parents).bit_length()):
        ancestors = ancestors[ancestors]
    return np.isin(rows, ancestors) & (parents >= 0)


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
