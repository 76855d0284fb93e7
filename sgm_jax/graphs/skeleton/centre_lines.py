"""From a mask to a tracing: thin it to centre lines, and remove what thinning made up."""

import itertools
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.errors import MOST_NODES, MOST_SAMPLES, require_at_most
from sgm_jax.graphs.building import branch_ends, graph_of
from sgm_jax.graphs.editing import contracted, merged_forks, smoothed, tip_edges, without_edges
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.skeleton.grid import MOST_STRETCH, Axes, depths, even_axes, fill_holes, grid_of
from sgm_jax.graphs.skeleton.masks import TYPES, Mask
from sgm_jax.graphs.skeleton.skeletonisation import flat_strides, peel
from sgm_jax.graphs.tracing import Tracing, plain_tracing

SMOOTHING_ROUNDS = 4


def trace_mask(mask: Mask, *, prune: float = 1) -> Tracing:
    """The centre lines of a mask as x, y(, z), in the units of its spacing.

    A twig shorter than `prune` times the width of the vessel that it leaves is a spur, and goes.
    Two forks within one vessel width are one crossing. No piece and no loop is lost.
    """
    axes, sides = even_axes(mask)
    tracing = _thinned(mask, axes, sides)
    require_at_most(np.sum(tracing.degrees != 2), 5 * MOST_NODES, "forks and tips")
    roughness = (len(axes) - 1) * mask.spacing.max()
    tracing = _tidied(tracing, prune, sides.min(), roughness)
    tracing = _without_steps(tracing, mask.spacing)
    starts = mask.spacing * [axis[0] for axis in axes]
    directions = [-1 if axis[-1] < axis[0] else 1 for axis in axes]
    return replace(tracing, points=(starts + (tracing.points - sides) * directions)[:, ::-1])


def _thinned(mask: Mask, axes: Axes, sides: Float[np.ndarray, " k"]) -> Tracing:
    """Every cell of the centre lines, at its place in the grid."""
    grid = grid_of(mask, axes)
    holes = fill_holes(grid)
    cells = peel(grid)
    require_at_most(len(cells), MOST_SAMPLES, "pixels of centre line")
    places = np.column_stack(np.unravel_index(cells, grid.shape))
    positions = np.column_stack([axis[at] for axis, at in zip(axes, places.T - 1, strict=True)])
    pixels = np.rint(positions).astype(int)
    return replace(
        plain_tracing(sides * places, _neighbour_links(cells, grid.shape)),
        radii=depths(grid, places, sides),
        types=TYPES[mask.colours[tuple(pixels.T)]],
        ids=pixels[:, ::-1],
    ).noting(holes_filled=holes)


def _without_steps(tracing: Tracing, spacing: Float[np.ndarray, " k"]) -> Tracing:
    """Each axis smoothed over a few of its own pixels, whose steps would add to every length."""
    free, axes = ~branch_ends(tracing), []
    for axis, stretch in zip(tracing.points.T, spacing / spacing.min(), strict=True):
        rounds = round(SMOOTHING_ROUNDS * min(stretch, MOST_STRETCH) ** 2)
        axes.append(smoothed(replace(tracing, points=axis[:, None]), free, rounds).points)
    return replace(tracing, points=np.hstack(axes))


def _neighbour_links(
    cells: Int[np.ndarray, " samples"], shape: tuple[int, ...]
) -> Int[np.ndarray, "links 2"]:
    """Links between cells that touch, but no diagonal where two shorter links go round."""
    offsets = list(itertools.product((-1, 0, 1), repeat=len(shape)))
    neighbours = {}
    for offset in offsets:
        wanted = cells + flat_strides(shape) @ offset
        found = np.minimum(np.searchsorted(cells, wanted), len(cells) - 1)
        neighbours[offset] = np.where(cells[found] == wanted, found, -1).astype(np.int32)
    links = []
    for offset in offsets[len(offsets) // 2 + 1 :]:
        linked = neighbours[offset] >= 0
        for part in itertools.product(*({0, step} for step in offset)):
            if any(part) and part != offset:
                linked &= neighbours[part] < 0
        links.append(np.column_stack([np.flatnonzero(linked), neighbours[offset][linked]]))
    return np.concatenate(links)


def _tidied(tracing: Tracing, prune: float, finest: float, roughness: float) -> Tracing:
    graph = graph_of(tracing, 2)
    knots = (graph.lengths < 1.8 * finest) & (graph.degrees[graph.edges] > 1).all(axis=1)
    graph = graph_of(contracted(tracing, graph.traced.paths.take(np.flatnonzero(knots)).links), 2)
    graph = _pruned(graph, prune, roughness)
    widths = graph.tracing.radii[graph.traced.paths.ends].sum(axis=1)
    merged = merged_forks(graph, graph.lengths < widths)
    forks = [int(np.sum(stage.degrees > 2)) for stage in (graph, merged)]
    return merged.noting(forks_merged=forks[0] - forks[1])


def _pruned(graph: ShapeGraph, prune: float, roughness: float) -> ShapeGraph:
    while True:
        # A spur can draw its fork off the centre line, so the branches there say the width too.
        widest = graph.tracing.radii[graph.traced.node_samples]
        np.maximum.at(widest, graph.edges, graph.radii[:, None])
        shortness = prune * (2 * widest[graph.edges].max(axis=1) + roughness) - graph.lengths
        tips = tip_edges(graph, shortness)
        spurs = tips[shortness[tips] > 0]
        if len(spurs) == 0:
            return graph
        length = float(graph.lengths[spurs].sum())
        graph = graph_of(
            without_edges(graph, spurs).noting(spurs=len(spurs), spur_length=length), 2
        )
