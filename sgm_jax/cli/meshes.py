"""`sgm mesh match` and `mesh transfer`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from sgm_jax import __version__
from sgm_jax.errors import InputError
from sgm_jax.io.landmarks import landmark_suffix, load_landmarks, save_landmarks
from sgm_jax.io.listing import list_files, read_all, short_names
from sgm_jax.io.meshes import MESH_SUFFIXES, load_mesh, read_vertex_labels, save_mesh
from sgm_jax.io.tables import write_rows, write_summary, write_table
from sgm_jax.meshes.mesh import Mesh
from sgm_jax.meshes.preprocess.refined import RefinedMesh, refine
from sgm_jax.meshes.transfer import MeshMatch, locate
from sgm_jax.runtime.cache import digest, file_digest
from sgm_jax.runtime.files import atomic_folder
from sgm_jax.runtime.inventory import fingerprints, same_inputs
from sgm_jax.runtime.progress import progress_bar
from sgm_jax.runtime.store import cached_arrays
from sgm_jax.runtime.weights import weights_file

CACHE = ".matches"
DOUBT = (
    "The shapes may be unrelated, or mirror images (pass --mirror). "
    "`sgm mesh match --landmarks` can settle a hard case."
)

# Writes what it carries across a match, under the scan's name.
Carrier = Callable[[MeshMatch, str], None]


@dataclass(frozen=True)
class MeshMatching:
    """How meshes are matched."""

    mirror: bool = False
    """Take a scan as a mirror image of the reference, as a left hand is of a right one."""
    frame: Literal["LPS", "RAS"] | None = None
    """The frame of meshes whose files name none. Otherwise it is LPS, as in 3D Slicer."""
    weights: Path | None = None
    """The folder that `sgm train meshes` wrote, in place of the shipped model."""
    seed: int = 0
    """For the random samples of the surfaces."""

    def load(self, path: Path) -> Mesh:
        mesh = load_mesh(path)
        return replace(mesh, frame=mesh.frame or self.frame)

    def key(self, reference: Path) -> str:
        """The reference and the options, with files known by their contents."""
        weights = self.weights and file_digest(weights_file(self.weights))
        return repr((file_digest(reference), vars(self) | {"weights": weights}))

    def matcher(self, reference: Mesh) -> Callable[..., MeshMatch]:
        from sgm_jax.meshes.match import mesh_matcher

        return mesh_matcher(reference, mirror=self.mirror, weights=self.weights, seed=self.seed)


MeshMatchingOptions = Annotated[MeshMatching, tyro.conf.arg(name="")]
MESH_MATCHING = MeshMatching()


def run_mesh_match(
    source: Path,
    target: Path,
    /,
    *,
    out: Path,
    overwrite: bool = False,
    landmarks: tuple[Path, Path] | None = None,
    matching: MeshMatchingOptions = MESH_MATCHING,
) -> None:
    """Map every vertex of a scan onto a reference. The scan may be bent, cut or holed.

    Args:
        source: The scan: an OFF, OBJ, PLY or STL file, in any pose and units.
        target: The reference.
        out: The folder for map.csv, summary.json, three PLY files, match.png and match.html.
        overwrite: Replace the results that the folder has.
        landmarks: A few landmarks on the scan, and the same on the reference, to settle a doubt.
    """
    from sgm_jax.reports.mesh import map_table, match_figures, write_views

    inputs = [source, target, *(landmarks or ())]
    with atomic_folder(out, overwrite=overwrite, inputs=inputs) as folder:
        scan, reference = read_all([source, target], matching.load)
        hints = landmarks and (load_landmarks(landmarks[0]), load_landmarks(landmarks[1]))
        match = matching.matcher(reference)(scan, landmarks=hints)
        write_table(folder / "map.csv", map_table(match))
        files = {
            side: {"file": file, "vertices": len(mesh.vertices), "faces": len(mesh.faces)}
            for side, file, mesh in (("source", source, scan), ("target", target, reference))
        }
        settings = {"settings": vars(matching) | {"landmarks": landmarks}}
        write_summary(folder / "summary.json", match_figures(match) | files | settings)
        write_views(match, short_names([source, target]), folder)

    print(
        f"Quality {match.quality:.2f}. The scan covers {match.coverage:.0%} of the reference, "
        f"and one of its units is {match.scale:.3g} of the reference's."
    )
    if match.doubtful:
        print(f"This map is doubtful. {DOUBT}")
    print(f"Results are in {out}: open match.html.")


def run_mesh_transfer(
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

    A bad scan is reported and passed over. Run it again to go on after a stop, or after mending or
    adding scans: only the missing ones are matched.

    Args:
        reference: The mesh that has them: an OFF, OBJ, PLY or STL file.
        scans: Meshes, or folders of them.
        out: The folder for scans.csv, all_landmarks.csv, and a file for each scan.
        landmarks: A table with name, x, y and z, or a .fcsv or .mrk.json file from 3D Slicer.
        labels: A label for each vertex of the reference: one to a line, or a column `label`.
        colours: Carry the colours of the reference's vertices.
        overwrite: Replace the results of another run if the folder has them.
    """
    if not (scans and (landmarks or labels or colours)):
        raise InputError("Name a reference, scans, and one of --landmarks, --labels or --colours.")
    from sgm_jax.reports.mesh import match_figures

    files = list({file.resolve(): file for file in list_files(scans, MESH_SUFFIXES)}.values())
    given = [reference, *filter(None, [landmarks, labels])]
    hashes, matching_key = fingerprints(files), matching.key(reference)
    task = digest(map(str.encode, [matching_key, *fingerprints(given).values()]))
    carried = {"reference": reference, "landmarks": landmarks, "labels": labels, "colours": colours}

    def continues(earlier: dict[str, Any]) -> bool:
        same = earlier["task"] == task and colours >= earlier["colours"]
        return same and same_inputs(earlier["inputs"], hashes)

    results = atomic_folder(out, overwrite=overwrite, inputs=given + files, continues=continues)
    with results as folder:
        mesh, placed, rows, failed = matching.load(reference), list[tuple](), [], []
        with _naming(reference):
            refined = refine(mesh)
        carriers = [
            *([_landmark_carrier(refined, landmarks, folder, placed)] if landmarks else []),
            *([_label_carrier(mesh, labels, folder)] if labels else []),
            *([_colour_carrier(mesh, reference, folder)] if colours else []),
        ]
        match_to_reference = matching.matcher(mesh)
        with progress_bar("Matching", len(files), show=len(files) > 1) as advance:
            for file, name in zip(files, _file_names(files), strict=True):
                row, place = {"scan": name, "file": str(file)}, str(file.resolve())
                key = digest(map(str.encode, [__version__, matching_key, hashes[place]]))
                try:
                    with _naming(file):
                        scan = matching.load(file)
                        match = _kept_match(out / CACHE, key, scan, refined, match_to_reference)
                except InputError as error:
                    failed.append(row | {"error": str(error)})
                    del hashes[place]
                    advance(note=f"Passed over {error}" * (len(files) > 1))
                    continue
                for carry in carriers:
                    carry(match, name)
                rows.append(row | match_figures(match))
                advance()
        faults = "\n  ".join(row["error"] for row in failed)
        if not rows:
            raise InputError("No scan could be matched:\n  " * (len(files) > 1) + faults)
        header = [*rows[0], "error"]
        write_rows(folder / "scans.csv", header, (map(row.get, header) for row in rows + failed))
        if landmarks:
            header = ["scan", "name", "x", "y", "z", "confidence"]
            write_rows(folder / "all_landmarks.csv", header, placed)
        summary = {"settings": vars(matching), "scans": rows, "failed": failed}
        write_summary(folder / "summary.json", carried | summary | {"task": task, "inputs": hashes})
    print(*_report(rows, placed, out), sep="\n")
    if failed:
        advice = "Mend them, and the same command matches only those"
        raise InputError(f"{len(failed)} of {len(files)} scans failed. {advice}:\n  {faults}")


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    """Whatever goes wrong with this mesh becomes an error that names its file."""
    try:
        yield
    except (ArithmeticError, LookupError, MemoryError, OSError, RuntimeError, ValueError) as error:
        cause = str(error) if isinstance(error, InputError | OSError) else repr(error)
        raise InputError(cause if cause.startswith(str(file)) else f"{file}: {cause}") from error


