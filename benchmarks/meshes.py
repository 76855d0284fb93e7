"""How well and how fast meshes are matched: `python -m benchmarks.meshes --data FOLDER`."""

import resource
import time
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from scipy.spatial.transform import Rotation

from benchmarks.mesh_data import geodesic_error, suites
from sgm_jax import Mesh, MeshPair, load_landmarks, load_mesh, match_meshes, mesh_matcher
from sgm_jax.geometry.components import edge_keys
from sgm_jax.geometry.vectors import norms
from sgm_jax.io.mesh_truth import load_pairs
from sgm_jax.meshes.preprocess.shape import principal_frame
from sgm_jax.synthetic.meshes import creature, part_of, posed

Part = Literal["suites", "parts", "skulls", "unrelated", "sizes"]


def main(
    data: Path,
    only: tuple[Part, ...] = ("suites", "parts", "skulls", "unrelated", "sizes"),
    scale: float = 1.0,
    weights: Path | None = None,
) -> None:
    """Measure the mesh matcher.

    Args:
        data: The folder of data sets that docs/figures.md describes.
        only: What to measure.
        scale: Give each scan other units.
        weights: A training run, in place of the shipped model.
    """
    files = suites(data)
    if "suites" in only:
        for name, rows in files.items():
            report(name, load_pairs(rows), scale, weights)
    if "parts" in only:
        for name in ("scape", "lion"):
            for damage in ("cuts", "holes"):
                parts = damaged(load_pairs(files[name]), damage == "holes")
                report(f"{name} {damage}", list(parts), scale, weights)
    if "skulls" in only:
        skulls(data / "mouse_skulls", weights)
    if "unrelated" in only:
        unrelated(data, weights)
    if "sizes" in only:
        sizes(weights)


def turned(mesh: Mesh, seed: int, scale: float = 1.0) -> Mesh:
    return Mesh(scale * mesh.vertices @ Rotation.random(rng=seed).as_matrix(), mesh.faces)


def report(name: str, pairs: list[MeshPair], scale: float, weights: Path | None) -> None:
    rows = []
    for seed, pair in enumerate(pairs):
        meshes = turned(pair.source, 2 * seed, scale), turned(pair.target, 2 * seed + 1)
        start = time.perf_counter()
        match = match_meshes(*meshes, weights=weights)
        seconds = time.perf_counter() - start
        rows.append((geodesic_error(pair)(match.nearest_vertices), match.quality, seconds))
    errors, qualities, times = np.transpose(rows)
    print(
        f"{name}: {len(rows)} pairs, error {errors.mean():.2f}, worst {errors.max():.2f},", end=" "
    )
    print(f"lowest quality {qualities.min():.2f}, {np.median(times):.2f} s", flush=True)


def damaged(pairs: list[MeshPair], holes: bool) -> Iterator[MeshPair]:
    """Each source cut down to between 40% and 80% of its area."""
    for seed, (pair, share) in enumerate(
        zip(pairs, np.linspace(0.4, 0.8, len(pairs)), strict=True)
    ):
        part, kept = part_of(pair.source, share, seed, holes=holes)
        numbers = np.full(len(pair.source.vertices), -1)
        numbers[kept] = np.arange(len(kept))
        left = numbers[pair.vertices] >= 0
        truth = numbers[pair.vertices[left]], pair.triangles[left], pair.weights[left]
        yield MeshPair(part, pair.target, *truth)


def skulls(folder: Path, weights: Path | None, poses: int = 20) -> None:
    """Carry the published landmarks both ways. A mirrored map would miss by about 20%."""
    for own, other in permutations(sorted(folder.glob("*.ply"))):
        scan, match = load_mesh(own), mesh_matcher(load_mesh(other), weights=weights)
        truth, given = (load_landmarks(path.with_suffix(".mrk.json")) for path in (own, other))
        length = np.ptp((scan.vertices @ principal_frame(scan).rotation)[:, 0])
        errors = []
        for seed in range(poses):
            found, _ = match(turned(scan, seed)).carry_landmarks(given)
            goals = turned(Mesh(truth.points, scan.faces), seed).vertices
            errors.append(100 * norms(found.points - goals).mean() / length)
        figures = f"mean {np.mean(errors):.2f}%, worst pose {np.max(errors):.2f}% of the length"
        print(f"{other.stem} to {own.stem}: {figures}", flush=True)


def unrelated(data: Path, weights: Path | None) -> None:
    """The quality between every two of a person, a cat, a skull and half a horse."""
    names = ["faust_r/off/tr_reg_080.off", "shrec16_partial/null/cat.off", "mouse_skulls/MOLG.ply"]
    names += ["shrec16_partial/cuts/cuts_horse_shape_4.off"]
    meshes = {Path(name).stem: load_mesh(data / name) for name in names}
    for (own, scan), (other, reference) in permutations(meshes.items(), 2):
        match = match_meshes(scan, reference, weights=weights)
        print(f"{own} on {other}: quality {match.quality:.2f}")


def sizes(weights: Path | None) -> None:
    """Both meshes have the stated number of vertices."""
    reference = creature(0, 7900)
    scan = posed(reference)
    match_meshes(scan, reference, weights=weights)  # to compile
    for quarterings in range(4):
        if quarterings:
            scan, reference = quartered(scan), quartered(reference)
        start = time.perf_counter()
        quality = match_meshes(scan, reference, weights=weights).quality
        seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
        figures = f"{seconds:.1f} s, quality {quality:.2f}, peak {usage.ru_maxrss / 2**20:.2f} GB"
        print(f"{len(scan.vertices):,} vertices: {figures}", flush=True)


def quartered(mesh: Mesh) -> Mesh:
    """Every triangle cut into four."""
    sides = mesh.sides()
    _, firsts, middles = np.unique(edge_keys(sides), return_index=True, return_inverse=True)
    six = np.hstack([mesh.faces, len(mesh.vertices) + middles.reshape(-1, 3)])
    vertices = np.concatenate([mesh.vertices, mesh.vertices[sides[firsts]].mean(axis=1)])
    return Mesh(vertices, six[:, [0, 3, 5, 1, 4, 3, 2, 5, 4, 3, 4, 5]].reshape(-1, 3))


if __name__ == "__main__":
    tyro.cli(main)
