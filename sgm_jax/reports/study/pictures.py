"""Pictures of a study: its distances, its mean and modes, and how its groups differ."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, to_rgb, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.cluster.hierarchy import leaves_list

from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.reports.style import (
    GREY,
    INK,
    PALETTE,
    View,
    draw_graph,
    draw_scale_bar,
    line_width,
    picture,
    view_of,
)
from sgm_jax.statistics.comparison import ASPECTS, LEVEL, Comparison
from sgm_jax.statistics.mean import Mean
from sgm_jax.statistics.pca import Modes, cluster_tree

_MOST_NAMED = 60  # rows of a heat map
_MOST_TAGGED = 30  # points of a scatter plot
_MARKERS = "os^Dv"  # five, so that no pairing with a colour comes round again soon

_MOST_NUMBERED = 60
_MODES_DRAWN = 4
_DEVIATIONS = (-2, -1, 0, 1, 2)
_PRESENCE = ListedColormap(colormaps["YlGnBu"](np.linspace(0.15, 1, 128)))

BRANCHES_SHOWN = 10
_ASPECT_COLOURS = PALETTE[6], PALETTE[8], PALETTE[11]


def group_colour(group: int) -> str:
    return PALETTE[group % len(PALETTE)]


def shortened(name: str, most: int = 28) -> str:
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def plot_heat_map(
    path: Path,
    distances: Float[np.ndarray, "N N"],
    names: Sequence[str],
    labels: Sequence[str] | None,
) -> None:
    """The matrix in the order of its clusters, under their tree and a strip of the labels."""
    tree, count = cluster_tree(distances), len(distances)
    order, apart = leaves_list(tree), distances[~np.eye(count, dtype=bool)]
    with picture(path, (7.5, 7), dpi=150) as figure:
        ratios = [1.1, 0.22 if labels else 0.001, 6]
        top, strip, axes = figure.subplots(3, sharex=True, height_ratios=ratios)
        _draw_tree(top, tree, order)
        shown = np.where(np.eye(count), np.nan, distances[np.ix_(order, order)])
        low, high = np.percentile(apart, [0.5, 99.5])
        image = axes.imshow(
            shown, "viridis", vmin=low, vmax=high, aspect="auto", interpolation="none"
        )
        figure.colorbar(image, ax=axes, label="distance", shrink=0.6)
        named = [shortened(names[index]) for index in order] if count <= _MOST_NAMED else []
        axes.set_yticks(range(len(named)), named, fontsize=min(8, 330 / count))
        axes.set(xticks=[], xlabel=f"{count} specimens, in the same order on both axes")
        axes.spines[:].set_visible(False)
        strip.set_axis_off()
        if labels:
            colours = {name: group_colour(at) for at, name in enumerate(dict.fromkeys(labels))}
            row = [to_rgb(colours[labels[index]]) for index in order]
            strip.imshow([row], aspect="auto", interpolation="none")
            patches = [Patch(color=colour) for colour in colours.values()]
            figure.legend(patches, map(shortened, colours), loc="outside upper center", ncols=4)


def _draw_tree(axes: Axes, tree: Float[np.ndarray, "N-1 4"], order: np.ndarray) -> None:
    """SciPy's own drawing recurses, and fails on a few thousand leaves."""
    floor = max(tree[0, 2] - 0.05 * np.ptp(tree[:, 2]), 0)
    tops, arches = [(float(place), floor) for place in np.argsort(order)], []
    for first, second, height, _ in tree:
        left, right = tops[int(first)], tops[int(second)]
        arches.append([left, (left[0], height), (right[0], height), right])
        tops.append(((left[0] + right[0]) / 2, height))
    axes.add_collection(LineCollection(arches, colors=INK, linewidths=0.7))
    axes.autoscale_view()
    axes.set_axis_off()


def plot_map(
    path: Path,
    points: Float[np.ndarray, "N 2"],
    shares: Float[np.ndarray, " 2"],
    names: Sequence[str],
    labels: Sequence[str] | None,
) -> None:
    with picture(path, (6.5, 5.5), dpi=150) as figure:
        draw_map(figure.subplots(), points, shares, names, labels, "Coordinate")


