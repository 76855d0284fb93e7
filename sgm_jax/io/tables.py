"""Tables and summaries: written for spreadsheets, and read as people save them.

A `Table` has headings and cells of text. `Rows` are bare numbers, in lines of any length.
"""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from jaxtyping import Int

from sgm_jax import __version__
from sgm_jax.errors import InputError

Columns = dict[str, list[Any]]

RESULTS_FORMAT = 1
MOST_TABLE_BYTES = 100_000_000
# In order of preference. The last takes any bytes, so that a comment in another does no harm.
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    """Write columns of equal length as CSV. None and NaN give an empty cell."""
    write_rows(path, list(columns), zip(*columns.values(), strict=True))


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_SIGNS) else value
    if isinstance(value, float | np.floating):
        digits = 7 if isinstance(value, np.float32) else 10
        return "" if math.isnan(value) else f"{value:.{digits}g}"
    return value


def write_summary(path: Path, summary: Mapping[str, Any]) -> None:
    """Write `summary_text` to a file."""
    path.write_text(summary_text(summary) + "\n", encoding="utf-8")


def summary_text(summary: Mapping[str, Any]) -> str:
    """JSON with the package's `version` and the `format_version`. Arrays become lists, NaN null."""
    stamped = {**summary, "version": __version__, "format_version": RESULTS_FORMAT}
    return json.dumps(_plain(stamped), indent=2)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


class Table(NamedTuple):
    """A user's table. Cells are stripped text, and every row is as long as the header."""

    path: Path
    header: list[str]  # as written; look-ups ignore letter case
    rows: list[list[str]]
    lines: list[int]  # of each row in the file, for messages
    delimiter: str

    def find(self, *names: str) -> str | None:
        """The heading of the first of these columns that the table has."""
        headings = {_folded(heading): heading for heading in self.header}
        return next((headings[_folded(name)] for name in names if _folded(name) in headings), None)

    def column(self, *names: str) -> list[str]:
        """The cells of the first of these columns that the table has."""
        heading = self.find(*names)
        if heading is None:
            wanted, found = " or ".join(map(repr, names)), ", ".join(self.header)
            raise InputError(f"{self.path}: no column is named {wanted}. There are: {found}.")
        if [_folded(other) for other in self.header].count(_folded(heading)) > 1:
            raise InputError(f"{self.path}: two columns are named {heading!r}.")
        index = self.header.index(heading)
        return [row[index] for row in self.rows]

    def select(self, chosen: Sequence[bool]) -> "Table":
        return self._replace(
            rows=list(compress(self.rows, chosen)), lines=list(compress(self.lines, chosen))
        )

    def numbers(self, *names: str) -> np.ndarray:
        """A column of finite numbers, with decimal points or with decimal commas."""
        cells = self.column(*names)
        plain = list(map(ungrouped, cells))
        # Beside points, or always before three digits, a comma may be there to part thousands.
        decimal = self.delimiter == ";" or any(
            re.fullmatch(r"\W?\d+,(?!\d{3}$)\d+", cell) for row in self.rows for cell in row
        )
        comma = "." if decimal and "." not in "".join(plain) else ","
        values = np.array([number_in(cell.replace(",", comma)) for cell in plain])
        if not (finite := np.isfinite(values)).all():
            line, cell = self.lines[finite.argmin()], cells[finite.argmin()]
            cause = f"{self.find(*names)} is {cell!r}. Write a plain number, such as -1234.5."
            raise InputError(f"{self.path}: line {line}: {cause}")
        return values


def ungrouped(cell: str) -> str:
    """A number without its marks of thousands, where they cannot be its decimal sign."""
    grouped = re.fullmatch(r"\W?\d{1,3}([., '])\d{3}(?:\1\d{3})*(?!\1)([.,]\d+)?", cell)
    return cell.replace(grouped[1], "") if grouped and (grouped[2] or grouped[1] in " '") else cell


