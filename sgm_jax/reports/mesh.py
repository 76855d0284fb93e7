"""The tables, picture and page of a mesh match."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image, ImageDraw

from sgm_jax.geometry.sampling import nearest_points
from sgm_jax.geometry.transforms import Pose, best_rotations
from sgm_jax.geometry.vectors import directions
from sgm_jax.io.meshes import write_ply
from sgm_jax.meshes.mesh import Mesh
from sgm_jax.meshes.preprocess.shape import principal_frame
from sgm_jax.meshes.preprocess.surface import simplify
from sgm_jax.meshes.transfer import MeshMatch
from sgm_jax.reports.pages import resource_text, write_page
from sgm_jax.reports.style import INK, picture

MOST_DRAWN_VERTICES = 20_000
UNCOVERED = 200  # a grey
# From doubt to certainty, in colours that stay apart for colour-blind readers.
CONFIDENCE_COLOURS = np.array([(213, 94, 0), (240, 225, 170), (0, 114, 178)])

Colours = UInt8[np.ndarray, "n 3"]

PANEL_INCHES, DPI = 3.6, 200
MARGIN_INCHES = 0.35
LIGHT = directions(np.array([-0.3, 0.4, 1.0]))
VIEWS = (np.eye(3), np.diag([-1.0, 1.0, -1.0]))  # from the front and from behind


def map_table(match: MeshMatch) -> dict[str, list]:
    """A row for each vertex of the source. Vertices and triangles count from 0."""
    columns = {
        "vertex": np.arange(len(match.triangles)),
        "triangle": match.triangles,
        **{f"weight_{corner}": match.weights[:, corner].round(6) for corner in range(3)},
        "nearest_vertex": match.nearest_vertices,
        **dict(zip("xyz", match.points.T, strict=True)),
        "confidence": match.confidence.round(3),
    }
    return {name: column.tolist() for name, column in columns.items()}


def match_figures(match: MeshMatch) -> dict[str, Any]:
    names = ("quality", "doubtful", "coverage", "scale", "start", "mirrored")
    return {name: getattr(match, name) for name in names}


class Panel(NamedTuple):
    """A mesh light enough to draw, and the vertex of the file for which each of its own stands."""

    title: str
    mesh: Mesh
    originals: Int[np.ndarray, "n"]


def matching_colours(match: MeshMatch) -> tuple[Colours, Colours]:
    """Colours for the source's and the target's vertices that are equal where they correspond."""
    frame = principal_frame(match.refined[1].fine)
    surface = frame.undo(match.refined[1].fine.vertices)
    low, extent = surface.min(axis=0), np.ptp(surface, axis=0) + 1e-6

    def colours(points: Float[np.ndarray, "n 3"]) -> Colours:
        # Waves give more contrast between near places than a ramp would.
        phases = (frame.undo(points) - low) / extent * [1.0, 1.5, 1.0]
        return (145 - 105 * np.cos(np.pi * phases)).astype(np.uint8)

    target = colours(match.target.vertices)
    target[~match.covered] = UNCOVERED
    return colours(match.points), target


def confidence_colours(confidence: Float[np.ndarray, "n"]) -> Colours:
    channels = [np.interp(confidence, [0, 0.5, 1], stops) for stops in CONFIDENCE_COLOURS.T]
    return np.column_stack(channels).astype(np.uint8)


def upright(mesh: Mesh) -> Pose:
    """A frame that shows the mesh's broad side, with the file's z upwards, or else its y."""
    frame = principal_frame(mesh)
    towards = frame.rotation[:, 2]
    right = directions(np.cross(np.eye(3)[2 if abs(towards[2]) < 0.7 else 1], towards))
    return frame._replace(rotation=np.column_stack([right, np.cross(towards, right), towards]))


def match_panels(match: MeshMatch, names: Sequence[str]) -> list[Panel]:
    """The scan, the reference, and the scan's confidence."""
    frame = upright(match.refined[1].fine)
    own, own_originals = drawable(match.source, match.refined[0].fine)
    other, other_originals = drawable(match.target, match.refined[1].fine)
    goals = frame.undo(match.points[own_originals])
    offsets = (own.vertices - own.vertices.mean(axis=0)) * match.scale / frame.scale
    moved = offsets @ best_rotations(goals.T @ offsets).T + goals.mean(axis=0)
    own_colours, other_colours = matching_colours(match)
    scan = Mesh(moved, own.faces, own_colours[own_originals])
    reference = Mesh(frame.undo(other.vertices), other.faces, other_colours[other_originals])
    sureness = Mesh(moved, own.faces, confidence_colours(match.confidence[own_originals]))
    return [
        Panel(names[0], scan, own_originals),
        Panel(names[1], reference, other_originals),
        Panel("confidence: orange 0, blue 1", sureness, own_originals),
    ]


def drawable(original: Mesh, fine: Mesh) -> tuple[Mesh, Int[np.ndarray, "n"]]:
    light, _ = simplify(fine, MOST_DRAWN_VERTICES)
    return light, nearest_points(light.vertices, original.vertices)


def caption(match: MeshMatch) -> str:
    verdict = "This map is doubtful. " if match.doubtful else ""
    figures = f"Quality {match.quality:.2f}, with {match.coverage:.0%} of the reference covered"
    return f"{verdict}{figures}. Equal colours correspond, and grey is not covered."


