"""Landmarks as tables, and as 3D Slicer's .fcsv and .mrk.json."""

import csv
import json
import math
import re
from pathlib import Path

import numpy as np

from sgm_jax.errors import LARGEST_COORDINATE, InputError
from sgm_jax.io.tables import (
    MOST_TABLE_BYTES,
    Table,
    headed,
    header_row,
    number_in,
    read_cells,
    read_text,
    write_table,
)
from sgm_jax.meshes.transfer import MOST_LANDMARKS, Landmarks
from sgm_jax.runtime.files import atomic_file

_SCHEMA = (
    "https://raw.githubusercontent.com/Slicer/Slicer/main/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_FCSV_FRAMES = {"0": "RAS", "1": "LPS", "RAS": "RAS", "LPS": "LPS"}
_AXES = {None: "xyz", "LPS": "lps", "RAS": "ras"}
_BLANK = {"", "na", "nan"}


def load_landmarks(path: Path | str) -> Landmarks:
    """Read .mrk.json, .fcsv, or a table with the columns name, x, y and z.

    In a table, the columns l, p, s or r, a, s name a frame, as they do for 3D Slicer.
    """
    path = Path(path)
    if path.stat().st_size > MOST_TABLE_BYTES:
        raise InputError(
            f"{path}: a file of landmarks may have {MOST_TABLE_BYTES:,} bytes at most."
        )
    read = {".json": _read_markups, ".fcsv": _read_fcsv}.get(path.suffix.lower(), _read_csv)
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
    cells = read_cells(path, "\t;, ")
    table = headed(cells, _implied_header(cells))
    if table.rows and table.rows[-1][0].startswith("```"):  # the end of a block pasted from a chat
        table = table._replace(rows=table.rows[:-1], lines=table.lines[:-1])
    if table.rows and table.rows[-1][0].casefold() in ("total", "sum"):
        raise InputError(f"{path}: line {table.lines[-1]} is a sum, and no landmark. Remove it.")
    frame = next((frame for frame, axes in _AXES.items() if all(map(table.find, axes))), None)
    defined = table.column("defined") if table.find("defined") else ["1"] * len(table.rows)
    placed = [flag.lower() not in ("0", "0.0", "false") for flag in defined]
    return Landmarks(_names(table), _positions(table, _AXES[frame], placed), frame)


def _implied_header(table: Table) -> list[str] | None:
    """The header of a table that has none: three numbers, with or without a name before them."""
    rows = table.rows[header_row(table.rows) :]
    first = rows[0]
    numbers = [
        cell.lower() in _BLANK or math.isfinite(number_in(cell.replace(",", "."))) for cell in first
    ]
    if len(first) < 3 or not all(numbers[1:4]):
        return None
    if len(first) == 3:
        return [*"xyz"] if numbers[0] else None
    serial = (np.diff([number_in(row[0]) for row in rows]) == 1).all() and first[0] in ("0", "1")
    if numbers[0] and not (serial and len(first) == 4):
        advice = "Add a header that says which are x, y and z."
        raise InputError(f"{table.path}: there are {len(first)} columns of numbers. {advice}")
    return ["name", *"xyz", *[""] * (max(map(len, rows)) - 4)]


def _names(table: Table) -> list[str]:
    """From a column that says so, or else from the first if that is no coordinate."""
    heading = table.find("name", "label", "landmark", "id")
    if heading is None and table.header[0].lower() in tuple("xyzlpsra"):
        return [""] * len(table.rows)
    return table.column(heading or table.header[0])


def _positions(table: Table, axes: str, placed: list[bool]) -> np.ndarray:
    """NaN for a row that is not placed, or whose three cells are all blank."""
    cells = zip(*map(table.column, axes), strict=True)
    chosen = [
        flag and not {cell.lower() for cell in row} <= _BLANK
        for flag, row in zip(placed, cells, strict=True)
    ]
    filled, points = table.select(chosen), np.full((len(placed), 3), np.nan)
    points[chosen] = np.column_stack([filled.numbers(axis) for axis in axes])
    return points


def _read_fcsv(path: Path) -> Landmarks:
    named = re.search(r"(?im)^\W*CoordinateSystem\s*=\s*(\w+)", read_text(path))
    if named is None or named[1].upper() not in _FCSV_FRAMES:
        raise InputError(f"{path} needs the line '# CoordinateSystem = LPS', or RAS, at its top.")
    table = read_cells(path)
    header = [*_FCSV_COLUMNS.split(","), "status"]  # Slicer 5 adds it: 2 for a placed point
    rows = [row[: len(header)] for row in table.rows]
    table = table._replace(rows=rows).select([not row[0].startswith("#") for row in rows])
    table = headed(table, header)
    points = _positions(table, "xyz", [status in ("", "2") for status in table.column("status")])
    return Landmarks(table.column("label"), points, _FCSV_FRAMES[named[1].upper()])


def _read_markups(path: Path) -> Landmarks:
    try:
        markups = json.loads(path.read_bytes())["markups"]
        (frame,) = {markup.get("coordinateSystem", "LPS") for markup in markups}
        entries = [entry for markup in markups for entry in markup.get("controlPoints", [])]
        points = np.full((len(entries), 3), np.nan)
        for index, entry in enumerate(entries):
            if entry.get("positionStatus", "defined") == "defined":
                points[index] = np.array(entry["position"], dtype=float).reshape(3)
        names = [str(entry.get("label", "")) for entry in entries]
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        cause = "this is not a Slicer markups file of control points in one coordinate system."
        raise InputError(f"{path}: {cause}") from None
    if frame not in ("LPS", "RAS"):
        raise InputError(f"{path}: coordinateSystem is {frame!r}, but must be LPS or RAS.")
    return Landmarks(names, points, frame)


def save_landmarks(landmarks: Landmarks, path: Path | str, *, overwrite: bool = False) -> None:
    """Write .mrk.json, .fcsv or .csv. Landmarks that are not placed keep their rows."""
    path = Path(path)
    writers = {".json": _write_markups, ".fcsv": _write_fcsv, ".csv": _write_csv}
    if path.suffix.lower() not in writers:
        raise InputError(f"{path}: end the name in .csv, .fcsv or .mrk.json.")
    with atomic_file(path, overwrite=overwrite) as scratch:
        writers[path.suffix.lower()](scratch, landmarks)


def landmark_suffix(path: Path) -> str:
    """The ending that `save_landmarks` needs to write the format of this file."""
    return {".json": ".mrk.json", ".fcsv": ".fcsv"}.get(path.suffix.lower(), ".csv")


def _write_csv(path: Path, landmarks: Landmarks) -> None:
    axes = dict(zip(_AXES[landmarks.frame], landmarks.points.T, strict=True))
    defined = {"defined": landmarks.placed.astype(int)} if landmarks.frame else {}
    write_table(path, {"label" if landmarks.frame else "name": landmarks.names, **axes, **defined})


def _write_fcsv(path: Path, landmarks: Landmarks) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        file.write("# Markups fiducial file version = 5.0\n")
        file.write(
            f"# CoordinateSystem = {landmarks.frame or 'LPS'}\n# columns = {_FCSV_COLUMNS}\n"
        )
        writer, points = csv.writer(file, lineterminator="\n"), np.nan_to_num(landmarks.points)
        for index, (name, placed) in enumerate(zip(landmarks.names, landmarks.placed, strict=True)):
            turn_and_flags, status = (0, 0, 0, 1, 1, 1, 0), 2 if placed else 0
            writer.writerow([index + 1, *points[index], *turn_and_flags, name, "", "", status, 0])


def _write_markups(path: Path, landmarks: Landmarks) -> None:
    entries = [
        {"label": name, "position": point, "positionStatus": "defined" if placed else "missing"}
        for name, point, placed in zip(
            landmarks.names, np.nan_to_num(landmarks.points).tolist(), landmarks.placed, strict=True
        )
    ]
    frame = landmarks.frame or "LPS"
    markup = {"type": "Fiducial", "coordinateSystem": frame, "controlPoints": entries}
    path.write_text(json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=2), "utf-8")
