"""`sgm mesh transfer`: carry landmarks, labels or colours from a reference to scans."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from sgm_jax.cli.mesh_options import DOUBT, MESH_MATCHING, MeshMatchingOptions
from sgm_jax.errors import InputError
from sgm_jax.io.landmarks import landmark_suffix, load_landmarks, save_landmarks
from sgm_jax.io.listing import list_files, read_all, short_names
from sgm_jax.io.meshes import MESH_SUFFIXES, read_vertex_labels, save_mesh
from sgm_jax.io.tables import write_rows, write_summary, write_table
from sgm_jax.meshes.mesh import Mesh
from sgm_jax.meshes.preprocess.triangles import cover_of
from sgm_jax.meshes.transfer import MeshMatch, locate
from sgm_jax.reports.mesh import match_figures
from sgm_jax.runtime.files import atomic_folder
from sgm_jax.runtime.progress import progress_bar

# Writes what it carries across a match, under the scan's name.
Carrier = Callable[[MeshMatch, str], None]


def run(
    reference: Path,
    scans: list[Path],
    /,
    *,
    out: Path,
    landmarks: Path | None = None,
    labels: Path | None = None,
    colours: bool = False,
    overwrite: bool = False,
    matching: MeshMatchingOptions = MESH_MATCHING,
) -> None:
    """Carry landmarks, labels or colours from a reference mesh to one or many scans.

    Args:
        reference: The mesh that has them: an OFF, OBJ, PLY or STL file.
        scans: Meshes, or folders of them.
        out: The folder for scans.csv, all_landmarks.csv, and a file for each scan.
        landmarks: A table with name, x, y and z, or a .fcsv or .mrk.json file from 3D Slicer.
        labels: A label for each vertex of the reference: one to a line, or a column `label`.
        colours: Carry the colours of the reference's vertices.
        overwrite: Replace results if the folder has them.
    """
    if not (scans and (landmarks or labels or colours)):
        raise InputError("Name a reference, scans, and one of --landmarks, --labels or --colours.")
    files = list(dict.fromkeys(list_files(scans, MESH_SUFFIXES)))
    names = _file_names(files)
    inputs = [reference, *files, *filter(None, [landmarks, labels])]
    with atomic_folder(out, overwrite=overwrite, inputs=inputs) as folder:
        mesh, placed, rows = matching.load(reference), list[tuple](), []
        carriers = [
            *([_landmark_carrier(mesh, landmarks, folder, placed)] if landmarks else []),
            *([_label_carrier(mesh, labels, folder)] if labels else []),
            *([_colour_carrier(mesh, reference, folder)] if colours else []),
        ]
        if len(files) > 1:  # a bad file should not turn up after an hour's work
            read_all(files, lambda file: len(matching.load(file).faces))
        match_to_reference = matching.matcher(mesh)
        with progress_bar("Matching", len(files), show=len(files) > 1) as advance:
            for file, name in zip(files, names, strict=True):
                match = match_to_reference(matching.load(file))
                for carry in carriers:
                    carry(match, name)
                rows.append({"scan": name, "file": str(file), **match_figures(match)})
                advance()
        write_rows(folder / "scans.csv", list(rows[0]), (row.values() for row in rows))
        if landmarks:
            header = ["scan", "name", "x", "y", "z", "confidence"]
            write_rows(folder / "all_landmarks.csv", header, placed)
        carried = {
            "reference": reference,
            "landmarks": landmarks,
            "labels": labels,
            "colours": colours,
        }
        write_summary(
            folder / "summary.json", carried | {"settings": vars(matching), "scans": rows}
        )
    print(*_report(rows, placed, out), sep="\n")


def _file_names(files: list[Path]) -> list[str]:
    """A name for each scan's results, which stays distinct on a disk that ignores letter case."""
    names = ["_".join(Path(name).parts).lstrip("/._") for name in short_names(files)]
    if len({name.casefold() for name in names}) < len(names):
        return [f"{number}_{name}" for number, name in enumerate(names, 1)]
    return names


def _landmark_carrier(reference: Mesh, path: Path, folder: Path, rows: list[tuple]) -> Carrier:
    landmarks = load_landmarks(path)
    locate(cover_of(reference), landmarks.select(landmarks.placed), "the reference")

    def carry(match: MeshMatch, scan: str) -> None:
        found, confidence = match.carry_landmarks(landmarks)
        save_landmarks(found, folder / "landmarks" / f"{scan}{landmark_suffix(path)}")
        columns = (found.names, *found.points.T, confidence.round(3))
        rows.extend((scan, *row) for row in zip(*columns, strict=True))

    return carry


def _label_carrier(reference: Mesh, path: Path, folder: Path) -> Carrier:
    labels = read_vertex_labels(path, len(reference.vertices))
    (folder / "labels").mkdir()

    def carry(match: MeshMatch, scan: str) -> None:
        columns = {
            "vertex": range(len(match.triangles)),
            "label": match.carry_labels(labels),
            "confidence": match.confidence.round(3).tolist(),
        }
        write_table(folder / "labels" / f"{scan}.csv", columns)

    return carry


def _colour_carrier(reference: Mesh, path: Path, folder: Path) -> Carrier:
    if (colours := reference.colours) is None:
        raise InputError(f"{path} has no colours on its vertices. Textures are not read.")

    def carry(match: MeshMatch, scan: str) -> None:
        carried = match.carry_values(colours).round().astype(colours.dtype)
        save_mesh(replace(match.source, colours=carried), folder / "colours" / f"{scan}.ply")

    return carry


def _report(rows: list[dict[str, Any]], placed: list[tuple], out: Path) -> Iterator[str]:
    worst = min(rows, key=lambda row: row["quality"])
    yield f"Scans matched: {len(rows)}. Lowest quality: {worst['quality']:.2f} ({worst['scan']})."
    if doubtful := [row["scan"] for row in rows if row["doubtful"]]:
        yield f"Doubtful: {', '.join(doubtful)}. {DOUBT}"
    if missing := sum(math.isnan(row[2]) for row in placed):
        yield f"{missing} of {len(placed)} landmarks are left blank: the scan lacks that part."
    yield f"Results are in {out}."
