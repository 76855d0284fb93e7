"""Colours, figures and graphs on axes: one look for all pictures.

Nothing uses pyplot, so no window or global state is touched.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib import rc_context, rcsetup
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from sgm_jax.graphs.shape_graph import ShapeGraph

INK = "#222222"
GREY = "#c2c2c2"  # whatever has no partner
# The first six stay apart for colour-blind readers (Okabe and Ito), so groups take them in order.
PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e6a100", "#56b4e9"),
    *("#7b3294", "#8c510a", "#c51b3c", "#7fb800", "#1a2a80", "#00706b"),
)
_REMEMBERED = 400  # how many places, in order of x, each is compared with

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "text.color": INK,
    "text.parse_math": False,  # a `$` in a user's name is text
    "axes.prop_cycle": rcsetup.cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "savefig.facecolor": "white",
}


def distinct_colours(places: Float[np.ndarray, "count k"]) -> list[str]:
    """A colour for each of the things at these places, unlike those of its near neighbours."""
    order = np.argsort(places[:, 0], kind="stable")
    places, chosen = places[order], np.zeros(len(places), int)
    for index, place in enumerate(places):
        recent = slice(max(index - _REMEMBERED, 0), index)
        nearest_use = np.full(len(PALETTE), np.inf)
        np.minimum.at(nearest_use, chosen[recent], np.square(places[recent] - place).sum(axis=1))
        chosen[index] = nearest_use.argmax()
    return [PALETTE[index] for index in chosen[np.argsort(order)]]


@contextmanager
def picture(
    path: Path, inches: tuple[float, float], *, dpi: int = 200, layout: Any = "constrained"
) -> Iterator[Figure]:
    """Yield a figure in the house style, and then save it in the format that `path` names.

    `layout=None` is faster, for a caller that places its own axes.
    """
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=inches, dpi=dpi, layout=layout)
        yield figure
        quick: dict[str, Any] = {"pil_kwargs": {"compress_level": 2}}
        figure.savefig(path, **(quick if path.suffix.lower() == ".png" else {}))


class View(NamedTuple):
    """How space is laid on the page, and the part of the page that shows the graphs."""

    projection: Float[np.ndarray, "k 2"]
    low: Float[np.ndarray, " 2"]
    high: Float[np.ndarray, " 2"]

    @property
    def aspect(self) -> float:
        """Height over width."""
        width, height = self.high - self.low
        return float(height / width)


def view_of(*graphs: ShapeGraph) -> View:
    """One view that holds all these graphs. A 2D mask stands as its image does, with y down."""
    points = np.concatenate([graph.tracing.points for graph in graphs])
    if points.shape[1] == 2:
        projection = np.diag([1.0, -1.0 if graphs[0].tracing.from_pixels else 1.0])
    else:
        centred = points - points.mean(axis=0)
        projection = np.linalg.eigh(centred.T @ centred)[1][:, :0:-1]
        projection *= np.sign(projection[np.abs(projection).argmax(axis=0), [0, 1]])
    flat = points @ projection
    margin = 0.03 * (np.ptp(flat, axis=0).max() or 1)
    return View(projection, flat.min(axis=0) - margin, flat.max(axis=0) + margin)


def draw_graph(
    axes: Axes,
    graph: ShapeGraph,
    colours: Any = INK,
    *,
    view: View | None = None,
    widths: float | Sequence[float] | np.ndarray | None = None,
    **style: Any,
) -> LineCollection:
    """Draw each edge's full polyline, in one colour and width or in its own, and mark the soma.

    `style` goes to `LineCollection`: with `colours=None`, `array=values, cmap=...` colours the
    edges by value, and the result can be given to `colorbar`.
    """
    view = view or view_of(graph)
    lines = LineCollection(
        [line @ view.projection for line in graph.polylines],
        colors=colours,
        linewidths=line_width(graph) if widths is None else widths,
        capstyle="round",
        joinstyle="round",
        **style,
    )
    axes.add_collection(lines, autolim=False)
    lone = np.flatnonzero(graph.degrees == 0)
    axes.plot(*(graph.nodes[lone] @ view.projection).T, ".", color=INK, markersize=2)
    if graph.soma is not None:
        soma = graph.nodes[graph.soma] @ view.projection
        axes.plot(*soma, "o", color=INK, markeredgecolor="white", markersize=7, zorder=5)
    axes.set(xlim=(view.low[0], view.high[0]), ylim=(view.low[1], view.high[1]), aspect="equal")
    axes.set_axis_off()
    return lines


def line_width(graph: ShapeGraph) -> float:
    """Points of width at which a graph of this size is clear on a panel of about 4 inches."""
    return float(np.clip(8 / max(len(graph.edges), 1) ** (1 / 3), 0.3, 2))


def draw_scale_bar(axes: Axes, view: View, *, scale: float = 1, unit: str = "") -> None:
    """A bar of a round length under the graph, which is drawn at `scale` times its file's size."""
    room = (view.high[0] - view.low[0]) / scale / 4
    power = 10 ** np.floor(np.log10(room))
    length = max(step * power for step in (1, 2, 5) if step * power <= room * (1 + 1e-9))
    ends = view.low[0] + np.array([0, length * scale])
    axes.plot(ends, [view.low[1]] * 2, color=INK, solid_capstyle="butt", clip_on=False)
    label = f" {length:g} {unit}"
    axes.text(ends[1], view.low[1], label, verticalalignment="center", fontsize=8)
