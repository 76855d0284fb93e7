"""The tables, picture and page of a match. `a` is the first graph, and `b` the second."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from matplotlib.axes import Axes

from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import type_label
from sgm_jax.io.tables import Columns, write_summary, write_table
from sgm_jax.registration.result import SURE, Chain, Registration, Walk
from sgm_jax.reports.pages import graph_layout, graph_traces, resource_text, scatter, write_page
from sgm_jax.reports.style import (
    GREY,
    INK,
    View,
    distinct_colours,
    draw_graph,
    draw_scale_bar,
    line_width,
    picture,
    view_of,
)

PANEL_INCHES = 4.2
LINE_INCHES = 0.16  # of a line of text
DOTTED = (0, (0.01, 1.8))  # round caps make each dash a dot
_ANSWERS = {
    "deformable": "The match gives the likeliest true partners, under a smooth warp (deformable).",
    "rigid": "The match is that of least distance, after a turn and a shift (rigid).",
    "none": "The match is that of least distance, as the graphs lie (none).",
}


def node_table(first: ShapeGraph, second: ShapeGraph, result: Registration) -> Columns:
    """A row for each pair of nodes, and for each node without a partner."""
    a, b = table_rows(result.match, len(second.nodes))
    moved = result.pose.apply(first.nodes)
    partners = np.pad(second.nodes, ((0, 0), (0, moved.shape[1] - second.nodes.shape[1])))
    apart = np.linalg.norm(moved - partners[result.match], axis=1)
    return {
        "a_node": picked(first.node_names, a),
        "b_node": picked(second.node_names, b),
        "confidence": picked(result.confidence.round(4), a),
        **{f"a_{axis}": picked(x, a) for axis, x in zip("xyz", first.nodes.T, strict=False)},
        **{f"b_{axis}": picked(x, b) for axis, x in zip("xyz", second.nodes.T, strict=False)},
        "apart": picked(apart, np.where(b >= 0, a, -1)),
    }


def branch_table(first: ShapeGraph, second: ShapeGraph, result: Registration) -> Columns:
    """A row for each two branches or chains that are one, and for each branch without a partner."""
    count, graphs = len(result.chains), (first, second)
    walks = [
        [chain[side] for chain in result.chains] + _lone_walks(graphs[side], labels)
        for side, labels in enumerate(result.chain_labels)
    ]
    a, b = table_rows(
        np.pad(np.arange(count), (0, len(walks[0]) - count), constant_values=-1), len(walks[1])
    )
    sides = _walk_columns(first, walks[0]), _walk_columns(second, walks[1])
    both = np.where(b >= 0, a, -1)

    def pair(name: str) -> Columns:
        return {f"a_{name}": picked(sides[0][name], a), f"b_{name}": picked(sides[1][name], b)}

    changes = np.subtract(sides[1]["length"][:count], sides[0]["length"][:count])
    return {
        **pair("branch"),
        "confidence": picked(result.chain_confidence.round(4), both),
        **pair("length"),
        "length_change": picked(changes, both),
        **pair("edges"),
        "shape_distance": picked((_shape_distance(c, result) for c in result.chains), both),
        **pair("radius"),
        **pair("type"),
    }


def match_summary(result: Registration) -> dict[str, Any]:
    """The distance and its parts, the counts of pairs, and the pose."""
    return {
        "align": result.align,
        "distance": result.distance,
        "node_part": result.node_part,
        "edge_part": result.edge_part,
        "empty_distance": result.empty_distance,
        "lower_bound": result.lower_bound,
        "matched_nodes": int(np.sum(result.match >= 0)),
        "matched_branches": len(result.chains),
        "chains": sum(len(own.edges) + len(other.edges) > 2 for own, other in result.chains),
        "doubtful_nodes": int(np.sum((result.match >= 0) & (result.confidence < SURE))),
        "same_structure": result.same_structure,
        "verdict": verdict(result),
        "pose": {**result.pose._asdict(), "mirrored": result.pose.mirrored},
        "mirror_fits_better": bool(result.mirror_fits_better),
    }


def verdict(result: Registration) -> str:
    """A sentence on whether the two graphs look like one structure seen twice."""
    if result.same_structure:
        return "The two graphs look like one structure seen twice."
    return (
        "The two graphs do not look like one structure seen twice: "
        "partners are alike in shape and place, but are probably not the same branch."
    )


def table_rows(match: Int[np.ndarray, " n"], size: int) -> Int[np.ndarray, "2 rows"]:
    """Each row's item in either graph, or -1: all of the first, then the second's unmatched."""
    alone = np.setdiff1d(np.arange(size), match)
    return np.hstack([[np.arange(len(match)), match], [np.full(len(alone), -1), alone]])


def picked(values: Iterable[Any], rows: Sequence[int] | np.ndarray) -> list[Any]:
    """The values at these rows, and an empty cell for -1."""
    cells = [*values, None]
    return [cells[row] for row in rows]


def _lone_walks(graph: ShapeGraph, labels: Int[np.ndarray, " m"]) -> list[Walk]:
    lone = np.flatnonzero(labels < 0).tolist()
    return [Walk(tuple(graph.edges[edge].tolist()), (edge,)) for edge in lone]


def _walk_columns(graph: ShapeGraph, walks: list[Walk]) -> Columns:
    """The name, length and so on of each walk as a whole."""
    columns: Columns = {name: [] for name in ("branch", "length", "edges", "radius", "type")}
    lengths, radii = graph.lengths.tolist(), graph.radii.tolist()
    for nodes, edges in walks:
        as_stored = nodes if graph.edges[edges[0], 0] == nodes[0] else nodes[::-1]
        length = sum(lengths[edge] for edge in edges)
        radius = sum(lengths[edge] * radii[edge] for edge in edges) / (length or 1)
        columns["branch"].append(" to ".join(graph.node_names[node] for node in as_stored))
        columns["length"].append(length)
        columns["edges"].append(len(edges))
        columns["radius"].append(radius or None)
        columns["type"].append(type_label(int(graph.types[max(edges, key=lengths.__getitem__)])))
    return columns


def _shape_distance(chain: Chain, result: Registration) -> float | None:
    """d_e, which only two matched edges have."""
    edge = chain.first.edges[0]
    return result.edge_distances[edge] if result.edge_match[edge] >= 0 else None


class Drawn(NamedTuple):
    """One graph of a match, in the coordinates of the second."""

    name: str
    graph: ShapeGraph
    scale: float  # of `graph`, against its own file
    chains: Int[np.ndarray, " m"]  # each edge's place in the result's chains, or -1
    colours: list[str]
    doubtful: Bool[np.ndarray, " m"]


class MatchScene(NamedTuple):
    first: Drawn
    second: Drawn
    caption: list[str]  # its lines


def match_scene(
    first: ShapeGraph, second: ShapeGraph, result: Registration, names: Sequence[str] = ("A", "B")
) -> MatchScene:
    """The first graph posed onto the second, and a colour for each pair of branches or chains."""
    pose, missing = result.pose, len(result.pose.shift) - second.nodes.shape[1]
    moved = first.mapped(pose.apply, radius_scale=pose.scale)
    second = second.mapped(lambda points: np.pad(points, ((0, 0), (0, missing))))
    middles = [chain.second.edges[len(chain.second.edges) // 2] for chain in result.chains]
    # The last entries are for the edges of chain -1.
    colours = np.array([*distinct_colours(second.curves[middles].mean(axis=1)), GREY])
    # Between two different structures every pair is doubtful, and the caption says so once.
    doubtful = np.append((result.chain_confidence < SURE) & result.same_structure, False)

    def side(name: str, graph: ShapeGraph, scale: float, chains: np.ndarray) -> Drawn:
        return Drawn(name, graph, scale, chains, colours[chains].tolist(), doubtful[chains])

    own, other = result.chain_labels
    label = f"{names[0]}, mirrored" if pose.mirrored else names[0]
    return MatchScene(
        side(label, moved, pose.scale, own),
        side(names[1], second, 1, other),
        _caption(result, int(doubtful.sum())),
    )


def _caption(result: Registration, doubtful: int) -> list[str]:
    alone = [np.sum(chains < 0) for chains in result.chain_labels]
    dotted = f", {doubtful} doubtful (dotted)" if doubtful else ""
    counts = (
        f"Partners share a colour: {len(result.chains)} pairs{dotted}. "
        f"No partner (grey): {alone[0]} and {alone[1]} branches. Distance {result.distance:.4g}."
    )
    return [counts] if result.same_structure else [counts, verdict(result)]


def plot_match(scene: MatchScene, path: Path) -> None:
    """Draw the two graphs side by side, as PNG, PDF or SVG."""
    view = view_of(scene.second.graph, scene.first.graph)
    width = min(line_width(scene.first.graph), line_width(scene.second.graph))
    below, above = (len(scene.caption) + 1.7) * LINE_INCHES, 2 * LINE_INCHES
    panel = PANEL_INCHES * np.clip(view.aspect, 0.3, 1.3)
    height = below + panel + above
    with picture(path, (PANEL_INCHES / 0.475, height), dpi=250, layout=None) as figure:
        for left, side in ((0.015, scene.first), (0.51, scene.second)):
            axes = figure.add_axes((left, below / height, 0.475, panel / height))
            _draw_side(axes, side, view, width)
            figure.text(left + 0.2375, 1 - 0.7 * above / height, side.name, ha="center", size=10)
        caption = "\n".join(scene.caption)
        figure.text(0.5, 0.08 / height, caption, ha="center", va="bottom", size=8, linespacing=1.4)


def _draw_side(axes: Axes, side: Drawn, view: View, width: float) -> None:
    widths = np.where(side.chains >= 0, width, 0.6 * width)
    styles = [DOTTED if doubtful else "solid" for doubtful in side.doubtful]
    draw_graph(axes, side.graph, side.colours, view=view, widths=widths, linestyles=styles or "-")
    draw_scale_bar(axes, view, scale=side.scale)


def write_match_page(scene: MatchScene, branches: Columns, path: Path) -> None:
    """`branches` is the `branch_table` of the match, whose first rows are its chains."""
    first, second, caption = scene
    layout = graph_layout(second.graph, first.graph)
    rows = [dict(zip(branches, row, strict=True)) for row in zip(*branches.values(), strict=True)]
    figures = [
        _figure(side, _labels(side, rows, own, other), layout)
        for side, own, other in ((first, "a", "b"), (second, "b", "a"))
    ]
    verb = "turn" if "scene" in layout else "move"
    hint = f"Point at a branch to see its partner. Drag to {verb}, and scroll to zoom."
    title, script = f"{first.name} and {second.name}", resource_text("partners.js")
    write_page(path, title, figures, notes=[*caption, hint], script=script)


def _figure(side: Drawn, labels: list[str], layout: dict[str, Any]) -> dict[str, Any]:
    dimensions = side.graph.nodes.shape[1]
    line = {"color": INK, "width": 3 * dimensions}
    highlight = scatter(np.zeros((0, dimensions)), mode="lines", line=line, hoverinfo="skip")
    data = [*graph_traces(side.graph, side.colours, labels, dotted=side.doubtful), highlight]
    return {"caption": side.name, "data": data, "layout": layout, "chains": side.chains}


def _labels(side: Drawn, rows: list[dict[str, Any]], own: str, other: str) -> list[str]:
    lengths = side.graph.lengths / side.scale
    return [
        _pair_label(rows[chain], own, other)
        if chain >= 0
        else f"branch {name}, length {length:.4g}\nno partner"
        for chain, name, length in zip(side.chains, side.graph.branch_names, lengths, strict=True)
    ]


def _pair_label(row: dict[str, Any], own: str, other: str) -> str:
    def branch(side: str) -> str:
        return f"{row[f'{side}_branch']}, length {row[f'{side}_length']:.4g}"

    label = f"branch {branch(own)}\npartner {branch(other)}\nconfidence {row['confidence']:.2f}"
    distance = row["shape_distance"]
    return label if distance is None else f"{label}, shape distance {distance:.3g}"


def write_match(
    folder: Path,
    first: ShapeGraph,
    second: ShapeGraph,
    result: Registration,
    names: Sequence[str],
    inputs: dict,
    vector: str | None,
) -> dict[str, Any]:
    """Write all files of `sgm match`, and return the summary, which also has the `inputs`."""
    scene, branches = match_scene(first, second, result, names), branch_table(first, second, result)
    for suffix in filter(None, ["png", vector]):
        plot_match(scene, folder / f"match.{suffix}")
    write_table(folder / "nodes.csv", node_table(first, second, result))
    write_table(folder / "branches.csv", branches)
    write_summary(folder / "summary.json", summary := match_summary(result) | inputs)
    write_match_page(scene, branches, folder / "match.html")
    return summary


def match_findings(summary: dict[str, Any], result: Registration) -> list[str]:
    lines = [
        "Distance {distance:.4g} ({empty_distance:.4g} with nothing matched).",
        "Matched {matched_nodes} nodes of {a[nodes]} and {b[nodes]}, "
        "and {matched_branches} pairs of branches.",
    ]
    if result.lower_bound is not None:
        lines.insert(1, "No match at this pose has a distance below {lower_bound:.4g}.")
    return [line.format_map(summary) for line in lines] + answer_given(result)


def answer_given(result: Registration) -> list[str]:
    """Which kind of match this is, and whether it is mirrored."""
    lines = [verdict(result), _ANSWERS[result.align]]
    if result.pose.mirrored:
        lines.append("The first graph was mirrored, as that fits better (--no-mirror forbids it).")
    if result.mirror_fits_better:
        lines.append("A mirrored pose fits much better, but was not allowed.")
    return lines
