"""Make the example files in this folder from the package's generator. None is real data."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import COLOURS
from sgm_jax.io.graphs import save_graph
from sgm_jax.io.tables import write_rows
from sgm_jax.synthetic.augmentation import Changes, altered_copy, altered_pair
from sgm_jax.synthetic.graphs import branched_cell, painted, trimmed, vessel_network

FOLDER = Path(__file__).parent
SLIGHT = Changes(noise=0.004, distortion=0.02, swing=0.04, lost_tips=0.06, clutter=0.02)


def save_cell(cell: ShapeGraph, name: str) -> None:
    tracing = cell.tracing
    rounded = replace(
        tracing,
        points=tracing.points.round(2),
        radii=tracing.radii.round(2),
        ids=np.arange(len(tracing.points)) + 1,
        notes="# A made-up cell, in micrometres.",
    )
    save_graph(graph_of(rounded), FOLDER / name, overwrite=True)


def save_retina(network: ShapeGraph, name: str) -> None:
    """Arteries red, veins blue, and their crossings green."""
    tracing = replace(network.tracing, radii=np.maximum(network.tracing.radii, 1.2))
    kinds = np.repeat(network.types, network.traced.paths.sizes - 1)
    artery, vein = (
        painted(replace(tracing, links=network.traced.paths.links[kinds == code]), (580, 580))
        for code in (COLOURS["red"], COLOURS["blue"])
    )
    channels = np.dstack([artery & ~vein, artery & vein, vein & ~artery])
    Image.fromarray(np.uint8(255) * channels).save(FOLDER / name, optimize=True)


def two_sightings() -> None:
    first, second, _ = altered_pair(branched_cell(62, 10), 0, SLIGHT._replace(turn=True))
    save_cell(first, "cell_a.swc")
    save_cell(second, "cell_b.swc")
    first, second, _ = altered_pair(vessel_network(100, 8), 0, SLIGHT._replace(swing=0.02))
    save_retina(first, "retina_a.png")
    save_retina(second, "retina_b.png")


def series() -> None:
    """A cell that grows, and sprouts twigs, over four days."""
    rng, cell = np.random.default_rng(0), branched_cell(46, 7)
    for day, nodes in ((4, 46), (3, 40), (2, 34), (1, 28)):
        cell = trimmed(cell, nodes, rng)
        seen = altered_copy(cell, rng, SLIGHT._replace(lost_tips=0, clutter=0)).target
        save_cell(seen.mapped(partial(np.multiply, 0.6 + day / 10)), f"series/day{day}.swc")


def study() -> None:
    """Twelve cells of six animals. The treated ones have lost twigs, and are flatter."""
    rng, typical, rows = np.random.default_rng(0), branched_cell(44, 11), []
    treated = trimmed(typical, 34, rng).mapped(lambda points: points * [1, 1, 0.6])
    for index in range(12):
        group, model = ("control", typical) if index < 6 else ("treated", treated)
        rows.append((f"cell{index + 1}", group, f"animal{index // 2 + 1}"))
        save_cell(altered_copy(model, rng, Changes(turn=True)).target, f"study/{rows[-1][0]}.swc")
    write_rows(FOLDER / "study" / "labels.csv", ["specimen", "group", "animal"], rows)


if __name__ == "__main__":
    two_sightings()
    series()
    study()
