"""Endless training pairs from a few meshes, by reshaping, bending and cutting them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.geometry.sampling import nearest_points
from sgm_jax.meshes.mesh import Mesh, MeshPair
from sgm_jax.meshes.model.tokens import TOKENS, Tokens, tokenise
from sgm_jax.meshes.preprocess.refined import (
    LONGEST_EDGE,
    in_large_piece,
    repair,
    select_faces,
    subdivide,
)
from sgm_jax.meshes.preprocess.surface import averaging, sample_surface, simplify, surface_of
from sgm_jax.synthetic import meshes as deformations

# Making a view costs about as much as learning from a pair, so views come in families that
# are paired in many ways, and each family stays in use for a while.
WHOLE_VIEWS, OTHER_VIEWS = 3, 5
PAIRS_PER_FAMILY = 16
FAMILIES_IN_USE = 96
MOST_VERTICES = 16_000  # of a mesh that views are made from


class Instance(NamedTuple):
    """A mesh in its template's unit, with each vertex's place and nearest vertex on the template.

    A place is a position and a short normal, which tells apart the sides of a thin limb.
    """

    mesh: Mesh
    places: Float[np.ndarray, "n 6"]
    counterparts: Int[np.ndarray, "n"]
    coverage: float


class Kind(NamedTuple):
    """A template, which comes first, and the meshes whose correspondence to it is known."""

    instances: list[Instance]
    from_tips: Float[np.ndarray, "t n"]


class Scan(NamedTuple):
    tokens: Tokens
    places: Float[np.ndarray, "n 6"]


def kind_of(template: Mesh, pairs: Sequence[MeshPair] = ()) -> Kind:
    """Prepare a template, and the pairs that have it as their target."""
    clean = _lightened(template)
    centre, unit = clean.vertices.mean(axis=0), clean.area**0.5
    fine = subdivide(Mesh((clean.vertices - centre) / unit, clean.faces), LONGEST_EDGE).mesh
    surface = surface_of(fine)
    places = np.hstack([surface.points, 0.02 * surface.normals])
    instances = [Instance(fine, places, np.arange(len(places)), 1.0)]
    original_places = places[nearest_points((template.vertices - centre) / unit, fine.vertices)]
    for source, _, vertices, triangles, weights in pairs:
        mesh = _lightened(source)
        known = nearest_points(mesh.vertices, source.vertices[vertices])
        true_places = template.interpolate(original_places, triangles[known], weights[known])
        instances.append(_instance(mesh, true_places, places))
    return Kind(instances, deformations.distances_from_tips(surface))


def _lightened(mesh: Mesh) -> Mesh:
    light, _ = simplify(repair(mesh)[0], MOST_VERTICES)
    return select_faces(light, np.ones(len(light.faces), dtype=bool))[0]


def _instance(
    mesh: Mesh, places: Float[np.ndarray, "n 6"], template: Float[np.ndarray, "m 6"]
) -> Instance:
    closed = surface_of(mesh).boundary.sum() < 0.3 * mesh.area**0.5
    coverage = 1.0 if closed else min(1.0, Mesh(places[:, :3], mesh.faces).area)
    points = (mesh.vertices - mesh.vertices.mean(axis=0)) * np.sqrt(coverage / mesh.area)
    finer = subdivide(Mesh(points, mesh.faces), LONGEST_EDGE)
    places = finer.carry(places)
    return Instance(finer.mesh, places, nearest_points(places, template), coverage)


def pair_stream(kinds: Sequence[Kind], seed: int) -> Callable[[int], tuple[Scan, Scan]]:
    """A function that gives the pair of any number, and is quick when asked for them in order."""
    odds = np.sqrt([len(kind.instances) for kind in kinds])

    @lru_cache(maxsize=3 * FAMILIES_IN_USE)
    def family(number: int) -> list[Scan]:
        rng = np.random.default_rng([seed, 0, number])
        return draw_family(kinds[rng.choice(len(kinds), p=odds / odds.sum())], rng)

    def pair(number: int) -> tuple[Scan, Scan]:
        rng = np.random.default_rng([seed, 1, number])
        newest = number // PAIRS_PER_FAMILY
        views = family(int(rng.integers(max(0, newest - FAMILIES_IN_USE), newest + 1)))
        target = rng.integers(WHOLE_VIEWS if rng.random() < 0.85 else len(views))
        source = rng.choice([index for index in range(len(views)) if index != target])
        if rng.random() < 0.5:
            return views[source], views[target]
        return _mirrored(views[source]), _mirrored(views[target])

    return pair


def _mirrored(view: Scan) -> Scan:
    return view._replace(tokens=view.tokens.mirrored())


def draw_family(kind: Kind, rng: np.random.Generator) -> list[Scan]:
    """Whole views, then mostly partial ones, of a new creature that is made from this kind."""
    build_seed, novelty = rng.integers(2**32), rng.uniform(0, 2.2)
    wholes = [instance for instance in kind.instances if instance.coverage > 0.95]
    views = []
    for index in range(WHOLE_VIEWS + OTHER_VIEWS):
        choices = wholes if index < WHOLE_VIEWS or rng.random() < 0.25 else kind.instances
        instance = choices[rng.integers(len(choices))]
        mesh, places = instance.mesh, instance.places
        from_tips = kind.from_tips[:, instance.counterparts]
        for strength, chance in ((novelty, np.random.default_rng(build_seed)), (rng.random(), rng)):
            mesh = deformations.rebuild(mesh, places[:, :3], from_tips, strength, chance)
        points = deformations.bend(mesh.vertices, from_tips, rng)
        points = deformations.warp(points, rng.uniform(0.1, 1), rng)
        points *= np.sqrt(instance.coverage / Mesh(points, mesh.faces).area)
        posed = instance._replace(mesh=Mesh(points, mesh.faces))
        views.append(_view(posed if index < WHOLE_VIEWS else _damaged(posed, rng), rng))
    return views


def _damaged(instance: Instance, rng: np.random.Generator) -> Instance:
    """Cut or holed, and with its size misjudged as a part's will be."""
    mesh, places, whole = instance.mesh, instance.places, instance.coverage > 0.95
    if rng.random() < (0.7 if whole else 0.4):
        share = rng.uniform(0.3, 0.9) if whole else rng.uniform(0.65, 0.95)
        if rng.random() < 0.55:
            chosen = deformations.perforate(mesh, share, rng)
        else:
            plane_in = Mesh(places[:, :3], mesh.faces) if rng.random() < 0.6 else mesh
            chosen = deformations.cut(plane_in, share, rng)
        part, kept = select_faces(mesh, chosen)
        part, left = select_faces(part, in_large_piece(part, 1 if rng.random() < 0.7 else 0.05))
        if part.area > 0.12:
            mesh, places = part, places[kept[left]]
    misjudged = np.exp(rng.normal(scale=0.04 if rng.random() < 0.7 else 0.15))
    return instance._replace(mesh=Mesh(mesh.vertices * misjudged, mesh.faces), places=places)


def _view(instance: Instance, rng: np.random.Generator) -> Scan:
    surface = surface_of(instance.mesh)
    if rng.random() < 0.35:
        surface = deformations.glue(surface, rng)
    sampling = sample_surface(surface, TOKENS, rng)
    places = (averaging(surface.areas, sampling.groups) @ instance.places)[sampling.chosen]
    return Scan(tokenise(sampling, np.exp(rng.normal(scale=0.025))), places.astype(np.float32))
