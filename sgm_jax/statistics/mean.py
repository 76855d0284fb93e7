"""The Karcher mean of many graphs, which has the least Σ d_g² to them (Karcher, 1977).

Register each to a template, move its nodes and SRVFs to the means of their partners, and repeat.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from sgm_jax.curves.elastic import curve_between
from sgm_jax.errors import InputError
from sgm_jax.geometry.transforms import reflected
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.canonical import frame_of
from sgm_jax.graphs.editing import tip_edges, without_edges
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import Tracing
from sgm_jax.registration.options import Align, Options
from sgm_jax.registration.pair import Preparations
from sgm_jax.registration.register import register_many, registration
from sgm_jax.runtime.batches import Plan, run_plans, worth_compiling
from sgm_jax.runtime.compilation import compiled
from sgm_jax.runtime.progress import progress_bar
from sgm_jax.statistics.backbone import dressed, forms_of, sample
from sgm_jax.statistics.distances import distance_matrix
from sgm_jax.statistics.observation import Observation, Twigs, in_blocks, observe
from sgm_jax.statistics.study import Study, typical_radius

_curve_between = compiled(curve_between)


class Averaging(NamedTuple):
    """Tuned on noisy copies of made-up cells and retinas."""

    early_rounds: int = 2  # on a sample of the specimens, before one on all
    early_specimens: int = 48  # enough to choose the template, and to settle its branches
    probes: int = 3  # specimens that tell whether all are one structure
    rare: float = 0.2  # a twig goes if a smaller share of the specimens has it
    common: float = 0.3  # and is added if this share has, so that one group's own are on the mean
    alike: float = 0.5  # how far the ends of two twigs that are one may lie apart, in their lengths


AVERAGING = Averaging()


@dataclass(frozen=True, eq=False)
class Mean:
    """The mean graph, in the files' units, and what each specimen has in the place of its parts."""

    graph: ShapeGraph
    observations: list[Observation]
    medoid: int  # the specimen that it grew from, and whose pose it has
    align: Align  # how the specimens were registered to it
    study: Study

    @property
    def presence(self) -> Float[np.ndarray, " m"]:
        """The share of the specimens that have each branch."""
        return self.stacked("present").mean(axis=0)

    @property
    def matches(self) -> Int[np.ndarray, "N n"]:
        """For each specimen, its node in the place of each of the mean's, or -1."""
        return self.stacked("match")

    @property
    def distances(self) -> Float[np.ndarray, " N"]:
        """d_g from the mean to each specimen."""
        return self.stacked("distance")

    def stacked(self, field: str) -> np.ndarray:
        """One field of all the observations."""
        return np.array([getattr(one, field) for one in self.observations])


def karcher_mean(study: Study) -> Mean:
    """Start from the medoid. Labels play no part, so tests on the mean's branches are fair."""
    settings, everyone = study.settings, np.arange(len(study.graphs))
    few = sample(study.forms, AVERAGING.early_specimens)
    quiet = replace(settings, progress=False)
    spread = np.sum(distance_matrix([study.forms[index] for index in few], quiet) ** 2, axis=1)
    medoid = int(few[spread.argmin()])
    if not study.graphs[medoid].lengths.any():
        raise InputError("A mean needs graphs with branches, and a typical one here has none.")
    in_mirror = settings.either_side and study.forms[medoid][0].pose.mirrored
    placed = _placement(study)
    probes = few[few != medoid][: AVERAGING.probes]
    if settings.align == "rigid" and _one_plan(study, medoid, probes):
        settings = replace(settings, align="deformable")

    # The form's numbering follows from its shape, and so the mean's does not depend on any file's.
    (start,) = forms_of(study.graphs[medoid], replace(settings, measure="raw"))
    template = placed(start.graph.mapped(start.pose.apply))
    total, once = AVERAGING.early_rounds * len(few) + 2 * len(everyone), Preparations()
    # Registering mirror images takes a study of left sides and its twin of right ones one way.
    side = reflected if in_mirror else np.asarray
    graphs, options = [graph.mapped(side) for graph in study.graphs], Options(**settings.matching)
    with progress_bar("Mean", total, show=settings.progress) as advance:

        def seen_from(template: ShapeGraph, specimens: np.ndarray) -> list[Observation]:
            own, batched = template.mapped(side), worth_compiling()

            def look(index: int) -> Plan[Observation]:
                found = yield from registration(
                    (own, graphs[index]), options, once, batched=batched
                )
                posed = graphs[index].mapped(lambda points: side(found.pose.undo(points)))
                return observe(template, study.graphs[index], posed, found, options)

            return run_plans(map(look, specimens), advance)

        for specimens in [few] * AVERAGING.early_rounds + [everyone]:
            seen = seen_from(template, specimens)
            template = placed(regrown(averaged(template, seen), seen))
        template = _named(template, like=study.graphs[medoid])
        return Mean(template, seen_from(template, everyone), medoid, settings.align, study)


def _one_plan(study: Study, medoid: int, others: Int[np.ndarray, " few"]) -> bool:
    """Whether the specimens are like sightings of one structure, and so have true partners.

    The match of least d_g would pair stray twigs with each other, and the mean would keep them.
    """
    options = replace(study.settings, align="deformable").matching
    pairs = [(study.graphs[medoid], study.graphs[index]) for index in others]
    found = register_many(pairs, progress=False, **options)
    return 2 * sum(result.same_structure for result in found) > len(others)