def _kept_match(
    folder: Path, key: str, scan: Mesh, reference: RefinedMesh, find: Callable[[Mesh], MeshMatch]
) -> MeshMatch:
    """The match that an earlier run kept under this key, or else a new one, which is kept."""
    fresh: list[MeshMatch] = []

    def arrays() -> dict[str, Any]:
        fresh.append(find(scan))
        names = [field.name for field in fields(MeshMatch) if field.name != "refined"]
        return {name: getattr(fresh[0], name) for name in names}

    kept = cached_arrays(folder, key, arrays)
    parts = {name: value if value.ndim else value.item() for name, value in kept.items()}
    return fresh[0] if fresh else MeshMatch(**parts, refined=(refine(scan), reference))


def _file_names(files: list[Path]) -> list[str]:
    """A name for each scan's results, which stays distinct on a disk that ignores letter case."""
    names = ["_".join(Path(name).parts).lstrip("/._") for name in short_names(files)]
    if len({name.casefold() for name in names}) < len(names):
        return [f"{number}_{name}" for number, name in enumerate(names, 1)]
    return names


def _landmark_carrier(
    reference: RefinedMesh, path: Path, folder: Path, rows: list[tuple]
) -> Carrier:
    landmarks = load_landmarks(path)
    locate(reference, landmarks.select(landmarks.placed), "the reference")

    def carry(match: MeshMatch, scan: str) -> None:
        found, confidence = match.carry_landmarks(landmarks)
        save_landmarks(found, folder / "landmarks" / f"{scan}{landmark_suffix(path, found)}")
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
