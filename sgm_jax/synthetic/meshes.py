"""Made-up creatures, and random changes of pose, build and extent, for tests and training.

Lengths are in units of the square root of the whole shape's area.
"""

from functools import cache

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from sgm_jax.geometry.arrays import AnyArray
from sgm_jax.geometry.components import distinct_edges, nearest_seed
from sgm_jax.geometry.sampling import farthest_points
from sgm_jax.geometry.vectors import directions, norms
from sgm_jax.meshes.mesh import Mesh, length_graph
from sgm_jax.meshes.preprocess.refined import in_large_piece, repair, select_faces
from sgm_jax.meshes.preprocess.surface import Surface, surface_of

# Chains of balls as x (forwards), y (to the left), z (up) and radius, in centimetres.
# Those off the midline have a mirror image.
_PARTS = {
    "body": [(-22, 0, 41, 9.5), (-4, 0, 40, 9), (16, 0, 40, 12), (29, 0, 51, 6)],
    "head": [(35, 0, 58, 7.5), (48, 0, 54, 3.5)],
    "ear": [(33, 5, 63, 2.8), (31, 8, 71, 2)],
    "tail": [(-29, 0, 45, 3.2), (-42, 0, 47, 2.6), (-54, 0, 57, 2)],
    "foreleg": [(18, 8, 36, 6), (15, 9, 21, 3.8), (17, 9, 4, 2.8), (21, 9, 3, 3.2)],
    "hindleg": [
        (-22, 6, 38, 8),
        (-16, 9, 25, 4.8),
        (-26, 9, 14, 3),
        (-24, 9, 3, 2.8),
        (-19, 9, 3, 3),
    ],
}
_BLENDING = 1.2

Points = Float[np.ndarray, "n 3"]


def creature(seed: int = 0, vertices: int = 3000) -> Mesh:
    """A standing animal of about so many vertices. The seed changes its build a little."""
    from skimage.measure import marching_cubes

    rng = np.random.default_rng(seed)
    side, corner = np.sqrt(13_000 / vertices), np.array([-64.0, -22, -6])
    grid = np.moveaxis(np.indices((np.array([126, 44, 86]) / side).astype(int) + 2), 0, -1)
    places = (corner + side * grid).astype(np.float32)
    nearness = sum(
        np.exp(-_distances(places, balls + rng.normal(size=balls.shape) * [0.8, 0, 0.8, 0.1]))
        for balls in (np.array(chain, dtype=float) for chain in _PARTS.values())
    )
    points, faces, *_ = marching_cubes(np.log(nearness + 1e-30), 0, allow_degenerate=False)
    return repair(Mesh(corner + side * points.astype(float), faces.astype(np.int64)))[0]


def part_names(points: Float[np.ndarray, "n 3"]) -> np.ndarray:
    """The part of the standing creature to which each point belongs."""
    distances = [_distances(points, np.array(chain, dtype=float)) for chain in _PARTS.values()]
    return np.array(list(_PARTS))[np.argmin(distances, axis=0)]


def _distances(places: Float[np.ndarray, "... 3"], balls: Float[np.ndarray, "b 4"]) -> np.ndarray:
    """From the surface of a chain of tapered tubes, in units of `_BLENDING`."""
    places, balls = np.where([False, True, False], np.abs(places), places), balls.astype(np.float32)
    distances = []
    for start, step in zip(balls, np.diff(balls, axis=0), strict=False):
        along = np.clip((places - start[:3]) @ step[:3] / (step[:3] @ step[:3]), 0, 1)
        nearest = start + along[..., None] * step
        distances.append(norms(places - nearest[..., :3]) - nearest[..., 3])
    return np.min(distances, axis=0) / _BLENDING


def posed(mesh: Mesh, seed: int = 0) -> Mesh:
    """The same vertices with every limb bent a little, and all of it turned at random."""
    rng, unit = np.random.default_rng(seed), mesh.area**0.5
    points = mesh.vertices / unit
    for from_tip in distances_from_tips(surface_of(Mesh(points, mesh.faces)), 6):
        turn = rng.normal(scale=0.35, size=3)
        points = move_limb(points, from_tip, rng.uniform(0.15, 0.3), turn=turn)
    return Mesh(unit * warp(points, 0.1, rng), mesh.faces)


def part_of(
    mesh: Mesh, share: float, seed: int = 0, *, holes: bool = False
) -> tuple[Mesh, np.ndarray]:
    """About this share of a mesh, cut by a plane or holed, and the old number of each vertex."""
    damage = perforate if holes else cut
    part, kept = select_faces(mesh, damage(mesh, share, np.random.default_rng(seed)))
    part, left = select_faces(part, in_large_piece(part, 1))
    return part, kept[left]


def distances_from_tips(surface: Surface, count: int = 8) -> Float[np.ndarray, "count n"]:
    """Distances along the surface from its most outlying points: the ends of limbs, if any."""
    graph = length_graph(surface.points, surface.edges)
    field = cache(lambda point: nearest_seed(graph, np.array([point]))[0])

    def within_reach(point: AnyArray) -> np.ndarray:
        return np.nan_to_num(field(point), posinf=0)

    tips = farthest_points(within_reach, within_reach(surface.areas.argmax()).argmax(), count)
    return np.array([field(tip) for tip in tips], dtype=np.float32)


