"""The tables, pictures and page of a tracked series, in the user's own names and units."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sgm_jax.geometry.polylines import points_at
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import type_label
from sgm_jax.io.tables import Columns, write_summary, write_table
from sgm_jax.registration.tracking import EVENTS, Tracks
from sgm_jax.reports.pages import Traces, graph_layout, graph_traces, write_slider_page
from sgm_jax.reports.style import (
    GREY,
    INK,
    PALETTE,
    View,
    distinct_colours,
    draw_graph,
    draw_scale_bar,
    line_width,
    picture,
    view_of,
)

EVENT_COLOURS = {
    "stable": "#8a8a8a",
    "extended": PALETTE[2],
    "retracted": PALETTE[4],
    "appeared": PALETTE[0],
    "lost": PALETTE[8],
    "missed": PALETTE[3],
}
_MOST_POINTS = 300_000  # of all frames together

MOST_PANELS = 24
_INCHES = 12
_TITLE_INCHES = 0.35
_CHART_INCHES = 2.4

_NOTES = (
    "Events since the frame before: green extended, yellow retracted, blue appeared, grey stable; "
    "dotted red lost, dotted pink missed.",
    "Point at a branch for its number in tracks.csv. Drag to move or turn, and scroll to zoom.",
)


def track_table(tracks: Tracks, names: Sequence[str]) -> Columns:
    """A row for each branch in each frame in which it is there, or is missed or lost."""
    listed = tracks.seen | (tracks.events != "")
    branches, frames = (axis.tolist() for axis in np.nonzero(listed))
    places = [_places(tracks, frame) for frame in range(len(names))]
    found = [
        places[frame].get(branch, ("", "")) for branch, frame in zip(branches, frames, strict=True)
    ]
    return {
        "branch": branches,
        "frame": [names[frame] for frame in frames],
        "time": tracks.times[frames].tolist(),
        "event": tracks.events[listed].tolist(),
        "length": tracks.lengths[listed].tolist(),
        "change": tracks.changes[listed].tolist(),
        "growth": tracks.growth[listed].tolist(),
        "rate": tracks.rates[listed].tolist(),
        "confidence": tracks.confidence[listed].round(4).tolist(),
        "edges": [edges for edges, _ in found],
        "type": [kind for _, kind in found],
    }


def interval_table(tracks: Tracks, names: Sequence[str]) -> Columns:
    """A row for each two successive frames: the count of each event, and the length it added."""
    totals, durations = tracks.lengths.sum(axis=0), np.diff(tracks.times)
    counts = {event: np.sum(tracks.events[:, 1:] == event, axis=0) for event in EVENTS}
    return {
        "from": list(names[:-1]),
        "to": list(names[1:]),
        "duration": durations.tolist(),
        "length_before": totals[:-1].tolist(),
        "length_after": totals[1:].tolist(),
        "change": np.diff(totals).tolist(),
        "rate": (np.diff(totals) / durations).tolist(),
        **{event: count.tolist() for event, count in counts.items()},
        **{f"{event}_length": lengths.tolist() for event, lengths in tracks.totals.items()},
        "same_structure": tracks.same_structure,
    }


def track_summary(tracks: Tracks) -> dict[str, Any]:
    """The counts over the whole series, and each frame's pose on the first."""
    return {
        "branches": len(tracks.seen),
        "in_every_frame": int(tracks.seen.all(axis=1).sum()),
        "events": tracks.counts,
        "min_change": tracks.min_change,
        "times": tracks.times,
        "poses": tracks.poses,
        "same_structure": tracks.same_structure,
    }


def _places(tracks: Tracks, frame: int) -> dict[int, tuple[str, str]]:
    """For each branch of a frame, the names of its edges and the type of the longest."""
    graph = tracks.graphs[frame]
    parts: dict[int, list[str]] = {}
    for piece in tracks.pieces[frame]:
        share = "" if piece.end - piece.start == 1 else f" ({piece.start:.0%}-{piece.end:.0%})"
        parts.setdefault(piece.branch, []).append(graph.branch_names[piece.edge] + share)
    by_length = sorted(tracks.pieces[frame], key=lambda piece: piece.length(graph))
    types = {piece.branch: type_label(int(graph.types[piece.edge])) for piece in by_length}
    return {branch: (" + ".join(names), types[branch]) for branch, names in parts.items()}


class Drawing(NamedTuple):
    """Pieces of branches as the edges of a graph, posed on the first frame."""

    graph: ShapeGraph
    branches: Int[np.ndarray, " pieces"]


