"""A graph over the mask that it came from, to check the extraction by."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.reports.style import (
    INK,
    View,
    distinct_colours,
    draw_graph,
    draw_scale_bar,
    line_width,
    picture,
    view_of,
)

if TYPE_CHECKING:
    from sgm_jax.graphs.skeleton.masks import Mask


def plot_extraction(graph: ShapeGraph, mask: "Mask | None", title: str, path: Path) -> None:
    """Each branch in a colour of its own, and each node as a dot. A stack is seen along z."""
    view = view_of(graph) if mask is None else _view_of_mask(mask)
    inches = (8, 8 * np.clip(view.aspect, 0.3, 1.3) + 0.4)
    with picture(path, inches, dpi=250, layout=None) as figure:
        axes = figure.add_axes((0.02, 0.03, 0.96, 0.97 - 0.35 / inches[1]))
        if mask is not None:
            _draw_mask(axes, mask, view)
        width = line_width(graph) * (1.3 if mask is None else 0.8)
        colours = distinct_colours(graph.curves.mean(axis=1))
        draw_graph(axes, graph, colours, view=view, widths=width)
        axes.plot(*(graph.nodes @ view.projection).T, "o", color=INK, ms=2 * width, mew=0)
        draw_scale_bar(axes, view)
        axes.set_title(title)


def _view_of_mask(mask: "Mask") -> View:
    """The whole image, with y down. A pixel's position is that of its centre."""
    sides, counts = mask.spacing[:-3:-1], np.array(mask.colours.shape[:-3:-1])
    corners = np.array([-0.5 * sides, (counts - 0.5) * sides]) * [1, -1]
    projection = np.eye(mask.colours.ndim, 2) * [1, -1]
    return View(projection, corners.min(axis=0), corners.max(axis=0))


def _draw_mask(axes: Axes, mask: "Mask", view: View) -> None:
    flat = (mask.colours.max(axis=0) if mask.colours.ndim == 3 else mask.colours) > 0
    extent = (view.low[0], view.high[0], view.low[1], view.high[1])
    shade: dict = {"cmap": "Greys", "vmin": 0, "vmax": 3.5}
    axes.imshow(
        flat.view(np.uint8),
        extent=extent,
        interpolation="nearest",
        interpolation_stage="data",
        **shade,
    )
