"""A job for every feature: made-up inputs of a given size, a Python call and a command."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import sgm_jax as sgm


class Job(NamedTuple):
    """`write(size)` fills the working folder. `prepare(size)` reads it, and returns the call."""

    sizes: tuple[int, int]
    unit: str
    write: Callable[[int], object]
    prepare: Callable[[int], Callable[[], object]]
    command: str = ""


def _save(graphs: list[sgm.ShapeGraph]) -> None:
    for index, graph in enumerate(graphs):
        sgm.save_graph(graph, f"in/{index}.swc")


def _write_pair(nodes: int) -> None:
    _save([*sgm.altered_pair(sgm.branched_cell(nodes, 0), 0)[:2]])


def _write_study(cells: int) -> None:
    _save([sgm.altered_copy(sgm.branched_cell(80, 0), seed).target for seed in range(cells)])


def _write_series(nodes: int) -> None:
    from sgm_jax.synthetic.series import growing_series

    _save(growing_series(sgm.branched_cell(nodes, 0), 5, 0).graphs)


def _write_mask(pixels: int) -> None:
    from PIL import Image

    from sgm_jax.synthetic.graphs import painted

    side = round(pixels**0.5)
    tracing = sgm.vessel_network(pixels // 1700, 0).tracing
    Image.fromarray(painted(tracing, (side, side), tracing.points.max() / side)).save("mask.png")


def _write_meshes(vertices: int) -> None:
    from sgm_jax.synthetic.meshes import creature, posed

    reference = creature(0, vertices)
    sgm.save_mesh(reference, "reference.ply")
    sgm.save_mesh(posed(reference), "scan.ply")


def _graphs() -> list[sgm.ShapeGraph]:
    return sgm.load_graphs(["in"])[1]


def _matching(option: str, value: str) -> Job:
    def prepare(_: int) -> Callable[[], object]:
        options: dict = {option: value}
        return partial(sgm.register, *_graphs(), **options)

    command = f"match in/0.swc in/1.swc --{option} {value} --out OUT"
    return Job((100, 1000), "nodes", _write_pair, prepare, command)


def _morphing(_: int) -> Callable[[], object]:
    first, second = _graphs()
    return lambda: sgm.geodesic(first, second).graphs()


def _training(steps: int) -> Callable[[], object]:
    recipe = sgm.Recipe(steps=steps, pairs=16)
    return lambda: sgm.train_graphs(
        Path(tempfile.mkdtemp(dir=".")), None, recipe, show_progress=False
    )


def _mesh_matching(_: int) -> Callable[[], object]:
    return partial(sgm.match_meshes, sgm.load_mesh("scan.ply"), sgm.load_mesh("reference.ply"))


def _drawing(page: bool, _: int) -> Callable[[], object]:
    from sgm_jax.reports.match import branch_table, match_scene, plot_match, write_match_page

    first, second = _graphs()
    match = first, second, sgm.register(first, second)
    if page:
        return partial(write_match_page, match_scene(*match), branch_table(*match), Path("a.html"))
    return partial(plot_match, match_scene(*match), Path("a.png"))


def _reading(file: str) -> Callable[[int], Callable[[], object]]:
    return lambda _: partial(sgm.load_graph, file)


def _on_graphs(name: str) -> Callable[[int], Callable[[], object]]:
    return lambda _: partial(getattr(sgm, name), _graphs())


JOBS = {
    "reading": Job((100, 1000), "nodes", _write_pair, _reading("in/0.swc"), "info in/0.swc"),
    "thinning": Job(
        (340_000, 3_400_000), "pixels", _write_mask, _reading("mask.png"), "info mask.png"
    ),
    **{align: _matching("align", align) for align in ("none", "rigid", "deformable")},
    "sgm-net": _matching("method", "sgm-net"),
    "tracking": Job(
        (100, 1000), "nodes, 5 frames", _write_series, _on_graphs("track"), "track in --out OUT"
    ),
    "geodesic": Job(
        (100, 1000), "nodes", _write_pair, _morphing, "geodesic in/0.swc in/1.swc --out OUT"
    ),
    "distances": Job(  # ten times the pairs
        (32, 100), "cells", _write_study, _on_graphs("pairwise_distances"), "distances in --out OUT"
    ),
    "mean": Job((10, 100), "cells", _write_study, _on_graphs("mean"), "mean in --out OUT"),
    "training": Job(
        (10, 100), "steps", int, _training, "train graphs --pairs 16 --steps {size} --out OUT"
    ),
    "meshes": Job(
        (5000, 50_000),
        "vertices",
        _write_meshes,
        _mesh_matching,
        "mesh match scan.ply reference.ply --out OUT",
    ),
    "picture": Job((100, 1000), "nodes", _write_pair, partial(_drawing, False)),
    "page": Job((100, 1000), "nodes", _write_pair, partial(_drawing, True)),
}