class TrackScene(NamedTuple):
    tracks: Tracks
    names: Sequence[str]
    extent: list[ShapeGraph]  # the frames posed on the first, for a view that holds them all
    present: list[Drawing]
    gone: list[Drawing]  # those lost or missed in each frame, where the frame before had them
    colours: np.ndarray  # of each branch

    def identity_colours(self, frame: int) -> list[str]:
        return self.colours[self.present[frame].branches].tolist()

    def event_colours(self, frame: int, drawing: Drawing) -> list[str]:
        events = self.tracks.events[drawing.branches, frame].tolist()
        return [EVENT_COLOURS.get(event, GREY) for event in events]


def track_scene(tracks: Tracks, names: Sequence[str]) -> TrackScene:
    points = int(np.clip(_MOST_POINTS / (1 + sum(map(len, tracks.pieces))), 3, 49))
    posed = [g.mapped(pose.apply) for g, pose in zip(tracks.graphs, tracks.poses, strict=True)]
    present = [_drawing(tracks, f, graph.with_points(points)) for f, graph in enumerate(posed)]
    gone = [
        _without(drawing, tracks.seen[drawing.branches, frame])
        for frame, drawing in enumerate([present[0], *present[:-1]])
    ]
    places = np.zeros((len(tracks.seen), posed[0].nodes.shape[1]))
    for graph, branches in present[::-1]:
        places[branches] = graph.curves.mean(axis=1)
    return TrackScene(tracks, names, posed, present, gone, np.array(distinct_colours(places)))


def _drawing(tracks: Tracks, frame: int, graph: ShapeGraph) -> Drawing:
    branches, edges, starts, ends, _ = np.reshape(tracks.pieces[frame], (-1, 5)).T
    points = graph.curves.shape[1]
    places = edges[:, None] * points + (points - 1) * np.linspace(starts, ends, points, axis=1)
    somas = graph.nodes[[] if graph.soma is None else [graph.soma]]
    return Drawing(_loose_curves(points_at(graph.curves, places), somas), branches.astype(int))


def _without(drawing: Drawing, dropped: np.ndarray) -> Drawing:
    curves, no_somas = drawing.graph.curves[~dropped], drawing.graph.nodes[:0]
    return Drawing(_loose_curves(curves, no_somas), drawing.branches[~dropped])


def _loose_curves(curves: np.ndarray, somas: np.ndarray) -> ShapeGraph:
    """Each curve between two nodes of its own."""
    ends = curves[:, [0, -1]].reshape(-1, curves.shape[2])
    edges, soma = np.arange(len(ends)).reshape(-1, 2), len(ends) if len(somas) else None
    return ShapeGraph(np.concatenate([ends, somas]), edges, curves, soma)


def plot_identities(scene: TrackScene, path: Path) -> None:
    """Each branch in one colour throughout."""
    view, width = view_of(*scene.extent), _width(scene)
    height = _grid(scene, view)[2] + _TITLE_INCHES
    with picture(path, (_INCHES, height), dpi=160, layout=None) as figure:
        for frame, axes in _panels(figure, scene, view).items():
            colours = scene.identity_colours(frame)
            draw_graph(axes, scene.present[frame].graph, colours, view=view, widths=width)
        figure.text(0.5, 0.1 / height, "A branch keeps its colour through the series.", ha="center")


def plot_events(scene: TrackScene, path: Path) -> None:
    """What became of each branch since the frame before, and the totals of each interval."""
    view, width = view_of(*scene.extent), _width(scene)
    height = _grid(scene, view)[2] + _CHART_INCHES
    with picture(path, (_INCHES, height), dpi=160, layout=None) as figure:
        for frame, axes in _panels(figure, scene, view).items():
            for drawing, dashes in ((scene.gone[frame], ":"), (scene.present[frame], "-")):
                colours = scene.event_colours(frame, drawing)
                draw_graph(axes, drawing.graph, colours, view=view, widths=width, linestyles=dashes)
        _draw_totals(figure.add_axes((0.07, 0.55 / height, 0.8, 1.6 / height)), scene)


def _width(scene: TrackScene) -> float:
    return 0.9 * min(map(line_width, scene.extent))


