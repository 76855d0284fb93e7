"""From a mask to a tracing: thin it to centre lines, and remove what thinning made up."""

import itertools
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage
from scipy.spatial import KDTree

from sgm_jax.errors import MOST_NODES, MOST_SAMPLES, require_at_most
from sgm_jax.graphs.building import branch_ends, graph_of
from sgm_jax.graphs.editing import contracted, merged_forks, smoothed, tip_edges, without_edges
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.skeleton.masks import Mask, colour_types
from sgm_jax.graphs.skeleton.skeletonisation import flat_strides, peel
from sgm_jax.graphs.tracing import Tracing, plain_tracing

LARGEST_PINHOLE = 4  # pixels
SMOOTHING_ROUNDS = 4
MOST_STRETCH = 10  # cells that a pixel is cut into along its longest side
MOST_CELLS = 150_000_000  # that cutting may give


def trace_mask(mask: Mask, *, prune: float = 1) -> Tracing:
    """The centre lines of a mask as x, y(, z), in the units of its spacing.

    A twig shorter than `prune` times the width of the vessel that it leaves is a spur, and goes.
    Two forks within one vessel width are one crossing. No piece and no loop is lost.
    """
    runs = int(np.count_nonzero(mask.inside[..., 1:] > mask.inside[..., :-1]))
    require_at_most(runs, MOST_SAMPLES, "runs of vessel pixels")  # noise, which thins slowly
    grid, sides = _even_grid(mask)
    sources = [np.rint(axis).astype(int) for axis in grid]
    inside, holes = _filled(np.pad(_resampled(mask.inside, sources), 1))
    cells = peel(inside)
    require_at_most(len(cells), MOST_SAMPLES, "pixels of centre line")
    places = np.column_stack(np.unravel_index(cells, inside.shape))
    positions = np.column_stack([axis[at] for axis, at in zip(grid, places.T - 1, strict=True)])
    pixels = np.rint(positions).astype(int)
    tracing = replace(
        plain_tracing(sides * places, _neighbour_links(cells, inside.shape)),
        radii=_depths(inside, places, sides),
        types=colour_types(mask.pixels[tuple(pixels.T)]),
        ids=pixels[:, ::-1],
    )
    require_at_most(np.sum(tracing.degrees != 2), 5 * MOST_NODES, "forks and tips")
    roughness = (inside.ndim - 1) * mask.spacing.max()
    tracing = _tidied(tracing.noting(holes_filled=holes), prune, sides.min(), roughness)
    tracing = _without_steps(tracing, mask.spacing)
    starts = mask.spacing * [axis[0] for axis in grid]
    directions = [-1 if axis[-1] < axis[0] else 1 for axis in grid]
    return replace(tracing, points=(starts + (tracing.points - sides) * directions)[:, ::-1])


def _even_grid(mask: Mask) -> tuple[list[Float[np.ndarray, " cells"]], Float[np.ndarray, " k"]]:
    """Along each axis, the centres in pixels of cells that cover the vessels; and a cell's sides.

    The cells are cubes, or as near to that as memory allows. Thinning favours one side, so each
    axis starts from the end that the mask itself decides: a flipped mask gives the flipped graph.
    """
    axes = set(range(mask.inside.ndim))
    profiles = [mask.inside.sum(axis=tuple(axes - {axis}), dtype=np.uint32) for axis in axes]
    bounds = np.array([np.flatnonzero(profile)[[0, -1]] for profile in profiles])
    sizes = np.diff(bounds)[:, 0] + 1
    stretches = np.minimum(mask.spacing / mask.spacing.min(), MOST_STRETCH)
    room = max(MOST_CELLS / sizes.prod(), 1)
    if stretches.prod() > room:
        stretches **= np.log(room) / np.log(stretches.prod())
    grid = []
    for profile, (first, last), size, stretch in zip(
        profiles, bounds, sizes, stretches, strict=True
    ):
        offsets = (np.arange(np.floor(size * stretch + 0.49)) + 0.5) / stretch - 0.5
        offsets += 1e-6 * (stretch > 1)  # no centre on the border of two pixels
        counts = profile[first : last + 1].tolist()
        grid.append(first + offsets if counts <= counts[::-1] else last - offsets)
    return grid, mask.spacing / stretches


def _without_steps(tracing: Tracing, spacing: Float[np.ndarray, " k"]) -> Tracing:
    """Each axis smoothed over a few of its own pixels, whose steps would add to every length."""
    free, axes = ~branch_ends(tracing), []
    for axis, stretch in zip(tracing.points.T, spacing / spacing.min(), strict=True):
        rounds = round(SMOOTHING_ROUNDS * min(stretch, MOST_STRETCH) ** 2)
        axes.append(smoothed(replace(tracing, points=axis[:, None]), free, rounds).points)
    return replace(tracing, points=np.hstack(axes))


def _resampled(inside: Bool[np.ndarray, "*grid"], sources: list[np.ndarray]) -> np.ndarray:
    for axis, source in enumerate(sources):
        inside = inside.take(source, axis)
    return inside


def _filled(inside: Bool[np.ndarray, "*grid"]) -> tuple[Bool[np.ndarray, "*grid"], int]:
    """The mask without pinholes or, in 3D, cavities, round which thinning would leave knots."""
    labels, _ = ndimage.label(~inside)
    enclosed = np.flatnonzero(labels > 1)  # label 1 is the outside, which starts at the corner
    holes = labels.flat[enclosed]
    sizes = np.bincount(holes)
    small = (sizes > 0) & ((sizes <= LARGEST_PINHOLE) | (inside.ndim == 3))
    filled = inside.copy()
    filled.flat[enclosed[small[holes]]] = True
    return filled, int(small.sum())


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


def _depths(
    inside: Bool[np.ndarray, "*grid"], places: Int[np.ndarray, "count k"], sides: np.ndarray
) -> Float[np.ndarray, " count"]:
    """How far these cells lie from the mask's edge: a distance transform, for them alone."""
    flat, rim = inside.ravel(), np.zeros(inside.size, bool)
    for stride in flat_strides(inside.shape):
        rim[stride:] |= flat[:-stride]
        rim[:-stride] |= flat[stride:]
    outside = np.column_stack(np.unravel_index(np.flatnonzero(rim & ~flat), inside.shape))
    tree = KDTree(sides * outside, leafsize=32, balanced_tree=False, compact_nodes=False)
    return tree.query(sides * places)[0] - sides.min() / 2


def _tidied(tracing: Tracing, prune: float, finest: float, roughness: float) -> Tracing:
    graph = graph_of(tracing, 2)
    knots = (graph.lengths < 1.8 * finest) & (graph.degrees[graph.edges] > 1).all(axis=1)
    graph = graph_of(contracted(tracing, graph.traced.paths.take(np.flatnonzero(knots)).links), 2)
    graph = _pruned(graph, prune, roughness)
    widths = graph.tracing.radii[graph.traced.paths.ends].sum(axis=1)
    merged = graph_of(merged_forks(graph, graph.lengths < widths), 2)
    forks = [int(np.sum(stage.degrees > 2)) for stage in (graph, merged)]
    return merged.tracing.noting(forks_merged=forks[0] - forks[1])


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
