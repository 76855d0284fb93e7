"""Make the example meshes in the folder `meshes`. None is real data."""

from pathlib import Path

import numpy as np

from sgm_jax import Landmarks, Mesh, save_landmarks, save_mesh
from sgm_jax.geometry.sampling import nearest_points
from sgm_jax.io.tables import write_table
from sgm_jax.synthetic.meshes import creature, part_names, part_of, posed

FOLDER = Path(__file__).parent / "meshes"
PLACES = {
    "nose": (53, 0, 53),
    "left ear": (31, 9, 74),
    "right ear": (31, -9, 74),
    "withers": (12, 0, 53),
    "tail": (-57, 0, 59),
    "left forepaw": (25, 9, 3),
    "right forepaw": (25, -9, 3),
    "left heel": (-30, 9, 14),
    "right heel": (-30, -9, 14),
}


def save(mesh: Mesh, name: str, colours: np.ndarray | None = None) -> None:
    save_mesh(Mesh(mesh.vertices.round(3), mesh.faces, colours), FOLDER / name, overwrite=True)


def main() -> None:
    reference = creature(0, 2000)
    x, _, z = reference.vertices.T
    stripes = np.where(np.sin(x / 2.5 + z / 9) > 0.4, 0.35, 1)[:, None] * (235, 150, 60)
    save(reference, "reference.ply", stripes.astype(np.uint8))
    points = reference.vertices[nearest_points(np.array([*PLACES.values()]), reference.vertices)]
    save_landmarks(Landmarks([*PLACES], points.round(2)), FOLDER / "landmarks.csv", overwrite=True)
    write_table(FOLDER / "labels.csv", {"label": part_names(reference.vertices).tolist()})
    save(posed(creature(1, 2400), 1), "scan_bent.ply")
    part, _ = part_of(posed(creature(2, 2400), 2), 0.65, 1)
    save(Mesh(10 * part.vertices, part.faces), "scan_part.ply")


if __name__ == "__main__":
    main()
