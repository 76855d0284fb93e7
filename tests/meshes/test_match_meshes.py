"""The matcher on made-up shapes, whose correspondence is planted."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sgm_jax import InputError, Landmarks, Mesh, load_mesh, match_meshes, mesh_matcher
from sgm_jax.meshes.preprocess.refined import subdivide
from sgm_jax.synthetic.meshes import creature, part_of, posed

MIRROR = np.array([1, -1, 1])


@pytest.fixture(scope="module")
def reference():
    return creature(3, 1500)


@pytest.fixture(scope="module")
def match(reference):
    return mesh_matcher(reference)


def error(found, truth):
    """The mean distance from the true points, in % of √area."""
    return 100 * np.linalg.norm(found.points - truth, axis=1).mean() / found.target.area**0.5


def test_a_bent_scan_in_another_order_and_triangulation_is_matched(reference, match):
    finer = subdivide(posed(reference, 4), 2.5)
    order = np.random.default_rng(0).permutation(len(finer.mesh.vertices))
    found = match(Mesh(finer.mesh.vertices[order], np.argsort(order)[finer.mesh.faces]))
    assert error(found, finer.carry(reference.vertices)[order]) < 1.5
    assert (found.weights >= 0).all() and np.allclose(found.weights.sum(axis=1), 1)
    assert found.coverage > 0.97 and not found.doubtful


@pytest.mark.parametrize(("holes", "unit"), [(False, 25.4), (True, 0.003)])
def test_a_part_in_other_units_gets_its_place_and_scale(reference, match, holes, unit):
    part, kept = part_of(posed(reference, 5), 0.6, 1, holes=holes)
    found = match(Mesh(unit * part.vertices, part.faces))
    assert error(found, reference.vertices[kept]) < 2
    assert found.scale * unit == pytest.approx(1, rel=0.08)
    assert np.mean(found.covered == np.isin(np.arange(len(found.covered)), kept)) > 0.85

    landmarks, confidence = found.carry_landmarks(reference.vertices[::10])
    inside = np.isin(np.arange(len(reference.vertices))[::10], kept)
    assert np.mean(landmarks.placed == inside) > 0.85 and not confidence[~landmarks.placed].any()
    truth = part.vertices[np.searchsorted(kept, 10 * np.flatnonzero(inside))]
    assert np.nanmean(np.linalg.norm(landmarks.points[inside] / unit - truth, axis=1)) < 2.5


def test_a_mirror_image_is_taken_as_one_only_when_asked(reference, match):
    scan = posed(reference, 6)
    scan = Mesh(-scan.vertices, scan.faces)
    assert error(match(scan), reference.vertices * MIRROR) < 2
    assert error(match_meshes(scan, reference, mirror=True), reference.vertices) < 2


def test_a_dirty_scan_gets_an_answer_for_every_vertex(reference, match):
    count, turn = len(reference.vertices), Rotation.random(rng=0).as_matrix()
    extra = reference.vertices[:4] + 0.2  # the tip of a fin, and a speck
    vertices = np.concatenate([reference.vertices, extra, [[900, 0, 0]]])
    odd = [[*reference.faces[0, :2], count], [count + 1, count + 2, count + 3], [5, 5, 6]]
    faces = np.concatenate([odd, reference.faces[:9], reference.faces[:, ::-1]])
    found = match(Mesh(vertices @ turn + 1e6, faces))
    assert found.triangles.shape == found.confidence.shape == (count + 5,)
    assert np.linalg.norm(found.points - vertices, axis=1)[:count].mean() < 0.5


def lump(waves):
    """A potato with bumps. Nothing like it was in the training data."""
    corners = np.vstack([np.eye(3), -np.eye(3)])
    faces = np.array([[x, y, z] for x in (0, 3) for y in (1, 4) for z in (2, 5)])
    ball = subdivide(Mesh(corners, faces), 0.1).mesh
    points = ball.vertices / np.linalg.norm(ball.vertices, axis=1, keepdims=True)
    return Mesh(
        points * [3, 2, 1.5] * (1 + 0.08 * np.cos(points @ waves).sum(1))[:, None], ball.faces
    )


def test_an_unfamiliar_shape_is_matched_and_an_unrelated_one_is_doubted(match):
    potato = lump(np.random.default_rng(0).normal(scale=3, size=(3, 5)))
    lopsided = Mesh(potato.vertices + 0.1 * potato.vertices[:, [1, 2, 0]] ** 2, potato.faces)
    turned = Mesh(
        lopsided.vertices * [1.05, 1, 1] @ Rotation.random(rng=1).as_matrix(), potato.faces
    )
    assert error(match_meshes(turned, lopsided), lopsided.vertices) < 1.5
    assert match(potato).doubtful


def test_landmarks_settle_which_way_a_symmetric_shape_lies():
    egg = lump(np.zeros((3, 1)))
    for signs in ([1, -1, -1], [-1, 1, -1]):
        hints = egg.vertices[:3], egg.vertices[:3] * signs
        assert error(match_meshes(egg, egg, landmarks=hints), egg.vertices * signs) < 2


def test_landmarks_in_the_wrong_frame_are_an_error(reference, match):
    found = match(reference)
    nose = reference.vertices[[reference.vertices[:, 0].argmax()]]
    carried, _ = found.carry_landmarks(Landmarks(["nose"], nose * [-1, -1, 1], "RAS"))
    assert carried.frame == "LPS" and np.abs(carried.points - nose).max() < 1
    with pytest.raises(InputError, match="far from the surface.*'nose'"):
        found.carry_landmarks(Landmarks(["nose"], nose * [1, 1, 2], "RAS"))


def test_a_single_triangle_is_matched_to_itself():
    triangle = Mesh(np.diag([1.0, 2, 4]), np.array([[0, 1, 2]]))
    assert match_meshes(triangle, triangle).nearest_vertices.tolist() == [0, 1, 2]


def test_other_projects_test_files_are_matched_to_themselves(real_data):
    for path in sorted((real_data / "mesh_format").glob("*.o??"))[::3]:
        assert not match_meshes(load_mesh(path), load_mesh(path)).doubtful