def plot_meshes(meshes: Sequence[Mesh], titles: Sequence[str], caption: str, path: Path) -> None:
    """Draw coloured meshes side by side at one scale, from the front and from behind."""
    extents = np.max([np.ptp(mesh.vertices, axis=0) for mesh in meshes], axis=0)
    width = PANEL_INCHES * DPI
    zoom = 0.94 * width / max(extents[0], extents[1] / 1.2)
    size = (int(width), int(zoom * extents[1] + 0.06 * width))
    rows = [np.hstack([painted(mesh, view, zoom, size) for mesh in meshes]) for view in VIEWS]
    height = len(rows) * size[1] / DPI + 2 * MARGIN_INCHES
    with picture(path, (len(meshes) * PANEL_INCHES, height), dpi=DPI, layout=None) as figure:
        figure.figimage(np.vstack(rows), yo=int(MARGIN_INCHES * DPI))
        for index, title in enumerate(titles):
            place = (index + 0.5) / len(meshes), 1 - 0.25 / height
            figure.text(*place, title, ha="center", fontsize=10)
        figure.text(0.5, 0.12 / height, caption, ha="center")


def painted(
    mesh: Mesh, view: Float[np.ndarray, "3 3"], zoom: float, size: tuple[int, int]
) -> np.ndarray:
    """An image of the mesh, centred, with `zoom` pixels to its unit. It is smoothed by halving."""
    points = mesh.vertices @ view.T
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    turned = Mesh(points, mesh.faces)
    normals = directions(turned.vertex_normals()[mesh.faces].sum(axis=1))
    shades = (0.4 + 0.6 * np.abs(normals @ LIGHT)) * np.where(normals[:, 2] < -0.2, 0.7, 1)
    base = np.full((1, 3), 200) if mesh.colours is None else mesh.colours[mesh.faces].mean(axis=1)
    colours = (shades[:, None] * base).astype(int)
    corners = (2 * zoom * points[:, :2] * [1, -1] + size)[mesh.faces].reshape(-1, 6)
    order = np.argsort(points[mesh.faces, 2].sum(axis=1))
    image = Image.new("RGB", (2 * size[0], 2 * size[1]), "white")
    pen = ImageDraw.Draw(image)
    for triangle, colour in zip(corners[order].tolist(), colours[order].tolist(), strict=True):
        pen.polygon(triangle, tuple(colour))
    return np.asarray(image.reduce(2))


def write_mesh_page(match: MeshMatch, panels: Sequence[Panel], path: Path) -> None:
    scan, reference, _ = panels
    images, places = match.points[scan.originals], match.target.vertices[reference.originals]
    onto = nearest_points(images, places)
    back = np.where(match.covered[reference.originals], nearest_points(places, images), -1)
    reach = 1.05 * max(np.abs(panel.mesh.vertices).max() for panel in panels)
    figures = [_figure(panel, reach) for panel in panels]
    figures[0]["partners"], figures[1]["partners"] = onto, back
    hint = "Click a place to mark its partner. Drag to turn, and scroll to zoom."
    title, script = f"{scan.title} on {reference.title}", resource_text("mesh_partners.js")
    write_page(path, title, figures, notes=[caption(match), hint], script=script)


def _figure(panel: Panel, reach: float) -> dict[str, Any]:
    mesh = panel.mesh
    surface = {
        "type": "mesh3d",
        **dict(zip("xyzijk", [*mesh.vertices.T, *mesh.faces.T], strict=True)),
        "vertexcolor": [f"#{bytes(colour).hex()}" for colour in np.asarray(mesh.colours)],
        "text": panel.originals,
        "hovertemplate": "vertex %{text}<extra></extra>",
        "lighting": {"ambient": 0.55, "diffuse": 0.6, "specular": 0.02, "facenormalsepsilon": 0},
    }
    mark = {"type": "scatter3d", "x": [], "y": [], "z": [], "mode": "markers", "hoverinfo": "skip"}
    axis = {"visible": False, "showspikes": False, "range": [-reach, reach]}
    camera = {"eye": {"x": 0, "y": 0, "z": 1.9}, "up": {"x": 0, "y": 1, "z": 0}}
    scene: dict[str, Any] = {f"{name}axis": axis for name in "xyz"}
    scene |= {"aspectmode": "cube", "camera": camera, "dragmode": "orbit"}
    data = [surface, mark | {"marker": {"color": INK, "size": 6}}]
    return {"caption": panel.title, "data": data, "layout": {"showlegend": False, "scene": scene}}


def write_views(match: MeshMatch, names: list[str], folder: Path) -> None:
    own, other = matching_colours(match)
    moved = replace(match.source, vertices=match.points, frame=match.target.frame)
    write_ply(folder / "moved.ply", moved)
    write_ply(folder / "source_coloured.ply", replace(match.source, colours=own))
    write_ply(folder / "target_coloured.ply", replace(match.target, colours=other))
    panels = match_panels(match, names)
    titles, meshes, _ = zip(*panels, strict=True)
    plot_meshes(meshes, titles, caption(match), folder / "match.png")
    write_mesh_page(match, panels, folder / "match.html")