def draw_map(
    axes: Axes,
    points: Float[np.ndarray, "N 2"],
    shares: Float[np.ndarray, " 2"],
    names: Sequence[str],
    labels: Sequence[str] | None,
    axis_name: str,
) -> None:
    """The specimens as points, coloured by their labels or else, if they are few, named."""
    groups, marks = list(dict.fromkeys(labels or [""])), []
    for index, group in enumerate(groups):
        at = np.array(labels or [""] * len(points)) == group
        (x, y), marker = points[at].T, _MARKERS[index % len(_MARKERS)]
        colour = group_colour(index)
        marks.append(axes.scatter(x, y, 36, colour, marker=marker, edgecolors="w", linewidths=0.4))
    if labels:
        axes.legend(marks, map(shortened, groups), loc="upper left", bbox_to_anchor=(1, 1))
    elif len(points) <= _MOST_TAGGED:
        for name, point in zip(names, points, strict=True):
            axes.annotate(shortened(name), point, (4, 3), textcoords="offset points", fontsize=7)
    across, up = (
        f"{axis_name} {at + 1} ({share:.1%} of the variation)" for at, share in enumerate(shares)
    )
    axes.set(xlabel=across, ylabel=up)
    axes.margins(0.1)
    axes.set_aspect("equal", "datalim")


def panel_size(view: View, width: float = 7) -> tuple[float, float]:
    """Inches for one graph beside its colour bar."""
    return width, float(np.clip(0.85 * width * view.aspect, 3, 7))


def plot_mean(path: Path, mean: Mean) -> None:
    """The mean, with each branch coloured by how often it is present."""
    graph, view = mean.graph, view_of(mean.graph)
    with picture(path, panel_size(view), dpi=150) as figure:
        axes, widths = figure.subplots(), branch_widths(graph)
        style = {"array": mean.presence, "cmap": _PRESENCE, "clim": (0, 1)}
        lines = draw_graph(axes, graph, None, view=view, widths=widths, **style)
        label = "specimens that have the branch"
        figure.colorbar(lines, label=label, shrink=0.7, format=PercentFormatter(1))
        if len(graph.edges) <= _MOST_NUMBERED:
            number_branches(axes, graph, view, range(len(graph.edges)))
        draw_scale_bar(axes, view)


def branch_widths(graph: ShapeGraph) -> np.ndarray:
    """Widths that follow the radii, if there are any, so that the trunks stand out."""
    usual = np.median(graph.radii)
    relative = np.clip(graph.radii / usual, 0.6, 3) if usual else np.ones(len(graph.edges))
    return 1.2 * line_width(graph) * relative


