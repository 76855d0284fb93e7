"""Try several scales, starts and directions for the fit, and keep the best map."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse.csgraph import dijkstra

from sgm_jax.geometry.vectors import norms
from sgm_jax.meshes.fit import maps
from sgm_jax.meshes.fit.arap import Motion
from sgm_jax.meshes.fit.registration import (
    Schedule,
    Side,
    fit,
    rigid_start,
    side_of,
    start_from_features,
)
from sgm_jax.meshes.mesh import length_graph
from sgm_jax.meshes.model.features import ALIKE, Seen, find_scale, learned_features
from sgm_jax.meshes.preprocess.shape import Shape
from sgm_jax.meshes.transfer import POOR_QUALITY, Start

Pins = tuple[Int[np.ndarray, "k"], Int[np.ndarray, "k"]]  # points of the two surfaces

# The second stage reaches farther, which frees folds, and lets the surface stretch.
BENDING = (
    Schedule(rounds=9, fine_rounds=0, stiffness=(3.0, 0.3), feature_weight=(0.2, 0.08)),
    Schedule(rounds=8, stiffness=(2.0, 1.0), feature_weight=(0.2, 0.12), give=0.6, tolerance=0.06),
)
SMOOTH = Schedule(rounds=12, stiffness=(20.0, 2.0), feature_weight=(0.02, 0.02))
LEAST_RIGID_OVERLAP = 0.7
RIGID_HANDICAP = 0.03  # a stiff fit keeps shapes better, and so has a higher quality even if wrong


class Candidate(NamedTuple):
    mapped: Motion
    confidence: Float[np.ndarray, "n"]
    quality: float
    start: Start


def best_candidate(source: Seen, target: Seen, pins: Pins) -> Candidate:
    """A shape with a border may be a part. A closed one is whole, unless that fits badly."""

    def score(candidate: Candidate) -> float:
        missed = norms(candidate.mapped.points[pins[0]] - target.shape.surface.points[pins[1]])
        handicap = RIGID_HANDICAP * (candidate.start == "rigid")
        return candidate.quality - handicap - 2 * missed.sum() / max(len(missed), 1)

    def attempt(scale: float) -> Candidate:
        own, other = learned_features(source, target, scale)
        sides = _side(source.shape, own, pins[0], scale), _side(target.shape, other, pins[1], 1.0)
        return max(_candidates(*sides, scale), key=score)

    if source.shape.is_open or target.shape.is_open:
        return attempt(_searched_scale(source, target))
    whole = attempt(1.0)
    if whole.quality < POOR_QUALITY + 0.1 and (scale := _searched_scale(source, target)) < 0.9:
        return max(whole, attempt(scale), key=score)
    return whole


def _searched_scale(source: Seen, target: Seen) -> float:
    """Above 1 if it is the target that is the part."""
    found = find_scale(source, target)
    if target.shape.is_open and found.likeness < ALIKE:
        inverse = find_scale(target, source)
        return 1 / inverse.scale if inverse.evenness > found.evenness else found.scale
    return found.scale


def _side(shape: Shape, features: np.ndarray, pins: np.ndarray, scale: float) -> Side:
    """Distances from the pins join the features, so that a pin steers its whole limb."""
    if not len(pins):
        return side_of(shape, features, pins)
    graph = length_graph(shape.surface.points, shape.surface.edges)
    distances = np.minimum(scale * dijkstra(graph, directed=False, indices=pins).T, 2.0)
    steering = 6 * np.sqrt((distances + 0.03) / len(pins))
    return side_of(shape, np.hstack([features, steering]), pins)


def _candidates(source: Side, target: Side, scale: float) -> list[Candidate]:
    """Bend one shape onto the other, and then try a rigid start.

    A part moves onto the whole. Of two wholes the target moves, unless it has more handles: limbs
    that a scanner fused cannot be bent apart.
    """
    own, other, found = source.shape, target.shape, []

    def add(mapped: Motion, start: Start) -> None:
        found.append(judged(own, mapped, start, maps.features_kept(source, target, mapped)))

    if scale < 1 or other.handles > own.handles:
        fitted = _bent(source, target, scale)
        add(maps.forward_map(own, other, fitted), "learned")
    if scale > 0.9:
        fitted = _bent(target, source, 1 / scale)
        add(maps.inverse_map(own, other, fitted), "learned")
    posed, overlap = rigid_start(source, target, own.to_nodes @ found[0].mapped.points)
    if overlap > LEAST_RIGID_OVERLAP:
        add(maps.forward_map(own, other, fit(source, target, posed, SMOOTH)), "rigid")
    return found


def _bent(moving: Side, fixed: Side, scale: float) -> Motion:
    motion = start_from_features(moving, fixed, scale)
    for schedule in BENDING:
        motion = fit(moving, fixed, motion, schedule)
    return motion


def judged(
    source: Shape, mapped: Motion, start: Start, agreement: np.ndarray | float = 1.0
) -> Candidate:
    confidence = source.from_nodes @ (maps.shape_kept(source, mapped) * agreement)
    quality = float(np.average(confidence, weights=source.surface.areas))
    return Candidate(mapped, confidence, quality, start)