def _placement(study: Study) -> Callable[[ShapeGraph], ShapeGraph]:
    """Moves a graph to where the specimens lie and, unless size counts, gives it their size."""
    unflipped = [g for g, flipped in zip(study.graphs, study.flipped, strict=True) if not flipped]
    centre = np.median([frame_of(graph).centre for graph in unflipped], axis=0)
    size = study.settings.unit or typical_radius(study.graphs)

    def placed(graph: ShapeGraph) -> ShapeGraph:
        frame = frame_of(graph, study.settings.unit)
        return graph.mapped(lambda points: centre + size * frame.inward(points))

    return placed


def _named(graph: ShapeGraph, like: ShapeGraph) -> ShapeGraph:
    """The graph with its samples numbered from 1, or named as pixels if it stands for images."""
    points = graph.tracing.points
    pixels = like.tracing.from_pixels and points.shape[1] == 2
    ids = np.rint(points).astype(int) if pixels else np.arange(len(points)) + 1
    return replace(graph, origin=graph.traced._replace(tracing=replace(graph.tracing, ids=ids)))


def averaged(template: ShapeGraph, seen: Sequence[Observation]) -> ShapeGraph:
    """The template with each node and curve at the mean of those that were matched to it."""
    counts = np.sum([one.present for one in seen], axis=0)
    nodes = node_means(template, np.sum([one.ends for one in seen], axis=0), counts)
    velocities = sum(one.velocities for one in seen) / np.maximum(counts, 1)[:, None, None]
    radii = sum(one.radii for one in seen) / np.maximum(counts, 1)
    graph = shaped(template, nodes, velocities)
    return dressed(graph, _commonest(np.array([one.types for one in seen])), radii)


def node_means(
    template: ShapeGraph, ends: Float[np.ndarray, "m 2 k"], counts: np.ndarray
) -> Float[np.ndarray, "n k"]:
    """Nodes, from the sums of so many sightings of each edge's ends. One never seen stays."""
    sums, weights = np.zeros_like(template.nodes), np.zeros((len(template.nodes), 1))
    np.add.at(sums, template.edges, ends)
    np.add.at(weights, template.edges, counts[:, None, None])
    return np.where(weights > 0, sums / np.maximum(weights, 1), template.nodes)


def shaped(
    template: ShapeGraph, nodes: Float[np.ndarray, "n k"], velocities: Float[np.ndarray, "m s k"]
) -> ShapeGraph:
    """The template's edges between these nodes, along curves of about these SRVFs."""
    starts, ends = nodes[template.edges.T]
    curves = starts[:, None] + in_blocks(_curve_between, velocities, 0 * starts, ends - starts)
    curves[:, -1] = ends
    return ShapeGraph(nodes, template.edges, curves, template.soma)


def regrown(template: ShapeGraph, seen: Sequence[Observation]) -> ShapeGraph:
    """The template without the twigs that few specimens have, and with those that many have."""
    counts = np.sum([one.present for one in seen], axis=0)
    tips = tip_edges(template, -counts)
    rare = tips[counts[tips] < max(AVERAGING.rare * len(seen), 2 if len(seen) > 2 else 0)]
    places, curves = _common_twigs(template, [one.twigs for one in seen])
    staying = ~np.isin(places // template.curves.shape[1], rare)
    tracing = _grafted(template, Twigs(places[staying], curves[staying]))
    grown = replace(template, origin=template.traced._replace(tracing=tracing))
    return graph_of(without_edges(grown, rare), template.curves.shape[1])


def _commonest(types: Int[np.ndarray, "N m"]) -> Int[np.ndarray, " m"]:
    codes = np.union1d(types, 0)
    return codes[np.argmax([np.sum((types == code) & (code != 0), 0) for code in codes], axis=0)]


def _common_twigs(template: ShapeGraph, twigs: Sequence[Twigs]) -> Twigs:
    """One of each kind of twig that enough specimens have in about the same place."""
    places, curves = map(np.concatenate, zip(*twigs, strict=True))
    owners = np.repeat(np.arange(len(twigs)), [len(own.places) for own in twigs])
    bases, chords = template.curves.reshape(-1, curves.shape[2])[places], curves[:, -1]
    traits = np.hstack([bases, chords])
    alike = KDTree(traits).query_ball_point(
        traits, AVERAGING.alike * np.linalg.norm(chords, axis=1)
    )
    support = np.array([len(set(owners[rows])) for rows in alike], int)
    free, chosen = np.ones(len(places), bool), []
    for twig in np.argsort(-support, kind="stable"):
        rows = np.array(alike[twig])
        if len(set(owners[rows[free[rows]]])) >= max(AVERAGING.common * len(twigs), 2):
            free[rows] = False
            chosen.append(twig)
    return Twigs(places[chosen], curves[chosen])


def _grafted(template: ShapeGraph, twigs: Twigs) -> Tracing:
    tracing, _, paths = template.traced
    bases, size = paths.samples[twigs.places], twigs.curves.shape[1] - 1
    points = tracing.points[bases, None] + twigs.curves[:, 1:]
    inside = paths.samples[twigs.places // (size + 1) * (size + 1) + size // 2]
    grown = tracing.extended(points.reshape(-1, points.shape[2]), np.repeat(inside, size))
    added = np.arange(len(tracing.points), len(grown.points)).reshape(-1, size)
    links = np.stack([np.column_stack([bases, added[:, :-1]]), added], axis=-1).reshape(-1, 2)
    return replace(grown, links=np.concatenate([tracing.links, links]))
