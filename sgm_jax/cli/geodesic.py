"""`sgm geodesic`: morph one graph into another."""

from pathlib import Path
from typing import TYPE_CHECKING

from sgm_jax.cli.options import MATCHING, READING, MatchingOptions, ReadingOptions
from sgm_jax.errors import InputError
from sgm_jax.io.graphs import graph_names, read_graphs, save_graph
from sgm_jax.io.tables import write_summary, write_table
from sgm_jax.runtime.files import atomic_folder
from sgm_jax.statistics.descriptors import describe

if TYPE_CHECKING:
    from sgm_jax.graphs.shape_graph import ShapeGraph
    from sgm_jax.registration.geodesic import Geodesic

MOST_STEPS = 1000


def run(
    a: Path,
    b: Path,
    /,
    *,
    out: Path,
    steps: int = 7,
    overwrite: bool = False,
    reading: ReadingOptions = READING,
    matching: MatchingOptions = MATCHING,
) -> None:
    """Morph one graph into another, along the shortest path between them once registered.

    Args:
        a: The graph to start from, in whose coordinates the path lies.
        b: The graph to end at.
        out: The folder for the graphs on the way, geodesic.png, geodesic.gif and geodesic.html.
        steps: How many graphs to write, counting both ends.
        overwrite: Replace those files if the folder has them.
    """
    if not 2 <= steps <= MOST_STEPS:
        raise InputError(f"A path has 2 to {MOST_STEPS:,} steps, counting both ends, not {steps}.")
    with atomic_folder(out, overwrite=overwrite, inputs=[a, b]) as folder:
        first, second = read_graphs([a, b], **vars(reading))
        # These are slow to import, and neither `--help` nor a bad file should wait for them.
        from sgm_jax.registration.geodesic import geodesic
        from sgm_jax.runtime.compilation import import_while_compiling

        import_while_compiling("sgm_jax.reports.geodesic")
        way, names = geodesic(first, second, **vars(matching)), graph_names([a, b])
        from sgm_jax.reports.geodesic import plot_strip, write_animation, write_geodesic_page

        files = _write_graphs(way.graphs(steps), folder)
        write_table(folder / "edges.csv", _edge_table(way))
        summary = {
            "distance": way.registration.distance,
            "pose": way.registration.pose,
            "steps": files,
            "a": {"file": a, **describe(first)},
            "b": {"file": b, **describe(second)},
            "settings": vars(reading) | vars(matching),
        }
        write_summary(folder / "summary.json", summary)
        plot_strip(way, names, steps, folder / "geodesic.png")
        write_animation(way, folder / "geodesic.gif")
        write_geodesic_page(way, names, folder / "geodesic.html")
    print(f"Distance {way.registration.distance:.4g}, in {steps} steps from {' to '.join(names)}.")
    print(f"Results are in {out}: open geodesic.html.")


def _edge_table(way: "Geodesic") -> dict[str, list]:
    """For each edge of the steps in between, its fate and the branches that it lies on."""
    from sgm_jax.reports.match import picked

    own, other = way.scaffold.sources
    return {
        "edge": list(range(len(way.fates))),
        "fate": way.fates.tolist(),
        "a_branch": picked(way.start.branch_names, own),
        "b_branch": picked(way.end.branch_names, other),
    }


def _write_graphs(graphs: list["ShapeGraph"], folder: Path) -> list[str]:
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
