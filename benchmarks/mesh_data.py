"""The layouts of the public mesh data sets, and the geodesic error.

`python -m benchmarks.mesh_data FOLDER` lists in FOLDER/training.csv the pairs that the shipped
model learned from. docs/figures.md says what the folder holds.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import tyro
from scipy.sparse.csgraph import dijkstra

from sgm_jax.geometry.components import distinct_edges
from sgm_jax.io.listing import natural_key
from sgm_jax.io.mesh_truth import PairFiles
from sgm_jax.io.tables import write_rows
from sgm_jax.meshes.mesh import MeshPair, length_graph

# Many SHREC'16 shapes share a pose. These have poses that no other shape has.
HELD_OUT = {
    "cuts_cat": (4, 7, 12, 14, 15),
    "cuts_centaur": (1, 3, 4, 14, 15),
    "cuts_david": (8, 9, 14, 15),
    "cuts_dog": (1, 2, 5, 6),
    "cuts_horse": (4,),
    "cuts_michael": (2,),
    "cuts_victoria": (3, 4, 15),
    "holes_cat": (3, 4, 6, 7, 9, 10),
    "holes_centaur": (9, 10),
    "holes_david": (6, 9, 10),
    "holes_dog": (1, 2, 3, 5, 6),
    "holes_horse": (4,),
    "holes_victoria": (9, 10),
}


def shrec16(folder: Path, *, held_out: bool, pattern: str = "*") -> list[PairFiles]:
    """`cuts/` and `holes/` hold DAMAGE_CLASS_shape_N.off and .baryc_gt, `null/` CLASS.off."""
    pairs: list[PairFiles] = []
    for truth in sorted(folder.glob(f"*/{pattern}.baryc_gt"), key=lambda path: path.name):
        damage, kind, _, number = truth.stem.split("_")
        if (int(number) in HELD_OUT.get(f"{damage}_{kind}", ())) == held_out:
            pairs.append((truth.with_suffix(".off"), folder / "null" / f"{kind}.off", truth))
    return pairs


def shrec19(folder: Path, *, held_out: bool) -> list[PairFiles]:
    """`gt/scan_A.scan_B.gt.txt` has a face of A and weights for each vertex of B, in `models/`.

    Three pairs in ten are held out.
    """
    pairs: list[PairFiles] = []
    for index, truth in enumerate(sorted(folder.glob("gt/scan_*.scan_*"))):
        target, source = (folder / "models" / f"{name}.obj" for name in truth.name.split(".")[:2])
        if (index % 10 in (2, 5, 8)) == held_out:
            pairs.append((source, target, truth))
    return pairs


def templated(folder: Path) -> list[tuple[Path, Path]]:
    """Remeshed FAUST or SCAPE: each mesh of `off/`, and its file in `corres/`."""
    meshes = sorted(folder.glob("off/*.off"), key=lambda path: natural_key(path.name))
    return [(mesh, folder / "corres" / f"{mesh.stem}.vts") for mesh in meshes]


def suites(root: Path) -> dict[str, list[PairFiles]]:
    """The test pairs, none of which the shipped model has seen."""

    def in_a_ring(meshes: list[tuple[Path, Path]]) -> list[PairFiles]:
        later = meshes[3:] + meshes[:3]
        return [(own, other, truth) for (own, truth), (other, _) in zip(meshes, later, strict=True)]

    lion, kids = root / "sumner_lion", root / "shrec16_topology"
    return {
        "faust": in_a_ring(templated(root / "faust_r")[80:90]),
        "cuts": shrec16(root / "shrec16_partial", held_out=True, pattern="cuts*"),
        "holes": shrec16(root / "shrec16_partial", held_out=True, pattern="holes*"),
        "scape": in_a_ring(templated(root / "scape_a")[-10:]),
        "lion": [
            (pose, lion / "lion-reference.obj", None) for pose in sorted(lion.glob("*-0?.obj"))
        ],
        "topology": [
            (truth.with_name(truth.name.replace("_ref.txt", ".off")), kids / "kid00.off", truth)
            for truth in sorted(kids.glob("kid??_ref.txt"))
            if not truth.name.startswith("kid00")
        ],
    }


def geodesic_error(pair: MeshPair, count: int = 300) -> Callable[[np.ndarray], float]:
    """A function of the target's vertex found for each vertex of the source.

    It gives the mean length of the path along edges to the true vertex, in % of √(target's area).
    """
    target, asked = pair.target, np.random.default_rng(0).permutation(len(pair.vertices))[:count]
    truth = target.faces[pair.triangles[asked], pair.weights[asked].argmax(axis=1)]
    graph = length_graph(target.vertices, distinct_edges(target.sides())[0])
    paths = dijkstra(graph, directed=False, indices=truth)
    paths = np.minimum(paths, paths[np.isfinite(paths)].max()) * 100 / target.area**0.5
    paths = paths.astype(np.float32)
    return lambda found: float(paths[np.arange(len(asked)), found[pair.vertices[asked]]].mean())


def list_training_pairs(root: Path, /) -> None:
    """List the SHREC'16 shapes that are not held out, and FAUST's first 80, in training.csv."""
    (template, _), *people = templated(root / "faust_r")[:80]
    pairs = shrec16(root / "shrec16_partial", held_out=False)
    pairs += [(mesh, template, truth) for mesh, truth in people]
    rows = ([str(path.relative_to(root)) for path in pair if path] for pair in pairs)
    write_rows(root / "training.csv", ["source", "target", "truth"], rows)


if __name__ == "__main__":
    tyro.cli(list_training_pairs)
