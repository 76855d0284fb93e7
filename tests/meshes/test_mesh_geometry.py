"""The geometry under the matcher, against brute force and SciPy."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.transform import Rotation

from sgm_jax import InputError, Mesh
from sgm_jax.geometry.components import distinct_edges
from sgm_jax.geometry.transforms import best_rotations
from sgm_jax.meshes.fit.arap import improve_rotations
from sgm_jax.meshes.mesh import checked, edge_lengths
from sgm_jax.meshes.preprocess.refined import closest_weights, repair, subdivide
from sgm_jax.meshes.preprocess.surface import shortest_paths, simplify, surface_of
from sgm_jax.synthetic.meshes import creature


@pytest.fixture(scope="module")
def small():
    return creature(0, 600)


def volume(mesh):
    return np.linalg.det(mesh.vertices[mesh.faces]).sum() / 6


def test_the_closest_point_of_a_triangle_beats_every_point_of_a_grid():
    rng = np.random.default_rng(0)
    corners, points = rng.normal(size=(200, 3, 3)), rng.normal(size=(200, 3))
    corners[:20, 2] = corners[:20, 1]
    grid = np.array([(a, b, 40 - a - b) for a in range(41) for b in range(41 - a)]) / 40
    brute = np.linalg.norm(grid @ corners - points[:, None], axis=2).min(axis=1)
    weights, gaps = closest_weights(points, corners)
    assert (weights >= 0).all() and np.allclose(weights.sum(axis=1), 1)
    assert np.allclose(np.linalg.norm((weights[:, None] @ corners)[:, 0] - points, axis=1), gaps)
    assert (gaps <= brute + 1e-9).all()


def test_repair_undoes_a_soup_of_flipped_repeated_and_collapsed_faces(small):
    flipped = np.random.default_rng(0).random((len(small.faces), 1)) < 0.5
    faces = np.where(flipped, small.faces[:, ::-1], small.faces)
    soup = small.vertices[np.concatenate([faces, faces[:9], faces[:9, [0, 0, 1]]])].reshape(-1, 3)
    clean, kept = repair(Mesh(soup, np.arange(len(soup)).reshape(-1, 3)))
    assert len(clean.vertices) == len(small.vertices) and kept.tolist() == [*range(len(faces))]
    assert volume(clean) == pytest.approx(abs(volume(small)))


def test_subdivision_keeps_the_surface_closed_and_in_place(small):
    finer = subdivide(small, 3.0)
    assert edge_lengths(finer.mesh.vertices, finer.mesh.sides()).max() <= 3
    assert (distinct_edges(finer.mesh.sides())[1] == 2).all()
    areas = [np.linalg.norm(mesh.area_vectors(), axis=1) for mesh in (finer.mesh, small)]
    np.testing.assert_allclose(np.bincount(finer.parents, areas[0]), areas[1], atol=1e-9)
    np.testing.assert_allclose(finer.carry(small.vertices), finer.mesh.vertices)


def test_a_simplified_mesh_is_still_closed(small):
    light, _ = simplify(subdivide(small, 2.0).mesh, 1500)
    assert len(light.vertices) <= 1500 and not surface_of(light).boundary.any()
    assert volume(light) == pytest.approx(volume(small), rel=0.1)


def test_shortest_paths_equal_dijkstra():
    rng = np.random.default_rng(0)
    neighbours, steps = (np.arange(20)[:, None] + [1, 3, 19]) % 20, rng.random((20, 3))
    graph = csr_array((steps.ravel(), (np.repeat(range(20), 3), neighbours.ravel())))
    np.testing.assert_allclose(shortest_paths(neighbours, steps, 4), dijkstra(graph)[:, :4], 1e-5)


def test_both_ways_to_a_rotation_recover_a_planted_one():
    planted = Rotation.random(30, rng=0).as_matrix()
    covariances = planted * [3, 2, 0]
    stepped = planted @ Rotation.from_rotvec([0.3, 0.4, -0.2]).as_matrix()
    for _ in range(30):
        stacked = improve_rotations(stepped.transpose(1, 2, 0), covariances.transpose(1, 2, 0))
        stepped = stacked.transpose(2, 0, 1)
    np.testing.assert_allclose([best_rotations(covariances), stepped], [planted] * 2, atol=1e-4)


def test_arrays_that_are_no_mesh_are_refused():
    for mesh in (Mesh(np.eye(3), np.eye(3)), Mesh(np.eye(3), np.array([[1, 2, 3]]))):
        with pytest.raises(InputError, match="faces"):
            checked(mesh)
    with pytest.raises(InputError, match="no surface"):
        repair(Mesh(np.zeros((3, 3)), np.array([[0, 1, 2]])))
