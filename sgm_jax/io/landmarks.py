"""Landmarks as tables, as 3D Slicer's .fcsv and .mrk.json, and as Scalismo's .json.

A landmark's `details` hold its `description`, and its whole record under the name of its format:
`table`, `fcsv`, `scalismo`, or `markups` with the `list` that it stands in.
"""

import csv
import json
import math
import re
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from sgm_jax.errors import LARGEST_COORDINATE, InputError
from sgm_jax.io.tables import (
    MOST_TABLE_BYTES,
    Table,
    headed,
    number_in,
    read_cells,
    read_text,
    ungrouped,
    write_table,
)
from sgm_jax.meshes.transfer import MOST_LANDMARKS, Landmarks
from sgm_jax.runtime.files import atomic_file

_SCHEMA = (
    "https://raw.githubusercontent.com/Slicer/Slicer/main/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_FCSV_DEFAULTS = {"ow": 0, "ox": 0, "oy": 0, "oz": 1, "vis": 1, "sel": 1, "lock": 0}
_FCSV_FRAMES = {"0": "RAS", "1": "LPS", "RAS": "RAS", "LPS": "LPS"}
_UNPLACED = {"0", "1", "3"}  # the statuses undefined, preview and missing
_AXES = {None: "xyz", "LPS": "lps", "RAS": "ras"}
_BLANK = {"", "na", "nan"}
_UNITS = {"", "-", "m", "cm", "mm", "µm", "μm", "um", "nm", "px"}


def load_landmarks(path: Path | str) -> Landmarks:
    """Read .json, .fcsv, or a table with the columns name, x, y and z, with or without a header.

    In a table, the columns l, p, s or r, a, s name a frame, as they do for 3D Slicer.
    """
    path = Path(path)
    if path.stat().st_size > MOST_TABLE_BYTES:
        raise InputError(
            f"{path}: a file of landmarks may have {MOST_TABLE_BYTES:,} bytes at most."
        )
    read = {".json": _read_json, ".fcsv": _read_fcsv}.get(path.suffix.lower(), _read_csv)
    landmarks = read(path)
    if not landmarks.placed.any():
        raise InputError(f"{path} has no landmark with a position.")
    if len(landmarks.names) > MOST_LANDMARKS:
        raise InputError(f"{path} has more landmarks than the limit of {MOST_LANDMARKS:,}.")
    if (np.abs(landmarks.points) > LARGEST_COORDINATE).any():
        raise InputError(f"{path} has a coordinate above the limit of {LARGEST_COORDINATE:g}.")
    names = [name or str(number) for number, name in enumerate(landmarks.names, 1)]
    return landmarks._replace(names=names)


def _read_csv(path: Path) -> Landmarks:
    table = _with_header(read_cells(path, "\t;, "))
    frame = next(frame for frame, axes in _AXES.items() if all(map(table.find, axes)))
    defined = table.column("defined") if table.find("defined") else ["1"] * len(table.rows)
    placed = [flag.lower() not in ("0", "0.0", "false") for flag in defined]
    heading = _heading_of_names(table)
    names = [""] * len(table.rows) if heading is None else table.column(heading)
    used = {heading, "", *map(table.find, [*_AXES[frame], "defined"])}
    details = _details(table, "table", used, table.find("description"))
    return Landmarks(names, _positions(table, _AXES[frame], placed), frame, details)


def _details(table: Table, kind: str, used: set[str | None], description: str | None) -> list[dict]:
    """Each row's cells, but for those of the `used` columns."""
    records = (
        {name: cell for name, cell in zip(table.header, row, strict=True) if name not in used}
        for row in table.rows
    )
    return [{"description": record.get(description or "", ""), kind: record} for record in records]


def _with_header(table: Table) -> Table:
    """The header is the row that names three axes, even as a comment, as NumPy writes it."""
    for top, row in enumerate(table.rows):
        header = [re.sub(r"^# *| *[(\[].*[)\]]$", "", cell) for cell in row]  # as in `x (mm)`
        header = header[table.delimiter == " " and row[0] == "#" :]
        if any(set(axes) <= set(map(str.lower, header)) for axes in _AXES.values()):
            below = {cell.strip("()[]") for row in table.rows[top + 1 : top + 2] for cell in row}
            return headed(table, header, top + (2 if below <= _UNITS else 1))
    return _with_implied_header(table)


def _with_implied_header(table: Table) -> Table:
    """Three numbers to a row, with or without a name or a running number before them."""
    table = table.select([not re.match(r"#(?![A-Z/0]+[!?]?$|\d)", row[0]) for row in table.rows])
    numbers = [sum(map(_is_number, row)) for row in table.rows]
    start = next((at for at, count in enumerate(numbers) if count > 1), len(numbers))
    rows, above = table.rows[start:], table.rows[:start]
    width = max(map(len, rows), default=0)
    if rows and all(sum(map(bool, row)) != width for row in above):  # else those are headings
        firsts = [row[0] for row in rows]
        if width == 3:
            return headed(table, [*"xyz"], start)
        counted = firsts[0] in ("0", "1") and (np.diff([*map(number_in, firsts)]) == 1).all()
        if width > 3 and ((counted and width == 4) or not all(map(_is_number, firsts))):
            return headed(table, ["name", *"xyz", *[""] * (width - 4)], start)
    raise InputError(f"{table.path}: it is not clear which columns are x, y and z. Head them so.")


def _is_number(cell: str) -> bool:
    number = number_in(ungrouped(cell).replace(",", "."))
    return math.isfinite(number) or cell.lower() in ("na", "nan")


def _heading_of_names(table: Table) -> str | None:
    """A column that says so, or else the first if that is no coordinate."""
    first = None if table.header[0].lower() in tuple("xyzlpsra") else table.header[0]
    return table.find("name", "label", "landmark", "id") or first


def _positions(table: Table, axes: str, placed: list[bool]) -> np.ndarray:
    """NaN for a row that is not placed, or whose three cells are all blank."""
    if table.rows and table.rows[-1][0].casefold() in ("total", "sum"):
        last = table.lines[-1]
        raise InputError(f"{table.path}: line {last} is a sum, and no landmark. Remove it.")
    cells = zip(*map(table.column, axes), strict=True)
    chosen = [
        flag and not {cell.lower() for cell in row} <= _BLANK
        for flag, row in zip(placed, cells, strict=True)
    ]
    filled, points = table.select(chosen), np.full((len(placed), 3), np.nan)
    points[chosen] = np.column_stack([filled.numbers(axis) for axis in axes])
    return points


def _read_fcsv(path: Path) -> Landmarks:
    named = re.search(r'(?im)^[ "]*#\s*CoordinateSystem\s*=\s*(\w+)', read_text(path))
    if named is None or named[1].upper() not in _FCSV_FRAMES:
        raise InputError(f"{path} needs the line '# CoordinateSystem = LPS', or RAS, at its top.")
    table = read_cells(path)
    header = [*_FCSV_COLUMNS.split(","), "status"]  # which Slicer 5 adds
    rows = [row[: len(header)] for row in table.rows]
    entries = [any(row[1:]) and not row[0].startswith("#") for row in rows]
    table = headed(table._replace(rows=rows).select(entries), header, 0)
    points = _positions(table, "xyz", [each not in _UNPLACED for each in table.column("status")])
    details = _details(table, "fcsv", {*"xyz", "label", "status"}, "desc")
    return Landmarks(table.column("label"), points, _FCSV_FRAMES[named[1].upper()], details)


def _read_json(path: Path) -> Landmarks:
    try:
        document = json.loads(read_text(path))
        landmarks = (_from_scalismo if isinstance(document, list) else _from_markups)(document)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        cause = "this is not a Slicer or Scalismo file of 3D points in one coordinate system."
        raise InputError(f"{path}: {cause}") from None
    if isinstance(document, dict) and landmarks.frame not in ("LPS", "RAS"):
        cause = f"coordinateSystem is {landmarks.frame!r}, but must be LPS or RAS."
        raise InputError(f"{path}: {cause}")
    return landmarks


def _from_scalismo(entries: list[dict]) -> Landmarks:
    points = np.array([entry["coordinates"] for entry in entries], float).reshape(len(entries), 3)
    details = [{"description": each.get("description", ""), "scalismo": each} for each in entries]
    return Landmarks([str(entry["id"]) for entry in entries], points, None, details)


def _from_markups(document: dict) -> Landmarks:
    (frame,) = {markup.get("coordinateSystem", "LPS") for markup in document["markups"]}
    names, points, details = [], [], []
    for markup in document["markups"]:
        for entry in markup.get("controlPoints", []):
            placed = entry.get("positionStatus", "defined") == "defined"
            names.append(str(entry.get("label") or ""))
            points.append(entry["position"] if placed else [math.nan] * 3)
            details.append(
                {"description": entry.get("description", ""), "markups": entry, "list": markup}
            )
    return Landmarks(names, np.array(points, float).reshape(len(names), 3), frame, details)


def save_landmarks(landmarks: Landmarks, path: Path | str, *, overwrite: bool = False) -> None:
    """Write .mrk.json, .fcsv or .csv, with all else that their file of that format held.

    Landmarks that are not placed keep their rows. Scalismo's are written as Scalismo's, under a
    name that ends in plain .json, and that format has no such rows.
    """
    path = Path(path)
    writers = {".json": _write_markups, ".fcsv": _write_fcsv, ".csv": _write_csv}
    if _are_scalismos(landmarks) and not path.name.lower().endswith(".mrk.json"):
        writers[".json"] = _write_scalismo
    if path.suffix.lower() not in writers:
        raise InputError(f"{path}: end the name in .csv, .fcsv or .mrk.json.")
    with atomic_file(path, overwrite=overwrite) as scratch:
        writers[path.suffix.lower()](scratch, landmarks)


def landmark_suffix(path: Path, landmarks: Landmarks) -> str:
    """The ending that `save_landmarks` needs to write the format of these landmarks' file."""
    of_json = ".json" if _are_scalismos(landmarks) else ".mrk.json"
    return {".json": of_json, ".fcsv": ".fcsv"}.get(path.suffix.lower(), ".csv")


def _are_scalismos(landmarks: Landmarks) -> bool:
    return any("scalismo" in details for details in landmarks.details)


def _kept(landmarks: Landmarks, key: str, default: Any) -> list[Any]:
    """One of the details, for each landmark."""
    if landmarks.details and len(landmarks.details) != len(landmarks.names):
        raise InputError("Landmarks need details for each, or for none. Use `select` to take some.")
    return [each.get(key, default) for each in landmarks.details or [{}] * len(landmarks.names)]


def _write_csv(path: Path, landmarks: Landmarks) -> None:
    columns: dict[str, Any] = {"label" if landmarks.frame else "name": landmarks.names}
    columns |= zip(_AXES[landmarks.frame], landmarks.points.T, strict=True)
    if landmarks.frame:
        columns["defined"] = landmarks.placed.astype(int)
    records, descriptions = _kept(landmarks, "table", {}), _kept(landmarks, "description", "")
    others = {name: [record.get(name) for record in records] for name in next(iter(records), {})}
    if any(descriptions) and not others:
        others = {"description": descriptions}
    write_table(
        path, columns | {name: others[name] for name in others if name.lower() not in columns}
    )


def _write_fcsv(path: Path, landmarks: Landmarks) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        file.write("# Markups fiducial file version = 5.0\n")
        file.write(
            f"# CoordinateSystem = {landmarks.frame or 'LPS'}\n# columns = {_FCSV_COLUMNS}\n"
        )
        writer, points = csv.writer(file, lineterminator="\n"), np.nan_to_num(landmarks.points)
        records, descriptions = _kept(landmarks, "fcsv", {}), _kept(landmarks, "description", "")
        for at, name in enumerate(landmarks.names):
            row = {"id": at + 1, **_FCSV_DEFAULTS, "desc": descriptions[at], **records[at]}
            row |= {"label": name, **dict(zip("xyz", points[at], strict=True))}
            status = 2 if landmarks.placed[at] else 0
            writer.writerow([*map(row.get, _FCSV_COLUMNS.split(",")), status, 0])


def _write_scalismo(path: Path, landmarks: Landmarks) -> None:
    placed = landmarks.select(landmarks.placed)
    rows = zip(placed.names, placed.points.tolist(), _kept(placed, "scalismo", {}), strict=True)
    entries = [record | {"id": name, "coordinates": point} for name, point, record in rows]
    path.write_text(json.dumps(entries, indent=2), "utf-8")


def _write_markups(path: Path, landmarks: Landmarks) -> None:
    records, descriptions = _kept(landmarks, "markups", {}), _kept(landmarks, "description", "")
    points, placed = np.nan_to_num(landmarks.points).tolist(), landmarks.placed
    entries = [
        {"description": descriptions[at], **records[at], "label": name, "position": points[at]}
        | {"positionStatus": "defined" if placed[at] else "missing"}
        for at, name in enumerate(landmarks.names)
    ]
    lists, frame = _kept(landmarks, "list", {"type": "Fiducial"}), landmarks.frame or "LPS"
    markups = [
        markup | {"coordinateSystem": frame, "controlPoints": [entries[at] for at in members]}
        for markup, members in groupby(range(len(entries)), lists.__getitem__)
    ]
    path.write_text(json.dumps({"@schema": _SCHEMA, "markups": markups}, indent=2), "utf-8")