def number_in(cell: str) -> float:
    """NaN if the cell holds no plain number."""
    try:
        return float(normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def read_text(path: Path) -> str:
    """The text of a file in any of the usual encodings, with plain line ends and accents."""
    from charset_normalizer import from_bytes

    # The library's own ranking needs prose: in a short table it takes `5 µM` for Chinese.
    readings = from_bytes(path.read_bytes(), threshold=math.inf, cp_isolation=ENCODINGS)
    text = normalize("NFC", str(min(readings, key=lambda each: ENCODINGS.index(each.encoding))))
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_table(path: Path) -> Table:
    """Read a table whose cells are parted by commas, semicolons or tabs.

    Blank rows are skipped, and so are a title and `#` comments above the header.
    """
    table = read_cells(path)
    top = _header_row(table.rows)
    return headed(table, table.rows[top], top + 1)


def read_cells(path: Path, delimiters: str = "\t;,") -> Table:
    """A table with no header yet: the cells of each row that is not blank."""
    if path.stat().st_size > MOST_TABLE_BYTES:
        raise InputError(f"{path}: a table may have at most {MOST_TABLE_BYTES:,} bytes.")
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")
    text = re.sub(r"(?m)^```.*", "", text)  # round a block that was pasted from a chat
    if "\0" in text:
        raise InputError(f"{path}: this is not a text table. Save it as CSV.")
    delimiter = _delimiter(text, delimiters)
    try:
        records = list(_records(text, delimiter))
    except csv.Error:
        raise InputError(f'{path}: a cell opens with " and does not close.') from None
    if not records:
        raise InputError(f"{path}: the table is empty.")
    lines, rows = map(list, zip(*records, strict=True))
    # A spreadsheet saves a rectangle, in which a column of remarks may have no heading.
    rectangle, filled = len(set(map(len, rows))) == 1, list(map(_filled_width, rows))
    widths = [max(filled)] * len(rows) if rectangle else filled
    rows = [row[:width] for row, width in zip(rows, widths, strict=True)]
    return Table(path, [], rows, lines, delimiter)


def _delimiter(text: str, delimiters: str) -> str:
    """The one that the most lines hold equally often.

    `csv.Sniffer` gives up at a title, and CleverCSV is misled by paths and by `KO, young`.
    """
    lines = re.sub(r'"[^"\n]*"', "", text).split("\n")
    counts = {
        each: Counter(line.count(each) for line in lines if each in line) for each in delimiters
    }
    return max(delimiters, key=lambda each: max(counts[each].values(), default=0))


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The line and the stripped cells of each row that is not blank."""
    reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        if any(cells := [_unguarded(cell.strip()) for cell in row]):
            yield line, cells
        line = reader.line_num + 1
    if row:  # the blank line that was added is within quotes
        raise csv.Error


def _filled_width(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells, 1) if cell)


def headed(table: Table, header: list[str], start: int) -> Table:
    """The rows from `start` on, under this header."""
    rows, lines = table.rows[start:], table.lines[start:]
    for line, cells in zip(lines, rows, strict=True):
        if len(cells) > len(header):
            counts = f"{len(cells)} cells stand under {len(header)} headings"
            advice = f"Quote cells that hold {table.delimiter!r}."
            raise InputError(f"{table.path}: line {line}: {counts}. {advice}")
    padded = [cells + [""] * (len(header) - len(cells)) for cells in rows]
    return table._replace(header=header, rows=padded, lines=lines)


def _header_row(rows: list[list[str]]) -> int:
    """The first row of several filled cells that is no comment, or else the first row.

    One with gaps, above one that has none, only names groups of columns.
    """
    for index, cells in enumerate(rows):
        comment = cells[0].startswith("#") and cells[0] != "#"
        if sum(map(bool, cells)) > 1 and not comment:
            gaps = not all(cells[1 : _filled_width(cells)])
            return index + (gaps and index + 1 < len(rows) and all(rows[index + 1]))
    return 0


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_SIGNS) else cell


def _folded(name: str) -> str:
    return "_".join(normalize("NFKC", name).casefold().split())


class Rows(NamedTuple):
    """Row i is the `sizes[i]` values from `starts[i]` on."""

    values: np.ndarray
    starts: Int[np.ndarray, "r"]
    sizes: Int[np.ndarray, "r"]

    def between(self, first: int, end: int) -> "Rows":
        return Rows(self.values, self.starts[first:end], self.sizes[first:end])

    def columns(self, first: int, end: int, what: str) -> np.ndarray:
        require_lengths(self.sizes >= end, what)
        return self.values[self.starts[:, None] + np.arange(first, end)]

    def split_list(self, what: str) -> tuple["Rows", "Rows"]:
        """The list with which each row starts, as a count and its items, and the row's rest."""
        counts = self.columns(0, 1, what)[:, 0]
        require_lengths((counts >= 0) & (counts < self.sizes), what)
        counts = counts.astype(np.int64)
        items = Rows(self.values, self.starts + 1, counts)
        return items, Rows(self.values, items.starts + counts, self.sizes - counts - 1)


def require_lengths(enough: np.ndarray, what: str) -> None:
    if not enough.all():
        raise InputError(f"{what} {enough.argmin() + 1} of the file has too few numbers.")


def rows_of(table: np.ndarray) -> Rows:
    count, width = table.shape
    return Rows(table.ravel(), width * np.arange(count), np.full(count, width))


def parse_rows(text: bytes) -> Rows:
    """The numbers in each line that is not blank."""
    characters = np.frombuffer(b" " + text, dtype=np.uint8)
    blank = characters <= ord(" ")
    words = np.flatnonzero(blank[:-1] & ~blank[1:])
    ends = np.unique(np.r_[0, np.searchsorted(words, np.flatnonzero(characters == 10)), len(words)])
    try:
        values = np.fromstring(text, sep=" ") if len(words) else np.empty(0)
    except ValueError:
        values = np.empty(0)
    if len(values) != len(words):
        raise InputError(f"{_first_non_number(text)!r} stands where a plain number should.")
    return Rows(values, ends[:-1], np.diff(ends))


def _first_non_number(text: bytes) -> str:
    for word in re.finditer(rb"\S+", text):
        if not re.fullmatch(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", word[0][:100]):
            return word[0][:20].decode(errors="replace")
    return "something else"