def _grid(scene: TrackScene, view: View) -> tuple[int, int, float]:
    """The rows and columns of panels, and their height in inches."""
    count, aspect = min(len(scene.names), MOST_PANELS), np.clip(view.aspect, 0.3, 2)
    rows = -(-count // (8 if aspect > 1.4 else 6 if count > 10 else 5))
    columns = -(-count // rows)
    return rows, columns, rows * (min(aspect * _INCHES / columns, 5) + _TITLE_INCHES) + 0.1


def _panels(figure: Figure, scene: TrackScene, view: View) -> dict[int, Axes]:
    """Titled axes along the top of the figure: for all frames, or for some at equal steps."""
    rows, columns, inches = _grid(scene, view)
    frames = np.unique(np.linspace(0, len(scene.names) - 1, MOST_PANELS).round().astype(int))
    step, title = np.array([(inches - 0.1) / rows, _TITLE_INCHES]) / figure.get_figheight()
    panels = {}
    for index, frame in enumerate(frames.tolist()):
        row, column = divmod(index, columns)
        place = (column + 0.02) / columns, 1 - (row + 1) * step, 0.96 / columns, step - title
        panels[frame] = figure.add_axes(place)
        panels[frame].set_title(scene.names[frame], pad=3)
    draw_scale_bar(panels[0], view)
    return panels


def _draw_totals(axes: Axes, scene: TrackScene) -> None:
    """For each interval, the length that each kind of event added or took away."""
    intervals = np.arange(1, len(scene.names))
    above, below = np.zeros((2, len(intervals)))
    for event, lengths in scene.tracks.totals.items():
        bottoms = np.where(lengths > 0, above, below)
        axes.bar(intervals, lengths, 0.6, bottoms, color=EVENT_COLOURS[event])
        above, below = above + np.maximum(lengths, 0), below + np.minimum(lengths, 0)
    ticks = intervals[:: -(-len(intervals) // 8)]
    axes.set_xticks(ticks, [f"to {scene.names[frame]}" for frame in ticks], fontsize=8)
    axes.axhline(0, color=INK, linewidth=0.8)
    axes.set_ylabel("change in length")
    keys = [Line2D([], [], color=colour, linewidth=3) for colour in EVENT_COLOURS.values()]
    axes.legend(keys, list(EVENT_COLOURS), loc="center left", bbox_to_anchor=(1.01, 0.5))


def write_track_page(scene: TrackScene, path: Path) -> None:
    identities = [
        graph_traces(drawing.graph, scene.identity_colours(frame), _labels(scene, frame, drawing))
        for frame, drawing in enumerate(scene.present)
    ]
    events = [_event_traces(scene, frame) for frame in range(len(scene.names))]
    times = zip(scene.names, scene.tracks.times.tolist(), strict=True)
    write_slider_page(
        path,
        f"{scene.names[0]} to {scene.names[-1]}",
        {"Branches": identities, "Events": events},
        layout=graph_layout(*scene.extent),
        stops=[f"{name}, time {time:g}" for name, time in times],
        notes=_NOTES,
        pause=700,
    )


def _event_traces(scene: TrackScene, frame: int) -> Traces:
    traces = []
    for drawing, dotted in ((scene.gone[frame], True), (scene.present[frame], False)):
        colours, labels = scene.event_colours(frame, drawing), _labels(scene, frame, drawing)
        traces += graph_traces(drawing.graph, colours, labels, dotted=dotted)
    return traces


def _labels(scene: TrackScene, frame: int, drawing: Drawing) -> list[str]:
    tracks, at = scene.tracks, (drawing.branches, frame)
    rows = zip(
        drawing.branches, tracks.lengths[at], tracks.events[at], tracks.growth[at], strict=True
    )
    return [
        f"branch {branch}, length {length:.4g}"
        + ("" if np.isnan(growth) else f"\n{event}, {growth:+.3g}")
        for branch, length, event, growth in rows
    ]


def write_tracks(folder: Path, tracks: Tracks, names: list[str], settings: dict) -> None:
    write_table(folder / "tracks.csv", track_table(tracks, names))
    write_table(folder / "intervals.csv", interval_table(tracks, names))
    inputs = {"frames": names, "settings": settings}
    write_summary(folder / "summary.json", track_summary(tracks) | inputs)
    scene = track_scene(tracks, names)
    plot_identities(scene, folder / "tracks.png")
    plot_events(scene, folder / "events.png")
    write_track_page(scene, folder / "tracks.html")


def track_findings(tracks: Tracks, names: list[str]) -> Iterator[str]:
    yield (f"Followed {len(tracks.seen)} branches through {len(names)} frames: {', '.join(names)}.")
    yield "Events: " + ", ".join(f"{count} {name}" for name, count in tracks.counts.items()) + "."
    yield (f"A change of up to {tracks.min_change:.3g} counts as stable (--min-change).")
    for before, after, alike in zip(names, names[1:], tracks.same_structure, strict=False):
        if not alike:
            yield (f"{before} and {after} do not look like one structure: check that interval.")
    if flipped := [name for name, pose in zip(names, tracks.poses, strict=True) if pose.mirrored]:
        yield f"Mirrored to fit {names[0]} (--no-mirror forbids it): {', '.join(flipped)}."