def number_branches(axes: Axes, graph: ShapeGraph, view: View, edges: Iterable[int]) -> None:
    """Write on these branches the numbers that the tables give them."""
    halo = [withStroke(linewidth=2, foreground="white")]
    for edge in edges:
        x, y = graph.curves[edge, graph.curves.shape[1] // 2] @ view.projection
        axes.text(
            x, y, str(edge + 1), fontsize=7, ha="center", va="center", path_effects=halo, zorder=6
        )


def plot_modes(path: Path, modes: Modes) -> None:
    """A row for each of the first modes. A branch fades as it becomes rare."""
    rows = range(min(len(modes.explained), _MODES_DRAWN))
    graphs = [[modes.graph(mode, step) for step in _DEVIATIONS] for mode in rows]
    view = view_of(modes.mean.graph, *(graph for row in graphs for graph in row))
    height = float(np.clip(2.2 * view.aspect, 1, 3))
    with picture(path, (11.5, 0.4 + height * len(rows)), dpi=150) as figure:
        panels = figure.subplots(len(rows), len(_DEVIATIONS), squeeze=False)
        for mode, row in enumerate(panels):
            for axes, graph, step in zip(row, graphs[mode], _DEVIATIONS, strict=True):
                colour = INK if step == 0 else PALETTE[step > 0]
                colours = to_rgba_array(colour, modes.presence(mode, step))
                draw_graph(axes, graph, colours, view=view, widths=0.7 * line_width(graph))
            label = f"Mode {mode + 1}\n{modes.explained[mode]:.1%}"
            row[0].text(-0.04, 0.5, label, transform=row[0].transAxes, ha="right", va="center")
        for axes, step in zip(panels[0], _DEVIATIONS, strict=True):
            axes.set_title(f"{step:+} SD" if step else "mean")


def plot_scores(
    path: Path, modes: Modes, names: Sequence[str], labels: Sequence[str] | None
) -> None:
    """The specimens along the first two modes, and each mode's share of the variance."""
    scores, shares = np.pad(modes.scores, ((0, 0), (0, 1)))[:, :2], np.pad(modes.explained, (0, 1))
    with picture(path, (10, 4.6), dpi=150) as figure:
        left, right = figure.subplots(1, 2, width_ratios=[3, 2])
        draw_map(left, scores, shares[:2], names, labels, "Mode")
        right.bar(np.arange(len(modes.explained)) + 1, modes.explained)
        right.set(xlabel="Mode", ylabel="Share of the variance")
        right.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        right.yaxis.set_major_formatter(PercentFormatter(1))


def plot_branch_differences(path: Path, found: Comparison) -> None:
    """The mean in grey, and in colour the branches that differ. The clearest are numbered."""
    graph, view, ranked = found.mean.graph, view_of(found.mean.graph), found.ranked_branches
    differing = {
        edge: at for edge, at in ranked if found.branch_tests.p_adjusted[edge, at] <= LEVEL
    }
    edges = range(len(graph.edges))
    colours = [_ASPECT_COLOURS[differing[edge]] if edge in differing else GREY for edge in edges]
    widths = branch_widths(graph) + [1.5 * (edge in differing) for edge in edges]
    with picture(path, panel_size(view), dpi=150) as figure:
        axes = figure.subplots()
        draw_graph(axes, graph, colours, view=view, widths=widths)
        number_branches(axes, graph, view, [edge for edge, _ in ranked[:BRANCHES_SHOWN]])
        draw_scale_bar(axes, view)
        keys = {
            f"differs in {ASPECTS[at]}": _ASPECT_COLOURS[at]
            for at in sorted(set(differing.values()))
        }
        keys["no difference shown"] = GREY
        lines = [Line2D([], [], color=colour, linewidth=3) for colour in keys.values()]
        figure.legend(lines, keys, loc="outside lower center", ncols=4)


def plot_measures(path: Path, found: Comparison) -> None:
    """Each measure by group: a dot for a specimen, a ring for a block, a bar at the median."""
    names, groups, blocks = found.grouping
    tests = zip(found.measures.items(), found.measure_tests.p_adjusted, strict=True)
    shown = [(name, values, p) for (name, values), p in tests if not np.isnan(values).all()]
    colours = list(map(group_colour, groups))
    ring: dict = {"color": INK, "fillstyle": "none", "markersize": 5, "markeredgewidth": 0.7}
    heights = groups + np.random.default_rng(0).uniform(-0.25, 0.25, len(groups))
    with picture(path, (11, 1.1 + 0.5 * len(names)), dpi=150) as figure:
        panels = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
        for axes, (name, values, p) in zip(panels, shown, strict=True):
            known = ~np.isnan(values)
            axes.scatter(values, heights, 12, colours, alpha=0.6, linewidths=0)
            for group in np.unique(groups[known]):
                at = known & (groups == group)
                axes.vlines(np.median(values[at]), group - 0.38, group + 0.38, INK)
                if found.grouping.blocked:
                    means = [values[at & (blocks == one)].mean() for one in np.unique(blocks[at])]
                    axes.plot(means, [group] * len(means), "o", **ring)
            axes.set_title(f"{name.replace('_', ' ')} (p = {p:.2g})")
            axes.locator_params(axis="x", nbins=4)
        panels[0].set_yticks(range(len(names)), map(shortened, names))
        panels[0].invert_yaxis()
