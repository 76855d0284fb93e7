"""A geodesic as a strip of graphs, an animation and a page."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from PIL import Image

from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.io.graphs import save_graph
from sgm_jax.io.tables import write_summary, write_table
from sgm_jax.registration.geodesic import Geodesic
from sgm_jax.reports.match import picked
from sgm_jax.reports.pages import Traces, graph_layout, graph_traces, write_slider_page
from sgm_jax.reports.style import INK, PALETTE, View, draw_graph, line_width, picture, view_of
from sgm_jax.statistics.descriptors import describe

KEY = "Black branches are in both graphs, orange ones only in the first, blue only in the second."
_COLOURS = {
    "shared": INK,
    "shrinks": PALETTE[1],
    "fades": PALETTE[1],
    "grows": PALETTE[0],
    "emerges": PALETTE[0],
}
_STOPS = 21
_MOST_POINTS = 400_000  # at all stops together

MOST_PANELS = 9
_PANEL_INCHES = 2.2
_MOVIE_FRAMES = 21
_MOVIE_INCHES = 5


def edge_colours(way: Geodesic) -> list[str]:
    return [_COLOURS[fate] for fate in way.fates.tolist()]


def write_geodesic_page(way: Geodesic, names: Sequence[str], path: Path) -> None:
    times = np.linspace(0, 1, _STOPS).tolist()
    write_slider_page(
        path,
        f"{names[0]} to {names[1]}",
        {"": [_traces(way, time) for time in times]},
        layout=graph_layout(way.start, way.end),
        stops=[names[0], *(f"time {time:.2f}" for time in times[1:-1]), names[1]],
        notes=[KEY],
        pause=100,
    )


def _traces(way: Geodesic, time: float) -> Traces:
    points = int(np.clip(_MOST_POINTS / _STOPS / (1 + len(way.fates)), 3, 25))
    shades = zip(edge_colours(way), way.opacities(time).tolist(), strict=True)
    colours = ["rgba({},{},{},{:.2f})".format(*bytes.fromhex(c[1:]), alpha) for c, alpha in shades]
    graph = replace(way.at(time).with_points(points), origin=None)
    return graph_traces(graph, colours, way.fates.tolist())


def plot_strip(way: Geodesic, names: Sequence[str], steps: int, path: Path) -> None:
    """The graphs at equal steps of time, from left to right."""
    view, times = view_of(way.start, way.end), np.linspace(0, 1, min(steps, MOST_PANELS))
    titles = [names[0], *(f"{time:.2f}" for time in times[1:-1]), names[1]]
    width = max(_PANEL_INCHES * len(times), 8)
    height = width / len(times) * np.clip(view.aspect, 0.3, 1.5) + 0.7
    with picture(path, (width, height), dpi=160, layout=None) as figure:
        for index, (time, title) in enumerate(zip(times, titles, strict=True)):
            place = index / len(times), 0.35 / height, 1 / len(times), 1 - 0.7 / height
            axes = figure.add_axes(place)
            _draw(axes, way, time, view, 0.75 * line_width(way.start))
            axes.set_title(title, pad=3)
        figure.text(0.5, 0.1 / height, KEY, ha="center")


def write_animation(way: Geodesic, path: Path) -> None:
    """A GIF that runs there and back, and rests at either end."""
    view = view_of(way.start, way.end)
    figure = Figure((_MOVIE_INCHES, _MOVIE_INCHES * np.clip(view.aspect, 0.3, 1.3)), dpi=120)
    canvas, axes, stills = FigureCanvasAgg(figure), figure.add_axes((0, 0, 1, 1)), []
    for time in np.linspace(0, 1, _MOVIE_FRAMES):
        for artist in [*axes.collections, *axes.lines]:
            artist.remove()
        _draw(axes, way, time, view, line_width(way.start))
        canvas.draw()
        still = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        stills.append(still.quantize(64, Image.Quantize.FASTOCTREE))
    waits = 2 * [700, *[70] * (_MOVIE_FRAMES - 2)]
    later = stills[1:] + stills[-2:0:-1]
    stills[0].save(path, save_all=True, append_images=later, duration=waits, loop=0, optimize=False)


def _draw(axes: Axes, way: Geodesic, time: float, view: View, width: float) -> None:
    graph = way.at(time)
    colours = to_rgba_array(edge_colours(way) or [INK])[: len(graph.edges)]
    colours[:, 3] = way.opacities(time) * (graph.lengths > 1e-5 * way.frame.scale)
    draw_graph(axes, graph, colours, view=view, widths=width)


def write_geodesic(folder: Path, way: Geodesic, names: list[str], steps: int, inputs: dict) -> None:
    """All files of `sgm geodesic`. The summary also gets the `inputs`."""
    found, files = way.registration, _write_graphs(way.graphs(steps), folder)
    summary = {"align": found.align, "distance": found.distance, "pose": found.pose, "steps": files}
    write_summary(folder / "summary.json", summary | inputs)
    write_table(folder / "edges.csv", _edge_table(way))
    plot_strip(way, names, steps, folder / "geodesic.png")
    write_animation(way, folder / "geodesic.gif")
    write_geodesic_page(way, names, folder / "geodesic.html")


def _edge_table(way: Geodesic) -> dict[str, list]:
    """For each edge of the steps in between, its fate and the branches that it lies on."""
    own, other = way.scaffold.sources
    return {
        "edge": list(range(len(way.fates))),
        "fate": way.fates.tolist(),
        "a_branch": picked(way.start.branch_names, own),
        "b_branch": picked(way.end.branch_names, other),
    }


def _write_graphs(graphs: list[ShapeGraph], folder: Path) -> list[str]:
    """Each step as .npz, and as SWC too if no step has a loop."""
    trees = not any(describe(graph)["loops"] for graph in graphs)
    files = {
        f"step{step:0{len(str(len(graphs) - 1))}}{suffix}": graph
        for step, graph in enumerate(graphs)
        for suffix in ((".npz", ".swc") if trees else (".npz",))
    }
    for name, graph in files.items():
        save_graph(graph, folder / name)
    return list(files)
