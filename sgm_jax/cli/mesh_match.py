"""`sgm mesh match`: map every vertex of a scan onto a reference mesh."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sgm_jax.cli.mesh_options import DOUBT, MESH_MATCHING, MeshMatchingOptions
from sgm_jax.io.listing import read_all, short_names
from sgm_jax.io.tables import write_summary, write_table
from sgm_jax.runtime.files import atomic_folder

if TYPE_CHECKING:
    from sgm_jax.meshes.transfer import MeshMatch


def run(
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
        overwrite: Replace those files if the folder has them.
        landmarks: A few landmarks on the scan, and the same on the reference, to settle a doubt.
    """
    from sgm_jax.io.landmarks import load_landmarks
    from sgm_jax.reports.mesh import map_table, match_figures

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
        _write_views(match, short_names([source, target]), folder)

    print(
        f"Quality {match.quality:.2f}. The scan covers {match.coverage:.0%} of the reference,",
        end=" ",
    )
    print(f"and one of its units is {match.scale:.3g} of the reference's.")
    if match.doubtful:
        print(f"This map is doubtful. {DOUBT}")
    print(f"Results are in {out}: open match.html.")


def _write_views(match: "MeshMatch", names: list[str], folder: Path) -> None:
    from sgm_jax.io.ply import write_ply
    from sgm_jax.reports.mesh import (
        caption,
        match_panels,
        matching_colours,
        plot_meshes,
        write_mesh_page,
    )

    own, other = matching_colours(match)
    moved = replace(match.source, vertices=match.points, frame=match.target.frame)
    write_ply(folder / "moved.ply", moved)
    write_ply(folder / "source_coloured.ply", replace(match.source, colours=own))
    write_ply(folder / "target_coloured.ply", replace(match.target, colours=other))
    panels = match_panels(match, names)
    titles, meshes, _ = zip(*panels, strict=True)
    plot_meshes(meshes, titles, caption(match), folder / "match.png")
    write_mesh_page(match, panels, folder / "match.html")