def move_limb(
    points: Points,
    from_tip: Float[np.ndarray, "n"],
    reach: float,
    *,
    turn: Float[np.ndarray, "3"] | None = None,
    growth: float = 0.0,
    softness: float = 0.05,
) -> Points:
    """Turn and enlarge what lies within `reach` of a tip, about the joint at that distance.

    `turn` is a rotation vector. A thick joint, such as a waist, turns less and more gradually.
    """
    ring = points[np.abs(from_tip - reach) < 0.015]
    if len(ring) < 5:
        return points
    centre = ring.mean(axis=0)
    thickness = norms(ring - centre).mean() + 1e-6
    along = (reach - from_tip) / (softness + thickness) + 0.5
    limb = np.flatnonzero(along > 0)
    share = np.minimum(along[limb, None], 1)
    share = share**2 * (3 - 2 * share)
    offsets = (points[limb] - centre) * (1 + growth * share)
    if turn is not None:
        axis, angles = directions(turn), share * norms(turn) * min(1, 0.045 / thickness)
        across = np.cross(np.eye(3), axis).T
        sideways = offsets @ across.T
        offsets += np.sin(angles) * sideways + (1 - np.cos(angles)) * (sideways @ across.T)
    moved = points.copy()
    moved[limb] = centre + offsets
    return moved


def bend(points: Points, from_tips: Float[np.ndarray, "t n"], rng: np.random.Generator) -> Points:
    """Another pose: up to nine joints turned."""
    for _ in range(rng.integers(10)):
        turn = directions(rng.normal(size=3)) * rng.normal(scale=0.75)
        reach, softness = rng.uniform(0.06, 0.6), rng.uniform(0.02, 0.1)
        points = move_limb(points, rng.choice(from_tips), reach, turn=turn, softness=softness)
    return points


def rebuild(
    mesh: Mesh,
    places: Points,
    from_tips: Float[np.ndarray, "t n"],
    strength: float,
    rng: np.random.Generator,
) -> Mesh:
    """Another build: fatter or thinner here and there, with some limbs larger or smaller.

    The change is a function of `places` on a template, so that one seed changes all poses of a
    shape alike.
    """
    waves = np.sin(places @ rng.normal(scale=7, size=(3, 2)) + rng.uniform(0, 7, 2)).sum(axis=1)
    swelling = strength * 0.005 * (rng.uniform(-0.5, 1.5) + waves)
    points = mesh.vertices + np.maximum(swelling, -0.004)[:, None] * mesh.vertex_normals()
    for _ in range(3):
        growth = np.expm1(strength * rng.normal(scale=0.1))
        points = move_limb(points, rng.choice(from_tips), rng.uniform(0.06, 0.5), growth=growth)
    return Mesh(points, mesh.faces)


def warp(points: Points, strength: float, rng: np.random.Generator) -> Points:
    """A smooth distortion of space, in a random pose."""
    waves = np.sin(points @ rng.normal(scale=5, size=(3, 4)) + rng.uniform(0, 7, 4))
    points = points + strength * waves @ rng.normal(scale=0.012, size=(4, 3))
    stretch = np.eye(3) + strength * rng.normal(scale=0.07, size=(3, 3))
    return points @ (stretch @ Rotation.random(rng=rng).as_matrix())


def cut(mesh: Mesh, share: float, rng: np.random.Generator) -> Bool[np.ndarray, "f"]:
    """The faces on one side of a random plane, with about this share of the area."""
    return _highest(mesh, mesh.vertices @ rng.normal(size=3), share)


def perforate(mesh: Mesh, share: float, rng: np.random.Generator) -> Bool[np.ndarray, "f"]:
    """The faces outside 5 to 50 round holes, with about this share of the area."""
    areas = mesh.vertex_areas()
    seeds = rng.choice(len(areas), rng.choice([5, 12, 25, 50]), p=areas / areas.sum())
    graph = length_graph(mesh.vertices, distinct_edges(mesh.sides())[0])
    return _highest(mesh, nearest_seed(graph, seeds)[0], share)


def _highest(mesh: Mesh, heights: Float[np.ndarray, "n"], share: float) -> Bool[np.ndarray, "f"]:
    level = np.quantile(heights, 1 - share, weights=mesh.vertex_areas(), method="inverted_cdf")
    return (heights >= level)[mesh.faces].any(axis=1)


def glue(surface: Surface, rng: np.random.Generator) -> Surface:
    """Link some places that nearly touch, as a scanner does with a hand that rests on a hip."""
    some = rng.choice(len(surface.points), 600)
    points, normals = surface.points[some], surface.normals[some]
    first, second = KDTree(points).query_pairs(rng.uniform(0.03, 0.09), output_type="ndarray").T
    across = directions(points[second] - points[first])
    facing = ((across * normals[first]).sum(1) > 0.4) & ((across * normals[second]).sum(1) < -0.4)
    links = some[np.stack([first, second], axis=1)[facing]]
    links = rng.permutation(links)[: rng.choice([2, 6, 30])]
    return surface._replace(edges=distinct_edges(np.concatenate([surface.edges, links]))[0])
