"""Pages that work offline: plotly figures from plain dicts, with the library inlined."""

import html
import json
from collections.abc import Mapping, Sequence
from importlib import resources, util
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.reports.style import INK

MOST_DRAWN_SAMPLES = 200_000
HOVER_POINTS = 12

Traces = list[dict[str, Any]]


def as_text(text: str) -> str:
    """A user's text, made safe for a label, title or hover text, where plotly reads tags."""
    return html.escape(text, quote=False)


def write_page(
    path: Path,
    title: str,
    figures: Sequence[Mapping[str, Any]],
    *,
    notes: Sequence[str] = (),
    script: str = "",
) -> None:
    """Write a page of figures side by side, whose views turn and zoom together.

    Args:
        path: The file to write.
        title: Plain text.
        figures: Each has plotly's `data`, `layout` and perhaps `frames`, and may have a plain-text
            `caption`. Arrays may be NumPy's. Pass users' text inside them through `as_text`.
            With `labels`, a trace's hover text is labels[customdata], which keeps the page small.
        notes: Lines of plain text under the title.
        script: JavaScript of our own, run once `figures` are drawn in the elements `plots`.
    """
    data = json.dumps(figures, default=_listed, separators=(",", ":"))
    page = Template(resource_text("page.html")).substitute(
        title=html.escape(title),
        notes="".join(f"<p>{html.escape(note)}</p>" for note in notes),
        figures=data.replace("<", "\\u003c"),
        script=script,
    )
    before, after = page.encode(errors="replace").split(b"/*plotly*/", 1)
    path.write_bytes(before + _plotly_script() + after)


def resource_text(name: str) -> str:
    """A file that lies beside this module."""
    return (resources.files(__package__) / name).read_text(encoding="utf-8")


def _listed(array: Any) -> Any:
    """An array as lists, with the digits that a screen can show and None for a gap."""
    array = np.asarray(array)
    if array.dtype.kind != "f":
        return array.tolist()
    finite = np.isfinite(array)
    spread = float(np.ptp(array[finite])) if finite.any() else 0
    if spread > 0:
        array = array.astype(float).round(5 - int(np.floor(np.log10(spread))))
    return np.where(finite, array, np.array(None)).tolist()


def _plotly_script() -> bytes:
    """The library's own bundle, found without the cost of importing the library."""
    package = util.find_spec("plotly")
    assert package is not None and package.origin is not None
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_bytes()


def graph_traces(
    graph: ShapeGraph,
    colours: Sequence[str],
    labels: Sequence[str] | None = None,
    *,
    dotted: Bool[np.ndarray, " m"] | bool = False,
) -> list[dict[str, Any]]:
    """A trace for each style among the edges, and one for the soma.

    `labels` are the edges' hover texts, plain and perhaps of several lines. A point's
    `customdata` indexes its trace's `labels`, and its trace's `edges` in the graph.
    """
    labels = graph.branch_names if labels is None else labels
    few = len(graph.tracing.points) <= MOST_DRAWN_SAMPLES
    lines = list(map(_with_hover_points, graph.polylines if few else graph.curves))
    gap = np.full((1, graph.nodes.shape[1]), np.nan)
    traces = []
    styles = list(zip(colours, np.where(dotted, "dot", ["solid"] * len(colours)), strict=True))
    for colour, dash in dict.fromkeys(styles):
        edges = [edge for edge, own in enumerate(styles) if own == (colour, dash)]
        line = {"color": colour, "dash": dash, "width": 1.5 * graph.nodes.shape[1]}
        points = np.concatenate([part for edge in edges for part in (lines[edge], gap)])
        traces.append(
            scatter(points, mode="lines", line=line)
            | {
                "customdata": np.repeat(range(len(edges)), [len(lines[e]) + 1 for e in edges]),
                "labels": [as_text(labels[edge]).replace("\n", "<br>") for edge in edges],
                "edges": edges,
            }
        )
    if graph.soma is not None:
        name = as_text(f"soma {graph.node_names[graph.soma]}")
        marker = {"color": INK, "size": 6}
        traces.append(scatter(graph.nodes[[graph.soma]], mode="markers", marker=marker, text=name))
    return traces


def _with_hover_points(line: Float[np.ndarray, "points k"]) -> Float[np.ndarray, "more k"]:
    """Plotly shows a label only near a point, so a line of few gets more along its way."""
    parts = HOVER_POINTS // (len(line) - 1)
    if parts < 2:
        return line
    along = np.linspace(line[:-1], line[1:], parts, endpoint=False, axis=1)
    return np.vstack([*along, line[-1]])


def scatter(points: Float[np.ndarray, "count k"], **style: Any) -> dict[str, Any]:
    """A 2D or 3D scatter trace, which shows only its `text` on hover."""
    kind = "scatter3d" if points.shape[1] == 3 else "scatter"
    return {"type": kind, **dict(zip("xyz", points.T, strict=False)), "hoverinfo": "text", **style}


def graph_layout(*graphs: ShapeGraph) -> dict[str, Any]:
    """A layout without axes, at equal scales, whose fixed ranges hold all these graphs."""
    points = np.concatenate([graph.tracing.points for graph in graphs])
    margin = 0.03 * (np.ptp(points, axis=0).max() or 1)
    ranges = np.column_stack([points.min(axis=0) - margin, points.max(axis=0) + margin])
    axes = {
        f"{name}axis": {"visible": False, "showspikes": False, "range": extent}
        for name, extent in zip("xyz", ranges.tolist(), strict=False)
    }
    common = {"showlegend": False, "hovermode": "closest", "hoverlabel": {"align": "left"}}
    if len(axes) == 2:
        axes["yaxis"]["scaleanchor"] = "x"
        if graphs[0].tracing.from_pixels:
            axes["yaxis"]["range"] = ranges[1, ::-1].tolist()
        return common | axes | {"dragmode": "pan"}
    sides = np.ptp(ranges, axis=1)
    # Look along the thinnest side, from a little way off it so that depth shows.
    eye, up = 0.3 + 1.3 * np.eye(3)[sides.argmin()], np.eye(3)[np.argsort(sides)[1]]

    def vector(values: np.ndarray) -> dict[str, float]:
        return dict(zip("xyz", values.tolist(), strict=True))

    camera = {"eye": vector(eye), "up": vector(up)}
    scene = {"aspectratio": vector(1.2 * sides / sides.max()), "camera": camera}
    return common | {"scene": axes | scene | {"dragmode": "orbit"}}


def write_slider_page(
    path: Path,
    title: str,
    panels: Mapping[str, Sequence[Traces]],
    *,
    layout: Mapping[str, Any],
    stops: Sequence[str],
    notes: Sequence[str],
    pause: int,
) -> None:
    """Write a figure for each caption in `panels`, with its traces at each of the named `stops`.

    The play button stays at each stop for `pause` milliseconds.
    """
    slider = {"stops": list(stops), "pause": pause}
    figures = [
        {"caption": caption, "data": steps[0], "later": steps[1:], "layout": layout, **slider}
        for caption, steps in panels.items()
    ]
    write_page(path, title, figures, notes=notes, script=resource_text("slider.js"))
